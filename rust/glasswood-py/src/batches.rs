//! A table that Python hands over batch by batch.

use std::sync::Arc;

use glasswood::{Cluster, Error, Result, Table};
use pyo3::prelude::*;

use crate::cluster::PyCluster;
use crate::gateway::Caller;
use crate::table::PyTable;

#[derive(FromPyObject)]
pub struct PyBatches {
    rows: usize,
    /// () -> a generator of tables
    #[pyo3(from_py_with = held)]
    read: Arc<Py<PyAny>>,
    /// With it, these rows are one worker's share.
    #[pyo3(from_py_with = PyCluster::shared)]
    line: Option<Arc<dyn Cluster>>,
    parts: Vec<(usize, usize)>,
}

fn held(object: &Bound<PyAny>) -> PyResult<Arc<Py<PyAny>>> {
    Ok(object.clone().unbind().into())
}

impl PyBatches {
    /// Users' readers run on the calling thread, as their callbacks do. Call it without the GIL.
    pub fn table(&self, caller: &Caller) -> Result<Table<'static>> {
        let (read, caller) = (self.read.clone(), caller.clone());
        let table = Table::from_batches(self.rows, move |take| {
            let read = read.clone();
            let batches = caller.ask(move |py| held(&read.bind(py).call0()?))?;
            let result = hand_over(&batches, &caller, take);
            result.and(caller.ask(move |py| batches.call_method0(py, "close").map(drop)))
        })?;
        match &self.line {
            Some(line) => table.shared(line.clone(), self.parts.iter().copied()),
            None => Ok(table),
        }
    }
}

fn hand_over(
    batches: &Arc<Py<PyAny>>,
    caller: &Caller,
    take: &mut (dyn FnMut(&Table) -> Result<()> + Send),
) -> Result<()> {
    loop {
        let batches = batches.clone();
        let next = move |py: Python| -> PyResult<Option<Py<PyTable>>> {
            batches.bind(py).try_iter()?.next().map(|batch| Ok(batch?.extract()?)).transpose()
        };
        let Some(batch) = caller.ask(next)? else { return Ok(()) };
        let lend = move |py: Python, take: &mut (dyn FnMut(&Table) -> Result<()> + Send)| {
            let loan = batch.get().loan(py)?;
            let lent = loan.lend()?;
            PyResult::Ok(py.detach(|| take(lent.table())))
        };
        Python::attach(|py| lend(py, take)).map_err(|error| Error::Callback(error.into()))??;
    }
}
