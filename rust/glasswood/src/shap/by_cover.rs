//! Path-dependent Shapley values: an absent feature follows both branches, weighted by cover.
//!
//! The integrand is a polynomial, so ⌈d/2⌉ quadrature points are exact for d distinct features on
//! a path. One tour carries the product of the `f` down and the sum over the leaves back up. An
//! edge's factor and its credit are each one of two or three constants, so with rows in vector
//! lanes nothing branches or divides.

use fearless_simd::{f64x2, prelude::*};

use super::constants::Constants;
use super::plan::{Edge, Fork, Plan, Visit};
use super::{Grid, pair_column};
use crate::simd::{SimdLevel, vectorized};
use crate::tree::Rule;

/// Vectors of rows per visit of a fork.
const VECTORS: usize = 8;
/// What the widest instruction set takes at once.
pub(crate) const ROW_MULTIPLE: usize = 8 * VECTORS;
/// Up to this many rows go two at a time.
const FEW_ROWS: usize = 6;

/// Adds the trees' credit for the rows in `values`; with `pairs`, for pairs of features too.
/// `slots` is the number of features.
pub(crate) fn add_by_cover<'a>(
    plans: &mut dyn Iterator<Item = &'a Plan>,
    (values, slots, pairs): (&Grid, usize, bool),
    credit: &mut Grid,
    simd: SimdLevel,
) {
    #[inline(always)]
    fn run<S: Simd, const PAIRS: bool>(
        simd: S,
        plans: &mut dyn Iterator<Item = &Plan>,
        values: &Grid,
        slots: usize,
        credit: &mut Grid,
    ) {
        if values.rows <= FEW_ROWS {
            Tour::<S, f64x2<S>, 1, PAIRS>::new(simd, values, slots, credit).run(plans);
        } else {
            Tour::<S, S::f64s, VECTORS, PAIRS>::new(simd, values, slots, credit).run(plans);
        }
    }
    if pairs {
        vectorized!(simd, simd => run::<_, true>(simd, plans, values, slots, credit));
    } else {
        vectorized!(simd, simd => run::<_, false>(simd, plans, values, slots, credit));
    }
}

/// A fork on the current path.
#[derive(Clone, Copy)]
struct Stop<V, Mask, const N: usize> {
    right: [Mask; N],
    /// The rows that have satisfied its feature on the way there.
    alive: [Mask; N],
    /// What the leaves seen so far are worth to its feature.
    owed: [V; N],
}

/// The same fork at one quadrature point.
#[derive(Clone, Copy)]
struct Level<V, const N: usize> {
    product: [V; N],
    /// Over the leaves below it that the tour has seen.
    sum: [V; N],
}

/// Blocks of `N` vectors of rows, on their way through trees.
struct Tour<'a, S: Simd, V: SimdBase<S>, const N: usize, const PAIRS: bool> {
    simd: S,
    values: &'a Grid,
    slots: usize,
    credit: &'a mut Grid,
    /// The block's first row.
    row: usize,
    constants: Constants<S>,
    /// By depth, from 1. Above the root stands a fork that changes nothing.
    stops: Vec<Stop<V, V::Mask, N>>,
    /// By depth and then by point.
    levels: Vec<Level<V, N>>,
    /// Likewise, and only for pairs: each point's part of what is owed.
    parts: Vec<[V; N]>,
    others: Vec<Edge>,
}

