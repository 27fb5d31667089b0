//! The course of a fit: bins, bags, main terms, pairs.

use std::sync::Arc;

use rayon::prelude::*;

use super::columns::{self, Column};
use super::group::Group;
use super::histogram::Histograms;
use super::shape::Shape;
use super::stage::{Context, Learnt, Run};
use super::targets::Targets;
use super::terms::Terms;
use super::watch::{self, Stage, Watchers};
use super::{EbmFit, EbmParams, EbmTrainer, assembly, bags, features, pairs};
use crate::additive::{Bag, Ebm, Structure, TermImportance};
use crate::callback::{Curve, check_set_names};
use crate::data::{BaseMargin, Dataset, Features};
use crate::error::{Result, ensure};
use crate::memory::check_room;
use crate::objective::Loss;
use crate::parameters::class_count;
use crate::peers::Peers;
use crate::simd::Lanes;
use crate::transform::Link;

/// The search for pairs is quadratic, so it keeps to the features whose own terms matter most.
const MAX_SEARCHED_FEATURES: usize = 256;
/// Scores over all terms, outputs and bags.
const MAX_SCORES: usize = 1 << 29;
const MAX_FEATURES: usize = 1 << 20;

pub(super) fn fit(trainer: EbmTrainer, data: &Dataset, peers: &Peers) -> Result<EbmFit> {
    let EbmTrainer { params, wishes, evals, bags: given_bags, callbacks, runtime, .. } = trainer;
    let (params, runtime, loss) = (&params, &runtime, params.objective);
    data.check_size()?;
    let outputs = outputs(params, data)?;
    check_size(data, outputs, params.outer_bags)?;
    let check = |set: &Dataset| {
        let (given, targets) = (set.targets(), data.targets());
        ensure!(
            given == targets,
            Data,
            "each row has {given} labels, but has {targets} in training"
        );
        loss.labels(outputs).check(set, loss)
    };
    check(data)?;
    data.base_margin.map_or(Ok(()), |base| base.validate(data.rows(), outputs))?;
    let terms = wishes.resolve(data.table)?;
    let (schema, features) =
        features::choose(data, &terms.types, params.max_bins, &runtime.interrupt)?;
    terms.check_constraints(&schema, &features, outputs)?;
    let link = match loss {
        Loss::LogLoss if outputs > 1 => Link::MultiLogit,
        Loss::LogLoss | Loss::CrossEntropy => Link::Logit,
        Loss::SquaredLogError => Link::LogOnePlus,
        Loss::Quantile if params.quantile_alpha.len() > 1 => Link::Sorted,
        Loss::Aft(_) => Link::Log,
        _ if loss.has_log_link() => Link::Log,
        _ => Link::Identity,
    };
    let mut structure = Structure::new(schema.clone(), features, loss.to_string(), link);
    structure.needs_base_margin = data.base_margin.is_some();

    let (mut sets, mut readers) = (vec![data], vec![Features::batched(data.table, &schema)?]);
    for (name, eval) in &evals {
        let reader = check(eval)
            .and_then(|()| {
                BaseMargin::check(
                    eval.base_margin,
                    structure.needs_base_margin,
                    eval.rows(),
                    outputs,
                )
            })
            .and_then(|()| Features::batched(eval.table, &schema));
        readers.push(reader.map_err(|error| error.in_evaluation_set(name))?);
        sets.push(eval);
    }
    check_set_names(evals.iter().map(|eval| eval.0.as_str()))?;
    let history =
        evals.iter().map(|eval| Curve::new(&eval.0, watch::metric(loss, outputs), false)).collect();
    let targets = &Targets::new(params, outputs, &sets, runtime.simd)?;
    let columns =
        columns::read_all(&readers, &mut structure.features, &terms.directions, targets, runtime)?;
    let weight = |&row: &u32| data.weight(row as usize);
    let weights: Vec<f64> = targets.numbers[..targets.training_rows()].iter().map(weight).collect();

    let roles = match given_bags {
        Some(matrix) => bags::given(matrix, data.rows(), params.outer_bags, targets)?,
        None => bags::draw(params, targets)?,
    };
    let bag = |roles: &bags::Roles| Bag {
        weight: roles
            .iter()
            .zip(&weights)
            .map(|(&role, weight)| f64::from(role.max(0)) * weight)
            .sum(),
        intercept_spread: vec![0.0; outputs],
        steps: Vec::new(),
    };
    structure.bags = roles.iter().map(bag).collect();
    let starts = targets.best_shifts(|row, output| targets.offset(row, output), runtime)?;
    let intercepts = starts
        .iter()
        .zip(&targets.origins)
        .map(|(start, origin)| origin + start * targets.units.margin);
    let group =
        |(at, roles)| Group::new((at * Lanes::COUNT, roles), &starts, targets, params, runtime);
    let own = peers.share_of(roles.len().div_ceil(Lanes::COUNT));
    let own = roles.par_chunks(Lanes::COUNT).enumerate().filter(|group| own.contains(&group.0));
    let mut fitting = Fitting {
        context: &Context { params, targets, histograms: Histograms::new(runtime), runtime, peers },
        model: Ebm {
            structure: structure.into(),
            intercepts: intercepts.collect(),
            scores: Vec::new(),
        },
        shapes: Vec::new(),
        groups: own.map(group).collect::<Result<_>>()?,
        weights,
        watchers: Watchers { callbacks, history, passes: 0, has_stopped: false },
    };

    fitting.boost(
        Stage::Mains,
        terms.mains.iter().map(|&at| (vec![at], Shape::Main(&columns[at]))).collect(),
    )?;
    let searched = params.interactions.count(columns.len());
    let coarse;
    if !fitting.watchers.has_stopped && (searched > 0 || !terms.named_pairs.is_empty()) {
        coarse = fitting.coarsen(&columns)?;
        let pairs = fitting.choose_pairs(&terms, &coarse, searched)?.into_iter();
        fitting.boost(
            Stage::Pairs,
            pairs.map(|[a, b]| (vec![a, b], Shape::pair(&coarse[a], &coarse[b]))).collect(),
        )?;
    }
    let Fitting { context, mut model, shapes, watchers, .. } = fitting;
    assembly::refit_intercepts(&mut model, &shapes, context)?;
    ensure!(
        model.scores.iter().flatten().chain(&model.intercepts).all(|score| score.is_finite()),
        Data,
        "the fit overflowed; check the labels, weights and offsets for extreme values"
    );
    model.drop_spare_levels();
    Ok(EbmFit { model, history: watchers.history })
}

