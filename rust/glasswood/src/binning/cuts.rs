//! Ascending cuts, indexed so that finding a value's place takes a step or two and no branch.

use std::hint::select_unpredictable;

use crate::math::{max, min};

const BUCKETS_PER_CUT: usize = 4;
/// So few cuts are compared with every value, which vectorises.
const MAX_SCANNED: usize = 12;
/// The last cuts of a search are compared at once.
const WINDOW: usize = 4;

/// The cuts' range is divided into equal buckets. A value's bucket says where its search starts,
/// and the fullest bucket how many steps every search takes.
#[derive(Clone, Debug)]
pub(crate) struct Cuts {
    /// The cuts, then NaN for as far as a search may look.
    padded: Vec<f64>,
    count: usize,
    lowest: f64,
    buckets_per_unit: f64,
    /// For each bucket, how many cuts lie in the buckets before it. NaN has the last to itself.
    starts: Vec<u32>,
    first_step: u32,
}

impl Cuts {
    pub fn new(cuts: Vec<f64>) -> Self {
        let (count, mut finite) = (cuts.len(), cuts.iter().copied().filter(|cut| cut.is_finite()));
        let (lowest, starts) = (finite.next().unwrap_or(0.0), vec![0; BUCKETS_PER_CUT * count + 2]);
        let buckets_per_unit =
            starts.len() as f64 / (finite.next_back().unwrap_or(lowest) - lowest);
        let buckets_per_unit = buckets_per_unit.clamp(f64::MIN_POSITIVE, f64::MAX);
        let mut this =
            Cuts { padded: cuts, count, lowest, buckets_per_unit, starts, first_step: 0 };
        for at in 0..count {
            let bucket = this.bucket(this.padded[at]);
            this.starts[bucket as usize] += 1;
        }
        let (mut before, mut fullest) = (0, 1);
        for start in &mut this.starts {
            (*start, before, fullest) = (before, before + *start, fullest.max(*start));
        }
        this.first_step = 1 << fullest.ilog2();
        this.starts[BUCKETS_PER_CUT * count + 1] += 1;
        this.padded.resize(count + 1 + WINDOW.max(2 * this.first_step as usize), f64::NAN);
        this
    }

    /// Never falls as the value rises, which is all that exactness needs.
    #[inline(always)]
    fn bucket(&self, value: f64) -> u32 {
        let last = (self.starts.len() - 1) as f64;
        let position = min(max((value - self.lowest) * self.buckets_per_unit, 0.0), last - 1.0);
        let position = select_unpredictable(value.is_nan(), last, position);
        // The low bits of this sum are the rounded position; unlike a cast, it vectorises.
        (position + (1u64 << 52) as f64).to_bits() as u32
    }

    /// Writes how many cuts are at or below each value; for NaN, one more than all of them. Each
    /// step is a pass over all values, so that no load waits for another.
    #[inline(always)]
    pub fn assign(&self, values: &[f64], ranks: &mut [u32]) {
        if self.count <= MAX_SCANNED {
            return self.scan(values, ranks);
        }
        let (starts, cuts, mut step) = (&self.starts[..], &self.padded[..], self.first_step);
        for (rank, &value) in ranks.iter_mut().zip(values) {
            *rank = self.bucket(value);
        }
        if step < WINDOW as u32 {
            for (rank, &value) in ranks.iter_mut().zip(values) {
                *rank = finish(cuts, starts[*rank as usize], value);
            }
            return;
        }
        for (rank, &value) in ranks.iter_mut().zip(values) {
            *rank = advance(cuts, starts[*rank as usize], step, value);
        }
        while step > WINDOW as u32 {
            step /= 2;
            for (rank, &value) in ranks.iter_mut().zip(values) {
                *rank = advance(cuts, *rank, step, value);
            }
        }
        for (rank, &value) in ranks.iter_mut().zip(values) {
            *rank = finish(cuts, *rank, value);
        }
    }

    #[inline(always)]
    fn scan(&self, values: &[f64], ranks: &mut [u32]) {
        for (rank, value) in ranks.iter_mut().zip(values) {
            *rank = if value.is_nan() { self.count as u32 + 1 } else { 0 };
        }
        for &[a, b, c, d] in &self.padded.as_chunks().0[..self.count.div_ceil(4)] {
            for (rank, &value) in ranks.iter_mut().zip(values) {
                let passes = |cut: f64| u32::from(cut <= value);
                *rank += passes(a) + passes(b) + passes(c) + passes(d);
            }
        }
    }

    /// [`Self::assign`] for one value.
    #[inline(always)]
    pub fn rank(&self, value: f64) -> u32 {
        let steps = (0..=self.first_step.ilog2()).map(|halvings| self.first_step >> halvings);
        steps.fold(self.starts[self.bucket(value) as usize], |rank, step| {
            advance(&self.padded, rank, step, value)
        })
    }
}

#[inline(always)]
fn advance(cuts: &[f64], rank: u32, step: u32, value: f64) -> u32 {
    select_unpredictable(cuts[rank as usize + step as usize - 1] <= value, rank + step, rank)
}

#[inline(always)]
fn finish(cuts: &[f64], rank: u32, value: f64) -> u32 {
    let window = &cuts[rank as usize..rank as usize + WINDOW];
    rank + window.iter().map(|&cut| u32::from(cut <= value)).sum::<u32>()
}

impl PartialEq for Cuts {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl std::ops::Deref for Cuts {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.padded[..self.count]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Key;

    #[test]
    fn ranks_are_those_of_a_plain_search_however_the_cuts_are_spread() {
        let extremes = [f64::NEG_INFINITY, f64::MIN, -0.0, 5e-324, f64::MAX, f64::INFINITY];
        for seed in 0..600 {
            let draw =
                |at: u64| (Key::new(seed).at(at).uniform() - 0.3).powi(1 + 40 * (seed as i32 % 3));
            let some_extremes =
                (0..6).filter(|at| (seed / 3) >> at & 1 == 1).map(|at| extremes[at]);
            let mut cuts: Vec<f64> = (0..seed % 70).map(draw).chain(some_extremes).collect();
            cuts.sort_by(f64::total_cmp);
            cuts.dedup();
            let near = cuts.iter().chain(&extremes).flat_map(|&x| [x.next_down(), x, x.next_up()]);
            let values: Vec<f64> = near.chain([f64::NAN]).collect();
            let mut ranks = vec![0; values.len()];
            Cuts::new(cuts.clone()).assign(&values, &mut ranks);
            assert_eq!(ranks.pop(), Some(cuts.len() as u32 + 1));
            for (rank, value) in ranks.into_iter().zip(values) {
                assert_eq!(rank as usize, cuts.partition_point(|cut| *cut <= value), "seed {seed}");
            }
        }
    }
}
