//! Losses row by row, in float32 lanes: their values, derivatives and units.

use std::fmt;
use std::str::FromStr;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x8, prelude::*};

use crate::error::{Error, Result, ensure};
use crate::math::{exp, ln, quick_exp, quick_exp_ratio, quick_ln};
use crate::names::unknown_name;
use crate::simd::Lanes;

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
}

const NAMES: [(&str, Loss); 7] = [
    ("rmse", Loss::SquaredError),
    ("log_loss", Loss::LogLoss),
    ("poisson_deviance", Loss::Poisson),
    ("gamma_deviance", Loss::Gamma),
    ("tweedie_deviance", Loss::Tweedie(1.5)),
    ("pseudo_huber", Loss::PseudoHuber(1.0)),
    ("rmse_log", Loss::SquaredErrorOfExp),
];

const XGBOOST_NAMES: [(&str, &str); 7] = [
    ("reg:squarederror", "rmse"),
    ("binary:logistic", "log_loss"),
    ("multi:softprob", "log_loss"),
    ("count:poisson", "poisson_deviance"),
    ("reg:gamma", "gamma_deviance"),
    ("reg:tweedie", "tweedie_deviance"),
    ("reg:pseudohubererror", "pseudo_huber"),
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

    /// `name` is how the user knows this loss.
    pub(crate) fn check_labels(
        self,
        labels: &[f64],
        outputs: usize,
        name: impl fmt::Display,
    ) -> Result<()> {
        let first_outside =
            |is_valid: &dyn Fn(f64) -> bool| labels.iter().position(|&y| !is_valid(y));
        let (bad_row, expected) = match self {
            Loss::SquaredError | Loss::PseudoHuber(_) | Loss::SquaredErrorOfExp => return Ok(()),
            Loss::LogLoss if outputs == 1 => (
                first_outside(&|y| (0.0..=1.0).contains(&y)),
                "labels from 0 to 1; encode them".to_owned(),
            ),
            Loss::LogLoss => (
                first_outside(&|y| y as usize as f64 == y && (y as usize) < outputs),
                format!("whole labels from 0 to num_class - 1 = {}; encode them", outputs - 1),
            ),
            Loss::Poisson | Loss::Tweedie(_) => {
                (first_outside(&|y| y >= 0.0), "labels of at least 0; drop the row".to_owned())
            }
            Loss::Gamma => (first_outside(&|y| y > 0.0), "labels above 0; drop the row".to_owned()),
        };
        bad_row.map_or(Ok(()), |row| {
            Err(Error::Data(format!(
                "the label in row {row} is {:?}, but {name} needs {expected} or choose another objective",
                labels[row]
            )))
        })
    }

    /// The same loss for labels that are divided by `scale`, and its units.
    pub(crate) fn rescaled(self, scale: f64) -> (Loss, Units) {
        let (loss, margin, hessian) = match self {
            Loss::SquaredError => (self, scale, 1.0),
            Loss::PseudoHuber(delta) => {
                (Loss::PseudoHuber((delta / scale).clamp(1e-15, 1e15)), scale, 1.0)
            }
            Loss::LogLoss | Loss::Gamma => (self, 1.0, 1.0),
            Loss::Poisson => (self, 1.0, scale),
            Loss::Tweedie(power) => (self, 1.0, exp(ln(scale) * (2.0 - power))),
            Loss::SquaredErrorOfExp => (self, 1.0, scale * scale),
        };
        (loss, Units { margin, hessian })
    }

    /// Writes the weighted derivatives for each of `margins`, which has one per output, and returns
    /// the unweighted deviance: the log loss, or for the others twice the loss above its least.
    #[inline(always)]
    pub(crate) fn evaluate<S: Simd>(
        self,
        margins: &[Lanes],
        label: f32x8<S>,
        weight: f32x8<S>,
        out: &mut [Slopes],
    ) -> f32x8<S> {
        let margin = margins[0].get(label.token());
        let (one, log) = (f32x8::splat(label.token(), 1.0), margin.clamp(-MAX_LOG, MAX_LOG));
        let (gradient, hessian, deviance) = match self {
            Loss::LogLoss if margins.len() > 1 => return softmax(margins, label, weight, out),
            Loss::LogLoss => {
                let (gradient, hessian, likelier) = logistic(margin, label);
                (gradient, hessian, margin.max(0.0) - margin * label - quick_ln(likelier))
            }
            Loss::SquaredError => (margin - label, one, (margin - label) * (margin - label)),
            Loss::PseudoHuber(delta) => {
                let (error, relative) = (margin - label, (margin - label) / delta as f32);
                let root = (relative * relative + 1.0).sqrt().min(relative.abs() + 1.0);
                // The true hessian, 1 / root³, would overshoot far from the label. This bounds it.
                (error / root, one / root, error * error * 2.0 / (root + 1.0))
            }
            Loss::Poisson => {
                let mean = quick_exp(log);
                (mean - label, mean, (label * (quick_ln(label) - log - 1.0) + mean) * 2.0)
            }
            Loss::Gamma => {
                let ratio = label * quick_exp(-log);
                (one - ratio, ratio, (ratio - quick_ln(ratio) - 1.0) * 2.0)
            }
            Loss::Tweedie(power) => {
                let (up, down) = ((2.0 - power) as f32, (power - 1.0) as f32);
                let (rising, falling) = (quick_exp(log * up), label * quick_exp(log * -down));
                let least = label * quick_exp(quick_ln(label) * -down) / (up * down);
                (
                    rising - falling,
                    rising * up + falling * down,
                    (rising / up + falling / down - least) * 2.0,
                )
            }
            Loss::SquaredErrorOfExp => {
                // Gauss–Newton, since the true hessian can be negative.
                let mean = quick_exp(log);
                ((mean - label) * mean, mean * mean, (mean - label) * (mean - label))
            }
        };
        out[0] =
            Slopes { gradient: (gradient * weight).into(), hessian: (hessian * weight).into() };
        deviance
    }
}

/// The gradient, the hessian and the larger of the two probabilities.
#[inline(always)]
pub(super) fn logistic<S: Simd, V: SimdFloat<S, Element = f32>>(margin: V, label: V) -> (V, V, V) {
    let (yes, no) = quick_exp_ratio(margin);
    // 1 − p would lose its digits where p is near 1, so q has its own quotient.
    let share = (yes + no).recip();
    let (p, q) = (yes * share, no * share);
    (p * (-label + 1.0) - q * label, p * q, p.max(q))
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
        let (name, setting) = text.split_once(':').unwrap_or((text, ""));
        let named = NAMES.iter().find(|named| named.0 == name.trim());
        let loss = named.ok_or_else(|| unknown_name(text, &NAMES.map(|named| named.0)))?.1;
        let parsed = setting.split_once('=').map(|(key, value)| (key.trim(), value.trim().parse()));
        Ok(match (loss, parsed) {
            (Loss::Tweedie(_), Some(("variance_power", Ok(power)))) => Loss::Tweedie(power),
            (Loss::PseudoHuber(_), Some(("delta", Ok(delta)))) => Loss::PseudoHuber(delta),
            _ => {
                ensure!(
                    setting.is_empty(),
                    Parameter,
                    "{text:?} is not of the form {:?}",
                    loss.to_string()
                );
                loss
            }
        })
    }
}
