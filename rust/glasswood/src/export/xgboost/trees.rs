//! The nodes of each tree.

use super::integers;
use crate::data::{Category, Convention, FeatureKind};
use crate::error::{Result, ensure};
use crate::export::document::Document::{self, Floats, Integer};
use crate::export::inputs::single_cut;
use crate::forest::Forest;
use crate::memory::Growth;
use crate::tree::{Node, Rule, Split, Tree};

const NO_PARENT: i64 = i32::MAX as i64;

/// A split in XGBoost's terms.
#[derive(Default)]
struct Fork {
    cut: f32,
    /// The codes that go right.
    codes: Option<Vec<i64>>,
    missing_goes_left: bool,
    is_mirrored: bool,
}

/// With `is_sparse`, missing values follow zeros; with `keeps_missing`, only if that changes nothing
/// that training had.
pub(super) fn describe(
    model: &Forest,
    is_sparse: bool,
    keeps_missing: bool,
) -> Result<Vec<Document>> {
    let schema = &model.schema;
    let follows_zero =
        is_sparse && schema.missing != Some(0.0) && schema.convention != Convention::Xgboost;
    let leaves = model.trees().flat_map(|tree| &tree.nodes).filter(|node| node.split.is_none());
    let largest = leaves.fold(0f64, |most, node| most.max(node.value.abs()));
    ensure!(
        largest == 0.0 || (1e-30..1e30).contains(&largest),
        Export,
        "the largest leaf is {largest:e}, too near the ends of float32; scale the labels"
    );
    let fork = |split: &Split| {
        let kind = &schema.kinds[split.feature];
        let mut missing_goes_left = split.missing_goes_left;
        if follows_zero {
            let code = |all: &[Category]| {
                all.binary_search(&Category::Integer(0)).map_or(f64::NAN, |at| at as f64)
            };
            missing_goes_left = !split.goes_right(kind.categories().map_or(0.0, code));
            let had_missing = model.sparse.as_ref().is_some_and(|all| all.contains(&split.feature));
            ensure!(
                missing_goes_left == split.missing_goes_left || !(had_missing && keeps_missing),
                Export,
                "{} has missing values that go elsewhere than its absent entries, which XGBoost cannot tell \
                 apart; pass sparse=False and score dense rows there",
                schema.label(split.feature)
            );
        }
        let (cut, set) = match &split.rule {
            Rule::Threshold(own) if schema.convention == Convention::Xgboost => (*own as f32, None),
            Rule::Threshold(cut) => (single_cut(schema.raw_cut(split.feature, *cut)), None),
            Rule::Categories(set) => (0.0, Some(set)),
        };
        // A code that no set names goes left, so unseen codes must be on that side.
        let (count, is_mirrored) = match (kind, set) {
            (FeatureKind::Coded(all), _) => (all.len() as u32, !split.missing_goes_left),
            (FeatureKind::Truncated(count), Some(set)) => (*count, set.last() == Some(count)),
            (FeatureKind::Categorical(all), Some(set)) => (all.len() as u32, set.is_empty()),
            _ => (0, false),
        };
        let code = |position: u32| match kind {
            FeatureKind::Coded(all) => all[position as usize].to_number().unwrap_or(0.0) as i64,
            _ => position.into(),
        };
        let codes = set.map(|set| match is_mirrored {
            true => (0..count).filter(|at| set.binary_search(at).is_err()).map(code).collect(),
            false => set.iter().copied().map(code).collect(),
        });
        let missing_goes_left = missing_goes_left != is_mirrored;
        Ok(match codes {
            // XGBoost takes no empty set, and no code is at or above this cut.
            Some::<Vec<_>>(codes) if codes.is_empty() => {
                Fork { cut: f32::MAX, codes: None, missing_goes_left, is_mirrored }
            }
            codes => Fork { cut, codes, missing_goes_left, is_mirrored },
        })
    };
    let growth = Growth::default();
    let describe = |(id, tree)| describe_tree((id, tree), schema.kinds.len(), &fork, &growth);
    model.trees().enumerate().map(describe).collect()
}

fn describe_tree(
    (id, tree): (usize, &Tree),
    features: usize,
    fork: &dyn Fn(&Split) -> Result<Fork>,
    growth: &Growth,
) -> Result<Document> {
    // Each node with its parent, its left child if it has one, and its split.
    let (mut order, mut rows) =
        (vec![(0, NO_PARENT)], Vec::<(&Node, i64, Option<i64>, Fork)>::new());
    while let Some(&(at, parent)) = order.get(rows.len()) {
        let node = &tree.nodes[at];
        let (own, left) =
            (node.split.as_ref().map(fork).transpose()?.unwrap_or_default(), order.len() as i64);
        if let Some(split) = &node.split {
            let sides = [own.is_mirrored, !own.is_mirrored];
            order.extend(sides.map(|side| (split.left + usize::from(side), rows.len() as i64)));
        }
        growth.add(
            150 + 24 * own.codes.as_ref().map_or(0, Vec::len),
            "listing the categories at every split",
        )?;
        rows.push((node, parent, node.split.as_ref().map(|_| left), own));
    }
    let sets =
        Vec::from_iter((0..).zip(&rows).filter_map(|(at, row)| Some((at, row.3.codes.as_ref()?))));
    let starts = sets
        .iter()
        .scan(0, |start, set| Some(std::mem::replace(start, *start + set.1.len() as i64)));
    let floats = |value: &dyn Fn(&Node, &Fork) -> f64| {
        Floats(rows.iter().map(|row| value(row.0, &row.3) as f32).collect())
    };
    let statistic = |value: &dyn Fn(&Node) -> f64| {
        floats(&|node, _| value(node).clamp(f32::MIN.into(), f32::MAX.into()))
    };
    let split = |node: &Node| {
        node.split.as_ref().map_or((0, 0.0), |split| (split.feature as i64, split.gain))
    };
    let sizes = Document::object([
        ("num_deleted", Document::text(0)),
        ("num_feature", Document::text(features)),
        ("num_nodes", Document::text(rows.len())),
        ("size_leaf_vector", Document::text(1)),
    ]);
    Ok(Document::object([
        ("base_weights", statistic(&|node| node.value)),
        ("categories", integers(b'l', sets.iter().flat_map(|set| set.1).copied())),
        ("categories_nodes", integers(b'l', sets.iter().map(|set| set.0))),
        ("categories_segments", integers(b'L', starts)),
        ("categories_sizes", integers(b'L', sets.iter().map(|set| set.1.len() as i64))),
        ("default_left", integers(b'U', rows.iter().map(|row| row.3.missing_goes_left.into()))),
        ("id", Integer(id as i32)),
        ("left_children", integers(b'l', rows.iter().map(|row| row.2.unwrap_or(-1)))),
        ("loss_changes", statistic(&|node| split(node).1)),
        ("parents", integers(b'l', rows.iter().map(|row| row.1))),
        (
            "right_children",
            integers(b'l', rows.iter().map(|row| row.2.map_or(-1, |left| left + 1))),
        ),
        (
            "split_conditions",
            floats(&|node, own| if node.split.is_some() { own.cut.into() } else { node.value }),
        ),
        ("split_indices", integers(b'l', rows.iter().map(|row| split(row.0).0))),
        ("split_type", integers(b'U', rows.iter().map(|row| row.3.codes.is_some().into()))),
        ("sum_hessian", statistic(&|node| node.cover)),
        ("tree_param", sizes),
    ]))
}
