//! A fitted model of boosted trees.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use glasswood::{Forest, Rule};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::raise;
use crate::schema;

/// Its tree, output, number and depth; its split, if any; its cover and its value.
type NodeRow = (usize, usize, u32, usize, Option<SplitRow>, f64, f64);
/// Its feature, threshold or categories, children (left, right, missing) and gain.
type SplitRow = (String, Option<f64>, Option<Vec<String>>, [u32; 3], f64);

#[pyclass(frozen, name = "Forest", module = "glasswood._core")]
pub struct PyForest(pub Arc<Forest>);

#[pymethods]
impl PyForest {
    #[new]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        Ok(PyForest(py.detach(|| Forest::from_bytes(bytes)).map_err(raise)?.into()))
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

    fn dump(&self, py: Python, with_stats: bool) -> Vec<String> {
        py.detach(|| self.0.dump(with_stats))
    }

    fn nodes(&self) -> Vec<NodeRow> {
        let (model, mut rows) = (&self.0, Vec::new());
        for (at, tree) in model.trees().enumerate() {
            for (position, (node, depth)) in tree.nodes().iter().zip(tree.depths()).enumerate() {
                let split = node.split.as_ref().map(|split| {
                    let threshold =
                        if let Rule::Threshold(cut) = split.rule { Some(cut) } else { None };
                    let categories = threshold.is_none().then(|| model.categories_of(split));
                    let sides = [0, 1, usize::from(!split.missing_goes_left)];
                    let children = sides.map(|side| tree.number(split.left + side));
                    (
                        model.schema().name(split.feature),
                        threshold,
                        categories,
                        children,
                        split.gain,
                    )
                });
                rows.push((
                    at,
                    model.output_of(at),
                    tree.number(position),
                    depth,
                    split,
                    node.cover,
                    node.value,
                ));
            }
        }
        rows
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
    fn features(&self) -> usize {
        self.0.schema().kinds().len()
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
