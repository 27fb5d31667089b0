//! XGBoost's models, in JSON or UBJSON, from version 1.0 on.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::foreign::{self, MAX_FEATURES, MAX_OUTPUTS, refuse};
use super::{SavedModel, format};
use crate::callback::BestRound;
use crate::data::{Category, Convention, FeatureKind, Quantity, Schema};
use crate::error::{Error, Result, ensure};
use crate::forest::Forest;
use crate::transform::Transform;
use crate::tree::{Node, Rule, Split, Tree};

/// The attribute that holds [`OwnNotes`].
pub(crate) const OWN_ATTRIBUTE: &str = "glasswood";

/// What a model of ours has that XGBoost's format has no place for.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct OwnNotes {
    pub needs_base_margin: bool,
    /// As text, since it may be infinite.
    pub missing: Option<String>,
    /// Our own file of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<String>,
}

/// Puts quotes around the `NaN` and `Infinity` that XGBoost writes and JSON lacks.
pub(super) fn quote_non_finite(json: &[u8]) -> Vec<u8> {
    let (mut out, mut rest, mut in_string) = (Vec::with_capacity(json.len()), json, false);
    while let Some(&byte) = rest.first() {
        let words: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];
        let word =
            words.into_iter().find(|word| !in_string && word[0] == byte && rest.starts_with(word));
        let length = word.map_or(if byte == b'\\' { rest.len().min(2) } else { 1 }, <[u8]>::len);
        let quote = word.map(|_| b'"');
        out.extend(quote.iter().chain(&rest[..length]).chain(&quote));
        (rest, in_string) = (&rest[length..], in_string ^ (byte == b'"'));
    }
    out
}

/// A number, wherever XGBoost's versions write it as a number, a boolean or a string.
fn number(value: &Value) -> Option<f64> {
    let from_text = || value.as_str()?.trim().parse().ok();
    value.as_f64().or_else(|| value.as_bool().map(f64::from)).or_else(from_text)
}

fn wrong(what: &str) -> Error {
    Error::ModelFile(format!("XGBoost's {what} is absent or wrong"))
}

fn count(parent: &Value, key: &str, most: usize) -> Result<Option<usize>> {
    let whole = |value| number(value).filter(|&x| x as usize as f64 == x && x as usize <= most);
    parent
        .get(key)
        .map(|value| whole(value).map(|x| x as usize).ok_or_else(|| wrong(key)))
        .transpose()
}

/// An absent list is empty.
fn list(parent: &Value, key: &str) -> Result<Vec<f64>> {
    let Some(list) = parent.get(key) else { return Ok(Vec::new()) };
    list.as_array().and_then(|items| items.iter().map(number).collect()).ok_or_else(|| wrong(key))
}

fn single(value: f64) -> f64 {
    f64::from(value as f32)
}

