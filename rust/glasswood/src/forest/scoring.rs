//! Predictions, leaves and predictions round by round.

use std::ops::Range;

use rayon::prelude::*;

use super::Forest;
use crate::data::{BaseMargin, Features, Table};
use crate::error::{Result, ensure};
use crate::memory::zeros;
use crate::parallel::sharing_threads;
use crate::predict::{BLOCK_ROWS, Job, Output, PredictOptions, Scratch};
use crate::simd::vectorized;
use crate::transform::{Link, Transform, likeliest};

/// Rows times trees and features below which waking other threads takes longer than the work.
const MIN_PARALLEL_WORK: usize = 100_000;
/// Laying out a tree takes about as long as ranking so many rows for it.
const ROWS_PER_LAYOUT: usize = 100 * BLOCK_ROWS;

impl Forest {
    /// One value per row, or with several outputs one per row and output, row after row.
    ///
    /// Columns match by name, in any order, and others are ignored; without names on both sides they
    /// match by position. A category that training lacked counts as missing.
    pub fn predict(&self, table: &Table) -> Result<Vec<f64>> {
        self.predict_with(table, Output::Prediction, &PredictOptions::default())
    }

    /// [`Self::predict`] with a choice of output, rounds and base margin.
    pub fn predict_with(
        &self,
        table: &Table,
        output: Output,
        options: &PredictOptions,
    ) -> Result<Vec<f64>> {
        self.predict_features(&Features::new(table, &self.schema)?, output, options)
    }

    pub(crate) fn predict_features(
        &self,
        features: &Features,
        output: Output,
        options: &PredictOptions,
    ) -> Result<Vec<f64>> {
        let (trees, outputs) = (self.trees_in(options.rounds.clone())?, self.outputs());
        if let Some(part) = self.part_for(&trees, features.rows()) {
            let options = PredictOptions { rounds: None, ..options.clone() };
            return part.predict_features(features, output, &options);
        }
        self.check_base_margin(options.base_margin, features.rows())?;
        let score = |job: &Job, margins: &mut [f64], scratch: &mut Scratch| {
            self.start(job.rows.start, margins, options);
            self.scorer().add_leaves(job, margins, scratch);
            self.finish(margins, output, options);
        };
        let mut values = zeros(features.rows(), self.values_per_row(output))?;
        self.for_each_block(features, trees, options, &mut values, |job, values, scratch| {
            if values.len() == job.rows.len() * outputs {
                return score(job, values, scratch);
            }
            let mut margins = vec![0.0; values.len() * outputs];
            score(job, &mut margins, scratch);
            values.copy_from_slice(&self.choose_classes(margins, output));
        })?;
        Ok(values)
    }

    /// These trees as a model of their own, if that pays: rows are ranked for all of a model's trees.
    fn part_for(&self, trees: &Range<usize>, rows: usize) -> Option<Forest> {
        let pays =
            trees.len() * ROWS_PER_LAYOUT.max(2 * rows) < rows.saturating_mul(self.trees.len());
        let round = |tree: usize| tree / self.trees_per_round();
        pays.then(|| self.slice(round(trees.start)..round(trees.end)).ok())?
    }

    /// The leaf that each row reaches in each tree, row after row. Leaves go by their position in
    /// the tree's nodes, or in an imported model by the number that its maker gives them.
    pub fn predict_leaves(&self, table: &Table, options: &PredictOptions) -> Result<Vec<u32>> {
        let (features, trees) =
            (Features::new(table, &self.schema)?, self.trees_in(options.rounds.clone())?);
        let mut leaves = zeros(table.rows(), trees.len())?;
        self.for_each_block(&features, trees, options, &mut leaves, |job, leaves, scratch| {
            self.scorer().find_leaves(job, leaves, scratch);
            let trees = self.trees[job.trees.clone()].iter().cycle();
            leaves
                .iter_mut()
                .zip(trees)
                .for_each(|(leaf, tree)| *leaf = tree.number(*leaf as usize));
        })?;
        Ok(leaves)
    }

    /// What the margins stand for, unless they become predictions in some rarer way.
    pub fn link(&self) -> Option<Link> {
        match self.transform_for(Output::Probability) {
            Transform::Identity => Some(Link::Identity),
            Transform::Sigmoid(1.0) => Some(Link::Logit),
            Transform::Softmax | Transform::Argmax => Some(Link::MultiLogit),
            Transform::Exp => Some(Link::Log),
            Transform::ExpMinusOne => Some(Link::LogOnePlus),
            Transform::Sorted => Some(Link::Sorted),
            _ => None,
        }
    }

    /// How many values a prediction has for each row.
    pub fn values_per_row(&self, output: Output) -> usize {
        if (self.transform, output) == (Transform::Argmax, Output::Prediction) {
            1
        } else {
            self.outputs()
        }
    }

    /// The positions of the trees of some rounds, or of all.
    #[doc(hidden)]
    pub fn trees_in(&self, rounds: Option<Range<usize>>) -> Result<Range<usize>> {
        let Some(Range { start, end }) = rounds else { return Ok(0..self.trees.len()) };
        let count = self.rounds();
        ensure!(
            start <= end && end <= count,
            Parameter,
            "iteration_range ({start}, {end}) is not within the model's {count} rounds"
        );
        Ok(start * self.trees_per_round()..end * self.trees_per_round())
    }

