//! Tables that are not all in one memory: those read batch by batch, and those that workers share.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::blocks;
use super::column::{Category, Content};
use super::schema::label;
use super::table::{Source, Table};
use crate::error::{Error, Result, ensure};
use crate::peers::{ALONE, Cluster, Peers};

pub(super) type Batches<'a> =
    Box<dyn Fn(&mut (dyn FnMut(&Table) -> Result<()> + Send)) -> Result<()> + Send + Sync + 'a>;

pub(super) struct Share {
    peers: Peers,
    /// Each one's place among all workers' parts, and its rows here.
    parts: Vec<(usize, Range<usize>)>,
}

impl<'a> Table<'a> {
    /// A table that is never in memory whole, to fit on or evaluate. A fit reads it a few times and
    /// keeps only its bins; the model is that of the whole table, to the bit.
    ///
    /// `read` must hand over the same `rows` in the same order each time, and pass on any error that
    /// it is given back. Each batch has its own names, categories and marker for missing values.
    ///
    /// ```
    /// # use glasswood::*;
    /// let values = Vec::from_iter((0..1000).map(f64::from));
    /// let table = Table::from_batches(1000, |take| {
    ///     values.chunks(64).try_for_each(|batch| take(&Table::row_major(batch, 1)?))
    /// })?;
    /// let fit = |table| Trainer::new(Params::default()).fit(&Dataset::new(table, &values)?);
    /// let whole = Table::row_major(&values, 1)?;
    /// assert_eq!(fit(&table)?.model, fit(&whole)?.model);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_batches(
        rows: usize,
        read: impl Fn(&mut (dyn FnMut(&Table) -> Result<()> + Send)) -> Result<()> + Send + Sync + 'a,
    ) -> Result<Self> {
        let mut first = None;
        let result = read(&mut |batch| {
            first = Some((
                batch.columns(),
                batch.names.clone(),
                batch.missing,
                batch.sparse().is_some(),
            ));
            Err(Error::Interrupted)
        });
        let Some((columns, names, missing, is_sparse)) = first else {
            return result.and(Err(Error::Data("there are no batches".to_owned())));
        };
        let mut table = Table::new(Source::Batches(Box::new(read), is_sparse), rows, columns);
        (table.names, table.missing) = (names, missing);
        Ok(table)
    }

    /// Makes it one worker's share of a larger table. If every worker then builds the same
    /// [`Dataset`](crate::Dataset)s and runs the same [`Trainer`](crate::Trainer) in the same order,
    /// each gets the model of the larger table, to the bit.
    ///
    /// `parts` divides this table's rows into runs. Each is its place among the runs of all workers,
    /// and its number of rows. A share of an evaluation set may have none.
    pub fn shared(
        mut self,
        cluster: Arc<dyn Cluster>,
        parts: impl IntoIterator<Item = (usize, usize)>,
    ) -> Result<Self> {
        let mut end = 0usize;
        let run = |(place, rows): (usize, usize)| {
            let start = end;
            end = end.saturating_add(rows);
            (place, start..end)
        };
        let parts = Vec::from_iter(parts.into_iter().map(run));
        ensure!(
            end == self.rows(),
            Data,
            "the parts have {end} rows, but the table {}",
            self.rows()
        );
        ensure!(self.sparse().is_none(), Data, "workers share a sparse matrix only as batches");
        self.share = Some(Share { peers: Peers::new(cluster)?, parts });
        Ok(self)
    }

    pub(crate) fn is_batched(&self) -> bool {
        matches!(self.source, Source::Batches(..))
    }

    /// Whether it, or its first batch, is a sparse matrix.
    pub(crate) fn comes_sparse(&self) -> bool {
        matches!(self.source, Source::Sparse(_) | Source::Batches(_, true))
    }

    pub(crate) fn peers(&self) -> &Peers {
        self.share.as_ref().map_or(&ALONE, |share| &share.peers)
    }

    /// Each part's rows, with what `count` finds in the parts before it on any worker; and in all.
    pub(crate) fn count_parts(
        &self,
        count: impl Fn(Range<usize>) -> usize,
    ) -> (Vec<(Range<usize>, usize)>, usize) {
        let Some(Share { peers, parts }) = &self.share else {
            return (
                blocks(0..self.rows(), self.rows().max(1)).map(|rows| (rows, 0)).collect(),
                count(0..self.rows()),
            );
        };
        let own = parts.iter().map(|(place, rows)| [*place as u64, count(rows.clone()) as u64]);
        let mut all = peers.concat(own.collect());
        all.sort_unstable();
        let mut before = vec![0];
        before.extend(all.iter().scan(0, |total, part| {
            *total += part[1] as usize;
            Some(*total)
        }));
        let first = |place: usize| before[all.partition_point(|part| part[0] < place as u64)];
        (
            parts.iter().map(|(place, rows)| (rows.clone(), first(*place))).collect(),
            before[all.len()],
        )
    }

    /// Visits each batch with its first row, while `visit` says to go on. Any other table is one batch.
    pub(super) fn visit_batches(
        &self,
        mut visit: impl FnMut(usize, &Table) -> Result<bool> + Send,
    ) -> Result<()> {
        let Source::Batches(read, _) = &self.source else { return visit(0, self).map(drop) };
        let (rows, mut first, mut is_done) = (self.rows(), 0, false);
        let mut holds_text = HashMap::default();
        let changed = || {
            Error::Data(format!("the batches should have {rows} rows each time that they are read"))
        };
        let result = read(&mut |batch| {
            ensure!(!batch.is_batched(), Data, "a batch must be in memory");
            if batch.rows() > rows - first {
                return Err(changed());
            }
            let place = |error: Error| error.within(format_args!("the batch from row {first}"));
            check_types(batch, &mut holds_text).map_err(place)?;
            is_done = is_done || (batch.rows() > 0 && !visit(first, batch).map_err(place)?);
            first += batch.rows();
            if is_done { Err(Error::Interrupted) } else { Ok(()) }
        });
        match result {
            _ if is_done => Ok(()),
            Ok(()) if first < rows => Err(changed()),
            other => other,
        }
    }
}

/// A reader that guesses types batch by batch may find numbers in one and text in the next.
fn check_types(batch: &Table, holds_text: &mut HashMap<String, bool>) -> Result<()> {
    let describe = |is_text| if is_text { "text" } else { "numbers" };
    for column in 0..batch.columns() {
        let is_text = match batch.content(column) {
            Content::Levels(levels) => {
                levels.iter().flatten().any(|own| matches!(own, Category::Text(_)))
            }
            content => matches!(content, Content::Text(_)),
        };
        let name = label(batch.names(), column);
        if holds_text.get(&name) != Some(&is_text) && !batch.is_all_missing(column) {
            ensure!(
                holds_text.insert(name.clone(), is_text).is_none(),
                Data,
                "{name} holds {}, but {} in an earlier batch; give it one type in all, as with the reader's dtype",
                describe(is_text),
                describe(!is_text)
            );
        }
    }
    Ok(())
}
