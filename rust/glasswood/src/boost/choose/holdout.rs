//! Rows that a trial is judged on, and not fitted on.

use std::sync::Arc;

use rayon::prelude::*;

use crate::boost::Params;
use crate::boost::margins::by_output;
use crate::boost::margins::write_margins;
use crate::boost::session::Session;
use crate::boost::training_rows::training_weights;
use crate::data::{Dataset, Queries, RowKeys, Table};
use crate::error::Result;
use crate::math::sort_key;
use crate::metric::Metric;
use crate::objective::{Goal, Objective, Timeline};
use crate::predict::Output;
use crate::rng::Key;
use crate::simd::SimdLevel;

/// The fewest folds, and the most that are fitted.
const FOLDS: usize = 4;
const MAX_FOLDS: usize = 10;
/// Folds are fitted until so many rows are held out.
const ENOUGH_ROWS: usize = 4000;
/// Of two classes, a row of the rarer tells as much as so many rows of both.
const ROWS_PER_RARE_ROW: usize = 8;

/// A division of the rows into folds, of which the first few are held out in turn.
pub(super) struct Division {
    /// Each row's fold. Some are in none.
    numbers: Vec<u8>,
    pub count: usize,
    pub fitted: usize,
}

impl Division {
    /// Deals out the rows in the order of their labels, so that each fold gets its share of each
    /// class. The only member of a class stays in training.
    pub fn new(data: &Dataset, keys: &RowKeys, params: &Params) -> Self {
        let (objective, seed) = (params.objective, Key::new(params.seed as u64).at(u64::MAX - 1));
        let has_classes =
            objective.is_logistic() || objective.is_multiclass() || objective == Objective::Hinge;
        let weighted = (0..data.rows()).filter(|&row| data.weight(row) > 0.0);
        let mut rows = Vec::from_iter(weighted.map(|row| (seed.at(keys.keys[row]).bits(), row)));
        rows.par_sort_unstable();
        let label = |&(_, row): &(u64, usize)| match data.queries {
            Some(_) => 0,
            None => sort_key(data.labels[row * data.targets()]),
        };
        let groups = rows.chunk_by(|a, b| a.0 == b.0);
        let mut groups = Vec::from_iter(groups.map(|group| (group.iter().map(label).max(), group)));
        groups.par_sort_by_key(|group| group.0);
        let classes = Vec::from_iter(groups.chunk_by(|a, b| a.0 == b.0));
        let size = if data.queries.is_some() { rows.len() } else { groups.len() };
        let telling = match classes[..] {
            [a, b] => size.min(ROWS_PER_RARE_ROW * a.len().min(b.len())),
            _ => size,
        };
        let count = (telling / ENOUGH_ROWS).clamp(FOLDS, MAX_FOLDS);
        // Soft labels are no classes.
        let keeps_singles = has_classes && (objective.is_multiclass() || classes.len() == 2);
        let dealt = classes.into_iter().filter(|class| class.len() > 1 || !keeps_singles).flatten();
        let (mut numbers, mut places) = (vec![u8::MAX; data.rows()], 0);
        for (_, group) in dealt {
            group.iter().for_each(|&(_, row)| numbers[row] = (places % count) as u8);
            places += 1;
        }
        let fitted = if places < count { 0 } else { (ENOUGH_ROWS * count).div_ceil(telling) };
        Division { numbers, count, fitted: fitted.min(FOLDS) }
    }

    /// The data without a fold's rows, and those.
    pub fn hold_out<'a>(
        &self,
        fold: usize,
        data: &Dataset<'a>,
        params: &Params,
    ) -> Result<(Dataset<'a>, HeldOut)> {
        let is_held = |row: &usize| usize::from(self.numbers[*row]) == fold;
        let weights =
            (0..data.rows()).map(|row| if is_held(&row) { 0.0 } else { data.weight(row) });
        let rows = Vec::from_iter((0..data.rows()).filter(is_held));
        let pick = |values: &[f64]| {
            let each = values.len() / data.rows();
            Vec::from_iter(rows.iter().flat_map(|row| &values[row * each..][..each]).copied())
        };
        let queries = data.queries.as_ref().map(|queries| {
            let mut ids = vec![0; data.rows()];
            for (id, rows) in queries.iter().enumerate() {
                rows.iter().for_each(|&row| ids[row as usize] = id);
            }
            Arc::new(Queries::new(rows.iter().map(|&row| ids[row])))
        });
        let mut goal = params.goal();
        // A pairwise objective takes labels that are too large to be exponents.
        goal.ranking.has_exponential_gain &= goal.ranking.labels().check(data, "").is_ok();
        let held = HeldOut {
            table: Table::strided::<f64>(&[], [rows.len(), 0], [0, 0])?,
            labels: by_output(&pick(data.labels), data.targets()).into_owned(),
            upper_bounds: data.upper_bounds.map(pick),
            weights: training_weights(params, data, false).as_deref().map(pick),
            queries,
            goal,
            rows,
        };
        Ok((Dataset { weights: Some(weights.collect()), ..data.clone() }, held))
    }
}

/// A fold's rows. A session has their margins, because it sends rows without weight through its
/// trees too.
pub(super) struct HeldOut {
    rows: Vec<usize>,
    table: Table<'static>,
    /// Target after target.
    labels: Vec<f64>,
    upper_bounds: Option<Vec<f64>>,
    weights: Option<Vec<f64>>,
    queries: Option<Arc<Queries>>,
    goal: Goal,
}

impl HeldOut {
    /// The objective's own metric for each target, negated if larger is better.
    pub fn losses(
        &self,
        session: &Session,
        timeline: &mut Option<Timeline>,
        simd: SimdLevel,
    ) -> Vec<f64> {
        let (model, metric) = (&session.model, Metric::default_for(&self.goal));
        let mut sums = Vec::with_capacity(self.rows.len() * model.outputs());
        for all in session.sums.chunks(session.sums.len() / model.outputs()) {
            sums.extend(self.rows.iter().map(|&row| all[row]));
        }
        let outputs = sums.len() / self.labels.len();
        let targets = sums.chunks(outputs * self.rows.len()).zip(model.intercepts.chunks(outputs));
        let loss = |((sums, intercepts), labels): ((&[f64], _), _)| {
            let mut predictions = vec![0.0; sums.len()];
            let transform = model.transform_for(Output::Probability);
            write_margins(sums, intercepts, transform, &mut predictions, simd);
            let data = Dataset {
                table: &self.table,
                labels,
                targets: 1,
                upper_bounds: self.upper_bounds.as_deref(),
                queries: self.queries.clone(),
                weights: self.weights.as_deref().map(Into::into),
                base_margin: None,
            };
            let score = metric.evaluate(&self.goal, &predictions, (&data, timeline), simd);
            if metric.is_maximized() { -score } else { score }
        };
        targets.zip(self.labels.chunks(self.rows.len())).map(loss).collect()
    }
}
