//! New cuts for every round, at quantiles weighted by that round's hessians.
//!
//! Rows are ranked once. A round then sums its weights by rank, and merges neighbouring values into
//! groups of at most `1 / (GROUPS_PER_BIN · max_bin)` of the total, or of one value. The groups are
//! the sketch: it gives the weight below any value to within that share, and the cuts lie between them.

use rayon::prelude::*;

use super::bins::{Bins, bins_for_values, cut_between, cuts_by_weight};
use super::matrix::BinnedMatrix;
use super::sketch::choose_bins;
use crate::data::Features;
use crate::error::Result;
use crate::memory::zeros;
use crate::parallel::{Interrupt, PerThread, Runtime};
use crate::peers::ALONE;

const GROUPS_PER_BIN: usize = 4;

pub(crate) struct Proposer {
    /// A bin for every value.
    values: Vec<Bins>,
    pub has_missing: Vec<bool>,
    ranks: BinnedMatrix,
    max_bin: usize,
    interrupt: Interrupt,
}

impl Proposer {
    pub fn new(
        features: &Features,
        weights: Option<&[f64]>,
        max_bin: usize,
        runtime: &Runtime,
    ) -> Result<Self> {
        let (values, has_missing) = choose_bins(features, weights, None, &runtime.interrupt)?;
        let ranks = BinnedMatrix::new(features, &values, |_| true, runtime)?;
        Ok(Proposer { values, has_missing, ranks, max_bin, interrupt: runtime.interrupt.clone() })
    }

    fn most_bins(&self, feature: usize) -> usize {
        bins_for_values(self.max_bin, self.has_missing[feature])
    }

    /// Whether the weights matter: otherwise every value has its own bin in every round.
    pub fn has_choice(&self) -> bool {
        let is_crowded = |(feature, bins): (usize, &Bins)| {
            bins.starts().is_some() && bins.count() > self.most_bins(feature)
        };
        self.values.iter().enumerate().any(is_crowded)
    }

    /// Each feature's bins for rows of these weights.
    pub fn propose(&self, weights: &[f64]) -> Result<Vec<Bins>> {
        let weights = ALONE.on_grid(weights);
        let total: f64 = weights.iter().sum();
        let scratch = PerThread::<Vec<f64>>::new();
        let propose = |(feature, bins): (usize, &Bins)| {
            self.interrupt.check()?;
            let Bins::Values(values) = bins else { return Ok(bins.clone()) };
            let cut_before = |rank: usize| cut_between(values[rank - 1], values[rank]);
            if values.len() <= self.most_bins(feature) {
                return Ok(Bins::Cuts((1..values.len()).map(cut_before).collect()));
            }
            let mut by_rank = scratch.get();
            if by_rank.len() <= values.len() {
                *by_rank = zeros(values.len() + 1, 2)?;
            }
            let cells = &mut by_rank[..=values.len()];
            cells.fill(0.0);
            self.ranks.visit(feature, |at| cells[at.code as usize] += weights[at.row as usize]);
            if let Some(column) = self.ranks.sparse_column(feature) {
                cells[column.implied as usize] = total - cells.iter().sum::<f64>();
            }
            let limit = (total - cells[values.len()]) / (GROUPS_PER_BIN * self.max_bin) as f64;
            let groups = merge(&cells[..values.len()], limit);
            Ok(Bins::Cuts(cuts_by_weight(&groups, self.most_bins(feature), |at| {
                cut_before(groups[at].0)
            })))
        };
        self.values.par_iter().enumerate().map(propose).collect()
    }
}

/// Runs of one value or of at most `limit` in weight: the first rank of each, and its weight.
fn merge(weights: &[f64], limit: f64) -> Vec<(usize, f64)> {
    let (mut groups, mut first, mut filled) = (Vec::new(), 0, weights[0]);
    for (rank, &weight) in weights.iter().enumerate().skip(1) {
        if filled + weight > limit {
            groups.push((first, filled));
            (first, filled) = (rank, 0.0);
        }
        filled += weight;
    }
    groups.push((first, filled));
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Schema, Table};
    use crate::rng::Key;

    #[test]
    fn cuts_are_weighted_quantiles_within_the_stated_error() -> Result<()> {
        for (seed, max_bin) in [(0, 2), (1, 16), (2, 64), (3, 256)] {
            let values = Vec::from_iter((0..60_000).map(|row| Key::new(seed).at(row).uniform()));
            // Nearly all weight lies in a tenth of the range, as hessians do near a class boundary.
            let weights =
                Vec::from_iter(values.iter().map(|x| (-1e3 * (x - 0.7f64).powi(2)).exp()));
            let (table, runtime) = (Table::row_major(&values, 1)?, Runtime::default());
            let schema = Schema::infer(&table, None)?;
            let proposer =
                Proposer::new(&Features::new(&table, &schema)?, None, max_bin, &runtime)?;
            let bins = proposer.propose(&weights)?.remove(0);
            assert_eq!(bins.count(), max_bin);
            let (total, mut shares) = (weights.iter().sum::<f64>(), vec![0.0; max_bin]);
            for (value, weight) in values.iter().zip(&weights) {
                shares[bins.code(*value) as usize] += weight / total;
            }
            let error = 1.0 / (GROUPS_PER_BIN * max_bin) as f64;
            for share in shares {
                assert!((share - 1.0 / max_bin as f64).abs() <= error, "{share} of {max_bin} bins");
            }
        }
        Ok(())
    }
}
