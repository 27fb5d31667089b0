//! Labels, weights and offsets in units near 1, where float32 holds them whatever the user's are.

use std::ops::Range;

use fearless_simd::{f32x8, prelude::*};

use super::EbmParams;
use crate::data::Dataset;
use crate::error::{Result, ensure};
use crate::math::ln;
use crate::memory::zeros;
use crate::objective::{Loss, MAX_LOG, Slopes, Units, log_time};
use crate::parallel::Runtime;
use crate::peers::ALONE;
use crate::simd::{Lanes, SimdLevel, inlined, vectorized};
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
    /// So many for each row: a class, a time's two bounds, or a label for each output.
    pub labels: Vec<f32>,
    pub width: usize,
    pub quantiles: Vec<f64>,
    pub weights: Vec<f32>,
    /// For each row and output, or empty.
    pub offsets: Vec<f32>,
    /// What a margin of 0 stands for, for each output.
    pub origins: Vec<f64>,
    pub units: Units,
    pub weight_unit: f64,
}

impl Targets {
    pub fn new(
        params: &EbmParams,
        outputs: usize,
        sets: &[&Dataset],
        simd: SimdLevel,
    ) -> Result<Self> {
        let (loss, quantiles) = (params.objective, &params.quantile_alpha);
        let weight = |data: &Dataset, row: u32| data.weight(row as usize);
        let offset = |data: &Dataset, row: u32, output| {
            data.base_margin.map_or(0.0, |base| base.at(row as usize, output % outputs, outputs))
        };
        let width = match loss {
            Loss::LogLoss => 1,
            Loss::Aft(_) => 2,
            _ => outputs,
        };
        // Where the loss is one of label less margin, an offset is part of the label.
        let is_identity = !loss.has_logit_link() && !loss.has_log_link();
        let label = |data: &Dataset, row: u32, at: usize| {
            let own = data.labels[row as usize * data.targets() + at % data.targets()];
            let value = match (loss, data.upper_bounds) {
                (Loss::Aft(_), Some(upper)) if at == 1 => log_time(upper[row as usize]),
                (Loss::Aft(_), _) => log_time(own),
                (Loss::SquaredLogError, _) => ln(1.0 + own),
                _ => own,
            };
            value - if is_identity { offset(data, row, at) } else { 0.0 }
        };
        let kept = |data: &&Dataset| {
            Vec::from_iter((0..data.rows() as u32).filter(|&row| weight(data, row) > 0.0))
        };
        let kept: Vec<Vec<u32>> = sets.iter().map(kept).collect();

        let (training, rows) = (sets[0], &kept[0]);
        let weights = Vec::from_iter(rows.iter().map(|&row| weight(training, row)));
        let mean = |of: &dyn Fn(u32) -> f64| {
            weighted_mean(&Vec::from_iter(rows.iter().map(|&row| of(row))), Some(&weights))
        };
        let labels = Vec::from_iter(
            (0..width).map(|at| Vec::from_iter(rows.iter().map(|&row| label(training, row, at)))),
        );
        // A loss that shrugs off outliers must not lose the other labels' digits to them.
        let centre = |at: usize| match loss {
            Loss::Aft(aft) => aft.centre(&labels[0], &labels[1], (Some(&weights), &ALONE), simd),
            Loss::Quantile => {
                ALONE.quantile(&labels[at], Some(&weights), quantiles[at % quantiles.len()])
            }
            Loss::PseudoHuber(_) | Loss::AbsoluteError => {
                ALONE.quantile(&labels[at], Some(&weights), 0.5)
            }
            _ if is_identity => weighted_mean(&labels[at], Some(&weights)),
            _ => 0.0,
        };
        let centres = Vec::from_iter((0..outputs).map(centre));
        let spread = |(labels, centre): (&Vec<f64>, &f64)| {
            let sizes = labels.iter().map(|label| (label - centre).abs());
            match loss {
                Loss::LogLoss | Loss::CrossEntropy | Loss::Aft(_) => 1.0,
                Loss::PseudoHuber(_) => ALONE.quantile(&Vec::from_iter(sizes), None, 0.5),
                Loss::AbsoluteError | Loss::Quantile => {
                    ALONE.typical_size(sizes.collect(), Some(&weights))
                }
                _ => weighted_mean(&Vec::from_iter(sizes), Some(&weights)),
            }
        };
        let scale = weighted_mean(&Vec::from_iter(labels.iter().zip(&centres).map(spread)), None);
        let scale = if scale > 1e-150 { scale } else { 1.0 };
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
            width,
            quantiles: quantiles.clone(),
            weights: Vec::new(),
            offsets: Vec::new(),
            origins: mean_offsets
                .iter()
                .zip(&centres)
                .map(|(offset, &centre)| if is_identity { centre } else { ln(scale) - offset })
                .collect(),
            units,
            weight_unit: order_free_sum(&weights) / weights.len() as f64,
        };
        let narrow = |value: f64| value.clamp(-MAX_SIZE, MAX_SIZE) as f32;
        for (data, rows) in sets.iter().zip(&kept) {
            let unit = order_free_sum(&Vec::from_iter(rows.iter().map(|&row| weight(data, row))))
                / rows.len() as f64;
            targets.sets.push(targets.weights.len()..targets.weights.len() + rows.len());
            for &row in rows {
                let scaled = |at| narrow((label(data, row, at) - centres[at % outputs]) / scale);
                targets.labels.extend((0..width).map(scaled));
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
        match self.loss {
            Loss::Aft(aft) => aft.scale as f32,
            loss if loss.has_logit_link() || loss.has_log_link() => 1.0,
            _ => MAX_SIZE as f32,
        }
    }

    /// The constants that minimise the training loss when added to `margin(row, output)`.
    pub fn best_shifts(
        &self,
        margin: impl Fn(usize, usize) -> f32,
        runtime: &Runtime,
    ) -> Result<Vec<f64>> {
        const MAX_STEPS: usize = 40;
        let (rows, outputs) = (self.training_rows(), self.outputs);
        if matches!(self.loss, Loss::Quantile | Loss::AbsoluteError) {
            let weights =
                Vec::from_iter(self.weights[..rows].iter().map(|&weight| f64::from(weight)));
            let shift = |at: usize| {
                let residuals = (0..rows)
                    .map(|row| f64::from(self.labels[row * outputs + at] - margin(row, at)));
                let share = self.quantiles.iter().cycle().nth(at).unwrap_or(&0.5);
                ALONE.quantile(&Vec::from_iter(residuals), Some(&weights), *share)
            };
            return Ok((0..outputs).map(shift).collect());
        }
        // Here the lanes hold rows: weights, each output's margins, and then labels.
        let stride = 1 + outputs + self.width;
        let mut packed: Vec<Lanes> = zeros(rows.div_ceil(Lanes::COUNT), stride)?;
        for (row, labels) in self.labels.chunks(self.width).take(rows).enumerate() {
            let margins = (0..outputs).map(|at| margin(row, at));
            let values =
                [self.weights[row]].into_iter().chain(margins).chain(labels.iter().copied());
            let slots = packed[row / Lanes::COUNT * stride..].iter_mut();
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
        let (width, mut totals) = (1 + self.outputs + self.width, vec![[0.0; 2]; self.outputs]);
        let (mut margins, mut slopes) =
            (vec![Lanes::default(); self.outputs], vec![Slopes::default(); self.outputs]);
        for block in packed.chunks(64 * width) {
            let mut sums = vec![Slopes::default(); self.outputs];
            for rows in block.chunks_exact(width) {
                for ((margin, own), &shift) in margins.iter_mut().zip(&rows[1..]).zip(shifts) {
                    margin.set(own.get(simd) + f32x8::splat(simd, shift as f32));
                }
                let label = inlined!(|at: usize| rows[1 + self.outputs + at].get(simd));
                self.loss.evaluate(
                    &margins,
                    (label, &self.quantiles),
                    rows[0].get(simd),
                    &mut slopes,
                );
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
