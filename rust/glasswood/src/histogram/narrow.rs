//! Histograms of features with byte codes, kept as running totals.
//!
//! Subtraction works on running totals as on plain sums, so only the smaller child pays for
//! adding up, and the split search has no chain of additions to wait for.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f64x2, prelude::*};

use super::scatter::{Cells, Scatter};
use super::{Block, Histograms, Member};
use crate::binning::PLANE_COLUMNS;
use crate::parallel::has_spare_threads;
use crate::rows::{Run, count_rows};
use crate::simd::vectorized;
use crate::sum::Pair;

pub(crate) const LANES: usize = 8;
/// Below this many rows, a second set of totals costs more than a second thread gains.
const MIN_ROWS_TO_DIVIDE: usize = 3000;
/// Spare buffers per thread and block: enough for a depth-first walk of a deep tree.
const SPARE_BUFFERS: usize = 16;

/// The running totals at [`LANES`] consecutive bins.
#[derive(Clone, Copy, Pod, Zeroable)]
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

pub(super) fn range(member: &Member) -> Range<usize> {
    member.offset..member.offset + member.bins.div_ceil(LANES)
}

/// Groups the byte columns, and returns the longest buffer that a group needs.
pub(super) fn blocks(members: &[Member]) -> (Vec<Block>, usize) {
    let mut longest = 0;
    let block = |members: &[Member]| {
        let (mut members, mut length) = (members.to_vec(), 0);
        for member in &mut members {
            member.offset = length;
            length = range(member).end;
        }
        longest = longest.max(length);
        Block::Narrow(members)
    };
    (members.chunks(PLANE_COLUMNS).map(block).collect(), longest)
}

impl Histograms<'_> {
    pub(super) fn build_narrow(
        &self,
        members: &[Member],
        pairs: &[Pair],
        runs: &[Run],
    ) -> Vec<Totals> {
        if runs.len() > 1 && count_rows(runs) >= MIN_ROWS_TO_DIVIDE && has_spare_threads() {
            let (first, second) = runs.split_at(runs.len() / 2);
            let (mut totals, more) = rayon::join(
                || self.build_narrow(members, pairs, first),
                || self.build_narrow(members, pairs, second),
            );
            self.combine(members, &mut totals, &more, |some, more| some + more);
            self.recycle_narrow(more);
            return totals;
        }
        let Scratch { scatter, spare } = &mut *self.narrow_scratch.get();
        let mut totals = spare.pop().unwrap_or_else(|| vec![Totals::zeroed(); self.narrow_length]);
        let scatter = scatter.get_or_insert_with(bytemuck::zeroed_box);
        scatter.add_rows(self, members, pairs, runs);
        vectorized!(self.runtime.simd, simd => {
            for (member, cells) in members.iter().zip(&mut scatter.cells) {
                drain(simd, cells, member.bins, &mut totals[range(member)]);
            }
        });
        totals
    }

    pub(super) fn combine(
        &self,
        members: &[Member],
        totals: &mut [Totals],
        other: &[Totals],
        operation: impl Fn(f64, f64) -> f64,
    ) {
        vectorized!(self.runtime.simd, _ => {
            for member in members {
                let totals: &mut [f64] = bytemuck::cast_slice_mut(&mut totals[range(member)]);
                let other: &[f64] = bytemuck::cast_slice(&other[range(member)]);
                for (total, &other) in totals.iter_mut().zip(other) {
                    *total = operation(*total, other);
                }
            }
        });
    }

    pub(super) fn recycle_narrow(&self, totals: Vec<Totals>) {
        let spare = &mut self.narrow_scratch.get().spare;
        if spare.len() < SPARE_BUFFERS * self.blocks.len() {
            spare.push(totals);
        }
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
