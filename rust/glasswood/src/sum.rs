//! Sums that come out the same in any order.
//!
//! Multiples of one power of two add without rounding while the total fits 53 bits. Rounding each
//! term to such a grid first therefore makes addition associative, and subtraction exact.

use std::ops::{Add, AddAssign, Sub};

use bytemuck::{Pod, Zeroable};

use crate::math::max;
use crate::peers::{ALONE, Peers};

/// The multiples of a power of two.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub unit: f64,
    /// Adding and then subtracting this rounds to the grid.
    pub rounder: f64,
}

impl Grid {
    /// A fine grid on which terms add exactly if their magnitudes total at most `bound`.
    pub fn for_total(bound: f64) -> Self {
        let unit = max(power_of_two_below(bound) / (1u64 << 50) as f64, f64::MIN_POSITIVE);
        Grid { unit, rounder: unit * (1.5 * (1u64 << 52) as f64) }
    }

    #[inline(always)]
    fn round(self, value: f64) -> f64 {
        (value + self.rounder) - self.rounder
    }

    /// The exact sum of the values as they round.
    #[inline(always)]
    pub fn sum(self, values: &[f64]) -> f64 {
        fold_lanes(values, |value| self.round(value), f64::add)
    }
}

/// The largest normal power of two that is at most `value`, or the smallest there is.
pub(crate) fn power_of_two_below(value: f64) -> f64 {
    max(f64::from_bits(value.to_bits() & f64::INFINITY.to_bits()), f64::MIN_POSITIVE)
}

/// Rounded to the 24 significant bits of a float32, but with float64's range.
pub(crate) fn to_single_precision(value: f64) -> f64 {
    f64::from_bits((value.to_bits() + (1 << 28)) & !((1 << 29) - 1))
}

/// Folds `values` in independent lanes, which vectorises. `merge` must be associative.
#[inline(always)]
fn fold_lanes(values: &[f64], term: impl Fn(f64) -> f64, merge: impl Fn(f64, f64) -> f64) -> f64 {
    let (chunks, rest) = values.as_chunks::<16>();
    let mut lanes = [0.0; 16];
    for chunk in chunks {
        for (lane, &value) in lanes.iter_mut().zip(chunk) {
            *lane = merge(*lane, term(value));
        }
    }
    rest.iter().map(|&value| term(value)).chain(lanes).fold(0.0, merge)
}

impl Peers {
    /// The sum of all workers' `values`, whatever their order, and their number. A second, finer grid
    /// keeps what the first rounds away, so the result is also more accurate than a plain sum.
    #[inline(always)]
    fn sum_and_count(&self, values: &[f64]) -> [f64; 2] {
        let sizes = [fold_lanes(values, f64::abs, max), values.len() as f64];
        let [largest, count] = self.fold(sizes, |at, a, b| if at == 0 { max(a, b) } else { a + b });
        let coarse = Grid::for_total(largest * count);
        let fine = Grid::for_total(coarse.unit * count);
        let rest = fold_lanes(values, |value| fine.round(value - coarse.round(value)), f64::add);
        let [most, rest] = self.add([coarse.sum(values), rest]);
        [most + rest, count]
    }

    #[inline(always)]
    pub fn sum(&self, values: &[f64]) -> f64 {
        self.sum_and_count(values)[0]
    }

    /// The mean of all workers' `values`, whatever their order.
    #[inline(always)]
    pub fn mean(&self, values: &[f64], weights: Option<&[f64]>) -> f64 {
        let Some(weights) = weights else {
            let [sum, count] = self.sum_and_count(values);
            return sum / count;
        };
        // Rows of weight zero must not even change the count, on which the grid depends.
        let weighted = || values.iter().zip(weights).filter(|(_, weight)| **weight > 0.0);
        let (products, weights): (Vec<f64>, Vec<f64>) =
            weighted().map(|(v, w)| (v * w, *w)).unzip();
        self.sum(&products) / self.sum(&weights)
    }

    /// Weights that add up exactly in any order and selection. Positive ones stay positive.
    pub fn on_grid(&self, weights: &[f64]) -> Vec<f64> {
        let grid = Grid::for_total(self.sum(weights));
        let round =
            |&weight: &f64| if weight > 0.0 { max(grid.round(weight), grid.unit) } else { 0.0 };
        weights.iter().map(round).collect()
    }
}

/// [`Peers::sum`] of one worker's values.
#[inline(always)]
pub(crate) fn order_free_sum(values: &[f64]) -> f64 {
    ALONE.sum(values)
}

/// [`Peers::mean`] of one worker's values.
#[inline(always)]
pub(crate) fn weighted_mean(values: &[f64], weights: Option<&[f64]>) -> f64 {
    ALONE.mean(values, weights)
}

/// A gradient and a hessian: one row's, or the exact sums over many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(16))]
pub(crate) struct Pair {
    pub gradient: f64,
    pub hessian: f64,
}

impl Pair {
    /// Every row in a tree has a positive hessian, so a zero sum means that there are no rows.
    #[inline(always)]
    pub fn has_rows(self) -> bool {
        self.hessian > 0.0
    }

    /// With `fold` as one of the ways in which [`Peers`] merge numbers.
    pub fn merged(self, fold: impl FnOnce([f64; 2]) -> [f64; 2]) -> Pair {
        bytemuck::cast(fold(bytemuck::cast(self)))
    }

    pub fn larger(self, other: Pair) -> Pair {
        Pair {
            gradient: max(self.gradient, other.gradient),
            hessian: max(self.hessian, other.hessian),
        }
    }
}

impl Add for Pair {
    type Output = Pair;
    #[inline(always)]
    fn add(self, other: Pair) -> Pair {
        Pair { gradient: self.gradient + other.gradient, hessian: self.hessian + other.hessian }
    }
}

impl AddAssign for Pair {
    #[inline(always)]
    fn add_assign(&mut self, other: Pair) {
        *self = *self + other;
    }
}

impl Sub for Pair {
    type Output = Pair;
    #[inline(always)]
    fn sub(self, other: Pair) -> Pair {
        Pair { gradient: self.gradient - other.gradient, hessian: self.hessian - other.hessian }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Key;

    #[test]
    fn order_does_not_change_a_sum() {
        let draw = |at| Key::new(1).at(at).uniform();
        let mut values: Vec<f64> =
            (0..5000).map(|at| (draw(at) - 0.5) * 10f64.powf(20.0 * draw(at + 5000))).collect();
        let sum = order_free_sum(&values);
        assert!((sum / values.iter().sum::<f64>() - 1.0).abs() < 1e-12);
        values.sort_by(f64::total_cmp);
        assert_eq!(order_free_sum(&values), sum);
    }

    #[test]
    fn small_terms_survive_large_ones() {
        assert_eq!(order_free_sum(&[1e16, 1.0, -1e16, 0.5]), 1.5);
        assert_eq!(order_free_sum(&[]), 0.0);
    }
}
