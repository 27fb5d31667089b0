//! Sending rows through trees.
//!
//! A block of rows goes through the upper levels of a tree all at once, a byte per row ([`tops`]).
//! Below those, and for a few rows, several paths are walked in step ([`walk`]). Either way a
//! row's leaves are added in the order of the trees, so all paths give the same bits.

mod tops;
mod walk;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::data::{Features, Schema};
use crate::simd::{SimdLevel, vectorized};
use crate::tree::Tree;
use tops::Tops;
use walk::Walker;

/// Rows scored together.
pub(crate) const BLOCK_ROWS: usize = 256;
/// Fewer rows are quicker one at a time.
const MIN_BLOCK_ROWS: usize = 24;

/// A forest's trees, laid out for scoring.
pub(crate) struct Scorer {
    schema: Arc<Schema>,
    trees: Vec<Arc<Tree>>,
    /// The output that each tree adds to.
    outputs: Vec<u32>,
    walker: Walker,
    /// Built on first use, which a service that scores single rows never makes.
    tops: OnceLock<Tops>,
}

/// One thread's working memory.
#[derive(Default)]
pub(crate) struct Scratch {
    values: Vec<f64>,
    keys: Vec<u64>,
    sums: Vec<[f64; BLOCK_ROWS]>,
    tops: tops::Scratch,
}

/// At most [`BLOCK_ROWS`] rows, and the trees to send them through.
pub(crate) struct Job<'a> {
    pub features: &'a Features<'a>,
    pub rows: Range<usize>,
    pub trees: Range<usize>,
    pub simd: SimdLevel,
}

impl Scorer {
    pub fn new(schema: Arc<Schema>, trees: Vec<Arc<Tree>>, outputs: Vec<u32>) -> Self {
        Scorer { walker: Walker::new(&trees), schema, trees, outputs, tops: OnceLock::new() }
    }

    /// Adds the leaves to `margins`, which has the same number of outputs for each row.
    pub fn add_leaves(&self, job: &Job, margins: &mut [f64], scratch: &mut Scratch) {
        let outputs = margins.len() / job.rows.len();
        if job.rows.len() < MIN_BLOCK_ROWS {
            for (row, margins) in job.rows.clone().zip(margins.chunks_exact_mut(outputs)) {
                self.walker.read_row(job, row, &mut scratch.values, &mut scratch.keys);
                let (trees, keys) = (job.trees.clone(), &scratch.keys);
                if let [margin] = margins {
                    let mut sum = *margin;
                    self.walker.walk_row(trees, keys, |_, leaf| sum += self.walker.value(leaf));
                    *margin = sum;
                } else {
                    self.walker.walk_row(trees, keys, |tree, leaf| {
                        margins[self.outputs[tree] as usize] += self.walker.value(leaf);
                    });
                }
            }
            return;
        }

        let Scratch { keys, sums, tops: planes, .. } = scratch;
        sums.resize(outputs, [0.0; BLOCK_ROWS]);
        for (row, margins) in margins.chunks_exact(outputs).enumerate() {
            sums.iter_mut().zip(margins).for_each(|(sums, margin)| sums[row] = *margin);
        }
        let tops = self.tops.get_or_init(|| Tops::new(&self.trees, &self.schema));
        let tops = Some(tops).filter(|tops| tops.pays_off(job.trees.len()));
        vectorized!(job.simd, simd => {
            if let Some(tops) = tops {
                tops.read_block(job, planes);
            }
            if tops.is_none_or(|tops| tops.leave_walking) {
                self.walker.read_block(job, keys);
            }
            for tree in job.trees.clone() {
                let (sums, rows) = (&mut sums[self.outputs[tree] as usize], job.rows.len());
                let add = |row: usize, leaf| sums[row] += self.walker.value(leaf);
                let Some(tops) = tops else {
                    self.walker.walk_block(tree, (0, |_| 0), rows, keys, add);
                    continue;
                };
                let (top, exits) = (&tops.trees[tree], tops.exits(simd, tree, planes));
                if top.is_whole {
                    tops.add_values(simd, top, &exits, rows, sums);
                } else {
                    let nodes = tops.exit_nodes(top);
                    self.walker.walk_block(tree, (top.levels, |row: usize| nodes[usize::from(exits[row])]), rows, keys, add);
                }
            }
        });
        for (row, margins) in margins.chunks_exact_mut(outputs).enumerate() {
            margins.iter_mut().zip(&*sums).for_each(|(margin, sums)| *margin = sums[row]);
        }
    }

    /// Writes the number of each row's leaf in each tree, row after row.
    pub fn find_leaves(&self, job: &Job, out: &mut [u32], scratch: &mut Scratch) {
        for (row, out) in job.rows.clone().zip(out.chunks_exact_mut(job.trees.len().max(1))) {
            self.walker.read_row(job, row, &mut scratch.values, &mut scratch.keys);
            self.walker.walk_row(job.trees.clone(), &scratch.keys, |tree, leaf| {
                out[tree - job.trees.start] = self.trees[tree].number(self.walker.node(tree, leaf));
            });
        }
    }
}
