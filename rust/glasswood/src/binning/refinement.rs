//! A second, denser sample of a feature, among the rows that its common values crowd out.

use super::sample::{Sample, is_drawn};
use super::sketch::SAMPLE_PER_BIN;
use crate::math::sort_key;

/// With fewer sampled rows per bin outside its common values, a feature is sampled again.
const MIN_SAMPLE_PER_BIN: usize = 16;

pub(super) struct Refinement<'a> {
    sample: &'a Sample,
    common: Vec<u64>,
    certain: f64,
    found: Vec<(f64, f64)>,
}

impl<'a> Refinement<'a> {
    /// If the first sample's weighted `values` need one, leaves only the common ones among them.
    pub fn new(values: &mut Vec<(f64, f64)>, sample: &'a Sample, max_bin: usize) -> Option<Self> {
        let total: f64 = values.iter().map(|value| value.1).sum();
        let least = (total / max_bin as f64).max(sample.certain * MIN_SAMPLE_PER_BIN as f64);
        let rare = values.iter().map(|value| value.1).filter(|weight| *weight <= least);
        let rare_rows = rare.sum::<f64>() / sample.certain;
        if rare_rows >= (MIN_SAMPLE_PER_BIN * max_bin) as f64 {
            return None;
        }
        values.retain(|value| value.1 > least);
        Some(Refinement {
            sample,
            common: values.iter().map(|value| sort_key(value.0)).collect(),
            certain: sample.certain * (rare_rows + 1.0) / (SAMPLE_PER_BIN * max_bin) as f64,
            found: Vec::new(),
        })
    }

    pub fn is_rare(&self, value: f64) -> bool {
        !value.is_nan() && self.common.binary_search(&sort_key(value)).is_err()
    }

    pub fn offer(&mut self, row: usize, value: f64, weight: f64) {
        if self.is_rare(value) && is_drawn(self.sample.number(row), weight, self.certain) {
            self.found.push((value, weight.max(self.certain)));
        }
    }

    /// The drawn values with their weights, in an order that tells nothing of their rows.
    pub fn finish(mut self) -> Vec<(f64, f64)> {
        self.found.sort_unstable_by_key(|value| sort_key(value.0));
        self.found
    }
}
