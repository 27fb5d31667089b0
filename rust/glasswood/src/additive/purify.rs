//! Moving what one feature alone explains out of the pairs (Lengerich and others, 2020).

use std::sync::Arc;

use super::binning::Parts;
use super::{Binning, Ebm, Term, tensor};
use crate::error::{Result, ensure};

impl Ebm {
    /// Moves each pair's effects of one feature into that feature's own term, which is added if
    /// there is none. Every row and column of a pair then has a weighted mean of zero. Predictions
    /// do not change, so a monotone model stays so, though its single terms may not.
    pub fn purify(&mut self) -> Result<()> {
        let pairs = |model: &Ebm| {
            Vec::from_iter((0..model.scores.len()).filter(|&term| model.shape(term).len() == 2))
        };
        for pair in pairs(self) {
            let is_finite = tensor::means(&self.scores[pair], self.weights(pair)?)
                .iter()
                .all(|mean| mean.is_finite());
            ensure!(
                is_finite,
                Parameter,
                "{:?} has scores that are not finite",
                self.term_name(pair)
            );
        }
        for pair in pairs(self) {
            let (shape, weights) = (self.shape(pair), self.weights(pair)?.to_vec());
            let (fit, outputs) = (AdditiveFit::new(&weights, &shape), self.outputs());
            // For each layer and output, the effects of the rows and then of the columns.
            let mut effects = Vec::new();
            self.for_each_layer(pair, |table, _| {
                effects.push(Vec::from_iter(
                    (0..outputs).map(|output| fit.take_from(&mut table[output..], outputs)),
                ));
            });
            self.refresh_deviations(pair);
            for (axis, first) in [(0, 0), (1, shape[0])] {
                let feature = self.structure.terms[pair].features[axis];
                let main = self.main_for(feature, &fit.totals[first..][..shape[axis]])?;
                let holders =
                    self.bins_at((feature, 0)).within(self.features()[feature].bins_for(2));
                let mut layers = effects.iter();
                self.for_each_layer(main, |table, _| {
                    for (output, effects) in layers.next().into_iter().flatten().enumerate() {
                        for (score, &holder) in
                            table[output..].iter_mut().step_by(outputs).zip(&holders)
                        {
                            *score += effects[first + holder as usize];
                        }
                    }
                });
                self.centre(main, true);
            }
        }
        self.sort_terms();
        Ok(())
    }

    /// The term of `feature` alone, with bins that each lie within one of its pairs' bins. `weights`
    /// are those of the latter.
    fn main_for(&mut self, feature: usize, weights: &[f64]) -> Result<usize> {
        let own = &self.features()[feature];
        let coarse = own.bins_for(2).clone();
        let finer = Binning::union(&[own.levels[0].clone(), coarse.clone()], true)?;
        // A file may skip some bins' numbers, which a union does not.
        if finer.count() > Binning::union(&own.levels[..1], true)?.count() {
            self.refine_mains(feature, finer);
        }
        if let Some(main) = self.terms().position(|term| term.features == [feature]) {
            self.weights(main)?;
            return Ok(main);
        }
        let (zeros, main) = (vec![0.0; weights.len() * self.outputs()], self.scores.len());
        let spreads = vec![zeros.clone(); self.bags().len()];
        let term = Term {
            features: vec![feature],
            weights: weights.to_vec(),
            deviations: zeros.clone(),
            spreads,
        };
        Arc::make_mut(&mut self.structure).terms.push(term.into());
        self.scores.push(zeros);
        let parts =
            Parts::new(self.bins_at((feature, 0)), &coarse, self.features()[feature].bounds);
        self.gather(main, &[weights.len()], 0, &parts);
        Ok(main)
    }

    /// By their number of features, and then by those.
    pub(super) fn sort_terms(&mut self) {
        let structure = Arc::make_mut(&mut self.structure);
        let mut terms: Vec<_> = structure.terms.drain(..).zip(self.scores.drain(..)).collect();
        terms.sort_by_key(|(term, _)| (term.features.len(), term.features.clone()));
        (structure.terms, self.scores) = terms.into_iter().unzip();
    }
}

/// The weighted least-squares fit of an effect per row plus one per column of a table.
struct AdditiveFit {
    /// The row, the column (counted after the rows) and the weight of each cell that has any.
    cells: Vec<(usize, usize, f64)>,
    /// The weight of each row and then of each column.
    totals: Vec<f64>,
    shape: [usize; 2],
}

impl AdditiveFit {
    fn new(weights: &[f64], shape: &[usize]) -> Self {
        let cell = |(at, &weight): (usize, &f64)| (at / shape[1], shape[0] + at % shape[1], weight);
        AdditiveFit {
            cells: weights.iter().enumerate().map(cell).filter(|cell| cell.2 > 0.0).collect(),
            totals: [0, 1].map(|axis| tensor::marginal(weights, shape, axis)).concat(),
            shape: [shape[0], shape[1]],
        }
    }

    /// The weighted sum of `value` over each row and each column.
    fn sums(&self, value: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.totals.len()];
        for &(row, column, weight) in &self.cells {
            let part = weight * value(row, column);
            sums[row] += part;
            sums[column] += part;
        }
        sums
    }

    /// Subtracts the fit from every `stride`-th value, and returns the effects. Conjugate gradients
    /// need far fewer sweeps than taking means in turn does when the features are correlated.
    fn take_from(&self, table: &mut [f64], stride: usize) -> Vec<f64> {
        let [rows, columns] = self.shape;
        let place = |row: usize, column: usize| (row * columns + column - rows) * stride;
        let dot = |a: &[f64], b: &[f64]| -> f64 { a.iter().zip(b).map(|(a, b)| a * b).sum() };
        let means = |sums: &[f64]| {
            Vec::from_iter(
                sums.iter()
                    .zip(&self.totals)
                    .map(|(sum, &total)| if total > 0.0 { sum / total } else { 0.0 }),
            )
        };
        let mut residual = self.sums(|row, column| table[place(row, column)]);
        let (mut effects, mut direction) = (vec![0.0; rows + columns], means(&residual));
        let mut size = dot(&residual, &direction);
        let enough =
            1e-24 * self.sums(|row, column| table[place(row, column)].powi(2)).iter().sum::<f64>();
        for _ in 0..4 * (rows + columns) {
            let image = self.sums(|row, column| direction[row] + direction[column]);
            let step = size / dot(&direction, &image);
            if size <= enough || !step.is_finite() {
                break;
            }
            effects.iter_mut().zip(&direction).for_each(|(effect, way)| *effect += step * way);
            residual.iter_mut().zip(image).for_each(|(rest, change)| *rest -= step * change);
            let steepest = means(&residual);
            let before = std::mem::replace(&mut size, dot(&residual, &steepest));
            direction
                .iter_mut()
                .zip(steepest)
                .for_each(|(way, steepest)| *way = steepest + size / before * *way);
        }
        // The fit leaves a constant free. Choose it so that the rows' effects have a mean of zero.
        let shift = tensor::means(&effects[..rows], &self.totals[..rows])[0];
        for (at, effect) in effects.iter_mut().enumerate().filter(|(at, _)| self.totals[*at] > 0.0)
        {
            *effect += if at < rows { -shift } else { shift };
        }
        for (row, column) in
            (0..rows).flat_map(|row| (rows..rows + columns).map(move |column| (row, column)))
        {
            table[place(row, column)] -= effects[row] + effects[column];
        }
        effects
    }
}
