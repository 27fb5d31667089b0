//! LightGBM's text models.

use std::str::FromStr;

use foldhash::HashMap;
use serde_json::Value;

use super::foreign::{self, MAX_FEATURES, MAX_OUTPUTS, refuse};
use crate::data::{Category, Convention, FeatureKind, Quantity, Schema};
use crate::error::{Error, Result, ensure};
use crate::forest::Forest;
use crate::transform::Transform;
use crate::tree::{Node, Rule, Split};

/// The `key=value` lines of the header or of one tree. A bare word has an empty value.
#[derive(Default)]
struct Section<'a>(HashMap<&'a str, &'a str>);

impl Section<'_> {
    /// An absent list is empty.
    fn list<T: FromStr>(&self, key: &str) -> Result<Vec<T>> {
        let words = self.0.get(key).unwrap_or(&"").split_ascii_whitespace();
        words.map(str::parse).collect::<Result<_, _>>().map_err(|_| wrong(key))
    }

    fn exactly<T: FromStr>(&self, key: &str, length: usize) -> Result<Vec<T>> {
        Some(self.list(key)?).filter(|values| values.len() == length).ok_or_else(|| wrong(key))
    }

    fn count(&self, key: &str, range: std::ops::RangeInclusive<usize>) -> Result<usize> {
        Some(self.exactly(key, 1)?[0])
            .filter(|count| range.contains(count))
            .ok_or_else(|| wrong(key))
    }
}

fn wrong(what: &str) -> Error {
    Error::ModelFile(format!("LightGBM's {what} is absent or wrong"))
}

/// How a split treats NaN and zero.
#[derive(Clone, Copy, PartialEq)]
enum Missing {
    AsZero,
    ZeroToo,
    NanOnly,
}

pub(super) fn read(text: &str) -> Result<Forest> {
    let (body, trailer) = text
        .split_once("\nend of trees")
        .ok_or_else(|| Error::ModelFile("it is cut short".to_owned()))?;
    let mut sections = vec![Section::default()];
    for line in body.lines() {
        let (key, value) = line.split_once('=').unwrap_or((line.trim(), ""));
        if key == "Tree" {
            sections.push(Section::default());
        }
        let last = sections.len() - 1;
        sections[last].0.insert(key, value);
    }
    let header = sections.remove(0);
    let outputs = header.count("num_tree_per_iteration", 1..=MAX_OUTPUTS)?;
    ensure!(
        sections.len() % outputs == 0,
        ModelFile,
        "{} trees are not whole rounds of {outputs}",
        sections.len()
    );
    // A random forest is one round, because some of its trees are not a part of their average.
    let is_averaged = header.0.contains_key("average_output");
    let parallel_trees = if is_averaged { (sections.len() / outputs).max(1) } else { 1 };
    let mut sections = Vec::from_iter(sections.into_iter().enumerate());
    sections.sort_by_key(|(at, _)| (at / (outputs * parallel_trees), at % outputs));
    let mut seen = Vec::new();
    let mut trees = sections
        .iter()
        .map(|(_, tree)| read_tree(tree, parallel_trees as f64, &mut seen))
        .collect::<Result<Vec<_>>>()?;
    foreign::check_counts(0, outputs, &trees)?;
    let is_zero_missing = seen.contains(&Missing::ZeroToo);
    if is_zero_missing && seen.contains(&Missing::NanOnly) {
        return refuse("a model in which zero is missing for some splits only");
    }

    let mut schema = read_schema(&header, trailer, &mut trees)?;
    schema.missing = is_zero_missing.then_some(0.0);
    let trees = foreign::check_trees(trees, &schema)?;
    let objective: Vec<String> = header.list("objective")?;
    let name = objective.first().map_or("custom", String::as_str);
    let mut forest =
        Forest::new(schema, name.to_owned(), transform(name, &objective)?, vec![0.0; outputs]);
    forest.parallel_trees = parallel_trees;
    trees.into_iter().for_each(|tree| forest.push(tree));
    Ok(forest)
}

