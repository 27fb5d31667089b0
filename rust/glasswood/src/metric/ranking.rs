//! Metrics that are means over queries.

use std::iter::successors;

use rayon::prelude::*;

use super::{Cutoff, Metric, curve};
use crate::data::{Dataset, Queries};
use crate::objective::{Ranking, by_score, discount};
use crate::peers::ALONE;
use crate::sum::weighted_mean;

pub(super) fn mean(metric: Metric, ranking: Ranking, scores: &[f64], data: &Dataset) -> f64 {
    let one = || Queries::new((0..data.rows()).map(|row| data.weight(row) > 0.0)).into();
    let queries = data.queries.clone().unwrap_or_else(one);
    let score = |order: &mut Vec<_>, rows: &[u32]| {
        by_score(rows, scores, order);
        let ranked = |all: &[f64]| Vec::from_iter(order.iter().map(|&(_, row)| all[row as usize]));
        let value = match metric {
            Metric::Ndcg(cutoff) => ndcg(ranked(data.labels), ranking, cutoff),
            Metric::Map(cutoff) => average_precision(&ranked(data.labels), cutoff),
            Metric::Precision(Cutoff { top, .. }) => {
                let top = top.unwrap_or(usize::MAX).min(rows.len());
                ranked(data.labels)[..top].iter().sum::<f64>() / top as f64
            }
            Metric::Auc => concordance(&ranked(scores), &ranked(data.labels)),
            _ => {
                curve::precision_recall_area(&ranked(scores), (&ranked(data.labels), None, &ALONE))
            }
        };
        if value.is_nan() { (0.0, 0.0) } else { (value, data.weight(rows[0] as usize)) }
    };
    let (values, weights): (Vec<f64>, Vec<f64>) =
        queries.par_iter().with_min_len(16).map_init(Vec::new, score).unzip();
    weighted_mean(&values, Some(&weights))
}

/// Of the pairs that differ in label, the share in the right order. Tied scores count half.
fn concordance(scores: &[f64], labels: &[f64]) -> f64 {
    let mut sorted = labels.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let same: usize = sorted.chunk_by(f64::eq).map(|run| run.len() * run.len()).sum();
    sorted.dedup();
    let mut grades = labels.iter().map(|label| sorted.partition_point(|lower| lower < label));
    // How many rows of each grade rank higher, as a Fenwick tree.
    let (mut counts, mut seen, mut lead) = (vec![0.0; sorted.len() + 1], 0.0, 0.0);
    for tied in scores.chunk_by(f64::eq) {
        let grades = Vec::from_iter(grades.by_ref().take(tied.len()));
        let below = |grade: usize| -> f64 {
            successors(Some(grade), |&at| (at > 0).then(|| at & (at - 1)))
                .map(|at| counts[at])
                .sum()
        };
        lead += grades.iter().map(|&grade| seen - below(grade + 1) - below(grade)).sum::<f64>();
        for grade in grades {
            let covering = successors(Some(grade + 1), |at| Some(at + (at & at.wrapping_neg())));
            covering.take_while(|&at| at <= sorted.len()).for_each(|at| counts[at] += 1.0);
            seen += 1.0;
        }
    }
    0.5 + lead / (labels.len() * labels.len() - same) as f64
}

fn ndcg(mut labels: Vec<f64>, ranking: Ranking, cutoff: Cutoff) -> f64 {
    let gain = |labels: &[f64]| -> f64 {
        let top = labels.iter().take(cutoff.top.unwrap_or(usize::MAX)).enumerate();
        top.filter(|(_, label)| **label > 0.0)
            .map(|(rank, &label)| ranking.gain(label) * discount(rank))
            .sum()
    };
    let own = gain(&labels);
    labels.sort_unstable_by(|a, b| b.total_cmp(a));
    if labels[0] > 0.0 { own / gain(&labels) } else { f64::from(!cutoff.is_strict) }
}

fn average_precision(labels: &[f64], cutoff: Cutoff) -> f64 {
    let (top, relevant) = (cutoff.top.unwrap_or(usize::MAX), labels.iter().sum::<f64>());
    let (mut hits, mut total) = (0.0, 0.0);
    for (place, label) in (1..).zip(labels).take(top) {
        hits += label;
        total += label * hits / f64::from(place);
    }
    if relevant > 0.0 { total / relevant.min(top as f64) } else { f64::from(!cutoff.is_strict) }
}
