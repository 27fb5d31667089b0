//! Histograms of features that are sparse or have more than 256 codes, as lists of the occupied bins.

use std::ops::Range;

use fearless_simd::{f64x2, prelude::*};
use rayon::prelude::*;

use super::list::{Entry, List};
use super::{Block, Histograms, NodeRows, Source};
use crate::binning::{BinnedMatrix, Codes, Window};
use crate::memory::prefer_huge_pages;
use crate::rows::{Run, count_rows};
use crate::simd::{inlined, vectorized};
use crate::sum::Pair;

/// Features that share a block also share the trips to memory for the rows' gradients.
const MAX_BLOCK_FEATURES: usize = 16;
const MIN_BLOCKS: usize = 4;
const BATCH_ROWS: usize = 4096;
/// A sparse block's cells should fit the second-level cache, but a row costs as much as a few
/// entries in every block.
const BLOCK_CELLS: usize = 1 << 15;
const MIN_ENTRIES_PER_ROW: usize = 4;
const GOOD_ENTRIES_PER_ROW: usize = 12;

#[derive(Default)]
pub(super) struct Scratch {
    /// A cell for each code of each feature of a block. All are zero between uses.
    cells: Vec<Pair>,
    pairs: Vec<Pair>,
    entries: Vec<Entry>,
}

/// The entries of a block of sparse features, row after row, as the numbers of their cells.
pub(super) struct SparseRows {
    starts: Vec<usize>,
    cells: Vec<u32>,
    cell_count: usize,
}

impl SparseRows {
    fn new(features: &[usize], matrix: &BinnedMatrix, places: &[Range<usize>]) -> Self {
        let mut starts = vec![0; matrix.rows + 2];
        features
            .iter()
            .for_each(|&at| matrix.visit(at, |entry| starts[entry.row as usize + 2] += 1));
        (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut cells = vec![0; starts[matrix.rows + 1]];
        prefer_huge_pages(&mut cells);
        for &feature in features {
            let (first, implied) = (places[feature].start as u32, implied(matrix, feature));
            matrix.visit(feature, |entry| {
                let next = &mut starts[entry.row as usize + 1];
                cells[*next] = first + entry.code - u32::from(entry.code > implied);
                *next += 1;
            });
        }
        SparseRows { starts, cells, cell_count: features.last().map_or(0, |&at| places[at].end) }
    }

    #[inline(always)]
    fn of(&self, row: usize) -> &[u32] {
        &self.cells[self.starts[row]..self.starts[row + 1]]
    }
}

/// The code that a feature's rows are never summed under, and which needs no cell.
fn implied(matrix: &BinnedMatrix, feature: usize) -> u32 {
    matrix.sparse_column(feature).map_or(u32::MAX, |column| column.implied)
}

/// How many cells a feature needs.
fn cell_count(matrix: &BinnedMatrix, feature: usize) -> usize {
    let Some(column) = matrix.sparse_column(feature) else { return matrix.storage[feature].1 };
    let highest = column.entries.iter().fold(0, |highest, entry| entry.code.max(highest));
    (highest + u32::from(highest < column.implied)) as usize
}

fn place(features: &[usize], matrix: &BinnedMatrix, places: &mut [Range<usize>]) {
    let mut end = 0;
    for &feature in features {
        places[feature] = end..end + cell_count(matrix, feature);
        end = places[feature].end;
    }
}

pub(super) fn layout(
    features: &[usize],
    matrix: &BinnedMatrix,
    places: &mut [Range<usize>],
) -> Vec<Block> {
    let size = features.len().div_ceil(MIN_BLOCKS).clamp(1, MAX_BLOCK_FEATURES);
    features.chunks(size).for_each(|features| place(features, matrix, places));
    let block = |features: &[usize]| Block { features: features.to_vec(), source: Source::Columns };
    features.chunks(size).map(block).collect()
}

pub(super) fn sparse_layout(
    features: &[usize],
    matrix: &BinnedMatrix,
    places: &mut [Range<usize>],
) -> Vec<Block> {
    let entries = |feature| matrix.sparse_column(feature).map_or(0, |column| column.entries.len());
    let total: usize = features.iter().map(|&feature| entries(feature)).sum();
    let cells: usize = features.iter().map(|&feature| matrix.storage[feature].1 - 1).sum();
    let (per_row, threads) = (total / matrix.rows, rayon::current_num_threads());
    let for_cache = (cells / BLOCK_CELLS).min(per_row / GOOD_ENTRIES_PER_ROW);
    let count = for_cache.next_multiple_of(threads).max(threads.min(per_row / MIN_ENTRIES_PER_ROW));
    let (mut groups, mut seen) = (vec![Vec::new(); count.max(1)], 0);
    for &feature in features {
        groups[seen * count / total].push(feature);
        seen += entries(feature);
    }
    groups.retain(|group| !group.is_empty());
    groups.iter().for_each(|features| place(features, matrix, places));
    let block = |features: Vec<usize>| {
        let rows = SparseRows::new(&features, matrix, places);
        Block { features, source: Source::Rows(rows.into()) }
    };
    groups.into_par_iter().map(block).collect()
}

impl Histograms {
    pub(super) fn build_wide(
        &self,
        block: &Block,
        rows: &NodeRows,
        parent: Option<&mut List<Entry>>,
    ) -> List<Entry> {
        let Scratch { cells, pairs, entries } = &mut *self.wide_scratch.get();
        let count = match &block.source {
            Source::Rows(sparse) => sparse.cell_count,
            _ => block.features.last().map_or(0, |&at| self.places[at].end),
        };
        pairs.resize(BATCH_ROWS, Pair::default());
        cells.resize(cells.len().max(count), Pair::default());
        let cells = &mut cells[..count];
        for run in rows.runs.iter().take_while(|_| !self.runtime.interrupt.is_raised()) {
            let first_row = self.matrix.rows_of(run.shard).start;
            for ids in run.ids.chunks(BATCH_ROWS) {
                vectorized!(self.runtime.simd, simd => {
                    let pairs = rows.gradients.gather(simd, first_row, ids, pairs);
                    match &block.source {
                        Source::Rows(sparse) => add_sparse_rows(simd, sparse, first_row, ids, pairs, cells),
                        _ => self.add_columns(&block.features, run.shard, ids, pairs, cells),
                    }
                });
            }
        }
        let can_split = |entries: &[Entry]| {
            entries.iter().map(|entry| entry.sums.hessian).sum::<f64>() >= rows.min_child_weight
        };
        let mut list = match parent {
            // A child occupies no bin that its parent does not, so the parent's say where to look.
            Some(parent) => {
                let divide = inlined!(|whole: &mut Entry| {
                    let sums = std::mem::take(&mut cells[whole.cell as usize]);
                    whole.sums = whole.sums - sums;
                    (Entry { sums, ..*whole }, [whole.sums.has_rows(), sums.has_rows()])
                });
                vectorized!(self.runtime.simd, _ => parent.split_off(entries, divide))
            }
            None => self.take_all(&block.features, cells, entries),
        };
        if let Source::Rows(sparse) = &block.source {
            list.retain(can_split);
            self.clear(sparse, rows.runs, cells);
        }
        list
    }