fn check_size(data: &Dataset, outputs: usize, bags: usize) -> Result<()> {
    let (rows, features, groups) = (data.rows(), data.table.columns(), bags.div_ceil(Lanes::COUNT));
    ensure!(
        features <= MAX_FEATURES,
        TooLarge,
        "the data has {features} features; an EBM takes at most {MAX_FEATURES}"
    );
    let per_row = 2 * features + bags + groups * (32 + 128 * outputs);
    check_room(
        rows as f64 * per_row as f64,
        format_args!(
            "an EBM of {bags} bags on {rows} rows, {features} features and {outputs} outputs"
        ),
    )
}

fn outputs(params: &EbmParams, data: &Dataset) -> Result<usize> {
    let (loss, quantiles, targets) =
        (params.objective, params.quantile_alpha.len(), data.targets());
    let takes_several = !loss.has_logit_link() && !matches!(loss, Loss::Aft(_)) && quantiles <= 1;
    ensure!(
        takes_several || targets == 1,
        Data,
        "each row has {targets} labels, but {loss} takes 1 here"
    );
    let classes = if loss == Loss::LogLoss { class_count(data.labels)? } else { 0 };
    Ok(if classes > 2 { classes } else { targets.max(quantiles) })
}

struct Fitting<'a, 'b> {
    context: &'a Context<'a>,
    model: Ebm,
    /// Of the model's terms.
    shapes: Vec<Shape<'a>>,
    groups: Vec<Group<'a>>,
    /// Of the training rows that have any, in the user's units.
    weights: Vec<f64>,
    watchers: Watchers<'b>,
}

