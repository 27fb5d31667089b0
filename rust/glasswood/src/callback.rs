//! What watches a fit: the history of scores, early stopping and logging.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, ensure};

/// One metric on one evaluation set, round by round.
#[derive(Clone, Debug, PartialEq)]
pub struct Curve {
    /// The name of the evaluation set.
    pub data: String,
    /// The name of what was measured.
    pub metric: String,
    /// Whether larger scores are better.
    pub is_maximized: bool,
    /// The score after each round; in a cross-validation, the mean over the folds.
    pub scores: Vec<f64>,
    /// In a cross-validation, their standard deviations; else empty.
    pub deviations: Vec<f64>,
}

impl Curve {
    pub(crate) fn new(data: &str, metric: impl ToString, is_maximized: bool) -> Self {
        let (data, metric) = (data.to_owned(), metric.to_string());
        Curve { data, metric, is_maximized, scores: Vec::new(), deviations: Vec::new() }
    }
}

pub(crate) fn check_set_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = foldhash::HashSet::default();
    for name in names {
        ensure!(seen.insert(name), Parameter, "two evaluation sets are named {name:?}; rename one");
    }
    Ok(())
}

/// The state of a fit after a round. It displays as a line of XGBoost's log.
pub struct Progress<'a, Model> {
    /// The round just finished, from 0 in each fit.
    pub round: usize,
    /// The scores so far, by evaluation set and then by metric.
    pub history: &'a [Curve],
    /// The model so far. A clone stays as it is now.
    pub model: &'a Arc<Model>,
}

impl<Model> fmt::Display for Progress<'_, Model> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "[{}]", self.round)?;
        self.history.iter().try_for_each(|Curve { data, metric, scores, .. }| {
            write!(formatter, "\t{data}-{metric}:{:.5}", scores[self.round])
        })
    }
}

/// Whether a fit goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Run the next round.
    Continue,
    /// End the fit with the rounds so far.
    Stop,
}

/// Watches a fit from one of its threads. An error ends the fit and is returned from it.
///
/// A closure is a callback that runs after each round.
pub trait Callback<Model>: Send {
    /// Called with the number of the coming round and the model so far.
    fn before_round(&mut self, _round: usize, _model: &Arc<Model>) -> Result<Flow> {
        Ok(Flow::Continue)
    }

    /// Called once the round's scores are known.
    fn after_round(&mut self, progress: &Progress<Model>) -> Result<Flow>;
}

impl<Model, F: FnMut(&Progress<Model>) -> Result<Flow> + Send> Callback<Model> for F {
    fn after_round(&mut self, progress: &Progress<Model>) -> Result<Flow> {
        self(progress)
    }
}

/// Calls every callback, also those after one that asks to stop.
pub(crate) fn any_stops<T>(
    callbacks: &mut [T],
    mut call: impl FnMut(&mut T) -> Result<Flow>,
) -> Result<bool> {
    callbacks
        .iter_mut()
        .try_fold(false, |stop, callback| Ok(stop | (call(callback)? == Flow::Stop)))
}

/// Prints the scores of the first round and of every so many after it.
#[derive(Clone, Copy, Debug)]
pub struct LogEvery(pub usize);

impl<Model> Callback<Model> for LogEvery {
    fn after_round(&mut self, progress: &Progress<Model>) -> Result<Flow> {
        if progress.round.is_multiple_of(self.0) {
            println!("{progress}");
        }
        Ok(Flow::Continue)
    }
}

/// Ends a fit with the first round that finishes after so much time, counted from its first round.
#[derive(Clone, Copy, Debug)]
pub struct TimeLimit {
    limit: Duration,
    started: Option<Instant>,
}

impl TimeLimit {
    /// The model keeps the rounds so far.
    pub fn new(limit: Duration) -> Self {
        TimeLimit { limit, started: None }
    }
}

