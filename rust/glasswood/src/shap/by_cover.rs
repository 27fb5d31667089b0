//! Path-dependent Shapley values: an absent feature follows both branches, weighted by cover.
//!
//! The integrand is a polynomial, so ⌈d/2⌉ quadrature points are exact for d distinct features on
//! a path. One tour carries the product of the `f` down and the sum over the leaves back up. An
//! edge's factor and its credit each take one of a few values that don't depend on the row, so with
//! rows in vector lanes nothing branches or divides.

use fearless_simd::{f64x2, prelude::*};

use super::plan::{Edge, Fork, Plan, Visit};
use super::quadrature::{self, Point};
use super::{Grid, pair_column};
use crate::simd::{SimdLevel, inlined, vectorized};
use crate::tree::{Rule, Split};

/// Vectors of rows per visit of a fork.
const VECTORS: usize = 8;
/// What the widest instruction set takes at once.
pub(crate) const ROW_MULTIPLE: usize = 8 * VECTORS;
/// Up to this many rows go two at a time.
const FEW_ROWS: usize = 6;

/// One fork's constants at one quadrature point. Pairs are by side.
#[derive(Clone, Copy, Default)]
struct Constants {
    /// The factor on the product if the row takes the edge, and if it takes the other.
    taken: [f64; 2],
    passed: [f64; 2],
    /// What the sum below the edge is worth to the fork's feature in those two cases.
    taken_credit: [f64; 2],
    passed_credit: f64,
    /// 1 / f and (o − z) / f below the edge, for a row that has satisfied the feature so far.
    inverse: [f64; 2],
    pull: [f64; 2],
    /// The sum over the children that are leaves, and its credit, by the side that the row takes.
    leaves: [f64; 2],
    leaves_credit: [f64; 2],
    /// That sum for a row that failed the feature earlier.
    leaves_failed: f64,
}

/// One thread's working memory.
#[derive(Default)]
pub(crate) struct ByCover {
    /// By their number of points; empty until needed.
    rules: Vec<Vec<Point>>,
    constants: Vec<Constants>,
}

impl ByCover {
    /// Adds the trees' credit for the rows in `values`; with `pairs`, for pairs of features too.
    /// `slots` is the number of features.
    pub fn add<'a>(
        &mut self,
        plans: impl Iterator<Item = &'a Plan>,
        (values, slots, pairs): (&Grid, usize, bool),
        credit: &mut Grid,
        simd: SimdLevel,
    ) {
        #[inline(always)]
        fn run<'a, S: Simd, V: SimdFloat<S, Element = f64>, const N: usize>(
            simd: S,
            memory: &mut ByCover,
            plans: impl Iterator<Item = &'a Plan>,
            (values, slots, pairs): (&Grid, usize, bool),
            credit: &mut Grid,
        ) {
            let mut state = State::<S, V, N>::default();
            for plan in plans.filter(|plan| plan.depth > 0) {
                let (rule, constants) = memory.prepare(plan);
                state.make_room(simd, plan.depth, rule.len());
                for row in (0..values.rows).step_by(N * V::LEN) {
                    let mut tour = Tour {
                        simd,
                        plan,
                        rule,
                        constants,
                        values,
                        credit,
                        row,
                        slots,
                        state: &mut state,
                    };
                    if pairs { tour.run::<true>() } else { tour.run::<false>() }
                }
            }
        }
        #[inline(always)]
        fn run_wide<'a, S: Simd>(
            simd: S,
            memory: &mut ByCover,
            plans: impl Iterator<Item = &'a Plan>,
            input: (&Grid, usize, bool),
            credit: &mut Grid,
        ) {
            run::<S, S::f64s, VECTORS>(simd, memory, plans, input, credit);
        }
        let input = (values, slots, pairs);
        if values.rows <= FEW_ROWS {
            vectorized!(simd, simd => run::<_, f64x2<_>, 1>(simd, self, plans, input, credit));
        } else {
            vectorized!(simd, simd => run_wide(simd, self, plans, input, credit));
        }
    }

    /// The tree's rule, and its constants fork by fork.
    #[inline(always)]
    fn prepare(&mut self, plan: &Plan) -> (&[Point], &[Constants]) {
        let points = plan.width.div_ceil(2);
        if self.rules.len() <= points {
            self.rules.resize(points + 1, Vec::new());
        }
        if self.rules[points].is_empty() {
            self.rules[points] = quadrature::rule(points);
        }
        self.constants.clear();
        for fork in &plan.forks {
            let (z, [left, right]) =
                (fork.path_shares, fork.leaves.map(|value| value.unwrap_or(0.0)));
            let leaves_failed = fork.shares[0] * left + fork.shares[1] * right;
            for (at, &Point { t, weight, failed_pull }) in self.rules[points].iter().enumerate() {
                let (old_inverse, old_pull) = fork.earlier.map_or((1.0, 0.0), |edge| {
                    let above = &self.constants[edge.fork * points + at];
                    (above.inverse[edge.side], above.pull[edge.side])
                });
                let f = [z[0] + (1.0 - z[0]) * t, z[1] + (1.0 - z[1]) * t];
                let inverse = [1.0 / f[0], 1.0 / f[1]];
                let pull = [(1.0 - z[0]) * inverse[0], (1.0 - z[1]) * inverse[1]];
                let taken = [f[0] * old_inverse, f[1] * old_inverse];
                let passed = [z[0] * ((1.0 - t) * old_inverse), z[1] * ((1.0 - t) * old_inverse)];
                let taken_credit = [weight * (pull[0] - old_pull), weight * (pull[1] - old_pull)];
                let passed_credit = weight * (failed_pull - old_pull);
                let (own, other) =
                    ([taken[0] * left, taken[1] * right], [passed[1] * right, passed[0] * left]);
                self.constants.push(Constants {
                    taken,
                    passed,
                    taken_credit,
                    passed_credit,
                    inverse,
                    pull,
                    leaves: [own[0] + other[0], own[1] + other[1]],
                    leaves_credit: [
                        own[0] * taken_credit[0] + other[0] * passed_credit,
                        own[1] * taken_credit[1] + other[1] * passed_credit,
                    ],
                    leaves_failed,
                });
            }
        }
        (&self.rules[points], &self.constants)
    }
}

