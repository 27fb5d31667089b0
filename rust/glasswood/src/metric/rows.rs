//! Metrics that are means over rows.

use std::borrow::Cow;

use rayon::prelude::*;

use super::{Metric, positive_ln};
use crate::data::Dataset;
use crate::math::{exp, ln, ln_factorial, max, min};
use crate::objective::{Goal, log_time};
use crate::simd::{SimdLevel, inlined, vectorized};
use crate::transform::likeliest;

/// XGBoost's floor under a probability, which keeps one confident mistake from being infinite.
const MIN_PROBABILITY: f64 = 1e-16;
/// Its floor under the likelihood of a time. Past a million, ours falls as densities do.
const MIN_LIKELIHOOD: f64 = 1e-12;
const ROWS_PER_TASK: usize = 4096;

pub(super) fn mean(
    metric: Metric,
    goal: &Goal,
    predictions: &[f64],
    data: &Dataset,
    simd: SimdLevel,
) -> f64 {
    let (outputs, targets) = ((predictions.len() / data.rows().max(1)).max(1), data.targets());
    let per_row = if goal.objective.is_multiclass() { 1 } else { outputs };
    let mut losses = vec![0.0; data.rows() * per_row];
    losses.par_chunks_mut(ROWS_PER_TASK * per_row).enumerate().for_each(|(task, losses)| {
        let (first, rows) = (task * ROWS_PER_TASK, losses.len() / per_row);
        let predictions = &predictions[first * outputs..][..rows * outputs];
        let labels = repeated(&data.labels[first * targets..][..rows * targets], per_row / targets);
        let upper = &data.upper_bounds.unwrap_or(data.labels)[first..first + rows];
        vectorized!(simd, _ => write_losses(metric, goal, predictions, (&labels, upper), losses));
    });
    let weights = data.weights().map(|weights| repeated(weights, per_row));
    let mean = vectorized!(simd, _ => data.peers().mean(&losses, weights.as_deref()));
    if matches!(metric, Metric::Rmse | Metric::Rmsle) { mean.sqrt() } else { mean }
}

fn repeated(values: &[f64], times: usize) -> Cow<'_, [f64]> {
    if times == 1 {
        return values.into();
    }
    values.iter().flat_map(|&value| std::iter::repeat_n(value, times)).collect()
}

#[inline(always)]
fn write_losses(
    metric: Metric,
    goal: &Goal,
    predictions: &[f64],
    (labels, upper): (&[f64], &[f64]),
    out: &mut [f64],
) {
    macro_rules! each {
        ($predictions:expr, |$p:pat, $y:ident| $loss:expr) => {
            for ((loss, $p), &$y) in out.iter_mut().zip($predictions).zip(labels) {
                *loss = $loss;
            }
        };
    }
    let values = predictions.iter().copied();
    let (rows, slope) =
        (predictions.chunks_exact(predictions.len() / labels.len()), goal.huber_slope);
    match metric {
        Metric::Rmse => each!(values, |p, y| (p - y) * (p - y)),
        Metric::Rmsle => each!(values, |p, y| ln(max(1.0 + p, 1e-6) / (1.0 + y)).powi(2)),
        Metric::Mae => each!(values, |p, y| (p - y).abs()),
        Metric::Mape => each!(values, |p, y| ((p - y) / y).abs()),
        Metric::Mphe => each!(values, |p, y| {
            (p - y) * (p - y) * slope / ((slope * slope + (p - y) * (p - y)).sqrt() + slope)
        }),
        Metric::Quantile => each!(values.zip(goal.quantiles.iter().cycle()), |(p, alpha), y| {
            max((p - y) * (1.0 - alpha), (y - p) * alpha)
        }),
        Metric::PoissonNll => {
            each!(values, |p, y| ln_factorial(y) + max(p, 0.0) - y * positive_ln(p))
        }
        Metric::GammaNll => each!(values, |p, y| y / max(p, 1e-200) + positive_ln(p)),
        Metric::GammaDeviance => {
            each!(values, |p, y| 2.0 * (positive_ln(p / y) + y / max(p, 1e-200) - 1.0))
        }
        Metric::TweedieNll(power) => each!(values, |p, y| {
            exp(positive_ln(p) * (1.0 - power)) * (y / (power - 1.0) + max(p, 0.0) / (2.0 - power))
        }),
        Metric::LogLoss => each!(values, |p, y| y * surprise(p) + (1.0 - y) * surprise(1.0 - p)),
        Metric::Error(cut) => each!(values, |p, y| if p > cut { 1.0 - y } else { y }),
        Metric::MultiLogLoss => each!(rows, |p, y| surprise(p[y as usize])),
        Metric::MultiError => each!(rows, |p, y| f64::from(likeliest(p) != y as usize)),
        Metric::IntervalAccuracy => {
            each!(values.zip(upper), |(p, &upper), y| f64::from(y <= p && p <= upper))
        }
        Metric::AftNll => {
            let (rows, mut logs) = (out.len(), vec![0.0; 3 * out.len()]);
            for (logs, times) in logs.chunks_mut(rows).zip([predictions, labels, upper]) {
                for (log, &time) in logs.iter_mut().zip(times) {
                    *log = log_time(time);
                }
            }
            let (margins, lower, upper) =
                (&logs[..rows], &logs[rows..][..rows], &logs[2 * rows..][..rows]);
            goal.aft.for_each(
                rows,
                inlined!(|row: usize| [lower[row] - margins[row], upper[row] - margins[row]]),
                inlined!(|row: usize, all: [f64; 3]| {
                    // The density of a time is that of its logarithm over the time.
                    let log = if lower[row] == upper[row] { lower[row] } else { 0.0 };
                    out[row] =
                        min(all[0] + log, max(-ln(MIN_LIKELIHOOD), log - ln(MIN_LIKELIHOOD) / 2.0));
                }),
            );
        }
        Metric::Auc
        | Metric::AucPr
        | Metric::CoxNll
        | Metric::Ndcg(_)
        | Metric::Map(_)
        | Metric::Precision(_) => {
            unreachable!("{metric} is not a mean over rows")
        }
    }
}

#[inline(always)]
fn surprise(probability: f64) -> f64 {
    -ln(max(probability, MIN_PROBABILITY))
}
