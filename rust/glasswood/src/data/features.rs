//! A table read through a model's schema: columns by name, categories by value.

use foldhash::HashMap;

use super::UNKNOWN;
use super::column::{Category, Content, Quantity};
use super::schema::{Convention, FeatureKind, Schema};
use super::sparse::Sparse;
use super::strings::{Key, Lexicon, Text};
use super::table::{Table, positions_by_name};
use super::times::DAY;
use crate::error::{Error, Result, ensure, suggestion};

/// How a column's values become the feature's.
#[derive(Clone)]
enum Conversion<'a> {
    Unchanged,
    Number,
    /// Each instant becomes its day in UTC.
    Day,
    /// Each of these strings is a category.
    Named(&'a Text, &'a Lexicon),
    /// Each of these strings spells a number.
    Parse(&'a Text),
    /// The feature's code for each of the column's levels.
    Recode(Vec<f64>),
    /// Each value is a category, to be found among these.
    LookUp(&'a [Category], Quantity),
    /// The same, for categories that are text: their codes by the number that they spell.
    Spelt(HashMap<Category, f64>),
    /// Each number is cut to a code, or to this count if it is out of range.
    Truncate(f64),
    Constant(f64),
}

/// Yields every feature as floats: ordered values as they are, categories as their position in the
/// schema, and missing values and unseen categories as NaN.
pub(crate) struct Features<'a> {
    table: &'a Table<'a>,
    schema: &'a Schema,
    /// Each feature's column. Empty if all are the numbers of a matrix, in its order, which spares a
    /// single row most of this work.
    sources: Vec<(usize, Conversion<'a>)>,
    /// Each column's feature, if the table is sparse and the two differ.
    targets: Vec<Option<u32>>,
}

impl<'a> Features<'a> {
    pub fn new(table: &'a Table<'a>, schema: &'a Schema) -> Result<Self> {
        ensure!(!table.is_batched(), Data, "batches are for fitting; score them one by one");
        let is_number = |kind: &FeatureKind| {
            matches!(kind, FeatureKind::Ordered(Quantity::Number) | FeatureKind::Empty)
        };
        let mut features = Features { table, schema, sources: Vec::new(), targets: Vec::new() };
        let is_in_order = table.columns() == schema.kinds.len()
            && table.names().is_none_or(|names| Some(names) == schema.names());
        if table.is_matrix() && is_in_order && schema.kinds.iter().all(is_number) {
            return Ok(features);
        }
        let source = |(feature, column)| Ok((column, conversion(table, column, schema, feature)?));
        let sources = find_columns(table, schema)?.into_iter().enumerate().map(source);
        features.sources = sources.collect::<Result<_>>()?;
        if features.is_sparse() && !is_in_order {
            features.targets = vec![None; table.columns()];
            for (feature, (column, _)) in (0..).zip(&features.sources) {
                features.targets[*column] = Some(feature);
            }
        }
        Ok(features)
    }

    /// The same for any table, whose values are then read within [`Self::each_batch`].
    pub fn batched(table: &'a Table<'a>, schema: &'a Schema) -> Result<Self> {
        if table.is_batched() {
            return Ok(Features { table, schema, sources: Vec::new(), targets: Vec::new() });
        }
        Self::new(table, schema)
    }

    /// Visits each batch, with its first row.
    pub fn each_batch(
        &self,
        mut visit: impl FnMut(usize, &Features) -> Result<()> + Send,
    ) -> Result<()> {
        if !self.table.is_batched() {
            return visit(0, self);
        }
        self.table.visit_batches(|first, batch| {
            visit(first, &Features::new(batch, self.schema)?).map(|()| true)
        })
    }

    pub fn table(&self) -> &Table<'a> {
        self.table
    }

    pub fn rows(&self) -> usize {
        self.table.rows()
    }

    pub fn schema(&self) -> &Schema {
        self.schema
    }

    fn source(&self, feature: usize) -> (usize, &Conversion<'a>) {
        match (self.sources.get(feature), &self.schema.kinds[feature]) {
            (Some((column, conversion)), _) => (*column, conversion),
            (None, FeatureKind::Empty) => (feature, &Conversion::Constant(f64::NAN)),
            (None, _) => (feature, &Conversion::Number),
        }
    }

    /// Fills `out` with a feature's values from row `start` on.
    pub fn read(&self, feature: usize, start: usize, out: &mut [f64]) {
        let (column, conversion) = self.source(feature);
        match *conversion {
            Conversion::Named(text, lexicon) => {
                text.read(start, out, |chunk, row, out| chunk.look_up(row, lexicon, out))
            }
            Conversion::Parse(text) => text.map(start, out, |key| parsed(&key.to_category())),
            _ => {
                self.table.read(column, start, self.absent(), out);
                self.convert(column, conversion, out);
            }
        }
    }

    pub fn is_sparse(&self) -> bool {
        self.table.sparse().is_some()
    }

    /// Whether each row's values lie side by side, as the features that they are.
    pub fn are_in_rows(&self) -> bool {
        self.sources.is_empty() && self.table.is_row_major()
    }

    fn absent(&self) -> f64 {
        if self.schema.convention == Convention::Xgboost { f64::NAN } else { 0.0 }
    }

    /// A feature's value in the rows for which a sparse table stores none.
    pub fn implied(&self, feature: usize) -> f64 {
        self.value_of(feature, self.absent())
    }

    /// A feature's value where a sparse table stores this number.
    #[inline]
    pub fn value_of(&self, feature: usize, stored: f64) -> f64 {
        let has_marker = self.table.missing().or(self.schema.missing).is_some();
        if self.sources.is_empty() && !has_marker && self.schema.convention == Convention::Glasswood
        {
            return stored;
        }
        let mut value = [stored];
        self.convert_stored(feature, &mut value);
        value[0]
    }

    /// The rows for which a sparse table stores a feature, with their values in `values`.
    pub fn stored_in_column(&self, feature: usize, values: &mut Vec<f64>) -> Option<&[u32]> {
        let (columns, column) = (self.table.sparse()?.columns(), self.source(feature).0);
        values.clear();
        values.extend(columns.span(column).map(|entry| columns.value(entry)));
        self.convert_stored(feature, values);
        Some(columns.places(column))
    }

    pub fn count_stored(&self, feature: usize) -> usize {
        let in_column = |matrix: &Sparse| matrix.columns().span(self.source(feature).0).len();
        self.table.sparse().map_or(self.rows(), in_column)
    }

    /// Visits the features that a sparse table stores for a row, with numbers for [`Self::value_of`].
    #[inline(always)]
    pub fn visit_stored(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        let Some(rows) = self.table.sparse().map(Sparse::rows) else { return };
        for (entry, &column) in rows.span(row).zip(rows.places(row)) {
            if let Some(feature) = *self.targets.get(column as usize).unwrap_or(&Some(column)) {
                visit(feature as usize, rows.value(entry));
            }
        }
    }

    fn convert_stored(&self, feature: usize, values: &mut [f64]) {
        let (column, conversion) = self.source(feature);
        self.table.blank_out(self.table.missing(), column, values);
        self.convert(column, conversion, values);
    }

    fn convert(&self, column: usize, conversion: &Conversion, out: &mut [f64]) {
        match conversion {
            Conversion::Unchanged | Conversion::Named(..) | Conversion::Parse(_) => {}
            Conversion::Day => out.iter_mut().for_each(|time| *time = (*time / DAY).floor() * DAY),
            Conversion::Number => self.convert_numbers(column, out),
            Conversion::Constant(value) => out.fill(*value),
            Conversion::Truncate(count) => self.truncate(*count, column, out),
            Conversion::Recode(codes) => {
                for value in out {
                    let position = if *value >= 0.0 { *value as u32 } else { u32::MAX };
                    *value = codes.get(position as usize).copied().unwrap_or(f64::NAN);
                }
            }
            Conversion::Spelt(codes) => {
                for value in out {
                    *value = spelt_code(codes, Category::from_number(*value).as_ref());
                }
            }
            Conversion::LookUp(categories, quantity) => {
                for value in out {
                    *value = code_of(categories, quantity.category(*value).as_ref());
                }
            }
        }
    }

    /// Fills `out` with all features of one row. Those that are never read may hold anything.
    pub fn read_row(&self, row: usize, out: &mut [f64]) {
        if self.sources.is_empty() && !out.is_empty() && self.table.read_dense_row(row, out) {
            return self.convert_numbers(0, out);
        }
        out.chunks_mut(1).enumerate().for_each(|(feature, value)| self.read(feature, row, value));
    }

    /// Gives a feature the same value in every row.
    pub fn fix(&mut self, feature: usize, value: f64) {
        if self.sources.is_empty() {
            let sources = (0..self.schema.kinds.len()).map(|at| (at, self.source(at).1.clone()));
            self.sources = sources.collect();
        }
        let mut value = [value];
        let column = self.sources[feature].0;
        match self.schema.kinds[feature] {
            FeatureKind::Ordered(Quantity::Number) => self.convert_numbers(column, &mut value),
            FeatureKind::Truncated(count) => self.truncate(count.into(), column, &mut value),
            _ => {}
        }
        self.sources[feature].1 = Conversion::Constant(value[0]);
    }

    fn truncate(&self, count: f64, column: usize, values: &mut [f64]) {
        // LightGBM's marker, zero, is not missing in a categorical feature.
        let lowest = if self.schema.convention == Convention::Lightgbm {
            self.follow_convention(values);
            (-1f64).next_up()
        } else {
            self.convert_numbers(column, values);
            0.0
        };
        for value in values.iter_mut().filter(|value| !value.is_nan()) {
            *value = if (lowest..count).contains(value) { value.trunc().abs() } else { count };
        }
    }

    fn convert_numbers(&self, column: usize, values: &mut [f64]) {
        self.follow_convention(values);
        self.table.blank_out(self.schema.missing, column, values);
    }

    fn follow_convention(&self, values: &mut [f64]) {
        if let own @ (Convention::Xgboost | Convention::Lightgbm) = self.schema.convention {
            values.iter_mut().for_each(|value| *value = own.read(*value));
        }
    }
}

