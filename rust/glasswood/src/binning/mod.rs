//! From raw features to small integers: the sketch, the cuts and the binned matrix.

mod bins;
mod matrix;
mod sketch;

pub(crate) use bins::Bins;
pub(crate) use matrix::{BinnedMatrix, Codes, PANEL, Shard, Storage};
pub(crate) use sketch::choose_bins;
