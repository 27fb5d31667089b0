//! Growing one tree: search a node, divide its rows, and go on with the children.

mod block;
mod categorical;
mod constraints;
mod drawn;
mod grown;
mod listed;
mod order;
mod ordered;
mod penalty;
mod search;
mod symmetric;
mod together;

use std::sync::Mutex;

use rayon::prelude::*;

pub(crate) use categorical::CategoryLimits;
pub(crate) use constraints::Constraints;
pub(crate) use grown::{Arrival, GrownTree, RankedSets};
pub use order::GrowPolicy;
pub(crate) use penalty::Penalty;

use crate::binning::{BinnedMatrix, Bins};
use crate::error::Result;
use crate::gradients::Gradients;
use crate::histogram::{Block, BlockSums, Histograms, NodeRows};
use crate::parallel::{PerThread, Runtime, has_idle_thread, lock};
use crate::rng::Key;
use crate::rows::{Router, Run, count_rows};
use crate::sampling::ColumnSample;
use crate::simd::vectorized;
use crate::sum::{Pair, to_single_precision};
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
    /// The chance that a tree draws its thresholds.
    pub extra_trees: f64,
    pub colsample_bytree: f64,
    pub colsample_bylevel: f64,
    pub colsample_bynode: f64,
    /// The odds of each feature in those draws; empty if they are equal.
    pub feature_weights: Vec<f64>,
}

/// Grows trees on one binned matrix, any number of them at once.
pub(crate) struct Grower {
    histograms: Histograms,
    /// The columns past these stand for categorical features.
    features: usize,
    scratch: PerThread<block::Scratch>,
}

impl Grower {
    /// `settings` only tune its speed.
    pub fn new(
        matrix: BinnedMatrix,
        bins: Vec<Bins>,
        settings: &Settings,
        runtime: &Runtime,
    ) -> Result<Self> {
        let typical_rows =
            4 * matrix.rows / settings.max_leaves.min(1 << settings.max_depth.min(16));
        let features = bins.partition_point(|bins| !matches!(bins, Bins::Ranked(..)));
        let histograms = Histograms::new(matrix, bins, typical_rows, runtime)?;
        Ok(Grower { histograms, features, scratch: PerThread::new() })
    }

    #[inline(always)]
    fn feature(&self, column: usize) -> usize {
        if column < self.features { column } else { self.bins()[column].feature(column) }
    }

    pub fn matrix(&self) -> &BinnedMatrix {
        &self.histograms.matrix
    }

    pub fn bins(&self) -> &[Bins] {
        &self.histograms.bins
    }

    /// Fits a tree to the gradients of the rows in `runs`, which add up to `total`. Also returns how
    /// far down the tree those rows got, shard by shard. After an interrupt, the tree is useless.
    pub fn grow<'r>(
        &self,
        (settings, constraints): (&Settings, &Constraints),
        gradients: Gradients,
        runs: Vec<Run<'r>>,
        total: Pair,
        (output, key): (usize, Key),
    ) -> (GrownTree, Vec<Vec<Arrival<'r>>>) {
        let all = ColumnSample::all(self.features);
        let is_offered = |column: usize| match &self.bins()[column] {
            Bins::Categories(count) => !settings.categories.is_only_encoded(*count),
            Bins::Ranked(ranking) => ranking.output.is_none_or(|own| own == output),
            _ => true,
        };
        let columns = all.draw(key.at(0), settings.colsample_bytree, &settings.feature_weights);
        let growth = Growth {
            grower: self,
            settings,
            constraints,
            gradients,
            blocks: self
                .histograms
                .blocks(|at| columns.contains(self.feature(at)) && is_offered(at)),
            columns,
            level_key: key.at(1),
            draws_thresholds: key.at(3).uniform() < settings.extra_trees,
            record: Mutex::new(Record {
                nodes: vec![leaf(settings, &settings.penalty, total)],
                arrivals: (0..self.matrix().shards()).map(|_| Vec::new()).collect(),
            }),
        };
        let (penalty, path) = (settings.penalty, Vec::new());
        let root = Node { id: 0, depth: 0, key: key.at(2), total, penalty, path, runs };
        if settings.policy == GrowPolicy::Symmetric {
            growth.grow_symmetric(root);
        } else if growth.is_shared() {
            growth.grow_together(root);
        } else if let Some(root) = growth.open(root) {
            growth.grow_from(root);
        }
        let mut record = lock(&growth.record);
        (GrownTree(std::mem::take(&mut record.nodes)), std::mem::take(&mut record.arrivals))
    }
}

