//! A fitted EBM. Python keeps its own copy of the tables, which users may write to.

use std::collections::BTreeMap;
use std::path::PathBuf;

use glasswood::{Binning, Direction, Ebm};
use numpy::{PyArray1, PyArrayDyn, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyDict;

use crate::errors::raise;
use crate::model::{self, Floats, ModelLoan};
use crate::{gateway, schema};

type Array<'py> = Bound<'py, PyArrayDyn<f64>>;
/// Its type, its bounds, and for each level its cuts or its categories' bins.
type FeatureBins = (&'static str, Option<(f64, f64)>, Vec<Py<PyAny>>);

#[pyclass(frozen, name = "Ebm", module = "glasswood._core")]
pub struct PyEbm(pub Ebm);

impl PyEbm {
    fn edited(
        &self,
        py: Python,
        edit: impl FnOnce(&mut Ebm) -> glasswood::Result<()> + Send + 'static,
    ) -> PyResult<Self> {
        let mut model = self.0.clone();
        gateway::compute(py, move || edit(&mut model).map(|()| PyEbm(model)))
    }

    fn get_term(&self, term: usize) -> PyResult<&glasswood::Term> {
        self.0.terms().nth(term).ok_or_else(|| PyIndexError::new_err(term))
    }

    /// With an axis for the outputs if the values have one.
    fn shaped<'py>(&self, py: Python<'py>, term: usize, values: &[f64]) -> PyResult<Array<'py>> {
        let mut shape = self.0.shape(term);
        if values.len() > shape.iter().product() {
            shape.push(self.0.outputs());
        }
        PyArray1::from_slice(py, values).reshape(shape)
    }
}

#[pymethods]
impl PyEbm {
    #[new]
    fn from_bytes(py: Python, bytes: PyBackedBytes) -> PyResult<Self> {
        gateway::compute(py, move || Ebm::from_bytes(&bytes).map(PyEbm))
    }

    #[staticmethod]
    fn merge(py: Python, models: Vec<Py<PyEbm>>) -> PyResult<Self> {
        gateway::compute(py, move || {
            Ebm::merge(&Vec::from_iter(models.iter().map(|model| &model.get().0))).map(PyEbm)
        })
    }

    fn save(this: Py<Self>, py: Python, path: PathBuf) -> PyResult<()> {
        model::save(py, path, move || this.get().0.to_json())
    }

    fn to_json(this: Py<Self>, py: Python) -> PyResult<Vec<u8>> {
        gateway::compute(py, move || Ok(this.get().0.to_json()))
    }

    fn __getnewargs__(this: Py<Self>, py: Python) -> PyResult<(Vec<u8>,)> {
        Ok((Self::to_json(this, py)?,))
    }

    fn kind(&self, py: Python, feature: usize) -> PyResult<Py<PyAny>> {
        schema::kind(py, self.0.schema(), feature)
    }

    fn bins(&self, py: Python, feature: usize) -> PyResult<FeatureBins> {
        let own = self.0.features().get(feature).ok_or_else(|| PyIndexError::new_err(feature))?;
        let level = |bins: &Binning| {
            let Some(places) = bins.categories() else {
                return PyArray1::from_slice(py, bins.cuts().unwrap_or_default()).into_py_any(py);
            };
            let mut entries = Vec::from_iter(
                places
                    .iter()
                    .zip(self.0.schema().kinds()[feature].categories().unwrap_or_default()),
            );
            entries.sort_unstable();
            let by_name = PyDict::new(py);
            entries
                .into_iter()
                .try_for_each(|(bin, category)| by_name.set_item(category.to_string(), bin))?;
            by_name.into_py_any(py)
        };
        Ok((
            own.type_name(),
            own.bounds.map(Into::into),
            own.levels.iter().map(level).collect::<PyResult<_>>()?,
        ))
    }

    /// A feature's cuts as text.
    fn format_cuts(&self, feature: usize, cuts: Vec<f64>) -> Vec<String> {
        cuts.into_iter().map(|cut| self.0.schema().format_threshold(feature, cut)).collect()
    }

    /// Its features and its name.
    fn term(&self, term: usize) -> PyResult<(Vec<usize>, String)> {
        Ok((self.get_term(term)?.features.clone(), self.0.term_name(term)))
    }

