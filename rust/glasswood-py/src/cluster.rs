//! A worker's line to the others, kept by Python.

use std::sync::Arc;

use glasswood::{Cluster, Error, Result};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

#[derive(FromPyObject)]
pub struct PyCluster {
    rank: usize,
    size: usize,
    /// (rank, bytes)
    send: Py<PyAny>,
    /// (rank) -> bytes
    receive: Py<PyAny>,
}

impl PyCluster {
    pub fn shared(line: &Bound<PyAny>) -> PyResult<Option<Arc<dyn Cluster>>> {
        Ok(line.extract::<Option<Self>>()?.map(|own| Arc::new(own) as _))
    }
}

fn attached<T>(call: impl FnOnce(Python) -> PyResult<T>) -> Result<T> {
    // A worker may shut down in mid-fit.
    Python::try_attach(call)
        .ok_or(Error::Interrupted)?
        .map_err(|error| Error::Callback(error.into()))
}

impl Cluster for PyCluster {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn send(&self, to: usize, message: &[u8]) -> Result<()> {
        attached(|py| self.send.call1(py, (to, PyBytes::new(py, message))).map(drop))
    }

    fn receive(&self, from: usize) -> Result<Vec<u8>> {
        attached(|py| Ok(self.receive.bind(py).call1((from,))?.extract::<&[u8]>()?.to_vec()))
    }
}