pub(super) fn read(document: &Value) -> Result<Forest> {
    let learner = &document["learner"];
    let (parameters, booster) = (&learner["learner_model_param"], &learner["gradient_booster"]);
    let model = match booster["name"].as_str().ok_or_else(|| wrong("booster"))? {
        "gbtree" => &booster["model"],
        "dart" => &booster["gbtree"]["model"],
        other => return refuse(format!("XGBoost's {other} booster")),
    };
    let [classes, targets] =
        ["num_class", "num_target"].map(|key| count(parameters, key, MAX_OUTPUTS));
    let outputs = classes?.max(targets?).unwrap_or(1).max(1);
    let objective = learner["objective"]["name"].as_str().ok_or_else(|| wrong("objective"))?;
    let version = list(document, "version")?;
    let transform = transform(objective, &version)?;
    let is_old_logitraw = objective == "binary:logitraw" && version[..] < [1.0, 3.0, 1.0][..];
    let score_scale = if is_old_logitraw { Transform::Sigmoid(1.0) } else { transform };

    let weights = [list(booster, "weight_drop")?, list(model, "weight_drop")?].concat();
    let saved = model["trees"].as_array().ok_or_else(|| wrong("list of trees"))?;
    ensure!(
        weights.is_empty() || weights.len() == saved.len(),
        ModelFile,
        "{}",
        wrong("weight_drop")
    );
    let read_tree =
        |(at, tree)| read_tree(tree, weights.get(at).map_or(1.0, |weight| single(*weight)));
    let mut trees = saved.iter().enumerate().map(read_tree).collect::<Result<Vec<_>>>()?;
    let features =
        count(parameters, "num_feature", MAX_FEATURES)?.ok_or_else(|| wrong("num_feature"))?;
    foreign::check_counts(features, outputs, &trees)?;
    let schema = read_schema(learner, features, &model["cats"], &version, &mut trees)?;
    let trees = foreign::check_trees(trees, &schema)?;

    let mut forest = Forest::new(
        schema,
        objective.to_owned(),
        transform,
        intercepts(parameters, score_scale, outputs)?,
    );
    let blocks = learner["objective"].as_object().into_iter().flat_map(|all| all.values());
    for (name, value) in blocks.filter_map(Value::as_object).flatten() {
        // The largest 32-bit number stands for a default.
        if let Some(value) = value.as_str().filter(|value| *value != u32::MAX.to_string()) {
            forest.params.insert(name.clone(), value.to_owned());
        }
    }
    let groups = list(model, "tree_info")?;
    let attributes = &learner["attributes"];
    let estimator = estimator(attributes)?;
    let most = trees.len().max(1 << 16);
    let stated = count(&model["gbtree_model_param"], "num_parallel_tree", most)?;
    let leading = groups.iter().take_while(|group| **group == 0.0).count();
    let implied = [attributes, &estimator].into_iter().find_map(trees_per_round).unwrap_or(1);
    forest.parallel_trees =
        stated.unwrap_or(if outputs > 1 { leading } else { implied }).clamp(1, most);
    let is_regular =
        groups.iter().enumerate().all(|(at, &group)| group == forest.output_of(at) as f64);
    if !is_regular || groups.len() != trees.len() || trees.len() % forest.trees_per_round() > 0 {
        return refuse("a model whose rounds differ in their number of trees");
    }
    trees.into_iter().for_each(|tree| forest.push(tree));

    let best =
        count(attributes, "best_iteration", usize::MAX)?.zip(number(&attributes["best_score"]));
    if let Some((iteration, score)) =
        best.filter(|(at, score)| *at < forest.rounds() && score.is_finite())
    {
        forest.best_round = Some(BestRound { iteration, score });
        // XGBoost's estimators predict with the best round, but its Booster with all.
        if attributes.get("scikit_learn").is_some() {
            forest.keep_best(BestRound { iteration, score });
        }
    }
    if let Some(classes) = estimator.get("classes_") {
        forest.attributes.insert("classes".to_owned(), classes.to_string());
    }
    let is_read =
        |key: &str| key.starts_with("best_") || ["scikit_learn", OWN_ATTRIBUTE].contains(&key);
    for (key, text) in attributes.as_object().into_iter().flatten().filter(|own| !is_read(own.0)) {
        forest.attributes.extend(text.as_str().map(|text| (key.clone(), text.to_owned())));
    }
    let notes = attributes[OWN_ATTRIBUTE].as_str().map(serde_json::from_str::<OwnNotes>);
    let notes = notes.transpose().map_err(|_| wrong(OWN_ATTRIBUTE))?.unwrap_or_default();
    forest.needs_base_margin = notes.needs_base_margin;
    if let Some(text) = notes.original {
        let original = format::read(format::parse(text.as_bytes())?, text.as_bytes())?;
        if let SavedModel::Forest(mut original) = original
            && is_rounding_of(&forest, &original)
        {
            original.attributes = forest.attributes;
            return original.with_names(forest.schema.names().map(<[String]>::to_vec));
        }
    }
    let marker = notes.missing.and_then(|text| text.parse().ok());
    forest.with_missing(marker.or(number(&estimator["missing"])).unwrap_or(f64::NAN))
}

/// XGBoost keeps the attributes of a model that it changes.
fn is_rounding_of(rounded: &Forest, original: &Forest) -> bool {
    let leaves = |tree: &Tree| {
        let leaves = tree.nodes.iter().filter(|node| node.split.is_none());
        let mut bits = Vec::from_iter(leaves.map(|node| (node.value as f32).to_bits()));
        bits.sort_unstable();
        bits
    };
    rounded.trees().map(leaves).eq(original.trees().map(leaves))
}

