//! From the shape of the data, and from trials, to parameters.

use super::Trial;
use super::shape::Shape;
use crate::boost::{Params, TreeMethod};
use crate::grow::GrowPolicy;
use crate::math::{exp, ln};

struct Size {
    leaves: usize,
    depth: usize,
    /// Data that needs large trees has less noise to smooth out, and no rounds to spare for it.
    extra_trees: f64,
}

const SIZES: [Size; 5] = [
    Size { leaves: 6, depth: 5, extra_trees: 0.9 },
    Size { leaves: 16, depth: 8, extra_trees: 0.85 },
    Size { leaves: 48, depth: 10, extra_trees: 0.6 },
    Size { leaves: 128, depth: 12, extra_trees: 0.4 },
    Size { leaves: 256, depth: 12, extra_trees: 0.2 },
];
const MAX_STEPS_IN_SIZE: usize = 2;
const TRIAL_RATE: f64 = 0.2;
/// Smaller steps gain under 0.1%.
const MIN_RATE: f64 = 0.025;
const MAX_RATE: f64 = 0.3;
/// With one output, unless the learning rate is given.
const MAX_ROUNDS: f64 = 1000.0;
const MAX_ROUNDS_AT_GIVEN_RATE: f64 = 10_000.0;
/// Larger ones lose over 0.3%.
const MAX_FINAL_RATE: f64 = 0.125;
/// Scoring a tree takes about as long as scoring this many more leaves.
const LEAVES_PER_TREE: f64 = 24.0;
const SYMMETRIC_DEPTH: usize = 6;
/// Among more, a level's one split serves few of its nodes.
const MAX_SYMMETRIC_FEATURES: usize = 500;
/// A tree gains little from more rows.
const ROWS_PER_TREE: f64 = 500_000.0;
const MIN_CATEGORIES_TO_ENCODE: usize = 8;
/// With fewer, a search for sets is worth a trial: it finds categories that matter only together.
const MANY_CATEGORIES: usize = 256;
/// Each output has a column of its own for each encoded feature.
const MAX_ENCODED_OUTPUTS: usize = 64;

pub(super) struct Rules<'a> {
    pub given: &'a Params,
    pub kept: &'a [&'a str],
    pub shape: &'a Shape,
}

/// Sets those of the parameters that are not kept.
macro_rules! propose {
    ($rules:expr, $params:ident: $($name:ident = $value:expr),+) => {
        $(if $rules.are_open(&[stringify!($name)]) { $params.$name = $value; })+
    };
}

/// To two digits, so that it reads well and does not follow the last bits of a sum.
fn rounded(value: f64) -> f64 {
    format!("{value:.1e}").parse().unwrap_or(value)
}

/// How far a fit goes.
fn way(params: &Params) -> f64 {
    params.n_estimators as f64 * params.learning_rate
}

