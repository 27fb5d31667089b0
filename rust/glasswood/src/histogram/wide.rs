//! Histograms of features with more than 256 codes, kept as lists of the occupied bins.

use super::{Block, Histograms, Member};
use crate::binning::{Codes, Window};
use crate::rows::Run;
use crate::sum::Pair;

/// Features that share a block also share the trips to memory for the rows' gradients.
const MAX_BLOCK_FEATURES: usize = 16;
const MIN_BLOCKS: usize = 8;

/// The sums over one occupied bin.
#[derive(Clone, Copy, Default)]
pub(crate) struct Entry {
    pub bin: u32,
    pub sums: Pair,
}

pub(super) fn blocks(members: &[Member]) -> impl Iterator<Item = Block> {
    members.chunks(members.len().div_ceil(MIN_BLOCKS).clamp(1, MAX_BLOCK_FEATURES)).map(|members| {
        let (mut members, mut cells) = (members.to_vec(), 0);
        for member in &mut members {
            member.offset = cells;
            cells += member.bins + 1;
        }
        Block::Wide(members)
    })
}

impl Histograms<'_> {
    pub(super) fn build_wide(
        &self,
        members: &[Member],
        pairs: &[Pair],
        runs: &[Run],
        mut parent: Option<&mut Vec<Vec<Entry>>>,
    ) -> Vec<Vec<Entry>> {
        // All zero between uses.
        let cells = &mut *self.wide_scratch.get();
        let needed = members.last().map_or(0, |last| last.offset + last.bins + 1);
        cells.resize(cells.len().max(needed), Pair::default());
        for run in runs.iter().take_while(|_| !self.runtime.interrupt.is_raised()) {
            let pairs = &pairs[self.matrix.rows_of(run.shard)];
            for member in members {
                let cells = &mut cells[member.offset..];
                match self.matrix.codes(run.shard, member.feature) {
                    Codes::Byte(codes) => add_rows(codes, run.ids, pairs, cells),
                    Codes::Short(codes) => add_rows(codes, run.ids, pairs, cells),
                    Codes::Word(codes) => add_rows(codes, run.ids, pairs, cells),
                }
            }
        }
        let drain = |(at, member): (usize, &Member)| {
            let cells = &mut cells[member.offset..=member.offset + member.bins];
            cells[member.bins] = Pair::default();
            match &mut parent {
                Some(parent) => take_from_parent(cells, &mut parent[at]),
                None => {
                    let entry = |(bin, cell)| Entry { bin, sums: std::mem::take(cell) };
                    (0..).zip(cells).map(entry).filter(|entry| entry.sums.has_rows()).collect()
                }
            }
        };
        members.iter().enumerate().map(drain).collect()
    }
}

fn add_rows<Code: Copy + Into<u32>>(
    codes: &Window<Code>,
    ids: &[u16],
    pairs: &[Pair],
    cells: &mut [Pair],
) {
    for &id in ids {
        cells[codes[usize::from(id)].into() as usize] += pairs[usize::from(id)];
    }
}

/// Moves the cells into a list and subtracts them from the parent's. A child occupies no bin that
/// its parent does not, so the parent's list says which cells to visit.
fn take_from_parent(cells: &mut [Pair], parent: &mut Vec<Entry>) -> Vec<Entry> {
    let mut child = vec![Entry::default(); parent.len()];
    let (mut in_child, mut in_sibling) = (0, 0);
    // Writing always and advancing by the condition avoids two unpredictable branches.
    for at in 0..parent.len() {
        let Entry { bin, sums: whole } = parent[at];
        let sums = std::mem::take(&mut cells[bin as usize]);
        child[in_child] = Entry { bin, sums };
        in_child += usize::from(sums.has_rows());
        parent[in_sibling] = Entry { bin, sums: whole - sums };
        in_sibling += usize::from((whole - sums).has_rows());
    }
    parent.truncate(in_sibling);
    child.truncate(in_child);
    child
}
