//! How one feature's values map to bins.

use std::sync::Arc;

use super::Ranking;

/// Bins are numbered from 0, and the number after the last stands for a missing value.
#[derive(Clone, Debug)]
pub(crate) enum Bins {
    /// Ascending cuts. A value equal to a cut belongs to the bin above it.
    Cuts(Vec<f64>),
    /// One bin for each of these ascending values.
    Values(Vec<f64>),
    /// One bin for each of this many categories.
    Categories(usize),
    /// Of a column past the features, which stands for one of them.
    Ranked(Arc<Ranking>),
}

impl Bins {
    /// The number of bins, which is also the code of a missing value.
    #[inline(always)]
    pub fn count(&self) -> usize {
        match self {
            Bins::Cuts(cuts) => cuts.len() + 1,
            Bins::Values(values) => values.len().max(1),
            Bins::Categories(count) => *count,
            Bins::Ranked(ranking) => ranking.count,
        }
    }

    /// The feature that the column with these bins reads.
    #[inline(always)]
    pub fn feature(&self, column: usize) -> usize {
        if let Bins::Ranked(ranking) = self { ranking.feature } else { column }
    }

    /// Where each bin but the first starts, unless the bins are categories.
    pub fn starts(&self) -> Option<&[f64]> {
        match self {
            Bins::Cuts(cuts) => Some(cuts),
            Bins::Values(values) => Some(values.get(1..).unwrap_or_default()),
            Bins::Categories(_) | Bins::Ranked(..) => None,
        }
    }

    #[inline(always)]
    pub fn code(&self, value: f64) -> u32 {
        match self.starts() {
            _ if value.is_nan() => self.count() as u32,
            Some(starts) => starts.partition_point(|start| *start <= value) as u32,
            None => value as u32,
        }
    }

    /// A threshold between two bins, and the first bin above it. Any cut across the bins between
    /// them fits equally well; the middle one leaves the widest margin.
    pub fn divide(&self, lower: usize, upper: usize) -> (f64, usize) {
        match self {
            Bins::Values(values) => {
                let cut = cut_between(values[lower], values[upper]);
                (cut, lower + values[lower..upper].partition_point(|value| *value < cut))
            }
            Bins::Cuts(cuts) => {
                let middle = (lower + 1 + upper) / 2;
                (cuts[middle - 1], middle)
            }
            Bins::Ranked(..) => (f64::NAN, (lower + 1 + upper) / 2),
            Bins::Categories(_) => unreachable!("categories are divided into sets"),
        }
    }
}

/// At the default, missing values take one of the 256 bins so that a code fits a byte.
pub(super) fn bins_for_values(max_bin: usize, has_missing: bool) -> usize {
    if max_bin == 256 && has_missing { 255 } else { max_bin }
}

/// Cuts `values` (distinct, ascending, each with its weight) into at most `max_bins` bins of
/// about equal weight. A value heavy enough to fill a bin gets one to itself, and the others
/// share the bins that remain.
pub(crate) fn quantile_cuts(values: &[(f64, f64)], max_bins: usize) -> Vec<f64> {
    cuts_by_weight(values, max_bins, |at| cut_between(values[at - 1].0, values[at].0))
}

/// The same for any weighted items, given the cut before each.
pub(super) fn cuts_by_weight<T>(
    values: &[(T, f64)],
    max_bins: usize,
    cut_before: impl Fn(usize) -> f64,
) -> Vec<f64> {
    if values.len() <= max_bins {
        return (1..values.len()).map(cut_before).collect();
    }
    let heavy = heavy_weight(values, max_bins);
    let light = || values.iter().map(|value| value.1).filter(|weight| *weight < heavy);
    let mut light_left: f64 = light().sum();
    let mut heavy_left = values.len() - light().count();
    let (mut cuts, mut filled) = (Vec::with_capacity(max_bins), 0.0);
    for (at, &(_, weight)) in values.iter().enumerate() {
        let bins_left = max_bins - cuts.len();
        let light_bins = bins_left.saturating_sub(heavy_left);
        let is_full = if weight >= heavy {
            light_bins > usize::from(light_left > 0.0)
        } else {
            (filled + weight / 2.0) * light_bins as f64 > light_left + filled
        };
        let follows_heavy = at > 0 && values[at - 1].1 >= heavy;
        let has_bins_to_spare = values.len() - at < bins_left;
        if at > 0 && bins_left > 1 && (is_full || follows_heavy || has_bins_to_spare) {
            cuts.push(cut_before(at));
            filled = 0.0;
        }
        if weight >= heavy {
            heavy_left -= 1;
        } else {
            (filled, light_left) = (filled + weight, light_left - weight);
        }
    }
    cuts
}

/// The weight from which a value fills a bin alone, once heavier values have taken theirs.
fn heavy_weight<T>(values: &[(T, f64)], max_bins: usize) -> f64 {
    let mut threshold = f64::INFINITY;
    // The threshold only falls, and all but settles in a few steps.
    for _ in 0..8 {
        let light = values.iter().map(|value| value.1).filter(|weight| *weight < threshold);
        let (count, total) = light.fold((0, 0.0), |(count, total), w| (count + 1, total + w));
        let light_bins = max_bins.saturating_sub(values.len() - count);
        let next = total / light_bins as f64;
        if light_bins == 0 || next >= threshold {
            break;
        }
        threshold = next;
    }
    threshold
}

/// Midway between two values, or the upper one where no float lies between.
pub(super) fn cut_between(lower: f64, upper: f64) -> f64 {
    let middle = lower.midpoint(upper);
    if middle > lower { middle } else { upper }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Key;

    #[test]
    fn few_values_are_all_separated() {
        let (low, high) = (f64::NEG_INFINITY, f64::INFINITY);
        let values = [low, 1.0, 1f64.next_up(), 3.0, high].map(|value| (value, 1.0));
        assert_eq!(quantile_cuts(&values, 5), [1.0, 1f64.next_up(), 2.0, high]);
    }

    #[test]
    fn bins_hold_equal_weight() {
        let values: Vec<_> =
            (0..90).map(|at| (at as f64, if at < 30 { 2.0 } else { 1.0 })).collect();
        assert_eq!(quantile_cuts(&values, 4), [14.5, 29.5, 59.5]);
    }

    #[test]
    fn a_heavy_value_takes_one_bin_wherever_it_lies() {
        for (heavy, expected) in
            [(0, [0.5, 10.5, 20.5]), (10, [9.5, 10.5, 20.5]), (30, [9.5, 19.5, 29.5])]
        {
            let weight = |at| if at == heavy { 1e6 } else { 1.0 };
            let values: Vec<_> = (0..=30).map(|at| (f64::from(at), weight(at))).collect();
            assert_eq!(quantile_cuts(&values, 4), expected);
        }
    }

    #[test]
    fn the_budget_is_used_and_never_passed() {
        for seed in 0..500 {
            let key = Key::new(seed);
            let weight = |at: u64| (12.0 * key.at(at).uniform().powi(4)).exp();
            let values: Vec<_> = (0..60).map(|at| (at as f64, weight(at))).collect();
            let max_bins = 2 + seed as usize % 57;
            assert_eq!(quantile_cuts(&values, max_bins).len(), max_bins - 1, "seed {seed}");
        }
    }
}
