//! The regularised objective of one node.

use crate::math::{max, min};
use crate::sum::Pair;

/// What holds a tree back.
#[derive(Clone, Copy)]
pub(crate) struct Penalty {
    pub lambda: f64,
    pub alpha: f64,
    pub gamma: f64,
    /// Infinite if there is no limit.
    pub max_step: f64,
    pub min_child_weight: f64,
}

impl Penalty {
    /// The shrunken gradient, the damped hessian and the size of the step.
    #[inline(always)]
    fn step(&self, sums: Pair) -> [f64; 3] {
        let (pull, stiffness) =
            (max(sums.gradient.abs() - self.alpha, 0.0), sums.hessian + self.lambda);
        [pull, stiffness, min(pull / stiffness, self.max_step)]
    }

    /// The leaf weight that minimises the objective; zero without rows.
    pub fn weight(&self, sums: Pair) -> f64 {
        let weight = self.step(sums)[2].copysign(-sums.gradient) + 0.0;
        if sums.has_rows() { weight } else { 0.0 }
    }

    /// Twice the fall in the objective at that weight.
    #[inline(always)]
    pub fn score(&self, sums: Pair) -> f64 {
        let [pull, stiffness, size] = self.step(sums);
        size * (2.0 * pull - stiffness * size)
    }

    /// The two children's scores together, or zero if either is too light.
    #[inline(always)]
    pub fn split_score(&self, one: Pair, other: Pair) -> f64 {
        let lighter = min(one.hessian, other.hessian);
        let score = self.score(one) + self.score(other);
        if lighter >= max(self.min_child_weight, f64::MIN_POSITIVE) { score } else { 0.0 }
    }

    /// Whether a node is heavy enough for two children.
    pub fn allows_split(&self, total: Pair) -> bool {
        total.has_rows() && total.hessian >= 2.0 * self.min_child_weight
    }
}
