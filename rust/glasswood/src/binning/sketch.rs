//! One pass over the rows that summarises each feature well enough to choose its cuts.
//!
//! A feature with few distinct values is counted exactly, so that a rare flag is never overlooked.
//! Any other is represented by a weighted sample keyed by row number. If missing values and a few
//! common ones crowd the others out of that sample, a second pass samples just the others. None of
//! this depends on how the rows are batched or shared, or on whether the table is sparse.

use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;

use super::bins::{Bins, bins_for_values, quantile_cuts};
use super::refinement::Refinement;
use super::sample::Sample;
use crate::data::{Features, READ_ROWS, blocks};
use crate::error::Result;
use crate::math::{from_sort_key, sort_key};
use crate::memory::Growth;
use crate::parallel::Interrupt;
use crate::peers::Peers;

/// Sampled rows per bin. A bin's share of the weight is then right to about 9%.
pub(super) const SAMPLE_PER_BIN: usize = 128;
const MIN_SAMPLE: usize = 1 << 15;
/// Distinct values per bin up to which a feature is counted exactly.
const COUNTED_PER_BIN: usize = 4;
/// Sampled values that one task holds at a time, unless a single feature has more.
const MAX_HELD_VALUES: usize = 1 << 22;
/// The same where each group of features costs a pass over the batches.
const MAX_HELD_FOR_BATCHES: usize = 1 << 25;
/// Neighbouring columns of a row-major array share cache lines, so a task takes several.
const FEATURES_PER_TASK: usize = 16;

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
    let (count, table) = (features.schema().kinds().len(), features.table());
    let rounded = weights.map(|all| table.peers().on_grid(all));
    let weights = rounded.as_deref();
    let sample = Sample::draw(table, weights, MIN_SAMPLE.max(SAMPLE_PER_BIN * max_bin));
    let total = weights.map_or(features.rows() as f64, |weights| weights.iter().sum());
    let survey = Survey { features, weights, total, sample, max_bin, interrupt };
    let growth = Growth::default();
    let finish = |(feature, summary): (usize, Summary)| {
        growth.add(
            summary.values.len().min(max_bin) * 2 * size_of::<f64>(),
            "binning the features so finely",
        )?;
        Ok(conclude(feature, &summary.values, summary.has_missing))
    };
    if features.is_sparse() {
        let one = |stored: &mut Vec<f64>, feature| {
            interrupt.check()?;
            let mut summary = [survey.of_sparse(feature, stored)];
            survey.refine(feature, &mut summary)?;
            let [summary] = summary;
            finish((feature, summary))
        };
        return (0..count).into_par_iter().map_init(Vec::new, one).collect();
    }
    let (size, is_in_turn) =
        (survey.sample.size.max(1), table.is_batched() || table.peers().are_there());
    let (group, task) = match (MAX_HELD_VALUES / size).clamp(1, FEATURES_PER_TASK) {
        _ if is_in_turn => {
            ((MAX_HELD_FOR_BATCHES / size).max(1), features_per_task(count, FEATURES_PER_TASK))
        }
        most => (features_per_task(count, most), most),
    };
    let finish_group = |group: Range<usize>| {
        let mut summaries = survey.summaries(survey.sketch(group.clone(), task)?);
        survey.refine(group.start, &mut summaries)?;
        table.peers().check()?;
        group.into_par_iter().zip(summaries).map(finish).collect()
    };
    let groups = Vec::from_iter(blocks(0..count, group)).into_par_iter();
    let groups: Result<Vec<Vec<_>>> =
        groups.with_min_len(if is_in_turn { usize::MAX } else { 1 }).map(finish_group).collect();
    Ok(groups?.into_iter().flatten().collect())
}

