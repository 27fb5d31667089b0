//! How users refer to a feature, and to the way that a score may run in it.

use crate::error::{Error, Result, suggestion};

/// A feature, by name or by position.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(untagged)]
pub enum FeatureId {
    /// The name of its column; if the columns have none, `f0` or `feature_0000` and so on.
    Name(String),
    /// The number of its column, from 0.
    Position(usize),
}

impl From<&str> for FeatureId {
    fn from(name: &str) -> Self {
        FeatureId::Name(name.to_owned())
    }
}

impl From<usize> for FeatureId {
    fn from(position: usize) -> Self {
        FeatureId::Position(position)
    }
}

impl FeatureId {
    /// Its position among so many features, which may have names.
    pub(crate) fn find(&self, names: Option<&[String]>, count: usize) -> Result<usize> {
        let position = match (self, names) {
            (FeatureId::Position(position), _) => Some(*position),
            (FeatureId::Name(name), Some(names)) => names.iter().position(|known| known == name),
            (FeatureId::Name(name), None) => {
                let number = name.strip_prefix("feature_").or(name.strip_prefix('f'));
                number.and_then(|number| number.parse().ok())
            }
        };
        position.filter(|position| *position < count).ok_or_else(|| {
            Error::Parameter(match self {
                FeatureId::Position(at) => {
                    format!("there is no feature {at}, only {count} features")
                }
                FeatureId::Name(name) => {
                    let hint = suggestion(name, names.into_iter().flatten().map(String::as_str));
                    format!("there is no feature {name:?}{hint}")
                }
            })
        })
    }
}

/// Which way a score runs as a feature rises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// It never falls.
    Increasing,
    /// It never rises.
    Decreasing,
}

impl Direction {
    pub(crate) fn sign(self) -> f64 {
        if self == Direction::Increasing { 1.0 } else { -1.0 }
    }
}
