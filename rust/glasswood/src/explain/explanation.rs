//! Each feature's share in each prediction.

use std::cmp::Reverse;

/// Contributions to the margins of some rows. With the base value, a row's add up to its margin.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Explanation {
    /// The number of rows.
    pub rows: usize,
    /// The number of margins per row.
    pub outputs: usize,
    /// The number of features.
    pub features: usize,
    /// As XGBoost's `pred_contribs`: rows × outputs × (features + 1), with the base value last.
    pub contributions: Vec<f64>,
    /// As its `pred_interactions`: a symmetric square of that width for each row and output, whose
    /// rows add up to the contributions.
    pub interactions: Option<Vec<f64>>,
}

impl Explanation {
    /// One value for each feature.
    pub fn values(&self, row: usize, output: usize) -> &[f64] {
        &self.with_base(row, output)[..self.features]
    }

    /// The margin when no feature is known.
    pub fn base_value(&self, row: usize, output: usize) -> f64 {
        self.with_base(row, output)[self.features]
    }

    /// The `count` features that move a margin most, strongest first.
    pub fn top(&self, row: usize, output: usize, count: usize) -> Vec<usize> {
        strongest(self.values(row, output), count)
    }

    /// Each feature's mean absolute contribution, over rows and outputs.
    pub fn importance(&self) -> Vec<f64> {
        let (mut means, count) = (vec![0.0; self.features], (self.rows * self.outputs) as f64);
        for values in self.contributions.chunks_exact(self.features + 1) {
            means.iter_mut().zip(values).for_each(|(mean, value)| *mean += value.abs() / count);
        }
        means
    }

    fn with_base(&self, row: usize, output: usize) -> &[f64] {
        assert!(output < self.outputs, "there is no output {output}, only {}", self.outputs);
        &self.contributions[(row * self.outputs + output) * (self.features + 1)..][..=self.features]
    }
}

/// The positions of the `count` values of largest magnitude, largest first; ties go by position.
pub fn strongest(values: &[f64], count: usize) -> Vec<usize> {
    let rank = |&at: &usize| (Reverse(values[at].abs().to_bits()), at);
    let mut positions: Vec<usize> = (0..values.len()).collect();
    if count < positions.len() {
        positions.select_nth_unstable_by_key(count, rank);
        positions.truncate(count);
    }
    positions.sort_unstable_by_key(rank);
    positions
}
