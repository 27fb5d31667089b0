//! A pandas frame as a table, read straight from its blocks.
//!
//! pandas' public calls take longer per column than an EBM takes for a thousand rows. The blocks
//! are private, so anything unexpected here is no error: the caller then goes the public way.

use std::cell::LazyCell;

use glasswood::{Category, Column, Number, Schema, Table};
use numpy::ndarray::Axis;
use numpy::{
    Element, PyArray1, PyArray2, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyInt, PyList, PyString};

use crate::objects;
use crate::table::import;

/// Past this, a copy would show in memory, and the public way's fixed costs no longer do in time.
const MAX_COPIED_CELLS: usize = 2_000_000;
/// Up to this many rows, any other type of column is quickest to read as Python objects.
const FEW_ROWS: usize = 32;

/// The model's columns, in its order. The types of a few rows are guessed from their values.
pub fn table(frame: &Bound<PyAny>, schema: &Schema) -> Option<Table<'static>> {
    let manager = frame.getattr(intern!(frame.py(), "_mgr")).ok()?;
    let names = listed(&manager.getattr(intern!(frame.py(), "items")).ok()?)?;
    columns(frame, objects::positions(Some(names.as_any()), schema, names.len())?, FEW_ROWS)
}

/// Up to `guessed_rows`, columns of other types are read as Python objects.
pub fn columns(
    frame: &Bound<PyAny>,
    positions: Vec<usize>,
    guessed_rows: usize,
) -> Option<Table<'static>> {
    let py = frame.py();
    let manager = frame.getattr(intern!(py, "_mgr")).ok()?;
    let blocks = manager.getattr(intern!(py, "blocks")).ok()?;
    let places = |name| manager.getattr(name).ok()?.cast::<PyArray1<isize>>().ok()?.to_vec().ok();
    let (owners, lines) = (places(intern!(py, "blknos"))?, places(intern!(py, "blklocs"))?);
    let rows = frame.len().ok()?;
    let may_copy = rows * positions.len() <= MAX_COPIED_CELLS;
    let column = |position: usize| {
        let values =
            blocks.get_item(*owners.get(position)?).ok()?.getattr(intern!(py, "values")).ok()?;
        if let Ok(block) = values.cast_exact::<PyUntypedArray>() {
            return from_block(block, usize::try_from(*lines.get(position)?).ok()?, may_copy);
        }
        if values.get_type().name().ok()? == "Categorical" {
            return from_categorical(&values);
        }
        if !(1..=guessed_rows).contains(&rows) {
            let (data_type, chunks) =
                import("", &values.getattr(intern!(py, "_pa_array")).ok()?).ok()?;
            return Column::from_arrow("", &data_type, &chunks).ok();
        }
        let cells: Vec<_> = values.call_method0(intern!(py, "tolist")).ok()?.extract().ok()?;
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

fn from_block(
    block: &Bound<PyUntypedArray>,
    line: usize,
    may_copy: bool,
) -> Option<Column<'static>> {
    let Ok(objects) = block.cast::<PyArray2<Py<PyAny>>>() else {
        return numbers(block, line, may_copy, None);
    };
    let objects = objects.try_readonly().ok().filter(|_| may_copy)?;
    let cells = Vec::from_iter(
        objects.as_array().outer_iter().nth(line)?.iter().map(|cell| cell.bind(block.py()).clone()),
    );
    objects::column(cells.iter())
}

/// Neighbouring values of a NumPy array, which it keeps alive.
struct Shared<T: 'static> {
    values: &'static [T],
    _owner: Py<PyAny>,
}

impl<T> AsRef<[T]> for Shared<T> {
    fn as_ref(&self) -> &[T] {
        self.values
    }
}

type Levels = Option<Vec<Category>>;

/// One line of a block of numbers, or all of a flat array. With `levels`, they are positions in it.
fn numbers(
    array: &Bound<PyUntypedArray>,
    line: usize,
    may_copy: bool,
    levels: Levels,
) -> Option<Column<'static>> {
    let read = match (array.dtype().kind(), array.dtype().itemsize()) {
        (b'f', 8) => typed::<f64>,
        (b'f', 4) => typed::<f32>,
        (b'i', 8) => typed::<i64>,
        (b'i', 4) => typed::<i32>,
        (b'i', 2) => typed::<i16>,
        (b'i', 1) => typed::<i8>,
        (b'u', 4) => typed::<u32>,
        (b'u', 2) => typed::<u16>,
        (b'u', 1) => typed::<u8>,
        (b'b', _) => typed::<bool>,
        _ => return None,
    };
    array.is_aligned().then(|| read(array, line, may_copy, levels))?
}

fn typed<T: Element + Number>(
    array: &Bound<PyUntypedArray>,
    line: usize,
    may_copy: bool,
    levels: Levels,
) -> Option<Column<'static>> {
    let borrowed = array.cast::<PyArrayDyn<T>>().ok()?.try_readonly().ok()?;
    let values = match borrowed.as_array() {
        flat if flat.ndim() == 1 => flat,
        block => (line < block.shape()[0]).then(|| block.index_axis_move(Axis(0), line))?,
    };
    let Some(values) = values.to_slice() else {
        return (may_copy && levels.is_none())
            .then(|| Column::numbers(Vec::from_iter(values.iter().copied())));
    };
    // SAFETY: `Shared` keeps the array alive, and lends its values for no longer than it lives. As
    // with NumPy's own calls, the caller must not write to the array from another thread meanwhile.
    let values = unsafe { std::slice::from_raw_parts(values.as_ptr(), values.len()) };
    let values = Shared { values, _owner: array.as_any().clone().unbind() };
    Some(match levels {
        Some(levels) => Column::categories(values, levels),
        None => Column::numbers(values),
    })
}

fn from_categorical(values: &Bound<PyAny>) -> Option<Column<'static>> {
    let py = values.py();
    let codes = values.getattr(intern!(py, "_codes")).ok()?;
    let index =
        values.getattr(intern!(py, "dtype")).ok()?.getattr(intern!(py, "categories")).ok()?;
    let all = listed(&index)?;
    // Among objects, whole numbers are read as text.
    let is_numeric = || {
        let kind = index.getattr(intern!(py, "dtype")).ok()?.getattr(intern!(py, "kind")).ok()?;
        matches!(kind.extract().ok()?, 'i' | 'u').then_some(())
    };
    let is_numeric = LazyCell::new(is_numeric);
    let category = |at: usize| {
        let level = all.get_item(at).ok()?;
        match level.cast_exact::<PyString>() {
            Ok(text) => text.to_str().ok().map(Category::from),
            Err(_) => is_numeric
                .and(level.cast_exact::<PyInt>().ok())?
                .extract()
                .ok()
                .map(Category::Integer),
        }
    };
    if codes.len().ok()? >= all.len() {
        let levels = (0..all.len()).map(category).collect::<Option<_>>()?;
        return numbers(codes.cast().ok()?, 0, false, Some(levels));
    }
    let mut codes: Vec<i64> = codes.call_method0(intern!(py, "tolist")).ok()?.extract().ok()?;
    let mut levels = Vec::new();
    for code in codes.iter_mut().filter(|code| **code >= 0) {
        levels.push(category(*code as usize)?);
        *code = levels.len() as i64 - 1;
    }
    Some(Column::categories(codes, levels))
}
