//! The rows of each query of a ranking.

use std::hash::Hash;

use foldhash::HashMap;
use rayon::prelude::*;

/// Queries in the order of their first rows, each with its rows in ascending order.
pub(crate) struct Queries {
    pub rows: Vec<u32>,
    starts: Vec<usize>,
}

impl Queries {
    /// From each row's query. A query's rows need not be adjacent.
    pub fn new(ids: impl IntoIterator<Item = impl Hash + Eq>) -> Self {
        let (mut known, mut starts) = (HashMap::default(), vec![0]);
        let number = |id| {
            let count = known.len();
            let number = *known.entry(id).or_insert(count);
            starts.resize(known.len() + 1, 0);
            starts[number + 1] += 1;
            number
        };
        let numbers: Vec<usize> = ids.into_iter().map(number).collect();
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut rows: Vec<u32> = (0..numbers.len() as u32).collect();
        rows.sort_by_key(|&row| numbers[row as usize]);
        Queries { rows, starts }
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn get(&self, query: usize) -> &[u32] {
        &self.rows[self.starts[query]..self.starts[query + 1]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.len()).map(|query| self.get(query))
    }

    pub fn par_iter(&self) -> impl IndexedParallelIterator<Item = &[u32]> {
        (0..self.len()).into_par_iter().map(|query| self.get(query))
    }
}
