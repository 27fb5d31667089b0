//! A pandas frame of modest size as a table, copied straight from its blocks.
//!
//! pandas' public calls take longer per column than an EBM takes for a thousand rows. The blocks
//! are private, so anything unexpected here is no error: the caller then goes the public way.

use glasswood::{Category, Column, Number, Schema, Table};
use numpy::ndarray::ArrayView1;
use numpy::{
    Element, PyArray1, PyArray2, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyInt, PyList, PyString};

use crate::objects;

/// Past this, the copy would show in memory, and the public way's fixed costs no longer do in time.
const MAX_CELLS: usize = 2_000_000;
/// Up to this many rows, any other type of column is quickest to read as Python objects.
const FEW_ROWS: usize = 32;

/// The model's columns, in its order.
pub fn table(frame: &Bound<PyAny>, schema: &Schema) -> Option<Table<'static>> {
    let py = frame.py();
    let manager = frame.getattr(intern!(py, "_mgr")).ok()?;
    let blocks = manager.getattr(intern!(py, "blocks")).ok()?;
    let places = |name| manager.getattr(name).ok()?.cast::<PyArray1<isize>>().ok()?.to_vec().ok();
    let (owners, lines) = (places(intern!(py, "blknos"))?, places(intern!(py, "blklocs"))?);
    let names = listed(&manager.getattr(intern!(py, "items")).ok()?)?;
    let positions = objects::positions(Some(names.as_any()), schema, owners.len())?;
    let rows = frame.len().ok().filter(|rows| rows * positions.len() <= MAX_CELLS)?;
    let column = |position: usize| {
        let values = blocks.get_item(owners[position]).ok()?.getattr(intern!(py, "values")).ok()?;
        if let Ok(block) = values.cast_exact::<PyUntypedArray>() {
            return from_block(block, usize::try_from(*lines.get(position)?).ok()?);
        }
        if values.get_type().name().ok()? == "Categorical" {
            return from_categorical(&values);
        }
        let cells: Vec<_> = (rows <= FEW_ROWS)
            .then(|| values.call_method0(intern!(py, "tolist")))?
            .ok()?
            .extract()
            .ok()?;
        objects::column(cells.iter())
    };
    Table::from_unnamed_columns(positions.into_iter().map(column).collect::<Option<_>>()?).ok()
}

/// An index's values, which Python remembers for as long as the index lives.
fn listed<'py>(index: &Bound<'py, PyAny>) -> Option<Bound<'py, PyList>> {
    static LISTED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    LISTED
        .import(index.py(), "glasswood._frames", "listed")
        .ok()?
        .call1((index,))
        .ok()?
        .cast_into()
        .ok()
}

fn from_block(block: &Bound<PyUntypedArray>, line: usize) -> Option<Column<'static>> {
    let Ok(objects) = block.cast::<PyArray2<Py<PyAny>>>() else {
        return numbers(block, line).map(Column::numbers);
    };
    let objects = objects.try_readonly().ok()?;
    let cells = Vec::from_iter(
        objects.as_array().outer_iter().nth(line)?.iter().map(|cell| cell.bind(block.py()).clone()),
    );
    objects::column(cells.iter())
}

/// One line of a block of numbers, or all of a flat array.
fn numbers(array: &Bound<PyUntypedArray>, line: usize) -> Option<Vec<f64>> {
    fn copy<T: Element + Number>(array: &Bound<PyUntypedArray>, line: usize) -> Option<Vec<f64>> {
        let widen = |values: ArrayView1<T>| match values.as_slice() {
            Some(values) => values.iter().map(|value| value.to_f64()).collect(),
            None => values.iter().map(|value| value.to_f64()).collect(),
        };
        match array.is_aligned().then(|| array.shape())? {
            [_] => Some(widen(array.cast::<PyArray1<T>>().ok()?.try_readonly().ok()?.as_array())),
            [lines, _] if line < *lines => Some(widen(
                array.cast::<PyArray2<T>>().ok()?.try_readonly().ok()?.as_array().row(line),
            )),
            _ => None,
        }
    }
    let copy = match (array.dtype().kind(), array.dtype().itemsize()) {
        (b'f', 8) => copy::<f64>,
        (b'f', 4) => copy::<f32>,
        (b'i', 8) => copy::<i64>,
        (b'i', 4) => copy::<i32>,
        (b'i', 2) => copy::<i16>,
        (b'i', 1) => copy::<i8>,
        (b'u', 4) => copy::<u32>,
        (b'u', 2) => copy::<u16>,
        (b'u', 1) => copy::<u8>,
        (b'b', _) => copy::<bool>,
        _ => return None,
    };
    copy(array, line)
}

fn from_categorical(values: &Bound<PyAny>) -> Option<Column<'static>> {
    let py = values.py();
    let codes = values.getattr(intern!(py, "_codes")).ok()?;
    let mut codes = numbers(codes.cast().ok()?, 0)?;
    let all = listed(
        &values.getattr(intern!(py, "dtype")).ok()?.getattr(intern!(py, "categories")).ok()?,
    )?;
    let category = |at: usize| {
        let level = all.get_item(at).ok()?;
        match level.cast_exact::<PyString>() {
            Ok(text) => text.to_str().ok().map(Category::from),
            Err(_) => level.cast_exact::<PyInt>().ok()?.extract().ok().map(Category::Integer),
        }
    };
    let mut levels = Vec::new();
    if codes.len() >= all.len() {
        levels = (0..all.len()).map(category).collect::<Option<_>>()?;
    } else {
        for code in codes.iter_mut().filter(|code| **code >= 0.0) {
            levels.push(category(*code as usize)?);
            *code = (levels.len() - 1) as f64;
        }
    }
    Some(Column::categories(codes, levels))
}