    fn add_columns(
        &self,
        features: &[usize],
        shard: usize,
        ids: &[u16],
        pairs: &[Pair],
        cells: &mut [Pair],
    ) {
        for &feature in features {
            let cells = &mut cells[self.places[feature].clone()];
            match self.matrix.codes(shard, feature) {
                Codes::Short(codes) => add_rows(codes, ids, pairs, cells),
                Codes::Word(codes) => add_rows(codes, ids, pairs, cells),
                Codes::Byte(_) | Codes::Sparse(..) => unreachable!("those are in other blocks"),
            }
        }
    }

    /// Moves the occupied cells into a list.
    fn take_all(
        &self,
        features: &[usize],
        cells: &mut [Pair],
        room: &mut Vec<Entry>,
    ) -> List<Entry> {
        room.resize(room.len().max(cells.len()), Entry::default());
        let (mut ends, mut count) = (Vec::with_capacity(features.len()), 0);
        for &feature in features {
            let (first, place, implied) =
                (count, self.places[feature].clone(), implied(&self.matrix, feature));
            for (at, cell) in (0..).zip(place) {
                let sums = std::mem::take(&mut cells[cell]);
                room[count] = Entry { bin: at + u32::from(at >= implied), cell: cell as u32, sums };
                count += usize::from(sums.has_rows());
            }
            ends.extend((count > first).then_some((feature, count)));
        }
        List { ends, items: room[..count].to_vec() }
    }

    /// Rows also add to the cells of features that no list holds.
    fn clear(&self, sparse: &SparseRows, runs: &[Run], cells: &mut [Pair]) {
        if 2 * count_rows(runs) * (sparse.cells.len() / self.matrix.rows + 4) > cells.len() {
            return cells.fill(Pair::default());
        }
        for run in runs {
            let first_row = self.matrix.rows_of(run.shard).start;
            for &cell in run.ids.iter().flat_map(|&id| sparse.of(first_row + usize::from(id))) {
                cells[cell as usize] = Pair::default();
            }
        }
    }
}

fn add_rows<Code: Copy + Into<u32>>(
    codes: &Window<Code>,
    ids: &[u16],
    pairs: &[Pair],
    cells: &mut [Pair],
) {
    for (&id, &pair) in ids.iter().zip(pairs) {
        cells[codes[usize::from(id)].into() as usize] += pair;
    }
}

#[inline(always)]
fn add_sparse_rows<S: Simd>(
    simd: S,
    sparse: &SparseRows,
    first_row: usize,
    ids: &[u16],
    pairs: &[Pair],
    cells: &mut [Pair],
) {
    let cells: &mut [[f64; 2]] = bytemuck::cast_slice_mut(cells);
    for (&id, &pair) in ids.iter().zip(pairs) {
        let pair = f64x2::load_array(simd, bytemuck::cast(pair));
        for &cell in sparse.of(first_row + usize::from(id)) {
            let cell = &mut cells[cell as usize];
            (f64x2::load_array_ref(simd, cell) + pair).store_array(cell);
        }
    }
}
