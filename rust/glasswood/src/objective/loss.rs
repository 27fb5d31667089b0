//! Losses row by row, in float32 lanes: their values, derivatives and units.

use std::fmt;
use std::str::FromStr;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x8, prelude::*};

use super::{Aft, Labels, kernels};
use crate::error::{Error, Result};
use crate::math::{exp, ln, quick_exp, quick_ln};
use crate::names::unknown_name;
use crate::simd::{Lanes, inlined};

/// What an EBM minimises. As text it has InterpretML's name; XGBoost's is understood too.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(into = "String")]
#[non_exhaustive]
pub enum Loss {
    /// `rmse`: the squared error.
    SquaredError,
    /// `log_loss`: cross-entropy, for labels that number two or more classes from 0.
    LogLoss,
    /// `poisson_deviance`: counts, with a log link.
    Poisson,
    /// `gamma_deviance`: positive amounts, with a log link.
    Gamma,
    /// `tweedie_deviance:variance_power=1.5`: amounts that are often zero, with a log link. The
    /// power lies between 1 and 2.
    Tweedie(f64),
    /// `pseudo_huber:delta=1`: like the squared error up to this size, then like the absolute.
    PseudoHuber(f64),
    /// `rmse_log`: the squared error, with a log link.
    SquaredErrorOfExp,
    /// `rmsle`: the squared error of ln(1 + label), in which the terms add up.
    SquaredLogError,
    /// `mae`: the absolute error; predicts the median.
    AbsoluteError,
    /// `quantile`: the pinball loss, with an output for each of `quantile_alpha`.
    Quantile,
    /// `cross_entropy`: labels that are shares from 0 to 1, with a logit link.
    CrossEntropy,
    /// `aft:distribution=normal,scale=1`: survival times that may be censored, with a log link.
    Aft(Aft),
}

const NAMES: [(&str, Loss); 12] = [
    ("rmse", Loss::SquaredError),
    ("log_loss", Loss::LogLoss),
    ("poisson_deviance", Loss::Poisson),
    ("gamma_deviance", Loss::Gamma),
    ("tweedie_deviance", Loss::Tweedie(1.5)),
    ("pseudo_huber", Loss::PseudoHuber(1.0)),
    ("rmse_log", Loss::SquaredErrorOfExp),
    ("rmsle", Loss::SquaredLogError),
    ("mae", Loss::AbsoluteError),
    ("quantile", Loss::Quantile),
    ("cross_entropy", Loss::CrossEntropy),
    ("aft", Loss::Aft(Aft { distribution: super::Distribution::Normal, scale: 1.0 })),
];

const XGBOOST_NAMES: [(&str, &str); 14] = [
    ("reg:squarederror", "rmse"),
    ("binary:logistic", "log_loss"),
    ("multi:softprob", "log_loss"),
    ("count:poisson", "poisson_deviance"),
    ("reg:gamma", "gamma_deviance"),
    ("reg:tweedie", "tweedie_deviance"),
    ("reg:pseudohubererror", "pseudo_huber"),
    ("binary:logitraw", "log_loss"),
    ("multi:softmax", "log_loss"),
    ("reg:squaredlogerror", "rmsle"),
    ("reg:absoluteerror", "mae"),
    ("reg:quantileerror", "quantile"),
    ("reg:logistic", "cross_entropy"),
    ("survival:aft", "aft"),
];

/// A log link's margins count up to this far from the mean label's, which keeps their powers finite.
pub(crate) const MAX_LOG: f32 = 25.0;

/// Gradients and hessians, of one row or summed over many. They fill a cache line.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Slopes {
    pub gradient: Lanes,
    pub hessian: Lanes,
}

impl Slopes {
    #[inline(always)]
    pub fn add<S: Simd>(&mut self, simd: S, other: &Slopes) {
        self.gradient.add(other.gradient.get(simd));
        self.hessian.add(other.hessian.get(simd));
    }
}

/// What 1 stands for once the labels are divided by some scale.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Units {
    pub margin: f64,
    pub hessian: f64,
}

impl Loss {
    pub(crate) fn has_log_link(self) -> bool {
        matches!(self, Loss::Poisson | Loss::Gamma | Loss::Tweedie(_) | Loss::SquaredErrorOfExp)
    }

    pub(crate) fn has_logit_link(self) -> bool {
        matches!(self, Loss::LogLoss | Loss::CrossEntropy)
    }

    pub(crate) fn labels(self, outputs: usize) -> Labels {
        match self {
            Loss::LogLoss if outputs > 1 => Labels::Classes(outputs),
            Loss::LogLoss | Loss::CrossEntropy => Labels::Shares,
            Loss::Poisson | Loss::Tweedie(_) => Labels::NotNegative,
            Loss::Gamma => Labels::Positive,
            Loss::SquaredLogError => Labels::AboveMinusOne,
            Loss::Aft(_) => Labels::Times,
            _ => Labels::Any,
        }
    }