/// The fields of the estimator that saved the file. In version 1 they include its parameters.
fn estimator(attributes: &Value) -> Result<Value> {
    let json = attributes["scikit_learn"].as_str().unwrap_or("null");
    serde_json::from_slice(&quote_non_finite(json.as_bytes())).map_err(|_| wrong("scikit_learn"))
}

/// What early versions, which do not state it, give away by counting both trees and rounds.
fn trees_per_round(fields: &Value) -> Option<usize> {
    let rounds = number(&fields["best_iteration"]).map(|best| best + 1.0);
    let ratio = number(&fields["best_ntree_limit"]).zip(rounds).map(|(trees, all)| trees / all);
    ratio.or_else(|| number(&fields["num_parallel_tree"])).map(|trees| trees as usize)
}

fn transform(objective: &str, version: &[f64]) -> Result<Transform> {
    Ok(match objective {
        "reg:quantileerror" if version >= &[3.0, 4.0][..] => Transform::Sorted,
        "reg:squarederror" | "reg:linear" | "reg:squaredlogerror" | "reg:pseudohubererror" => {
            Transform::Identity
        }
        "reg:absoluteerror" | "reg:quantileerror" | "binary:logitraw" => Transform::Identity,
        "rank:pairwise" | "rank:ndcg" | "rank:map" => Transform::Identity,
        "binary:logistic" | "reg:logistic" => Transform::Sigmoid(1.0),
        "binary:hinge" => Transform::Step,
        "multi:softprob" => Transform::Softmax,
        "multi:softmax" => Transform::Argmax,
        "count:poisson" | "reg:gamma" | "reg:tweedie" | "survival:cox" | "survival:aft" => {
            Transform::Exp
        }
        other => return refuse(format!("XGBoost's objective {other}")),
    })
}

/// `base_score` is one number or a list in a string, on the scale of the predictions.
fn intercepts(parameters: &Value, transform: Transform, outputs: usize) -> Result<Vec<f64>> {
    let margin = |text: &str| {
        let score = single(text.trim().parse().ok()?);
        let margin = match transform {
            Transform::Sigmoid(_) => (score / (1.0 - score)).ln(),
            Transform::Exp => score.ln(),
            _ => score,
        };
        Some(single(margin)).filter(|margin| margin.is_finite())
    };
    let text = parameters["base_score"].as_str().unwrap_or_default().trim_matches(['[', ']']);
    match text.split(',').map(margin).collect::<Option<Vec<f64>>>() {
        Some(margins) if margins.len() == outputs => Ok(margins),
        Some(margins) if margins.len() == 1 => Ok(margins.repeat(outputs)),
        _ => Err(wrong("base_score")),
    }
}

fn read_tree(tree: &Value, weight: f64) -> Result<(Vec<Node>, Vec<u32>)> {
    if count(&tree["tree_param"], "size_leaf_vector", usize::MAX)?.is_some_and(|size| size > 1) {
        return refuse("a model with multi_strategy=\"multi_output_tree\"");
    }
    let left = list(tree, "left_children")?;
    let per_node = |key: &str| {
        let values = list(tree, key)?;
        ensure!(values.len() == left.len(), ModelFile, "XGBoost's {key} has the wrong length");
        Ok(values)
    };
    let (right, features, conditions) =
        (per_node("right_children")?, per_node("split_indices")?, per_node("split_conditions")?);
    let (defaults, gains, covers) =
        (per_node("default_left")?, per_node("loss_changes")?, per_node("sum_hessian")?);
    let (types, own_weights) = (list(tree, "split_type")?, list(tree, "base_weights")?);
    let (codes, starts, sizes) = (
        list(tree, "categories")?,
        list(tree, "categories_segments")?,
        list(tree, "categories_sizes")?,
    );
    let segments: foldhash::HashMap<usize, _> = list(tree, "categories_nodes")?
        .into_iter()
        .map(|node| node as usize)
        .zip(starts.iter().zip(&sizes))
        .collect();
    let index = |value: f64| if value >= 0.0 { value as usize } else { usize::MAX };

    let mut unclaimed = codes.len();
    foreign::assemble(0, left.len(), |at| {
        let cover = single(covers[at]);
        if left[at] == -1.0 {
            return Ok((
                Node { value: single(conditions[at]) * weight, cover, split: None },
                [0; 2],
            ));
        }
        let rule = if types.get(at) == Some(&1.0) {
            let set = segments
                .get(&at)
                .and_then(|&(&start, &size)| codes.get(index(start)..)?.get(..index(size)))
                .ok_or_else(|| wrong("set of categories"))?;
            foreign::claim(&mut unclaimed, set.len())?;
            Rule::Categories(set.iter().map(|&code| code as u32).collect())
        } else {
            Rule::Threshold(single(conditions[at]))
        };
        let (feature, missing_goes_left, gain) =
            (index(features[at]), defaults[at] != 0.0, single(gains[at]));
        let split = Some(Split { feature, rule, missing_goes_left, left: 0, gain });
        let value = own_weights.get(at).map_or(0.0, |weight| single(*weight));
        Ok((Node { value, cover, split }, [index(left[at]), index(right[at])]))
    })
}

