//! A fitted model of boosted trees.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use crate::callback::BestRound;
use crate::data::{BaseMargin, Features, Schema, Table};
use crate::error::{Result, ensure};
use crate::memory::zeros;
use crate::names::named_enum;
use crate::objective::{Objective, likeliest};
use crate::parallel::{Interrupt, with_threads};
use crate::predict::{BLOCK_ROWS, add_leaves};
use crate::simd::{SimdLevel, vectorized};
use crate::tree::Tree;

/// Rows times trees below which waking other threads takes longer than the work.
const MIN_PARALLEL_WORK: usize = 20_000;

/// Boosted trees with the schema of their features. Cloning shares the trees.
#[derive(Clone, Debug, PartialEq)]
pub struct Forest {
    pub(crate) schema: Arc<Schema>,
    pub(crate) objective: Objective,
    pub(crate) intercepts: Vec<f64>,
    pub(crate) needs_base_margin: bool,
    /// Round after round, and within a round output after output.
    pub(crate) trees: Vec<Arc<Tree>>,
    pub(crate) best_round: Option<BestRound>,
    pub(crate) attributes: BTreeMap<String, String>,
}

named_enum! {
    /// What a prediction holds.
    #[derive(Default)]
    pub enum Output {
        /// what the objective predicts: a value, probabilities, or a class for `multi:softmax`.
        #[default]
        Prediction = "prediction",
        /// the same, but probabilities for `multi:softmax` too.
        Probability = "probability",
        /// the sum of the trees and the intercept, before the objective's transform.
        Margin = "margin",
    }
}

/// How [`Forest::predict_with`] works.
#[derive(Clone, Debug, Default)]
pub struct PredictOptions<'a> {
    /// What to return.
    pub output: Output,
    /// The rounds whose trees are used; all if `None`.
    pub rounds: Option<Range<usize>>,
    /// Replaces the intercept. Required if the model was fitted with one.
    pub base_margin: Option<BaseMargin<'a>>,
    /// 0 means the CPUs that this process may use.
    pub threads: usize,
    /// The instruction set to use.
    pub simd: SimdLevel,
    /// Lets another thread stop the prediction.
    pub interrupt: Interrupt,
}

impl Forest {
    /// One value per row, or with `multi:softprob` one per row and class, row after row.
    pub fn predict(&self, table: &Table) -> Result<Vec<f64>> {
        self.predict_with(table, &PredictOptions::default())
    }

    /// [`Self::predict`] with a choice of output, rounds and base margin.
    pub fn predict_with(&self, table: &Table, options: &PredictOptions) -> Result<Vec<f64>> {
        let (rows, outputs) = (table.rows(), self.outputs());
        let trees = self.trees_of(options.rounds.clone())?;
        let features = Features::new(table, &self.schema)?;
        self.check_base_margin(options.base_margin, rows)?;
        let score_block = |(block, margins): (usize, &mut [f64])| {
            options.interrupt.check()?;
            let first_row = block * BLOCK_ROWS;
            if let Some(base) = options.base_margin {
                for (at, margin) in margins.iter_mut().enumerate() {
                    *margin = base.at(first_row + at / outputs, at % outputs, outputs);
                }
            }
            add_leaves(trees.iter().map(Arc::as_ref), &features, first_row, outputs, margins);
            if options.base_margin.is_none() {
                let intercepts = self.intercepts.iter().cycle();
                margins.iter_mut().zip(intercepts).for_each(|(margin, add)| *margin += add);
            }
            if options.output != Output::Margin {
                vectorized!(options.simd, _ => self.objective.transform(margins, outputs));
            }
            Ok(())
        };
        let (mut values, block) = (zeros(rows, outputs)?, BLOCK_ROWS * outputs);
        if rows <= BLOCK_ROWS || rows * trees.len() < MIN_PARALLEL_WORK {
            values.chunks_mut(block).enumerate().try_for_each(score_block)?;
        } else {
            let blocks = values.par_chunks_mut(block).enumerate();
            with_threads(options.threads, || blocks.try_for_each(score_block))?;
        }
        if self.values_per_row(options.output) < outputs {
            values = values.chunks_exact(outputs).map(|row| likeliest(row) as f64).collect();
        }
        Ok(values)
    }

    /// How many values a prediction has for each row.
    pub fn values_per_row(&self, output: Output) -> usize {
        match (self.objective, output) {
            (Objective::SoftMax, Output::Prediction) => 1,
            _ => self.outputs(),
        }
    }

    /// The names and types of the features.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The loss that was minimised.
    pub fn objective(&self) -> Objective {
        self.objective
    }

    /// The margin of each output before any tree.
    pub fn intercepts(&self) -> &[f64] {
        &self.intercepts
    }

    /// The number of margins per row: the classes of a multiclass model, otherwise 1.
    pub fn outputs(&self) -> usize {
        self.intercepts.len()
    }

    /// The number of boosting rounds.
    pub fn rounds(&self) -> usize {
        self.trees.len() / self.outputs()
    }

    /// Round after round, one tree for each output.
    pub fn trees(&self) -> impl ExactSizeIterator<Item = &Tree> {
        self.trees.iter().map(Arc::as_ref)
    }

    /// The round that early stopping chose, which is the model's last.
    pub fn best_round(&self) -> Option<BestRound> {
        self.best_round
    }

    /// Text that is saved with the model and plays no part in prediction.
    pub fn attributes(&self) -> &BTreeMap<String, String> {
        &self.attributes
    }

    /// The same model with other attributes.
    pub fn with_attributes(self, attributes: BTreeMap<String, String>) -> Self {
        Forest { attributes, ..self }
    }

    fn trees_of(&self, rounds: Option<Range<usize>>) -> Result<&[Arc<Tree>]> {
        let (count, outputs) = (self.rounds(), self.outputs());
        let Range { start, end } = rounds.unwrap_or(0..count);
        ensure!(
            start <= end && end <= count,
            Parameter,
            "iteration_range ({start}, {end}) is not within the model's {count} rounds"
        );
        Ok(&self.trees[start * outputs..end * outputs])
    }

    pub(crate) fn check_base_margin(&self, given: Option<BaseMargin>, rows: usize) -> Result<()> {
        ensure!(
            given.is_some() || !self.needs_base_margin,
            Data,
            "the model is trained with a base_margin, so these rows need one too; pass base_margin, \
             or base_margin=0 for no offset"
        );
        given.map_or(Ok(()), |base_margin| base_margin.validate(rows, self.outputs()))
    }
}