    /// The same loss for labels that are divided by `scale`, and its units.
    pub(crate) fn rescaled(self, scale: f64) -> (Loss, Units) {
        let (loss, margin, hessian) = match self {
            Loss::SquaredError | Loss::SquaredLogError => (Loss::SquaredError, scale, 1.0),
            Loss::AbsoluteError | Loss::Quantile => (self, scale, 1.0),
            Loss::PseudoHuber(delta) => {
                (Loss::PseudoHuber((delta / scale).clamp(1e-15, 1e15)), scale, 1.0)
            }
            Loss::LogLoss | Loss::CrossEntropy | Loss::Gamma | Loss::Aft(_) => (self, 1.0, 1.0),
            Loss::Poisson => (self, 1.0, scale),
            Loss::Tweedie(power) => (self, 1.0, exp(ln(scale) * (2.0 - power))),
            Loss::SquaredErrorOfExp => (self, 1.0, scale * scale),
        };
        (loss, Units { margin, hessian })
    }

    /// Writes the weighted derivatives for each of `margins`, which has one per output, and returns
    /// the unweighted deviance: twice the loss above its least, or for a likelihood or a quantile
    /// the loss itself. `label` gives each output's label, or a time's two bounds as logarithms.
    #[inline(always)]
    pub(crate) fn evaluate<S: Simd>(
        self,
        margins: &[Lanes],
        (label, quantiles): (impl Fn(usize) -> f32x8<S>, &[f64]),
        weight: f32x8<S>,
        out: &mut [Slopes],
    ) -> f32x8<S> {
        let (simd, outputs) = (weight.token(), margins.len());
        let weighted = inlined!(|(gradient, hessian, deviance): (f32x8<S>, f32x8<S>, f32x8<S>),
                                 out: &mut Slopes| {
            *out =
                Slopes { gradient: (gradient * weight).into(), hessian: (hessian * weight).into() };
            deviance
        });
        match self {
            Loss::LogLoss if outputs > 1 => softmax(margins, label(0), weight, out),
            Loss::Aft(aft) => {
                let margin = margins[0].get(simd);
                weighted(survival(aft, [label(0) - margin, label(1) - margin]), &mut out[0])
            }
            _ if outputs == 1 => {
                weighted(self.of_one(margins[0].get(simd), label(0), (quantiles, 0)), &mut out[0])
            }
            _ => {
                let mut total = f32x8::splat(simd, 0.0);
                for (at, (margin, out)) in margins.iter().zip(out).enumerate() {
                    total +=
                        weighted(self.of_one(margin.get(simd), label(at), (quantiles, at)), out);
                }
                total / outputs as f32
            }
        }
    }

    #[inline(always)]
    fn of_one<S: Simd>(
        self,
        margin: f32x8<S>,
        label: f32x8<S>,
        (quantiles, output): (&[f64], usize),
    ) -> (f32x8<S>, f32x8<S>, f32x8<S>) {
        let (error, log) = (margin - label, margin.clamp(-MAX_LOG, MAX_LOG));
        macro_rules! with {
            ($kernel:expr, |$by_product:ident| $deviance:expr) => {{
                let (gradient, hessian, $by_product) = $kernel;
                (gradient, hessian, $deviance)
            }};
        }
        match self {
            Loss::LogLoss | Loss::CrossEntropy => {
                with!(kernels::logistic(margin, label), |likelier| {
                    margin.max(0.0) - margin * label - quick_ln(likelier)
                })
            }
            Loss::SquaredError => (error, f32x8::splat(label.token(), 1.0), error * error),
            Loss::Quantile => kernels::quantile(error, quantiles[output % quantiles.len()]),
            Loss::AbsoluteError => with!(kernels::quantile(error, 0.5), |half| half * 2.0),
            Loss::PseudoHuber(delta) => {
                with!(kernels::pseudo_huber(error, delta), |root| error * error * 2.0
                    / (root + 1.0))
            }
            Loss::Poisson => with!(kernels::poisson(log, label), |mean| {
                (label * (quick_ln(label) - log - 1.0) + mean) * 2.0
            }),
            Loss::Gamma => {
                with!(kernels::gamma(log, label), |ratio| (ratio - quick_ln(ratio) - 1.0) * 2.0)
            }
            Loss::Tweedie(power) => with!(kernels::tweedie(log, label, power), |loss| {
                let (up, down) = ((2.0 - power) as f32, (power - 1.0) as f32);
                (loss - label * quick_exp(quick_ln(label) * -down) / (up * down)) * 2.0
            }),
            Loss::SquaredErrorOfExp => {
                // Gauss–Newton, since the true hessian can be negative.
                let mean = quick_exp(log);
                ((mean - label) * mean, mean * mean, (mean - label) * (mean - label))
            }
            Loss::SquaredLogError | Loss::Aft(_) => {
                unreachable!("callers take these")
            }
        }
    }
}

