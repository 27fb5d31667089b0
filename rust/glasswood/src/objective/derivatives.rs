//! One tree's derivatives, packed in units that keep them near 1.

use std::ops::Range;

use fearless_simd::{f32x16, f64x8, prelude::*};
use rayon::prelude::*;

use super::{Aft, Goal, Objective, kernels};
use crate::data::blocks;
use crate::gradients::Packed;
use crate::math::{exp, ln, max, quick_exp, quick_ln};
use crate::peers::Peers;
use crate::simd::{SimdLevel, inlined, padded, vectorized};
use crate::sum::{Grid, Pair, power_of_two_below, to_single_precision};

/// Rows whose derivatives are computed at once.
const LANES: usize = 16;
const ROWS_PER_TASK: usize = 1 << 15;
/// A log link's margins count up to this far from the mean label's, which keeps float32 finite.
const MAX_LOG: f32 = 50.0;
/// The same for residuals, in their units.
const MAX_ERROR: f32 = 1e15;

/// One output's margins over some rows, with what its derivatives depend on.
#[derive(Clone, Copy, Default)]
pub(crate) struct Margins<'a> {
    pub output: usize,
    pub intercept: f64,
    /// The margins without the intercept.
    pub sums: &'a [f64],
    /// For survival times, the logarithms of the lower bounds.
    pub labels: &'a [f64],
    /// The logarithms of the upper bounds, or for classes the [`log_normalisers`]; else empty.
    pub extra: &'a [f64],
    /// The derivatives themselves, if they do not follow row by row; else empty.
    pub given: &'a [Pair],
    pub weights: Option<&'a [f64]>,
}

impl Margins<'_> {
    #[inline(always)]
    pub fn slice(self, rows: Range<usize>) -> Self {
        Margins {
            sums: &self.sums[rows.clone()],
            labels: &self.labels[rows.clone()],
            extra: self.extra.get(rows.clone()).unwrap_or_default(),
            given: self.given.get(rows.clone()).unwrap_or_default(),
            weights: self.weights.map(|weights| &weights[rows]),
            ..self
        }
    }

    fn parts(self) -> impl ParallelIterator<Item = Self> {
        let size =
            self.sums.len().div_ceil(rayon::current_num_threads()).clamp(4096, ROWS_PER_TASK);
        Vec::from_iter(blocks(0..self.sums.len(), size))
            .into_par_iter()
            .map(move |rows| self.slice(rows))
    }

    #[inline(always)]
    fn errors(&self) -> impl Iterator<Item = f64> {
        let intercept = self.intercept;
        self.sums.iter().zip(self.labels).map(move |(sum, label)| (sum - (label - intercept)).abs())
    }

    /// The largest of some sizes, one for each row, over the rows that have weight.
    #[inline(always)]
    fn largest(&self, sizes: impl Iterator<Item = f64>) -> f64 {
        // Sizes order as their bits do, and a maximum of integers vectorises.
        let sizes = sizes.map(|size| size.to_bits() as i64);
        let largest = match self.weights {
            None => sizes.fold(0, i64::max),
            Some(all) => {
                sizes.zip(all).map(|(size, w)| size * i64::from(*w > 0.0)).fold(0, i64::max)
            }
        };
        f64::from_bits(largest as u64)
    }

    fn largest_error(self, peers: &Peers, simd: SimdLevel) -> f64 {
        let in_part = |part: Margins| vectorized!(simd, _ => part.largest(part.errors()));
        peers.largest([self.parts().map(in_part).reduce(|| 0.0, max)])[0]
    }

    /// The [`Peers::typical_size`] of the residuals, found in parallel unless some are far beyond it.
    fn typical_error(self, total_weight: f64, peers: &Peers, simd: SimdLevel) -> f64 {
        let largest = self.largest_error(peers, simd);
        let grid = Grid::for_total(largest.sqrt() * total_weight);
        let in_part = |part: Margins| {
            let mut roots = vec![0.0; part.sums.len()];
            vectorized!(simd, _ => {
                roots.iter_mut().zip(part.errors()).for_each(|(root, error)| *root = error.sqrt());
                roots.iter_mut().zip(part.weights.unwrap_or_default()).for_each(|(root, w)| *root *= w);
                grid.sum(&roots)
            })
        };
        let mean = peers.add([self.parts().map(in_part).sum()])[0] / total_weight;
        let has_outliers = largest > 200.0 * mean * mean;
        let size = if has_outliers {
            peers.typical_size(self.errors().collect(), self.weights)
        } else {
            mean * mean
        };
        max(to_single_precision(size), 1e-200)
    }

    fn largest_given(self, simd: SimdLevel) -> Pair {
        let in_part = |part: Margins| {
            vectorized!(simd, _ => Pair {
                gradient: part.largest(part.given.iter().map(|pair| pair.gradient.abs())),
                hessian: part.largest(part.given.iter().map(|pair| pair.hessian)),
            })
        };
        self.parts().map(in_part).reduce(Pair::default, Pair::larger)
    }
}