/// Which rows go right at a fork, and which have satisfied its feature on the way there.
#[derive(Clone, Copy)]
struct Decisions<Mask, const N: usize> {
    right: [Mask; N],
    alive: [Mask; N],
}

/// A fork on the current path, at one quadrature point.
#[derive(Clone, Copy)]
struct Level<V, const N: usize> {
    product: [V; N],
    /// Over the leaves below it that the tour has seen.
    sum: [V; N],
    /// What those are worth to its feature.
    credit: [V; N],
}

struct State<S: Simd, V: SimdBase<S>, const N: usize> {
    /// By depth.
    decisions: Vec<Decisions<V::Mask, N>>,
    /// By depth and then by point.
    levels: Vec<Level<V, N>>,
    others: Vec<Edge>,
}

impl<S: Simd, V: SimdBase<S>, const N: usize> Default for State<S, V, N> {
    fn default() -> Self {
        State { decisions: Vec::new(), levels: Vec::new(), others: Vec::new() }
    }
}

impl<S: Simd, V: SimdFloat<S, Element = f64>, const N: usize> State<S, V, N> {
    #[inline(always)]
    fn make_room(&mut self, simd: S, depth: usize, points: usize) {
        let (none, ones) = ([V::Mask::splat(simd, false); N], [V::splat(simd, 1.0); N]);
        self.decisions
            .resize(self.decisions.len().max(depth), Decisions { right: none, alive: none });
        self.levels.resize(
            self.levels.len().max(depth * points),
            Level { product: ones, sum: ones, credit: ones },
        );
    }

    /// The rows that have satisfied an edge's feature up to and including it.
    #[inline(always)]
    fn holding(&self, edge: Edge) -> [V::Mask; N] {
        let Decisions { right, mut alive } = self.decisions[edge.depth];
        for at in 0..N {
            alive[at] = alive[at] & if edge.side == 1 { right[at] } else { !right[at] };
        }
        alive
    }
}

/// One block of rows on its way through one tree.
struct Tour<'a, S: Simd, V: SimdBase<S>, const N: usize> {
    simd: S,
    plan: &'a Plan,
    rule: &'a [Point],
    constants: &'a [Constants],
    values: &'a Grid,
    credit: &'a mut Grid,
    row: usize,
    slots: usize,
    state: &'a mut State<S, V, N>,
}

