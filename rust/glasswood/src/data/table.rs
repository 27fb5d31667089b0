//! Rows by columns of features.

use bytemuck::Pod;
use foldhash::HashMap;

use super::batches::{Batches, Share};
use super::column::{Category, Column, Content, Number, Quantity};
use super::sparse::{Index, Sparse};
use super::{READ_ROWS, blocks};
use crate::error::{Result, ensure};

/// Fits number their rows in 32 bits.
const MAX_ROWS: u64 = 4_000_000_000;
/// Each costs a fit about 150 bytes, however few entries a sparse matrix has.
const MAX_COLUMNS: usize = 1 << 25;

/// Fills a buffer with the values from a given position on, at a given distance from each other.
type DenseReader<'a> = Box<dyn Fn(usize, usize, &mut [f64]) + Send + Sync + 'a>;

pub(super) enum Source<'a> {
    /// With the strides down and across, and whether it is float32.
    Dense(DenseReader<'a>, [usize; 2], bool),
    Columns(Vec<Column<'a>>),
    Sparse(Box<Sparse<'a>>),
    /// And whether the first is sparse.
    Batches(Batches<'a>, bool),
}

/// The rows that have weight.
#[derive(Clone, Copy)]
pub(super) struct Counted<'a> {
    weights: Option<&'a [f64]>,
    count: usize,
}

impl<'a> Counted<'a> {
    pub fn new(rows: usize, weights: Option<&'a [f64]>) -> Self {
        let count = weights.map_or(rows, |all| all.iter().filter(|weight| **weight > 0.0).count());
        Counted { weights, count }
    }

    pub fn has(self, row: usize) -> bool {
        self.weights.is_none_or(|weights| weights[row] > 0.0)
    }
}

/// Features to fit on or predict from. It borrows numbers, which are never copied or changed.
///
/// ```
/// use glasswood::{Column, Table};
///
/// let dense = Table::row_major(&[1.0f32, 2.0, 3.0, f32::NAN], 2)?;
/// let frame = Table::from_columns([
///     ("age", Column::numbers([31.0, 58.0])),
///     ("country", Column::strings([Some("Peru"), None])),
/// ])?;
/// assert_eq!((dense.rows(), frame.columns()), (2, 2));
/// # Ok::<(), glasswood::Error>(())
/// ```
pub struct Table<'a> {
    pub(super) source: Source<'a>,
    pub(super) share: Option<Share>,
    rows: usize,
    columns: usize,
    pub(super) names: Option<Vec<String>>,
    /// Numeric columns to treat as categories, in ascending order.
    declared_categorical: Vec<usize>,
    pub(super) missing: Option<f64>,
}

impl<'a> Table<'a> {
    pub(super) fn new(source: Source<'a>, rows: usize, columns: usize) -> Self {
        Table {
            source,
            share: None,
            rows,
            columns,
            names: None,
            declared_categorical: vec![],
            missing: None,
        }
    }

    /// Refuses a shape (rows, columns) that is past the limits, before any work is spent on it.
    #[doc(hidden)]
    pub fn check_shape([rows, columns]: [usize; 2]) -> Result<()> {
        ensure!(
            rows as u64 <= MAX_ROWS && columns <= MAX_COLUMNS,
            TooLarge,
            "the data has {rows} rows and {columns} columns; at most {MAX_ROWS} rows and \
             {MAX_COLUMNS} columns are supported"
        );
        Ok(())
    }

    /// A matrix stored row after row.
    pub fn row_major<T: Number>(values: &'a [T], columns: usize) -> Result<Self> {
        ensure!(
            columns > 0 && values.len().is_multiple_of(columns),
            Data,
            "{} values do not make rows of {columns} columns",
            values.len()
        );
        Self::strided(values, [values.len() / columns, columns], [columns, 1])
    }

    /// A matrix of `shape` (rows, columns) with cell (r, c) at `r * strides[0] + c * strides[1]`.
    pub fn strided<T: Number>(
        values: &'a [T],
        shape: [usize; 2],
        strides: [usize; 2],
    ) -> Result<Self> {
        let reach = |axis: usize| (shape[axis] - 1).saturating_mul(strides[axis]);
        ensure!(
            shape.contains(&0) || reach(0).saturating_add(reach(1)) < values.len(),
            Data,
            "shape {shape:?} with strides {strides:?} reaches past {} values",
            values.len()
        );
        let reader = move |start: usize, stride: usize, out: &mut [f64]| {
            let values = &values[start..];
            if stride == 1 {
                out.iter_mut().zip(values).for_each(|(slot, value)| *slot = value.to_f64());
            } else {
                for (at, slot) in out.iter_mut().enumerate() {
                    *slot = values[at * stride].to_f64();
                }
            }
        };
        Ok(Self::new(Source::Dense(Box::new(reader), strides, T::IS_SINGLE), shape[0], shape[1]))
    }

    /// A sparse matrix of `shape` (rows, columns), compressed by row: row `r` has the entries
    /// `starts[r]..starts[r + 1]` of `columns` and `values`.
    ///
    /// An absent entry is zero, so the table equals its dense form; see [`Self::with_missing`].
    /// Entries may come in any order, and those in one cell add up.
    ///
    /// ```
    /// let table = glasswood::Table::csr([2, 1000], &[0, 2, 3], &[7, 512, 7], &[1.0, 3.0, 2.0])?;
    /// assert_eq!(table.columns(), 1000);
    /// # Ok::<(), glasswood::Error>(())
    /// ```
    pub fn csr<I: Index, T: Number + Pod>(
        shape: [usize; 2],
        starts: &[I],
        columns: &'a [I],
        values: &'a [T],
    ) -> Result<Self> {
        Self::compressed(shape, || Sparse::new((shape, true), starts, columns, values))
    }

    /// [`Self::csr`], compressed by column.
    pub fn csc<I: Index, T: Number + Pod>(
        shape: [usize; 2],
        starts: &[I],
        rows: &'a [I],
        values: &'a [T],
    ) -> Result<Self> {
        Self::compressed(shape, || Sparse::new(([shape[1], shape[0]], false), starts, rows, values))
    }

    fn compressed(
        [rows, columns]: [usize; 2],
        read: impl FnOnce() -> Result<Sparse<'a>>,
    ) -> Result<Self> {
        Self::check_shape([rows, columns])?;
        Ok(Self::new(Source::Sparse(Box::new(read()?)), rows, columns))
    }

    /// Named columns of one length.
    pub fn from_columns(
        columns: impl IntoIterator<Item = (impl Into<String>, Column<'a>)>,
    ) -> Result<Self> {
        let (names, columns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        Self::from_unnamed_columns(columns)?.with_names(names)
    }

    /// Columns of one length, matched to a model by position.
    pub fn from_unnamed_columns(columns: Vec<Column<'a>>) -> Result<Self> {
        let (rows, count) = (columns.first().map_or(0, Column::len), columns.len());
        for (at, column) in columns.iter().enumerate() {
            let length = column.len();
            ensure!(length == rows, Data, "column {at} has {length} rows but column 0 has {rows}");
        }
        Ok(Self::new(Source::Columns(columns), rows, count))
    }

    /// Names the columns. A model fitted on named columns finds them by name from then on.
    pub fn with_names(
        mut self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self> {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        let (given, columns) = (names.len(), self.columns);
        ensure!(given == columns, Data, "got {given} feature names for {columns} columns");
        positions_by_name(&names)?;
        self.names = Some(names);
        Ok(self)
    }

    /// Makes a fit treat the numbers in these columns as categories.
    pub fn with_categorical(mut self, columns: impl IntoIterator<Item = usize>) -> Result<Self> {
        for column in columns {
            let count = self.columns;
            ensure!(column < count, Data, "there is no column {column}, only {count} columns");
            self.declared_categorical.push(column);
        }
        self.declared_categorical.sort_unstable();
        Ok(self)
    }

    /// Makes this number count as missing, besides NaN. A fitted model remembers it. With 0, that
    /// includes the absent entries of a sparse matrix.
    pub fn with_missing(mut self, marker: f64) -> Self {
        self.missing = Some(marker).filter(|marker| !marker.is_nan());
        if let (Source::Columns(columns), Some(marker)) =
            (&mut self.source, Category::from_number(marker))
        {
            for column in columns {
                let Content::Levels(levels) = &mut column.content else { continue };
                levels.iter_mut().for_each(|level| _ = level.take_if(|level| *level == marker));
            }
        }
        self
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    pub(crate) fn names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    pub(crate) fn missing(&self) -> Option<f64> {
        self.missing
    }

    pub(super) fn is_declared_categorical(&self, column: usize) -> bool {
        self.declared_categorical.binary_search(&column).is_ok()
    }

    pub(super) fn content(&self, column: usize) -> &Content {
        match &self.source {
            Source::Columns(columns) => &columns[column].content,
            _ => &Content::Ordered(Quantity::Number),
        }
    }

    /// Reads numbers, or positions in the column's levels, from row `start` on. `absent` stands for
    /// the entries that a sparse matrix does not store.
    pub(super) fn read(&self, column: usize, start: usize, absent: f64, out: &mut [f64]) {
        match &self.source {
            Source::Dense(reader, [down, across], _) => {
                reader(start * down + column * across, *down, out)
            }
            Source::Columns(columns) => (columns[column].reader)(start, out),
            Source::Sparse(matrix) => matrix.columns().read(column, start, absent, out),
            Source::Batches(..) => unreachable!("each batch is read by itself"),
        }
        if let Content::Ordered(Quantity::Number) = self.content(column) {
            self.blank_out(self.missing, column, out);
        }
    }

    /// Replaces `marker` with NaN in values read from a column.
    pub(super) fn blank_out(&self, marker: Option<f64>, column: usize, values: &mut [f64]) {
        let Some(marker) = marker else { return };
        let is_single = match &self.source {
            Source::Dense(.., is_single) => *is_single,
            Source::Columns(columns) => columns[column].is_single,
            Source::Sparse(matrix) => matrix.is_single(),
            Source::Batches(..) => false,
        };
        let marker = if is_single && (marker as f32).is_normal() {
            f64::from(marker as f32)
        } else {
            marker
        };
        values
            .iter_mut()
            .for_each(|value| *value = if *value == marker { f64::NAN } else { *value });
    }

    /// Whether it is one matrix of numbers, dense or sparse.
    pub(super) fn is_matrix(&self) -> bool {
        !matches!(self.source, Source::Columns(_))
    }

    pub(super) fn is_row_major(&self) -> bool {
        matches!(self.source, Source::Dense(_, [_, 1], _))
    }

    /// The cells that it stores.
    pub(crate) fn stored(&self) -> f64 {
        self.sparse().map_or(self.rows as f64 * self.columns as f64, |matrix| matrix.len() as f64)
    }

    pub(super) fn sparse(&self) -> Option<&Sparse<'a>> {
        if let Source::Sparse(matrix) = &self.source { Some(matrix) } else { None }
    }

    /// Reads all columns of one row of a dense matrix, or says that the table is none.
    pub(super) fn read_dense_row(&self, row: usize, out: &mut [f64]) -> bool {
        let Source::Dense(reader, [down, across], _) = &self.source else { return false };
        reader(row * down, *across, out);
        self.blank_out(self.missing, 0, out);
        true
    }

    /// Whether `accept` holds for any value that [`Self::read`] yields in these rows.
    pub(super) fn any(
        &self,
        column: usize,
        rows: Counted,
        mut accept: impl FnMut(f64) -> bool,
    ) -> bool {
        if let Some(columns) = self.sparse().map(Sparse::columns) {
            let mut accept = |value: f64| {
                let mut value = [value];
                self.blank_out(self.missing, column, &mut value);
                accept(value[0])
            };
            let entries = columns.span(column).zip(columns.places(column));
            let mut stored = entries.filter(|(_, row)| rows.has(**row as usize));
            let has_absent = stored.clone().count() < rows.count;
            return (has_absent && accept(0.0)) || stored.any(|(at, _)| accept(columns.value(at)));
        }
        let mut buffer = [0.0; READ_ROWS];
        blocks(0..self.rows, READ_ROWS).any(|block| {
            let values = &mut buffer[..block.len()];
            self.read(column, block.start, 0.0, values);
            block.zip(values).any(|(row, value)| rows.has(row) && accept(*value))
        })
    }

    pub(super) fn is_all_missing(&self, column: usize) -> bool {
        let all = Counted::new(self.rows, None);
        match self.content(column) {
            Content::Levels(levels) => !self.any(column, all, |at| level_at(levels, at).is_some()),
            _ => !self.any(column, all, |value| !value.is_nan()),
        }
    }
}

fn level_at(levels: &[Option<Category>], position: f64) -> Option<&Category> {
    if position >= 0.0 { levels.get(position as usize)?.as_ref() } else { None }
}

pub(crate) fn positions_by_name(names: &[String]) -> Result<HashMap<&str, usize>> {
    let mut positions = HashMap::default();
    for (at, name) in names.iter().enumerate() {
        let is_new = positions.insert(name.as_str(), at).is_none();
        ensure!(is_new, Data, "two columns are named {name:?}; rename one");
    }
    Ok(positions)
}
