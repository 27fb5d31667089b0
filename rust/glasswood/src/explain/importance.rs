//! How much the trees use each feature.

use crate::forest::Forest;
use crate::names::named_enum;

named_enum! {
    /// A summary of the splits on a feature.
    pub enum Importance {
        /// their number.
        Weight = "weight",
        /// their mean gain.
        Gain = "gain",
        /// their mean sum of hessians.
        Cover = "cover",
        /// their total gain.
        TotalGain = "total_gain",
        /// their total sum of hessians.
        TotalCover = "total_cover",
    }
}

impl Forest {
    /// One value for each feature; zero for those that no tree uses.
    pub fn importance(&self, kind: Importance) -> Vec<f64> {
        let mut tallies = vec![(0.0, 0.0); self.schema.kinds.len()];
        for node in self.trees().flat_map(|tree| &tree.nodes) {
            let Some(split) = &node.split else { continue };
            let (total, count) = &mut tallies[split.feature];
            *count += 1.0;
            *total += match kind {
                Importance::Weight => 1.0,
                Importance::Gain | Importance::TotalGain => split.gain,
                Importance::Cover | Importance::TotalCover => node.cover,
            };
        }
        let is_mean = matches!(kind, Importance::Gain | Importance::Cover);
        let summary = |(total, count)| if is_mean && count > 0.0 { total / count } else { total };
        tallies.into_iter().map(summary).collect()
    }
}
