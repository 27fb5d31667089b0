//! What to predict and how, for models of either family.

use std::ops::Range;

use crate::data::BaseMargin;
use crate::error::Result;
use crate::names::named_enum;
use crate::parallel::Interrupt;
use crate::simd::SimdLevel;

named_enum! {
    /// What a prediction holds.
    pub enum Output {
        /// what the objective predicts: a value, probabilities, or a class for `multi:softmax`.
        Prediction = "prediction",
        /// the same, but probabilities for `multi:softmax` and `binary:logitraw` too. A regression
        /// still gives its values.
        Probability = "probability",
        /// the sum of the intercept and the trees or terms, before the objective's transform.
        Margin = "margin",
    }
}

/// How rows are scored or explained.
#[derive(Clone, Debug, Default)]
pub struct PredictOptions<'a> {
    /// The rounds whose trees are used; all if `None`, which it must be for an EBM.
    pub rounds: Option<Range<usize>>,
    /// Replaces a forest's intercept, and adds to an EBM's. Required if the model was fitted with one.
    pub base_margin: Option<BaseMargin<'a>>,
    /// 0 means the CPUs that this process may use, shared with any calls that are running.
    pub threads: usize,
    /// The instruction set to use.
    pub simd: SimdLevel,
    /// Lets another thread stop the call.
    pub interrupt: Option<Interrupt>,
}

impl PredictOptions<'_> {
    pub(crate) fn check_interrupt(&self) -> Result<()> {
        self.interrupt.as_ref().map_or(Ok(()), Interrupt::check)
    }
}
