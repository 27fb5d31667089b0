//! Scores of predictions against labels.

mod curve;

use std::fmt;
use std::str::FromStr;

use rayon::prelude::*;

use crate::error::{Error, Result, ensure};
use crate::math::{ln, max};
use crate::names::unknown_name;
use crate::objective::Objective;
use crate::simd::{SimdLevel, vectorized};
use crate::sum::weighted_mean;
use crate::transform::likeliest;

/// A score reported for each evaluation set after each round. All respect weights.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Metric {
    /// `rmse`: root mean squared error.
    Rmse,
    /// `mae`: mean absolute error.
    Mae,
    /// `logloss`: binary cross-entropy.
    LogLoss,
    /// `error`, or `error@0.7`: the share of rows misjudged by "prediction above this threshold".
    Error(f64),
    /// `auc`: area under the ROC curve; for many classes, each against the rest, by prevalence.
    Auc,
    /// `aucpr`: area under the precision-recall curve; for many classes, their plain mean.
    AucPr,
    /// `mlogloss`: cross-entropy over many classes.
    MultiLogLoss,
    /// `merror`: the share of rows whose likeliest class is wrong.
    MultiError,
    /// `deviance`: the mean of an EBM's own loss, which only its fits report.
    Deviance,
}

const NAMES: [(&str, Metric); 9] = [
    ("rmse", Metric::Rmse),
    ("mae", Metric::Mae),
    ("logloss", Metric::LogLoss),
    ("error", Metric::Error(0.5)),
    ("auc", Metric::Auc),
    ("aucpr", Metric::AucPr),
    ("mlogloss", Metric::MultiLogLoss),
    ("merror", Metric::MultiError),
    ("deviance", Metric::Deviance),
];

/// XGBoost's floor under a probability, which keeps one confident mistake from being infinite.
const MIN_PROBABILITY: f64 = 1e-16;
const ROWS_PER_TASK: usize = 4096;

impl Metric {
    /// Whether larger values are better.
    pub fn is_maximized(self) -> bool {
        matches!(self, Metric::Auc | Metric::AucPr)
    }

    pub(crate) fn default_for(objective: Objective) -> Metric {
        match objective {
            Objective::SquaredError => Metric::Rmse,
            Objective::Logistic => Metric::LogLoss,
            Objective::SoftProb | Objective::SoftMax => Metric::MultiLogLoss,
        }
    }

    pub(crate) fn check_objective(self, objective: Objective) -> Result<()> {
        let (suits, alternative) = match self {
            Metric::Auc | Metric::AucPr => (true, ""),
            Metric::Deviance => (false, "rmse, logloss or mlogloss"),
            Metric::MultiLogLoss | Metric::MultiError => {
                (objective.is_multiclass(), "logloss or error")
            }
            _ => (!objective.is_multiclass(), "mlogloss or merror"),
        };
        ensure!(
            suits,
            Parameter,
            "eval_metric {self} does not suit {objective}; try {alternative}"
        );
        Ok(())
    }

    pub(crate) fn check_labels(self, labels: &[f64], outputs: usize) -> Result<()> {
        if outputs > 1 || matches!(self, Metric::Rmse | Metric::Mae) {
            return Ok(());
        }
        labels.iter().position(|label| !(0.0..=1.0).contains(label)).map_or(Ok(()), |row| {
            Err(Error::Data(format!(
                "the label in row {row} is {:?}, but eval_metric {self} needs labels from 0 to 1",
                labels[row]
            )))
        })
    }

    /// Scores `predictions`, which hold the same number of values for each label.
    pub(crate) fn evaluate(
        self,
        predictions: &[f64],
        labels: &[f64],
        weights: Option<&[f64]>,
        simd: SimdLevel,
    ) -> f64 {
        match self {
            Metric::Auc => return curve::roc_area(predictions, labels, weights),
            Metric::AucPr => return curve::precision_recall_area(predictions, labels, weights),
            _ => {}
        }
        let outputs = predictions.len() / labels.len();
        let mut losses = vec![0.0; labels.len()];
        (losses.par_chunks_mut(ROWS_PER_TASK), labels.par_chunks(ROWS_PER_TASK))
            .into_par_iter()
            .zip(predictions.par_chunks(ROWS_PER_TASK * outputs))
            .for_each(|((losses, labels), predictions)| {
                vectorized!(simd, _ => self.losses(predictions, labels, outputs, losses));
            });
        let mean = vectorized!(simd, _ => weighted_mean(&losses, weights));
        if self == Metric::Rmse { mean.sqrt() } else { mean }
    }

    #[inline(always)]
    fn losses(self, predictions: &[f64], labels: &[f64], outputs: usize, out: &mut [f64]) {
        macro_rules! each_row {
            ($predictions:expr, |$p:ident, $y:ident| $loss:expr) => {
                for ((loss, $p), &$y) in out.iter_mut().zip($predictions).zip(labels) {
                    *loss = $loss;
                }
            };
        }
        let (values, rows) = (predictions.iter().copied(), predictions.chunks_exact(outputs));
        match self {
            Metric::Rmse => each_row!(values, |p, y| (p - y) * (p - y)),
            Metric::Mae => each_row!(values, |p, y| (p - y).abs()),
            Metric::LogLoss => {
                each_row!(values, |p, y| y * surprise(p) + (1.0 - y) * surprise(1.0 - p))
            }
            Metric::Error(cut) => each_row!(values, |p, y| if p > cut { 1.0 - y } else { y }),
            Metric::MultiLogLoss => each_row!(rows, |p, y| surprise(p[y as usize])),
            Metric::MultiError => each_row!(rows, |p, y| f64::from(likeliest(p) != y as usize)),
            Metric::Auc | Metric::AucPr => unreachable!("areas are not means over rows"),
            Metric::Deviance => unreachable!("no objective of the trees suits it"),
        }
    }
}

#[inline(always)]
fn surprise(probability: f64) -> f64 {
    -ln(max(probability, MIN_PROBABILITY))
}

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match (NAMES.iter().find(|(_, metric)| metric == self), self) {
            (None, Metric::Error(threshold)) => write!(formatter, "error@{threshold}"),
            (named, _) => formatter.write_str(named.map_or("", |(name, _)| name)),
        }
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let threshold = text.strip_prefix("error@").and_then(|number| number.parse().ok());
        let named = NAMES.iter().find(|(name, _)| *name == text).map(|(_, metric)| *metric);
        named
            .or(threshold.filter(|threshold: &f64| threshold.is_finite()).map(Metric::Error))
            .ok_or_else(|| unknown_name(text, &NAMES.map(|(name, _)| name)))
    }
}
