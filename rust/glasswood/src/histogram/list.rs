//! What a node has of each feature, as one list in the order of features and then of codes.

use std::ops::Range;

use crate::sum::Pair;

/// The sums over one occupied bin.
#[derive(Clone, Copy, Default)]
pub(crate) struct Entry {
    pub bin: u32,
    /// Where its block sums it.
    pub(super) cell: u32,
    pub sums: Pair,
}

impl Entry {
    #[inline(always)]
    pub fn new(bin: u32, sums: Pair) -> Self {
        Entry { bin, cell: 0, sums }
    }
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
    /// `divide` leaves an item's share in this list and returns its share in the new one, and
    /// whether each of the two lists gets one. `room` is working memory.
    #[inline(always)]
    pub(super) fn split_off(
        &mut self,
        room: &mut Vec<T>,
        mut divide: impl FnMut(&mut T) -> (T, [bool; 2]),
    ) -> List<T> {
        const STEP: usize = u64::BITS as usize;
        room.resize(room.len().max(self.items.len()), T::default());
        let (items, room, mut parts) = (&mut self.items[..], &mut room[..], [T::default(); STEP]);
        let (mut new_ends, mut ends, mut counts) =
            (Vec::new(), self.ends.iter_mut().peekable(), [0; 2]);
        for first in (0..items.len()).step_by(STEP) {
            // Judging a step first keeps the stores' addresses from waiting on each item's loads.
            let (mut masks, last) = ([0u64; 2], items.len().min(first + STEP));
            for (at, (item, part)) in items[first..last].iter_mut().zip(&mut parts).enumerate() {
                let has;
                (*part, has) = divide(item);
                masks = [masks[0] | u64::from(has[0]) << at, masks[1] | u64::from(has[1]) << at];
            }
            while let Some((feature, end)) = ends.next_if(|(_, end)| *end <= last) {
                let before = |side: usize| {
                    counts[side] + (masks[side] << (first + STEP - *end)).count_ones() as usize
                };
                if before(1) > new_ends.last().map_or(0, |&(_, end)| end) {
                    new_ends.push((*feature, before(1)));
                }
                *end = before(0);
            }
            if masks[0] == u64::MAX {
                items.copy_within(first..last, counts[0]);
            } else {
                set_bits(masks[0])
                    .zip(counts[0]..)
                    .for_each(|(at, to)| items[to] = items[first + at]);
            }
            set_bits(masks[1])
                .zip(&mut room[counts[1]..])
                .for_each(|(at, to)| *to = parts[at % STEP]);
            counts = [0, 1].map(|side| counts[side] + masks[side].count_ones() as usize);
        }
        self.items.truncate(counts[0]);
        let mut start = 0;
        self.ends.retain(|&(_, end)| std::mem::replace(&mut start, end) < end);
        // The memory of all waiting nodes must stay in proportion to their rows.
        if self.items.capacity() > 4 * self.items.len() {
            self.items.shrink_to_fit();
            self.ends.shrink_to_fit();
        }
        List { ends: new_ends, items: room[..counts[1]].to_vec() }
    }

    /// Drops the features whose items `keep` rejects.
    #[inline(always)]
    pub(super) fn retain(&mut self, keep: impl Fn(&[T]) -> bool) {
        let (items, mut start, mut count) = (&mut self.items[..], 0, 0);
        self.ends.retain_mut(|(_, end)| {
            let own = std::mem::replace(&mut start, *end)..*end;
            let is_kept = keep(&items[own.clone()]);
            if is_kept && count < own.start {
                (count..).zip(own.clone()).for_each(|(to, at)| items[to] = items[at]);
            }
            count += if is_kept { own.len() } else { 0 };
            *end = count;
            is_kept
        });
        self.items.truncate(count);
    }
}

#[inline(always)]
fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    (0..bits.count_ones()).map(move |_| {
        let at = bits.trailing_zeros() as usize;
        bits &= bits - 1;
        at
    })
}
