//! Every parameter of an EBM, declared once: its name, type, default and range.

use std::str::FromStr;

use serde::Serialize;

use crate::error::{Error, Result, ensure};
use crate::names::named_enum;
use crate::objective::{Aft, Loss, check_quantiles};
use crate::parallel::MAX_THREADS;
use crate::parameters::{is_size, named_values, parameters};

named_enum! {
    /// Where a main term's splits put the missing values of an ordered feature.
    pub enum MissingBin {
        /// in a leaf of their own.
        Separate = "separate",
        /// below all values.
        Low = "low",
        /// above all values.
        High = "high",
        /// at whichever end gains more.
        Gain = "gain",
    }
}

/// How many pairs to search for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(into = "String")]
pub enum Interactions {
    /// `10`: this many.
    Count(usize),
    /// `3x`, or a number below 1: this many times the number of features, rounded up.
    PerFeature(f64),
}

parameters! {
    /// The parameters of an EBM, with InterpretML's names. They are checked when a fit starts. The
    /// defaults suit regression; [`EbmParams::classifier`] has the others.
    ///
    /// A *step* adds one small tree to one term, and a *round* is as many steps as there are terms.
    ///
    /// ```
    /// use glasswood::{EbmParams, Interactions, Loss};
    ///
    /// let built = EbmParams::default().objective(Loss::Gamma).interactions(Interactions::Count(4));
    /// let texts = [("objective", "gamma_deviance"), ("interactions", "4")];
    /// assert_eq!(built, EbmParams::default().updated(texts)?);
    /// # Ok::<(), glasswood::Error>(())
    /// ```
    #[derive(Serialize)]
    pub struct EbmParams;

    /// The loss to minimise.
    objective: Loss = Loss::SquaredError;
    /// The quantiles that [`Loss::Quantile`] predicts, in ascending order.
    quantile_alpha: Vec<f64> = Vec::new();
    /// The most bins of a continuous feature, those for missing and unknown values included.
    max_bins: usize = 1024, if |v| (4..=65_535).contains(&v) => "from 4 to 65535";
    /// The same for any feature in a pair.
    max_interaction_bins: usize = 64, if |v| (4..=1024).contains(&v) => "from 4 to 1024";
    /// How many pairs to search for, besides those that are named.
    interactions: Interactions = Interactions::PerFeature(5.0);
    /// The share of the rows that each bag leaves out to stop early on; from 1 on, their number.
    validation_size: f64 = 0.15, if |v| is_size(v) && (v < 1.0 || v.fract() == 0.0) => "a share below 1 or a whole number of rows";
    /// The number of models that are averaged.
    outer_bags: usize = 14, if |v| (1..=10_000).contains(&v) => "from 1 to 10000";
    /// The number of bootstrap samples that a bag's passes take turns on; 0 for none.
    inner_bags: usize = 0;
    /// The factor on every leaf.
    learning_rate: f64 = 0.04, if |v| (1e-9..=10.0).contains(&v) => "from 1e-9 to 10";
    /// The rounds of greedy steps that a pass over the rows aims for. With 0, all terms take the same
    /// number of steps.
    greedy_ratio: f64 = 10.0, if |v| is_size(v) => "finite and at least 0";
    /// The share of the greedy passes in which every term takes at least one step.
    cyclic_progress: f64 = 0.0, if |v| (0.0..=1.0).contains(&v) => "from 0 to 1";
    /// The rounds at the start in which main terms take the mean step over all cuts.
    smoothing_rounds: usize = 500;
    /// The same for pairs.
    interaction_smoothing_rounds: usize = 25;
    /// The most rounds for the main terms, and again for the pairs.
    max_rounds: usize = 50_000;
    /// The rounds without progress after which a bag stops; 0 to keep the last round. A pass counts
    /// as at least 4 rounds, or a 25th of these if that is less.
    early_stopping_rounds: usize = 100;
    /// The share by which the validation loss must fall to count as progress.
    early_stopping_tolerance: f64 = 1e-5, if |v| is_size(v.abs()) => "finite";
    /// The fewest rows in a leaf.
    min_samples_leaf: usize = 4;
    /// The least sum of hessians in a leaf.
    min_hessian: f64 = 0.0, if |v| is_size(v) => "finite and at least 0";
    /// The L1 penalty on leaves.
    reg_alpha: f64 = 0.0, if |v| is_size(v) => "finite and at least 0";
    /// The L2 penalty on leaves.
    reg_lambda: f64 = 0.0, if |v| is_size(v) => "finite and at least 0";
    /// The largest leaf, before the learning rate; 0 for no limit.
    max_delta_step: f64 = 0.0, if |v| v >= 0.0 => "at least 0";
    /// The factor on the gains of nominal main terms, when steps are handed out.
    gain_scale: f64 = 2.0, if |v| (1e-9..=1e9).contains(&v) => "from 1e-9 to 1e9";
    /// Categories with fewer rows stay together in a main term's splits.
    min_cat_samples: usize = 10;
    /// What is added to a category's hessian when categories are sorted for a split.
    cat_smooth: f64 = 10.0, if |v| is_size(v) => "finite and at least 0";
    /// Where a main term's splits put missing values.
    missing: MissingBin = MissingBin::Separate;
    /// The most leaves in a step of a main term that has no monotone constraint.
    max_leaves: usize = 2, if |v| (2..=256).contains(&v) => "from 2 to 256";
    /// The number of threads; 0 for the CPUs that this process may use.
    n_jobs: usize = 0, if |v| v <= MAX_THREADS => "at most 1024";
    /// The seed of the bags.
    random_state: i64 = 42;
}

