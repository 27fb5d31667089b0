//! The upper levels of each tree, for a whole block of rows at once.
//!
//! A top's exits are numbered from left to right, and each row holds the number of the leftmost
//! exit that it can still reach. Taking the splits parent first, a row that holds a split's own
//! leftmost exit has come to that split; if it goes right, it moves on to the right child's. So a
//! split is two comparisons and one blend, whatever the shape of the tree.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{f64x4, i8x16, i8x64, prelude::*, u8x16, u32x16};

use super::BLOCK_ROWS;
use super::ranks::{Block, Plane, Ranker, Source};
use crate::data::Schema;
use crate::rows::Router;
use crate::simd::{ByteSet, inlined};
use crate::tree::{Split, Tree};

const MAX_EXITS: usize = 256;

/// Rough costs per row, in hundredths of a cycle.
const THRESHOLD_COST: usize = 4;
const SET_COST: usize = 25;
const WALKED_LEVEL_COST: usize = 170;

/// A split. Each byte is repeated four times, because a word is broadcast by a plain load.
struct Test {
    plane: u32,
    above: u32,
    from: u32,
    to: u32,
}

pub(super) struct Top {
    /// Whether all its exits are leaves.
    pub is_whole: bool,
    pub levels: u32,
    tests: Range<usize>,
    /// Its splits on categories. Just before the tree is run, each fills a plane after the ranks.
    sets: Range<usize>,
    first_exit: usize,
}

#[derive(Default)]
pub(super) struct Tops {
    pub trees: Vec<Top>,
    ranked_planes: usize,
    tests: Vec<Test>,
    /// Each with its categorical input.
    sets: Vec<(usize, Router)>,
    /// For every exit, its node and that node's value; then padding, so that any byte is an index.
    exit_nodes: Vec<u32>,
    exit_values: Vec<f64>,
}

/// The number of levels that saves most over walking.
fn choose_levels(tree: &Tree, schema: &Schema) -> usize {
    let depths = tree.depths();
    let deepest = depths.iter().copied().max().unwrap_or(0);
    let (mut splits, mut costs) = (vec![0; deepest], vec![0usize; deepest]);
    for (node, &depth) in tree.nodes.iter().zip(&depths) {
        let Some(split) = &node.split else { continue };
        splits[depth] += 1;
        costs[depth] =
            costs[depth].saturating_add(match schema.kinds()[split.feature].category_count() {
                None => THRESHOLD_COST,
                Some(..=255) => SET_COST,
                Some(_) => usize::MAX,
            });
    }
    let (mut best, mut exits, mut cost) = ((0, 0), 1, 0usize);
    for levels in 1..=deepest {
        (exits, cost) = (exits + splits[levels - 1], cost.saturating_add(costs[levels - 1]));
        // Starting a walk costs about as much as one of its levels.
        let saving =
            ((levels + usize::from(levels == deepest)) * WALKED_LEVEL_COST).saturating_sub(cost);
        if exits <= MAX_EXITS && saving > best.1 {
            best = (levels, saving);
        }
    }
    best.0
}

/// Lists the splits in the first levels, parents first, each with its own and its right child's
/// leftmost exit, and the exits' nodes.
fn unfold<'a>(
    tree: &'a Tree,
    node: usize,
    levels: usize,
    splits: &mut Vec<(&'a Split, [u8; 2])>,
    exits: &mut Vec<u32>,
) {
    match &tree.nodes[node].split {
        Some(split) if levels > 0 => {
            let at = splits.len();
            splits.push((split, [exits.len() as u8; 2]));
            unfold(tree, split.left, levels - 1, splits, exits);
            splits[at].1[1] = exits.len() as u8;
            unfold(tree, split.left + 1, levels - 1, splits, exits);
        }
        _ => exits.push(node as u32),
    }
}

