//! The rows' derivatives for one tree: stored small, and handed out so that every sum is exact.
//!
//! Fetching scattered rows' derivatives is a large part of a fit, so they are stored as float32,
//! in units that keep them near 1. Whoever reads them gets them weighted and rounded to a grid.

use fearless_simd::{f32x8, f64x2, f64x4, prelude::*, u64x4};

use crate::simd::{inlined, padded};
use crate::sum::{Grid, Pair};

/// One row's gradient and hessian, unweighted and in the units of a [`Scale`].
pub(crate) type Packed = [f32; 2];

/// Derivatives are rounded before they are weighted as if the rows were repeated, so that whole
/// weights give the very model that repeats give. Past this many repeats, precision comes first.
const MAX_REPEATED_ROWS: f64 = (1 << 22) as f64;

/// The units and the grids of one tree's derivatives.
#[derive(Clone, Copy)]
pub(crate) struct Scale {
    /// What stored derivatives of 1 stand for.
    units: Pair,
    unweighted: [Grid; 2],
    weighted: [Grid; 2],
}

impl Scale {
    /// For rows of this total weight whose derivatives are within `bounds`.
    pub fn new(units: Pair, bounds: Pair, total_weight: f64) -> Self {
        let grids =
            |rows| [bounds.gradient, bounds.hessian].map(|bound| Grid::for_total(bound * rows));
        Scale {
            units,
            unweighted: grids(total_weight.min(MAX_REPEATED_ROWS)),
            weighted: grids(total_weight),
        }
    }
}

/// The largest sizes of the stored derivatives of the rows that have weight.
#[inline(always)]
pub(crate) fn largest(packed: &[Packed], weights: Option<&[f64]>) -> Pair {
    // Sizes order as their bits do, and a maximum of integers vectorises.
    let mut lanes = [[0u32; 2]; 8];
    let mut take = inlined!(|rows: &[Packed; 8], weights: &[f64; 8]| for at in 0..8 {
        let counts = if weights[at] > 0.0 { u32::MAX >> 1 } else { 0 };
        lanes[at] = [0, 1]
            .map(inlined!(|side: usize| lanes[at][side].max(rows[at][side].to_bits() & counts)));
    });
    let (steps, rest) = packed.as_chunks();
    if let Some(all) = weights {
        for (rows, weights) in steps.iter().zip(all.as_chunks().0) {
            take(rows, weights);
        }
    } else {
        for rows in steps {
            take(rows, &[1.0; 8]);
        }
    }
    if !rest.is_empty() {
        take(&padded(rest), &weights.map_or([1.0; 8], |all| padded(&all[8 * steps.len()..])));
    }
    let [gradient, hessian] =
        [0, 1].map(|side| lanes.iter().fold(0, |most, lane| lane[side].max(most)));
    // A NaN has the largest bits of all.
    let widen = |bits: u32| f64::from(f32::from_bits(bits.min(f32::INFINITY.to_bits())));
    Pair { gradient: widen(gradient), hessian: widen(hessian) }
}

/// The derivatives of some rows, with their weights.
#[derive(Clone, Copy)]
pub(crate) struct Gradients<'a> {
    pub packed: &'a [Packed],
    pub weights: Option<&'a [f64]>,
    pub scale: Scale,
}

