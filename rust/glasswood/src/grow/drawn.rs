//! The split of an ordered feature at a threshold that is drawn at random.
//!
//! The best of all thresholds fits noise, and tree after tree returns to it. Drawn ones add up to a
//! smooth curve (Geurts, Ernst and Wehenkel, 2006).

use super::search::{BinRule, Search};
use crate::rng::Key;
use crate::sum::Pair;

/// Offers one threshold between the lowest and the highest occupied bin. `below` gives the sums
/// under a bin.
#[inline(always)]
pub(super) fn search(
    search: &mut Search,
    (feature, sign): (usize, f64),
    (key, [lowest, highest]): (Key, [usize; 2]),
    missing: Pair,
    below: impl FnOnce(usize) -> Pair,
) {
    if lowest < highest {
        let place = key.at(feature as u64).uniform() * (highest - lowest) as f64;
        let bin = lowest + 1 + place as usize;
        let present = below(bin);
        for missing_goes_left in [false, true] {
            let left = if missing_goes_left { present + missing } else { present };
            if (missing.has_rows() || !missing_goes_left) && search.improves_in_order(left, sign) {
                search.accept(feature, BinRule::Between(bin - 1, bin), missing_goes_left, left);
            }
        }
    }
    if missing.has_rows() && search.improves(missing) {
        search.accept(feature, BinRule::Present, true, missing);
    }
}
