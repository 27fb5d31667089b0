//! What the tour of a tree needs at each fork and quadrature point. None of it depends on the row.

use fearless_simd::{f64x4, prelude::*};

use super::plan::Plan;
use super::quadrature;

const LANES: usize = 4;

/// A fork at four points. Pairs are by side.
struct Four<S: Simd> {
    /// By side and then by the direction that a row takes.
    factor: [[f64x4<S>; 2]; 2],
    worth: [[f64x4<S>; 2]; 2],
    /// 1 / f and (o − z) / f below the edge, for a row that has satisfied the feature so far.
    inverse: [f64x4<S>; 2],
    pull: [f64x4<S>; 2],
    leaves: [f64x4<S>; 2],
    leaves_credit: [f64x4<S>; 2],
}

/// The constants of one tree at a time.
pub(super) struct Constants<S: Simd> {
    simd: S,
    /// By their number of points, and empty until needed: t, the weight and −1 / (1 − t), which is
    /// (o − z) / f for a feature that the row fails.
    rules: Vec<Vec<[f64x4<S>; 3]>>,
    pub points: usize,
    /// By fork and then by point.
    table: Vec<Four<S>>,
}

/// A value for the rows that go left at a fork, and one for those that go right.
pub(super) type ByDirection = [f64; 2];

impl<S: Simd> Constants<S> {
    pub fn new(simd: S) -> Self {
        Constants { simd, rules: Vec::new(), points: 0, table: Vec::new() }
    }

    #[inline(always)]
    pub fn prepare(&mut self, plan: &Plan) {
        let (simd, points) = (self.simd, plan.width.div_ceil(2));
        self.rules.resize_with(self.rules.len().max(points + 1), Vec::new);
        if self.rules[points].is_empty() {
            for four in quadrature::rule(points).chunks(LANES) {
                let four: [_; LANES] = crate::simd::padded(four);
                let (t, weight) = (four.map(|point| point.t), four.map(|point| point.weight));
                let all = [t, weight, t.map(|t| -1.0 / (1.0 - t))];
                self.rules[points].push(all.map(|lanes| f64x4::load_array(simd, lanes)));
            }
        }
        let (rule, one) = (&self.rules[points], f64x4::splat(simd, 1.0));
        self.points = points;
        self.table.clear();
        for fork in &plan.forks {
            let (z, [left, right]) =
                (fork.path_shares, fork.leaves.map(|value| value.unwrap_or(0.0)));
            for (at, &[t, weight, failed_pull]) in rule.iter().enumerate() {
                let (old_inverse, old_pull) = match fork.earlier {
                    None => (one, f64x4::splat(simd, 0.0)),
                    Some(edge) => {
                        let above = &self.table[edge.fork * rule.len() + at];
                        (above.inverse[edge.side], above.pull[edge.side])
                    }
                };
                let f = [t * (1.0 - z[0]) + z[0], t * (1.0 - z[1]) + z[1]];
                let (inverse, failed) = ([one / f[0], one / f[1]], (one - t) * old_inverse);
                let pull = [inverse[0] * (1.0 - z[0]), inverse[1] * (1.0 - z[1])];
                let (taken, passed) =
                    ([f[0] * old_inverse, f[1] * old_inverse], [failed * z[0], failed * z[1]]);
                let taken_credit = [weight * (pull[0] - old_pull), weight * (pull[1] - old_pull)];
                let passed_credit = weight * (failed_pull - old_pull);
                let (own, other) =
                    ([taken[0] * left, taken[1] * right], [passed[1] * right, passed[0] * left]);
                let leaves_credit = [
                    own[0] * taken_credit[0] + other[0] * passed_credit,
                    own[1] * taken_credit[1] + other[1] * passed_credit,
                ];
                let leaves = [own[0] + other[0], own[1] + other[1]];
                let factor = [[taken[0], passed[0]], [passed[1], taken[1]]];
                let worth = [[taken_credit[0], passed_credit], [passed_credit, taken_credit[1]]];
                self.table.push(Four { factor, worth, inverse, pull, leaves, leaves_credit });
            }
        }
    }

    #[inline(always)]
    fn at(&self, fork: usize, point: usize) -> (&Four<S>, usize) {
        (&self.table[fork * self.points.div_ceil(LANES) + point / LANES], point % LANES)
    }

    /// The factor of a fork's edge on the product, and what the sum below the edge is worth to the
    /// fork's feature.
    #[inline(always)]
    pub fn edge(&self, fork: usize, side: usize, point: usize) -> [ByDirection; 2] {
        let (four, lane) = self.at(fork, point);
        let (factor, worth) = (&four.factor[side], &four.worth[side]);
        [[factor[0][lane], factor[1][lane]], [worth[0][lane], worth[1][lane]]]
    }

    /// The sum over a fork's children that are leaves, and its worth, for a product of 1.
    #[inline(always)]
    pub fn leaves(&self, fork: usize, point: usize) -> [ByDirection; 2] {
        let (Four { leaves, leaves_credit: credit, .. }, lane) = self.at(fork, point);
        [[leaves[0][lane], leaves[1][lane]], [credit[0][lane], credit[1][lane]]]
    }

    /// (o − z) / f below an edge, for a row that has failed its feature and one that has not.
    #[inline(always)]
    pub fn pull(&self, fork: usize, side: usize, point: usize) -> [f64; 2] {
        let (four, lane) = self.at(fork, point);
        [self.rules[self.points][point / LANES][2][lane], four.pull[side][lane]]
    }
}
