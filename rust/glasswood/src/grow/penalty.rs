//! The regularised objective of one node.

use crate::math::{max, min};
use crate::sum::Pair;

/// What holds a node and its children back.
#[derive(Clone, Copy)]
pub(crate) struct Penalty {
    pub lambda: f64,
    pub alpha: f64,
    pub gamma: f64,
    /// The range of a leaf weight: `max_delta_step`, narrowed by the monotone splits above.
    pub lowest: f64,
    pub highest: f64,
    pub min_child_weight: f64,
}

impl Penalty {
    #[inline(always)]
    fn step(&self, sums: Pair) -> f64 {
        let pull = max(sums.gradient.abs() - self.alpha, 0.0).copysign(-sums.gradient);
        max(min(pull / (sums.hessian + self.lambda), self.highest), self.lowest)
    }

    /// The leaf weight that minimises the objective; zero without rows.
    pub fn weight(&self, sums: Pair) -> f64 {
        if sums.has_rows() { self.step(sums) + 0.0 } else { 0.0 }
    }

    /// Twice the fall in the objective at that weight.
    #[inline(always)]
    pub fn score(&self, sums: Pair) -> f64 {
        let weight = self.step(sums);
        let slope = sums.gradient + self.alpha.copysign(weight);
        -weight * (2.0 * slope + (sums.hessian + self.lambda) * weight)
    }

    /// The two children's scores together, or minus infinity if either is too light.
    #[inline(always)]
    pub fn split_score(&self, one: Pair, other: Pair) -> f64 {
        let lighter = min(one.hessian, other.hessian);
        let score = self.score(one) + self.score(other);
        if lighter >= max(self.min_child_weight, f64::MIN_POSITIVE) {
            score
        } else {
            f64::NEG_INFINITY
        }
    }

    /// Whether the weights run from left to right as `sign` says.
    #[inline(always)]
    pub fn is_in_order(&self, left: Pair, right: Pair, sign: f64) -> bool {
        (self.step(right) - self.step(left)) * sign >= 0.0
    }

    /// For the children of a split that is in that order: the mean of their weights parts them.
    pub fn parted(&self, [left, right]: [Pair; 2], sign: f64) -> [Penalty; 2] {
        let middle = self.step(left).midpoint(self.step(right));
        let (low, high) =
            (Penalty { highest: middle, ..*self }, Penalty { lowest: middle, ..*self });
        if sign > 0.0 { [low, high] } else { [high, low] }
    }

    /// Whether a node is heavy enough for two children.
    pub fn allows_split(&self, total: Pair) -> bool {
        total.has_rows() && total.hessian >= 2.0 * self.min_child_weight
    }
}
