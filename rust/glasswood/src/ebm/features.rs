//! Each feature's type and bins, guessed or given.

use crate::additive::{Binning, EbmFeature};
use crate::binning::{quantile_cuts, summarise};
use crate::data::{Category, Convention, Dataset, FeatureKind, Features, Quantity, Schema};
use crate::error::{Error, Result, ensure};
use crate::math::sort_key;
use crate::parallel::Interrupt;

/// How to bin a feature. Without one, numbers and times are continuous and the rest nominal.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum FeatureType {
    /// Bins of about equal weight. Text is read as numbers, and is unknown if it is none.
    Continuous,
    /// The same, with each cut rounded as far as it can be without moving a training row.
    RoundedQuantile,
    /// Bins of equal width.
    Uniform,
    /// The same between the second lowest and the second highest value.
    Winsorized,
    /// These cuts, in ascending order.
    Cuts(Vec<f64>),
    /// Categories without an order. Numbers are categories too.
    Nominal,
    /// Continuous if all of its text spells numbers, else nominal: for a column that lost its type.
    Guessed,
    /// These categories, in this order.
    Ordinal(Vec<Category>),
}

/// The schema, and each feature with the bins of its main term.
pub(super) fn choose(
    data: &Dataset,
    types: &[Option<FeatureType>],
    max_bins: usize,
    interrupt: &Interrupt,
) -> Result<(Schema, Vec<EbmFeature>)> {
    let weights = data.weights.as_deref();
    let is_coded =
        |at: usize| matches!(types[at], Some(FeatureType::Nominal | FeatureType::Ordinal(_)));
    let mut schema = Schema {
        convention: Convention::Ebm,
        ..Schema::infer_with(data.table, weights, is_coded)?
    };
    let mut given_bins = Vec::new();
    for (at, given) in types.iter().enumerate() {
        let label = schema.label(at);
        let bins = given.as_ref().map(|given| impose(given, &mut schema.kinds[at])).transpose();
        given_bins.push(
            bins.map_err(|error| match error {
                Error::Data(why) => Error::Data(format!("{label} {why}")),
                other => Error::Parameter(format!("the feature type of {label}: {other}")),
            })?
            .flatten(),
        );
    }
    let conclude = |at: usize, values: &[(f64, f64)], _| {
        let bins = match (&given_bins[at], schema.kinds[at].categories()) {
            (Some(bins), _) => bins.clone(),
            (None, Some(all)) => in_order_of_value(all),
            (None, None) => Binning::from_cuts(cuts(types[at].as_ref(), values, max_bins - 2))?,
        };
        let is_ordinal = matches!(types[at], Some(FeatureType::Ordinal(_)));
        Ok(EbmFeature { levels: vec![bins], is_ordinal, bounds: None })
    };
    let features = summarise(
        &Features::batched(data.table, &schema)?,
        weights,
        max_bins,
        interrupt,
        conclude,
    )?;
    Ok((schema.clone(), features.into_iter().collect::<Result<_>>()?))
}

/// The schema lists whole numbers before the others.
fn in_order_of_value(all: &[Category]) -> Binning {
    let value = |at: &usize| {
        all[*at].to_number().filter(|_| !matches!(all[*at], Category::Text(_))).map(sort_key)
    };
    let (mut order, mut bins) = (Vec::from_iter(0..all.len()), vec![0; all.len()]);
    order.sort_by_cached_key(value);
    (1..).zip(order).for_each(|(bin, at)| bins[at] = bin);
    Binning::from_categories(bins)
}

/// Makes `kind` suit the type, and returns the bins if the type spells them out.
fn impose(given: &FeatureType, kind: &mut FeatureKind) -> Result<Option<Binning>> {
    match given {
        FeatureType::Nominal => Ok(None),
        FeatureType::Ordinal(order) => impose_order(order, kind).map(Some),
        _ => {
            if let Some(seen) = kind.categories() {
                let numbers = seen.iter().filter_map(Category::to_number).count();
                if *given == FeatureType::Guessed && numbers < seen.len() {
                    return Ok(None);
                }
                ensure!(
                    numbers > 0,
                    Data,
                    "is continuous, but holds {:?} and no number",
                    seen[0].to_string()
                );
                *kind = FeatureKind::Ordered(Quantity::Number);
            }
            let FeatureType::Cuts(cuts) = given else { return Ok(None) };
            ensure!(cuts.len() <= 65_532, Parameter, "at most 65532 cuts are supported");
            Binning::from_cuts(cuts.clone()).map(Some)
        }
    }
}

