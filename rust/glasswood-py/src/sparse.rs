//! SciPy's compressed matrices as the crate's tables.

use bytemuck::Pod;
use glasswood::{Index, Number, Table};
use numpy::PyReadonlyArray1;
use pyo3::intern;
use pyo3::prelude::*;

use crate::errors::raise;

/// Fewer are checked in less time than handing over the GIL takes.
const MIN_DETACHED_ENTRIES: usize = 10_000;

#[derive(FromPyObject)]
pub enum Places<'py> {
    Short(PyReadonlyArray1<'py, i32>, PyReadonlyArray1<'py, i32>),
    Long(PyReadonlyArray1<'py, i64>, PyReadonlyArray1<'py, i64>),
}

#[derive(FromPyObject)]
pub enum Values<'py> {
    Single(PyReadonlyArray1<'py, f32>),
    Double(PyReadonlyArray1<'py, f64>),
}

/// Its shape, whether it is compressed by row, its pointers and indices, and its values.
#[derive(FromPyObject)]
pub struct Compressed<'py>([usize; 2], bool, Places<'py>, Values<'py>);

impl<'py> Compressed<'py> {
    /// A small CSR matrix, if its arrays need no conversion.
    pub fn of_few_rows(matrix: &Bound<'py, PyAny>) -> Option<Self> {
        let py = matrix.py();
        let part = |name| matrix.getattr(name).ok();
        let (starts, places) = (part(intern!(py, "indptr"))?, part(intern!(py, "indices"))?);
        let places = Places::Short(starts.extract().ok()?, places.extract().ok()?);
        let values = part(intern!(py, "data"))
            .filter(|all| all.len().is_ok_and(|count| count < MIN_DETACHED_ENTRIES))?;
        let values =
            values.extract().map(Values::Single).or_else(|_| values.extract().map(Values::Double));
        Some(Compressed(part(intern!(py, "shape"))?.extract().ok()?, true, places, values.ok()?))
    }

    pub fn view(&self) -> PyResult<Table<'_>> {
        match &self.2 {
            Places::Short(starts, places) => self.view_with(starts.as_slice()?, places.as_slice()?),
            Places::Long(starts, places) => self.view_with(starts.as_slice()?, places.as_slice()?),
        }
    }

    fn view_with<'a, I: Index + Sync>(
        &'a self,
        starts: &[I],
        places: &'a [I],
    ) -> PyResult<Table<'a>> {
        match &self.3 {
            Values::Single(values) => self.checked(values.py(), starts, places, values.as_slice()?),
            Values::Double(values) => self.checked(values.py(), starts, places, values.as_slice()?),
        }
    }

    fn checked<'a, I: Index + Sync, T: Number + Pod>(
        &self,
        py: Python,
        starts: &[I],
        places: &'a [I],
        values: &'a [T],
    ) -> PyResult<Table<'a>> {
        let (shape, read) = (self.0, if self.1 { Table::csr } else { Table::csc });
        let read = || read(shape, starts, places, values);
        if values.len() < MIN_DETACHED_ENTRIES { read() } else { py.detach(read) }.map_err(raise)
    }
}
