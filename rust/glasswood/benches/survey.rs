//! The crate's side of `benches/survey.py`, which passes a task, a file of float32 rows that end in
//! their label, the number of features, and that of rounds to fit or of rows to score.

use std::hint::black_box;
use std::time::Instant;

use glasswood::{Dataset, Objective, Params, Table, Trainer};

const SCORED_MODEL_ROWS: usize = 15_000;
const SCORED_MODEL_ROUNDS: usize = 200;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, task, path, features, count, ..] = &Vec::from_iter(std::env::args())[..] else {
        return Err("benches/survey.py runs this".into());
    };
    let (features, count): (usize, usize) = (features.parse()?, count.parse()?);
    let values: Vec<f32> = bytemuck::pod_collect_to_vec(&std::fs::read(path)?);
    let labels = Vec::from_iter(values.chunks(features + 1).map(|row| f64::from(row[features])));
    let table = |rows| Table::strided(&values, [rows, features], [features + 1, 1]);
    let fit = |rows, rounds| {
        let params =
            Params::default().objective(Objective::Logistic).max_depth(7).learning_rate(0.1);
        Trainer::new(params.n_estimators(rounds).nthread(2))
            .fit(&Dataset::new(&table(rows)?, &labels[..rows])?)
    };
    let model = fit(SCORED_MODEL_ROWS.min(labels.len()), SCORED_MODEL_ROUNDS)?.model;
    let (began, mut best) = (Instant::now(), f64::INFINITY);
    while began.elapsed().as_secs() < 1 {
        let start = Instant::now();
        match task.as_str() {
            "fit" => drop(black_box(fit(labels.len(), count)?)),
            "predict" => drop(black_box(model.predict(&table(count)?)?)),
            _ => drop(black_box(model.explain(&table(count)?)?)),
        }
        best = best.min(start.elapsed().as_secs_f64());
    }
    println!("{best}");
    Ok(())
}
