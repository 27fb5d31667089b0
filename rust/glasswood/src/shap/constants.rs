//! What the tour of a tree needs at each fork and quadrature point.

use fearless_simd::{f64x4, prelude::*};

use super::plan::{Edge, Fork, Plan};
use super::quadrature::{self, Point};

const LANES: usize = 4;

/// Four quadrature points. Any that fill them up have no weight.
#[derive(Clone, Copy)]
pub(super) struct Points<S: Simd> {
    t: f64x4<S>,
    weight: f64x4<S>,
    /// −1 / (1 − t), which is (o − z) / f for a feature that the row fails.
    failed_pull: f64x4<S>,
}

/// The rules by their number of points, each empty until it is needed.
pub(super) struct Rules<S: Simd>(S, Vec<Vec<Points<S>>>);

impl<S: Simd> Rules<S> {
    pub fn new(simd: S) -> Self {
        Rules(simd, Vec::new())
    }

    #[inline(always)]
    pub fn of(&mut self, plan: &Plan) -> &[Points<S>] {
        let (Rules(simd, rules), count) = (self, plan.points());
        rules.resize_with(rules.len().max(count + 1), Vec::new);
        if rules[count].is_empty() {
            for some in quadrature::rule(count).chunks(LANES) {
                let idle = Point { t: 0.5, weight: 0.0 };
                let four: [_; LANES] = std::array::from_fn(|at| *some.get(at).unwrap_or(&idle));
                let (t, weight) = (four.map(|point| point.t), four.map(|point| point.weight));
                let [t, weight, failed_pull] = [t, weight, t.map(|t| -1.0 / (1.0 - t))]
                    .map(|lanes| f64x4::load_array(*simd, lanes));
                rules[count].push(Points { t, weight, failed_pull });
            }
        }
        &rules[count]
    }
}

/// 1 / f and (o − z) / f below an edge, for a row that has satisfied its feature so far.
#[derive(Clone, Copy)]
pub(super) struct Held<S: Simd> {
    inverse: f64x4<S>,
    pull: f64x4<S>,
}

impl<S: Simd> Held<S> {
    /// Above the first split on a feature.
    #[inline(always)]
    pub fn untouched(simd: S) -> Self {
        Held { inverse: f64x4::splat(simd, 1.0), pull: f64x4::splat(simd, 0.0) }
    }
}

/// A fork, for such a row that goes one way. Pairs are of the edge that it takes and the other.
#[derive(Clone, Copy)]
pub(super) struct Way<S: Simd> {
    /// Each edge's factor on the product.
    pub factor: [f64x4<S>; 2],
    /// What the sum below each edge is worth to the fork's feature.
    pub worth: [f64x4<S>; 2],
    /// The sum over the children that are leaves, and its worth, for a product of 1.
    pub leaves: f64x4<S>,
    pub leaves_worth: f64x4<S>,
    pub held: Held<S>,
}

impl<S: Simd> Way<S> {
    #[inline(always)]
    pub fn new(fork: &Fork, side: usize, points: &Points<S>, above: &Held<S>) -> Self {
        let Points { t, weight, failed_pull } = *points;
        let (z, one) = (fork.path_shares[side], f64x4::splat(t.token(), 1.0));
        let f = t * (1.0 - z) + z;
        let inverse = one / f;
        let pull = inverse * (1.0 - z);
        let factor = [f * above.inverse, (one - t) * above.inverse * fork.path_shares[side ^ 1]];
        let worth = [weight * (pull - above.pull), weight * (failed_pull - above.pull)];
        let (own, other) = (factor[0] * fork.leaves[side], factor[1] * fork.leaves[side ^ 1]);
        let (leaves, leaves_worth) = (own + other, own * worth[0] + other * worth[1]);
        Way { factor, worth, leaves, leaves_worth, held: Held { inverse, pull } }
    }
}

/// A value for the rows that go left at a fork, and one for those that go right.
pub(super) type ByDirection = [f64; 2];

/// Both ways at every fork of one tree at a time.
pub(super) struct Constants<S: Simd> {
    rules: Rules<S>,
    pub points: usize,
    /// By fork and then by four points.
    table: Vec<[Way<S>; 2]>,
}

impl<S: Simd> Constants<S> {
    pub fn new(simd: S) -> Self {
        Constants { rules: Rules::new(simd), points: 0, table: Vec::new() }
    }

    #[inline(always)]
    pub fn prepare(&mut self, plan: &Plan) {
        let (untouched, rule) = (Held::untouched(self.rules.0), self.rules.of(plan));
        self.points = plan.points();
        self.table.clear();
        for fork in &plan.forks {
            for (at, points) in rule.iter().enumerate() {
                let above = match fork.earlier {
                    Some(edge) => self.table[edge.fork * rule.len() + at][edge.side].held,
                    None => untouched,
                };
                self.table
                    .push([Way::new(fork, 0, points, &above), Way::new(fork, 1, points, &above)]);
            }
        }
    }

    #[inline(always)]
    fn at(&self, fork: usize, point: usize) -> (&[Way<S>; 2], usize) {
        (&self.table[fork * self.points.div_ceil(LANES) + point / LANES], point % LANES)
    }

    /// The factor of a fork's edge on the product, and what the sum below the edge is worth.
    #[inline(always)]
    pub fn edge(&self, fork: usize, side: usize, point: usize) -> [ByDirection; 2] {
        let ([left, right], lane) = self.at(fork, point);
        [
            [left.factor[side][lane], right.factor[side ^ 1][lane]],
            [left.worth[side][lane], right.worth[side ^ 1][lane]],
        ]
    }

    #[inline(always)]
    pub fn leaves(&self, fork: usize, point: usize) -> [ByDirection; 2] {
        let ([left, right], lane) = self.at(fork, point);
        [
            [left.leaves[lane], right.leaves[lane]],
            [left.leaves_worth[lane], right.leaves_worth[lane]],
        ]
    }

    /// (o − z) / f below an edge, for a row that has failed its feature and one that has not.
    #[inline(always)]
    pub fn pull(&self, edge: Edge, point: usize) -> [f64; 2] {
        let (ways, lane) = self.at(edge.fork, point);
        [
            self.rules.1[self.points][point / LANES].failed_pull[lane],
            ways[edge.side].held.pull[lane],
        ]
    }
}
