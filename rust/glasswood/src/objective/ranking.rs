//! LambdaMART (Burges, 2010): the logistic loss of pairs of rows, each weighted by what swapping
//! the two would do to a metric.
//!
//! For the ranks i < j that change is |gain_i − gain_j| · |ahead_i − behind_j| in every metric here,
//! so one kernel serves them all.

use std::cmp::Reverse;
use std::f64::consts::{LN_2, LOG2_E};

use fearless_simd::{f32x8, prelude::*};
use rayon::prelude::*;

use super::{Labels, Objective, kernels};
use crate::data::Queries;
use crate::math::{exp, ln, sort_key};
use crate::names::named_enum;
use crate::parallel::{Interrupt, Runtime};
use crate::rng::Key;
use crate::simd::vectorized;
use crate::sum::Pair;

named_enum! {
    /// Which pairs of a query's rows a round learns from.
    pub enum PairMethod {
        /// each of the first `lambdarank_num_pair_per_sample` rows with all below it.
        TopK = "topk",
        /// each row with that many drawn from those of another label.
        Mean = "mean",
    }
}

const LANES: usize = 8;

/// XGBoost's `lambdarank_` parameters.
#[derive(Clone, Copy)]
pub(crate) struct Ranking {
    pub method: PairMethod,
    pub pairs: usize,
    pub normalises_queries: bool,
    pub normalises_scores: bool,
    pub has_exponential_gain: bool,
}

/// The factor on the gain at a rank, from 0.
pub(crate) fn discount(rank: usize) -> f64 {
    LN_2 / ln(rank as f64 + 2.0)
}

/// Fills `out` with the rows from the highest score down. Ties keep their order.
pub(crate) fn by_score(rows: &[u32], scores: &[f64], out: &mut Vec<(Reverse<u64>, u32)>) {
    out.clear();
    out.extend(rows.iter().map(|&row| (Reverse(sort_key(scores[row as usize])), row)));
    out.sort_unstable();
}

/// One query by rank, padded for whole vectors.
#[derive(Default)]
struct Ranked {
    order: Vec<(Reverse<u64>, u32)>,
    scores: Vec<f32>,
    gains: Vec<f32>,
    ahead: Vec<f32>,
    behind: Vec<f32>,
    gradients: Vec<f32>,
    hessians: Vec<f32>,
    /// Whether the pairs' weights ignore the size of the difference in gain.
    is_plain: bool,
    divides_by_gap: bool,
}

/// What the queries of a round share.
struct Round<'a> {
    ranking: Ranking,
    objective: Objective,
    labels: &'a [f64],
    margins: &'a [f64],
    discounts: Vec<f64>,
    interrupt: &'a Interrupt,
}

impl Ranking {
    pub fn labels(self) -> Labels {
        if self.has_exponential_gain { Labels::Grades } else { Labels::NotNegative }
    }

    #[inline(always)]
    pub fn gain(self, label: f64) -> f64 {
        match self.has_exponential_gain {
            true if f64::from(label as u32) == label => ((1u64 << label as u32) - 1) as f64,
            true => exp(label * LN_2) - 1.0,
            false => label,
        }
    }

    /// Writes every row's unweighted derivatives.
    pub fn derivatives(
        self,
        objective: Objective,
        (labels, queries): (&[f64], &Queries),
        (margins, key): (&[f64], Key),
        out: &mut [Pair],
        runtime: &Runtime,
    ) {
        let longest = queries.iter().map(<[u32]>::len).max().unwrap_or(0);
        let discounts = (0..longest).map(discount).collect();
        let round = Round {
            ranking: self,
            objective,
            labels,
            margins,
            discounts,
            interrupt: &runtime.interrupt,
        };
        let mut by_query = vec![(0, Pair::default()); out.len()];
        let mut rest = &mut by_query[..];
        let parts =
            Vec::from_iter(queries.iter().filter_map(|rows| rest.split_off_mut(..rows.len())));
        let one = |ranked: &mut Ranked, (rows, out): (&[u32], &mut [(u32, Pair)])| {
            vectorized!(runtime.simd, simd => round.query(simd, rows, key, ranked, out));
        };
        queries.par_iter().zip(parts).with_min_len(8).for_each_init(Ranked::default, one);
        by_query.into_iter().for_each(|(row, pair)| out[row as usize] = pair);
    }
}