#[derive(Clone, Copy)]
enum Kernel {
    SquaredError,
    SquaredLogError,
    PseudoHuber(f64),
    Quantile(f64),
    Poisson,
    Gamma,
    Tweedie(f64),
    Logistic,
    Hinge,
    Softmax,
    Aft(Aft),
    Given,
}

/// How to differentiate one output's loss at its present margins.
#[derive(Clone, Copy)]
pub(crate) struct Derivatives {
    kernel: Kernel,
    /// What the kernel's labels or residuals are divided by.
    scale: f64,
    /// What stored derivatives of 1 stand for.
    pub units: Pair,
    /// On the size of any row's derivatives, if known before they are computed.
    pub bounds: Option<Pair>,
}

impl Derivatives {
    /// `mean_label` is that of this output.
    pub fn new(
        goal: &Goal,
        at: Margins,
        [mean_label, total_weight]: [f64; 2],
        peers: &Peers,
        simd: SimdLevel,
    ) -> Self {
        let pair = |gradient, hessian| Pair { gradient, hessian };
        let within = |kernel, bounds: Pair, units| Derivatives {
            kernel,
            scale: 1.0,
            units,
            bounds: Some(bounds),
        };
        let scaled = |kernel, scale, units| Derivatives { kernel, scale, units, bounds: None };
        if !at.given.is_empty() {
            let bounds = at.largest_given(simd).merged(|own| peers.largest(own));
            let units =
                pair(power_of_two_below(bounds.gradient), power_of_two_below(bounds.hessian));
            return within(Kernel::Given, bounds, units);
        }
        let (ones, label_unit) = (
            pair(1.0, 1.0),
            power_of_two_below(if mean_label > 1e-150 { mean_label } else { 1.0 }),
        );
        let typical_error = || at.typical_error(total_weight, peers, simd);
        match goal.objective {
            Objective::SquaredError => {
                let largest = at.largest_error(peers, simd);
                within(
                    Kernel::SquaredError,
                    pair(largest, 1.0),
                    pair(power_of_two_below(largest), 1.0),
                )
            }
            Objective::SquaredLogError => {
                let unit = max(label_unit, 1.0);
                scaled(Kernel::SquaredLogError, unit, pair(1.0 / unit, 1.0 / (unit * unit)))
            }
            Objective::AbsoluteError => {
                let size = typical_error();
                Derivatives {
                    scale: size,
                    ..within(Kernel::PseudoHuber(1.0), pair(size * 1.01, 1.0), pair(size, 1.0))
                }
            }
            Objective::PseudoHuber => {
                // Far beyond the slope, hessians vanish beside `reg_lambda` and `min_child_weight`.
                // Scaling the loss up keeps them near 1.
                let (size, slope) = (typical_error(), goal.huber_slope);
                let (unit, factor) = (size.min(slope), max(size / slope, 1.0));
                scaled(
                    Kernel::PseudoHuber((slope / unit).min(1e15)),
                    unit,
                    pair(unit * factor, factor),
                )
            }
            Objective::Quantile => {
                let (size, alpha) =
                    (typical_error(), goal.quantiles[at.output % goal.quantiles.len()]);
                let bounds = pair(size * 1.01, 0.51 / f64::from(kernels::QUANTILE_WIDTH));
                Derivatives {
                    scale: size,
                    ..within(Kernel::Quantile(alpha), bounds, pair(size, 1.0))
                }
            }
            Objective::Poisson => scaled(
                Kernel::Poisson,
                label_unit,
                pair(label_unit, label_unit * exp(goal.poisson_step.min(50.0))),
            ),
            Objective::Gamma => scaled(Kernel::Gamma, label_unit, ones),
            Objective::Tweedie => {
                let unit = exp(ln(label_unit) * (2.0 - goal.tweedie_power));
                scaled(Kernel::Tweedie(goal.tweedie_power), label_unit, pair(unit, unit))
            }
            Objective::Logistic | Objective::LogisticRegression | Objective::LogitRaw => {
                within(Kernel::Logistic, pair(1.0, 0.25), ones)
            }
            Objective::Hinge => within(Kernel::Hinge, ones, ones),
            Objective::SoftProb | Objective::SoftMax => {
                within(Kernel::Softmax, pair(1.0, 0.5), ones)
            }
            Objective::Aft => within(Kernel::Aft(goal.aft), pair(15.0, 15.0), ones),
            Objective::RankNdcg | Objective::RankMap | Objective::RankPairwise | Objective::Cox => {
                unreachable!("their derivatives are given")
            }
        }
    }

