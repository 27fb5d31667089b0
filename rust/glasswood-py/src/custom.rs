//! Objectives and metrics that run in Python.

use glasswood::{CustomMetric, CustomObjective, Dataset, Result};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::fit::{Callable, shared};
use crate::gateway::Caller;

/// Python callables, each of which first takes a position among the fit's data sets.
#[derive(FromPyObject)]
pub struct Custom {
    /// (position, margins) -> (gradients, hessians)
    #[pyo3(from_py_with = shared)]
    pub objective: Option<Callable>,
    /// (position, predictions) -> [(name, score)]
    #[pyo3(from_py_with = shared)]
    pub metric: Option<Callable>,
    /// (name) -> whether larger is better
    #[pyo3(from_py_with = shared)]
    is_maximized: Option<Callable>,
}

pub struct Relayed<'a, 'data> {
    pub custom: &'a Custom,
    pub caller: Caller,
    pub datasets: &'data [Dataset<'data>],
}

impl Relayed<'_, '_> {
    fn call<T: Send + 'static>(
        &self,
        callable: &Option<Callable>,
        (values, data): (&[f64], &Dataset),
        convert: fn(Bound<PyAny>) -> PyResult<T>,
    ) -> Result<T> {
        // Folds hold copies of the data sets, but no two of those share their labels.
        let is_same = |other: &Dataset| std::ptr::eq(other.labels(), data.labels());
        let position =
            self.datasets.element_offset(data).or_else(|| self.datasets.iter().position(is_same));
        let (callable, values) = (callable.clone(), values.to_vec());
        self.caller.ask(move |py| {
            convert(
                callable
                    .as_deref()
                    .into_pyobject(py)?
                    .call1((position, PyArray1::from_vec(py, values)))?,
            )
        })
    }
}

impl CustomObjective for Relayed<'_, '_> {
    fn derivatives(&self, margins: &[f64], data: &Dataset, out: &mut [[f64; 2]]) -> Result<()> {
        let pairs: Vec<[f64; 2]> = self.call(&self.custom.objective, (margins, data), |both| {
            let (gradients, hessians): (PyReadonlyArray1<f64>, PyReadonlyArray1<f64>) =
                both.extract()?;
            Ok(gradients
                .as_slice()?
                .iter()
                .zip(hessians.as_slice()?)
                .map(|(g, h)| [*g, *h])
                .collect())
        })?;
        out.iter_mut().zip(pairs).for_each(|(slot, pair)| *slot = pair);
        Ok(())
    }
}

impl CustomMetric for Relayed<'_, '_> {
    fn scores(&self, predictions: &[f64], data: &Dataset) -> Result<Vec<(String, f64)>> {
        self.call(&self.custom.metric, (predictions, data), |scores| scores.extract())
    }

    fn is_maximized(&self, name: &str) -> bool {
        let (judge, name) = (self.custom.is_maximized.clone(), name.to_owned());
        let ask =
            |judge: Callable| self.caller.ask(move |py| judge.call1(py, (name,))?.is_truthy(py));
        judge.is_some_and(|judge| ask(judge).unwrap_or(false))
    }
}
