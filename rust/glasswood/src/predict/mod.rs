//! Sending rows through trees.
//!
//! Values first become one-byte [`ranks`], and categories [`flags`]. A block of rows goes through the upper levels of a tree
//! all at once ([`tops`]). Below those, and for a few rows, several paths are followed in step
//! ([`walk`]). Either way a row's leaves are added in the order of the trees, so all paths give the
//! same bits.

mod flags;
mod options;
mod ranks;
mod tops;
mod walk;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use options::{Output, PredictOptions};

use crate::data::{Features, Schema};
use crate::simd::{SimdLevel, vectorized};
use crate::tree::Tree;
use ranks::{Block, Plane, Ranker, Row};
use tops::Tops;
use walk::Walker;

/// Rows scored together.
pub(crate) const BLOCK_ROWS: usize = 256;
/// Fewer rows are quicker one at a time.
const MIN_BLOCK_ROWS: usize = 48;

/// A forest's trees, laid out for scoring.
pub(crate) struct Scorer {
    /// The output that each tree adds to.
    outputs: Vec<u32>,
    ranker: Ranker,
    walker: Walker,
    /// Made from `trees` for the first block, since a service may never score one.
    tops: OnceLock<Tops>,
    trees: Vec<Arc<Tree>>,
}

/// One thread's working memory.
#[derive(Default)]
pub(crate) struct Scratch {
    row: Row,
    block: Block,
    sums: Vec<[f64; BLOCK_ROWS]>,
}

/// At most [`BLOCK_ROWS`] rows, and the trees to send them through.
pub(crate) struct Job<'a> {
    pub features: &'a Features<'a>,
    pub rows: Range<usize>,
    pub trees: Range<usize>,
    pub simd: SimdLevel,
}

impl Scorer {
    pub fn new(schema: &Schema, trees: &[Arc<Tree>], outputs: Vec<u32>) -> Self {
        let ranker = Ranker::new(trees, schema);
        Scorer {
            outputs,
            walker: Walker::new(trees, &ranker),
            tops: OnceLock::new(),
            trees: trees.to_vec(),
            ranker,
        }
    }

    /// Adds the leaves to `margins`, which has the same number of outputs for each row.
    pub fn add_leaves(&self, job: &Job, margins: &mut [f64], scratch: &mut Scratch) {
        let outputs = margins.len() / job.rows.len();
        if job.rows.len() >= MIN_BLOCK_ROWS {
            return self.add_to_block(job, margins, outputs, scratch);
        }
        for (at, margins) in job.rows.clone().zip(margins.chunks_exact_mut(outputs)) {
            self.ranker.read_row(job, at, &mut scratch.row);
            let (trees, row) = (job.trees.clone(), &scratch.row);
            if let [margin] = margins {
                let mut sum = *margin;
                self.walker.walk_row(trees, row, |_, _, value| sum += value);
                *margin = sum;
            } else {
                self.walker.walk_row(trees, row, |tree, _, value| {
                    margins[self.outputs[tree] as usize] += value
                });
            }
        }
    }

    fn add_to_block(&self, job: &Job, margins: &mut [f64], outputs: usize, scratch: &mut Scratch) {
        let Scratch { block, sums, .. } = scratch;
        let tops = self.tops.get_or_init(|| Tops::new(&self.trees, &self.ranker));
        sums.resize(outputs, [0.0; BLOCK_ROWS]);
        for (row, margins) in margins.chunks_exact(outputs).enumerate() {
            sums.iter_mut().zip(margins).for_each(|(sums, margin)| sums[row] = *margin);
        }
        vectorized!(job.simd, simd => self.ranker.read_block(simd, job, block));
        let mut exits = Plane([0; BLOCK_ROWS]);
        vectorized!(job.simd, simd => for tree in job.trees.clone() {
            let (top, sums) = (&tops.trees[tree], &mut sums[self.outputs[tree] as usize]);
            tops.find_exits(simd, top, block, &mut exits);
            let exits = bytemuck::cast_slice(&exits.0[..job.rows.len().next_multiple_of(8)]);
            if top.is_whole {
                tops.add_values(simd, top, exits, sums);
            } else {
                self.walker.walk_block((tree, top.levels), (exits, tops.exit_nodes(top)), block, sums);
            }
        });
        for (row, margins) in margins.chunks_exact_mut(outputs).enumerate() {
            margins.iter_mut().zip(&*sums).for_each(|(margin, sums)| *margin = sums[row]);
        }
    }

    /// Writes the position of each row's leaf in each tree, row after row.
    pub fn find_leaves(&self, job: &Job, out: &mut [u32], scratch: &mut Scratch) {
        for (at, out) in job.rows.clone().zip(out.chunks_exact_mut(job.trees.len())) {
            self.ranker.read_row(job, at, &mut scratch.row);
            self.walker.walk_row(job.trees.clone(), &scratch.row, |tree, leaf, _| {
                out[tree - job.trees.start] = leaf as u32
            });
        }
    }
}
