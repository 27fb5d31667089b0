//! Quantiles and typical sizes of labels, over all workers.

use crate::math::{from_sort_key, sort_key};
use crate::peers::Peers;

impl Peers {
    /// The least of all workers' values with at least this share of the weight at or below it; 0 if
    /// there is none.
    pub(crate) fn quantile(&self, values: &[f64], weights: Option<&[f64]>, share: f64) -> f64 {
        let weights = weights.map(|all| self.on_grid(all));
        let weight = |row: usize| weights.as_ref().map_or(1.0, |all| all[row]);
        let rows = values.iter().enumerate().map(|(row, value)| (sort_key(*value), weight(row)));
        let mut rows = Vec::from_iter(rows.filter(|row| row.1 > 0.0));
        // Its key is found byte by byte, from the weight that each next byte has.
        let (mut key, mut wanted, mut below) = (0, None, 0.0);
        for shift in (0..u64::BITS).step_by(8).rev() {
            let mut totals = vec![0.0; 256];
            rows.iter().for_each(|row| totals[usize::from((row.0 >> shift) as u8)] += row.1);
            let totals = self.add_each(totals);
            let Some(last) = totals.iter().rposition(|total| *total > 0.0) else { return 0.0 };
            let wanted = *wanted.get_or_insert_with(|| share * totals.iter().sum::<f64>());
            let mut byte = 0;
            while byte < last && (totals[byte] == 0.0 || below + totals[byte] < wanted) {
                (below, byte) = (below + totals[byte], byte + 1);
            }
            key |= (byte as u64) << shift;
            rows.retain(|row| row.0 >> shift == key >> shift);
        }
        from_sort_key(key)
    }

    /// (mean √size)², after cutting sizes far beyond nearly all others down: a few wild labels would
    /// otherwise set it, and make a robust loss quadratic for the rest.
    pub(crate) fn typical_size(&self, mut sizes: Vec<f64>, weights: Option<&[f64]>) -> f64 {
        let counts =
            |(row, size): &(usize, &f64)| **size > 0.0 && weights.is_none_or(|all| all[*row] > 0.0);
        let positive =
            Vec::from_iter(sizes.iter().enumerate().filter(counts).map(|(_, size)| *size));
        let limit = 32.0 * self.quantile(&positive, None, 0.95);
        sizes.iter_mut().for_each(|size| *size = size.min(limit).sqrt());
        self.mean(&sizes, weights).powi(2)
    }
}
