//! Growth on rows that workers share. They split the same nodes in the same batches, and meet twice
//! for each: to agree on the smaller children, and to pool their sums.

use rayon::prelude::*;

use super::search::Candidate;
use super::{Growth, Node, OpenNode};
use crate::histogram::BlockSums;
use crate::rows::count_rows;

const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// A node with its sums over all workers.
type Summed<'r> = (Node<'r>, Vec<BlockSums>);

impl<'r> Growth<'_, 'r> {
    pub(super) fn is_shared(&self) -> bool {
        self.grower.matrix().peers.are_there()
    }

    pub(super) fn grow_together(&self, root: Node<'r>) {
        let sums = self.pooled_sums(&root);
        let Some(root) = self.open_summed((root, sums)) else { return };
        let batch_size =
            (MAX_MESSAGE_BYTES / self.grower.histograms.pooled_bytes(&self.blocks)).max(1);
        self.grow_in_batches(root, batch_size, |batch| {
            let batch = batch.into_iter().filter_map(|open| self.unless_last(open)).collect();
            let children = self.split_together(batch).into_par_iter().flatten();
            children.filter_map(|child| self.open_summed(child)).collect()
        });
    }

    pub(super) fn pooled_sums(&self, node: &Node) -> Vec<BlockSums> {
        self.grower
            .histograms
            .build_pooled(&self.blocks, vec![(self.rows(node), &mut [])])
            .remove(0)
    }

    /// Makes the nodes' splits, and returns their children.
    pub(super) fn split_together(&self, batch: Vec<OpenNode<'r>>) -> Vec<[Summed<'r>; 2]> {
        if batch.is_empty() {
            return Vec::new();
        }
        let divide =
            |open: OpenNode<'r>| (self.children(open.node, open.best), [open.sums, Vec::new()]);
        let (families, mut sums): (Vec<_>, Vec<_>) = batch.into_par_iter().map(divide).unzip();
        // How many more rows go left, and how many workers have dropped the parent's sums.
        let fact = |([left, right], [parent, _]): (&[Node; 2], &[Vec<_>; 2])| {
            [
                count_rows(&left.runs) as f64 - count_rows(&right.runs) as f64,
                parent.is_empty().into(),
            ]
        };
        let facts = self
            .grower
            .matrix()
            .peers
            .add_each(families.iter().zip(&sums).flat_map(fact).collect());
        let (mut wanted, mut places) = (Vec::new(), Vec::new());
        for (at, (facts, [parent, _])) in facts.chunks(2).zip(&mut sums).enumerate() {
            let (small, is_dropped) = (usize::from(facts[0] > 0.0), facts[1] > 0.0);
            if is_dropped {
                parent.clear();
                wanted.push((self.rows(&families[at][1 - small]), &mut [][..]));
                places.push((at, 0));
            }
            wanted.push((self.rows(&families[at][small]), &mut parent[..]));
            places.push((at, 1));
        }
        let built = self.grower.histograms.build_pooled(&self.blocks, wanted);
        places.into_iter().zip(built).for_each(|((at, size), built)| sums[at][size] = built);
        let family =
            |(([left, right], [large, small]), facts): (([Node<'r>; 2], [_; 2]), &[f64])| {
                if facts[0] > 0.0 {
                    [(left, large), (right, small)]
                } else {
                    [(left, small), (right, large)]
                }
            };
        families.into_iter().zip(sums).zip(facts.chunks(2)).map(family).collect()
    }

    fn open_summed(&self, (node, sums): Summed<'r>) -> Option<OpenNode<'r>> {
        let columns = self.columns_for(&node);
        let search = |(block, sums)| self.search(block, sums, &node, columns.as_ref());
        let best = self.blocks.par_iter().zip(&sums).map(search).reduce(|| None, Candidate::better);
        self.keep(node, best, sums)
    }
}
