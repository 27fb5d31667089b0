//! Which labels a loss or a metric takes.

use std::fmt::Display;

use super::{Goal, Objective};
use crate::data::Dataset;
use crate::error::{Error, Result, ensure};

/// Past this, a grade's gain of 2 to its power swamps all others, and the labels are no grades.
const MAX_GRADE: f64 = 31.0;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Labels {
    Any,
    Shares,
    Flags,
    Classes(usize),
    NotNegative,
    Positive,
    NotZero,
    AboveMinusOne,
    Grades,
    /// A time, or two bounds on one.
    Times,
}

impl Labels {
    /// `user` is the objective or metric, as the caller knows it.
    pub fn check(self, data: &Dataset, user: impl Display) -> Result<()> {
        let first_outside =
            |is_valid: &dyn Fn(f64) -> bool| data.labels.iter().position(|&y| !is_valid(y));
        ensure!(
            self == Labels::Times || data.upper_bounds.is_none(),
            Data,
            "the labels are bounds, which {user} cannot use; they are for survival:aft"
        );
        let (bad, expected) = match self {
            Labels::Any => return Ok(()),
            Labels::Shares => (
                first_outside(&|y| (0.0..=1.0).contains(&y)),
                "labels from 0 to 1; encode them".into(),
            ),
            Labels::Flags => {
                (first_outside(&|y| y == 0.0 || y == 1.0), "labels of 0 and 1; encode them".into())
            }
            Labels::Classes(count) => (
                first_outside(&|y| y as usize as f64 == y && (y as usize) < count),
                format!("whole labels from 0 to num_class - 1 = {}; encode them", count - 1),
            ),
            Labels::NotNegative => {
                (first_outside(&|y| y >= 0.0), "labels of at least 0; drop the row".into())
            }
            Labels::Positive => {
                (first_outside(&|y| y > 0.0), "labels above 0; drop the row".into())
            }
            Labels::NotZero => {
                (first_outside(&|y| y != 0.0), "labels other than 0; drop the row".into())
            }
            Labels::AboveMinusOne => {
                (first_outside(&|y| y > -1.0), "labels above -1; drop the row".into())
            }
            Labels::Grades => (
                first_outside(&|y| (0.0..=MAX_GRADE).contains(&y)),
                format!("labels from 0 to {MAX_GRADE}; set ndcg_exp_gain to false for larger ones"),
            ),
            Labels::Times => (
                (data.labels.iter().zip(data.upper_bounds.unwrap_or(data.labels)))
                    .position(|(&lower, &upper)| lower < 0.0 || upper <= 0.0),
                "times above 0, though a lower bound may be 0; give the row a small upper bound"
                    .into(),
            ),
        };
        bad.map_or(Ok(()), |at| {
            Err(Error::Data(format!(
                "the label in row {} is {:?}, but {user} needs {expected} or choose another",
                at / data.targets(),
                data.labels[at]
            )))
        })
    }
}

impl Goal {
    pub(crate) fn check_data(&self, data: &Dataset, outputs: usize) -> Result<()> {
        use Objective::*;
        let (objective, targets) = (self.objective, data.targets());
        let takes_several = !(objective.is_multiclass()
            || objective.is_ranking()
            || matches!(objective, Cox | Aft)
            || (objective == Quantile && self.quantiles.len() > 1));
        let expected = if takes_several { outputs } else { 1 };
        ensure!(
            targets == expected,
            Data,
            "each row has {targets} labels, but {objective} takes {expected} here"
        );
        if objective.is_ranking() {
            data.checked_queries(objective)?;
        }
        match objective {
            SquaredError | AbsoluteError | PseudoHuber | Quantile | RankPairwise | Cox => {
                Labels::Any
            }
            SquaredLogError => Labels::AboveMinusOne,
            Poisson | Tweedie => Labels::NotNegative,
            Gamma => Labels::Positive,
            Logistic | LogisticRegression | LogitRaw => Labels::Shares,
            Hinge | RankMap => Labels::Flags,
            SoftProb | SoftMax => Labels::Classes(outputs),
            RankNdcg => self.ranking.labels(),
            Aft => Labels::Times,
        }
        .check(data, objective)
    }
}
