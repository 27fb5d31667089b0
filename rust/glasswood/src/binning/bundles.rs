//! Neighbouring sparse features that never share a row, as one-hot columns don't, share a byte.

use super::coding::SparseColumn;

/// A bundle is worth a byte in every row if at least one row in so many has an entry in it.
const MAX_ROWS_PER_ENTRY: usize = 4;
/// Byte 0 stands for every member's implied code.
const MAX_CELLS: usize = 255;

/// One feature's part of a bundle: a run of bytes, one for each code but the implied one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub first: u8,
    pub cells: u8,
    pub implied: u8,
}

impl Member {
    #[inline(always)]
    pub fn byte(self, code: u32) -> u8 {
        self.first + (code - u32::from(code > self.implied.into())) as u8
    }

    #[inline(always)]
    pub fn code(self, byte: u8) -> u32 {
        match byte.wrapping_sub(self.first) {
            cell if cell < self.cells => u32::from(cell) + u32::from(cell >= self.implied),
            _ => self.implied.into(),
        }
    }
}

/// Each bundle's members, by their position in `columns`. `bins` gives a column's number of bins.
pub(super) fn find(
    columns: &[SparseColumn],
    bins: impl Fn(usize) -> usize,
    rows: usize,
) -> Vec<Vec<(usize, Member)>> {
    if columns.is_empty() {
        return Vec::new();
    }
    // Running totals of cells and entries. A feature with too many bins fits no bundle.
    let mut before = vec![(0, 0)];
    for (at, column) in columns.iter().enumerate() {
        let cells = if bins(at) < MAX_CELLS { column.cells } else { MAX_CELLS + 1 };
        before.push((before[at].0 + cells, before[at].1 + column.entries.len()));
    }
    let is_worthwhile =
        |start: usize, end: usize| (before[end].1 - before[start].1) * MAX_ROWS_PER_ENTRY >= rows;
    let (mut bundles, mut start, mut is_taken) = (Vec::new(), 0, vec![false; rows]);
    while start < columns.len() {
        let limit = before.partition_point(|total| total.0 <= before[start].0 + MAX_CELLS) - 1;
        let mut end = start;
        while end < limit
            && is_worthwhile(start, limit)
            && !columns[end].entries.iter().any(|entry| is_taken[entry.row as usize])
        {
            columns[end].entries.iter().for_each(|entry| is_taken[entry.row as usize] = true);
            end += 1;
        }
        columns[start..end]
            .iter()
            .flat_map(|column| &column.entries)
            .for_each(|entry| is_taken[entry.row as usize] = false);
        if is_worthwhile(start, end) {
            let member = |at: usize| {
                let (first, SparseColumn { cells, implied, .. }) =
                    (1 + before[at].0 - before[start].0, &columns[at]);
                (at, Member { first: first as u8, cells: *cells as u8, implied: *implied as u8 })
            };
            bundles.push((start..end).filter(|&at| columns[at].cells > 0).map(member).collect());
        }
        start = end.max(start + 1);
    }
    bundles
}
