//! The upper levels of each tree, for a block of rows at a byte per row.
//!
//! Values become ranks among the model's own thresholds. A top's exits are numbered from left to
//! right, and each row holds the number of the leftmost exit that it can still reach. Taking the
//! splits parent first, a row that holds a split's own leftmost exit has come to that split; if it
//! goes right, it moves on to the right child's. So a split is two comparisons and one blend.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{f64x4, i8x16, i8x64, prelude::*, u8x16, u32x16};

use super::{BLOCK_ROWS, Job};
use crate::binning::Bins;
use crate::data::Schema;
use crate::rows::Router;
use crate::simd::{ByteSet, inlined};
use crate::tree::{Rule, Split, Tree};

const MAX_EXITS: usize = 256;
/// The thresholds that one byte can rank.
const SEGMENT: usize = 255;
/// A bit for each of more categories would take too much memory at every split.
const MAX_CATEGORIES: usize = 4096;

/// Rough costs per row, in hundredths of a cycle.
const SPLIT_COST: usize = 3;
const WIDE_SPLIT_COST: usize = 150;
const WALKED_LEVEL_COST: usize = 250;
const RANKING_COST: usize = 600;

/// A byte for each row. Ranks are offset by 128, since only signed bytes compare in one step.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Plane([i8; BLOCK_ROWS]);

/// A split. Each byte is repeated four times, because a word is broadcast by a plain load.
struct Test {
    plane: u32,
    above: u32,
    from: u32,
    to: u32,
}

/// Where a plane takes its bytes from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ranking {
    first_threshold: u32,
    missing_goes_left: bool,
}

/// A feature that some top splits on.
struct Input {
    feature: usize,
    bins: Bins,
    /// Each with the plane that it fills. A categorical feature has none, but a list of codes.
    rankings: BTreeMap<Ranking, u32>,
}

pub(super) struct Top {
    /// Whether all its exits are leaves.
    pub is_whole: bool,
    pub levels: u32,
    tests: Range<usize>,
    /// Its splits on categories. Each fills a plane, counting from 0, just before the tree is run.
    sets: Range<usize>,
    first_exit: usize,
}

pub(super) struct Tops {
    pub trees: Vec<Top>,
    /// Whether some tree goes on below its top.
    pub leave_walking: bool,
    /// Categorical ones first.
    inputs: Vec<Input>,
    planes: usize,
    tests: Vec<Test>,
    /// Each with its input.
    sets: Vec<(usize, Router)>,
    /// For every exit, its node and that node's value; then padding, so that any byte is an index.
    exit_nodes: Vec<u32>,
    exit_values: Vec<f64>,
    /// Per row, over all trees.
    saving: usize,
}

#[derive(Default)]
pub(super) struct Scratch {
    planes: Vec<Plane>,
    /// For each categorical input, its codes in full and as bytes.
    codes: Vec<([u32; BLOCK_ROWS], [u8; BLOCK_ROWS])>,
}

