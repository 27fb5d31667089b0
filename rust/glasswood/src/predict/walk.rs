//! Following paths node by node, several in step so that their loads overlap.
//!
//! Values become integer keys that sort as they do. A feature has one key for the splits that send
//! missing values left and one for the others, so a step is one comparison and no branch.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::{BLOCK_ROWS, Job};
use crate::math::{from_sort_key, sort_key};
use crate::simd::vectorized;
use crate::tree::{Rule, Split, Tree};

const LANES: usize = 8;
/// Below this level, a walk checks whether all its paths have ended.
const UNCHECKED_LEVELS: u32 = 8;
/// Set in the source of a split on categories.
const CATEGORICAL: u32 = 1 << 31;

/// A row goes to `left`, plus one if its key in `source` is above `bound`.
///
/// A leaf points at itself and reads source 0, which is always zero. Its bound is thus free to
/// hold its value. The bound of a split on categories is a position in [`Walker::sets`].
#[derive(Clone, Copy)]
struct Step {
    bound: u64,
    source: u32,
    left: u32,
}

#[derive(Clone, Copy)]
struct Root {
    position: u32,
    depth: u32,
}

/// A feature, and the key that its missing values get.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Source {
    feature: usize,
    missing: u64,
}

impl Source {
    #[inline(always)]
    fn key(self, value: f64) -> u64 {
        if value.is_nan() { self.missing } else { sort_key(value) }
    }
}

pub(super) struct Walker {
    steps: Vec<Step>,
    /// One for each tree, and more to make up a last group of lanes.
    roots: Vec<Root>,
    /// From source 1 on.
    sources: Vec<Source>,
    sets: Vec<Split>,
}

impl Walker {
    pub fn new(trees: &[Arc<Tree>]) -> Self {
        let mut walker = Walker { steps: vec![], roots: vec![], sources: vec![], sets: vec![] };
        let mut numbers = HashMap::default();
        for tree in trees {
            let first = walker.steps.len();
            let depth = tree.depths().into_iter().max().unwrap_or(0) as u32;
            walker.roots.push(Root { position: first as u32, depth });
            for (at, node) in tree.nodes.iter().enumerate() {
                let Some(split) = &node.split else {
                    walker.steps.push(Step {
                        bound: node.value.to_bits(),
                        source: 0,
                        left: (first + at) as u32,
                    });
                    continue;
                };
                let missing = if split.missing_goes_left { 0 } else { u64::MAX };
                let source = Source { feature: split.feature, missing };
                let source = *numbers.entry(source).or_insert_with(|| {
                    walker.sources.push(source);
                    walker.sources.len() as u32
                });
                let left = (first + split.left) as u32;
                walker.steps.push(match split.rule {
                    Rule::Threshold(threshold) => {
                        Step { bound: sort_key(threshold) - 1, source, left }
                    }
                    Rule::Categories(_) => {
                        walker.sets.push(split.clone());
                        Step {
                            bound: walker.sets.len() as u64 - 1,
                            source: source | CATEGORICAL,
                            left,
                        }
                    }
                });
            }
        }
        walker.roots.extend([Root { position: walker.steps.len() as u32, depth: 0 }; LANES]);
        walker.steps.push(Step { bound: 0, source: 0, left: walker.steps.len() as u32 });
        walker
    }

    #[inline(always)]
    pub fn value(&self, leaf: u32) -> f64 {
        f64::from_bits(self.steps[leaf as usize].bound)
    }

    /// A leaf's position in its tree.
    pub fn node(&self, tree: usize, leaf: u32) -> usize {
        (leaf - self.roots[tree].position) as usize
    }

    /// One key per source.
    pub fn read_row(&self, job: &Job, row: usize, values: &mut Vec<f64>, keys: &mut Vec<u64>) {
        values.resize(job.features.schema().kinds().len(), 0.0);
        job.features.read_row(row, values);
        keys.clear();
        keys.extend(
            [0].into_iter()
                .chain(self.sources.iter().map(|source| source.key(values[source.feature]))),
        );
    }

    /// [`BLOCK_ROWS`] keys per source.
    pub fn read_block(&self, job: &Job, keys: &mut Vec<u64>) {
        keys.resize((self.sources.len() + 1) * BLOCK_ROWS, 0);
        keys[..BLOCK_ROWS].fill(0);
        let mut values = [0.0; BLOCK_ROWS];
        for (source, keys) in self.sources.iter().zip(keys.chunks_exact_mut(BLOCK_ROWS).skip(1)) {
            job.features.read(source.feature, job.rows.start, &mut values[..job.rows.len()]);
            vectorized!(job.simd, _ => for (key, &value) in keys.iter_mut().zip(&values) {
                *key = source.key(value);
            });
        }
    }

    /// Calls `visit` with each tree, in order, and the row's leaf in it.
    #[inline(always)]
    pub fn walk_row(&self, trees: Range<usize>, keys: &[u64], mut visit: impl FnMut(usize, u32)) {
        for first in trees.clone().step_by(LANES) {
            let roots = &self.roots[first..first + LANES];
            let levels = roots.iter().fold(0, |deepest, root| deepest.max(root.depth));
            let starts = std::array::from_fn(|lane| roots[lane].position);
            let leaves = self.walk(starts, levels, |source, _| keys[source]);
            (first..trees.end).zip(leaves).for_each(|(tree, leaf)| visit(tree, leaf));
        }
    }

    /// Calls `visit` with each row and its leaf. The rows have come so many levels down the tree
    /// already, each to the node that `start` gives.
    #[inline(never)]
    pub fn walk_block(
        &self,
        tree: usize,
        (levels, start): (u32, impl Fn(usize) -> u32),
        rows: usize,
        keys: &[u64],
        mut visit: impl FnMut(usize, u32),
    ) {
        let (root, keys) = (self.roots[tree], keys.as_chunks::<BLOCK_ROWS>().0);
        for first in (0..BLOCK_ROWS / LANES).map(|group| group * LANES).take(rows.div_ceil(LANES)) {
            let starts = std::array::from_fn(|lane| root.position + start(first + lane));
            let leaves =
                self.walk(starts, root.depth - levels, |source, lane| keys[source][first + lane]);
            (first..).zip(leaves).for_each(|(row, leaf)| visit(row, leaf));
        }
    }

    /// `key` gives a lane's key in a source.
    #[inline(always)]
    fn walk(
        &self,
        starts: [u32; LANES],
        levels: u32,
        key: impl Fn(usize, usize) -> u64,
    ) -> [u32; LANES] {
        if self.sets.is_empty() {
            self.descend(starts, levels, |step, lane| key(step.source as usize, lane) > step.bound)
        } else {
            self.descend(starts, levels, |step, lane| {
                let key = key((step.source & !CATEGORICAL) as usize, lane);
                if step.source & CATEGORICAL == 0 {
                    key > step.bound
                } else {
                    self.sets[step.bound as usize].goes_right(from_sort_key(key))
                }
            })
        }
    }

    #[inline(always)]
    fn descend(
        &self,
        mut positions: [u32; LANES],
        levels: u32,
        goes_right: impl Fn(Step, usize) -> bool,
    ) -> [u32; LANES] {
        let steps = &self.steps[..];
        for level in 0..levels {
            if level >= UNCHECKED_LEVELS
                && positions.iter().all(|&at| steps[at as usize].source == 0)
            {
                break;
            }
            for (lane, position) in positions.iter_mut().enumerate() {
                let step = steps[*position as usize];
                *position = step.left + u32::from(goes_right(step, lane));
            }
        }
        positions
    }
}
