//! The fit of an EBM.

use std::sync::Arc;

use glasswood::{Category, Cluster, EbmParams, EbmStatus, EbmTrainer, FeatureId, FeatureType};
use numpy::PyReadonlyArray2;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::cluster::PyCluster;
use crate::ebm::{PyEbm, direction};
use crate::errors::{ParameterError, raise};
use crate::fit::{self, History, Hooks, Shown};

/// Each parameter's default, as JSON.
#[pyfunction]
pub fn ebm_defaults(is_classifier: bool) -> String {
    let params = if is_classifier { EbmParams::classifier() } else { EbmParams::default() };
    serde_json::to_string(&params).expect("all parameters are numbers or text")
}

#[derive(FromPyObject)]
enum PyFeature {
    Name(String),
    Position(usize),
}

impl From<PyFeature> for FeatureId {
    fn from(feature: PyFeature) -> Self {
        match feature {
            PyFeature::Name(name) => FeatureId::Name(name),
            PyFeature::Position(position) => FeatureId::Position(position),
        }
    }
}

#[derive(FromPyObject)]
enum PyFeatureType {
    Name(String),
    Order(Vec<String>),
    Cuts(Vec<f64>),
}

impl PyFeatureType {
    fn convert(self) -> PyResult<FeatureType> {
        Ok(match self {
            PyFeatureType::Order(all) => {
                FeatureType::Ordinal(all.into_iter().map(Category::Text).collect())
            }
            PyFeatureType::Cuts(cuts) => FeatureType::Cuts(cuts),
            PyFeatureType::Name(name) => match name.as_str() {
                "continuous" | "quantile" => FeatureType::Continuous,
                "rounded_quantile" => FeatureType::RoundedQuantile,
                "uniform" => FeatureType::Uniform,
                "winsorized" => FeatureType::Winsorized,
                "nominal" => FeatureType::Nominal,
                "guessed" => FeatureType::Guessed,
                _ => {
                    return Err(ParameterError::new_err(format!(
                        "feature_types holds {name:?}; use \"continuous\", \"nominal\", \"ordinal\", \"uniform\", \
                         \"winsorized\", \"rounded_quantile\", a list of cuts or of categories, or None"
                    )));
                }
            },
        })
    }
}

/// What a fit is told besides its parameters.
#[derive(FromPyObject)]
pub struct Wishes {
    types: Vec<(PyFeature, PyFeatureType)>,
    is_increasing: Vec<(PyFeature, bool)>,
    pairs: Vec<(PyFeature, PyFeature)>,
    excluded: Vec<Vec<PyFeature>>,
    excludes_mains: bool,
    /// To the workers that fit the other bags.
    #[pyo3(from_py_with = PyCluster::shared)]
    line: Option<Arc<dyn Cluster>>,
}

impl Shown for EbmStatus {
    /// For each bag that ran in the last pass: its number, its steps, its progress and its loss.
    fn show(py: Python, status: Arc<Self>) -> PyResult<Py<PyAny>> {
        let bags =
            status.bags.iter().enumerate().filter(|(_, bag)| bag.is_running || bag.has_progressed);
        Vec::from_iter(bags.map(|(at, bag)| (at, bag.steps, bag.has_progressed, bag.loss)))
            .into_py_any(py)
    }
}

/// Fits on the first of `datasets`. Each of `evals` is a name and a position in `datasets`.
#[pyfunction]
pub fn train_ebm(
    py: Python,
    params: Vec<(String, String)>,
    wishes: Wishes,
    datasets: Py<PyAny>,
    evals: Vec<(String, usize)>,
    bags: Option<PyReadonlyArray2<i8>>,
    hooks: Hooks,
) -> PyResult<(PyEbm, History)> {
    let params = EbmParams::default()
        .updated(params.iter().map(|(name, value)| (&**name, &**value)))
        .map_err(raise)?;
    let types = wishes.types.into_iter().map(|(feature, kind)| Ok((feature, kind.convert()?)));
    let (types, bags) = (
        types.collect::<PyResult<Vec<_>>>()?,
        bags.map(|bags| bags.as_slice().map(<[i8]>::to_vec)).transpose()?,
    );
    fit::run(py, datasets, evals.clone(), hooks, move |datasets, relay| {
        let mut trainer =
            EbmTrainer::new(params).interrupt(relay.caller.interrupt.clone()).callback(relay);
        trainer = types
            .into_iter()
            .fold(trainer, |trainer, (feature, kind)| trainer.feature_type(feature, kind));
        for (feature, is_increasing) in wishes.is_increasing {
            trainer = trainer.monotone(feature, direction(is_increasing));
        }
        trainer = wishes.pairs.into_iter().fold(trainer, |trainer, (a, b)| trainer.pair(a, b));
        trainer = wishes.excluded.into_iter().fold(trainer, EbmTrainer::exclude);
        trainer =
            evals.iter().fold(trainer, |trainer, (name, at)| trainer.eval(name, &datasets[*at]));
        trainer = bags.as_deref().into_iter().fold(trainer, EbmTrainer::bags);
        trainer = wishes.line.into_iter().fold(trainer, EbmTrainer::spread);
        if wishes.excludes_mains {
            trainer = trainer.exclude_mains();
        }
        trainer.fit(&datasets[0]).map(|fit| (PyEbm(fit.model), fit.history))
    })
}
