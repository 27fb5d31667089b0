//! Labels, weights and offsets in units near 1, where float32 holds them whatever the user's are.

use std::ops::Range;

use fearless_simd::{f32x8, prelude::*};

use crate::data::Dataset;
use crate::error::{Result, ensure};
use crate::math::ln;
use crate::memory::zeros;
use crate::objective::{Loss, MAX_LOG, Slopes, Units};
use crate::parallel::Runtime;
use crate::simd::{Lanes, vectorized};
use crate::sum::{order_free_sum, weighted_mean};

/// Squares of labels and margins must fit a float32.
const MAX_SIZE: f64 = 1e15;

/// The rows that have weight: those of the training set, then of each evaluation set.
pub(super) struct Targets {
    pub loss: Loss,
    pub outputs: usize,
    pub sets: Vec<Range<usize>>,
    /// Each row's number in its own set.
    pub numbers: Vec<u32>,
    pub labels: Vec<f32>,
    pub weights: Vec<f32>,
    /// For each row and output, or empty.
    pub offsets: Vec<f32>,
    /// What a margin of 0 stands for, for each output.
    pub origins: Vec<f64>,
    pub units: Units,
    pub weight_unit: f64,
}

impl Targets {
    pub fn new(loss: Loss, outputs: usize, sets: &[&Dataset]) -> Result<Self> {
        let weight =
            |data: &Dataset, row: u32| data.weights.as_ref().map_or(1.0, |all| all[row as usize]);
        let offset = |data: &Dataset, row: u32, output| {
            data.base_margin.map_or(0.0, |base| base.at(row as usize, output, outputs))
        };
        // With the identity link, an offset is part of the label.
        let is_identity = loss != Loss::LogLoss && !loss.has_log_link();
        let label = |data: &Dataset, row: u32| {
            data.labels[row as usize] - if is_identity { offset(data, row, 0) } else { 0.0 }
        };
        let kept = |data: &&Dataset| {
            Vec::from_iter((0..data.labels.len() as u32).filter(|&row| weight(data, row) > 0.0))
        };
        let kept: Vec<Vec<u32>> = sets.iter().map(kept).collect();

        let (training, rows) = (sets[0], &kept[0]);
        let weights = Vec::from_iter(rows.iter().map(|&row| weight(training, row)));
        let mean = |of: &dyn Fn(u32) -> f64| {
            weighted_mean(&Vec::from_iter(rows.iter().map(|&row| of(row))), Some(&weights))
        };
        // A loss that shrugs off outliers must not lose the other labels' digits to them.
        let typical = |of: &dyn Fn(u32) -> f64| match loss {
            Loss::PseudoHuber(_) => {
                let mut values = Vec::from_iter(rows.iter().map(|&row| of(row)));
                *values.select_nth_unstable_by(rows.len() / 2, f64::total_cmp).1
            }
            _ => mean(of),
        };
        let centre = if is_identity { typical(&|row| label(training, row)) } else { 0.0 };
        let scale = typical(&|row| (label(training, row) - centre).abs());
        let scale = if scale > 1e-150 && loss != Loss::LogLoss { scale } else { 1.0 };
        let has_offsets = !is_identity && sets.iter().any(|data| data.base_margin.is_some());
        let mean_offset =
            |output| if has_offsets { mean(&|row| offset(training, row, output)) } else { 0.0 };
        let mean_offsets: Vec<f64> = (0..outputs).map(mean_offset).collect();

        let (rescaled, units) = loss.rescaled(scale);
        let mut targets = Targets {
            loss: rescaled,
            outputs,
            sets: Vec::new(),
            numbers: kept.concat(),
            labels: Vec::new(),
            weights: Vec::new(),
            offsets: Vec::new(),
            origins: mean_offsets
                .iter()
                .map(|offset| if is_identity { centre } else { ln(scale) - offset })
                .collect(),
            units,
            weight_unit: order_free_sum(&weights) / weights.len() as f64,
        };
        let narrow = |value: f64| value.clamp(-MAX_SIZE, MAX_SIZE) as f32;
        for (data, rows) in sets.iter().zip(&kept) {
            let unit = order_free_sum(&Vec::from_iter(rows.iter().map(|&row| weight(data, row))))
                / rows.len() as f64;
            targets.sets.push(targets.labels.len()..targets.labels.len() + rows.len());
            for &row in rows {
                targets.labels.push(narrow((label(data, row) - centre) / scale));
                targets.weights.push((weight(data, row) / unit) as f32);
                if has_offsets {
                    targets.offsets.extend(
                        (0..outputs).map(|at| narrow(offset(data, row, at) - mean_offsets[at])),
                    );
                }
            }
        }
        let farthest = targets.offsets.iter().fold(0f32, |far, offset| far.max(offset.abs()));
        ensure!(
            !loss.has_log_link() || farthest <= MAX_LOG,
            Data,
            "an offset lies {farthest} from their mean, and at most {MAX_LOG} is supported; with {loss} \
             it should be a logarithm, such as that of an exposure"
        );
        Ok(targets)
    }

