//! What a node has of each feature, as one list in the order of features and then of codes.

use std::ops::Range;

use bytemuck::Zeroable;

use super::narrow::{LANES, Totals};
use crate::sum::Pair;

/// The sums over one occupied bin.
#[derive(Clone, Copy, Default)]
pub(crate) struct Entry {
    pub bin: u32,
    pub sums: Pair,
}

#[derive(Clone, Default)]
pub(crate) struct List<T> {
    /// The features that have items, each with the end of its own.
    pub(super) ends: Vec<(usize, usize)>,
    pub items: Vec<T>,
}

impl<T: Copy + Default> List<T> {
    #[inline(always)]
    pub fn features(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let mut start = 0;
        self.ends
            .iter()
            .map(move |&(feature, end)| (feature, std::mem::replace(&mut start, end)..end))
    }

    /// Divides the items between a new list and this one, keeping their order.
    ///
    /// `divide` gives an item's share in each and whether it has one. `keep` may drop a feature's
    /// items from either. `room` is working memory.
    #[inline(always)]
    pub(super) fn split_off(
        &mut self,
        room: &mut Vec<T>,
        mut divide: impl FnMut(usize, T) -> [(T, bool); 2],
        keep: impl Fn(&[T]) -> bool,
    ) -> List<T> {
        room.resize(room.len().max(self.items.len()), T::default());
        let (items, room) = (&mut self.items[..], &mut room[..]);
        let (mut ends, mut start, mut taken, mut left) = (Vec::new(), 0, 0, 0);
        self.ends.retain_mut(|(feature, end)| {
            let (first_taken, first_left) = (taken, left);
            // Writing always and advancing by the condition avoids an unpredictable branch.
            for at in std::mem::replace(&mut start, *end)..*end {
                let [(part, has_part), (rest, has_rest)] = divide(*feature, items[at]);
                (room[taken], items[left]) = (part, rest);
                (taken, left) = (taken + usize::from(has_part), left + usize::from(has_rest));
            }
            if taken > first_taken && keep(&room[first_taken..taken]) {
                ends.push((*feature, taken));
            } else {
                taken = first_taken;
            }
            if !keep(&items[first_left..left]) {
                left = first_left;
            }
            *end = left;
            left > first_left
        });
        self.items.truncate(left);
        // The memory of all waiting nodes must stay in proportion to their rows.
        if self.items.capacity() > 4 * left {
            self.items.shrink_to_fit();
            self.ends.shrink_to_fit();
        }
        List { ends, items: room[..taken].to_vec() }
    }
}

/// Room for one feature's running totals, one for each occupied bin.
#[derive(Default)]
pub(crate) struct Running {
    totals: Vec<Totals>,
    bins: Vec<u32>,
}

impl Running {
    /// The totals, padded with the last, and their bins. `entry` gives the items, which ascend but
    /// may repeat a bin; those of bin `missing` are left out. With `implied` comes the node's total,
    /// whose excess over the items belongs to that bin.
    #[inline(always)]
    pub fn fill<T: Copy>(
        &mut self,
        (items, entry): (&[T], impl Fn(usize, T) -> Entry),
        missing: u32,
        implied: Option<(u32, Pair)>,
    ) -> (&[Totals], &[u32]) {
        let groups = items.len() / LANES + 1;
        if self.totals.len() < groups {
            self.totals.resize(groups, Totals::zeroed());
            self.bins.resize(groups * LANES, 0);
        }
        let (totals, bins) = (&mut self.totals[..groups], &mut self.bins[..groups * LANES]);
        let (mut total, mut at, mut last_bin) = (Pair::default(), usize::MAX, u32::MAX);
        let mut push = |Entry { bin, sums }: Entry| {
            (at, last_bin) = (at.wrapping_add(usize::from(bin != last_bin)), bin);
            total += sums;
            let group = &mut totals[at / LANES];
            (group.gradient[at % LANES], group.hessian[at % LANES]) =
                (total.gradient, total.hessian);
            bins[at] = bin;
        };
        let entries = || items.iter().enumerate().map(|(at, &item)| entry(at, item));
        let below = |bin: u32| items.partition_point(|&item| entry(0, item).bin < bin);
        let (mut start, end) = (0, below(missing));
        if let Some((bin, whole)) = implied.filter(|implied| implied.0 != missing) {
            let sums = whole - entries().fold(Pair::default(), |sum, entry| sum + entry.sums);
            start = below(bin);
            (0..start).for_each(|at| push(entry(at, items[at])));
            if sums.has_rows() {
                push(Entry { bin, sums });
            }
        }
        for (at, &item) in (start..).zip(&items[start..end]) {
            push(entry(at, item));
        }
        let count = at.wrapping_add(1);
        for lane in (count % LANES..LANES).filter(|_| count % LANES > 0) {
            let group = &mut totals[count / LANES];
            (group.gradient[lane], group.hessian[lane]) = (total.gradient, total.hessian);
        }
        (&totals[..count.div_ceil(LANES)], &bins[..count])
    }
}
