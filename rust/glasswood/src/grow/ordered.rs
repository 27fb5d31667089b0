//! Splits of an ordered feature at a threshold.

use bytemuck::Zeroable;
use fearless_simd::{f64x8, prelude::*};

use super::search::{BinRule, Search};
use crate::histogram::{Entry, FeatureSums, LANES, Totals};
use crate::sum::Pair;

/// Offers every threshold, first with missing values on the right, then on the left.
#[inline(always)]
pub(super) fn search<S: Simd>(simd: S, search: &mut Search, feature: usize, sums: FeatureSums) {
    let compacted;
    let totals = match sums {
        FeatureSums::Running(totals) => totals,
        FeatureSums::Occupied([]) => return,
        FeatureSums::Occupied(entries) => {
            compacted = running_totals(entries);
            &compacted
        }
    };
    let positions = totals.len() * LANES;
    let missing = search.total - Totals::at(totals, positions - 1);
    let mut found = None;
    for missing_goes_left in [false, true] {
        if missing_goes_left && !missing.has_rows() {
            break;
        }
        let extra = if missing_goes_left { missing } else { Pair::default() };
        if let Some(last_left) = scan(simd, search, totals, extra) {
            found = Some((last_left, missing_goes_left, Totals::at(totals, last_left) + extra));
        }
    }
    let Some((last_left, missing_goes_left, left)) = found else { return };

    let hessian_at = |at| Totals::at(totals, at).hessian;
    let bin_at = |at: usize| match sums {
        FeatureSums::Running(_) => at,
        FeatureSums::Occupied(entries) => entries[at].bin as usize,
    };
    match (last_left..positions).find(|&at| hessian_at(at) > hessian_at(last_left)) {
        // Any cut across empty bins fits equally well; the middle one leaves the widest margin.
        Some(first_right) => {
            let middle = (bin_at(last_left) + 1 + bin_at(first_right)) / 2;
            search.accept(feature, BinRule::From(middle), missing_goes_left, left);
        }
        None => search.accept(feature, BinRule::From(0), true, missing),
    }
}

/// The position of the first best running total, if any improves the search. `extra` joins each.
#[inline(always)]
fn scan<S: Simd>(simd: S, search: &mut Search, totals: &[Totals], extra: Pair) -> Option<usize> {
    let mut found = None;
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

fn running_totals(entries: &[Entry]) -> Vec<Totals> {
    let mut total = Pair::default();
    let group = |entries: &[Entry]| {
        let mut totals = Totals::zeroed();
        for lane in 0..LANES {
            total += entries.get(lane).map_or_else(Pair::default, |entry| entry.sums);
            (totals.gradient[lane], totals.hessian[lane]) = (total.gradient, total.hessian);
        }
        totals
    };
    entries.chunks(LANES).map(group).collect()
}
