//! Parameters checked against each other, and turned into what the parts of a fit take.

use std::collections::BTreeMap;

use super::{Params, Setup, TreeMethod};
use crate::data::Dataset;
use crate::error::{Result, ensure};
use crate::forest::Forest;
use crate::grow::{CategoryLimits, GrowPolicy, Penalty, Settings};
use crate::metric::Metric;
use crate::objective::{Aft, Goal, Objective, PairMethod, Ranking, check_quantiles};
use crate::parameters::{class_count, is_size};
use crate::peers::Peers;

/// Without it, a leaf of rows with no counts would fall without end.
const POISSON_MAX_STEP: f64 = 0.7;
const MAX_SYMMETRIC_DEPTH: usize = 16;
/// Workers hold the sums of a whole level.
const MAX_SHARED_SYMMETRIC_DEPTH: usize = 10;
const TOP_PAIRS: usize = 32;
const CONSTRAINTS: [&str; 2] = ["monotone_constraints", "interaction_constraints"];

impl Params {
    /// The defaults, but with what a model knows of its own fit: its objective, that objective's
    /// parameters, its constraints and its trees per round. If it was imported with an objective that
    /// Glasswood lacks, choose one: the default is squared error.
    pub fn of_model(model: &Forest) -> Result<Self> {
        let mut params = Params::default().num_parallel_tree(model.parallel_trees);
        params.objective = match model.objective.as_str() {
            // LightGBM's names.
            "binary" => Objective::Logistic,
            "multiclass" => Objective::SoftProb,
            "poisson" => Objective::Poisson,
            "gamma" => Objective::Gamma,
            name => name.parse().unwrap_or(params.objective),
        };
        let used =
            params.shaping().into_iter().filter_map(|(name, _, is_used)| is_used.then_some(name));
        let known = Vec::from_iter(used.chain(CONSTRAINTS));
        let saved = model.params.iter().filter(|(name, _)| known.contains(&name.as_str()));
        params.with_texts(saved.map(|(name, value)| (name.as_str(), value.as_str())))
    }

