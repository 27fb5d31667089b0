//! One boosting round: derivatives, the trees of each output, and the new margins.

use fearless_simd::Simd;
use rayon::prelude::*;

use super::Params;
use super::margins::write_margins;
use super::training_rows::{TrainingRows, Workspace};
use crate::error::{Result, ensure};
use crate::forest::Forest;
use crate::gradients::{self, Gradients, Packed, Scale};
use crate::grow::{Constraints, Grower, GrownTree, Settings};
use crate::math;
use crate::memory::zeros;
use crate::objective::{Derivatives, Margins, custom_derivatives, log_normalisers};
use crate::parallel::lock;
use crate::rng::Key;
use crate::rows::{Run, judge_each};
use crate::sampling::{RowNumbers, RowSample, SamplingMethod, sample_by_gradient};
use crate::simd::vectorized;
use crate::sum::Pair;
use crate::transform::Transform;

/// Past this, the squares in a gain could overflow.
const MAX_DERIVATIVE: f64 = 1e110;
const ROWS_PER_TASK: usize = 1 << 14;

/// What grows a round's trees.
#[derive(Clone, Copy)]
pub(super) struct Growing<'a> {
    pub grower: &'a Grower,
    pub settings: &'a Settings,
    pub constraints: &'a Constraints,
}

/// A round before its trees.
pub(super) struct Round<'a> {
    rows: &'a TrainingRows<'a>,
    params: &'a Params,
    key: Key,
    intercepts: Vec<f64>,
    normalisers: Vec<f64>,
    /// Output after output, if the derivatives do not follow row by row.
    given: Vec<Pair>,
}

impl<'a> Round<'a> {
    /// Does the part of a round's derivatives that needs all rows or all outputs.
    pub fn begin(
        rows: &'a TrainingRows<'a>,
        params: &'a Params,
        model: &Forest,
        sums: &[f64],
    ) -> Result<Self> {
        let (data, runtime, objective) = (rows.data, &rows.setup.runtime, rows.goal.objective);
        let key = Key::new(params.seed as u64).at(model.rounds() as u64);
        let intercepts = model.intercepts_for(data);
        let mut round = Round { rows, params, key, intercepts, normalisers: vec![], given: vec![] };
        if let Some(custom) = rows.setup.objective {
            let mut margins = zeros(data.rows(), rows.outputs)?;
            write_margins(sums, &round.intercepts, Transform::Identity, &mut margins, runtime.simd);
            round.given = custom_derivatives(custom, &margins, data)?;
        } else if let Some(timeline) = &rows.timeline {
            round.given = zeros(data.rows(), 1)?;
            timeline.derivatives(sums, &mut round.given, runtime.simd);
        } else if let Some(queries) = data.queries.as_ref().filter(|_| objective.is_ranking()) {
            round.given = zeros(data.rows(), 1)?;
            let (labels, at) = ((data.labels, &**queries), (sums, key.at(u64::MAX)));
            rows.goal.ranking.derivatives(objective, labels, at, &mut round.given, runtime);
        } else if objective.is_multiclass() {
            const BLOCK: usize = 1024;
            let (sums, intercepts) = (Vec::from_iter(sums.chunks(data.rows())), &round.intercepts);
            round.normalisers = zeros(data.rows(), 1)?;
            round.normalisers.par_chunks_mut(BLOCK).enumerate().for_each(|(block, out)| {
                if !runtime.interrupt.is_raised() {
                    vectorized!(runtime.simd, simd => log_normalisers(simd, &sums, intercepts, block * BLOCK, out));
                }
            });
        }
        runtime.interrupt.check()?;
        Ok(round)
    }

    fn margins<'m>(&'m self, output: usize, sums: &'m [f64]) -> Margins<'m> {
        Margins {
            output,
            intercept: self.intercepts[output],
            sums,
            labels: self.rows.labels(output),
            extra: if self.normalisers.is_empty() {
                &self.rows.log_upper
            } else {
                &self.normalisers
            },
            given: self.given.chunks(sums.len()).nth(output).unwrap_or_default(),
            weights: self.rows.weights.as_deref(),
        }
    }

    fn derivatives(&self, at: Margins) -> Derivatives {
        let TrainingRows { goal, mean_labels, total_weight, setup, .. } = self.rows;
        let sizes = [mean_labels[at.output % mean_labels.len()], *total_weight];
        Derivatives::new(goal, at, sizes, self.rows.data.peers(), setup.runtime.simd)
    }

