//! Cox's partial likelihood, with Breslow's rule for tied times. A weight counts as that many rows.

use crate::math::{exp, ln, max, sort_key};
use crate::simd::{SimdLevel, vectorized};
use crate::sum::Pair;

/// Lower hazards than this, beside the highest, would overflow the squares of their shares.
const MIN_LOG_HAZARD: f64 = -300.0;

/// The rows that have weight, by ascending time.
pub(crate) struct Timeline {
    rows: Vec<u32>,
    weights: Vec<f64>,
    /// 1 for an event, 0 if censored.
    events: Vec<f64>,
    /// At the first row of each time, the weight of all that time's events.
    event_weights: Vec<f64>,
}

impl Timeline {
    /// A positive label is the time of an event; any other is minus the time of censoring.
    pub fn new(labels: &[f64], weights: Option<&[f64]>) -> Self {
        let weight = |row: u32| weights.map_or(1.0, |all| all[row as usize]);
        let time = |row: &u32| sort_key(labels[*row as usize].abs());
        let mut rows = Vec::from_iter((0..labels.len() as u32).filter(|&row| weight(row) > 0.0));
        rows.sort_by_cached_key(time);
        let event = |row: &u32| f64::from(labels[*row as usize] > 0.0);
        let mut event_weights = Vec::with_capacity(rows.len());
        for tied in rows.chunk_by(|a, b| time(a) == time(b)) {
            event_weights.push(tied.iter().map(|row| weight(*row) * event(row)).sum());
            event_weights.resize(event_weights.len() + tied.len() - 1, 0.0);
        }
        let (weights, events) = rows.iter().map(|row| (weight(*row), event(row))).collect();
        Timeline { rows, weights, events, event_weights }
    }

    /// Each row's log hazard relative to the highest.
    #[inline(always)]
    fn relative(&self, margins: &[f64]) -> Vec<f64> {
        let mut logs = Vec::from_iter(self.rows.iter().map(|&row| margins[row as usize]));
        let highest = logs.iter().copied().fold(f64::NEG_INFINITY, max);
        logs.iter_mut().for_each(|log| *log = max(*log - highest, MIN_LOG_HAZARD));
        logs
    }

    /// Turns log hazards into hazards, and returns the total hazard of each row and those after it.
    #[inline(always)]
    fn at_risk(&self, hazards: &mut [f64]) -> Vec<f64> {
        for hazard in hazards.iter_mut() {
            *hazard = exp(*hazard);
        }
        let (mut totals, mut total) = (vec![0.0; hazards.len()], 0.0);
        for ((slot, hazard), weight) in totals.iter_mut().zip(hazards).zip(&self.weights).rev() {
            total += *hazard * weight;
            *slot = total;
        }
        totals
    }

    /// Writes the unweighted derivatives. The hessian is the diagonal of the full one.
    pub fn derivatives(&self, margins: &[f64], out: &mut [Pair], simd: SimdLevel) {
        vectorized!(simd, _ => {
            let mut hazards = self.relative(margins);
            let mut shares = self.at_risk(&mut hazards);
            shares.iter_mut().for_each(|share| *share = 1.0 / *share);
            let (mut first, mut second) = (0.0, 0.0);
            for (at, &row) in self.rows.iter().enumerate() {
                let (hazard, rate) = (hazards[at], self.event_weights[at] * shares[at]);
                (first, second) = (first + rate, second + rate * shares[at]);
                out[row as usize] = Pair {
                    gradient: hazard * first - self.events[at],
                    hessian: max(hazard * (first - hazard * second), 0.0),
                };
            }
        })
    }

    /// The loss per event; NaN without any.
    #[inline(always)]
    pub fn loss(&self, margins: &[f64]) -> f64 {
        let mut logs = self.relative(margins);
        let own = logs.iter().zip(&self.weights).zip(&self.events);
        let own: f64 = own.map(|((log, weight), event)| log * weight * event).sum();
        let mut totals = self.at_risk(&mut logs);
        for (total, events) in totals.iter_mut().zip(&self.event_weights) {
            *total = events * ln(*total);
        }
        let all: f64 = totals.iter().sum();
        (all - own) / self.event_weights.iter().sum::<f64>()
    }
}
