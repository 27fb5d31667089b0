//! Categories put in an order by a statistic, so that a threshold divides them into two sets.
//!
//! A split search over thousands of categories finds a set that fits the noise. Here each training
//! row is placed by the *other* rows of its category, as a new row would be (Micci-Barreca, 2001;
//! Prokhorenkova and others, 2018). The model keeps only the sets that the thresholds stand for.

use rayon::prelude::*;

use super::bins::{Bins, quantile_cuts};
use super::cuts::Cuts;
use crate::data::{Features, READ_ROWS, RowKeys};
use crate::error::Result;
use crate::parallel::Interrupt;
use crate::peers::ALONE;
use crate::rng::Key;
use crate::sum::Pair;

const FOLDS: usize = 5;
/// With few bins, a category's place differs little from fold to fold, and splits share few sets.
const MAX_BINS: usize = 31;
/// The rows without an effect that every category is taken to have besides its own.
const PRIOR_ROWS: f64 = 2.0;

/// A feature's categories in ordered bins.
#[derive(Debug)]
pub(crate) struct Ranking {
    pub feature: usize,
    /// The output whose effects order them; `None` if their frequencies do.
    pub output: Option<usize>,
    /// The bin of each category.
    pub places: Vec<u8>,
    pub count: usize,
}

/// A column that stands for a categorical feature: its bins, and the training rows' codes.
pub(crate) type Encoded = (Bins, Vec<u8>);

/// A feature's category in each row.
struct Categories {
    feature: usize,
    codes: Vec<u32>,
    /// Their number, which stands for a missing value.
    count: usize,
}

/// Makes those columns.
pub(crate) struct Encoder<'a> {
    columns: Vec<Categories>,
    keys: &'a RowKeys,
    /// The rows that have weight, by fold.
    folds: [Vec<u32>; FOLDS],
    weights: Option<Vec<f64>>,
    interrupt: &'a Interrupt,
}