impl<S: Simd, V: SimdFloat<S, Element = f64>, const N: usize> Tour<'_, S, V, N> {
    #[inline(always)]
    fn run<const PAIRS: bool>(&mut self) {
        for &visit in &self.plan.tour {
            match visit {
                Visit::Enter(fork) => self.enter(fork),
                Visit::Leave(fork) => self.leave::<PAIRS>(fork),
            }
        }
    }

    #[inline(always)]
    fn goes_right(&self, split: &Split, slot: usize) -> [V::Mask; N] {
        let (simd, values) = (self.simd, &self.values.column(slot)[self.row..][..N * V::LEN]);
        let mut right = [V::Mask::splat(simd, false); N];
        for (right, values) in right.iter_mut().zip(values.chunks_exact(V::LEN)) {
            *right = match split.rule {
                Rule::Threshold(cut) if split.missing_goes_left => {
                    V::from_slice(simd, values).simd_ge(cut)
                }
                Rule::Threshold(cut) => !V::from_slice(simd, values).simd_lt(cut),
                Rule::Categories(_) => {
                    let bits = values
                        .iter()
                        .rev()
                        .fold(0, |bits, &code| bits << 1 | u64::from(split.goes_right(code)));
                    V::Mask::from_bitmask(simd, bits)
                }
            };
        }
        right
    }

    /// Brings the product down to a fork, and starts its sum with the children that are leaves.
    #[inline(always)]
    fn enter(&mut self, at: usize) {
        let (simd, fork, points) = (self.simd, &self.plan.forks[at], self.rule.len());
        let choose =
            inlined!(|mask: V::Mask, yes: f64, no: f64| mask
                .select(V::splat(simd, yes), V::splat(simd, no)));
        let all = [V::Mask::splat(simd, true); N];
        let (right, alive) = (
            self.goes_right(&fork.split, fork.slot),
            match fork.earlier {
                Some(edge) => self.state.holding(edge),
                None => all,
            },
        );
        self.state.decisions[fork.depth] = Decisions { right, alive };
        let (above, own) = self.state.levels.split_at_mut(fork.depth * points);
        let own = &mut own[..points];
        match fork.parent {
            None => own.iter_mut().for_each(|level| level.product = [V::splat(simd, 1.0); N]),
            Some(Edge { fork: parent, depth, side }) => {
                let (Decisions { right, alive }, share) =
                    (&self.state.decisions[depth], self.plan.forks[parent].shares[side]);
                let above = above[depth * points..].iter().zip(&self.constants[parent * points..]);
                for (own, (above, constants)) in own.iter_mut().zip(above) {
                    let (taken, passed) = (constants.taken[side], constants.passed[side]);
                    let (if_right, if_left) =
                        if side == 1 { (taken, passed) } else { (passed, taken) };
                    for v in 0..N {
                        let factor = alive[v]
                            .select(choose(right[v], if_right, if_left), V::splat(simd, share));
                        own.product[v] = above.product[v] * factor;
                    }
                }
            }
        }
        for (own, constants) in own.iter_mut().zip(&self.constants[at * points..]) {
            let Constants { leaves, leaves_credit, leaves_failed, .. } = *constants;
            for v in 0..N {
                let leaves = alive[v]
                    .select(choose(right[v], leaves[1], leaves[0]), V::splat(simd, leaves_failed));
                own.sum[v] = own.product[v] * leaves;
                own.credit[v] =
                    own.product[v] * choose(right[v], leaves_credit[1], leaves_credit[0]);
            }
        }
    }

    /// Pays a fork's feature, and hands its sum up to its parent.
    #[inline(always)]
    fn leave<const PAIRS: bool>(&mut self, at: usize) {
        let (simd, fork, points) = (self.simd, &self.plan.forks[at], self.rule.len());
        let choose =
            inlined!(|mask: V::Mask, yes: f64, no: f64| mask
                .select(V::splat(simd, yes), V::splat(simd, no)));
        let (above, own) = self.state.levels.split_at_mut(fork.depth * points);
        let mut owed = [V::splat(simd, 0.0); N];
        for own in &own[..points] {
            for v in 0..N {
                owed[v] += own.credit[v];
            }
        }
        if let Some(Edge { fork: parent, depth, side }) = fork.parent {
            let right = &self.state.decisions[depth].right;
            let above = above[depth * points..].iter_mut().zip(&self.constants[parent * points..]);
            for (own, (above, constants)) in own[..points].iter().zip(above) {
                let (taken, passed) = (constants.taken_credit[side], constants.passed_credit);
                let (if_right, if_left) = if side == 1 { (taken, passed) } else { (passed, taken) };
                for v in 0..N {
                    above.sum[v] += own.sum[v];
                    above.credit[v] += own.sum[v] * choose(right[v], if_right, if_left);
                }
            }
        }
        self.pay(fork, fork.slot, owed);
        if PAIRS {
            self.pay_pairs(fork);
        }
    }

    #[inline(always)]
    fn pay_pairs(&mut self, fork: &Fork) {
        let (simd, points) = (self.simd, self.rule.len());
        self.plan.other_features(fork, &mut self.state.others);
        for other in 0..self.state.others.len() {
            let edge = self.state.others[other];
            let (holding, mut owed) = (self.state.holding(edge), [V::splat(simd, 0.0); N]);
            let levels = self.state.levels[fork.depth * points..]
                .iter()
                .zip(&self.constants[edge.fork * points..]);
            for (point, (own, constants)) in self.rule.iter().zip(levels) {
                let [held, failed] =
                    [constants.pull[edge.side], point.failed_pull].map(|pull| 0.5 * pull);
                for v in 0..N {
                    owed[v] += own.credit[v]
                        * holding[v].select(V::splat(simd, held), V::splat(simd, failed));
                }
            }
            self.pay(
                fork,
                pair_column(self.slots, fork.slot, self.plan.forks[edge.fork].slot),
                owed,
            );
        }
    }

    /// A fork earns nothing from a row that has failed its feature already.
    #[inline(always)]
    fn pay(&mut self, fork: &Fork, column: usize, owed: [V; N]) {
        let (simd, alive) = (self.simd, &self.state.decisions[fork.depth].alive);
        let credit = &mut self.credit.column_mut(column)[self.row..][..N * V::LEN];
        for (v, credit) in credit.chunks_exact_mut(V::LEN).enumerate() {
            let before = V::from_slice(simd, credit);
            alive[v].select(before + owed[v], before).store_slice(credit);
        }
    }
}
