//! The fitted model.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use glasswood::{Forest, Output, PredictOptions};
use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::raise;
use crate::gateway;
use crate::table::{PyBaseMargin, PyTable};

/// Rows times trees and features. Less is over before Ctrl-C could be missed.
const MIN_INTERRUPTIBLE_WORK: usize = 5_000_000;

#[pyclass(frozen, name = "Forest", module = "glasswood._core")]
pub struct PyForest(pub Arc<Forest>);

#[pymethods]
impl PyForest {
    #[new]
    fn from_json(py: Python, json: &[u8]) -> PyResult<Self> {
        Ok(PyForest(py.detach(|| Forest::from_json(json)).map_err(raise)?.into()))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        Ok(PyForest(py.detach(|| Forest::load(path)).map_err(raise)?.into()))
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(raise)
    }

    fn to_json<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &py.detach(|| self.0.to_json()))
    }

    fn predict<'py>(
        &self,
        table: &Bound<'py, PyTable>,
        output: &str,
        rounds: Option<(usize, usize)>,
        base_margin: Option<PyBaseMargin>,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (py, model) = (table.py(), &*self.0);
        let loan = table.get().loan(py)?;
        let lent = loan.lend()?;
        let table = lent.table();
        let options = PredictOptions {
            output: output.parse().map_err(raise)?,
            rounds: rounds.map(|(start, end)| start..end),
            base_margin: base_margin.as_ref().map(PyBaseMargin::lend).transpose()?,
            threads,
            ..PredictOptions::default()
        };
        let output: Output = options.output;
        let values =
            if table.rows() * (model.trees().len() + table.columns()) < MIN_INTERRUPTIBLE_WORK {
                py.detach(|| model.predict_with(table, &options)).map_err(raise)?
            } else {
                let predict = |caller: gateway::Caller| {
                    model.predict_with(
                        table,
                        &PredictOptions { interrupt: caller.interrupt.clone(), ..options },
                    )
                };
                gateway::run(py, |_| Ok(()), predict)?
            };
        PyArray1::from_vec(py, values).reshape([table.rows(), model.values_per_row(output)])
    }

    fn importance(&self, kind: &str) -> PyResult<Vec<f64>> {
        Ok(self.0.importance(kind.parse().map_err(raise)?))
    }

    fn with_attributes(&self, attributes: BTreeMap<String, String>) -> Self {
        PyForest(Forest::clone(&self.0).with_attributes(attributes).into())
    }

    #[getter]
    fn attributes(&self) -> &BTreeMap<String, String> {
        self.0.attributes()
    }

    #[getter]
    fn feature_names(&self) -> Option<&[String]> {
        self.0.schema().names()
    }

    #[getter]
    fn features(&self) -> usize {
        self.0.schema().kinds().len()
    }

    #[getter]
    fn objective(&self) -> String {
        self.0.objective().to_string()
    }

    #[getter]
    fn intercepts(&self) -> &[f64] {
        self.0.intercepts()
    }

    #[getter]
    fn rounds(&self) -> usize {
        self.0.rounds()
    }

    #[getter]
    fn best_round(&self) -> Option<(usize, f64)> {
        self.0.best_round().map(|best| (best.iteration, best.score))
    }
}
