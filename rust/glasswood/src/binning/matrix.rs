//! The binned rows, in shards small enough to number their rows in 16 bits.

use std::ops::Range;

use num_traits::AsPrimitive;
use rayon::prelude::*;

use super::bins::Bins;
use super::bundles::{self, Member};
use super::coding::{Coder, SparseColumn, Stored};
use crate::data::{Features, READ_ROWS, blocks};
use crate::error::Result;
use crate::memory::zeros;
use crate::parallel::Runtime;
use crate::peers::Peers;

/// A shard's margins and gradients stay in the second-level cache while they are updated.
pub(crate) const MAX_SHARD_ROWS: usize = 1 << 15;
const MIN_SHARD_ROWS: usize = 1 << 10;
const WINDOW: usize = 1 << 16;
/// A sparse table's column gets a code for every row if at least one row in so many is stored.
const MAX_ROWS_PER_ENTRY: usize = 6;

/// One shard's codes of one feature, and whatever follows them: any `u16` indexes it unchecked.
pub(crate) type Window<Code> = [Code; WINDOW];

/// The width of a feature's codes, and its place among the features of that width.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Storage {
    Byte(usize),
    Short(usize),
    Word(usize),
    Sparse(usize),
    /// A part of this byte column.
    Bundled(u32, Member),
}

