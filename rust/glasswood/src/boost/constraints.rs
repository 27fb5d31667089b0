//! Monotone and interaction constraints as users give them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Params;
use crate::data::{Direction, FeatureId, Schema};
use crate::error::{Result, ensure};
use crate::grow::Constraints;
use crate::parameters::Value;

/// The features in which margins may only rise or only fall; see [`Params::monotone`].
///
/// As text it is `(1,0,-1)` with a sign for every feature, or JSON such as `{"age": 1}`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Monotone {
    directions: Vec<(FeatureId, Direction)>,
    /// How many features there must be, if each was given a sign.
    features: Option<usize>,
}

/// The sets of features that may share a path from a tree's root; see [`Params::interacting`].
///
/// As text it is JSON such as `[[0, 1], ["age", "plan"]]`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InteractionGroups(Vec<Vec<FeatureId>>);

/// JSON, or the tuple of numbers that XGBoost takes.
fn from_text<T: DeserializeOwned>(text: &str, expected: &str) -> Result<T, String> {
    let list = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
    let json =
        list.map_or(text.to_owned(), |list| format!("[{}]", list.trim().trim_end_matches(',')));
    serde_json::from_str(if json.is_empty() { "[]" } else { &json })
        .map_err(|_| format!("{text} is not {expected}"))
}

impl Value for Monotone {
    fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Given {
            Each(Vec<f64>),
            Pairs(Vec<(FeatureId, f64)>),
            Named(BTreeMap<String, f64>),
        }
        let (signs, features): (Vec<_>, _) =
            match from_text(text, "a sign for each feature, or a dict of signs")? {
                Given::Each(all) => {
                    ((0..).map(FeatureId::Position).zip(all.clone()).collect(), Some(all.len()))
                }
                Given::Pairs(pairs) => (pairs, None),
                Given::Named(named) => (
                    named.into_iter().map(|(name, sign)| (FeatureId::Name(name), sign)).collect(),
                    None,
                ),
            };
        let direction = |(feature, sign)| match sign {
            1.0 => Ok((feature, Direction::Increasing)),
            -1.0 => Ok((feature, Direction::Decreasing)),
            _ => Err(format!("{sign} is not 1, -1 or 0")),
        };
        let directions = signs
            .into_iter()
            .filter(|given| given.1 != 0.0)
            .map(direction)
            .collect::<Result<_, _>>()?;
        Ok(Monotone { directions, features: features.filter(|count| *count > 0) })
    }
}

impl Value for InteractionGroups {
    fn parse(text: &str) -> Result<Self, String> {
        from_text(text, "a list of lists of names or positions").map(InteractionGroups)
    }
}

impl Params {
    /// Makes every margin run this way in this feature, whatever the other features are.
    pub fn monotone(mut self, feature: impl Into<FeatureId>, direction: Direction) -> Self {
        self.monotone_constraints.directions.push((feature.into(), direction));
        self
    }

    /// Lets these features share a path. Once a group is given, no other features do.
    pub fn interacting(mut self, features: impl IntoIterator<Item = impl Into<FeatureId>>) -> Self {
        self.interaction_constraints.0.push(features.into_iter().map(Into::into).collect());
        self
    }

    /// The monotone and the interaction constraints, as they are parsed.
    pub(super) fn constraints_as_text(&self) -> [String; 2] {
        let signs =
            self.monotone_constraints.directions.iter().map(|(feature, way)| (feature, way.sign()));
        [
            serde_json::json!(Vec::from_iter(signs)),
            serde_json::json!(self.interaction_constraints.0),
        ]
        .map(|json| json.to_string())
    }

    pub(super) fn constraints(&self, schema: &Schema) -> Result<Constraints> {
        let (count, Monotone { directions, features }) =
            (schema.kinds().len(), &self.monotone_constraints);
        let weights = Some(self.feature_weights.len()).filter(|given| *given > 0);
        for (name, given) in [("monotone_constraints", *features), ("feature_weights", weights)] {
            let given = given.unwrap_or(count);
            ensure!(
                given == count,
                Parameter,
                "{name} has {given} values, but there are {count} features"
            );
        }
        Constraints::new(schema, directions, &self.interaction_constraints.0)
    }
}
