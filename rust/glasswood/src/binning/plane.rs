//! The byte columns again, row by row: a scattered row then costs one cache line for up to 64
//! features, not one for each.

use std::ops::Range;

use fearless_simd::{prelude::*, u8x16};
use rayon::prelude::*;

use super::matrix::BinnedMatrix;
use crate::data::blocks;
use crate::error::Result;
use crate::memory::zeros;
use crate::parallel::Runtime;
use crate::simd::{transpose, vectorized};

/// The bytes in a cache line.
pub(crate) const PLANE_COLUMNS: usize = 64;
/// Codes move between the two layouts in squares of this size.
pub(crate) const PANEL: usize = 16;

/// Up to [`PLANE_COLUMNS`] consecutive byte columns.
pub(crate) struct Plane {
    codes: Vec<u8>,
    /// Where the first cache line starts.
    start: usize,
    /// The bytes per row: a power of two, so that no row straddles two cache lines.
    pub stride: usize,
}

impl Plane {
    pub fn all(matrix: &BinnedMatrix, runtime: &Runtime) -> Result<Vec<Plane>> {
        let plane = |columns: Range<usize>| {
            let (stride, shards) = (columns.len().next_power_of_two(), matrix.shards());
            let mut codes: Vec<u8> = zeros(shards * matrix.shard_rows + 2 * PLANE_COLUMNS, stride)?;
            let start = codes.as_ptr().addr().wrapping_neg() % PLANE_COLUMNS;
            let parts = codes[start..].par_chunks_mut(matrix.shard_rows * stride).take(shards);
            parts.enumerate().try_for_each(|(shard, out)| {
                let column = |column| &matrix.byte_column(shard, column)[..];
                let columns: Vec<&[u8]> = columns.clone().map(column).collect();
                vectorized!(runtime.simd, simd => fill(simd, &columns, stride, out));
                runtime.interrupt.check()
            })?;
            Ok(Plane { codes, start, stride })
        };
        let groups: Vec<_> = blocks(0..matrix.byte_columns(), PLANE_COLUMNS).collect();
        groups.into_par_iter().map(plane).collect()
    }

    /// All rows, and enough padding to read a panel from within any.
    pub fn codes(&self) -> &[u8] {
        &self.codes[self.start..]
    }
}

#[inline(always)]
fn fill<S: Simd>(simd: S, columns: &[&[u8]], stride: usize, out: &mut [u8]) {
    let mut rows = [0; PANEL * PLANE_COLUMNS];
    for (first_row, out) in (0..).step_by(PANEL).zip(out.chunks_exact_mut(PANEL * stride)) {
        for (first_column, columns) in (0..).step_by(PANEL).zip(columns.chunks(PANEL)) {
            let mut square = [u8x16::splat(simd, 0); PANEL];
            for (vector, column) in square.iter_mut().zip(columns) {
                *vector = u8x16::from_slice(simd, &column[first_row..][..PANEL]);
            }
            // A row may be shorter than a panel; the next row then overwrites the excess.
            for (row, codes) in transpose(square).iter().enumerate() {
                codes.store_slice(&mut rows[row * stride + first_column..][..PANEL]);
            }
        }
        out.copy_from_slice(&rows[..out.len()]);
    }
}
