//! What the readers of other libraries' files share.

use crate::data::{Category, FeatureKind, Schema};
use crate::error::{Error, Result, ensure};
use crate::tree::{CategorySet, Node, Rule, Tree};

/// Above any real model.
pub(super) const MAX_FEATURES: usize = 1 << 24;
pub(super) const MAX_OUTPUTS: usize = 1 << 16;

/// A file can state any count in a few bytes, so a large one must come with trees to match.
/// `unlisted` counts the features that take no bytes in the file.
pub(super) fn check_counts(
    unlisted: usize,
    outputs: usize,
    trees: &[(Vec<Node>, Vec<u32>)],
) -> Result<()> {
    let (count, nodes) = (trees.len(), trees.iter().map(|(nodes, _)| nodes.len()).sum::<usize>());
    ensure!(
        outputs <= count.max(1 << 10),
        ModelFile,
        "{outputs} outputs are too many for {count} trees"
    );
    ensure!(
        unlisted.saturating_mul(outputs) >> 16 <= 16 + nodes,
        ModelFile,
        "{unlisted} features are too many for {outputs} outputs and {nodes} nodes"
    );
    Ok(())
}

pub(super) fn refuse<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(Error::ModelFile(format!("{what} cannot be scored exactly")))
}

/// Builds a tree from the node numbered `root` down. `read` gives a node, and the numbers of its
/// children if it has a split; the split's `left` is filled in here.
pub(super) fn assemble(
    root: usize,
    count: usize,
    mut read: impl FnMut(usize) -> Result<(Node, [usize; 2])>,
) -> Result<(Vec<Node>, Vec<u32>)> {
    let (mut numbers, mut nodes, mut is_seen) = (vec![root], Vec::new(), vec![false; count]);
    while let Some(&number) = numbers.get(nodes.len()) {
        ensure!(number < count, ModelFile, "a node has a child out of range");
        let is_new = !std::mem::replace(&mut is_seen[number], true);
        ensure!(is_new, ModelFile, "node {number} is reached twice, as in a cycle");
        let (mut node, children) = read(number)?;
        if let Some(split) = &mut node.split {
            split.left = numbers.len();
            numbers.extend(children);
        }
        nodes.push(node);
    }
    Ok((nodes, numbers.into_iter().map(|number| number as u32).collect()))
}

/// Counts a split's part of a tree's list of categories. Each has its own: parts that many splits
/// shared would take memory by the square of the file's size.
pub(super) fn claim(unclaimed: &mut usize, length: usize) -> Result<()> {
    ensure!(length <= *unclaimed, ModelFile, "a tree's splits share their lists of categories");
    *unclaimed -= length;
    Ok(())
}

/// Makes `feature` categorical, and renumbers its splits' codes. `levels` has the category of each
/// code if the file names them; otherwise users pass the codes themselves.
pub(super) fn categorical_kind<'a>(
    levels: Option<Vec<Category>>,
    rules: impl Iterator<Item = &'a mut Rule>,
) -> FeatureKind {
    let Some(levels) = levels else {
        let highest = rules.filter_map(|rule| rule.categories().last().copied()).max();
        return FeatureKind::Truncated(highest.map_or(0, |code| code.saturating_add(1)));
    };
    let mut sorted = levels.clone();
    sorted.sort_unstable();
    for rule in rules {
        if let Rule::Categories(set) = rule {
            let named = set.iter().filter_map(|&code| levels.get(code as usize));
            *set = named
                .map(|level| sorted.partition_point(|other| other < level) as u32)
                .collect::<CategorySet>();
        }
    }
    FeatureKind::Categorical(sorted)
}

/// The rules of all trees, by feature.
pub(super) fn rules_by_feature(
    trees: &mut [(Vec<Node>, Vec<u32>)],
) -> foldhash::HashMap<usize, Vec<&mut Rule>> {
    let mut rules = foldhash::HashMap::<_, Vec<_>>::default();
    for split in trees.iter_mut().flat_map(|(nodes, _)| nodes).flat_map(|node| &mut node.split) {
        rules.entry(split.feature).or_default().push(&mut split.rule);
    }
    rules
}

pub(super) fn check_trees(trees: Vec<(Vec<Node>, Vec<u32>)>, schema: &Schema) -> Result<Vec<Tree>> {
    schema.validate().map_err(|error| Error::ModelFile(error.to_string()))?;
    let check = |(at, (nodes, numbers))| {
        Tree::checked(nodes, numbers, schema)
            .map_err(|why| Error::ModelFile(format!("tree {at}: {why}")))
    };
    trees.into_iter().enumerate().map(check).collect()
}
