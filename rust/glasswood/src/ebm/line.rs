//! The steps of a main term, taken on its histogram.

use std::array::from_fn;

use fearless_simd::{f32x8, prelude::*, u32x8};

use super::leaf::{Penalty, Places, Sums, pick};
use super::pace::{Orders, Steps};
use crate::objective::Slopes;
use crate::simd::Lanes;

/// Bins in the order in which they can be cut, which may differ between bags.
pub(super) struct Line<'a, S: Simd> {
    simd: S,
    penalty: &'a Penalty,
    outputs: usize,
    /// 1 or -1 if leaves must rise or fall along it, else 0.
    sign: f32,
    /// The sums of the positions before each cut, from the cut before all to the one after all.
    sums: Vec<Slopes>,
    rows: Vec<Lanes>,
    /// The sums of a leaf that is outside the line, for each output.
    apart: Vec<Slopes>,
    /// How much the update rises at each cut, and the update of the leaf apart.
    jumps: Vec<Lanes>,
    apart_update: Vec<Lanes>,
}

/// The positions between two cuts, and the best cut among them.
#[derive(Clone, Copy, Default)]
struct Leaf {
    start: Places,
    end: Places,
    cut: Places,
    gain: Lanes,
}

impl<'a, S: Simd> Line<'a, S> {
    /// From each position's sums and rows.
    #[inline(always)]
    pub fn new(
        simd: S,
        penalty: &'a Penalty,
        (outputs, sign): (usize, f32),
        cells: &[Slopes],
        counts: &[Lanes],
        apart: &[Slopes],
    ) -> Self {
        let (mut sums, mut rows) = (
            vec![Slopes::default(); cells.len() + outputs],
            vec![Lanes::default(); counts.len() + 1],
        );
        for output in 0..outputs {
            let mut sum = Sums::load(simd, &Slopes::default());
            for (before, cell) in
                sums[outputs..].chunks_exact_mut(outputs).zip(cells.chunks_exact(outputs))
            {
                sum = sum + Sums::load(simd, &cell[output]);
                before[output] = sum.store();
            }
        }
        let mut sum = f32x8::splat(simd, 0.0);
        for (before, count) in rows[1..].iter_mut().zip(counts) {
            sum += count.get(simd);
            before.set(sum);
        }
        let (jumps, apart_update) =
            (vec![Lanes::default(); sums.len()], vec![Lanes::default(); apart.len()]);
        Line {
            simd,
            penalty,
            outputs,
            sign,
            sums,
            rows,
            apart: apart.to_vec(),
            jumps,
            apart_update,
        }
    }

    #[inline(always)]
    fn whole(&self) -> Leaf {
        Leaf { end: [self.rows.len() - 1; Lanes::COUNT], ..Leaf::default() }
    }

    #[inline(always)]
    fn before(&self, cuts: &Places, output: usize) -> Sums<S> {
        Sums::pick(self.simd, &self.sums, cuts, (output, self.outputs))
    }

    /// The gain of the best cut.
    #[inline(always)]
    pub fn gain(&self) -> f32x8<S> {
        self.search(self.whole(), false).gain.get(self.simd)
    }

    /// Takes the mean step over all cuts.
    #[inline(always)]
    pub fn smooth(&mut self, amount: f32x8<S>) {
        let (simd, outputs, cuts) = (self.simd, self.outputs, self.rows.len().saturating_sub(2));
        let share = amount / cuts as f32;
        for output in 0..outputs {
            let total = self.before(&self.whole().end, output);
            for at in (1..=cuts).map(|cut| cut * outputs + output) {
                let left = Sums::load(simd, &self.sums[at]);
                let (left, right) = (self.penalty.value(left), self.penalty.value(total - left));
                let share = ((right - left) * self.sign)
                    .simd_ge(0.0)
                    .select(share, f32x8::splat(simd, 0.0));
                self.jumps[output].add(left * share);
                self.jumps[at].set((right - left) * share);
            }
        }
    }

    /// Takes steps as long as `orders` ask for them. `prefers_last` breaks ties between cuts.
    #[inline(always)]
    pub fn boost(
        &mut self,
        orders: &Orders,
        max_leaves: usize,
        gain_scale: f32,
        prefers_last: bool,
    ) -> Steps {
        let (simd, mut steps, mut leaves) = (self.simd, Steps::default(), Vec::new());
        loop {
            let mut gain = self.grow(max_leaves, prefers_last, &mut leaves);
            for (output, apart) in self.apart.iter().enumerate() {
                let (apart, rest) =
                    (Sums::load(simd, apart), self.before(&self.whole().end, output));
                gain += self.penalty.score(apart) + self.penalty.score(rest)
                    - self.penalty.score(apart + rest);
            }
            let Some(share) = steps.take(gain * gain_scale, orders) else { return steps };
            for leaf in &leaves {
                self.add(leaf, share);
            }
            for (apart, update) in self.apart.iter_mut().zip(&mut self.apart_update) {
                let value = self.penalty.value(Sums::load(simd, apart)) * share;
                apart.gradient.add(apart.hessian.get(simd) * value);
                update.add(value);
            }
        }
    }

