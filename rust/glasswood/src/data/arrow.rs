//! Columns that read Arrow arrays in place.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, DictionaryArray, GenericStringArray, OffsetSizeTrait,
    StringViewArray, downcast_dictionary_array, new_empty_array,
};
use arrow_schema::{DataType, TimeUnit};

use super::chunks::Chunks;
use super::column::{Category, Column, Content, Number, Quantity, Reader};
use super::strings::{Key, SHORT, Strings, Text};
use super::times::{DAY, seconds_of};
use crate::error::{Error, Result, ensure};

/// With fewer, looking up each row's string is quicker than looking up a dictionary's.
const MIN_ROWS_PER_LEVEL: usize = 16;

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
            DataType::Dictionary(_, values) if values.is_string() && has_few_repeats(chunks) => {
                Ok(text(chunks))
            }
            DataType::Dictionary(..) => dictionary(chunks).ok_or_else(unsupported),
            _ if data_type.is_string() => Ok(text(chunks)),
            _ => {
                let any = chunks.first().cloned().unwrap_or_else(|| new_empty_array(data_type));
                let (quantity, _) = ordered(&any).ok_or_else(unsupported)?;
                let parts =
                    chunks.iter().filter_map(|chunk| Some((chunk.len(), ordered(chunk)?.1)));
                let column = concatenate(Content::Ordered(quantity), parts.collect());
                Ok(Column { is_single: *data_type == DataType::Float32, ..column })
            }
        }
    }
}

fn text(chunks: &[ArrayRef]) -> Column<'static> {
    let chunks = chunks.iter().filter_map(|chunk| Some((chunk.len(), strings(chunk)?)));
    let text = Arc::new(Text::from_iter(chunks));
    let (rows, content) = (text.rows(), Content::Text(text.clone()));
    let reader = Box::new(move |start, out: &mut [f64]| text.map(start, out, |_| 0.0));
    Column { rows, content, is_single: false, reader }
}

fn strings(array: &dyn Array) -> Option<Box<dyn Strings>> {
    Some(downcast_dictionary_array! {
        array => Box::new((array.clone(), strings(array.values())?)),
        DataType::Utf8 => Box::new(array.as_string::<i32>().clone()),
        DataType::LargeUtf8 => Box::new(array.as_string::<i64>().clone()),
        DataType::Utf8View => Box::new(array.as_string_view().clone()),
        _ => return None,
    })
}

impl Strings for StringViewArray {
    #[inline(always)]
    fn key(&self, row: usize) -> Option<Key<'_>> {
        let view = self.is_valid(row).then(|| self.views()[row])?;
        let is_short = view as u32 as usize <= SHORT;
        Some(if is_short { Key::of_view(view) } else { Key::Long(self.value(row).as_bytes()) })
    }
}

impl<Offset: OffsetSizeTrait> Strings for GenericStringArray<Offset> {
    #[inline(always)]
    fn key(&self, row: usize) -> Option<Key<'_>> {
        let ends = self.is_valid(row).then(|| &self.value_offsets()[row..row + 2])?;
        Some(Key::at(self.value_data(), ends[0].as_usize()..ends[1].as_usize()))
    }
}

impl<Position: ArrowDictionaryKeyType> Strings for (DictionaryArray<Position>, Box<dyn Strings>) {
    fn key(&self, row: usize) -> Option<Key<'_>> {
        self.1.key(self.0.key(row)?)
    }
}

/// Chunks often share one dictionary, which may be large.
fn shares_levels(one: &ArrayRef, other: &ArrayRef) -> bool {
    let [one, other] = [one, other].map(|chunk| chunk.as_any_dictionary().values().to_data());
    one.ptr_eq(&other)
}

fn has_few_repeats(chunks: &[ArrayRef]) -> bool {
    let levels =
        chunks.chunk_by(shares_levels).map(|run| run[0].as_any_dictionary().values().len());
    chunks.iter().map(|chunk| chunk.len()).sum::<usize>()
        < MIN_ROWS_PER_LEVEL * levels.sum::<usize>()
}

fn dictionary(chunks: &[ArrayRef]) -> Option<Column<'static>> {
    let (mut levels, mut parts) = (Vec::new(), Vec::new());
    for run in chunks.chunk_by(shares_levels) {
        let first = levels.len() as f64;
        levels.extend(categories(run[0].as_any_dictionary().values())?);
        for chunk in run {
            let (_, keys) = ordered(chunk.as_any_dictionary().keys())?;
            let reader: Reader = Box::new(move |start, out| {
                keys(start, out);
                out.iter_mut().for_each(|position| *position += first);
            });
            parts.push((chunk.len(), reader));
        }
    }
    Some(concatenate(Content::Levels(levels), parts))
}

fn categories(values: &ArrayRef) -> Option<Vec<Option<Category>>> {
    if let Some(texts) = strings(values) {
        return Some((0..values.len()).map(|at| texts.key(at).map(Key::to_category)).collect());
    }
    // Identifiers past 2⁵³ must not pass through a float.
    if let Some(integers) = values.as_primitive_opt::<Int64Type>() {
        return Some(integers.iter().map(|value| value.map(Category::Integer)).collect());
    }
    if let Some(integers) = values.as_primitive_opt::<UInt64Type>() {
        return Some(integers.iter().map(|value| value.map(Category::from)).collect());
    }
    let mut numbers = vec![0.0; values.len()];
    let (quantity, read) = ordered(values)?;
    read(0, &mut numbers);
    Some(numbers.into_iter().map(|number| quantity.category(number)).collect())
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
        Type::Date32 => (Date, primitive::<Date32Type>(array, |days| f64::from(days) * DAY)),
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
    let convert = move |value: T::Native| match i64::try_from(value.into()) {
        Ok(digits) if digits.unsigned_abs() < 1 << 53 && scale <= 22 => digits as f64 / divisor,
        _ => long_decimal(value.into(), scale.into()),
    };
    (Quantity::Number, primitive::<T>(array, convert))
}

/// Trailing zeros would be rounded along with the digits, and one value would differ by its scale.
fn long_decimal(mut digits: i128, mut scale: i32) -> f64 {
    for zeros in [32, 16, 8, 4, 2, 1] {
        if scale >= zeros && digits % 10i128.pow(zeros as u32) == 0 {
            (digits, scale) = (digits / 10i128.pow(zeros as u32), scale - zeros);
        }
    }
    digits as f64 / 10f64.powi(scale)
}

fn seconds<T: ArrowPrimitiveType<Native: Into<i64>>, const PER_SECOND: i64>(
    array: &dyn Array,
) -> Reader<'static> {
    primitive::<T>(array, |ticks| seconds_of::<PER_SECOND>(ticks.into()))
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
    let chunks = Chunks::from_iter(parts);
    let rows = chunks.rows();
    let reader = move |row, out: &mut [f64]| chunks.read(row, out, |read, row, out| read(row, out));
    Column { rows, content, is_single: false, reader: Box::new(reader) }
}
