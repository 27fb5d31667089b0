//! Each loss's derivatives in float32 lanes, for trees and EBMs alike. Callers keep the inputs near 1.
//!
//! Each returns the gradient, the hessian, and a by-product from which the loss follows.

use fearless_simd::prelude::*;

use crate::math::{quick_exp, quick_exp_ratio};

pub(super) trait Floats<S: Simd>: SimdFloat<S, Element = f32> {}
impl<S: Simd, V: SimdFloat<S, Element = f32>> Floats<S> for V {}

/// The smoothed quantile loss bends within about this share of a typical residual.
pub(super) const QUANTILE_WIDTH: f32 = 0.04;

/// With the larger of the two probabilities.
#[inline(always)]
pub(super) fn logistic<S: Simd, V: Floats<S>>(margin: V, label: V) -> (V, V, V) {
    let (yes, no) = quick_exp_ratio(margin);
    // 1 − p would lose its digits where p is near 1, so q has its own quotient.
    let share = (yes + no).recip();
    let (p, q) = (yes * share, no * share);
    (p * (-label + 1.0) - q * label, p * q, p.max(q))
}

/// With the mean.
#[inline(always)]
pub(super) fn poisson<S: Simd, V: Floats<S>>(margin: V, label: V) -> (V, V, V) {
    let mean = quick_exp(margin);
    (mean - label, mean, mean)
}

/// With the label over the mean.
#[inline(always)]
pub(super) fn gamma<S: Simd, V: Floats<S>>(margin: V, label: V) -> (V, V, V) {
    let ratio = label * quick_exp(-margin);
    (-ratio + 1.0, ratio, ratio)
}

/// With the loss.
#[inline(always)]
pub(super) fn tweedie<S: Simd, V: Floats<S>>(margin: V, label: V, power: f64) -> (V, V, V) {
    let (up, down) = ((2.0 - power) as f32, (power - 1.0) as f32);
    let (rising, falling) = (quick_exp(margin * up), label * quick_exp(margin * -down));
    (rising - falling, rising * up + falling * down, rising / up + falling / down)
}

/// With √(1 + (error / delta)²). The true hessian, one over its cube, would overshoot far from the
/// label; this is that of the parabola which touches the loss from above.
#[inline(always)]
pub(super) fn pseudo_huber<S: Simd, V: Floats<S>>(error: V, delta: f64) -> (V, V, V) {
    let relative = error / delta as f32;
    let root = (relative * relative + 1.0).sqrt().min(relative.abs() + 1.0);
    (error / root, root.recip(), root)
}

/// The pinball loss with its corner rounded by ln cosh, and again a parabola's hessian. With the
/// plain pinball loss.
#[inline(always)]
pub(super) fn quantile<S: Simd, V: Floats<S>>(error: V, alpha: f64) -> (V, V, V) {
    let (alpha, x) = (alpha as f32, error * (1.0 / QUANTILE_WIDTH));
    // tanh(x) / x is 1 within 4e-5 below this, where the quotient would lose more.
    let size = x.abs().max(0.01);
    let (up, down) = quick_exp_ratio(size.min(15.0) * 2.0);
    let flatness = (up - down) / ((up + down) * size);
    (
        flatness * x * 0.5 + (0.5 - alpha),
        flatness.max(3e-4) * (0.5 / QUANTILE_WIDTH),
        (error * (1.0 - alpha)).max(error * -alpha),
    )
}
