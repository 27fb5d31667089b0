//! Growing one tree: search a node, divide its rows, and go on with the children.

mod categorical;
mod grown;
mod order;
mod ordered;
mod penalty;
mod search;

use std::sync::Mutex;

use rayon::prelude::*;

pub(crate) use categorical::CategoryLimits;
pub(crate) use grown::{Arrival, GrownTree};
pub use order::GrowPolicy;
pub(crate) use penalty::Penalty;

use crate::binning::{BinnedMatrix, Bins};
use crate::error::Result;
use crate::gradients::Gradients;
use crate::histogram::{Block, BlockSums, Histograms};
use crate::parallel::{PerThread, Runtime, has_idle_thread, lock};
use crate::rng::Key;
use crate::rows::{Router, Run, count_rows};
use crate::sampling::ColumnSample;
use crate::simd::vectorized;
use crate::sum::Pair;
use grown::{GrownNode, GrownSplit};
use search::{BinRule, Candidate, Search};

const MIN_ROWS_TO_PARTITION_IN_PARALLEL: usize = 6000;

/// The shape and regularisation of the trees. Absent limits are `usize::MAX`.
pub(crate) struct Settings {
    pub penalty: Penalty,
    pub categories: CategoryLimits,
    pub learning_rate: f64,
    pub policy: GrowPolicy,
    pub max_depth: usize,
    pub max_leaves: usize,
    pub colsample_bytree: f64,
    pub colsample_bylevel: f64,
    pub colsample_bynode: f64,
}

/// Grows trees on one binned matrix, any number of them at once.
pub(crate) struct Grower<'a> {
    settings: &'a Settings,
    matrix: &'a BinnedMatrix,
    bins: &'a [Bins],
    runtime: &'a Runtime,
    histograms: Histograms<'a>,
    category_scratch: PerThread<categorical::Scratch>,
}

impl<'a> Grower<'a> {
    pub fn new(
        settings: &'a Settings,
        matrix: &'a BinnedMatrix,
        bins: &'a [Bins],
        runtime: &'a Runtime,
    ) -> Result<Self> {
        let leaves = settings.max_leaves.min(1 << settings.max_depth.min(16));
        let histograms = Histograms::new(matrix, bins, 4 * matrix.rows / leaves, runtime)?;
        Ok(Grower {
            settings,
            matrix,
            bins,
            runtime,
            histograms,
            category_scratch: PerThread::new(),
        })
    }

    /// Fits a tree to the gradients of the rows in `runs`, which add up to `total`. Also returns how
    /// far down the tree those rows got, shard by shard. After an interrupt, the tree is useless.
    pub fn grow<'r>(
        &self,
        gradients: Gradients,
        runs: Vec<Run<'r>>,
        total: Pair,
        key: Key,
    ) -> (GrownTree, Vec<Vec<Arrival<'r>>>) {
        let columns =
            ColumnSample::all(self.bins.len()).draw(key.at(0), self.settings.colsample_bytree);
        let growth = Growth {
            grower: self,
            gradients,
            blocks: self.histograms.blocks(|feature| columns.contains(feature)),
            columns,
            level_key: key.at(1),
            record: Mutex::new(Record {
                nodes: vec![self.leaf(total)],
                arrivals: (0..self.matrix.shards()).map(|_| Vec::new()).collect(),
            }),
        };
        if let Some(root) = growth.open(Node { id: 0, depth: 0, key: key.at(2), total, runs }) {
            growth.grow_from(root);
        }
        let mut record = lock(&growth.record);
        (GrownTree(std::mem::take(&mut record.nodes)), std::mem::take(&mut record.arrivals))
    }

    fn leaf(&self, total: Pair) -> GrownNode {
        let value = self.settings.learning_rate * self.settings.penalty.weight(total);
        // Rounded to the 24 significant bits of a float32, so that a scorer or a file that holds
        // leaves in that type is exact, but with float64's range, so that units don't matter.
        let value = f64::from_bits((value.to_bits() + (1 << 28)) & !((1 << 29) - 1));
        GrownNode { total, value, split: None }
    }
}

