//! The trainer of Explainable Boosting Machines.

mod assembly;
mod bags;
mod columns;
mod features;
mod fitting;
mod grid;
mod group;
mod histogram;
mod leaf;
mod line;
mod main_term;
mod pace;
mod pairs;
mod params;
mod scores;
mod shape;
mod stage;
mod targets;
mod terms;
mod watch;

pub use features::FeatureType;
pub use params::{EbmParams, Interactions, MissingBin};
pub use watch::{BagStatus, EbmStatus, Stage};

use std::sync::Arc;

use crate::additive::Ebm;
use crate::callback::{Callback, Curve};
use crate::data::{Dataset, Direction, FeatureId};
use crate::error::Result;
use crate::parallel::{Interrupt, Runtime, with_threads};
use crate::peers::{Cluster, Peers};
use crate::simd::SimdLevel;
use terms::Wishes;

/// What the fit of an EBM returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EbmFit {
    /// The mean of the bags, each as of its lowest validation loss.
    pub model: Ebm,
    /// The bags' mean loss on each evaluation set after each pass.
    pub history: Vec<Curve>,
}

/// Fits an Explainable Boosting Machine.
///
/// ```
/// use glasswood::*;
///
/// let ages: Vec<f64> = (0..400).map(|row| f64::from(20 + row % 50)).collect();
/// let plans = (0..400).map(|row| ["basic", "gold", "silver"][row % 3]);
/// let claims: Vec<f64> = ages.iter().map(|age| 100.0 + age * age / 10.0).collect();
/// let table = Table::from_columns([("age", Column::numbers(&ages)), ("plan", Column::strings(plans))])?;
///
/// let mut model = EbmTrainer::new(EbmParams::default().objective(Loss::Gamma))
///     .monotone("age", Direction::Increasing)
///     .fit(&Dataset::new(&table, &claims)?)?
///     .model;
/// assert!((model.predict(&table)?[30] / claims[30] - 1.0).abs() < 0.02);
/// assert_eq!(model.explain(&table)?.top(0, 0, 1), [0]);
///
/// model.remove_terms(&[model.find_term("age & plan")?])?;
/// assert_eq!(Ebm::from_bytes(&model.to_json())?, model);
/// # Ok::<(), Error>(())
/// ```
pub struct EbmTrainer<'a> {
    params: EbmParams,
    wishes: Wishes,
    evals: Vec<(String, &'a Dataset<'a>)>,
    bags: Option<&'a [i8]>,
    callbacks: Vec<Box<dyn Callback<EbmStatus> + 'a>>,
    runtime: Runtime,
    cluster: Option<Arc<dyn Cluster>>,
}

impl<'a> EbmTrainer<'a> {
    /// A trainer that guesses the features' types and gives each a term.
    pub fn new(params: EbmParams) -> Self {
        EbmTrainer {
            params,
            wishes: Wishes::default(),
            evals: vec![],
            bags: None,
            callbacks: vec![],
            runtime: Runtime::default(),
            cluster: None,
        }
    }

    /// Says how to bin a feature.
    pub fn feature_type(mut self, feature: impl Into<FeatureId>, kind: FeatureType) -> Self {
        self.wishes.types.push((feature.into(), kind));
        self
    }

    /// Makes every term with this feature monotone in it, and so the whole model.
    pub fn monotone(mut self, feature: impl Into<FeatureId>, direction: Direction) -> Self {
        self.wishes.monotone.push((feature.into(), direction));
        self
    }

    /// Adds a pair to those that [`EbmParams::interactions`] searches for.
    pub fn pair(mut self, first: impl Into<FeatureId>, second: impl Into<FeatureId>) -> Self {
        self.wishes.pairs.push([first.into(), second.into()]);
        self
    }

    /// Leaves out the term of these features. A single feature stays out of the search for pairs too.
    pub fn exclude(mut self, term: impl IntoIterator<Item = impl Into<FeatureId>>) -> Self {
        self.wishes.excluded.push(term.into_iter().map(Into::into).collect());
        self
    }

    /// Fits pairs only.
    pub fn exclude_mains(mut self) -> Self {
        self.wishes.excludes_mains = true;
        self
    }

    /// Scores this set after every pass. The last one given stops the bags early, in place of the
    /// rows that they hold out; they still hold those out, or they would all be the same.
    pub fn eval(mut self, name: impl Into<String>, data: &'a Dataset<'a>) -> Self {
        self.evals.push((name.into(), data));
        self
    }

    /// For each row and then each outer bag, how many times the bag trains on the row or, if
    /// negative, validates on it. This replaces [`EbmParams::validation_size`].
    pub fn bags(mut self, roles: &'a [i8]) -> Self {
        self.bags = Some(roles);
        self
    }

    /// Calls this around every pass. If it stops the fit, each bag keeps its best scores so far.
    pub fn callback(mut self, callback: impl Callback<EbmStatus> + 'a) -> Self {
        self.callbacks.push(Box::new(callback));
        self
    }

    /// Spreads the outer bags over workers, in groups of eight. Each must run the same fit on all
    /// the rows, and gets the model that one machine would.
    pub fn spread(mut self, cluster: Arc<dyn Cluster>) -> Self {
        self.cluster = Some(cluster);
        self
    }

    /// Lets another thread stop the fit.
    pub fn interrupt(mut self, interrupt: Interrupt) -> Self {
        self.runtime.interrupt = interrupt;
        self
    }

    /// Uses this instruction set. The model is the same with any.
    pub fn simd(mut self, level: SimdLevel) -> Self {
        self.runtime.simd = level;
        self
    }

    /// Runs the fit.
    pub fn fit(self, data: &Dataset) -> Result<EbmFit> {
        self.params.validate()?;
        let sets = self.evals.iter().map(|eval| eval.1).chain([data]);
        sets.into_iter().try_for_each(|set| set.peers().refuse("an EBM"))?;
        let peers = self.cluster.clone().map(Peers::new).transpose()?.unwrap_or_default();
        peers.vouch(with_threads(self.params.n_jobs, || fitting::fit(self, data, &peers)))
    }
}
