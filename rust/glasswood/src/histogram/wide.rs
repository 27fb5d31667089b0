//! Histograms of features with more than 256 codes, kept as lists of the occupied bins.

use super::{Block, Histograms};
use crate::binning::{Codes, Window};
use crate::gradients::Gradients;
use crate::rows::Run;
use crate::simd::vectorized;
use crate::sum::Pair;

/// Features that share a block also share the trips to memory for the rows' gradients.
const MAX_BLOCK_FEATURES: usize = 16;
const MIN_BLOCKS: usize = 4;
const BATCH_ROWS: usize = 4096;

/// The sums over one occupied bin.
#[derive(Clone, Copy, Default)]
pub(crate) struct Entry {
    pub bin: u32,
    pub sums: Pair,
}

#[derive(Default)]
pub(super) struct Scratch {
    /// For each feature of a block, a cell per code. All are zero between uses.
    cells: Vec<Vec<Pair>>,
    pairs: Vec<Pair>,
    entries: Vec<Entry>,
}

pub(super) fn layout(features: &[usize]) -> impl Iterator<Item = Block> {
    let size = features.len().div_ceil(MIN_BLOCKS).clamp(1, MAX_BLOCK_FEATURES);
    features.chunks(size).map(|features| Block { features: features.to_vec(), slots: Vec::new() })
}

impl Histograms<'_> {
    pub(super) fn build_wide(
        &self,
        Block { features, .. }: &Block,
        gradients: &Gradients,
        runs: &[Run],
        mut parent: Option<&mut Vec<Vec<Entry>>>,
    ) -> Vec<Vec<Entry>> {
        let Scratch { cells, pairs, entries } = &mut *self.wide_scratch.get();
        pairs.resize(BATCH_ROWS, Pair::default());
        cells.resize(MAX_BLOCK_FEATURES, Vec::new());
        for (cells, &feature) in cells.iter_mut().zip(features) {
            cells.resize(cells.len().max(self.bins[feature].count() + 1), Pair::default());
        }
        for run in runs.iter().take_while(|_| !self.runtime.interrupt.is_raised()) {
            let first_row = self.matrix.rows_of(run.shard).start;
            for ids in run.ids.chunks(BATCH_ROWS) {
                let pairs = vectorized!(self.runtime.simd, simd => gradients.gather(simd, first_row, ids, pairs));
                for (cells, &feature) in cells.iter_mut().zip(features) {
                    match self.matrix.codes(run.shard, feature) {
                        Codes::Byte(codes) => add_rows(codes, ids, pairs, cells),
                        Codes::Short(codes) => add_rows(codes, ids, pairs, cells),
                        Codes::Word(codes) => add_rows(codes, ids, pairs, cells),
                    }
                }
            }
        }
        let drain = |(at, &feature): (usize, &usize)| {
            let bins = self.bins[feature].count();
            cells[at][bins] = Pair::default();
            let cells = &mut cells[at][..bins];
            entries.resize(entries.len().max(bins), Entry::default());
            let count = match &mut parent {
                Some(parent) => take_from_parent(cells, &mut parent[at], entries),
                None => take_all(cells, entries),
            };
            entries[..count].to_vec()
        };
        features.iter().enumerate().map(drain).collect()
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

/// Moves the occupied cells to the start of `out`, and returns their number.
fn take_all(cells: &mut [Pair], out: &mut [Entry]) -> usize {
    let mut count = 0;
    // Writing always and advancing by the condition avoids an unpredictable branch.
    for (bin, cell) in (0..).zip(cells) {
        let sums = std::mem::take(cell);
        out[count] = Entry { bin, sums };
        count += usize::from(sums.has_rows());
    }
    count
}

/// The same, and subtracts them from the parent's. A child occupies no bin that its parent does
/// not, so the parent's list says which cells to visit.
fn take_from_parent(cells: &mut [Pair], parent: &mut Vec<Entry>, out: &mut [Entry]) -> usize {
    let (mut count, mut in_sibling) = (0, 0);
    let list = &mut parent[..];
    for at in 0..list.len() {
        let Entry { bin, sums: whole } = list[at];
        let sums = std::mem::take(&mut cells[bin as usize]);
        out[count] = Entry { bin, sums };
        count += usize::from(sums.has_rows());
        list[in_sibling] = Entry { bin, sums: whole - sums };
        in_sibling += usize::from((whole - sums).has_rows());
    }
    parent.truncate(in_sibling);
    // The memory of all waiting nodes must stay in proportion to their rows.
    if parent.capacity() > 4 * in_sibling {
        parent.shrink_to_fit();
    }
    count
}