/// One feature's codes in one shard.
#[derive(Clone, Copy)]
pub(crate) enum Codes<'a> {
    Byte(&'a Window<u8>),
    Short(&'a Window<u16>),
    Word(&'a Window<u32>),
    /// The shard's entries, its first row, and the code of its other rows.
    Sparse(&'a [Stored], u32, u32),
    Bundled(&'a Window<u8>, Member),
}

/// The columns of one width: shard after shard, and within a shard column after column.
pub(super) struct Columns<Code> {
    codes: Vec<Code>,
    count: usize,
    pub stride: usize,
}

impl<Code: bytemuck::Zeroable + Send> Columns<Code> {
    pub fn new(count: usize, rows: usize, shard_rows: usize) -> Result<Self> {
        // An odd number of cache lines, so that the columns of a row fall into different sets.
        let stride = shard_rows | 64;
        let rows = rows.div_ceil(shard_rows) * stride + WINDOW.div_ceil(count.max(1));
        Ok(Columns { codes: zeros(rows, count)?, count, stride })
    }

    #[inline(always)]
    pub fn window(&self, shard: usize, column: usize) -> &Window<Code> {
        let codes = &self.codes[(shard * self.count + column) * self.stride..];
        codes.first_chunk().expect("a window's worth of padding follows the last column")
    }

    pub fn shards_mut(&mut self) -> impl Iterator<Item = &mut [Code]> {
        let shards = self.codes.chunks_mut((self.count * self.stride).max(1));
        shards.chain(std::iter::repeat_with(Default::default))
    }
}

/// Every feature of every row as a bin number, by column.
pub(crate) struct BinnedMatrix {
    pub rows: usize,
    /// Those who have the other rows.
    pub peers: Peers,
    /// The rows in each shard but the last.
    pub shard_rows: usize,
    /// For each feature, where its codes are and how many different ones it may have.
    pub storage: Vec<(Storage, usize)>,
    bytes: Columns<u8>,
    shorts: Columns<u16>,
    words: Columns<u32>,
    sparse: Vec<SparseColumn>,
}

impl BinnedMatrix {
    /// `has_missing` says whether a feature needs a code for missing values.
    pub fn new(
        features: &Features,
        bins: &[Bins],
        has_missing: impl Fn(usize) -> bool,
        runtime: &Runtime,
    ) -> Result<Self> {
        let mut counts = [0; 4];
        let place = |(feature, bins): (usize, &Bins)| {
            let is_ranked = matches!(bins, Bins::Ranked(..));
            let codes = bins.count() + usize::from(is_ranked || has_missing(feature));
            let is_sparse =
                !is_ranked && features.count_stored(feature) * MAX_ROWS_PER_ENTRY < features.rows();
            let (width, storage): (usize, fn(usize) -> Storage) = match codes {
                _ if is_sparse => (3, Storage::Sparse),
                0..=0x100 => (0, Storage::Byte),
                0x101..=0x1_0000 => (1, Storage::Short),
                _ => (2, Storage::Word),
            };
            counts[width] += 1;
            (storage(counts[width] - 1), codes)
        };
        let mut storage: Vec<_> = bins.iter().enumerate().map(place).collect();
        let (thin, full): (Vec<usize>, Vec<usize>) =
            (0..bins.len()).partition(|&feature| matches!(storage[feature].0, Storage::Sparse(_)));
        let column = |values: &mut Vec<f64>, &feature: &usize| {
            runtime.interrupt.check()?;
            Ok(SparseColumn::new(features, feature, &bins[feature], values))
        };
        let mut sparse: Vec<_> =
            thin.par_iter().map_init(Vec::new, column).collect::<Result<_>>()?;
        let bundles = bundles::find(&sparse, |at| bins[thin[at]].count(), features.rows());
        let coder = |at: usize| Ok((at, Coder::new(features, at, &bins[at], runtime)?));
        let coders: Vec<_> = full.into_par_iter().map(coder).collect::<Result<_>>()?;

        let (rows, threads) = (features.rows(), rayon::current_num_threads());
        let even_share = rows.div_ceil(rows.div_ceil(MAX_SHARD_ROWS).next_multiple_of(threads));
        let shard_rows = even_share.max(MIN_SHARD_ROWS).min(rows).next_multiple_of(64);
        let mut bytes = Columns::new(counts[0] + bundles.len(), rows, shard_rows)?;
        let mut shorts = Columns::new(counts[1], rows, shard_rows)?;
        let mut words = Columns::new(counts[2], rows, shard_rows)?;
        let stride = bytes.stride;

        let parts = bytes.shards_mut().zip(shorts.shards_mut()).zip(words.shards_mut());
        let mut parts: Vec<_> = blocks(0..rows, shard_rows).zip(parts).collect();
        features.each_batch(|first, batch| {
            let end = first + batch.rows();
            let reached = &mut parts[first / shard_rows..end.div_ceil(shard_rows)];
            reached.par_iter_mut().try_for_each(|(rows, ((bytes, shorts), words))| {
                let (mut values, mut codes) = ([0.0; READ_ROWS], [0; READ_ROWS]);
                for (column, members) in (counts[0]..).zip(&bundles) {
                    for &(at, member) in members {
                        for entry in sparse[at].within(rows) {
                            bytes[column * stride + entry.row as usize - rows.start] =
                                member.byte(entry.code);
                        }
                    }
                }
                for group in coders.chunks(64) {
                    for block in blocks(rows.start.max(first)..rows.end.min(end), READ_ROWS) {
                        runtime.interrupt.check()?;
                        let (values, codes) =
                            (&mut values[..block.len()], &mut codes[..block.len()]);
                        for &(feature, ref coder) in group {
                            coder.write(
                                (batch, feature),
                                block.start - first,
                                values,
                                codes,
                                runtime,
                            );
                            let at = |column: usize| column * stride + block.start - rows.start..;
                            match storage[feature].0 {
                                Storage::Byte(column) => narrow(codes, &mut bytes[at(column)]),
                                Storage::Short(column) => narrow(codes, &mut shorts[at(column)]),
                                Storage::Word(column) => narrow(codes, &mut words[at(column)]),
                                Storage::Sparse(_) | Storage::Bundled(..) => {
                                    unreachable!("those have no coder")
                                }
                            }
                        }
                    }
                }
                Ok(())
            })
        })?;
        for (column, members) in (counts[0] as u32..).zip(bundles) {
            for (at, member) in members {
                (storage[thin[at]].0, sparse[at].entries) =
                    (Storage::Bundled(column, member), Box::default());
            }
        }
        let peers = features.table().peers().clone();
        Ok(BinnedMatrix { rows, peers, shard_rows, storage, bytes, shorts, words, sparse })
    }

    /// Replaces all the codes of a column of bytes.
    pub fn overwrite(&mut self, column: usize, codes: &[u8]) {
        let Storage::Byte(column) = self.storage[column].0 else { unreachable!("it holds bytes") };
        let start = column * self.bytes.stride;
        for (codes, shard) in codes.chunks(self.shard_rows).zip(self.bytes.shards_mut()) {
            shard[start..start + codes.len()].copy_from_slice(codes);
        }
    }

    pub fn shards(&self) -> usize {
        self.rows.div_ceil(self.shard_rows)
    }

    #[inline(always)]
    pub fn rows_of(&self, shard: usize) -> Range<usize> {
        shard * self.shard_rows..self.rows.min((shard + 1) * self.shard_rows)
    }

    #[inline(always)]
    pub fn byte_column(&self, shard: usize, column: usize) -> &Window<u8> {
        self.bytes.window(shard, column)
    }

    #[inline(always)]
    pub fn codes(&self, shard: usize, feature: usize) -> Codes<'_> {
        match self.storage[feature].0 {
            Storage::Byte(column) => Codes::Byte(self.bytes.window(shard, column)),
            Storage::Short(column) => Codes::Short(self.shorts.window(shard, column)),
            Storage::Word(column) => Codes::Word(self.words.window(shard, column)),
            Storage::Sparse(column) => {
                let (column, rows) = (&self.sparse[column], self.rows_of(shard));
                Codes::Sparse(column.within(&rows), rows.start as u32, column.implied)
            }
            Storage::Bundled(column, member) => {
                Codes::Bundled(self.bytes.window(shard, column as usize), member)
            }
        }
    }

    #[inline(always)]
    pub fn sparse_column(&self, feature: usize) -> Option<&SparseColumn> {
        if let Storage::Sparse(at) = self.storage[feature].0 {
            Some(&self.sparse[at])
        } else {
            None
        }
    }

    /// Visits a feature's rows in order: all, or those that a sparse column lists.
    #[inline(always)]
    pub fn visit(&self, feature: usize, mut visit: impl FnMut(Stored)) {
        if let Some(column) = self.sparse_column(feature) {
            return column.entries.iter().copied().for_each(visit);
        }
        for shard in 0..self.shards() {
            let rows = self.rows_of(shard).map(|row| row as u32);
            let mut each = |(row, code)| visit(Stored { row, code });
            match self.codes(shard, feature) {
                Codes::Byte(codes) => {
                    rows.zip(codes.iter().map(|&code| code.into())).for_each(&mut each)
                }
                Codes::Short(codes) => {
                    rows.zip(codes.iter().map(|&code| code.into())).for_each(&mut each)
                }
                Codes::Word(codes) => rows.zip(codes.iter().copied()).for_each(&mut each),
                Codes::Bundled(bytes, member) => {
                    rows.zip(bytes.iter().map(|&byte| member.code(byte))).for_each(&mut each)
                }
                Codes::Sparse(..) => unreachable!("visited above"),
            }
        }
    }
}

fn narrow<Code: Copy + 'static>(codes: &[u32], out: &mut [Code])
where
    u32: AsPrimitive<Code>,
{
    out.iter_mut().zip(codes).for_each(|(slot, code)| *slot = code.as_());
}