impl Tops {
    pub fn new(trees: &[Arc<Tree>], schema: &Schema, ranker: &Ranker) -> Self {
        let mut tops = Tops { ranked_planes: ranker.planes(), ..Tops::default() };
        for tree in trees {
            let (levels, mut splits, mut exits) =
                (choose_levels(tree, schema), Vec::new(), Vec::new());
            unfold(tree, 0, levels, &mut splits, &mut exits);
            let (first_test, first_set) = (tops.tests.len(), tops.sets.len());
            for (split, [from, to]) in splits {
                let (plane, above) = match ranker.source(split) {
                    Source::Plane(plane, above) => (plane, above ^ 0x80),
                    Source::Categories(input) => {
                        tops.sets.push((
                            input,
                            Router::among(255, split.rule.categories(), split.missing_goes_left),
                        ));
                        (tops.ranked_planes + tops.sets.len() - 1 - first_set, 0)
                    }
                };
                let [above, from, to] = [above, from, to].map(|byte| u32::from_ne_bytes([byte; 4]));
                tops.tests.push(Test { plane: plane as u32, above, from, to });
            }
            tops.trees.push(Top {
                is_whole: 2 * exits.len() > tree.nodes.len(),
                levels: levels as u32,
                tests: first_test..tops.tests.len(),
                sets: first_set..tops.sets.len(),
                first_exit: tops.exit_nodes.len(),
            });
            tops.exit_values.extend(exits.iter().map(|&node| tree.nodes[node as usize].value));
            tops.exit_nodes.append(&mut exits);
        }
        tops.exit_nodes.extend([0; MAX_EXITS]);
        tops.exit_values.extend([0.0; MAX_EXITS]);
        tops
    }

    /// Writes the exit that each row takes.
    #[inline(always)]
    pub fn find_exits<S: Simd>(&self, simd: S, top: &Top, block: &mut Block, out: &mut Plane) {
        for (at, (input, router)) in (self.ranked_planes..).zip(&self.sets[top.sets.clone()]) {
            block.planes.resize(block.planes.len().max(at + 1), Plane([0; BLOCK_ROWS]));
            let (set, no, yes) =
                (ByteSet::new(simd, router.bits()), i8x16::splat(simd, 0), i8x16::splat(simd, 1));
            for (flags, codes) in block.planes[at]
                .0
                .as_chunks_mut()
                .0
                .iter_mut()
                .zip(block.codes[*input].1.as_chunks().0)
            {
                set.contains(u8x16::load_array_ref(simd, codes)).select(yes, no).store_array(flags);
            }
        }
        let repeat = inlined!(|word: u32| u32x16::splat(simd, word).bitcast::<i8x64<S>>());
        let (mut exits, planes) = ([i8x64::splat(simd, 0); BLOCK_ROWS / 64], &block.planes[..]);
        for test in &self.tests[top.tests.clone()] {
            let (above, from, to) = (repeat(test.above), repeat(test.from), repeat(test.to));
            for (exit, bytes) in exits.iter_mut().zip(planes[test.plane as usize].0.as_chunks().0) {
                let moves = i8x64::load_array_ref(simd, bytes).simd_gt(above) & exit.simd_eq(from);
                *exit = moves.select(to, *exit);
            }
        }
        for (bytes, exit) in out.0.as_chunks_mut().0.iter_mut().zip(exits) {
            exit.store_array(bytes);
        }
    }

    #[inline(always)]
    pub fn exit_nodes(&self, top: &Top) -> &[u32; MAX_EXITS] {
        self.exit_nodes[top.first_exit..].first_chunk().expect("the exits are padded")
    }

    /// Adds the values at the exits of a whole top.
    #[inline(always)]
    pub fn add_values<S: Simd>(
        &self,
        simd: S,
        top: &Top,
        exits: &[u8],
        sums: &mut [f64; BLOCK_ROWS],
    ) {
        let values: &[f64; MAX_EXITS] =
            self.exit_values[top.first_exit..].first_chunk().expect("the exits are padded");
        for (sums, exits) in sums.as_chunks_mut::<8>().0.iter_mut().zip(exits.as_chunks::<8>().0) {
            let exits = u64::from_le_bytes(*exits);
            for (half, sums) in sums.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                let found = inlined!(
                    |lane: usize| values[usize::from((exits >> (32 * half + 8 * lane)) as u8)]
                );
                (f64x4::load_array_ref(simd, sums) + f64x4::from_fn(simd, found)).store_array(sums);
            }
        }
    }
}
