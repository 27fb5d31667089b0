//! What callbacks see of a fit.

use std::sync::Arc;

use super::group::Group;
use super::stage::{Context, Run};
use super::targets::Targets;
use crate::callback::{Callback, Curve, Progress, any_stops};
use crate::error::Result;
use crate::objective::{Loss, Units};
use crate::peers::Peers;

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

/// That of all workers' bags, and their mean score on each evaluation set.
pub(super) fn status(
    stage: Stage,
    runs: &[Run],
    groups: &[Group],
    context: &Context,
) -> Result<(Arc<EbmStatus>, Vec<f64>)> {
    const FACTS: usize = 5;
    let (targets, mut own) = (context.targets, Vec::new());
    for (Run { schedule, .. }, group) in runs.iter().zip(groups) {
        for (lane, pace) in schedule.paces[..group.bags].iter().enumerate() {
            let facts: [f64; FACTS] = [
                schedule.passes as f64,
                pace.best_passes as f64,
                pace.steps,
                pace.best_loss,
                pace.is_running.into(),
            ];
            own.extend(
                facts.into_iter().chain(group.losses[1..].iter().map(|losses| losses[lane])),
            );
        }
    }
    let (all, width) = (context.peers.concat(own), FACTS + targets.sets.len() - 1);
    context.peers.check()?;
    let bags = all.chunks_exact(width);
    let passes = bags.clone().map(|bag| bag[0]).fold(1.0, f64::max);
    let mean = |at: usize| {
        score(bags.clone().map(|bag| bag[at]).sum::<f64>() / bags.len() as f64, targets)
    };
    let status = |bag: &[f64]| BagStatus {
        has_progressed: bag[1] == passes,
        steps: bag[2].round() as u64,
        loss: score(bag[3], targets),
        is_running: bag[4] > 0.0,
    };
    Ok((
        Arc::new(EbmStatus { stage, bags: bags.clone().map(status).collect() }),
        (FACTS..width).map(mean).collect(),
    ))
}

impl Watchers<'_> {
    /// Whether to run the next pass.
    pub fn before_pass(&mut self, status: &Arc<EbmStatus>, peers: &Peers) -> Result<bool> {
        if self.has_stopped || !status.bags.iter().any(|bag| bag.is_running) {
            return Ok(false);
        }
        let stops =
            any_stops(&mut self.callbacks, |callback| callback.before_round(self.passes, status))?;
        self.has_stopped = peers.any(stops);
        Ok(!self.has_stopped)
    }

    pub fn after_pass(
        &mut self,
        status: &Arc<EbmStatus>,
        scores: Vec<f64>,
        peers: &Peers,
    ) -> Result<()> {
        self.history.iter_mut().zip(scores).for_each(|(curve, score)| curve.scores.push(score));
        let progress = Progress { round: self.passes, history: &self.history, model: status };
        self.has_stopped =
            peers.any(any_stops(&mut self.callbacks, |callback| callback.after_round(&progress))?);
        self.passes += 1;
        Ok(())
    }
}
