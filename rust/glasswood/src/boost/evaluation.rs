//! An evaluation set, kept up to date tree by tree.

use rayon::prelude::*;

use super::Params;
use crate::binning::{BinnedMatrix, Bins};
use crate::callback::Curve;
use crate::data::{Dataset, Features};
use crate::error::Result;
use crate::forest::Forest;
use crate::grow::GrownTree;
use crate::memory::zeros;
use crate::parallel::Runtime;
use crate::rows::Run;
use crate::simd::vectorized;

/// The margins of some rows without the intercepts, output after output.
pub(super) fn initial_sums(data: &Dataset, outputs: usize) -> Result<Vec<f64>> {
    let rows = data.labels.len();
    let mut sums = zeros(rows, outputs)?;
    if let Some(base) = data.base_margin {
        for (at, sum) in sums.iter_mut().enumerate() {
            *sum = base.at(at % rows, at / rows, outputs);
        }
    }
    Ok(sums)
}

pub(super) struct Evaluation<'a> {
    data: &'a Dataset<'a>,
    /// Its own binned rows and sums, unless it is the training set, whose sums serve.
    own: Option<(BinnedMatrix, Vec<f64>)>,
    predictions: Vec<f64>,
}

impl<'a> Evaluation<'a> {
    pub fn new(
        data: &'a Dataset<'a>,
        training: &Dataset,
        model: &Forest,
        (bins, params): (&[Bins], &Params),
        runtime: &Runtime,
    ) -> Result<Self> {
        let (rows, outputs) = (data.labels.len(), model.outputs());
        params.metrics().iter().try_for_each(|metric| metric.check_objective(params.objective))?;
        params.objective.check_labels(data.labels, outputs)?;
        params.metrics().iter().try_for_each(|metric| metric.check_labels(data.labels, outputs))?;
        model.check_base_margin(data.base_margin, rows)?;
        let is_training = std::ptr::addr_eq(data, training);
        let own = if is_training {
            None
        } else {
            let features = Features::new(data.table, &model.schema)?;
            let matrix = BinnedMatrix::new(
                &features,
                &bins.iter().map(|bins| (bins, true)).collect::<Vec<_>>(),
                runtime,
            )?;
            Some((matrix, initial_sums(data, outputs)?))
        };
        Ok(Evaluation { data, own, predictions: zeros(rows, outputs)? })
    }

    /// Takes in a round's trees and extends `curves`, one for each metric.
    pub fn update(
        &mut self,
        trees: &[GrownTree],
        model: &Forest,
        training_sums: &[f64],
        curves: &mut [Curve],
        runtime: &Runtime,
    ) -> Result<()> {
        const BLOCK: usize = 2048;
        let (data, simd) = (self.data, runtime.simd);
        let (rows, outputs) = (data.labels.len(), model.outputs());
        if let Some((matrix, sums)) = &mut self.own {
            sums.par_chunks_mut(rows).zip(trees).try_for_each(|(sums, tree)| {
                sums.par_chunks_mut(matrix.shard_rows).enumerate().try_for_each(|(shard, sums)| {
                    let mut room = vec![0; 2 * sums.len()];
                    tree.add_to(matrix, vec![(0, Run::whole(shard, &mut room))], sums, simd);
                    runtime.interrupt.check()
                })
            })?;
        }
        let sums = self.own.as_ref().map_or(training_sums, |(_, sums)| sums);
        self.predictions.par_chunks_mut(BLOCK * outputs).enumerate().for_each(|(block, out)| {
            for (output, intercept) in model.intercepts.iter().enumerate() {
                let intercept = if data.base_margin.is_some() { 0.0 } else { *intercept };
                let sums = &sums[output * rows + block * BLOCK..];
                for (row, sum) in out.chunks_exact_mut(outputs).zip(sums) {
                    row[output] = sum + intercept;
                }
            }
            vectorized!(simd, _ => model.transform.apply(out, outputs));
        });
        curves.iter_mut().try_for_each(|Curve { metric, scores, .. }| {
            scores.push(metric.evaluate(
                &self.predictions,
                data.labels,
                data.weights.as_deref(),
                simd,
            ));
            runtime.interrupt.check()
        })
    }
}
