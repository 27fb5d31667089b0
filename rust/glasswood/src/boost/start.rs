//! The model that a fit starts from: intercepts alone, or an earlier fit.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::training_rows::TrainingRows;
use super::{Params, Setup};
use crate::data::{Convention, Dataset, Features, Schema};
use crate::error::{Error, Result, ensure};
use crate::forest::Forest;
use crate::objective::Objective;
use crate::transform::Transform;
use crate::tree::{CategorySet, Rule};

/// XGBoost's, for a loss that it cannot fit an intercept to. Many scripts spell it out.
const DEFAULT_SCORE: f64 = 0.5;

pub(super) fn first_model(
    params: &Params,
    data: &Dataset,
    rows: &TrainingRows,
    setup: &Setup,
) -> Result<Forest> {
    let (objective, outputs) = (params.objective, rows.outputs);
    ensure!(
        params.base_score.is_none_or(|score| score == DEFAULT_SCORE) || data.base_margin.is_none(),
        Parameter,
        "base_margin replaces base_score; give one of them"
    );
    let given = params
        .base_score
        .filter(|_| data.base_margin.is_none())
        .and_then(|score| objective.margin_of(score));
    let mut model = match setup.earlier {
        Some(earlier) => {
            check_earlier(params, earlier, outputs, given)?;
            earlier.widened(data)?
        }
        None => {
            let intercepts = match given.or(setup.objective.and(objective.margin_of(DEFAULT_SCORE)))
            {
                _ if data.base_margin.is_some() => vec![0.0; outputs],
                Some(margin) => vec![margin; outputs],
                None => rows.intercepts(),
            };
            let schema = Schema::infer(data.table, data.weights())?;
            Forest::new(schema, String::new(), Transform::Identity, intercepts)
        }
    };
    let schema = &model.schema;
    if let Some(feature) = schema.kinds.iter().position(|kind| kind.categories().is_some()) {
        let column = schema.label(feature);
        ensure!(
            params.enable_categorical,
            Data,
            "{column} is categorical, but enable_categorical is false"
        );
    }
    (model.objective, model.transform) = (objective.to_string(), objective.transform(outputs));
    (model.params, model.parallel_trees) = (params.remembered(), params.num_parallel_tree);
    model.needs_base_margin |= data.base_margin.is_some();
    model.best_round = None;
    let features = Features::batched(data.table, &model.schema)?;
    if data.peers().any(data.table.comes_sparse()) {
        let (mut values, mut found) = (Vec::new(), BTreeSet::new());
        features.each_batch(|_, batch| {
            found.extend((0..model.schema.kinds.len()).filter(|&feature| {
                batch.stored_in_column(feature, &mut values).is_some()
                    && values.iter().any(|value| value.is_nan())
            }));
            Ok(())
        })?;
        let found = data.peers().concat(found.into_iter().collect());
        model.sparse.get_or_insert_default().extend(found);
    }
    Ok(model)
}

/// Whether the objective reads the model's margins as the model does.
pub(super) fn check_link(params: &Params, model: &Forest) -> Result<()> {
    let link = |transform, name: &str| match transform {
        _ if name.parse().is_ok_and(Objective::is_logistic) => Transform::Sigmoid(1.0),
        Transform::Argmax => Transform::Softmax,
        other => other,
    };
    let objective = params.objective;
    ensure!(
        link(objective.transform(model.outputs()), &objective.to_string())
            == link(model.transform, &model.objective),
        Parameter,
        "the model was fitted with {}, whose margins mean something else under {objective}",
        model.objective
    );
    Ok(())
}

fn check_earlier(
    params: &Params,
    model: &Forest,
    outputs: usize,
    intercept: Option<f64>,
) -> Result<()> {
    check_link(params, model)?;
    let (own, given) =
        ([model.outputs(), model.parallel_trees], [outputs, params.num_parallel_tree]);
    ensure!(
        own == given,
        Parameter,
        "the model has {} output(s) with {} tree(s) each per round, but this fit would have {} with {}",
        own[0],
        own[1],
        given[0],
        given[1]
    );
    // An imported intercept has passed through a float32.
    let differs = |given: f64| {
        model.intercepts.iter().any(|own| (own - given).abs() > 1e-5 * given.abs().max(1.0))
    };
    match intercept.filter(|&given| differs(given)) {
        Some(_) => {
            Err(Error::Parameter("base_score differs from that of the model; omit it".to_owned()))
        }
        None => Ok(()),
    }
}

impl Forest {
    /// The same model, with a schema that also knows the categories and values that are new in `data`.
    fn widened(&self, data: &Dataset) -> Result<Forest> {
        let (schema, mut model) =
            (self.schema.widened(data.table, data.weights())?, self.slice([])?);
        let recoding = |feature: usize| {
            let (old, new) =
                (self.schema.kinds[feature].categories()?, schema.kinds[feature].categories()?);
            let is_old = |code: &u32| old.binary_search(&new[*code as usize]).is_ok();
            (old.len() < new.len()).then(|| (0..new.len() as u32).partition::<Vec<_>, _>(is_old))
        };
        let recodings: foldhash::HashMap<_, _> = (0..schema.kinds.len())
            .filter_map(|feature| Some((feature, recoding(feature)?)))
            .collect();
        let mut recoded = foldhash::HashMap::<_, CategorySet>::default();
        for tree in &self.trees {
            let mut tree = tree.clone();
            if !recodings.is_empty() {
                for split in
                    Arc::make_mut(&mut tree).nodes.iter_mut().flat_map(|node| &mut node.split)
                {
                    let Some((moved, added)) = recodings.get(&split.feature) else { continue };
                    let Rule::Categories(set) = &mut split.rule else { continue };
                    // To these trees the new categories are unseen, and go where missing values do.
                    let added = added.iter().copied().filter(|_| !split.missing_goes_left);
                    let codes = set.iter().map(|&code| moved[code as usize]).chain(added);
                    let key = (split.feature, set.identity(), split.missing_goes_left);
                    *set = recoded.entry(key).or_insert_with(|| codes.collect()).clone();
                }
            }
            model.trees.push(tree);
        }
        model.schema = schema.into();
        // XGBoost's files do not record their marker.
        ensure!(
            data.table.missing().is_none()
                || self.schema.missing.is_some()
                || self.schema.convention == Convention::Xgboost,
            Parameter,
            "the model was fitted without missing=, which would change what its trees mean; drop it"
        );
        model.with_missing(data.table.missing().unwrap_or(f64::NAN))
    }
}
