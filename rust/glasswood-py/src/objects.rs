//! Rows of plain Python values as a table, without the detour through Arrow.

use glasswood::{Column, Schema, Table};
use numpy::{PyArray2, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::table::PyColumn;

/// The model's columns, in its order, from a list of columns or rows, or a matrix of objects. `None`
/// if the rows are anything else, or hold anything but numbers, text and `None`.
pub fn table(
    rows: &Bound<PyAny>,
    names: Option<&Bound<PyAny>>,
    schema: &Schema,
) -> PyResult<Option<Table<'static>>> {
    if rows.cast_exact::<PyList>().is_ok_and(|list| {
        list.iter().next().is_some_and(|first| first.is_instance_of::<PyColumn>())
    }) {
        let columns: Vec<Bound<PyColumn>> = rows.extract()?;
        let wanted = positions(names, schema, columns.len());
        let read =
            wanted.and_then(|all| all.iter().map(|&at| columns[at].get().read().ok()).collect());
        return Ok(read.and_then(|columns| Table::from_unnamed_columns(columns).ok()));
    }
    let Some((cells, width)) = cells(rows) else { return Ok(None) };
    let Some(positions) = positions(names, schema, width) else { return Ok(None) };
    let mut columns = Vec::with_capacity(positions.len());
    for position in positions {
        rows.py().check_signals()?;
        let Some(column) = column(cells[position..].iter().step_by(width)) else { return Ok(None) };
        columns.push(column);
    }
    Ok(Table::from_unnamed_columns(columns).ok())
}

/// The values row after row, and how many a row has. There is at least one.
fn cells<'py>(rows: &Bound<'py, PyAny>) -> Option<(Vec<Bound<'py, PyAny>>, usize)> {
    let count = rows.len().ok()?;
    let mut cells = Vec::with_capacity(16);
    if rows.is_exact_instance_of::<PyUntypedArray>() {
        let matrix = rows.cast::<PyArray2<Py<PyAny>>>().ok()?.try_readonly().ok()?;
        cells.reserve(matrix.len());
        cells.extend(matrix.as_array().iter().map(|cell| cell.bind(rows.py()).clone()));
    } else {
        for (at, row) in rows.cast_exact::<PyList>().ok()?.iter().enumerate() {
            let before = cells.len();
            match row.cast_exact::<PyTuple>() {
                Ok(row) => cells.extend(row.iter()),
                Err(_) => cells.extend(row.cast_exact::<PyList>().ok()?.iter()),
            }
            if (cells.len() - before) * at != before {
                return None;
            }
        }
    }
    let width = cells.len().checked_div(count).filter(|width| *width > 0)?;
    Some((cells, width))
}

/// Each feature's column, unless one is absent or two columns have its name.
pub fn positions(
    names: Option<&Bound<PyAny>>,
    schema: &Schema,
    width: usize,
) -> Option<Vec<usize>> {
    let (Some(names), Some(wanted)) = (names, schema.names()) else {
        return (width == schema.kinds().len()).then(|| (0..width).collect());
    };
    let names: Vec<_> = names.cast::<PyList>().ok()?.iter().collect();
    let names = names.iter().map(|name| name.cast::<PyString>().ok()?.to_str().ok());
    let names: Vec<&str> =
        names.collect::<Option<_>>().filter(|names: &Vec<_>| names.len() == width)?;
    if names == wanted {
        return Some((0..width).collect());
    }
    let places: std::collections::HashMap<&str, usize> = names.into_iter().zip(0..).collect();
    wanted
        .iter()
        .map(|name| places.get(name.as_str()).copied().filter(|_| places.len() == width))
        .collect()
}

pub fn column<'a>(
    cells: impl Iterator<Item = &'a Bound<'a, PyAny>> + Clone,
) -> Option<Column<'static>> {
    if let Some(numbers) = cells.clone().map(number).collect::<Option<Vec<f64>>>() {
        return Some(Column::numbers(numbers));
    }
    let text = |cell: &'a Bound<'a, PyAny>| match cell.cast_exact::<PyString>() {
        Ok(text) => text.to_str().ok().map(Some),
        Err(_) => number(cell).filter(|number| number.is_nan()).map(|_| None),
    };
    Some(Column::strings(cells.map(text).collect::<Option<Vec<_>>>()?))
}

fn number(cell: &Bound<PyAny>) -> Option<f64> {
    if let Ok(float) = cell.cast::<PyFloat>() {
        Some(float.value())
    } else if cell.is_instance_of::<PyInt>() {
        cell.extract::<i64>()
            .ok()
            .filter(|whole| whole.unsigned_abs() < 1 << 53)
            .map(|whole| whole as f64)
    } else {
        cell.is_none().then_some(f64::NAN)
    }
}