impl Round<'_> {
    #[inline(always)]
    fn query<S: Simd>(
        &self,
        simd: S,
        rows: &[u32],
        key: Key,
        ranked: &mut Ranked,
        out: &mut [(u32, Pair)],
    ) {
        let Ranking { method, pairs, normalises_queries, .. } = self.ranking;
        self.rank(rows, ranked);
        let factor = match method {
            PairMethod::TopK => {
                let total = 2.0 * f64::from(ranked.add_top_pairs(simd, pairs, self.interrupt));
                if total > 1e-8 { ln(1.0 + total) * LOG2_E / total } else { LOG2_E }
            }
            PairMethod::Mean => {
                ranked.add_drawn_pairs(simd, pairs, key, self.interrupt);
                1.0 / pairs as f64
            }
        };
        let factor = if normalises_queries { factor } else { 1.0 };
        for (rank, (out, &(_, row))) in out.iter_mut().zip(&ranked.order).enumerate() {
            let (gradient, hessian) =
                (f64::from(ranked.gradients[rank]), f64::from(ranked.hessians[rank]));
            *out = (row, Pair { gradient: gradient * factor, hessian: hessian * factor });
        }
    }

    fn rank(&self, rows: &[u32], ranked: &mut Ranked) {
        let Ranked { order, scores, gains, ahead, behind, gradients, hessians, .. } = ranked;
        by_score(rows, self.margins, order);
        for values in [&mut *scores, gains, ahead, behind, gradients, hessians] {
            values.clear();
            values.resize(rows.len() + LANES, 0.0);
        }
        let highest = self.margins[order[0].1 as usize];
        for (score, &(_, row)) in scores.iter_mut().zip(&*order) {
            *score = (self.margins[row as usize] - highest).max(-1e30) as f32;
        }
        let labels = || order.iter().map(|&(_, row)| self.labels[row as usize]).enumerate();
        match self.objective {
            Objective::RankNdcg => {
                let mut ideal = Vec::from_iter(labels().map(|(_, label)| self.ranking.gain(label)));
                ideal.sort_unstable_by(|a, b| b.total_cmp(a));
                let top = if self.ranking.method == PairMethod::TopK {
                    self.ranking.pairs
                } else {
                    usize::MAX
                };
                let best: f64 =
                    ideal.iter().zip(&self.discounts).take(top).map(|(a, b)| a * b).sum();
                for (rank, label) in labels().filter(|_| best > 0.0) {
                    gains[rank] = (self.ranking.gain(label) / best) as f32;
                    (ahead[rank], behind[rank]) =
                        (self.discounts[rank] as f32, self.discounts[rank] as f32);
                }
            }
            Objective::RankMap => {
                let relevant = labels().map(|(_, label)| label).sum::<f64>().max(1.0);
                let (mut hits, mut reciprocals) = (0.0, 0.0);
                for (rank, label) in labels() {
                    let place = rank as f64 + 1.0;
                    gains[rank] = (label / relevant) as f32;
                    behind[rank] = ((hits + label) / place - reciprocals) as f32;
                    reciprocals += label / place;
                    ahead[rank] = ((hits + 1.0) / place - reciprocals) as f32;
                    hits += label;
                }
            }
            _ => {
                // Labels as their ranks, which float32 tells apart whatever their size.
                let mut sorted = Vec::from_iter(labels().map(|(_, label)| sort_key(label)));
                sorted.sort_unstable();
                for (rank, label) in labels() {
                    gains[rank] = sorted.partition_point(|&other| other < sort_key(label)) as f32;
                }
            }
        }
        ranked.is_plain = self.objective == Objective::RankPairwise;
        ranked.divides_by_gap =
            self.ranking.normalises_scores && ranked.scores[rows.len() - 1] < 0.0;
    }
}

impl Ranked {
    /// The first row's gradient and either row's hessian in each of some pairs, given the first's
    /// lead in score and in gain, and `ahead − behind`.
    #[inline(always)]
    fn pairs<S: Simd>(&self, gap: f32x8<S>, lead: f32x8<S>, reach: f32x8<S>) -> [f32x8<S>; 2] {
        let [zero, one] = [0.0, 1.0].map(|value| f32x8::splat(gap.token(), value));
        let change = if self.is_plain { lead.abs().min(one) } else { (lead * reach).abs() };
        let weight = if self.divides_by_gap { change / (gap.abs() + 0.01) } else { change };
        let (gradient, hessian, _) =
            kernels::logistic(gap.clamp(-40.0, 40.0), lead.simd_gt(0.0).select(one, zero));
        // Doubled as in XGBoost: both rows step at once.
        [gradient * weight, hessian * weight * 2.0]
    }

