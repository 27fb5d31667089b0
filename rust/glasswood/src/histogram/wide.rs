//! Histograms of features that are sparse or have more than 256 codes, as lists of the occupied bins.

use std::ops::Range;

use rayon::prelude::*;

use super::list::{Entry, List};
use super::sparse::implied;
use super::{Block, Histograms, NodeRows, Source};
use crate::binning::{BinnedMatrix, Codes, Window};
use crate::gradients::Gradients;
use crate::rows::Run;
use crate::simd::{inlined, vectorized};
use crate::sum::Pair;

/// Features that share a block also share the trips to memory for the rows' gradients.
const MAX_BLOCK_FEATURES: usize = 16;
const MIN_BLOCKS: usize = 4;
const BATCH_ROWS: usize = 4096;
/// With this many updates to a cell, threads share a sparse block's rows and add up their own cells.
const MIN_UPDATES_TO_DIVIDE: usize = 16;

#[derive(Default)]
pub(super) struct Scratch {
    /// A cell for each code of each feature of a block. All are zero between uses.
    cells: Vec<Pair>,
    pairs: Vec<Pair>,
    entries: Vec<Entry>,
}

/// Blocks of features that have a code for every row. Writes each one's cells to `places`.
pub(super) fn layout(
    features: &[usize],
    matrix: &BinnedMatrix,
    places: &mut [Range<usize>],
) -> Vec<Block> {
    let block = |features: &[usize]| {
        let mut end = 0;
        for &feature in features {
            places[feature] = end..end + matrix.storage[feature].1;
            end = places[feature].end;
        }
        Block { features: features.to_vec(), source: Source::Columns }
    };
    features
        .chunks(features.len().div_ceil(MIN_BLOCKS).clamp(1, MAX_BLOCK_FEATURES))
        .map(block)
        .collect()
}

impl Histograms {
    pub(super) fn build_wide(
        &self,
        block: &Block,
        rows: &NodeRows,
        parent: Option<&mut List<Entry>>,
    ) -> List<Entry> {
        let (count, updates) = match &block.source {
            Source::Rows(sparse) => (sparse.cell_count, sparse.updates(rows.runs)),
            _ => (block.features.last().map_or(0, |&at| self.places[at].end), 0),
        };
        let pieces = (updates / (MIN_UPDATES_TO_DIVIDE * count + 4 * BATCH_ROWS))
            .min(rayon::current_num_threads());
        let sum_piece = |runs: &[Run]| {
            let mut cells = vec![Pair::default(); count];
            self.add_runs(
                block,
                rows.gradients,
                runs,
                &mut self.wide_scratch.get().pairs,
                &mut cells,
            );
            cells
        };
        let parts: Vec<Vec<Pair>> = match pieces.min(rows.runs.len()) {
            0 | 1 => Vec::new(),
            pieces => {
                rows.runs.par_chunks(rows.runs.len().div_ceil(pieces)).map(sum_piece).collect()
            }
        };
        let Scratch { cells, pairs, entries } = &mut *self.wide_scratch.get();
        cells.resize(cells.len().max(count), Pair::default());
        let cells = &mut cells[..count];
        if parts.is_empty() {
            self.add_runs(block, rows.gradients, rows.runs, pairs, cells);
        }
        for part in parts {
            cells.iter_mut().zip(part).for_each(|(cell, part)| *cell += part);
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
            sparse.clear(rows.runs, self.matrix.shard_rows, cells);
        }
        list
    }

    fn add_runs(
        &self,
        block: &Block,
        gradients: &Gradients,
        runs: &[Run],
        pairs: &mut Vec<Pair>,
        cells: &mut [Pair],
    ) {
        pairs.resize(BATCH_ROWS, Pair::default());
        for run in runs.iter().take_while(|_| !self.runtime.interrupt.is_raised()) {
            let first_row = self.matrix.rows_of(run.shard).start;
            for ids in run.ids.chunks(BATCH_ROWS) {
                vectorized!(self.runtime.simd, simd => {
                    let pairs = gradients.gather(simd, first_row, ids, pairs);
                    match &block.source {
                        Source::Rows(sparse) => sparse.add(simd, first_row, ids, pairs, cells),
                        _ => self.add_columns(&block.features, run.shard, ids, pairs, cells),
                    }
                });
            }
        }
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
                _ => unreachable!("those are in other blocks"),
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
}

fn add_rows<Code: Copy + Into<u32>>(
    codes: &Window<Code>,
    ids: &[u16],
    pairs: &[Pair],
    cells: &mut [Pair],
) {
    // One by one, each row's code would wait for the store before it.
    let code = |id: u16| codes[usize::from(id)].into() as usize;
    let ((steps, rest), (pair_steps, rest_pairs)) = (ids.as_chunks::<8>(), pairs.as_chunks::<8>());
    for (ids, pairs) in steps.iter().zip(pair_steps) {
        ids.map(code).into_iter().zip(pairs).for_each(|(code, &pair)| cells[code] += pair);
    }
    rest.iter().zip(rest_pairs).for_each(|(&id, &pair)| cells[code(id)] += pair);
}
