//! Draws of rows and columns. Each depends only on its key, never on the order of work.

use std::sync::Arc;

use crate::rng::Key;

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

    /// A fraction of these features, rounded down but at least one.
    pub fn draw(&self, key: Key, fraction: f64) -> Self {
        if fraction >= 1.0 {
            return self.clone();
        }
        let features = (0..self.0.len()).filter(|&feature| self.contains(feature));
        let mut lots: Vec<_> = features.map(|at| (key.at(at as u64).bits(), at)).collect();
        // In floats, 0.29 × 100 falls just short of 29.
        let count = ((fraction * lots.len() as f64).next_up() as usize).clamp(1, lots.len());
        lots.select_nth_unstable(count - 1);
        let mut kept = vec![false; self.0.len()];
        lots[..count].iter().for_each(|&(_, feature)| kept[feature] = true);
        ColumnSample(kept.into())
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
            let outer = ColumnSample::all(100).draw(Key::new(seed), 0.29);
            let (kept, inner): (Vec<_>, Vec<_>) =
                (members(&outer), members(&outer.draw(Key::new(seed).at(1), 0.001)));
            assert_eq!((kept.len(), inner.len()), (29, 1));
            assert!(outer.contains(inner[0]));
            kept.into_iter().for_each(|feature| times_drawn[feature] += 1);
        }
        assert!(times_drawn.iter().all(|times| times.abs_diff(580) < 90));
    }
}
