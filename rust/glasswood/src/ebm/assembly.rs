//! From the bags' tables to the model: their mean, centred, in the user's units.

use rayon::prelude::*;

use super::shape::{BLOCK_ROWS, Shape};
use super::stage::{Context, Learnt};
use crate::additive::{Ebm, Term, add_scores, has_weightless_end};
use crate::error::Result;
use crate::memory::zeros;
use crate::objective::Loss;
use crate::simd::{Lanes, vectorized};

/// A table for each bag, from one for each group.
fn by_bag<'a>(
    model: &Ebm,
    groups: impl Iterator<Item = &'a Vec<Lanes>>,
    unit: f64,
) -> Vec<Vec<f64>> {
    let lanes = |table: &'a Vec<Lanes>| (0..Lanes::COUNT).map(move |lane| (table, lane));
    let widen = |(table, lane): (&Vec<Lanes>, usize)| {
        table.iter().map(|cell| f64::from(cell.0[lane]) * unit).collect()
    };
    groups.flat_map(lanes).take(model.bags().len()).map(widen).collect()
}

/// Adds what a stage has learnt. `learnt` has each group's, and `weights` each training row's.
pub(super) fn add_stage(
    model: &mut Ebm,
    terms: &[(Vec<usize>, Shape)],
    learnt: &[Learnt],
    weights: &[f64],
    context: &Context,
) -> Result<()> {
    let (unit, outputs) = (context.targets.units.margin, context.targets.outputs);
    model.add_to_intercepts(by_bag(model, learnt.iter().map(|group| &group.intercepts), unit));
    let average = |(at, (features, shape)): (usize, &(Vec<usize>, Shape))| {
        context.runtime.interrupt.check()?;
        let (weights, lengths) = (
            shape.weights(weights),
            Vec::from_iter(shape.columns().iter().map(|column| column.bins)),
        );
        let unseen = has_weightless_end(&weights, &lengths);
        let mut spreads = by_bag(model, learnt.iter().map(|group| &group.tables[at]), unit);
        for table in &mut spreads {
            undo_rounding(table, *shape);
            table
                .chunks_mut(outputs)
                .zip(&unseen)
                .filter(|cell| *cell.1)
                .for_each(|cell| cell.0.fill(0.0));
        }
        let scores = model.subtract_mean(&mut spreads);
        Ok((Term { features: features.clone(), weights, deviations: Vec::new(), spreads }, scores))
    };
    let averaged: Vec<_> = terms.par_iter().enumerate().map(average).collect::<Result<_>>()?;
    for (term, scores) in averaged {
        model.push_centred(term, scores, false);
    }
    Ok(())
}

/// Every step obeys the monotone constraints, but their float32 sum may miss by a last digit.
fn undo_rounding(table: &mut [f64], shape: Shape) {
    let mut stride = shape.cells();
    for column in shape.columns() {
        stride /= column.bins;
        if column.sign == 0.0 {
            continue;
        }
        for at in (0..table.len())
            .filter(|at| (2..column.bins - 1).contains(&(at / stride % column.bins)))
        {
            let pick = if column.sign > 0.0 { f64::max } else { f64::min };
            table[at] = pick(table[at], table[at - stride]);
        }
    }
}

/// Makes the intercepts the best for the mean of the bags, on all rows.
pub(super) fn refit_intercepts(model: &mut Ebm, shapes: &[Shape], context: &Context) -> Result<()> {
    let targets = context.targets;
    if targets.loss == Loss::SquaredError {
        // The terms are centred, so it is the mean label.
        model.intercepts.clone_from(&targets.origins);
        return Ok(());
    }
    let (outputs, unit) = (targets.outputs, targets.units.margin);
    let mut margins: Vec<f64> = zeros(targets.training_rows(), outputs)?;
    margins.par_chunks_mut(BLOCK_ROWS * outputs).enumerate().for_each(|(block, margins)| {
        let cells = &mut [0; BLOCK_ROWS][..margins.len() / outputs];
        vectorized!(context.runtime.simd, _ => for (term, shape) in shapes.iter().enumerate() {
            shape.locate(block * BLOCK_ROWS, cells);
            add_scores([model.scores(term)], cells, cells.len(), margins);
        });
    });
    let margin = |row: usize, output: usize| {
        let own =
            margins[row * outputs + output] + (model.intercepts[output] - targets.origins[output]);
        (own / unit) as f32 + targets.offset(row, output)
    };
    let shifts = targets.best_shifts(margin, context.runtime)?;
    model
        .intercepts
        .iter_mut()
        .zip(shifts)
        .for_each(|(intercept, shift)| *intercept += shift * unit);
    if targets.loss == Loss::LogLoss && outputs > 1 {
        let largest = model.intercepts.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        model.intercepts.iter_mut().for_each(|intercept| *intercept -= largest);
    }
    Ok(())
}
