//! Losses: their labels, intercepts, derivatives and output transforms.

mod loss;

use std::ops::Range;

use fearless_simd::{f32x16, f64x8, prelude::*};

pub use loss::Loss;
pub(crate) use loss::{MAX_LOG, Slopes, Units};

use crate::error::Result;
use crate::gradients::Packed;
use crate::math::{ln, max, quick_exp};
use crate::names::named_enum;
use crate::simd::{inlined, padded};
use crate::sum::{Pair, order_free_sum, weighted_mean};
use crate::transform::Transform;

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

/// Rows whose derivatives are computed at once.
const LANES: usize = 16;
/// Keeps the intercept finite when a class has no rows.
const MIN_FREQUENCY: f64 = 1e-9;

impl Objective {
    pub(crate) fn is_multiclass(self) -> bool {
        matches!(self, Objective::SoftProb | Objective::SoftMax)
    }

    pub(crate) fn check_labels(self, labels: &[f64], outputs: usize) -> Result<()> {
        match self {
            Objective::SquaredError => Loss::SquaredError,
            Objective::Logistic | Objective::SoftProb | Objective::SoftMax => Loss::LogLoss,
        }
        .check_labels(labels, outputs, self)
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

    /// For the others, such bounds at these margins, over the rows that have weight.
    #[inline(always)]
    pub(crate) fn bounds(self, at: Margins, weights: Option<&[f64]>) -> Pair {
        debug_assert_eq!(self, Objective::SquaredError);
        // Sizes order as their bits do, and a maximum of integers vectorises.
        let rows = at.sums.iter().zip(at.labels);
        let sizes = rows.map(|(sum, label)| (sum - (label - at.intercept)).abs().to_bits() as i64);
        let largest = match weights {
            None => sizes.fold(0, i64::max),
            Some(all) => {
                sizes.zip(all).map(|(size, w)| size * i64::from(*w > 0.0)).fold(0, i64::max)
            }
        };
        Pair { gradient: f64::from_bits(largest as u64), hessian: 1.0 }
    }

    /// Writes each row's first and second derivative of the loss, the first in `gradient_unit`s.
    #[inline(always)]
    pub(crate) fn derivatives<S: Simd>(
        self,
        simd: S,
        at: Margins,
        gradient_unit: f64,
        out: &mut [Packed],
    ) {
        let per_unit = 1.0 / gradient_unit;
        for (start, out) in (0..).step_by(LANES).zip(out.chunks_mut(LANES)) {
            let (sums, labels) = (load(simd, &at.sums[start..]), load(simd, &at.labels[start..]));
            let (gradient, hessian) = match self {
                Objective::SquaredError => {
                    let residual = inlined!(|half: usize| (sums[half]
                        - (labels[half] - at.intercept))
                        * per_unit);
                    (residual(0).narrow(residual(1)), f32x16::splat(simd, 1.0))
                }
                Objective::Logistic => {
                    let margins = (sums[0] + at.intercept).narrow(sums[1] + at.intercept);
                    let (gradient, hessian, _) =
                        loss::logistic(margins, labels[0].narrow(labels[1]));
                    (gradient * per_unit as f32, hessian)
                }
                Objective::SoftProb | Objective::SoftMax => {
                    let p = relative_odds(sums, at.intercept, load(simd, &at.normalisers[start..]));
                    let is_own = labels[0].narrow(labels[1]).simd_eq(at.output as f32);
                    // Doubled as in XGBoost: all classes step at once, and would overshoot.
                    (is_own.select(p - 1.0, p) * per_unit as f32, p * (-p + 1.0) * 2.0)
                }
            };
            let (low, high) = gradient.interleave(hessian);
            let packed: [Packed; LANES] = bytemuck::cast([low.to_array(), high.to_array()]);
            match out.first_chunk_mut() {
                Some(whole) => *whole = packed,
                None => out.iter_mut().zip(packed).for_each(|(slot, pair)| *slot = pair),
            }
        }
    }

    pub(crate) fn transform(self) -> Transform {
        match self {
            Objective::SquaredError => Transform::Identity,
            Objective::Logistic => Transform::Sigmoid(1.0),
            Objective::SoftProb => Transform::Softmax,
            Objective::SoftMax => Transform::Argmax,
        }
    }
}

/// Writes ln Σ exp(margin) over the classes for the rows from `start` on. With it, each class's
/// derivatives need only that class's margins.
#[inline(always)]
pub(crate) fn log_normalisers<S: Simd>(
    simd: S,
    sums: &[&[f64]],
    intercepts: &[f64],
    start: usize,
    out: &mut [f64],
) {
    out.fill(f64::NEG_INFINITY);
    for (sums, intercept) in sums.iter().zip(intercepts) {
        for (largest, sum) in out.iter_mut().zip(&sums[start..]) {
            *largest = max(*largest, sum + intercept);
        }
    }
    let mut totals = vec![[f64x8::splat(simd, 0.0); 2]; out.len().div_ceil(LANES)];
    for (sums, &intercept) in sums.iter().zip(intercepts) {
        for (at, total) in (0..).step_by(LANES).zip(&mut totals) {
            let odds =
                relative_odds(load(simd, &sums[start + at..]), intercept, load(simd, &out[at..]))
                    .widen();
            *total = [total[0] + odds.0, total[1] + odds.1];
        }
    }
    for (out, totals) in out.chunks_mut(LANES / 2).zip(totals.as_flattened()) {
        for (largest, &total) in out.iter_mut().zip(totals.as_slice()) {
            *largest += ln(total);
        }
    }
}

/// exp(sums + intercept − reference)
#[inline(always)]
fn relative_odds<S: Simd>(
    sums: [f64x8<S>; 2],
    intercept: f64,
    reference: [f64x8<S>; 2],
) -> f32x16<S> {
    let (low, high) = (sums[0] + intercept - reference[0], sums[1] + intercept - reference[1]);
    quick_exp(low.narrow(high))
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f64]) -> [f64x8<S>; 2] {
    let filled_up: [f64; LANES];
    let values = match values.first_chunk() {
        Some(whole) => whole,
        None => {
            filled_up = padded(values);
            &filled_up
        }
    };
    [f64x8::from_slice(simd, &values[..8]), f64x8::from_slice(simd, &values[8..])]
}
