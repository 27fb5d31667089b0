//! Histograms of features with byte codes, kept as running totals.
//!
//! Subtraction works on running totals as on plain sums, so only the smaller child pays for
//! adding up, and the split search has no chain of additions to wait for.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f64x2, prelude::*};

use super::scatter::{Cells, Scatter};
use super::{Block, Histograms, Source};
use crate::binning::{Bins, Digit, Member, PLANE_SLOTS, Packing, Storage};
use crate::data::blocks;
use crate::gradients::Gradients;
use crate::parallel::has_idle_thread;
use crate::rows::{Run, count_rows};
use crate::simd::vectorized;
use crate::sum::Pair;

pub(crate) const LANES: usize = 8;
/// Below this many rows, a second set of totals costs more than a second thread gains.
const MIN_ROWS_TO_DIVIDE: usize = 3000;
/// From here on, that cost is too small to risk a thread falling idle later.
const MANY_ROWS: usize = 30_000;
/// Spare buffers per thread and block: enough for a depth-first walk of a deep tree.
const SPARE_BUFFERS: usize = 16;

/// The running totals at [`LANES`] consecutive bins.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Totals {
    pub gradient: [f64; LANES],
    pub hessian: [f64; LANES],
}

impl Totals {
    #[inline(always)]
    pub fn at(totals: &[Totals], bin: usize) -> Pair {
        let (group, lane) = (&totals[bin / LANES], bin % LANES);
        Pair { gradient: group.gradient[lane], hessian: group.hessian[lane] }
    }
}

#[derive(Default)]
pub(super) struct Scratch {
    scatter: Option<Box<Scatter>>,
    spare: Vec<Vec<Totals>>,
}

/// A block for each plane. Writes each feature's place in its block's buffer.
pub(super) fn layout(packing: &Packing, bins: &[Bins], places: &mut [Range<usize>]) -> Vec<Block> {
    let block = |slots: Range<usize>| {
        let digits = packing.slots[slots.clone()].iter().flat_map(|slot| &slot.digits);
        let mut features: Vec<usize> = digits.map(|digit| digit.feature).collect();
        features.sort_unstable();
        let mut length = 0;
        for &feature in &features {
            places[feature] = length..length + bins[feature].count().div_ceil(LANES);
            length = places[feature].end;
        }
        Block { features, source: Source::Slots(slots.collect()) }
    };
    blocks(0..packing.slots.len(), PLANE_SLOTS).map(block).collect()
}

impl Histograms {
    /// Divides the rows into `pieces` if they are many, and further while threads are idle.
    pub(super) fn build_narrow(
        &self,
        (block, slots): (&Block, &[usize]),
        gradients: &Gradients,
        runs: &[Run],
        pieces: usize,
    ) -> Vec<Totals> {
        let rows = count_rows(runs);
        let is_divided =
            (pieces > 1 && rows >= MANY_ROWS) || (rows >= MIN_ROWS_TO_DIVIDE && has_idle_thread());
        if runs.len() > 1 && is_divided {
            let (first, second) = runs.split_at(runs.len() / 2);
            let (mut totals, more) = rayon::join(
                || self.build_narrow((block, slots), gradients, first, pieces / 2),
                || self.build_narrow((block, slots), gradients, second, pieces / 2),
            );
            self.combine(block, &mut totals, &more, |some, more| some + more);
            self.recycle_narrow(more);
            return totals;
        }
        let mut totals = self.spare_totals();
        let scatter = &mut self.narrow_scratch.get().scatter;
        let scatter = scatter.get_or_insert_with(bytemuck::zeroed_box);
        scatter.add_rows(self, slots, gradients, runs);
        vectorized!(self.runtime.simd, simd => {
            for (&slot, cells) in slots.iter().zip(&mut scatter.cells) {
                let digits = &self.packing.slots[slot].digits;
                if self.packing.slots[slot].is_bundle {
                    let total = cells.iter().fold(Pair::default(), |total, cell| total + *cell);
                    for &Digit { feature, .. } in digits {
                        let Storage::Bundled(_, member) = self.matrix.storage[feature].0 else { continue };
                        take_member(cells, member, total, &mut scatter.digit_cells);
                        let place = self.places[feature].clone();
                        drain(simd, &mut scatter.digit_cells, self.bins[feature].count(), &mut totals[place]);
                    }
                    cells[0] = Pair::default();
                    continue;
                }
                let mut codes: usize = digits.iter().map(|digit| digit.radix).product();
                for (at, digit) in digits.iter().enumerate().rev() {
                    let own = if at == 0 {
                        &mut *cells
                    } else {
                        codes /= digit.radix;
                        sum_out_digit(&mut cells[..codes * digit.radix], codes, &mut scatter.digit_cells);
                        &mut scatter.digit_cells
                    };
                    let place = self.places[digit.feature].clone();
                    drain(simd, own, self.bins[digit.feature].count(), &mut totals[place]);
                }
            }
        });
        totals
    }

