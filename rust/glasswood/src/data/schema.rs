//! What a model remembers about its training columns.

use foldhash::HashSet;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::column::{Category, Content, Quantity};
use super::features::find_columns;
use super::table::{Counted, Table, positions_by_name};
use crate::error::{Result, ensure};

/// The type of one feature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FeatureKind {
    /// Values that are split by a threshold.
    Ordered(Quantity),
    /// Strings or dictionary values, in ascending order. Trees refer to them by position.
    Categorical(Vec<Category>),
    /// Like `Categorical`, for a column of plain numbers that was declared to hold categories.
    Coded(Vec<Category>),
    /// Numbers that an imported model cuts to whole codes. A code below this count is its own
    /// position; all other numbers share the position after those.
    Truncated(u32),
    /// A column with no values in training. It is never read.
    Empty,
}

impl FeatureKind {
    /// The categories seen in training, if this is a categorical feature.
    pub fn categories(&self) -> Option<&[Category]> {
        match self {
            FeatureKind::Categorical(categories) | FeatureKind::Coded(categories) => {
                Some(categories)
            }
            _ => None,
        }
    }

    /// How many positions its categories have, if it is split by sets.
    pub fn category_count(&self) -> Option<usize> {
        match self {
            FeatureKind::Truncated(count) => Some(*count as usize + 1),
            _ => self.categories().map(<[Category]>::len),
        }
    }
}

/// Whose way of reading numbers a model keeps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Convention {
    Glasswood,
    /// Rounded to float32.
    Xgboost,
    /// Zero if within 1e-35 of it. Spaces in names are underscores.
    Lightgbm,
    /// An EBM's: text in a numeric feature is parsed, and is unknown if it is no number.
    Ebm,
    /// The same. InterpretML names every category by text, so numbers match the text that spells them.
    Interpret,
}

impl Convention {
    pub fn is_ebm(self) -> bool {
        matches!(self, Convention::Ebm | Convention::Interpret)
    }
}

/// The names and types of a model's features.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    pub(crate) names: Option<Vec<String>>,
    pub(crate) kinds: Vec<FeatureKind>,
    pub(crate) missing: Option<f64>,
    pub(crate) convention: Convention,
}

impl Schema {
    pub(crate) fn new(
        names: Option<Vec<String>>,
        kinds: Vec<FeatureKind>,
        convention: Convention,
    ) -> Self {
        Schema { names, kinds, missing: None, convention }
    }

    /// The feature names, if the training columns had any.
    pub fn names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    /// The number that counts as missing besides NaN, if any.
    pub fn missing(&self) -> Option<f64> {
        self.missing
    }

    /// The type of each feature.
    pub fn kinds(&self) -> &[FeatureKind] {
        &self.kinds
    }

    /// A feature's name. If there are none: `f0` and so on, or in an EBM `feature_0000`.
    pub fn name(&self, feature: usize) -> String {
        match &self.names {
            Some(names) => names[feature].clone(),
            None if self.convention.is_ebm() => format!("feature_{feature:04}"),
            None => format!("f{feature}"),
        }
    }

    /// Reads the schema off training data. Rows of weight zero contribute no categories.
    pub(crate) fn infer(table: &Table, weights: Option<&[f64]>) -> Result<Schema> {
        Self::infer_with(table, weights, |_| false)
    }

    /// The same, with more columns of numbers declared to hold categories.
    pub(crate) fn infer_with(
        table: &Table,
        weights: Option<&[f64]>,
        is_coded: impl Fn(usize) -> bool + Sync,
    ) -> Result<Schema> {
        let counts = Counted::new(table.rows(), weights);
        let kind =
            |at| infer_kind(table, at, is_coded(at) || table.is_declared_categorical(at), counts);
        let kinds = (0..table.columns()).into_par_iter().map(kind);
        let schema = Schema {
            names: table.names().map(<[String]>::to_vec),
            kinds: kinds.collect(),
            missing: table.missing(),
            convention: Convention::Glasswood,
        };
        for (feature, kind) in schema.kinds.iter().enumerate() {
            let FeatureKind::Coded(all) = kind else { continue };
            let is_huge = |code: &Category| matches!(code, Category::Integer(code) if code.unsigned_abs() >= 1 << 53);
            ensure!(
                !all.iter().any(is_huge),
                Data,
                "{} has codes past 2⁵³, which floats cannot tell apart; make it a string or \
                 category column",
                schema.label(feature)
            );
        }
        Ok(schema)
    }