/// The number of levels that is cheapest, and what it saves over walking the whole tree.
fn choose_levels(tree: &Tree, schema: &Schema) -> (usize, usize) {
    let depths = tree.depths();
    let deepest = depths.iter().copied().max().unwrap_or(0);
    let (mut splits, mut costs) = (vec![0; deepest], vec![0usize; deepest]);
    for (node, &depth) in tree.nodes.iter().zip(&depths) {
        let Some(split) = &node.split else { continue };
        splits[depth] += 1;
        costs[depth] =
            costs[depth].saturating_add(match schema.kinds()[split.feature].category_count() {
                None => SPLIT_COST,
                Some(..=255) => 5 * SPLIT_COST,
                Some(..=MAX_CATEGORIES) => WIDE_SPLIT_COST,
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
    best
}

/// The splits in the first levels, parents first, each with its own and its right child's leftmost
/// exit. Appends the exits' nodes.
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

fn inputs<'a>(splits: impl Iterator<Item = &'a Split>, schema: &Schema) -> Vec<Input> {
    let mut thresholds: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
    for split in splits {
        let all = thresholds.entry(split.feature).or_default();
        if let Rule::Threshold(threshold) = split.rule {
            all.push(threshold);
        }
    }
    let input = |(feature, mut cuts): (usize, Vec<f64>)| {
        cuts.sort_unstable_by(f64::total_cmp);
        cuts.dedup();
        let bins =
            schema.kinds()[feature].category_count().map_or(Bins::Cuts(cuts), Bins::Categories);
        Input { feature, bins, rankings: BTreeMap::new() }
    };
    let mut inputs: Vec<Input> = thresholds.into_iter().map(input).collect();
    inputs.sort_by_key(|input| matches!(input.bins, Bins::Cuts(_)));
    inputs
}

impl Tops {
    pub fn new(trees: &[Arc<Tree>], schema: &Schema) -> Self {
        let (mut tops, mut splits, mut saving) = (Vec::new(), Vec::new(), 0);
        let (mut exit_nodes, mut exit_values) = (Vec::new(), Vec::new());
        for tree in trees {
            let ((levels, saved), first_split, mut exits) =
                (choose_levels(tree, schema), splits.len(), Vec::new());
            unfold(tree, 0, levels, &mut splits, &mut exits);
            let is_whole = 2 * exits.len() > tree.nodes.len();
            let (tests, first_exit) = (first_split..splits.len(), exit_nodes.len());
            tops.push(Top { is_whole, levels: levels as u32, tests, sets: 0..0, first_exit });
            exit_values.extend(exits.iter().map(|&node| tree.nodes[node as usize].value));
            exit_nodes.append(&mut exits);
            saving += saved;
        }
        exit_nodes.extend([0; MAX_EXITS]);
        exit_values.extend([0.0; MAX_EXITS]);

        let mut inputs = inputs(splits.iter().map(|(split, _)| *split), schema);
        let mut input_of = vec![0; schema.kinds().len()];
        inputs.iter().enumerate().for_each(|(at, input)| input_of[input.feature] = at);
        let (mut tests, mut sets, mut planes) = (Vec::new(), Vec::new(), MAX_EXITS);
        for top in &mut tops {
            let first_set = sets.len();
            for &(split, exits) in &splits[top.tests.clone()] {
                let (at, missing_goes_left) = (input_of[split.feature], split.missing_goes_left);
                let Input { bins, rankings, .. } = &mut inputs[at];
                let (plane, above) = match (&split.rule, &*bins) {
                    (Rule::Threshold(threshold), Bins::Cuts(cuts)) => {
                        let rank = cuts.partition_point(|cut| cut < threshold);
                        let ranking = Ranking {
                            first_threshold: (rank - rank % SEGMENT) as u32,
                            missing_goes_left,
                        };
                        let plane = *rankings.entry(ranking).or_insert(planes as u32);
                        planes += usize::from(plane as usize == planes);
                        (plane, (rank % SEGMENT) as u8 ^ 0x80)
                    }
                    (rule, bins) => {
                        sets.push((
                            at,
                            Router::among(bins.count(), rule.categories(), missing_goes_left),
                        ));
                        ((sets.len() - 1 - first_set) as u32, 0)
                    }
                };
                let [above, from, to] =
                    [above, exits[0], exits[1]].map(|byte| u32::from_ne_bytes([byte; 4]));
                tests.push(Test { plane, above, from, to });
            }
            top.sets = first_set..sets.len();
        }
        let leave_walking = tops.iter().any(|top| !top.is_whole);
        Tops {
            trees: tops,
            leave_walking,
            inputs,
            planes,
            tests,
            sets,
            exit_nodes,
            exit_values,
            saving,
        }
    }

    /// Whether so many trees repay the ranking of every input.
    pub fn pays_off(&self, trees: usize) -> bool {
        self.saving / self.trees.len().max(1) * trees > self.inputs.len() * RANKING_COST
    }

    #[inline(always)]
    pub fn read_block(&self, job: &Job, scratch: &mut Scratch) {
        scratch.planes.resize(self.planes, Plane([0; BLOCK_ROWS]));
        scratch.codes.clear();
        let (mut values, mut ranks, rows) = ([0.0; BLOCK_ROWS], [0; BLOCK_ROWS], job.rows.len());
        for Input { feature, bins, rankings } in &self.inputs {
            job.features.read(*feature, job.rows.start, &mut values[..rows]);
            bins.assign(&values[..rows], &mut ranks[..rows]);
            if let Bins::Categories(_) = bins {
                ranks[rows..].fill(0);
                scratch.codes.push((ranks, ranks.map(|code| code as u8)));
            }
            let missing = bins.count() as u32;
            for (ranking, &plane) in rankings {
                let for_missing = if ranking.missing_goes_left { 0 } else { SEGMENT as u32 };
                for (byte, &rank) in scratch.planes[plane as usize].0.iter_mut().zip(&ranks) {
                    let local = rank.saturating_sub(ranking.first_threshold).min(SEGMENT as u32);
                    *byte = (if rank == missing { for_missing } else { local } as u8 ^ 0x80) as i8;
                }
            }
        }
    }

    /// The exit that each row takes from a tree's top.
    #[inline(always)]
    pub fn exits<S: Simd>(&self, simd: S, tree: usize, scratch: &mut Scratch) -> [u8; BLOCK_ROWS] {
        let top = &self.trees[tree];
        for ((input, router), Plane(plane)) in
            self.sets[top.sets.clone()].iter().zip(&mut scratch.planes)
        {
            let (codes, bytes) = &scratch.codes[*input];
            if self.inputs[*input].bins.count() < 256 {
                let (set, [no, yes]) = (
                    ByteSet::new(simd, router.bits()),
                    [0, 1].map(|flag| i8x16::splat(simd, flag)),
                );
                for (flags, bytes) in plane.as_chunks_mut().0.iter_mut().zip(bytes.as_chunks().0) {
                    set.contains(u8x16::load_array_ref(simd, bytes))
                        .select(yes, no)
                        .store_array(flags);
                }
            } else {
                plane
                    .iter_mut()
                    .zip(codes)
                    .for_each(|(flag, &code)| *flag = router.goes_right(code).into());
            }
        }
        let repeat = inlined!(|word: u32| u32x16::splat(simd, word).bitcast::<i8x64<S>>());
        let mut exits = [i8x64::splat(simd, 0); BLOCK_ROWS / 64];
        for test in &self.tests[top.tests.clone()] {
            let (above, from, to) = (repeat(test.above), repeat(test.from), repeat(test.to));
            for (exit, bytes) in
                exits.iter_mut().zip(scratch.planes[test.plane as usize].0.as_chunks().0)
            {
                let moves = i8x64::load_array_ref(simd, bytes).simd_gt(above) & exit.simd_eq(from);
                *exit = moves.select(to, *exit);
            }
        }
        let mut bytes = [[0; 64]; BLOCK_ROWS / 64];
        for (bytes, exit) in bytes.iter_mut().zip(exits) {
            exit.store_array(bytes);
        }
        bytemuck::cast(bytes)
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
        exits: &[u8; BLOCK_ROWS],
        rows: usize,
        sums: &mut [f64; BLOCK_ROWS],
    ) {
        let values: &[f64; MAX_EXITS] =
            self.exit_values[top.first_exit..].first_chunk().expect("the exits are padded");
        let steps = sums.as_chunks_mut::<4>().0.iter_mut().zip(exits.as_chunks::<4>().0);
        for (sums, exits) in steps.take(rows.div_ceil(4)) {
            let exits = u32::from_le_bytes(*exits);
            let found = f64x4::from_fn(
                simd,
                inlined!(|lane| values[usize::from((exits >> (8 * lane)) as u8)]),
            );
            (f64x4::load_array_ref(simd, sums) + found).store_array(sums);
        }
    }
}