fn leaf(settings: &Settings, penalty: &Penalty, total: Pair) -> GrownNode {
    // A scorer or a file that holds leaves as float32 is then exact.
    let value = to_single_precision(settings.learning_rate * penalty.weight(total));
    GrownNode { total, value, split: None }
}

/// A node that has its rows.
struct Node<'r> {
    id: usize,
    depth: usize,
    /// Follows from the path to the node, and not from `id`, which depends on the threads.
    key: Key,
    total: Pair,
    penalty: Penalty,
    /// The features above it, if interactions are constrained.
    path: Vec<usize>,
    runs: Vec<Run<'r>>,
}

impl Node<'_> {
    fn gain(&self, split: &Candidate) -> f64 {
        split.score - self.penalty.score(self.total)
    }
}

/// A node with a split that is worth making.
struct OpenNode<'r> {
    node: Node<'r>,
    best: Candidate,
    /// Its sums for each block; empty if they were dropped to save memory.
    sums: Vec<BlockSums>,
}

impl OpenNode<'_> {
    fn bytes(&self) -> usize {
        self.sums.iter().map(BlockSums::bytes).sum()
    }
}

struct Record<'r> {
    nodes: Vec<GrownNode>,
    arrivals: Vec<Vec<Arrival<'r>>>,
}

/// One tree in the making.
struct Growth<'a, 'r> {
    grower: &'a Grower,
    settings: &'a Settings,
    constraints: &'a Constraints,
    gradients: Gradients<'a>,
    blocks: Vec<Block>,
    columns: ColumnSample,
    level_key: Key,
    draws_thresholds: bool,
    record: Mutex<Record<'r>>,
}

impl<'g, 'r> Growth<'g, 'r> {
    /// Makes a node's split, and returns those of its children that are worth splitting in turn.
    fn expand(&self, open: OpenNode<'r>) -> [Option<OpenNode<'r>>; 2] {
        let Some(OpenNode { node, best, sums }) = self.unless_last(open) else {
            return [None, None];
        };
        let mut children = self.children(node, best);
        if sums.is_empty() {
            return children.map(|child| self.open(child));
        }
        let is_right_smaller = count_rows(&children[1].runs) < count_rows(&children[0].runs);
        children.rotate_left(is_right_smaller.into());
        let mut open = self.open_siblings(children, sums);
        open.rotate_left(is_right_smaller.into());
        open
    }