impl Rules<'_> {
    fn are_open(&self, names: &[&str]) -> bool {
        !names.iter().any(|name| self.kept.contains(name))
    }

    fn usual_size(&self) -> usize {
        let leaves = 0.4 * self.shape.rows.sqrt();
        SIZES.iter().rposition(|size| size.leaves as f64 <= leaves).unwrap_or(0)
    }

    /// The hessians of rival classes are doubled, as in XGBoost, which halves their steps.
    fn pace(&self) -> f64 {
        if self.given.objective.is_multiclass() { 2.0 } else { 1.0 }
    }

    /// Each output has its own trees, which all take time to score.
    fn most_rounds(&self) -> f64 {
        MAX_ROUNDS * exp(-0.4 * ln(self.shape.outputs as f64))
    }

    /// All but the rounds and the learning rate.
    fn trees(&self, size: usize) -> Params {
        let mut params = self.regularised();
        if self.given.grow_policy == GrowPolicy::Symmetric {
            return params;
        }
        let Size { leaves, depth, extra_trees } = SIZES[size];
        if self.are_open(&["max_depth"]) {
            propose!(self, params: max_leaves = leaves, grow_policy = GrowPolicy::Lossguide);
            let has_own_limit = !self.are_open(&["max_leaves"]) && params.max_leaves > 0;
            params.max_depth = if has_own_limit { 0 } else { depth };
        }
        // Whoever asks for exact cuts does not want drawn ones.
        if self.given.tree_method != TreeMethod::Exact {
            propose!(self, params: extra_trees = extra_trees);
        }
        if self.are_open(&["colsample_bytree", "colsample_bylevel", "colsample_bynode"]) {
            let features = self.shape.features as f64;
            let count = (2.0 + features / 2.0).min(5.0 * features.sqrt());
            params.colsample_bytree = rounded(count / features.max(1.0)).clamp(0.25, 1.0);
        }
        params
    }

    /// Trees as XGBoost would grow them, where ours hide much from each tree.
    fn plain_trees(&self, size: usize) -> Option<Params> {
        let mut params = self.trees(size);
        let searched = self.given.max_cat_to_onehot..MANY_CATEGORIES;
        let has_sets = self.shape.categories.iter().any(|count| searched.contains(count));
        let differs = has_sets || params.colsample_bytree < 0.5;
        propose!(self, params:
            colsample_bytree = 1.0,
            extra_trees = 0.0,
            max_cat_to_onehot = self.given.max_cat_to_onehot,
            min_cat_to_encode = if params.min_cat_to_encode > 0 { MANY_CATEGORIES } else { 0 }
        );
        Some(params).filter(|params| differs && *params != self.trees(size))
    }

    /// They suit smooth effects and interactions of few features, as of physical quantities.
    fn symmetric_trees(&self) -> Option<Params> {
        let is_allowed = self.are_open(&["max_leaves", "grow_policy", "max_cat_threshold"])
            && self.given.tree_method != TreeMethod::Exact
            && (1..=8).contains(&self.given.max_depth);
        let mut params = self.regularised().grow_policy(GrowPolicy::Symmetric);
        propose!(self, params: max_depth = SYMMETRIC_DEPTH.min((self.shape.rows as usize).ilog2() as usize / 2 + 1));
        (is_allowed && self.shape.features <= MAX_SYMMETRIC_FEATURES).then_some(params)
    }

    /// What trees of any shape share.
    fn regularised(&self) -> Params {
        let (mut params, shape) = (self.given.clone(), self.shape);
        let lambda = match shape.dispersion {
            Some(dispersion) => 2.0 * dispersion.max(shape.hessian),
            None => 6.0 * shape.hessian,
        };
        propose!(self, params:
            reg_lambda = rounded(lambda.min(1e99)),
            min_child_weight = rounded(lambda.min(1e99) / 50.0),
            subsample = rounded(ROWS_PER_TREE / shape.rows).clamp(0.25, 1.0)
        );
        // That limit is about the search for sets, which the rest would replace.
        if !shape.categories.is_empty() && self.are_open(&["max_cat_threshold"]) {
            let encodes = shape.outputs <= MAX_ENCODED_OUTPUTS;
            propose!(self, params:
                max_cat_to_onehot = (shape.rows as usize / 3).clamp(16, 1 << 16),
                min_cat_to_encode = if encodes { MIN_CATEGORIES_TO_ENCODE } else { 0 }
            );
        }
        params
    }

    /// Trials take large steps. How far they get carries over to a fit with smaller ones.
    fn trial(&self, trees: Params) -> Params {
        let given = if self.are_open(&["learning_rate"]) { 0.0 } else { self.given.learning_rate };
        trees
            .learning_rate(given.max(self.pace() * TRIAL_RATE))
            .n_estimators(self.most_rounds() as usize / 2)
    }

    /// Each kind of tree at the usual size, and then the next sizes on one side while they are the best.
    pub fn next_trial(&self, trials: &[Trial]) -> Option<Params> {
        let (usual, plain) = (self.usual_size(), self.plain_trees(self.usual_size()));
        let kinds = [Some(self.trees(usual)), plain.clone(), self.symmetric_trees()];
        let kinds = Vec::from_iter(kinds.into_iter().flatten());
        if let Some(trees) = kinds.get(trials.len()) {
            return Some(self.trial(trees.clone()));
        }
        let (steps, last) = (trials.len() + 1 - kinds.len(), trials.last()?);
        let has_turned = steps > 1 && trials.iter().any(|trial| trial.loss < last.loss);
        let is_fixed = !self.are_open(&["max_depth", "max_leaves"])
            || self.given.grow_policy == GrowPolicy::Symmetric;
        if has_turned || is_fixed || steps > MAX_STEPS_IN_SIZE {
            return None;
        }
        let is_plain = plain.is_some() && trials[1].loss < trials[0].loss;
        // Trees that are too large for the data soon overfit.
        let long_way = self.pace() * 12.0 * (SIZES[usual].leaves as f64).sqrt().sqrt();
        let is_upwards = usual == 0 || way(&trials[usize::from(is_plain)].params) > long_way;
        let size = if is_upwards { usual + steps } else { usual.checked_sub(steps)? };
        SIZES.get(size).filter(|size| 8.0 * (size.leaves as f64) < self.shape.rows)?;
        Some(self.trial(if is_plain { self.plain_trees(size)? } else { self.trees(size) }))
    }

    /// For the fit on all rows, which can go further than one that left out one of so many folds.
    pub fn after(&self, best: &Trial, folds: usize) -> Params {
        let way = way(&best.params) * (1.0 + 1.0 / folds as f64);
        let mut params = best.params.clone().learning_rate(self.given.learning_rate);
        let leaves = match params.max_leaves {
            0 => 1 << params.max_depth.min(8),
            leaves => leaves,
        };
        let share = ((LEAVES_PER_TREE + 32.0) / (LEAVES_PER_TREE + leaves as f64)).min(1.0);
        let rate = rounded(way / (share * self.most_rounds()));
        propose!(self, params: learning_rate = rate.clamp(MIN_RATE, self.pace() * MAX_FINAL_RATE));
        let rounds = (way / params.learning_rate).round();
        params.n_estimators(rounds.clamp(1.0, MAX_ROUNDS_AT_GIVEN_RATE) as usize)
    }

    /// For given rounds, for a fit that stops early, or for too few rows to hold any out.
    pub fn without_trials(&self, stops_early: bool) -> Params {
        let mut params = self.trees(self.usual_size());
        let usual_way = (self.shape.rows.sqrt() / 4.0).clamp(10.0, 100.0);
        let open_rounds = if stops_early { MAX_ROUNDS_AT_GIVEN_RATE as usize } else { 100 };
        propose!(self, params: n_estimators = open_rounds);
        let planned = (params.n_estimators as f64).min(if stops_early { 500.0 } else { f64::MAX });
        let lowest = if stops_early { 2.0 * MIN_RATE } else { 0.0 };
        propose!(self, params: learning_rate = rounded(usual_way / planned).clamp(lowest, MAX_RATE));
        if way(&params) >= usual_way / 2.0 {
            return params;
        }
        // A fit that is too short to overfit must make each tree count.
        let Params { n_estimators, learning_rate, .. } = params;
        params = Params {
            n_estimators,
            learning_rate,
            ..self.trees((self.usual_size() + 2).min(SIZES.len() - 1))
        };
        propose!(self, params: extra_trees = 0.0, colsample_bytree = 1.0);
        params
    }
}
