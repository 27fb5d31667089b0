//! The order in which nodes are split.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{Growth, OpenNode};
use crate::math::sort_key;
use crate::names::named_enum;

named_enum! {
    /// Which node is split next. The first two differ only where `max_leaves` ends the tree.
    pub enum GrowPolicy {
        /// the one nearest the root.
        Depthwise = "depthwise",
        /// the one with the highest gain.
        Lossguide = "lossguide",
        /// all those of a level, by the one split that is best for them together: at one of seven
        /// drawn thresholds of a feature, or of one category from the rest. XGBoost lacks it.
        Symmetric = "symmetric",
    }
}

/// Deeper trees grow from a queue, so that the stack cannot overflow.
const MAX_RECURSION: usize = 32;
/// Waiting nodes past this much memory drop their sums; both children then sum their own rows.
pub(super) const MAX_QUEUED_BYTES: usize = 512 << 20;

impl<'r> Growth<'_, 'r> {
    pub(super) fn grow_from(&self, root: OpenNode<'r>) {
        if self.settings.max_leaves == usize::MAX {
            self.grow_depth_first(root);
        } else {
            self.grow_from_queue(root);
        }
    }

    /// Without a limit on leaves, subtrees are independent. Threads take whole subtrees, and only
    /// the sums along each thread's path are alive, so they stay in the cache.
    fn grow_depth_first(&self, open: OpenNode<'r>) {
        if open.node.depth == MAX_RECURSION {
            return self.grow_from_queue(open);
        }
        match self.expand(open) {
            [Some(left), Some(right)] => {
                rayon::join(|| self.grow_depth_first(left), || self.grow_depth_first(right));
            }
            [Some(only), None] | [None, Some(only)] => self.grow_depth_first(only),
            [None, None] => {}
        }
    }

    fn grow_from_queue(&self, root: OpenNode<'r>) {
        self.grow_in_batches(root, 4 * rayon::current_num_threads(), |batch| {
            batch
                .into_par_iter()
                .flat_map_iter(|open| self.expand(open).into_iter().flatten())
                .collect()
        });
    }

    /// Splits batches of the most urgent nodes until the leaves run out. `expand` returns those of
    /// a batch's children that are worth splitting, in order.
    pub(super) fn grow_in_batches(
        &self,
        root: OpenNode<'r>,
        batch_size: usize,
        expand: impl Fn(Vec<OpenNode<'r>>) -> Vec<OpenNode<'r>>,
    ) {
        let settings = self.settings;
        let by_gain = settings.policy == GrowPolicy::Lossguide && settings.max_leaves < usize::MAX;
        let batch_size = if by_gain { 1 } else { batch_size };
        let (mut queue, mut queued_bytes, mut arrived) = (BTreeMap::new(), 0, 0);
        let (mut newcomers, mut splits_left) = (vec![root], settings.max_leaves - 1);
        while splits_left > 0 {
            for mut open in newcomers {
                if queued_bytes > MAX_QUEUED_BYTES {
                    open.sums.clear();
                }
                let gain = open.node.gain(&open.best);
                let urgency = if by_gain { sort_key(gain) } else { 0 };
                (queued_bytes, arrived) = (queued_bytes + open.bytes(), arrived + 1);
                queue.insert((Reverse(urgency), arrived), open);
            }
            let next = std::iter::from_fn(|| queue.pop_first()).map(|(_, open)| open);
            let mut batch: Vec<_> = next.take(batch_size.min(splits_left)).collect();
            queued_bytes -= batch.iter().map(OpenNode::bytes).sum::<usize>();
            splits_left = if batch.is_empty() { 0 } else { splits_left - batch.len() };
            if splits_left == 0 {
                batch
                    .drain(..)
                    .for_each(|open| self.finish_with_leaves(open.node, open.best, open.sums));
            }
            newcomers = expand(batch);
        }
        for open in queue.into_values().chain(newcomers) {
            self.close(open.node, open.sums);
        }
    }
}
