//! The tour of [`by_cover`](super::by_cover) for one row at a time, with quadrature points in the
//! vector lanes. It does the same arithmetic in the same order, so a row gets the same bits.
//!
//! A branch would be mispredicted at most forks, so each loop takes forks of one kind.

use fearless_simd::{f64x4, mask64x4, prelude::*};

use super::Grid;
use super::constants::{Held, Points, Rules, Way};
use super::plan::Plan;

/// A fork, as one row meets it at four points. Pairs are by side.
#[derive(Clone, Copy)]
struct Stop<S: Simd> {
    /// The product of the `f` down to each child, and the sum over the leaves below it.
    products: [f64x4<S>; 2],
    sums: [f64x4<S>; 2],
    worth: [f64x4<S>; 2],
    held: Held<S>,
    /// Whether the row has satisfied the fork's feature down to each child.
    holds: [bool; 2],
    owed: f64,
}

/// Adds the trees' credit for the rows in `values`, which has `slots` features.
#[inline(always)]
pub(super) fn add_by_row<S: Simd>(
    simd: S,
    plans: &mut dyn Iterator<Item = &Plan>,
    (values, slots): (&Grid, usize),
    credit: &mut Grid,
) {
    let ones = [f64x4::splat(simd, 1.0); 2];
    let (held, holds) = (Held::untouched(simd), [true; 2]);
    // The first stop stands above the root and changes nothing.
    let mut stops = vec![Stop { products: ones, sums: ones, worth: ones, held, holds, owed: 0.0 }];
    let (mut rules, cells, mut earned) =
        (Rules::new(simd), values.by_row(slots), credit.by_row(slots));
    for plan in plans {
        stops.resize(stops.len().max(plan.forks.len() + 1), stops[0]);
        let (rule, stops) = (rules.of(plan), &mut stops[..]);
        for (row, earned) in cells.iter().zip(&mut earned) {
            for points in rule {
                descend::<S, false>(simd, plan, (row, points), stops);
                descend::<S, true>(simd, plan, (row, points), stops);
                ascend(plan, stops);
            }
            for &[at, slot] in &plan.children_first {
                let Stop { holds, owed, .. } = &mut stops[at as usize + 1];
                // A fork earns nothing from a row that has failed its feature already.
                let bits = std::mem::take(owed).to_bits() * u64::from(holds[0] | holds[1]);
                earned[slot as usize] += f64::from_bits(bits);
            }
        }
    }
    for (row, earned) in earned.iter().enumerate() {
        (0..).zip(earned).for_each(|(slot, own)| credit.column_mut(slot)[row] = *own);
    }
}

/// Brings the product down to the forks that have forks below them; or to the lowest forks, which
/// are finished at once.
#[inline(always)]
fn descend<S: Simd, const ARE_LOWEST: bool>(
    simd: S,
    plan: &Plan,
    (row, points): (&[f64], &Points<S>),
    stops: &mut [Stop<S>],
) {
    let forks = &plan.forks[..];
    for &at in if ARE_LOWEST { &plan.lowest } else { &plan.upper } {
        let fork = &forks[at as usize];
        let ([parent, side], [earlier, earlier_side]) = (fork.parent_stop, fork.earlier_stop);
        let (parent, side, earlier) =
            (parent as usize, side as usize & 1, &stops[earlier as usize]);
        let taken = usize::from(fork.split.goes_right(row[fork.slot]));
        let is_alive = earlier.holds[earlier_side as usize & 1];
        let (way, alive) =
            (Way::new(fork, taken, points, &earlier.held), mask64x4::splat(simd, is_alive));
        let product = stops[parent].products[side];
        let leaves = product * alive.select(way.leaves, f64x4::splat(simd, fork.shared_leaves));
        let stop = &mut stops[at as usize + 1];
        (stop.holds[taken], stop.holds[taken ^ 1]) = (is_alive, false);
        if ARE_LOWEST {
            stop.earn(product * way.leaves_worth);
            stops[parent].sums[side] = leaves;
            continue;
        }
        for (edge, side) in [taken, taken ^ 1].into_iter().enumerate() {
            let factor = alive.select(way.factor[edge], f64x4::splat(simd, fork.shares[side]));
            (stop.products[side], stop.worth[side]) = (product * factor, way.worth[edge]);
        }
        // A child that is a fork overwrites its sum.
        (stop.sums[usize::from(fork.is_leaf[1])], stop.held) = (leaves, way.held);
    }
}

#[inline(always)]
fn ascend<S: Simd>(plan: &Plan, stops: &mut [Stop<S>]) {
    let forks = &plan.forks[..];
    for &at in plan.upper.iter().rev() {
        let ([parent, side], stop) = (forks[at as usize].parent_stop, &mut stops[at as usize + 1]);
        let [left, right] = stop.sums;
        stop.earn(left * stop.worth[0] + right * stop.worth[1]);
        stops[parent as usize].sums[side as usize & 1] = left + right;
    }
}

impl<S: Simd> Stop<S> {
    #[inline(always)]
    fn earn(&mut self, parts: f64x4<S>) {
        self.owed = parts.to_array().iter().fold(self.owed, |owed, part| owed + part);
    }
}
