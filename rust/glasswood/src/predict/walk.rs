//! Following paths node by node, several in step so that their loads overlap.

use std::ops::Range;
use std::sync::Arc;

use super::BLOCK_ROWS;
use super::ranks::{Block, Condition, Ranker, Row};
use crate::simd::{inlined, prefetch};
use crate::tree::Tree;

/// Trees that a row walks at once. Their nodes are far apart, so more loads must be in flight.
const TREE_LANES: usize = 16;
/// Rows that walk a tree at once.
const ROW_LANES: usize = 8;
/// Below this level, a walk checks whether all its paths have ended.
const UNCHECKED_LEVELS: u32 = 12;
/// The bits of a step's `left` that are a position.
const POSITION_BITS: u32 = 29;

/// A row goes to `left`, plus one if the test says so. A leaf leads to itself.
#[derive(Clone, Copy)]
struct Step {
    /// A plane's number times 256, plus the byte that a row's must be above.
    test: u32,
    /// Its highest bits say how far to shift the row's byte up first, which picks a flag.
    left: u32,
}

impl Step {
    fn leaf(position: usize) -> Step {
        Step { test: u8::MAX.into(), left: position as u32 }
    }

    #[inline(always)]
    fn position(self) -> usize {
        self.left as usize % (1 << POSITION_BITS)
    }
}

#[derive(Clone, Copy)]
struct Root {
    position: u32,
    depth: u32,
}

/// Every step leads to a step, and every test names one of `planes`. `new` checks both, and the
/// inner loop, whose time goes by its number of instructions, relies on them.
pub(super) struct Walker {
    steps: Vec<Step>,
    planes: usize,
    /// One for each step.
    values: Vec<f64>,
    /// One for each tree, and more to make up a last group of lanes.
    roots: Vec<Root>,
    has_shifts: bool,
    /// Rounded up, and with a level for starting and ending a walk.
    pub mean_depth: usize,
}

impl Walker {
    pub fn new(trees: &[Arc<Tree>], ranker: &Ranker) -> Self {
        let count = trees.iter().map(|tree| tree.nodes.len()).sum::<usize>() + 1;
        let (mut steps, mut values) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut roots = Vec::new();
        for (at, tree) in trees.iter().enumerate() {
            let (first, depth) = (steps.len(), tree.depth());
            roots.push(Root { position: first as u32, depth: depth as u32 });
            for node in &tree.nodes {
                values.push(node.value);
                let Some(split) = &node.split else {
                    steps.push(Step::leaf(steps.len()));
                    continue;
                };
                let (plane, shift, above) = match ranker.source(at, split) {
                    (plane, Condition::Above(byte)) => (plane, 0, byte.into()),
                    (plane, Condition::HasBit(bit)) => (plane, 7 - u32::from(bit), 127),
                };
                let left = shift << POSITION_BITS | (first + split.left) as u32;
                steps.push(Step { test: (plane * 256) as u32 + above, left });
            }
        }
        roots.extend([Root { position: steps.len() as u32, depth: 0 }; TREE_LANES]);
        steps.push(Step::leaf(steps.len()));
        values.push(0.0);
        let (planes, has_shifts) = (ranker.planes(), ranker.has_flags());
        assert!(steps.len() < 1 << POSITION_BITS && planes <= 1 << 24, "the model is too large");
        assert!(steps.iter().all(|step| {
            let may_go_right = (step.test as u8) < u8::MAX;
            (step.test as usize) / 256 < planes
                && step.position() + usize::from(may_go_right) < steps.len()
                && (has_shifts || step.position() == step.left as usize)
        }));
        let levels: usize = roots.iter().map(|root| root.depth as usize).sum();
        Walker {
            steps,
            planes,
            values,
            roots,
            has_shifts,
            mean_depth: levels.div_ceil(trees.len().max(1)) + 1,
        }
    }

