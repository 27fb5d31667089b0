//! `glasswood._core`: conversion between Python objects and the crate's types, and nothing else.

mod batches;
mod calibration;
mod cluster;
mod custom;
mod ebm;
mod errors;
mod export;
mod fit;
mod forest;
mod gateway;
mod model;
mod objects;
mod pandas;
mod schema;
mod scoring;
mod sparse;
mod table;
mod train;
mod train_ebm;

use pyo3::prelude::*;

/// The compiled core of Glasswood.
#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<calibration::PyCalibration>()?;
    module.add_class::<ebm::PyEbm>()?;
    module.add_class::<export::PyPortable>()?;
    module.add_class::<forest::PyForest>()?;
    module.add_class::<table::PyColumn>()?;
    module.add_class::<table::PyTable>()?;
    module.add_class::<train::PyParams>()?;
    module.add_class::<scoring::PyRequest>()?;
    module.add_function(wrap_pyfunction!(scoring::predict_directly, module)?)?;
    module.add_function(wrap_pyfunction!(table::check_shape, module)?)?;
    module.add_function(wrap_pyfunction!(model::replace_file, module)?)?;
    module.add_function(wrap_pyfunction!(model::load, module)?)?;
    module.add_function(wrap_pyfunction!(scoring::with_complements, module)?)?;
    module.add_function(wrap_pyfunction!(scoring::strongest, module)?)?;
    module.add_function(wrap_pyfunction!(train::train, module)?)?;
    module.add_function(wrap_pyfunction!(train::choose, module)?)?;
    module.add_function(wrap_pyfunction!(train::split_gains, module)?)?;
    module.add_function(wrap_pyfunction!(train::is_maximized, module)?)?;
    module.add_function(wrap_pyfunction!(train::fold_numbers, module)?)?;
    module.add_function(wrap_pyfunction!(train_ebm::train_ebm, module)?)?;
    module.add_function(wrap_pyfunction!(train_ebm::ebm_defaults, module)?)?;
    module.add("PARAMETER_NAMES", glasswood::Params::NAMES.to_vec())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
