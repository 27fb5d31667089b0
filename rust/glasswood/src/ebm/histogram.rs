//! Sums over the rows in each cell of a term.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::shape::{BLOCK_ROWS, Shape};
use crate::data::blocks;
use crate::error::Result;
use crate::objective::Slopes;
use crate::parallel::{PerThread, Runtime};
use crate::simd::vectorized;

/// Rows that are summed in order. Longer runs are halved, which keeps float32 sums accurate and
/// gives other threads work.
const MAX_RUN: usize = 1 << 16;
/// Terms that share a pass hide the wait for a cell that the row before has just updated.
const MAX_BATCH: usize = 4;
/// Together they must stay in the second-level cache.
const MAX_BATCH_CELLS: usize = 5000;

pub(super) struct Histograms<'a> {
    runtime: &'a Runtime,
    spare: PerThread<Vec<Vec<Slopes>>>,
}

impl<'a> Histograms<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        Histograms { runtime, spare: PerThread::new() }
    }

    /// Cuts `items` into batches for [`Self::visit`]. Their sizes change no sum.
    pub fn batches<T>(
        mut items: &mut [T],
        outputs: usize,
        cells: impl Fn(&T) -> usize,
    ) -> Vec<&mut [T]> {
        let most = if outputs > 1 {
            1
        } else {
            items.len().div_ceil(rayon::current_num_threads()).min(MAX_BATCH)
        };
        let mut batches = Vec::new();
        while !items.is_empty() {
            let fits = |count: &usize| {
                items[..*count].iter().map(&cells).sum::<usize>() <= MAX_BATCH_CELLS
            };
            let count = (2..=most.min(items.len())).rfind(fits).unwrap_or(1);
            batches.extend(items.split_off_mut(..count));
        }
        batches
    }

    /// Calls `visit` with each shape's position and its sums, `width` for each cell. `values` has
    /// as many for each row.
    pub fn visit(
        &self,
        shapes: &[Shape],
        values: &[Slopes],
        width: usize,
        mut visit: impl FnMut(usize, &mut [Slopes]) -> Result<()>,
    ) -> Result<()> {
        let mut sums = self.sum(shapes, values, width, 0..values.len() / width)?;
        for (at, part) in split(&mut sums, shapes, width).enumerate() {
            visit(at, part)?;
        }
        self.spare.get().push(sums);
        Ok(())
    }

    fn sum(
        &self,
        shapes: &[Shape],
        values: &[Slopes],
        width: usize,
        rows: Range<usize>,
    ) -> Result<Vec<Slopes>> {
        self.runtime.interrupt.check()?;
        if rows.len() > MAX_RUN {
            let middle = rows.start + rows.len() / 2;
            let half = |rows| move || self.sum(shapes, values, width, rows);
            let (first, second) = rayon::join(half(rows.start..middle), half(middle..rows.end));
            let (mut first, second) = (first?, second?);
            vectorized!(self.runtime.simd, simd => for (sum, more) in first.iter_mut().zip(&second) {
                sum.add(simd, more);
            });
            self.spare.get().push(second);
            return Ok(first);
        }
        let mut sums = self.spare.get().pop().unwrap_or_default();
        sums.clear();
        sums.resize(shapes.iter().map(|shape| shape.cells() * width).sum(), Slopes::default());
        vectorized!(self.runtime.simd, simd => match (shapes.len(), width) {
            (1, 1) => scatter::<_, 1>(simd, shapes, values, 1, rows, &mut sums),
            (2, 1) => scatter::<_, 2>(simd, shapes, values, 1, rows, &mut sums),
            (3, 1) => scatter::<_, 3>(simd, shapes, values, 1, rows, &mut sums),
            (4, 1) => scatter::<_, 4>(simd, shapes, values, 1, rows, &mut sums),
            _ => scatter::<_, 1>(simd, shapes, values, width, rows, &mut sums),
        });
        Ok(sums)
    }
}

fn split<'a>(
    mut sums: &'a mut [Slopes],
    shapes: &[Shape],
    width: usize,
) -> impl Iterator<Item = &'a mut [Slopes]> {
    shapes.iter().filter_map(move |shape| sums.split_off_mut(..shape.cells() * width))
}

#[inline(always)]
fn scatter<S: Simd, const TERMS: usize>(
    simd: S,
    shapes: &[Shape],
    values: &[Slopes],
    width: usize,
    rows: Range<usize>,
    sums: &mut [Slopes],
) {
    debug_assert_eq!(shapes.len(), TERMS);
    let mut parts = split(sums, shapes, width);
    let mut parts: [&mut [Slopes]; TERMS] =
        std::array::from_fn(|_| parts.next().unwrap_or_default());
    let mut cells = [[0; BLOCK_ROWS]; TERMS];
    for block in blocks(rows, BLOCK_ROWS) {
        for (shape, cells) in shapes.iter().zip(&mut cells) {
            shape.locate(block.start, &mut cells[..block.len()]);
        }
        for (row, values) in
            (0..BLOCK_ROWS).zip(values[block.start * width..block.end * width].chunks_exact(width))
        {
            for (part, cells) in parts.iter_mut().zip(&cells) {
                for (sum, value) in
                    part[cells[row] as usize * width..][..width].iter_mut().zip(values)
                {
                    sum.add(simd, value);
                }
            }
        }
    }
}
