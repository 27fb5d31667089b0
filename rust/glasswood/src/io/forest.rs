//! A forest's part of the model file.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::extended::{Extended, Packed};
use super::foreign::check_trees;
use crate::callback::BestRound;
use crate::data::Schema;
use crate::error::{Error, Result, ensure};
use crate::forest::Forest;
use crate::transform::Transform;
use crate::tree::{CategorySet, Node, Rule, SetIdentity, Split, Tree};

#[derive(Serialize, Deserialize)]
pub(super) struct SavedForest {
    objective: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    params: BTreeMap<String, String>,
    transform: Transform,
    parallel_trees: usize,
    intercepts: Vec<f64>,
    needs_base_margin: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sparse: Option<BTreeSet<usize>>,
    best_round: Option<BestRound>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sets: Vec<SavedSet>,
    trees: Vec<SavedTree>,
}

/// Categories that several splits name.
#[derive(Serialize, Deserialize)]
struct SavedSet {
    feature: usize,
    categories: Vec<u32>,
}

/// The position of each among the file's.
type SetNumbers = HashMap<SetIdentity, usize>;

/// The first four lists have an entry for each node, the others for each split, in node order.
#[derive(Default, Serialize, Deserialize)]
struct SavedTree {
    value: Packed<'static>,
    cover: Packed<'static>,
    /// 0 for a leaf.
    left: Vec<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    number: Vec<u32>,
    feature: Vec<usize>,
    rule: Vec<SavedRule>,
    missing_goes_left: Vec<bool>,
    gain: Packed<'static>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a rule must be a threshold, a list of categories or a set")]
enum SavedRule {
    Threshold(Extended),
    Categories(Vec<u32>),
    Shared { set: usize },
}

impl SavedForest {
    pub fn new(model: &Forest) -> Self {
        let (mut sets, mut numbers, mut seen) = (vec![], SetNumbers::default(), HashSet::default());
        for split in model.trees().flat_map(|tree| &tree.nodes).flat_map(|node| &node.split) {
            let Some(set) = split.rule.set().filter(|set| set.len() > 1) else { continue };
            if !seen.insert(set.identity()) {
                numbers.entry(set.identity()).or_insert_with(|| {
                    sets.push(SavedSet { feature: split.feature, categories: set.to_vec() });
                    sets.len() - 1
                });
            }
        }
        SavedForest {
            objective: model.objective.clone(),
            params: model.params.clone(),
            transform: model.transform,
            parallel_trees: model.parallel_trees,
            intercepts: model.intercepts.clone(),
            needs_base_margin: model.needs_base_margin,
            sparse: model.sparse.clone(),
            best_round: model.best_round,
            sets,
            trees: model.trees().map(|tree| SavedTree::new(tree, &numbers)).collect(),
        }
    }

    pub fn restore(self, schema: Schema) -> Result<Forest> {
        let shared = |set: SavedSet| (set.feature, set.categories.into_iter().collect());
        let sets = Vec::from_iter(self.sets.into_iter().map(shared));
        let restore = |(at, tree): (usize, SavedTree)| {
            tree.restore(&sets).map_err(|why| Error::ModelFile(format!("tree {at}: {why}")))
        };
        let trees = self.trees.into_iter().enumerate().map(restore).collect::<Result<_>>()?;
        let trees = check_trees(trees, &schema)?;

        let (count, per_round) =
            (trees.len(), self.intercepts.len().saturating_mul(self.parallel_trees));
        ensure!(
            per_round > 0 && count % per_round == 0 && self.parallel_trees <= count.max(1 << 16),
            ModelFile,
            "{count} trees are not whole rounds for {} intercepts",
            self.intercepts.len()
        );
        let is_in_range = self.best_round.is_none_or(|best| best.iteration < count / per_round);
        ensure!(is_in_range, ModelFile, "its best round is past its last");
        let mut model = Forest::new(schema, self.objective, self.transform, self.intercepts);
        trees.into_iter().for_each(|tree| model.push(tree));
        (model.parallel_trees, model.needs_base_margin) =
            (self.parallel_trees, self.needs_base_margin);
        (model.best_round, model.params, model.sparse) =
            (self.best_round, self.params, self.sparse);
        Ok(model)
    }
}

impl SavedTree {
    fn new(tree: &Tree, sets: &SetNumbers) -> Self {
        let mut saved = SavedTree { number: tree.numbers.clone(), ..SavedTree::default() };
        for Node { value, cover, split } in &tree.nodes {
            saved.value.0.to_mut().push(*value);
            saved.cover.0.to_mut().push(*cover);
            saved.left.push(split.as_ref().map_or(0, |split| split.left));
            let Some(split) = split else { continue };
            saved.feature.push(split.feature);
            saved.rule.push(match &split.rule {
                Rule::Threshold(threshold) => SavedRule::Threshold(Extended(*threshold)),
                Rule::Categories(set) => match sets.get(&set.identity()) {
                    Some(&set) => SavedRule::Shared { set },
                    None => SavedRule::Categories(set.to_vec()),
                },
            });
            saved.missing_goes_left.push(split.missing_goes_left);
            saved.gain.0.to_mut().push(split.gain);
        }
        saved
    }

    fn restore(self, sets: &[(usize, CategorySet)]) -> Result<(Vec<Node>, Vec<u32>), &'static str> {
        let (count, splits) = (self.left.len(), self.left.iter().filter(|left| **left > 0).count());
        if [self.value.0.len(), self.cover.0.len()] != [count; 2]
            || [
                self.feature.len(),
                self.rule.len(),
                self.missing_goes_left.len(),
                self.gain.0.len(),
            ] != [splits; 4]
        {
            return Err("its lists differ in length");
        }
        if ![&self.value, &self.cover, &self.gain]
            .iter()
            .all(|all| all.0.iter().all(|own| own.is_finite()))
        {
            return Err("a value, cover or gain is not finite");
        }
        let rule = |(rule, feature): (SavedRule, &usize)| match rule {
            SavedRule::Threshold(threshold) => Ok(Rule::Threshold(threshold.0)),
            SavedRule::Categories(set) => Ok(Rule::Categories(set.into_iter().collect())),
            SavedRule::Shared { set } => match sets.get(set) {
                Some((own, set)) if own == feature => Ok(Rule::Categories(set.clone())),
                _ => Err("a split names a set that its feature does not have"),
            },
        };
        let rules: Result<Vec<_>, _> = self.rule.into_iter().zip(&self.feature).map(rule).collect();
        let mut rules = rules?.into_iter().enumerate();
        let node = |(at, left): (usize, usize)| {
            let split = (left > 0).then(|| rules.next()).flatten().map(|(number, rule)| Split {
                feature: self.feature[number],
                rule,
                missing_goes_left: self.missing_goes_left[number],
                left,
                gain: self.gain.0[number],
            });
            Node { value: self.value.0[at], cover: self.cover.0[at], split }
        };
        Ok((self.left.into_iter().enumerate().map(node).collect(), self.number))
    }
}
