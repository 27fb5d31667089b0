//! Which terms a model gets, and under which constraints.

use foldhash::HashSet;

use super::features::FeatureType;
use crate::additive::EbmFeature;
use crate::data::{Direction, FeatureId, Schema, Table};
use crate::error::{Result, ensure};

/// What the user has said about single features and terms.
#[derive(Default)]
pub(super) struct Wishes {
    pub types: Vec<(FeatureId, FeatureType)>,
    pub monotone: Vec<(FeatureId, Direction)>,
    pub pairs: Vec<[FeatureId; 2]>,
    pub excluded: Vec<Vec<FeatureId>>,
    pub excludes_mains: bool,
}

/// The same, by position.
pub(super) struct Terms {
    pub types: Vec<Option<FeatureType>>,
    pub directions: Vec<Option<Direction>>,
    pub mains: Vec<usize>,
    pub named_pairs: Vec<[usize; 2]>,
    excluded: HashSet<Vec<usize>>,
}

impl Wishes {
    pub fn resolve(&self, table: &Table) -> Result<Terms> {
        let find_all = |features: &[FeatureId]| -> Result<Vec<usize>> {
            let mut positions = features
                .iter()
                .map(|feature| feature.find(table.names(), table.columns()))
                .collect::<Result<Vec<_>>>()?;
            positions.sort_unstable();
            Ok(positions)
        };
        let excluded: HashSet<_> =
            self.excluded.iter().map(|term| find_all(term)).collect::<Result<_>>()?;
        let mut named_pairs = Vec::new();
        for pair in &self.pairs {
            let pair = find_all(pair)?;
            ensure!(pair[0] != pair[1], Parameter, "a pair has feature {} twice", pair[0]);
            if !excluded.contains(&pair) {
                named_pairs.push([pair[0], pair[1]]);
            }
        }
        named_pairs.sort_unstable();
        named_pairs.dedup();
        Ok(Terms {
            types: by_position(&self.types, table)?,
            directions: by_position(&self.monotone, table)?,
            mains: (0..table.columns())
                .filter(|&at| !self.excludes_mains && !excluded.contains(&vec![at]))
                .collect(),
            named_pairs,
            excluded,
        })
    }
}

fn by_position<T: Clone>(given: &[(FeatureId, T)], table: &Table) -> Result<Vec<Option<T>>> {
    let mut all = vec![None; table.columns()];
    for (feature, value) in given {
        all[feature.find(table.names(), table.columns())?] = Some(value.clone());
    }
    Ok(all)
}

impl Terms {
    pub fn check_constraints(
        &self,
        schema: &Schema,
        features: &[EbmFeature],
        outputs: usize,
    ) -> Result<()> {
        for at in (0..features.len()).filter(|&at| self.directions[at].is_some()) {
            ensure!(
                outputs == 1,
                Parameter,
                "monotone constraints do not apply to several outputs, such as more than two classes"
            );
            ensure!(
                !features[at].is_nominal(),
                Parameter,
                "{} is nominal, so it has no order to be monotone in; give it one in feature_types",
                schema.label(at)
            );
        }
        Ok(())
    }

    /// Whether the search may pair this feature at all. One that is excluded stays out of the model.
    pub fn may_pair(&self, feature: usize) -> bool {
        !self.excluded.contains(&vec![feature])
    }

    /// The pairs among `features`, which ascend, that are neither named nor excluded.
    pub fn candidates(&self, features: &[usize]) -> Vec<[usize; 2]> {
        let with_later = |(at, &first): (usize, &usize)| {
            features[at + 1..].iter().map(move |&second| [first, second])
        };
        let is_open = |pair: &[usize; 2]| {
            self.named_pairs.binary_search(pair).is_err() && !self.excluded.contains(&pair[..])
        };
        features.iter().enumerate().flat_map(with_later).filter(is_open).collect()
    }
}