fn read_schema(
    learner: &Value,
    features: usize,
    cats: &Value,
    version: &[f64],
    trees: &mut [(Vec<Node>, Vec<u32>)],
) -> Result<Schema> {
    let names = Option::<Vec<String>>::deserialize(&learner["feature_names"])
        .map_err(|_| wrong("feature_names"))?;
    let mut rules = foreign::rules_by_feature(trees);
    let kind = |feature: usize| {
        let rules = rules.remove(&feature).unwrap_or_default();
        let has_sets = rules.iter().any(|rule| matches!(rule, Rule::Categories(_)));
        let levels = levels(&cats["enc"][feature], version)?;
        Ok(match levels {
            None if !has_sets && learner["feature_types"][feature] == "c" && rules.is_empty() => {
                FeatureKind::Empty
            }
            None if !has_sets => FeatureKind::Ordered(Quantity::Number),
            _ => foreign::categorical_kind(levels, rules.into_iter()),
        })
    };
    let kinds = (0..features).map(kind).collect::<Result<_>>()?;
    Ok(Schema::new(names.filter(|names| !names.is_empty()), kinds, Convention::Xgboost))
}

/// The category of each code, which files hold from version 3.1 on.
fn levels(encoding: &Value, version: &[f64]) -> Result<Option<Vec<Category>>> {
    let Some(values) = encoding["values"].as_array() else { return Ok(None) };
    let values: Vec<i64> = values
        .iter()
        .map(Value::as_i64)
        .collect::<Option<_>>()
        .ok_or_else(|| wrong("categories"))?;
    let levels: Option<Vec<Category>> = match encoding["type"].as_u64() {
        // Unsigned types are even, from 10 for 8 bits to 16 for 64, and are written as signed.
        Some(unsigned @ (10 | 12 | 14)) => {
            let mask = (1 << (8 << ((unsigned - 10) / 2))) - 1;
            Some(values.iter().map(|value| Category::Integer(value & mask)).collect())
        }
        Some(16) => Some(values.iter().map(|&value| Category::from(value as u64)).collect()),
        Some(9 | 11 | 13 | 15) => Some(values.into_iter().map(Category::Integer).collect()),
        Some(_) => return refuse("a feature whose categories are neither strings nor integers"),
        None => {
            let bytes: Vec<u8> = values.into_iter().map(|byte| byte as u8).collect();
            // Earlier versions count characters as bytes, which cuts such names apart.
            if !bytes.is_ascii() && version < &[3.0, 4.0][..] {
                return Ok(None);
            }
            let text = |ends: &[f64]| {
                std::str::from_utf8(bytes.get(ends[0] as usize..ends[1] as usize)?).ok()
            };
            list(encoding, "offsets")?
                .windows(2)
                .map(|ends| Some(Category::Text(text(ends)?.to_owned())))
                .collect()
        }
    };
    Ok(Some(levels.ok_or_else(|| wrong("categories"))?).filter(|levels| !levels.is_empty()))
}
