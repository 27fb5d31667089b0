//! Large sets of categories that many splits share, as thresholds of a few look-ups.
//!
//! Such sets come from an order of the categories, so they nest. A chain of nested sets needs one
//! number for each category: how many of the sets hold it.

use foldhash::HashMap;

use super::portable::{Portable, Reading};
use crate::data::FeatureKind;
use crate::forest::Forest;
use crate::tree::{CategorySet, SetIdentity, Split};

/// A set is listed at each of its splits while that takes at most so many categories in all.
const MAX_LISTED: usize = 128;
const MIN_MEMBERS: usize = 4;

/// The signal and the threshold that stand for each such set.
pub(super) struct Chains(HashMap<SetIdentity, (usize, f64)>);

impl Chains {
    /// Adds the look-ups to `model`.
    pub fn new(forest: &Forest, model: &mut Portable) -> Self {
        let (mut places, mut sets) =
            (HashMap::default(), Vec::<(usize, &CategorySet, usize)>::new());
        for split in forest.trees().flat_map(|tree| &tree.nodes).flat_map(|node| &node.split) {
            let is_named = !matches!(forest.schema.kinds[split.feature], FeatureKind::Truncated(_));
            if let Some(set) = split.rule.set().filter(|set| is_named && set.len() >= MIN_MEMBERS) {
                let place = *places.entry(set.identity()).or_insert(sets.len());
                sets.extend((place == sets.len()).then_some((split.feature, set, 0)));
                sets[place].2 += 1;
            }
        }
        sets.retain(|&(_, set, uses)| uses > 1 && uses * set.len() > MAX_LISTED);
        sets.sort_by_key(|&(feature, set, _)| (feature, std::cmp::Reverse(set.len())));
        let mut found = HashMap::default();
        for sets in sets.chunk_by(|a, b| a.0 == b.0) {
            let feature = sets[0].0;
            let count = forest.schema.kinds[feature].category_count().unwrap_or(0);
            // Each chain's numbers, and its length.
            let mut chains: Vec<(Vec<u32>, u32)> = Vec::new();
            for &(_, set, _) in sets {
                let holds = |(values, length): &(Vec<u32>, u32)| {
                    set.iter().all(|&code| values[code as usize] == *length)
                };
                let at = chains.iter().position(holds).unwrap_or(chains.len());
                chains.extend((at == chains.len()).then(|| (vec![0; count], 0)));
                let (values, length) = &mut chains[at];
                *length += 1;
                set.iter().for_each(|&code| values[code as usize] = *length);
                found.insert(set.identity(), (model.signals.len() + at, f64::from(*length)));
            }
            for (values, _) in chains {
                model.add_signal(feature, Reading::Lookup { values, absent: None });
            }
        }
        Chains(found)
    }

    pub fn find(&self, split: &Split) -> Option<(usize, f64)> {
        self.0.get(&split.rule.set()?.identity()).copied()
    }
}
