//! Splits of a categorical feature into a set and the rest.
//!
//! The set goes right. Categories that the node never saw stay left, with the missing values
//! unless those are better placed on the right, alone or with a single category.

use super::search::{BinRule, Search};
use crate::histogram::{Entry, LANES, Totals};
use crate::math::sort_key;
use crate::sum::Pair;

/// XGBoost's `max_cat_to_onehot` and `max_cat_threshold`.
#[derive(Clone, Copy)]
pub(crate) struct CategoryLimits {
    /// Features with fewer categories than this split one from the rest.
    pub one_hot_below: usize,
    /// The most categories in a set.
    pub set_size: usize,
    /// Features with this many categories are also split by their statistics.
    pub encoded_from: usize,
}

impl CategoryLimits {
    /// Whether a feature of so many categories is split by nothing but its statistics.
    pub fn is_only_encoded(self, categories: usize) -> bool {
        categories >= self.encoded_from.max(self.one_hot_below)
    }
}

/// `entries` are the occupied categories, and `order` is working memory.
pub(super) fn search(
    search: &mut Search,
    (feature, categories): (usize, usize),
    entries: &[Entry],
    limits: CategoryLimits,
    order: &mut Vec<u64>,
) {
    let missing = entries.iter().fold(search.total, |rest, entry| rest - entry.sums);
    if categories < limits.one_hot_below {
        one_against_the_rest(search, feature, entries, missing);
    } else {
        sets_by_weight(search, (feature, categories), entries, missing, limits.set_size, order);
    }
    if missing.has_rows() && search.improves(missing) {
        search.accept(feature, BinRule::Among(Vec::new()), false, search.total - missing);
    }
}

/// A list's entries without that of missing values, and with the implied category of a sparse one.
pub(super) fn present<'a>(
    listed: &'a [Entry],
    categories: usize,
    implied: Option<(u32, Pair)>,
    room: &'a mut Vec<Entry>,
) -> &'a [Entry] {
    let present = &listed[..listed.partition_point(|entry| (entry.bin as usize) < categories)];
    let Some((bin, total)) = implied else { return present };
    let sums = listed.iter().fold(total, |rest, entry| rest - entry.sums);
    present.clone_into(room);
    if (bin as usize) < categories && sums.has_rows() {
        room.insert(present.partition_point(|entry| entry.bin < bin), Entry::new(bin, sums));
    }
    room
}

pub(super) fn occupied<'a>(totals: &[Totals], entries: &'a mut Vec<Entry>) -> &'a [Entry] {
    entries.resize(entries.len().max(totals.len() * LANES), Entry::default());
    let (mut before, mut count) = (Pair::default(), 0);
    for bin in 0..totals.len() * LANES {
        let total = Totals::at(totals, bin);
        entries[count] = Entry::new(bin as u32, total - before);
        count += usize::from((total - before).has_rows());
        before = total;
    }
    &entries[..count]
}

fn one_against_the_rest(search: &mut Search, feature: usize, entries: &[Entry], missing: Pair) {
    for entry in entries {
        for missing_goes_left in [true, false] {
            let right = if missing_goes_left { entry.sums } else { entry.sums + missing };
            if search.improves(right) {
                let left = search.total - right;
                // With nothing to learn from, the unknown follows the majority.
                let side = if missing.has_rows() {
                    missing_goes_left
                } else {
                    left.hessian >= right.hessian
                };
                search.accept(feature, BinRule::Among(vec![entry.bin]), side, left);
            }
        }
    }
}

/// Orders the categories by their own leaf weight and offers the runs at both ends (Fisher, 1958).
/// As in XGBoost, the categories that the node lacks have weight zero, and count towards the length
/// of a run that reaches past them.
fn sets_by_weight(
    search: &mut Search,
    (feature, categories): (usize, usize),
    entries: &[Entry],
    missing: Pair,
    set_size: usize,
    order: &mut Vec<u64>,
) {
    let (count, longest) = (entries.len(), entries.len().min(set_size));
    // A position in the key's lowest bits makes one integer of it, which sorts fastest.
    let position_mask = count.next_power_of_two() as u64 - 1;
    let key = |(at, entry): (u64, &Entry)| {
        sort_key(-entry.sums.gradient / (entry.sums.hessian + search.penalty.lambda))
            & !position_mask
            | at
    };
    order.clear();
    order.extend((0..).zip(entries).map(key));
    sort_ends(order, longest);
    let entry = |rank: usize| &entries[(order[rank] & position_mask) as usize];

    let mut found = None;
    // If any run may be the set and nothing is missing, the high end repeats the low end's splits.
    let is_symmetric = categories <= set_size.saturating_add(1) && !missing.has_rows();
    for from_high_end in [false, true].into_iter().take(if is_symmetric { 1 } else { 2 }) {
        let mut right = Pair::default();
        for size in 1..=longest {
            let next = entry(if from_high_end { count - size } else { size - 1 }).sums;
            if size + (categories - count) > set_size && (next.gradient > 0.0) == from_high_end {
                break;
            }
            right += next;
            if search.improves(right) {
                found = Some((if from_high_end { count - size..count } else { 0..size }, right));
            }
        }
    }
    let Some((mut ranks, mut right)) = found else { return };
    // With nothing to learn from, the unknown follows the majority.
    if is_symmetric && 2.0 * right.hessian > search.total.hessian {
        (ranks, right) = (ranks.end..count, search.total - right);
    }
    let set = ranks.map(|rank| entry(rank).bin).collect();
    search.accept(feature, BinRule::Among(set), true, search.total - right);
}

/// Puts the `ends` smallest and largest keys in their sorted places.
fn sort_ends(keys: &mut [u64], ends: usize) {
    if keys.len() <= 4 * ends || ends == 0 {
        return keys.sort_unstable();
    }
    let (lowest, _, rest) = keys.select_nth_unstable(ends);
    lowest.sort_unstable();
    rest.select_nth_unstable(rest.len() - ends - 1).2.sort_unstable();
}
