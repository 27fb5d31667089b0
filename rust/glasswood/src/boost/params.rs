//! Every parameter of boosted trees, declared once: its name, aliases, type, default and range.

use super::{InteractionGroups, Monotone};
use crate::error::{Result, ensure};
use crate::grow::GrowPolicy;
use crate::metric::Metric;
use crate::names::named_enum;
use crate::objective::{Distribution, Objective, PairMethod};
use crate::parallel::MAX_THREADS;
use crate::parameters::{MAX_CLASSES, Value, is_size, named_values, parameters};
use crate::sampling::SamplingMethod;
use crate::tree::MAX_DEPTH;

named_enum! {
    /// How split points are found.
    pub enum TreeMethod {
        /// among quantile bins, which are chosen once.
        Hist = "hist",
        /// the same.
        Auto = "auto",
        /// among bins chosen anew each round, at quantiles weighted by the hessians. A bin's share of
        /// the weight is right to within a quarter of `1 / max_bin`, or the weight of one value.
        Approx = "approx",
        /// between any two distinct values.
        Exact = "exact",
    }
}

named_enum! {
    /// Where the work runs.
    pub enum Device {
        /// the only device.
        Cpu = "cpu",
    }
}

named_enum! {
    /// What is boosted.
    pub enum BoosterKind {
        /// trees.
        Trees = "gbtree",
    }
}