    /// Returns the total size of the pairs' gradients.
    #[inline(always)]
    fn add_top_pairs<S: Simd>(&mut self, simd: S, top: usize, interrupt: &Interrupt) -> f32 {
        let (count, zero) = (self.order.len(), f32x8::splat(simd, 0.0));
        let (lanes, mut sizes) = (f32x8::from_fn(simd, |lane| lane as f32), zero);
        macro_rules! load {
            ($values:expr, $at:expr) => {
                f32x8::from_slice(simd, &$values[$at..$at + LANES])
            };
        }
        for first in (0..top.min(count - 1)).take_while(|_| !interrupt.is_raised()) {
            let (mut gradients, mut hessians) = (zero, zero);
            // Vectors start at whole multiples, so that each load finds the store before it whole.
            for at in ((first + 1) / LANES * LANES..count).step_by(LANES) {
                let is_pair =
                    lanes.simd_gt(first as f32 - at as f32) & lanes.simd_lt((count - at) as f32);
                let [gradient, hessian] = self.pairs(
                    -load!(self.scores, at) + self.scores[first],
                    is_pair.select(-load!(self.gains, at) + self.gains[first], zero),
                    -load!(self.behind, at) + self.ahead[first],
                );
                (load!(self.gradients, at) - gradient)
                    .store_slice(&mut self.gradients[at..at + LANES]);
                (load!(self.hessians, at) + hessian)
                    .store_slice(&mut self.hessians[at..at + LANES]);
                (gradients, hessians, sizes) =
                    (gradients + gradient, hessians + hessian, sizes + gradient.abs());
            }
            self.gradients[first] += total(gradients);
            self.hessians[first] += total(hessians);
        }
        total(sizes)
    }

    #[inline(always)]
    fn add_drawn_pairs<S: Simd>(&mut self, simd: S, draws: usize, key: Key, interrupt: &Interrupt) {
        let mut by_gain = Vec::from_iter(0..self.order.len());
        by_gain.sort_by(|&a, &b| self.gains[a].total_cmp(&self.gains[b]));
        let (mut drawn, mut start) = (Vec::new(), 0);
        for alike in Vec::from_iter(by_gain.chunk_by(|&a, &b| self.gains[a] == self.gains[b])) {
            let others = by_gain.len() - alike.len();
            for &rank in alike.iter().take_while(|_| others > 0 && !interrupt.is_raised()) {
                let key = key.at(self.order[rank].1.into());
                drawn.extend((0..draws as u64).map(|draw| {
                    let lot = (key.at(draw).uniform() * others as f64) as usize;
                    let other = by_gain[if lot < start { lot } else { lot + alike.len() }];
                    [rank.min(other), rank.max(other)]
                }));
                if drawn.len() >= 1024 {
                    self.add_pairs(simd, &drawn);
                    drawn.clear();
                }
            }
            start += alike.len();
        }
        self.add_pairs(simd, &drawn);
    }

    /// Each pair has the better rank first.
    #[inline(always)]
    fn add_pairs<S: Simd>(&mut self, simd: S, ranks: &[[usize; 2]]) {
        for pairs in ranks.chunks(LANES) {
            let difference = |firsts: &[f32], seconds: &[f32]| -> [f32; LANES] {
                std::array::from_fn(|lane| {
                    pairs.get(lane).map_or(0.0, |&[a, b]| firsts[a] - seconds[b])
                })
            };
            let [gradients, hessians] = self.pairs(
                f32x8::load_array(simd, difference(&self.scores, &self.scores)),
                f32x8::load_array(simd, difference(&self.gains, &self.gains)),
                f32x8::load_array(simd, difference(&self.ahead, &self.behind)),
            );
            for (lane, &[first, second]) in pairs.iter().enumerate() {
                self.gradients[first] += gradients[lane];
                self.gradients[second] -= gradients[lane];
                self.hessians[first] += hessians[lane];
                self.hessians[second] += hessians[lane];
            }
        }
    }
}

/// In a fixed order, whatever the instruction set.
#[inline(always)]
fn total<S: Simd>(lanes: f32x8<S>) -> f32 {
    let [a, b, c, d, e, f, g, h] = lanes.to_array();
    ((a + e) + (c + g)) + ((b + f) + (d + h))
}
