//! A main term's update in one pass: how its bins line up, by its type and its missing values.

use fearless_simd::prelude::*;

use super::columns::Column;
use super::leaf::{Penalty, Places, Sums};
use super::line::Line;
use super::pace::{Orders, Steps};
use super::{EbmParams, MissingBin};
use crate::math::sort_key;
use crate::objective::Slopes;
use crate::rng::Key;
use crate::simd::Lanes;

pub(super) struct MainTerm<'a> {
    pub column: &'a Column,
    pub params: &'a EbmParams,
    pub penalty: &'a Penalty,
    pub outputs: usize,
    /// `cat_smooth` in the units of the sums.
    pub cat_smooth: f32,
    /// The number of the pass, and its randomness.
    pub pass: usize,
    pub key: Key,
    /// The sums and the rows of each bin.
    pub sums: &'a [Slopes],
    pub rows: &'a [Lanes],
}

impl MainTerm<'_> {
    /// Writes the update of each bin that may have rows.
    #[inline(always)]
    pub fn update<S: Simd>(&self, simd: S, orders: &Orders, update: &mut [Lanes]) -> Steps {
        let MainTerm { column, params, penalty, outputs, .. } = *self;
        let used = column.used();
        if column.is_nominal && orders.is_smoothing {
            self.smooth_categories(simd, orders, update);
            return Steps::default();
        }
        let places = match params.missing {
            _ if column.is_nominal => Some(self.sort_categories()),
            MissingBin::High if column.has_missing => {
                Some(self.place_missing([true; Lanes::COUNT]))
            }
            MissingBin::Gain if column.has_missing && !orders.is_smoothing => {
                let mut gains = [Lanes::default(); 2];
                for (gain, is_high) in gains.iter_mut().zip([false, true]) {
                    let (sums, rows) = self.arrange(&self.place_missing([is_high; Lanes::COUNT]));
                    gain.set(
                        Line::new(simd, penalty, (outputs, column.sign), &sums, &rows, &[]).gain(),
                    );
                }
                Some(
                    self.place_missing(std::array::from_fn(|lane| {
                        gains[1].0[lane] > gains[0].0[lane]
                    })),
                )
            }
            _ => None,
        };
        let is_apart = places.is_none()
            && column.has_missing
            && params.missing == MissingBin::Separate
            && !orders.is_smoothing;
        let (first, arranged) = (
            used.start + usize::from(is_apart),
            places.as_ref().map(|places| self.arrange(places)),
        );
        let (sums, rows) = match &arranged {
            Some((sums, rows)) => (&sums[..], &rows[..]),
            None => (&self.sums[first * outputs..used.end * outputs], &self.rows[first..used.end]),
        };
        let apart = &self.sums[..outputs * usize::from(is_apart)];
        let mut line = Line::new(simd, penalty, (outputs, column.sign), sums, rows, apart);
        let mut steps = Steps::default();
        if orders.is_smoothing {
            line.smooth(orders.least.get(simd));
        } else {
            // Later cuts of a larger tree could break the order of earlier ones.
            let max_leaves = if column.sign == 0.0 { params.max_leaves } else { 2 };
            let gain_scale = if column.is_nominal { params.gain_scale as f32 } else { 1.0 };
            steps = line.boost(orders, max_leaves, gain_scale, self.pass % 2 == 1);
        }
        let (values, apart) = line.into_update();
        update[..apart.len()].copy_from_slice(&apart);
        let update = &mut update[first * outputs..used.end * outputs];
        let Some(places) = places else {
            update.copy_from_slice(&values);
            return steps;
        };
        for (update, places) in update.chunks_exact_mut(outputs).zip(&places) {
            for (output, update) in update.iter_mut().enumerate() {
                update.0 =
                    std::array::from_fn(|lane| values[places[lane] * outputs + output].0[lane]);
            }
        }
        steps
    }

    /// Over all orders and cuts, a category shares its leaf with about half of the others, or with
    /// none if there are two.
    #[inline(always)]
    fn smooth_categories<S: Simd>(&self, simd: S, orders: &Orders, update: &mut [Lanes]) {
        let others = self.column.used().len().max(2) as f32 - 1.0;
        let company = (others - 1.0) / (2.0 * others);
        for output in 0..self.outputs {
            let mut total = Slopes::default();
            for bin in self.sums.chunks_exact(self.outputs) {
                total.add(simd, &bin[output]);
            }
            for (update, bin) in
                update.chunks_exact_mut(self.outputs).zip(self.sums.chunks_exact(self.outputs))
            {
                let own = Sums::load(simd, &bin[output]);
                let hessian = own.hessian + (total.hessian.get(simd) - own.hessian) * company;
                update[output]
                    .set(self.penalty.value(Sums { hessian, ..own }) * orders.least.get(simd));
            }
        }
    }

    /// Each used bin's position, with the missing one first or last.
    fn place_missing(&self, is_high: [bool; Lanes::COUNT]) -> Vec<Places> {
        let count = self.column.used().len();
        (0..count)
            .map(|bin| is_high.map(|is_high| (bin + count - usize::from(is_high)) % count))
            .collect()
    }

    /// Each used bin's position by its mean gradient, or with many classes at random: the order of
    /// any one class would overfit it. Rare categories share a position.
    fn sort_categories(&self) -> Vec<Places> {
        let (used, least_rows) = (self.column.used(), self.params.min_cat_samples.max(1) as f32);
        // The last is that of the rare ones.
        let (mut places, mut order) = (vec![[0; Lanes::COUNT]; used.len() + 1], Vec::new());
        for lane in 0..Lanes::COUNT {
            // The place in the order is above the bin, in one integer, which sorts fastest.
            let entry = |at: usize, [gradient, hessian]: [f32; 2]| {
                let mean = gradient / (hessian + self.cat_smooth).max(f32::MIN_POSITIVE);
                let rank = if self.outputs > 1 {
                    self.key.at(lane as u64).at(at as u64).bits()
                } else {
                    sort_key(mean.into())
                };
                rank >> 32 << 32 | at as u64
            };
            let is_rare = |at: usize| self.rows[used.start + at].0[lane] < least_rows;
            let mut pool = [0.0; 2];
            order.clear();
            for at in 0..used.len() {
                let Slopes { gradient, hessian } = &self.sums[(used.start + at) * self.outputs];
                match is_rare(at) {
                    true => pool = [pool[0] + gradient.0[lane], pool[1] + hessian.0[lane]],
                    false => order.push(entry(at, [gradient.0[lane], hessian.0[lane]])),
                }
            }
            order.push(entry(used.len(), pool));
            order.sort_unstable();
            for (place, &entry) in order.iter().enumerate() {
                places[entry as u32 as usize][lane] = place;
            }
            let pool_place = places[used.len()][lane];
            for (_, places) in
                places[..used.len()].iter_mut().enumerate().filter(|(at, _)| is_rare(*at))
            {
                places[lane] = pool_place;
            }
        }
        places.pop();
        places
    }

    /// The sums and the rows of each position.
    fn arrange(&self, places: &[Places]) -> (Vec<Slopes>, Vec<Lanes>) {
        let (count, outputs) =
            (places.as_flattened().iter().max().map_or(0, |last| last + 1), self.outputs);
        let (mut sums, mut rows) =
            (vec![Slopes::default(); count * outputs], vec![Lanes::default(); count]);
        for (bin, places) in self.column.used().zip(places) {
            for (lane, &place) in places.iter().enumerate() {
                rows[place].0[lane] += self.rows[bin].0[lane];
                for (sum, own) in
                    sums[place * outputs..][..outputs].iter_mut().zip(&self.sums[bin * outputs..])
                {
                    sum.gradient.0[lane] += own.gradient.0[lane];
                    sum.hessian.0[lane] += own.hessian.0[lane];
                }
            }
        }
        (sums, rows)
    }
}