    pub fn training_rows(&self) -> usize {
        self.sets[0].end
    }

    pub fn offset(&self, row: usize, output: usize) -> f32 {
        self.offsets.get(row * self.outputs + output).copied().unwrap_or(0.0)
    }

    /// How far a margin may move before its derivatives are out of date.
    pub fn reach(&self) -> f32 {
        if self.loss == Loss::LogLoss || self.loss.has_log_link() { 1.0 } else { MAX_SIZE as f32 }
    }

    /// The constants that minimise the training loss when added to `margin(row, output)`.
    pub fn best_shifts(
        &self,
        margin: impl Fn(usize, usize) -> f32,
        runtime: &Runtime,
    ) -> Result<Vec<f64>> {
        const MAX_STEPS: usize = 40;
        let (rows, outputs) = (self.training_rows(), self.outputs);
        // Here the lanes hold rows: labels, weights, and then each output's margins.
        let mut packed: Vec<Lanes> = zeros(rows.div_ceil(Lanes::COUNT), 2 + outputs)?;
        for row in 0..rows {
            let values = [self.labels[row], self.weights[row]]
                .into_iter()
                .chain((0..outputs).map(|at| margin(row, at)));
            let slots = packed[row / Lanes::COUNT * (2 + outputs)..].iter_mut();
            values.zip(slots).for_each(|(value, slot)| slot.0[row % Lanes::COUNT] = value);
        }
        let mut shifts = vec![0.0; outputs];
        for _ in 0..MAX_STEPS {
            runtime.interrupt.check()?;
            let totals = vectorized!(runtime.simd, simd => self.totals(simd, &packed, &shifts));
            let (reach, mut largest) = (f64::from(self.reach()), 0f64);
            for (shift, [gradient, hessian]) in shifts.iter_mut().zip(totals) {
                let step = (gradient / hessian.max(1e-300)).clamp(-reach, reach);
                (*shift, largest) = (*shift - step, largest.max(step.abs()));
            }
            if largest < 1e-6 {
                break;
            }
        }
        Ok(shifts)
    }

    /// Each output's summed gradient and hessian.
    #[inline(always)]
    fn totals<S: Simd>(&self, simd: S, packed: &[Lanes], shifts: &[f64]) -> Vec<[f64; 2]> {
        let (width, mut totals) = (2 + self.outputs, vec![[0.0; 2]; self.outputs]);
        let (mut margins, mut slopes) =
            (vec![Lanes::default(); self.outputs], vec![Slopes::default(); self.outputs]);
        for block in packed.chunks(64 * width) {
            let mut sums = vec![Slopes::default(); self.outputs];
            for rows in block.chunks_exact(width) {
                for ((margin, own), &shift) in margins.iter_mut().zip(&rows[2..]).zip(shifts) {
                    margin.set(own.get(simd) + f32x8::splat(simd, shift as f32));
                }
                self.loss.evaluate(&margins, rows[0].get(simd), rows[1].get(simd), &mut slopes);
                for (sum, slope) in sums.iter_mut().zip(&slopes) {
                    sum.add(simd, slope);
                }
            }
            for (total, sum) in totals.iter_mut().zip(sums) {
                total[0] += sum.gradient.0.map(f64::from).iter().sum::<f64>();
                total[1] += sum.hessian.0.map(f64::from).iter().sum::<f64>();
            }
        }
        totals
    }
}