fn code_of(categories: &[Category], category: Option<&Category>) -> f64 {
    category.map_or(f64::NAN, |category| {
        categories.binary_search(category).map_or(UNKNOWN, |at| at as f64)
    })
}

fn parsed(category: &Category) -> f64 {
    category.to_number().unwrap_or(UNKNOWN)
}

fn spelt_code(codes: &HashMap<Category, f64>, number: Option<&Category>) -> f64 {
    number.map_or(f64::NAN, |number| codes.get(number).copied().unwrap_or(UNKNOWN))
}

fn codes_by_number(categories: &[Category]) -> HashMap<Category, f64> {
    let number = |(code, text): (usize, &Category)| {
        Some((Category::from_number(text.to_number()?)?, code as f64))
    };
    categories.iter().enumerate().filter_map(number).collect()
}

/// The column of each feature: by name where both sides have names, else by position.
pub(super) fn find_columns(table: &Table, schema: &Schema) -> Result<Vec<usize>> {
    let (given, expected) = (table.columns(), schema.kinds.len());
    match (table.names(), schema.names()) {
        (Some(columns), Some(features)) if columns != features => {
            let respelt = schema
                .reads_spaces_as_underscores()
                .then(|| Vec::from_iter(columns.iter().map(|name| name.replace(' ', "_"))));
            let positions = positions_by_name(respelt.as_deref().unwrap_or(columns))?;
            let find = |name: &String| {
                positions.get(name.as_str()).copied().ok_or_else(|| {
                    let unclaimed = columns.iter().filter(|column| !features.contains(column));
                    let hint = suggestion(name, unclaimed.take(1000).map(String::as_str));
                    Error::Schema(format!("the model needs column {name:?}, which is absent{hint}"))
                })
            };
            features.iter().map(find).collect()
        }
        _ => {
            ensure!(
                given == expected,
                Schema,
                "X has {given} features, but the model is expecting {expected} features as input"
            );
            Ok((0..expected).collect())
        }
    }
}