impl<'a> Encoder<'a> {
    pub fn new(
        (features, encoded): (&Features, &[usize]),
        weights: Option<&[f64]>,
        (keys, seed): (&'a RowKeys, Key),
        interrupt: &'a Interrupt,
    ) -> Result<Self> {
        let mut folds: [Vec<u32>; FOLDS] = Default::default();
        for (row, &key) in keys.keys.iter().enumerate() {
            if weights.is_none_or(|weights| weights[row] > 0.0) {
                folds[(seed.at(key).uniform() * FOLDS as f64) as usize].push(row as u32);
            }
        }
        let (columns, weights) = (read(features, encoded)?, weights.map(|all| ALONE.on_grid(all)));
        Ok(Encoder { columns, keys, folds, weights, interrupt })
    }

    /// The features by the leaf weight that each category would have, given the rows' derivatives.
    pub fn effects(&self, output: usize, rows: &[Pair]) -> Result<Vec<Encoded>> {
        let hessian: f64 = rows.iter().map(|row| row.hessian).sum();
        let prior = PRIOR_ROWS * hessian / self.keys.distinct as f64;
        let effect = |sums: Pair| -sums.gradient / (sums.hessian + prior);
        let encode =
            |column| self.encode((column, Some(output)), &self.folds, |row| rows[row], effect);
        self.columns.par_iter().map(encode).collect()
    }

    /// The features by the weight of each category. No label leaks through that, so only a row and
    /// its copies are left out.
    pub fn frequencies(&self) -> Result<Vec<Encoded>> {
        let mut rows = self.folds.concat();
        rows.par_sort_unstable_by_key(|&row| self.keys.keys[row as usize]);
        let is_copy = |a: &u32, b: &u32| self.keys.keys[*a as usize] == self.keys.keys[*b as usize];
        let weight = |row: usize| Pair {
            gradient: 0.0,
            hessian: self.weights.as_ref().map_or(1.0, |weights| weights[row]),
        };
        let encode = |column| {
            self.encode((column, None), rows.chunk_by(is_copy), weight, |sums| sums.hessian)
        };
        self.columns.par_iter().map(encode).collect()
    }

    /// Places each of the `groups` of rows by the `statistic` of the sums over all other groups.
    fn encode(
        &self,
        (column, output): (&Categories, Option<usize>),
        groups: impl IntoIterator<Item = impl AsRef<[u32]>> + Clone,
        sums_of: impl Fn(usize) -> Pair,
        statistic: impl Fn(Pair) -> f64,
    ) -> Result<Encoded> {
        self.interrupt.check()?;
        let &Categories { feature, codes: ref categories, count } = column;
        // Rounding would leave a little weight where no row is left, so rows are counted too.
        let mut totals = vec![(Pair::default(), 0u32); count + 1];
        for group in groups.clone() {
            for row in group.as_ref().iter().map(|&row| row as usize) {
                let (sums, rows) = &mut totals[categories[row] as usize];
                (*sums, *rows) = (*sums + sums_of(row), *rows + 1);
            }
        }
        let all = totals[..count].iter().map(|(sums, _)| (statistic(*sums), sums.hessian));
        let cuts = cuts_among(all.collect());
        let (missing, place) = (cuts.len() as u8 + 1, |sums| cuts.rank(statistic(sums)) as u8);
        let places = Vec::from_iter(totals[..count].iter().map(|(sums, _)| place(*sums)));
        let as_when_scored = |&category: &u32| *places.get(category as usize).unwrap_or(&missing);
        let mut codes = Vec::from_iter(categories.iter().map(as_when_scored));
        let mut others = totals.clone();
        for group in groups {
            let rows =
                group.as_ref().iter().map(|&row| (row as usize, categories[row as usize] as usize));
            let rows = rows.filter(|(_, category)| *category < count);
            for (row, category) in rows.clone() {
                others[category] = (others[category].0 - sums_of(row), others[category].1 - 1);
            }
            for (row, category) in rows.clone() {
                // Such a row teaches the model what to do with a category that it has not seen.
                let (sums, rows) = others[category];
                codes[row] = if rows == 0 { missing } else { place(sums) };
            }
            rows.for_each(|(_, category)| others[category] = totals[category]);
        }
        let ranking = Ranking { feature, output, places, count: missing.into() };
        Ok((Bins::Ranked(ranking.into()), codes))
    }
}

fn read(features: &Features, encoded: &[usize]) -> Result<Vec<Categories>> {
    let blank = |&feature: &usize| {
        let count = features.schema().kinds()[feature].category_count().unwrap_or(0);
        Categories { feature, codes: vec![0; features.rows()], count }
    };
    let mut columns = Vec::from_iter(encoded.iter().map(blank));
    features.each_batch(|first, batch| {
        columns.par_iter_mut().for_each(|Categories { feature, codes, count }| {
            let (codes, mut values) = (&mut codes[first..][..batch.rows()], [0.0; READ_ROWS]);
            for (start, codes) in (0..).step_by(READ_ROWS).zip(codes.chunks_mut(READ_ROWS)) {
                batch.read(*feature, start, &mut values[..codes.len()]);
                codes
                    .iter_mut()
                    .zip(values)
                    .for_each(|(code, at)| *code = at.min(*count as f64) as u32);
            }
        });
        Ok(())
    })?;
    Ok(columns)
}

/// Quantiles of weighted values, in any order.
fn cuts_among(mut values: Vec<(f64, f64)>) -> Cuts {
    values.sort_by(|a, b| a.0.total_cmp(&b.0));
    let distinct = values.chunk_by(|a, b| a.0 == b.0);
    let distinct = distinct.map(|run| (run[0].0, run.iter().map(|value| value.1).sum()));
    Cuts::new(quantile_cuts(&Vec::from_iter(distinct), MAX_BINS))
}
