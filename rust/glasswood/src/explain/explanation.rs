//! Each feature's share in each prediction.

use std::cmp::Reverse;

use crate::data::Table;
use crate::error::{Result, ensure};

const MAX_INTERACTING_FEATURES: usize = 10_000;

/// Which Shapley values to compute.
#[derive(Clone, Copy, Default)]
pub struct ExplainOptions<'a> {
    /// With it, a feature that is left out takes the value of each of these rows in turn
    /// (interventional SHAP). Without, in a forest, it follows the training rows' cover (path-dependent SHAP).
    pub background: Option<&'a Table<'a>>,
    /// Whether to split the values over pairs of features too.
    pub interactions: bool,
}

impl ExplainOptions<'_> {
    pub(super) fn check_size(&self, margins: usize, features: usize) -> Result<()> {
        ensure!(
            !self.interactions || features <= MAX_INTERACTING_FEATURES,
            TooLarge,
            "interaction values of {margins} margins and {features} features would take {:.1} GB; at most \
             {MAX_INTERACTING_FEATURES} features are supported",
            margins as f64 * (features as f64).powi(2) * 8e-9
        );
        let rows = self.background.map_or(1, Table::rows);
        ensure!(
            (1..1 << 31).contains(&rows),
            Data,
            "the background has {rows} rows; it needs 1 to 2 billion"
        );
        Ok(())
    }
}

/// Contributions to the margins of some rows. With the base value, a row's add up to its margin.
///
/// Its methods panic if a row or an output is out of range.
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

    /// The positions of the `count` features that move a margin most, strongest first.
    /// [`Schema::name`](crate::Schema::name) gives their names.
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
#[doc(hidden)]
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