fn transform(name: &str, words: &[String]) -> Result<Transform> {
    Ok(match name {
        _ if words.iter().any(|word| word == "sqrt") => Transform::SignedSquare,
        "regression" | "regression_l1" | "huber" | "fair" | "quantile" | "mape" => {
            Transform::Identity
        }
        "lambdarank" | "rank_xendcg" | "custom" => Transform::Identity,
        "poisson" | "gamma" | "tweedie" => Transform::Exp,
        "binary" | "multiclassova" => {
            let factor = words.iter().find_map(|word| word.strip_prefix("sigmoid:")?.parse().ok());
            Transform::Sigmoid(
                factor.filter(|factor: &f64| factor.is_finite()).ok_or_else(|| wrong("sigmoid"))?,
            )
        }
        "cross_entropy" => Transform::Sigmoid(1.0),
        "cross_entropy_lambda" => Transform::Softplus,
        "multiclass" => Transform::Softmax,
        other => return refuse(format!("LightGBM's objective {other}")),
    })
}

/// Leaves keep their numbers, and splits are numbered after them.
fn read_tree(
    tree: &Section,
    divisor: f64,
    seen: &mut Vec<Missing>,
) -> Result<(Vec<Node>, Vec<u32>)> {
    if tree.list::<u8>("is_linear")? == [1] {
        return refuse("a model with linear trees");
    }
    let leaves = tree.count("num_leaves", 1..=1 << 30)?;
    let values: Vec<f64> = tree.exactly("leaf_value", leaves)?;
    let counts: Vec<f64> =
        if leaves == 1 { tree.list("leaf_count")? } else { tree.exactly("leaf_count", leaves)? };
    let floats = |key| tree.exactly::<f64>(key, leaves - 1);
    let (thresholds, gains) = (floats("threshold")?, floats("split_gain")?);
    let (own_values, own_counts) = (floats("internal_value")?, floats("internal_count")?);
    let (features, types) = (
        tree.exactly("split_feature", leaves - 1)?,
        tree.exactly::<u8>("decision_type", leaves - 1)?,
    );
    let (left, right) =
        (tree.exactly::<i32>("left_child", leaves - 1)?, tree.exactly("right_child", leaves - 1)?);
    let (boundaries, words) =
        (tree.list::<usize>("cat_boundaries")?, tree.list::<u32>("cat_threshold")?);
    let number = |child: i32| match usize::try_from(!child) {
        Ok(leaf) => {
            if leaf < leaves {
                leaf
            } else {
                usize::MAX
            }
        }
        Err(_) => leaves + child as usize,
    };

    let mut unclaimed = words.len();
    foreign::assemble(if leaves == 1 { 0 } else { leaves }, 2 * leaves - 1, |at| {
        let Some(at) = at.checked_sub(leaves) else {
            let cover = counts.get(at).copied().unwrap_or(0.0);
            return Ok((Node { value: values[at] / divisor, cover, split: None }, [0; 2]));
        };
        let (threshold, is_categorical) = (thresholds[at], types[at] & 1 == 1);
        let (rule, missing_goes_left) = if is_categorical {
            let ends = boundaries.get(threshold as usize..).and_then(<[usize]>::first_chunk);
            let words = ends
                .and_then(|&[start, end]| words.get(start..end))
                .ok_or_else(|| wrong("cat_boundaries"))?;
            foreign::claim(&mut unclaimed, words.len())?;
            let members =
                (0..32 * words.len()).filter(|code| words[code / 32] >> (code % 32) & 1 == 1);
            (Rule::Categories(members.map(|code| code as u32).collect()), false)
        } else {
            let kinds = [Missing::AsZero, Missing::ZeroToo, Missing::NanOnly];
            let missing =
                *kinds.get(usize::from(types[at] >> 2)).ok_or_else(|| wrong("decision_type"))?;
            if !seen.contains(&missing) {
                seen.push(missing);
            }
            // LightGBM goes right above the threshold; nothing is above infinity.
            let cut =
                if threshold == f64::INFINITY { f64::NEG_INFINITY } else { threshold.next_up() };
            (
                Rule::Threshold(cut),
                if missing == Missing::AsZero { 0.0 <= threshold } else { types[at] & 2 == 2 },
            )
        };
        // In these two cases our rule names the rows that LightGBM sends left.
        let is_swapped = is_categorical || threshold == f64::INFINITY;
        let mut children = [number(left[at]), number(right[at])];
        children.rotate_left(is_swapped.into());
        let missing_goes_left = missing_goes_left ^ is_swapped;
        let split = Some(Split {
            feature: features[at],
            rule,
            missing_goes_left,
            left: 0,
            gain: gains[at],
        });
        Ok((Node { value: own_values[at] / divisor, cover: own_counts[at], split }, children))
    })
}

