//! A schema, read off training data.

use std::hash::Hash;

use foldhash::HashSet;
use rayon::prelude::*;

use super::column::{Category, Content};
use super::features::find_columns;
use super::schema::{Convention, FeatureKind, Schema, label};
use super::strings::Key;
use super::table::{Counted, Table};
use crate::error::{Error, Result, ensure};

/// Of one feature. A model holds them all, in memory and in its file.
const MAX_CATEGORIES: usize = 10_000_000;

impl Schema {
    /// Rows of weight zero contribute no categories.
    pub(crate) fn infer(table: &Table, weights: Option<&[f64]>) -> Result<Schema> {
        Self::infer_with(table, weights, |_| false)
    }

    /// The same, with more columns of numbers declared to hold categories.
    pub(crate) fn infer_with(
        table: &Table,
        weights: Option<&[f64]>,
        is_coded: impl Fn(usize) -> bool + Sync,
    ) -> Result<Schema> {
        let own = (table.names().map(<[String]>::to_vec), table.columns());
        let (names, columns) = table.peers().join(own, |_, _| ())?;
        let blank = Schema::new(names, vec![FeatureKind::Empty; columns], Convention::Glasswood);
        let is_coded = |at| is_coded(at) || table.is_declared_categorical(at);
        let schema =
            Schema { missing: table.missing(), ..blank }.widened_with(table, weights, is_coded)?;
        for (feature, kind) in schema.kinds.iter().enumerate() {
            let FeatureKind::Coded(all) = kind else { continue };
            let is_huge = |code: &Category| matches!(code, Category::Integer(code) if code.unsigned_abs() >= 1 << 53);
            ensure!(
                !all.iter().any(is_huge),
                Data,
                "{} has codes past 2⁵³, which floats cannot tell apart; make it a string or \
                 category column",
                schema.label(feature)
            );
        }
        Ok(schema)
    }

    /// The same schema with the categories that are new in a table, and types for the features that
    /// had no values before.
    pub(crate) fn widened(&self, table: &Table, weights: Option<&[f64]>) -> Result<Schema> {
        self.clone().widened_with(table, weights, |_| false)
    }

    fn widened_with(
        mut self,
        table: &Table,
        weights: Option<&[f64]>,
        is_coded: impl Fn(usize) -> bool + Sync,
    ) -> Result<Schema> {
        // A change of type is left to be the error that it is at prediction.
        let is_open =
            |kind: &FeatureKind| *kind == FeatureKind::Empty || kind.categories().is_some();
        table.visit_batches(|first, batch| {
            let counts =
                Counted::new(batch.rows(), weights.map(|all| &all[first..][..batch.rows()]));
            let columns = find_columns(batch, &self)?;
            let features = self.kinds.par_iter_mut().zip(columns).enumerate();
            features.filter(|(_, (kind, _))| is_open(kind)).try_for_each(
                |(feature, (kind, column))| {
                    let is_coded = is_coded(feature)
                        || matches!(kind, FeatureKind::Coded(_))
                        || batch.is_declared_categorical(column);
                    infer_kind(batch, column, is_coded, counts).map(|found| _ = kind.absorb(found))
                },
            )?;
            self.check_counts().map(|()| self.kinds.iter().any(is_open))
        })?;
        let absorb_all = |own: &mut Vec<FeatureKind>, others: Vec<_>| {
            own.iter_mut().zip(others).for_each(|(own, other)| _ = own.absorb(other))
        };
        self.kinds = table.peers().join(self.kinds, absorb_all)?;
        self.check_counts().map(|()| self)
    }

    fn check_counts(&self) -> Result<()> {
        let is_over =
            |kind: &FeatureKind| kind.categories().is_some_and(|all| all.len() > MAX_CATEGORIES);
        self.kinds
            .iter()
            .position(is_over)
            .map_or(Ok(()), |feature| Err(too_many(self.label(feature))))
    }
}

impl FeatureKind {
    /// Takes on another's categories, or its type if this has none. Says whether the two go together.
    pub(crate) fn absorb(&mut self, other: FeatureKind) -> bool {
        use FeatureKind::*;
        let is_text = |all: &[Category]| matches!(all.last(), Some(Category::Text(_)));
        match (self, other) {
            (own @ Empty, other) => *own = other,
            (Categorical(known) | Coded(known), Categorical(mut new) | Coded(mut new))
                if is_text(known) == is_text(&new) =>
            {
                new.retain(|category| known.binary_search(category).is_err());
                if !new.is_empty() {
                    // This sort merges two ascending runs in linear time.
                    known.append(&mut new);
                    known.sort();
                }
            }
            (own, other) => return other == Empty || *own == other,
        }
        true
    }
}

fn too_many(column: String) -> Error {
    Error::TooLarge(format!(
        "{column} has over {MAX_CATEGORIES} categories, the most that are supported; drop it or group them"
    ))
}

fn infer_kind(
    table: &Table,
    column: usize,
    is_coded: bool,
    counts: Counted,
) -> Result<FeatureKind> {
    let too_many = || too_many(label(table.names(), column));
    let kind = match table.content(column) {
        Content::Levels(levels) => {
            let mut used = vec![false; levels.len()];
            table.any(column, counts, |at| {
                let slot = used.get_mut(if at >= 0.0 { at as usize } else { usize::MAX });
                slot.into_iter().for_each(|is_used| *is_used = true);
                false
            });
            let seen = levels.iter().zip(used).filter(|(_, is_used)| *is_used);
            let seen =
                distinct(seen.filter_map(|(level, _)| level.as_ref())).ok_or_else(too_many)?;
            FeatureKind::Categorical(sorted(seen.into_iter().cloned()))
        }
        Content::Text(text) => {
            let keys = text.keys().enumerate().filter(|(row, _)| counts.has(*row));
            let seen = distinct(keys.filter_map(|(_, key)| key)).ok_or_else(too_many)?;
            FeatureKind::Categorical(sorted(seen.into_iter().map(Key::to_category)))
        }
        Content::Ordered(quantity) if is_coded => {
            let mut seen = HashSet::default();
            let is_over = |value: f64| {
                !value.is_nan() && seen.insert(value.to_bits()) && seen.len() > MAX_CATEGORIES
            };
            if table.any(column, counts, is_over) {
                return Err(too_many());
            }
            let values = seen.into_iter().map(f64::from_bits);
            FeatureKind::Coded(sorted(values.filter_map(|value| quantity.category(value))))
        }
        Content::Ordered(quantity) => {
            let has_values = table.any(column, counts, |value| !value.is_nan());
            if has_values { FeatureKind::Ordered(*quantity) } else { FeatureKind::Empty }
        }
    };
    Ok(if kind.categories().is_some_and(<[Category]>::is_empty) {
        FeatureKind::Empty
    } else {
        kind
    })
}

/// `None` as soon as there are too many.
fn distinct<T: Hash + Eq>(mut values: impl Iterator<Item = T>) -> Option<HashSet<T>> {
    let mut seen = HashSet::default();
    values.all(|value| !seen.insert(value) || seen.len() <= MAX_CATEGORIES).then_some(seen)
}

fn sorted(categories: impl Iterator<Item = Category>) -> Vec<Category> {
    let mut categories: Vec<Category> = categories.collect();
    categories.par_sort_unstable();
    categories.dedup();
    categories
}
