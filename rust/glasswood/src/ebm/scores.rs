//! What a group of bags has learnt for one term, now and as of each bag's best pass.

use fearless_simd::prelude::*;

use super::shape::Shape;
use crate::error::Result;
use crate::memory::zeros;
use crate::simd::Lanes;

/// For each bag, how many passes its best model includes.
pub(super) type BestPasses = [usize; Lanes::COUNT];

/// The sum of the updates that have the same cells.
#[derive(Clone, Default)]
pub(super) struct Layer {
    pub now: Vec<Lanes>,
    /// Brought up to date only when `now` is about to change.
    pub best: Vec<Lanes>,
    /// How many passes `now` includes.
    passes: usize,
}

impl Layer {
    #[inline(always)]
    pub fn keep_best<S: Simd>(&mut self, simd: S, best_passes: &BestPasses) {
        let is_best =
            Lanes(best_passes.map(|best| f32::from(best >= self.passes))).get(simd).simd_gt(0.0);
        if is_best.any_true() {
            for (best, now) in self.best.iter_mut().zip(&self.now) {
                best.set(is_best.select(now.get(simd), best.get(simd)));
            }
        }
    }

    #[inline(always)]
    pub fn add<S: Simd>(
        &mut self,
        simd: S,
        update: &[Lanes],
        factors: Lanes,
        pass: usize,
        best_passes: &BestPasses,
    ) -> Result<()> {
        if self.now.is_empty() {
            (self.now, self.best) = (zeros(update.len(), 1)?, zeros(update.len(), 1)?);
        }
        self.keep_best(simd, best_passes);
        for (score, update) in self.now.iter_mut().zip(update) {
            score.add(update.get(simd) * factors.get(simd));
        }
        self.passes = pass + 1;
        Ok(())
    }
}

/// The best scores in the cells of `shape`, from a layer for each of its turns.
#[inline(always)]
pub(super) fn best_table<S: Simd>(
    simd: S,
    shape: Shape,
    layers: &mut [Layer],
    best_passes: &BestPasses,
    outputs: usize,
) -> Result<Vec<Lanes>> {
    let mut table: Vec<Lanes> = zeros(shape.cells(), outputs)?;
    let mut line = Vec::new();
    for (turn, layer) in layers.iter_mut().enumerate().filter(|(_, layer)| !layer.now.is_empty()) {
        layer.keep_best(simd, best_passes);
        let Shape::Pair([down, across]) = shape.in_pass(turn) else {
            return Ok(std::mem::take(&mut layer.best));
        };
        let mut spelt = None;
        for (bin, row) in table.chunks_exact_mut(across.column.bins * outputs).enumerate() {
            let place = usize::from(down.place(bin as u16));
            if spelt.replace(place) != Some(place) {
                let cell = |bin: usize| {
                    (place * across.places + usize::from(across.place(bin as u16))) * outputs
                };
                line.clear();
                for bin in 0..across.column.bins {
                    line.extend(layer.best[cell(bin)..][..outputs].iter().copied());
                }
            }
            for (score, part) in row.iter_mut().zip(&line) {
                score.add(part.get(simd));
            }
        }
    }
    Ok(table)
}
