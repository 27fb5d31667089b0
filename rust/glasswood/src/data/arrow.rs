//! Columns that read Arrow arrays in place.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType};
use arrow_schema::{DataType, TimeUnit};

use super::column::{Category, Column, Content, Number, Quantity, Reader};
use crate::error::{Error, Result, ensure};

impl Column<'static> {
    /// The chunks of one Arrow column, typed by `data_type`. `name` is for error messages.
    ///
    /// Strings and dictionaries are categories; numbers, decimals, booleans and times are ordered.
    pub fn from_arrow(name: &str, data_type: &DataType, chunks: &[ArrayRef]) -> Result<Self> {
        ensure!(
            chunks.iter().all(|chunk| chunk.data_type() == data_type),
            Data,
            "column {name:?} has a chunk that is not of its type, {data_type}"
        );
        let unsupported = || {
            Error::Data(format!(
                "column {name:?} has type {data_type}, which is not a number, time or category; \
                 drop it or derive features from it"
            ))
        };
        match data_type {
            DataType::Dictionary(..) => dictionary(chunks).ok_or_else(unsupported),
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
                Ok(Column::strings(chunks.iter().filter_map(strings).flatten()))
            }
            _ => {
                let (quantity, _) =
                    ordered(&arrow_array::new_empty_array(data_type)).ok_or_else(unsupported)?;
                let parts =
                    chunks.iter().filter_map(|chunk| Some((chunk.len(), ordered(chunk)?.1)));
                let column = concatenate(Content::Ordered(quantity), parts.collect());
                Ok(Column { is_single: *data_type == DataType::Float32, ..column })
            }
        }
    }
}

fn strings(array: &ArrayRef) -> Option<Box<dyn Iterator<Item = Option<&str>> + '_>> {
    Some(match array.data_type() {
        DataType::Utf8 => Box::new(array.as_string::<i32>().iter()),
        DataType::LargeUtf8 => Box::new(array.as_string::<i64>().iter()),
        DataType::Utf8View => Box::new(array.as_string_view().iter()),
        _ => return None,
    })
}

fn dictionary(chunks: &[ArrayRef]) -> Option<Column<'static>> {
    let (mut levels, mut parts) = (Vec::new(), Vec::new());
    let mut previous: Option<(&ArrayRef, f64)> = None;
    for chunk in chunks {
        let chunk = chunk.as_any_dictionary();
        // Chunks often share one dictionary, which may be large.
        let first = match previous {
            Some((values, first)) if values.to_data().ptr_eq(&chunk.values().to_data()) => first,
            _ => {
                let first = levels.len() as f64;
                levels.extend(categories(chunk.values())?);
                first
            }
        };
        previous = Some((chunk.values(), first));
        let (_, keys) = ordered(chunk.keys())?;
        let reader: Reader = Box::new(move |start, out| {
            keys(start, out);
            out.iter_mut().for_each(|position| *position += first);
        });
        parts.push((chunk.len(), reader));
    }
    Some(concatenate(Content::Levels(levels), parts))
}

fn categories(values: &ArrayRef) -> Option<Vec<Option<Category>>> {
    if let Some(texts) = strings(values) {
        return Some(texts.map(|text| Some(Category::Text(text?.to_owned()))).collect());
    }
    // Identifiers past 2⁵³ must not pass through a float.
    if let Some(integers) = values.as_primitive_opt::<Int64Type>() {
        return Some(integers.iter().map(|value| value.map(Category::Integer)).collect());
    }
    if let Some(integers) = values.as_primitive_opt::<UInt64Type>() {
        return Some(integers.iter().map(|value| value.map(Category::from)).collect());
    }
    let mut numbers = vec![0.0; values.len()];
    ordered(values)?.1(0, &mut numbers);
    Some(numbers.into_iter().map(Category::from_number).collect())
}

