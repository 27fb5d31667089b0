//! Borrowed views of the caller's data, and the schema that matches them to a model.

#[cfg(feature = "arrow")]
mod arrow;
mod batches;
mod chunks;
mod column;
mod dataset;
mod feature_id;
mod features;
mod inference;
mod queries;
mod row_keys;
mod schema;
mod sparse;
#[cfg_attr(not(feature = "arrow"), allow(dead_code))]
mod strings;
mod table;
mod times;

pub use column::{Category, Column, Number, Quantity};
pub use dataset::{BaseMargin, Dataset};
pub use feature_id::{Direction, FeatureId};
pub(crate) use features::Features;
pub(crate) use queries::Queries;
pub(crate) use row_keys::RowKeys;
pub(crate) use schema::Convention;
pub use schema::{FeatureKind, Schema};
pub use sparse::Index;
pub use table::Table;
pub(crate) use table::positions_by_name;
pub(crate) use times::{DAY, seconds_of};

/// A NaN of its own for an unseen category, or text that is no number. Trees take it as missing.
const UNKNOWN: f64 = f64::from_bits(0x7FF8_0000_5EE4_D00D);

#[inline(always)]
pub(crate) fn is_unknown(value: f64) -> bool {
    value.to_bits() == UNKNOWN.to_bits()
}

/// Rows read at a time: few enough that a block of a row-major array stays in cache while its
/// columns are read one by one.
pub(crate) const READ_ROWS: usize = 256;

/// Consecutive ranges of at most `size` that cover `range`.
pub(crate) fn blocks(
    range: std::ops::Range<usize>,
    size: usize,
) -> impl Iterator<Item = std::ops::Range<usize>> {
    let end = range.end;
    range.step_by(size).map(move |start| start..end.min(start + size))
}