impl<'a, S: Simd, V: SimdFloat<S, Element = f64>, const N: usize, const PAIRS: bool>
    Tour<'a, S, V, N, PAIRS>
{
    #[inline(always)]
    fn new(simd: S, values: &'a Grid, slots: usize, credit: &'a mut Grid) -> Self {
        let (stops, levels, parts, others) = Default::default();
        Tour {
            simd,
            values,
            slots,
            credit,
            row: 0,
            constants: Constants::new(simd),
            stops,
            levels,
            parts,
            others,
        }
    }

    #[inline(always)]
    fn run(&mut self, plans: &mut dyn Iterator<Item = &Plan>) {
        let (all, ones) = ([V::Mask::splat(self.simd, true); N], [V::splat(self.simd, 1.0); N]);
        for plan in plans.filter(|plan| plan.depth > 0) {
            self.constants.prepare(plan);
            let (points, room) = (self.constants.points, (plan.depth + 1) * self.constants.points);
            self.stops.resize(
                self.stops.len().max(plan.depth + 1),
                Stop { right: all, alive: all, owed: ones },
            );
            self.levels.resize(self.levels.len().max(room), Level { product: ones, sum: ones });
            self.parts.resize(if PAIRS { self.levels.len() } else { 0 }, ones);
            self.levels[..points].fill(Level { product: ones, sum: ones });
            for row in (0..self.values.rows).step_by(N * V::LEN) {
                self.row = row;
                for &visit in &plan.tour {
                    match visit {
                        Visit::Enter(at) => self.enter(plan, at),
                        Visit::Leave(at) => self.leave(plan, at),
                    }
                }
            }
        }
    }

    /// Picks the loop that does no more than this fork needs.
    #[inline(always)]
    fn enter(&mut self, plan: &Plan, at: usize) {
        let fork = &plan.forks[at];
        self.decide(fork);
        let has_repeat = fork.earlier.is_some()
            || fork.parent.is_some_and(|edge| plan.forks[edge.fork].earlier.is_some());
        match (fork.leaves.iter().flatten().count(), has_repeat) {
            (0, false) => self.descend::<0, false>(plan, at),
            (0, true) => self.descend::<0, true>(plan, at),
            (1, _) => self.descend::<1, true>(plan, at),
            (_, false) => self.descend::<2, false>(plan, at),
            (_, true) => self.descend::<2, true>(plan, at),
        }
    }

    #[inline(always)]
    fn decide(&mut self, fork: &Fork) {
        let (simd, split) = (self.simd, &fork.split);
        self.stops[fork.depth + 1].alive = match fork.earlier {
            Some(edge) => self.holding(edge),
            None => [V::Mask::splat(simd, true); N],
        };
        let values = self.values.column(fork.slot)[self.row..][..N * V::LEN].chunks_exact(V::LEN);
        let rows = self.stops[fork.depth + 1].right.iter_mut().zip(values);
        match split.rule {
            Rule::Threshold(cut) if split.missing_goes_left => {
                for (right, values) in rows {
                    *right = V::from_slice(simd, values).simd_ge(cut);
                }
            }
            Rule::Threshold(cut) => {
                for (right, values) in rows {
                    *right = !V::from_slice(simd, values).simd_lt(cut);
                }
            }
            Rule::Categories(_) => {
                for (right, codes) in rows {
                    let bits = codes
                        .iter()
                        .rev()
                        .fold(0, |bits, &code| bits << 1 | u64::from(split.goes_right(code)));
                    *right = V::Mask::from_bitmask(simd, bits);
                }
            }
        }
    }

    /// The rows that have satisfied an edge's feature up to and including it.
    #[inline(always)]
    fn holding(&self, edge: Edge) -> [V::Mask; N] {
        let (stop, flip) = (&self.stops[edge.depth + 1], V::Mask::splat(self.simd, edge.side == 0));
        let mut holding = stop.alive;
        for (holds, &right) in holding.iter_mut().zip(&stop.right) {
            *holds = *holds & (right ^ flip);
        }
        holding
    }

    /// Brings the product down to a fork, and starts its sum with the children that are leaves.
    /// If both are, the sum goes straight back up.
    #[inline(always)]
    fn descend<const LEAVES: usize, const REPEAT: bool>(&mut self, plan: &Plan, at: usize) {
        let (simd, fork, points) = (self.simd, &plan.forks[at], self.constants.points);
        let [parent, own, ..] = &mut self.stops[fork.depth..] else {
            unreachable!("room was made")
        };
        let (above, below) = self.levels[fork.depth * points..].split_at_mut(points);
        // Where the row has failed a feature already, further splits on it just share out the cover.
        let share =
            V::splat(simd, fork.parent.map_or(1.0, |edge| plan.forks[edge.fork].shares[edge.side]));
        let shared = |side: usize| fork.shares[side] * fork.leaves[side].unwrap_or(0.0);
        let (shared_leaves, zero) = (V::splat(simd, shared(0) + shared(1)), V::splat(simd, 0.0));
        let mut owed = [zero; N];
        for (point, (above, level)) in above.iter_mut().zip(below).enumerate() {
            let [factor, worth] = match fork.parent {
                Some(edge) => self.constants.edge(edge.fork, edge.side, point),
                None => [[1.0; 2], [0.0; 2]],
            };
            let [leaves, leaves_worth] = self.constants.leaves(at, point);
            for v in 0..N {
                let mut factor: V = choose(simd, parent.right[v], factor);
                let mut leaves: V = choose(simd, own.right[v], leaves);
                if REPEAT {
                    (factor, leaves) = (
                        parent.alive[v].select(factor, share),
                        own.alive[v].select(leaves, shared_leaves),
                    );
                }
                let product = above.product[v] * factor;
                let (mut sum, mut part) = (zero, zero);
                if LEAVES > 0 {
                    (sum, part) = (
                        product * leaves,
                        product * choose::<S, V>(simd, own.right[v], leaves_worth),
                    );
                    owed[v] += part;
                }
                if PAIRS {
                    self.parts[(fork.depth + 1) * points + point][v] = part;
                }
                if LEAVES < 2 {
                    (level.product[v], level.sum[v]) = (product, sum);
                    continue;
                }
                let part = sum * choose::<S, V>(simd, parent.right[v], worth);
                above.sum[v] += sum;
                parent.owed[v] += part;
                if PAIRS {
                    self.parts[fork.depth * points + point][v] += part;
                }
            }
        }
        if LEAVES < 2 {
            own.owed = owed;
        } else {
            self.pay(plan, fork, owed);
        }
    }

    /// Hands a fork's sum up to its parent, and pays its feature.
    #[inline(always)]
    fn leave(&mut self, plan: &Plan, at: usize) {
        let (simd, fork, points) = (self.simd, &plan.forks[at], self.constants.points);
        if let Some(edge) = fork.parent {
            let (parent, (above, below)) = (
                &mut self.stops[fork.depth],
                self.levels[fork.depth * points..].split_at_mut(points),
            );
            let mut owed = parent.owed;
            for (point, (above, level)) in above.iter_mut().zip(below).enumerate() {
                let [_, worth] = self.constants.edge(edge.fork, edge.side, point);
                for v in 0..N {
                    let part = level.sum[v] * choose::<S, V>(simd, parent.right[v], worth);
                    above.sum[v] += level.sum[v];
                    owed[v] += part;
                    if PAIRS {
                        self.parts[fork.depth * points + point][v] += part;
                    }
                }
            }
            parent.owed = owed;
        }
        self.pay(plan, fork, self.stops[fork.depth + 1].owed);
    }

    #[inline(always)]
    fn pay(&mut self, plan: &Plan, fork: &Fork, owed: [V; N]) {
        self.add_credit(fork, fork.slot, owed);
        if !PAIRS {
            return;
        }
        plan.other_features(fork, &mut self.others);
        for other in 0..self.others.len() {
            let (edge, points) = (self.others[other], self.constants.points);
            let (holding, mut owed) = (self.holding(edge), [V::splat(self.simd, 0.0); N]);
            for (point, parts) in
                self.parts[(fork.depth + 1) * points..][..points].iter().enumerate()
            {
                let [failed, held] = self.constants.pull(edge.fork, edge.side, point);
                for v in 0..N {
                    owed[v] += parts[v]
                        * choose::<S, V>(self.simd, holding[v], [0.5 * failed, 0.5 * held]);
                }
            }
            self.add_credit(
                fork,
                pair_column(self.slots, fork.slot, plan.forks[edge.fork].slot),
                owed,
            );
        }
    }

    /// A fork earns nothing from a row that has failed its feature already.
    #[inline(always)]
    fn add_credit(&mut self, fork: &Fork, column: usize, owed: [V; N]) {
        let alive = &self.stops[fork.depth + 1].alive;
        let credit = &mut self.credit.column_mut(column)[self.row..][..N * V::LEN];
        for (v, credit) in credit.chunks_exact_mut(V::LEN).enumerate() {
            let earned = alive[v].select(owed[v], V::splat(self.simd, 0.0));
            (V::from_slice(self.simd, credit) + earned).store_slice(credit);
        }
    }
}

#[inline(always)]
fn choose<S: Simd, V: SimdFloat<S, Element = f64>>(
    simd: S,
    mask: V::Mask,
    [no, yes]: [f64; 2],
) -> V {
    mask.select(V::splat(simd, yes), V::splat(simd, no))
}