impl Gradients<'_> {
    /// Fills `out` with the rows from `start` on.
    #[inline(always)]
    pub fn read<S: Simd>(&self, simd: S, start: usize, out: &mut [Pair]) {
        self.widen(simd, &self.packed[start..start + out.len()], std::convert::identity, out);
        if let Some(weights) = self.weights {
            self.weigh(simd, weights[start..].iter().copied(), out);
        }
    }

    /// Fills the start of `out` with the rows numbered `first + id`, and returns that part.
    #[inline(always)]
    pub fn gather<'a, S: Simd, Id: Copy + Into<u32>>(
        &self,
        simd: S,
        first: usize,
        ids: &[Id],
        out: &'a mut [Pair],
    ) -> &'a [Pair] {
        let (packed, out) = (&self.packed[first..], &mut out[..ids.len()]);
        self.widen(simd, ids, |id| packed[id.into() as usize], out);
        if let Some(weights) = self.weights {
            self.weigh(simd, ids.iter().map(|&id| weights[first + id.into() as usize]), out);
        }
        out
    }

    /// The sum over the rows numbered `ids`, which are distinct.
    #[inline(always)]
    pub fn total<S: Simd>(&self, simd: S, ids: &[u16]) -> Pair {
        const STEP: usize = 256;
        let (mut pairs, mut lanes) = ([Pair::default(); STEP], [f64x4::splat(simd, 0.0); 4]);
        for (start, step) in (0..).step_by(STEP).zip(ids.chunks(STEP)) {
            if ids.len() == self.packed.len() {
                self.read(simd, start, &mut pairs[..step.len()]);
            } else {
                self.gather(simd, 0, step, &mut pairs);
            }
            pairs[step.len()..].fill(Pair::default());
            for vectors in bytemuck::cast_slice::<_, [[f64; 4]; 4]>(&pairs) {
                for (lane, values) in lanes.iter_mut().zip(vectors) {
                    *lane += f64x4::load_array_ref(simd, values);
                }
            }
        }
        let total = (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
        Pair { gradient: total[0] + total[2], hessian: total[1] + total[3] }
    }

    #[inline(always)]
    fn widen<S: Simd, Row: Copy>(
        &self,
        simd: S,
        rows: &[Row],
        fetch: impl Fn(Row) -> Packed,
        out: &mut [Pair],
    ) {
        let Scale { units, unweighted, weighted } = self.scale;
        let [rounders, floors] =
            rounding(simd, if self.weights.is_some() { unweighted } else { weighted });
        let units = f64x4::block_splat(f64x2::load_array(simd, [units.gradient, units.hessian]));
        let (rounders, floors) = (f64x4::block_splat(rounders), f64x4::block_splat(floors));
        let widen_four = inlined!(|rows: &[Row; 4]| -> [Pair; 4] {
            let packed: f32x8<S> =
                u64x4::from_fn(simd, inlined!(|at| bytemuck::cast(fetch(rows[at])))).bitcast();
            let (low, high) = packed.widen();
            let low = (low * units + rounders - rounders).max(floors);
            let high = (high * units + rounders - rounders).max(floors);
            bytemuck::cast([low.to_array(), high.to_array()])
        });
        let ((steps, rest), (out, out_rest)) = (rows.as_chunks(), out.as_chunks_mut());
        for (out, rows) in out.iter_mut().zip(steps) {
            *out = widen_four(rows);
        }
        if !rest.is_empty() {
            out_rest.copy_from_slice(&widen_four(&padded(rest))[..rest.len()]);
        }
    }

    #[inline(always)]
    fn weigh<S: Simd>(&self, simd: S, weights: impl Iterator<Item = f64>, pairs: &mut [Pair]) {
        let [rounders, floors] = rounding(simd, self.scale.weighted);
        for (pair, weight) in bytemuck::cast_slice_mut::<_, [f64; 2]>(pairs).iter_mut().zip(weights)
        {
            (f64x2::load_array_ref(simd, pair) * weight + rounders - rounders)
                .max(floors)
                .store_array(pair);
        }
    }
}

/// The rounders of a gradient and a hessian, and their floors. A hessian stays positive, which is
/// how a histogram knows that a bin has rows.
#[inline(always)]
fn rounding<S: Simd>(simd: S, [gradient, hessian]: [Grid; 2]) -> [f64x2<S>; 2] {
    [
        f64x2::load_array(simd, [gradient.rounder, hessian.rounder]),
        f64x2::load_array(simd, [f64::NEG_INFINITY, hessian.unit]),
    ]
}
