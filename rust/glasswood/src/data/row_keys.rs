//! What decides which rows may be held out from each other.

use rayon::prelude::*;

use super::{Dataset, Features, READ_ROWS};
use crate::error::Result;
use crate::math::sort_key;
use crate::rng::Key;

/// With more rows to each distinct one, equal rows are no copies.
const MAX_COPIES: usize = 20;
/// Nor are they if chance alone would give a row so many equals.
const MAX_EQUALS_BY_CHANCE: f64 = 0.1;
/// That chance is judged on so many rows, and is nil with more features.
const COMPARED_ROWS: usize = 256;
const MAX_COMPARED_FEATURES: usize = 2000;
const ROWS_PER_TASK: usize = 16 * READ_ROWS;

/// A key for each row. Rows that a model could learn from each other by heart share theirs: those of
/// a query, and copies, as oversampling makes them.
pub(crate) struct RowKeys {
    pub keys: Vec<u64>,
    /// The different keys among the rows that have weight.
    pub distinct: usize,
}

impl RowKeys {
    pub fn new(data: &Dataset, features: &Features) -> Result<Self> {
        let mut keys = vec![0; data.rows()];
        match &data.queries {
            Some(queries) => (0..).zip(queries.iter()).for_each(|(query, rows)| {
                rows.iter().for_each(|&row| keys[row as usize] = query);
            }),
            None => features.each_batch(|first, batch| {
                let tasks = keys[first..][..batch.rows()].par_chunks_mut(ROWS_PER_TASK);
                tasks
                    .enumerate()
                    .for_each(|(task, keys)| hash_rows(batch, task * ROWS_PER_TASK, keys));
                Ok(())
            })?,
        }
        let weighted = || (0..data.rows()).filter(|&row| data.weight(row) > 0.0);
        let mut unique = Vec::from_iter(weighted().map(|row| (keys[row], row)));
        let rows = unique.len();
        unique.par_sort_unstable();
        unique.dedup_by_key(|entry| entry.0);
        let distinct = unique.len();
        let sample = Vec::from_iter(unique.iter().take(COMPARED_ROWS).map(|entry| entry.1));
        if data.queries.is_some()
            || distinct == rows
            || (rows <= MAX_COPIES * distinct
                && distinct as f64 * chance_of_equality(features, &sample)? < MAX_EQUALS_BY_CHANCE)
        {
            return Ok(RowKeys { keys, distinct });
        }
        (0..).zip(weighted()).for_each(|(number, row)| keys[row] = number);
        Ok(RowKeys { keys, distinct: rows })
    }
}

/// That of two rows, if their features were independent.
fn chance_of_equality(features: &Features, sample: &[usize]) -> Result<f64> {
    let count = features.schema().kinds().len();
    if count > MAX_COMPARED_FEATURES {
        return Ok(0.0);
    }
    let (mut columns, mut value) = (vec![Vec::new(); count], [0.0]);
    features.each_batch(|first, batch| {
        for row in sample.iter().filter(|row| (first..first + batch.rows()).contains(row)) {
            for (feature, values) in columns.iter_mut().enumerate() {
                batch.read(feature, row - first, &mut value);
                values.push(bits(value[0]));
            }
        }
        Ok(())
    })?;
    let of_feature = |mut values: Vec<u64>| {
        values.sort_unstable();
        let share = |run: &[u64]| run.len() as f64 / sample.len() as f64;
        values.chunk_by(u64::eq).map(|run| share(run).powi(2)).sum::<f64>()
    };
    Ok(columns.into_iter().map(of_feature).product())
}

/// Zero for zero, and one for any missing value.
fn bits(value: f64) -> u64 {
    if value.is_nan() { 1 } else { sort_key(value) ^ sort_key(0.0) }
}

/// A sum over the features, so that a sparse table needs only what it stores.
fn hash_rows(features: &Features, first: usize, keys: &mut [u64]) {
    let term = |feature: usize, value: f64| match bits(value) {
        0 => 0,
        bits => Key::new(feature as u64).at(bits).bits(),
    };
    let count = features.schema().kinds().len();
    if features.is_sparse() {
        let implied = |feature| term(feature, features.implied(feature));
        let empty = (0..count).map(implied).fold(0, u64::wrapping_add);
        for (row, key) in (first..).zip(keys) {
            *key = empty;
            features.visit_stored(row, |feature, stored| {
                let own = term(feature, features.value_of(feature, stored));
                *key = key.wrapping_add(own).wrapping_sub(implied(feature));
            });
        }
        return;
    }
    let mut values = [0.0; READ_ROWS];
    for (start, keys) in (first..).step_by(READ_ROWS).zip(keys.chunks_mut(READ_ROWS)) {
        for feature in 0..count {
            features.read(feature, start, &mut values[..keys.len()]);
            for (key, &value) in keys.iter_mut().zip(&values) {
                *key = key.wrapping_add(term(feature, value));
            }
        }
    }
}
