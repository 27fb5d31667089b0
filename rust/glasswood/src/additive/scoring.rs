//! Predictions, each term's score, and the spread of the bags.

use std::ops::Range;

use rayon::prelude::*;

use super::{Ebm, EbmFeature};
use crate::data::{BaseMargin, Features, READ_ROWS, Table};
use crate::error::{Result, ensure};
use crate::memory::zeros;
use crate::parallel::sharing_threads;
use crate::predict::{Output, PredictOptions};
use crate::simd::{SimdLevel, vectorized};

/// Rows times terms and features below which waking other threads takes longer than the work.
const MIN_PARALLEL_WORK: usize = 100_000;
/// Terms that are added in one sweep over the margins.
const TERMS_AT_ONCE: usize = 4;

/// The axes of a table, each as a feature and the level of its bins.
pub(crate) trait Axes: Iterator<Item = (usize, usize)> + Clone {}
impl<T: Iterator<Item = (usize, usize)> + Clone> Axes for T {}

/// The bins of a few rows, at every level of every feature.
pub(crate) struct Block<'a> {
    features: &'a [EbmFeature],
    pub rows: Range<usize>,
    /// For each feature, the number of levels before its own.
    starts: Vec<usize>,
    bins: Vec<u32>,
    cells: Vec<u32>,
    values: Vec<f64>,
}

impl<'a> Block<'a> {
    fn new(features: &'a [EbmFeature], rows: usize) -> Self {
        let mut levels = 0;
        let start = |feature: &EbmFeature| {
            levels += feature.levels.len();
            levels - feature.levels.len()
        };
        let starts = features.iter().map(start).collect();
        Block {
            features,
            rows: 0..0,
            starts,
            bins: vec![0; levels * rows],
            cells: vec![0; TERMS_AT_ONCE * rows],
            values: vec![0.0; rows],
        }
    }

    fn read(&mut self, source: &Features, rows: Range<usize>, simd: SimdLevel) {
        let (values, mut bins) = (&mut self.values[..rows.len()], self.bins.chunks_mut(rows.len()));
        vectorized!(simd, _ => for (at, feature) in self.features.iter().enumerate() {
            source.read(at, rows.start, values);
            for (level, bins) in feature.levels.iter().zip(&mut bins) {
                level.assign(values, bins);
            }
        });
        self.rows = rows;
    }

    /// Each row's cell in a table.
    #[inline(always)]
    pub fn cells(&mut self, axes: impl Axes) -> &[u32] {
        self.locate(axes, 0);
        &self.cells[..self.rows.len()]
    }

    /// Writes them into one of the buffers in `cells`.
    #[inline(always)]
    fn locate(&mut self, axes: impl Axes, buffer: usize) {
        let rows = self.rows.len();
        let (cells, mut is_first) = (&mut self.cells[buffer * rows..][..rows], true);
        for (feature, level) in axes {
            let length =
                if is_first { 0 } else { self.features[feature].levels[level].count() as u32 };
            let bins = &self.bins[(self.starts[feature] + level) * rows..][..rows];
            for (cell, bin) in cells.iter_mut().zip(bins) {
                *cell = *cell * length + bin;
            }
            is_first = false;
        }
        if is_first {
            cells.fill(0);
        }
    }
}

/// Adds each row's scores in some tables to its margins. `cells` has the rows' for each in turn.
#[inline(always)]
pub(crate) fn add_scores<const TERMS: usize>(
    tables: [&[f64]; TERMS],
    cells: &[u32],
    rows: usize,
    margins: &mut [f64],
) {
    let cells: [&[u32]; TERMS] = std::array::from_fn(|term| &cells[term * rows..][..rows]);
    if margins.len() == rows {
        for (row, margin) in margins.iter_mut().enumerate() {
            *margin =
                (0..TERMS).fold(*margin, |sum, term| sum + tables[term][cells[term][row] as usize]);
        }
        return;
    }
    let outputs = margins.len() / rows;
    for (row, margins) in margins.chunks_exact_mut(outputs).enumerate() {
        let mut scores = tables;
        for term in 0..TERMS {
            scores[term] = &tables[term][cells[term][row] as usize * outputs..][..outputs];
        }
        for (output, margin) in margins.iter_mut().enumerate() {
            *margin = scores.iter().fold(*margin, |sum, scores| sum + scores[output]);
        }
    }
}

impl<Scores: AsRef<[f64]> + Sync> Ebm<Scores> {
    /// A value or the probability of the second class for each row. With more classes, a
    /// probability for each, row after row.
    pub fn predict(&self, table: &Table) -> Result<Vec<f64>> {
        self.predict_with(table, Output::Prediction, &PredictOptions::default())
    }

    /// [`Self::predict`] with a choice of output and base margin.
    pub fn predict_with(
        &self,
        table: &Table,
        output: Output,
        options: &PredictOptions,
    ) -> Result<Vec<f64>> {
        self.predict_features(&Features::new(table, self.schema())?, output, options)
    }

    pub(crate) fn predict_features(
        &self,
        features: &Features,
        output: Output,
        options: &PredictOptions,
    ) -> Result<Vec<f64>> {
        self.check_base_margin(options.base_margin, features.rows())?;
        let transform = self.transform_for(output);
        self.map_blocks(features, self.outputs(), options, |block, margins| {
            vectorized!(options.simd, _ => {
                self.add_margins(block, options.base_margin, margins);
                transform.apply(margins, self.outputs());
            });
        })
    }

