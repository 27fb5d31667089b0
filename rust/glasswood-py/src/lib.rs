//! `glasswood._core`: conversion between Python objects and the crate's types, and nothing else.

mod errors;
mod forest;
mod gateway;
mod scoring;
mod table;
mod train;

use pyo3::prelude::*;

/// The compiled core of Glasswood.
#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<forest::PyForest>()?;
    module.add_class::<table::PyColumn>()?;
    module.add_class::<table::PyTable>()?;
    module.add_class::<train::PyParams>()?;
    module.add_class::<scoring::PyRequest>()?;
    module.add_function(wrap_pyfunction!(scoring::predict_matrix, module)?)?;
    module.add_function(wrap_pyfunction!(scoring::strongest, module)?)?;
    module.add_function(wrap_pyfunction!(train::train, module)?)?;
    module.add("PARAMETER_NAMES", glasswood::Params::NAMES.to_vec())?;
    module.add("SIMD_LEVEL", glasswood::SimdLevel::default().name())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