parameters! {
    /// The parameters of a fit, with XGBoost's names and defaults. They are checked when it starts.
    ///
    /// ```
    /// use glasswood::{Objective, Params};
    ///
    /// let built = Params::default().objective(Objective::Logistic).learning_rate(0.1);
    /// let parsed = Params::parse([("objective", "binary:logistic"), ("eta", "0.1")])?;
    /// assert_eq!(built, parsed);
    /// # Ok::<(), glasswood::Error>(())
    /// ```
    pub struct Params;

    /// The number of boosting rounds.
    n_estimators | num_boost_round | num_round: usize = 10;
    /// The factor on every leaf.
    learning_rate | eta: f64 = 0.3, if |v| is_size(v) => "finite and at least 0";
    /// The deepest level of a tree; 0 for no limit.
    max_depth: usize = 6, if |v| v <= MAX_DEPTH => "at most 1048576, or 0 for no limit";
    /// The most leaves in a tree; 0 for no limit.
    max_leaves: usize = 0;
    /// Which node is split next.
    grow_policy: GrowPolicy = GrowPolicy::Depthwise;
    /// The most bins of an ordered feature.
    max_bin: usize = 256, if |v| (2..=65_535).contains(&v) => "from 2 to 65535";
    /// The chance that a tree tries just one threshold of each feature at a node, drawn at random.
    /// That makes a smoother model. XGBoost lacks it.
    extra_trees: f64 = 0.0, if |v| (0.0..=1.0).contains(&v) => "from 0 to 1";
    /// The least sum of hessians in a child.
    min_child_weight: f64 = 1.0, if |v| is_size(v) => "finite and at least 0";
    /// The least gain of a split.
    gamma | min_split_loss: f64 = 0.0, if |v| v >= 0.0 => "at least 0";
    /// The L1 penalty on leaf weights.
    reg_alpha | alpha: f64 = 0.0, if |v| is_size(v) => "finite and at least 0";
    /// The L2 penalty on leaf weights.
    reg_lambda | lambda: f64 = 1.0, if |v| is_size(v) => "finite and at least 0";
    /// The largest leaf weight, before the learning rate; 0 for no limit. `None` is 0.7 for
    /// `count:poisson`, and 0 otherwise.
    max_delta_step: Option<f64> = None, if |v| v.is_none_or(|v| v >= 0.0) => "at least 0";
    /// The chance that a tree is fitted on a given row.
    subsample: f64 = 1.0, if |v| is_fraction(v) => "above 0 and at most 1";
    /// How those rows are chosen.
    sampling_method: SamplingMethod = SamplingMethod::Uniform;
    /// The share of the features that a tree may use.
    colsample_bytree: f64 = 1.0, if |v| is_fraction(v) => "above 0 and at most 1";
    /// The share of the tree's features that a level may use.
    colsample_bylevel: f64 = 1.0, if |v| is_fraction(v) => "above 0 and at most 1";
    /// The share of the level's features that a node may use.
    colsample_bynode: f64 = 1.0, if |v| is_fraction(v) => "above 0 and at most 1";
    /// Each feature's odds in those three draws; empty if they are equal.
    feature_weights: Vec<f64> = Vec::new();
    /// The trees that each output gets in a round. They share the learning rate.
    num_parallel_tree: usize = 1, if |v| (1..=65_536).contains(&v) => "from 1 to 65536";
    /// The features in which margins may only rise or only fall.
    monotone_constraints: Monotone = Monotone::default();
    /// The sets of features that may share a path.
    interaction_constraints: InteractionGroups = InteractionGroups::default();
    /// A feature with fewer categories than this splits one from the rest.
    max_cat_to_onehot: usize = 4, if |v| v >= 1 => "at least 1";
    /// A split names fewer categories than this.
    max_cat_threshold: usize = 64, if |v| v >= 2 => "at least 2";
    /// A feature with at least this many categories is split by their cross-fitted effects and their
    /// frequencies, and not by a search for sets, which overfits; 0 for none. XGBoost lacks it.
    min_cat_to_encode: usize = 0;
    /// If false, a categorical column is an error.
    enable_categorical: bool = true;
    /// The loss to minimise.
    objective: Objective = Objective::SquaredError;
    /// The number of classes of a multiclass objective; 0 takes it from the labels.
    num_class: usize = 0, if |v| v <= MAX_CLASSES => "at most 65536";
    /// The number of outputs of a custom objective; 0 takes it from the labels.
    num_target: usize = 0, if |v| v <= MAX_CLASSES => "at most 65536";
    /// The residual at which `reg:pseudohubererror` turns from squared to absolute.
    huber_slope: f64 = 1.0, if |v| (1e-100..=1e100).contains(&v) => "finite and above 0";
    /// The quantiles that `reg:quantileerror` predicts, in ascending order.
    quantile_alpha: Vec<f64> = Vec::new();
    /// For `reg:tweedie`: near 1 it is like Poisson, near 2 like gamma.
    tweedie_variance_power: f64 = 1.5, if |v| v > 1.0 && v < 2.0 => "above 1 (count:poisson) and below 2 (reg:gamma)";
    /// The noise on the logarithm of the time, for `survival:aft`.
    aft_loss_distribution: Distribution = Distribution::Normal;
    /// The factor on that noise.
    aft_loss_distribution_scale: f64 = 1.0, if |v| (1e-6..=1e6).contains(&v) => "from 1e-6 to 1e6";
    /// Which pairs a ranking learns from.
    lambdarank_pair_method: PairMethod = PairMethod::TopK;
    /// The leading rows for `topk`, or the draws per row for `mean`. `None` is 32 and 1.
    lambdarank_num_pair_per_sample: Option<usize> = None, if |v| v.is_none_or(|v| (1..=1_000_000).contains(&v)) => "from 1 to 1000000";
    /// Whether a query's derivatives are scaled down where its pairs are many.
    lambdarank_normalization: bool = true;
    /// Whether a pair's derivatives are divided by the gap between its scores.
    lambdarank_score_normalization: bool = true;
    /// Whether NDCG's gain is 2 to the power of the label, less 1, and not the label itself.
    ndcg_exp_gain: bool = true;
    /// The factor on the weight of rows labelled 1, for `binary:logistic`.
    scale_pos_weight: f64 = 1.0, if |v| (1e-30..=1e30).contains(&v) => "from 1e-30 to 1e30";
    /// The prediction before any tree; `None` fits it to the labels.
    base_score: Option<f64> = None, if |v| v.is_none_or(|v| is_size(v.abs())) => "finite";
    /// What to report on evaluation sets; if empty, the objective's own loss.
    eval_metric: Vec<Metric> = Vec::new();
    /// If true, an empty `eval_metric` reports nothing but custom metrics.
    disable_default_eval_metric: bool = false;
    /// The seed of row and column sampling.
    seed | random_state: i64 = 0;
    /// The number of threads; 0 or less for the CPUs that this process may use.
    nthread | n_jobs: i64 = 0, if |v| v <= MAX_THREADS as i64 => "at most 1024";
    /// 0 is silent, 1 allows Python's progress bar, 2 describes the data on stderr, 3 each tree.
    verbosity: usize = 1, if |v| v <= 3 => "from 0 to 3";
    /// How split points are found.
    tree_method: TreeMethod = TreeMethod::Hist;
    /// Where the work runs.
    device: Device = Device::Cpu;
    /// What is boosted.
    booster: BoosterKind = BoosterKind::Trees;
}