fn features_per_task(count: usize, most: usize) -> usize {
    count.div_ceil(2 * rayon::current_num_threads()).clamp(1, most)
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

    fn sketch(&self, group: Range<usize>, per_task: usize) -> Result<Vec<Sketch>> {
        let Survey { weights, sample, max_bin, .. } = self;
        let mut sketches: Vec<Sketch> =
            group.clone().map(|feature| Sketch::new(self.is_ordered(feature), sample)).collect();
        self.features.each_batch(|offset, batch| {
            sketches.par_chunks_mut(per_task).enumerate().try_for_each(|(task, sketches)| {
                let mut buffer = [0.0; READ_ROWS];
                for rows in blocks(offset..offset + batch.rows(), READ_ROWS) {
                    self.interrupt.check()?;
                    let [first, last] = [rows.start, rows.end]
                        .map(|end| sample.rows.partition_point(|&row| row < end));
                    for (feature, sketch) in (group.start + task * per_task..).zip(&mut *sketches) {
                        let values = &mut buffer[..rows.len()];
                        batch.read(feature, rows.start - offset, values);
                        sketch.count(
                            values,
                            weights.map(|weights| &weights[rows.clone()]),
                            *max_bin,
                        );
                        sketch.keep(
                            sample.rows[first..last].iter().map(|row| values[row - rows.start]),
                        );
                    }
                }
                Ok(())
            })
        })?;
        Ok(sketches)
    }

    /// From the sketches of all workers.
    fn summaries(&self, mut sketches: Vec<Sketch>) -> Vec<Summary> {
        let (peers, sample) = (self.features.table().peers(), &self.sample);
        let flags = sketches.iter().flat_map(|own| [own.has_missing, own.counts.is_none()]);
        let flags = peers.add_each(flags.map(f64::from).collect());
        let counts = |(own, flags): (&mut Sketch, &[f64])| {
            merge_weighted(
                own.counts.take().filter(|_| flags[1] == 0.0).into_iter().flatten().collect(),
            )
        };
        let counted = pooled(peers, sketches.iter_mut().zip(flags.chunks(2)).map(counts).collect());
        let is_counted = |at: usize| {
            flags[2 * at + 1] == 0.0 && counted[at].len() <= COUNTED_PER_BIN * self.max_bin
        };
        let is_sampled = Vec::from_iter(
            (0..sketches.len()).map(|at| sketches[at].is_ordered && !is_counted(at)),
        );
        let sampled = |(own, &is_sampled): (Sketch, &bool)| {
            if is_sampled { own.sampled_values(sample) } else { Vec::new() }
        };
        let sampled =
            pooled(peers, sketches.into_par_iter().zip(&is_sampled).map(sampled).collect());
        let summary = |(at, (counted, mut sampled)): (usize, (_, Vec<(f64, f64)>))| {
            if sample.weights.is_none() {
                sampled.iter_mut().for_each(|value| value.1 *= sample.certain.max(1.0));
            }
            Summary {
                values: if is_sampled[at] { sampled } else { counted },
                has_missing: flags[2 * at] > 0.0,
                is_sampled: is_sampled[at] && sample.certain > 0.0,
            }
        };
        counted.into_iter().zip(sampled).enumerate().map(summary).collect()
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
            (merge_weighted(keyed(&all).collect()), has_missing)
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

    /// Samples again those of the features from `first` on whose common values crowd out the others.
    fn refine(&self, first: usize, summaries: &mut [Summary]) -> Result<()> {
        let Survey { features, sample, max_bin, .. } = self;
        let begin = |(feature, own): (usize, &mut Summary)| {
            Some((
                feature,
                Refinement::new(own.is_sampled.then_some(&mut own.values)?, sample, *max_bin)?,
            ))
        };
        let mut open = Vec::from_iter((first..).zip(&mut *summaries).filter_map(begin));
        if open.is_empty() {
            return Ok(());
        }
        features.each_batch(|offset, batch| {
            open.par_iter_mut().try_for_each(|(feature, own)| {
                let mut buffer = vec![0.0; READ_ROWS];
                let are_stored = batch.is_sparse() && !own.is_rare(batch.implied(*feature));
                let mut offer =
                    |row: usize, value| own.offer(offset + row, value, self.weight(offset + row));
                if are_stored {
                    let rows = batch.stored_in_column(*feature, &mut buffer).unwrap_or_default();
                    rows.iter().zip(buffer).for_each(|(&row, value)| offer(row as usize, value));
                    return Ok(());
                }
                blocks(0..batch.rows(), READ_ROWS).try_for_each(|rows| {
                    batch.read(*feature, rows.start, &mut buffer[..rows.len()]);
                    rows.zip(&buffer).for_each(|(row, &value)| offer(row, value));
                    self.interrupt.check()
                })
            })
        })?;
        let (places, found): (Vec<_>, _) =
            open.into_iter().map(|(feature, own)| (feature - first, own.finish())).unzip();
        for (at, found) in places.into_iter().zip(gathered(features.table().peers(), found)) {
            let values = &mut summaries[at].values;
            *values = merge_weighted(keyed(values).chain(keyed(&found)).collect());
        }
        Ok(())
    }
}

/// Each list of weighted values, with those at its place on the other workers.
fn gathered(peers: &Peers, mut lists: Vec<Vec<(f64, f64)>>) -> Vec<Vec<(f64, f64)>> {
    if peers.are_there() {
        let mut entries = Vec::new();
        for (at, list) in lists.iter_mut().enumerate() {
            entries.extend(list.drain(..).map(|(value, weight)| [at as f64, value, weight]));
        }
        for [at, value, weight] in peers.concat(entries) {
            lists.get_mut(at as usize).into_iter().for_each(|list| list.push((value, weight)));
        }
    }
    lists
}

/// The same for lists that are to stay distinct and ascending. Their weights must add up exactly.
fn pooled(peers: &Peers, lists: Vec<Vec<(f64, f64)>>) -> Vec<Vec<(f64, f64)>> {
    if !peers.are_there() {
        return lists;
    }
    gathered(peers, lists)
        .into_par_iter()
        .map(|list| merge_weighted(keyed(&list).collect()))
        .collect()
}

fn keyed(values: &[(f64, f64)]) -> impl Iterator<Item = (u64, f64)> {
    values.iter().map(|&(value, weight)| (sort_key(value), weight))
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

    /// Without weights, each row counts as 1.
    fn sampled_values(self, sample: &Sample) -> Vec<(f64, f64)> {
        if let Some(weights) = &sample.weights {
            let present = self.sampled.iter().zip(weights).filter(|(value, _)| !value.is_nan());
            return merge_weighted(
                present.map(|(value, weight)| (sort_key(*value), *weight)).collect(),
            );
        }
        let present = self.sampled.into_iter().filter(|value| !value.is_nan());
        let mut keys: Vec<u64> = present.map(sort_key).collect();
        keys.sort_unstable();
        keys.chunk_by(u64::eq).map(|run| (from_sort_key(run[0]), run.len() as f64)).collect()
    }
}

fn merge_weighted(mut values: Vec<(u64, f64)>) -> Vec<(f64, f64)> {
    values.sort_unstable_by_key(|(key, weight)| (*key, weight.to_bits()));
    let runs = values.chunk_by(|a, b| a.0 == b.0);
    runs.map(|run| (from_sort_key(run[0].0), run.iter().map(|value| value.1).sum())).collect()
}
