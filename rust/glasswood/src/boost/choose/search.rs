//! Quick fits on part of the rows, which tell how large trees should be and how long to go on.

use rayon::prelude::*;

use super::holdout::{Division, HeldOut};
use super::{Trial, Watcher};
use crate::boost::session::Session;
use crate::boost::{Params, Setup};
use crate::callback::Flow;
use crate::data::Dataset;
use crate::error::Result;
use crate::objective::Timeline;
use crate::simd::SimdLevel;

/// The folds run apart for so many rounds, which on small data take less time than a meeting.
const STRIDE: usize = 10;
const MIN_PATIENCE: usize = 20;
/// A smaller share of the fall in the loss so far is no progress.
const MIN_PROGRESS: f64 = 1e-4;

/// One fold of a trial.
struct Run<'a> {
    session: Session<'a>,
    held: &'a HeldOut,
    timeline: Option<Timeline>,
    /// Each target's loss before any tree.
    firsts: Vec<f64>,
    losses: Vec<f64>,
}

impl Run<'_> {
    /// Records the present loss. Several targets count alike, whatever their units.
    fn score(&mut self, simd: SimdLevel) -> f64 {
        let losses = self.held.losses(&self.session, &mut self.timeline, simd);
        if self.firsts.is_empty() {
            self.firsts.clone_from(&losses);
        }
        let shares = losses.iter().zip(&self.firsts).map(|(loss, first)| loss / first.abs());
        let loss = match losses[..] {
            [only] => only,
            _ => shares.filter(|share| share.is_finite()).sum::<f64>() / losses.len() as f64,
        };
        self.losses.push(loss);
        loss
    }
}

pub(super) struct Search<'a, 'w> {
    setup: &'a Setup<'a>,
    folds: Vec<(Dataset<'a>, HeldOut)>,
    watcher: Watcher<'w>,
    rounds_run: usize,
    /// By the watcher.
    pub is_stopped: bool,
}

impl<'a, 'w> Search<'a, 'w> {
    pub fn new(
        (data, division): (&Dataset<'a>, &Division),
        params: &Params,
        setup: &'a Setup<'a>,
        watcher: Watcher<'w>,
    ) -> Result<Self> {
        let folds = (0..division.fitted).map(|fold| division.hold_out(fold, data, params));
        let folds = folds.collect::<Result<_>>()?;
        Ok(Search { setup, folds, watcher, rounds_run: 0, is_stopped: false })
    }

    /// Fits the folds until their mean loss stops falling. `None` if none of them has a loss, as
    /// without an event in survival data.
    pub fn run(&mut self, params: &Params) -> Result<Option<Trial>> {
        let mut runs = Vec::new();
        for (training, held) in &self.folds {
            let session = Session::new(params.clone(), self.setup, training, &[])?;
            let mut run = Run { session, held, timeline: None, firsts: vec![], losses: vec![] };
            runs.extend(run.score(self.setup.runtime.simd).is_finite().then_some(run));
        }
        if runs.is_empty() {
            return Ok(None);
        }
        let (mut losses, mut best, mut last_progress) = (Vec::new(), 1, 1);
        while losses.len()
            <= params.n_estimators.min(last_progress + MIN_PATIENCE + last_progress / 4)
        {
            let simd = self.setup.runtime.simd;
            runs.par_iter_mut().try_for_each(|run| {
                (0..STRIDE).try_for_each(|_| run.session.step().map(|()| _ = run.score(simd)))
            })?;
            for round in losses.len()..runs[0].losses.len() {
                let loss =
                    runs.iter().map(|run| run.losses[round]).sum::<f64>() / runs.len() as f64;
                losses.push(loss);
                if round > 1 && loss < losses[best] {
                    best = round;
                    if losses[last_progress] - loss > MIN_PROGRESS * (losses[0] - loss) {
                        last_progress = round;
                    }
                }
            }
            self.rounds_run += STRIDE;
            self.is_stopped = (self.watcher)(self.rounds_run) == Flow::Stop;
            if self.is_stopped {
                break;
            }
        }
        Ok(Some(Trial { params: params.clone().n_estimators(best), loss: losses[best] }))
    }
}
