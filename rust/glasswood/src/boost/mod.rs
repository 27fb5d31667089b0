//! The trainer of boosted trees.

mod evaluation;
mod params;
mod round;

use std::borrow::Cow;
use std::sync::Arc;

pub use params::{BoosterKind, Device, Params, TreeMethod};

use crate::binning::{BinnedMatrix, Bins, choose_bins};
use crate::callback::{Callback, Curve, EarlyStopping, Flow, Progress, any_stops};
use crate::data::{Dataset, Features, Schema};
use crate::error::{Error, Result, ensure};
use crate::forest::Forest;
use crate::grow::Grower;
use crate::parallel::{Interrupt, Runtime, with_threads};
use crate::simd::SimdLevel;
use evaluation::{Evaluation, initial_sums};
use round::Rounds;

/// What a fit returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit {
    /// The model; after early stopping, as of its best round.
    pub model: Forest,
    /// The scores of every round that ran, by evaluation set and then by metric.
    pub history: Vec<Curve>,
}

/// Fits boosted trees. The crate's front page has an example.
pub struct Trainer<'a> {
    params: Params,
    evals: Vec<(String, &'a Dataset<'a>)>,
    early_stopping: Option<EarlyStopping>,
    callbacks: Vec<Box<dyn Callback<Forest> + 'a>>,
    runtime: Runtime,
}

impl<'a> Trainer<'a> {
    /// A trainer with no evaluation sets or callbacks.
    pub fn new(params: Params) -> Self {
        Trainer {
            params,
            evals: vec![],
            early_stopping: None,
            callbacks: vec![],
            runtime: Runtime::default(),
        }
    }

    /// Scores this set after every round.
    pub fn eval(mut self, name: impl Into<String>, data: &'a Dataset<'a>) -> Self {
        self.evals.push((name.into(), data));
        self
    }

    /// Stops when an evaluation set's score no longer improves, and keeps the best round.
    pub fn early_stopping(mut self, early_stopping: EarlyStopping) -> Self {
        self.early_stopping = Some(early_stopping);
        self
    }

    /// Calls this after every round, following the callbacks added before it.
    pub fn callback(mut self, callback: impl Callback<Forest> + 'a) -> Self {
        self.callbacks.push(Box::new(callback));
        self
    }

    /// Lets another thread stop the fit.
    pub fn interrupt(mut self, interrupt: Interrupt) -> Self {
        self.runtime.interrupt = interrupt;
        self
    }

    /// Uses this instruction set. The model is the same with any.
    pub fn simd(mut self, level: SimdLevel) -> Self {
        self.runtime.simd = level;
        self
    }

    /// Runs the fit.
    pub fn fit(self, data: &Dataset) -> Result<Fit> {
        self.params.validate()?;
        with_threads(self.params.nthread.max(0) as usize, || self.boost(data))
    }

    fn boost(mut self, data: &Dataset) -> Result<Fit> {
        let names = self.evals.iter().map(|eval| eval.0.as_str());
        let mut history = Curve::empty(names, &self.params.metrics())?;
        let (params, runtime) = (&self.params, &self.runtime);
        let mut watch = self.early_stopping.map(|settings| settings.watch(&history)).transpose()?;
        let weights = training_weights(params, data);
        let mut model = Arc::new(model_without_trees(params, data, weights.as_deref())?);

        let (bins, matrix) = bin(params, data, &model.schema, runtime)?;
        let (settings, metrics) = (params.tree_settings(), params.metrics());
        let evaluation = |(name, eval): &(String, &'a Dataset<'a>)| {
            Evaluation::new(eval, data, &model, (&bins, params), runtime)
                .map_err(|error| error.in_evaluation_set(name))
        };
        let mut evaluations: Vec<_> = self.evals.iter().map(evaluation).collect::<Result<_>>()?;
        let grower = Grower::new(&settings, &matrix, &bins, runtime)?;
        let rounds = Rounds::new(params, &matrix, grower, data.labels, weights.as_deref(), runtime);
        let mut sums = initial_sums(data, model.outputs())?;

        for round in 0..params.n_estimators {
            if any_stops(&mut self.callbacks, |callback| callback.before_round(round, &model))? {
                break;
            }
            let trees = rounds.run(round, &model.intercepts, &mut sums)?;
            for (evaluation, curves) in
                evaluations.iter_mut().zip(history.chunks_mut(metrics.len()))
            {
                evaluation.update(&trees, &model, &sums, curves, runtime)?;
            }
            for tree in trees {
                let tree = tree.to_tree(&bins, &settings.penalty);
                if params.verbosity >= 3 {
                    eprintln!("round {round}: a tree of {} nodes", tree.nodes.len());
                }
                Arc::make_mut(&mut model).push(tree);
            }
            let progress = Progress { round, history: &history, model: &model };
            let mut stop =
                any_stops(&mut self.callbacks, |callback| callback.after_round(&progress))?;
            if let Some(watch) = &mut watch {
                stop |= watch.observe(round, &history)? == Flow::Stop;
            }
            if stop {
                break;
            }
        }

        let mut model = Arc::unwrap_or_clone(model);
        if let Some(best) = watch.and_then(|watch| watch.best) {
            model.keep_best(best);
        }
        Ok(Fit { model, history })
    }
}

