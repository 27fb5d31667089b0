//! The fit of boosted trees.

use std::sync::Arc;

use glasswood::{EarlyStopping, Forest, Params, Trainer};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::errors::raise;
use crate::fit::{self, History, Hooks, PyDataset, Shown};
use crate::forest::PyForest;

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

impl Shown for Forest {
    fn show(py: Python, model: Arc<Self>) -> PyResult<Py<PyAny>> {
        PyForest(model).into_py_any(py)
    }
}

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
    let early_stopping = early_stopping.map(PyEarlyStopping::convert).transpose()?;
    fit::run(py, &datasets, &evals, &hooks, |datasets, interrupt, relay| {
        let mut trainer = Trainer::new(params.0.clone()).interrupt(interrupt).callback(relay);
        for (name, at) in &evals {
            trainer = trainer.eval(name, &datasets[*at]);
        }
        if let Some(early_stopping) = early_stopping {
            trainer = trainer.early_stopping(early_stopping);
        }
        trainer.fit(&datasets[0]).map(|fit| (PyForest(fit.model.into()), fit.history))
    })
}
