//! The binned rows, in shards small enough to number their rows in 16 bits.

use std::ops::Range;

use fearless_simd::{prelude::*, u8x16};
use rayon::prelude::*;

use super::bins::Bins;
use crate::data::{Features, READ_ROWS, blocks};
use crate::error::Result;
use crate::parallel::Runtime;
use crate::simd::{transpose, vectorized};

/// Byte columns move between the two layouts in squares of this size.
pub(crate) const PANEL: usize = 16;
/// A shard's margins and gradients stay in the second-level cache while they are updated.
const MAX_SHARD_ROWS: usize = 1 << 15;
const MIN_SHARD_ROWS: usize = 1 << 10;

/// The width of a feature's codes, and its place among the features of that width.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Storage {
    Byte(usize),
    Short(usize),
    Word(usize),
}

/// One feature's codes in one shard.
#[derive(Clone, Copy)]
pub(crate) enum Codes<'a> {
    Byte(&'a [u8]),
    Short(&'a [u16]),
    Word(&'a [u32]),
}

/// Consecutive rows. Every feature is stored by column, which suits passes over most rows.
pub(crate) struct Shard {
    pub rows: Range<usize>,
    column_stride: usize,
    bytes: Vec<u8>,
    shorts: Vec<u16>,
    words: Vec<u32>,
    /// The byte columns again, row by row, so that a scattered row costs one cache line and not
    /// one per feature. Starts at `row_major_start`.
    row_major: Vec<u8>,
    row_major_start: usize,
}

impl Shard {
    pub fn byte_column(&self, column: usize) -> &[u8] {
        &self.bytes[column * self.column_stride..][..self.rows.len()]
    }

    pub fn codes(&self, storage: Storage) -> Codes<'_> {
        let range =
            |column| column * self.column_stride..column * self.column_stride + self.rows.len();
        match storage {
            Storage::Byte(column) => Codes::Byte(self.byte_column(column)),
            Storage::Short(column) => Codes::Short(&self.shorts[range(column)]),
            Storage::Word(column) => Codes::Word(&self.words[range(column)]),
        }
    }

    /// Rows of [`BinnedMatrix::row_stride`] bytes. A whole panel can be read from within any row.
    pub fn row_major(&self) -> &[u8] {
        &self.row_major[self.row_major_start..]
    }

    fn bin(
        rows: Range<usize>,
        features: &Features,
        columns: &[(&Bins, Storage)],
        counts: [usize; 3],
        runtime: &Runtime,
    ) -> Result<Shard> {
        // An odd number of cache lines, so that the columns of a row fall into different sets.
        let column_stride = (rows.len().div_ceil(64) | 1) * 64;
        let mut bytes = vec![0; counts[0] * column_stride];
        let mut shorts = vec![0; counts[1] * column_stride];
        let mut words = vec![0; counts[2] * column_stride];
        let (mut values, mut codes) = ([0.0; READ_ROWS], [0; READ_ROWS]);
        for group in blocks(0..columns.len(), 64) {
            for block in blocks(0..rows.len(), READ_ROWS) {
                runtime.interrupt.check()?;
                let (values, codes) = (&mut values[..block.len()], &mut codes[..block.len()]);
                for feature in group.clone() {
                    let (bins, storage) = columns[feature];
                    features.read(feature, rows.start + block.start, values);
                    bins.assign(values, codes);
                    let at = |column: usize| column * column_stride + block.start..;
                    match storage {
                        Storage::Byte(column) => narrow(codes, &mut bytes[at(column)]),
                        Storage::Short(column) => narrow(codes, &mut shorts[at(column)]),
                        Storage::Word(column) => narrow(codes, &mut words[at(column)]),
                    }
                }
            }
        }
        let (row_major, row_major_start) = (vec![], 0);
        Ok(Shard { rows, column_stride, bytes, shorts, words, row_major, row_major_start })
    }

    #[inline(always)]
    fn fill_row_major<S: Simd>(&mut self, simd: S, columns: usize, stride: usize) {
        let rows = self.rows.len().next_multiple_of(PANEL);
        self.row_major = vec![0; rows * stride + PANEL + 64];
        self.row_major_start = self.row_major.as_ptr().addr().wrapping_neg() % 64;
        let out = &mut self.row_major[self.row_major_start..];
        // A row may be shorter than a panel; each store's excess is overwritten by the next.
        for first_row in (0..rows).step_by(PANEL) {
            for first_column in (0..columns).step_by(PANEL) {
                let mut square = [u8x16::splat(simd, 0); PANEL];
                for (column, vector) in (first_column..columns).zip(&mut square) {
                    let codes = &self.bytes[column * self.column_stride + first_row..][..PANEL];
                    *vector = u8x16::from_slice(simd, codes);
                }
                for (row, vector) in (first_row..).zip(transpose(square)) {
                    vector.store_slice(&mut out[row * stride + first_column..][..PANEL]);
                }
            }
        }
    }
}

fn narrow<T: Copy + 'static>(codes: &[u32], out: &mut [T])
where
    u32: num_traits::AsPrimitive<T>,
{
    for (slot, &code) in out.iter_mut().zip(codes) {
        *slot = num_traits::AsPrimitive::as_(code);
    }
}

/// Every feature of every row as a bin number.
pub(crate) struct BinnedMatrix {
    pub shards: Vec<Shard>,
    /// The rows in each shard but the last.
    pub shard_rows: usize,
    pub storage: Vec<Storage>,
    pub row_stride: usize,
    byte_columns: usize,
}

impl BinnedMatrix {
    /// Bins the rows by column, which is enough to send them through a tree. With each feature's
    /// bins comes whether it may have missing values.
    pub fn new<'a>(
        features: &Features,
        bins: impl Iterator<Item = (&'a Bins, bool)>,
        runtime: &Runtime,
    ) -> Result<Self> {
        let mut counts = [0; 3];
        let place = |(bins, has_missing): (&'a Bins, bool)| {
            let (width, storage): (usize, fn(usize) -> Storage) =
                match bins.count() + usize::from(has_missing) {
                    0..=0x100 => (0, Storage::Byte),
                    0x101..=0x1_0000 => (1, Storage::Short),
                    _ => (2, Storage::Word),
                };
            counts[width] += 1;
            (bins, storage(counts[width] - 1))
        };
        let columns: Vec<_> = bins.map(place).collect();
        let (rows, threads) = (features.rows(), rayon::current_num_threads());
        let shard_count = rows.div_ceil(MAX_SHARD_ROWS).next_multiple_of(threads);
        let shard_rows = rows.div_ceil(shard_count).max(MIN_SHARD_ROWS).next_multiple_of(64);
        let ranges: Vec<_> = blocks(0..rows, shard_rows).collect();
        let bin = |rows| Shard::bin(rows, features, &columns, counts, runtime);
        Ok(BinnedMatrix {
            shards: ranges.into_par_iter().map(bin).collect::<Result<_>>()?,
            shard_rows,
            storage: columns.iter().map(|(_, storage)| *storage).collect(),
            row_stride: 0,
            byte_columns: counts[0],
        })
    }

    /// Adds the row-major copy that histograms need.
    pub fn with_row_major(mut self, runtime: &Runtime) -> Self {
        let columns = self.byte_columns;
        // Short rows are padded so that none straddles two cache lines.
        let stride = if columns <= 64 {
            columns.next_power_of_two()
        } else {
            columns.next_multiple_of(PANEL)
        };
        self.row_stride = stride;
        self.shards.par_iter_mut().for_each(|shard| {
            vectorized!(runtime.simd, simd => shard.fill_row_major(simd, columns, stride));
        });
        self
    }
}
