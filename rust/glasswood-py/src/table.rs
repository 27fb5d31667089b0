//! NumPy arrays and Arrow streams as the crate's tables.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::types::Int32Type;
use arrow_array::{ArrayReader, ArrayRef, DictionaryArray};
use arrow_schema::{ArrowError, DataType};
use glasswood::{BaseMargin, Column, Number, Table};
use numpy::{Element, PyArray2, PyArrayMethods, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::exceptions::PyIndexError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};

use crate::errors::{DataError, raise};
use crate::sparse::Compressed;

/// The chunks of an object that has `__arrow_c_stream__`, shared with it.
#[pyclass(frozen, name = "Column", module = "glasswood._core")]
pub struct PyColumn {
    name: String,
    data_type: DataType,
    chunks: Vec<ArrayRef>,
}

impl PyColumn {
    pub fn read(&self) -> glasswood::Result<Column<'static>> {
        Column::from_arrow(&self.name, &self.data_type, &self.chunks)
    }
}

#[pymethods]
impl PyColumn {
    /// With `levels` (one chunk), `values` are 32-bit positions in it.
    #[new]
    #[pyo3(signature = (name, values, levels=None))]
    fn new(name: String, values: &Bound<PyAny>, levels: Option<&Bound<PyAny>>) -> PyResult<Self> {
        let (mut data_type, mut chunks) = import(&name, values)?;
        if let Some(levels) = levels {
            let (level_type, levels) = import(&name, levels)?;
            let levels = levels
                .first()
                .cloned()
                .unwrap_or_else(|| arrow_array::new_empty_array(&level_type));
            for chunk in &mut chunks {
                let keys = chunk.as_primitive_opt::<Int32Type>().cloned();
                let keys = keys.ok_or_else(|| DataError::new_err("positions must be Int32"))?;
                let encoded = DictionaryArray::try_new(keys, levels.clone());
                *chunk = Arc::new(encoded.map_err(|error| unreadable(&name, error))?);
            }
            data_type = DataType::Dictionary(Box::new(data_type), Box::new(level_type));
        }
        Ok(PyColumn { name, data_type, chunks })
    }

    /// Some columns of a frame that has `__arrow_c_stream__`.
    #[staticmethod]
    fn of_frame(frame: &Bound<PyAny>, positions: Vec<usize>) -> PyResult<Vec<Self>> {
        let (DataType::Struct(fields), batches) = import("", frame)? else {
            return Err(DataError::new_err("it is not a frame"));
        };
        let column = |at: usize| {
            let field = fields.get(at).ok_or_else(|| PyIndexError::new_err(at))?;
            let chunks = batches.iter().map(|batch| batch.as_struct().column(at).clone()).collect();
            Ok(PyColumn {
                name: field.name().clone(),
                data_type: field.data_type().clone(),
                chunks,
            })
        };
        positions.into_iter().map(column).collect()
    }

    #[getter]
    fn is_categorical(&self) -> bool {
        self.data_type.is_string() || matches!(self.data_type, DataType::Dictionary(..))
    }
}

pub fn import(name: &str, source: &Bound<PyAny>) -> PyResult<(DataType, Vec<ArrayRef>)> {
    let capsule = source.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: by the Arrow PyCapsule protocol, a capsule of this name holds an ArrowArrayStream.
    // `from_raw` moves it out and marks the original released, so the capsule won't free it again.
    let reader = unsafe { ArrayStreamReader::from_raw(stream.as_ptr().cast()) };
    let read = reader.and_then(|reader| {
        Ok((reader.field().data_type().clone(), reader.collect::<Result<_, _>>()?))
    });
    read.map_err(|error| unreadable(name, error))
}

fn unreadable(name: &str, error: ArrowError) -> PyErr {
    DataError::new_err(format!("column {name:?} cannot be read: {error}"))
}

/// What describes a table besides its values.
pub struct Description {
    names: Option<Vec<String>>,
    categorical: Vec<usize>,
    missing: f64,
}

impl Description {
    fn apply<'a>(&self, mut table: Table<'a>) -> glasswood::Result<Table<'a>> {
        if let Some(names) = &self.names {
            table = table.with_names(names)?;
        }
        table.with_missing(self.missing).with_categorical(self.categorical.iter().copied())
    }
}

enum Source {
    /// Borrowed anew for each call.
    Matrix(Py<PyAny>, Description),
    Columns(Table<'static>),
}

/// A two-dimensional float array, the parts of a sparse one, or a list of columns.
#[pyclass(frozen, name = "Table", module = "glasswood._core")]
pub struct PyTable {
    source: Source,
    pub shape: [usize; 2],
}

impl From<Table<'static>> for PyTable {
    fn from(table: Table<'static>) -> Self {
        PyTable { shape: [table.rows(), table.columns()], source: Source::Columns(table) }
    }
}

#[pyfunction]
pub fn check_shape(shape: [usize; 2]) -> PyResult<()> {
    Table::check_shape(shape).map_err(raise)
}