/// The rows' weights with `scale_pos_weight` applied.
fn training_weights<'a>(params: &Params, data: &'a Dataset) -> Option<Cow<'a, [f64]>> {
    let weights = data.weights.as_deref();
    if params.scale_pos_weight == 1.0 {
        return weights.map(Cow::Borrowed);
    }
    let scaled = |(row, &label): (usize, &f64)| {
        weights.map_or(1.0, |all| all[row])
            * if label == 1.0 { params.scale_pos_weight } else { 1.0 }
    };
    Some(data.labels.iter().enumerate().map(scaled).collect())
}

fn model_without_trees(params: &Params, data: &Dataset, weights: Option<&[f64]>) -> Result<Forest> {
    let (objective, outputs) = (params.objective, params.outputs(data.labels)?);
    data.check_size()?;
    objective.check_labels(data.labels, outputs)?;
    let schema = Schema::infer(data.table, weights)?;
    if let Some(feature) = schema.kinds.iter().position(|kind| kind.categories().is_some()) {
        let column = schema.label(feature);
        ensure!(
            params.enable_categorical,
            Data,
            "{column} is categorical, but enable_categorical is false"
        );
    }
    let intercepts = match (params.base_score, data.base_margin) {
        (None, None) => objective.intercepts(data.labels, weights, outputs),
        (Some(score), None) => vec![objective.margin_of(score); outputs],
        (None, Some(base_margin)) => {
            base_margin.validate(data.labels.len(), outputs)?;
            vec![0.0; outputs]
        }
        (Some(_), Some(_)) => {
            let message = "base_margin replaces base_score; give one of them";
            return Err(Error::Parameter(message.to_owned()));
        }
    };
    let mut model = Forest::new(schema, objective.to_string(), objective.transform(), intercepts);
    model.needs_base_margin = data.base_margin.is_some();
    Ok(model)
}

fn bin(
    params: &Params,
    data: &Dataset,
    schema: &Schema,
    runtime: &Runtime,
) -> Result<(Vec<Bins>, BinnedMatrix)> {
    let features = Features::new(data.table, schema)?;
    let chosen =
        choose_bins(&features, data.weights.as_deref(), params.max_bin, &runtime.interrupt)?;
    let columns: Vec<_> = chosen.iter().map(|(bins, has_missing)| (bins, *has_missing)).collect();
    let matrix = BinnedMatrix::new(&features, &columns, runtime)?;
    let bins: Vec<Bins> = chosen.into_iter().map(|(bins, _)| bins).collect();
    if params.verbosity >= 2 {
        eprintln!(
            "{} rows, {} features, {} bins; {} threads, {}",
            features.rows(),
            bins.len(),
            bins.iter().map(Bins::count).sum::<usize>(),
            rayon::current_num_threads(),
            runtime.simd.name()
        );
    }
    Ok((bins, matrix))
}
