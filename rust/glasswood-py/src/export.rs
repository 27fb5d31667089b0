//! A model of either family, in the form that SQL and ONNX are made from.

use glasswood::{Levels, Offset, Portable, SqlOptions, Transform};
use numpy::IntoPyArray;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::raise;
use crate::gateway;
use crate::model::{Model, ModelLoan, each_family};

#[derive(FromPyObject)]
enum PyOffset {
    Column(String),
    Constant(f64),
}

#[pyclass(frozen, name = "Portable", module = "glasswood._core")]
pub struct PyPortable(Portable);

#[pymethods]
impl PyPortable {
    #[new]
    fn new(scored: &Bound<PyAny>, output: &str) -> PyResult<Self> {
        let (loan, output) = (ModelLoan::new(scored)?, output.parse().map_err(raise)?);
        let model = loan.lend()?;
        scored
            .py()
            .detach(|| each_family!(&model, model => model.portable(output)))
            .map(PyPortable)
            .map_err(raise)
    }

    fn to_sql(
        this: Py<Self>,
        py: Python,
        dialect: &str,
        columns: Vec<String>,
        offsets: Vec<PyOffset>,
    ) -> PyResult<Vec<String>> {
        let offset = |given| match given {
            PyOffset::Column(name) => Offset::Column(name),
            PyOffset::Constant(value) => Offset::Constant(value),
        };
        let (dialect, offsets) =
            (dialect.parse().map_err(raise)?, offsets.into_iter().map(offset).collect());
        let options = SqlOptions { dialect, columns: Some(columns), offsets };
        gateway::compute(py, move || this.get().0.to_sql(&options))
    }

    fn check_float32(&self) -> PyResult<()> {
        self.0.check_float32().map_err(raise)
    }

    fn check_offsets(&self, count: usize) -> PyResult<()> {
        self.0.check_offsets(count).map_err(raise)
    }

    /// The name of their kind, and their values.
    fn levels(&self, py: Python, feature: usize) -> PyResult<Py<PyAny>> {
        match self.0.levels(feature).map_err(raise)? {
            Levels::Texts(all) => ("texts", all).into_py_any(py),
            Levels::Numbers(all) => ("numbers", all).into_py_any(py),
            Levels::Integers(all) => ("integers", all).into_py_any(py),
            Levels::Codes { lowest, count } => ("codes", (lowest, count)).into_py_any(py),
        }
    }

    /// Each one's feature and codes.
    fn signals(&self) -> Vec<(usize, Option<Vec<f64>>)> {
        self.0.signals.iter().map(|own| (own.feature, self.0.codes(own))).collect()
    }

    fn ensemble(this: Py<Self>, py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
        let (flat, lists) =
            (gateway::compute(py, move || this.get().0.ensemble())?, PyDict::new(py));
        for (name, list) in [
            ("trees", flat.trees),
            ("numbers", flat.numbers),
            ("signals", flat.signals),
            ("if_true", flat.if_true),
            ("if_false", flat.if_false),
            ("passes_nan", flat.passes_nan),
            ("outputs", flat.outputs),
        ] {
            lists.set_item(name, list.into_pyarray(py))?;
        }
        lists.set_item("values", flat.values.into_pyarray(py))?;
        lists.set_item("modes", flat.modes)?;
        lists.set_item("scale", flat.scale)?;
        Ok(lists)
    }

    #[getter]
    fn missing_ranges(&self) -> Vec<[f64; 2]> {
        self.0.missing_ranges()
    }

    #[getter]
    fn intercepts(&self) -> &[f64] {
        &self.0.intercepts
    }

    #[getter]
    fn offset_replaces_intercept(&self) -> bool {
        self.0.offset_replaces_intercept
    }

    /// Its name, and the factor on the margin.
    #[getter]
    fn transform(&self) -> (String, f64) {
        match self.0.transform {
            Transform::Sigmoid(factor) => ("Sigmoid".to_owned(), factor),
            other => (format!("{other:?}"), 1.0),
        }
    }
}
