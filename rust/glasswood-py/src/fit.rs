//! What the fits of both families share: data sets, and callbacks that run in Python.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use glasswood::{Callback, Curve, Dataset, Flow, Progress};
use numpy::{Element, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::batches::PyBatches;
use crate::errors::raise;
use crate::gateway::{self, Caller};
use crate::table::{Lent, Loan, PyBaseMargin, PyTable};

#[derive(FromPyObject)]
enum PyRows<'py> {
    Whole(Bound<'py, PyTable>),
    Batches(PyBatches),
}

#[derive(FromPyObject)]
struct PyDataset<'py> {
    table: PyRows<'py>,
    /// A column for each target, or the lower bounds.
    labels: PyReadonlyArray2<'py, f64>,
    upper_bounds: Option<PyReadonlyArray1<'py, f64>>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    base_margin: Option<PyBaseMargin<'py>>,
    queries: Option<PyReadonlyArray1<'py, i64>>,
}

impl PyDataset<'_> {
    fn lend<'a>(&'a self, table: &'a Lent) -> PyResult<Dataset<'a>> {
        let PyDataset { labels, upper_bounds, weights, base_margin, queries, .. } = self;
        fn values<'a, T: Element>(
            array: &'a Option<PyReadonlyArray1<T>>,
        ) -> PyResult<Option<&'a [T]>> {
            Ok(array.as_ref().map(|array| array.as_slice()).transpose()?)
        }
        let (py, targets, labels) = (labels.py(), labels.shape()[1], labels.as_slice()?);
        let (upper, weights, queries) = (values(upper_bounds)?, values(weights)?, values(queries)?);
        let base_margin = base_margin.as_ref().map(PyBaseMargin::lend).transpose()?;
        let check = || {
            let data = match upper {
                Some(upper) => Dataset::censored(table.table(), labels, upper)?,
                None => Dataset::with_targets(table.table(), labels, targets)?,
            };
            let data = queries.into_iter().try_fold(data, Dataset::with_queries)?;
            let data = weights.into_iter().try_fold(data, Dataset::with_weights)?;
            Ok(base_margin.into_iter().fold(data, Dataset::with_base_margin))
        };
        py.detach(check).map_err(raise)
    }
}

/// Can be cloned without the GIL.
pub type Callable = Arc<Py<PyAny>>;

pub fn shared(callable: &Bound<PyAny>) -> PyResult<Option<Callable>> {
    Ok((!callable.is_none()).then(|| callable.clone().unbind().into()))
}

/// Python callables. A fit without the first two never waits for the GIL.
#[derive(FromPyObject)]
pub struct Hooks {
    /// (round, model) -> stop
    #[pyo3(from_py_with = shared)]
    pub before_round: Option<Callable>,
    /// (round, model, [(data, metric, score, deviation)]) -> stop
    #[pyo3(from_py_with = shared)]
    after_round: Option<Callable>,
    /// (rounds finished)
    on_tick: Py<PyAny>,
}

pub struct Relay {
    pub hooks: Arc<Hooks>,
    pub caller: Caller,
    finished: Arc<AtomicUsize>,
}

impl Relay {
    pub fn show_progress(&self, rounds: usize) {
        self.finished.store(rounds, Ordering::Relaxed);
    }
}

fn flow(py: Python, stop: Py<PyAny>) -> PyResult<Flow> {
    Ok(if stop.is_truthy(py)? { Flow::Stop } else { Flow::Continue })
}

/// A model so far, as Python's callbacks get it.
pub trait Shown: Send + Sync + 'static {
    fn show(py: Python, model: Arc<Self>) -> PyResult<Py<PyAny>>;
}

impl<Model: Shown> Callback<Model> for Relay {
    fn before_round(&mut self, round: usize, model: &Arc<Model>) -> glasswood::Result<Flow> {
        let Some(hook) = self.hooks.before_round.clone() else { return Ok(Flow::Continue) };
        let model = model.clone();
        self.caller.ask(move |py| flow(py, hook.call1(py, (round, Model::show(py, model)?))?))
    }

    fn after_round(&mut self, progress: &Progress<Model>) -> glasswood::Result<Flow> {
        let round = progress.round;
        self.show_progress(round + 1);
        let Some(hook) = self.hooks.after_round.clone() else { return Ok(Flow::Continue) };
        let curves = progress.history.iter();
        let scores: Vec<_> = curves
            .map(|c| {
                (
                    c.data.clone(),
                    c.metric.clone(),
                    c.scores[round],
                    c.deviations.get(round).copied(),
                )
            })
            .collect();
        let model = progress.model.clone();
        self.caller
            .ask(move |py| flow(py, hook.call1(py, (round, Model::show(py, model)?, scores))?))
    }
}

pub type History = Vec<(String, String, Vec<f64>, Vec<f64>)>;

/// Lends the data sets to `fit`, which runs on other threads. Each of `evals` is a name and a
/// position in `datasets`.
pub fn run<Model: Send + 'static>(
    py: Python,
    datasets: Py<PyAny>,
    evals: Vec<(String, usize)>,
    hooks: Hooks,
    fit: impl FnOnce(&[Dataset], Relay) -> glasswood::Result<(Model, Vec<Curve>)> + Send + 'static,
) -> PyResult<(Model, History)> {
    let (hooks, finished) = (Arc::new(hooks), Arc::new(AtomicUsize::new(0)));
    let on_tick = {
        let (hooks, finished) = (hooks.clone(), finished.clone());
        move |py: Python| hooks.on_tick.call1(py, (finished.load(Ordering::Relaxed),)).map(drop)
    };
    let (model, history) = gateway::run(py, on_tick, move |caller| {
        Python::attach(|py| {
            let datasets: Vec<PyDataset> = datasets.extract(py)?;
            let mut loans = Vec::new();
            for data in &datasets {
                loans.push(match &data.table {
                    PyRows::Whole(table) => table.get().loan(py)?,
                    PyRows::Batches(batches) => {
                        Loan::Own(py.detach(|| batches.table(&caller)).map_err(raise)?)
                    }
                });
            }
            let tables: Vec<Lent> = loans.iter().map(Loan::lend).collect::<PyResult<_>>()?;
            let lend = |(at, (data, table))| {
                let name = evals.iter().find(|eval| at > 0 && eval.1 == at).map(|eval| &eval.0);
                PyDataset::lend(data, table).map_err(|error| naming_set(py, error, name))
            };
            let datasets: Vec<Dataset> =
                datasets.iter().zip(&tables).enumerate().map(lend).collect::<PyResult<_>>()?;
            py.detach(|| fit(&datasets, Relay { hooks, caller, finished })).map_err(raise)
        })
    })?;
    let history =
        history.into_iter().map(|curve| (curve.data, curve.metric, curve.scores, curve.deviations));
    Ok((model, history.collect()))
}

fn naming_set(py: Python, error: PyErr, name: Option<&String>) -> PyErr {
    let Some(name) = name else { return error };
    PyErr::from_type(error.get_type(py), format!("evaluation set {name:?}: {}", error.value(py)))
}
