//! Sums of gradients per bin, for the rows of a node.
//!
//! Features are handled in blocks, the unit of parallel work. Those with byte codes keep a running
//! total for every bin ([`narrow`]). Those with more bins keep only the occupied ones ([`wide`]),
//! so a small node is cheap however many categories there are.

mod narrow;
mod scatter;
mod wide;

use std::ops::Range;

pub(crate) use narrow::{LANES, Totals};
pub(crate) use wide::Entry;

use crate::binning::{BinnedMatrix, Bins, Packing, Storage};
use crate::error::Result;
use crate::gradients::Gradients;
use crate::parallel::{PerThread, Runtime};
use crate::rows::Run;

/// Features whose sums are built and searched together.
#[derive(Clone)]
pub(crate) struct Block {
    /// In ascending order.
    pub features: Vec<usize>,
    /// The slots that hold them, all in one plane; empty if the features are wide.
    slots: Vec<usize>,
}

/// One block's sums for one node. Missing values are whatever the node's total has beyond them.
pub(crate) enum BlockSums {
    Narrow(Vec<Totals>),
    Wide(Vec<Vec<Entry>>),
}

/// One feature's sums for one node.
#[derive(Clone, Copy)]
pub(crate) enum FeatureSums<'a> {
    /// Running totals up to and including each bin. Padding repeats the last.
    Running(&'a [Totals]),
    /// The occupied bins in ascending order.
    Occupied(&'a [Entry]),
}

impl BlockSums {
    pub fn bytes(&self) -> usize {
        match self {
            BlockSums::Narrow(totals) => size_of_val(&totals[..]),
            BlockSums::Wide(lists) => lists.iter().map(|list| size_of_val(&list[..])).sum(),
        }
    }
}

/// Builds histograms over one binned matrix, reusing its memory from node to node.
pub(crate) struct Histograms<'a> {
    matrix: &'a BinnedMatrix,
    bins: &'a [Bins],
    packing: Packing<'a>,
    runtime: &'a Runtime,
    blocks: Vec<Block>,
    /// Where each narrow feature's totals lie in its block's buffer.
    places: Vec<Range<usize>>,
    /// The length that every such buffer has, so that any can serve any block.
    buffer_length: usize,
    narrow_scratch: PerThread<narrow::Scratch>,
    wide_scratch: PerThread<wide::Scratch>,
}

impl<'a> Histograms<'a> {
    /// `typical_rows` is about how many rows a node has. It affects only the speed.
    pub fn new(
        matrix: &'a BinnedMatrix,
        bins: &'a [Bins],
        typical_rows: usize,
        runtime: &'a Runtime,
    ) -> Result<Self> {
        // A shared byte saves one update per row and costs about as much for each of its codes.
        let packing = Packing::new(matrix, typical_rows, runtime)?;
        let (mut blocks, places) = narrow::layout(&packing, bins);
        let is_wide = |&feature: &usize| !matches!(matrix.storage[feature].0, Storage::Byte(_));
        blocks.extend(wide::layout(&(0..bins.len()).filter(is_wide).collect::<Vec<_>>()));
        Ok(Histograms {
            matrix,
            bins,
            packing,
            runtime,
            blocks,
            buffer_length: places.iter().map(|place| place.end).max().unwrap_or(0),
            places,
            narrow_scratch: PerThread::new(),
            wide_scratch: PerThread::new(),
        })
    }

    /// The blocks, cut down to the features that `keep` accepts.
    pub fn blocks(&self, keep: impl Fn(usize) -> bool) -> Vec<Block> {
        let mut blocks = self.blocks.clone();
        blocks.retain_mut(|Block { features, slots }| {
            features.retain(|&feature| keep(feature));
            slots.retain(|&slot| {
                self.packing.slots[slot].digits.iter().any(|digit| keep(digit.feature))
            });
            !features.is_empty()
        });
        blocks
    }

    /// Sums the gradients over `runs`. Given the sums of these rows' parent, also takes the new
    /// sums out of them, which leaves the sibling's.
    pub fn build(
        &self,
        block: &Block,
        gradients: &Gradients,
        runs: &[Run],
        parent: Option<&mut BlockSums>,
    ) -> BlockSums {
        if block.slots.is_empty() {
            let parent = if let Some(BlockSums::Wide(lists)) = parent { Some(lists) } else { None };
            return BlockSums::Wide(self.build_wide(block, gradients, runs, parent));
        }
        let totals =
            self.build_narrow(block, gradients, runs, 4 * (rayon::current_num_threads() - 1));
        if let Some(BlockSums::Narrow(parent)) = parent {
            self.combine(block, parent, &totals, |whole, part| whole - part);
        }
        BlockSums::Narrow(totals)
    }

    /// The sums of the block's feature at position `at`.
    #[inline(always)]
    pub fn feature_sums<'s>(
        &self,
        block: &Block,
        sums: &'s BlockSums,
        at: usize,
    ) -> FeatureSums<'s> {
        match sums {
            BlockSums::Narrow(totals) => {
                FeatureSums::Running(&totals[self.places[block.features[at]].clone()])
            }
            BlockSums::Wide(lists) => FeatureSums::Occupied(&lists[at]),
        }
    }

    /// Takes back the memory of sums that are no longer needed.
    pub fn recycle(&self, sums: BlockSums) {
        if let BlockSums::Narrow(totals) = sums {
            self.recycle_narrow(totals);
        }
    }
}
