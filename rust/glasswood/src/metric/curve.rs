//! Areas under the ROC and precision-recall curves. Without both classes they are NaN.

use rayon::prelude::*;

use crate::math::{ln, sort_key};
use crate::peers::Peers;

/// Labels and weights, and those who have the other rows.
type Truth<'a> = (&'a [f64], Option<&'a [f64]>, &'a Peers);

/// The weight of the true and of the false positives at some threshold.
#[derive(Clone, Copy, Default)]
struct Point {
    hits: f64,
    false_alarms: f64,
}

pub(super) fn roc_area(predictions: &[f64], truth: Truth) -> f64 {
    let trapezoid =
        |a: Point, b: Point| (b.false_alarms - a.false_alarms) * (a.hits + b.hits) / 2.0;
    let classes = integrate(predictions, truth, trapezoid);
    let weighted: f64 = classes.iter().map(|(area, end)| area / end.false_alarms).sum();
    weighted / classes.iter().map(|(_, end)| end.hits).sum::<f64>()
}

/// Between thresholds, false alarms grow linearly with hits (Davis and Goadrich, 2006).
pub(super) fn precision_recall_area(predictions: &[f64], truth: Truth) -> f64 {
    let segment = |a: Point, b: Point| {
        let gained = b.hits - a.hits;
        if gained == 0.0 {
            return 0.0;
        }
        // The integral of hits / flagged, where flagged = slope · hits + offset.
        let (before, after) = (a.hits + a.false_alarms, b.hits + b.false_alarms);
        let slope = (after - before) / gained;
        let offset = before - slope * a.hits;
        let correction = if before > 0.0 { offset / slope * ln(after / before) } else { 0.0 };
        (gained - correction) / slope
    };
    let classes = integrate(predictions, truth, segment);
    classes.iter().map(|(area, end)| area / end.hits).sum::<f64>() / classes.len() as f64
}

/// For each class that has rows both in and outside it: the sum of `segment` between consecutive
/// thresholds, and the last point.
fn integrate(
    predictions: &[f64],
    (labels, weights, peers): Truth,
    segment: impl Fn(Point, Point) -> f64 + Sync,
) -> Vec<(f64, Point)> {
    let outputs = peers.largest([(predictions.len() / labels.len().max(1)) as f64])[0] as usize;
    let one_class = |class: usize| {
        let row = |(row, &label): (usize, &f64)| {
            let share = if outputs == 1 { label } else { f64::from(label as usize == class) };
            let weight = weights.map_or(1.0, |weights| weights[row]);
            let score = !sort_key(predictions[row * outputs + class]);
            [score, (weight * share).to_bits(), (weight * (1.0 - share)).to_bits()]
        };
        let mut ranked = peers.concat(labels.iter().enumerate().map(row).collect());
        // Ties sort by weight, so the sums do not depend on the order of the rows.
        ranked.par_sort_unstable_by_key(|&[score, hit, false_alarm]| (score, hit, false_alarm));
        let (mut area, mut point) = (0.0, Point::default());
        for tied in ranked.chunk_by(|a, b| a[0] == b[0]) {
            let previous = point;
            for &[_, hit, false_alarm] in tied {
                point.hits += f64::from_bits(hit);
                point.false_alarms += f64::from_bits(false_alarm);
            }
            area += segment(previous, point);
        }
        (point.hits > 0.0 && point.false_alarms > 0.0).then_some((area, point))
    };
    (0..outputs)
        .into_par_iter()
        .with_min_len(peers.min_task_length())
        .filter_map(one_class)
        .collect()
}
