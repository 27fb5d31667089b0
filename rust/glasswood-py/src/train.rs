//! The fit of boosted trees.

use std::sync::Arc;
use std::time::Instant;

use glasswood::{
    Chooser, Curve, EarlyStopping, Flow, Fold, Folds, Forest, Metric, Params, Trainer, Trial,
};
use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::custom::{Custom, Relayed};
use crate::errors::raise;
use crate::fit::{self, History, Hooks, Shown};
use crate::forest::PyForest;
use crate::gateway;

type Texts = Vec<(String, String)>;

fn updated(params: Params, pairs: &Texts) -> glasswood::Result<Params> {
    params.updated(pairs.iter().map(|(name, value)| (&**name, &**value)))
}

/// Parameters, from names and values as text.
#[pyclass(frozen, name = "Params", module = "glasswood._core")]
pub struct PyParams(Params);

#[pymethods]
impl PyParams {
    /// With a model, its objective and the like are the defaults.
    #[new]
    #[pyo3(signature = (pairs, model=None))]
    fn new(pairs: Texts, model: Option<&PyForest>) -> PyResult<Self> {
        let defaults =
            model.map_or_else(|| Ok(Params::default()), |model| Params::of_model(&model.0));
        defaults.and_then(|params| updated(params, &pairs)).map(PyParams).map_err(raise)
    }

    #[getter]
    fn objective(&self) -> String {
        self.0.objective.to_string()
    }

    #[getter]
    fn quantile_alpha(&self) -> Vec<f64> {
        self.0.quantile_alpha.clone()
    }

    #[getter]
    fn rounds(&self) -> usize {
        self.0.n_estimators
    }

    #[getter]
    fn threads(&self) -> i64 {
        self.0.nthread.max(0)
    }

    #[getter]
    fn verbosity(&self) -> usize {
        self.0.verbosity
    }
}

#[derive(FromPyObject)]
pub struct PyEarlyStopping {
    rounds: usize,
    metric_name: Option<String>,
    data_name: Option<String>,
    maximize: Option<bool>,
    min_delta: f64,
}

impl PyEarlyStopping {
    fn convert(self) -> EarlyStopping {
        let mut settings = EarlyStopping::after(self.rounds).min_delta(self.min_delta);
        if let Some(name) = self.metric_name {
            settings = settings.metric(name);
        }
        if let Some(name) = self.data_name {
            settings = settings.data(name);
        }
        self.maximize.into_iter().fold(settings, EarlyStopping::maximize)
    }
}

impl Shown for Forest {
    fn show(py: Python, model: Arc<Self>) -> PyResult<Py<PyAny>> {
        PyForest(model).into_py_any(py)
    }
}

/// What to do with a list of data sets, to which it refers by position.
#[derive(FromPyObject)]
pub struct Plan {
    /// "fit" on the first, "evaluate" the model, or "cross_validate" on each two in turn.
    task: String,
    /// For each fold, or else one.
    params: Vec<Py<PyParams>>,
    evals: Vec<(String, usize)>,
    model: Option<Py<PyForest>>,
    early_stopping: Option<PyEarlyStopping>,
    custom: Custom,
    /// () -> the parameters that callbacks have set since the last round
    take_changes: Py<PyAny>,
    /// The rounds of `model` that this fit ran before it was cut off, and their scores.
    past: (usize, History),
}

#[pyfunction]
pub fn train(
    py: Python,
    plan: Plan,
    datasets: Py<PyAny>,
    hooks: Hooks,
) -> PyResult<(Vec<PyForest>, History)> {
    let Plan { task, params, evals, model, early_stopping, custom, take_changes, past } = plan;
    let (models, history) =
        fit::run(py, datasets, evals.clone(), hooks, move |datasets, relay| {
            let model = model.as_ref().map(|model| &*model.get().0);
            let relayed = Relayed { custom: &custom, caller: relay.caller.clone(), datasets };
            let may_change = relay.hooks.before_round.is_some();
            let mut trainer = Trainer::new(params[0].get().0.clone())
                .interrupt(relay.caller.interrupt.clone())
                .callback(relay);
            trainer = evals
                .iter()
                .fold(trainer, |trainer, (name, at)| trainer.eval(name, &datasets[*at]));
            trainer = early_stopping
                .into_iter()
                .map(PyEarlyStopping::convert)
                .fold(trainer, Trainer::early_stopping);
            if custom.objective.is_some() {
                trainer = trainer.custom_objective(&relayed);
            }
            if custom.metric.is_some() {
                trainer = trainer.custom_metric(&relayed);
            }
            if may_change {
                let take_changes = Arc::new(take_changes);
                let (caller, mut changes) = (relayed.caller.clone(), (None, Texts::new()));
                trainer = trainer.schedule(move |round, params| {
                    if changes.0 != Some(round) {
                        let take_changes = take_changes.clone();
                        changes = (
                            Some(round),
                            caller.ask(move |py| take_changes.call0(py)?.extract(py))?,
                        );
                    }
                    updated(params.clone(), &changes.1).map(|changed| *params = changed)
                });
            }
            match (task.as_str(), model) {
                ("evaluate", Some(model)) => Ok((Vec::new(), trainer.evaluate(model)?)),
                ("cross_validate", _) => {
                    let folds =
                        Vec::from_iter(datasets.as_chunks::<2>().0.iter().zip(&params).map(
                            |(parts, params)| Fold {
                                training: parts[0].clone(),
                                test: parts[1].clone(),
                                params: Some(params.get().0.clone()),
                            },
                        ));
                    trainer.cross_validate(&folds).map(|result| (result.models, result.history))
                }
                _ => {
                    if let Some(model) = model {
                        trainer = trainer.resuming(
                            model,
                            past.0,
                            past.1.into_iter().map(as_curve).collect(),
                        );
                    }
                    let fit = trainer.fit(&datasets[0])?;
                    Ok((vec![fit.model], fit.history))
                }
            }
        })?;
    Ok((models.into_iter().map(|model| PyForest(model.into())).collect(), history))
}

