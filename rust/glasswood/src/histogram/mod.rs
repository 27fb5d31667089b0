//! Sums of gradients per bin, for the rows of a node.
//!
//! Features are handled in blocks, the unit of parallel work. Those with byte codes keep a running
//! total for every bin ([`narrow`]). Those that are sparse or have more bins keep only the occupied
//! ones ([`wide`]), so a small node is cheap however many bins there are. Where few rows share a
//! bin, sums would save nothing, and a node keeps its rows in each feature's order ([`sorted`]).

mod list;
mod narrow;
mod pooled;
mod scatter;
mod sorted;
mod sparse;
mod wide;

use std::ops::Range;
use std::sync::{Arc, Mutex};

pub(crate) use list::Entry;
pub(crate) use narrow::{LANES, Totals};
pub(crate) use sorted::Marks;

use crate::binning::{BinnedMatrix, Bins, Packing, Storage, Stored};
use crate::error::Result;
use crate::gradients::Gradients;
use crate::memory::check_room;
use crate::parallel::{PerThread, Runtime};
use crate::rows::Run;
use list::List;

/// With fewer rows to a bin, a feature's rows are kept sorted. A sparse feature needs fewer,
/// because its splits leave most rows together.
const MIN_ROWS_PER_BIN: usize = 12;
const MIN_ENTRIES_PER_BIN: usize = 3;
/// The bytes up to which a node's sums are always kept.
const MAX_SMALL_SUMS: usize = 32 << 20;

/// Features whose sums are built and searched together.
#[derive(Clone)]
pub(crate) struct Block {
    /// In ascending order.
    pub features: Vec<usize>,
    source: Source,
}

#[derive(Clone)]
enum Source {
    /// Slots of the packing, all in one plane.
    Slots(Vec<usize>),
    /// The matrix's own columns.
    Columns,
    Rows(Arc<sparse::SparseRows>),
    Sorted(Arc<List<Stored>>),
}

/// One block's sums for one node. Whatever the node's total has beyond a feature's sums belongs to
/// its implied code if it is sparse, and is missing otherwise.
pub(crate) enum BlockSums {
    Narrow(Vec<Totals>),
    Wide(List<Entry>),
    Sorted(Arc<List<Stored>>),
}

impl BlockSums {
    /// The memory that dropping them would save. Sorted rows add up to no more than the root's.
    pub fn bytes(&self) -> usize {
        match self {
            BlockSums::Narrow(totals) => size_of_val(&totals[..]),
            BlockSums::Wide(list) => size_of_val(&list.items[..]),
            BlockSums::Sorted(_) => 0,
        }
    }
}

/// The rows to sum over.
pub(crate) struct NodeRows<'a> {
    pub gradients: &'a Gradients<'a>,
    pub runs: &'a [Run<'a>],
    pub marks: Marks<'a>,
    /// A sparse feature whose entries have less hessian cannot make a child, here or further down.
    pub min_child_weight: f64,
}

/// Builds histograms over one binned matrix, reusing its memory from node to node.
pub(crate) struct Histograms {
    pub matrix: BinnedMatrix,
    pub bins: Vec<Bins>,
    pub runtime: Runtime,
    packing: Packing,
    blocks: Vec<Block>,
    /// Where each feature's totals or cells lie in its block's buffer.
    places: Vec<Range<usize>>,
    /// The length that every buffer of totals has, so that any can serve any block.
    buffer_length: usize,
    narrow_scratch: PerThread<narrow::Scratch>,
    wide_scratch: PerThread<wide::Scratch>,
    sorted_scratch: PerThread<Vec<Stored>>,
    /// Cleared bits for [`Marks`]; `None` if no block is sorted.
    spare_marks: Option<Mutex<Vec<Vec<u32>>>>,
}

