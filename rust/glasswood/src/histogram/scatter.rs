//! The innermost loop of training: adding each row's gradient to one cell per byte column.
//!
//! The loop runs over a few columns at a time, so that their cells stay in the first-level cache.
//! Whole shards are read from their columns in place. Scattered rows are first gathered in batches
//! from the row-major copy and transposed, so the same loop serves them.

use bytemuck::Zeroable;
use fearless_simd::{f64x2, prelude::*, u8x16};

use super::Histograms;
use crate::binning::{PANEL, PLANE_SLOTS};
use crate::data::blocks;
use crate::gradients::{Gradients, Packed};
use crate::rows::Run;
use crate::simd::{SimdLevel, prefetch, transpose, vectorized};
use crate::sum::Pair;

const BATCH_ROWS: usize = 1024;
const SHARD_BATCH_ROWS: usize = 4096;
/// Seven columns' cells fit a first-level cache of 32 KB. Fewer would leave a row waiting for the
/// one before it wherever most rows share a bin.
const MAX_GROUP: usize = 7;
/// Rows whose codes one load fetches. The loop is bound by its loads and stores.
const STEP: usize = 8;
/// Smaller matrices stay in the cache without help.
const MIN_BYTES_TO_PREFETCH: usize = 1 << 20;

/// A cell for every byte, and padding that spreads the features' first cells over the cache sets.
const CELLS: usize = 256 + 16;
pub(super) type Cells = [Pair; CELLS];

/// One thread's working memory. The cells are zero between uses.
#[derive(Zeroable)]
#[repr(C, align(64))]
pub(super) struct Scatter {
    pub cells: [Cells; PLANE_SLOTS],
    /// For the sums of one feature of a shared byte.
    pub digit_cells: Cells,
    codes: [[u8; BATCH_ROWS + 64]; PLANE_SLOTS],
    pairs: [Pair; SHARD_BATCH_ROWS],
    /// The numbers of this batch's rows and of the next one's.
    rows: [[u32; BATCH_ROWS]; 2],
}

impl Scatter {
    /// Adds the rows to the cells, of which the first belong to the first of `slots`.
    pub fn add_rows(
        &mut self,
        source: &Histograms,
        slots: &[usize],
        gradients: &Gradients,
        runs: &[Run],
    ) {
        let Histograms { matrix, packing, runtime, .. } = source;
        let is_whole = |run: &&Run| run.ids.len() == matrix.rows_of(run.shard).len();
        for run in runs.iter().filter(is_whole).take_while(|_| !runtime.interrupt.is_raised()) {
            for rows in blocks(0..run.ids.len(), SHARD_BATCH_ROWS) {
                let (pairs, first_row) =
                    (&mut self.pairs[..rows.len()], matrix.rows_of(run.shard).start);
                vectorized!(runtime.simd, simd => gradients.read(simd, first_row + rows.start, pairs));
                let codes = |slot| &packing.column(matrix, run.shard, slot)[rows.start..];
                add_batch(slots, &codes, pairs, &mut self.cells, Upcoming::default(), runtime.simd);
            }
        }

        let plane = &packing.planes[slots[0] / PLANE_SLOTS];
        let (codes, stride, packed) = (plane.codes(), plane.stride, gradients.packed);
        let panels = slots.iter().fold(0, |set, slot| set | 1 << (slot % PLANE_SLOTS / PANEL));
        let is_large =
            packing.planes.len() * codes.len() + size_of_val(packed) > MIN_BYTES_TO_PREFETCH;
        let scattered = runs.iter().filter(|run| !is_whole(run));
        let mut numbers = RowNumbers {
            runs: scattered.map(|run| (matrix.rows_of(run.shard).start as u32, &*run.ids)),
            current: (0, &[]),
        };
        let [mut this, mut next] = self.rows.each_mut();
        let mut count = numbers.fill(this);
        while count > 0 && !runtime.interrupt.is_raised() {
            let batch =
                Upcoming { rows: &this[..count.next_multiple_of(PANEL)], codes, stride, packed };
            vectorized!(runtime.simd, simd => if stride < PANEL {
                batch.gather::<_, { PANEL / 2 }>(simd, panels, &mut self.codes);
            } else {
                batch.gather::<_, PANEL>(simd, panels, &mut self.codes);
            });
            let pairs = vectorized!(runtime.simd, simd => gradients.gather(simd, 0, &this[..count], &mut self.pairs));
            let next_count = numbers.fill(next);
            let upcoming =
                Upcoming { rows: &next[..if is_large { next_count } else { 0 }], ..batch };
            let codes = |slot: usize| &self.codes[slot % PLANE_SLOTS][..];
            add_batch(slots, &codes, pairs, &mut self.cells, upcoming, runtime.simd);
            (this, next, count) = (next, this, next_count);
        }
    }
}

/// The rows of some runs, each given with its shard's first row, by their number in the matrix.
struct RowNumbers<'a, Runs> {
    runs: Runs,
    current: (u32, &'a [u16]),
}

impl<'a, Runs: Iterator<Item = (u32, &'a [u16])>> RowNumbers<'a, Runs> {
    /// Returns how many rows it wrote. Row 0 pads them to whole panels.
    fn fill(&mut self, out: &mut [u32; BATCH_ROWS]) -> usize {
        let mut count = 0;
        loop {
            let (first_row, ids) = self.current;
            let (taken, rest) = ids.split_at(ids.len().min(BATCH_ROWS - count));
            out[count..]
                .iter_mut()
                .zip(taken)
                .for_each(|(row, &id)| *row = first_row + u32::from(id));
            (count, self.current.1) = (count + taken.len(), rest);
            match (count < BATCH_ROWS).then(|| self.runs.next()).flatten() {
                Some(run) => self.current = run,
                None => break,
            }
        }
        out[count..count.next_multiple_of(PANEL)].fill(0);
        count
    }
}

