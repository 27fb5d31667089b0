//! The search for a node's best split, feature by feature.

use std::ops::{Add, Mul, Sub};

use fearless_simd::{f64x4, prelude::*};

use super::penalty::Penalty;
use crate::math::max;
use crate::rng::Key;
use crate::sum::Pair;

/// A gain this small beside the parent's score is rounding error, in any units.
const ROUNDING: f64 = 1e-13;

/// Which bins go right.
#[derive(Clone)]
pub(super) enum BinRule {
    /// The second and all above it. The node has no rows between the two.
    Between(usize, usize),
    /// All, and missing values go left.
    Present,
    Among(Vec<u32>),
}

#[derive(Clone)]
pub(super) struct Candidate {
    pub feature: usize,
    pub rule: BinRule,
    pub missing_goes_left: bool,
    pub left: Pair,
    /// The sum of the children's scores.
    pub score: f64,
}

impl Candidate {
    /// The higher score, then the lower feature.
    pub fn better(a: Option<Candidate>, b: Option<Candidate>) -> Option<Candidate> {
        match (a, b) {
            (Some(a), Some(b)) => {
                Some(if (b.score, a.feature) > (a.score, b.feature) { b } else { a })
            }
            (a, b) => a.or(b),
        }
    }
}

/// The best split of one node among the features offered so far, in ascending order.
///
/// Most candidates are dismissed without a division. With `l` and `r` the children's damped
/// hessians and `d = l + r`, their scores add to `G²/d + d·u²/(l·r)`, where `u = G_left − l·G/d`.
/// `alpha` and a range of weights only lower a score, so it bounds theirs too.
#[derive(Clone)]
pub(super) struct Search<'a> {
    pub penalty: &'a Penalty,
    pub total: Pair,
    /// Draws each feature's one threshold; `None` if all are tried.
    pub draw: Option<Key>,
    pub best: Option<Candidate>,
    /// A candidate must score more than this.
    pub to_beat: f64,
    damped_total: f64,
    slope: f64,
    /// `to_beat` as a value of `u²/(l·r)`.
    bar: f64,
}

impl<'a> Search<'a> {
    pub fn new(penalty: &'a Penalty, total: Pair, draw: Option<Key>) -> Self {
        let damped_total = total.hessian + 2.0 * penalty.lambda;
        let slope = total.gradient / damped_total;
        let mut search = Search {
            penalty,
            total,
            draw,
            best: None,
            to_beat: 0.0,
            damped_total,
            slope,
            bar: 0.0,
        };
        let parent = penalty.score(total);
        search
            .raise_to(max(parent + parent.abs() * ROUNDING, (parent + penalty.gamma).next_down()));
        search
    }

    #[inline(always)]
    pub fn raise_to(&mut self, score: f64) {
        self.to_beat = score;
        let excess = score - score.abs() * (ROUNDING / 4.0) - self.slope * self.total.gradient;
        self.bar = excess / self.damped_total;
    }

    /// Positive if a child with these sums might beat the best. Works on floats and on vectors.
    #[inline(always)]
    pub fn promise<V>(&self, gradient: V, hessian: V) -> V
    where
        V: Copy + Add<Output = V> + Sub<Output = V> + Mul<Output = V>,
        V: Add<f64, Output = V> + Sub<f64, Output = V> + Mul<f64, Output = V>,
    {
        let damped = hessian + self.penalty.lambda;
        let u = gradient - damped * self.slope;
        u * u + damped * self.bar * (damped - self.damped_total)
    }

    /// Whether a child might beat the best that has `before` and some of the rows that add up to
    /// `sums`, with `rise` from their positive gradients. The promise is convex unless the bar is
    /// negative, so it is highest at a corner.
    #[inline(always)]
    pub fn may_improve_within<S: Simd>(
        &self,
        simd: S,
        before: Pair,
        sums: Pair,
        rise: f64,
    ) -> bool {
        let fall = sums.gradient - rise;
        let gradients = f64x4::load_array(simd, [rise, fall, rise, fall]) + before.gradient;
        let hessians =
            f64x4::load_array(simd, [0.0, 0.0, sums.hessian, sums.hessian]) + before.hessian;
        self.bar < 0.0 || self.promise(gradients, hessians).simd_gt(0.0).any_true()
    }

    /// Raises the score to beat if a child with these sums beats it, and says whether it did.
    #[inline(always)]
    pub fn improves(&mut self, child: Pair) -> bool {
        self.improves_in_order(child, 0.0)
    }

    /// The same for a left child, whose weight must lie on the side of its sibling's that `sign` says.
    #[inline(always)]
    pub fn improves_in_order(&mut self, left: Pair, sign: f64) -> bool {
        if self.promise(left.gradient, left.hessian) <= 0.0 {
            return false;
        }
        let (penalty, right) = (self.penalty, self.total - left);
        let score = penalty.split_score(left, right);
        let is_better =
            score > self.to_beat && (sign == 0.0 || penalty.is_in_order(left, right, sign));
        if is_better {
            self.raise_to(score);
        }
        is_better
    }

    /// Records the split that last raised the score.
    pub fn accept(&mut self, feature: usize, rule: BinRule, missing_goes_left: bool, left: Pair) {
        self.best = Some(Candidate { feature, rule, missing_goes_left, left, score: self.to_beat });
    }
}
