//! What a model remembers about its training columns.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::column::{Category, Quantity};
use super::strings::{Key, Lexicon, Lexicons};
use super::table::positions_by_name;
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
    /// Like `Categorical`, for a column of plain numbers or times that was declared to hold categories.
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
    #[inline(always)]
    pub fn read(self, number: f64) -> f64 {
        match self {
            Convention::Xgboost => f64::from(number as f32),
            Convention::Lightgbm if number.abs() <= f64::from(1e-35f32) => 0.0,
            _ => number,
        }
    }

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
    pub(crate) lexicons: Lexicons,
}

impl Schema {
    pub(crate) fn new(
        names: Option<Vec<String>>,
        kinds: Vec<FeatureKind>,
        convention: Convention,
    ) -> Self {
        Schema { names, kinds, missing: None, convention, lexicons: Lexicons::default() }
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
    /// It may panic if there is no such feature.
    pub fn name(&self, feature: usize) -> String {
        match &self.names {
            Some(names) => names[feature].clone(),
            None if self.convention.is_ebm() => format!("feature_{feature:04}"),
            None => format!("f{feature}"),
        }
    }

    /// Whether a space in a column's name matches an underscore in a feature's, as in LightGBM.
    #[doc(hidden)]
    pub fn reads_spaces_as_underscores(&self) -> bool {
        self.convention == Convention::Lightgbm
    }

    /// One of a feature's thresholds as text: a number, a date or a time.
    pub fn format_threshold(&self, feature: usize, threshold: f64) -> String {
        match self.kinds[feature] {
            FeatureKind::Ordered(quantity) => quantity.format_threshold(threshold),
            _ => Quantity::Number.format_threshold(threshold),
        }
    }

    /// That of a feature which has categories.
    pub(super) fn lexicon(&self, feature: usize) -> &Lexicon {
        let has_categories = |feature: &usize| self.kinds[*feature].categories().is_some();
        let all = self.lexicons.0.get_or_init(|| {
            (0..self.kinds.len()).filter(has_categories).map(|at| (at, OnceLock::new())).collect()
        });
        all[&feature].get_or_init(|| {
            let mut lexicon = Lexicon::new(self.kinds[feature].categories().unwrap_or_default());
            if self.convention == Convention::Interpret {
                // InterpretML names the categories of a boolean 0 and 1.
                for (name, digit) in [("False", "0"), ("True", "1")] {
                    lexicon.add(name, lexicon.code(Key::of(digit)));
                }
            }
            lexicon
        })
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
        label(self.names(), feature)
    }
}

pub(super) fn label(names: Option<&[String]>, column: usize) -> String {
    names.map_or_else(|| format!("column {column}"), |names| format!("column {:?}", names[column]))
}
