//! A leaf's value and gain from its sums, in lanes.

use std::ops::{Add, Sub};

use fearless_simd::{f32x8, mask32x8, prelude::*};

use super::EbmParams;
use super::targets::Targets;
use crate::objective::Slopes;
use crate::simd::Lanes;

/// A place in some list for each bag.
pub(super) type Places = [usize; Lanes::COUNT];

/// Each lane of the item at that lane's place.
#[inline(always)]
pub(super) fn pick<'a, S: Simd>(
    simd: S,
    places: &Places,
    item: impl Fn(usize) -> &'a Lanes,
) -> f32x8<S> {
    let mut picked = Lanes::default();
    for (lane, value) in picked.0.iter_mut().enumerate() {
        *value = item(places[lane]).0[lane];
    }
    picked.get(simd)
}

/// [`Slopes`] in registers.
#[derive(Clone, Copy)]
pub(super) struct Sums<S: Simd> {
    pub gradient: f32x8<S>,
    pub hessian: f32x8<S>,
}

impl<S: Simd> Sums<S> {
    #[inline(always)]
    pub fn load(simd: S, slopes: &Slopes) -> Self {
        Sums { gradient: slopes.gradient.get(simd), hessian: slopes.hessian.get(simd) }
    }

    /// One output's sums at each lane's place, in a list that has `outputs` at each.
    #[inline(always)]
    pub fn pick(
        simd: S,
        all: &[Slopes],
        places: &Places,
        (output, outputs): (usize, usize),
    ) -> Self {
        Sums {
            gradient: pick(simd, places, |at| &all[at * outputs + output].gradient),
            hessian: pick(simd, places, |at| &all[at * outputs + output].hessian),
        }
    }

    #[inline(always)]
    pub fn store(self) -> Slopes {
        Slopes { gradient: self.gradient.into(), hessian: self.hessian.into() }
    }
}

impl<S: Simd> Add for Sums<S> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Sums { gradient: self.gradient + other.gradient, hessian: self.hessian + other.hessian }
    }
}

impl<S: Simd> Sub for Sums<S> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Sums { gradient: self.gradient - other.gradient, hessian: self.hessian - other.hessian }
    }
}

/// The parameters that shape a leaf, in the units of [`Targets`].
#[derive(Clone, Copy)]
pub(super) struct Penalty {
    alpha: f32,
    lambda: f32,
    max_value: f32,
    min_hessian: f32,
    min_rows: f32,
    /// A smaller hessian may be no more than the rounding of the sums that it is the difference of.
    floor: Lanes,
}

impl Penalty {
    pub fn new(params: &EbmParams, targets: &Targets, total_hessian: Lanes) -> Self {
        let (margin, hessian) = (targets.units.margin, targets.units.hessian * targets.weight_unit);
        let narrow = |value: f64| value.min(1e15) as f32;
        Penalty {
            alpha: narrow(params.reg_alpha / (hessian * margin)),
            lambda: narrow(params.reg_lambda / hessian),
            max_value: narrow(if params.max_delta_step > 0.0 {
                params.max_delta_step / margin
            } else {
                f64::MAX
            }),
            min_hessian: narrow(params.min_hessian / hessian),
            min_rows: params.min_samples_leaf.max(1) as f32,
            floor: Lanes(
                total_hessian.0.map(|total| (total * 1e-6 / targets.outputs as f32).max(1e-12)),
            ),
        }
    }

    /// The numerator and the denominator of a Newton step against the gradient.
    #[inline(always)]
    pub fn shrink<S: Simd>(&self, Sums { gradient, hessian }: Sums<S>) -> (f32x8<S>, f32x8<S>) {
        let hessian = hessian.max(self.floor.get(hessian.token()));
        if self.alpha == 0.0 && self.lambda == 0.0 {
            return (gradient, hessian);
        }
        (gradient - gradient.clamp(-self.alpha, self.alpha), hessian + self.lambda)
    }

    #[inline(always)]
    pub fn value<S: Simd>(&self, sums: Sums<S>) -> f32x8<S> {
        let (gradient, hessian) = self.shrink(sums);
        (-gradient / hessian).clamp(-self.max_value, self.max_value)
    }

    /// A split gains its leaves' scores less its parent's.
    #[inline(always)]
    pub fn score<S: Simd>(&self, sums: Sums<S>) -> f32x8<S> {
        let (gradient, hessian) = self.shrink(sums);
        gradient * gradient / hessian
    }

    /// Whether a leaf is large enough. `hessian` is summed over the outputs.
    #[inline(always)]
    pub fn allows<S: Simd>(&self, rows: f32x8<S>, hessian: f32x8<S>) -> mask32x8<S> {
        rows.simd_ge(self.min_rows) & hessian.simd_ge(self.min_hessian)
    }
}