    /// The same schema with the categories that are new in a table, and types for the features that
    /// had no values before.
    pub(crate) fn widened(&self, table: &Table, weights: Option<&[f64]>) -> Result<Schema> {
        let (mut schema, counts) = (self.clone(), Counted::new(table.rows(), weights));
        for (kind, column) in schema.kinds.iter_mut().zip(find_columns(table, self)?) {
            let is_coded =
                matches!(kind, FeatureKind::Coded(_)) || table.is_declared_categorical(column);
            let is_text = |all: &[Category]| matches!(all.last(), Some(Category::Text(_)));
            match kind {
                FeatureKind::Empty => *kind = infer_kind(table, column, is_coded, counts),
                FeatureKind::Categorical(known) | FeatureKind::Coded(known) => {
                    let found = infer_kind(table, column, is_coded, counts);
                    // A change of type stays the error that it is at prediction.
                    let found = found.categories().filter(|all| is_text(all) == is_text(known));
                    *known = sorted(known.iter().chain(found.unwrap_or_default()).cloned());
                }
                _ => {}
            }
        }
        Ok(schema)
    }

    /// Checks a schema that came from a file.
    pub(crate) fn validate(&self) -> Result<()> {
        if let Some(names) = &self.names {
            let (given, features) = (names.len(), self.kinds.len());
            ensure!(given == features, Data, "there are {given} names for {features} features");
            positions_by_name(names)?;
        }
        for (feature, kind) in self.kinds.iter().enumerate() {
            let is_sorted = kind.categories().is_none_or(|all| all.is_sorted_by(|a, b| a < b));
            ensure!(is_sorted, Data, "the categories of {} are out of order", self.label(feature));
        }
        Ok(())
    }

    pub(crate) fn check_feature(&self, feature: usize) -> Result<()> {
        let count = self.kinds.len();
        ensure!(feature < count, Parameter, "there is no feature {feature}, only {count} features");
        Ok(())
    }

    /// How messages refer to a feature.
    pub(crate) fn label(&self, feature: usize) -> String {
        match &self.names {
            Some(names) => format!("column {:?}", names[feature]),
            None => format!("column {feature}"),
        }
    }
}

fn infer_kind(table: &Table, column: usize, is_coded: bool, counts: Counted) -> FeatureKind {
    let visit_values = |visit: &mut dyn FnMut(f64)| {
        table.any(column, counts, |value| {
            if !value.is_nan() {
                visit(value);
            }
            false
        });
    };
    let kind = match table.content(column) {
        Content::Levels(levels) => {
            let mut used = vec![false; levels.len()];
            visit_values(&mut |at| {
                used.get_mut(at as isize as usize).into_iter().for_each(|is| *is = true)
            });
            let seen = levels.iter().zip(used).filter(|(_, is_used)| *is_used);
            FeatureKind::Categorical(sorted(seen.filter_map(|(level, _)| level.clone())))
        }
        Content::Ordered(_) if is_coded => {
            let mut seen = HashSet::default();
            visit_values(&mut |value| _ = seen.insert(value.to_bits()));
            let values = seen.into_iter().map(f64::from_bits);
            FeatureKind::Coded(sorted(values.filter_map(Category::from_number)))
        }
        Content::Ordered(quantity) => {
            let has_values = table.any(column, counts, |value| !value.is_nan());
            if has_values { FeatureKind::Ordered(*quantity) } else { FeatureKind::Empty }
        }
    };
    if kind.categories().is_some_and(<[Category]>::is_empty) { FeatureKind::Empty } else { kind }
}

fn sorted(categories: impl Iterator<Item = Category>) -> Vec<Category> {
    let mut categories: Vec<Category> = categories.collect();
    categories.sort_unstable();
    categories.dedup();
    categories
}
