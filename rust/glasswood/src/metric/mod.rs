//! Scores of predictions against labels.

mod curve;
mod name;
mod ranking;
mod rows;

use crate::data::Dataset;
use crate::error::{Result, ensure};
use crate::math::{ln, max};
use crate::objective::{Goal, Labels, Objective, PairMethod, Timeline};
use crate::simd::{SimdLevel, vectorized};

/// A score reported for each evaluation set after each round. All respect weights. With several
/// targets or quantiles, it is the mean over them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Metric {
    /// `rmse`: root mean squared error.
    Rmse,
    /// `rmsle`: the same of ln(1 + value).
    Rmsle,
    /// `mae`: mean absolute error.
    Mae,
    /// `mape`: the same, as a share of the label.
    Mape,
    /// `mphe`: the pseudo-Huber loss with `huber_slope`.
    Mphe,
    /// `quantile`: the pinball loss at `quantile_alpha`.
    Quantile,
    /// `poisson-nloglik`: minus the Poisson log-likelihood.
    PoissonNll,
    /// `gamma-nloglik`: minus the gamma log-likelihood, at shape 1.
    GammaNll,
    /// `gamma-deviance`.
    GammaDeviance,
    /// `tweedie-nloglik@1.5`: minus the Tweedie log-likelihood at this power, up to a constant.
    TweedieNll(f64),
    /// `logloss`: binary cross-entropy.
    LogLoss,
    /// `error`, or `error@0.7`: the share of rows misjudged by "prediction above this threshold".
    Error(f64),
    /// `auc`: area under the ROC curve; for many classes, each against the rest, by prevalence; for
    /// a ranking, the share of pairs in the right order, as a mean over the queries that have any.
    Auc,
    /// `aucpr`: area under the precision-recall curve; for many classes or queries, their mean.
    AucPr,
    /// `mlogloss`: cross-entropy over many classes.
    MultiLogLoss,
    /// `merror`: the share of rows whose likeliest class is wrong.
    MultiError,
    /// `ndcg`: normalised discounted cumulative gain.
    Ndcg(Cutoff),
    /// `map`: mean average precision.
    Map(Cutoff),
    /// `pre`: precision.
    Precision(Cutoff),
    /// `cox-nloglik`: minus the partial log-likelihood, per event.
    CoxNll,
    /// `aft-nloglik`: minus the log-likelihood of the bounds.
    AftNll,
    /// `interval-regression-accuracy`: the share of predictions within their bounds.
    IntervalAccuracy,
}

/// How a ranking metric reads a query. Without queries, all rows are one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cutoff {
    /// `@10` after the name: only so many rows count.
    pub top: Option<usize>,
    /// `-` after that: a query with no relevant row scores 0, and not 1.
    pub is_strict: bool,
}

/// A metric of your own.
pub trait CustomMetric: Sync {
    /// Named scores of `predictions`, which hold each row's outputs in turn. With a custom objective
    /// they are margins. The names must be the same in every call.
    fn scores(&self, predictions: &[f64], data: &Dataset) -> Result<Vec<(String, f64)>>;

    /// Whether larger values of the score of this name are better.
    fn is_maximized(&self, _name: &str) -> bool {
        false
    }
}

impl Metric {
    /// Whether larger values are better.
    pub fn is_maximized(self) -> bool {
        use Metric::*;
        matches!(self, Auc | AucPr | Ndcg(_) | Map(_) | Precision(_) | IntervalAccuracy)
    }

    pub(crate) fn default_for(goal: &Goal) -> Metric {
        use Objective::*;
        let top = (goal.ranking.method == PairMethod::TopK).then_some(goal.ranking.pairs);
        match goal.objective {
            SquaredError | LogisticRegression => Metric::Rmse,
            SquaredLogError => Metric::Rmsle,
            AbsoluteError => Metric::Mae,
            PseudoHuber => Metric::Mphe,
            Quantile => Metric::Quantile,
            Poisson => Metric::PoissonNll,
            Gamma => Metric::GammaDeviance,
            Tweedie => Metric::TweedieNll(goal.tweedie_power),
            Logistic | LogitRaw => Metric::LogLoss,
            Hinge => Metric::Error(0.5),
            SoftProb | SoftMax => Metric::MultiLogLoss,
            RankNdcg | RankPairwise => Metric::Ndcg(Cutoff { top, is_strict: false }),
            RankMap => Metric::Map(Cutoff { top, is_strict: false }),
            Cox => Metric::CoxNll,
            Aft => Metric::AftNll,
        }
    }

