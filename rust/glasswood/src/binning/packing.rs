//! The byte features as histograms read them.
//!
//! Features with few bins share a byte, as the digits of one number. One update per row then
//! serves them all, and their own sums follow from the joint ones. The bytes are kept by column for
//! passes over whole shards, and again row by row: a scattered row then costs one cache line for
//! up to 64 of them, not one for each.

use std::ops::Range;

use fearless_simd::{prelude::*, u8x16};
use rayon::prelude::*;

use super::matrix::{BinnedMatrix, Columns, Storage, Window};
use crate::data::blocks;
use crate::error::Result;
use crate::memory::zeros;
use crate::parallel::Runtime;
use crate::simd::{transpose, vectorized};

/// The bytes in a cache line.
pub(crate) const PLANE_SLOTS: usize = 64;
/// Codes move between the two layouts in squares of this size.
pub(crate) const PANEL: usize = 16;

/// One feature within a slot.
#[derive(Clone, Copy)]
pub(crate) struct Digit {
    pub feature: usize,
    /// How many codes it has.
    pub radix: usize,
    column: usize,
}

/// The features in one byte: the digits of a number, lowest first, or the members of a bundle.
pub(crate) struct Slot {
    pub digits: Vec<Digit>,
    pub is_bundle: bool,
}

impl Slot {
    fn is_joint(&self) -> bool {
        self.digits.len() > 1 && !self.is_bundle
    }
}

/// Up to [`PLANE_SLOTS`] consecutive slots, row by row.
pub(crate) struct Plane {
    codes: Vec<u8>,
    /// Where the first cache line starts.
    start: usize,
    /// The bytes per row: a power of two, so that no row straddles two cache lines.
    pub stride: usize,
}

impl Plane {
    /// All rows, and enough padding to read a panel from within any.
    pub fn codes(&self) -> &[u8] {
        &self.codes[self.start..]
    }
}

pub(crate) struct Packing {
    /// The joint ones come first.
    pub slots: Vec<Slot>,
    /// The columns of those slots. The others are the matrix's own.
    shared: Columns<u8>,
    pub planes: Vec<Plane>,
}

impl Packing {
    /// Features share a slot only while it has at most `max_codes` codes.
    pub fn new(matrix: &BinnedMatrix, max_codes: usize, runtime: &Runtime) -> Result<Self> {
        let slots = fill_slots(matrix, max_codes.min(256));
        let count = slots.partition_point(Slot::is_joint);
        let mut shared = Columns::new(count, matrix.rows, matrix.shard_rows)?;
        let (stride, shards) = (shared.stride, shared.shards_mut().take(matrix.shards()));
        shards.collect::<Vec<_>>().into_par_iter().enumerate().for_each(|(shard, columns)| {
            for (slot, codes) in slots.iter().zip(columns.chunks_mut(stride)) {
                for digit in slot.digits.iter().rev() {
                    let (radix, own) = (digit.radix as u8, matrix.byte_column(shard, digit.column));
                    // Only a row of weight zero can be out of range, and those are never summed.
                    let append = |(code, own): (&mut u8, &u8)| {
                        *code = code.wrapping_mul(radix).wrapping_add(*own)
                    };
                    codes.iter_mut().zip(own).for_each(append);
                }
            }
        });
        let mut packing = Packing { slots, shared, planes: Vec::new() };
        let groups: Vec<_> = blocks(0..packing.slots.len(), PLANE_SLOTS).collect();
        let planes = groups.into_par_iter().map(|slots| packing.plane(matrix, slots, runtime));
        packing.planes = planes.collect::<Result<_>>()?;
        Ok(packing)
    }

    pub fn column<'a>(
        &'a self,
        matrix: &'a BinnedMatrix,
        shard: usize,
        slot: usize,
    ) -> &'a Window<u8> {
        match &self.slots[slot] {
            own if own.is_joint() => self.shared.window(shard, slot),
            own => matrix.byte_column(shard, own.digits[0].column),
        }
    }

    fn plane(
        &self,
        matrix: &BinnedMatrix,
        slots: Range<usize>,
        runtime: &Runtime,
    ) -> Result<Plane> {
        let (shards, shard_rows) = (matrix.shards(), matrix.shard_rows);
        let stride = slots.len().next_power_of_two();
        let mut codes: Vec<u8> = zeros(shards * shard_rows + 2 * PLANE_SLOTS, stride)?;
        let start = codes.as_ptr().addr().wrapping_neg() % PLANE_SLOTS;
        let parts = codes[start..].par_chunks_mut(shard_rows * stride).take(shards);
        parts.enumerate().try_for_each(|(shard, out)| {
            let columns: Vec<_> =
                slots.clone().map(|slot| self.column(matrix, shard, slot)).collect();
            vectorized!(runtime.simd, simd => fill_rows(simd, &columns, stride, out));
            runtime.interrupt.check()
        })?;
        Ok(Plane { codes, start, stride })
    }
}

/// Starts each slot with the largest feature left, and tops it up with the largest that fit.
fn fill_slots(matrix: &BinnedMatrix, max_codes: usize) -> Vec<Slot> {
    let (mut by_radix, mut members) = (vec![Vec::new(); 257], Vec::new());
    for (feature, &(storage, radix)) in matrix.storage.iter().enumerate().rev() {
        match storage {
            Storage::Byte(column) => by_radix[radix].push(Digit { feature, radix, column }),
            Storage::Bundled(column, _) => {
                members.push(Digit { feature, radix, column: column as usize })
            }
            _ => {}
        }
    }
    let mut take_largest = |most: usize| by_radix[..=most].iter_mut().rev().find_map(Vec::pop);
    let bundles = members.chunk_by(|a, b| a.column == b.column);
    let mut slots =
        Vec::from_iter(bundles.map(|digits| Slot { digits: digits.to_vec(), is_bundle: true }));
    while let Some(first) = take_largest(256) {
        let (mut digits, mut codes) = (vec![first], first.radix);
        while let Some(digit) = take_largest(max_codes / codes) {
            codes *= digit.radix;
            digits.push(digit);
        }
        slots.push(Slot { digits, is_bundle: false });
    }
    slots.sort_by_key(|slot| (!slot.is_joint(), slot.digits[0].feature));
    slots
}

#[inline(always)]
fn fill_rows<S: Simd>(simd: S, columns: &[&Window<u8>], stride: usize, out: &mut [u8]) {
    let mut rows = [0; PANEL * PLANE_SLOTS];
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
