//! Parameters, data sets and callbacks for a fit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use glasswood::{Callback, Dataset, EarlyStopping, Flow, Forest, Params, Progress, Trainer};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::errors::raise;
use crate::forest::PyForest;
use crate::gateway::{self, Caller};
use crate::table::{Lent, Loan, PyBaseMargin, PyTable};

/// Checked parameters, from names and values as text.
#[pyclass(frozen, name = "Params", module = "glasswood._core")]
pub struct PyParams(Params);

#[pymethods]
impl PyParams {
    #[new]
    fn new(pairs: Vec<(String, String)>) -> PyResult<Self> {
        Params::parse(pairs.iter().map(|(name, value)| (&**name, &**value)))
            .map(PyParams)
            .map_err(raise)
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

#[derive(FromPyObject)]
pub struct PyEarlyStopping {
    rounds: usize,
    metric_name: Option<String>,
    data_name: Option<String>,
    maximize: Option<bool>,
    min_delta: f64,
}

impl PyEarlyStopping {
    fn convert(self) -> PyResult<EarlyStopping> {
        let mut settings = EarlyStopping::after(self.rounds).min_delta(self.min_delta);
        if let Some(name) = self.metric_name {
            settings = settings.metric(name.parse().map_err(raise)?);
        }
        if let Some(name) = self.data_name {
            settings = settings.data(name);
        }
        Ok(match self.maximize {
            Some(maximize) => settings.maximize(maximize),
            None => settings,
        })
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

struct Relay<'a> {
    hooks: &'a Hooks,
    caller: Caller<'a>,
    finished: &'a AtomicUsize,
}

fn flow(py: Python, stop: Py<PyAny>) -> PyResult<Flow> {
    Ok(if stop.is_truthy(py)? { Flow::Stop } else { Flow::Continue })
}

impl Callback<Forest> for Relay<'_> {
    fn before_round(&mut self, round: usize, model: &Arc<Forest>) -> glasswood::Result<Flow> {
        let Some(hook) = &self.hooks.before_round else { return Ok(Flow::Continue) };
        let model = PyForest(model.clone());
        self.caller.ask(move |py| flow(py, hook.call1(py, (round, model))?))
    }

    fn after_round(&mut self, progress: &Progress<Forest>) -> glasswood::Result<Flow> {
        let round = progress.round;
        self.finished.store(round + 1, Ordering::Relaxed);
        let Some(hook) = &self.hooks.after_round else { return Ok(Flow::Continue) };
        let curves = progress.history.iter();
        let scores: Vec<_> =
            curves.map(|c| (c.data.clone(), c.metric.to_string(), c.scores[round])).collect();
        let model = PyForest(progress.model.clone());
        self.caller.ask(move |py| flow(py, hook.call1(py, (round, model, scores))?))
    }
}

type History = Vec<(String, String, Vec<f64>)>;

/// Fits on the first of `datasets`. Each of `evals` is a name and a position in `datasets`.
#[pyfunction]
pub fn train(
    py: Python,
    params: &PyParams,
    datasets: Vec<PyDataset>,
    evals: Vec<(String, usize)>,
    early_stopping: Option<PyEarlyStopping>,
    hooks: Hooks,
) -> PyResult<(PyForest, History)> {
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
    let early_stopping = early_stopping.map(PyEarlyStopping::convert).transpose()?;
    let finished = AtomicUsize::new(0);
    let on_tick =
        |py: Python| hooks.on_tick.call1(py, (finished.load(Ordering::Relaxed),)).map(drop);
    let fit = gateway::run(py, on_tick, |caller| {
        let mut trainer = Trainer::new(params.0.clone())
            .interrupt(caller.interrupt.clone())
            .callback(Relay { hooks: &hooks, caller, finished: &finished });
        for (name, at) in evals {
            trainer = trainer.eval(name, &datasets[at]);
        }
        if let Some(early_stopping) = early_stopping {
            trainer = trainer.early_stopping(early_stopping);
        }
        trainer.fit(&datasets[0])
    })?;
    let history =
        fit.history.into_iter().map(|curve| (curve.data, curve.metric.to_string(), curve.scores));
    Ok((PyForest(fit.model.into()), history.collect()))
}
