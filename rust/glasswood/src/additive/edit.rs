//! Changes to a fitted model that keep its terms centred and its bags in step.

use std::ops::Range;
use std::sync::Arc;

use super::binning::Parts;
use super::{Binning, Ebm, Term, isotonic, tensor};
use crate::data::Direction;
use crate::error::{Result, ensure};

impl Ebm {
    /// A term's table, to change as you like. Its bags move with it; nothing else does.
    ///
    /// ```
    /// # use glasswood::*;
    /// # let table = Table::row_major(&[1.0, 2.0, 3.0, 4.0], 1)?;
    /// # let data = Dataset::new(&table, &[0.0, 0.0, 1.0, 1.0])?;
    /// # let mut model = EbmTrainer::new(EbmParams::default()).fit(&data)?.model;
    /// model.scores_mut(0).fill(2.0);
    /// assert_eq!(model.predict(&table)?, [model.intercepts()[0] + 2.0; 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn scores_mut(&mut self, term: usize) -> &mut [f64] {
        &mut self.scores[term]
    }

    /// Replaces a term's [`Term::weights`] and [`Term::deviations`].
    #[doc(hidden)]
    pub fn set_statistics(
        &mut self,
        term: usize,
        weights: &[f64],
        deviations: &[f64],
    ) -> Result<()> {
        self.check_term(term)?;
        let old = self.structure.terms[term].clone();
        if old.weights != weights {
            self.check_length(term, "weights", weights.len(), 1)?;
            self.term_mut(term).weights = weights.to_vec();
        }
        if old.deviations != deviations {
            self.check_length(term, "deviations", deviations.len(), self.outputs())?;
            self.term_mut(term).deviations = deviations.to_vec();
        }
        Ok(())
    }

    /// Multiplies a term by `factor`. As it is centred, the intercept needs no change.
    pub fn scale(&mut self, term: usize, factor: f64) -> Result<()> {
        self.check_term(term)?;
        ensure!(factor.is_finite(), Parameter, "factor must be finite, not {factor}");
        self.for_each_layer(term, |table, _| table.iter_mut().for_each(|score| *score *= factor));
        self.term_mut(term).deviations.iter_mut().for_each(|deviation| *deviation *= factor.abs());
        Ok(())
    }

    /// Drops these terms. The model still takes the same columns.
    pub fn remove_terms(&mut self, terms: &[usize]) -> Result<()> {
        terms.iter().try_for_each(|&term| self.check_term(term))?;
        for term in (0..self.scores.len()).rev().filter(|term| terms.contains(term)) {
            self.scores.remove(term);
            Arc::make_mut(&mut self.structure).terms.remove(term);
        }
        self.drop_spare_levels();
        Ok(())
    }

    /// Replaces the shape of a continuous or ordinal feature with the closest monotone one, which
    /// has the same mean. Without a direction it takes the closer of the two. Pairs stay as they
    /// are, and so do the bins for missing and unknown values.
    pub fn monotonize(&mut self, term: usize, direction: Option<Direction>) -> Result<()> {
        self.check_shape(term, "monotonize")?;
        let (name, inner) = (self.term_name(term), 1..self.scores[term].len() - 1);
        let is_nominal = self.features()[self.structure.terms[term].features[0]].is_nominal();
        ensure!(
            !is_nominal,
            Parameter,
            "{name:?} is nominal, so it has no order to be monotone in"
        );
        let shape = self.scores[term][inner.clone()].to_vec();
        ensure!(
            shape.iter().all(|score| score.is_finite()),
            Parameter,
            "{name:?} has scores that are not finite"
        );
        // An empty bin follows its neighbours.
        let least = (self.weights(term)?.iter().sum::<f64>() * 1e-15).max(1e-300);
        let weights = Vec::from_iter(
            self.weights(term)?[inner.clone()].iter().map(|weight| weight.max(least)),
        );
        let fit = |values: &[f64], sign: f64| {
            let flipped = Vec::from_iter(values.iter().map(|value| value * sign));
            Vec::from_iter(
                isotonic::rising(&flipped, &weights).into_iter().map(|value| value * sign),
            )
        };
        let error = |sign: f64| -> f64 {
            fit(&shape, sign)
                .iter()
                .zip(&shape)
                .zip(&weights)
                .map(|((a, b), w)| w * (a - b) * (a - b))
                .sum()
        };
        let sign = direction
            .map_or_else(|| if error(1.0) <= error(-1.0) { 1.0 } else { -1.0 }, Direction::sign);
        self.scores[term][inner.clone()].copy_from_slice(&fit(&shape, sign));
        for spread in &mut self.term_mut(term).spreads {
            let own = Vec::from_iter(
                spread[inner.clone()].iter().zip(&shape).map(|(spread, score)| spread + score),
            );
            spread[inner.clone()].copy_from_slice(&fit(&own, sign));
        }
        let mut spreads = std::mem::take(&mut self.term_mut(term).spreads);
        self.subtract_mean(&mut spreads);
        self.term_mut(term).spreads = spreads;
        self.refresh_deviations(term);
        Ok(())
    }

    /// Gives a continuous feature's shape this score, with no uncertainty, from the start of
    /// `values` up to their end. An end that is not yet a cut becomes one. The term is then centred
    /// again: its scores all shift, and the intercept makes up for it.
    pub fn set_range(&mut self, term: usize, values: Range<f64>, score: f64) -> Result<()> {
        self.check_shape(term, "set_range")?;
        self.weights(term)?;
        let (feature, Range { start, end }) = (self.structure.terms[term].features[0], values);
        let bins = self.bins_at((feature, 0)).clone();
        ensure!(
            bins.cuts().is_some(),
            Parameter,
            "{:?} has categories, not a range",
            self.term_name(term)
        );
        ensure!(start < end, Parameter, "the range from {start} up to {end} is empty");
        ensure!(score.is_finite(), Parameter, "the score must be finite, not {score}");
        let ends =
            Binning::from_cuts([start, end].into_iter().filter(|end| end.is_finite()).collect())?;
        let finer = Binning::union(&[bins, ends], false)?;
        let mut span = [0; 2];
        finer.assign(&[start, end], &mut span);
        let span = span[0] as usize..span[1] as usize + usize::from(end == f64::INFINITY);
        self.refine_mains(feature, finer);
        self.scores[term][span.clone()].fill(score);
        let Term { spreads, deviations, .. } = self.term_mut(term);
        for table in spreads.iter_mut().chain([deviations]).filter(|table| !table.is_empty()) {
            table[span.clone()].fill(0.0);
        }
        self.centre(term, true);
        Ok(())
    }

    fn check_shape(&self, term: usize, call: &str) -> Result<()> {
        self.check_term(term)?;
        let is_main = self.structure.terms[term].features.len() == 1;
        ensure!(
            is_main,
            Parameter,
            "{call} takes a term of one feature, not {:?}",
            self.term_name(term)
        );
        ensure!(
            self.outputs() == 1,
            Parameter,
            "{call} does not apply to a model of more than two classes"
        );
        Ok(())
    }

    /// Adds a term whose spreads are set, and moves its mean into the intercept.
    pub(crate) fn push_centred(&mut self, term: Term, scores: Vec<f64>, moves_all: bool) {
        Arc::make_mut(&mut self.structure).terms.push(term.into());
        self.scores.push(scores);
        self.centre(self.scores.len() - 1, moves_all);
    }

    /// Adds each bag's `changes` to its intercepts, and so their mean to the model's.
    pub(crate) fn add_to_intercepts(&mut self, mut changes: Vec<Vec<f64>>) {
        let means = self.subtract_mean(&mut changes);
        self.intercepts.iter_mut().zip(means).for_each(|(intercept, mean)| *intercept += mean);
        for (bag, changes) in Arc::make_mut(&mut self.structure).bags.iter_mut().zip(changes) {
            bag.intercept_spread
                .iter_mut()
                .zip(changes)
                .for_each(|(spread, change)| *spread += change);
        }
    }

    pub(super) fn term_mut(&mut self, term: usize) -> &mut Term {
        Arc::make_mut(&mut Arc::make_mut(&mut self.structure).terms[term])
    }

    /// Applies a linear change to a term's scores with the intercepts, then to each bag's spreads.
    pub(super) fn for_each_layer(
        &mut self,
        term: usize,
        mut change: impl FnMut(&mut Vec<f64>, &mut [f64]),
    ) {
        change(&mut self.scores[term], &mut self.intercepts);
        let structure = Arc::make_mut(&mut self.structure);
        for (spread, bag) in
            Arc::make_mut(&mut structure.terms[term]).spreads.iter_mut().zip(&mut structure.bags)
        {
            change(spread, &mut bag.intercept_spread);
        }
    }

    /// Moves a term's mean into the intercept. With `moves_all`, no prediction changes. Without,
    /// bins for missing or unknown values that training never saw keep standing for the mean.
    pub(super) fn centre(&mut self, term: usize, moves_all: bool) {
        let (weights, outputs) = (self.structure.terms[term].weights.clone(), self.outputs());
        let stays = tensor::has_weightless_end(&weights, &self.shape(term));
        self.for_each_layer(term, |table, intercepts| {
            let means = tensor::means(table, &weights);
            intercepts.iter_mut().zip(&means).for_each(|(intercept, mean)| *intercept += mean);
            for (scores, _) in
                table.chunks_exact_mut(outputs).zip(&stays).filter(|cell| moves_all || !cell.1)
            {
                scores.iter_mut().zip(&means).for_each(|(score, mean)| *score -= mean);
            }
        });
        self.refresh_deviations(term);
    }

    /// Turns a table for each bag into spreads, and returns the mean that they had.
    pub(crate) fn subtract_mean(&self, tables: &mut [Vec<f64>]) -> Vec<f64> {
        let total: f64 = self.bags().iter().map(|bag| bag.weight).sum();
        let mut means = vec![0.0; tables.first().map_or(0, Vec::len)];
        for (table, bag) in tables.iter().zip(self.bags()) {
            let share = bag.weight / total;
            means.iter_mut().zip(table).for_each(|(mean, value)| *mean += share * value);
        }
        for table in tables {
            table.iter_mut().zip(&means).for_each(|(value, mean)| *value -= mean);
        }
        means
    }

    pub(super) fn refresh_deviations(&mut self, term: usize) {
        if !self.bags().is_empty() {
            self.term_mut(term).deviations = self.deviations(&self.structure.terms[term].spreads);
        }
    }

    /// Gives a feature's main terms bins that each lie within one of their old ones.
    pub(super) fn refine_mains(&mut self, feature: usize, finer: Binning) {
        let parts = Parts::new(&finer, self.bins_at((feature, 0)), self.features()[feature].bounds);
        for term in 0..self.scores.len() {
            if self.structure.terms[term].features == [feature] {
                self.gather(term, &self.shape(term), 0, &parts);
            }
        }
        let levels = &mut Arc::make_mut(&mut self.structure).features[feature].levels;
        if levels.len() == 1 {
            levels.push(levels[0].clone());
        }
        levels[0] = finer;
        self.drop_spare_levels();
    }

    /// Splits the bins along one axis of a term.
    pub(super) fn gather(&mut self, term: usize, shape: &[usize], axis: usize, parts: &Parts) {
        let split = |table: &[f64]| tensor::gather(table, shape, axis, &parts.holders, |_| 1.0);
        self.for_each_layer(term, |table, _| *table = split(table));
        let Term { weights, deviations, .. } = self.term_mut(term);
        *weights = tensor::gather(weights, shape, axis, &parts.holders, |at| parts.shares[at]);
        *deviations = split(deviations);
    }

    /// Drops each feature's last levels if no term uses them or they repeat the one before.
    pub(crate) fn drop_spare_levels(&mut self) {
        let structure = Arc::make_mut(&mut self.structure);
        let mut orders = vec![1; structure.features.len()];
        for term in &structure.terms {
            term.features.iter().for_each(|&at| orders[at] = term.features.len().max(orders[at]));
        }
        for (feature, order) in structure.features.iter_mut().zip(orders) {
            feature.levels.truncate(order);
            while matches!(&feature.levels[..], [.., before, last] if before == last) {
                feature.levels.pop();
            }
        }
    }
}