    pub(crate) fn check_base_margin(&self, given: Option<BaseMargin>, rows: usize) -> Result<()> {
        BaseMargin::check(given, self.needs_base_margin, rows, self.outputs())
    }

    /// Puts any base margins into zeroed margins, for the rows from `first_row` on.
    fn start(&self, first_row: usize, margins: &mut [f64], options: &PredictOptions) {
        match options.base_margin {
            Some(BaseMargin::PerRow(all)) => {
                margins.copy_from_slice(&all[first_row * self.outputs()..][..margins.len()])
            }
            Some(BaseMargin::Constant(value)) => margins.fill(value),
            None => {}
        }
    }

    pub(crate) fn transform_for(&self, output: Output) -> Transform {
        match output {
            Output::Margin => Transform::Identity,
            Output::Probability if self.objective == "binary:logitraw" => Transform::Sigmoid(1.0),
            _ => self.transform,
        }
    }

    /// Adds the intercepts and applies the transform.
    fn finish(&self, margins: &mut [f64], output: Output, options: &PredictOptions) {
        if options.base_margin.is_none() {
            for row in margins.chunks_exact_mut(self.outputs()) {
                row.iter_mut().zip(&self.intercepts).for_each(|(margin, add)| *margin += add);
            }
        }
        if output != Output::Margin {
            vectorized!(options.simd, _ => self.transform_for(output).apply(margins, self.outputs()));
        }
    }

    fn choose_classes(&self, values: Vec<f64>, output: Output) -> Vec<f64> {
        if self.values_per_row(output) == self.outputs() {
            return values;
        }
        values.chunks_exact(self.outputs()).map(|row| likeliest(row) as f64).collect()
    }

    /// `out` has the same number of values for each row.
    fn for_each_block<T: Send>(
        &self,
        features: &Features,
        trees: Range<usize>,
        options: &PredictOptions,
        out: &mut [T],
        work: impl Fn(&Job, &mut [T], &mut Scratch) + Sync,
    ) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let (rows, per_row) = (features.rows(), out.len() / features.rows());
        let run = |scratch: &mut Scratch, (block, out): (usize, &mut [T])| {
            let rows = block * BLOCK_ROWS..rows.min((block + 1) * BLOCK_ROWS);
            work(&Job { features, rows, trees: trees.clone(), simd: options.simd }, out, scratch);
            options.check_interrupt()
        };
        if rows <= BLOCK_ROWS || rows * (trees.len() + self.schema.kinds.len()) < MIN_PARALLEL_WORK
        {
            let scratch = &mut Scratch::default();
            return out
                .chunks_mut(BLOCK_ROWS * per_row)
                .enumerate()
                .try_for_each(|block| run(scratch, block));
        }
        let blocks = out.par_chunks_mut(BLOCK_ROWS * per_row).enumerate();
        sharing_threads(options.threads, || blocks.try_for_each_init(Scratch::default, run))
    }
}

/// The predictions after each round in turn, at the cost of one round each.
///
/// ```
/// # use glasswood::*;
/// # let table = Table::row_major(&[1.0, 2.0, 3.0], 1)?;
/// # let model = Trainer::new(Params::default()).fit(&Dataset::new(&table, &[0.0, 0.0, 1.0])?)?.model;
/// let (mut stages, options) = (Stages::default(), PredictOptions::default());
/// while let Some(predictions) = stages.next(&model, &table, Output::Prediction, &options)? {
///     println!("{predictions:?}");
/// }
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Stages {
    finished: usize,
    sums: Vec<f64>,
}

impl Stages {
    /// The next round's predictions, or `None` after the last. Give the same arguments each time.
    pub fn next(
        &mut self,
        model: &Forest,
        table: &Table,
        output: Output,
        options: &PredictOptions,
    ) -> Result<Option<Vec<f64>>> {
        let (all, step) = (model.trees_in(options.rounds.clone())?, model.trees_per_round());
        let first = all.start + self.finished * step;
        if first >= all.end {
            return Ok(None);
        }
        if self.finished == 0 {
            model.check_base_margin(options.base_margin, table.rows())?;
            self.sums = zeros(table.rows(), model.outputs())?;
            model.start(0, &mut self.sums, options);
        }
        let mut sums = self.sums.clone();
        ensure!(
            sums.len() == table.rows() * model.outputs(),
            Data,
            "the rows changed between two stages"
        );
        let features = Features::new(table, &model.schema)?;
        let part = model.part_for(&(first..first + step), table.rows());
        let (own, trees) =
            part.as_ref().map_or((model, first..first + step), |part| (part, 0..step));
        own.for_each_block(&features, trees, options, &mut sums, |job, sums, scratch| {
            own.scorer().add_leaves(job, sums, scratch);
        })?;
        self.sums.clone_from(&sums);
        self.finished += 1;
        model.finish(&mut sums, output, options);
        Ok(Some(model.choose_classes(sums, output)))
    }
}
