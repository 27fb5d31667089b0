//! Trees in which the nodes of a level share one split.
//!
//! That split is chosen on all the rows, so it follows noise far less than a small node's own would
//! (Kohavi and Li, 1995). A node that it does not suit waits for the next level's.

use rayon::prelude::*;

use super::listed::{Codes, Listing};
use super::order::MAX_QUEUED_BYTES;
use super::search::{BinRule, Candidate, Search};
use super::{Growth, Node, OpenNode, categorical};
use crate::binning::Bins;
use crate::histogram::{Block, BlockSums, Entry, LANES, Totals};
use crate::math::max;
use crate::rng::Key;
use crate::rows::count_rows;
use crate::sampling::ColumnSample;
use crate::simd::{inlined, vectorized};
use crate::sum::Pair;

/// Drawn for each feature and level. One more lane parts the missing values from the others.
const THRESHOLDS: usize = LANES - 1;

struct Waiting<'r> {
    node: Node<'r>,
    columns: ColumnSample,
    /// For each block; empty if they were dropped to save memory.
    sums: Vec<BlockSums>,
}

/// What a node has of one feature.
enum Parts<'a> {
    /// The sums below each drawn threshold, and those of the missing values.
    Ordered(Totals, Pair),
    Categories(&'a [Entry]),
}

/// A split of a level: of a feature, at a lane of its thresholds or of one category from the rest.
#[derive(Clone, Copy)]
struct Shared {
    block: usize,
    feature: usize,
    place: usize,
}

