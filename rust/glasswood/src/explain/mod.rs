//! What a model has learnt.

mod importance;

pub use importance::Importance;
