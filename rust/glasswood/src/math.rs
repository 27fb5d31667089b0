//! Float functions from plain arithmetic, without branches or fused operations: they vectorise,
//! and they round alike on every platform, which the system's `exp` and `ln` do not.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::{f32x8, prelude::*};

/// Adding this pushes a float's fraction off the end, leaving the integer in the low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
/// ln 2 in two parts; the first is short enough that its multiples are exact.
const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;

/// The larger value, as one instruction; `f64::max` spends several more on NaN.
#[inline(always)]
pub(crate) fn max(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline(always)]
pub(crate) fn min(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

/// An integer that sorts as the float does, and is the same for both zeros.
#[inline(always)]
pub(crate) fn sort_key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

pub(crate) fn from_sort_key(key: u64) -> f64 {
    f64::from_bits(key ^ ((!key as i64 >> 63) as u64 | 1 << 63))
}

/// eˣ as a numerator and a denominator, so that callers that divide anyway do so once.
/// `x` is clamped to ±700.
#[inline(always)]
fn exp_ratio(x: f64) -> (f64, f64) {
    let x = min(700.0, max(-700.0, x));
    let shifted = x * LOG2_E + ROUNDER;
    let exponent = shifted - ROUNDER;
    let r = (x - exponent * LN_2_HIGH) - exponent * LN_2_LOW;
    // The (5, 5) Padé approximant, within 1e-15 for |r| ≤ ln(2) / 2.
    let square = r * r;
    let even = 1008.0 + square * (112.0 + square);
    let odd = r * (504.0 + square * (14.0 + square * (1.0 / 30.0)));
    let scale = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    ((even + odd) * scale, even - odd)
}

#[inline(always)]
pub(crate) fn exp(x: f64) -> f64 {
    let (numerator, denominator) = exp_ratio(x);
    numerator / denominator
}

#[inline(always)]
pub(crate) fn sigmoid(x: f64) -> f64 {
    let (numerator, denominator) = exp_ratio(x);
    numerator / (numerator + denominator)
}

/// [`exp_ratio`] in float32, for derivatives: twice the lanes and half the steps. `x` is clamped
/// to ±80.
#[inline(always)]
pub(crate) fn quick_exp_ratio<S: Simd, V: SimdFloat<S, Element = f32>>(x: V) -> (V, V) {
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (LN_2 - 355.0 / 512.0) as f32;
    let x = x.max(-80.0).min(80.0);
    let shifted = x * LOG2_E as f32 + ROUNDER;
    let exponent = shifted - ROUNDER;
    let r = (x - exponent * LN_2_HIGH) - exponent * LN_2_LOW;
    // The (3, 3) Padé approximant, within 1e-8.
    let (even, odd) = (r * r * 12.0 + 120.0, r * (r * r + 60.0));
    let scale = V::from_bits((shifted.to_bits() + 127) << 23);
    ((even + odd) * scale, even - odd)
}

#[inline(always)]
pub(crate) fn quick_exp<S: Simd, V: SimdFloat<S, Element = f32>>(x: V) -> V {
    let (numerator, denominator) = quick_exp_ratio(x);
    numerator / denominator
}

/// [`ln`] in float32. Zero counts as the smallest normal number.
#[inline(always)]
pub(crate) fn quick_ln<S: Simd>(x: f32x8<S>) -> f32x8<S> {
    const ROOT: u32 = (FRAC_1_SQRT_2 as f32).to_bits();
    const ROUNDER: f32 = (1 << 23) as f32;
    let bits = x.max(f32::MIN_POSITIVE).to_bits() + (1f32.to_bits() - ROOT);
    let m = f32x8::from_bits((bits & ((1 << 23) - 1)) + ROOT);
    let exponent = f32x8::from_bits((bits >> 23) + ROUNDER.to_bits()) - (ROUNDER + 127.0);
    let z = (m - 1.0) / (m + 1.0);
    let z2 = z * z;
    exponent * LN_2 as f32 + z * (z2 * (z2 * (z2 * (2.0 / 7.0) + 2.0 / 5.0) + 2.0 / 3.0) + 2.0)
}

/// The natural logarithm of a positive, normal number.
#[inline(always)]
pub(crate) fn ln(x: f64) -> f64 {
    // x = m · 2ᵉ with m in [√½, √2).
    let bits = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let m = f64::from_bits((bits & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits());
    let exponent = f64::from_bits(ROUNDER.to_bits() + (bits >> 52)) - (ROUNDER + 1023.0);
    // ln m = 2 artanh z, by its series in two independent halves.
    let z = (m - 1.0) / (m + 1.0);
    let (z2, z4) = (z * z, (z * z) * (z * z));
    let even = 2.0 + z4 * (2.0 / 5.0 + z4 * (2.0 / 9.0 + z4 * (2.0 / 13.0 + z4 * (2.0 / 17.0))));
    let odd =
        2.0 / 3.0 + z4 * (2.0 / 7.0 + z4 * (2.0 / 11.0 + z4 * (2.0 / 15.0 + z4 * (2.0 / 19.0))));
    exponent * LN_2_HIGH + (z * (even + z2 * odd) + exponent * LN_2_LOW)
}

/// ln Γ(x + 1) for x ≥ 0, within 1e-10: Stirling's series at x + 7.
#[inline(always)]
pub(crate) fn ln_factorial(x: f64) -> f64 {
    let (shifted, r) = (x + 7.0, 1.0 / (x + 7.0));
    // (x + 1) ⋯ (x + 6) over the sixth power of x + 7, which cannot overflow.
    let skipped = (1.0 - r)
        * (1.0 - 2.0 * r)
        * (1.0 - 3.0 * r)
        * (1.0 - 4.0 * r)
        * (1.0 - 5.0 * r)
        * (1.0 - 6.0 * r);
    let series = r * (1.0 / 12.0 - r * r * (1.0 / 360.0 - r * r * (1.0 / 1260.0 - r * r / 1680.0)));
    (x + 0.5) * ln(shifted) - shifted + 0.5 * ln(std::f64::consts::TAU) + series - ln(skipped)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::{SimdLevel, vectorized};

    #[test]
    fn agree_with_the_standard_library() {
        for step in -70_000..=70_000 {
            let x = f64::from(step) / 100.0;
            assert!((exp(x) / x.exp() - 1.0).abs() < 3e-15, "exp({x})");
            assert!((sigmoid(x) * (1.0 + (-x).exp()) - 1.0).abs() < 3e-15, "sigmoid({x})");
            for level in SimdLevel::available() {
                let x = x as f32 / 10.0;
                let quick = vectorized!(level, simd => quick_exp(f32x8::splat(simd, x))[0]);
                let back = vectorized!(level, simd => quick_ln(f32x8::splat(simd, quick))[0]);
                assert!((back - x).abs() < 6e-7 * x.abs().max(1.0), "quick_ln({quick})");
                assert!((quick / x.exp() - 1.0).abs() < 4e-7, "quick_exp_ratio({x})");
            }
            let y = x.exp();
            assert!((ln(y) - y.ln()).abs() <= 1e-15 * x.abs(), "ln({y})");
        }
    }

    #[test]
    fn saturate_without_overflow() {
        assert_eq!(sigmoid(f64::INFINITY), 1.0);
        assert!((0.0..1e-300).contains(&sigmoid(f64::NEG_INFINITY)));
        assert_eq!((exp(0.0), ln(1.0), sigmoid(0.0)), (1.0, 0.0, 0.5));
    }
}
