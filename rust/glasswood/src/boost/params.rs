//! Every parameter of boosted trees, declared once: its name, aliases, type, default and range.

use crate::error::{Result, ensure};
use crate::grow::{CategoryLimits, GrowPolicy, Penalty, Settings};
use crate::metric::Metric;
use crate::names::named_enum;
use crate::objective::Objective;
use crate::parameters::{MAX_CLASSES, MAX_THREADS, class_count, is_size, named_values, parameters};

named_enum! {
    /// How split points are found.
    pub enum TreeMethod {
        /// among quantile bins, which are chosen once.
        Hist = "hist",
        /// the same.
        Auto = "auto",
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
    max_depth: usize = 6;
    /// The most leaves in a tree; 0 for no limit.
    max_leaves: usize = 0;
    /// Which node is split next.
    grow_policy: GrowPolicy = GrowPolicy::Depthwise;
    /// The most bins of an ordered feature.
    max_bin: usize = 256, if |v| (2..=65_535).contains(&v) => "from 2 to 65535";
    /// The least sum of hessians in a child.
    min_child_weight: f64 = 1.0, if |v| is_size(v) => "finite and at least 0";
    /// The least gain of a split.
    gamma | min_split_loss: f64 = 0.0, if |v| v >= 0.0 => "at least 0";
    /// The L1 penalty on leaf weights.
    reg_alpha | alpha: f64 = 0.0, if |v| is_size(v) => "finite and at least 0";
    /// The L2 penalty on leaf weights.
    reg_lambda | lambda: f64 = 1.0, if |v| is_size(v) => "finite and at least 0";
    /// The largest leaf weight, before the learning rate; 0 for no limit.
    max_delta_step: f64 = 0.0, if |v| v >= 0.0 => "at least 0";
    /// The chance that a tree is fitted on a given row.
    subsample: f64 = 1.0, if |v| is_fraction(v) => "above 0 and at most 1";
    /// The share of the features that a tree may use.
    colsample_bytree: f64 = 1.0, if |v| is_fraction(v) => "above 0 and at most 1";
    /// The share of the tree's features that a level may use.
    colsample_bylevel: f64 = 1.0, if |v| is_fraction(v) => "above 0 and at most 1";
    /// The share of the level's features that a node may use.
    colsample_bynode: f64 = 1.0, if |v| is_fraction(v) => "above 0 and at most 1";
    /// A feature with fewer categories than this splits one from the rest.
    max_cat_to_onehot: usize = 4, if |v| v >= 1 => "at least 1";
    /// A split names fewer categories than this.
    max_cat_threshold: usize = 64, if |v| v >= 2 => "at least 2";
    /// If false, a categorical column is an error.
    enable_categorical: bool = true;
    /// The loss to minimise.
    objective: Objective = Objective::SquaredError;
    /// The number of classes of a multiclass objective; 0 takes it from the labels.
    num_class: usize = 0, if |v| v <= MAX_CLASSES => "at most 65536";
    /// The factor on the weight of rows labelled 1, for `binary:logistic`.
    scale_pos_weight: f64 = 1.0, if |v| (1e-30..=1e30).contains(&v) => "from 1e-30 to 1e30";
    /// The prediction before any tree; `None` fits it to the labels.
    base_score: Option<f64> = None, if |v| v.is_none_or(|v| is_size(v.abs())) => "finite";
    /// What to report on evaluation sets; if empty, the objective's own loss.
    eval_metric: Vec<Metric> = Vec::new();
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
const WITHOUT_COUNTERPART: [(&str, &str, &str); 13] = [
    ("monotone_constraints", "()", "is not supported"),
    ("interaction_constraints", "", "is not supported"),
    ("num_parallel_tree", "1", "is not supported"),
    ("sampling_method", "uniform", "is not supported"),
    ("multi_strategy", "one_output_per_tree", "is not supported"),
    ("updater", "grow_quantile_histmaker", "is not supported"),
    ("process_type", "default", "is not supported"),
    ("rate_drop", "0", "is not supported"),
    ("feature_weights", "", "is not supported"),
    ("validate_parameters", "True", "cannot be turned off"),
    ("use_label_encoder", "False", "is not needed; classifiers take any labels"),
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
        let mut ours = Vec::new();
        for (given, text) in pairs {
            match WITHOUT_COUNTERPART.iter().find(|known| known.0 == given) {
                Some((_, same, remedy)) => {
                    ensure!(
                        text == *same || text == "None",
                        Parameter,
                        "XGBoost's {given} {remedy}"
                    );
                }
                None => ours.push((given, text)),
            }
        }
        let params = Params::default().with_texts(ours)?;
        params.validate()?;
        Ok(params)
    }

    pub(super) fn validate(&self) -> Result<()> {
        self.check_ranges()?;
        let Params { objective, num_class, .. } = *self;
        if objective.is_multiclass() {
            ensure!(num_class != 1, Parameter, "{objective} needs num_class of at least 2");
        } else {
            ensure!(
                num_class <= 1,
                Parameter,
                "num_class={num_class} contradicts {objective}; drop it or use multi:softprob"
            );
        }
        let is_logistic = objective == Objective::Logistic;
        ensure!(
            is_logistic || self.scale_pos_weight == 1.0,
            Parameter,
            "scale_pos_weight is for binary:logistic; with {objective}, use sample weights"
        );
        ensure!(
            !is_logistic || self.base_score.is_none_or(|score| score > 1e-300 && score < 1.0),
            Parameter,
            "base_score is a probability for {objective}, so it must be between 0 and 1"
        );
        Ok(())
    }

    /// The number of margins per row.
    pub(super) fn outputs(&self, labels: &[f64]) -> Result<usize> {
        if !self.objective.is_multiclass() || self.num_class > 0 {
            return Ok(self.num_class.max(1));
        }
        class_count(labels)
    }

    pub(super) fn metrics(&self) -> Vec<Metric> {
        let mut metrics = Vec::new();
        for metric in &self.eval_metric {
            if !metrics.contains(metric) {
                metrics.push(*metric);
            }
        }
        if metrics.is_empty() { vec![Metric::default_for(self.objective)] } else { metrics }
    }

    pub(super) fn tree_settings(&self) -> Settings {
        let limit = |value| if value == 0 { usize::MAX } else { value };
        Settings {
            penalty: Penalty {
                lambda: self.reg_lambda,
                alpha: self.reg_alpha,
                gamma: self.gamma,
                max_step: if self.max_delta_step > 0.0 {
                    self.max_delta_step
                } else {
                    f64::INFINITY
                },
                min_child_weight: self.min_child_weight,
            },
            categories: CategoryLimits {
                one_hot_below: self.max_cat_to_onehot,
                set_size: self.max_cat_threshold - 1,
            },
            learning_rate: self.learning_rate,
            policy: self.grow_policy,
            max_depth: limit(self.max_depth),
            max_leaves: limit(self.max_leaves),
            colsample_bytree: self.colsample_bytree,
            colsample_bylevel: self.colsample_bylevel,
            colsample_bynode: self.colsample_bynode,
        }
    }
}

named_values!(Objective, Metric, GrowPolicy, TreeMethod, Device, BoosterKind);