/// Scattered rows that are still to be fetched.
#[derive(Clone, Copy, Default)]
struct Upcoming<'a> {
    rows: &'a [u32],
    codes: &'a [u8],
    stride: usize,
    packed: &'a [Packed],
}

impl Upcoming<'_> {
    #[inline(always)]
    fn prefetch(&self, rows: &[u32]) {
        for &row in rows {
            prefetch(self.codes, row as usize * self.stride);
            prefetch(self.packed, row as usize);
        }
    }

    /// Copies the first `COLUMNS` codes of each panel whose bit is set.
    #[inline(always)]
    fn gather<S: Simd, const COLUMNS: usize>(
        self,
        simd: S,
        panels: u32,
        columns: &mut [[u8; BATCH_ROWS + 64]; PLANE_SLOTS],
    ) {
        for (at, rows) in self.rows.as_chunks::<PANEL>().0.iter().enumerate() {
            for (panel, columns) in columns.as_chunks_mut::<PANEL>().0.iter_mut().enumerate() {
                if panels >> panel & 1 == 0 {
                    continue;
                }
                let codes = &self.codes[panel * PANEL..];
                let last_start = codes.len().checked_sub(PANEL).expect("rows are padded");
                let mut square = [u8x16::splat(simd, 0); PANEL];
                for (vector, &row) in square.iter_mut().zip(rows) {
                    let start = row as usize * self.stride;
                    assert!(start <= last_start);
                    *vector = u8x16::from_slice(simd, &codes[start..start + PANEL]);
                }
                for (column, codes) in columns[..COLUMNS].iter_mut().zip(transpose(square)) {
                    codes.store_slice(&mut column[at * PANEL..][..PANEL]);
                }
            }
        }
    }
}

/// Adds a batch to the cells of all slots. The next batch's rows are prefetched a few at a time
/// meanwhile, which hides their cache misses behind this one's arithmetic.
fn add_batch<'a>(
    mut slots: &[usize],
    codes: &dyn Fn(usize) -> &'a [u8],
    pairs: &[Pair],
    mut cells: &mut [Cells],
    mut upcoming: Upcoming,
    simd: SimdLevel,
) {
    for groups_left in (1..=slots.len().div_ceil(MAX_GROUP)).rev() {
        let width = slots.len().div_ceil(groups_left);
        let (share, rest) = upcoming.rows.split_at(upcoming.rows.len() / groups_left);
        upcoming.rows = share;
        macro_rules! add_group_of_width {
            ($($width:literal)+) => {
                match width {
                    $($width => {
                        let columns = std::array::from_fn(|at| codes(slots[at]));
                        vectorized!(simd, simd => add_group::<_, $width>(simd, columns, pairs, cells, &upcoming))
                    })+
                    _ => unreachable!("no group is this wide"),
                }
            };
        }
        add_group_of_width!(1 2 3 4 5 6 7);
        (slots, cells, upcoming.rows) = (&slots[width..], &mut cells[width..], rest);
    }
}

#[inline(always)]
fn add_group<S: Simd, const WIDTH: usize>(
    simd: S,
    columns: [&[u8]; WIDTH],
    pairs: &[Pair],
    cells: &mut [Cells],
    upcoming: &Upcoming,
) {
    // One flat slice, so that the cells take one register and not one per column.
    let cells: &mut [[f64; 2]] = bytemuck::cast_slice_mut(cells[..WIDTH].as_flattened_mut());
    let (steps, rest) = pairs.as_chunks::<STEP>();
    let mut words: [&[[u8; STEP]]; WIDTH] = [&[]; WIDTH];
    for at in 0..WIDTH {
        words[at] = &columns[at].as_chunks().0[..steps.len()];
    }
    let rows_per_step = upcoming.rows.len().div_ceil(steps.len().max(1));
    let mut ahead = upcoming.rows.chunks(rows_per_step.max(1));
    macro_rules! add_row {
        ($pair:expr, |$at:ident| $code:expr) => {
            let pair = f64x2::load_array(simd, bytemuck::cast($pair));
            for $at in 0..WIDTH {
                let cell = &mut cells[usize::from($code) + $at * CELLS];
                (f64x2::load_array_ref(simd, cell) + pair).store_array(cell);
            }
        };
    }
    for (step, pairs) in steps.iter().enumerate() {
        if let Some(rows) = ahead.next() {
            upcoming.prefetch(rows);
        }
        let mut codes = [0; WIDTH];
        for at in 0..WIDTH {
            codes[at] = u64::from_le_bytes(words[at][step]);
        }
        // Unrolled by hand: the compiler gives up on wide groups, and then shifts cost extra.
        macro_rules! add_rows {
            ($($row:literal)+) => {
                $(add_row!(pairs[$row], |at| (codes[at] >> (8 * $row)) as u8);)+
            };
        }
        add_rows!(0 1 2 3 4 5 6 7);
    }
    for (row, &pair) in (steps.len() * STEP..).zip(rest) {
        add_row!(pair, |at| columns[at][row]);
    }
}
