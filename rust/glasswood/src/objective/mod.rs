//! Losses: their labels, intercepts, derivatives and output transforms.

mod aft;
mod cox;
mod custom;
mod derivatives;
mod intercept;
mod kernels;
mod labels;
mod loss;
mod quantiles;
mod ranking;

pub(crate) use aft::log_time;
pub use aft::{Aft, Distribution};
pub(crate) use cox::Timeline;
pub use custom::CustomObjective;
pub(crate) use custom::custom_derivatives;
pub(crate) use derivatives::{Derivatives, Margins, log_normalisers};
pub(crate) use labels::Labels;
pub use loss::Loss;
pub(crate) use loss::{MAX_LOG, Slopes, Units};
pub use ranking::PairMethod;
pub(crate) use ranking::{Ranking, by_score, discount};

use crate::error::{Result, ensure};
use crate::math::ln;
use crate::names::named_enum;
use crate::transform::Transform;

named_enum! {
    /// The loss that a fit minimises.
    pub enum Objective {
        /// regression on the squared error.
        SquaredError = "reg:squarederror",
        /// the squared error of ln(1 + label).
        SquaredLogError = "reg:squaredlogerror",
        /// predicts the median.
        AbsoluteError = "reg:absoluteerror",
        /// like the squared error up to `huber_slope`, then like the absolute.
        PseudoHuber = "reg:pseudohubererror",
        /// predicts each of `quantile_alpha`, in ascending order.
        Quantile = "reg:quantileerror",
        /// counts, with a log link.
        Poisson = "count:poisson",
        /// positive amounts, with a log link.
        Gamma = "reg:gamma",
        /// amounts that are often zero, with a log link.
        Tweedie = "reg:tweedie",
        /// labels from 0 to 1; predicts a probability.
        Logistic = "binary:logistic",
        /// the same, scored by `rmse`.
        LogisticRegression = "reg:logistic",
        /// the same loss; predicts the log-odds.
        LogitRaw = "binary:logitraw",
        /// the hinge loss; predicts 0 or 1.
        Hinge = "binary:hinge",
        /// labels that number the classes; predicts a probability for each.
        SoftProb = "multi:softprob",
        /// the same loss; predicts the number of the likeliest class.
        SoftMax = "multi:softmax",
        /// orders each query's rows, with pairs weighted by their effect on NDCG.
        RankNdcg = "rank:ndcg",
        /// the same for mean average precision, with labels of 0 and 1.
        RankMap = "rank:map",
        /// the same with all pairs alike.
        RankPairwise = "rank:pairwise",
        /// proportional hazards. A label is a time, negated if censored; predicts a hazard ratio.
        Cox = "survival:cox",
        /// accelerated failure time, on [`Dataset::censored`](crate::Dataset::censored); predicts a time.
        Aft = "survival:aft",
    }
}

impl Objective {
    pub(crate) fn is_multiclass(self) -> bool {
        matches!(self, Objective::SoftProb | Objective::SoftMax)
    }

    pub(crate) fn is_logistic(self) -> bool {
        matches!(self, Objective::Logistic | Objective::LogisticRegression | Objective::LogitRaw)
    }

    pub(crate) fn is_ranking(self) -> bool {
        matches!(self, Objective::RankNdcg | Objective::RankMap | Objective::RankPairwise)
    }

    pub(crate) fn transform(self, outputs: usize) -> Transform {
        use Objective::*;
        match self {
            Logistic | LogisticRegression => Transform::Sigmoid(1.0),
            Poisson | Gamma | Tweedie | Cox | Aft => Transform::Exp,
            Quantile if outputs > 1 => Transform::Sorted,
            Hinge => Transform::Step,
            SoftProb => Transform::Softmax,
            SoftMax => Transform::Argmax,
            _ => Transform::Identity,
        }
    }

    /// The margin that gives this prediction, if any does.
    pub(crate) fn margin_of(self, score: f64) -> Option<f64> {
        match self.transform(1) {
            Transform::Sigmoid(_) => {
                (score > 1e-300 && score < 1.0).then(|| ln(score / (1.0 - score)))
            }
            Transform::Exp => (score > 1e-300).then(|| ln(score)),
            _ => Some(score),
        }
    }
}

pub(crate) fn check_quantiles(quantiles: &[f64], is_needed: bool) -> Result<()> {
    ensure!(
        !is_needed || !quantiles.is_empty(),
        Parameter,
        "the quantile loss needs quantile_alpha"
    );
    ensure!(
        quantiles.iter().all(|alpha| *alpha > 0.0 && *alpha < 1.0)
            && quantiles.is_sorted_by(|a, b| a < b),
        Parameter,
        "quantile_alpha must lie between 0 and 1 and ascend, not {quantiles:?}"
    );
    Ok(())
}

/// An objective with the parameters that shape it and its metrics.
#[derive(Clone)]
pub(crate) struct Goal {
    pub objective: Objective,
    pub huber_slope: f64,
    pub tweedie_power: f64,
    /// Ascending.
    pub quantiles: Vec<f64>,
    /// The Poisson hessian is the one at a margin this much higher, which keeps steps safe.
    pub poisson_step: f64,
    pub aft: Aft,
    pub ranking: Ranking,
}