    pub(super) fn combine(
        &self,
        block: &Block,
        totals: &mut [Totals],
        other: &[Totals],
        operation: impl Fn(f64, f64) -> f64,
    ) {
        vectorized!(self.runtime.simd, _ => {
            for place in block.features.iter().map(|&feature| &self.places[feature]) {
                let totals: &mut [f64] = bytemuck::cast_slice_mut(&mut totals[place.clone()]);
                let other: &[f64] = bytemuck::cast_slice(&other[place.clone()]);
                for (total, &other) in totals.iter_mut().zip(other) {
                    *total = operation(*total, other);
                }
            }
        });
    }

    /// They may hold anything.
    pub(super) fn spare_totals(&self) -> Vec<Totals> {
        let spare = self.narrow_scratch.get().spare.pop();
        spare.unwrap_or_else(|| vec![Totals::zeroed(); self.buffer_length])
    }

    pub(super) fn recycle_narrow(&self, totals: Vec<Totals>) {
        let spare = &mut self.narrow_scratch.get().spare;
        if spare.len() < SPARE_BUFFERS * self.packing.planes.len() {
            spare.push(totals);
        }
    }
}

/// Moves one member's sums out of a bundle's cells, which added up to `total`.
#[inline(always)]
fn take_member(bundle: &mut Cells, member: Member, total: Pair, own: &mut Cells) {
    let mut rest = total;
    for byte in (0..member.cells).map(|cell| member.first + cell) {
        let sums = std::mem::take(&mut bundle[usize::from(byte)]);
        (own[member.code(byte) as usize], rest) = (sums, rest - sums);
    }
    own[usize::from(member.implied)] = rest;
}

/// Takes the highest digit out of joint sums: writes its own sums to `own`, and leaves the lower
/// digits' joint sums in the first `lower_codes` cells and zeros after them.
#[inline(always)]
fn sum_out_digit(joint: &mut [Pair], lower_codes: usize, own: &mut Cells) {
    let (lower, rest) = joint.split_at_mut(lower_codes);
    own[0] = lower.iter().fold(Pair::default(), |total, cell| total + *cell);
    for (own, cells) in own[1..].iter_mut().zip(rest.chunks_exact_mut(lower_codes)) {
        let mut total = Pair::default();
        for (lower, cell) in lower.iter_mut().zip(cells) {
            total += *cell;
            *lower += std::mem::take(cell);
        }
        *own = total;
    }
}

/// Turns a feature's sums per bin into running totals, and leaves the cells zero for the next use.
#[inline(always)]
fn drain<S: Simd>(simd: S, cells: &mut Cells, bins: usize, totals: &mut [Totals]) {
    cells[bins] = Pair::default();
    let mut total = f64x2::splat(simd, 0.0);
    for (group, cells) in totals.iter_mut().zip(cells.as_chunks_mut::<LANES>().0) {
        for at in [0, 4] {
            let [a, b, c, d] = [0, 1, 2, 3].map(
                #[inline(always)]
                |lane| f64x2::load_array(simd, bytemuck::cast(cells[at + lane])),
            );
            // Exact sums may be regrouped: only one addition in four waits for the one before.
            let first_two = a + b;
            let [a, b] = [total + a, total + first_two];
            total += first_two + (c + d);
            let c = b + c;
            a.zip_low(b).combine(c.zip_low(total)).store_slice(&mut group.gradient[at..at + 4]);
            a.zip_high(b).combine(c.zip_high(total)).store_slice(&mut group.hessian[at..at + 4]);
        }
        *cells = [Pair::default(); LANES];
    }
}