    /// Whether it can score this objective's predictions, so many to a row, on this data.
    pub(crate) fn check(self, goal: &Goal, outputs: usize, data: &Dataset) -> Result<()> {
        use Metric::*;
        let (objective, user) = (goal.objective, format!("eval_metric {self}"));
        ensure!(
            data.targets() == 1 || !objective.is_multiclass(),
            Data,
            "{user} needs each row's class as one number, not {} labels",
            data.targets()
        );
        let suits = match self {
            Auc | AucPr | Ndcg(_) | Map(_) | Precision(_) | CoxNll | AftNll | IntervalAccuracy
                if data.targets() > 1 =>
            {
                false
            }
            MultiLogLoss | MultiError => objective.is_multiclass(),
            Auc | AucPr => outputs == 1 || objective.is_multiclass(),
            Ndcg(_) | Map(_) | Precision(_) => outputs == 1,
            CoxNll => objective == Objective::Cox,
            AftNll | IntervalAccuracy => objective == Objective::Aft,
            _ => !objective.is_multiclass() && [1, outputs].contains(&data.targets()),
        };
        ensure!(
            suits,
            Parameter,
            "{user} does not suit {objective} with {outputs} output(s); try {}",
            Metric::default_for(goal)
        );
        ensure!(
            self != Quantile || [1, outputs].contains(&goal.quantiles.len()),
            Parameter,
            "{user} needs quantile_alpha"
        );
        if self.is_by_query(goal) || self == CoxNll {
            data.peers().refuse(&user)?;
        }
        if self.is_by_query(goal) && data.queries.is_some() {
            data.checked_queries(&user)?;
        }
        match self {
            _ if objective.is_multiclass() => Labels::Classes(outputs),
            Rmsle => Labels::AboveMinusOne,
            Mape => Labels::NotZero,
            PoissonNll | TweedieNll(_) => Labels::NotNegative,
            GammaNll | GammaDeviance => Labels::Positive,
            Auc if objective.is_ranking() => Labels::Any,
            LogLoss | Error(_) | Auc | AucPr => Labels::Shares,
            Ndcg(_) => goal.ranking.labels(),
            Map(_) | Precision(_) => Labels::Flags,
            AftNll | IntervalAccuracy => Labels::Times,
            _ => Labels::Any,
        }
        .check(data, user)
    }

    fn is_by_query(self, goal: &Goal) -> bool {
        match self {
            Metric::Auc | Metric::AucPr => goal.objective.is_ranking(),
            _ => matches!(self, Metric::Ndcg(_) | Metric::Map(_) | Metric::Precision(_)),
        }
    }

    /// Scores `predictions`, which hold the same number of values for each row. `timeline` keeps the
    /// order of the rows' times from call to call.
    pub(crate) fn evaluate(
        self,
        goal: &Goal,
        predictions: &[f64],
        (data, timeline): (&Dataset, &mut Option<Timeline>),
        simd: SimdLevel,
    ) -> f64 {
        let (labels, weights) = (data.labels, data.weights());
        match self {
            _ if self.is_by_query(goal) => ranking::mean(self, goal.ranking, predictions, data),
            Metric::Auc => curve::roc_area(predictions, (labels, weights, data.peers())),
            Metric::AucPr => {
                curve::precision_recall_area(predictions, (labels, weights, data.peers()))
            }
            Metric::CoxNll => vectorized!(simd, _ => {
                let mut margins = predictions.to_vec();
                for margin in &mut margins {
                    *margin = positive_ln(*margin);
                }
                timeline.get_or_insert_with(|| Timeline::new(labels, weights)).loss(&margins)
            }),
            _ => rows::mean(self, goal, predictions, data, simd),
        }
    }
}

#[inline(always)]
fn positive_ln(value: f64) -> f64 {
    ln(max(value, f64::MIN_POSITIVE))
}
