//! The upper levels of each tree, for a whole block of rows at once and a bit for each.
//!
//! Each tree gets the cheaper of two layouts, [`tiers`] or [`bounds`].

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;

use super::masks::{self, MAX_EXITS, Mask, Plane, Slots};
use super::ranks::Ranker;
use super::{BLOCK_ROWS, bounds, tiers};
use crate::tree::Tree;

/// Rough costs for a block, in cycles.
const TEST_COST: usize = 5;
const BRANCH_COST: usize = 9;
const WALKED_LEVEL_COST: usize = 440;

/// A top's place in one of the lists of [`Tops`].
enum Layout {
    Tiers([Range<usize>; 3]),
    Bounds(Range<usize>),
}

pub(super) struct Top {
    /// Whether all its exits are leaves.
    pub is_whole: bool,
    pub levels: u32,
    layout: Layout,
    first_exit: usize,
}

#[derive(Default)]
pub(super) struct Tops {
    pub trees: Vec<Top>,
    branches: Vec<tiers::Branch>,
    tests: Vec<bounds::Test>,
    /// For every exit, its node and that node's value; then padding, so that any byte is an index.
    exit_nodes: Vec<u32>,
    exit_values: Vec<f64>,
}

/// The cheapest top for so many splits at each depth: its levels, and whether they are in tiers.
fn choose(splits: &[usize]) -> (usize, bool) {
    // Starting a walk costs about as much as one of its levels.
    let walk =
        |levels| (splits.len() - levels + usize::from(levels < splits.len())) * WALKED_LEVEL_COST;
    let levels = splits.len().min(tiers::MAX_LEVELS);
    let branches = 1 + splits[..levels].rchunks_exact(3).map(|tier| tier[0]).sum::<usize>();
    let (mut best, mut tests) = ((branches * BRANCH_COST + walk(levels), (levels, true)), 0);
    for (levels, count) in (1..).zip(splits) {
        tests += count;
        if tests < MAX_EXITS {
            best = best.min((tests * TEST_COST + walk(levels), (levels, false)));
        }
    }
    best.1
}

fn splits_by_depth(tree: &Tree) -> Vec<usize> {
    let depths = tree.depths();
    let mut splits = vec![0; depths.iter().copied().max().unwrap_or(0)];
    for (_, &depth) in tree.nodes.iter().zip(&depths).filter(|(node, _)| node.split.is_some()) {
        splits[depth] += 1;
    }
    splits
}

fn append<T>(all: &mut Vec<T>, mut more: Vec<T>) -> Range<usize> {
    let start = all.len();
    all.append(&mut more);
    start..all.len()
}

impl Tops {
    pub fn new(trees: &[Arc<Tree>], ranker: &Ranker) -> Self {
        let mut tops = Tops::default();
        for (at, tree) in trees.iter().enumerate() {
            let (splits, mask_of) = (splits_by_depth(tree), |split: &_| ranker.mask(at, split));
            let (levels, is_in_tiers) = choose(&splits);
            let (layout, exits) = if is_in_tiers {
                let (tiers, exits) = tiers::lay_out(tree, levels, mask_of);
                (Layout::Tiers(tiers.map(|tier| append(&mut tops.branches, tier))), exits)
            } else {
                let (tests, exits) = bounds::lay_out(tree, levels, mask_of);
                (Layout::Bounds(append(&mut tops.tests, tests)), exits)
            };
            tops.exit_values.extend(exits.iter().map(|&node| tree.nodes[node as usize].value));
            let first_exit = append(&mut tops.exit_nodes, exits).start;
            let is_whole = levels == splits.len();
            tops.trees.push(Top { is_whole, levels: levels as u32, layout, first_exit });
        }
        tops.exit_nodes.extend([0; MAX_EXITS]);
        tops.exit_values.extend([0.0; MAX_EXITS]);
        tops
    }

    /// Writes the exit that each row takes.
    #[inline(always)]
    pub fn find_exits<S: Simd>(
        &self,
        simd: S,
        top: &Top,
        masks: &[Mask],
        slots: &mut Slots,
        out: &mut Plane,
    ) {
        let bits = match &top.layout {
            Layout::Tiers([top, middle, bottom]) => {
                let tier = |range: &Range<usize>| &self.branches[range.clone()];
                tiers::run(simd, [tier(top), tier(middle), tier(bottom)], masks, slots)
            }
            Layout::Bounds(tests) => bounds::run(simd, &self.tests[tests.clone()], masks, slots),
        };
        masks::from_bits(bits, out);
    }

    #[inline(always)]
    pub fn exit_nodes(&self, top: &Top) -> &[u32; MAX_EXITS] {
        self.exit_nodes[top.first_exit..].first_chunk().expect("the exits are padded")
    }

    #[inline(always)]
    pub fn exit_values(&self, top: &Top) -> &[f64; MAX_EXITS] {
        self.exit_values[top.first_exit..].first_chunk().expect("the exits are padded")
    }
}

/// Adds to the first `rows` sums the value at each row's exit, for some trees in turn.
// Not inlined: plain loads beat the gathers that a wider instruction set would be given.
#[inline(never)]
pub(super) fn add_values(
    values: &[&[f64; MAX_EXITS]],
    exits: &[Plane],
    rows: usize,
    sums: &mut [f64; BLOCK_ROWS],
) {
    const LANES: usize = 8;
    for (group, sums) in sums.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        if group * LANES >= rows {
            break;
        }
        let mut own = *sums;
        for (values, exits) in values.iter().zip(exits) {
            let exits = &masks::bytes(exits).as_chunks::<LANES>().0[group];
            for lane in 0..LANES {
                own[lane] += values[usize::from(exits[lane])];
            }
        }
        *sums = own;
    }
}
