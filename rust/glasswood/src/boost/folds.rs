//! The folds of a cross-validation.

use std::cmp::Reverse;
use std::hash::Hash;

use super::Params;
use crate::data::{Dataset, Queries};
use crate::error::{Result, ensure};
use crate::math::sort_key;
use crate::rng::Key;

/// The two parts of one fold.
#[derive(Clone)]
pub struct Fold<'a> {
    /// The rows to fit on.
    pub training: Dataset<'a>,
    /// The rows to score.
    pub test: Dataset<'a>,
    /// Parameters of its own, in place of the trainer's.
    pub params: Option<Params>,
}

impl<'a> Fold<'a> {
    /// The rows of `data` with these numbers. The table is shared, not copied.
    pub fn new(data: &Dataset<'a>, training: &[usize], test: &[usize]) -> Result<Self> {
        Ok(Fold { training: data.only(training)?, test: data.only(test)?, params: None })
    }
}

/// A division of rows into folds. With a seed it is random; without, it follows the rows' order.
#[derive(Clone, Debug, PartialEq)]
pub struct Folds {
    numbers: Vec<usize>,
    count: usize,
}

fn in_order(items: usize, count: usize, seed: Option<u64>, what: &str) -> Result<Vec<usize>> {
    ensure!(
        (2..=items).contains(&count),
        Parameter,
        "nfold must be from 2 to the number of {what}, {items}, not {count}"
    );
    let mut order = Vec::from_iter(0..items);
    if let Some(seed) = seed {
        order.sort_by_cached_key(|&item| Key::new(seed).at(item as u64).bits());
    }
    Ok(order)
}

impl Folds {
    /// Folds of equal size.
    pub fn shuffled(rows: usize, count: usize, seed: Option<u64>) -> Result<Self> {
        let mut numbers = vec![0; rows];
        for (place, row) in in_order(rows, count, seed, "rows")?.into_iter().enumerate() {
            numbers[row] = place * count / rows;
        }
        Ok(Folds { numbers, count })
    }

    /// Folds with equal shares of every label. Continuous labels get the same spread in each.
    pub fn stratified(labels: &[f64], count: usize, seed: Option<u64>) -> Result<Self> {
        let (mut order, mut numbers) =
            (in_order(labels.len(), count, seed, "rows")?, vec![0; labels.len()]);
        order.sort_by_key(|&row| sort_key(labels[row]));
        order.into_iter().enumerate().for_each(|(place, row)| numbers[row] = place % count);
        Ok(Folds { numbers, count })
    }

    /// Folds of about equal size that keep together the rows with the same id.
    pub fn grouped(
        ids: impl IntoIterator<Item = impl Hash + Eq>,
        count: usize,
        seed: Option<u64>,
    ) -> Result<Self> {
        let groups = Queries::new(ids);
        let mut order = in_order(groups.len(), count, seed, "groups")?;
        // Large groups go first, so that small ones can even out the sizes.
        order.sort_by_key(|&group| Reverse(groups.get(group).len().ilog2()));
        let (mut sizes, mut numbers) = (vec![0; count], vec![0; groups.rows.len()]);
        for rows in order.into_iter().map(|group| groups.get(group)) {
            let smallest = (0..count).min_by_key(|&fold| sizes[fold]).unwrap_or(0);
            sizes[smallest] += rows.len();
            rows.iter().for_each(|&row| numbers[row as usize] = smallest);
        }
        Ok(Folds { numbers, count })
    }

    /// The fold that tests on each row.
    pub fn numbers(&self) -> &[usize] {
        &self.numbers
    }

    /// Each fold's parts of `data`.
    pub fn of<'a>(&self, data: &Dataset<'a>) -> Result<Vec<Fold<'a>>> {
        let (rows, given) = (data.rows(), self.numbers.len());
        ensure!(given == rows, Data, "the folds divide {given} rows, but the data has {rows}");
        let fold = |number: usize| {
            let (test, training): (Vec<_>, Vec<_>) =
                (0..rows).partition(|&row| self.numbers[row] == number);
            Fold::new(data, &training, &test)
        };
        (0..self.count).map(fold).collect()
    }
}
