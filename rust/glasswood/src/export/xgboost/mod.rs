//! A forest in XGBoost's format.

mod features;
mod trees;

use std::path::Path;

use super::document::Document::{self, Integer, Integers, List, Object};
use super::inputs::single_cut;
use crate::error::{Error, Result, ensure};
use crate::forest::Forest;
use crate::io::{OWN_ATTRIBUTE, OwnNotes, replace_file};
use crate::math::{exp, ln, sigmoid};
use crate::names::named_enum;
use crate::objective::Objective;
use crate::transform::Transform;

named_enum! {
    /// One of XGBoost's two encodings.
    #[derive(Default)]
    pub enum XgboostFormat {
        /// Text.
        Json = "json",
        /// Universal Binary JSON, which is XGBoost's default.
        #[default]
        Ubjson = "ubj",
    }
}

/// What XGBoost will be given, which its files do not record.
#[derive(Clone, Copy, Debug, Default)]
pub struct XgboostOptions {
    /// Whether that is sparse matrices; by default, if training was. XGBoost takes an absent entry
    /// for a missing value, so missing values are then sent where zeros go.
    pub sparse: Option<bool>,
    /// The number that it will be told is missing. A model that has such a marker needs this.
    pub missing: Option<f64>,
    /// Adds our own file as an attribute, so that [`Forest::load`] gives the model back to the bit.
    pub keeps_original: bool,
}