    /// Writes all rows' derivatives, and returns their largest sizes as stored.
    fn write_all(&self, derivatives: &Derivatives, at: Margins, packed: &mut [Packed]) -> Pair {
        let size = packed.len().div_ceil(rayon::current_num_threads()).clamp(1024, ROWS_PER_TASK);
        let write = |(task, packed): (usize, &mut [Packed])| {
            let at = at.slice(task * size..task * size + packed.len());
            vectorized!(self.rows.setup.runtime.simd, simd => {
                derivatives.write(simd, at, packed);
                gradients::largest(packed, at.weights)
            })
        };
        packed.par_chunks_mut(size).enumerate().map(write).reduce(Pair::default, Pair::larger)
    }

    /// Each row's weighted hessians, summed over the outputs.
    pub fn hessians(&self, sums: &[f64]) -> Result<Vec<f64>> {
        let rows = self.rows.data.rows();
        let (mut totals, mut packed) = (zeros::<f64>(rows, 1)?, zeros(rows, 1)?);
        for (output, sums) in sums.chunks(rows).enumerate() {
            let at = self.margins(output, sums);
            let derivatives = self.derivatives(at);
            self.write_all(&derivatives, at, &mut packed);
            for (total, [_, hessian]) in totals.iter_mut().zip(&packed) {
                *total += math::min(math::max(f64::from(*hessian), 1e-38), 1e38)
                    * derivatives.units.hessian;
            }
        }
        let weights = self.rows.weights.iter().flat_map(|weights| weights.iter());
        totals.iter_mut().zip(weights).for_each(|(total, weight)| *total *= weight);
        Ok(totals)
    }

    /// Each row's weighted derivatives for one output.
    pub fn weighted(&self, output: usize, sums: &[f64]) -> Result<Vec<Pair>> {
        let rows = self.rows.data.rows();
        let (at, mut packed) =
            (self.margins(output, &sums[output * rows..][..rows]), zeros(rows, 1)?);
        let derivatives = self.derivatives(at);
        self.write_all(&derivatives, at, &mut packed);
        let weigh = |(row, [gradient, hessian]): (usize, Packed)| match at
            .weights
            .map_or(1.0, |all| all[row])
        {
            0.0 => Pair::default(),
            weight => Pair {
                gradient: f64::from(gradient) * derivatives.units.gradient * weight,
                hessian: f64::from(hessian) * derivatives.units.hessian * weight,
            },
        };
        Ok(packed.into_iter().enumerate().map(weigh).collect())
    }

