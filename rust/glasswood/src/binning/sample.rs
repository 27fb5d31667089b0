//! The rows that stand for all in a feature's summary.

use crate::rng::Key;
use crate::sum::{on_grid, order_free_sum};

/// Rows drawn with a chance in proportion to their weight, and the weight that each stands for.
pub(super) struct Sample {
    pub rows: Vec<usize>,
    /// Absent if all are equal.
    pub weights: Option<Vec<f64>>,
    /// The weight from which a row is always drawn; zero if all are.
    pub certain: f64,
    /// The rows of weight zero.
    left_out: Vec<u32>,
}

impl Sample {
    pub fn draw(rows: usize, weights: Option<&[f64]>, size: usize) -> Sample {
        let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
        // Rows of weight zero take no number, so adding such rows changes nothing.
        let positive = || (0..rows).filter(|&row| weight(row) > 0.0);
        let is_complete = positive().nth(size).is_none();
        let certain = match weights {
            _ if is_complete => 0.0,
            None => rows as f64 / size as f64,
            Some(weights) => certain_weight(weights, size),
        };
        let is_drawn = |&(at, row): &(u64, usize)| is_drawn(at, weight(row), certain);
        let rows: Vec<usize> = (0..).zip(positive()).filter(is_drawn).map(|(_, row)| row).collect();
        let left_out = (0..).zip(weights.unwrap_or_default()).filter(|(_, weight)| **weight == 0.0);
        let left_out = left_out.map(|(row, _)| row).collect();
        let raised = |all: &[f64]| Vec::from_iter(rows.iter().map(|&row| all[row].max(certain)));
        let weights = weights.map(raised).map(|all| if is_complete { all } else { on_grid(&all) });
        Sample { rows, weights, certain, left_out }
    }

    /// The number that keys a row's draws.
    pub fn number(&self, row: usize) -> u64 {
        (row - self.left_out.partition_point(|&other| (other as usize) < row)) as u64
    }
}

pub(super) fn is_drawn(number: u64, weight: f64, certain: f64) -> bool {
    Key::new(0).at(number).uniform() * certain < weight
}

/// The weight from which a row is always drawn, lowered until a few heavy rows cannot use up the
/// sample: at least half of `size` rows are expected.
fn certain_weight(weights: &[f64], size: usize) -> f64 {
    let mut certain = order_free_sum(weights) / size as f64;
    loop {
        let capped: Vec<f64> = weights.iter().map(|weight| weight.min(certain)).collect();
        let next = order_free_sum(&capped) / size as f64;
        if next >= certain / 2.0 {
            return certain;
        }
        certain = next;
    }
}
