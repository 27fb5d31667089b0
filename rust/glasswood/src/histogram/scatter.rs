//! The innermost loop of training: adding each row's gradient to one cell per byte column.
//!
//! The loop runs over a few columns at a time, so that their cells stay in the first-level cache.
//! Whole shards are read from their columns in place. Scattered rows are first gathered in batches
//! from the row-major copy and transposed, so the same loop serves them.

use bytemuck::Zeroable;
use fearless_simd::{f64x2, prelude::*, u8x16};

use super::Member;
use crate::binning::{BinnedMatrix, PANEL, Shard, Storage};
use crate::data::blocks;
use crate::parallel::Runtime;
use crate::rows::Run;
use crate::simd::{prefetch, transpose, vectorized};
use crate::sum::Pair;

/// One cache line of a row.
pub(super) const BLOCK_COLUMNS: usize = 64;
const GROUP_COLUMNS: usize = 8;
const BATCH_ROWS: usize = 1024;
const SHARD_BATCH_ROWS: usize = 8192;
/// Rows between two rounds of prefetching.
const STEP_ROWS: usize = 32;
/// Smaller matrices stay in the cache without help.
const MIN_BYTES_TO_PREFETCH: usize = 1 << 20;

/// A cell for every byte, and padding that spreads the features' first cells over the cache sets.
pub(super) type Cells = [Pair; 256 + 16];

#[derive(Clone, Copy, Zeroable)]
#[repr(C, align(64))]
struct Buffers {
    cells: [Cells; BLOCK_COLUMNS],
    codes: [[u8; BATCH_ROWS + 64]; BLOCK_COLUMNS],
    pairs: [Pair; BATCH_ROWS + PANEL],
}

pub(super) struct Scatter(Box<Buffers>);

impl Scatter {
    pub fn new() -> Self {
        Scatter(bytemuck::zeroed_box())
    }

    /// Adds the rows to the cells, and returns those: the first belong to the first member.
    pub fn add_rows(
        &mut self,
        matrix: &BinnedMatrix,
        members: &[Member],
        pairs: &[Pair],
        runs: &[Run],
        runtime: &Runtime,
    ) -> &mut [Cells] {
        let Buffers { cells, codes, pairs: gathered } = &mut *self.0;
        let first_column = column(&members[0]) / BLOCK_COLUMNS * BLOCK_COLUMNS;
        let mut cursor =
            Cursor { matrix, pairs, first_column, runs, ids: &[], shard: &matrix.shards[0] };

        for run in runs.iter().filter(|run| is_whole(matrix, run)) {
            let shard = &matrix.shards[run.shard];
            for rows in blocks(0..run.ids.len(), SHARD_BATCH_ROWS) {
                let codes = |member: &Member| &shard.byte_column(column(member))[rows.clone()];
                let pairs = &pairs[shard.rows.clone()][rows.clone()];
                add_batch(members, &codes, pairs, cells, (&mut cursor.clone(), 0), runtime);
            }
            if runtime.interrupt.is_raised() {
                return cells;
            }
        }

        let panels =
            members.iter().fold(0, |set, m| set | 1 << ((column(m) - first_column) / PANEL));
        let is_large =
            pairs.len() * (matrix.row_stride + size_of::<Pair>()) > MIN_BYTES_TO_PREFETCH;
        let groups = members.len().div_ceil(GROUP_COLUMNS);
        let prefetch_rows = if is_large { STEP_ROWS.div_ceil(groups) } else { 0 };
        while !runtime.interrupt.is_raised() {
            let rows =
                vectorized!(runtime.simd, simd => cursor.gather(simd, panels, codes, gathered));
            if rows == 0 {
                break;
            }
            let codes = |member: &Member| &codes[column(member) - first_column][..rows];
            let ahead = (&mut cursor.clone(), prefetch_rows);
            add_batch(members, &codes, &gathered[..rows], cells, ahead, runtime);
        }
        cells
    }
}

fn column(member: &Member) -> usize {
    let (Storage::Byte(column) | Storage::Short(column) | Storage::Word(column)) = member.storage;
    column
}

fn is_whole(matrix: &BinnedMatrix, run: &Run) -> bool {
    run.ids.len() == matrix.shards[run.shard].rows.len()
}

/// A position in the rows of the runs that are not whole shards.
#[derive(Clone)]
struct Cursor<'a, 'r> {
    matrix: &'a BinnedMatrix,
    pairs: &'a [Pair],
    first_column: usize,
    runs: &'a [Run<'r>],
    shard: &'a Shard,
    ids: &'a [u16],
}

