//! Rows by columns of features.

use foldhash::HashMap;

use super::column::{Category, Column, Content, Number, Quantity};
use super::{READ_ROWS, blocks};
use crate::error::{Result, ensure};

/// Fills a buffer with the values from a given position on, at a given distance from each other.
type DenseReader<'a> = Box<dyn Fn(usize, usize, &mut [f64]) + Send + Sync + 'a>;

enum Source<'a> {
    /// With the strides down and across, and whether it is float32.
    Dense(DenseReader<'a>, [usize; 2], bool),
    Columns(Vec<Column<'a>>),
}

/// Features to fit on or predict from. It borrows its data, which is never copied or changed.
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
    source: Source<'a>,
    rows: usize,
    columns: usize,
    names: Option<Vec<String>>,
    /// Numeric columns to treat as categories, in ascending order.
    declared_categorical: Vec<usize>,
    missing: Option<f64>,
}

impl<'a> Table<'a> {
    fn new(source: Source<'a>, rows: usize, columns: usize) -> Self {
        Table { source, rows, columns, names: None, declared_categorical: vec![], missing: None }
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

    /// Makes this number count as missing, besides NaN. A fitted model remembers it.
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

    pub(super) fn missing(&self) -> Option<f64> {
        self.missing
    }

    pub(super) fn is_declared_categorical(&self, column: usize) -> bool {
        self.declared_categorical.binary_search(&column).is_ok()
    }

    pub(super) fn content(&self, column: usize) -> &Content {
        match &self.source {
            Source::Dense(..) => &Content::Ordered(Quantity::Number),
            Source::Columns(columns) => &columns[column].content,
        }
    }

    /// Reads numbers, or positions in the column's levels, from row `start` on.
    pub(super) fn read(&self, column: usize, start: usize, out: &mut [f64]) {
        match &self.source {
            Source::Dense(reader, [down, across], _) => {
                reader(start * down + column * across, *down, out)
            }
            Source::Columns(columns) => (columns[column].reader)(start, out),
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

    pub(super) fn is_dense(&self) -> bool {
        matches!(self.source, Source::Dense(..))
    }

    /// Reads all columns of one row.
    pub(super) fn read_row(&self, row: usize, out: &mut [f64]) {
        if let Source::Dense(reader, [down, across], _) = &self.source {
            reader(row * down, *across, out);
            return self.blank_out(self.missing, 0, out);
        }
        out.chunks_mut(1).enumerate().for_each(|(column, value)| self.read(column, row, value));
    }

    /// Whether `accept` holds for any row, given with what [`Self::read`] yields for it.
    pub(super) fn any(&self, column: usize, mut accept: impl FnMut(usize, f64) -> bool) -> bool {
        let mut buffer = [0.0; READ_ROWS];
        blocks(0..self.rows, READ_ROWS).any(|rows| {
            let values = &mut buffer[..rows.len()];
            self.read(column, rows.start, values);
            rows.zip(values).any(|(row, value)| accept(row, *value))
        })
    }

    pub(super) fn is_all_missing(&self, column: usize) -> bool {
        match self.content(column) {
            Content::Ordered(_) => !self.any(column, |_, value| !value.is_nan()),
            Content::Levels(levels) => !self.any(column, |_, at| level_at(levels, at).is_some()),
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
