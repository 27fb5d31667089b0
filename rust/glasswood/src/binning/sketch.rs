//! One pass over the rows that summarises each feature well enough to choose its cuts.
//!
//! A feature with few distinct values is counted exactly, so that a rare flag is never overlooked.
//! Any other is represented by a weighted sample keyed by row number. If missing values and a few
//! common ones crowd the others out of that sample, a second pass samples just the others. None of
//! this depends on how the rows are batched, or on whether the table is sparse.

use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;

use super::bins::{Bins, bins_for_values, quantile_cuts};
use super::sample::{Sample, is_drawn};
use crate::data::{Features, READ_ROWS, blocks};
use crate::error::Result;
use crate::math::{from_sort_key, sort_key};
use crate::memory::Growth;
use crate::parallel::Interrupt;
use crate::sum::on_grid;

/// Sampled rows per bin. A bin's share of the weight is then right to about 9%.
const SAMPLE_PER_BIN: usize = 128;
const MIN_SAMPLE: usize = 1 << 15;
/// With fewer sampled rows per bin outside its common values, a feature is sampled again.
const MIN_SAMPLE_PER_BIN: usize = 16;
/// Distinct values per bin up to which a feature is counted exactly.
const COUNTED_PER_BIN: usize = 4;
/// Sampled values that one task holds at a time, unless a single feature has more.
const MAX_HELD_VALUES: usize = 1 << 22;

/// Each feature's bins, and whether it has missing values. Without `max_bin`, every value has its own.
pub(crate) fn choose_bins(
    features: &Features,
    weights: Option<&[f64]>,
    max_bin: Option<usize>,
    interrupt: &Interrupt,
) -> Result<(Vec<Bins>, Vec<bool>)> {
    let resolution = max_bin.unwrap_or(features.rows());
    let chosen =
        summarise(features, weights, resolution, interrupt, |feature, values, has_missing| {
            let bins = match (features.schema().kinds()[feature].category_count(), max_bin) {
                (Some(count), _) => Bins::Categories(count),
                (None, Some(most)) => {
                    Bins::Cuts(quantile_cuts(values, bins_for_values(most, has_missing)))
                }
                (None, None) => Bins::Values(values.iter().map(|value| value.0).collect()),
            };
            (bins, has_missing)
        });
    Ok(chosen?.into_iter().unzip())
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
    let (count, rounded) = (features.schema().kinds().len(), weights.map(on_grid));
    let weights = rounded.as_deref();
    let sample = Sample::draw(features.rows(), weights, MIN_SAMPLE.max(SAMPLE_PER_BIN * max_bin));
    let total = weights.map_or(features.rows() as f64, |weights| weights.iter().sum());
    let survey = Survey { features, weights, total, sample, max_bin, interrupt };
    let growth = Growth::default();
    let finish = |feature: usize, mut summary: Summary| {
        growth.add(
            summary.values.len().min(max_bin) * 2 * size_of::<f64>(),
            "binning the features so finely",
        )?;
        if summary.is_sampled {
            survey.refine(feature, &mut summary.values)?;
        }
        Ok(conclude(feature, &summary.values, summary.has_missing))
    };
    if features.is_sparse() {
        let one = |stored: &mut Vec<f64>, feature| {
            interrupt.check()?;
            finish(feature, survey.of_sparse(feature, stored))
        };
        return (0..count).into_par_iter().map_init(Vec::new, one).collect();
    }
    // Neighbouring columns of a row-major array share cache lines, so a task takes several.
    let most = (MAX_HELD_VALUES / survey.sample.rows.len().max(1)).clamp(1, 16);
    let group = count.div_ceil(2 * rayon::current_num_threads()).clamp(1, most);
    let finish_group = |group: Range<usize>| {
        let sketches = group.clone().zip(survey.sketch(group)?);
        sketches.map(|(feature, sketch)| finish(feature, sketch.summary(&survey.sample))).collect()
    };
    let groups: Result<Vec<Vec<_>>> =
        Vec::from_iter(blocks(0..count, group)).into_par_iter().map(finish_group).collect();
    Ok(groups?.into_iter().flatten().collect())
}

struct Summary {
    /// Distinct and ascending, each with its weight.
    values: Vec<(f64, f64)>,
    has_missing: bool,
    is_sampled: bool,
}

/// What the summaries of all features share.
struct Survey<'a> {
    features: &'a Features<'a>,
    weights: Option<&'a [f64]>,
    total: f64,
    sample: Sample,
    max_bin: usize,
    interrupt: &'a Interrupt,
}