#[pymethods]
impl PyTable {
    #[new]
    fn new(
        values: &Bound<PyAny>,
        names: Option<Vec<String>>,
        categorical: Vec<usize>,
        missing: f64,
    ) -> PyResult<Self> {
        let description = Description { names, categorical, missing };
        let shape = match values.cast::<PyTuple>() {
            Ok(parts) => Some(parts.get_item(0)?),
            Err(_) => values.getattr_opt(intern!(values.py(), "shape"))?,
        };
        if let Some(shape) = shape {
            let source = Source::Matrix(values.clone().unbind(), description);
            return Ok(PyTable { source, shape: shape.extract()? });
        }
        let convert = |column: &Bound<PyColumn>| {
            values.py().check_signals()?;
            column.get().read().map_err(raise)
        };
        let columns = values
            .extract::<Vec<Bound<PyColumn>>>()?
            .iter()
            .map(convert)
            .collect::<PyResult<_>>()?;
        let table = Table::from_unnamed_columns(columns).and_then(|table| description.apply(table));
        table.map(PyTable::from).map_err(raise)
    }

    /// Some columns of a pandas frame, unless they need the public way.
    #[staticmethod]
    fn of_pandas(
        frame: &Bound<PyAny>,
        positions: Vec<usize>,
        names: Option<Vec<String>>,
    ) -> Option<Self> {
        let table = crate::pandas::columns(frame, positions, 0)?;
        names.into_iter().try_fold(table, Table::with_names).ok().map(PyTable::from)
    }
}

/// A borrowed float matrix.
pub enum Matrix<'py> {
    Single(Bound<'py, PyArray2<f32>>),
    Double(Bound<'py, PyArray2<f64>>),
}

impl<'py> Matrix<'py> {
    pub fn borrow(array: &Bound<'py, PyAny>) -> Option<Self> {
        match array.cast::<PyArray2<f32>>() {
            Ok(single) => Some(Matrix::Single(single.clone())),
            Err(_) => array.cast().ok().cloned().map(Matrix::Double),
        }
    }

    /// `None` unless it is aligned and has no negative stride.
    pub fn view(&self) -> Option<Table<'_>> {
        match self {
            Matrix::Single(array) => view(array),
            Matrix::Double(array) => view(array),
        }
    }
}

/// Keeps a table's memory borrowed.
pub enum Loan<'a, 'py> {
    Dense(Option<Matrix<'py>>, &'a Description),
    Sparse(Compressed<'py>, &'a Description),
    Shared(&'a Table<'static>),
    Own(Table<'static>),
}

/// A table for the length of one call.
pub enum Lent<'a> {
    Viewed(Table<'a>),
    Shared(&'a Table<'a>),
}

impl<'a> Lent<'a> {
    pub fn table(&self) -> &Table<'a> {
        match self {
            Lent::Viewed(table) => table,
            Lent::Shared(table) => table,
        }
    }
}

impl PyTable {
    pub fn loan<'py>(&self, py: Python<'py>) -> PyResult<Loan<'_, 'py>> {
        Ok(match &self.source {
            Source::Matrix(parts, own) if parts.bind(py).is_instance_of::<PyTuple>() => {
                Loan::Sparse(parts.extract(py)?, own)
            }
            Source::Matrix(array, own) => Loan::Dense(Matrix::borrow(array.bind(py)), own),
            Source::Columns(table) => Loan::Shared(table),
        })
    }
}

impl Loan<'_, '_> {
    pub fn lend(&self) -> PyResult<Lent<'_>> {
        let changed = || DataError::new_err("the array's type or layout has changed");
        let (table, description) = match self {
            Loan::Dense(matrix, own) => {
                (matrix.as_ref().and_then(Matrix::view).ok_or_else(changed)?, own)
            }
            Loan::Sparse(matrix, own) => (matrix.view()?, own),
            Loan::Shared(table) => return Ok(Lent::Shared(table)),
            Loan::Own(table) => return Ok(Lent::Shared(table)),
        };
        description.apply(table).map(Lent::Viewed).map_err(raise)
    }
}

fn view<'a, T: Element + Number>(array: &'a Bound<PyArray2<T>>) -> Option<Table<'a>> {
    let shape = [array.shape()[0], array.shape()[1]];
    if shape.contains(&0) {
        return Table::strided::<T>(&[], shape, [0, 0]).ok();
    }
    let in_elements = |axis: usize| {
        let bytes =
            if shape[axis] == 1 { 0 } else { usize::try_from(array.strides()[axis]).ok()? };
        bytes.is_multiple_of(size_of::<T>()).then(|| bytes / size_of::<T>())
    };
    let (down, across) = (in_elements(0)?, in_elements(1)?);
    if !array.data().is_aligned() {
        return None;
    }
    let span = (shape[0] - 1) * down + (shape[1] - 1) * across + 1;
    // SAFETY: the pointer is aligned, and with these strides the span from the array's first
    // element to its last lies in one buffer, which the borrow keeps alive. Any bits are a valid
    // float, and the table only reads. As with NumPy's own calls, the caller must not write to or
    // resize the array from another thread meanwhile.
    let values = unsafe { std::slice::from_raw_parts(array.data(), span) };
    Table::strided(values, shape, [down, across]).ok()
}

/// A flat array of base margins, or one number for all.
#[derive(FromPyObject)]
pub enum PyBaseMargin<'py> {
    PerRow(PyReadonlyArray1<'py, f64>),
    Constant(f64),
}

impl PyBaseMargin<'_> {
    pub fn lend(&self) -> PyResult<BaseMargin<'_>> {
        Ok(match self {
            PyBaseMargin::PerRow(values) => BaseMargin::PerRow(values.as_slice()?),
            PyBaseMargin::Constant(value) => BaseMargin::Constant(*value),
        })
    }
}