impl<Model> Callback<Model> for TimeLimit {
    fn before_round(&mut self, _: usize, _: &Arc<Model>) -> Result<Flow> {
        self.started.get_or_insert_with(Instant::now);
        Ok(Flow::Continue)
    }

    fn after_round(&mut self, _: &Progress<Model>) -> Result<Flow> {
        let is_over = self.started.is_some_and(|started| started.elapsed() >= self.limit);
        Ok(if is_over { Flow::Stop } else { Flow::Continue })
    }
}

/// The round that early stopping chose.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BestRound {
    /// Its number, from 0.
    pub iteration: usize,
    /// The deciding metric's value then.
    pub score: f64,
}

/// Ends a fit once a metric has stopped improving. The model is cut back to its best round.
#[derive(Clone, Debug)]
pub struct EarlyStopping {
    rounds: usize,
    data: Option<String>,
    metric: Option<String>,
    maximize: Option<bool>,
    min_delta: f64,
}

impl EarlyStopping {
    /// Stops after `rounds` rounds in which the last metric on the last evaluation set is no better.
    pub fn after(rounds: usize) -> Self {
        EarlyStopping { rounds, data: None, metric: None, maximize: None, min_delta: 0.0 }
    }

    /// Watches the evaluation set of this name.
    pub fn data(self, name: impl Into<String>) -> Self {
        EarlyStopping { data: Some(name.into()), ..self }
    }

    /// Watches this [`Metric`](crate::Metric), or the custom one of this name.
    pub fn metric(self, metric: impl ToString) -> Self {
        EarlyStopping { metric: Some(metric.to_string()), ..self }
    }

    /// Overrides the metric's own direction.
    pub fn maximize(self, maximize: bool) -> Self {
        EarlyStopping { maximize: Some(maximize), ..self }
    }

    /// Counts only improvements larger than this.
    pub fn min_delta(self, min_delta: f64) -> Self {
        EarlyStopping { min_delta, ..self }
    }

    pub(crate) fn watch(&self, history: &[Curve]) -> Result<Watch> {
        ensure!(self.rounds > 0, Parameter, "early stopping needs at least 1 round of patience");
        ensure!(self.min_delta >= 0.0, Parameter, "min_delta must not be negative");
        ensure!(!history.is_empty(), Parameter, "early stopping needs an evaluation set");
        let is_wanted = |curve: &Curve| {
            self.data.as_ref().is_none_or(|data| *data == curve.data)
                && self.metric.as_ref().is_none_or(|metric| *metric == curve.metric)
        };
        let curve = history.iter().rposition(is_wanted).ok_or_else(|| {
            let all: Vec<_> =
                history.iter().map(|c| format!("{} on {:?}", c.metric, c.data)).collect();
            Error::Parameter(format!("early stopping can only watch {}", all.join(", ")))
        })?;
        let maximize = self.maximize.unwrap_or(history[curve].is_maximized);
        Ok(Watch { settings: self.clone(), curve, maximize, best: None })
    }
}

/// Early stopping in the course of one fit.
pub(crate) struct Watch {
    settings: EarlyStopping,
    curve: usize,
    maximize: bool,
    pub best: Option<BestRound>,
}

impl Watch {
    pub fn observe(&mut self, iteration: usize, history: &[Curve]) -> Result<Flow> {
        let Curve { data, metric, scores, .. } = &history[self.curve];
        let score = scores[iteration];
        ensure!(
            score.is_finite(),
            Data,
            "early stopping watches {metric} on {data:?}, which is {score}; auc and aucpr need rows \
             of both classes, and cox-nloglik an event"
        );
        let gain =
            |best: BestRound| if self.maximize { score - best.score } else { best.score - score };
        let best = self.best.filter(|&best| gain(best) <= self.settings.min_delta);
        let best = self.best.insert(best.unwrap_or(BestRound { iteration, score }));
        Ok(if iteration - best.iteration >= self.settings.rounds {
            Flow::Stop
        } else {
            Flow::Continue
        })
    }
}
