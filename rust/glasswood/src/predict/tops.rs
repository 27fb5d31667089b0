//! The upper levels of each tree, for a whole block of rows at once.
//!
//! A top's exits are numbered from left to right, and each row holds the number of the leftmost
//! exit that it can still reach. Taking the splits parent first, a row that holds a split's own
//! leftmost exit has come to that split; if it goes right, it moves on to the right child's. So a
//! split is two comparisons and one blend, whatever the shape of the tree.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{f64x4, i8x64, prelude::*, u32x16};

use super::BLOCK_ROWS;
use super::ranks::{Block, Condition, Plane, Ranker};
use crate::simd::inlined;
use crate::tree::{Split, Tree};

const MAX_EXITS: usize = 256;

/// Rough costs per row, in hundredths of a cycle.
const SPLIT_COST: usize = 4;
const WALKED_LEVEL_COST: usize = 170;

/// A split. Each byte is repeated four times, because a word is broadcast by a plain load.
struct Test {
    plane: u32,
    /// The bits of a row's byte that count.
    mask: u32,
    above: u32,
    from: u32,
    to: u32,
}

pub(super) struct Top {
    /// Whether all its exits are leaves.
    pub is_whole: bool,
    pub levels: u32,
    tests: Range<usize>,
    first_exit: usize,
}

#[derive(Default)]
pub(super) struct Tops {
    pub trees: Vec<Top>,
    has_masks: bool,
    tests: Vec<Test>,
    /// For every exit, its node and that node's value; then padding, so that any byte is an index.
    exit_nodes: Vec<u32>,
    exit_values: Vec<f64>,
}

/// The number of levels that saves most over walking.
fn choose_levels(tree: &Tree) -> usize {
    let depths = tree.depths();
    let deepest = depths.iter().copied().max().unwrap_or(0);
    let mut splits = vec![0; deepest];
    for (_, &depth) in tree.nodes.iter().zip(&depths).filter(|(node, _)| node.split.is_some()) {
        splits[depth] += 1;
    }
    let (mut best, mut exits) = ((0, 0), 1);
    for levels in 1..=deepest {
        exits += splits[levels - 1];
        let cost = (exits - 1) * SPLIT_COST;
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
    pub fn new(trees: &[Arc<Tree>], ranker: &Ranker) -> Self {
        let mut tops = Tops { has_masks: ranker.has_flags(), ..Tops::default() };
        for (at, tree) in trees.iter().enumerate() {
            let (levels, mut splits, mut exits) = (choose_levels(tree), Vec::new(), Vec::new());
            unfold(tree, 0, levels, &mut splits, &mut exits);
            let first_test = tops.tests.len();
            for (split, [from, to]) in splits {
                let (plane, condition) = ranker.source(at, split);
                // A plane's offset inverts the highest bit, which is the sign.
                let (mask, above) = match condition {
                    Condition::Above(byte) => (u8::MAX, byte ^ 0x80),
                    Condition::HasBit(7) => (0x80, u8::MAX),
                    Condition::HasBit(bit) => (1 << bit, 0),
                };
                let [mask, above, from, to] =
                    [mask, above, from, to].map(|byte| u32::from_ne_bytes([byte; 4]));
                tops.tests.push(Test { plane: plane as u32, mask, above, from, to });
            }
            tops.trees.push(Top {
                is_whole: 2 * exits.len() > tree.nodes.len(),
                levels: levels as u32,
                tests: first_test..tops.tests.len(),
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
    pub fn find_exits<S: Simd>(&self, simd: S, top: &Top, block: &Block, out: &mut Plane) {
        if self.has_masks {
            self.run_tests::<S, true>(simd, top, block, out)
        } else {
            self.run_tests::<S, false>(simd, top, block, out)
        }
    }

    #[inline(always)]
    fn run_tests<S: Simd, const MASKED: bool>(
        &self,
        simd: S,
        top: &Top,
        block: &Block,
        out: &mut Plane,
    ) {
        let repeat = inlined!(|word: u32| u32x16::splat(simd, word).bitcast::<i8x64<S>>());
        let (mut exits, planes) = ([i8x64::splat(simd, 0); BLOCK_ROWS / 64], &block.planes[..]);
        for test in &self.tests[top.tests.clone()] {
            let (above, from, to) = (repeat(test.above), repeat(test.from), repeat(test.to));
            for (exit, bytes) in exits.iter_mut().zip(planes[test.plane as usize].0.as_chunks().0) {
                let bytes = i8x64::load_array_ref(simd, bytes);
                let bytes = if MASKED { bytes & repeat(test.mask) } else { bytes };
                let moves = bytes.simd_gt(above) & exit.simd_eq(from);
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
