//! The strength and the steps of a pair, taken on its histogram.
//!
//! A cut on each axis makes four quadrants, which go in reading order. A step's tree cuts one axis
//! and then one half along the other, so two of its quadrants share a leaf.

use std::array::from_fn;
use std::ops::{Add, Range, Sub};

use fearless_simd::{f32x8, mask32x8, prelude::*, u32x8};

use super::leaf::{Penalty, Places, Sums, pick};
use super::pace::{Orders, Steps};
use super::shape::Axis;
use crate::objective::Slopes;
use crate::simd::{Lanes, inlined};

/// For each tree, the quadrants that are leaves, and those of the half that is one.
const TREES: [([usize; 2], [usize; 2]); 4] =
    [([2, 3], [0, 1]), ([0, 1], [2, 3]), ([1, 3], [0, 2]), ([0, 2], [1, 3])];

/// Turns each value of a table into the sum of those above and to the left, itself included. A row
/// has `across` cells of `width` values.
#[inline(always)]
pub(super) fn cumulate<S: Simd>(simd: S, table: &mut [Lanes], across: usize, width: usize) {
    let mut above: &[Lanes] = &[];
    for row in table.chunks_exact_mut(across * width) {
        for offset in 0..width {
            let mut sum = f32x8::splat(simd, 0.0);
            for cell in row.chunks_exact_mut(width) {
                sum += cell[offset].get(simd);
                cell[offset].set(sum);
            }
        }
        for (cell, above) in row.iter_mut().zip(above) {
            cell.add(above.get(simd));
        }
        above = row;
    }
}

/// From the running sums at a cell, at the ends of its row and its column, and at the last cell.
#[inline(always)]
fn quadrants<T: Copy + Add<Output = T> + Sub<Output = T>>(
    [cell, row, column, total]: [T; 4],
) -> [T; 4] {
    [cell, row - cell, column - cell, (total - row) - (column - cell)]
}

pub(super) struct Grid<'a, S: Simd> {
    simd: S,
    penalty: &'a Penalty,
    outputs: usize,
    /// The bins after which each axis can be cut.
    cuts: [Range<usize>; 2],
    across: usize,
    signs: [f32; 2],
    /// Running sums, as from [`cumulate`].
    sums: &'a mut [Slopes],
    rows: &'a [Lanes],
}

impl<'a, S: Simd> Grid<'a, S> {
    /// From each cell's sums, and the running sums of their rows.
    #[inline(always)]
    pub fn new(
        simd: S,
        penalty: &'a Penalty,
        [down, across]: [Axis; 2],
        outputs: usize,
        sums: &'a mut [Slopes],
        rows: &'a [Lanes],
    ) -> Self {
        cumulate(simd, bytemuck::cast_slice_mut(sums), across.places, 2 * outputs);
        let cuts = [down, across].map(|axis| 0..axis.places - 2);
        Grid {
            simd,
            penalty,
            outputs,
            cuts,
            across: across.places,
            signs: [down.column.sign, across.column.sign],
            sums,
            rows,
        }
    }

    /// The cells that [`quadrants`] needs for the cuts after these bins.
    #[inline(always)]
    fn corners(&self, down: usize, across: usize) -> [usize; 4] {
        let (row, last_row) = (down * self.across, self.rows.len() - self.across);
        [row + across, row + self.across - 1, last_row + across, self.rows.len() - 1]
    }

    #[inline(always)]
    fn sums_at(&self, [a, b, c, d]: [usize; 4], output: usize) -> [Sums<S>; 4] {
        let load =
            inlined!(|cell: usize| Sums::load(self.simd, &self.sums[cell * self.outputs + output]));
        quadrants([load(a), load(b), load(c), load(d)])
    }

    #[inline(always)]
    fn rows_at(&self, [a, b, c, d]: [usize; 4]) -> [f32x8<S>; 4] {
        let load = inlined!(|cell: usize| self.rows[cell].get(self.simd));
        quadrants([load(a), load(b), load(c), load(d)])
    }

    /// The score of each of four leaves, or minus infinity if it is too small.
    #[inline(always)]
    fn scores(&self, sums: impl Fn(usize) -> [Sums<S>; 4], rows: [f32x8<S>; 4]) -> [f32x8<S>; 4] {
        let (mut scores, mut hessians) =
            ([f32x8::splat(self.simd, -0.0); 4], [f32x8::splat(self.simd, -0.0); 4]);
        for output in 0..self.outputs {
            for (at, sums) in sums(output).into_iter().enumerate() {
                scores[at] += self.penalty.score(sums);
                hessians[at] += sums.hessian;
            }
        }
        for at in 0..4 {
            scores[at] = self
                .penalty
                .allows(rows[at], hessians[at])
                .select(scores[at], f32x8::splat(self.simd, f32::NEG_INFINITY));
        }
        scores
    }

