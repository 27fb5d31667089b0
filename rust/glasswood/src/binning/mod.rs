//! From raw features to small integers: the sketch, the cuts and the binned matrix.

mod bins;
mod matrix;
mod plane;
mod sketch;

pub(crate) use bins::Bins;
pub(crate) use matrix::{BinnedMatrix, Codes, Storage, Window};
pub(crate) use plane::{PANEL, PLANE_COLUMNS, Plane};
pub(crate) use sketch::choose_bins;
