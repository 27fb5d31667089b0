//! The rows that stand for all in a feature's summary.

use crate::data::Table;
use crate::peers::Peers;
use crate::rng::Key;

/// Rows drawn with a chance in proportion to their weight, and the weight that each stands for.
pub(super) struct Sample {
    pub rows: Vec<usize>,
    /// Absent if all are equal.
    pub weights: Option<Vec<f64>>,
    /// The weight from which a row is always drawn; zero if all are.
    pub certain: f64,
    /// The most rows that all workers together are expected to draw.
    pub size: usize,
    /// The rows of weight zero. They take no number, so adding such rows changes nothing.
    left_out: Vec<u32>,
    /// The first row of each of the table's parts, and the first number that the part gives out.
    starts: Vec<(usize, usize)>,
}

impl Sample {
    pub fn draw(table: &Table, weights: Option<&[f64]>, size: usize) -> Sample {
        let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
        let positive = |rows: std::ops::Range<usize>| rows.filter(move |&row| weight(row) > 0.0);
        let (parts, total) = table.count_parts(|rows| positive(rows).count());
        let (is_complete, peers) = (total <= size, table.peers());
        let certain = match weights {
            _ if is_complete => 0.0,
            None => total as f64 / size as f64,
            Some(weights) => certain_weight(weights, size, peers),
        };
        let mut rows = Vec::new();
        for (own, first) in &parts {
            let is_drawn = |&(at, row): &(u64, usize)| is_drawn(at, weight(row), certain);
            rows.extend(
                (*first as u64..).zip(positive(own.clone())).filter(is_drawn).map(|(_, row)| row),
            );
        }
        let left_out = (0..).zip(weights.unwrap_or_default()).filter(|(_, weight)| **weight == 0.0);
        let left_out = left_out.map(|(row, _)| row).collect();
        let raised = |all: &[f64]| Vec::from_iter(rows.iter().map(|&row| all[row].max(certain)));
        let weights =
            weights.map(raised).map(|all| if is_complete { all } else { peers.on_grid(&all) });
        let starts = parts.into_iter().map(|(rows, first)| (rows.start, first)).collect();
        Sample { rows, weights, certain, size: size.min(total), left_out, starts }
    }

    /// The number that keys a row's draws.
    pub fn number(&self, row: usize) -> u64 {
        let kept_before =
            |row| row - self.left_out.partition_point(|&other| (other as usize) < row);
        let (start, first) = self.starts[self.starts.partition_point(|part| part.0 <= row) - 1];
        (first + kept_before(row) - kept_before(start)) as u64
    }
}

pub(super) fn is_drawn(number: u64, weight: f64, certain: f64) -> bool {
    Key::new(0).at(number).uniform() * certain < weight
}

/// The weight from which a row is always drawn, lowered until a few heavy rows cannot use up the
/// sample: at least half of `size` rows are expected.
fn certain_weight(weights: &[f64], size: usize, peers: &Peers) -> f64 {
    let mut certain = peers.sum(weights) / size as f64;
    loop {
        let capped: Vec<f64> = weights.iter().map(|weight| weight.min(certain)).collect();
        let next = peers.sum(&capped) / size as f64;
        if next >= certain / 2.0 || peers.have_failed() {
            return certain;
        }
        certain = next;
    }
}
