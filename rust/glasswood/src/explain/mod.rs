//! What a model has learnt, and why it predicts what it does.

mod additive;
mod dependence;
mod explanation;
mod importance;
mod shapley;

pub use dependence::Axis;
pub use explanation::{ExplainOptions, Explanation, strongest};
pub use importance::Importance;
