//! Gradient-boosted trees with XGBoost's parameters: fast, and the same to the bit on any number
//! of threads and any instruction set. [`Forest::explain`] gives exact Shapley values, and
//! [`Forest::load`] reads XGBoost's and LightGBM's models too. [`EbmTrainer`] fits an Explainable
//! Boosting Machine, with InterpretML's parameters, from the same data. [`Chooser`] picks the
//! trees' parameters for you. The default feature `arrow` reads columns of `arrow-array` 60 in place.
//!
//! ```
//! use glasswood::{Column, Dataset, EarlyStopping, Forest, Objective, Params, Table, Trainer};
//!
//! let table = |ages: Vec<Option<f64>>, plans: [Option<&str>; 4]| {
//!     Table::from_columns([("age", Column::numbers(ages)), ("plan", Column::strings(plans))])
//! };
//! let (basic, gold) = (Some("basic"), Some("gold"));
//! let train = table(vec![Some(25.0), None, Some(61.0), Some(40.0)], [basic, basic, gold, None])?;
//! let valid = table(vec![Some(30.0), Some(58.0), None, None], [basic, gold, basic, gold])?;
//! let train_data = Dataset::new(&train, &[1.0, 1.0, 0.0, 0.0])?;
//! let valid_data = Dataset::new(&valid, &[1.0, 0.0, 1.0, 0.0])?;
//!
//! let params =
//!     Params::default().objective(Objective::Logistic).n_estimators(50).min_child_weight(0.0);
//! let model = Trainer::new(params)
//!     .eval("valid", &valid_data)
//!     .early_stopping(EarlyStopping::after(5))
//!     .fit(&train_data)?
//!     .model;
//! let probabilities = model.predict(&valid)?;
//! assert!(probabilities[0] > 0.5 && probabilities[1] < 0.5);
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("model.json");
//! model.save(&path)?;
//! assert_eq!(Forest::load(&path)?.predict(&valid)?, probabilities);
//! # Ok::<(), glasswood::Error>(())
//! ```
//!
//! The Python package reads and writes the same files. Its classifiers number their labels in
//! ascending order, so a binary model predicts the later one; the labels are in the JSON attribute
//! `estimator`, under `classes`. Trees that were saved here load there as a `Booster`, and an EBM as
//! an estimator whose classes are 0, 1 and so on.

#![warn(missing_docs)]

// No module uses a later group.
mod error;
mod math;
mod memory;
mod names;
mod parallel;
mod parameters;
mod peers;
mod rng;
mod simd;
mod sum;

mod conformal;
mod data;
mod gradients;

mod binning;
mod metric;
mod objective;
mod transform;
mod tree;

mod callback;
mod histogram;
mod rows;
mod sampling;

mod grow;
mod predict;
mod shap;

mod additive;
mod forest;

mod boost;
mod ebm;
mod explain;
mod io;

mod export;

pub use additive::{Bag, Binning, Ebm, EbmFeature, Term, TermImportance};
pub use boost::{
    BoosterKind, Choice, Chooser, CrossValidation, Device, Fit, Fold, Folds, InteractionGroups,
    Monotone, Params, SplitGains, Trainer, TreeMethod, Trial,
};
pub use callback::{
    BestRound, Callback, Curve, EarlyStopping, Flow, LogEvery, Progress, TimeLimit,
};
pub use conformal::Calibration;
pub use data::{
    BaseMargin, Category, Column, Dataset, Direction, FeatureId, FeatureKind, Index, Number,
    Quantity, Schema, Table,
};
pub use ebm::{
    BagStatus, EbmFit, EbmParams, EbmStatus, EbmTrainer, FeatureType, Interactions, MissingBin,
    Stage,
};
pub use error::{Error, Result};
pub use explain::{Axis, ExplainOptions, Explanation, Importance, strongest};
pub use export::{
    Dialect, Ensemble, Levels, Offset, Portable, Reading, Signal, SqlOptions, XgboostFormat,
    XgboostOptions,
};
pub use forest::{Forest, Stages};
pub use grow::GrowPolicy;
pub use io::{Checkpoint, SavedModel, replace_file};
pub use metric::{CustomMetric, Cutoff, Metric};
pub use objective::{Aft, CustomObjective, Distribution, Loss, Objective, PairMethod};
pub use parallel::Interrupt;
pub use peers::Cluster;
pub use predict::{Output, PredictOptions};
pub use sampling::SamplingMethod;
pub use simd::SimdLevel;
pub use transform::{Link, Transform};
pub use tree::{CategorySet, Node, Rule, Split, Tree};
