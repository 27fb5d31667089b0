//! Fits in several parts or folds, and what watches them.

use std::time::Duration;

use crate::common::{Data, categorical, ordered};
use glasswood::*;

fn data() -> Data {
    let features = [ordered(5000, 0.1), categorical(30, 0.1), ordered(4, 0.0)];
    Data::new(0, 900, &features, Objective::Logistic)
}

struct WorstError;

impl CustomMetric for WorstError {
    fn scores(&self, predictions: &[f64], data: &Dataset) -> Result<Vec<(String, f64)>> {
        let errors = predictions.iter().zip(data.labels()).map(|(p, y)| (p - y).abs());
        Ok(vec![("worst".to_owned(), errors.fold(0.0, f64::max))])
    }
}

#[test]
fn a_checkpoint_goes_on_to_the_same_model() -> Result<()> {
    let (data, folder) = (data(), tempfile::tempdir().unwrap());
    let table = data.table();
    let rows = Dataset::new(&table, &data.labels)?;
    let params =
        Params::default().objective(Objective::Tweedie).tweedie_variance_power(1.2).subsample(0.7);
    let checkpoint = Checkpoint { folder: folder.path().into(), interval: 4 };
    let whole = Trainer::new(params).callback(checkpoint).fit(&rows)?.model;
    let saved = Forest::load(folder.path().join("model_4.json"))?;
    assert_eq!(saved, whole.slice(0..4)?);
    let rest = Params::of_model(&saved)?.subsample(0.7).n_estimators(6);
    assert_eq!(Trainer::new(rest).continuing(&saved).fit(&rows)?.model, whole);
    Ok(())
}

#[test]
fn a_fold_is_the_fit_on_its_rows_alone() -> Result<()> {
    let data = data();
    let (table, params) = (data.table(), Params::default().objective(Objective::Logistic));
    let folds = Folds::stratified(&data.labels, 3, Some(1))?;
    let result = Trainer::new(params.clone())
        .cross_validate(&folds.of(&Dataset::new(&table, &data.labels)?)?)?;
    let mut losses = Vec::new();
    for (fold, model) in result.models.iter().enumerate() {
        let part = |is_test: bool| {
            data.select(&Vec::from_iter(
                (0..900).filter(|&row| (folds.numbers()[row] == fold) == is_test),
            ))
        };
        let (training, test) = (part(false), part(true));
        assert!(
            (test.labels.iter().sum::<f64>() - data.labels.iter().sum::<f64>() / 3.0).abs() < 1.0
        );
        let (training_table, test_table) = (training.table(), test.table());
        let test = Dataset::new(&test_table, &test.labels)?;
        let fit = Trainer::new(params.clone())
            .eval("test", &test)
            .fit(&Dataset::new(&training_table, &training.labels)?)?;
        assert_eq!(&fit.model, model);
        losses.push(fit.history[0].scores[9]);
    }
    let (test, mean) = (&result.history[1], losses.iter().sum::<f64>() / 3.0);
    let variance = losses.iter().map(|loss| (loss - mean).powi(2)).sum::<f64>() / 3.0;
    assert!(
        (test.scores[9] - mean).abs() < 1e-12
            && (test.deviations[9] - variance.sqrt()).abs() < 1e-12
    );
    Ok(())
}

#[test]
fn groups_stay_together_in_folds_of_even_size() -> Result<()> {
    let ids = Vec::from_iter((0..3000u32).map(|row| (row * row) % 211));
    let folds = Folds::grouped(&ids, 4, Some(0))?;
    let mut fold_of = [None; 211];
    for (&id, &fold) in ids.iter().zip(folds.numbers()) {
        assert_eq!(*fold_of[id as usize].get_or_insert(fold), fold);
    }
    for fold in 0..4 {
        assert!(folds.numbers().iter().filter(|&&own| own == fold).count().abs_diff(750) < 30);
    }
    Ok(())
}

#[test]
fn schedules_custom_metrics_and_time_limits_steer_a_fit() -> Result<()> {
    let data = data();
    let table = data.table();
    let rows = Dataset::new(&table, &data.labels)?;
    let frozen = Trainer::new(Params::default())
        .eval("own", &rows)
        .custom_metric(&WorstError)
        .early_stopping(EarlyStopping::after(2).metric("worst").maximize(true))
        .schedule(|round, params| {
            params.learning_rate = if round == 0 { 0.3 } else { 0.0 };
            Ok(())
        })
        .fit(&rows)?;
    let worst = WorstError.scores(&frozen.model.predict(&table)?, &rows)?[0].1;
    assert_eq!((frozen.model.rounds(), &frozen.history[1].scores[..]), (1, &[worst; 3][..]));

    let hurried = Trainer::new(Params::default()).callback(TimeLimit::new(Duration::ZERO));
    assert_eq!(hurried.fit(&rows)?.model.rounds(), 1);
    let rebinning = Trainer::new(Params::default()).schedule(|_, params| {
        params.max_bin = 8;
        Ok(())
    });
    assert!(matches!(rebinning.fit(&rows), Err(Error::Parameter(_))));
    Ok(())
}