impl EbmParams {
    /// The defaults for classification, which differ in five: the log loss, 3 pairs per feature, a
    /// learning rate of 0.015, 150 smoothing rounds and a `min_hessian` of 1e-4.
    pub fn classifier() -> Self {
        EbmParams {
            objective: Loss::LogLoss,
            interactions: Interactions::PerFeature(3.0),
            learning_rate: 0.015,
            smoothing_rounds: 150,
            min_hessian: 1e-4,
            ..EbmParams::default()
        }
    }

    /// Sets parameters by name. The text `None` changes nothing.
    pub fn updated<'a>(self, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let params = self.with_texts(pairs)?;
        params.validate()?;
        Ok(params)
    }

    pub(super) fn validate(&self) -> Result<()> {
        if let Interactions::PerFeature(factor) = self.interactions {
            ensure!(
                is_size(factor),
                Parameter,
                "interactions must be finite and at least 0, not {factor}"
            );
        }
        match self.objective {
            Loss::Tweedie(power) => {
                ensure!(
                    power > 1.0 && power < 2.0,
                    Parameter,
                    "variance_power must be between 1 and 2, not {power}"
                );
            }
            Loss::PseudoHuber(delta) => {
                ensure!(
                    delta > 0.0 && is_size(delta),
                    Parameter,
                    "delta must be finite and above 0, not {delta}"
                );
            }
            Loss::Aft(Aft { scale, .. }) => {
                ensure!(
                    (1e-6..=1e6).contains(&scale),
                    Parameter,
                    "scale must be from 1e-6 to 1e6, not {scale}"
                );
            }
            _ => {}
        }
        let (objective, is_needed) = (self.objective, self.objective == Loss::Quantile);
        ensure!(
            is_needed || self.quantile_alpha.is_empty(),
            Parameter,
            "quantile_alpha has no effect with {objective}; drop it"
        );
        check_quantiles(&self.quantile_alpha, is_needed)?;
        self.check_ranges()
    }
}

impl Interactions {
    pub(super) fn count(self, features: usize) -> usize {
        match self {
            Interactions::Count(count) => count,
            Interactions::PerFeature(factor) => (factor * features as f64).ceil() as usize,
        }
    }
}

impl From<Interactions> for String {
    fn from(interactions: Interactions) -> String {
        match interactions {
            Interactions::Count(count) => count.to_string(),
            Interactions::PerFeature(factor) => format!("{factor}x"),
        }
    }
}

impl FromStr for Interactions {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text.strip_suffix('x').unwrap_or(text).parse::<f64>(), text.ends_with('x')) {
            (Ok(factor), is_factor) if is_factor || factor < 1.0 => {
                Ok(Interactions::PerFeature(factor))
            }
            (Ok(count), _) if count.fract() == 0.0 => Ok(Interactions::Count(count as usize)),
            _ => Err(Error::Parameter(format!(
                "{text:?} is not a count, or a multiple such as \"3x\""
            ))),
        }
    }
}

named_values!(Loss, Interactions, MissingBin);