fn impose_order(order: &[Category], kind: &mut FeatureKind) -> Result<Binning> {
    let seen = kind.categories().unwrap_or_default();
    // The order may spell its categories as text where the column has numbers, or the reverse.
    let respell = |category: &Category| match (seen.last(), category) {
        (Some(Category::Text(_)), _) => Category::Text(category.to_string()),
        (Some(_), Category::Text(_)) => {
            category.to_number().and_then(Category::from_number).unwrap_or(category.clone())
        }
        _ => category.clone(),
    };
    let mut all: Vec<(Category, u32)> = order.iter().map(respell).zip(1..).collect();
    all.sort_unstable();
    let (all, bins): (Vec<_>, Vec<_>) = all.into_iter().unzip();
    ensure!(
        !all.is_empty() && all.is_sorted_by(|a, b| a < b),
        Parameter,
        "an order must list each category once"
    );
    if let Some(stray) = seen.iter().find(|category| all.binary_search(category).is_err()) {
        return Err(Error::Data(format!(
            "holds {:?}, which is not in its order",
            stray.to_string()
        )));
    }
    let is_coded = matches!(kind, FeatureKind::Coded(_));
    *kind = if is_coded { FeatureKind::Coded(all) } else { FeatureKind::Categorical(all) };
    Ok(Binning::from_categories(bins))
}

fn cuts(given: Option<&FeatureType>, values: &[(f64, f64)], bins: usize) -> Vec<f64> {
    let finite =
        Vec::from_iter(values.iter().map(|value| value.0).filter(|value| value.is_finite()));
    let spaced = |low: f64, high: f64, steps: std::ops::Range<usize>, parts: usize| {
        let at = |step: usize| step as f64 / parts as f64;
        let mut cuts: Vec<f64> =
            steps.map(|step| low * (1.0 - at(step)) + high * at(step)).collect();
        cuts.sort_unstable_by(f64::total_cmp);
        cuts.dedup();
        cuts
    };
    match (given, &finite[..]) {
        (Some(FeatureType::Uniform), [low, .., high]) => spaced(*low, *high, 1..bins, bins),
        (Some(FeatureType::Winsorized), [_, low, .., high, _]) if bins > 2 => {
            spaced(*low, *high, 0..bins - 1, bins - 2)
        }
        (Some(FeatureType::RoundedQuantile), _) => {
            let round = |cut: f64| {
                let above = values.partition_point(|value| value.0 < cut);
                let mut rounded =
                    (0..17).filter_map(|digits| format!("{cut:.digits$e}").parse().ok());
                rounded
                    .find(|short| values[above - 1].0 < *short && *short < values[above].0)
                    .unwrap_or(cut)
            };
            quantile_cuts(values, bins).into_iter().map(round).collect()
        }
        _ => quantile_cuts(values, bins),
    }
}

/// A feature's bins for pairs, which join its bins for the main term. `weights` are those of the
/// latter. Past the limit, the commonest nominal categories keep a bin and the rest share one;
/// grouping them by their scores would show the pairs the labels of their validation rows.
pub(super) fn coarsen(feature: &EbmFeature, weights: &[f64], max_bins: usize) -> Result<Binning> {
    let (fine, inner, room) = (&feature.levels[0], &weights[1..weights.len() - 1], max_bins - 2);
    if inner.len() <= room {
        return Ok(fine.clone());
    }
    // Each is halfway between the positions of two neighbouring bins.
    let borders =
        || quantile_cuts(&Vec::from_iter((0..).map(f64::from).zip(inner.iter().copied())), room);
    let joined: Vec<usize> = match fine.cuts() {
        Some(cuts) => {
            return Binning::from_cuts(
                borders().into_iter().map(|border| cuts[border as usize]).collect(),
            );
        }
        None if feature.is_ordinal => {
            let borders = borders();
            (0..inner.len())
                .map(|at| 1 + borders.partition_point(|border| *border < at as f64))
                .collect()
        }
        None => {
            let mut common: Vec<usize> = (0..inner.len()).collect();
            common.sort_by(|&a, &b| inner[b].total_cmp(&inner[a]));
            common.truncate(room - 1);
            common.sort_unstable();
            (0..inner.len())
                .map(|at| common.binary_search(&at).map_or(room, |place| place + 1))
                .collect()
        }
    };
    let bins = fine.categories().into_iter().flatten().map(|&bin| joined[bin as usize - 1] as u32);
    Ok(Binning::from_categories(bins.collect()))
}