    /// The parameters that shape a loss: each one's name, its value, and whether this fit uses it.
    fn shaping(&self) -> [(&'static str, String, bool); 12] {
        let Params { objective, eval_metric: metrics, .. } = self;
        let (is_ranking, is_aft) = (objective.is_ranking(), *objective == Objective::Aft);
        let has_ndcg = metrics.iter().any(|metric| matches!(metric, Metric::Ndcg(_)));
        let uses = |own: Objective, metric: Metric| *objective == own || metrics.contains(&metric);
        let pairs = self
            .lambdarank_num_pair_per_sample
            .map_or("None".to_owned(), |pairs| pairs.to_string());
        let step = self.max_delta_step.map_or("None".to_owned(), |step| step.to_string());
        [
            ("scale_pos_weight", self.scale_pos_weight.to_string(), objective.is_logistic()),
            ("max_delta_step", step, true),
            (
                "huber_slope",
                self.huber_slope.to_string(),
                uses(Objective::PseudoHuber, Metric::Mphe),
            ),
            (
                "quantile_alpha",
                format!("{:?}", self.quantile_alpha),
                uses(Objective::Quantile, Metric::Quantile),
            ),
            (
                "tweedie_variance_power",
                self.tweedie_variance_power.to_string(),
                *objective == Objective::Tweedie,
            ),
            ("aft_loss_distribution", self.aft_loss_distribution.to_string(), is_aft),
            ("aft_loss_distribution_scale", self.aft_loss_distribution_scale.to_string(), is_aft),
            ("lambdarank_pair_method", self.lambdarank_pair_method.to_string(), is_ranking),
            ("lambdarank_num_pair_per_sample", pairs, is_ranking),
            ("lambdarank_normalization", self.lambdarank_normalization.to_string(), is_ranking),
            (
                "lambdarank_score_normalization",
                self.lambdarank_score_normalization.to_string(),
                is_ranking,
            ),
            ("ndcg_exp_gain", self.ndcg_exp_gain.to_string(), is_ranking || has_ndcg),
        ]
    }

    /// Those that differ from their defaults, and whether this fit uses each.
    fn shaping_given(&self) -> impl Iterator<Item = (&'static str, String, bool)> {
        let both = self.shaping().into_iter().zip(Params::default().shaping());
        both.filter(|(own, default)| own.1 != default.1).map(|(own, _)| own)
    }

    pub(super) fn remembered(&self) -> BTreeMap<String, String> {
        let own = Params { eval_metric: Vec::new(), ..self.clone() };
        let shaping =
            own.shaping_given().filter(|given| given.2).map(|(name, value, _)| (name, value));
        let constraints =
            CONSTRAINTS.into_iter().zip(self.constraints_as_text()).filter(|given| given.1 != "[]");
        shaping.chain(constraints).map(|(name, value)| (name.to_owned(), value)).collect()
    }

    pub(super) fn validate(&self) -> Result<()> {
        self.check_ranges()?;
        let Params { objective, num_class, .. } = *self;
        ensure!(
            !objective.is_multiclass() || num_class != 1,
            Parameter,
            "{objective} needs num_class of at least 2"
        );
        ensure!(
            objective.is_logistic() || self.scale_pos_weight == 1.0,
            Parameter,
            "scale_pos_weight is for binary:logistic; with {objective}, use sample weights"
        );
        ensure!(
            self.base_score.is_none_or(|score| objective.margin_of(score).is_some()),
            Parameter,
            "base_score is a prediction of {objective}, so it must be above 0, and below 1 if a probability"
        );
        for (name, _, is_used) in self.shaping_given() {
            ensure!(is_used, Parameter, "{name} has no effect with {objective}; drop it");
        }
        check_quantiles(&self.quantile_alpha, objective == Objective::Quantile)?;
        let weights = &self.feature_weights;
        ensure!(
            weights.iter().all(|&weight| is_size(weight))
                && (weights.is_empty() || weights.iter().any(|&weight| weight > 0.0)),
            Parameter,
            "feature_weights must be finite and at least 0, and not all 0"
        );
        ensure!(
            self.tree_method != TreeMethod::Exact || self.max_bin == Params::default().max_bin,
            Parameter,
            "max_bin has no effect with tree_method exact; drop it"
        );
        ensure!(
            self.grow_policy != GrowPolicy::Symmetric
                || ((1..=MAX_SYMMETRIC_DEPTH).contains(&self.max_depth)
                    && self.max_leaves == 0
                    && self.max_cat_threshold == Params::default().max_cat_threshold
                    && self.tree_method != TreeMethod::Exact),
            Parameter,
            "symmetric trees need a max_depth from 1 to {MAX_SYMMETRIC_DEPTH}, and take no max_leaves, \
             max_cat_threshold or tree_method exact"
        );
        Ok(())
    }

    /// Refuses what would need other workers' rows, and not only sums over them.
    pub(super) fn check_sharing(&self, peers: &Peers) -> Result<()> {
        let Params { objective, tree_method, max_depth, .. } = *self;
        match () {
            _ if objective.is_ranking() || objective == Objective::Cox => peers.refuse(objective),
            _ if tree_method == TreeMethod::Approx || tree_method == TreeMethod::Exact => {
                peers.refuse(format_args!("tree_method {tree_method}"))
            }
            _ if self.min_cat_to_encode > 0 => peers.refuse("min_cat_to_encode"),
            _ if self.grow_policy == GrowPolicy::Symmetric
                && max_depth > MAX_SHARED_SYMMETRIC_DEPTH =>
            {
                peers.refuse(format_args!(
                    "a symmetric tree deeper than {MAX_SHARED_SYMMETRIC_DEPTH}"
                ))
            }
            _ => Ok(()),
        }
    }

    /// Whether a fit can go on with these parameters in place of `before`.
    pub(super) fn check_change_from(&self, before: &Params) -> Result<()> {
        macro_rules! but_for {
            ($($name:ident)+) => { Params { $($name: before.$name,)+ ..self.clone() } };
        }
        let rest = but_for!(
            learning_rate max_depth max_leaves grow_policy min_child_weight gamma reg_alpha reg_lambda
            subsample sampling_method colsample_bytree colsample_bylevel colsample_bynode
            max_cat_to_onehot max_cat_threshold extra_trees seed verbosity
        );
        ensure!(
            rest == *before,
            Parameter,
            "during a fit, only the learning rate, the trees' size, penalties and sampling can change"
        );
        self.validate()
    }

    pub(super) fn threads(&self) -> Result<usize> {
        self.validate()?;
        Ok(self.nthread.max(0) as usize)
    }

    /// The number of margins per row.
    pub(super) fn outputs(&self, data: &Dataset, setup: &Setup) -> Result<usize> {
        let Params { objective, num_class, num_target, .. } = *self;
        ensure!(
            num_class <= 1 || objective.is_multiclass() || setup.objective.is_some(),
            Parameter,
            "num_class={num_class} contradicts {objective}; drop it or use multi:softprob"
        );
        let outputs = match setup.earlier {
            _ if num_class > 1 => num_class,
            Some(model) if objective.is_multiclass() => model.outputs(),
            None if objective.is_multiclass() => {
                data.peers().largest([class_count(data.labels)? as f64])[0] as usize
            }
            _ if setup.objective.is_some() && num_target > 0 => num_target,
            _ if objective == Objective::Quantile && self.quantile_alpha.len() > 1 => {
                self.quantile_alpha.len()
            }
            _ => data.targets(),
        };
        ensure!(
            [0, outputs, data.targets()].contains(&num_target),
            Parameter,
            "num_target={num_target}, but each row has {} labels",
            data.targets()
        );
        Ok(outputs)
    }

    fn max_step(&self) -> f64 {
        self.max_delta_step.unwrap_or(if self.objective == Objective::Poisson {
            POISSON_MAX_STEP
        } else {
            0.0
        })
    }

    pub(super) fn goal(&self) -> Goal {
        let method = self.lambdarank_pair_method;
        Goal {
            objective: self.objective,
            huber_slope: self.huber_slope,
            tweedie_power: self.tweedie_variance_power,
            quantiles: self.quantile_alpha.clone(),
            poisson_step: self.max_step(),
            aft: Aft {
                distribution: self.aft_loss_distribution,
                scale: self.aft_loss_distribution_scale,
            },
            ranking: Ranking {
                method,
                pairs: self
                    .lambdarank_num_pair_per_sample
                    .unwrap_or(if method == PairMethod::TopK { TOP_PAIRS } else { 1 }),
                normalises_queries: self.lambdarank_normalization,
                normalises_scores: self.lambdarank_score_normalization,
                has_exponential_gain: self.ndcg_exp_gain,
            },
        }
    }

    pub(super) fn metrics(&self, goal: &Goal) -> Vec<Metric> {
        let mut metrics = Vec::new();
        for metric in &self.eval_metric {
            if !metrics.contains(metric) {
                metrics.push(*metric);
            }
        }
        if metrics.is_empty() && !self.disable_default_eval_metric {
            metrics.push(Metric::default_for(goal));
        }
        metrics
    }

    pub(super) fn tree_settings(&self) -> Settings {
        let limit = |value| if value == 0 { usize::MAX } else { value };
        let max_step = Some(self.max_step()).filter(|step| *step > 0.0).unwrap_or(f64::INFINITY);
        Settings {
            penalty: Penalty {
                lambda: self.reg_lambda,
                alpha: self.reg_alpha,
                gamma: self.gamma,
                lowest: -max_step,
                highest: max_step,
                min_child_weight: self.min_child_weight,
            },
            categories: CategoryLimits {
                one_hot_below: self.max_cat_to_onehot,
                set_size: self.max_cat_threshold - 1,
                encoded_from: limit(self.min_cat_to_encode),
            },
            learning_rate: self.learning_rate / self.num_parallel_tree as f64,
            policy: self.grow_policy,
            max_depth: limit(self.max_depth),
            max_leaves: limit(self.max_leaves),
            extra_trees: self.extra_trees,
            colsample_bytree: self.colsample_bytree,
            colsample_bylevel: self.colsample_bylevel,
            colsample_bynode: self.colsample_bynode,
            feature_weights: self.feature_weights.clone(),
        }
    }
}
