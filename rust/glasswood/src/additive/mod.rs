//! A fitted Explainable Boosting Machine: an intercept plus one table look-up per term.

mod binning;
mod edit;
mod isotonic;
mod merge;
mod purify;
mod scoring;
mod tensor;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use binning::Binning;
pub(crate) use scoring::{Axes, Block, add_scores};
pub(crate) use tensor::{has_weightless_end, projection};

use crate::data::Schema;
use crate::error::{Result, ensure};
use crate::names::named_enum;
use crate::predict::Output;
use crate::transform::{Link, Transform};

/// Shapley values against a background visit every subset of a term's features.
const MAX_TERM_FEATURES: usize = 8;

named_enum! {
    /// How much a term matters.
    pub enum TermImportance {
        /// its mean absolute score over the training rows, and over the classes.
        MeanAbsolute = "avg_weight",
        /// the range of its scores.
        Range = "min_max",
    }
}

/// How an EBM bins one feature.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EbmFeature {
    /// The bins of main terms, then of pairs, and so on. The last serves all larger terms.
    pub levels: Vec<Binning>,
    /// Whether it has categories whose bins are in a meaningful order.
    pub is_ordinal: bool,
    /// The lowest and highest value in training, if it is continuous and they are known.
    pub bounds: Option<[f64; 2]>,
}

impl EbmFeature {
    /// `continuous`, `ordinal` or `nominal`.
    pub fn type_name(&self) -> &'static str {
        match (self.levels[0].cuts(), self.is_ordinal) {
            (Some(_), _) => "continuous",
            (None, true) => "ordinal",
            (None, false) => "nominal",
        }
    }

    pub(crate) fn is_nominal(&self) -> bool {
        self.levels[0].cuts().is_none() && !self.is_ordinal
    }

    /// The level of a term with this many features.
    pub(crate) fn level_for(&self, order: usize) -> usize {
        order.min(self.levels.len()) - 1
    }

    /// Its bins in a term with this many features.
    pub fn bins_for(&self, order: usize) -> &Binning {
        &self.levels[self.level_for(order)]
    }
}

/// What is known about one table of scores. Tables have an axis for each feature and then one for
/// the outputs, and the last varies fastest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Term {
    /// Positions in the schema.
    pub features: Vec<usize>,
    /// The weight of the training rows in each cell, with no axis for outputs. This and the next are
    /// empty if the model came from a file that lacks them.
    pub weights: Vec<f64>,
    /// The standard deviation of each score over the bags.
    pub deviations: Vec<f64>,
    /// For each bag, its table minus the model's. Kept as differences, they follow any edit.
    pub spreads: Vec<Vec<f64>>,
}

/// One of the models that were averaged.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Bag {
    /// The weight of its training rows.
    pub weight: f64,
    /// Its intercepts minus the model's.
    pub intercept_spread: Vec<f64>,
    /// The boosting steps that it ran for the main terms, then for the pairs.
    pub steps: Vec<u64>,
}

/// All of a model but its scores.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Structure {
    pub schema: Schema,
    pub objective: String,
    pub link: Link,
    pub needs_base_margin: bool,
    pub features: Vec<EbmFeature>,
    pub terms: Vec<Arc<Term>>,
    pub bags: Vec<Bag>,
    pub attributes: BTreeMap<String, String>,
}

impl Structure {
    /// Without terms or bags.
    pub fn new(schema: Schema, features: Vec<EbmFeature>, objective: String, link: Link) -> Self {
        let (terms, bags, attributes) = Default::default();
        Structure {
            schema,
            objective,
            link,
            needs_base_margin: false,
            features,
            terms,
            bags,
            attributes,
        }
    }
}

/// An Explainable Boosting Machine, from an [`EbmTrainer`](crate::EbmTrainer) or a file. It owns
/// its scores, or borrows them through [`Ebm::with_scores`].
#[derive(Clone, Debug, PartialEq)]
pub struct Ebm<Scores = Vec<f64>> {
    pub(crate) structure: Arc<Structure>,
    pub(crate) intercepts: Vec<f64>,
    pub(crate) scores: Vec<Scores>,
}

