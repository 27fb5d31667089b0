//! Prediction intervals from a model's errors on rows that it was not fitted on.

use crate::error::{Result, ensure};
use crate::rng::Key;

/// More rows would move the coverage by under 0.3%, and a model file holds them all.
const MAX_ROWS: usize = 20_000;
const MIN_GROUP_ROWS: usize = 400;
const MAX_GROUPS: usize = 10;

/// Split conformal prediction (Vovk, Gammerman and Shafer, 2005), for any model of one number.
///
/// A new row that is drawn like the calibration rows lies in its interval with at least the stated
/// chance, and misses it equally often on both sides. Rows are grouped by their predictions, so
/// intervals are wider where the errors are.
///
/// ```
/// let predictions = [5.0; 39];
/// let labels = Vec::from_iter((0..39).map(f64::from));
/// let calibration = glasswood::Calibration::new(&predictions, &labels)?;
/// assert_eq!(calibration.intervals(&[6.0], 0.9)?, [[2.0, 38.0]]);
/// # Ok::<(), glasswood::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Calibration {
    predictions: Vec<f64>,
    labels: Vec<f64>,
    /// The lowest prediction of each group but the first.
    cuts: Vec<f64>,
    /// The labels less the predictions, in ascending order: of each group, and of all.
    groups: Vec<Vec<f64>>,
    all: Vec<f64>,
}

impl Calibration {
    /// From a model's predictions of rows that played no part in its fit. Of more than 20,000, it
    /// keeps a random sample.
    pub fn new(predictions: &[f64], labels: &[f64]) -> Result<Self> {
        let (count, given) = (predictions.len(), labels.len());
        ensure!(given == count, Data, "got {given} labels for {count} predictions");
        ensure!(count > 0, Data, "a calibration needs at least 1 row");
        for (row, (prediction, label)) in predictions.iter().zip(labels).enumerate() {
            ensure!(
                (label - prediction).is_finite(),
                Data,
                "row {row} has the label {label:?} and the prediction {prediction:?}; both must be finite"
            );
        }
        let mut rows = Vec::from_iter(0..count);
        if count > MAX_ROWS {
            rows.select_nth_unstable_by_key(MAX_ROWS, |&row| Key::new(0).at(row as u64).bits());
            rows.truncate(MAX_ROWS);
        }
        rows.sort_by(|&a, &b| predictions[a].total_cmp(&predictions[b]));
        let [predictions, labels] =
            [predictions, labels].map(|all| Vec::from_iter(rows.iter().map(|&row| all[row])));
        let count = (rows.len() / MIN_GROUP_ROWS).clamp(1, MAX_GROUPS);
        let mut cuts = Vec::from_iter((1..count).map(|at| predictions[at * rows.len() / count]));
        cuts.dedup();
        let mut groups = vec![Vec::new(); cuts.len() + 1];
        for (prediction, label) in predictions.iter().zip(&labels) {
            groups[cuts.partition_point(|cut| cut <= prediction)].push(label - prediction);
        }
        let mut all = groups.concat();
        groups.iter_mut().chain([&mut all]).for_each(|errors| errors.sort_by(f64::total_cmp));
        Ok(Calibration { predictions, labels, cuts, groups, all })
    }

    /// The predictions and labels that it kept, from which [`Self::new`] makes it again.
    pub fn rows(&self) -> [&[f64]; 2] {
        [&self.predictions, &self.labels]
    }

    /// The lower and the upper bound for each prediction. `coverage` is a chance, such as 0.9.
    pub fn intervals(&self, predictions: &[f64], coverage: f64) -> Result<Vec<[f64; 2]>> {
        ensure!(
            coverage > 0.0 && coverage < 1.0,
            Parameter,
            "coverage must be above 0 and below 1, such as 0.9, not {coverage:?}"
        );
        // In floats, 1 − 0.9 falls just short of 0.1.
        let tail = (1.0 - coverage) / 2.0 * (1.0 + 1e-12);
        let rank = |errors: &[f64]| ((errors.len() + 1) as f64 * tail) as usize;
        ensure!(
            rank(&self.all) > 0,
            Parameter,
            "a coverage of {coverage} takes {} calibration rows, but there are {}",
            (1.0 / tail).ceil() - 1.0,
            self.all.len()
        );
        let ends = |group: &Vec<f64>| {
            let errors = if rank(group) > 0 { group } else { &self.all };
            [errors[rank(errors) - 1], errors[errors.len() - rank(errors).min(errors.len())]]
        };
        let ends = Vec::from_iter(self.groups.iter().map(ends));
        let interval = |prediction: &f64| {
            ends[self.cuts.partition_point(|cut| cut <= prediction)].map(|end| prediction + end)
        };
        Ok(predictions.iter().map(interval).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Over all choices of the row that is left out, the coverage is exact.
    #[test]
    fn each_row_in_turn_is_covered_at_the_stated_rate() -> Result<()> {
        for (rows, coverage, covered) in [(20, 0.9, 18), (100, 0.8, 80), (101, 0.95, 97)] {
            let labels = Vec::from_iter((0..rows).map(|row| Key::new(1).at(row).uniform().powi(5)));
            let mut count = 0;
            for left_out in 0..labels.len() {
                let mut others = labels.clone();
                let label = others.remove(left_out);
                let calibration = Calibration::new(&vec![0.0; others.len()], &others)?;
                let [lower, upper] = calibration.intervals(&[0.0], coverage)?[0];
                count += usize::from((lower..=upper).contains(&label));
            }
            assert_eq!(count, covered);
        }
        Ok(())
    }
}
