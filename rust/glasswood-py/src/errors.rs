//! The crate's errors as Python exceptions.

use glasswood::Error;
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError};
use pyo3::prelude::*;

pyo3::import_exception!(glasswood.errors, GlasswoodError);
pyo3::import_exception!(glasswood.errors, ParameterError);
pyo3::import_exception!(glasswood.errors, DataError);
pyo3::import_exception!(glasswood.errors, SchemaError);
pyo3::import_exception!(glasswood.errors, ModelFileError);
pyo3::import_exception!(glasswood.errors, ExportError);
pyo3::import_exception!(glasswood.errors, TooLargeError);

pub fn raise(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Parameter(_) => ParameterError::new_err(message),
        Error::Data(_) => DataError::new_err(message),
        Error::Schema(_) => SchemaError::new_err(message),
        Error::ModelFile(_) => ModelFileError::new_err(message),
        Error::Export(_) => ExportError::new_err(message),
        Error::TooLarge(_) => TooLargeError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        Error::Io { source, .. } => match source.raw_os_error() {
            // Python picks the subclass by the number.
            Some(number) if cfg!(unix) => PyOSError::new_err((number, message)),
            _ => std::io::Error::new(source.kind(), message).into(),
        },
        Error::Callback(cause) => cause
            .downcast::<PyErr>()
            .map_or_else(|_| GlasswoodError::new_err(message), |cause| *cause),
        _ => GlasswoodError::new_err(message),
    }
}
