//! The trainer of boosted trees.

mod choose;
mod constraints;
mod evaluation;
mod folds;
mod gains;
mod margins;
mod params;
mod round;
mod session;
mod settings;
mod start;
mod training_rows;

use std::sync::Arc;

use rayon::prelude::*;

pub use choose::{Choice, Chooser, Trial};
pub use constraints::{InteractionGroups, Monotone};
pub use folds::{Fold, Folds};
pub use gains::SplitGains;
pub use params::{BoosterKind, Device, Params, TreeMethod};

use crate::callback::{
    BestRound, Callback, Curve, EarlyStopping, Flow, Progress, any_stops, check_set_names,
};
use crate::data::Dataset;
use crate::error::{Result, ensure};
use crate::forest::Forest;
use crate::metric::CustomMetric;
use crate::objective::CustomObjective;
use crate::parallel::{Interrupt, Runtime, with_threads};
use crate::peers::{ALONE, Peers};
use crate::simd::SimdLevel;
use evaluation::Evaluation;
use session::Session;

/// What a fit returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit {
    /// The model; after early stopping, as of its best round.
    pub model: Forest,
    /// The scores of every round that ran, by evaluation set and then by metric.
    pub history: Vec<Curve>,
}

/// What a cross-validation returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CrossValidation {
    /// Each fold's model; after early stopping, as of the round that was best on average.
    pub models: Vec<Forest>,
    /// The scores on `train` and `test` of every round that ran, as means and deviations.
    pub history: Vec<Curve>,
}

type Schedule<'a> = Box<dyn FnMut(usize, &mut Params) -> Result<()> + Send + 'a>;

/// What every fold of a fit starts from.
#[derive(Default)]
struct Setup<'a> {
    earlier: Option<&'a Forest>,
    objective: Option<&'a dyn CustomObjective>,
    metrics: Vec<&'a dyn CustomMetric>,
    runtime: Runtime,
}

/// Fits boosted trees. The crate's front page has an example.
pub struct Trainer<'a> {
    params: Params,
    setup: Setup<'a>,
    evals: Vec<(String, &'a Dataset<'a>)>,
    watchers: Watchers<'a>,
}

#[derive(Default)]
struct Watchers<'a> {
    early_stopping: Option<EarlyStopping>,
    callbacks: Vec<Box<dyn Callback<Forest> + 'a>>,
    schedule: Option<Schedule<'a>>,
    /// The rounds that this fit ran before it was cut off, and their scores.
    past: (usize, Vec<Curve>),
}

impl<'a> Trainer<'a> {
    /// A trainer with no evaluation sets or callbacks.
    pub fn new(params: Params) -> Self {
        Trainer { params, setup: Setup::default(), evals: vec![], watchers: Watchers::default() }
    }

    /// Scores this set after every round.
    pub fn eval(mut self, name: impl Into<String>, data: &'a Dataset<'a>) -> Self {
        self.evals.push((name.into(), data));
        self
    }

    /// Stops when an evaluation set's score no longer improves, and keeps the best round.
    pub fn early_stopping(mut self, early_stopping: EarlyStopping) -> Self {
        self.watchers.early_stopping = Some(early_stopping);
        self
    }

    /// Calls this after every round, following the callbacks added before it.
    pub fn callback(mut self, callback: impl Callback<Forest> + 'a) -> Self {
        self.watchers.callbacks.push(Box::new(callback));
        self
    }

    /// Calls this before every round, with the round's number in the model. It may change the
    /// parameters of single trees, such as the learning rate, the depth and the sampling.
    ///
    /// ```
    /// # use glasswood::*;
    /// let decaying = Trainer::new(Params::default()).schedule(|round, params| {
    ///     params.learning_rate = 0.3 / (1.0 + round as f64);
    ///     Ok(())
    /// });
    /// ```
    pub fn schedule(
        mut self,
        schedule: impl FnMut(usize, &mut Params) -> Result<()> + Send + 'a,
    ) -> Self {
        self.watchers.schedule = Some(Box::new(schedule));
        self
    }

    /// Adds the rounds to this model's. With the same data and parameters, the result is that of one
    /// longer fit, to the bit, unless it encodes categories.
    pub fn continuing(mut self, model: &'a Forest) -> Self {
        self.setup.earlier = Some(model);
        self
    }

