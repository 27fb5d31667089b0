//! SciPy's compressed matrices as the crate's tables.

use glasswood::{Index, Table};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::errors::raise;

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

impl Compressed<'_> {
    pub fn view(&self) -> PyResult<Table<'_>> {
        match &self.2 {
            Places::Short(starts, places) => self.view_with(starts.as_slice()?, places.as_slice()?),
            Places::Long(starts, places) => self.view_with(starts.as_slice()?, places.as_slice()?),
        }
    }

    fn view_with<'a, I: Index>(&'a self, starts: &[I], places: &'a [I]) -> PyResult<Table<'a>> {
        match (&self.3, self.1) {
            (Values::Single(values), true) => {
                Table::csr(self.0, starts, places, values.as_slice()?)
            }
            (Values::Double(values), true) => {
                Table::csr(self.0, starts, places, values.as_slice()?)
            }
            (Values::Single(values), false) => {
                Table::csc(self.0, starts, places, values.as_slice()?)
            }
            (Values::Double(values), false) => {
                Table::csc(self.0, starts, places, values.as_slice()?)
            }
        }
        .map_err(raise)
    }
}