impl<Scores: AsRef<[f64]>> Ebm<Scores> {
    /// The names and types of the features.
    pub fn schema(&self) -> &Schema {
        &self.structure.schema
    }

    /// The name of the loss that was minimised.
    pub fn objective(&self) -> &str {
        &self.structure.objective
    }

    /// How margins become predictions.
    pub fn link(&self) -> Link {
        self.structure.link
    }

    /// The bins of each feature of the schema.
    pub fn features(&self) -> &[EbmFeature] {
        &self.structure.features
    }

    /// Each output's margin before any term.
    pub fn intercepts(&self) -> &[f64] {
        &self.intercepts
    }

    /// The number of margins per row: one for each target or quantile, or each of over two classes.
    pub fn outputs(&self) -> usize {
        self.intercepts.len()
    }

    /// The terms, in the order in which the other methods number them.
    pub fn terms(&self) -> impl ExactSizeIterator<Item = &Term> {
        self.structure.terms.iter().map(Arc::as_ref)
    }

    /// The models that were averaged. There are none if it came from a file that lacks them.
    pub fn bags(&self) -> &[Bag] {
        &self.structure.bags
    }

    /// A term's table. Like all that take a term and cannot fail, it panics if there is no such term.
    pub fn scores(&self, term: usize) -> &[f64] {
        self.scores[term].as_ref()
    }

    /// The number of bins along each of a term's features.
    pub fn shape(&self, term: usize) -> Vec<usize> {
        self.axes(term).map(|axis| self.bins_at(axis).count()).collect()
    }

    /// The names of a term's features, joined by ` & `.
    pub fn term_name(&self, term: usize) -> String {
        let features = self.structure.terms[term].features.iter();
        Vec::from_iter(features.map(|&feature| self.schema().name(feature))).join(" & ")
    }

    /// The position of the term with this name.
    pub fn find_term(&self, name: &str) -> Result<usize> {
        let names: Vec<String> = (0..self.scores.len()).map(|term| self.term_name(term)).collect();
        names.iter().position(|known| known == name).ok_or_else(|| {
            let hint = crate::error::suggestion(name, names.iter().map(String::as_str));
            crate::Error::Parameter(format!("the model has no term {name:?}{hint}"))
        })
    }

    /// Text that is saved with the model and plays no part in prediction.
    pub fn attributes(&self) -> &BTreeMap<String, String> {
        &self.structure.attributes
    }

    /// The same model with other attributes.
    pub fn with_attributes(mut self, attributes: BTreeMap<String, String>) -> Self {
        Arc::make_mut(&mut self.structure).attributes = attributes;
        self
    }

    /// The same model with other intercepts and tables of the same sizes. Nothing is copied.
    pub fn with_scores<Other: AsRef<[f64]>>(
        &self,
        intercepts: Vec<f64>,
        scores: Vec<Other>,
    ) -> Result<Ebm<Other>> {
        let (given, terms) = (scores.len(), self.scores.len());
        ensure!(given == terms, Parameter, "got {given} tables of scores for {terms} terms");
        let (given, outputs) = (intercepts.len(), self.outputs());
        ensure!(given == outputs, Parameter, "got {given} intercepts for {outputs} outputs");
        for (term, table) in scores.iter().enumerate() {
            if table.as_ref().len() != self.scores(term).len() {
                self.check_length(term, "scores", table.as_ref().len(), outputs)?;
            }
        }
        Ok(Ebm { structure: self.structure.clone(), intercepts, scores })
    }

    /// A value for each term.
    pub fn term_importances(&self, kind: TermImportance) -> Result<Vec<f64>> {
        let importance = |term: usize| {
            let scores = self.scores(term);
            if kind == TermImportance::Range {
                let extreme =
                    |pick: fn(f64, f64) -> f64| scores.iter().copied().fold(f64::NAN, pick);
                return Ok(extreme(f64::max) - extreme(f64::min));
            }
            let sizes = Vec::from_iter(scores.iter().map(|score| score.abs()));
            let means = tensor::means(&sizes, self.weights(term)?);
            Ok(means.iter().sum::<f64>() / means.len() as f64)
        };
        (0..self.scores.len()).map(importance).collect()
    }