    /// Gives the node back, or finishes it if neither of its children may split.
    fn unless_last(&self, open: OpenNode<'r>) -> Option<OpenNode<'r>> {
        let totals = [open.best.left, open.node.total - open.best.left];
        if totals.iter().any(|&total| self.may_split(open.node.depth + 1, total)) {
            return Some(open);
        }
        self.finish_with_leaves(open.node, open.best, open.sums);
        None
    }

    /// Records a split, and divides the node's rows.
    fn children(&self, mut node: Node<'r>, best: Candidate) -> [Node<'r>; 2] {
        let (totals, router) = ([best.left, node.total - best.left], self.router(&best));
        let path = self.constraints.extended(&node.path, self.grower.feature(best.feature));
        let runs = std::mem::take(&mut node.runs);
        let [left_runs, right_runs] = self.partition(runs, best.feature, &router);
        let (first_child, penalties) = self.record_split(&node, best, router);
        [(0, left_runs), (1, right_runs)].map(|(side, runs)| Node {
            id: first_child + side,
            depth: node.depth + 1,
            key: node.key.at(side as u64),
            total: totals[side],
            penalty: penalties[side],
            path: path.clone(),
            runs,
        })
    }

    /// Searches a node by summing over its own rows.
    fn open(&self, node: Node<'r>) -> Option<OpenNode<'r>> {
        let Some(columns) = self.columns_for(&node) else { return self.keep(node, None, vec![]) };
        let (rows, kept) = (self.rows(&node), self.keeper(&node));
        let search_block = |block| {
            let sums = self.grower.histograms.build(block, &rows, None);
            (self.search(block, &sums, &node, Some(&columns)), kept(sums))
        };
        let (best, sums): (Vec<_>, Vec<_>) = self.blocks.par_iter().map(search_block).unzip();
        drop(rows);
        let sums = sums.into_iter().flatten().collect();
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
        let (rows, kept) = (self.rows(&small), self.keeper(&small));
        let search_block = |(block, sums): (&Block, &mut BlockSums)| {
            let small_sums = self.grower.histograms.build(block, &rows, Some(sums));
            let small_best = self.search(block, &small_sums, &small, small_columns.as_ref());
            (kept(small_sums), small_best, self.search(block, sums, &large, large_columns.as_ref()))
        };
        let results: Vec<_> = self.blocks.par_iter().zip(&mut sums).map(search_block).collect();
        drop(rows);
        let (mut small_sums, mut small_best, mut large_best) = (Vec::new(), None, None);
        for (sums, for_small, for_large) in results {
            small_sums.extend(sums);
            small_best = Candidate::better(small_best, for_small);
            large_best = Candidate::better(large_best, for_large);
        }
        [self.keep(small, small_best, small_sums), self.keep(large, large_best, sums)]
    }

    /// Passes a node's sums on, or recycles them while they are still in the cache.
    fn keeper(&self, node: &Node) -> impl Fn(BlockSums) -> Option<BlockSums> + use<'g> {
        let histograms = &self.grower.histograms;
        let keeps = histograms.are_worth_keeping(count_rows(&node.runs));
        move |sums| {
            if keeps {
                return Some(sums);
            }
            histograms.recycle(sums);
            None
        }
    }

    fn rows<'n>(&'n self, node: &'n Node) -> NodeRows<'n> {
        NodeRows {
            gradients: &self.gradients,
            runs: &node.runs,
            marks: self.grower.histograms.mark(&node.runs),
            min_child_weight: node.penalty.min_child_weight,
        }
    }

    fn search(
        &self,
        block: &Block,
        sums: &BlockSums,
        node: &Node,
        columns: Option<&ColumnSample>,
    ) -> Option<Candidate> {
        let draw = self.draws_thresholds.then(|| node.key.at(3));
        let (columns, mut search) = (columns?, Search::new(&node.penalty, node.total, draw));
        self.search_block(&mut search, (block, sums), columns);
        search.best
    }

    fn may_split(&self, depth: usize, total: Pair) -> bool {
        depth < self.settings.max_depth
            && self.settings.penalty.allows_split(total)
            && !self.grower.histograms.runtime.interrupt.is_raised()
            && !self.grower.matrix().peers.have_failed()
    }

    /// The features that a node may split on, if it may split at all.
    fn columns_for(&self, node: &Node) -> Option<ColumnSample> {
        let Settings { colsample_bylevel, colsample_bynode, feature_weights, .. } = self.settings;
        self.may_split(node.depth, node.total).then(|| {
            let drawn = (self.columns)
                .draw(self.level_key.at(node.depth as u64), *colsample_bylevel, feature_weights)
                .draw(node.key.at(2), *colsample_bynode, feature_weights);
            self.constraints.allow(drawn, &node.path)
        })
    }

    fn router(&self, best: &Candidate) -> Router {
        let (bins, missing_goes_left) = (&self.grower.bins()[best.feature], best.missing_goes_left);
        match best.rule {
            BinRule::Between(lower, upper) => {
                Router::from_bin(bins.count(), bins.divide(lower, upper).1, missing_goes_left)
            }
            BinRule::Present => Router::from_bin(bins.count(), 0, missing_goes_left),
            BinRule::Among(ref set) => Router::among(bins.count(), set, missing_goes_left),
        }
    }

    fn partition(&self, runs: Vec<Run<'r>>, feature: usize, router: &Router) -> [Vec<Run<'r>>; 2] {
        let Histograms { matrix, runtime, .. } = &self.grower.histograms;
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

    /// Returns the left child's id, and the children's penalties.
    fn record_split(
        &self,
        node: &Node,
        candidate: Candidate,
        router: Router,
    ) -> (usize, [Penalty; 2]) {
        let totals = [candidate.left, node.total - candidate.left];
        let penalties = match (&candidate.rule, self.constraints.sign(candidate.feature)) {
            (BinRule::Between(..), sign) if sign != 0.0 => node.penalty.parted(totals, sign),
            _ => [node.penalty; 2],
        };
        let (children, gain) =
            (totals.map(|total| leaf(self.settings, &node.penalty, total)), node.gain(&candidate));
        let nodes = &mut lock(&self.record).nodes;
        let left = nodes.len();
        nodes[node.id].split = Some(GrownSplit { candidate, gain, router, left });
        nodes.extend(children);
        (left, penalties)
    }

    /// Makes a split whose children are leaves. Its rows need no partition of their own.
    fn finish_with_leaves(&self, node: Node<'r>, best: Candidate, sums: Vec<BlockSums>) {
        let router = self.router(&best);
        self.record_split(&node, best, router);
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
