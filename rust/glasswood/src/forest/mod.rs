//! A fitted model of boosted trees.

mod scoring;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use scoring::Stages;

use crate::callback::BestRound;
use crate::data::{Convention, Dataset, Schema};
use crate::error::{Result, ensure};
use crate::predict::{Scorer, trees_for};
use crate::shap::Plans;
use crate::transform::Transform;
use crate::tree::Tree;

/// Boosted trees with the schema of their features. Cloning shares the trees.
#[derive(Clone, Debug, PartialEq)]
pub struct Forest {
    pub(crate) schema: Arc<Schema>,
    pub(crate) objective: String,
    /// What a continued fit inherits: the objective's parameters and any constraints, as text.
    pub(crate) params: BTreeMap<String, String>,
    pub(crate) transform: Transform,
    pub(crate) intercepts: Vec<f64>,
    pub(crate) needs_base_margin: bool,
    /// If it was fitted on a sparse matrix, the features that had missing values there.
    pub(crate) sparse: Option<BTreeSet<usize>>,
    /// Round after round, and within a round output after output.
    pub(crate) trees: Vec<Arc<Tree>>,
    /// The trees that each output gets in a round.
    pub(crate) parallel_trees: usize,
    pub(crate) best_round: Option<BestRound>,
    pub(crate) attributes: BTreeMap<String, String>,
    layouts: Layouts,
}

/// What is derived from the trees on first use.
#[derive(Clone, Default)]
struct Layouts {
    scorer: OnceLock<Arc<Scorer>>,
    plans: OnceLock<Arc<Plans>>,
}

impl PartialEq for Layouts {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Layouts {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("..")
    }
}

impl Forest {
    /// A model without trees.
    pub(crate) fn new(
        schema: Schema,
        objective: String,
        transform: Transform,
        intercepts: Vec<f64>,
    ) -> Self {
        Forest {
            schema: Arc::new(schema),
            objective,
            params: BTreeMap::new(),
            transform,
            intercepts,
            needs_base_margin: false,
            sparse: None,
            trees: Vec::new(),
            parallel_trees: 1,
            best_round: None,
            attributes: BTreeMap::new(),
            layouts: Layouts::default(),
        }
    }

    pub(crate) fn push(&mut self, tree: Tree) {
        self.trees.push(Arc::new(tree));
        self.layouts = Layouts::default();
    }

    /// Drops the rounds after the best one.
    pub(crate) fn keep_best(&mut self, best: BestRound) {
        self.trees.truncate((best.iteration + 1) * self.trees_per_round());
        (self.best_round, self.layouts) = (Some(best), Layouts::default());
    }

    /// The model of these rounds alone, with the same intercepts. It shares their trees.
    pub fn slice(&self, rounds: impl IntoIterator<Item = usize>) -> Result<Self> {
        let (mut trees, count) = (Vec::new(), self.rounds());
        for round in rounds {
            ensure!(round < count, Parameter, "there is no round {round}, only {count} rounds");
            trees.extend_from_slice(
                &self.trees[round * self.trees_per_round()..][..self.trees_per_round()],
            );
        }
        Ok(Forest {
            schema: self.schema.clone(),
            objective: self.objective.clone(),
            params: self.params.clone(),
            intercepts: self.intercepts.clone(),
            attributes: self.attributes.clone(),
            sparse: self.sparse.clone(),
            trees,
            best_round: None,
            layouts: Layouts::default(),
            ..*self
        })
    }

    /// The intercepts that these rows get: none if they have base margins.
    pub(crate) fn intercepts_for(&self, data: &Dataset) -> Vec<f64> {
        if data.base_margin.is_some() { vec![0.0; self.outputs()] } else { self.intercepts.clone() }
    }

    /// The names and types of the features.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The name of the loss that was minimised, as the library that fitted the model spells it.
    pub fn objective(&self) -> &str {
        &self.objective
    }

    /// The margin of each output before any tree.
    pub fn intercepts(&self) -> &[f64] {
        &self.intercepts
    }

    /// The number of margins per row: one for each class or target.
    pub fn outputs(&self) -> usize {
        self.intercepts.len()
    }

    /// The number of boosting rounds.
    pub fn rounds(&self) -> usize {
        self.trees.len() / self.trees_per_round()
    }

    /// Round after round, and within a round output after output.
    pub fn trees(&self) -> impl ExactSizeIterator<Item = &Tree> {
        self.trees.iter().map(Arc::as_ref)
    }

    /// The tree at a position in [`Self::trees`].
    pub fn tree(&self, position: usize) -> Option<&Tree> {
        self.trees.get(position).map(Arc::as_ref)
    }

    /// The trees that each output gets in a round.
    pub fn parallel_trees(&self) -> usize {
        self.parallel_trees
    }

    /// The output that the tree at this position adds to.
    pub fn output_of(&self, tree: usize) -> usize {
        tree / self.parallel_trees % self.outputs()
    }

    /// The round that early stopping chose. In a model that Glasswood fitted, it is the last.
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

    /// The same model, for data in which `marker` stands for a missing value. XGBoost's files do
    /// not record theirs.
    pub fn with_missing(mut self, marker: f64) -> Result<Self> {
        let is_single = self.schema.convention == Convention::Xgboost;
        let marker = if is_single { f64::from(marker as f32) } else { marker };
        if !marker.is_nan() {
            let own = *Arc::make_mut(&mut self.schema).missing.get_or_insert(marker);
            ensure!(own == marker, Parameter, "missing={marker}, but the model has missing={own}");
        }
        Ok(self)
    }

    /// The same model with other names for its features, or with none.
    pub fn with_names(mut self, names: Option<Vec<String>>) -> Result<Self> {
        Arc::make_mut(&mut self.schema).names = names;
        self.schema.validate().map(|()| self)
    }

    pub(crate) fn trees_per_round(&self) -> usize {
        self.outputs() * self.parallel_trees
    }

    /// Those of `trees`, which are whole rounds, that add to `output`.
    pub(crate) fn trees_for(
        &self,
        output: usize,
        trees: Range<usize>,
    ) -> impl Iterator<Item = usize> {
        trees_for(output, trees, self.outputs(), self.parallel_trees)
    }

    fn scorer(&self) -> &Scorer {
        self.layouts.scorer.get_or_init(|| {
            let outputs = (0..self.trees.len()).map(|tree| self.output_of(tree) as u32).collect();
            Arc::new(Scorer::new(&self.schema, &self.trees, outputs, self.parallel_trees))
        })
    }

    pub(crate) fn plans(&self) -> &Plans {
        self.layouts.plans.get_or_init(|| Arc::new(Plans::new(&self.trees)))
    }
}