#[inline(always)]
fn survival<S: Simd>(aft: Aft, bounds: [f32x8<S>; 2]) -> (f32x8<S>, f32x8<S>, f32x8<S>) {
    let (simd, lower, upper) = (bounds[0].token(), bounds[0].to_array(), bounds[1].to_array());
    let mut all = [Lanes::default(); 3];
    aft.for_each(
        Lanes::COUNT,
        inlined!(|lane: usize| [f64::from(lower[lane]), f64::from(upper[lane])]),
        inlined!(|lane: usize, values: [f64; 3]| for at in 0..3 {
            all[at].0[lane] = values[at] as f32;
        }),
    );
    // A narrow density can pass 1, but progress is measured as a share of a positive loss.
    (all[1].get(simd), all[2].get(simd), all[0].get(simd) - ln(aft.scale.min(1.0)) as f32)
}

#[inline(always)]
fn softmax<S: Simd>(
    margins: &[Lanes],
    label: f32x8<S>,
    weight: f32x8<S>,
    out: &mut [Slopes],
) -> f32x8<S> {
    // Smaller odds would only make subnormal numbers, which are slow.
    const MIN_LOG: f32 = -40.0;
    let simd = label.token();
    let mut largest = margins[0].get(simd);
    for margin in margins {
        largest = largest.max(margin.get(simd));
    }
    let (mut total, mut own) = (f32x8::splat(simd, 0.0), largest);
    for (class, (margin, out)) in margins.iter().zip(&mut *out).enumerate() {
        let odds = quick_exp((margin.get(simd) - largest).max(MIN_LOG));
        own = label.simd_eq(class as f32).select(margin.get(simd), own);
        out.gradient.set(odds);
        total += odds;
    }
    // All classes step at once and would overshoot, so each takes (K − 1) / K of its step.
    let (share, damped) = (total.recip(), weight * (out.len() as f32 / (out.len() - 1) as f32));
    for (class, out) in out.iter_mut().enumerate() {
        let p = out.gradient.get(simd) * share;
        out.gradient.set(label.simd_eq(class as f32).select(p - 1.0, p) * weight);
        out.hessian.set(p * (-p + 1.0).max(0.0) * damped);
    }
    quick_ln(total) + (largest - own)
}

impl fmt::Display for Loss {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Loss::Tweedie(power) => write!(formatter, "tweedie_deviance:variance_power={power}"),
            Loss::PseudoHuber(delta) => write!(formatter, "pseudo_huber:delta={delta}"),
            Loss::Aft(Aft { distribution, scale }) => {
                write!(formatter, "aft:distribution={distribution},scale={scale}")
            }
            _ => formatter
                .write_str(NAMES.iter().find(|named| named.1 == *self).map_or("", |named| named.0)),
        }
    }
}

impl From<Loss> for String {
    fn from(loss: Loss) -> String {
        loss.to_string()
    }
}

impl FromStr for Loss {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = XGBOOST_NAMES.iter().find(|names| names.0 == text).map_or(text, |names| names.1);
        if text.starts_with("rank:") || text == "survival:cox" {
            return Err(Error::Parameter(format!(
                "{text} is not a sum over rows, as an EBM needs; use boosted trees"
            )));
        }
        let (name, settings) = text.split_once(':').unwrap_or((text, ""));
        let named = NAMES.iter().find(|named| named.0 == name.trim());
        let mut loss = named.ok_or_else(|| unknown_name(text, &NAMES.map(|named| named.0)))?.1;
        for setting in settings.split_terminator([',', ';']) {
            let (key, value) = setting.split_once('=').unwrap_or_default();
            match (&mut loss, key.trim(), value.trim().parse(), value.trim().parse()) {
                (Loss::Tweedie(own), "variance_power", Ok(number), _)
                | (Loss::PseudoHuber(own), "delta", Ok(number), _)
                | (Loss::Aft(Aft { scale: own, .. }), "scale", Ok(number), _) => *own = number,
                (Loss::Aft(aft), "distribution", _, Ok(named)) => aft.distribution = named,
                _ => {
                    return Err(Error::Parameter(format!(
                        "{text:?} is not of the form {:?}",
                        loss.to_string()
                    )));
                }
            }
        }
        Ok(loss)
    }
}
