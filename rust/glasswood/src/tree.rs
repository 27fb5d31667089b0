//! The plain decision tree, in the units of the user's columns.

use std::sync::Arc;

use crate::data::Schema;

/// Which present values go to the right child.
#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    /// Values at or above the threshold.
    Threshold(f64),
    /// These categories: ascending positions in the feature's list in the schema.
    Categories(Arc<[u32]>),
}

/// How an inner node divides its rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    /// The feature's position in the schema.
    pub feature: usize,
    /// Which present values go right.
    pub rule: Rule,
    /// Where missing values and unseen categories go.
    pub missing_goes_left: bool,
    /// The left child's position. The right child follows it.
    pub left: usize,
    /// The fall in the regularised loss, doubled as in XGBoost.
    pub gain: f64,
}

impl Split {
    /// The child that takes a value, a category's position or NaN.
    #[inline]
    pub(crate) fn child(&self, value: f64) -> usize {
        let goes_right = match &self.rule {
            _ if value.is_nan() => !self.missing_goes_left,
            Rule::Threshold(threshold) => value >= *threshold,
            Rule::Categories(set) => set.binary_search(&(value as u32)).is_ok(),
        };
        self.left + usize::from(goes_right)
    }
}

/// A leaf, or an inner node with its split.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// What the node adds to the margin as a leaf, with the learning rate applied.
    pub value: f64,
    /// The sum of the hessians of its training rows.
    pub cover: f64,
    /// `None` for a leaf.
    pub split: Option<Split>,
}

/// One tree. The root comes first, and every node after its parent.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    pub(crate) nodes: Vec<Node>,
}

impl Tree {
    /// The nodes, level by level.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Makes a tree of nodes from a file, or says why they are none.
    pub(crate) fn checked(nodes: Vec<Node>, schema: &Schema) -> Result<Tree, String> {
        let mut has_parent = vec![false; nodes.len()];
        for (at, node) in nodes.iter().enumerate() {
            let fault = |what: &str| Err(format!("node {at} {what}"));
            if at > 0 && !has_parent[at] {
                return fault("has no parent");
            }
            if node.cover < 0.0 {
                return fault("has a negative cover");
            }
            let Some(split) = &node.split else { continue };
            if split.left <= at {
                return fault("points back up the tree, which makes a cycle");
            }
            match has_parent.get_mut(split.left..split.left.saturating_add(2)) {
                None => return fault("has a child out of range"),
                Some(children) if children.contains(&true) => return fault("shares a child"),
                Some(children) => children.fill(true),
            }
            let Some(kind) = schema.kinds().get(split.feature) else {
                return fault("has a feature out of range");
            };
            match (&split.rule, kind.categories()) {
                (Rule::Threshold(_), None) => {}
                (Rule::Categories(set), Some(all)) => {
                    let is_in_range = set.last().is_none_or(|&last| (last as usize) < all.len());
                    if !is_in_range || !set.is_sorted_by(|a, b| a < b) {
                        return fault("has categories out of range or out of order");
                    }
                }
                _ => return fault("has a rule that does not suit its feature's type"),
            }
        }
        if nodes.is_empty() { Err("it has no nodes".to_owned()) } else { Ok(Tree { nodes }) }
    }
}
