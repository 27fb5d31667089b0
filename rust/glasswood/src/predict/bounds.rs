//! A top of any shape, split by split.
//!
//! Its exits are numbered from left to right, and every split stands between two of them. The rows
//! that end to its right are those that end beyond its whole subtree, and those that come to it and
//! go right. Taking parents first, that is two operations on masks. The bits of each row's exit are
//! then parities of those masks.

use fearless_simd::prelude::*;

use super::masks::{Mask, Rows, Slots};
use crate::tree::{Split, Tree};

#[derive(Clone, Copy)]
pub(super) struct Test {
    /// The position of the rows that would go right.
    mask: u32,
    /// The first exit below the split, the first on its right, and the last.
    first: u8,
    middle: u8,
    last: u8,
}

/// The tests of a tree's first levels, and the nodes of their exits.
pub(super) fn lay_out(
    tree: &Tree,
    levels: usize,
    mask_of: impl Fn(&Split) -> u32,
) -> (Vec<Test>, Vec<u32>) {
    let (mut tests, mut exits) = (Vec::new(), Vec::new());
    unfold(tree, (0, levels), &mask_of, &mut tests, &mut exits);
    // Level by level, so that a test seldom waits for the one before it.
    tests.sort_unstable_by_key(|(node, _)| *node);
    (tests.into_iter().map(|(_, test)| test).collect(), exits)
}

fn unfold(
    tree: &Tree,
    (node, levels): (usize, usize),
    mask_of: &impl Fn(&Split) -> u32,
    tests: &mut Vec<(usize, Test)>,
    exits: &mut Vec<u32>,
) {
    match &tree.nodes[node].split {
        Some(split) if levels > 0 => {
            let [first, middle] = [0, 1].map(|side| {
                let first = exits.len() as u8;
                unfold(tree, (split.left + side, levels - 1), mask_of, tests, exits);
                first
            });
            let last = (exits.len() - 1) as u8;
            tests.push((node, Test { mask: mask_of(split), first, middle, last }));
        }
        _ => exits.push(node as u32),
    }
}

/// The bits of each row's exit. Each exit's slot gets the rows that take it or one to its right.
#[inline(always)]
pub(super) fn run<S: Simd>(
    simd: S,
    tests: &[Test],
    masks: &[Mask],
    Slots(slots): &mut Slots,
) -> [Rows<S>; 8] {
    let (count, none) = (tests.len(), Rows::splat(simd, 0));
    slots[count + 1..][..8].fill(Mask::default());
    for test in tests {
        let turning =
            slots[usize::from(test.first)].get(simd) & masks[test.mask as usize].get(simd);
        let beyond = slots[usize::from(test.last) + 1].get(simd);
        slots[usize::from(test.middle)].set(turning | beyond);
    }
    // A bit of an exit's number flips at every multiple of its worth.
    let (mut low, mut high) = ([none; 3], [none; 6]);
    for (group, eight) in (1usize..).zip(&slots[1..].as_chunks::<8>().0[..count.div_ceil(8)]) {
        low[0] ^= eight[0].get(simd) ^ eight[2].get(simd);
        low[0] ^= eight[4].get(simd) ^ eight[6].get(simd);
        low[1] ^= eight[1].get(simd) ^ eight[5].get(simd);
        low[2] ^= eight[3].get(simd);
        high[group.trailing_zeros() as usize] ^= eight[7].get(simd);
    }
    let mut bits = [low[0], low[1], low[2], high[0], high[1], high[2], high[3], high[4]];
    for bit in (0..7).rev() {
        bits[bit] ^= bits[bit + 1];
    }
    bits
}
