//! From margins to predictions.

use serde::{Deserialize, Serialize};

use crate::math::{exp, ln, max, sigmoid};
use crate::names::named_enum;

named_enum! {
    /// What a margin stands for.
    pub enum Link {
        /// the prediction.
        Identity = "identity",
        /// its logarithm.
        Log = "log",
        /// the log odds of the second of two classes.
        Logit = "logit",
        /// the logarithm of each class's probability, up to a constant.
        MultiLogit = "mlogit",
        /// the logarithm of one more than the prediction.
        LogOnePlus = "log1p",
        /// the predictions, once each row's are put in ascending order.
        Sorted = "sorted",
    }
}

/// The last step of a model. Some exist only for imported models.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Transform {
    /// The margin itself.
    Identity,
    /// The logistic function of the margin times this factor.
    Sigmoid(f64),
    /// Each class's probability.
    Softmax,
    /// The same, but a plain prediction is the number of the likeliest class.
    Argmax,
    /// eˣ.
    Exp,
    /// eˣ − 1.
    ExpMinusOne,
    /// ln(1 + eˣ).
    Softplus,
    /// x·|x|.
    SignedSquare,
    /// 1 for a positive margin, else 0.
    Step,
    /// A row's outputs in ascending order.
    Sorted,
}

impl From<Link> for Transform {
    fn from(link: Link) -> Self {
        match link {
            Link::Identity => Transform::Identity,
            Link::Log => Transform::Exp,
            Link::Logit => Transform::Sigmoid(1.0),
            Link::MultiLogit => Transform::Softmax,
            Link::LogOnePlus => Transform::ExpMinusOne,
            Link::Sorted => Transform::Sorted,
        }
    }
}

impl Transform {
    /// Turns margins, `outputs` to a row, into values or probabilities.
    #[inline(always)]
    pub(crate) fn apply(self, margins: &mut [f64], outputs: usize) {
        macro_rules! each {
            (|$margin:ident| $value:expr) => {
                for slot in margins.iter_mut() {
                    let $margin = *slot;
                    *slot = $value;
                }
            };
        }
        match self {
            Transform::Identity => {}
            Transform::Sigmoid(factor) => each!(|margin| sigmoid(margin * factor)),
            Transform::Exp => each!(|margin| exp(margin)),
            Transform::ExpMinusOne => each!(|margin| exp(margin) - 1.0),
            Transform::Softplus => each!(|margin| max(margin, 0.0) + ln(1.0 + exp(-margin.abs()))),
            Transform::SignedSquare => each!(|margin| margin * margin.abs()),
            Transform::Step => each!(|margin| f64::from(margin > 0.0)),
            Transform::Sorted => {
                margins.chunks_exact_mut(outputs).for_each(|row| row.sort_by(f64::total_cmp));
            }
            Transform::Softmax | Transform::Argmax => {
                for row in margins.chunks_exact_mut(outputs) {
                    let largest = row.iter().copied().fold(f64::NEG_INFINITY, max);
                    row.iter_mut().for_each(|margin| *margin -= largest);
                }
                each!(|margin| exp(margin));
                for row in margins.chunks_exact_mut(outputs) {
                    let total: f64 = row.iter().sum();
                    row.iter_mut().for_each(|odds| *odds /= total);
                }
            }
        }
    }
}

/// The position of the first largest value.
pub(crate) fn likeliest(scores: &[f64]) -> usize {
    (1..scores.len()).fold(0, |best, at| if scores[at] > scores[best] { at } else { best })
}
