//! Several models as one, whose bags are all of theirs.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use super::binning::Parts;
use super::{Binning, Ebm, EbmFeature, Structure, Term};
use crate::data::FeatureKind;
use crate::error::{Error, Result, ensure};

/// Scores over all terms, outputs and bags. A merge holds about 16 bytes for each.
const MAX_SCORES: f64 = (1 << 28) as f64;

impl Ebm {
    /// The model whose margin is the mean of the models' margins, weighted by their bags'
    /// weights. It has all their cuts, categories and terms. They need the same features, link and
    /// outputs. The attributes are the first one's.
    pub fn merge(models: &[&Ebm]) -> Result<Ebm> {
        let first = models
            .first()
            .ok_or_else(|| Error::Parameter("there are no models to merge".to_owned()))?;
        models.iter().try_for_each(|model| first.check_mergeable(model))?;
        let mut structure = Structure { terms: Vec::new(), ..Structure::clone(&first.structure) };
        structure.bags = models.iter().flat_map(|model| model.bags()).cloned().collect();
        for feature in 0..structure.features.len() {
            structure.schema.kinds[feature] = common_kind(models, feature)?;
            structure.features[feature] =
                common_bins(models, feature, &structure.schema.kinds[feature])?;
        }
        check_size(models, &structure)?;
        let models: Vec<Ebm> = models.iter().map(|model| model.rebinned(&structure)).collect();
        let mut merged = Ebm {
            structure: structure.into(),
            intercepts: vec![0.0; first.outputs()],
            scores: Vec::new(),
        };
        merged.add_to_intercepts(
            models
                .iter()
                .flat_map(|model| vec![model.intercepts.clone(); model.bags().len()])
                .collect(),
        );

        // For each set of features, the model and the position of each term that has it.
        let mut sources = BTreeMap::<&[usize], Vec<(usize, usize)>>::new();
        for (owner, model) in models.iter().enumerate() {
            for (at, term) in model.terms().enumerate() {
                sources.entry(&term.features).or_default().push((owner, at));
            }
        }
        for (features, sources) in sources {
            merged.push_merged(features, &models, &sources);
        }
        merged.sort_terms();
        merged.drop_spare_levels();
        Ok(merged)
    }

    fn check_mergeable(&self, other: &Ebm) -> Result<()> {
        let (ours, theirs) = (&self.structure, &other.structure);
        let names = |model: &Ebm| {
            Vec::from_iter((0..model.features().len()).map(|at| model.schema().name(at)))
        };
        for (is_same, what) in [
            (names(self) == names(other), "features, in the same order"),
            (ours.link == theirs.link && self.outputs() == other.outputs(), "link and outputs"),
            (ours.needs_base_margin == theirs.needs_base_margin, "use of an offset"),
            (ours.schema.missing == theirs.schema.missing, "marker of missing values"),
        ] {
            ensure!(is_same, Parameter, "models to merge must have the same {what}");
        }
        other.check_bags()?;
        (0..other.scores.len()).try_for_each(|term| other.weights(term).map(drop))
    }

    /// The same terms on the finer bins of `common`. Its own structure no longer describes them.
    fn rebinned(&self, common: &Structure) -> Ebm {
        let mut model = self.clone();
        for (at, term) in self.terms().enumerate() {
            let mut shape = self.shape(at);
            for (axis, &feature) in term.features.iter().enumerate() {
                let finer = common.features[feature].bins_for(shape.len());
                let parts =
                    match self.bins_over(feature, shape.len(), &common.schema.kinds[feature]) {
                        Some(own) => Parts::new(finer, &own, self.features()[feature].bounds),
                        None => Parts::of_missing(finer),
                    };
                model.gather(at, &shape, axis, &parts);
                shape[axis] = finer.count();
            }
        }
        model
    }

