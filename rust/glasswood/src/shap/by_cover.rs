//! Path-dependent Shapley values: an absent feature follows both branches, weighted by cover.
//!
//! The integrand is a polynomial, so ⌈d/2⌉ quadrature points are exact for d distinct features on
//! a path. One tour carries the product of the `f` down and the sum over the leaves back up. An
//! edge's factor and its credit are each one of two or three constants, so with rows in vector
//! lanes nothing branches or divides.

use fearless_simd::{f64x2, prelude::*};

use super::by_row::add_by_row;
use super::constants::Constants;
use super::plan::{Edge, Fork, Plan, Visit};
use super::{Grid, pair_column};
use crate::simd::{SimdLevel, vectorized};
use crate::tree::Rule;

/// Vectors of rows per visit of a fork.
const VECTORS: usize = 16;
/// What the widest instruction set takes at once.
pub(crate) const ROW_MULTIPLE: usize = 8 * VECTORS;
/// Up to this many rows go one at a time; or with pairs, two at a time.
const FEW_ROWS: usize = 12;
const FEW_ROWS_WITH_PAIRS: usize = 10;

/// Adds the trees' credit for the rows in `values`; with `pairs`, for pairs of features too.
/// `slots` is the number of features.
pub(crate) fn add_by_cover(
    plans: &mut dyn Iterator<Item = &Plan>,
    (values, slots, pairs): (&Grid, usize, bool),
    credit: &mut Grid,
    simd: SimdLevel,
) {
    #[inline(always)]
    fn run<S: Simd, const PAIRS: bool>(
        simd: S,
        plans: &mut dyn Iterator<Item = &Plan>,
        (values, slots): (&Grid, usize),
        credit: &mut Grid,
    ) {
        Tour::<S, S::f64s, VECTORS, PAIRS>::new(simd, values, slots, credit).run(plans);
    }
    match (pairs, values.rows) {
        (false, ..=FEW_ROWS) => {
            vectorized!(simd, simd => add_by_row(simd, plans, (values, slots), credit))
        }
        (false, _) => {
            vectorized!(simd, simd => run::<_, false>(simd, plans, (values, slots), credit))
        }
        (true, ..=FEW_ROWS_WITH_PAIRS) => vectorized!(simd, simd => {
            Tour::<_, f64x2<_>, 1, true>::new(simd, values, slots, credit).run(plans)
        }),
        (true, _) => {
            vectorized!(simd, simd => run::<_, true>(simd, plans, (values, slots), credit))
        }
    }
}

/// A fork on the current path.
#[derive(Clone, Copy)]
struct Stop<Mask, const N: usize> {
    right: [Mask; N],
    /// The rows that have satisfied its feature on the way there.
    alive: [Mask; N],
}

/// The same fork at one quadrature point.
#[derive(Clone, Copy)]
struct Level<V, const N: usize> {
    product: [V; N],
    /// Over the leaves below each side.
    sums: [[V; N]; 2],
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
    stops: Vec<Stop<V::Mask, N>>,
    /// By depth and then by point.
    levels: Vec<Level<V, N>>,
    /// Only for pairs: each point's part of what the current fork is owed.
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
            self.stops
                .resize(self.stops.len().max(plan.depth + 1), Stop { right: all, alive: all });
            self.levels
                .resize(self.levels.len().max(room), Level { product: ones, sums: [ones; 2] });
            self.parts.resize(if PAIRS { points } else { 0 }, ones);
            self.levels[..points].fill(Level { product: ones, sums: [ones; 2] });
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
        match (fork.is_leaf.iter().filter(|is| **is).count(), has_repeat) {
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
            *holds &= right ^ flip;
        }
        holding
    }

    /// Brings the product down to a fork and on to its children that are leaves. If both are, the
    /// fork is finished at once.
    #[inline(always)]
    fn descend<const LEAVES: usize, const REPEAT: bool>(&mut self, plan: &Plan, at: usize) {
        let (simd, fork, points) = (self.simd, &plan.forks[at], self.constants.points);
        let (parent, own) = (&self.stops[fork.depth], &self.stops[fork.depth + 1]);
        let (above, below) = self.levels[fork.depth * points..].split_at_mut(points);
        let (own_side, leaf_side) =
            (fork.parent.map_or(0, |edge| edge.side & 1), usize::from(fork.is_leaf[1]));
        // Where the row has failed a feature already, further splits on it just share out the cover.
        let share =
            V::splat(simd, fork.parent.map_or(1.0, |edge| plan.forks[edge.fork].shares[edge.side]));
        let (shared_leaves, mut owed) =
            (V::splat(simd, fork.shared_leaves), [V::splat(simd, 0.0); N]);
        for (point, (above, level)) in above.iter_mut().zip(below).enumerate() {
            let factor = match fork.parent {
                Some(edge) => self.constants.edge(edge.fork, edge.side & 1, point)[0],
                None => [1.0; 2],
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
                match LEAVES {
                    0 => level.product[v] = product,
                    1 => (level.product[v], level.sums[leaf_side][v]) = (product, product * leaves),
                    _ => {
                        let part = product * choose::<S, V>(simd, own.right[v], leaves_worth);
                        above.sums[own_side][v] = product * leaves;
                        owed[v] += part;
                        if PAIRS {
                            self.parts[point][v] = part;
                        }
                    }
                }
            }
        }
        if LEAVES == 2 {
            self.pay(plan, fork, &owed);
        }
    }

    /// Hands a fork's sum up to its parent, and pays its feature.
    #[inline(always)]
    fn leave(&mut self, plan: &Plan, at: usize) {
        let (simd, fork, points) = (self.simd, &plan.forks[at], self.constants.points);
        let (own, own_side) =
            (&self.stops[fork.depth + 1], fork.parent.map_or(0, |edge| edge.side & 1));
        let (above, below) = self.levels[fork.depth * points..].split_at_mut(points);
        let mut owed = [V::splat(simd, 0.0); N];
        for (point, (above, level)) in above.iter_mut().zip(below).enumerate() {
            let worth =
                [self.constants.edge(at, 0, point)[1], self.constants.edge(at, 1, point)[1]];
            for v in 0..N {
                let (left, right) = (level.sums[0][v], level.sums[1][v]);
                let part = left * choose::<S, V>(simd, own.right[v], worth[0])
                    + right * choose::<S, V>(simd, own.right[v], worth[1]);
                above.sums[own_side][v] = left + right;
                owed[v] += part;
                if PAIRS {
                    self.parts[point][v] = part;
                }
            }
        }
        self.pay(plan, fork, &owed);
    }

    #[inline(always)]
    fn pay(&mut self, plan: &Plan, fork: &Fork, owed: &[V; N]) {
        self.add_credit(fork, fork.slot, owed);
        if !PAIRS {
            return;
        }
        plan.other_features(fork, &mut self.others);
        for other in 0..self.others.len() {
            let edge = self.others[other];
            let (holding, mut owed) = (self.holding(edge), [V::splat(self.simd, 0.0); N]);
            for (point, parts) in self.parts.iter().enumerate() {
                let [failed, held] = self.constants.pull(edge, point);
                for v in 0..N {
                    owed[v] += parts[v]
                        * choose::<S, V>(self.simd, holding[v], [0.5 * failed, 0.5 * held]);
                }
            }
            self.add_credit(
                fork,
                pair_column(self.slots, fork.slot, plan.forks[edge.fork].slot),
                &owed,
            );
        }
    }

    /// A fork earns nothing from a row that has failed its feature already.
    #[inline(always)]
    fn add_credit(&mut self, fork: &Fork, column: usize, owed: &[V; N]) {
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
