//! The constant margins that minimise each loss.

use super::{Aft, Goal, Objective};
use crate::math::{exp, from_sort_key, ln, max, sort_key};
use crate::peers::Peers;
use crate::simd::{SimdLevel, vectorized};
use crate::sum::{order_free_sum, weighted_mean};

/// Keeps the intercept finite when a class has no rows, or no count is above zero.
const MIN_FREQUENCY: f64 = 1e-9;

impl Goal {
    /// The intercept of an output with these labels. Survival times come as the logarithms of both bounds.
    pub(crate) fn intercept(
        &self,
        output: usize,
        (labels, log_upper): (&[f64], &[f64]),
        (weights, peers): (Option<&[f64]>, &Peers),
        simd: SimdLevel,
    ) -> f64 {
        use Objective::*;
        let mean = || peers.mean(labels, weights);
        match self.objective {
            SquaredError => mean(),
            SquaredLogError => {
                exp(peers.mean(&Vec::from_iter(labels.iter().map(|y| ln(1.0 + y))), weights)) - 1.0
            }
            AbsoluteError => peers.quantile(labels, weights, 0.5),
            PseudoHuber => huber_centre(labels, (weights, peers), self.huber_slope),
            Quantile => {
                peers.quantile(labels, weights, self.quantiles[output % self.quantiles.len()])
            }
            Poisson | Gamma | Tweedie => {
                ln(Some(mean()).filter(|mean| *mean > 1e-300).unwrap_or(MIN_FREQUENCY))
            }
            Logistic | LogisticRegression | LogitRaw => {
                let share = mean().clamp(MIN_FREQUENCY, 1.0 - MIN_FREQUENCY);
                ln(share / (1.0 - share))
            }
            Aft => self.aft.centre(labels, log_upper, (weights, peers), simd),
            // The other losses leave it open, or set all classes' together.
            Hinge | SoftProb | SoftMax | RankNdcg | RankMap | RankPairwise | Cox => 0.0,
        }
    }

    pub(crate) fn class_intercepts(
        labels: &[f64],
        (weights, peers): (Option<&[f64]>, &Peers),
        classes: usize,
    ) -> Vec<f64> {
        let mut by_class = vec![Vec::new(); classes];
        for (row, &label) in labels.iter().enumerate() {
            by_class[label as usize].push(weights.map_or(1.0, |weights| weights[row]));
        }
        let totals: Vec<f64> = by_class.iter().map(|all| peers.sum(all)).collect();
        let total = order_free_sum(&totals);
        let logs: Vec<f64> =
            totals.iter().map(|class| ln(max(class / total, MIN_FREQUENCY))).collect();
        let centre = weighted_mean(&logs, None);
        logs.iter().map(|log| log - centre).collect()
    }
}

impl Peers {
    /// The least of all workers' values with at least this share of the weight at or below it; 0 if
    /// there is none.
    pub(crate) fn quantile(&self, values: &[f64], weights: Option<&[f64]>, share: f64) -> f64 {
        let weights = weights.map(|all| self.on_grid(all));
        let weight = |row: usize| weights.as_ref().map_or(1.0, |all| all[row]);
        let rows = values.iter().enumerate().map(|(row, value)| (sort_key(*value), weight(row)));
        let mut rows = Vec::from_iter(rows.filter(|row| row.1 > 0.0));
        // Its key is found byte by byte, from the weight that each next byte has.
        let (mut key, mut wanted, mut below) = (0, None, 0.0);
        for shift in (0..u64::BITS).step_by(8).rev() {
            let mut totals = vec![0.0; 256];
            rows.iter().for_each(|row| totals[usize::from((row.0 >> shift) as u8)] += row.1);
            let totals = self.add_each(totals);
            let Some(last) = totals.iter().rposition(|total| *total > 0.0) else { return 0.0 };
            let wanted = *wanted.get_or_insert_with(|| share * totals.iter().sum::<f64>());
            let mut byte = 0;
            while byte < last && (totals[byte] == 0.0 || below + totals[byte] < wanted) {
                (below, byte) = (below + totals[byte], byte + 1);
            }
            key |= (byte as u64) << shift;
            rows.retain(|row| row.0 >> shift == key >> shift);
        }
        from_sort_key(key)
    }

    /// (mean √size)², after cutting sizes far beyond nearly all others down: a few wild labels would
    /// otherwise set it, and make a robust loss quadratic for the rest.
    pub(crate) fn typical_size(&self, mut sizes: Vec<f64>, weights: Option<&[f64]>) -> f64 {
        let counts =
            |(row, size): &(usize, &f64)| **size > 0.0 && weights.is_none_or(|all| all[*row] > 0.0);
        let positive =
            Vec::from_iter(sizes.iter().enumerate().filter(counts).map(|(_, size)| *size));
        let limit = 32.0 * self.quantile(&positive, None, 0.95);
        sizes.iter_mut().for_each(|size| *size = size.min(limit).sqrt());
        self.mean(&sizes, weights).powi(2)
    }
}

/// From the median, by means that weight each label as its hessian does.
fn huber_centre(labels: &[f64], (weights, peers): (Option<&[f64]>, &Peers), slope: f64) -> f64 {
    let mut centre = peers.quantile(labels, weights, 0.5);
    for _ in 0..4 {
        let derivatives = |label: &f64| {
            let hessian = slope / (slope * slope + (centre - label) * (centre - label)).sqrt();
            ((centre - label) * hessian, hessian)
        };
        let (gradients, hessians): (Vec<f64>, Vec<f64>) = labels.iter().map(derivatives).unzip();
        centre -= peers.mean(&gradients, weights) / max(peers.mean(&hessians, weights), 1e-300);
    }
    centre
}

impl Aft {
    /// Newton's method from the typical bound, in steps of at most two scales.
    pub(crate) fn centre(
        self,
        lower: &[f64],
        upper: &[f64],
        (weights, peers): (Option<&[f64]>, &Peers),
        simd: SimdLevel,
    ) -> f64 {
        let mut centre = peers.quantile(&Self::known_bounds(lower, upper), weights, 0.5);
        let [mut gradients, mut hessians] = [(); 2].map(|()| vec![0.0; lower.len()]);
        for _ in 0..12 {
            vectorized!(simd, _ => self.for_each(
                lower.len(),
                |row| [lower[row] - centre, upper[row] - centre],
                |row, [_, gradient, hessian]| (gradients[row], hessians[row]) = (gradient, hessian),
            ));
            let step = peers.mean(&gradients, weights) / peers.mean(&hessians, weights);
            centre -= step.clamp(-2.0 * self.scale, 2.0 * self.scale);
            if step.abs() < 1e-4 {
                break;
            }
        }
        centre
    }

    /// For each row, one of the logarithms of its bounds that is finite, or 0.
    fn known_bounds(lower: &[f64], upper: &[f64]) -> Vec<f64> {
        let known =
            |(&lower, &upper): (&f64, &f64)| [lower, upper].into_iter().find(|log| log.abs() < 1e3);
        lower.iter().zip(upper).map(|bounds| known(bounds).unwrap_or(0.0)).collect()
    }
}