    /// Writes each row's gradient and hessian.
    #[inline(always)]
    pub fn write<S: Simd>(&self, simd: S, at: Margins, out: &mut [Packed]) {
        let (per_scale, log_scale) = (1.0 / self.scale, ln(self.scale));
        let affine = inlined!(|values: &[f64], shift: f64, factor: f64| {
            let [low, high] = load(simd, values);
            ((low + shift) * factor).narrow((high + shift) * factor)
        });
        let error = inlined!(|start: usize, factor: f64| {
            let (sums, labels) = (load(simd, &at.sums[start..]), load(simd, &at.labels[start..]));
            let half =
                inlined!(|half: usize| (sums[half] - (labels[half] - at.intercept)) * factor);
            half(0).narrow(half(1))
        });
        let margin = inlined!(|start: usize| affine(&at.sums[start..], at.intercept, 1.0));
        let label = inlined!(|start: usize| affine(&at.labels[start..], 0.0, per_scale));
        let log = inlined!(|start: usize| affine(&at.sums[start..], at.intercept - log_scale, 1.0)
            .clamp(-MAX_LOG, MAX_LOG));
        let bounded_error =
            inlined!(|start: usize| error(start, per_scale).clamp(-MAX_ERROR, MAX_ERROR));
        macro_rules! each {
            (|$start:ident| $derivatives:expr) => {
                for ($start, out) in (0..).step_by(LANES).zip(out.chunks_mut(LANES)) {
                    let (gradient, hessian, ..): (f32x16<S>, f32x16<S>, _) = $derivatives;
                    store(gradient, hessian, out);
                }
            };
        }
        let [zero, one] = [f32x16::splat(simd, 0.0), f32x16::splat(simd, 1.0)];
        match self.kernel {
            Kernel::SquaredError => {
                each!(|start| (error(start, 1.0 / self.units.gradient), one, ()))
            }
            Kernel::PseudoHuber(delta) => {
                each!(|start| kernels::pseudo_huber(bounded_error(start), delta))
            }
            Kernel::Quantile(alpha) => {
                each!(|start| kernels::quantile(bounded_error(start), alpha))
            }
            Kernel::Poisson => each!(|start| kernels::poisson(log(start), label(start))),
            Kernel::Gamma => each!(|start| kernels::gamma(log(start), label(start))),
            Kernel::Tweedie(power) => {
                each!(|start| kernels::tweedie(log(start), label(start), power))
            }
            Kernel::Logistic => each!(|start| kernels::logistic(
                margin(start),
                affine(&at.labels[start..], 0.0, 1.0)
            )),
            Kernel::SquaredLogError => each!(|start| {
                let own = affine(&at.sums[start..], at.intercept + 1.0, per_scale);
                let own = own.clamp((1e-6 * per_scale).max(1e-15) as f32, MAX_ERROR);
                let (low, high) =
                    (own / affine(&at.labels[start..], 1.0, per_scale).max(1e-15)).split();
                let error = quick_ln(low).combine(quick_ln(high));
                // The true hessian turns negative where the prediction is far too high.
                (error / own, (-error + 1.0).max(0.1) / (own * own), ())
            }),
            Kernel::Hinge => each!(|start| {
                let side = label(start) * 2.0 - 1.0;
                let is_short = (side * margin(start)).simd_lt(1.0).select(one, zero);
                (-side * is_short, is_short, ())
            }),
            Kernel::Softmax => each!(|start| {
                let p = relative_odds(
                    load(simd, &at.sums[start..]),
                    at.intercept,
                    load(simd, &at.extra[start..]),
                );
                let is_own = affine(&at.labels[start..], 0.0, 1.0).simd_eq(at.output as f32);
                // Doubled as in XGBoost: all classes step at once, and would overshoot.
                (is_own.select(p - 1.0, p), p * (-p + 1.0) * 2.0, ())
            }),
            Kernel::Aft(aft) => {
                let rows = out.len();
                let (sums, lower, upper) =
                    (&at.sums[..rows], &at.labels[..rows], &at.extra[..rows]);
                aft.for_each(
                    rows,
                    inlined!(|row: usize| [
                        lower[row] - (sums[row] + at.intercept),
                        upper[row] - (sums[row] + at.intercept)
                    ]),
                    inlined!(|row: usize, all: [f64; 3]| out[row] = [all[1] as f32, all[2] as f32]),
                );
            }
            Kernel::Given => {
                let factors = [1.0 / self.units.gradient, 1.0 / self.units.hessian];
                for (out, pair) in out.iter_mut().zip(at.given) {
                    *out =
                        [(pair.gradient * factors[0]) as f32, (pair.hessian * factors[1]) as f32];
                }
            }
        }
    }
}

#[inline(always)]
fn store<S: Simd>(gradient: f32x16<S>, hessian: f32x16<S>, out: &mut [Packed]) {
    let (low, high) = gradient.interleave(hessian);
    let packed: [Packed; LANES] = bytemuck::cast([low.to_array(), high.to_array()]);
    match out.first_chunk_mut() {
        Some(whole) => *whole = packed,
        None => out.iter_mut().zip(packed).for_each(|(slot, pair)| *slot = pair),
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