    #[inline(always)]
    fn scores_at(&self, down: usize, across: usize) -> [f32x8<S>; 4] {
        let corners = self.corners(down, across);
        self.scores(inlined!(|output| self.sums_at(corners, output)), self.rows_at(corners))
    }

    /// The score of all rows as one leaf.
    #[inline(always)]
    fn parent(&self) -> f32x8<S> {
        self.scores_at(self.rows.len() / self.across - 1, self.across - 1)[0].max(0.0)
    }

    /// FAST (Lou and others, 2013): the most that four quadrants gain.
    #[inline(always)]
    pub fn strength(&self) -> f32x8<S> {
        let mut best = f32x8::splat(self.simd, 0.0);
        for down in self.cuts[0].clone() {
            for across in self.cuts[1].clone() {
                let [a, b, c, d] = self.scores_at(down, across);
                best = best.max((a + b) + (c + d));
            }
        }
        (best - self.parent()).max(0.0)
    }

    #[inline(always)]
    fn is_monotone(&self, [a, b, c, d]: [f32x8<S>; 4]) -> mask32x8<S> {
        let [down, across] = self.signs;
        (((c - a) * down).min((d - b) * down))
            .min(((b - a) * across).min((d - c) * across))
            .simd_ge(0.0)
    }

    /// Writes a pass's update over zeros.
    #[inline(always)]
    pub fn update(&mut self, orders: &Orders, update: &mut [Lanes]) -> Steps {
        let mut steps = Steps::default();
        if orders.is_smoothing {
            self.smooth(orders.least.get(self.simd), update);
        } else {
            loop {
                let (gain, down, across) = self.search();
                let Some(share) = steps.take(gain, orders) else { break };
                self.add(&down, &across, share, update);
            }
        }
        cumulate(self.simd, update, self.across, self.outputs);
        // The last places hold only rows of evaluation sets, in bins that end up with a score of zero.
        let (rows, last_row) = update.split_at_mut((self.rows.len() - self.across) * self.outputs);
        last_row.fill(Lanes::default());
        for row in rows.chunks_exact_mut(self.across * self.outputs) {
            row[(self.across - 1) * self.outputs..].fill(Lanes::default());
        }
        steps
    }

    /// Adds the mean step over all grids of four leaves to `update`, which [`cumulate`] completes.
    #[inline(always)]
    fn smooth(&self, amount: f32x8<S>, update: &mut [Lanes]) {
        let (outputs, zero) = (self.outputs, f32x8::splat(self.simd, 0.0));
        let share = amount / (self.cuts[0].len() * self.cuts[1].len()) as f32;
        for output in 0..outputs {
            for down in self.cuts[0].clone() {
                let (below, mut level, mut drop) = ((down + 1) * self.across, zero, zero);
                for across in self.cuts[1].clone() {
                    let [a, b, c, d] = self.sums_at(self.corners(down, across), output);
                    let value = inlined!(|sums| self.penalty.value(sums));
                    let values @ [a, b, c, d] = [value(a), value(b), value(c), value(d)];
                    let share = if self.signs == [0.0; 2] {
                        share
                    } else {
                        self.is_monotone(values).select(share, zero)
                    };
                    (level, drop) = (level + a * share, drop + (c - a) * share);
                    update[(across + 1) * outputs + output].add((b - a) * share);
                    update[(below + across + 1) * outputs + output]
                        .set(((d - c) - (b - a)) * share);
                }
                update[output].add(level);
                update[below * outputs + output].set(drop);
            }
        }
    }

    /// The value of each quadrant under one of the [`TREES`].
    #[inline(always)]
    fn values(&self, sums: [Sums<S>; 4], tree: usize) -> [f32x8<S>; 4] {
        let ([a, b], [c, d]) = TREES[tree];
        let mut values = [self.penalty.value(sums[c] + sums[d]); 4];
        (values[a], values[b]) = (self.penalty.value(sums[a]), self.penalty.value(sums[b]));
        values
    }

    /// The score of each of the [`TREES`]. `halves` are those of the top, bottom, left and right.
    #[inline(always)]
    fn trees(
        &self,
        sums: impl Fn(usize) -> [Sums<S>; 4] + Copy,
        rows: [f32x8<S>; 4],
        halves: [f32x8<S>; 4],
    ) -> [f32x8<S>; 4] {
        let (leaves, mut scores) = (self.scores(sums, rows), halves);
        for (score, ([a, b], _)) in scores.iter_mut().zip(TREES) {
            *score += leaves[a] + leaves[b];
        }
        if self.signs != [0.0; 2] {
            for (tree, score) in scores.iter_mut().enumerate() {
                *score = self
                    .is_monotone(self.values(sums(0), tree))
                    .select(*score, f32x8::splat(self.simd, f32::NEG_INFINITY));
            }
        }
        scores
    }

