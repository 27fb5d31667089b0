//! An evaluation set, kept up to date round by round.

use rayon::prelude::*;

use super::margins::{self, write_margins};
use super::{Params, Setup};
use crate::binning::{BinnedMatrix, Bins};
use crate::callback::Curve;
use crate::data::{BaseMargin, Dataset, Features};
use crate::error::{Result, ensure};
use crate::forest::Forest;
use crate::grow::GrownTree;
use crate::memory::zeros;
use crate::metric::Metric;
use crate::objective::{Goal, Timeline};
use crate::parallel::Runtime;
use crate::predict::Output;
use crate::rows::Run;
use crate::simd::SimdLevel;
use crate::transform::Transform;

/// A set's margins without the intercepts.
enum Sums {
    /// It is the training set, whose sums serve.
    Training,
    /// Output after output, beside its rows in the training bins.
    Binned(Box<BinnedMatrix>, Vec<f64>),
    /// Row after row. Trees are scored on the table itself.
    Raw(Vec<f64>),
}

pub(super) struct Evaluation<'a> {
    name: String,
    data: &'a Dataset<'a>,
    goal: Goal,
    metrics: Vec<Metric>,
    sums: Sums,
    timeline: Option<Timeline>,
    predictions: Vec<f64>,
    /// Those of `metrics`, and then the custom ones.
    pub curves: Vec<Curve>,
}

impl<'a> Evaluation<'a> {
    pub fn new(
        set: (&str, &'a Dataset<'a>),
        model: &Forest,
        params: &Params,
        setup: &Setup,
    ) -> Result<Self> {
        let evaluation = Self::of_training(set, model, params, setup)?;
        let sums = margins::sums(model, set.1, &setup.runtime)
            .map_err(|error| error.in_evaluation_set(set.0))?;
        Ok(Evaluation { sums: Sums::Raw(sums), ..evaluation })
    }

    pub fn of_training(
        (name, data): (&str, &'a Dataset<'a>),
        model: &Forest,
        params: &Params,
        setup: &Setup,
    ) -> Result<Self> {
        let (goal, outputs) = (params.goal(), model.outputs());
        let metrics = params.metrics(&goal);
        (if setup.objective.is_none() { goal.check_data(data, outputs) } else { Ok(()) })
            .and_then(|()| metrics.iter().try_for_each(|metric| metric.check(&goal, outputs, data)))
            .map_err(|error| error.in_evaluation_set(name))?;
        Ok(Evaluation {
            name: name.to_owned(),
            data,
            goal,
            curves: metrics
                .iter()
                .map(|metric| Curve::new(name, metric, metric.is_maximized()))
                .collect(),
            metrics,
            sums: Sums::Training,
            timeline: None,
            predictions: zeros(data.rows(), outputs)?,
        })
    }

    /// Bins a dense table, once and for all, which makes each round quicker.
    pub fn bin(&mut self, model: &Forest, bins: &[Bins], runtime: &Runtime) -> Result<()> {
        let features = Features::batched(self.data.table, &model.schema)?;
        if let (Sums::Raw(sums), false) =
            (&mut self.sums, features.is_sparse() || features.rows() == 0)
        {
            let matrix = BinnedMatrix::new(&features, bins, |_| true, runtime)?;
            self.sums = Sums::Binned(
                matrix.into(),
                margins::into_runs(std::mem::take(sums), model.outputs())?,
            );
        }
        Ok(())
    }

    /// Takes in the model's last round, whose trees these are.
    pub fn add_round(
        &mut self,
        trees: &[GrownTree],
        model: &Forest,
        runtime: &Runtime,
    ) -> Result<()> {
        match &mut self.sums {
            Sums::Training => Ok(()),
            Sums::Raw(sums) => {
                let last = model.slice([model.rounds() - 1])?;
                *sums = margins::add_trees(&last, self.data, BaseMargin::PerRow(sums), runtime)?;
                Ok(())
            }
            Sums::Binned(matrix, sums) => {
                let outputs =
                    sums.par_chunks_mut(matrix.rows).zip(trees.par_chunks(model.parallel_trees));
                outputs.try_for_each(|(sums, trees)| {
                    sums.par_chunks_mut(matrix.shard_rows).enumerate().try_for_each(
                        |(shard, sums)| {
                            let mut room = vec![0; 2 * sums.len()];
                            for tree in trees {
                                tree.add_to(
                                    matrix,
                                    vec![(0, Run::whole(shard, &mut room))],
                                    sums,
                                    runtime.simd,
                                );
                            }
                            runtime.interrupt.check()
                        },
                    )
                })
            }
        }
    }

    fn predict(
        &mut self,
        model: &Forest,
        training_sums: &[f64],
        transform: Transform,
        simd: SimdLevel,
    ) {
        let (intercepts, out) = (model.intercepts_for(self.data), &mut self.predictions);
        match &self.sums {
            Sums::Training => write_margins(training_sums, &intercepts, transform, out, simd),
            Sums::Binned(_, sums) => write_margins(sums, &intercepts, transform, out, simd),
            Sums::Raw(sums) => write_margins(
                &margins::by_output(sums, model.outputs()),
                &intercepts,
                transform,
                out,
                simd,
            ),
        }
    }

    /// Extends each curve by the present score.
    pub fn score(&mut self, model: &Forest, training_sums: &[f64], setup: &Setup) -> Result<()> {
        let Runtime { simd, interrupt } = &setup.runtime;
        let transform = model.transform_for(Output::Probability);
        self.predict(model, training_sums, transform, *simd);
        for (metric, curve) in self.metrics.iter().zip(&mut self.curves) {
            curve.scores.push(metric.evaluate(
                &self.goal,
                &self.predictions,
                (self.data, &mut self.timeline),
                *simd,
            ));
            interrupt.check().and(self.data.peers().check())?;
        }
        if setup.metrics.is_empty() {
            return Ok(());
        }
        self.data.peers().refuse("a custom metric")?;
        if transform != model.transform || setup.objective.is_some() {
            self.predict(model, training_sums, Transform::Identity, *simd);
        }
        self.score_custom(setup)
    }

    fn score_custom(&mut self, setup: &Setup) -> Result<()> {
        let (is_first, mut at) = (self.curves.len() == self.metrics.len(), self.metrics.len());
        for metric in &setup.metrics {
            for (name, score) in metric.scores(&self.predictions, self.data)? {
                if is_first {
                    let is_taken = self.curves.iter().any(|curve| curve.metric == name);
                    let name = if is_taken { format!("{name} (custom)") } else { name.clone() };
                    self.curves.push(Curve::new(&self.name, &name, metric.is_maximized(&name)));
                }
                let curve = self.curves.get_mut(at).filter(|curve| curve.metric.starts_with(&name));
                curve.into_iter().for_each(|curve| curve.scores.push(score));
                at += 1;
            }
        }
        let rounds = self.curves.iter().map(|curve| curve.scores.len());
        ensure!(
            at == self.curves.len()
                && at > self.metrics.len()
                && rounds.clone().min() == rounds.max(),
            Parameter,
            "a custom metric must give at least one score, and the same names in every round"
        );
        Ok(())
    }
}
