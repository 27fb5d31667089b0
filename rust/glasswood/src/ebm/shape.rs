//! Each row's cell in a term's table, or in the coarser table that a pass works on.
//!
//! A pair has thousands of cells, often more than there are rows. A pass therefore keeps only every
//! so-manyth cut of each axis, and the passes take turns so that all cuts come up.

use std::hint::select_unpredictable;

use super::columns::{Codes, Column};
use crate::data::blocks;

/// Rows whose cells are worked out at once.
pub(super) const BLOCK_ROWS: usize = 1024;

/// The runs of bins along an axis in a pass. Twice as many were no more accurate; half were less.
const MAX_RUNS: usize = 16;

/// One side of a pair: runs of its column's bins.
#[derive(Clone, Copy)]
pub(super) struct Axis<'a> {
    pub column: &'a Column,
    /// The runs, and in a coarse axis one more place for the bins that hold no training rows.
    pub places: usize,
    /// The bins that the runs cover.
    first: u16,
    count: u16,
    /// A run has 2^`shift` bins, but the first has `offset` fewer.
    shift: u32,
    offset: u16,
}

impl<'a> Axis<'a> {
    fn whole(column: &'a Column) -> Self {
        Axis {
            column,
            places: column.bins,
            first: 0,
            count: column.bins as u16,
            shift: 0,
            offset: 0,
        }
    }

    /// The number of different coarse axes.
    fn turns(self) -> usize {
        self.column.used().len().div_ceil(MAX_RUNS).next_power_of_two()
    }

    fn coarse(self, turn: usize) -> Self {
        let (used, shift) = (self.column.used(), self.turns().ilog2());
        // In this order, the first few turns are already evenly spread.
        let offset = (turn as u16).reverse_bits().unbounded_shr(16 - shift);
        let places = (used.len() + usize::from(offset)).div_ceil(1 << shift) + 1;
        Axis { places, first: used.start as u16, count: used.len() as u16, shift, offset, ..self }
    }

    #[inline(always)]
    pub fn place(&self, bin: u16) -> u16 {
        let within = bin.wrapping_sub(self.first);
        select_unpredictable(
            within < self.count,
            within.wrapping_add(self.offset) >> self.shift,
            self.places as u16 - 1,
        )
    }

    /// The last bin at or before a place.
    pub fn last_bin(&self, place: usize) -> usize {
        let end = ((place + 1) << self.shift) - usize::from(self.offset);
        usize::from(self.first) + end.min(self.count.into()) - 1
    }
}

#[derive(Clone, Copy)]
pub(super) enum Shape<'a> {
    Main(&'a Column),
    Pair([Axis<'a>; 2]),
}

impl<'a> Shape<'a> {
    /// With the cells of the fitted model.
    pub fn pair(down: &'a Column, across: &'a Column) -> Self {
        Shape::Pair([down, across].map(Axis::whole))
    }

    pub fn columns(self) -> Vec<&'a Column> {
        match self {
            Shape::Main(only) => vec![only],
            Shape::Pair(axes) => axes.map(|axis| axis.column).to_vec(),
        }
    }

    pub fn cells(self) -> usize {
        match self {
            Shape::Main(only) => only.bins,
            Shape::Pair([down, across]) => down.places * across.places,
        }
    }

    /// The number of passes after which [`Self::in_pass`] repeats.
    pub fn turns(self) -> usize {
        match self {
            Shape::Main(_) => 1,
            Shape::Pair([down, across]) => down.turns() * across.turns(),
        }
    }

    pub fn in_pass(self, pass: usize) -> Self {
        let Shape::Pair([down, across]) = self else { return self };
        // Both axes change with every pass, and slip against each other until all couples are met.
        let slip = pass / down.turns().max(across.turns());
        let slips = if down.turns() < across.turns() { [slip, 0] } else { [0, slip] };
        Shape::Pair([down.coarse(pass + slips[0]), across.coarse(pass + slips[1])])
    }

    /// Writes the cell of each row from `start` on.
    #[inline(always)]
    pub fn locate(self, start: usize, out: &mut [u32]) {
        match self {
            Shape::Main(Column { codes: Codes::Word(codes), .. }) => {
                out.copy_from_slice(&codes[start..][..out.len()])
            }
            Shape::Main(only) => out
                .iter_mut()
                .zip(&only.shorts()[start..])
                .for_each(|(cell, &bin)| *cell = bin.into()),
            Shape::Pair([down, across]) => {
                let bins =
                    down.column.shorts()[start..].iter().zip(&across.column.shorts()[start..]);
                for (cell, (&a, &b)) in out.iter_mut().zip(bins) {
                    *cell = u32::from(down.place(a)) * u32::from(across.places as u16)
                        + u32::from(across.place(b));
                }
            }
        }
    }

    /// The sum of the rows' `weights` in each cell.
    pub fn weights(self, weights: &[f64]) -> Vec<f64> {
        let (mut sums, mut cells) = (vec![0.0; self.cells()], [0; BLOCK_ROWS]);
        for rows in blocks(0..weights.len(), BLOCK_ROWS) {
            self.locate(rows.start, &mut cells[..rows.len()]);
            cells
                .iter()
                .zip(&weights[rows])
                .for_each(|(&cell, weight)| sums[cell as usize] += weight);
        }
        sums
    }
}
