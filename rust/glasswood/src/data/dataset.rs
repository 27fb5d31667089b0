//! Features with their labels, weights, base margins and queries.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::Arc;

use super::queries::Queries;
use super::table::Table;
use crate::error::{Error, Result, ensure};
use crate::peers::Peers;

/// Gains square sums of weighted labels, which must neither overflow nor vanish.
const MAX_LABEL: f64 = 1e100;
const MAX_WEIGHT: f64 = 1e30;
const NO_ROWS: &str = "the data has 0 rows; at least 1 is required";

/// Margins to start from in place of the intercept, such as the logarithm of an exposure.
#[derive(Clone, Copy, Debug)]
pub enum BaseMargin<'a> {
    /// One value for every row and output.
    Constant(f64),
    /// A value for each row and output, row after row.
    PerRow(&'a [f64]),
}

impl BaseMargin<'_> {
    /// Whether rows that are to be scored have one if their model needs it, and a valid one.
    pub(crate) fn check(
        given: Option<Self>,
        is_needed: bool,
        rows: usize,
        outputs: usize,
    ) -> Result<()> {
        ensure!(
            given.is_some() || !is_needed,
            Data,
            "the model is trained with a base_margin, so these rows need one too; pass base_margin \
             (or an EBM's init_score), which is 0 for no offset"
        );
        given.map_or(Ok(()), |base_margin| base_margin.validate(rows, outputs))
    }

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
    /// Row after row. With `upper_bounds`, the lower ones.
    pub(crate) labels: &'a [f64],
    pub(crate) targets: usize,
    pub(crate) upper_bounds: Option<&'a [f64]>,
    pub(crate) queries: Option<Arc<Queries>>,
    pub(crate) weights: Option<Cow<'a, [f64]>>,
    pub(crate) base_margin: Option<BaseMargin<'a>>,
}

impl<'a> Dataset<'a> {
    /// Pairs features with one finite label per row. Classes are numbered from 0.
    pub fn new(table: &'a Table<'a>, labels: &'a [f64]) -> Result<Self> {
        Self::with_targets(table, labels, 1)
    }

    /// The same with several labels per row, row after row. Each target gets its own trees.
    pub fn with_targets(table: &'a Table<'a>, labels: &'a [f64], targets: usize) -> Result<Self> {
        let (rows, given) = (table.rows(), labels.len());
        ensure!(rows > 0 || table.peers().are_there(), Data, "{NO_ROWS}");
        ensure!(
            targets > 0 && Some(given) == rows.checked_mul(targets),
            Data,
            "got {given} labels for {rows} rows"
        );
        let mut largest = 0f64;
        for (at, label) in labels.iter().enumerate() {
            if label.abs() <= MAX_LABEL {
                largest = largest.max(label.abs());
                continue;
            }
            let row = at / targets;
            ensure!(
                !label.is_nan(),
                Data,
                "the label in row {row} is NaN or null; drop or fill it"
            );
            return Err(Error::Data(format!(
                "the label in row {row} is {label:e}; labels must be finite and within \
                 ±{MAX_LABEL:e}, so drop the row or rescale them"
            )));
        }
        let [largest] = table.peers().vouch(Ok(table.peers().largest([largest])))?;
        ensure!(
            largest == 0.0 || largest >= 1.0 / MAX_LABEL,
            Data,
            "no label is larger than {largest:e}; rescale them to at least {:e}",
            1.0 / MAX_LABEL
        );
        Ok(Dataset {
            table,
            labels,
            targets,
            upper_bounds: None,
            queries: None,
            weights: None,
            base_margin: None,
        })
    }

    /// Times that are only known to lie between two bounds, for `survival:aft`. The bounds are equal
    /// for an observed time; the upper is infinite if the event is still to come.
    pub fn censored(table: &'a Table<'a>, lower: &'a [f64], upper: &'a [f64]) -> Result<Self> {
        let data = Dataset { upper_bounds: Some(upper), ..Self::new(table, lower)? };
        let (rows, given) = (table.rows(), upper.len());
        ensure!(given == rows, Data, "got {given} upper bounds for {rows} rows");
        for (row, (lower, upper)) in lower.iter().zip(upper).enumerate() {
            ensure!(
                lower <= upper,
                Data,
                "row {row} has the bounds {lower:?} and {upper:?}; the upper must be at least the \
                 lower, and infinite if the event is still to come"
            );
        }
        Ok(data)
    }

    /// Says which query each row belongs to, for ranking. A query's rows need not be adjacent.
    pub fn with_queries(mut self, ids: impl IntoIterator<Item = impl Hash + Eq>) -> Result<Self> {
        let queries = Queries::new(ids);
        let (rows, given) = (self.rows(), queries.rows.len());
        ensure!(given == rows, Data, "got {given} query ids for {rows} rows");
        self.queries = Some(Arc::new(queries));
        Ok(self)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.table.rows()
    }

    /// The labels, row after row.
    pub fn labels(&self) -> &'a [f64] {
        self.labels
    }

    /// The weights, as a fit uses them.
    pub fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    pub(crate) fn targets(&self) -> usize {
        self.targets
    }

    pub(crate) fn peers(&self) -> &'a Peers {
        self.table.peers()
    }

    pub(crate) fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// The queries, each of whose rows must have one weight. `user` is what needs them.
    pub(crate) fn checked_queries(&self, user: impl std::fmt::Display) -> Result<&Queries> {
        let absent = || Error::Data(format!("{user} needs each row's query; pass qid or group"));
        let queries = self.queries.as_deref().ok_or_else(absent)?;
        for rows in queries.iter().filter(|_| self.weights.is_some()) {
            let differs = |row: &&u32| self.weight(**row as usize) != self.weight(rows[0] as usize);
            if let Some(row) = rows.iter().find(differs) {
                return Err(Error::Data(format!(
                    "rows {} and {row} are in one query but differ in weight; {user} weights whole queries",
                    rows[0]
                )));
            }
        }
        Ok(queries)
    }

    /// The same data without all rows but these. A row that is listed twice counts twice.
    pub(crate) fn only(&self, rows: &[usize]) -> Result<Self> {
        let mut weights = vec![0.0; self.rows()];
        for &row in rows {
            ensure!(row < self.rows(), Data, "a fold has row {row}, but there are {}", self.rows());
            weights[row] += self.weight(row);
        }
        self.clone().weighted(weights.into())
    }

    /// Weights the rows. A weight of 2 equals repeating the row, and 0 equals leaving it out.
    ///
    /// Positive weights that average under 1 are scaled to average 1: `reg_lambda` and
    /// `min_child_weight` are counted in rows, and would swamp weights that sum to 1.
    pub fn with_weights(self, weights: &'a [f64]) -> Result<Self> {
        self.weighted(weights.into())
    }

    fn weighted(mut self, weights: Cow<'a, [f64]>) -> Result<Self> {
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
        let positive = self.peers().count(weights.iter().filter(|weight| **weight > 0.0).count());
        let mean = self.peers().vouch(Ok(self.peers().sum(&weights) / positive as f64))?;
        ensure!(positive > 0, Data, "all weights are zero; at least one must be positive");
        ensure!(mean > 0.0, Data, "all weights are too close to zero; rescale them");
        self.weights = Some(match mean < 1.0 {
            true => weights.iter().map(|weight| weight / mean).collect(),
            false => weights,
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
        ensure!(self.rows() > 0, Data, "{NO_ROWS}");
        Table::check_shape([self.peers().count(self.rows()), self.table.columns()])
    }
}
