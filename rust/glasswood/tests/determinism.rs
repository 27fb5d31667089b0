//! What must not change a single bit of a model.

use crate::common::{Data, Feature, categorical, ordered};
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
        sampled.clone().objective(Objective::SoftProb).extra_trees(0.5).min_cat_to_encode(3),
        sampled.clone().grow_policy(GrowPolicy::Symmetric).max_bin(1000).min_cat_to_encode(9),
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

#[test]
fn nor_do_they_under_any_other_objective_or_method() -> Result<()> {
    use Objective::*;
    let data = Data::new(4, 5001, &mixed_features()[..6], SoftProb);
    let (table, shares) =
        (data.table(), Vec::from_iter(data.labels.iter().map(|label| f64::from(*label > 0.0))));
    let times = Vec::from_iter(data.labels.iter().zip(&data.weights).map(|(a, b)| 0.5 + a + b));
    let latest =
        Vec::from_iter(times.iter().zip(&data.weights).map(|(time, b)| time / (1.0 - b / 3.0)));
    let methods = [TreeMethod::Approx, TreeMethod::Exact, TreeMethod::Hist].into_iter().cycle();
    let others =
        [SquaredLogError, AbsoluteError, PseudoHuber, Quantile, Poisson, Gamma, Tweedie, Hinge];
    let joined = [RankNdcg, RankMap, RankPairwise, Cox, Aft, Aft, Aft];
    for (at, (objective, method)) in others.into_iter().chain(joined).zip(methods).enumerate() {
        let mut params = Params::default().objective(objective).tree_method(method).n_estimators(3);
        params = params
            .subsample(0.5)
            .sampling_method(SamplingMethod::GradientBased)
            .monotone(0, Direction::Increasing);
        let rows = match objective {
            Aft => Dataset::censored(&table, &times, &latest)?,
            Hinge | RankMap => Dataset::new(&table, &shares)?,
            _ => Dataset::new(&table, &times)?,
        };
        let rows = rows.with_queries((0..5001).map(|row| row % 101))?;
        match objective {
            Aft => {
                params.aft_loss_distribution =
                    [Distribution::Normal, Distribution::Logistic, Distribution::Extreme][at % 3]
            }
            Quantile => params.quantile_alpha = vec![0.2, 0.7],
            RankPairwise => params.lambdarank_pair_method = PairMethod::Mean,
            _ => {}
        }
        let outcome = |threads, simd| {
            let fit = Trainer::new(params.clone().nthread(threads))
                .simd(simd)
                .eval("own", &rows)
                .fit(&rows);
            fit.map(|fit| (fit.model, fit.history))
        };
        let expected = outcome(1, SimdLevel::default())?;
        for (threads, level) in (2..).zip(SimdLevel::available()) {
            assert!(outcome(threads, level)? == expected, "{objective}, {}", level.name());
        }
    }
    Ok(())
}

fn fit(params: &Params, data: &Data, is_weighted: bool) -> Forest {
    let table = data.table();
    let dataset = Dataset::new(&table, &data.labels).unwrap();
    let dataset = if is_weighted { dataset.with_weights(&data.weights).unwrap() } else { dataset };
    Trainer::new(params.clone()).fit(&dataset).unwrap().model
}

#[test]
fn whole_weights_equal_repeated_rows_in_any_order() {
    for objective in [Objective::Logistic, Objective::SoftProb] {
        let (params, data) = (
            Params::default().objective(objective),
            Data::new(1, 3000, &mixed_features(), objective),
        );
        let repeats = |row: usize| std::iter::repeat_n(row, data.weights[row] as usize);
        let repeated = data.select(&(0..3000).rev().flat_map(repeats).collect::<Vec<_>>());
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
    assert!(fit(&params, &data, true) == fit(&params, &data.select(&kept), true));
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
