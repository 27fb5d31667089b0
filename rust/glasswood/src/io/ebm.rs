//! An EBM's part of the model file.

use serde::{Deserialize, Serialize};

use super::extended::{Extended, Numbers};
use super::format::restore_each;
use super::packed::Packed;
use crate::additive::{Bag, Binning, Ebm, EbmFeature, Structure, Term};
use crate::data::Schema;
use crate::error::{Error, Result};
use crate::transform::Link;

#[derive(Serialize, Deserialize)]
pub(super) struct SavedEbm<'a> {
    objective: String,
    link: Link,
    needs_base_margin: bool,
    intercepts: Numbers<'a>,
    features: Vec<SavedFeature<'a>>,
    bags: Vec<SavedBag<'a>>,
    #[serde(borrow)]
    terms: Vec<SavedTerm<'a>>,
}

#[derive(Serialize, Deserialize)]
struct SavedFeature<'a> {
    #[serde(borrow)]
    levels: Vec<SavedBins<'a>>,
    is_ordinal: bool,
    bounds: Option<[Extended; 2]>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SavedBins<'a> {
    Cuts(#[serde(borrow)] Packed<'a>),
    Categories(Vec<u32>),
}

#[derive(Serialize, Deserialize)]
struct SavedBag<'a> {
    weight: f64,
    intercept_spread: Numbers<'a>,
    steps: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
struct SavedTerm<'a> {
    features: Vec<usize>,
    #[serde(borrow)]
    scores: Packed<'a>,
    weights: Packed<'a>,
    deviations: Packed<'a>,
    spreads: Vec<Packed<'a>>,
}

impl<'a> SavedEbm<'a> {
    pub fn new(model: &'a Ebm<impl AsRef<[f64]>>) -> Self {
        let bins = |bins: &'a Binning| match bins.categories() {
            Some(all) => SavedBins::Categories(all.to_vec()),
            None => SavedBins::Cuts(Packed::of(bins.cuts().unwrap_or_default())),
        };
        let feature = |feature: &'a EbmFeature| SavedFeature {
            levels: feature.levels.iter().map(bins).collect(),
            is_ordinal: feature.is_ordinal,
            bounds: feature.bounds.map(|bounds| bounds.map(Extended)),
        };
        let bag = |bag: &'a Bag| SavedBag {
            weight: bag.weight,
            intercept_spread: Numbers::of(&bag.intercept_spread),
            steps: bag.steps.clone(),
        };
        let term = |(at, term): (usize, &'a Term)| SavedTerm {
            features: term.features.clone(),
            scores: Packed::of(model.scores(at)),
            weights: Packed::of(&term.weights),
            deviations: Packed::of(&term.deviations),
            spreads: term.spreads.iter().map(|spread| Packed::of(spread)).collect(),
        };
        SavedEbm {
            objective: model.objective().to_owned(),
            link: model.link(),
            needs_base_margin: model.structure.needs_base_margin,
            intercepts: Numbers::of(model.intercepts()),
            features: model.features().iter().map(feature).collect(),
            bags: model.bags().iter().map(bag).collect(),
            terms: model.terms().enumerate().map(term).collect(),
        }
    }

    pub fn restore(self, schema: Schema, file_size: usize) -> Result<Ebm> {
        let bins = |bins| match bins {
            SavedBins::Cuts(cuts) => {
                Binning::from_cuts(cuts.into_vec().map_err(|why| Error::Data(why.to_owned()))?)
            }
            SavedBins::Categories(all) => Ok(Binning::from_categories(all)),
        };
        let feature = |SavedFeature { levels, is_ordinal, bounds }| {
            let levels = levels.into_iter().map(bins).collect::<Result<_>>()?;
            Ok(EbmFeature {
                levels,
                is_ordinal,
                bounds: bounds.map(|bounds| bounds.map(|bound| bound.0)),
            })
        };
        let features =
            self.features.into_iter().map(feature).collect::<Result<_>>().map_err(damaged)?;
        let term = |SavedTerm { features, scores, weights, deviations, spreads }| {
            let spreads = spreads.into_iter().map(Packed::into_vec).collect::<Result<_, _>>()?;
            let (weights, deviations) = (weights.into_vec()?, deviations.into_vec()?);
            Ok((Term { features, weights, deviations, spreads }.into(), scores.into_vec()?))
        };
        let (terms, scores) =
            restore_each(("term", self.terms), file_size, term)?.into_iter().unzip();
        let bag = |SavedBag { weight, intercept_spread, steps }| Bag {
            weight,
            intercept_spread: intercept_spread.into_vec(),
            steps,
        };
        let structure = Structure {
            needs_base_margin: self.needs_base_margin,
            terms,
            bags: self.bags.into_iter().map(bag).collect(),
            ..Structure::new(schema, features, self.objective, self.link)
        };
        let model =
            Ebm { structure: structure.into(), intercepts: self.intercepts.into_vec(), scores };
        model.validate().map_err(damaged)?;
        Ok(model)
    }
}

pub(super) fn damaged(error: Error) -> Error {
    Error::ModelFile(error.to_string())
}
