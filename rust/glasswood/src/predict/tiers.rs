//! A bushy top, three levels at a time and in registers.
//!
//! A row's exit is its path, with a bit for each level. The levels are counted off in tiers from the
//! bottom, and a split that the tree lacks sends every row left.

use fearless_simd::prelude::*;

use super::masks::{Mask, NO_ROWS, Rows, Slots};
use crate::simd::inlined;
use crate::tree::{Split, Tree};

pub(super) const MAX_LEVELS: usize = 8;

/// A subtree of three levels.
#[derive(Clone, Copy)]
pub(super) struct Branch {
    /// Level by level, the positions of the rows that would go right.
    masks: [u32; 7],
    /// Where the rows that come to it are. Those that leave it go to `8 * slot + 1` and on.
    slot: u8,
}

/// The branches of each tier, from the top down, and the nodes of the exits.
pub(super) fn lay_out(
    tree: &Tree,
    levels: usize,
    mask_of: impl Fn(&Split) -> u32,
) -> ([Vec<Branch>; 3], Vec<u32>) {
    // The node at the end of each path so far, if a row can take it.
    let (mut tiers, mut front, mut first_slot) = ([vec![], vec![], vec![]], vec![Some(0)], 0);
    for (tier, own) in tiers.iter_mut().enumerate().skip(3 - levels.div_ceil(3)) {
        let [top, middle, bottom] = [0, 1, 2].map(|level| {
            let is_in_tree = 3 * tier + level + levels >= 9;
            let step = |node: Option<usize>| match node.and_then(|at| tree.nodes[at].split.as_ref())
            {
                Some(split) if is_in_tree => {
                    (mask_of(split), [split.left, split.left + 1].map(Some))
                }
                _ => (NO_ROWS, [node, None]),
            };
            let (masks, below): (Vec<_>, Vec<_>) = front.drain(..).map(step).unzip();
            front = below.into_flattened();
            masks
        });
        let branches = top.iter().zip(middle.as_chunks().0).zip(bottom.as_chunks().0);
        for (slot, ((&a, &[b, c]), &[d, e, f, g])) in (first_slot..).zip(branches) {
            let masks = [a, b, c, d, e, f, g];
            own.extend((masks != [NO_ROWS; 7]).then_some(Branch { masks, slot }));
        }
        first_slot = 8 * first_slot + 1;
    }
    (tiers, front[..1 << levels].iter().map(|node| node.unwrap_or(0) as u32).collect())
}

/// The bits of each row's exit.
#[inline(always)]
pub(super) fn run<S: Simd>(
    simd: S,
    [top, middle, bottom]: [&[Branch]; 3],
    masks: &[Mask],
    slots: &mut Slots,
) -> [Rows<S>; 8] {
    let [_, a, b] = cross::<S, false>(simd, top, masks, slots);
    let [c, d, e] = cross::<S, false>(simd, middle, masks, slots);
    let [f, g, h] = cross::<S, true>(simd, bottom, masks, slots);
    [h, g, f, e, d, c, b, a]
}

/// The rows that go right at each level of a tier.
#[inline(always)]
fn cross<S: Simd, const IS_LAST: bool>(
    simd: S,
    branches: &[Branch],
    masks: &[Mask],
    Slots(slots): &mut Slots,
) -> [Rows<S>; 3] {
    let mut turns = [Rows::splat(simd, 0); 3];
    for branch in branches {
        let slot = usize::from(branch.slot);
        let mut divide = inlined!(|rows: Rows<S>, split: usize| {
            let right = rows & masks[branch.masks[split] as usize].get(simd);
            turns[(split + 1).ilog2() as usize] |= right;
            [rows ^ right, right]
        });
        let [left, right] = divide(slots[slot].get(simd), 0);
        let ([a, b], [c, d]) = (divide(left, 1), divide(right, 2));
        let leaving = [divide(a, 3), divide(b, 4), divide(c, 5), divide(d, 6)];
        if !IS_LAST {
            for (slot, rows) in slots[8 * slot + 1..][..8].iter_mut().zip(leaving.as_flattened()) {
                slot.set(*rows);
            }
        }
    }
    turns
}
