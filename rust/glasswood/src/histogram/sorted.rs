//! Features with few rows to a bin. A node lists its rows in each one's order, and a split divides
//! those lists.

use std::sync::{Arc, Mutex};

use rayon::prelude::*;

use super::list::List;
use super::{Block, Histograms, NodeRows, Source};
use crate::binning::{BinnedMatrix, Bins, Stored};
use crate::error::Result;
use crate::parallel::{Interrupt, lock};
use crate::rows::{Run, count_rows};
use crate::simd::{inlined, vectorized};

/// A block ends once it lists so many rows: enough for a task, and few enough to give each thread some.
const BLOCK_ITEMS: [usize; 2] = [1 << 11, 1 << 14];

pub(super) fn layout(
    features: &[usize],
    matrix: &BinnedMatrix,
    bins: &[Bins],
    interrupt: &Interrupt,
) -> Result<Vec<Block>> {
    let items = |&feature: &usize| {
        matrix.sparse_column(feature).map_or(matrix.rows, |column| column.entries.len())
    };
    let share =
        features.iter().map(items).sum::<usize>().div_ceil(2 * rayon::current_num_threads());
    let size = share.clamp(BLOCK_ITEMS[0], BLOCK_ITEMS[1]);
    let (mut groups, mut filled): (Vec<Vec<usize>>, _) = (Vec::new(), size);
    for &feature in features {
        if filled >= size {
            groups.push(Vec::new());
            filled = 0;
        }
        groups.last_mut().into_iter().for_each(|group| group.push(feature));
        filled += items(&feature);
    }
    let block = |features: Vec<usize>| {
        interrupt.check()?;
        let (mut list, mut next) = (List::<Stored>::default(), Vec::new());
        for &feature in &features {
            next.clear();
            next.resize(bins[feature].count() + 1, 0);
            matrix.visit(feature, |stored| next[stored.code as usize] += 1);
            let mut end = list.items.len();
            next.iter_mut().for_each(|place| (*place, end) = (end, end + *place));
            list.items.resize(end, Stored::default());
            matrix.visit(feature, |stored| {
                list.items[next[stored.code as usize]] = stored;
                next[stored.code as usize] += 1;
            });
            list.ends.push((feature, end));
        }
        list.items.shrink_to_fit();
        Ok(Block { features, source: Source::Sorted(list.into()) })
    };
    groups.into_par_iter().map(block).collect()
}

/// A bit for each row of the matrix, set for those of one node.
pub(crate) struct Marks<'a> {
    bits: Vec<u32>,
    runs: &'a [Run<'a>],
    shard_rows: usize,
    spare: Option<&'a Mutex<Vec<Vec<u32>>>>,
}

#[inline(always)]
fn is_set(bits: &[u32], row: u32) -> bool {
    bits[row as usize / 32] >> (row % 32) & 1 == 1
}

impl Drop for Marks<'_> {
    fn drop(&mut self) {
        let Some(spare) = self.spare else { return };
        if count_rows(self.runs) > self.bits.len() / 8 {
            self.bits.fill(0);
        } else {
            for run in self.runs {
                let bits = &mut self.bits[run.shard * self.shard_rows / 32..];
                run.ids.iter().for_each(|&id| bits[usize::from(id) / 32] = 0);
            }
        }
        lock(spare).push(std::mem::take(&mut self.bits));
    }
}

impl Histograms {
    pub fn mark<'a>(&'a self, runs: &'a [Run<'a>]) -> Marks<'a> {
        let (rows, shard_rows) = (self.matrix.rows, self.matrix.shard_rows);
        let spare = self.spare_marks.as_ref().filter(|_| count_rows(runs) < rows);
        let mut marks = Marks { bits: Vec::new(), runs, shard_rows, spare };
        if let Some(spare) = spare {
            marks.bits = lock(spare).pop().unwrap_or_else(|| vec![0; rows.div_ceil(32)]);
            for run in runs {
                let bits = &mut marks.bits[run.shard * shard_rows / 32..];
                run.ids.iter().for_each(|&id| bits[usize::from(id) / 32] |= 1 << (id % 32));
            }
        }
        marks
    }

    /// The part of a block's whole list that belongs to some features and rows.
    pub(super) fn select(
        &self,
        all: &Arc<List<Stored>>,
        features: &[usize],
        rows: &NodeRows,
    ) -> Arc<List<Stored>> {
        let has_all_rows = count_rows(rows.runs) == self.matrix.rows;
        if has_all_rows && features.len() == all.ends.len() {
            return all.clone();
        }
        let room = &mut *self.sorted_scratch.get();
        room.resize(room.len().max(all.items.len()), Stored::default());
        let (mut ends, mut count) = (Vec::new(), 0);
        for (feature, items) in all.features().filter(|(at, _)| features.binary_search(at).is_ok())
        {
            let first = count;
            for &item in &all.items[items] {
                room[count] = item;
                count += usize::from(has_all_rows || is_set(&rows.marks.bits, item.row));
            }
            ends.extend((count > first).then_some((feature, count)));
        }
        Arc::new(List { ends, items: room[..count].to_vec() })
    }

    pub(super) fn take_marked(
        &self,
        parent: &mut Arc<List<Stored>>,
        marks: &Marks,
    ) -> List<Stored> {
        let bits = &marks.bits[..];
        let divide = inlined!(move |item: &mut Stored| {
            let is_marked = is_set(bits, item.row);
            (*item, [!is_marked, is_marked])
        });
        let (parent, room) = (Arc::make_mut(parent), &mut *self.sorted_scratch.get());
        vectorized!(self.runtime.simd, _ => parent.split_off(room, divide))
    }
}
