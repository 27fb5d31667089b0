//! From raw features to small integers: the sketch, the cuts and the binned matrix.

mod bins;
mod cuts;
mod matrix;
mod packing;
mod sketch;

pub(crate) use bins::{Bins, quantile_cuts};
pub(crate) use cuts::Cuts;
pub(crate) use matrix::{BinnedMatrix, Codes, Storage, Window};
pub(crate) use packing::{PANEL, PLANE_SLOTS, Packing};
pub(crate) use sketch::{choose_bins, summarise};
