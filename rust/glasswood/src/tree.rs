//! The plain decision tree, in the units of the user's columns.

use std::sync::Arc;

use crate::data::Schema;

pub(crate) const MAX_DEPTH: usize = 1 << 20;

/// Ascending positions in a feature's list of categories. Clones share their memory.
#[derive(Clone, Debug, PartialEq)]
pub struct CategorySet(Arc<Members>);

#[derive(Debug, PartialEq)]
struct Members {
    codes: Box<[u32]>,
    /// A bit for each position up to the last member, unless those are too many.
    bits: Option<Box<[u64]>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum SetIdentity {
    Small(Option<u32>),
    Address(usize),
}

impl CategorySet {
    /// The same for clones, and for equal sets of at most one member. Very many splits may share a
    /// large set, so work on it is done once for each identity.
    pub(crate) fn identity(&self) -> SetIdentity {
        match **self {
            [] => SetIdentity::Small(None),
            [only] => SetIdentity::Small(Some(only)),
            _ => SetIdentity::Address(Arc::as_ptr(&self.0).addr()),
        }
    }

    #[inline(always)]
    fn has(&self, code: u32) -> bool {
        match &self.0.bits {
            Some(bits) => bits[(code as usize / 64).min(bits.len() - 1)] >> (code % 64) & 1 == 1,
            None => self.binary_search(&code).is_ok(),
        }
    }
}

impl FromIterator<u32> for CategorySet {
    fn from_iter<I: IntoIterator<Item = u32>>(codes: I) -> Self {
        let mut members = Vec::from_iter(codes);
        members.sort_unstable();
        members.dedup();
        // A last word of zeros stands for all higher positions.
        let words = members.last().map_or(1, |&last| last as usize / 64 + 2);
        let bits = (words <= 8 + 2 * members.len()).then(|| {
            let mut bits = vec![0; words];
            members.iter().for_each(|&code| bits[code as usize / 64] |= 1 << (code % 64));
            bits.into()
        });
        CategorySet(Members { codes: members.into(), bits }.into())
    }
}

impl std::ops::Deref for CategorySet {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.0.codes
    }
}

/// Which present values go to the right child.
#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    /// Values at or above the threshold.
    Threshold(f64),
    /// These categories.
    Categories(CategorySet),
}

impl Rule {
    pub(crate) fn set(&self) -> Option<&CategorySet> {
        if let Rule::Categories(set) = self { Some(set) } else { None }
    }

    /// Empty for a threshold.
    pub(crate) fn categories(&self) -> &[u32] {
        self.set().map_or(&[], |set| set)
    }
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
    /// `value` is a number, a category's position or NaN.
    #[inline(always)]
    pub(crate) fn goes_right(&self, value: f64) -> bool {
        let if_present = match &self.rule {
            Rule::Threshold(threshold) => value >= *threshold,
            Rule::Categories(set) => set.has(value as u32),
        };
        std::hint::select_unpredictable(value.is_nan(), !self.missing_goes_left, if_present)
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
    /// What the maker of an imported model calls each node. Empty if that is its position.
    pub(crate) numbers: Vec<u32>,
}

impl Tree {
    /// The nodes, level by level.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The number that a node has in leaf predictions and in dumps: its position, or in an imported
    /// model the number that its maker gives it.
    pub fn number(&self, node: usize) -> u32 {
        self.numbers.get(node).copied().unwrap_or(node as u32)
    }

    /// How many splits lie above each node.
    pub fn depths(&self) -> Vec<usize> {
        let mut depths = vec![0; self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate() {
            if let Some(split) = &node.split {
                let below = depths[at] + 1;
                (depths[split.left], depths[split.left + 1]) = (below, below);
            }
        }
        depths
    }

    /// The most splits on a path.
    pub(crate) fn depth(&self) -> usize {
        self.depths().into_iter().max().unwrap_or(0)
    }

    /// Makes a tree of nodes from a file, or says why they are none.
    pub(crate) fn checked(
        nodes: Vec<Node>,
        numbers: Vec<u32>,
        schema: &Schema,
    ) -> Result<Tree, String> {
        if !numbers.is_empty() && numbers.len() != nodes.len() {
            return Err("its lists differ in length".to_owned());
        }
        let mut has_parent = vec![false; nodes.len()];
        for (at, node) in nodes.iter().enumerate() {
            let fault = |what: &str| Err(format!("node {at} {what}"));
            if at > 0 && !has_parent[at] {
                return fault("has no parent");
            }
            let gain = node.split.as_ref().map_or(0.0, |split| split.gain);
            if !(node.cover >= 0.0
                && node.cover.is_finite()
                && node.value.is_finite()
                && gain.is_finite())
            {
                return fault("has a negative cover, or a number that is not finite");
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
            match (&split.rule, kind.category_count()) {
                (Rule::Threshold(threshold), None) if !threshold.is_nan() => {}
                (Rule::Categories(set), Some(count)) => {
                    if set.last().is_some_and(|&last| last as usize >= count) {
                        return fault("has categories out of range");
                    }
                }
                _ => return fault("has a rule that does not suit its feature's type"),
            }
        }
        let tree = Tree { nodes, numbers };
        let may_be_too_deep = tree.nodes.len() > MAX_DEPTH;
        match may_be_too_deep.then(|| tree.depth()) {
            _ if tree.nodes.is_empty() => Err("it has no nodes".to_owned()),
            None | Some(..=MAX_DEPTH) => Ok(tree),
            Some(depth) => Err(format!("its depth is {depth}; at most {MAX_DEPTH} is supported")),
        }
    }
}