fn conversion<'a>(
    table: &'a Table,
    column: usize,
    schema: &'a Schema,
    feature: usize,
) -> Result<Conversion<'a>> {
    use {Content::Levels, FeatureKind::*, Quantity::*};
    let (kind, content) = (&schema.kinds[feature], table.content(column));
    Ok(match (kind, content) {
        (Empty, _) => Conversion::Constant(f64::NAN),
        (Ordered(Number), Content::Ordered(Number)) => Conversion::Number,
        (Ordered(Date), Content::Ordered(Datetime)) => Conversion::Day,
        (Ordered(Date | Datetime), Content::Ordered(Date | Datetime))
        | (Ordered(Duration), Content::Ordered(Duration))
        | (Ordered(Time), Content::Ordered(Time)) => Conversion::Unchanged,
        (Truncated(count), Content::Ordered(Number)) => Conversion::Truncate(f64::from(*count)),
        (Coded(categories), Content::Ordered(quantity))
            if (*quantity == Number) != (describe_categories(categories.iter()) == STRINGS) =>
        {
            let is_day = |category: &Category| !category.to_string().contains(':');
            let has_days = *quantity == Datetime && categories.iter().all(is_day);
            Conversion::LookUp(categories, if has_days { Date } else { *quantity })
        }
        (Categorical(categories) | Coded(categories), Levels(levels))
            if describe_categories(levels.iter().flatten())
                == describe_categories(categories.iter()) =>
        {
            let code = |level: &Option<Category>| match level {
                Some(Category::Text(text)) => schema.lexicon(feature).code(Key::of(text)),
                _ => code_of(categories, level.as_ref()),
            };
            Conversion::Recode(levels.iter().map(code).collect())
        }
        (Categorical(categories) | Coded(categories), Content::Text(text))
            if describe_categories(categories.iter()) == STRINGS =>
        {
            Conversion::Named(text, schema.lexicon(feature))
        }
        (Ordered(Number), Levels(levels)) if schema.convention.is_ebm() => Conversion::Recode(
            levels.iter().map(|level| level.as_ref().map_or(f64::NAN, parsed)).collect(),
        ),
        (Ordered(Number), Content::Text(text)) if schema.convention.is_ebm() => {
            Conversion::Parse(text)
        }
        (Categorical(categories), Content::Ordered(Number) | Levels(_))
            if schema.convention == Convention::Interpret
                && categories.iter().any(|category| category.to_number().is_some()) =>
        {
            let codes = codes_by_number(categories);
            match content {
                Levels(levels) => Conversion::Recode(
                    levels.iter().map(|level| spelt_code(&codes, level.as_ref())).collect(),
                ),
                _ => Conversion::Spelt(codes),
            }
        }
        // Readers guess the type of a column of nulls, so it tells nothing.
        _ if table.is_all_missing(column) => Conversion::Constant(f64::NAN),
        _ => {
            let given = match content {
                Content::Ordered(quantity) => describe(*quantity),
                Levels(levels) => describe_categories(levels.iter().flatten()),
                Content::Text(_) => STRINGS,
            };
            let trained = match kind {
                Ordered(quantity) => describe(*quantity),
                Truncated(_) => "codes as numbers (the file does not name the categories)",
                _ => describe_categories(kind.categories().into_iter().flatten()),
            };
            return Err(Error::Schema(format!(
                "{} holds {given}, but held {trained} in training; give it the same type",
                schema.label(feature)
            )));
        }
    })
}

fn describe(quantity: Quantity) -> &'static str {
    match quantity {
        Quantity::Number => "numbers",
        Quantity::Date => "dates",
        Quantity::Datetime => "datetimes",
        Quantity::Duration => "durations",
        Quantity::Time => "times of day",
    }
}

const STRINGS: &str = "string categories";

/// Strings never equal numbers, so a change from one to the other would make every row unseen.
fn describe_categories<'a>(mut categories: impl Iterator<Item = &'a Category>) -> &'static str {
    if categories.any(|category| matches!(category, Category::Text(_))) {
        STRINGS
    } else {
        "numeric categories"
    }
}
