//! What the fits of both families share: data sets, and callbacks that run in Python.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use glasswood::{Callback, Curve, Dataset, Flow, Interrupt, Progress};
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::errors::raise;
use crate::gateway::{self, Caller};
use crate::table::{Lent, Loan, PyBaseMargin, PyTable};

#[derive(FromPyObject)]
pub struct PyDataset<'py> {
    table: Bound<'py, PyTable>,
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
        let mut data = match upper_bounds {
            Some(upper) => Dataset::censored(table.table(), labels.as_slice()?, upper.as_slice()?),
            None => Dataset::with_targets(table.table(), labels.as_slice()?, labels.shape()[1]),
        }
        .map_err(raise)?;
        if let Some(queries) = queries {
            data = data.with_queries(queries.as_slice()?).map_err(raise)?;
        }
        if let Some(weights) = weights {
            data = data.with_weights(weights.as_slice()?).map_err(raise)?;
        }
        if let Some(base_margin) = base_margin {
            data = data.with_base_margin(base_margin.lend()?);
        }
        Ok(data)
    }
}

/// Python callables. A fit without the first two never waits for the GIL.
#[derive(FromPyObject)]
pub struct Hooks {
    /// (round, model) -> stop
    pub before_round: Option<Py<PyAny>>,
    /// (round, model, [(data, metric, score, deviation)]) -> stop
    after_round: Option<Py<PyAny>>,
    /// (rounds finished)
    on_tick: Py<PyAny>,
}

pub struct Relay<'a> {
    hooks: &'a Hooks,
    pub caller: Caller<'a>,
    finished: Arc<AtomicUsize>,
}

fn flow(py: Python, stop: Py<PyAny>) -> PyResult<Flow> {
    Ok(if stop.is_truthy(py)? { Flow::Stop } else { Flow::Continue })
}

/// A model so far, as Python's callbacks get it.
pub trait Shown: Send + Sync + 'static {
    fn show(py: Python, model: Arc<Self>) -> PyResult<Py<PyAny>>;
}

impl<Model: Shown> Callback<Model> for Relay<'_> {
    fn before_round(&mut self, round: usize, model: &Arc<Model>) -> glasswood::Result<Flow> {
        let Some(hook) = &self.hooks.before_round else { return Ok(Flow::Continue) };
        let model = model.clone();
        self.caller.ask(move |py| flow(py, hook.call1(py, (round, Model::show(py, model)?))?))
    }

    fn after_round(&mut self, progress: &Progress<Model>) -> glasswood::Result<Flow> {
        let round = progress.round;
        self.finished.store(round + 1, Ordering::Relaxed);
        let Some(hook) = &self.hooks.after_round else { return Ok(Flow::Continue) };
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
pub fn run<'a, Model: Send>(
    py: Python,
    datasets: &[PyDataset],
    evals: &[(String, usize)],
    hooks: &'a Hooks,
    fit: impl FnOnce(&[Dataset], Interrupt, Relay<'a>) -> glasswood::Result<(Model, Vec<Curve>)> + Send,
) -> PyResult<(Model, History)> {
    let loans: Vec<Loan> =
        datasets.iter().map(|data| data.table.get().loan(py)).collect::<PyResult<_>>()?;
    let tables: Vec<Lent> = loans.iter().map(Loan::lend).collect::<PyResult<_>>()?;
    let lend = |(at, (data, table))| {
        PyDataset::lend(data, table).map_err(|error| {
            match evals.iter().find(|eval| at > 0 && eval.1 == at) {
                Some((name, _)) => PyErr::from_type(
                    error.get_type(py),
                    format!("evaluation set {name:?}: {}", error.value(py)),
                ),
                None => error,
            }
        })
    };
    let datasets: Vec<Dataset> =
        datasets.iter().zip(&tables).enumerate().map(lend).collect::<PyResult<_>>()?;
    let finished = Arc::new(AtomicUsize::new(0));
    let on_tick =
        |py: Python| hooks.on_tick.call1(py, (finished.load(Ordering::Relaxed),)).map(drop);
    let (model, history) = gateway::run(py, on_tick, |caller| {
        fit(
            &datasets,
            caller.interrupt.clone(),
            Relay { hooks, caller, finished: finished.clone() },
        )
    })?;
    let history =
        history.into_iter().map(|curve| (curve.data, curve.metric, curve.scores, curve.deviations));
    Ok((model, history.collect()))
}