/// What an array of ordered values measures, and how to read it.
fn ordered(array: &dyn Array) -> Option<(Quantity, Reader<'static>)> {
    use DataType as Type;
    use Quantity::{Date, Datetime, Duration, Time};
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    const MILLI: i64 = 1_000;
    const MICRO: i64 = 1_000_000;
    const NANO: i64 = 1_000_000_000;
    Some(match *array.data_type() {
        Type::Float16 => (Quantity::Number, primitive::<Float16Type>(array, f64::from)),
        Type::Float32 => number::<Float32Type>(array),
        Type::Float64 => number::<Float64Type>(array),
        Type::Int8 => number::<Int8Type>(array),
        Type::Int16 => number::<Int16Type>(array),
        Type::Int32 => number::<Int32Type>(array),
        Type::Int64 => number::<Int64Type>(array),
        Type::UInt8 => number::<UInt8Type>(array),
        Type::UInt16 => number::<UInt16Type>(array),
        Type::UInt32 => number::<UInt32Type>(array),
        Type::UInt64 => number::<UInt64Type>(array),
        Type::Decimal32(_, scale) => decimal::<Decimal32Type>(array, scale),
        Type::Decimal64(_, scale) => decimal::<Decimal64Type>(array, scale),
        Type::Decimal128(_, scale) => decimal::<Decimal128Type>(array, scale),
        Type::Boolean => (Quantity::Number, boolean(array)),
        Type::Null => (Quantity::Number, Box::new(|_, out| out.fill(f64::NAN))),
        Type::Date32 => (Date, primitive::<Date32Type>(array, |days| f64::from(days) * 86_400.0)),
        Type::Date64 => (Date, seconds::<Date64Type, MILLI>(array)),
        Type::Timestamp(Second, _) => (Datetime, seconds::<TimestampSecondType, 1>(array)),
        Type::Timestamp(Millisecond, _) => {
            (Datetime, seconds::<TimestampMillisecondType, MILLI>(array))
        }
        Type::Timestamp(Microsecond, _) => {
            (Datetime, seconds::<TimestampMicrosecondType, MICRO>(array))
        }
        Type::Timestamp(Nanosecond, _) => {
            (Datetime, seconds::<TimestampNanosecondType, NANO>(array))
        }
        Type::Duration(Second) => (Duration, seconds::<DurationSecondType, 1>(array)),
        Type::Duration(Millisecond) => (Duration, seconds::<DurationMillisecondType, MILLI>(array)),
        Type::Duration(Microsecond) => (Duration, seconds::<DurationMicrosecondType, MICRO>(array)),
        Type::Duration(Nanosecond) => (Duration, seconds::<DurationNanosecondType, NANO>(array)),
        Type::Time32(Second) => (Time, seconds::<Time32SecondType, 1>(array)),
        Type::Time32(Millisecond) => (Time, seconds::<Time32MillisecondType, MILLI>(array)),
        Type::Time64(Microsecond) => (Time, seconds::<Time64MicrosecondType, MICRO>(array)),
        Type::Time64(Nanosecond) => (Time, seconds::<Time64NanosecondType, NANO>(array)),
        _ => return None,
    })
}

fn number<T: ArrowPrimitiveType<Native: Number>>(array: &dyn Array) -> (Quantity, Reader<'static>) {
    (Quantity::Number, primitive::<T>(array, Number::to_f64))
}

fn decimal<T: ArrowPrimitiveType<Native: Into<i128>>>(
    array: &dyn Array,
    scale: i8,
) -> (Quantity, Reader<'static>) {
    let divisor = 10f64.powi(scale.into());
    (Quantity::Number, primitive::<T>(array, move |value| value.into() as f64 / divisor))
}

/// Whole seconds and the fraction convert apart, so one instant gives one float in any unit.
fn seconds<T: ArrowPrimitiveType<Native: Into<i64>>, const PER_SECOND: i64>(
    array: &dyn Array,
) -> Reader<'static> {
    primitive::<T>(array, |ticks| {
        let ticks: i64 = ticks.into();
        (ticks / PER_SECOND) as f64 + (ticks % PER_SECOND) as f64 / PER_SECOND as f64
    })
}

fn primitive<T: ArrowPrimitiveType>(
    array: &dyn Array,
    convert: impl Fn(T::Native) -> f64 + Send + Sync + 'static,
) -> Reader<'static> {
    let array = array.as_primitive::<T>().clone();
    Box::new(move |start, out| {
        for (slot, &value) in out.iter_mut().zip(&array.values()[start..]) {
            *slot = convert(value);
        }
        let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else { return };
        let validity = nulls.inner().slice(start, out.len());
        for (word, slots) in validity.bit_chunks().iter_padded().zip(out.chunks_mut(64)) {
            let mut missing = !word & (u64::MAX >> (64 - slots.len()));
            while missing != 0 {
                slots[missing.trailing_zeros() as usize] = f64::NAN;
                missing &= missing - 1;
            }
        }
    })
}

fn boolean(array: &dyn Array) -> Reader<'static> {
    let array = array.as_boolean().clone();
    Box::new(move |start, out| {
        for (row, slot) in (start..).zip(out) {
            *slot = array.is_valid(row).then(|| array.value(row)).to_f64();
        }
    })
}

/// Chunks, each with its length, as one column.
fn concatenate(content: Content, parts: Vec<(usize, Reader<'static>)>) -> Column<'static> {
    let mut starts = vec![0];
    for (at, (rows, _)) in parts.iter().enumerate() {
        starts.push(starts[at] + rows);
    }
    let rows = starts[parts.len()];
    let reader = move |mut row: usize, mut out: &mut [f64]| {
        while !out.is_empty() {
            let part = starts.partition_point(|&start| start <= row) - 1;
            let (head, tail) = out.split_at_mut(out.len().min(starts[part + 1] - row));
            parts[part].1(row - starts[part], head);
            (row, out) = (row + head.len(), tail);
        }
    };
    Column { rows, content, is_single: false, reader: Box::new(reader) }
}
