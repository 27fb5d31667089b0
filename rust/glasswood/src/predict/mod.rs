//! Sending rows through trees.
//!
//! Values first become one-byte [`ranks`], and categories [`flags`]. A block of rows goes through the
//! upper levels of a tree all at once ([`tops`]), as [`masks`]. Below those, and for a few rows,
//! several paths are followed in step ([`walk`]). Where ranking would cost more than it saves, rows
//! go [`unranked`]. A row's leaves are always added in the order of the trees, so all routes give the
//! same bits.

mod bounds;
mod flags;
mod masks;
mod options;
mod ranks;
mod tiers;
mod tops;
mod unranked;
mod walk;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use options::{Output, PredictOptions};

use crate::data::{Features, Schema};
use crate::simd::{SimdLevel, vectorized};
use crate::tree::Tree;
use masks::{Plane, Slots};
use ranks::{Block, Ranker, Row};
use tops::{Tops, add_values};
use unranked::Unranked;
use walk::Walker;

/// Rows scored together.
pub(crate) const BLOCK_ROWS: usize = 256;
/// Fewer rows are quicker one at a time.
const MIN_BLOCK_ROWS: usize = 18;
/// A block pays for every plane, but a sparse row only for what it stores. So it takes this many
/// rows more for each plane per tree.
const ROWS_PER_IDLE_PLANE: usize = 8;
/// Rough costs for a row, in cycles: of a step without ranks, and of a plane in a block and alone.
const UNRANKED_STEP_COST: usize = 8;
const BLOCK_PLANE_COST: usize = 10;
const ROW_PLANE_COST: usize = 25;
/// Trees whose values are added while the sums stay in registers.
const TREES_PER_PASS: usize = 12;

/// A forest's trees, laid out for scoring.
pub(crate) struct Scorer {
    /// The output that each tree adds to.
    outputs: Vec<u32>,
    parallel_trees: usize,
    ranker: Ranker,
    walker: Walker,
    /// Made from `trees` on first use, which may never come.
    tops: OnceLock<Tops>,
    unranked: OnceLock<Unranked>,
    trees: Vec<Arc<Tree>>,
}

/// One thread's working memory.
#[derive(Default)]
pub(crate) struct Scratch {
    row: Row,
    values: Vec<f64>,
    block: Block,
    slots: Option<Box<Slots>>,
}

/// At most [`BLOCK_ROWS`] rows, and the trees to send them through.
pub(crate) struct Job<'a> {
    pub features: &'a Features<'a>,
    pub rows: Range<usize>,
    pub trees: Range<usize>,
    pub simd: SimdLevel,
}

enum Route {
    Block,
    Ranked,
    Unranked,
}

impl Scorer {
    pub fn new(
        schema: &Schema,
        trees: &[Arc<Tree>],
        outputs: Vec<u32>,
        parallel_trees: usize,
    ) -> Self {
        let ranker = Ranker::new(trees, schema);
        Scorer {
            outputs,
            parallel_trees,
            walker: Walker::new(trees, &ranker),
            tops: OnceLock::new(),
            unranked: OnceLock::new(),
            trees: trees.to_vec(),
            ranker,
        }
    }

    /// Adds the leaves to `margins`, which has the same number of outputs for each row.
    pub fn add_leaves(&self, job: &Job, margins: &mut [f64], scratch: &mut Scratch) {
        let outputs = margins.len() / job.rows.len();
        let rows = job.rows.clone().zip(margins.chunks_exact_mut(outputs));
        match self.route(job) {
            Route::Block => self.add_to_block(job, margins, outputs, scratch),
            Route::Ranked => {
                for (at, margins) in rows {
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
            Route::Unranked => {
                let unranked = self.unranked.get_or_init(|| Unranked::new(&self.trees));
                scratch.values.resize(job.features.schema().kinds().len(), 0.0);
                for (at, margins) in rows {
                    job.features.read_row(at, &mut scratch.values);
                    unranked.walk(job.trees.clone(), &scratch.values, |tree, value| {
                        margins[self.outputs[tree] as usize] += value
                    });
                }
            }
        }
    }

    fn route(&self, Job { features, rows, trees, .. }: &Job) -> Route {
        let (planes, is_sparse) = (self.ranker.planes(), features.is_sparse());
        let idle = if is_sparse { planes / trees.len().max(1) } else { 0 };
        let is_block =
            rows.len() >= (MIN_BLOCK_ROWS + ROWS_PER_IDLE_PLANE * idle).min(BLOCK_ROWS / 2);
        let walking = UNRANKED_STEP_COST * trees.len() * self.walker.mean_depth;
        // A block reads only the features in use, and a row all of them.
        let skips_ranks = if is_block {
            features.are_in_rows()
                && walking + features.schema().kinds().len() < BLOCK_PLANE_COST * planes
        } else {
            !is_sparse && walking / 2 < ROW_PLANE_COST * planes
        };
        match (skips_ranks && !self.ranker.has_flags(), is_block) {
            (true, _) => Route::Unranked,
            (false, true) => Route::Block,
            (false, false) => Route::Ranked,
        }
    }

    fn add_to_block(&self, job: &Job, margins: &mut [f64], outputs: usize, scratch: &mut Scratch) {
        vectorized!(job.simd, simd => self.ranker.read_block(simd, job, &mut scratch.block));
        let mut sums = [0.0; BLOCK_ROWS];
        for output in 0..outputs {
            let own = margins[output..].iter().step_by(outputs);
            sums.iter_mut().zip(own).for_each(|(sum, margin)| *sum = *margin);
            let trees = trees_for(output, job.trees.clone(), outputs, self.parallel_trees);
            self.add_trees(job, trees, &mut sums, scratch);
            let own = margins[output..].iter_mut().step_by(outputs);
            own.zip(&sums).for_each(|(margin, sum)| *margin = *sum);
        }
    }

    fn add_trees(
        &self,
        job: &Job,
        trees: impl Iterator<Item = usize>,
        sums: &mut [f64; BLOCK_ROWS],
        Scratch { block, slots, .. }: &mut Scratch,
    ) {
        let tops = self.tops.get_or_init(|| Tops::new(&self.trees, &self.ranker));
        let (slots, rows) = (slots.get_or_insert_default(), job.rows.len());
        // The whole tops whose values are yet to be added.
        let (mut exits, mut values, mut waiting) =
            ([Plane::default(); TREES_PER_PASS], [&[0.0; _]; TREES_PER_PASS], 0);
        vectorized!(job.simd, simd => for tree in trees {
            let top = &tops.trees[tree];
            tops.find_exits(simd, top, &block.masks, slots, &mut exits[waiting]);
            if top.is_whole {
                values[waiting] = tops.exit_values(top);
                waiting += 1;
            }
            if waiting == TREES_PER_PASS || (waiting > 0 && !top.is_whole) {
                add_values(&values[..waiting], &exits, rows, sums);
            }
            if !top.is_whole {
                let exits = &masks::bytes(&exits[waiting])[..rows.next_multiple_of(8)];
                self.walker.walk_block((tree, top.levels), (exits, tops.exit_nodes(top)), block, sums);
                waiting = 0;
            }
            waiting %= TREES_PER_PASS;
        });
        add_values(&values[..waiting], &exits, rows, sums);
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

/// Those of `trees`, which are whole rounds, that add to `output`.
pub(crate) fn trees_for(
    output: usize,
    trees: Range<usize>,
    outputs: usize,
    each: usize,
) -> impl Iterator<Item = usize> {
    let firsts = trees.step_by(outputs * each);
    firsts.flat_map(move |first| first + output * each..first + (output + 1) * each)
}
