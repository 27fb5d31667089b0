//! Sparse features row by row, as the cells that each row adds to.

use std::ops::Range;

use fearless_simd::{f64x2, prelude::*};
use rayon::prelude::*;

use super::{Block, Source};
use crate::binning::BinnedMatrix;
use crate::memory::prefer_huge_pages;
use crate::rows::{Run, count_rows};
use crate::simd::prefetch;
use crate::sum::Pair;

/// A block's cells should fit the second-level cache, but a row costs as much as a few entries in
/// every block.
const BLOCK_CELLS: usize = 1 << 15;
const MIN_ENTRIES_PER_ROW: usize = 12;
/// Entries whose cells are looked up at once. One by one, each would wait for the store before it.
const STEP: usize = 4;

pub(super) struct SparseRows {
    starts: Vec<usize>,
    /// A row's last step is filled up with the first cells, which belong to no feature.
    steps: Vec<[u32; STEP]>,
    pub cell_count: usize,
}

/// The code that a feature's rows are never summed under, and which needs no cell.
pub(super) fn implied(matrix: &BinnedMatrix, feature: usize) -> u32 {
    matrix.sparse_column(feature).map_or(u32::MAX, |column| column.implied)
}

/// Divides the features into blocks, and writes each one's cells to `places`.
pub(super) fn layout(
    features: &[usize],
    matrix: &BinnedMatrix,
    places: &mut [Range<usize>],
) -> Vec<Block> {
    let columns = features.iter().filter_map(|&feature| matrix.sparse_column(feature));
    let (entries, cells): (Vec<_>, Vec<_>) =
        columns.map(|column| (column.entries.len(), column.cells)).unzip();
    let (total, all_cells) = (entries.iter().sum::<usize>(), cells.iter().sum::<usize>());
    let threads = rayon::current_num_threads();
    let wanted = if all_cells < BLOCK_CELLS / 8 {
        1
    } else {
        all_cells.div_ceil(BLOCK_CELLS).next_multiple_of(threads)
    };
    let count = wanted.min(total / matrix.rows / MIN_ENTRIES_PER_ROW + 1);
    let (mut groups, mut seen) = (vec![Vec::<usize>::new(); count], 0);
    for ((&feature, entries), cells) in features.iter().zip(entries).zip(cells) {
        let group = &mut groups[seen * count / total];
        let first = group.last().map_or(STEP, |&last| places[last].end);
        (places[feature], seen) = (first..first + cells, seen + entries);
        group.push(feature);
    }
    groups.retain(|group| !group.is_empty());
    let block = |features: Vec<usize>| {
        let rows = SparseRows::new(&features, matrix, places);
        Block { features, source: Source::Rows(rows.into()) }
    };
    groups.into_par_iter().map(block).collect()
}

impl SparseRows {
    fn new(features: &[usize], matrix: &BinnedMatrix, places: &[Range<usize>]) -> Self {
        let mut next = vec![0usize; matrix.rows];
        features.iter().for_each(|&at| matrix.visit(at, |entry| next[entry.row as usize] += 1));
        let mut starts = vec![0; matrix.rows + 1];
        for (row, next) in next.iter_mut().enumerate() {
            (starts[row + 1], *next) = (starts[row] + next.div_ceil(STEP), starts[row] * STEP);
        }
        let mut steps = Vec::with_capacity(starts[matrix.rows]);
        prefer_huge_pages(steps.spare_capacity_mut());
        steps.resize(starts[matrix.rows], std::array::from_fn(|lane| lane as u32));
        let cells = steps.as_flattened_mut();
        for &feature in features {
            let (first, implied) = (places[feature].start as u32, implied(matrix, feature));
            matrix.visit(feature, |entry| {
                let next = &mut next[entry.row as usize];
                cells[*next] = first + entry.code - u32::from(entry.code > implied);
                *next += 1;
            });
        }
        SparseRows { starts, steps, cell_count: features.last().map_or(0, |&at| places[at].end) }
    }

    #[inline(always)]
    fn of(&self, row: usize) -> &[[u32; STEP]] {
        &self.steps[self.starts[row]..self.starts[row + 1]]
    }

    /// About how many cells these rows add to.
    pub fn updates(&self, runs: &[Run]) -> usize {
        count_rows(runs) * STEP * self.steps.len().div_ceil(self.starts.len())
    }

    #[inline(always)]
    pub fn add<S: Simd>(
        &self,
        simd: S,
        first_row: usize,
        ids: &[u16],
        pairs: &[Pair],
        cells: &mut [Pair],
    ) {
        let cells: &mut [[f64; 2]] = bytemuck::cast_slice_mut(cells);
        let mut rows: [&[[u32; STEP]]; 64] = [&[]; 64];
        for (ids, pairs) in ids.chunks(rows.len()).zip(pairs.chunks(rows.len())) {
            // Finding many rows first lets their trips to memory overlap.
            for (steps, &id) in rows.iter_mut().zip(ids) {
                *steps = self.of(first_row + usize::from(id));
                prefetch(steps, 0);
            }
            for (steps, &pair) in rows.iter().zip(pairs) {
                let pair = f64x2::load_array(simd, bytemuck::cast(pair));
                for &step in *steps {
                    for cell in step {
                        let cell = &mut cells[cell as usize];
                        (f64x2::load_array_ref(simd, cell) + pair).store_array(cell);
                    }
                }
            }
        }
    }

    /// Rows also add to the cells of features that no list holds.
    pub fn clear(&self, runs: &[Run], shard_rows: usize, cells: &mut [Pair]) {
        if 2 * self.updates(runs) > cells.len() {
            return cells.fill(Pair::default());
        }
        for run in runs {
            for step in
                run.ids.iter().flat_map(|&id| self.of(run.shard * shard_rows + usize::from(id)))
            {
                step.iter().for_each(|&cell| cells[cell as usize] = Pair::default());
            }
        }
    }
}