    /// Takes up a fit that was cut off after so many `rounds`, with the model and the history that
    /// a callback saw then. Rounds are counted on, and early stopping goes on where it was.
    pub fn resuming(mut self, model: &'a Forest, rounds: usize, history: Vec<Curve>) -> Self {
        self.watchers.past = (rounds, history);
        self.continuing(model)
    }

    /// Minimises this loss. Without `base_score`, the fit starts from a prediction of 0.5.
    pub fn custom_objective(mut self, objective: &'a dyn CustomObjective) -> Self {
        self.setup.objective = Some(objective);
        self
    }

    /// Reports these scores after the others.
    pub fn custom_metric(mut self, metric: &'a dyn CustomMetric) -> Self {
        self.setup.metrics.push(metric);
        self
    }

    /// Lets another thread stop the fit.
    pub fn interrupt(mut self, interrupt: Interrupt) -> Self {
        self.setup.runtime.interrupt = interrupt;
        self
    }

    /// Uses this instruction set. The model is the same with any.
    pub fn simd(mut self, level: SimdLevel) -> Self {
        self.setup.runtime.simd = level;
        self
    }

    /// Runs the fit.
    pub fn fit(self, data: &Dataset) -> Result<Fit> {
        let Trainer { params, setup, evals, watchers } = self;
        check_set_names(evals.iter().map(|eval| eval.0.as_str()))?;
        let evals = Vec::from_iter(evals.iter().map(|(name, data)| (name.as_str(), *data)));
        let rounds = params.n_estimators;
        let result = with_threads(params.threads()?, || {
            watchers.run(rounds, vec![Session::new(params, &setup, data, &evals)?], data.peers())
        });
        let result = evals.iter().fold(result, |result, eval| eval.1.peers().vouch(result));
        let CrossValidation { mut models, history } = data.peers().vouch(result)?;
        Ok(Fit { model: models.remove(0), history })
    }

    /// Fits every fold, round by round in step. Early stopping and callbacks watch the mean scores,
    /// and callbacks see the first fold's model.
    ///
    /// ```
    /// # use glasswood::*;
    /// let values = Vec::from_iter((0..90).map(f64::from));
    /// let table = Table::row_major(&values, 1)?;
    /// let folds = Folds::shuffled(90, 3, Some(0))?.of(&Dataset::new(&table, &values)?)?;
    /// let trainer = Trainer::new(Params::default()).early_stopping(EarlyStopping::after(3));
    /// let test = &trainer.cross_validate(&folds)?.history[1];
    /// assert!(test.data == "test" && test.scores[9] < test.scores[0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cross_validate(self, folds: &[Fold]) -> Result<CrossValidation> {
        let Trainer { params, setup, evals, watchers } = self;
        ensure!(!folds.is_empty(), Parameter, "a cross-validation needs at least 1 fold");
        ensure!(
            evals.is_empty() && setup.earlier.is_none(),
            Parameter,
            "a cross-validation takes no evaluation sets, and no model that may have seen its test rows"
        );
        with_threads(params.threads()?, || {
            let mut sessions = Vec::new();
            for Fold { training, test, params: own } in folds {
                training.peers().refuse("a cross-validation")?;
                let params = own.as_ref().unwrap_or(&params).clone();
                sessions.push(Session::new(
                    params,
                    &setup,
                    training,
                    &[("train", training), ("test", test)],
                )?);
            }
            let mut result = watchers.run(params.n_estimators, sessions, &ALONE)?;
            result
                .history
                .iter_mut()
                .for_each(|curve| curve.deviations.resize(curve.scores.len(), 0.0));
            Ok(result)
        })
    }

    /// The gain of each threshold of an ordered feature at the root of the first tree that the fit
    /// would grow for an output, on all rows. For a later tree, continue from the rounds before it.
    ///
    /// ```
    /// # use glasswood::*;
    /// let table = Table::row_major(&[1.0, 2.0, 3.0], 1)?;
    /// let data = Dataset::new(&table, &[0.0, 0.0, 9.0])?;
    /// let curve = Trainer::new(Params::default()).split_gains(&data, 0, 0)?;
    /// assert!(curve.thresholds == [1.5, 2.5] && curve.gains[0] < curve.gains[1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn split_gains(self, data: &Dataset, feature: usize, output: usize) -> Result<SplitGains> {
        let Trainer { params, setup, .. } = self;
        data.peers().refuse("a curve of gains")?;
        with_threads(params.threads()?, || {
            Session::new(params, &setup, data, &[])?.split_gains(feature, output)
        })
    }

    /// A model's scores on the evaluation sets, one in each curve.
    pub fn evaluate(self, model: &Forest) -> Result<Vec<Curve>> {
        let Trainer { params, setup, evals, .. } = self;
        with_threads(params.threads()?, || {
            start::check_link(&params, model)?;
            let mut curves = Vec::new();
            for (name, data) in &evals {
                let mut evaluation = Evaluation::new((name, data), model, &params, &setup)?;
                data.peers().vouch(evaluation.score(model, &[], &setup))?;
                curves.append(&mut evaluation.curves);
            }
            Ok(curves)
        })
    }
}

