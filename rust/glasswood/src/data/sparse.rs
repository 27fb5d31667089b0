//! Compressed sparse matrices, readable by row and by column.

use std::borrow::Cow;
use std::ops::{AddAssign, Range};
use std::sync::OnceLock;

use bytemuck::Pod;

use super::column::Number;
use crate::error::{Error, Result, ensure};
use crate::memory::prefer_huge_pages;

const MIN_ENTRIES_PER_THREAD: usize = 1 << 19;

/// A whole number that places the entries of a sparse matrix.
pub trait Index: Pod + TryInto<usize> {}
impl<T: Pod + TryInto<usize>> Index for T {}

enum Values<'a> {
    Single(Cow<'a, [f32]>),
    Double(Cow<'a, [f64]>),
}

/// The entries of each row, or of each column, at ascending and distinct places.
pub(super) struct Lines<'a> {
    starts: Vec<usize>,
    places: Cow<'a, [u32]>,
    values: Values<'a>,
}

impl Lines<'_> {
    pub fn span(&self, line: usize) -> Range<usize> {
        self.starts[line]..self.starts[line + 1]
    }

    pub fn places(&self, line: usize) -> &[u32] {
        &self.places[self.span(line)]
    }

    #[inline(always)]
    pub fn value(&self, entry: usize) -> f64 {
        match &self.values {
            Values::Single(values) => values[entry].into(),
            Values::Double(values) => values[entry],
        }
    }

    /// Fills `out` with a line's values from place `start` on.
    pub fn read(&self, line: usize, start: usize, absent: f64, out: &mut [f64]) {
        out.fill(absent);
        let places = self.places(line);
        let skipped = places.partition_point(|&place| (place as usize) < start);
        for (entry, &place) in self.span(line).zip(places).skip(skipped) {
            let Some(slot) = out.get_mut(place as usize - start) else { break };
            *slot = self.value(entry);
        }
    }

    fn transposed(&self, length: usize) -> Lines<'static> {
        let mut starts = vec![0; length + 1];
        self.places.iter().for_each(|&place| starts[place as usize + 1] += 1);
        (0..length).for_each(|at| starts[at + 1] += starts[at]);
        let mut places = vec![0; self.places.len()];
        let values = match &self.values {
            Values::Single(values) => {
                Values::Single(self.deal(values, &starts, &mut places).into())
            }
            Values::Double(values) => {
                Values::Double(self.deal(values, &starts, &mut places).into())
            }
        };
        Lines { starts, places: places.into(), values }
    }

    /// Copies each entry to its new line. Each thread fills a range of those.
    fn deal<T: Pod + Send + Sync>(
        &self,
        values: &[T],
        starts: &[usize],
        places: &mut [u32],
    ) -> Vec<T> {
        let mut dealt = vec![T::zeroed(); places.len()];
        prefer_huge_pages(&mut dealt);
        prefer_huge_pages(places);
        let fill = |wanted: Range<usize>, places: &mut [u32], dealt: &mut [T]| {
            let mut next = Vec::from_iter(
                starts[wanted.clone()].iter().map(|start| start - starts[wanted.start]),
            );
            for line in 0..self.starts.len() - 1 {
                let entries = self.places(line).iter().zip(&values[self.span(line)]);
                for (&place, &value) in entries
                    .skip(self.places(line).partition_point(|&at| (at as usize) < wanted.start))
                {
                    let Some(entry) = next.get_mut(place as usize - wanted.start) else { break };
                    (places[*entry], dealt[*entry]) = (line as u32, value);
                    *entry += 1;
                }
            }
        };
        // The pool's other threads are waiting for the result, so they cannot be given the work.
        let threads = rayon::current_thread_index().map_or(1, |_| rayon::current_num_threads());
        let (parts, total) =
            (threads.min(places.len() / MIN_ENTRIES_PER_THREAD).max(1), places.len());
        let (mut first, mut places, mut rest) = (0, places, &mut dealt[..]);
        std::thread::scope(|scope| {
            for part in 1..parts {
                let end = starts.partition_point(|&start| start < total / parts * part);
                let count = starts[end] - starts[first];
                let (own_places, own);
                ((own_places, places), (own, rest)) = (
                    std::mem::take(&mut places).split_at_mut(count),
                    std::mem::take(&mut rest).split_at_mut(count),
                );
                scope.spawn(move || fill(first..end, own_places, own));
                first = end;
            }
            fill(first..starts.len() - 1, places, rest);
        });
        dealt
    }

    /// Orders each line, and adds up entries at one place in their own precision, as SciPy does.
    fn tidy<T: Copy + AddAssign>(&self, values: &[T]) -> (Vec<usize>, Vec<u32>, Vec<T>) {
        let (mut starts, mut places, mut sums) = (vec![0], Vec::new(), Vec::<T>::new());
        let mut entries = Vec::new();
        for line in 0..self.starts.len() - 1 {
            entries.clear();
            entries.extend(self.places(line).iter().zip(&values[self.span(line)]));
            entries.sort_by_key(|entry| entry.0);
            for repeats in entries.chunk_by(|a, b| a.0 == b.0) {
                let mut sum = *repeats[0].1;
                repeats[1..].iter().for_each(|entry| sum += *entry.1);
                places.push(*repeats[0].0);
                sums.push(sum);
            }
            starts.push(places.len());
        }
        (starts, places, sums)
    }

    fn into_tidy(self) -> Self {
        let ascends = |line| {
            let places = self.places(line);
            places.iter().zip(places.iter().skip(1)).fold(true, |all, (a, b)| all & (a < b))
        };
        if (0..self.starts.len() - 1).all(ascends) {
            return self;
        }
        match &self.values {
            Values::Single(values) => {
                let (starts, places, sums) = self.tidy(values);
                Lines { starts, places: places.into(), values: Values::Single(sums.into()) }
            }
            Values::Double(values) => {
                let (starts, places, sums) = self.tidy(values);
                Lines { starts, places: places.into(), values: Values::Double(sums.into()) }
            }
        }
    }
}

