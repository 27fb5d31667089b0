//! From raw features to small integers: the sketch, the cuts and the binned matrix.

mod bins;
mod bundles;
mod coding;
mod cuts;
mod encoding;
mod matrix;
mod packing;
mod proposal;
mod refinement;
mod sample;
mod sketch;

pub(crate) use bins::{Bins, quantile_cuts};
pub(crate) use bundles::Member;
pub(crate) use coding::Stored;
pub(crate) use cuts::Cuts;
pub(crate) use encoding::{Encoded, Encoder, Ranking};
pub(crate) use matrix::{BinnedMatrix, Codes, MAX_SHARD_ROWS, Storage, Window};
pub(crate) use packing::{Digit, PANEL, PLANE_SLOTS, Packing};
pub(crate) use proposal::Proposer;
pub(crate) use sketch::{choose_bins, summarise};