impl Survey<'_> {
    fn is_ordered(&self, feature: usize) -> bool {
        self.features.schema().kinds()[feature].category_count().is_none()
    }

    fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    fn sketch(&self, group: Range<usize>) -> Result<Vec<Sketch>> {
        let Survey { features, weights, sample, max_bin, .. } = self;
        let mut sketches: Vec<Sketch> =
            group.clone().map(|feature| Sketch::new(self.is_ordered(feature), sample)).collect();
        let mut buffer = [0.0; READ_ROWS];
        for rows in blocks(0..features.rows(), READ_ROWS) {
            self.interrupt.check()?;
            let [first, last] =
                [rows.start, rows.end].map(|end| sample.rows.partition_point(|&row| row < end));
            for (feature, sketch) in group.clone().zip(&mut sketches) {
                let values = &mut buffer[..rows.len()];
                features.read(feature, rows.start, values);
                sketch.count(values, weights.map(|weights| &weights[rows.clone()]), *max_bin);
                sketch.keep(sample.rows[first..last].iter().map(|row| values[row - rows.start]));
            }
        }
        Ok(sketches)
    }

    /// What a sketch of the dense column would give. The absent rows have the weight that is left.
    fn of_sparse(&self, feature: usize, stored: &mut Vec<f64>) -> Summary {
        let rows = self.features.stored_in_column(feature, stored).unwrap_or_default();
        let tally = |weight: &dyn Fn(usize) -> f64, total: f64| {
            let mut all: Vec<(f64, f64)> = Vec::new();
            for (&row, &value) in rows.iter().zip(&*stored) {
                match all.last_mut() {
                    Some(last) if last.0 == value => last.1 += weight(row as usize),
                    _ => all.push((value, weight(row as usize))),
                }
            }
            let rest = all.iter().fold(total, |rest, entry| rest - entry.1);
            all.push((self.features.implied(feature), rest));
            all.retain(|entry| entry.1 > 0.0);
            let has_missing = all.iter().any(|entry| entry.0.is_nan());
            all.retain(|entry| !entry.0.is_nan() && self.is_ordered(feature));
            let keyed = all.into_iter().map(|(value, weight)| (sort_key(value), weight));
            (merge_weighted(keyed.collect()), has_missing)
        };
        let (mut values, has_missing) = tally(&|row| self.weight(row), self.total);
        let Sample { rows: drawn, weights, certain, .. } = &self.sample;
        let is_sampled = *certain > 0.0 && values.len() > COUNTED_PER_BIN * self.max_bin;
        if is_sampled {
            let weight = |at: usize| weights.as_ref().map_or(1.0, |weights| weights[at]);
            let total = (0..drawn.len()).map(weight).sum();
            values = tally(&|row| drawn.binary_search(&row).map_or(0.0, weight), total).0;
            if weights.is_none() {
                values.iter_mut().for_each(|value| value.1 *= certain.max(1.0));
            }
        }
        Summary { values, has_missing, is_sampled }
    }

    /// If few sampled rows are outside the common values, replaces those by a denser sample.
    fn refine(&self, feature: usize, values: &mut Vec<(f64, f64)>) -> Result<()> {
        let (features, certain, max_bin) = (self.features, self.sample.certain, self.max_bin);
        let total: f64 = values.iter().map(|value| value.1).sum();
        let is_common = |weight: f64| {
            weight > (total / max_bin as f64).max(certain * MIN_SAMPLE_PER_BIN as f64)
        };
        let rare = values.iter().map(|value| value.1).filter(|weight| !is_common(*weight));
        let rare_rows = rare.sum::<f64>() / certain;
        if rare_rows >= (MIN_SAMPLE_PER_BIN * max_bin) as f64 {
            return Ok(());
        }
        values.retain(|value| is_common(value.1));
        let certain = certain * (rare_rows + 1.0) / (SAMPLE_PER_BIN * max_bin) as f64;
        let mut found: Vec<_> =
            values.iter().map(|&(value, weight)| (sort_key(value), weight)).collect();
        let is_rare = |value: f64| {
            !value.is_nan()
                && values
                    .binary_search_by_key(&sort_key(value), |common| sort_key(common.0))
                    .is_err()
        };
        let mut offer = |row: usize, value: f64| {
            let weight = self.weight(row);
            if is_rare(value) && is_drawn(self.sample.number(row), weight, certain) {
                found.push((sort_key(value), weight.max(certain)));
            }
        };
        let mut buffer = vec![0.0; READ_ROWS];
        if features.is_sparse() && !is_rare(features.implied(feature)) {
            let rows = features.stored_in_column(feature, &mut buffer).unwrap_or_default();
            rows.iter().zip(buffer).for_each(|(&row, value)| offer(row as usize, value));
        } else {
            for rows in blocks(0..features.rows(), READ_ROWS) {
                self.interrupt.check()?;
                features.read(feature, rows.start, &mut buffer[..rows.len()]);
                rows.zip(&buffer).for_each(|(row, &value)| offer(row, value));
            }
        }
        *values = merge_weighted(found);
        Ok(())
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

    fn summary(self, sample: &Sample) -> Summary {
        let is_sampled = self.is_ordered && self.counts.is_none() && sample.certain > 0.0;
        Summary { has_missing: self.has_missing, is_sampled, values: self.weighted_values(sample) }
    }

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
