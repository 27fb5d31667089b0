//! What the fits of both families share: data sets, and callbacks that run in Python.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use glasswood::{Callback, Curve, Dataset, Flow, Interrupt, Progress};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::errors::raise;
use crate::gateway::{self, Caller};
use crate::table::{Lent, Loan, PyBaseMargin, PyTable};

#[derive(FromPyObject)]
pub struct PyDataset<'py>(
    Bound<'py, PyTable>,
    PyReadonlyArray1<'py, f64>,
    Option<PyReadonlyArray1<'py, f64>>,
    Option<PyBaseMargin<'py>>,
);

impl PyDataset<'_> {
    fn lend<'a>(&'a self, table: &'a Lent) -> PyResult<Dataset<'a>> {
        let PyDataset(_, labels, weights, base_margin) = self;
        let mut data = Dataset::new(table.table(), labels.as_slice()?).map_err(raise)?;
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
    before_round: Option<Py<PyAny>>,
    /// (round, model, [(data, metric, score)]) -> stop
    after_round: Option<Py<PyAny>>,
    /// (rounds finished)
    on_tick: Py<PyAny>,
}

pub struct Relay<'a> {
    hooks: &'a Hooks,
    caller: Caller<'a>,
    finished: &'a AtomicUsize,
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
        let scores: Vec<_> =
            curves.map(|c| (c.data.clone(), c.metric.to_string(), c.scores[round])).collect();
        let model = progress.model.clone();
        self.caller
            .ask(move |py| flow(py, hook.call1(py, (round, Model::show(py, model)?, scores))?))
    }
}

pub type History = Vec<(String, String, Vec<f64>)>;

/// Lends the data sets to `fit`, which runs on other threads. Each of `evals` is a name and a
/// position in `datasets`.
pub fn run<Model: Send>(
    py: Python,
    datasets: &[PyDataset],
    evals: &[(String, usize)],
    hooks: &Hooks,
    fit: impl FnOnce(&[Dataset], Interrupt, Relay) -> glasswood::Result<(Model, Vec<Curve>)> + Send,
) -> PyResult<(Model, History)> {
    let loans: Vec<Loan> =
        datasets.iter().map(|data| data.0.get().loan(py)).collect::<PyResult<_>>()?;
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
    let finished = AtomicUsize::new(0);
    let on_tick =
        |py: Python| hooks.on_tick.call1(py, (finished.load(Ordering::Relaxed),)).map(drop);
    let (model, history) = gateway::run(py, on_tick, |caller| {
        fit(&datasets, caller.interrupt.clone(), Relay { hooks, caller, finished: &finished })
    })?;
    let history =
        history.into_iter().map(|curve| (curve.data, curve.metric.to_string(), curve.scores));
    Ok((model, history.collect()))
}