impl Histograms {
    /// `typical_rows` is about how many rows a node has. It affects only the speed.
    pub fn new(
        matrix: BinnedMatrix,
        bins: Vec<Bins>,
        typical_rows: usize,
        runtime: &Runtime,
    ) -> Result<Self> {
        // A shared byte saves one update per row and costs about as much for each of its codes.
        let packing = Packing::new(&matrix, typical_rows, runtime)?;
        let mut places = vec![0..0; bins.len()];
        let mut blocks = narrow::layout(&packing, &bins, &mut places);
        let buffer_length = places.iter().map(|place| place.end).max().unwrap_or(0);
        let (mut wide, mut sparse, mut sorted) = (vec![], vec![], vec![]);
        for (feature, bins) in bins.iter().enumerate() {
            // Workers can pool sums, but not lists of rows.
            let may_sort = bins.starts().is_some() && !matrix.peers.are_there();
            let is_thin = |rows, per_bin| may_sort && rows < per_bin * bins.count();
            match (matrix.storage[feature].0, matrix.sparse_column(feature)) {
                (Storage::Byte(_) | Storage::Bundled(..), _) => {}
                (_, None) if is_thin(matrix.rows, MIN_ROWS_PER_BIN) => sorted.push(feature),
                (_, None) => wide.push(feature),
                (_, Some(column)) if column.entries.is_empty() => {}
                (_, Some(column))
                    if bins.count() > 8 && is_thin(column.entries.len(), MIN_ENTRIES_PER_BIN) =>
                {
                    sorted.push(feature)
                }
                (_, Some(_)) => sparse.push(feature),
            }
        }
        // A list is held by the root and, divided, by the nodes below it.
        let stored =
            |&at: &usize| matrix.sparse_column(at).map_or(matrix.rows, |own| own.entries.len());
        let listed = wide.iter().chain(&sparse).map(|&at| bins[at].count() * size_of::<Entry>());
        let bytes =
            listed.sum::<usize>() + sorted.iter().map(stored).sum::<usize>() * size_of::<Stored>();
        check_room(2.5 * bytes as f64, format_args!("the histograms of so many bins"))?;
        blocks.extend(wide::layout(&wide, &matrix, &mut places));
        blocks.extend(sparse::layout(&sparse, &matrix, &mut places));
        blocks.extend(sorted::layout(&sorted, &matrix, &bins, &runtime.interrupt)?);
        Ok(Histograms {
            matrix,
            bins,
            runtime: runtime.clone(),
            packing,
            blocks,
            buffer_length,
            places,
            narrow_scratch: PerThread::new(),
            wide_scratch: PerThread::new(),
            sorted_scratch: PerThread::new(),
            spare_marks: (!sorted.is_empty()).then(Mutex::default),
        })
    }

    /// The blocks, cut down to the features that `keep` accepts.
    pub fn blocks(&self, keep: impl Fn(usize) -> bool) -> Vec<Block> {
        let mut blocks = self.blocks.clone();
        blocks.retain_mut(|Block { features, source }| {
            features.retain(|&feature| keep(feature));
            if let Source::Slots(slots) = source {
                slots.retain(|&slot| {
                    self.packing.slots[slot].digits.iter().any(|digit| keep(digit.feature))
                });
            }
            !features.is_empty()
        });
        blocks
    }

    /// Sums the gradients over some rows. Given the sums of these rows' parent, also takes the new
    /// sums out of them, which leaves the sibling's.
    pub fn build(
        &self,
        block: &Block,
        rows: &NodeRows,
        parent: Option<&mut BlockSums>,
    ) -> BlockSums {
        match (&block.source, parent) {
            (Source::Slots(slots), parent) => {
                let pieces = 4 * (rayon::current_num_threads() - 1);
                let totals = self.build_narrow((block, slots), rows.gradients, rows.runs, pieces);
                if let Some(BlockSums::Narrow(parent)) = parent {
                    self.combine(block, parent, &totals, |whole, part| whole - part);
                }
                BlockSums::Narrow(totals)
            }
            (_, Some(BlockSums::Sorted(parent))) => {
                BlockSums::Sorted(self.take_marked(parent, &rows.marks).into())
            }
            (Source::Sorted(all), _) => BlockSums::Sorted(self.select(all, &block.features, rows)),
            (_, Some(BlockSums::Wide(parent))) => {
                BlockSums::Wide(self.build_wide(block, rows, Some(parent)))
            }
            _ => BlockSums::Wide(self.build_wide(block, rows, None)),
        }
    }

    /// A narrow feature's running totals up to and including each bin. Padding repeats the last.
    #[inline(always)]
    pub fn totals_of<'s>(&self, feature: usize, totals: &'s [Totals]) -> &'s [Totals] {
        &totals[self.places[feature].clone()]
    }

    /// Whether the sums over so many rows are worth their memory until the node is split. Those of
    /// very many features can be far larger than the rows, and then subtraction saves no time either.
    pub fn are_worth_keeping(&self, rows: usize) -> bool {
        let narrow = self.blocks.partition_point(|block| matches!(block.source, Source::Slots(_)));
        let bytes = narrow * self.buffer_length * size_of::<Totals>();
        bytes <= MAX_SMALL_SUMS.max(rows * self.packing.slots.len())
    }

    /// Takes back the memory of sums that are no longer needed.
    pub fn recycle(&self, sums: BlockSums) {
        if let BlockSums::Narrow(totals) = sums {
            self.recycle_narrow(totals);
        }
    }
}
