//! One pass over the rows that summarises each feature well enough to choose its cuts.
//!
//! A feature with few distinct values is counted exactly, so that a rare flag is never overlooked.
//! Any other is represented by a weighted sample keyed by row number. If missing values and a few
//! common ones crowd the others out of that sample, a second pass samples just the others. None of
//! this depends on how the rows are batched.

use foldhash::HashMap;
use rayon::prelude::*;

use super::bins::{Bins, quantile_cuts};
use super::cuts::Cuts;
use crate::data::{Features, READ_ROWS, blocks};
use crate::error::Result;
use crate::math::{from_sort_key, sort_key};
use crate::parallel::Interrupt;
use crate::rng::Key;
use crate::sum::order_free_sum;

/// Sampled rows per bin. A bin's share of the weight is then right to about 9%.
const SAMPLE_PER_BIN: usize = 128;
const MIN_SAMPLE: usize = 1 << 15;
/// With fewer sampled rows per bin outside its common values, a feature is sampled again.
const MIN_SAMPLE_PER_BIN: usize = 16;
/// Distinct values per bin up to which a feature is counted exactly.
const COUNTED_PER_BIN: usize = 4;

/// Each feature's bins, and whether it has missing values.
pub(crate) fn choose_bins(
    features: &Features,
    weights: Option<&[f64]>,
    max_bin: usize,
    interrupt: &Interrupt,
) -> Result<Vec<(Bins, bool)>> {
    summarise(features, weights, max_bin, interrupt, |feature, values, has_missing| {
        // At the default, missing values take one of the 256 bins so that a code fits a byte.
        let max_bins = if max_bin == 256 && has_missing { 255 } else { max_bin };
        match features.schema().kinds()[feature].categories() {
            Some(all) => (Bins::Categories(all.len()), has_missing),
            None => (Bins::Cuts(Cuts::new(quantile_cuts(values, max_bins))), has_missing),
        }
    })
}

/// Calls `conclude` with each feature, its distinct values with their weights in ascending order
/// (none if it is categorical), and whether it has missing values.
pub(crate) fn summarise<T: Send>(
    features: &Features,
    weights: Option<&[f64]>,
    max_bin: usize,
    interrupt: &Interrupt,
    conclude: impl Fn(usize, &[(f64, f64)], bool) -> T + Sync,
) -> Result<Vec<T>> {
    let kinds = features.schema().kinds();
    let sample = Sample::draw(features.rows(), weights, MIN_SAMPLE.max(SAMPLE_PER_BIN * max_bin));
    // Neighbouring columns of a row-major array share cache lines, so a task takes several.
    let group = kinds.len().div_ceil(2 * rayon::current_num_threads()).clamp(1, 16);
    let groups: Vec<_> = blocks(0..kinds.len(), group).collect();
    let sketch_group = |group: std::ops::Range<usize>| {
        let mut sketches: Vec<Sketch> = group
            .clone()
            .map(|feature| Sketch::new(kinds[feature].categories().is_none(), &sample))
            .collect();
        let mut buffer = [0.0; READ_ROWS];
        for rows in blocks(0..features.rows(), READ_ROWS) {
            interrupt.check()?;
            let [first, last] =
                [rows.start, rows.end].map(|end| sample.rows.partition_point(|&row| row < end));
            for (feature, sketch) in group.clone().zip(&mut sketches) {
                let values = &mut buffer[..rows.len()];
                features.read(feature, rows.start, values);
                sketch.count(values, weights.map(|weights| &weights[rows.clone()]), max_bin);
                sketch.keep(sample.rows[first..last].iter().map(|row| values[row - rows.start]));
            }
        }
        let finish = |(feature, sketch): (usize, Sketch)| {
            let has_missing = sketch.has_missing;
            if !sketch.is_ordered {
                return Ok(conclude(feature, &[], has_missing));
            }
            let is_sampled = sketch.counts.is_none() && sample.certain > 0.0;
            let mut values = sketch.weighted_values(&sample);
            if is_sampled {
                refine(
                    &mut values,
                    (features, feature),
                    weights,
                    sample.certain,
                    max_bin,
                    interrupt,
                )?;
            }
            Ok(conclude(feature, &values, has_missing))
        };
        group.zip(sketches).map(finish).collect()
    };
    let groups: Result<Vec<Vec<_>>> = groups.into_par_iter().map(sketch_group).collect();
    Ok(groups?.into_iter().flatten().collect())
}

/// Rows drawn with a chance in proportion to their weight, and the weight that each stands for.
struct Sample {
    rows: Vec<usize>,
    /// Absent if all are equal.
    weights: Option<Vec<f64>>,
    /// The weight from which a row is always drawn; zero if all are.
    certain: f64,
}

impl Sample {
    fn draw(rows: usize, weights: Option<&[f64]>, size: usize) -> Sample {
        let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
        // Rows of weight zero take no number, so adding such rows changes nothing.
        let positive = || (0..rows).filter(|&row| weight(row) > 0.0);
        let is_complete = positive().nth(size).is_none();
        let certain = match weights {
            _ if is_complete => 0.0,
            None => rows as f64 / size as f64,
            Some(weights) => certain_weight(weights, size),
        };
        let is_drawn = |&(at, row): &(u64, usize)| is_drawn(at, weight(row), certain);
        let rows: Vec<usize> = (0..).zip(positive()).filter(is_drawn).map(|(_, row)| row).collect();
        let weights = weights.map(|all| rows.iter().map(|&row| all[row].max(certain)).collect());
        Sample { rows, weights, certain }
    }
}