    /// Grows a tree best leaf first, and returns its gain. A bag that cannot split gets empty leaves.
    #[inline(always)]
    fn grow(&self, max_leaves: usize, prefers_last: bool, leaves: &mut Vec<Leaf>) -> f32x8<S> {
        let mut gain = Lanes::default();
        leaves.clear();
        let mut fresh = [self.whole(); 2];
        let mut slots = [[0; Lanes::COUNT]; 2];
        leaves.push(self.whole());
        while leaves.len() < max_leaves {
            for (leaf, slots) in fresh.iter().zip(&slots).take(leaves.len()) {
                let found = self.search(*leaf, prefers_last);
                for (lane, &slot) in slots.iter().enumerate() {
                    (leaves[slot].cut[lane], leaves[slot].gain.0[lane]) =
                        (found.cut[lane], found.gain.0[lane]);
                }
            }
            let best = |lane: usize| {
                (0..leaves.len()).fold(0, |best, at| {
                    if leaves[at].gain.0[lane] > leaves[best].gain.0[lane] { at } else { best }
                })
            };
            slots = [from_fn(best), [leaves.len(); Lanes::COUNT]];
            if (0..Lanes::COUNT).all(|lane| leaves[slots[0][lane]].gain.0[lane] == 0.0) {
                break;
            }
            for (lane, &slot) in slots[0].iter().enumerate() {
                let Leaf { start, end, cut, gain: own } = &mut leaves[slot];
                (fresh[0].start[lane], fresh[0].end[lane]) = (start[lane], cut[lane]);
                (fresh[1].start[lane], fresh[1].end[lane]) = (cut[lane], end[lane]);
                end[lane] = cut[lane];
                gain.0[lane] += own.0[lane];
            }
            leaves.push(fresh[1]);
        }
        gain.get(self.simd)
    }

    /// Finds a leaf's best cut: its end, with no gain, if there is none. Cuts outside the leaf leave
    /// one side without rows, so they need no test of their own.
    #[inline(always)]
    fn search(&self, leaf: Leaf, prefers_last: bool) -> Leaf {
        let (simd, outputs, penalty) = (self.simd, self.outputs, self.penalty);
        let zero = f32x8::splat(simd, 0.0);
        let (mut parent, mut ends) = (zero, Vec::with_capacity(outputs));
        for output in 0..outputs {
            let (start, end) = (self.before(&leaf.start, output), self.before(&leaf.end, output));
            parent += penalty.score(end - start);
            ends.push((start, end));
        }
        let (first_row, last_row) = (
            pick(simd, &leaf.start, |at| &self.rows[at]),
            pick(simd, &leaf.end, |at| &self.rows[at]),
        );
        let (mut best, mut cuts) = (zero, u32x8::splat(simd, 0));
        let tilt = if prefers_last { 1f32.next_up() } else { 1.0 };
        for (cut, (sums, rows)) in self.sums.chunks_exact(outputs).zip(&self.rows).enumerate() {
            let (mut score, mut hessians, mut rise) = (zero, [zero; 2], zero);
            for (before, &(start, end)) in sums.iter().zip(&ends[..outputs]) {
                let (left, right) =
                    (Sums::load(simd, before) - start, end - Sums::load(simd, before));
                let ((a, a_hessian), (b, b_hessian)) =
                    (penalty.shrink(left), penalty.shrink(right));
                let (a_cross, b_cross) = (a * b_hessian, b * a_hessian);
                score += (a * a_cross + b * b_cross) / (a_hessian * b_hessian);
                (hessians, rise) =
                    ([hessians[0] + left.hessian, hessians[1] + right.hessian], a_cross - b_cross);
            }
            let rows = (rows.get(simd) - first_row).min(last_row - rows.get(simd));
            let mut is_allowed = penalty.allows(rows, hessians[0].min(hessians[1]));
            if self.sign != 0.0 {
                is_allowed &= (rise * self.sign).simd_ge(0.0);
            }
            let score = is_allowed.select(score, zero);
            cuts = (score * tilt).simd_gt(best).select(u32x8::splat(simd, cut as u32), cuts);
            best = best.max(score);
        }
        let gain = (best - parent).max(0.0);
        Leaf {
            cut: from_fn(
                |lane| if gain[lane] > 0.0 { cuts[lane] as usize } else { leaf.end[lane] },
            ),
            gain: gain.into(),
            ..leaf
        }
    }

    /// Adds a share of a leaf's value to the update, and its effect to the gradients.
    #[inline(always)]
    fn add(&mut self, leaf: &Leaf, share: f32x8<S>) {
        let (simd, outputs) = (self.simd, self.outputs);
        for output in 0..outputs {
            let (start, end) = (self.before(&leaf.start, output), self.before(&leaf.end, output));
            let value = self.penalty.value(end - start) * share;
            for before in self.sums.chunks_exact_mut(outputs) {
                let within = before[output].hessian.get(simd).max(start.hessian).min(end.hessian)
                    - start.hessian;
                before[output].gradient.add(within * value);
            }
            for lane in 0..Lanes::COUNT {
                self.jumps[leaf.start[lane] * outputs + output].0[lane] += value[lane];
                self.jumps[leaf.end[lane] * outputs + output].0[lane] -= value[lane];
            }
        }
    }

    /// The update of each position and output, and of the leaf apart.
    #[inline(always)]
    pub fn into_update(mut self) -> (Vec<Lanes>, Vec<Lanes>) {
        for at in self.outputs..self.jumps.len() {
            let before = self.jumps[at - self.outputs].get(self.simd);
            self.jumps[at].add(before);
        }
        self.jumps.truncate(self.jumps.len() - self.outputs);
        (self.jumps, self.apart_update)
    }
}
