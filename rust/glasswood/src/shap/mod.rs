//! Shapley values of single trees, over a chunk of rows.
//!
//! For a leaf and each distinct feature on its path, let `o` be 1 if the row satisfies all that
//! feature's edges, and `z` the same for the reference: a product of cover shares, or 0 or 1 for a
//! background row. With `f(t) = z + (o − z)·t`, a feature's value is the leaf's times
//! `(o − z) ∫₀¹ Π f dt` over the other features, and a pair's is `½ (o − z)(o′ − z′) ∫₀¹ Π f dt`
//! over the rest. [`by_cover`] integrates by quadrature, [`by_background`] in closed form.

mod by_background;
mod by_cover;
mod by_row;
mod constants;
mod plan;
mod quadrature;

pub(crate) use by_background::ByBackground;
pub(crate) use by_cover::{ROW_MULTIPLE, add_by_cover};
pub(crate) use plan::{Plan, Plans};

use std::ops::Range;

use crate::data::{Features, READ_ROWS, blocks};
use crate::error::Result;
use crate::memory::zeros;

/// Columns of one length: the values of the features that the trees use, or what they are owed.
pub(crate) struct Grid {
    cells: Vec<f64>,
    pub rows: usize,
    /// The rows and their padding.
    stride: usize,
}

impl Grid {
    pub fn zeros(columns: usize, rows: usize) -> Result<Self> {
        // One more cache line keeps the columns of a row out of each other's cache sets.
        let stride = if rows <= 2 { 2 } else { rows.next_multiple_of(ROW_MULTIPLE) + 8 };
        Ok(Grid { cells: zeros(stride, columns)?, rows, stride })
    }

    pub fn read(features: &Features, plans: &Plans, rows: Range<usize>) -> Result<Self> {
        let mut grid = Grid::zeros(plans.features.len(), rows.len())?;
        for block in blocks(0..rows.len(), READ_ROWS) {
            for (slot, &feature) in plans.features.iter().enumerate() {
                features.read(
                    feature,
                    rows.start + block.start,
                    &mut grid.column_mut(slot)[block.clone()],
                );
            }
        }
        Ok(grid)
    }

    #[inline(always)]
    pub fn column(&self, column: usize) -> &[f64] {
        &self.cells[column * self.stride..][..self.stride]
    }

    #[inline(always)]
    fn column_mut(&mut self, column: usize) -> &mut [f64] {
        &mut self.cells[column * self.stride..][..self.stride]
    }

    fn by_row(&self, columns: usize) -> Vec<Vec<f64>> {
        (0..self.rows).map(|row| (0..columns).map(|at| self.column(at)[row]).collect()).collect()
    }

    pub fn plus(mut self, other: &Grid) -> Grid {
        self.cells.iter_mut().zip(&other.cells).for_each(|(own, other)| *own += other);
        self
    }
}

/// Credit has a column for each of `slots` features, and after those one for each pair.
#[inline(always)]
pub(crate) fn pair_column(slots: usize, one: usize, other: usize) -> usize {
    let (low, high) = (one.min(other), one.max(other));
    slots + high * (high - 1) / 2 + low
}
