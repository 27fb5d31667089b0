//! Fits on columns with strings and nulls, stops early, predicts, saves and reloads.
//!
//! The customers are made up. Run it with `cargo run --release --example churn`.

use std::ops::Range;

use glasswood::{
    Column, Dataset, EarlyStopping, Forest, LogEvery, Metric, Objective, Params, Result, Table,
    Trainer,
};

fn months(customer: usize) -> Option<u32> {
    (!customer.is_multiple_of(11)).then_some((customer * 37 % 61) as u32)
}

fn plan(customer: usize) -> Option<&'static str> {
    [Some("basic"), Some("plus"), Some("family"), Some("student"), None][customer % 5]
}

fn has_left(customer: usize) -> f64 {
    let is_new = months(customer).is_some_and(|months| months < 12);
    let risk = 10 + 40 * usize::from(is_new) + 30 * usize::from(plan(customer) == Some("student"));
    f64::from(customer * customer % 1009 % 100 < risk)
}

fn customers(ids: Range<usize>) -> Result<(Table<'static>, Vec<f64>)> {
    let table = Table::from_columns([
        ("months", Column::numbers(ids.clone().map(months).collect::<Vec<_>>())),
        ("plan", Column::strings(ids.clone().map(plan))),
    ])?;
    Ok((table, ids.map(has_left).collect()))
}

fn main() -> Result<()> {
    let ((train, train_labels), (valid, valid_labels)) =
        (customers(0..8000)?, customers(8000..10_000)?);
    let params = Params::default()
        .objective(Objective::Logistic)
        .n_estimators(500)
        .learning_rate(0.1)
        .max_depth(3)
        .eval_metric(vec![Metric::Auc, Metric::LogLoss]);
    let model = Trainer::new(params)
        .eval("valid", &Dataset::new(&valid, &valid_labels)?)
        .early_stopping(EarlyStopping::after(10))
        .callback(LogEvery(20))
        .fit(&Dataset::new(&train, &train_labels)?)?
        .model;

    let path = std::env::temp_dir().join(format!("churn-{}.json", std::process::id()));
    model.save(&path)?;
    let reloaded = Forest::load(&path)?;
    let chances = reloaded.predict(&valid)?;
    assert_eq!(chances, model.predict(&valid)?);
    println!(
        "Kept {} rounds in {}. First chances: {:.3?}",
        model.rounds(),
        path.display(),
        &chances[..4]
    );
    Ok(())
}
