//! Partial dependence: the mean prediction when some features are set to chosen values.

use crate::additive::Ebm;
use crate::data::{Features, Schema, Table};
use crate::error::{Result, ensure};
use crate::forest::Forest;
use crate::memory::zeros;
use crate::predict::{Output, PredictOptions};
use crate::sum::weighted_mean;

const MAX_GRID_POINTS: usize = 1_000_000;

/// A feature, and the values to give it.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    /// Its position in the schema.
    pub feature: usize,
    /// Numbers, seconds, or positions among its categories. NaN is missing.
    pub values: Vec<f64>,
}

impl Schema {
    /// At most `points` of a feature's values in `table`, in ascending order: all if there are few,
    /// otherwise evenly spaced quantiles, or the most frequent categories.
    pub fn axis(&self, table: &Table, feature: usize, points: usize) -> Result<Axis> {
        self.check_feature(feature)?;
        ensure!(points >= 2, Parameter, "a grid needs at least 2 points");
        let mut all = self.feature_values(table, feature)?;
        all.retain(|value| !value.is_nan());
        all.sort_unstable_by(f64::total_cmp);
        let mut runs: Vec<&[f64]> = all.chunk_by(|a, b| a == b).collect();
        let mut values: Vec<f64> =
            if runs.len() <= points || self.kinds[feature].category_count().is_some() {
                runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
                runs.iter().take(points).map(|run| run[0]).collect()
            } else {
                (0..points).map(|at| all[at * (all.len() - 1) / (points - 1)]).collect()
            };
        values.sort_unstable_by(f64::total_cmp);
        values.dedup();
        Ok(Axis { feature, values })
    }

    /// One feature's column in `table` as a model sees it, in the terms of [`Axis::values`].
    pub fn feature_values(&self, table: &Table, feature: usize) -> Result<Vec<f64>> {
        self.check_feature(feature)?;
        let (features, mut values) = (Features::new(table, self)?, zeros(table.rows(), 1)?);
        if !values.is_empty() {
            features.read(feature, 0, &mut values);
        }
        Ok(values)
    }
}

impl Forest {
    /// The mean of each output over the rows of `table`, for every combination of the axes' values.
    /// The last axis varies fastest. `multi:softmax` counts as predicting probabilities.
    pub fn partial_dependence(
        &self,
        table: &Table,
        axes: &[Axis],
        output: Output,
        options: &PredictOptions,
    ) -> Result<Vec<f64>> {
        let predict =
            |features: &Features, output| self.predict_features(features, output, options);
        mean_predictions((self.schema(), self.outputs()), table, axes, output, predict)
    }
}

impl<Scores: AsRef<[f64]> + Sync> Ebm<Scores> {
    /// As [`Forest::partial_dependence`].
    pub fn partial_dependence(
        &self,
        table: &Table,
        axes: &[Axis],
        output: Output,
        options: &PredictOptions,
    ) -> Result<Vec<f64>> {
        let predict =
            |features: &Features, output| self.predict_features(features, output, options);
        mean_predictions((self.schema(), self.outputs()), table, axes, output, predict)
    }
}

fn mean_predictions(
    (schema, outputs): (&Schema, usize),
    table: &Table,
    axes: &[Axis],
    output: Output,
    predict: impl Fn(&Features, Output) -> Result<Vec<f64>>,
) -> Result<Vec<f64>> {
    ensure!(table.rows() > 0, Data, "partial dependence needs at least 1 row");
    for (at, axis) in axes.iter().enumerate() {
        schema.check_feature(axis.feature)?;
        let is_new = axes[..at].iter().all(|other| other.feature != axis.feature);
        ensure!(is_new, Parameter, "{} is given twice", schema.label(axis.feature));
        let Some(categories) = schema.kinds[axis.feature].categories() else { continue };
        let count = categories.len();
        let are_codes =
            axis.values.iter().all(|&code| code.is_nan() || (0.0..count as f64).contains(&code));
        ensure!(are_codes, Parameter, "{} has only {count} categories", schema.label(axis.feature));
    }
    let points = axes.iter().fold(1usize, |points, axis| points.saturating_mul(axis.values.len()));
    ensure!(
        points <= MAX_GRID_POINTS,
        TooLarge,
        "the grid has {points} points; at most {MAX_GRID_POINTS} are supported"
    );
    let output = if output == Output::Margin { output } else { Output::Probability };
    let (mut features, mut means) = (Features::new(table, schema)?, Vec::new());
    for mut point in 0..points {
        for axis in axes.iter().rev() {
            features.fix(axis.feature, axis.values[point % axis.values.len()]);
            point /= axis.values.len();
        }
        let predictions = predict(&features, output)?;
        let of =
            |output: usize| Vec::from_iter(predictions[output..].iter().step_by(outputs).copied());
        means.extend((0..outputs).map(|output| weighted_mean(&of(output), None)));
    }
    Ok(means)
}
