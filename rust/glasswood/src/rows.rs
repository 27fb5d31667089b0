//! The rows of a node, and how a split divides them.

use std::ops::Range;

use fearless_simd::{prelude::*, u8x16, u16x8, u64x2};

use crate::binning::{Codes, MAX_SHARD_ROWS, Member, Stored, Window};
use crate::simd::{ByteSet, inlined, padded};

/// Rows that are judged at once.
const STEP: usize = 16;
type Step = [u16; STEP];

/// For each byte of decisions, the shuffle that puts eight rows' left ones before the right ones.
static LEFT_THEN_RIGHT: [[u8; 16]; 256] = {
    let mut shuffles = [[0; 16]; 256];
    let mut at = 0;
    while at < 256 * 8 {
        let (decisions, lane) = ((at / 8) as u8, at % 8);
        let right_before = (decisions & ((1 << lane) - 1)).count_ones() as usize;
        let place = match decisions >> lane & 1 {
            0 => lane - right_before,
            _ => decisions.count_zeros() as usize + right_before,
        };
        shuffles[at / 8][2 * place] = 2 * lane as u8;
        shuffles[at / 8][2 * place + 1] = 2 * lane as u8 + 1;
        at += 1;
    }
    shuffles
};

/// Some rows of one shard, by their number within it, beside as much room to reorder them in.
pub(crate) struct Run<'a> {
    pub shard: usize,
    pub ids: &'a mut [u16],
    spare: &'a mut [u16],
    /// Whether `ids` is 0, 1, 2 and so on.
    is_in_order: bool,
}

impl<'a> Run<'a> {
    /// Every row of a shard. `room` needs two entries per row.
    #[inline(always)]
    pub fn whole(shard: usize, room: &'a mut [u16]) -> Self {
        let (ids, spare) = room.split_at_mut(room.len() / 2);
        ids.iter_mut().zip(0..u16::MAX).for_each(|(id, row)| *id = row);
        Run { shard, ids, spare, is_in_order: true }
    }

    /// The rows that go left and those that go right. `judge` sets a bit for each of the latter.
    ///
    /// The two sides fill the spare room from its two ends, which needs no count beforehand and no
    /// copy afterwards. That disturbs the order of the rows; exact sums make it harmless.
    #[inline(always)]
    pub fn partition<S: Simd>(self, simd: S, judge: impl Fn(&Step) -> u16) -> [Run<'a>; 2] {
        let Run { shard, ids, spare, .. } = self;
        let (mut left, mut right) = (0, ids.len());
        let (steps, rest) = ids.as_chunks::<STEP>();
        // The odd rows go first. The gap is then never so small that a vector would overshoot it.
        if !rest.is_empty() {
            let decisions = judge(&padded(rest));
            for (lane, &id) in rest.iter().enumerate() {
                let is_right = usize::from(decisions >> lane & 1);
                (spare[left], spare[right - 1]) = (id, id);
                (left, right) = (left + 1 - is_right, right - is_right);
            }
        }
        // Judging many steps first keeps the stores' addresses from waiting on each one's loads.
        let mut decided = [[0; 2]; 64];
        for steps in steps.chunks(decided.len()) {
            for (decisions, ids) in decided.iter_mut().zip(steps) {
                *decisions = judge(ids).to_le_bytes();
            }
            let halves = steps.as_flattened().as_chunks::<8>().0;
            for (ids, &decisions) in halves.iter().zip(decided.as_flattened()) {
                let shuffle = u8x16::load_array_ref(simd, &LEFT_THEN_RIGHT[usize::from(decisions)]);
                let sorted = u16x8::load_array_ref(simd, ids).swizzle_dyn(shuffle);
                sorted.store_slice(&mut spare[left..left + 8]);
                sorted.store_slice(&mut spare[right - 8..right]);
                let going_right = decisions.count_ones() as usize;
                (left, right) = (left + 8 - going_right, right - going_right);
            }
        }
        let ((left_ids, right_ids), (left_spare, right_spare)) =
            (spare.split_at_mut(left), ids.split_at_mut(left));
        [(left_ids, left_spare), (right_ids, right_spare)].map(|(ids, spare)| Run {
            shard,
            ids,
            spare,
            is_in_order: false,
        })
    }
}

/// A bit for each row that `goes_right` accepts.
#[inline(always)]
pub(crate) fn judge_each(ids: &Step, goes_right: impl Fn(usize) -> bool) -> u16 {
    let mut decisions = 0;
    for (lane, &id) in ids.iter().enumerate() {
        decisions |= u16::from(goes_right(id.into())) << lane;
    }
    decisions
}

pub(crate) fn count_rows(runs: &[Run]) -> usize {
    runs.iter().map(|run| run.ids.len()).sum()
}

/// A split in terms of bin codes.
pub(crate) struct Router {
    /// A bit for each code, set if it goes right: at least 32 bytes, and for a threshold no more.
    bits: Vec<u8>,
    /// For a threshold, the codes that go right. Bits for all would make a deep tree on very many
    /// bins quadratic.
    range: Option<Range<u32>>,
}

