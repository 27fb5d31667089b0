//! Features with their labels, weights and base margins.

use std::borrow::Cow;

use super::table::Table;
use crate::error::{Error, Result, ensure};
use crate::sum::order_free_sum;

/// Gains square sums of weighted labels, which must neither overflow nor vanish.
const MAX_LABEL: f64 = 1e100;
const MAX_WEIGHT: f64 = 1e30;
/// Fits number their rows in 32 bits.
const MAX_ROWS: u64 = 4_000_000_000;

/// Margins to start from in place of the intercept, such as the logarithm of an exposure.
#[derive(Clone, Copy, Debug)]
pub enum BaseMargin<'a> {
    /// One value for every row and output.
    Constant(f64),
    /// A value for each row and output, row after row.
    PerRow(&'a [f64]),
}

impl BaseMargin<'_> {
    pub(crate) fn validate(self, rows: usize, outputs: usize) -> Result<()> {
        let values = match &self {
            BaseMargin::Constant(value) => std::slice::from_ref(value),
            BaseMargin::PerRow(values) => {
                ensure!(
                    values.len() == rows * outputs,
                    Data,
                    "base_margin has {} values, but needs {outputs} for each of {rows} rows",
                    values.len()
                );
                values
            }
        };
        match values.iter().position(|value| !(0.0..=MAX_LABEL).contains(&value.abs())) {
            None => Ok(()),
            Some(at) => Err(Error::Data(format!(
                "base_margin is {:?} in row {}; it must be finite and within ±{MAX_LABEL:e}",
                values[at],
                at / outputs
            ))),
        }
    }

    pub(crate) fn at(self, row: usize, output: usize, outputs: usize) -> f64 {
        match self {
            BaseMargin::Constant(value) => value,
            BaseMargin::PerRow(values) => values[row * outputs + output],
        }
    }
}

/// Labelled rows to fit on or evaluate.
///
/// ```
/// use glasswood::{Dataset, Table};
///
/// let table = Table::row_major(&[1.0, 2.0, 3.0], 1)?;
/// let data = Dataset::new(&table, &[0.0, 0.0, 1.0])?.with_weights(&[1.0, 1.0, 5.0])?;
/// # Ok::<(), glasswood::Error>(())
/// ```
#[derive(Clone)]
pub struct Dataset<'a> {
    pub(crate) table: &'a Table<'a>,
    pub(crate) labels: &'a [f64],
    pub(crate) weights: Option<Cow<'a, [f64]>>,
    pub(crate) base_margin: Option<BaseMargin<'a>>,
}

impl<'a> Dataset<'a> {
    /// Pairs features with one finite label per row. Classes are numbered from 0.
    pub fn new(table: &'a Table<'a>, labels: &'a [f64]) -> Result<Self> {
        let (rows, given) = (table.rows(), labels.len());
        ensure!(rows > 0, Data, "the data has 0 rows; at least 1 is required");
        ensure!(given == rows, Data, "got {given} labels for {rows} rows");
        let mut largest = 0f64;
        for (row, label) in labels.iter().enumerate() {
            ensure!(
                !label.is_nan(),
                Data,
                "the label in row {row} is NaN or null; drop or fill it"
            );
            ensure!(
                label.abs() <= MAX_LABEL,
                Data,
                "the label in row {row} is {label:e}; labels must be finite and within \
                 ±{MAX_LABEL:e}, so drop the row or rescale them"
            );
            largest = largest.max(label.abs());
        }
        ensure!(
            largest == 0.0 || largest >= 1.0 / MAX_LABEL,
            Data,
            "no label is larger than {largest:e}; rescale them to at least {:e}",
            1.0 / MAX_LABEL
        );
        Ok(Dataset { table, labels, weights: None, base_margin: None })
    }

    /// Weights the rows. A weight of 2 equals repeating the row, and 0 equals leaving it out.
    ///
    /// Positive weights that average under 1 are scaled to average 1: `reg_lambda` and
    /// `min_child_weight` are counted in rows, and would swamp weights that sum to 1.
    pub fn with_weights(mut self, weights: &'a [f64]) -> Result<Self> {
        let (rows, given) = (self.table.rows(), weights.len());
        ensure!(given == rows, Data, "got {given} weights for {rows} rows");
        for (row, weight) in weights.iter().enumerate() {
            ensure!(
                (0.0..=MAX_WEIGHT).contains(weight),
                Data,
                "the weight in row {row} is {weight:?}; weights must be finite, not negative and \
                 at most {MAX_WEIGHT:e}"
            );
        }
        let positive = weights.iter().filter(|weight| **weight > 0.0).count();
        ensure!(positive > 0, Data, "all weights are zero; at least one must be positive");
        let mean = order_free_sum(weights) / positive as f64;
        ensure!(mean > 0.0, Data, "all weights are too close to zero; rescale them");
        self.weights = Some(match mean < 1.0 {
            true => weights.iter().map(|weight| weight / mean).collect(),
            false => weights.into(),
        });
        Ok(self)
    }

    /// Starts the rows from these margins. A model fitted so needs them at prediction too.
    pub fn with_base_margin(mut self, base_margin: BaseMargin<'a>) -> Self {
        self.base_margin = Some(base_margin);
        self
    }

    pub(crate) fn check_size(&self) -> Result<()> {
        ensure!(self.table.columns() > 0, Data, "the data has 0 features; at least 1 is required");
        let rows = self.table.rows();
        ensure!(
            rows as u64 <= MAX_ROWS,
            TooLarge,
            "the data has {rows} rows; a fit takes at most {MAX_ROWS}"
        );
        Ok(())
    }
}
