//! What callbacks see of a fit.

use std::sync::Arc;

use super::group::Group;
use super::stage::Run;
use super::targets::Targets;
use crate::callback::{Callback, Curve, Progress, any_stops};
use crate::error::Result;
use crate::objective::{Loss, Units};

/// Which terms are being boosted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Those of one feature.
    Mains,
    /// Those of two, with the others fixed.
    Pairs,
}

/// What a [`Callback`] gets in place of the model, which exists only once the bags are averaged. Its
/// rounds are the fit's passes over the rows.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EbmStatus {
    /// Which terms are being boosted.
    pub stage: Stage,
    /// Each outer bag.
    pub bags: Vec<BagStatus>,
}

/// One outer bag in the course of a stage.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct BagStatus {
    /// Its steps so far.
    pub steps: u64,
    /// Its lowest validation loss so far, in the metric of the history; NaN without validation rows.
    pub loss: f64,
    /// Whether the last pass reached that loss.
    pub has_progressed: bool,
    /// Whether it will take part in the next pass.
    pub is_running: bool,
}

pub(super) struct Watchers<'a> {
    pub callbacks: Vec<Box<dyn Callback<EbmStatus> + 'a>>,
    pub history: Vec<Curve>,
    pub passes: usize,
    pub has_stopped: bool,
}

pub(super) fn metric(loss: Loss, outputs: usize) -> &'static str {
    match loss {
        Loss::SquaredError | Loss::SquaredErrorOfExp => "rmse",
        Loss::SquaredLogError => "rmsle",
        Loss::AbsoluteError => "mae",
        Loss::Quantile => "quantile",
        Loss::LogLoss if outputs > 1 => "mlogloss",
        Loss::LogLoss | Loss::CrossEntropy => "logloss",
        _ => "deviance",
    }
}

/// A mean deviance as its metric, in the user's units.
fn score(deviance: f64, targets: &Targets) -> f64 {
    let Units { margin, hessian } = targets.units;
    match targets.loss {
        Loss::SquaredError | Loss::SquaredErrorOfExp => (deviance * hessian).sqrt() * margin,
        Loss::AbsoluteError | Loss::Quantile => deviance * margin,
        _ => deviance * hessian * margin * margin,
    }
}

pub(super) fn status(
    stage: Stage,
    runs: &[Run],
    groups: &[Group],
    targets: &Targets,
) -> Arc<EbmStatus> {
    let paces = runs.iter().zip(groups).flat_map(|(run, group)| &run.schedule.paces[..group.bags]);
    let passes = runs.iter().map(|run| run.schedule.passes).fold(1, usize::max);
    let bags = paces.map(|pace| BagStatus {
        steps: pace.steps.round() as u64,
        loss: score(pace.best_loss, targets),
        has_progressed: pace.best_passes == passes,
        is_running: pace.is_running,
    });
    Arc::new(EbmStatus { stage, bags: bags.collect() })
}

impl Watchers<'_> {
    /// Whether to run the next pass.
    pub fn before_pass(&mut self, status: &Arc<EbmStatus>) -> Result<bool> {
        if self.has_stopped || !status.bags.iter().any(|bag| bag.is_running) {
            return Ok(false);
        }
        self.has_stopped =
            any_stops(&mut self.callbacks, |callback| callback.before_round(self.passes, status))?;
        Ok(!self.has_stopped)
    }

    pub fn after_pass(
        &mut self,
        status: &Arc<EbmStatus>,
        groups: &[Group],
        targets: &Targets,
    ) -> Result<()> {
        for (set, curve) in (1..).zip(&mut self.history) {
            let total: f64 = groups.iter().flat_map(|group| &group.losses[set][..group.bags]).sum();
            curve.scores.push(score(total / status.bags.len() as f64, targets));
        }
        let progress = Progress { round: self.passes, history: &self.history, model: status };
        self.has_stopped =
            any_stops(&mut self.callbacks, |callback| callback.after_round(&progress))?;
        self.passes += 1;
        Ok(())
    }
}