/// A node that has its rows.
struct Node<'r> {
    id: usize,
    depth: usize,
    /// Follows from the path to the node, and not from `id`, which depends on the threads.
    key: Key,
    total: Pair,
    runs: Vec<Run<'r>>,
}

/// A node with a split that is worth making.
struct OpenNode<'r> {
    node: Node<'r>,
    best: Candidate,
    /// Its sums for each block; empty if they were dropped to save memory.
    sums: Vec<BlockSums>,
}

struct Record<'r> {
    nodes: Vec<GrownNode>,
    arrivals: Vec<Vec<Arrival<'r>>>,
}

/// One tree in the making.
struct Growth<'a, 'r> {
    grower: &'a Grower<'a>,
    gradients: Gradients<'a>,
    blocks: Vec<Block>,
    columns: ColumnSample,
    level_key: Key,
    record: Mutex<Record<'r>>,
}

impl<'r> Growth<'_, 'r> {
    /// Makes a node's split, and returns those of its children that are worth splitting in turn.
    fn expand(&self, OpenNode { node, best, sums }: OpenNode<'r>) -> [Option<OpenNode<'r>>; 2] {
        let totals = [best.left, node.total - best.left];
        if !totals.iter().any(|&total| self.may_split(node.depth + 1, total)) {
            self.finish_with_leaves(OpenNode { node, best, sums });
            return [None, None];
        }
        let router = self.router(&best);
        let [left_runs, right_runs] = self.partition(node.runs, best.feature, &router);
        let first_child = self.record_split(node.id, best, router, totals);
        let mut children = [(0, left_runs), (1, right_runs)].map(|(side, runs)| Node {
            id: first_child + side,
            depth: node.depth + 1,
            key: node.key.at(side as u64),
            total: totals[side],
            runs,
        });
        if sums.is_empty() {
            return children.map(|child| self.open(child));
        }
        let is_right_smaller = count_rows(&children[1].runs) < count_rows(&children[0].runs);
        children.rotate_left(is_right_smaller.into());
        let mut open = self.open_siblings(children, sums);
        open.rotate_left(is_right_smaller.into());
        open
    }

    /// Searches a node by summing over its own rows.
    fn open(&self, node: Node<'r>) -> Option<OpenNode<'r>> {
        let Some(columns) = self.columns_for(&node) else { return self.keep(node, None, vec![]) };
        let search_block = |block| {
            let sums = self.grower.histograms.build(block, &self.gradients, &node.runs, None);
            (self.search(block, &sums, node.total, Some(&columns)), sums)
        };
        let (best, sums): (Vec<_>, _) = self.blocks.par_iter().map(search_block).unzip();
        self.keep(node, best.into_iter().fold(None, Candidate::better), sums)
    }

    /// Searches two siblings: the smaller by its rows, the larger by subtraction from their
    /// parent's sums. Each block is searched while it is still in the cache.
    fn open_siblings(
        &self,
        [small, large]: [Node<'r>; 2],
        mut sums: Vec<BlockSums>,
    ) -> [Option<OpenNode<'r>>; 2] {
        let (small_columns, large_columns) = (self.columns_for(&small), self.columns_for(&large));
        let search_block = |(block, sums): (&Block, &mut BlockSums)| {
            let small_sums =
                self.grower.histograms.build(block, &self.gradients, &small.runs, Some(sums));
            let small_best = self.search(block, &small_sums, small.total, small_columns.as_ref());
            (small_sums, small_best, self.search(block, sums, large.total, large_columns.as_ref()))
        };
        let results: Vec<_> = self.blocks.par_iter().zip(&mut sums).map(search_block).collect();
        let (mut small_sums, mut small_best, mut large_best) = (Vec::new(), None, None);
        for (sums, for_small, for_large) in results {
            small_sums.push(sums);
            small_best = Candidate::better(small_best, for_small);
            large_best = Candidate::better(large_best, for_large);
        }
        [self.keep(small, small_best, small_sums), self.keep(large, large_best, sums)]
    }

    fn search(
        &self,
        block: &Block,
        sums: &BlockSums,
        total: Pair,
        columns: Option<&ColumnSample>,
    ) -> Option<Candidate> {
        let (columns, grower) = (columns?, self.grower);
        let mut search = Search::new(&grower.settings.penalty, total);
        let scratch = &mut *grower.category_scratch.get();
        vectorized!(grower.runtime.simd, simd => {
            for (at, &feature) in block.features.iter().enumerate() {
                let sums = grower.histograms.feature_sums(block, sums, at);
                match grower.bins[feature] {
                    _ if !columns.contains(feature) => {}
                    Bins::Cuts(_) => ordered::search(simd, &mut search, feature, sums),
                    Bins::Categories(count) => {
                        let limits = grower.settings.categories;
                        categorical::search(&mut search, (feature, count), sums, limits, scratch);
                    }
                }
            }
        });
        search.best
    }

    fn may_split(&self, depth: usize, total: Pair) -> bool {
        let Grower { settings, runtime, .. } = self.grower;
        depth < settings.max_depth
            && settings.penalty.allows_split(total)
            && !runtime.interrupt.is_raised()
    }

    /// The features that a node may split on, if it may split at all.
    fn columns_for(&self, node: &Node) -> Option<ColumnSample> {
        let settings = self.grower.settings;
        self.may_split(node.depth, node.total).then(|| {
            self.columns
                .draw(self.level_key.at(node.depth as u64), settings.colsample_bylevel)
                .draw(node.key.at(2), settings.colsample_bynode)
        })
    }

    fn router(&self, best: &Candidate) -> Router {
        let bins = self.grower.bins[best.feature].count();
        match &best.rule {
            BinRule::From(first) => Router::from_bin(bins, *first, best.missing_goes_left),
            BinRule::Among(set) => Router::among(bins, set, best.missing_goes_left),
        }
    }

    fn partition(&self, runs: Vec<Run<'r>>, feature: usize, router: &Router) -> [Vec<Run<'r>>; 2] {
        let Grower { matrix, runtime, .. } = self.grower;
        let divide = |run: Run<'r>| {
            let codes = matrix.codes(run.shard, feature);
            <(_, _)>::from(vectorized!(runtime.simd, simd => router.partition(simd, codes, run)))
        };
        let rows = count_rows(&runs);
        let (left, right): (Vec<_>, Vec<_>) = if rows >= MIN_ROWS_TO_PARTITION_IN_PARALLEL
            && (rows >= 10 * MIN_ROWS_TO_PARTITION_IN_PARALLEL || has_idle_thread())
        {
            runs.into_par_iter().map(divide).unzip()
        } else {
            runs.into_iter().map(divide).unzip()
        };
        [left, right].map(|mut runs| {
            runs.retain(|run| !run.ids.is_empty());
            runs
        })
    }

    /// Returns the left child's id.
    fn record_split(
        &self,
        id: usize,
        candidate: Candidate,
        router: Router,
        totals: [Pair; 2],
    ) -> usize {
        let children = totals.map(|total| self.grower.leaf(total));
        let nodes = &mut lock(&self.record).nodes;
        let left = nodes.len();
        nodes[id].split = Some(GrownSplit { candidate, router, left });
        nodes.extend(children);
        left
    }

    /// Makes a split whose children are leaves. Its rows need no partition of their own.
    fn finish_with_leaves(&self, OpenNode { node, best, sums }: OpenNode<'r>) {
        let (router, totals) = (self.router(&best), [best.left, node.total - best.left]);
        self.record_split(node.id, best, router, totals);
        self.close(node, sums);
    }

    fn keep(
        &self,
        node: Node<'r>,
        best: Option<Candidate>,
        sums: Vec<BlockSums>,
    ) -> Option<OpenNode<'r>> {
        match best {
            Some(best) => return Some(OpenNode { node, best, sums }),
            None => self.close(node, sums),
        }
        None
    }

    /// Leaves a node's rows where they are.
    fn close(&self, node: Node<'r>, sums: Vec<BlockSums>) {
        sums.into_iter().for_each(|sums| self.grower.histograms.recycle(sums));
        let arrivals = &mut lock(&self.record).arrivals;
        node.runs.into_iter().for_each(|run| arrivals[run.shard].push((node.id, run)));
    }
}
