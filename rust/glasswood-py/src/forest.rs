//! A fitted model of boosted trees.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use glasswood::{Forest, Node, Rule, Split, XgboostOptions};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::errors::raise;
use crate::{gateway, model, schema};

/// Its number and depth; its split, if any; its cover and its value.
type NodeRow = (u32, usize, Option<SplitRow>, f64, f64);
/// Its feature, threshold (as a number and as text) or categories, children (left, right, missing)
/// and gain.
type SplitRow = (usize, Option<(f64, String)>, Option<Vec<String>>, [u32; 3], f64);

#[pyclass(frozen, name = "Forest", module = "glasswood._core")]
pub struct PyForest(pub Arc<Forest>);

#[pymethods]
impl PyForest {
    #[new]
    fn from_bytes(py: Python, bytes: PyBackedBytes) -> PyResult<Self> {
        gateway::compute(py, move || Ok(PyForest(Forest::from_bytes(&bytes)?.into())))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        gateway::compute(py, || Ok(PyForest(Forest::load(path)?.into())))
    }

    fn save(this: Py<Self>, py: Python, path: PathBuf) -> PyResult<()> {
        model::save(py, path, move || this.get().0.to_json())
    }

    fn to_json(this: Py<Self>, py: Python) -> PyResult<Vec<u8>> {
        gateway::compute(py, move || Ok(this.get().0.to_json()))
    }

    fn to_xgboost(
        this: Py<Self>,
        py: Python,
        format: &str,
        sparse: Option<bool>,
        missing: Option<f64>,
        keeps_original: bool,
    ) -> PyResult<Vec<u8>> {
        let (format, options) =
            (format.parse().map_err(raise)?, XgboostOptions { sparse, missing, keeps_original });
        gateway::compute(py, move || this.get().0.to_xgboost(format, options))
    }

    fn __getnewargs__(this: Py<Self>, py: Python) -> PyResult<(Vec<u8>,)> {
        Ok((Self::to_json(this, py)?,))
    }

    fn dump(this: Py<Self>, py: Python, with_stats: bool) -> PyResult<Vec<String>> {
        gateway::compute(py, move || Ok(this.get().0.dump(with_stats)))
    }

    fn nodes(&self, tree: usize) -> Vec<NodeRow> {
        let model = &self.0;
        let Some(own) = model.tree(tree) else { return Vec::new() };
        let describe = |split: &Split| {
            let threshold = match split.rule {
                Rule::Threshold(cut) => {
                    Some((cut, model.schema().format_threshold(split.feature, cut)))
                }
                Rule::Categories(_) => None,
            };
            let categories = threshold.is_none().then(|| model.categories_of(split));
            let sides = [0, 1, usize::from(!split.missing_goes_left)];
            let children = sides.map(|side| own.number(split.left + side));
            (split.feature, threshold, categories, children, split.gain)
        };
        let row = |(at, (node, depth)): (usize, (&Node, usize))| {
            (own.number(at), depth, node.split.as_ref().map(describe), node.cover, node.value)
        };
        own.nodes().iter().zip(own.depths()).enumerate().map(row).collect()
    }

    /// A feature's categories, or the name of what it measures.
    fn kind(&self, py: Python, feature: usize) -> PyResult<Py<PyAny>> {
        schema::kind(py, self.0.schema(), feature)
    }

    fn importance(&self, kind: &str) -> PyResult<Vec<f64>> {
        Ok(self.0.importance(kind.parse().map_err(raise)?))
    }

    fn slice(&self, rounds: Vec<usize>) -> PyResult<Self> {
        Ok(PyForest(self.0.slice(rounds).map_err(raise)?.into()))
    }

    fn with_names(&self, names: Option<Vec<String>>) -> PyResult<Self> {
        Ok(PyForest(Forest::clone(&self.0).with_names(names).map_err(raise)?.into()))
    }

    fn with_missing(&self, marker: f64) -> PyResult<Self> {
        Ok(PyForest(Forest::clone(&self.0).with_missing(marker).map_err(raise)?.into()))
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
    fn reads_spaces_as_underscores(&self) -> bool {
        self.0.schema().reads_spaces_as_underscores()
    }

    #[getter]
    fn features(&self) -> usize {
        self.0.schema().kinds().len()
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
    fn objective(&self) -> &str {
        self.0.objective()
    }

    #[getter]
    fn link(&self) -> Option<String> {
        self.0.link().map(|link| link.to_string())
    }

    #[getter]
    fn missing(&self) -> Option<f64> {
        self.0.schema().missing()
    }

    #[getter]
    fn intercepts(&self) -> &[f64] {
        self.0.intercepts()
    }

    #[getter]
    fn outputs(&self) -> usize {
        self.0.outputs()
    }

    #[getter]
    fn parallel_trees(&self) -> usize {
        self.0.parallel_trees()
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
