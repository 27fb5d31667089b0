//! The JSON document of a model, as `docs/model-file.md` describes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::foreign::check_trees;
use crate::callback::BestRound;
use crate::data::{Convention, FeatureKind, Schema};
use crate::error::{Error, Result, ensure};
use crate::forest::Forest;
use crate::transform::Transform;
use crate::tree::{Node, Rule, Split, Tree};

const FORMAT: &str = "glasswood";
const VERSION: u64 = 1;

/// Read first and alone, so that a later version is named as such and not as a parse error.
#[derive(Deserialize)]
struct Header {
    format: Option<serde_json::Value>,
    version: Option<serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
struct Document {
    format: String,
    version: u64,
    attributes: BTreeMap<String, String>,
    schema: SavedSchema,
    boosted_trees: SavedForest,
}

#[derive(Serialize, Deserialize)]
struct SavedSchema {
    names: Option<Vec<String>>,
    kinds: Vec<FeatureKind>,
    missing: Option<Extended>,
    convention: Convention,
}

#[derive(Serialize, Deserialize)]
struct SavedForest {
    objective: String,
    transform: Transform,
    parallel_trees: usize,
    intercepts: Vec<f64>,
    needs_base_margin: bool,
    best_round: Option<BestRound>,
    trees: Vec<SavedTree>,
}

/// The first four lists have an entry for each node, the others for each split, in node order.
#[derive(Default, Serialize, Deserialize)]
struct SavedTree {
    value: Vec<f64>,
    cover: Vec<f64>,
    /// 0 for a leaf.
    left: Vec<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    number: Vec<u32>,
    feature: Vec<usize>,
    rule: Vec<SavedRule>,
    missing_goes_left: Vec<bool>,
    gain: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a rule must be a threshold or a list of categories")]
enum SavedRule {
    Threshold(Extended),
    Categories(Vec<u32>),
}

/// A number that may be infinite, which JSON can only say with a string.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Extended {
    #[serde(rename = "inf")]
    Highest,
    #[serde(rename = "-inf")]
    Lowest,
    #[serde(untagged)]
    Finite(f64),
}

impl From<f64> for Extended {
    fn from(value: f64) -> Self {
        match value {
            f64::INFINITY => Extended::Highest,
            f64::NEG_INFINITY => Extended::Lowest,
            _ => Extended::Finite(value),
        }
    }
}

impl From<Extended> for f64 {
    fn from(value: Extended) -> f64 {
        match value {
            Extended::Highest => f64::INFINITY,
            Extended::Lowest => f64::NEG_INFINITY,
            Extended::Finite(value) => value,
        }
    }
}

pub(super) fn write(model: &Forest) -> Vec<u8> {
    let Schema { names, kinds, missing, convention } = Schema::clone(&model.schema);
    let document = Document {
        format: FORMAT.to_owned(),
        version: VERSION,
        attributes: model.attributes.clone(),
        schema: SavedSchema { names, kinds, missing: missing.map(Extended::from), convention },
        boosted_trees: SavedForest {
            objective: model.objective.clone(),
            transform: model.transform,
            parallel_trees: model.parallel_trees,
            intercepts: model.intercepts.clone(),
            needs_base_margin: model.needs_base_margin,
            best_round: model.best_round,
            trees: model.trees().map(SavedTree::from).collect(),
        },
    };
    serde_json::to_vec(&document).expect("all keys are strings, and a vector takes any write")
}

pub(super) fn is_ours(bytes: &[u8]) -> bool {
    parse::<Header>(bytes).is_ok_and(|header| header.format.is_some_and(|format| format == FORMAT))
}

pub(super) fn read(bytes: &[u8]) -> Result<Forest> {
    let version = parse::<Header>(bytes)?.version.unwrap_or_default();
    ensure!(version.as_u64() >= Some(VERSION), ModelFile, "{version} is not a format version");
    ensure!(
        version == VERSION,
        ModelFile,
        "its format version is {version}, but this release reads version {VERSION}; upgrade Glasswood"
    );
    let Document { attributes, schema, boosted_trees: saved, .. } = parse(bytes)?;
    let SavedSchema { names, kinds, missing, convention } = schema;
    let schema = Schema { names, kinds, missing: missing.map(f64::from), convention };
    let restore = |(at, tree): (usize, SavedTree)| {
        tree.restore()
            .ok_or_else(|| Error::ModelFile(format!("tree {at}: its lists differ in length")))
    };
    let trees = saved.trees.into_iter().enumerate().map(restore).collect::<Result<_>>()?;
    let trees = check_trees(trees, &schema)?;

    let (count, per_round) =
        (trees.len(), saved.intercepts.len().saturating_mul(saved.parallel_trees));
    ensure!(
        per_round > 0 && count % per_round == 0 && saved.parallel_trees <= count.max(1 << 16),
        ModelFile,
        "{count} trees are not whole rounds for {} intercepts",
        saved.intercepts.len()
    );
    let is_in_range = saved.best_round.is_none_or(|best| best.iteration < count / per_round);
    ensure!(is_in_range, ModelFile, "its best round is past its last");
    let mut model = Forest::new(schema, saved.objective, saved.transform, saved.intercepts);
    trees.into_iter().for_each(|tree| model.push(tree));
    (model.parallel_trees, model.needs_base_margin) =
        (saved.parallel_trees, saved.needs_base_margin);
    model.best_round = saved.best_round;
    Ok(model.with_attributes(attributes))
}

pub(super) fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| {
        let kind = if error.is_data() {
            "its content is wrong"
        } else {
            "it is cut short or not JSON in UTF-8"
        };
        Error::ModelFile(format!("{kind}: {error}"))
    })
}

impl From<&Tree> for SavedTree {
    fn from(tree: &Tree) -> Self {
        let mut saved = SavedTree { number: tree.numbers.clone(), ..SavedTree::default() };
        for Node { value, cover, split } in &tree.nodes {
            saved.value.push(*value);
            saved.cover.push(*cover);
            saved.left.push(split.as_ref().map_or(0, |split| split.left));
            let Some(split) = split else { continue };
            saved.feature.push(split.feature);
            saved.rule.push(match &split.rule {
                Rule::Threshold(threshold) => SavedRule::Threshold((*threshold).into()),
                Rule::Categories(set) => SavedRule::Categories(set.to_vec()),
            });
            saved.missing_goes_left.push(split.missing_goes_left);
            saved.gain.push(split.gain);
        }
        saved
    }
}

impl SavedTree {
    fn restore(self) -> Option<(Vec<Node>, Vec<u32>)> {
        let (count, splits) = (self.left.len(), self.left.iter().filter(|left| **left > 0).count());
        if [self.value.len(), self.cover.len()] != [count; 2]
            || [self.feature.len(), self.rule.len(), self.missing_goes_left.len(), self.gain.len()]
                != [splits; 4]
        {
            return None;
        }
        let mut rules = self.rule.into_iter().enumerate();
        let node = |(at, left): (usize, usize)| {
            let split = (left > 0).then(|| rules.next()).flatten().map(|(number, rule)| Split {
                feature: self.feature[number],
                rule: match rule {
                    SavedRule::Threshold(threshold) => Rule::Threshold(threshold.into()),
                    SavedRule::Categories(set) => Rule::Categories(set.into_iter().collect()),
                },
                missing_goes_left: self.missing_goes_left[number],
                left,
                gain: self.gain[number],
            });
            Node { value: self.value[at], cover: self.cover[at], split }
        };
        Some((self.left.into_iter().enumerate().map(node).collect(), self.number))
    }
}