/// Evaluates `$body` with `$judge` bound to the router's test for these codes and this run.
macro_rules! with_judge {
    ($router:expr, $simd:expr, $codes:expr, $run:expr, |$judge:ident| $body:expr) => {
        match $codes {
            Codes::Byte(codes) => {
                let (set, is_in_order) = (ByteSet::new($simd, $router.bits()), $run.is_in_order);
                let $judge =
                    inlined!(|ids: &Step| judge_bytes($simd, &set, codes, ids, is_in_order));
                $body
            }
            Codes::Bundled(codes, member) => {
                let (set, is_in_order) =
                    (ByteSet::new($simd, &$router.in_bundle(member)), $run.is_in_order);
                let $judge =
                    inlined!(|ids: &Step| judge_bytes($simd, &set, codes, ids, is_in_order));
                $body
            }
            Codes::Short(codes) => {
                let $judge = inlined!(|ids: &Step| $router.judge(codes, ids));
                $body
            }
            Codes::Word(codes) => {
                let $judge = inlined!(|ids: &Step| $router.judge(codes, ids));
                $body
            }
            Codes::Sparse(entries, first_row, implied) => {
                let sides = $router.sides(entries, first_row, implied);
                let $judge = inlined!(|ids: &Step| judge_each(ids, |id| {
                    sides[id % MAX_SHARD_ROWS / 32] >> (id % 32) & 1 == 1
                }));
                $body
            }
        }
    };
}

impl Router {
    /// Of so many bins, those from `first` on go right.
    pub fn from_bin(bins: usize, first: usize, missing_goes_left: bool) -> Self {
        let end = bins + usize::from(!missing_goes_left);
        let below =
            |limit: usize, byte: usize| ((1u16 << limit.saturating_sub(8 * byte).min(8)) - 1) as u8;
        let bits = (0..32).map(|byte| below(end, byte) & !below(first, byte)).collect();
        Router { bits, range: Some(first as u32..end as u32) }
    }

    /// Of so many bins, those in `set` go right.
    pub fn among(bins: usize, set: &[u32], missing_goes_left: bool) -> Self {
        let mut bits = vec![0; (bins / 8 + 1).max(32)];
        for code in set.iter().copied().chain((!missing_goes_left).then_some(bins as u32)) {
            bits[code as usize / 8] |= 1 << (code % 8);
        }
        Router { bits, range: None }
    }

    #[inline(always)]
    pub fn bits(&self) -> &[u8] {
        &self.bits
    }

    #[inline(always)]
    pub fn goes_right(&self, code: u32) -> bool {
        match &self.range {
            Some(range) => code.wrapping_sub(range.start) < range.end - range.start,
            None => self.bits[code as usize / 8] >> (code % 8) & 1 == 1,
        }
    }

    #[inline(always)]
    fn judge<Code: Copy + Into<u32>>(&self, codes: &Window<Code>, ids: &Step) -> u16 {
        judge_each(ids, |id| self.goes_right(codes[id].into()))
    }

    /// The bits for the bytes of a bundle.
    fn in_bundle(&self, member: Member) -> [u8; 32] {
        let usual = self.goes_right(member.implied.into());
        let mut bits = [if usual { u8::MAX } else { 0 }; 32];
        for byte in (0..member.cells).map(|cell| member.first + cell) {
            bits[usize::from(byte / 8)] ^=
                u8::from(self.goes_right(member.code(byte)) != usual) << (byte % 8);
        }
        bits
    }

    /// A bit for each row of a shard of a sparse column, set if it goes right.
    fn sides(
        &self,
        entries: &[Stored],
        first_row: u32,
        implied: u32,
    ) -> [u32; MAX_SHARD_ROWS / 32] {
        let usual = self.goes_right(implied);
        let mut sides = [if usual { u32::MAX } else { 0 }; MAX_SHARD_ROWS / 32];
        for entry in entries {
            let id = entry.row - first_row;
            sides[id as usize / 32] ^= u32::from(self.goes_right(entry.code) != usual) << (id % 32);
        }
        sides
    }

    #[inline(always)]
    pub fn partition<'a, S: Simd>(&self, simd: S, codes: Codes, run: Run<'a>) -> [Run<'a>; 2] {
        with_judge!(self, simd, codes, run, |judge| run.partition(simd, judge))
    }

    /// Adds the first value to the sums of the rows that go left, and the second to the others'.
    #[inline(always)]
    pub fn add_either<S: Simd>(
        &self,
        simd: S,
        codes: Codes,
        run: Run,
        values: [f64; 2],
        sums: &mut [f64],
    ) {
        let mut add = |ids: &[u16], decisions: u16| {
            for (lane, &id) in ids.iter().enumerate() {
                sums[usize::from(id)] += values[usize::from(decisions >> lane & 1)];
            }
        };
        with_judge!(self, simd, codes, run, |judge| {
            let (steps, rest) = run.ids.as_chunks::<STEP>();
            for ids in steps {
                add(ids, judge(ids));
            }
            if !rest.is_empty() {
                add(rest, judge(&padded(rest)));
            }
        })
    }
}

/// Thresholds, missing values and categories all come down to the same set of bytes.
#[inline(always)]
fn judge_bytes<S: Simd>(
    simd: S,
    set: &ByteSet<S>,
    codes: &Window<u8>,
    ids: &Step,
    is_in_order: bool,
) -> u16 {
    let codes = if is_in_order {
        u8x16::from_slice(simd, &codes[ids[0].into()..][..STEP])
    } else {
        // Two halves, each a chain of insertions half as long.
        let code = inlined!(|lane: usize, first: usize| if lane < 8 {
            codes[usize::from(ids[first + lane])]
        } else {
            0
        });
        let half = inlined!(|first| u8x16::from_fn(simd, inlined!(|lane| code(lane, first))));
        half(0).bitcast::<u64x2<S>>().zip_low(half(8).bitcast::<u64x2<S>>()).bitcast()
    };
    set.contains(codes).to_bitmask() as u16
}