/// A matrix as it was given, and turned the other way on first use.
pub(super) struct Sparse<'a> {
    given: Lines<'a>,
    is_by_row: bool,
    /// The places in a given line.
    length: usize,
    turned: OnceLock<Lines<'static>>,
}

impl<'a> Sparse<'a> {
    /// So many lines of such a length, each of which is a row or else a column.
    pub fn new<I: Index, T: Number + Pod>(
        ([lines, length], is_by_row): ([usize; 2], bool),
        starts: &[I],
        places: &'a [I],
        values: &'a [T],
    ) -> Result<Self> {
        let damaged = |why: &str| Error::Data(format!("the sparse matrix is damaged: {why}"));
        let widen = |index: &I| (*index).try_into().unwrap_or(usize::MAX);
        let starts: Vec<usize> = starts.iter().map(widen).collect();
        if starts.len() != lines + 1 || starts[0] != 0 || !starts.is_sorted() {
            return Err(damaged("its pointers must ascend from 0, one more than it has lines"));
        }
        let (Some(places), Some(values)) =
            (places.get(..starts[lines]), values.get(..starts[lines]))
        else {
            return Err(damaged("its pointers reach past its entries"));
        };
        ensure!(
            places.iter().fold(true, |all, place| all & (widen(place) < length)),
            Data,
            "the sparse matrix is damaged: an index is negative or not below {length}"
        );
        let places = match size_of::<I>() {
            4 => Cow::Borrowed(bytemuck::cast_slice(places)),
            _ => places.iter().map(|place| widen(place) as u32).collect(),
        };
        let values = if T::IS_SINGLE {
            Values::Single(Cow::Borrowed(bytemuck::cast_slice(values)))
        } else if std::any::TypeId::of::<T>() == std::any::TypeId::of::<f64>() {
            Values::Double(Cow::Borrowed(bytemuck::cast_slice(values)))
        } else {
            Values::Double(values.iter().map(|value| value.to_f64()).collect())
        };
        let given = Lines { starts, places, values }.into_tidy();
        Ok(Sparse { given, is_by_row, length, turned: OnceLock::new() })
    }

    pub fn len(&self) -> usize {
        self.given.places.len()
    }

    pub fn is_single(&self) -> bool {
        matches!(self.given.values, Values::Single(_))
    }

    pub fn rows(&self) -> &Lines<'a> {
        if self.is_by_row { &self.given } else { self.turned() }
    }

    pub fn columns(&self) -> &Lines<'a> {
        if self.is_by_row { self.turned() } else { &self.given }
    }

    fn turned(&self) -> &Lines<'a> {
        self.turned.get_or_init(|| self.given.transposed(self.length))
    }
}
