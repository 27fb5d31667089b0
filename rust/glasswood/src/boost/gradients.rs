//! Each row's weighted derivatives, rounded so that every sum of them is exact.

use crate::data::blocks;
use crate::math::max;
use crate::objective::{Margins, Objective};
use crate::sum::{Grid, Pair};

/// Derivatives are rounded before they are weighted as if the rows were repeated, so that whole
/// weights give the very model that repeats give. Past this many repeats, precision comes first.
const MAX_REPEATED_ROWS: f64 = (1 << 22) as f64;

#[derive(Clone, Copy)]
struct PairGrid {
    gradient: Grid,
    hessian: Grid,
}

impl PairGrid {
    fn new(bounds: Pair, weight: f64) -> Self {
        PairGrid {
            gradient: Grid::for_total(bounds.gradient * weight),
            hessian: Grid::for_total(bounds.hessian * weight),
        }
    }

    /// The hessian stays positive, which is how a histogram knows that a bin has rows.
    #[inline(always)]
    fn round(self, pair: Pair) -> Pair {
        Pair {
            gradient: self.gradient.round(pair.gradient),
            hessian: max(self.hessian.round(pair.hessian), self.hessian.unit()),
        }
    }
}

/// The rounding for one tree.
#[derive(Clone, Copy)]
pub(super) struct Rounding {
    unweighted: PairGrid,
    weighted: PairGrid,
}

impl Rounding {
    /// For rows of this total weight whose derivatives are within `bounds`.
    pub fn new(bounds: Pair, total_weight: f64) -> Self {
        Rounding {
            unweighted: PairGrid::new(bounds, total_weight.min(MAX_REPEATED_ROWS)),
            weighted: PairGrid::new(bounds, total_weight),
        }
    }

    #[inline(always)]
    pub fn fill(
        self,
        objective: Objective,
        at: Margins,
        weights: Option<&[f64]>,
        out: &mut [Pair],
    ) {
        let grid = if weights.is_some() { self.unweighted } else { self.weighted };
        objective.derivatives(
            at,
            out,
            #[inline(always)]
            |pair| grid.round(pair),
        );
        for (pair, weight) in out.iter_mut().zip(weights.unwrap_or_default()) {
            let weighted =
                Pair { gradient: pair.gradient * weight, hessian: pair.hessian * weight };
            *pair = self.weighted.round(weighted);
        }
    }
}

/// The largest magnitudes of the derivatives among the rows that have weight.
#[inline(always)]
pub(super) fn largest(objective: Objective, at: Margins, weights: Option<&[f64]>) -> Pair {
    const BLOCK: usize = 256;
    let (mut pairs, mut lanes) = ([Pair::default(); BLOCK], [0.0; 16]);
    for rows in blocks(0..at.sums.len(), BLOCK) {
        objective.derivatives(at.slice(rows.clone()), &mut pairs, std::convert::identity);
        for (pair, weight) in
            pairs.iter_mut().zip(weights.map_or(&[][..], |all| &all[rows.clone()]))
        {
            *pair = if *weight > 0.0 { *pair } else { Pair::default() };
        }
        // After a short last block, the rest of the buffer holds rows that were counted already.
        for chunk in bytemuck::cast_slice::<_, [f64; 16]>(&pairs) {
            for (lane, value) in lanes.iter_mut().zip(chunk) {
                *lane = max(*lane, value.abs());
            }
        }
    }
    let pairs = lanes.as_chunks().0.iter().map(|&[gradient, hessian]| Pair { gradient, hessian });
    pairs.fold(Pair::default(), larger)
}

pub(super) fn larger(a: Pair, b: Pair) -> Pair {
    Pair { gradient: max(a.gradient, b.gradient), hessian: max(a.hessian, b.hessian) }
}

/// The sum over the rows numbered `ids`.
#[inline(always)]
pub(super) fn total(pairs: &[Pair], ids: &[u16]) -> Pair {
    let mut lanes = [Pair::default(); 8];
    if ids.len() == pairs.len() {
        for chunk in pairs.chunks(8) {
            lanes.iter_mut().zip(chunk).for_each(|(lane, pair)| *lane += *pair);
        }
    } else {
        for chunk in ids.chunks(8) {
            lanes.iter_mut().zip(chunk).for_each(|(lane, &id)| *lane += pairs[usize::from(id)]);
        }
    }
    lanes.into_iter().fold(Pair::default(), |a, b| a + b)
}
