//! The training rows, in the form that every round needs.

use std::borrow::Cow;
use std::sync::Mutex;

use rayon::prelude::*;

use super::{Params, Setup, margins};
use crate::data::Dataset;
use crate::error::{Result, ensure};
use crate::gradients::Packed;
use crate::objective::{Goal, Objective, Timeline, log_time};
use crate::sampling::RowNumbers;
use crate::simd::vectorized;
use crate::sum::weighted_mean;

/// The memory that one tree needs while it grows.
pub(super) struct Workspace {
    pub packed: Vec<Packed>,
    pub room: Vec<u16>,
}

/// The training rows, and what stays the same from round to round.
pub(super) struct TrainingRows<'a> {
    pub outputs: usize,
    pub goal: Goal,
    pub setup: &'a Setup<'a>,
    pub data: &'a Dataset<'a>,
    /// Target after target. Survival times are held as logarithms, the upper bounds in `log_upper`.
    labels: Cow<'a, [f64]>,
    pub log_upper: Vec<f64>,
    pub mean_labels: Vec<f64>,
    pub timeline: Option<Timeline>,
    pub weights: Option<Cow<'a, [f64]>>,
    pub total_weight: f64,
    pub has_zero_weights: bool,
    are_weights_flags: bool,
    /// Only where workers share the rows.
    numbers: Option<Vec<u32>>,
    pub idle_workspaces: Mutex<Vec<Workspace>>,
}

/// The weights that the derivatives get.
pub(super) fn training_weights<'a>(
    params: &Params,
    data: &'a Dataset,
    is_custom: bool,
) -> Option<Cow<'a, [f64]>> {
    let weights = data.weights();
    if is_custom {
        let flags = |all: &[f64]| all.iter().map(|&weight| f64::from(weight > 0.0)).collect();
        return weights.filter(|all| data.peers().any(all.contains(&0.0))).map(flags);
    }
    if let (Some(queries), Some(all), true) =
        (&data.queries, weights, params.objective.is_ranking())
    {
        let each = queries.iter().map(|rows| all[rows[0] as usize]).filter(|weight| *weight > 0.0);
        let mean = weighted_mean(&Vec::from_iter(each), None);
        return Some(all.iter().map(|weight| weight / mean).collect());
    }
    if params.scale_pos_weight == 1.0 {
        return weights.map(Cow::Borrowed);
    }
    let scaled = |(row, &label): (usize, &f64)| {
        data.weight(row) * if label == 1.0 { params.scale_pos_weight } else { 1.0 }
    };
    Some(data.labels.iter().enumerate().map(scaled).collect())
}

impl<'a> TrainingRows<'a> {
    pub fn new(
        params: &Params,
        data: &'a Dataset<'a>,
        outputs: usize,
        setup: &'a Setup<'a>,
    ) -> Result<Self> {
        let (goal, is_custom, peers) = (params.goal(), setup.objective.is_some(), data.peers());
        ensure!(
            params.scale_pos_weight == 1.0 || (!is_custom && outputs == 1),
            Parameter,
            "scale_pos_weight is for one label and a built-in objective; use sample weights"
        );
        if !is_custom {
            goal.check_data(data, outputs)?;
        }
        let weights = training_weights(params, data, is_custom);
        let (mut labels, mut log_upper) =
            (margins::by_output(data.labels, data.targets()), Vec::new());
        if goal.objective == Objective::Aft {
            log_upper.extend(
                data.upper_bounds.unwrap_or(data.labels).iter().map(|&time| log_time(time)),
            );
            labels = labels.iter().map(|&time| log_time(time)).collect();
        }
        let mean = |labels: &[f64]| vectorized!(setup.runtime.simd, _ => peers.mean(labels, weights.as_deref()));
        let (parts, rows) = data.table.count_parts(|rows| rows.len());
        let numbers =
            parts.into_iter().flat_map(|(own, first)| first as u32..(first + own.len()) as u32);
        let has_factors =
            weights.iter().flat_map(|all| all.iter()).any(|w| ![0.0, 1.0].contains(w));
        Ok(TrainingRows {
            outputs,
            mean_labels: labels.chunks(data.rows()).map(mean).collect(),
            timeline: (goal.objective == Objective::Cox)
                .then(|| Timeline::new(data.labels, data.weights())),
            total_weight: weights.as_deref().map_or(rows as f64, |all| peers.sum(all)),
            has_zero_weights: weights.as_ref().is_some_and(|weights| weights.contains(&0.0)),
            are_weights_flags: !peers.any(has_factors),
            numbers: peers.are_there().then(|| numbers.collect()),
            idle_workspaces: Mutex::default(),
            goal,
            setup,
            data,
            labels,
            log_upper,
            weights,
        })
    }

    /// The weights, unless all they do is leave rows out.
    pub fn factors(&self) -> Option<&[f64]> {
        self.weights.as_deref().filter(|_| !self.are_weights_flags)
    }

    pub fn numbers(&self) -> RowNumbers<'_> {
        RowNumbers(self.numbers.as_deref())
    }

    pub fn labels(&self, output: usize) -> &[f64] {
        &self.labels[output % self.data.targets() * self.data.rows()..][..self.data.rows()]
    }

    /// The constant margins that minimise the loss.
    pub fn intercepts(&self) -> Vec<f64> {
        let (peers, simd) = (self.data.peers(), self.setup.runtime.simd);
        let weights = (self.weights.as_deref(), peers);
        if self.goal.objective.is_multiclass() {
            return Goal::class_intercepts(&self.labels, weights, self.outputs);
        }
        let intercept = |output| {
            self.goal.intercept(output, (self.labels(output), &self.log_upper), weights, simd)
        };
        (0..self.outputs)
            .into_par_iter()
            .with_min_len(peers.min_task_length())
            .map(intercept)
            .collect()
    }
}