fn read_schema(
    header: &Section,
    trailer: &str,
    trees: &mut [(Vec<Node>, Vec<u32>)],
) -> Result<Schema> {
    let features = header.count("max_feature_idx", 0..=MAX_FEATURES)? + 1;
    let names: Vec<String> = header.exactly("feature_names", features)?;
    let is_unnamed = names.iter().enumerate().all(|(at, name)| *name == format!("Column_{at}"));
    let (mut levels, mut rules) =
        (pandas_levels(header, trailer)?, foreign::rules_by_feature(trees));
    let kind = |feature: usize| {
        let (rules, levels) = (rules.remove(&feature).unwrap_or_default(), levels.remove(&feature));
        if levels.is_some() || rules.iter().any(|rule| matches!(rule, Rule::Categories(_))) {
            foreign::categorical_kind(levels, rules.into_iter())
        } else {
            FeatureKind::Ordered(Quantity::Number)
        }
    };
    let kinds = (0..features).map(kind).collect();
    Ok(Schema::new((!is_unnamed).then_some(names), kinds, Convention::Lightgbm))
}

/// The categories of each column that came from pandas. The file lists them without their columns.
fn pandas_levels(header: &Section, trailer: &str) -> Result<HashMap<usize, Vec<Category>>> {
    let after = |prefix: &str| trailer.lines().find_map(|line| line.strip_prefix(prefix));
    let lists: Option<Vec<Vec<Value>>> =
        serde_json::from_str(after("pandas_categorical:").unwrap_or("null"))
            .map_err(|_| wrong("pandas_categorical"))?;
    let Some(lists) = lists.filter(|lists| !lists.is_empty()) else {
        return Ok(HashMap::default());
    };
    let declared = after("[categorical_feature:")
        .unwrap_or_default()
        .split([' ', ',', ']'])
        .flat_map(str::parse);
    let infos: Vec<String> = header.list("feature_infos")?;
    let binned = (0..infos.len()).filter(|&at| !infos[at].starts_with('[') && infos[at] != "none");
    let columns: std::collections::BTreeSet<usize> = declared.chain(binned).collect();
    if columns.len() != lists.len() {
        return refuse("a model whose pandas categories are not exactly its categorical features");
    }
    let category = |value: Value| match value {
        Value::String(text) => Some(Category::Text(text)),
        Value::Bool(flag) => Some(Category::Text(if flag { "True" } else { "False" }.to_owned())),
        _ => {
            value.as_i64().map(Category::Integer).or_else(|| Category::from_number(value.as_f64()?))
        }
    };
    let levels = |list: Vec<Value>| {
        list.into_iter()
            .map(category)
            .collect::<Option<_>>()
            .ok_or_else(|| wrong("pandas_categorical"))
    };
    columns.into_iter().zip(lists).map(|(column, list)| Ok((column, levels(list)?))).collect()
}