fn as_curve((data, metric, scores, deviations): (String, String, Vec<f64>, Vec<f64>)) -> Curve {
    Curve { is_maximized: is_maximized(&metric), data, metric, scores, deviations }
}

/// What to choose parameters for.
#[derive(FromPyObject)]
pub struct Wish {
    params: Py<PyParams>,
    kept: Vec<String>,
    stops_early: bool,
    /// For the trials.
    seconds: f64,
}

/// The parameters that a chooser may set.
fn as_dict<'py>(py: Python<'py>, params: &Params) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    macro_rules! put {
        ($($name:ident)+) => { $(dict.set_item(stringify!($name), params.$name)?;)+ };
    }
    put!(
        n_estimators learning_rate max_leaves max_depth reg_lambda min_child_weight extra_trees
        subsample colsample_bytree max_cat_to_onehot min_cat_to_encode
    );
    dict.set_item("grow_policy", params.grow_policy.to_string())?;
    Ok(dict)
}

/// The chosen parameters, and those of each trial with its loss.
#[pyfunction]
pub fn choose(
    py: Python<'_>,
    wish: Wish,
    datasets: Py<PyAny>,
    hooks: Hooks,
) -> PyResult<(Bound<'_, PyDict>, Vec<Bound<'_, PyDict>>)> {
    let (choice, _) = fit::run(py, datasets, Vec::new(), hooks, move |datasets, relay| {
        let started = Instant::now();
        let chooser = Chooser::new(wish.params.get().0.clone()).keep(wish.kept);
        let chooser = if wish.stops_early { chooser.for_early_stopping() } else { chooser };
        let chooser = chooser.interrupt(relay.caller.interrupt.clone()).watch(|rounds| {
            relay.show_progress(rounds);
            if started.elapsed().as_secs_f64() < wish.seconds { Flow::Continue } else { Flow::Stop }
        });
        Ok((chooser.choose(&datasets[0])?, Vec::new()))
    })?;
    let trial = |trial: &Trial| {
        let dict = as_dict(py, &trial.params)?;
        dict.set_item("loss", trial.loss).map(|()| dict)
    };
    Ok((as_dict(py, &choice.params)?, choice.trials.iter().map(trial).collect::<PyResult<_>>()?))
}

/// The thresholds, their gains and gamma, for the round after those of `model`.
#[pyfunction]
pub fn split_gains(
    py: Python,
    params: Py<PyParams>,
    model: Py<PyForest>,
    datasets: Py<PyAny>,
    feature: usize,
    output: usize,
    hooks: Hooks,
) -> PyResult<(Vec<f64>, Vec<f64>, f64)> {
    let (curve, _) = fit::run(py, datasets, Vec::new(), hooks, move |datasets, relay| {
        let trainer = Trainer::new(params.get().0.clone()).continuing(&model.get().0);
        let curve =
            trainer.interrupt(relay.caller.interrupt).split_gains(&datasets[0], feature, output)?;
        Ok((curve, Vec::new()))
    })?;
    Ok((curve.thresholds, curve.gains, curve.gamma))
}

/// Whether a metric is known to be better when larger.
#[pyfunction]
pub fn is_maximized(metric: &str) -> bool {
    metric.parse().is_ok_and(Metric::is_maximized)
}

/// The fold that tests on each row: of whole groups, else stratified by labels, else plain.
#[pyfunction]
pub fn fold_numbers<'py>(
    py: Python<'py>,
    rows: usize,
    count: usize,
    seed: Option<u64>,
    groups: Option<PyReadonlyArray1<i64>>,
    labels: Option<PyReadonlyArray1<f64>>,
) -> PyResult<Bound<'py, PyArray1<usize>>> {
    let groups = groups.map(|groups| groups.to_vec()).transpose()?;
    let labels = labels.map(|labels| labels.to_vec()).transpose()?;
    let folds = gateway::compute(py, move || match (groups, labels) {
        (Some(groups), _) => Folds::grouped(&groups, count, seed),
        (None, Some(labels)) => Folds::stratified(&labels, count, seed),
        (None, None) => Folds::shuffled(rows, count, seed),
    })?;
    Ok(PyArray1::from_slice(py, folds.numbers()))
}