    /// Its scores, weights and deviations.
    fn tables<'py>(
        &self,
        py: Python<'py>,
        term: usize,
    ) -> PyResult<(Array<'py>, Option<Array<'py>>, Option<Array<'py>>)> {
        let own = self.get_term(term)?;
        let if_known = |values: &[f64]| {
            (!values.is_empty()).then(|| self.shaped(py, term, values)).transpose()
        };
        Ok((
            self.shaped(py, term, self.0.scores(term))?,
            if_known(&own.weights)?,
            if_known(&own.deviations)?,
        ))
    }

    fn spreads<'py>(&self, py: Python<'py>, term: usize) -> PyResult<Vec<Array<'py>>> {
        self.get_term(term)?.spreads.iter().map(|spread| self.shaped(py, term, spread)).collect()
    }

    fn importances(&self, kind: &str) -> PyResult<Vec<f64>> {
        kind.parse().and_then(|kind| self.0.term_importances(kind)).map_err(raise)
    }

    /// The model with a copy of Python's tables.
    fn with_tables<'py>(
        this: Bound<'py, Self>,
        scores: &Bound<'py, PyAny>,
        intercepts: Bound<'py, PyAny>,
        weights: Vec<Option<Bound<'py, PyAny>>>,
        deviations: Vec<Option<Bound<'py, PyAny>>>,
    ) -> PyResult<Self> {
        let loan = ModelLoan::of_ebm(this, scores, intercepts)?;
        let lent = loan.lend()?;
        let lent = lent.ebm().map_err(raise)?;
        let scores = (0..lent.terms().len()).map(|term| lent.scores(term).to_vec()).collect();
        let mut model = lent.with_scores(lent.intercepts().to_vec(), scores).map_err(raise)?;
        let values = |table: Option<_>| {
            table.map_or(PyResult::Ok(Vec::new()), |table| {
                Ok(Floats::new(table)?.as_slice()?.to_vec())
            })
        };
        for (term, (weights, deviations)) in weights.into_iter().zip(deviations).enumerate() {
            model.set_statistics(term, &values(weights)?, &values(deviations)?).map_err(raise)?;
        }
        Ok(PyEbm(model))
    }

    fn with_attributes(&self, attributes: BTreeMap<String, String>) -> Self {
        PyEbm(self.0.clone().with_attributes(attributes))
    }

    fn find_term(&self, name: &str) -> PyResult<usize> {
        self.0.find_term(name).map_err(raise)
    }

    fn scaled(&self, py: Python, term: usize, factor: f64) -> PyResult<Self> {
        self.edited(py, move |model| model.scale(term, factor))
    }

    fn without(&self, py: Python, terms: Vec<usize>) -> PyResult<Self> {
        self.edited(py, move |model| model.remove_terms(&terms))
    }

    fn monotonized(&self, py: Python, term: usize, increasing: Option<bool>) -> PyResult<Self> {
        self.edited(py, move |model| model.monotonize(term, increasing.map(direction)))
    }

    fn with_range(
        &self,
        py: Python,
        term: usize,
        start: f64,
        end: f64,
        score: f64,
    ) -> PyResult<Self> {
        self.edited(py, move |model| model.set_range(term, start..end, score))
    }

    fn purified(&self, py: Python) -> PyResult<Self> {
        self.edited(py, Ebm::purify)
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
        self.0.features().len()
    }

    #[getter]
    fn categorical(&self) -> Vec<usize> {
        schema::categorical(self.0.schema())
    }

    #[getter]
    fn labels(&self) -> Vec<String> {
        schema::labels(self.0.schema())
    }

    #[getter]
    fn outputs(&self) -> usize {
        self.0.outputs()
    }

    #[getter]
    fn terms(&self) -> usize {
        self.0.terms().len()
    }

    #[getter]
    fn objective(&self) -> &str {
        self.0.objective()
    }

    #[getter]
    fn link(&self) -> String {
        self.0.link().to_string()
    }

    #[getter]
    fn intercepts(&self) -> &[f64] {
        self.0.intercepts()
    }

    /// Each one's weight, intercepts minus the model's, and steps.
    #[getter]
    fn bags(&self) -> Vec<(f64, &[f64], &[u64])> {
        self.0
            .bags()
            .iter()
            .map(|bag| (bag.weight, &bag.intercept_spread[..], &bag.steps[..]))
            .collect()
    }
}

pub fn direction(is_increasing: bool) -> Direction {
    if is_increasing { Direction::Increasing } else { Direction::Decreasing }
}
