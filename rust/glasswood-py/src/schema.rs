//! A model's features as Python values.

use glasswood::{Category, FeatureKind, Schema};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

pub fn labels(schema: &Schema) -> Vec<String> {
    (0..schema.kinds().len()).map(|feature| schema.name(feature)).collect()
}

/// The positions of the features that have categories.
pub fn categorical(schema: &Schema) -> Vec<usize> {
    (0..schema.kinds().len()).filter(|&at| schema.kinds()[at].category_count().is_some()).collect()
}

/// A feature's categories, or the name of what it measures.
pub fn kind(py: Python, schema: &Schema, feature: usize) -> PyResult<Py<PyAny>> {
    let level = |category: &Category| match category {
        Category::Integer(value) => value.into_py_any(py),
        Category::Decimal { decimal } => decimal.parse::<f64>()?.into_py_any(py),
        Category::Text(text) => text.into_py_any(py),
    };
    match schema.kinds().get(feature) {
        Some(FeatureKind::Ordered(quantity)) => format!("{quantity:?}").into_py_any(py),
        kind => match kind.and_then(FeatureKind::categories) {
            Some(all) => all.iter().map(level).collect::<PyResult<Vec<_>>>()?.into_py_any(py),
            None => "Number".into_py_any(py),
        },
    }
}
