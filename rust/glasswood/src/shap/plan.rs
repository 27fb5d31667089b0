//! A tree as a depth-first tour of its splits, with what each needs to know of its path.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::tree::{Split, Tree};

/// XGBoost's floor, which keeps a child that had no rows from vanishing.
const MIN_SHARE: f64 = 1e-12;

/// One side of a split.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub fork: usize,
    pub depth: usize,
    pub side: usize,
}

pub(super) struct Fork {
    pub split: Split,
    /// Its feature's position among those that the forest uses.
    pub slot: usize,
    pub depth: usize,
    /// Its feature's position among the distinct ones on its path, and their number.
    pub place: usize,
    pub width: usize,
    pub parent: Option<Edge>,
    /// The nearest edge above it on the same feature.
    pub earlier: Option<Edge>,
    /// The same two without a branch: 0 for none or else the fork plus one, and the side.
    pub parent_stop: [u32; 2],
    pub earlier_stop: [u32; 2],
    /// Each child's share of the cover.
    pub shares: [f64; 2],
    /// The same times the shares of all earlier edges on the feature.
    pub path_shares: [f64; 2],
    pub is_leaf: [bool; 2],
    /// The values of the children that are leaves, and 0 for the others.
    pub leaves: [f64; 2],
    /// Their sum for a row that has failed the feature already, when a split just shares out the cover.
    pub shared_leaves: f64,
}

#[derive(Clone, Copy)]
pub(super) enum Visit {
    Enter(usize),
    /// Only for a fork with forks below it.
    Leave(usize),
}

#[derive(Default)]
pub(crate) struct Plan {
    /// Parents first.
    pub(super) forks: Vec<Fork>,
    pub(super) tour: Vec<Visit>,
    /// The forks with forks below them, and the others.
    pub(super) upper: Vec<u32>,
    pub(super) lowest: Vec<u32>,
    /// The forks with their slots, in the order in which the tour finishes them.
    pub(super) children_first: Vec<[u32; 2]>,
    /// The most splits on a path.
    pub(super) depth: usize,
    /// The most distinct features on a path.
    pub width: usize,
    /// The mean of the leaves by cover.
    pub mean: f64,
}

pub(crate) struct Plans {
    pub trees: Vec<Plan>,
    /// The features that some tree uses, in ascending order.
    pub features: Vec<usize>,
}

impl Plans {
    pub fn new(trees: &[Arc<Tree>]) -> Self {
        let splits = trees.iter().flat_map(|tree| &tree.nodes).flat_map(|node| &node.split);
        let features = Vec::from_iter(splits.map(|split| split.feature).collect::<BTreeSet<_>>());
        let mut last_edges = vec![None; features.len()];
        Plans {
            trees: trees.iter().map(|tree| Plan::new(tree, &features, &mut last_edges)).collect(),
            features,
        }
    }
}

impl Plan {
    /// `last_edges` has the latest edge of the current path for each feature, and ends empty.
    fn new(tree: &Tree, features: &[usize], last_edges: &mut [Option<Edge>]) -> Plan {
        enum Task {
            /// A node, the edge into it, its share of all cover, and the distinct features above it.
            Reach(usize, Option<Edge>, f64, usize),
            Leave(usize),
        }
        let mut plan = Plan { forks: Vec::with_capacity(tree.nodes.len() / 2), ..Plan::default() };
        let mut tasks = vec![Task::Reach(0, None, 1.0, 0)];
        while let Some(task) = tasks.pop() {
            let (node, parent, share, width) = match task {
                Task::Reach(node, parent, share, width) => {
                    (&tree.nodes[node], parent, share, width)
                }
                Task::Leave(fork) => {
                    last_edges[plan.forks[fork].slot] = plan.forks[fork].earlier;
                    let has_forks_below = plan.forks[fork].is_leaf.contains(&false);
                    plan.children_first.push([fork, plan.forks[fork].slot].map(|at| at as u32));
                    plan.tour.extend(has_forks_below.then_some(Visit::Leave(fork)));
                    continue;
                }
            };
            let depth = parent.map_or(0, |edge| edge.depth + 1);
            (plan.depth, plan.width) = (plan.depth.max(depth), plan.width.max(width));
            let Some(split) = &node.split else {
                plan.mean += share * node.value;
                continue;
            };
            if let Some(edge) = parent {
                last_edges[plan.forks[edge.fork].slot] = parent;
            }
            let (fork, slot) =
                (plan.forks.len(), features.partition_point(|&other| other < split.feature));
            let (earlier, children) =
                (last_edges[slot], [0, 1].map(|side| &tree.nodes[split.left + side]));
            let cover = children[0].cover + children[1].cover;
            let shares = children
                .map(|child| if cover > 0.0 { MIN_SHARE.max(child.cover / cover) } else { 0.5 });
            let before = earlier.map_or(1.0, |edge| plan.forks[edge.fork].path_shares[edge.side]);
            let place = earlier.map_or(width, |edge| plan.forks[edge.fork].place);
            let width = width.max(place + 1);
            let stop = |edge: Option<Edge>| {
                edge.map_or([0; 2], |edge| [edge.fork as u32 + 1, edge.side as u32])
            };
            let is_leaf = children.map(|child| child.split.is_none());
            let leaves = [0, 1].map(|side| if is_leaf[side] { children[side].value } else { 0.0 });
            plan.forks.push(Fork {
                split: split.clone(),
                slot,
                depth,
                place,
                width,
                parent,
                earlier,
                parent_stop: stop(parent),
                earlier_stop: stop(earlier),
                shares,
                path_shares: shares.map(|share| before * share),
                is_leaf,
                leaves,
                shared_leaves: shares[0] * leaves[0] + shares[1] * leaves[1],
            });
            if is_leaf == [true; 2] { &mut plan.lowest } else { &mut plan.upper }.push(fork as u32);
            plan.tour.push(Visit::Enter(fork));
            tasks.push(Task::Leave(fork));
            tasks.extend([1, 0].map(|side| {
                Task::Reach(
                    split.left + side,
                    Some(Edge { fork, depth, side }),
                    share * shares[side],
                    width,
                )
            }));
        }
        plan
    }

    pub fn splits(&self) -> usize {
        self.forks.len()
    }

    /// How many quadrature points are exact.
    pub(super) fn points(&self) -> usize {
        self.width.div_ceil(2)
    }

    /// Lists the latest edge above a fork on each feature other than its own.
    pub(super) fn other_features(&self, fork: &Fork, edges: &mut Vec<Edge>) {
        edges.clear();
        for edge in std::iter::successors(fork.parent, |edge| self.forks[edge.fork].parent) {
            let slot = self.forks[edge.fork].slot;
            if slot != fork.slot && edges.iter().all(|later| self.forks[later.fork].slot != slot) {
                edges.push(edge);
            }
        }
    }
}
