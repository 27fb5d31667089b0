//! Either family of models as trees over signals, which need nothing of a schema's rules.

use foldhash::HashMap;

use super::inputs::Levels;
use super::sets::Chains;
use crate::data::{FeatureKind, Schema};
use crate::error::{Result, ensure};
use crate::forest::Forest;
use crate::predict::Output;
use crate::transform::Transform;
use crate::tree::{Rule, Tree};

/// What splits read from one feature.
#[derive(Clone, Debug, PartialEq)]
pub struct Signal {
    /// A position in the schema.
    pub feature: usize,
    /// What is made of its column.
    pub reading: Reading,
}

/// How a column becomes a [`Signal`].
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// The number itself, or a time in seconds.
    Value,
    /// The position of its category among the [`Levels`]. Any other value is missing.
    Category,
    /// A number that goes by the category.
    Lookup {
        /// One for each of the [`Levels`].
        values: Vec<u32>,
        /// Those for a missing value and for an unseen category, unless both leave it missing.
        absent: Option<[u32; 2]>,
    },
}

/// A model in the form that its exports are made from: a sum of trees whose splits name
/// [`Self::signals`] in place of features, and compare them as they are.
///
/// ```
/// # use glasswood::*;
/// let table = Table::from_columns([("age", Column::numbers([20.0, 60.0]))])?;
/// let params = Params::default().n_estimators(1).learning_rate(1.0).reg_lambda(0.0);
/// let model = Trainer::new(params).fit(&Dataset::new(&table, &[1.0, 3.0])?)?.model;
/// let sql = model.portable(Output::Prediction)?.to_sql(&SqlOptions::default())?;
/// assert_eq!(sql, [r#"((CASE WHEN "age"::DOUBLE < 4e1 THEN -1e0 ELSE 1e0 END + 2e0))"#]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Portable {
    /// The model's.
    pub schema: Schema,
    /// What the splits read.
    pub signals: Vec<Signal>,
    /// Each with the output that it adds to. Only the leaves' values count.
    pub trees: Vec<(usize, Tree)>,
    /// One for each output.
    pub intercepts: Vec<f64>,
    pub(super) needs_offset: bool,
    /// Whether an offset replaces the intercept, and does not add to it.
    pub offset_replaces_intercept: bool,
    /// From margins to the output.
    pub transform: Transform,
}

impl Portable {
    pub(super) fn new(schema: &Schema, intercepts: &[f64], transform: Transform) -> Self {
        Portable {
            schema: schema.clone(),
            signals: Vec::new(),
            trees: Vec::new(),
            intercepts: intercepts.to_vec(),
            needs_offset: false,
            offset_replaces_intercept: false,
            transform,
        }
    }

    pub(super) fn add_signal(&mut self, feature: usize, reading: Reading) -> usize {
        self.signals.push(Signal { feature, reading });
        self.signals.len() - 1
    }

    /// The [`Levels`] of a categorical feature.
    pub fn levels(&self, feature: usize) -> Result<Levels> {
        self.schema.check_feature(feature)?;
        self.schema.levels(feature)
    }

    /// The closed ranges of plain numbers that count as missing, besides NaN.
    pub fn missing_ranges(&self) -> Vec<[f64; 2]> {
        self.schema.marked()
    }

    /// Refuses this number of offsets per row, unless it is one, one for each output, or none for a
    /// model that needs none.
    pub fn check_offsets(&self, count: usize) -> Result<()> {
        ensure!(
            count > 0 || !self.needs_offset,
            Parameter,
            "the model is trained with an offset; pass base_margin, which is its column's name, or 0 for no offset"
        );
        let outputs = self.intercepts.len();
        ensure!(
            [0, 1, outputs].contains(&count),
            Parameter,
            "got {count} offsets for {outputs} outputs"
        );
        Ok(())
    }

    /// Refuses a model that tells apart numbers which float32 columns cannot.
    pub fn check_float32(&self) -> Result<()> {
        let splits = self.trees.iter().flat_map(|tree| &tree.1.nodes).flat_map(|node| &node.split);
        self.schema.check_single(splits.map(|split| (self.signals[split.feature].feature, split)))
    }
}

impl Forest {
    /// The form for exports of this output. `multi:softmax` gives probabilities.
    pub fn portable(&self, output: Output) -> Result<Portable> {
        let transform = match self.transform_for(output) {
            Transform::Argmax => Transform::Softmax,
            other => other,
        };
        let mut model = Portable::new(&self.schema, &self.intercepts, transform);
        (model.needs_offset, model.offset_replaces_intercept) = (self.needs_base_margin, true);
        let (chains, mut plain) = (Chains::new(self, &mut model), HashMap::default());
        let mut cuts = HashMap::default();
        for (at, tree) in self.trees().enumerate() {
            let mut tree = tree.clone();
            for split in tree.nodes.iter_mut().flat_map(|node| &mut node.split) {
                let feature = split.feature;
                ensure!(
                    self.schema.kinds[feature] != FeatureKind::Empty,
                    Export,
                    "{} is split on, but has no type",
                    self.schema.label(feature)
                );
                if let Some((signal, cut)) = chains.find(split) {
                    (split.feature, split.rule) = (signal, Rule::Threshold(cut));
                    continue;
                }
                let mut reading = Reading::Category;
                if let Rule::Threshold(cut) = &mut split.rule {
                    let raw = || self.schema.raw_cut(feature, *cut);
                    (*cut, reading) =
                        (*cuts.entry((feature, cut.to_bits())).or_insert_with(raw), Reading::Value);
                }
                split.feature =
                    *plain.entry(feature).or_insert_with(|| model.add_signal(feature, reading));
            }
            model.trees.push((self.output_of(at), tree));
        }
        Ok(model)
    }
}
