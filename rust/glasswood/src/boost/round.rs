//! One boosting round: derivatives, a tree for each output, and the new margins.

use std::sync::Mutex;

use fearless_simd::Simd;
use rayon::prelude::*;

use super::params::Params;
use crate::binning::BinnedMatrix;
use crate::error::{Result, ensure};
use crate::gradients::{Gradients, Packed, Scale};
use crate::grow::{Grower, GrownTree};
use crate::memory::zeros;
use crate::objective::{Margins, log_normalisers};
use crate::parallel::{Runtime, lock};
use crate::rng::Key;
use crate::rows::{Run, judge_each};
use crate::sampling::RowSample;
use crate::simd::vectorized;
use crate::sum::{Pair, order_free_sum};

/// Past this, the squares in a gain could overflow.
const MAX_GRADIENT: f64 = 1e110;

/// The memory that one tree needs while it grows.
struct Workspace {
    packed: Vec<Packed>,
    room: Vec<u16>,
}

/// The training rows, and what stays the same from round to round.
pub(super) struct Rounds<'a> {
    params: &'a Params,
    matrix: &'a BinnedMatrix,
    grower: Grower<'a>,
    labels: &'a [f64],
    weights: Option<&'a [f64]>,
    total_weight: f64,
    has_zero_weights: bool,
    runtime: &'a Runtime,
    idle_workspaces: Mutex<Vec<Workspace>>,
}

impl<'a> Rounds<'a> {
    pub fn new(
        params: &'a Params,
        matrix: &'a BinnedMatrix,
        grower: Grower<'a>,
        labels: &'a [f64],
        weights: Option<&'a [f64]>,
        runtime: &'a Runtime,
    ) -> Self {
        Rounds {
            params,
            matrix,
            grower,
            labels,
            weights,
            total_weight: weights.map_or(labels.len() as f64, order_free_sum),
            has_zero_weights: weights.is_some_and(|weights| weights.contains(&0.0)),
            runtime,
            idle_workspaces: Mutex::default(),
        }
    }

    /// Grows the round's trees and adds them to `sums`, which hold the margins without their
    /// intercepts, output after output.
    pub fn run(
        &self,
        round: usize,
        intercepts: &[f64],
        sums: &mut [f64],
    ) -> Result<Vec<GrownTree>> {
        let normalisers = self.normalisers(intercepts, sums);
        let key = Key::new(self.params.seed as u64).at(round as u64);
        let fit_output = |(output, sums): (usize, &mut [f64])| {
            let at = Margins {
                output,
                intercept: intercepts[output],
                sums: &[],
                labels: self.labels,
                normalisers: &normalisers,
            };
            self.fit_tree(at, sums, key.at(output as u64))
        };
        let trees: Vec<_> =
            sums.par_chunks_mut(self.labels.len()).enumerate().map(fit_output).collect();
        self.runtime.interrupt.check()?;
        trees.into_iter().collect()
    }

    fn normalisers(&self, intercepts: &[f64], sums: &[f64]) -> Vec<f64> {
        const BLOCK: usize = 1024;
        if !self.params.objective.is_multiclass() {
            return Vec::new();
        }
        let sums: Vec<&[f64]> = sums.chunks(self.labels.len()).collect();
        let mut normalisers = vec![0.0; self.labels.len()];
        normalisers.par_chunks_mut(BLOCK).enumerate().for_each(|(block, out)| {
            if !self.runtime.interrupt.is_raised() {
                vectorized!(self.runtime.simd, simd => log_normalisers(simd, &sums, intercepts, block * BLOCK, out));
            }
        });
        normalisers
    }

    fn fit_tree(&self, at: Margins, sums: &mut [f64], key: Key) -> Result<GrownTree> {
        self.runtime.interrupt.check()?;
        let (matrix, simd, rows) = (self.matrix, self.runtime.simd, self.labels.len());
        let at = Margins { sums, ..at };
        let scale = Scale::new(self.bounds(at)?, self.total_weight);
        let sample = RowSample::new(key.at(0), self.params.subsample);
        let idle = lock(&self.idle_workspaces).pop();
        let mut workspace = match idle {
            Some(workspace) => workspace,
            None => Workspace { packed: zeros(rows, 1)?, room: zeros(rows, 2)? },
        };

        let Workspace { packed, room } = &mut workspace;
        let shards =
            (packed.par_chunks_mut(matrix.shard_rows), room.par_chunks_mut(2 * matrix.shard_rows));
        let prepare = |(shard, (packed, room)): (usize, (&mut [Packed], _))| {
            let rows = matrix.rows_of(shard);
            let weights = self.weights.map(|weights| &weights[rows.clone()]);
            vectorized!(simd, simd => {
                self.params.objective.derivatives(simd, at.slice(rows.clone()), scale.gradient_unit, packed);
                let (used, unused) = self.choose_rows(simd, Run::whole(shard, room), rows.start, sample);
                (Gradients { packed, weights, scale }.total(simd, used.ids), used, unused)
            })
        };
        let prepared: Vec<_> = shards.into_par_iter().enumerate().map(prepare).collect();
        let (total, runs, unused): (Vec<_>, Vec<_>, Vec<_>) = prepared.into_iter().collect();
        let total = total.into_iter().fold(Pair::default(), |a, b| a + b);

        let gradients = Gradients { packed, weights: self.weights, scale };
        let (tree, mut arrivals) = self.grower.grow(gradients, runs, total, key.at(1));
        self.runtime.interrupt.check()?;
        unused.into_iter().flatten().for_each(|run| arrivals[run.shard].push((0, run)));
        (arrivals, sums.par_chunks_mut(matrix.shard_rows))
            .into_par_iter()
            .for_each(|(arrivals, sums)| tree.add_to(matrix, arrivals, sums, simd));
        lock(&self.idle_workspaces).push(workspace);
        Ok(tree)
    }

    /// The rows that the tree is fitted on, and the others if there are any.
    #[inline(always)]
    fn choose_rows<'r, S: Simd>(
        &self,
        simd: S,
        all: Run<'r>,
        first_row: usize,
        sample: Option<RowSample>,
    ) -> (Run<'r>, Option<Run<'r>>) {
        let weights = self.weights.filter(|_| self.has_zero_weights);
        if sample.is_none() && weights.is_none() {
            return (all, None);
        }
        let is_unused = |id: usize| {
            sample.is_some_and(|sample| !sample.keeps(first_row + id))
                | weights.is_some_and(|weights| weights[first_row + id] == 0.0)
        };
        let [used, unused] = all.partition(simd, |ids| judge_each(ids, is_unused));
        (used, Some(unused))
    }

    fn bounds(&self, at: Margins) -> Result<Pair> {
        let objective = self.params.objective;
        let bounds = objective.fixed_bounds().unwrap_or_else(|| {
            let in_shard = (0..self.matrix.shards()).into_par_iter().map(|shard| {
                let rows = self.matrix.rows_of(shard);
                let (at, weights) = (at.slice(rows.clone()), self.weights.map(|all| &all[rows]));
                vectorized!(self.runtime.simd, _ => objective.bounds(at, weights))
            });
            in_shard.reduce(Pair::default, |a, b| Pair {
                gradient: a.gradient.max(b.gradient),
                hessian: a.hessian.max(b.hessian),
            })
        });
        ensure!(bounds.gradient < MAX_GRADIENT, Parameter, "the fit diverged; lower learning_rate");
        Ok(bounds)
    }
}
