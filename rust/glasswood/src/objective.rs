//! Losses: their labels, intercepts, derivatives and output transforms.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::math::{exp, ln, max, sigmoid};
use crate::names::named_enum;
use crate::sum::{Pair, order_free_sum, weighted_mean};

named_enum! {
    /// The loss that a fit minimises.
    pub enum Objective {
        /// regression on the squared error.
        SquaredError = "reg:squarederror",
        /// labels from 0 to 1; predicts a probability.
        Logistic = "binary:logistic",
        /// labels that number the classes; predicts a probability for each.
        SoftProb = "multi:softprob",
        /// the same loss; predicts the number of the likeliest class.
        SoftMax = "multi:softmax",
    }
}

/// One output's margins over some rows, with what its derivatives depend on.
#[derive(Clone, Copy)]
pub(crate) struct Margins<'a> {
    pub output: usize,
    pub intercept: f64,
    /// The margins without the intercept.
    pub sums: &'a [f64],
    pub labels: &'a [f64],
    /// From [`log_normalisers`]; empty unless the objective is multiclass.
    pub normalisers: &'a [f64],
}

impl Margins<'_> {
    #[inline(always)]
    pub fn slice(self, rows: Range<usize>) -> Self {
        Margins {
            sums: &self.sums[rows.clone()],
            labels: &self.labels[rows.clone()],
            normalisers: self.normalisers.get(rows).unwrap_or_default(),
            ..self
        }
    }
}

/// Keeps the intercept finite when a class has no rows.
const MIN_FREQUENCY: f64 = 1e-9;

impl Objective {
    pub(crate) fn is_multiclass(self) -> bool {
        matches!(self, Objective::SoftProb | Objective::SoftMax)
    }

    pub(crate) fn check_labels(self, labels: &[f64], outputs: usize) -> Result<()> {
        let (bad_row, expected) = match self {
            Objective::SquaredError => return Ok(()),
            Objective::Logistic => (
                labels.iter().position(|label| !(0.0..=1.0).contains(label)),
                "labels from 0 to 1".to_owned(),
            ),
            Objective::SoftProb | Objective::SoftMax => (
                labels.iter().position(|&y| y as usize as f64 != y || y as usize >= outputs),
                format!("whole labels from 0 to num_class - 1 = {}", outputs - 1),
            ),
        };
        bad_row.map_or(Ok(()), |row| {
            Err(Error::Data(format!(
                "the label in row {row} is {:?}, but {self} needs {expected}; encode the labels or \
                 choose another objective",
                labels[row]
            )))
        })
    }

    /// The constant margins that minimise the loss.
    pub(crate) fn intercepts(
        self,
        labels: &[f64],
        weights: Option<&[f64]>,
        outputs: usize,
    ) -> Vec<f64> {
        match self {
            Objective::SquaredError => vec![weighted_mean(labels, weights)],
            Objective::Logistic => {
                let mean = weighted_mean(labels, weights);
                vec![self.margin_of(mean.clamp(MIN_FREQUENCY, 1.0 - MIN_FREQUENCY))]
            }
            Objective::SoftProb | Objective::SoftMax => {
                let mut by_class = vec![Vec::new(); outputs];
                for (row, &label) in labels.iter().enumerate() {
                    by_class[label as usize].push(weights.map_or(1.0, |weights| weights[row]));
                }
                let totals: Vec<f64> = by_class.iter().map(|all| order_free_sum(all)).collect();
                let total = order_free_sum(&totals);
                let logs: Vec<f64> =
                    totals.iter().map(|class| ln(max(class / total, MIN_FREQUENCY))).collect();
                let centre = weighted_mean(&logs, None);
                logs.iter().map(|log| log - centre).collect()
            }
        }
    }

    /// The margin for a `base_score`, which is a probability for the logistic loss.
    pub(crate) fn margin_of(self, score: f64) -> f64 {
        if self == Objective::Logistic { ln(score / (1.0 - score)) } else { score }
    }

    /// Bounds on the magnitude of any row's derivatives, if they hold whatever the margins.
    pub(crate) fn fixed_bounds(self) -> Option<Pair> {
        match self {
            Objective::SquaredError => None,
            Objective::Logistic => Some(Pair { gradient: 1.0, hessian: 0.25 }),
            Objective::SoftProb | Objective::SoftMax => Some(Pair { gradient: 1.0, hessian: 0.5 }),
        }
    }

    /// Writes each row's first and second derivative of the loss, passed through `finish`.
    #[inline(always)]
    pub(crate) fn derivatives(self, at: Margins, out: &mut [Pair], finish: impl Fn(Pair) -> Pair) {
        let rows = out.iter_mut().zip(at.sums).zip(at.labels);
        match self {
            Objective::SquaredError => {
                for ((pair, sum), label) in rows {
                    *pair = finish(Pair { gradient: sum + (at.intercept - label), hessian: 1.0 });
                }
            }
            Objective::Logistic => {
                for ((pair, sum), label) in rows {
                    let p = sigmoid(sum + at.intercept);
                    *pair = finish(Pair { gradient: p - label, hessian: p * (1.0 - p) });
                }
            }
            Objective::SoftProb | Objective::SoftMax => {
                for (((pair, sum), &label), normaliser) in rows.zip(at.normalisers) {
                    let p = exp(sum + at.intercept - normaliser);
                    let gradient = if label == at.output as f64 { p - 1.0 } else { p };
                    // Doubled as in XGBoost: all classes step at once, and would overshoot.
                    *pair = finish(Pair { gradient, hessian: 2.0 * p * (1.0 - p) });
                }
            }
        }
    }

    /// Turns margins, `outputs` to a row, into values or probabilities.
    #[inline(always)]
    pub(crate) fn transform(self, margins: &mut [f64], outputs: usize) {
        match self {
            Objective::SquaredError => {}
            Objective::Logistic => {
                for margin in margins {
                    *margin = sigmoid(*margin);
                }
            }
            Objective::SoftProb | Objective::SoftMax => {
                for row in margins.chunks_exact_mut(outputs) {
                    let largest = row.iter().copied().fold(f64::NEG_INFINITY, max);
                    row.iter_mut().for_each(|margin| *margin -= largest);
                }
                for margin in margins.iter_mut() {
                    *margin = exp(*margin);
                }
                for row in margins.chunks_exact_mut(outputs) {
                    let total: f64 = row.iter().sum();
                    row.iter_mut().for_each(|odds| *odds /= total);
                }
            }
        }
    }
}

/// Writes ln Σ exp(margin) over the classes for the rows from `start` on. With it, each class's
/// derivatives need only that class's margins.
#[inline(always)]
pub(crate) fn log_normalisers(sums: &[&[f64]], intercepts: &[f64], start: usize, out: &mut [f64]) {
    out.fill(f64::NEG_INFINITY);
    for (sums, intercept) in sums.iter().zip(intercepts) {
        for (largest, sum) in out.iter_mut().zip(&sums[start..]) {
            *largest = max(*largest, sum + intercept);
        }
    }
    let mut totals = vec![0.0; out.len()];
    for (sums, intercept) in sums.iter().zip(intercepts) {
        for ((total, largest), sum) in totals.iter_mut().zip(&*out).zip(&sums[start..]) {
            *total += exp(sum + intercept - largest);
        }
    }
    for (largest, total) in out.iter_mut().zip(totals) {
        *largest += ln(total);
    }
}

/// The position of the first largest value.
pub(crate) fn likeliest(scores: &[f64]) -> usize {
    (1..scores.len()).fold(0, |best, at| if scores[at] > scores[best] { at } else { best })
}
