//! Walks on a row's values themselves, for models that read few of their many features per row.

use std::ops::Range;
use std::sync::Arc;

use crate::tree::{Rule, Tree};

const LANES: usize = 8;

/// A row goes to `left`, plus one if it turns right. A leaf leads to itself.
#[derive(Clone, Copy)]
struct Hop {
    threshold: f64,
    /// Doubled, plus one if missing values go right.
    feature: u32,
    left: u32,
}

pub(super) struct Unranked {
    hops: Vec<Hop>,
    /// One for each hop.
    values: Vec<f64>,
    /// Each tree's first hop and its depth, and more to make up a last group of lanes.
    roots: Vec<[u32; 2]>,
}

impl Unranked {
    /// No split may be on categories.
    pub fn new(trees: &[Arc<Tree>]) -> Self {
        let (mut hops, mut values, mut roots) = (Vec::new(), Vec::new(), Vec::new());
        for tree in trees {
            let first = hops.len();
            roots.push([first as u32, tree.depth() as u32]);
            for node in &tree.nodes {
                let mut hop = Hop { threshold: f64::NAN, feature: 0, left: hops.len() as u32 };
                if let Some(split) = &node.split
                    && let Rule::Threshold(threshold) = split.rule
                {
                    let feature = 2 * split.feature as u32 + u32::from(!split.missing_goes_left);
                    hop = Hop { threshold, feature, left: (first + split.left) as u32 };
                }
                hops.push(hop);
                values.push(node.value);
            }
        }
        roots.extend([[0; 2]; LANES]);
        Unranked { hops, values, roots }
    }

    /// Calls `visit` with each tree, in order, and the value of the row's leaf in it.
    #[inline(always)]
    pub fn walk(&self, trees: Range<usize>, row: &[f64], mut visit: impl FnMut(usize, f64)) {
        for first in trees.clone().step_by(LANES) {
            let roots: &[_; LANES] = self.roots[first..].first_chunk().expect("roots are padded");
            let mut positions = roots.map(|[position, _]| position as usize);
            for _ in 0..roots.iter().fold(0, |deepest, [_, depth]| deepest.max(*depth)) {
                for position in &mut positions {
                    let Hop { threshold, feature, left } = self.hops[*position];
                    let value = row[feature as usize / 2];
                    let turn =
                        u32::from(value >= threshold) | (u32::from(value.is_nan()) & feature);
                    *position = (left + turn) as usize;
                }
            }
            (first..trees.end)
                .zip(positions)
                .for_each(|(tree, leaf)| visit(tree, self.values[leaf]));
        }
    }
}
