//! Models for other engines to score. What an engine cannot do exactly is refused by name.

mod document;
mod ensemble;
mod inputs;
mod portable;
mod sets;
mod sql;
mod terms;
mod xgboost;

pub use ensemble::Ensemble;
pub use inputs::Levels;
pub use portable::{Portable, Reading, Signal};
pub use sql::{Dialect, Offset, SqlOptions};
pub use xgboost::{XgboostFormat, XgboostOptions};
