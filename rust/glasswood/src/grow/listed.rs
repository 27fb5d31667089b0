//! Splits of an ordered feature whose node lists its rows, or its occupied bins.
//!
//! One pass sums the list in groups. The splits between groups give a score to beat, and a group's
//! sums bound every split within it, so only a few groups are read a second time.

use std::ops::Range;

use fearless_simd::{f64x4, prelude::*};

use super::drawn;
use super::search::{BinRule, Search};
use crate::simd::inlined;
use crate::sum::Pair;

const GROUP: usize = 32;

/// Items in ascending order of their bins, which may repeat.
pub(super) trait Listing {
    fn len(&self) -> usize;
    fn bin(&self, item: usize) -> u32;
    /// How many items lie below this bin.
    fn below(&self, bin: u32) -> usize;
    /// Writes the sums of the items from `first` on.
    fn read<S: Simd>(&self, simd: S, first: usize, out: &mut [Pair]);
}

/// Some consecutive items, or none if it stands for the implied bin of a sparse feature.
pub(super) struct Group {
    items: Range<usize>,
    first_bin: u32,
    last_bin: u32,
    sums: Pair,
    /// The sum of its positive gradients.
    rise: f64,
}

pub(super) struct Scratch {
    groups: Vec<Group>,
    pairs: [Pair; GROUP],
}

impl Default for Scratch {
    fn default() -> Self {
        Scratch { groups: Vec::new(), pairs: [Pair::default(); GROUP] }
    }
}

impl Scratch {
    /// Adds the groups of some items, and returns their sum.
    #[inline(always)]
    fn add_groups<S: Simd>(&mut self, simd: S, list: &impl Listing, items: Range<usize>) -> Pair {
        let (mut total, mut first) = (Pair::default(), items.start);
        while first < items.end {
            let count = GROUP.min(items.end - first);
            list.read(simd, first, &mut self.pairs[..count]);
            // Whole vectors hold two items each.
            self.pairs[count..count.next_multiple_of(2)].fill(Pair::default());
            let [mut sums, mut rises] = [f64x4::splat(simd, 0.0); 2];
            for two in bytemuck::cast_slice::<_, [f64; 4]>(&self.pairs[..count.next_multiple_of(2)])
            {
                let two = f64x4::load_array_ref(simd, two);
                (sums, rises) = (sums + two, rises + two.max(0.0));
            }
            let sums = Pair { gradient: sums[0] + sums[2], hessian: sums[1] + sums[3] };
            let (first_bin, last_bin) = (list.bin(first), list.bin(first + count - 1));
            self.groups.push(Group {
                items: first..first + count,
                first_bin,
                last_bin,
                sums,
                rise: rises[0] + rises[2],
            });
            (total, first) = (total + sums, first + count);
        }
        total
    }

    /// Groups the present values, and returns the sums of the missing ones.
    #[inline(always)]
    fn group<S: Simd>(&mut self, simd: S, list: &impl Listing, codes: Codes, total: Pair) -> Pair {
        self.groups.clear();
        let end = if list.bin(list.len() - 1) < codes.missing {
            list.len()
        } else {
            list.below(codes.missing)
        };
        let Some(bin) = codes.implied.filter(|&bin| bin != codes.missing) else {
            return total - self.add_groups(simd, list, 0..end);
        };
        let missing = self.add_groups(simd, list, end..list.len());
        self.groups.clear();
        let start = if list.bin(0) > bin { 0 } else { list.below(bin) };
        let (below, place) = (self.add_groups(simd, list, 0..start), self.groups.len());
        let sums = total - missing - below - self.add_groups(simd, list, start..end);
        if sums.has_rows() {
            self.groups.insert(
                place,
                Group { items: 0..0, first_bin: bin, last_bin: bin, sums, rise: 0.0 },
            );
        }
        missing
    }
}

/// A feature's code for missing values, and if it is sparse that of the rows which are not listed.
#[derive(Clone, Copy)]
pub(super) struct Codes {
    pub missing: u32,
    pub implied: Option<u32>,
}

/// Finds the split that [`super::ordered::search`] would. `sign` is the feature's constraint, or 0.
#[inline(always)]
pub(super) fn search<S: Simd>(
    simd: S,
    search: &mut Search,
    (feature, sign): (usize, f64),
    (list, codes): (&impl Listing, Codes),
    scratch: &mut Scratch,
) {
    let missing = scratch.group(simd, list, codes, search.total);
    let Scratch { groups, pairs } = scratch;
    if let Some(draw) = search.draw {
        let (Some(first), Some(last)) = (groups.first(), groups.last()) else { return };
        let below = inlined!(|bin: usize| {
            let at = groups.partition_point(|group| (group.last_bin as usize) < bin);
            let before = groups[..at].iter().fold(Pair::default(), |sums, group| sums + group.sums);
            let items = groups[at].items.clone();
            let count = items.clone().take_while(|&item| (list.bin(item) as usize) < bin).count();
            list.read(simd, items.start, &mut pairs[..count]);
            pairs[..count].iter().fold(before, |sums, &pair| sums + pair)
        });
        let range = [first.first_bin as usize, last.last_bin as usize];
        return drawn::search(search, (feature, sign), (draw, range), missing, below);
    }
    let mut found = None;
    for missing_goes_left in [false, true].into_iter().take(1 + usize::from(missing.has_rows())) {
        let start = if missing_goes_left { missing } else { Pair::default() };
        if groups.len() > 8 {
            let (mut left, mut trial) = (start, search.clone());
            for (group, next) in groups.iter().zip(&groups[1..]) {
                left += group.sums;
                _ = group.last_bin < next.first_bin && trial.improves_in_order(left, sign);
            }
            search.raise_to(search.to_beat.max(trial.to_beat.next_down()));
        }
        let mut before = start;
        for (at, group) in groups.iter().enumerate() {
            let mut offer = |search: &mut Search, left: Pair, bin: u32, next: u32| {
                if bin < next && search.improves_in_order(left, sign) {
                    found = Some((
                        BinRule::Between(bin as usize, next as usize),
                        missing_goes_left,
                        left,
                    ));
                }
            };
            let Range { start: first, end } = group.items;
            if end - first > 1 && search.may_improve_within(simd, before, group.sums, group.rise) {
                list.read(simd, first, &mut pairs[..end - first]);
                let mut left = before;
                for (item, &sums) in (first..end - 1).zip(&*pairs) {
                    left += sums;
                    offer(search, left, list.bin(item), list.bin(item + 1));
                }
            }
            before += group.sums;
            if let Some(next) = groups.get(at + 1) {
                offer(search, before, group.last_bin, next.first_bin);
            }
        }
        if !missing_goes_left && missing.has_rows() && search.improves(before) {
            found = Some((BinRule::Present, true, missing));
        }
    }
    if let Some((rule, missing_goes_left, left)) = found {
        search.accept(feature, rule, missing_goes_left, left);
    }
}