    /// The best tree's gain, and the bins after which it cuts.
    #[inline(always)]
    fn search(&self) -> (f32x8<S>, Places, Places) {
        let (simd, last_row) = (self.simd, self.rows.len() / self.across - 1);
        let mut sides = Vec::with_capacity(self.cuts[1].len());
        for across in self.cuts[1].clone() {
            let [left, right, ..] = self.scores_at(last_row, across);
            sides.push([left, right]);
        }
        let (mut best, mut cells) = (f32x8::splat(simd, 0.0), u32x8::splat(simd, 0));
        for down in self.cuts[0].clone() {
            let [top, _, bottom, _] = self.scores_at(down, self.across - 1);
            for (across, &[left, right]) in self.cuts[1].clone().zip(&sides) {
                let corners = self.corners(down, across);
                let sums = inlined!(|output| self.sums_at(corners, output));
                let [a, b, c, d] =
                    self.trees(sums, self.rows_at(corners), [top, bottom, left, right]);
                let score = a.max(b).max(c.max(d));
                cells = score.simd_gt(best).select(u32x8::splat(simd, corners[0] as u32), cells);
                best = best.max(score);
            }
        }
        let (down, across) = (
            from_fn(|lane| cells[lane] as usize / self.across),
            from_fn(|lane| cells[lane] as usize % self.across),
        );
        ((best - self.parent()).max(0.0), down, across)
    }

    /// Adds a share of the best tree with these cuts to `jumps`, and its effect to the gradients.
    #[inline(always)]
    fn add(&mut self, down: &Places, across: &Places, share: f32x8<S>, jumps: &mut [Lanes]) {
        let (simd, outputs, width) = (self.simd, self.outputs, self.across);
        let corners: [Places; 4] =
            from_fn(|corner| from_fn(|lane| self.corners(down[lane], across[lane])[corner]));
        let count = inlined!(|corner: usize| pick(simd, &corners[corner], |cell| &self.rows[cell]));
        let rows = quadrants([count(0), count(1), count(2), count(3)]);
        let mut sums = Vec::with_capacity(outputs);
        for output in 0..outputs {
            let at = inlined!(|corner: usize| Sums::pick(
                simd,
                self.sums,
                &corners[corner],
                (output, outputs)
            ));
            sums.push(quadrants([at(0), at(1), at(2), at(3)]));
        }
        let halves = self.scores(inlined!(|output: usize| halves(sums[output])), halves(rows));
        let scores = self.trees(inlined!(|output: usize| sums[output]), rows, halves);
        let best = scores[0].max(scores[1]).max(scores[2].max(scores[3]));
        let mut cut_row = Vec::with_capacity(width);
        for (output, &sums) in sums.iter().enumerate() {
            let mut values = [f32x8::splat(simd, 0.0); 4];
            for (tree, score) in scores.iter().enumerate() {
                for (value, own) in values.iter_mut().zip(self.values(sums, tree)) {
                    *value = score.simd_eq(best).select(own * share, *value);
                }
            }
            let [a, b, c, d] = values;
            let twist = (d - c) - (b - a);
            for lane in 0..Lanes::COUNT {
                let (below, right) = ((down[lane] + 1) * width, across[lane] + 1);
                for (cell, jump) in [(0, a), (right, b - a), (below, c - a), (below + right, twist)]
                {
                    jumps[cell * outputs + output].0[lane] += jump[lane];
                }
            }
            // Running hessians only grow, so the part of one that lies above or left of a cut is a minimum.
            cut_row.clear();
            for column in 0..width {
                cut_row.push(pick(simd, down, |row| {
                    &self.sums[(row * width + column) * outputs + output].hessian
                }));
            }
            for row in self.sums.chunks_exact_mut(width * outputs) {
                let cut_column =
                    pick(simd, across, |column| &row[column * outputs + output].hessian);
                for (cell, &cut_row) in row.chunks_exact_mut(outputs).zip(&cut_row) {
                    let all = cell[output].hessian.get(simd);
                    let (top, left) = (all.min(cut_row), all.min(cut_column));
                    let corner = top.min(left).min(sums[0].hessian);
                    cell[output]
                        .gradient
                        .add((all * d + top * (b - d)) + (left * (c - d) + corner * twist));
                }
            }
        }
    }
}

/// The top, bottom, left and right.
#[inline(always)]
fn halves<T: Copy + Add<Output = T>>([a, b, c, d]: [T; 4]) -> [T; 4] {
    [a + b, c + d, a + c, b + d]
}
