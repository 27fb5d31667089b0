//! Prediction intervals.

use glasswood::Calibration;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::errors::raise;

#[pyclass(frozen, name = "Calibration", module = "glasswood._core")]
pub struct PyCalibration(Calibration);

#[pymethods]
impl PyCalibration {
    #[new]
    fn new(predictions: PyReadonlyArray1<f64>, labels: PyReadonlyArray1<f64>) -> PyResult<Self> {
        Calibration::new(predictions.as_slice()?, labels.as_slice()?).map(Self).map_err(raise)
    }

    /// The predictions and the labels that it kept.
    fn rows(&self) -> [&[f64]; 2] {
        self.0.rows()
    }

    /// Each prediction's two bounds in turn.
    fn intervals<'py>(
        &self,
        predictions: PyReadonlyArray1<'py, f64>,
        coverage: f64,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let intervals = self.0.intervals(predictions.as_slice()?, coverage).map_err(raise)?;
        Ok(PyArray1::from_vec(predictions.py(), intervals.into_flattened()))
    }
}