impl Forest {
    /// Writes a file for XGBoost 3: JSON if its name ends in `.json`, and else UBJSON.
    ///
    /// ```
    /// # use glasswood::*;
    /// # let table = Table::row_major(&[1.0, 2.0, 3.0], 1)?;
    /// # let model = Trainer::new(Params::default()).fit(&Dataset::new(&table, &[0.0, 0.0, 9.0])?)?.model;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("model.ubj");
    /// model.save_xgboost(&path, XgboostOptions::default())?;
    /// assert!((Forest::load(&path)?.predict(&table)?[2] - model.predict(&table)?[2]).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn save_xgboost(&self, path: impl AsRef<Path>, options: XgboostOptions) -> Result<()> {
        replace_file(&path, &self.to_xgboost(XgboostFormat::of(path.as_ref()), options)?)
    }

    /// The bytes of such a file. Every float32 input takes the same branches there as here.
    pub fn to_xgboost(&self, format: XgboostFormat, options: XgboostOptions) -> Result<Vec<u8>> {
        let splits = self.trees().flat_map(|tree| &tree.nodes).flat_map(|node| &node.split);
        self.schema.check_single(splits.map(|split| (split.feature, split)))?;
        let (marker, is_sparse) =
            (self.schema.missing, options.sparse.unwrap_or(self.sparse.is_some()));
        let as_single = |marker: Option<f64>| {
            marker.filter(|marker| !marker.is_nan()).map(|marker| marker as f32)
        };
        ensure!(
            as_single(options.missing) == as_single(marker) || (is_sparse && marker == Some(0.0)),
            Export,
            "XGBoost's files do not record the model's missing={}; pass that here, and to XGBoost with the data",
            marker.unwrap_or(f64::NAN)
        );
        let (objective, columns) = (self.xgboost_objective()?, features::describe(&self.schema)?);
        let (count, outputs, per_round) =
            (self.trees.len(), self.outputs(), self.trees_per_round());
        let model = Document::object([
            ("cats", columns.categories),
            (
                "gbtree_model_param",
                Document::object([
                    ("num_parallel_tree", Document::text(self.parallel_trees)),
                    ("num_trees", Document::text(count)),
                ]),
            ),
            (
                "iteration_indptr",
                List((0..=count).step_by(per_round).map(|at| Integer(at as i32)).collect()),
            ),
            (
                "tree_info",
                List((0..count).map(|tree| Integer(self.output_of(tree) as i32)).collect()),
            ),
            ("trees", List(trees::describe(self, is_sparse, options.sparse.is_none())?)),
        ]);
        let classes = if objective.is_multiclass() { outputs } else { 0 };
        let sizes = Document::object([
            ("base_score", Document::Text(self.base_score()?)),
            ("boost_from_average", Document::text(0)),
            ("num_class", Document::text(classes)),
            ("num_feature", Document::text(self.schema.kinds.len())),
            ("num_target", Document::text(outputs / classes.max(1))),
        ]);
        let learner = Document::object([
            ("attributes", self.xgboost_attributes(options.keeps_original)),
            ("feature_names", columns.names),
            ("feature_types", columns.types),
            (
                "gradient_booster",
                Document::object([("model", model), ("name", Document::text("gbtree"))]),
            ),
            ("learner_model_param", sizes),
            ("objective", self.objective_block(objective)),
        ]);
        // From 3.4 on, a file of quantiles says that they are sorted.
        let is_unsorted =
            objective == Objective::Quantile && outputs > 1 && self.transform != Transform::Sorted;
        let version = List([3, if is_unsorted { 3 } else { 4 }, 0].map(Integer).into());
        let (document, mut bytes) =
            (Document::object([("learner", learner), ("version", version)]), Vec::new());
        match format {
            XgboostFormat::Json => {
                self.check_json_names()?;
                document.write_json(&mut bytes);
            }
            XgboostFormat::Ubjson => document.write_ubjson(&mut bytes),
        }
        Ok(bytes)
    }

    /// XGBoost's JSON reader knows only three escapes for control characters.
    fn check_json_names(&self) -> Result<()> {
        let is_unreadable = |letter: char| letter < ' ' && !"\t\n\r".contains(letter);
        match self.schema.names().into_iter().flatten().find(|name| name.contains(is_unreadable)) {
            Some(name) => Err(Error::Export(format!(
                "XGBoost's JSON cannot hold the name {name:?}; use UBJSON"
            ))),
            None => Ok(()),
        }
    }

    /// The model's own, or for one of LightGBM's another with the same link.
    fn xgboost_objective(&self) -> Result<Objective> {
        match (self.objective.parse(), self.transform) {
            (Ok(own), _) => Ok(own),
            (_, Transform::Identity) => Ok(Objective::SquaredError),
            (_, Transform::Sigmoid(1.0)) => Ok(Objective::Logistic),
            (_, Transform::Softmax) => Ok(Objective::SoftProb),
            (_, Transform::Exp) => Ok(Objective::Poisson),
            (_, Transform::SignedSquare) => Err(Error::Export(
                "XGBoost has no link for a fit to square roots (reg_sqrt)".to_owned(),
            )),
            _ => Err(Error::Export(format!("XGBoost has no link like that of {}", self.objective))),
        }
    }

    fn objective_block(&self, objective: Objective) -> Document {
        let block = match objective {
            _ if objective.is_ranking() => "lambdarank_param",
            _ if objective.is_multiclass() => "softmax_multiclass_param",
            Objective::Poisson => "poisson_regression_param",
            Objective::Tweedie => "tweedie_regression_param",
            Objective::PseudoHuber => "pseudo_huber_param",
            Objective::Quantile => "quantile_loss_param",
            Objective::Aft => "aft_loss_param",
            _ => "reg_loss_param",
        };
        let mut params = self.params.clone();
        let is_of_trees = |name: &str| {
            name.ends_with("_constraints")
                || (name == "max_delta_step" && objective != Objective::Poisson)
        };
        params.retain(|name, _| !is_of_trees(name));
        params.extend(
            objective.is_multiclass().then(|| ("num_class".to_owned(), self.outputs().to_string())),
        );
        let params = params.into_iter().map(|(name, value)| (name, Document::Text(value)));
        Document::object([("name", Document::text(objective)), (block, Object(params.collect()))])
    }

    /// The intercepts on the scale of the predictions, as float32.
    fn base_score(&self) -> Result<String> {
        let largest_leaf = |tree: &crate::Tree| {
            tree.nodes.iter().fold(0f64, |most, node| most.max(node.value.abs()))
        };
        // A tree without splits holds only what rounding left of the intercept.
        let divided = self.trees().filter(|tree| tree.nodes.len() > 1);
        let reach = divided.map(largest_leaf).sum::<f64>() / self.outputs() as f64;
        let score = |&margin: &f64| {
            let (score, read): (f64, fn(f64) -> f64) = match self.transform {
                Transform::Sigmoid(_) => (sigmoid(margin), |score| ln(score) - ln(1.0 - score)),
                Transform::Exp => (exp(margin), ln),
                _ => (margin, |score| score),
            };
            let error = (read(f64::from(score as f32)) - margin).abs();
            let spacing = f64::from(single_cut(margin.abs()).next_up()) - margin.abs();
            ensure!(
                (score as f32).is_finite()
                    && error <= 1e-3 * (margin.abs() + reach)
                    && (reach == 0.0 || spacing <= 1e-3 * reach),
                Export,
                "float32 cannot hold the intercept {margin:?} beside trees that add up to {reach:e}; shift or scale the labels"
            );
            Ok(format!("{:E}", score as f32))
        };
        let scores = self.intercepts.iter().map(score).collect::<Result<Vec<_>>>()?;
        // XGBoost 3.0 reads only a single number.
        let are_equal = scores.iter().all(|score| *score == scores[0]);
        Ok(if are_equal { scores[0].clone() } else { format!("[{}]", scores.join(",")) })
    }

    fn xgboost_attributes(&self, keeps_original: bool) -> Document {
        let mut attributes = self.attributes.clone();
        let notes = OwnNotes {
            needs_base_margin: self.needs_base_margin,
            missing: self.schema.missing.map(|marker| marker.to_string()),
            original: keeps_original.then(|| String::from_utf8_lossy_owned(self.to_json())),
        };
        attributes.insert(OWN_ATTRIBUTE.to_owned(), serde_json::json!(notes).to_string());
        if let Some(best) = self.best_round {
            attributes.insert("best_iteration".to_owned(), best.iteration.to_string());
            attributes.insert("best_score".to_owned(), best.score.to_string());
        }
        Object(attributes.into_iter().map(|(key, text)| (key, Document::Text(text))).collect())
    }
}

impl XgboostFormat {
    /// That which XGBoost expects in a file of this name.
    fn of(path: &Path) -> Self {
        let is_json = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
        if is_json { XgboostFormat::Json } else { XgboostFormat::Ubjson }
    }
}

fn integers(marker: u8, values: impl IntoIterator<Item = i64>) -> Document {
    Integers(marker, values.into_iter().collect())
}