    /// Grows the trees, output after output, and adds them to `sums`.
    pub fn grow(&self, growing: Growing, sums: &mut [f64]) -> Result<Vec<GrownTree>> {
        let (count, rows) = (self.params.num_parallel_tree, self.rows.data.rows());
        let fit_output = |(output, sums): (usize, &mut [f64])| {
            // All of an output's trees are fitted at the margins that the round began with.
            let first = (count > 1).then(|| sums.to_vec());
            let key = |tree: usize| self.key.at((output * count + tree) as u64);
            (0..count)
                .map(|tree| self.fit_tree(growing, (output, first.as_deref()), sums, key(tree)))
                .collect()
        };
        let trees: Vec<Result<Vec<_>>> = sums
            .par_chunks_mut(rows)
            .with_min_len(self.rows.data.peers().min_task_length())
            .enumerate()
            .map(fit_output)
            .collect();
        self.rows.setup.runtime.interrupt.check()?;
        Ok(trees.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn fit_tree(
        &self,
        Growing { grower, settings, constraints }: Growing,
        (output, first_sums): (usize, Option<&[f64]>),
        sums: &mut [f64],
        key: Key,
    ) -> Result<GrownTree> {
        let TrainingRows { setup, total_weight, idle_workspaces, .. } = self.rows;
        let (matrix, simd, interrupt) =
            (grower.matrix(), setup.runtime.simd, &setup.runtime.interrupt);
        let (peers, numbers) = (self.rows.data.peers(), self.rows.numbers());
        interrupt.check()?;
        let idle = lock(idle_workspaces).pop();
        let mut workspace = match idle {
            Some(workspace) => workspace,
            None => Workspace { packed: zeros(matrix.rows, 1)?, room: zeros(matrix.rows, 2)? },
        };
        let Workspace { packed, room } = &mut workspace;

        let at = self.margins(output, first_sums.unwrap_or(sums));
        let (derivatives, fraction) = (self.derivatives(at), self.params.subsample);
        let is_by_gradient =
            self.params.sampling_method == SamplingMethod::GradientBased && fraction < 1.0;
        // With bounds known beforehand, each shard's derivatives are summed while they are in the cache.
        let (known, units) = (derivatives.bounds.filter(|_| !is_by_gradient), derivatives.units);
        let bounds = known.unwrap_or_else(|| {
            let mut largest = self.write_all(&derivatives, at, packed);
            if is_by_gradient {
                sample_by_gradient(
                    packed,
                    (units, at.weights),
                    (key.at(0), numbers),
                    fraction,
                    peers,
                );
                largest = vectorized!(simd, _ => gradients::largest(packed, at.weights));
            }
            let largest = largest.merged(|own| peers.largest(own));
            Pair {
                gradient: largest.gradient * units.gradient,
                hessian: largest.hessian * units.hessian,
            }
        });
        ensure!(
            bounds.gradient < MAX_DERIVATIVE && bounds.hessian < MAX_DERIVATIVE * 1e20,
            Parameter,
            "the fit diverged; lower learning_rate, or set max_delta_step"
        );
        let scale = Scale::new(units, bounds, *total_weight);
        let sample = RowSample::new(key.at(0), fraction).filter(|_| !is_by_gradient);

        let shards =
            (packed.par_chunks_mut(matrix.shard_rows), room.par_chunks_mut(2 * matrix.shard_rows));
        let prepare = |(shard, (packed, room)): (usize, (&mut [Packed], _))| {
            let (rows, at) = (matrix.rows_of(shard), at.slice(matrix.rows_of(shard)));
            vectorized!(simd, simd => {
                if known.is_some() {
                    derivatives.write(simd, at, packed);
                }
                let choice = Choice {
                    sample: sample.map(|sample| (sample, numbers, rows.start)),
                    weights: at.weights.filter(|_| self.rows.has_zero_weights),
                    marked: is_by_gradient.then_some(packed),
                };
                let (used, unused) = choice.divide(simd, Run::whole(shard, room));
                let weights = self.rows.factors().and(at.weights);
                (Gradients { packed, weights, scale }.total(simd, used.ids), used, unused)
            })
        };
        let prepared: Vec<_> = shards.into_par_iter().enumerate().map(prepare).collect();
        let (total, runs, unused): (Vec<_>, Vec<_>, Vec<_>) = prepared.into_iter().collect();
        let total =
            total.into_iter().fold(Pair::default(), |a, b| a + b).merged(|own| peers.add(own));

        let gradients = Gradients { packed, weights: self.rows.factors(), scale };
        let (tree, mut arrivals) =
            grower.grow((settings, constraints), gradients, runs, total, (output, key.at(1)));
        interrupt.check().and(peers.check())?;
        unused.into_iter().flatten().for_each(|run| arrivals[run.shard].push((0, run)));
        (arrivals, sums.par_chunks_mut(matrix.shard_rows))
            .into_par_iter()
            .for_each(|(arrivals, sums)| tree.add_to(matrix, arrivals, sums, simd));
        lock(idle_workspaces).push(workspace);
        Ok(tree)
    }
}

/// What may keep a shard's rows out of a tree.
struct Choice<'a> {
    /// With the shard's first row.
    sample: Option<(RowSample, RowNumbers<'a>, usize)>,
    weights: Option<&'a [f64]>,
    /// Derivatives in which a negative hessian marks such a row.
    marked: Option<&'a [Packed]>,
}

impl Choice<'_> {
    /// The rows that the tree is fitted on, and the others if there are any.
    #[inline(always)]
    fn divide<'r, S: Simd>(&self, simd: S, all: Run<'r>) -> (Run<'r>, Option<Run<'r>>) {
        let Choice { sample, weights, marked } = *self;
        if sample.is_none() && weights.is_none() && marked.is_none() {
            return (all, None);
        }
        let is_unused = |id: usize| {
            sample.is_some_and(|(sample, numbers, first_row)| {
                !sample.keeps(numbers.of(first_row + id))
            }) | weights.is_some_and(|weights| weights[id] == 0.0)
                | marked.is_some_and(|packed| packed[id][1] < 0.0)
        };
        let [used, unused] = all.partition(simd, |ids| judge_each(ids, is_unused));
        (used, Some(unused))
    }
}
