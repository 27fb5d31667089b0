//! The constant margins that minimise each loss.

use super::{Aft, Goal, Objective};
use crate::math::{exp, ln, max};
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
