//! InterpretML's JSON, at any level of detail.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::ebm::damaged;
use super::extended::{Extended, Nested, Numbers};
use super::foreign::refuse;
use super::format::parse;
use crate::additive::{Bag, Binning, Ebm, EbmFeature, Structure, Term};
use crate::data::{Category, Convention, FeatureKind, Quantity, Schema};
use crate::error::{Error, Result, ensure};
use crate::transform::Link;

#[derive(Deserialize)]
struct Document {
    version: String,
    ebm: Model,
}

#[derive(Deserialize)]
struct Model {
    outputs: Vec<Output>,
    intercept: Nested,
    bagged_intercept: Option<Nested>,
    bag_weights: Option<Vec<f64>>,
    #[serde(default)]
    best_iteration: Vec<Vec<u64>>,
    #[serde(default)]
    implementation_params: Value,
    features: Vec<Feature>,
    terms: Vec<SavedTerm>,
}

#[derive(Deserialize)]
struct Output {
    link: String,
    classes: Option<Value>,
}

#[derive(Deserialize)]
struct Feature {
    name: String,
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    cuts: Vec<Numbers<'static>>,
    #[serde(default)]
    categories: Vec<Vec<Members>>,
    min: Option<Extended>,
    max: Option<Extended>,
}

/// The categories of one bin.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a bin must be a category or a list of them")]
enum Members {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize)]
struct SavedTerm {
    term_features: Vec<String>,
    scores: Nested,
    standard_deviations: Option<Nested>,
    bin_weights: Option<Nested>,
    bagged_scores: Option<Vec<Nested>>,
}

pub(super) fn read(bytes: &[u8]) -> Result<Ebm> {
    let Document { version, ebm: saved } = parse(bytes)?;
    ensure!(
        version == "1.0",
        ModelFile,
        "it is InterpretML's version {version:?}, but only \"1.0\" is known"
    );
    let [output] = &saved.outputs[..] else {
        return refuse("an InterpretML model without exactly one output");
    };
    let Ok(link) = output.link.parse::<Link>() else {
        return refuse(format!("InterpretML's link {:?}", output.link));
    };
    let names: Vec<String> = saved.features.iter().map(|feature| feature.name.clone()).collect();
    let (kinds, features) = saved.features.into_iter().map(read_feature).collect::<Result<_>>()?;
    let mut schema = Schema::new(None, kinds, Convention::Interpret);
    if names.iter().enumerate().any(|(at, name)| *name != schema.name(at)) {
        schema.names = Some(names.clone());
    }
    let objective = saved.implementation_params["objective"].as_str().unwrap_or_default();
    let mut structure = Structure::new(schema, features, objective.to_owned(), link);
    structure
        .attributes
        .extend(output.classes.as_ref().map(|classes| ("classes".to_owned(), classes.to_string())));

    let intercepts = saved.intercept.into_vec();
    let spread = |own: &[f64], mean: &[f64]| {
        ensure!(
            own.len() == mean.len(),
            ModelFile,
            "a bag's scores differ in number from the model's"
        );
        Ok(Vec::from_iter(own.iter().zip(mean).map(|(own, mean)| own - mean)))
    };
    // Editing a term in InterpretML drops its bags, and the others' are of no use alone.
    if let (Some(weights), Some(bagged)) = (saved.bag_weights, saved.bagged_intercept)
        && saved.terms.iter().all(|term| term.bagged_scores.is_some())
    {
        let bagged = bagged.into_vec();
        for (at, (weight, own)) in
            weights.into_iter().zip(bagged.chunks(intercepts.len().max(1))).enumerate()
        {
            let steps =
                saved.best_iteration.iter().map_while(|stage| stage.get(at).copied()).collect();
            structure.bags.push(Bag { weight, intercept_spread: spread(own, &intercepts)?, steps });
        }
    }
    let (mut scores, positions) =
        (Vec::new(), crate::data::positions_by_name(&names).map_err(damaged)?);
    for term in saved.terms {
        let position = |name: &String| {
            positions
                .get(name.as_str())
                .copied()
                .ok_or_else(|| Error::ModelFile(format!("a term has the unknown feature {name:?}")))
        };
        let own = term.scores.into_vec();
        let bags = term.bagged_scores.into_iter().flatten().filter(|_| !structure.bags.is_empty());
        let term = Term {
            features: term.term_features.iter().map(position).collect::<Result<_>>()?,
            weights: term.bin_weights.map(Nested::into_vec).unwrap_or_default(),
            deviations: term.standard_deviations.map(Nested::into_vec).unwrap_or_default(),
            spreads: bags.map(|bag| spread(&bag.into_vec(), &own)).collect::<Result<_>>()?,
        };
        structure.terms.push(term.into());
        scores.push(own);
    }
    let mut model = Ebm { structure: structure.into(), intercepts, scores };
    model.validate().map_err(damaged)?;
    // InterpretML refits the intercept after averaging, which its bags do not follow.
    let mut spreads = Vec::from_iter(model.bags().iter().map(|bag| bag.intercept_spread.clone()));
    model.subtract_mean(&mut spreads);
    for (bag, spread) in Arc::make_mut(&mut model.structure).bags.iter_mut().zip(spreads) {
        bag.intercept_spread = spread;
    }
    Ok(model)
}

fn read_feature(saved: Feature) -> Result<(FeatureKind, EbmFeature)> {
    let bounds =
        saved.min.zip(saved.max).map(|(min, max)| [min.0, max.0]).filter(|[min, max]| min <= max);
    let (kind, levels) = match saved.kind.as_str() {
        "continuous" => {
            let levels = saved.cuts.into_iter().map(|cuts| Binning::from_cuts(cuts.into_vec()));
            (
                FeatureKind::Ordered(Quantity::Number),
                levels.collect::<Result<_>>().map_err(damaged)?,
            )
        }
        "nominal" | "ordinal" => {
            let levels: Vec<(Vec<Category>, Vec<u32>)> =
                saved.categories.into_iter().map(read_categories).collect();
            let all = levels.first().map(|level| level.0.clone()).unwrap_or_default();
            if levels.iter().any(|level| level.0 != all) {
                return refuse(format!(
                    "feature {:?}, whose levels have different categories,",
                    saved.name
                ));
            }
            (
                FeatureKind::Categorical(all),
                Vec::from_iter(levels.into_iter().map(|level| Binning::from_categories(level.1))),
            )
        }
        other => return refuse(format!("feature {:?}, of type {other:?},", saved.name)),
    };
    // A feature that is in no term has no bins.
    if levels.is_empty() {
        return Ok((
            FeatureKind::Empty,
            EbmFeature { levels: vec![Binning::from_cuts(Vec::new())?], is_ordinal: false, bounds },
        ));
    }
    Ok((kind, EbmFeature { levels, is_ordinal: saved.kind == "ordinal", bounds }))
}

/// The categories in ascending order, and the bin of each.
fn read_categories(bins: Vec<Members>) -> (Vec<Category>, Vec<u32>) {
    let members = |(members, bin): (Members, u32)| {
        let names = match members {
            Members::One(name) => vec![name],
            Members::Many(names) => names,
        };
        names.into_iter().map(move |name| (Category::Text(name), bin))
    };
    let mut all: Vec<_> = bins.into_iter().zip(1..).flat_map(members).collect();
    all.sort_unstable();
    all.into_iter().unzip()
}
