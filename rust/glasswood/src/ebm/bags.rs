//! Which rows each bag trains on, and which it holds out.

use rayon::prelude::*;

use super::EbmParams;
use super::targets::Targets;
use crate::error::{Result, ensure};
use crate::objective::Loss;
use crate::rng::Key;

/// For each training row, how many times a bag trains on it, or if negative, validates on it.
pub(super) type Roles = Vec<i8>;

/// Bags take turns within a shuffle of the rows, as the folds of a cross-validation do. All rows
/// are then held out about equally often, which steadies the mean of the bags.
pub(super) fn draw(params: &EbmParams, targets: &Targets) -> Result<Vec<Roles>> {
    let (rows, size) = (targets.training_rows(), params.validation_size);
    let held = if size < 1.0 { size * rows as f64 } else { size } as usize;
    ensure!(
        held < rows,
        Parameter,
        "validation_size={size} leaves none of {rows} rows to train on"
    );
    let turns = (rows / held.max(1)).min(params.outer_bags);
    let class = |row: usize| {
        if targets.loss == Loss::LogLoss { targets.labels[row].round() as u32 } else { 0 }
    };
    let shuffle = |first_bag: usize| {
        let key = Key::new(params.random_state as u64).at(first_bag as u64);
        let mut order: Vec<_> =
            (0..rows).map(|row| (class(row), key.at(row as u64).bits(), row)).collect();
        order.sort_unstable();
        let bag = |turn: usize| {
            // Evenly spaced places along the classes give each class its share.
            let mut roles = vec![1; rows];
            let mut place = (key.bits() % rows as u64) as usize + turn * held;
            for class in order.chunk_by(|a, b| a.0 == b.0) {
                for &(.., row) in class {
                    place = (place + held) % rows;
                    roles[row] = if place < held { -1 } else { 1 };
                }
                if class.iter().all(|&(.., row)| roles[row] < 0) {
                    roles[class[0].2] = 1;
                }
            }
            roles
        };
        Vec::from_iter((0..turns.min(params.outer_bags - first_bag)).map(bag))
    };
    Ok((0..params.outer_bags).into_par_iter().step_by(turns).flat_map_iter(shuffle).collect())
}

/// From the user's matrix, which has a value for each of `rows` and each bag, row after row.
pub(super) fn given(
    matrix: &[i8],
    rows: usize,
    bags: usize,
    targets: &Targets,
) -> Result<Vec<Roles>> {
    ensure!(
        matrix.len() == rows * bags,
        Data,
        "bags has {} values, but needs outer_bags = {bags} for each of {rows} rows",
        matrix.len()
    );
    let column = |bag: usize| {
        let numbers = &targets.numbers[..targets.training_rows()];
        let roles: Roles = numbers.iter().map(|&row| matrix[row as usize * bags + bag]).collect();
        ensure!(roles.iter().any(|role| *role > 0), Data, "bag {bag} has no row to train on");
        Ok(roles)
    };
    (0..bags).map(column).collect()
}

/// How often a bootstrap sample draws a row: Poisson with mean 1.
pub(super) fn bootstrap_count(key: Key) -> f32 {
    let (mut rest, mut chance, mut count) = (key.uniform(), 1.0 / std::f64::consts::E, 0.0);
    while rest > chance && count < 12.0 {
        count += 1.0;
        (rest, chance) = (rest - chance, chance / count);
    }
    count as f32
}
