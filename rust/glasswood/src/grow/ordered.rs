//! Splits of an ordered feature at a threshold, from a running total for every bin.

use fearless_simd::{f64x8, prelude::*};

use super::drawn;
use super::search::{BinRule, Search};
use crate::histogram::{LANES, Totals};
use crate::sum::Pair;

/// Offers every threshold, first with missing values on the right, then on the left.
/// `sign` is the feature's constraint, or 0.
#[inline(always)]
pub(super) fn search<S: Simd>(
    simd: S,
    search: &mut Search,
    (feature, sign): (usize, f64),
    totals: &[Totals],
) {
    let positions = totals.len() * LANES;
    let present = Totals::at(totals, positions - 1);
    let missing = search.total - present;
    if let Some(draw) = search.draw {
        if present.has_rows() {
            let range = [f64::MIN_POSITIVE, present.hessian].map(|sum| first_to_reach(totals, sum));
            let below = |bin: usize| Totals::at(totals, bin - 1);
            drawn::search(search, (feature, sign), (draw, range), missing, below);
        }
        return;
    }
    let mut found = None;
    for missing_goes_left in [false, true] {
        if missing_goes_left && !missing.has_rows() {
            break;
        }
        let extra = if missing_goes_left { missing } else { Pair::default() };
        if let Some(last_left) = scan(simd, search, totals, extra, sign) {
            found = Some((last_left, missing_goes_left, Totals::at(totals, last_left) + extra));
        }
    }
    let Some((last_left, missing_goes_left, left)) = found else { return };

    let hessian_at = |at| Totals::at(totals, at).hessian;
    match (last_left..positions).find(|&at| hessian_at(at) > hessian_at(last_left)) {
        Some(first_right) => {
            let rule = BinRule::Between(last_left, first_right);
            search.accept(feature, rule, missing_goes_left, left);
        }
        None => search.accept(feature, BinRule::Present, true, missing),
    }
}

#[inline(always)]
fn first_to_reach(totals: &[Totals], hessian: f64) -> usize {
    let group = totals.partition_point(|group| group.hessian[LANES - 1] < hessian);
    group * LANES + totals[group].hessian.iter().filter(|total| **total < hessian).count()
}

/// The position of the first best running total, if any improves the search. `extra` joins each.
#[inline(always)]
fn scan<S: Simd>(
    simd: S,
    search: &mut Search,
    totals: &[Totals],
    extra: Pair,
    sign: f64,
) -> Option<usize> {
    let (mut found, present) = (None, Totals::at(totals, totals.len() * LANES - 1).hessian);
    for (group, totals) in totals.iter().enumerate() {
        let gradient = f64x8::load_array_ref(simd, &totals.gradient) + extra.gradient;
        let hessian = f64x8::load_array_ref(simd, &totals.hessian) + extra.hessian;
        if !search.promise(gradient, hessian).simd_gt(0.0).any_true() {
            continue;
        }
        let mut scores = [0.0; LANES];
        for (lane, score) in scores.iter_mut().enumerate() {
            let left = Pair { gradient: gradient[lane], hessian: hessian[lane] };
            *score = search.penalty.split_score(left, search.total - left);
        }
        if sign != 0.0 {
            for (lane, score) in scores.iter_mut().enumerate() {
                let left = Pair { gradient: gradient[lane], hessian: hessian[lane] };
                // Parting the missing values from all others puts no two values in an order.
                let is_allowed = search.penalty.is_in_order(left, search.total - left, sign)
                    | (totals.hessian[lane] == present);
                *score = if is_allowed { *score } else { f64::NEG_INFINITY };
            }
        }
        let scores = f64x8::load_array(simd, scores);
        let highest = scores.reduce_max();
        if highest > search.to_beat {
            search.raise_to(highest);
            let lane = scores.simd_eq(highest).to_bitmask().trailing_zeros();
            found = Some(group * LANES + lane as usize);
        }
    }
    found
}
