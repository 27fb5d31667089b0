//! Sending rows through trees.

use crate::data::Features;
use crate::tree::Tree;

/// Rows scored together: their values stay in the cache while every tree visits them.
pub(crate) const BLOCK_ROWS: usize = 128;
/// Rows that walk a tree in step, so that their loads overlap.
const WALKERS: usize = 8;

/// Adds each tree's leaves to the margins of a block of rows. Trees take the outputs in turn.
pub(crate) fn add_leaves<'a>(
    trees: impl Iterator<Item = &'a Tree>,
    features: &Features,
    first_row: usize,
    outputs: usize,
    margins: &mut [f64],
) {
    let (rows, columns) = (margins.len() / outputs, features.schema().kinds().len());
    let mut values = vec![0.0; rows * columns];
    for (feature, column) in values.chunks_exact_mut(rows).enumerate() {
        features.read(feature, first_row, column);
    }
    for (tree, output) in trees.zip((0..outputs).cycle()) {
        for first in (0..rows).step_by(WALKERS) {
            let mut positions = [0; WALKERS];
            let positions = &mut positions[..WALKERS.min(rows - first)];
            let mut is_walking = true;
            while std::mem::take(&mut is_walking) {
                for (row, position) in (first..).zip(positions.iter_mut()) {
                    if let Some(split) = &tree.nodes[*position].split {
                        *position = split.child(values[split.feature * rows + row]);
                        is_walking = true;
                    }
                }
            }
            for (row, &leaf) in (first..).zip(&*positions) {
                margins[row * outputs + output] += tree.nodes[leaf].value;
            }
        }
    }
}
