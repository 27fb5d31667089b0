//! The margins of a data set's rows: row after row for scoring, output after output for growing.

use std::borrow::Cow;

use rayon::prelude::*;

use crate::data::{BaseMargin, Dataset, Features};
use crate::error::Result;
use crate::forest::Forest;
use crate::memory::zeros;
use crate::parallel::Runtime;
use crate::predict::{Output, PredictOptions};
use crate::simd::{SimdLevel, vectorized};
use crate::transform::Transform;

/// The rows' margins without the intercepts, row after row.
pub(super) fn sums(model: &Forest, data: &Dataset, runtime: &Runtime) -> Result<Vec<f64>> {
    model.check_base_margin(data.base_margin, data.rows())?;
    add_trees(model, data, data.base_margin.unwrap_or(BaseMargin::Constant(0.0)), runtime)
}

/// `start` plus the model's leaves, row after row.
pub(super) fn add_trees(
    model: &Forest,
    data: &Dataset,
    start: BaseMargin,
    runtime: &Runtime,
) -> Result<Vec<f64>> {
    let features = Features::batched(data.table, &model.schema)?;
    if model.trees.is_empty() {
        let (outputs, mut sums) = (model.outputs(), zeros(data.rows(), model.outputs())?);
        match start {
            BaseMargin::PerRow(all) => sums.copy_from_slice(&all[..data.rows() * outputs]),
            BaseMargin::Constant(0.0) => {}
            BaseMargin::Constant(value) => sums.fill(value),
        }
        return Ok(sums);
    }
    let options = PredictOptions {
        base_margin: None,
        threads: rayon::current_num_threads(),
        simd: runtime.simd,
        interrupt: Some(runtime.interrupt.clone()),
        rounds: None,
    };
    let (mut sums, outputs) = (Vec::new(), model.outputs());
    features.each_batch(|first, batch| {
        let own = match start {
            BaseMargin::PerRow(all) => {
                BaseMargin::PerRow(&all[first * outputs..][..batch.rows() * outputs])
            }
            constant => constant,
        };
        let options = PredictOptions { base_margin: Some(own), ..options.clone() };
        let own = model.predict_features(batch, Output::Margin, &options)?;
        if first == 0 {
            sums = own
        } else {
            sums.extend(own)
        }
        Ok(())
    })?;
    Ok(sums)
}

/// Values with so many to a row, as one run for each.
pub(super) fn by_output(values: &[f64], outputs: usize) -> Cow<'_, [f64]> {
    if outputs == 1 {
        return values.into();
    }
    (0..outputs).flat_map(|output| values.iter().skip(output).step_by(outputs).copied()).collect()
}

/// [`by_output`] in memory that suits scattered updates.
pub(super) fn into_runs(values: Vec<f64>, outputs: usize) -> Result<Vec<f64>> {
    if outputs == 1 {
        return Ok(values);
    }
    let (rows, mut runs) = (values.len() / outputs, zeros(values.len() / outputs, outputs)?);
    for (row, values) in values.chunks_exact(outputs).enumerate() {
        runs[row..].iter_mut().step_by(rows).zip(values).for_each(|(slot, value)| *slot = *value);
    }
    Ok(runs)
}

/// Writes margins row after row, from sums that are output after output, and applies `transform`.
pub(super) fn write_margins(
    sums: &[f64],
    intercepts: &[f64],
    transform: Transform,
    out: &mut [f64],
    simd: SimdLevel,
) {
    const BLOCK: usize = 2048;
    let (outputs, rows) = (intercepts.len(), sums.len() / intercepts.len());
    out.par_chunks_mut(BLOCK * outputs).enumerate().for_each(|(block, out)| {
        for (output, intercept) in intercepts.iter().enumerate() {
            for (row, sum) in
                out.chunks_exact_mut(outputs).zip(&sums[output * rows + block * BLOCK..])
            {
                row[output] = sum + intercept;
            }
        }
        vectorized!(simd, _ => transform.apply(out, outputs));
    });
}