    /// Calls `visit` with each tree, in order, and the position and value of the row's leaf in it.
    #[inline(always)]
    pub fn walk_row(
        &self,
        trees: Range<usize>,
        row: &Row,
        mut visit: impl FnMut(usize, usize, f64),
    ) {
        let bytes = &row.bytes[..self.planes];
        // SAFETY: `walk` passes only the offsets of planes, and there is a byte for each plane.
        let byte = inlined!(|offset: usize, _| unsafe { *bytes.get_unchecked(offset / 256) });
        for first in trees.clone().step_by(TREE_LANES) {
            let roots: &[Root; TREE_LANES] =
                self.roots[first..].first_chunk().expect("roots are padded");
            let levels = roots.iter().fold(0, |deepest, root| deepest.max(root.depth));
            let leaves = self.walk(roots.map(|root| root.position), levels, byte);
            for ((tree, leaf), root) in (first..trees.end).zip(leaves).zip(roots) {
                visit(tree, leaf - root.position as usize, self.values[leaf]);
            }
        }
    }

    /// Adds each row's leaf to its sum. The rows have come so many `levels` down the tree already,
    /// each to the node that its exit numbers.
    #[inline(never)]
    pub fn walk_block(
        &self,
        (tree, levels): (usize, u32),
        (exits, nodes): (&[u8], &[u32; 256]),
        block: &Block,
        sums: &mut [f64; BLOCK_ROWS],
    ) {
        let (root, planes): (_, &[u8]) =
            (self.roots[tree], bytemuck::cast_slice(&block.planes[..self.planes]));
        let next = self.roots[tree + 1].position as usize;
        let groups =
            sums.as_chunks_mut::<ROW_LANES>().0.iter_mut().zip(exits.as_chunks::<ROW_LANES>().0);
        for (first, (sums, exits)) in (0..).step_by(ROW_LANES).zip(groups) {
            // The next tree comes from far away, unless it is fetched while this one is walked.
            for ahead in (next + first * 3..).step_by(8).take(3) {
                prefetch(&self.steps, ahead);
                prefetch(&self.values, ahead);
            }
            let planes = &planes[first..];
            // SAFETY: `walk` passes only the offsets of planes. A plane has a byte for each of
            // `sums`, and the lane counts on from `first` within those.
            let byte = inlined!(|offset: usize, lane: usize| unsafe {
                *planes.get_unchecked(offset + lane)
            });
            let starts = exits.map(|exit| root.position + nodes[usize::from(exit)]);
            for (sum, leaf) in sums.iter_mut().zip(self.walk(starts, root.depth - levels, byte)) {
                *sum += self.values[leaf];
            }
        }
    }

    /// For a lane, `byte` reads the plane at an offset.
    #[inline(always)]
    fn walk<const N: usize>(
        &self,
        starts: [u32; N],
        levels: u32,
        byte: impl Fn(usize, usize) -> u8,
    ) -> [usize; N] {
        const { assert!(BLOCK_ROWS == 256, "a test's upper bits are the offset of its plane") };
        let next = inlined!(|step: Step, lane, left: usize, shift: u32| {
            left + usize::from(byte(step.test as usize & !255, lane) << shift > step.test as u8)
        });
        if self.has_shifts {
            let shifted = inlined!(|step: Step, lane| next(
                step,
                lane,
                step.position(),
                step.left >> POSITION_BITS
            ));
            return self.descend(starts, levels, shifted);
        }
        self.descend(
            starts,
            levels,
            inlined!(|step: Step, lane| next(step, lane, step.left as usize, 0)),
        )
    }

    #[inline(always)]
    fn descend<const N: usize>(
        &self,
        starts: [u32; N],
        levels: u32,
        next: impl Fn(Step, usize) -> usize,
    ) -> [usize; N] {
        let (steps, mut positions) = (&self.steps[..], starts.map(|start| start as usize));
        assert!(positions.iter().all(|&start| start < steps.len()));
        let mut levels_left = levels;
        while levels_left > 0 {
            for _ in 0..levels_left.min(UNCHECKED_LEVELS) {
                for (lane, position) in positions.iter_mut().enumerate() {
                    // SAFETY: each position starts at a step, and a step leads to a step.
                    let step = unsafe { steps.get_unchecked(*position) };
                    *position = next(*step, lane);
                }
            }
            levels_left = levels_left.saturating_sub(UNCHECKED_LEVELS);
            if levels_left > 0 && positions.iter().all(|&at| steps[at].left as usize == at) {
                break;
            }
        }
        positions
    }
}
