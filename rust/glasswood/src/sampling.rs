//! Draws of rows and columns. Each depends only on its key, never on the order of work.

use std::sync::Arc;

use rayon::prelude::*;

use crate::gradients::Packed;
use crate::math::{ln, sort_key};
use crate::names::named_enum;
use crate::peers::Peers;
use crate::rng::Key;
use crate::sum::Pair;

named_enum! {
    /// How `subsample` chooses rows.
    pub enum SamplingMethod {
        /// all with the same chance.
        Uniform = "uniform",
        /// by the size of their derivatives, which are then divided by that chance.
        GradientBased = "gradient_based",
    }
}

/// The number that keys each row's draws: its place among the rows of all workers.
#[derive(Clone, Copy)]
pub(crate) struct RowNumbers<'a>(pub Option<&'a [u32]>);

impl RowNumbers<'_> {
    #[inline(always)]
    pub fn of(self, row: usize) -> usize {
        self.0.map_or(row, |all| all[row] as usize)
    }
}

/// Keeps each row with a fixed chance.
#[derive(Clone, Copy)]
pub(crate) struct RowSample {
    key: Key,
    limit: u64,
}

impl RowSample {
    /// `None` if every row is kept.
    pub fn new(key: Key, fraction: f64) -> Option<Self> {
        (fraction < 1.0).then_some(RowSample { key, limit: (fraction * u64::MAX as f64) as u64 })
    }

    #[inline(always)]
    pub fn keeps(self, row: usize) -> bool {
        self.key.at(row as u64).bits() < self.limit
    }
}

/// Keeps `fraction` of the rows, each with a chance in proportion to √(g² + 0.1 h²) but at most 1,
/// and divides its derivatives by that chance (Ibragimov and Gusev, 2019). The other rows get a
/// hessian of -1. `units` are what stored derivatives of 1 stand for.
pub(crate) fn sample_by_gradient(
    packed: &mut [Packed],
    (units, weights): (Pair, Option<&[f64]>),
    (key, numbers): (Key, RowNumbers),
    fraction: f64,
    peers: &Peers,
) {
    const HESSIAN_SHARE: f64 = 0.1;
    let largest = units.gradient.max(units.hessian);
    let size = |(row, [gradient, hessian]): (usize, &Packed)| {
        let gradient = f64::from(*gradient) * (units.gradient / largest);
        let hessian = f64::from(*hessian) * (units.hessian / largest);
        let size = (gradient * gradient + HESSIAN_SHARE * hessian * hessian).sqrt();
        weights.map_or(size, |all| if all[row] > 0.0 { all[row] * size } else { 0.0 })
    };
    let sizes: Vec<f64> = packed.par_iter().enumerate().map(size).collect();
    let rows =
        weights.map_or(sizes.len(), |all| all.iter().filter(|weight| **weight > 0.0).count());
    let (rows, mut uncertain, mut certain, mut decided) =
        (peers.count(rows), sizes.clone(), f64::INFINITY, 0);
    // Each step makes more rows certain, and lowers the size from which they are.
    for _ in 0..32 {
        certain =
            certain.min(peers.sum(&uncertain) / (fraction * rows as f64 - decided as f64).max(0.0));
        uncertain.retain(|&size| size <= certain);
        let before = std::mem::replace(&mut decided, peers.count(sizes.len() - uncertain.len()));
        if decided <= before + rows / 1000 {
            break;
        }
    }
    packed.par_iter_mut().zip(sizes).enumerate().for_each(|(row, (pair, size))| {
        let is_kept = key.at(numbers.of(row) as u64).uniform() * certain < size;
        let factor = (certain / size).max(1.0) as f32;
        *pair = if is_kept { pair.map(|value| value * factor) } else { [0.0, -1.0] };
    });
}

/// The features that may be used. Clones share their memory.
#[derive(Clone)]
pub(crate) struct ColumnSample(Arc<[bool]>);

impl ColumnSample {
    pub fn all(features: usize) -> Self {
        ColumnSample(vec![true; features].into())
    }

    pub fn contains(&self, feature: usize) -> bool {
        self.0[feature]
    }

    /// Those of these features that are among `others`.
    pub fn among(&self, others: impl Iterator<Item = usize>) -> Self {
        let mut kept = vec![false; self.0.len()];
        others.for_each(|feature| kept[feature] = self.contains(feature));
        ColumnSample(kept.into())
    }

    /// A fraction of these features, rounded down but at least one. `weights` are their odds, if
    /// they differ.
    pub fn draw(&self, key: Key, fraction: f64, weights: &[f64]) -> Self {
        if fraction >= 1.0 {
            return self.clone();
        }
        // The earliest of exponential waits are a weighted sample (Efraimidis and Spirakis, 2006).
        let lot = |at: usize| match (key.at(at as u64), weights.get(at)) {
            (key, None) => key.bits(),
            (key, Some(&weight)) if weight > 0.0 => sort_key(-ln(1.0 - key.uniform()) / weight),
            _ => u64::MAX,
        };
        let features = (0..self.0.len()).filter(|&feature| self.contains(feature));
        let mut lots: Vec<_> = features.map(|at| (lot(at), at)).collect();
        // In floats, 0.29 × 100 falls just short of 29.
        let count = ((fraction * lots.len() as f64).next_up() as usize).clamp(1, lots.len());
        lots.select_nth_unstable(count - 1);
        self.among(lots[..count].iter().filter(|lot| lot.0 < u64::MAX).map(|lot| lot.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_kept_at_the_stated_rate() {
        let sample = RowSample::new(Key::new(3), 0.3).unwrap();
        assert!((0..100_000).filter(|&row| sample.keeps(row)).count().abs_diff(30_000) < 500);
    }

    #[test]
    fn column_draws_nest_and_are_uniform() {
        let members = |sample: &ColumnSample| (0..100).filter(|&at| sample.contains(at)).collect();
        let mut times_drawn = [0usize; 100];
        for seed in 0..2000 {
            let outer = ColumnSample::all(100).draw(Key::new(seed), 0.29, &[]);
            let (kept, inner): (Vec<_>, Vec<_>) =
                (members(&outer), members(&outer.draw(Key::new(seed).at(1), 0.001, &[])));
            assert_eq!((kept.len(), inner.len()), (29, 1));
            assert!(outer.contains(inner[0]));
            kept.into_iter().for_each(|feature| times_drawn[feature] += 1);
        }
        assert!(times_drawn.iter().all(|times| times.abs_diff(580) < 90));
    }
}