    /// A feature's bins over the categories of `kind`, or `None` if training saw no value of it.
    fn bins_over(&self, feature: usize, order: usize, kind: &FeatureKind) -> Option<Binning> {
        let (own, bins) = (&self.schema().kinds[feature], self.features()[feature].bins_for(order));
        match (own.categories(), kind.categories()) {
            (Some(own), Some(all)) => Some(
                bins.widened(&Vec::from_iter(all.iter().map(|one| own.binary_search(one).ok()))),
            ),
            _ => (*own != FeatureKind::Empty).then(|| bins.clone()),
        }
    }

    /// Adds a term that is zero in the bags of the models that lack it.
    fn push_merged(&mut self, features: &[usize], models: &[Ebm], sources: &[(usize, usize)]) {
        let size = models[sources[0].0].scores[sources[0].1].len();
        let (mut spreads, mut weights) = (Vec::new(), vec![0.0; size / self.outputs()]);
        for (owner, model) in models.iter().enumerate() {
            let mut tables = vec![vec![0.0; size]; model.bags().len()];
            for &(_, at) in sources.iter().filter(|source| source.0 == owner) {
                let term = &model.structure.terms[at];
                weights = sum(&weights, &term.weights);
                for (table, spread) in tables.iter_mut().zip(&term.spreads) {
                    *table = sum(table, &sum(&model.scores[at], spread));
                }
            }
            spreads.extend(tables);
        }
        let scores = self.subtract_mean(&mut spreads);
        self.push_centred(
            Term { features: features.to_vec(), weights, deviations: Vec::new(), spreads },
            scores,
            true,
        );
    }
}

/// Every model's cuts become cuts of every bag, so the size grows with the cube of their number.
fn check_size(models: &[&Ebm], common: &Structure) -> Result<()> {
    let terms: BTreeSet<_> =
        models.iter().flat_map(|model| model.terms()).map(|term| &term.features).collect();
    let cells = |term: &Vec<usize>| -> f64 {
        term.iter().map(|&at| common.features[at].bins_for(term.len()).count() as f64).product()
    };
    let scores = terms.into_iter().map(cells).sum::<f64>()
        * (models[0].outputs() * common.bags.len()) as f64;
    ensure!(
        scores <= MAX_SCORES,
        TooLarge,
        "the merged model would have {scores} scores over all bags; at most {MAX_SCORES} are supported, \
         so fit the models with the same cuts, or with fewer pairs, bins or bags"
    );
    Ok(())
}

fn sum(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

fn common_kind(models: &[&Ebm], feature: usize) -> Result<FeatureKind> {
    let (mut common, column) = (FeatureKind::Empty, models[0].schema().label(feature));
    for kind in models.iter().map(|model| &model.schema().kinds[feature]) {
        let is_alike = [&common, kind].contains(&&FeatureKind::Empty)
            || discriminant(&common) == discriminant(kind);
        ensure!(
            is_alike && common.absorb(kind.clone()),
            Parameter,
            "{column} differs in type between the models to merge"
        );
    }
    Ok(common)
}

fn common_bins(models: &[&Ebm], feature: usize, kind: &FeatureKind) -> Result<EbmFeature> {
    // The model with the most bins decides the order of the categories, if it has them all.
    let mut models = models.to_vec();
    models.sort_by_key(|model| std::cmp::Reverse(model.features()[feature].levels[0].count()));
    let all = || models.iter().map(|model| &model.features()[feature]);
    let is_ordinal = all().all(|own| own.is_ordinal) && models[0].schema().kinds[feature] == *kind;
    let level = |order: usize| {
        Binning::union(
            &Vec::from_iter(
                models.iter().filter_map(|model| model.bins_over(feature, order, kind)),
            ),
            is_ordinal,
        )
    };
    Ok(EbmFeature {
        levels: (1..=all().map(|own| own.levels.len()).max().unwrap_or(1))
            .map(level)
            .collect::<Result<_>>()?,
        is_ordinal,
        bounds: all().filter_map(|own| own.bounds).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]),
    })
}