    pub(crate) fn axes(&self, term: usize) -> impl Axes {
        let features = &self.structure.terms[term].features;
        features
            .iter()
            .map(|&feature| (feature, self.features()[feature].level_for(features.len())))
    }

    pub(crate) fn bins_at(&self, (feature, level): (usize, usize)) -> &Binning {
        &self.features()[feature].levels[level]
    }

    pub(crate) fn transform_for(&self, output: Output) -> Transform {
        if output == Output::Margin { Transform::Identity } else { self.link().into() }
    }

    fn weights(&self, term: usize) -> Result<&[f64]> {
        let weights = &self.structure.terms[term].weights;
        ensure!(
            !weights.is_empty(),
            Parameter,
            "this needs bin weights, which the model's file lacks; export it with detail=\"all\""
        );
        Ok(weights)
    }

    fn check_bags(&self) -> Result<()> {
        ensure!(
            !self.bags().is_empty(),
            Parameter,
            "this needs the bags, which the model's file lacks; export it with detail=\"all\""
        );
        Ok(())
    }

    fn check_term(&self, term: usize) -> Result<()> {
        let count = self.scores.len();
        ensure!(term < count, Parameter, "there is no term {term}, only {count} terms");
        Ok(())
    }

    fn check_length(&self, term: usize, what: &str, given: usize, per_cell: usize) -> Result<()> {
        let needed = self
            .axes(term)
            .map(|axis| self.bins_at(axis).count())
            .fold(per_cell, usize::saturating_mul);
        ensure!(
            given == needed,
            Parameter,
            "term {:?} has {given} {what}, but its bins need {needed}",
            self.term_name(term)
        );
        Ok(())
    }

    /// Checks a model that came from a file.
    pub(crate) fn validate(&self) -> Result<()> {
        let (Structure { schema, features, bags, link, .. }, outputs) =
            (&*self.structure, self.outputs());
        schema.validate()?;
        let suits = match link {
            Link::MultiLogit => outputs > 1,
            Link::Logit => outputs == 1,
            _ => outputs > 0,
        };
        ensure!(suits, Data, "{outputs} intercepts do not suit the link {link}");
        ensure!(
            features.len() == schema.kinds.len(),
            Data,
            "its features and its schema differ in number"
        );
        for (at, (feature, kind)) in features.iter().zip(&schema.kinds).enumerate() {
            let suits =
                !feature.levels.is_empty() && feature.levels.iter().all(|bins| bins.suits(kind));
            ensure!(suits, Data, "the bins of {} do not suit its type", schema.label(at));
        }
        let is_whole = |bag: &Bag| bag.intercept_spread.len() == outputs && bag.weight > 0.0;
        ensure!(bags.iter().all(is_whole), Data, "a bag lacks its weight or its intercepts");
        for (at, term) in self.terms().enumerate() {
            let order = term.features.len();
            ensure!(
                (1..=MAX_TERM_FEATURES).contains(&order),
                Data,
                "a term has {order} features; from 1 to {MAX_TERM_FEATURES} are supported"
            );
            for (axis, feature) in term.features.iter().enumerate() {
                schema.check_feature(*feature)?;
                ensure!(
                    !term.features[..axis].contains(feature),
                    Data,
                    "a term has one feature twice"
                );
            }
            self.check_length(at, "scores", self.scores(at).len(), outputs)?;
            for (what, table, per_cell) in
                [("weights", &term.weights, 1), ("deviations", &term.deviations, outputs)]
            {
                if !table.is_empty() {
                    self.check_length(at, what, table.len(), per_cell)?;
                }
            }
            ensure!(
                term.spreads.len() == bags.len(),
                Data,
                "term {:?} lacks some bags",
                self.term_name(at)
            );
            for spread in &term.spreads {
                self.check_length(at, "scores in a bag", spread.len(), outputs)?;
            }
        }
        Ok(())
    }
}
