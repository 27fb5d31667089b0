//! What the rules know of a data set.

use crate::boost::round::Round;
use crate::boost::session::check_size;
use crate::boost::training_rows::TrainingRows;
use crate::boost::{Params, Setup, margins, start};
use crate::data::{Dataset, FeatureKind, Features, RowKeys};
use crate::error::Result;
use crate::transform::Link;

pub(super) struct Shape {
    pub keys: RowKeys,
    /// Those that have weight, without copies.
    pub rows: f64,
    /// Those that have values.
    pub features: usize,
    /// How many each categorical feature has.
    pub categories: Vec<usize>,
    pub outputs: usize,
    /// The hessian of a row with its copies, before any tree.
    pub hessian: f64,
    /// The hessian that pins a margin down to about 1, unless margins have the labels' units.
    pub dispersion: Option<f64>,
}

impl Shape {
    pub fn of(data: &Dataset, params: &Params, setup: &Setup) -> Result<Self> {
        data.check_size()?;
        let outputs = params.outputs(data, setup)?;
        check_size(data, outputs, params.num_parallel_tree)?;
        let training = TrainingRows::new(params, data, outputs, setup)?;
        let model = start::first_model(params, data, &training, setup)?;
        params.constraints(&model.schema)?;
        let keys = RowKeys::new(data, &Features::batched(data.table, &model.schema)?)?;
        let rows = match data.queries {
            Some(_) => (0..data.rows()).filter(|&row| data.weight(row) > 0.0).count(),
            None => keys.distinct,
        } as f64;
        let sums = margins::into_runs(margins::sums(&model, data, &setup.runtime)?, outputs)?;
        let round = Round::begin(&training, params, &model, &sums)?;
        let (mut squares, mut hessian) = (0.0, f64::MIN_POSITIVE);
        for output in 0..outputs {
            for (row, pair) in round.weighted(output, &sums)?.into_iter().enumerate() {
                let weight = training.weights.as_ref().map_or(1.0, |weights| weights[row]);
                squares += if weight > 0.0 { pair.gradient * pair.gradient / weight } else { 0.0 };
                hessian += pair.hessian;
            }
        }
        let has_units = matches!(model.link(), None | Some(Link::Identity | Link::Sorted));
        let kinds = model.schema.kinds();
        Ok(Shape {
            keys,
            rows,
            features: kinds.iter().filter(|kind| **kind != FeatureKind::Empty).count(),
            categories: kinds.iter().filter_map(FeatureKind::category_count).collect(),
            outputs,
            hessian: hessian / (rows * outputs as f64),
            dispersion: (!has_units).then_some(squares / hessian * training.total_weight / rows),
        })
    }
}