impl<'r> Growth<'_, 'r> {
    pub(super) fn grow_symmetric(&self, root: Node<'r>) {
        let sums = if self.is_shared() { self.pooled_sums(&root) } else { Vec::new() };
        let mut level = Vec::from_iter(self.waiting(root, sums));
        if let Some(root) =
            level.first_mut().filter(|root| root.sums.is_empty() && self.keeps_sums(&root.node))
        {
            let rows = self.rows(&root.node);
            let build = |block| self.grower.histograms.build(block, &rows, None);
            root.sums = self.blocks.par_iter().map(build).collect();
        }
        for depth in 0..self.settings.max_depth {
            let key = self.level_key.at(u64::MAX - depth as u64);
            let Some(shared) = self.best_shared(&level, key) else { break };
            let bytes = level.iter().flat_map(|waiting| &waiting.sums).map(BlockSums::bytes);
            let has_room = 2 * bytes.sum::<usize>() <= MAX_QUEUED_BYTES;
            let is_last = depth + 1 == self.settings.max_depth;
            if self.is_shared() && !is_last {
                level = self.advance_together(level, shared, key);
                continue;
            }
            let advance = |mut waiting: Waiting<'r>| match self.own_split(&waiting, shared, key) {
                None => [Some(waiting), None],
                Some(best) if is_last => {
                    self.finish_with_leaves(waiting.node, best, waiting.sums);
                    [None, None]
                }
                Some(best) => {
                    waiting.sums.retain(|_| has_room);
                    self.split(waiting, best)
                }
            };
            let next: Vec<_> = level.into_par_iter().map(advance).collect();
            level = next.into_iter().flatten().flatten().collect();
        }
        level.into_iter().for_each(|waiting| self.close(waiting.node, waiting.sums));
    }

    /// The next level, in the order in which its gains are added up on one machine.
    fn advance_together(
        &self,
        level: Vec<Waiting<'r>>,
        shared: Shared,
        key: Key,
    ) -> Vec<Waiting<'r>> {
        let mut batch = Vec::new();
        let unless_split = |waiting: Waiting<'r>| {
            let Some(best) = self.own_split(&waiting, shared, key) else { return Some(waiting) };
            batch.push(OpenNode { node: waiting.node, best, sums: waiting.sums });
            None
        };
        let staying = Vec::from_iter(level.into_iter().map(unless_split));
        let (mut families, mut next) = (self.split_together(batch).into_iter(), Vec::new());
        for waiting in staying {
            let children =
                waiting.is_none().then(|| families.next()).flatten().into_iter().flatten();
            next.extend(
                waiting
                    .into_iter()
                    .chain(children.filter_map(|(node, sums)| self.waiting(node, sums))),
            );
        }
        next
    }

    fn keeps_sums(&self, node: &Node) -> bool {
        self.grower.histograms.are_worth_keeping(count_rows(&node.runs))
    }

    fn waiting(&self, node: Node<'r>, sums: Vec<BlockSums>) -> Option<Waiting<'r>> {
        match self.columns_for(&node) {
            Some(columns) => return Some(Waiting { node, columns, sums }),
            None => self.close(node, sums),
        }
        None
    }

    fn split(&self, parent: Waiting<'r>, best: Candidate) -> [Option<Waiting<'r>>; 2] {
        let (children, mut sums) = (self.children(parent.node, best), parent.sums);
        let small = usize::from(count_rows(&children[1].runs) < count_rows(&children[0].runs));
        sums.retain(|_| self.keeps_sums(&children[small]));
        let rows = self.rows(&children[small]);
        let build = |(block, sums)| self.grower.histograms.build(block, &rows, Some(sums));
        let mut sums = [self.blocks.par_iter().zip(&mut sums).map(build).collect(), sums];
        drop(rows);
        sums.rotate_left(small);
        let ([left, right], [left_sums, right_sums]) = (children, sums);
        [self.waiting(left, left_sums), self.waiting(right, right_sums)]
    }

    /// The highest total gain, then the lowest feature and place.
    fn best_shared(&self, level: &[Waiting], key: Key) -> Option<Shared> {
        let best_of = |(at, block): (usize, &Block)| {
            let mut gains = vec![Vec::new(); block.features.len()];
            for waiting in level {
                let Node { penalty, total, .. } = &waiting.node;
                let (parent, needed) =
                    (penalty.score(*total), Search::new(penalty, *total, None).to_beat);
                let gain = inlined!(|score: f64| if score > needed { score - parent } else { 0.0 });
                self.visit(
                    waiting,
                    at,
                    None,
                    key,
                    inlined!(|feature: usize, parts: Parts| {
                        let gains =
                            &mut gains[block.features.partition_point(|&other| other < feature)];
                        match parts {
                            Parts::Ordered(below, missing) => {
                                let [right, left] =
                                    self.scores(&waiting.node, feature, &below, missing);
                                gains.resize(LANES, 0.0);
                                for lane in 0..LANES {
                                    gains[lane] += gain(max(right[lane], left[lane]));
                                }
                            }
                            Parts::Categories(entries) => {
                                gains.resize(self.grower.bins()[feature].count(), 0.0);
                                for Entry { bin, sums, .. } in entries {
                                    gains[*bin as usize] +=
                                        gain(penalty.split_score(*sums, *total - *sums));
                                }
                            }
                        }
                    }),
                );
            }
            let mut best = (0.0, None);
            for (&feature, gains) in block.features.iter().zip(gains) {
                for (place, gain) in gains.into_iter().enumerate() {
                    best = if gain > best.0 {
                        (gain, Some(Shared { block: at, feature, place }))
                    } else {
                        best
                    };
                }
            }
            Some((best.0, best.1?))
        };
        let bests = self.blocks.par_iter().enumerate().filter_map(best_of);
        let best = bests.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.feature.cmp(&a.1.feature)));
        best.map(|best| best.1)
    }

    /// The level's split as this node would make it, if it gains by that.
    fn own_split(&self, waiting: &Waiting, shared: Shared, key: Key) -> Option<Candidate> {
        let (Shared { block, feature, place }, node) = (shared, &waiting.node);
        let mut search = Search::new(&node.penalty, node.total, None);
        self.visit(waiting, block, Some(feature), key, |_, parts| match parts {
            Parts::Ordered(below, missing) => {
                let [right, left] =
                    self.scores(node, feature, &below, missing).map(|all| all[place]);
                let (bin, below) =
                    (self.thresholds(feature, key)[place], Totals::at(&[below], place));
                let (missing_goes_left, score) = (left > right, max(left, right));
                if score > search.to_beat {
                    let rule =
                        if bin == 0 { BinRule::Present } else { BinRule::Between(bin - 1, bin) };
                    search.raise_to(score);
                    search.accept(
                        feature,
                        rule,
                        missing_goes_left,
                        if missing_goes_left { below + missing } else { below },
                    );
                }
            }
            Parts::Categories(entries) => {
                let own = entries.iter().find(|entry| entry.bin as usize == place);
                if let Some(own) = own.filter(|own| search.improves(own.sums)) {
                    search.accept(
                        feature,
                        BinRule::Among(vec![own.bin]),
                        true,
                        node.total - own.sums,
                    );
                }
            }
        });
        search.best
    }

    /// The first bin on the right of each lane's split, in ascending order. They are evenly spaced.
    #[inline(always)]
    fn thresholds(&self, feature: usize, key: Key) -> [usize; LANES] {
        let gaps = self.grower.bins()[feature].count() - 1;
        let count = gaps.min(if self.draws_thresholds { 1 } else { THRESHOLDS });
        let (phase, step) = (key.at(feature as u64).uniform(), gaps as f64 / count as f64);
        let mut bins = [0; LANES];
        for (at, bin) in bins[LANES - count..].iter_mut().enumerate() {
            *bin = gaps.min(1 + ((at as f64 + phase) * step) as usize);
        }
        bins
    }

    /// Of each lane's split, with missing values on the right and on the left.
    #[inline(always)]
    fn scores(
        &self,
        node: &Node,
        feature: usize,
        below: &Totals,
        missing: Pair,
    ) -> [[f64; LANES]; 2] {
        let (mut scores, sign) = ([[f64::NEG_INFINITY; LANES]; 2], self.constraints.sign(feature));
        let sides = scores.iter_mut().zip([Pair::default(), missing]);
        for (scores, extra) in sides.take(1 + usize::from(missing.has_rows())) {
            let left = inlined!(|lane: usize| Pair {
                gradient: below.gradient[lane],
                hessian: below.hessian[lane]
            } + extra);
            for (lane, score) in scores.iter_mut().enumerate() {
                *score = node.penalty.split_score(left(lane), node.total - left(lane));
            }
            for lane in (0..LANES).filter(|_| sign != 0.0) {
                if !node.penalty.is_in_order(left(lane), node.total - left(lane), sign) {
                    scores[lane] = f64::NEG_INFINITY;
                }
            }
        }
        scores
    }

    /// Visits the features of a block that a node has and may split on: all, or `only` one.
    fn visit(
        &self,
        Waiting { node, columns, sums }: &Waiting,
        block: usize,
        only: Option<usize>,
        key: Key,
        mut visit: impl FnMut(usize, Parts),
    ) {
        let (histograms, mut built) = (&self.grower.histograms, None);
        let (kept, block) = (sums.get(block), &self.blocks[block]);
        let sums =
            kept.unwrap_or_else(|| built.insert(histograms.build(block, &self.rows(node), None)));
        let is_wanted = inlined!(|feature: usize| {
            only.is_none_or(|only| only == feature)
                && columns.contains(self.grower.feature(feature))
        });
        let entries = &mut Vec::new();
        vectorized!(histograms.runtime.simd, simd => match sums {
            BlockSums::Narrow(all) => {
                for &feature in block.features.iter().filter(|&&feature| is_wanted(feature)) {
                    let totals = histograms.totals_of(feature, all);
                    if let Bins::Categories(_) = histograms.bins[feature] {
                        visit(feature, Parts::Categories(categorical::occupied(totals, entries)));
                        continue;
                    }
                    let mut below = Totals::default();
                    for (lane, bin) in self.thresholds(feature, key).into_iter().enumerate() {
                        let sums = if bin == 0 { Pair::default() } else { Totals::at(totals, bin - 1) };
                        (below.gradient[lane], below.hessian[lane]) = (sums.gradient, sums.hessian);
                    }
                    let present = Totals::at(totals, totals.len() * LANES - 1);
                    visit(feature, Parts::Ordered(below, node.total - present));
                }
            }
            BlockSums::Wide(list) => {
                for (feature, items) in list.features().filter(|own| is_wanted(own.0)) {
                    let (items, codes) = (&list.items[items], self.codes(feature));
                    visit(feature, if let Bins::Categories(count) = histograms.bins[feature] {
                        let implied = codes.implied.map(|bin| (bin, node.total));
                        Parts::Categories(categorical::present(items, count, implied, entries))
                    } else {
                        listed_parts(simd, &items, codes, node.total, self.thresholds(feature, key))
                    });
                }
            }
            BlockSums::Sorted(list) => {
                for (feature, items) in list.features().filter(|own| is_wanted(own.0)) {
                    let (items, bins) = ((&list.items[items], &self.gradients), self.thresholds(feature, key));
                    visit(feature, listed_parts(simd, &items, self.codes(feature), node.total, bins));
                }
            }
        });
        built.into_iter().for_each(|sums| histograms.recycle(sums));
    }
}