impl<'a> Cursor<'a, '_> {
    /// Up to `most` further rows of one shard, with that shard's codes and pairs.
    #[inline(always)]
    fn take(&mut self, most: usize) -> Option<(&'a [u16], &'a [u8], &'a [Pair])> {
        while self.ids.is_empty() {
            let run = self.runs.split_off_first()?;
            if !is_whole(self.matrix, run) {
                (self.shard, self.ids) = (&self.matrix.shards[run.shard], &*run.ids);
            }
        }
        let ids = self.ids.split_off(..most.min(self.ids.len()))?;
        let codes = &self.shard.row_major()[self.first_column..];
        Some((ids, codes, &self.pairs[self.shard.rows.start..]))
    }

    #[inline(always)]
    fn prefetch(&mut self, rows: usize) {
        let Some((ids, codes, pairs)) = self.take(rows) else { return };
        let stride = self.matrix.row_stride;
        let may_straddle = stride > BLOCK_COLUMNS && !stride.is_multiple_of(BLOCK_COLUMNS);
        for &id in ids {
            prefetch(codes, usize::from(id) * stride);
            prefetch(pairs, id.into());
            if may_straddle {
                prefetch(codes, usize::from(id) * stride + BLOCK_COLUMNS - 1);
            }
        }
    }

    /// Copies the next batch, for the panels whose bits are set, and returns its length.
    #[inline(always)]
    fn gather<S: Simd>(
        &mut self,
        simd: S,
        panels: u32,
        columns: &mut [[u8; BATCH_ROWS + 64]; BLOCK_COLUMNS],
        gathered: &mut [Pair; BATCH_ROWS + PANEL],
    ) -> usize {
        let (mut rows, stride) = (0, self.matrix.row_stride);
        while rows < BATCH_ROWS
            && let Some((ids, codes, pairs)) = self.take(BATCH_ROWS - rows)
        {
            // The last square is filled up with row 0, which the next rows overwrite.
            let (squares, rest) = ids.as_chunks::<PANEL>();
            let mut last = [0; PANEL];
            last[..rest.len()].copy_from_slice(rest);
            let squares = squares.iter().chain((!rest.is_empty()).then_some(&last));
            for (at, ids) in (rows..).step_by(PANEL).zip(squares) {
                for (pair, &id) in gathered[at..at + PANEL].iter_mut().zip(ids) {
                    *pair = pairs[usize::from(id)];
                }
                for (panel, columns) in columns.as_chunks_mut::<PANEL>().0.iter_mut().enumerate() {
                    if panels >> panel & 1 == 0 {
                        continue;
                    }
                    let mut square = [u8x16::splat(simd, 0); PANEL];
                    for (row, &id) in square.iter_mut().zip(ids) {
                        let start = usize::from(id) * stride + panel * PANEL;
                        *row = u8x16::from_slice(simd, &codes[start..start + PANEL]);
                    }
                    for (column, codes) in columns.iter_mut().zip(transpose(square)) {
                        codes.store_slice(&mut column[at..at + PANEL]);
                    }
                }
            }
            rows += ids.len();
        }
        rows
    }
}

/// Adds a batch to all members' cells. Meanwhile `ahead` prefetches so many rows per step, which
/// hides the next batch's cache misses behind this one's arithmetic.
fn add_batch<'a>(
    mut members: &[Member],
    codes: &dyn Fn(&Member) -> &'a [u8],
    pairs: &[Pair],
    mut cells: &mut [Cells],
    (ahead, prefetch_rows): (&mut Cursor, usize),
    runtime: &Runtime,
) {
    for groups_left in (1..=members.len().div_ceil(GROUP_COLUMNS)).rev() {
        let width = members.len().div_ceil(groups_left);
        macro_rules! add_group_of_width {
            ($($width:literal)+) => {
                match width {
                    $($width => {
                        let columns = std::array::from_fn(|at| codes(&members[at]));
                        vectorized!(runtime.simd, simd => {
                            add_group::<_, $width>(simd, columns, pairs, cells, ahead, prefetch_rows)
                        })
                    })+
                    _ => unreachable!("a group has at most {GROUP_COLUMNS} columns"),
                }
            };
        }
        add_group_of_width!(1 2 3 4 5 6 7 8);
        (members, cells) = (&members[width..], &mut cells[width..]);
    }
}

#[inline(always)]
fn add_group<S: Simd, const WIDTH: usize>(
    simd: S,
    mut columns: [&[u8]; WIDTH],
    pairs: &[Pair],
    cells: &mut [Cells],
    ahead: &mut Cursor,
    prefetch_rows: usize,
) {
    let cells = &mut cells[..WIDTH];
    for column in &mut columns {
        *column = &column[..pairs.len()];
    }
    let step = if prefetch_rows > 0 { STEP_ROWS } else { pairs.len() };
    for start in (0..pairs.len()).step_by(step) {
        if prefetch_rows > 0 {
            ahead.prefetch(prefetch_rows);
        }
        for row in start..pairs.len().min(start + step) {
            let pair = f64x2::load_array(simd, bytemuck::cast(pairs[row]));
            for at in 0..WIDTH {
                let cell: &mut [f64; 2] =
                    bytemuck::cast_mut(&mut cells[at][usize::from(columns[at][row])]);
                (f64x2::load_array_ref(simd, cell) + pair).store_array(cell);
            }
        }
    }
}
