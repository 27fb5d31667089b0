//! Early stopping, callbacks, interrupts and errors, as a Rust user meets them.

use std::sync::Arc;

use glasswood::*;

const X: [f64; 8] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];

#[test]
fn early_stopping_keeps_the_best_round() {
    let table = Table::row_major(&X, 1).unwrap();
    // Validation is best when the fit is halfway from the mean to the training labels.
    let halfway = X.map(|label| (label + 3.5) / 2.0);
    let (train, valid) =
        (Dataset::new(&table, &X).unwrap(), Dataset::new(&table, &halfway).unwrap());
    let params = Params::default().n_estimators(100).learning_rate(0.1).reg_lambda(0.0);
    let trainer = Trainer::new(params).eval("valid", &valid).eval("train", &train);
    let fit = trainer.early_stopping(EarlyStopping::after(3).data("valid")).fit(&train).unwrap();
    // 0.9⁷ is the power nearest to a half.
    let best = fit.model.best_round().unwrap();
    assert_eq!((best.iteration, fit.model.rounds(), fit.history[0].scores.len()), (6, 7, 10));
    let errors =
        fit.model.predict(&table).unwrap().into_iter().zip(halfway).map(|(p, y)| (p - y).powi(2));
    assert!((best.score - (errors.sum::<f64>() / 8.0).sqrt()).abs() < 1e-12);
}

#[test]
fn a_callback_sees_each_round_and_can_stop_or_fail() {
    let table = Table::row_major(&X, 1).unwrap();
    let data = Dataset::new(&table, &X).unwrap();
    let mut seen: Vec<(String, Arc<Forest>)> = Vec::new();
    let record = |progress: &Progress<Forest>| {
        seen.push((progress.to_string(), progress.model.clone()));
        Ok(if progress.round == 2 { Flow::Stop } else { Flow::Continue })
    };
    let fit =
        Trainer::new(Params::default()).eval("train", &data).callback(record).fit(&data).unwrap();
    assert_eq!(seen.iter().map(|(_, model)| model.rounds()).collect::<Vec<_>>(), [1, 2, 3]);
    assert_eq!(seen[2].0, format!("[2]\ttrain-rmse:{:.5}", fit.history[0].scores[2]));
    assert_eq!(*seen[2].1, fit.model);

    let fail = |_: &Progress<Forest>| Err(Error::Callback("out of ink".into()));
    let error = Trainer::new(Params::default()).callback(fail).fit(&data).unwrap_err();
    assert_eq!(error.to_string(), "a callback failed: out of ink");
}

#[test]
fn an_interrupt_ends_a_fit_and_a_prediction() {
    let table = Table::row_major(&X, 1).unwrap();
    let data = Dataset::new(&table, &X).unwrap();
    let interrupt = Interrupt::default();
    let raise = |_: &Progress<Forest>| {
        interrupt.raise();
        Ok(Flow::Continue)
    };
    let endless =
        Trainer::new(Params::default().n_estimators(usize::MAX)).interrupt(interrupt.clone());
    assert!(matches!(endless.callback(raise).fit(&data), Err(Error::Interrupted)));
    let model = Trainer::new(Params::default()).fit(&data).unwrap().model;
    let options = PredictOptions { interrupt: Some(interrupt), ..Default::default() };
    assert!(matches!(
        model.predict_with(&table, Output::Margin, &options),
        Err(Error::Interrupted)
    ));
}

#[test]
fn a_tree_may_be_deeper_than_any_stack_allows_recursion() {
    // Alternating labels make each split peel off one row.
    let x: Vec<f64> = (0..3000).map(f64::from).collect();
    let y: Vec<f64> = x.iter().map(|x| x % 2.0).collect();
    let table = Table::row_major(&x, 1).unwrap();
    let params = Params::default()
        .n_estimators(1)
        .max_depth(0)
        .max_bin(4000)
        .learning_rate(1.0)
        .reg_lambda(0.0);
    let model = Trainer::new(params).fit(&Dataset::new(&table, &y).unwrap()).unwrap().model;
    assert_eq!(Forest::from_bytes(&model.to_json()).unwrap().predict(&table).unwrap(), y);
}

#[test]
fn errors_are_typed() {
    let table = Table::row_major(&X, 1).unwrap();
    let data = Dataset::new(&table, &X).unwrap();
    let fit = |params| Trainer::new(params).fit(&data);
    assert!(matches!(fit(Params::default().subsample(0.0)), Err(Error::Parameter(_))));
    assert!(matches!(fit(Params::default().objective(Objective::Logistic)), Err(Error::Data(_))));
    assert!(matches!(Dataset::new(&table, &X[1..]), Err(Error::Data(_))));
    assert!(matches!(Table::row_major(&X, 3), Err(Error::Data(_))));
    assert!(matches!(Table::strided(&X, [3, 2], [usize::MAX, 1]), Err(Error::Data(_))));
    let model = fit(Params::default()).unwrap().model;
    assert!(matches!(model.predict(&Table::row_major(&X, 2).unwrap()), Err(Error::Schema(_))));
    assert!(matches!(Forest::load("no/such/model.json"), Err(Error::Io { .. })));
    assert!(matches!(Forest::from_bytes(b"[]"), Err(Error::ModelFile(_))));
}

#[cfg(feature = "arrow")]
#[test]
fn arrow_chunks_read_as_plain_columns_do() {
    use arrow_array::{ArrayRef, DictionaryArray, Float32Array, types::Int8Type};

    let numbers: Vec<_> = (0..700).map(|row| (row % 7 > 0).then_some((row % 31) as f32)).collect();
    let words: Vec<_> =
        (0..700).map(|row| [Some("b"), None, Some("a"), Some("c")][row * row % 13 % 4]).collect();
    let labels: Vec<f64> = (0..700).map(|row| f64::from(row % 31 + row * row % 13)).collect();
    let whole: ArrayRef = Arc::new(Float32Array::from(numbers.clone()));
    let sliced = [whole.slice(0, 3), whole.slice(3, 0), whole.slice(3, 697)];
    let encode = |words: &[Option<&str>]| -> ArrayRef {
        Arc::new(words.iter().copied().collect::<DictionaryArray<Int8Type>>())
    };
    let encoded = [encode(&words[..302]), encode(&words[302..])];
    let import =
        |chunks: &[ArrayRef]| Column::from_arrow("", chunks[0].data_type(), chunks).unwrap();
    let fit = |x, word| {
        let table = Table::from_columns([("x", x), ("word", word)]).unwrap();
        Trainer::new(Params::default()).fit(&Dataset::new(&table, &labels).unwrap()).unwrap().model
    };
    assert_eq!(
        fit(import(&sliced), import(&encoded)),
        fit(Column::numbers(numbers), Column::strings(words))
    );
}