#[inline(always)]
fn listed_parts<S: fearless_simd::Simd>(
    simd: S,
    list: &impl Listing,
    codes: Codes,
    total: Pair,
    bins: [usize; LANES],
) -> Parts<'static> {
    let (mut pairs, mut sums, mut done) = ([Pair::default(); 64], Pair::default(), 0);
    let mut up_to = inlined!(|bin: u32| {
        let end = list.below(bin);
        while done < end {
            let count = pairs.len().min(end - done);
            list.read(simd, done, &mut pairs[..count]);
            (sums, done) =
                (pairs[..count].iter().fold(sums, |sums, &pair| sums + pair), done + count);
        }
        sums
    });
    let listed = bins.map(inlined!(|bin: usize| up_to(bin as u32)));
    let (present, unlisted) = (up_to(codes.missing), total - up_to(u32::MAX));
    let implied = inlined!(|bin: usize| match codes.implied {
        Some(implied) if (implied as usize) < bin => unlisted,
        _ => Pair::default(),
    });
    let mut below = Totals::default();
    for lane in 0..LANES {
        let sums = listed[lane] + implied(bins[lane]);
        (below.gradient[lane], below.hessian[lane]) = (sums.gradient, sums.hessian);
    }
    Parts::Ordered(below, total - present - implied(codes.missing as usize))
}
