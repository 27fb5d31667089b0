//! Sums of gradients per bin, for the rows of a node.
//!
//! Features are handled in blocks, the unit of parallel work. Those with byte codes keep a running
//! total for every bin ([`narrow`]). Those with more bins keep only the occupied ones ([`wide`]),
//! so a small node is cheap however many categories there are.

mod narrow;
mod scatter;
mod wide;

pub(crate) use narrow::{LANES, Totals};
pub(crate) use wide::Entry;

use crate::binning::{BinnedMatrix, Bins, Plane, Storage};
use crate::error::Result;
use crate::parallel::{PerThread, Runtime};
use crate::rows::Run;
use crate::sum::Pair;

/// A feature's part in a block.
#[derive(Clone, Copy)]
pub(crate) struct Member {
    pub feature: usize,
    storage: Storage,
    bins: usize,
    /// Where its sums start in the block's buffer.
    offset: usize,
}

/// Features whose sums are built and searched together.
#[derive(Clone)]
pub(crate) enum Block {
    Narrow(Vec<Member>),
    Wide(Vec<Member>),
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

impl Block {
    pub fn members(&self) -> &[Member] {
        let (Block::Narrow(members) | Block::Wide(members)) = self;
        members
    }
}

impl BlockSums {
    /// The sums of the block's member at position `at`.
    pub fn of(&self, at: usize, member: &Member) -> FeatureSums<'_> {
        match self {
            BlockSums::Narrow(totals) => FeatureSums::Running(&totals[narrow::range(member)]),
            BlockSums::Wide(lists) => FeatureSums::Occupied(&lists[at]),
        }
    }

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
    planes: Vec<Plane>,
    runtime: &'a Runtime,
    blocks: Vec<Block>,
    /// The length that every narrow buffer has, so that any can serve any block.
    narrow_length: usize,
    narrow_scratch: PerThread<narrow::Scratch>,
    wide_scratch: PerThread<Vec<Pair>>,
}

impl<'a> Histograms<'a> {
    pub fn new(matrix: &'a BinnedMatrix, bins: &[Bins], runtime: &'a Runtime) -> Result<Self> {
        let member = |(feature, (bins, &storage)): (usize, (&Bins, &Storage))| Member {
            feature,
            storage,
            bins: bins.count(),
            offset: 0,
        };
        let members = bins.iter().zip(&matrix.storage).enumerate().map(member);
        let (narrow, wide): (Vec<_>, Vec<_>) =
            members.partition(|member| matches!(member.storage, Storage::Byte(_)));
        let (narrow_blocks, narrow_length) = narrow::blocks(&narrow);
        Ok(Histograms {
            matrix,
planes: Plane::all(matrix, runtime)?,
            runtime,
            blocks: narrow_blocks.into_iter().chain(wide::blocks(&wide)).collect(),
            narrow_length,
            narrow_scratch: PerThread::new(),
            wide_scratch: PerThread::new(),
        })
    }

    /// The blocks, cut down to the features that `keep` accepts.
    pub fn blocks(&self, keep: impl Fn(usize) -> bool) -> Vec<Block> {
        let mut blocks = self.blocks.clone();
        blocks.retain_mut(|(Block::Narrow(members) | Block::Wide(members))| {
            members.retain(|member| keep(member.feature));
            !members.is_empty()
        });
        blocks
    }

    /// Sums `pairs` over `runs`. Given the sums of these rows' parent, also takes the new sums out
    /// of them, which leaves the sibling's.
    pub fn build(
        &self,
        block: &Block,
        pairs: &[Pair],
        runs: &[Run],
        parent: Option<&mut BlockSums>,
    ) -> BlockSums {
        match (block, parent) {
            (Block::Narrow(members), parent) => {
                let totals = self.build_narrow(members, pairs, runs);
                if let Some(BlockSums::Narrow(parent)) = parent {
                    self.combine(members, parent, &totals, |whole, part| whole - part);
                }
                BlockSums::Narrow(totals)
            }
            (Block::Wide(members), Some(BlockSums::Wide(parent))) => {
                BlockSums::Wide(self.build_wide(members, pairs, runs, Some(parent)))
            }
            (Block::Wide(members), _) => {
                BlockSums::Wide(self.build_wide(members, pairs, runs, None))
            }
        }
    }

    /// Takes back the memory of sums that are no longer needed.
    pub fn recycle(&self, sums: BlockSums) {
        if let BlockSums::Narrow(totals) = sums {
            self.recycle_narrow(totals);
        }
    }
}
