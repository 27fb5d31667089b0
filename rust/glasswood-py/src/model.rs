//! A model of either family, for the length of one call.

use std::path::PathBuf;

use glasswood::{Ebm, Error, Forest, Output, SavedModel, Schema};
use numpy::{PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::ebm::PyEbm;
use crate::errors::{ParameterError, raise};
use crate::forest::PyForest;
use crate::gateway;

#[pyfunction]
pub fn load(py: Python, path: PathBuf) -> PyResult<Py<PyAny>> {
    match gateway::compute(py, || SavedModel::load(path))? {
        SavedModel::Forest(model) => PyForest(model.into()).into_py_any(py),
        SavedModel::Ebm(model) => PyEbm(model).into_py_any(py),
    }
}

/// Ctrl-C while the text is made leaves the file alone. Once it is being written, that is finished.
pub fn save(
    py: Python,
    path: PathBuf,
    to_json: impl FnOnce() -> Vec<u8> + Send + 'static,
) -> PyResult<()> {
    replace_file(py, path, &gateway::compute(py, || Ok(to_json()))?)
}

#[pyfunction]
pub fn replace_file(py: Python, path: PathBuf, bytes: &[u8]) -> PyResult<()> {
    py.detach(|| glasswood::replace_file(path, bytes)).map_err(raise)
}

pub enum Model<'a> {
    Forest(&'a Forest),
    Ebm(Ebm<&'a [f64]>),
}

/// Runs an expression that both families support.
macro_rules! each_family {
    ($model:expr, $name:ident => $body:expr) => {
        match $model {
            Model::Forest($name) => $body,
            Model::Ebm($name) => $body,
        }
    };
}
pub(crate) use each_family;

impl<'a> Model<'a> {
    pub fn schema(&self) -> &Schema {
        each_family!(self, model => model.schema())
    }

    pub fn values_per_row(&self, output: Output) -> usize {
        match self {
            Model::Forest(model) => model.values_per_row(output),
            Model::Ebm(model) => model.outputs(),
        }
    }

    /// Roughly the nanoseconds that a prediction takes.
    pub fn work(&self, [rows, columns]: [usize; 2]) -> usize {
        let parts = match self {
            Model::Forest(model) => model.trees().len(),
            Model::Ebm(model) => model.terms().len() * model.outputs(),
        };
        rows.saturating_mul(parts + columns)
    }

    /// How many predictions' worth of work an explanation is, for each row of any background.
    pub fn effort_to_explain(&self) -> usize {
        self.forest().map_or(5, |model| model.trees().next().map_or(1, |tree| tree.nodes().len()))
    }

    pub fn forest(&self) -> glasswood::Result<&Forest> {
        let Model::Forest(model) = self else {
            return Err(Error::Parameter("this needs trees".into()));
        };
        Ok(model)
    }

    pub fn ebm(&self) -> glasswood::Result<&Ebm<&'a [f64]>> {
        let Model::Ebm(model) = self else {
            return Err(Error::Parameter("this needs an EBM".into()));
        };
        Ok(model)
    }
}

/// Contiguous floats that Python owns.
pub struct Floats<'py>(Bound<'py, PyArrayDyn<f64>>);

impl<'py> Floats<'py> {
    /// Converts only what is not such an array already.
    pub fn new(values: Bound<'py, PyAny>) -> PyResult<Self> {
        match values.cast::<PyArrayDyn<f64>>() {
            Ok(array) if array.is_c_contiguous() && array.data().is_aligned() => {
                Ok(Floats(array.clone()))
            }
            _ => {
                let array = values
                    .py()
                    .import("numpy")?
                    .call_method1("require", (values, "float64", ["C", "A"]))?;
                Ok(Floats(array.cast_into()?))
            }
        }
    }

    pub fn as_slice(&self) -> PyResult<&[f64]> {
        // SAFETY: the array is kept alive and only read. As with NumPy's own calls, the caller must
        // not write to it from another thread meanwhile. Tracking each borrow would take longer
        // than scoring a row.
        Ok(unsafe { self.0.as_slice() }?)
    }
}

/// Keeps a forest, or an EBM with its tables and intercepts, borrowed.
pub enum ModelLoan<'py> {
    Forest(Bound<'py, PyForest>),
    Ebm(Bound<'py, PyEbm>, Vec<Floats<'py>>, Vec<f64>),
}

impl<'py> ModelLoan<'py> {
    pub fn new(model: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Ok(forest) = model.cast::<PyForest>() {
            return Ok(ModelLoan::Forest(forest.clone()));
        }
        let (model, scores, intercepts) = model.extract()?;
        Self::of_ebm(model, &scores, intercepts)
    }

    pub fn of_ebm(
        model: Bound<'py, PyEbm>,
        scores: &Bound<'py, PyAny>,
        intercepts: Bound<'py, PyAny>,
    ) -> PyResult<Self> {
        let own = &model.get().0;
        let mut tables = Vec::with_capacity(own.terms().len());
        scores
            .try_iter()?
            .try_for_each(|table| Floats::new(table?).map(|table| tables.push(table)))?;
        // The core checks sizes, which a table with its axes swapped would pass.
        for (at, (term, table)) in own.terms().zip(&tables).enumerate() {
            let (given, order) = (table.0.shape(), term.features.len());
            let has_length = |(&feature, &length): (&usize, &usize)| {
                own.features()[feature].bins_for(order).count() == length
            };
            let axes = order + usize::from(own.outputs() > 1);
            if given.len() != axes || !term.features.iter().zip(&given[..axes - 1]).all(has_length)
            {
                let needed = [own.shape(at), vec![own.outputs(); axes - order]].concat();
                let message =
                    format!("term_scores_[{at}] has shape {given:?}, but its bins need {needed:?}");
                return Err(ParameterError::new_err(message));
            }
        }
        let intercepts = match intercepts.cast::<pyo3::types::PyFloat>() {
            Ok(only) => vec![only.value()],
            Err(_) => Floats::new(intercepts)?.as_slice()?.to_vec(),
        };
        Ok(ModelLoan::Ebm(model, tables, intercepts))
    }

    pub fn lend(&self) -> PyResult<Model<'_>> {
        match self {
            ModelLoan::Forest(model) => Ok(Model::Forest(&model.get().0)),
            ModelLoan::Ebm(model, tables, intercepts) => {
                let mut scores = Vec::with_capacity(tables.len());
                tables
                    .iter()
                    .try_for_each(|table| table.as_slice().map(|table| scores.push(table)))?;
                model.get().0.with_scores(intercepts.clone(), scores).map(Model::Ebm).map_err(raise)
            }
        }
    }
}