impl<'a> Fitting<'a, '_> {
    /// Boosts terms, given with their features, until every bag has stopped, and adds them.
    fn boost(&mut self, stage: Stage, terms: Vec<(Vec<usize>, Shape<'a>)>) -> Result<()> {
        let (context, shapes) = (self.context, Vec::from_iter(terms.iter().map(|term| term.1)));
        let (targets, bags) =
            (context.targets, self.model.bags().len().next_multiple_of(Lanes::COUNT));
        let scores = shapes
            .iter()
            .map(|shape| shape.cells())
            .sum::<usize>()
            .saturating_mul(targets.outputs * bags);
        ensure!(
            scores <= MAX_SCORES,
            TooLarge,
            "{} terms would have {scores} scores over all classes and bags; at most {MAX_SCORES} are \
             supported, so lower interactions, max_interaction_bins, max_bins or outer_bags",
            terms.len()
        );
        if terms.is_empty() {
            return Ok(());
        }
        // As measured. A pass holds only a coarse part of each pair.
        let bytes = scores as f64 * if stage == Stage::Mains { 40.0 } else { 14.0 };
        check_room(bytes, format_args!("{} terms with {scores} scores", terms.len()))?;
        let mut runs: Vec<Run> = self
            .groups
            .par_iter()
            .map(|group| Run::new(context, stage, &shapes, group))
            .collect::<Result<_>>()?;
        let mut status = watch::status(stage, &runs, &self.groups, context)?.0;
        while self.watchers.before_pass(&status, context.peers)? {
            runs.par_iter_mut()
                .zip(&mut self.groups)
                .try_for_each(|(run, group)| run.pass(group))?;
            let scores;
            (status, scores) = watch::status(stage, &runs, &self.groups, context)?;
            self.watchers.after_pass(&status, scores, context.peers)?;
        }
        for (bag, status) in
            Arc::make_mut(&mut self.model.structure).bags.iter_mut().zip(&status.bags)
        {
            bag.steps.push(status.steps);
        }
        let learnt: Vec<_> = runs.into_par_iter().map(Run::finish).collect::<Result<_>>()?;
        if stage == Stage::Mains {
            self.groups.par_iter_mut().zip(&learnt).try_for_each(|(group, learnt)| {
                group.restart(
                    &learnt.intercepts,
                    &Vec::from_iter(
                        shapes.iter().copied().zip(learnt.tables.iter().map(Vec::as_slice)),
                    ),
                )
            })?;
        }
        let learnt = Learnt::of_all_workers(learnt, &shapes, context)?;
        self.shapes.extend(shapes);
        assembly::add_stage(&mut self.model, &terms, &learnt, &self.weights, context)
    }

    /// Gives each feature its bins for pairs, and returns the rows in them.
    fn coarsen(&mut self, columns: &[Column]) -> Result<Vec<Column>> {
        let features = Arc::make_mut(&mut self.model.structure).features.par_iter_mut();
        (features.zip(columns))
            .map(|(feature, column)| {
                let weights = Shape::Main(column).weights(&self.weights);
                feature.levels.push(features::coarsen(
                    feature,
                    &weights,
                    self.context.params.max_interaction_bins,
                )?);
                Ok(column.joined(&feature.levels[0], &feature.levels[1]))
            })
            .collect()
    }

    /// The named pairs and the `count` strongest others, in ascending order.
    fn choose_pairs(
        &self,
        terms: &Terms,
        columns: &[Column],
        count: usize,
    ) -> Result<Vec<[usize; 2]>> {
        let mut importances = vec![0.0; columns.len()];
        for (&feature, importance) in
            terms.mains.iter().zip(self.model.term_importances(TermImportance::MeanAbsolute)?)
        {
            importances[feature] = importance;
        }
        let mut features: Vec<usize> =
            (0..columns.len()).filter(|&at| count > 0 && terms.may_pair(at)).collect();
        features.sort_by(|&a, &b| importances[b].total_cmp(&importances[a]));
        features.truncate(MAX_SEARCHED_FEATURES);
        features.sort_unstable();
        let mut pairs = pairs::strongest(
            self.context,
            &self.groups,
            columns,
            terms.candidates(&features),
            count,
        )?;
        pairs.extend(&terms.named_pairs);
        pairs.sort_unstable();
        Ok(pairs)
    }
}
