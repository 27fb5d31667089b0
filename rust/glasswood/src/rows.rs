//! The rows of a node, and how a split divides them.

use fearless_simd::prelude::*;

use crate::binning::Codes;

/// Some rows of one shard, by their number within it, beside as much room to reorder them in.
pub(crate) struct Run<'a> {
    pub shard: usize,
    pub ids: &'a mut [u16],
    pub spare: &'a mut [u16],
}

impl<'a> Run<'a> {
    /// Every row of a shard. `room` needs two entries per row.
    #[inline(always)]
    pub fn whole(shard: usize, room: &'a mut [u16]) -> Self {
        let (ids, spare) = room.split_at_mut(room.len() / 2);
        ids.iter_mut().enumerate().for_each(|(row, id)| *id = row as u16);
        Run { shard, ids, spare }
    }

    /// The rows for which `goes_right` is false, and the others.
    ///
    /// The two sides fill the spare room from its two ends, which needs no count beforehand and no
    /// copy afterwards. The right side ends up reversed; exact sums make that harmless.
    #[inline(always)]
    pub fn partition(self, goes_right: impl Fn(usize) -> bool) -> [Run<'a>; 2] {
        let Run { shard, ids, spare } = self;
        let (mut left, mut right) = (0, ids.len());
        for &id in &*ids {
            let is_right = usize::from(goes_right(id.into()));
            spare[left] = id;
            spare[right - 1] = id;
            left += 1 - is_right;
            right -= is_right;
        }
        let ((left_ids, right_ids), (left_spare, right_spare)) =
            (spare.split_at_mut(left), ids.split_at_mut(left));
        [
            Run { shard, ids: left_ids, spare: left_spare },
            Run { shard, ids: right_ids, spare: right_spare },
        ]
    }
}

pub(crate) fn count_rows(runs: &[Run]) -> usize {
    runs.iter().map(|run| run.ids.len()).sum()
}

/// A split in terms of bin codes: one bit per code, set if it goes right.
pub(crate) struct Router {
    bits: Vec<u64>,
}

impl Router {
    pub fn new(
        missing: usize,
        right: impl Iterator<Item = usize>,
        missing_goes_left: bool,
    ) -> Self {
        let mut bits = vec![0; missing / 64 + 1];
        for code in right.chain((!missing_goes_left).then_some(missing)) {
            bits[code / 64] |= 1 << (code % 64);
        }
        Router { bits }
    }

    #[inline(always)]
    fn goes_right(&self, code: usize) -> bool {
        self.bits[code / 64] >> (code % 64) & 1 == 1
    }

    #[inline(always)]
    pub fn partition<'a, S: Simd>(&self, _: S, codes: Codes, run: Run<'a>) -> [Run<'a>; 2] {
        match codes {
            Codes::Byte(codes) => run.partition(|id| self.goes_right(codes[id].into())),
            Codes::Short(codes) => run.partition(|id| self.goes_right(codes[id].into())),
            Codes::Word(codes) => run.partition(|id| self.goes_right(codes[id] as usize)),
        }
    }

    pub fn add_either(&self, values: [f64; 2], codes: Codes, ids: &[u16], sums: &mut [f64]) {
        for id in ids.iter().map(|&id| usize::from(id)) {
            let code = match codes {
                Codes::Byte(codes) => codes[id].into(),
                Codes::Short(codes) => codes[id].into(),
                Codes::Word(codes) => codes[id] as usize,
            };
            sums[id] += values[usize::from(self.goes_right(code))];
        }
    }
}
