//! A tree in terms of bins, as the grower leaves it.

use foldhash::HashMap;

use super::search::{BinRule, Candidate};
use crate::binning::{BinnedMatrix, Bins};
use crate::rows::{Router, Run};
use crate::simd::{SimdLevel, vectorized};
use crate::sum::Pair;
use crate::tree::{Node, Rule, Split, Tree};

pub(super) struct GrownSplit {
    pub candidate: Candidate,
    pub gain: f64,
    pub router: Router,
    pub left: usize,
}

pub(super) struct GrownNode {
    pub total: Pair,
    pub value: f64,
    pub split: Option<GrownSplit>,
}

/// Nodes in the order that the threads happened to add them; the root is first.
pub(crate) struct GrownTree(pub(super) Vec<GrownNode>);

/// Rows that have got as far as a node.
pub(crate) type Arrival<'a> = (usize, Run<'a>);

impl GrownTree {
    /// Sends one shard's rows on to their leaves and adds the leaves' values to their `sums`.
    pub fn add_to(
        &self,
        matrix: &BinnedMatrix,
        mut arrivals: Vec<Arrival>,
        sums: &mut [f64],
        simd: SimdLevel,
    ) {
        while let Some((node, run)) = arrivals.pop() {
            let node = &self.0[node];
            let Some(GrownSplit { candidate, router, left, .. }) = &node.split else {
                run.ids.iter().for_each(|&id| sums[usize::from(id)] += node.value);
                continue;
            };
            let codes = matrix.codes(run.shard, candidate.feature);
            let (left_node, right_node) = (&self.0[*left], &self.0[left + 1]);
            if left_node.split.is_none() && right_node.split.is_none() {
                let values = [left_node.value, right_node.value];
                vectorized!(simd, simd => router.add_either(simd, codes, run, values, sums));
            } else {
                let sides = vectorized!(simd, simd => router.partition(simd, codes, run));
                arrivals.extend((*left..).zip(sides).filter(|(_, run)| !run.ids.is_empty()));
            }
        }
    }

    /// The plain tree, numbered level by level so that it does not depend on the threads.
    pub fn to_tree(&self, bins: &[Bins], sets: &mut RankedSets) -> Tree {
        let (mut order, mut nodes) = (vec![0], Vec::with_capacity(self.0.len()));
        while let Some(&at) = order.get(nodes.len()) {
            let GrownNode { total, value, split } = &self.0[at];
            let split = split.as_ref().map(|GrownSplit { candidate, gain, left, .. }| {
                let bins = &bins[candidate.feature];
                let (rule, is_mirrored) = rule(&candidate.rule, bins, sets);
                order.extend(if is_mirrored { [left + 1, *left] } else { [*left, left + 1] });
                Split {
                    feature: bins.feature(candidate.feature),
                    rule,
                    missing_goes_left: candidate.missing_goes_left != is_mirrored,
                    left: order.len() - 2,
                    gain: *gain,
                }
            });
            nodes.push(Node { value: *value, cover: total.hessian, split });
        }
        Tree { nodes, numbers: Vec::new() }
    }
}

/// The sets that thresholds of ranked categories stand for, so that splits share them.
pub(crate) type RankedSets = HashMap<(usize, Option<usize>, usize), (Rule, bool)>;

/// Also says whether it sends the left child's rows right, which may take a smaller set.
fn rule(rule: &BinRule, bins: &Bins, sets: &mut RankedSets) -> (Rule, bool) {
    let (threshold, first) = match *rule {
        BinRule::Among(ref set) => return (Rule::Categories(set.iter().copied().collect()), false),
        BinRule::Between(lower, upper) => bins.divide(lower, upper),
        BinRule::Present => (f64::NEG_INFINITY, 0),
    };
    let Bins::Ranked(ranking) = bins else { return (Rule::Threshold(threshold), false) };
    let smaller_side = || {
        let (low, high): (Vec<_>, Vec<_>) = (0..ranking.places.len() as u32)
            .partition(|&code| usize::from(ranking.places[code as usize]) < first);
        let is_mirrored = low.len() < high.len();
        (Rule::Categories(if is_mirrored { low } else { high }.into_iter().collect()), is_mirrored)
    };
    sets.entry((ranking.feature, ranking.output, first)).or_insert_with(smaller_side).clone()
}
