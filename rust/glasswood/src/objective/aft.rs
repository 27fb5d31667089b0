//! Accelerated failure time: ln(time) = margin + scale · noise, with the time known between bounds.
//!
//! The chance of an interval is taken from the nearer tail, as the density at one bound times a
//! ratio, so it keeps its digits where a difference of two probabilities would be zero.

use std::f64::consts::PI;
use std::hint::select_unpredictable as select;

use crate::math::{exp, ln, max, min};
use crate::names::named_enum;

named_enum! {
    /// The noise on the logarithm of a survival time.
    pub enum Distribution {
        /// log-normal times.
        Normal = "normal",
        /// log-logistic times.
        Logistic = "logistic",
        /// Weibull times.
        Extreme = "extreme",
    }
}

/// The noise of an accelerated failure time model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Aft {
    /// Its shape.
    pub distribution: Distribution,
    /// The factor on it.
    pub scale: f64,
}

impl Default for Aft {
    fn default() -> Self {
        Aft { distribution: Distribution::Normal, scale: 1.0 }
    }
}

/// Standardised bounds count up to this far out.
const MAX_Z: f64 = 30.0;
/// A narrower interval is an observed time.
const MIN_WIDTH: f64 = 1e-5;
/// XGBoost's limit on both derivatives.
const MAX_SLOPE: f64 = 15.0;

/// The normal tail over the density at z ≥ 0: a fit in t = 4 / (4 + z), within 1e-11.
#[inline(always)]
fn mills_ratio(z: f64) -> f64 {
    const TERMS: [f64; 15] = [
        0.47330476582926884,
        0.3809427276529002,
        0.2426023883806054,
        0.11688524314122489,
        0.03784794869344792,
        0.0047250799957623294,
        -0.0021806444130377796,
        -0.0010217590930455675,
        8.384337003965096e-5,
        0.0001441311782986414,
        -1.7454772133031e-6,
        -2.0733350871633414e-5,
        9.062733386967529e-7,
        2.3886708866311257e-6,
        -4.0352830745720124e-7,
    ];
    let t = 4.0 / (4.0 + z);
    let (u, [mut even, mut odd]) = (2.0 * t - 1.0, [TERMS[14], 0.0]);
    for at in (0..7).rev() {
        (even, odd) = (even * (u * u) + TERMS[2 * at], odd * (u * u) + TERMS[2 * at + 1]);
    }
    t * (even + u * odd)
}

/// A distribution at one point.
struct Point {
    log_density: f64,
    /// The first and second derivative of minus that.
    slope: f64,
    curvature: f64,
    /// The tail beyond the point, over the density.
    tail: f64,
}

impl Distribution {
    #[inline(always)]
    fn at(self, z: f64, is_upper_tail: bool) -> Point {
        let outward = select(is_upper_tail, z, -z);
        match self {
            Distribution::Normal => {
                let (log_density, ratio) = (-0.5 * (z * z + ln(2.0 * PI)), mills_ratio(z.abs()));
                let tail = select(outward >= 0.0, ratio, exp(-log_density) - ratio);
                Point { log_density, slope: z, curvature: 1.0, tail }
            }
            Distribution::Logistic => {
                let tail = 1.0 + exp(-outward);
                let (log_density, inner) = (-outward - 2.0 * ln(tail), 1.0 / tail);
                let slope = select(is_upper_tail, 2.0 * inner - 1.0, 1.0 - 2.0 * inner);
                Point { log_density, slope, curvature: 2.0 * inner * inner * (tail - 1.0), tail }
            }
            Distribution::Extreme => {
                let w = exp(z);
                let lower =
                    select(w < 1e-4, 1.0 + w * (0.5 + w / 6.0), (exp(min(w, 300.0)) - 1.0) / w);
                let tail = select(is_upper_tail, 1.0 / w, lower);
                Point { log_density: z - w, slope: w - 1.0, curvature: w, tail }
            }
        }
    }
}

/// A bound's logarithm, with 0 and infinity as far out as any margin could be.
#[inline(always)]
pub(crate) fn log_time(time: f64) -> f64 {
    select(time < 1e-300, -1e30, select(time > 1e300, 1e30, ln(time)))
}

impl Aft {
    /// Calls `visit` with each row's position and its loss, gradient and hessian. `row` gives the
    /// logarithms of its bounds, less its margin. An observed time's loss is that of its logarithm.
    #[inline(always)]
    pub(crate) fn for_each(
        self,
        rows: usize,
        row: impl Fn(usize) -> [f64; 2],
        mut visit: impl FnMut(usize, [f64; 3]),
    ) {
        // A loop of its own for each distribution, so that it has no branch and vectorises.
        macro_rules! with_each {
            ($($name:ident)+) => {
                match self.distribution {
                    $(Distribution::$name => for at in 0..rows {
                        visit(at, evaluate(Distribution::$name, self.scale, row(at)));
                    })+
                }
            };
        }
        with_each!(Normal Logistic Extreme)
    }
}

#[inline(always)]
fn evaluate(distribution: Distribution, scale: f64, [lower, upper]: [f64; 2]) -> [f64; 3] {
    let per_scale = 1.0 / scale;
    let (lower, upper) = (lower * per_scale, upper * per_scale);
    let is_upper_tail = lower + upper > 0.0;
    let highest = select(is_upper_tail || distribution != Distribution::Extreme, MAX_Z, 5.0);
    let (near, far) = (select(is_upper_tail, lower, upper), select(is_upper_tail, upper, lower));
    // Both bounds move together, so that a far interval keeps its width.
    let clamped = max(min(near, highest), -MAX_Z);
    let shift = select((clamped < near) == is_upper_tail, clamped - near, 0.0);
    let (width, far) = (upper - lower, far + shift);
    let is_open = far.abs() > 2.0 * MAX_Z;
    let near = distribution.at(clamped, is_upper_tail);
    let far = distribution.at(max(min(far, 2.0 * MAX_Z), -2.0 * MAX_Z), is_upper_tail);
    let density = select(is_open, 0.0, exp(max(far.log_density - near.log_density, -200.0)));
    let chance = max(near.tail - density * far.tail, 1e-300);
    let inward = select(is_upper_tail, -1.0, 1.0) / chance;
    let gradient = (1.0 - density) * inward;
    let hessian = gradient * gradient + (near.slope - density * far.slope) * inward;
    let is_point = width < MIN_WIDTH;
    let extent = select(is_point, select(width > 1e-300, width, per_scale), chance);
    [
        -near.log_density - ln(extent),
        max(min(select(is_point, -near.slope, gradient) * per_scale, MAX_SLOPE), -MAX_SLOPE),
        max(
            min(select(is_point, near.curvature, hessian) * (per_scale * per_scale), MAX_SLOPE),
            1e-16,
        ),
    ]
}
