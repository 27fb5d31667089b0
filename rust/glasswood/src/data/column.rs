//! One column of numbers or categories.

use std::sync::Arc;

use foldhash::HashMap;
use num_traits::AsPrimitive;
use serde::{Deserialize, Serialize};

use super::strings::Text;

/// A value that reads as an `f64`. `None` and NaN are missing.
pub trait Number: Copy + Send + Sync + 'static {
    /// Whether the type is float32, in which a marker for missing values arrives rounded.
    #[doc(hidden)]
    const IS_SINGLE: bool = false;

    /// The value, or NaN if it is missing.
    fn to_f64(self) -> f64;
}

macro_rules! primitive_numbers {
    ($($type:ty),+) => {$(
        impl Number for $type {
            const IS_SINGLE: bool = matches!(stringify!($type).as_bytes(), b"f32");

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.as_()
            }
        }
    )+};
}
primitive_numbers!(f32, f64, i8, i16, i32, i64, u8, u16, u32, u64);

impl Number for bool {
    fn to_f64(self) -> f64 {
        f64::from(self)
    }
}

impl<T: Number> Number for Option<T> {
    const IS_SINGLE: bool = T::IS_SINGLE;

    fn to_f64(self) -> f64 {
        self.map_or(f64::NAN, T::to_f64)
    }
}

/// What the values of an ordered column measure. All but plain numbers are held in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
    /// Integers, floats, decimals and booleans.
    Number,
    /// Days, as their midnight since 1970 in UTC.
    Date,
    /// Instants since 1970 in UTC. Those without a time zone count as UTC.
    Datetime,
    /// Lengths of time.
    Duration,
    /// Times of day, since midnight.
    Time,
}

/// One level of a categorical column.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Category {
    /// A whole number.
    Integer(i64),
    /// Any other number, in its shortest decimal form.
    Decimal {
        /// The digits.
        decimal: String,
    },
    /// A string.
    Text(String),
}

impl Category {
    pub(crate) fn from_number(value: f64) -> Option<Self> {
        if value.is_nan() {
            None
        } else if value as i64 as f64 == value {
            Some(Category::Integer(value as i64))
        } else {
            // So that 0.1 is one category, whichever float type it came in.
            let is_single = f64::from(value as f32) == value;
            let decimal = if is_single { (value as f32).to_string() } else { value.to_string() };
            Some(Category::Decimal { decimal })
        }
    }

    /// The number that it is or spells.
    pub(crate) fn to_number(&self) -> Option<f64> {
        match self {
            Category::Integer(value) => Some(*value as f64),
            Category::Decimal { decimal: text } | Category::Text(text) => match text.trim() {
                "True" => Some(1.0),
                "False" => Some(0.0),
                text => text.parse().ok(),
            },
        }
    }
}

impl From<&str> for Category {
    fn from(text: &str) -> Self {
        Category::Text(text.to_owned())
    }
}

impl From<String> for Category {
    fn from(text: String) -> Self {
        Category::Text(text)
    }
}

impl From<i64> for Category {
    fn from(value: i64) -> Self {
        Category::Integer(value)
    }
}

impl From<u64> for Category {
    fn from(value: u64) -> Self {
        i64::try_from(value)
            .map_or_else(|_| Category::Decimal { decimal: value.to_string() }, Category::Integer)
    }
}

impl std::fmt::Display for Category {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Category::Integer(value) => value.fmt(formatter),
            Category::Decimal { decimal: text } | Category::Text(text) => text.fmt(formatter),
        }
    }
}

/// Fills a buffer with the values from a given row on. Missing values are NaN.
pub(super) type Reader<'a> = Box<dyn Fn(usize, &mut [f64]) + Send + Sync + 'a>;

pub(super) enum Content {
    Ordered(Quantity),
    /// The reader gives positions in this list, which may hold repeats, nulls and unused levels.
    Levels(Vec<Option<Category>>),
    /// The reader tells only which rows are missing.
    #[cfg_attr(not(feature = "arrow"), allow(dead_code))]
    Text(Arc<Text>),
}

/// A column of a [`Table`](crate::Table).
pub struct Column<'a> {
    pub(super) rows: usize,
    pub(super) content: Content,
    pub(super) is_single: bool,
    pub(super) reader: Reader<'a>,
}

impl<'a> Column<'a> {
    /// Numbers, borrowed or owned. They are read in place.
    ///
    /// ```
    /// let ages = [Some(31), None, Some(58)];
    /// assert_eq!(glasswood::Column::numbers(&ages).len(), 3);
    /// ```
    pub fn numbers<T: Number>(values: impl AsRef<[T]> + Send + Sync + 'a) -> Self {
        Column {
            rows: values.as_ref().len(),
            content: Content::Ordered(Quantity::Number),
            is_single: T::IS_SINGLE,
            reader: Box::new(move |start, out| {
                for (slot, value) in out.iter_mut().zip(&values.as_ref()[start..]) {
                    *slot = value.to_f64();
                }
            }),
        }
    }

    /// Categories given as `&str` or `Option<&str>`, which is what a Polars string column yields.
    ///
    /// ```
    /// assert_eq!(glasswood::Column::strings([Some("Peru"), None, Some("Fiji")]).len(), 3);
    /// ```
    pub fn strings<'s>(values: impl IntoIterator<Item = impl Into<Option<&'s str>>>) -> Self {
        let mut levels = vec![None];
        let mut positions = HashMap::default();
        let position_of = |value: Option<&'s str>| match value {
            None => 0,
            Some(text) => *positions.entry(text).or_insert_with(|| {
                levels.push(Some(Category::Text(text.to_owned())));
                (levels.len() - 1) as u32
            }),
        };
        let codes: Vec<u32> = values.into_iter().map(Into::into).map(position_of).collect();
        Column { content: Content::Levels(levels), ..Self::numbers(codes) }
    }

    /// Categories given as positions in `levels`. Any other position, such as −1, is missing.
    ///
    /// ```
    /// assert_eq!(glasswood::Column::categories([1, -1, 0], ["Fiji", "Peru"]).len(), 3);
    /// ```
    pub fn categories<T: Number>(
        positions: impl AsRef<[T]> + Send + Sync + 'a,
        levels: impl IntoIterator<Item = impl Into<Category>>,
    ) -> Self {
        let levels = levels.into_iter().map(|level| Some(level.into())).collect();
        Column { content: Content::Levels(levels), ..Self::numbers(positions) }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }
}
