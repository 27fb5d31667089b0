//! What must not change a single bit of a model.

mod common;

use common::{Data, Feature, categorical, ordered};
use glasswood::*;

fn mixed_features() -> Vec<Feature> {
    let mut features = vec![ordered(1 << 30, 0.1), categorical(900, 0.1), categorical(3, 0.2)];
    features.extend((1..18).map(|at| ordered(at * at + 1, 0.05)));
    features
}

/// The model, its history and its predictions.
fn outcome(params: &Params, data: &Data, simd: SimdLevel) -> (Vec<u8>, Vec<Curve>, Vec<f64>) {
    let table = data.table();
    let plain = Dataset::new(&table, &data.labels).unwrap();
    let weighted = plain.clone().with_weights(&data.weights).unwrap();
    let training = if params.subsample < 1.0 { &weighted } else { &plain };
    let trainer = Trainer::new(params.clone()).simd(simd).eval("plain", &plain);
    let Fit { model, history, .. } = trainer.eval("weighted", &weighted).fit(training).unwrap();
    let options = PredictOptions { simd, threads: params.nthread as usize, ..Default::default() };
    (model.to_json(), history, model.predict_with(&table, Output::Prediction, &options).unwrap())
}

#[test]
fn threads_and_instruction_sets_change_nothing() {
    let base = Params::default().n_estimators(3).nthread(1);
    let sampled = base
        .clone()
        .subsample(0.7)
        .colsample_bytree(0.8)
        .colsample_bylevel(0.8)
        .colsample_bynode(0.8);
    for params in [
        base.clone().max_bin(1000).reg_alpha(2.0),
        base.objective(Objective::Logistic).eval_metric(vec![Metric::LogLoss, Metric::Auc]),
        sampled.clone().objective(Objective::SoftProb).max_leaves(20),
        sampled.max_depth(0).max_leaves(40).grow_policy(GrowPolicy::Lossguide),
    ] {
        let data = Data::new(0, 50_001, &mixed_features(), params.objective);
        let expected = outcome(&params, &data, SimdLevel::default());
        for threads in [2, 7] {
            let found = outcome(&params.clone().nthread(threads), &data, SimdLevel::default());
            assert!(found == expected, "{threads} threads, {params:?}");
        }
        for level in SimdLevel::available() {
            let found = outcome(&params.clone().nthread(2), &data, level);
            assert!(found == expected, "{}, {params:?}", level.name());
        }
    }
}

fn fit(params: &Params, data: &Data, is_weighted: bool) -> Forest {
    let table = data.table();
    let dataset = Dataset::new(&table, &data.labels).unwrap();
    let dataset = if is_weighted { dataset.with_weights(&data.weights).unwrap() } else { dataset };
    Trainer::new(params.clone()).fit(&dataset).unwrap().model
}

fn select_rows(data: &Data, rows: &[usize]) -> Data {
    let select = |values: &Vec<f64>| rows.iter().map(|&row| values[row]).collect();
    Data {
        features: data.features.clone(),
        columns: data.columns.iter().map(select).collect(),
        labels: select(&data.labels),
        weights: select(&data.weights),
    }
}

#[test]
fn whole_weights_equal_repeated_rows_in_any_order() {
    for objective in [Objective::Logistic, Objective::SoftProb] {
        let (params, data) = (
            Params::default().objective(objective),
            Data::new(1, 3000, &mixed_features(), objective),
        );
        let repeats = |row: usize| std::iter::repeat_n(row, data.weights[row] as usize);
        let repeated = select_rows(&data, &(0..3000).rev().flat_map(repeats).collect::<Vec<_>>());
        assert!(fit(&params, &data, true) == fit(&params, &repeated, false), "{objective}");
    }
}

#[test]
fn rows_of_weight_zero_change_nothing_even_where_cuts_come_from_a_sample() {
    let mut data = Data::new(2, 60_000, &mixed_features(), Objective::SquaredError);
    let (kept, dropped): (Vec<_>, Vec<_>) = (0..60_000).partition(|&row| data.weights[row] > 0.0);
    for row in dropped {
        data.labels[row] = 1e50;
        let wild = [f64::NAN, -1e300, row as f64 + 1e6][row % 3];
        data.columns.iter_mut().for_each(|column| column[row] = wild);
    }
    let params = Params::default().n_estimators(3);
    assert!(fit(&params, &data, true) == fit(&params, &select_rows(&data, &kept), true));
}

#[test]
fn the_seed_decides_the_draws() {
    let data = Data::new(3, 500, &mixed_features(), Objective::SquaredError);
    let base = Params::default();
    for params in [
        base.clone().subsample(0.5),
        base.clone().colsample_bytree(0.5),
        base.clone().colsample_bylevel(0.5),
        base.colsample_bynode(0.5),
    ] {
        assert!(fit(&params, &data, false) == fit(&params, &data, false));
        assert!(fit(&params, &data, false) != fit(&params.clone().seed(1), &data, false));
    }
}