fn is_drawn(number: u64, weight: f64, certain: f64) -> bool {
    Key::new(0).at(number).uniform() * certain < weight
}

/// If few sampled rows are outside the common values, replaces those by a denser sample.
fn refine(
    values: &mut Vec<(f64, f64)>,
    (features, feature): (&Features, usize),
    weights: Option<&[f64]>,
    certain: f64,
    max_bin: usize,
    interrupt: &Interrupt,
) -> Result<()> {
    let total: f64 = values.iter().map(|value| value.1).sum();
    let is_common =
        |weight: f64| weight > (total / max_bin as f64).max(certain * MIN_SAMPLE_PER_BIN as f64);
    let rare_rows =
        values.iter().map(|value| value.1).filter(|weight| !is_common(*weight)).sum::<f64>()
            / certain;
    if rare_rows >= (MIN_SAMPLE_PER_BIN * max_bin) as f64 {
        return Ok(());
    }
    values.retain(|value| is_common(value.1));
    let certain = certain * (rare_rows + 1.0) / (SAMPLE_PER_BIN * max_bin) as f64;
    let mut found: Vec<_> =
        values.iter().map(|&(value, weight)| (sort_key(value), weight)).collect();
    let (mut buffer, mut number) = ([0.0; READ_ROWS], 0);
    for rows in blocks(0..features.rows(), READ_ROWS) {
        interrupt.check()?;
        features.read(feature, rows.start, &mut buffer[..rows.len()]);
        for (row, &value) in rows.zip(&buffer) {
            let weight = weights.map_or(1.0, |weights| weights[row]);
            let is_rare = || {
                values.binary_search_by_key(&sort_key(value), |common| sort_key(common.0)).is_err()
            };
            if !value.is_nan() && is_rare() && is_drawn(number, weight, certain) {
                found.push((sort_key(value), weight.max(certain)));
            }
            number += u64::from(weight > 0.0);
        }
    }
    *values = merge_weighted(found);
    Ok(())
}

/// The weight from which a row is always drawn, lowered until a few heavy rows cannot use up the
/// sample: at least half of `size` rows are expected.
fn certain_weight(weights: &[f64], size: usize) -> f64 {
    let mut certain = order_free_sum(weights) / size as f64;
    loop {
        let capped: Vec<f64> = weights.iter().map(|weight| weight.min(certain)).collect();
        let next = order_free_sum(&capped) / size as f64;
        if next >= certain / 2.0 {
            return certain;
        }
        certain = next;
    }
}

struct Sketch {
    is_ordered: bool,
    /// The weight of each distinct value by its bits, while there are few.
    counts: Option<HashMap<u64, f64>>,
    sampled: Vec<f64>,
    has_missing: bool,
}

impl Sketch {
    fn new(is_ordered: bool, sample: &Sample) -> Sketch {
        Sketch {
            is_ordered,
            counts: (is_ordered && sample.certain > 0.0).then(HashMap::default),
            sampled: Vec::with_capacity(if is_ordered { sample.rows.len() } else { 0 }),
            has_missing: false,
        }
    }

    fn count(&mut self, values: &[f64], weights: Option<&[f64]>, max_bin: usize) {
        let weight = |at: usize| weights.map_or(1.0, |weights| weights[at]);
        if !self.has_missing && values.iter().fold(false, |any, value| any | value.is_nan()) {
            self.has_missing = (0..values.len()).any(|at| values[at].is_nan() && weight(at) > 0.0);
        }
        let Some(counts) = &mut self.counts else { return };
        for (at, value) in values.iter().enumerate() {
            if !value.is_nan() && weight(at) > 0.0 {
                *counts.entry(sort_key(*value)).or_default() += weight(at);
            }
        }
        if counts.len() > COUNTED_PER_BIN * max_bin {
            self.counts = None;
        }
    }

    fn keep(&mut self, values: impl Iterator<Item = f64>) {
        if self.is_ordered {
            self.sampled.extend(values);
        }
    }

    /// The distinct values in ascending order, each with its weight.
    fn weighted_values(self, sample: &Sample) -> Vec<(f64, f64)> {
        match (self.counts, &sample.weights) {
            (Some(counts), _) => merge_weighted(counts.into_iter().collect()),
            (None, Some(weights)) => {
                let present = self.sampled.iter().zip(weights).filter(|(value, _)| !value.is_nan());
                merge_weighted(present.map(|(value, weight)| (sort_key(*value), *weight)).collect())
            }
            (None, None) => {
                let present = self.sampled.into_iter().filter(|value| !value.is_nan());
                let mut keys: Vec<u64> = present.map(sort_key).collect();
                keys.sort_unstable();
                keys.chunk_by(u64::eq)
                    .map(|run| (from_sort_key(run[0]), run.len() as f64 * sample.certain.max(1.0)))
                    .collect()
            }
        }
    }
}

fn merge_weighted(mut values: Vec<(u64, f64)>) -> Vec<(f64, f64)> {
    values.sort_unstable_by_key(|(key, weight)| (*key, weight.to_bits()));
    let runs = values.chunk_by(|a, b| a.0 == b.0);
    runs.map(|run| (from_sort_key(run[0].0), run.iter().map(|value| value.1).sum())).collect()
}