    /// What each term adds to each margin: rows × terms × outputs.
    pub fn eval_terms(&self, table: &Table, options: &PredictOptions) -> Result<Vec<f64>> {
        let (features, outputs) = (Features::new(table, self.schema())?, self.outputs());
        let per_row = self.scores.len() * outputs;
        self.map_blocks(&features, per_row, options, |block, out| {
            for (term, scores) in self.scores.iter().enumerate() {
                for (row, &cell) in out.chunks_exact_mut(per_row).zip(block.cells(self.axes(term)))
                {
                    row[term * outputs..][..outputs]
                        .copy_from_slice(&scores.as_ref()[cell as usize * outputs..][..outputs]);
                }
            }
        })
    }

    /// Each margin followed by its standard deviation over the bags: rows × outputs × 2.
    pub fn predict_with_uncertainty(
        &self,
        table: &Table,
        options: &PredictOptions,
    ) -> Result<Vec<f64>> {
        self.check_bags()?;
        self.check_base_margin(options.base_margin, table.rows())?;
        self.map_blocks(
            &Features::new(table, self.schema())?,
            2 * self.outputs(),
            options,
            |block, out| {
                let mut margins = vec![0.0; out.len() / 2];
                self.add_margins(block, options.base_margin, &mut margins);
                let mut spreads: Vec<_> = self
                    .bags()
                    .iter()
                    .map(|bag| bag.intercept_spread.repeat(block.rows.len()))
                    .collect();
                for (at, term) in self.terms().enumerate() {
                    let cells = block.cells(self.axes(at));
                    term.spreads
                        .iter()
                        .zip(&mut spreads)
                        .for_each(|(table, sums)| add_scores([table], cells, cells.len(), sums));
                }
                for ((out, margin), deviation) in out
                    .as_chunks_mut::<2>()
                    .0
                    .iter_mut()
                    .zip(margins)
                    .zip(self.deviations(&spreads))
                {
                    out.copy_from_slice(&[margin, deviation]);
                }
            },
        )
    }

    /// The root mean square over the bags, place by place.
    pub(super) fn deviations(&self, spreads: &[Vec<f64>]) -> Vec<f64> {
        let total: f64 = self.bags().iter().map(|bag| bag.weight).sum();
        let mut squares = vec![0.0; spreads[0].len()];
        for (spread, bag) in spreads.iter().zip(self.bags()) {
            let share = bag.weight / total;
            squares
                .iter_mut()
                .zip(spread)
                .for_each(|(square, value)| *square += share * value * value);
        }
        squares.into_iter().map(f64::sqrt).collect()
    }

    pub(crate) fn check_base_margin(&self, given: Option<BaseMargin>, rows: usize) -> Result<()> {
        BaseMargin::check(given, self.structure.needs_base_margin, rows, self.outputs())
    }

    /// Adds the terms in order, then the intercept, then any base margin.
    #[inline(always)]
    fn add_margins(&self, block: &mut Block, base: Option<BaseMargin>, margins: &mut [f64]) {
        let outputs = self.outputs();
        let (rows, (whole, rest)) = (block.rows.len(), self.scores.as_chunks::<TERMS_AT_ONCE>());
        for (at, tables) in whole.iter().enumerate() {
            for buffer in 0..TERMS_AT_ONCE {
                block.locate(self.axes(at * TERMS_AT_ONCE + buffer), buffer);
            }
            add_scores(tables.each_ref().map(AsRef::as_ref), &block.cells, rows, margins);
        }
        for (table, term) in rest.iter().zip(whole.len() * TERMS_AT_ONCE..) {
            add_scores([table.as_ref()], block.cells(self.axes(term)), rows, margins);
        }
        for (margins, row) in margins.chunks_exact_mut(outputs).zip(block.rows.clone()) {
            for (output, (margin, intercept)) in
                margins.iter_mut().zip(&self.intercepts).enumerate()
            {
                *margin =
                    *margin + intercept + base.map_or(0.0, |base| base.at(row, output, outputs));
            }
        }
    }

    /// Has `work` fill in `per_row` values, which start at zero, for each row of each block.
    pub(crate) fn map_blocks<T: bytemuck::Zeroable + Send>(
        &self,
        features: &Features,
        per_row: usize,
        options: &PredictOptions,
        work: impl Fn(&mut Block, &mut [T]) + Sync,
    ) -> Result<Vec<T>> {
        ensure!(options.rounds.is_none(), Parameter, "an EBM has no rounds to choose from");
        let (rows, mut out) = (features.rows(), zeros(features.rows(), per_row)?);
        let (size, new) =
            (READ_ROWS * per_row.max(1), || Block::new(self.features(), rows.min(READ_ROWS)));
        let run = |block: &mut Block, (at, out): (usize, &mut [T])| {
            block.read(features, at * READ_ROWS..rows.min((at + 1) * READ_ROWS), options.simd);
            work(block, out);
            options.check_interrupt()
        };
        if rows * (self.scores.len() * self.outputs() + self.features().len()) < MIN_PARALLEL_WORK {
            let block = &mut new();
            out.chunks_mut(size).enumerate().try_for_each(|part| run(block, part))?;
        } else {
            sharing_threads(options.threads, || {
                out.par_chunks_mut(size).enumerate().try_for_each_init(new, run)
            })?;
        }
        Ok(out)
    }
}