impl Watchers<'_> {
    fn run(
        mut self,
        rounds: usize,
        mut sessions: Vec<Session>,
        peers: &Peers,
    ) -> Result<CrossValidation> {
        let ((done, mut history), mut watch, mut stop) = (self.past, None, false);
        ensure!(
            done <= sessions[0].model.rounds()
                && history.iter().all(|curve| curve.scores.len() == done)
                && (done == 0 || history.is_empty() == sessions[0].has_no_evaluations()),
            Parameter,
            "a resumed fit needs the model and the scores of its {done} rounds"
        );
        extend(&mut history, &sessions);
        let (earlier_rounds, has_all_names) =
            (sessions[0].model.rounds() - done, done > 0 || sessions[0].has_all_curves());
        if let Some(settings) = self.early_stopping.as_ref().filter(|_| has_all_names) {
            let watch = watch.insert(settings.watch(&history)?);
            for round in 0..done {
                stop |= watch.observe(round, &history)? == Flow::Stop;
            }
        }
        for round in done..rounds {
            let model = &sessions[0].model;
            stop = stop
                || any_stops(&mut self.callbacks, |callback| callback.before_round(round, model))?;
            if let Some(schedule) = self.schedule.as_mut().filter(|_| !stop) {
                sessions.iter_mut().try_for_each(|session| {
                    session.adjust(|params| schedule(earlier_rounds + round, params))
                })?;
            }
            if peers.agree_to_stop(stop, || sessions[0].settings_text())? {
                break;
            }
            sessions.par_iter_mut().try_for_each(Session::step)?;
            extend(&mut history, &sessions);
            let progress = Progress { round, history: &history, model: &sessions[0].model };
            stop = any_stops(&mut self.callbacks, |callback| callback.after_round(&progress))?;
            if let (Some(settings), None) = (&self.early_stopping, &watch) {
                watch = Some(settings.watch(&history)?);
            }
            if let Some(watch) = &mut watch {
                stop |= watch.observe(round, &history)? == Flow::Stop;
            }
        }
        let mut models =
            Vec::from_iter(sessions.into_iter().map(|session| Arc::unwrap_or_clone(session.model)));
        if let Some(best) = watch.and_then(|watch| watch.best) {
            let best = BestRound { iteration: earlier_rounds + best.iteration, ..best };
            models.iter_mut().for_each(|model| model.keep_best(best));
        }
        Ok(CrossValidation { models, history })
    }
}

/// Adds the sessions' latest scores: the mean, and with several the deviation too.
fn extend(history: &mut Vec<Curve>, sessions: &[Session]) {
    // Custom metrics give their names with their first scores.
    if history.first().is_none_or(|curve| curve.scores.is_empty()) {
        let empty = |curve: &Curve| Curve::new(&curve.data, &curve.metric, curve.is_maximized);
        *history = sessions[0].curves().map(empty).collect();
    }
    for curve in history {
        let is_same = |own: &&Curve| (&own.data, &own.metric) == (&curve.data, &curve.metric);
        let latest =
            sessions.iter().filter_map(|session| session.curves().find(is_same)?.scores.last());
        let (scores, count) = (Vec::from_iter(latest.copied()), sessions.len() as f64);
        if scores.is_empty() {
            continue;
        }
        let mean = scores.iter().sum::<f64>() / scores.len() as f64;
        curve.scores.push(mean);
        let variance =
            scores.iter().map(|score| (score - mean) * (score - mean)).sum::<f64>() / count;
        curve.deviations.extend((sessions.len() > 1).then(|| variance.sqrt()));
    }
}
