//! A forest's part of the model file.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::format::restore_each;
use super::packed::Packed;
use crate::callback::BestRound;
use crate::data::{FeatureKind, Schema};
use crate::error::{Error, Result, ensure};
use crate::forest::Forest;
use crate::transform::Transform;
use crate::tree::{CategorySet, Node, Rule, Split, Tree};

#[derive(Serialize, Deserialize)]
pub(super) struct SavedForest<'a> {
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
    #[serde(borrow)]
    trees: Vec<SavedTree<'a>>,
}

/// The categories that go right at one split or at several.
#[derive(Serialize, Deserialize)]
struct SavedSet {
    feature: usize,
    categories: Vec<u32>,
}

/// The first four lists have an entry for each node, the others for each split, in node order.
#[derive(Serialize, Deserialize)]
struct SavedTree<'a> {
    #[serde(borrow)]
    value: Packed<'a>,
    cover: Packed<'a>,
    /// 0 for a leaf.
    left: Packed<'a>,
    #[serde(default, skip_serializing_if = "Packed::is_empty")]
    number: Packed<'a>,
    feature: Packed<'a>,
    /// A threshold, or for a categorical feature a position among the sets.
    rule: Packed<'a>,
    missing_goes_left: Packed<'a>,
    gain: Packed<'a>,
}

impl SavedForest<'_> {
    pub fn new(model: &Forest) -> Self {
        let (mut sets, mut positions) = (Vec::new(), HashMap::default());
        let mut rule = |split: &Split| match &split.rule {
            Rule::Threshold(threshold) => *threshold,
            Rule::Categories(set) => {
                *positions.entry((split.feature, set.identity())).or_insert_with(|| {
                    sets.push(SavedSet { feature: split.feature, categories: set.to_vec() });
                    (sets.len() - 1) as f64
                })
            }
        };
        let trees = model.trees().map(|tree| SavedTree::new(tree, &mut rule)).collect();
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
            trees,
        }
    }

    pub fn restore(self, schema: Schema, file_size: usize) -> Result<Forest> {
        schema.validate().map_err(|error| Error::ModelFile(error.to_string()))?;
        let shared = |set: SavedSet| (set.feature, set.categories.into_iter().collect());
        let sets = Vec::from_iter(self.sets.into_iter().map(shared));
        let trees =
            restore_each(("tree", self.trees), file_size, |tree| tree.restore(&sets, &schema))?;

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

impl SavedTree<'_> {
    fn new(tree: &Tree, rule: impl FnMut(&Split) -> f64) -> Self {
        let nodes = || tree.nodes.iter();
        let splits = || nodes().flat_map(|node| &node.split);
        SavedTree {
            value: nodes().map(|node| node.value).collect(),
            cover: nodes().map(|node| node.cover).collect(),
            left: nodes()
                .map(|node| node.split.as_ref().map_or(0, |split| split.left) as f64)
                .collect(),
            number: tree.numbers.iter().copied().collect(),
            feature: splits().map(|split| split.feature as f64).collect(),
            rule: splits().map(rule).collect(),
            missing_goes_left: splits().map(|split| split.missing_goes_left).collect(),
            gain: splits().map(|split| split.gain).collect(),
        }
    }

    fn restore(self, sets: &[(usize, CategorySet)], schema: &Schema) -> Result<Tree, String> {
        let (values, covers, lefts) =
            (self.value.into_vec()?, self.cover.into_vec()?, self.left.into_whole()?);
        let (features, rules) = (self.feature.into_whole()?, self.rule.into_vec()?);
        let (missing, gains) = (self.missing_goes_left.into_vec()?, self.gain.into_vec()?);
        let splits = lefts.iter().filter(|left| **left > 0).count();
        if [values.len(), covers.len()] != [lefts.len(); 2]
            || [features.len(), rules.len(), missing.len(), gains.len()] != [splits; 4]
        {
            return Err("its lists differ in length".to_owned());
        }
        if !missing.iter().all(|&side| side == 0.0 || side == 1.0) {
            return Err("missing_goes_left must be 0 or 1".to_owned());
        }
        let mut nodes = Vec::from_iter(values.into_iter().zip(covers).map(|(value, cover)| Node {
            value,
            cover,
            split: None,
        }));
        let parents = nodes.iter_mut().zip(lefts).filter(|(_, left)| *left > 0);
        for (at, (node, left)) in parents.enumerate() {
            let (feature, left, number) = (features[at] as usize, left as usize, rules[at]);
            let rule = match schema.kinds.get(feature).and_then(FeatureKind::category_count) {
                None => Rule::Threshold(number),
                Some(_) => match sets.get(number as usize) {
                    Some((own, set)) if *own == feature && number as usize as f64 == number => {
                        Rule::Categories(set.clone())
                    }
                    _ => {
                        return Err("a split names a set that its feature does not have".to_owned());
                    }
                },
            };
            node.split = Some(Split {
                feature,
                rule,
                missing_goes_left: missing[at] != 0.0,
                left,
                gain: gains[at],
            });
        }
        Tree::checked(nodes, self.number.into_whole()?, schema)
    }
}