/// XGBoost's parameters that have no counterpart here, each with the value that describes what
/// Glasswood does anyway, and what to do about any other.
const WITHOUT_COUNTERPART: &[(&str, &str, &str)] = &[
    ("multi_strategy", "one_output_per_tree", "is not supported: each output has its own trees"),
    ("updater", "grow_quantile_histmaker", "is not supported; use tree_method"),
    ("process_type", "default", "is not supported: trees are never refreshed"),
    ("refresh_leaf", "1", "is not supported: trees are never refreshed"),
    ("sample_type", "uniform", "is for DART, which is not supported"),
    ("normalize_type", "tree", "is for DART, which is not supported"),
    ("rate_drop", "0", "is for DART, which is not supported"),
    ("one_drop", "0", "is for DART, which is not supported"),
    ("skip_drop", "0", "is for DART, which is not supported"),
    ("feature_selector", "", "is for gblinear, which is not supported"),
    ("top_k", "", "is for gblinear, which is not supported"),
    ("expectile_alpha", "", "is for reg:expectileerror, which is not supported"),
    ("lambdarank_unbiased", "0", "is not supported: position bias is not modelled"),
    ("lambdarank_bias_norm", "1", "is not supported: position bias is not modelled"),
    ("max_cached_hist_node", "", "is not needed: histograms are dropped as a tree grows"),
    ("sparse_threshold", "", "is not needed: each column's storage is chosen for it"),
    ("use_rmm", "0", "is for GPUs, which are not supported"),
    ("nccl_path", "", "is for GPUs, which are not supported"),
    ("seed_per_iteration", "1", "cannot be turned off: every round has its own seed"),
    ("boost_from_average", "1", "cannot be turned off; set base_score"),
    ("validate_parameters", "1", "cannot be turned off"),
    ("use_label_encoder", "0", "is not needed; classifiers take any labels"),
    ("silent", "0", "is gone; use verbosity=0"),
    ("early_stopping_rounds", "0", "belongs among the arguments of train, not in params"),
];

fn is_fraction(value: f64) -> bool {
    value > 0.0 && value <= 1.0
}

impl Params {
    /// Reads parameters by name or alias. A list of metrics is separated by commas, and `None`
    /// keeps the default.
    pub fn parse<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let params = Params::default().updated(pairs)?;
        params.validate()?;
        Ok(params)
    }

    /// The same, on top of these parameters. Only single values are checked.
    pub fn updated<'a>(self, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let mut ours = Vec::new();
        for (given, text) in pairs {
            let Some((_, same, remedy)) = WITHOUT_COUNTERPART.iter().find(|known| known.0 == given)
            else {
                ours.push((given, if text == "reg:linear" { "reg:squarederror" } else { text }));
                continue;
            };
            let number =
                bool::parse(text.trim_end_matches(".0")).map(|flag| u8::from(flag).to_string());
            let value = number.as_deref().unwrap_or(text);
            ensure!(value == *same || text == "None", Parameter, "XGBoost's {given} {remedy}");
        }
        let params = self.with_texts(ours)?;
        params.check_ranges()?;
        Ok(params)
    }
}

named_values!(
    Objective,
    Metric,
    GrowPolicy,
    TreeMethod,
    Device,
    BoosterKind,
    SamplingMethod,
    Distribution,
    PairMethod
);
