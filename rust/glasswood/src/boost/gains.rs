//! What each threshold of one feature would gain at the root of a tree.

use crate::binning::Bins;
use crate::grow::Penalty;
use crate::sum::Pair;

/// From [`Trainer::split_gains`](crate::Trainer::split_gains).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SplitGains {
    /// In ascending order.
    pub thresholds: Vec<f64>,
    /// With missing values on their better side. NaN where `min_child_weight` or a monotone
    /// constraint forbids the split.
    pub gains: Vec<f64>,
    /// The gain that a split needs.
    pub gamma: f64,
}

impl SplitGains {
    /// `sign` is the feature's monotone constraint, or 0.
    pub(super) fn new(
        bins: &Bins,
        values: &[f64],
        rows: &[Pair],
        penalty: &Penalty,
        sign: f64,
    ) -> Self {
        let mut sums = vec![Pair::default(); bins.count() + 1];
        values.iter().zip(rows).for_each(|(&value, &row)| sums[bins.code(value) as usize] += row);
        let (missing, total) =
            (sums[bins.count()], sums.iter().fold(Pair::default(), |a, &b| a + b));
        let gain = |left: Pair| match penalty.split_score(left, total - left) {
            score if score.is_finite() && penalty.is_in_order(left, total - left, sign) => {
                score - penalty.score(total)
            }
            _ => f64::NAN,
        };
        let (mut curve, mut below) =
            (SplitGains { gamma: penalty.gamma, ..Self::default() }, Pair::default());
        let occupied = Vec::from_iter((0..bins.count()).filter(|&bin| sums[bin].has_rows()));
        for neighbours in occupied.windows(2) {
            below += sums[neighbours[0]];
            curve.thresholds.push(bins.divide(neighbours[0], neighbours[1]).0);
            curve.gains.push(gain(below).max(gain(below + missing)));
        }
        curve
    }
}
