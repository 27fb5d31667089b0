//! The bins of the rows that have weight.

use std::ops::Range;

use rayon::prelude::*;

use super::targets::Targets;
use crate::additive::{Binning, EbmFeature};
use crate::data::Direction;
use crate::data::{Features, READ_ROWS, blocks};
use crate::error::Result;
use crate::memory::zeros;
use crate::parallel::Runtime;
use crate::simd::vectorized;

pub(super) enum Codes {
    Short(Vec<u16>),
    Word(Vec<u32>),
}

/// One feature at one level of bins.
pub(super) struct Column {
    pub codes: Codes,
    pub bins: usize,
    pub is_nominal: bool,
    /// 1 or -1 under a monotone constraint, else 0.
    pub sign: f32,
    /// Whether any training row is missing, and whether any is text that is no number.
    pub has_missing: bool,
    has_unknown: bool,
}

impl Column {
    /// Bins a feature of each set, and notes its bounds.
    pub fn read(
        sets: &[Features],
        (at, feature): (usize, &mut EbmFeature),
        direction: Option<Direction>,
        targets: &Targets,
        runtime: &Runtime,
    ) -> Result<Self> {
        let (bins, mut all) = (&feature.levels[0], zeros::<u32>(targets.numbers.len(), 1)?);
        let (mut values, mut bounds) = ([0.0; READ_ROWS], [f64::INFINITY, f64::NEG_INFINITY]);
        for (set, rows) in sets.iter().zip(&targets.sets) {
            let (mut numbers, mut done) = (&targets.numbers[rows.clone()], rows.start);
            for block in blocks(0..set.rows(), READ_ROWS) {
                runtime.interrupt.check()?;
                set.read(at, block.start, &mut values[..block.len()]);
                let kept = numbers
                    .split_off(..numbers.partition_point(|&row| (row as usize) < block.end))
                    .unwrap_or_default();
                for (place, &row) in kept.iter().enumerate() {
                    values[place] = values[row as usize - block.start];
                }
                let values = &values[..kept.len()];
                vectorized!(runtime.simd, _ => bins.assign(values, &mut all[done..][..kept.len()]));
                if rows.start == 0 {
                    bounds =
                        values.iter().fold(bounds, |[low, high], &x| [low.min(x), high.max(x)]);
                }
                done += kept.len();
            }
        }
        feature.bounds = (bins.cuts().is_some() && bounds[0] <= bounds[1]).then_some(bounds);
        Ok(Column {
            has_missing: all[..targets.training_rows()].contains(&0),
            has_unknown: all[..targets.training_rows()].contains(&(bins.count() as u32 - 1)),
            codes: if bins.count() <= 1 << 16 {
                Codes::Short(all.iter().map(|&bin| bin as u16).collect())
            } else {
                Codes::Word(all)
            },
            bins: bins.count(),
            is_nominal: feature.is_nominal(),
            sign: direction.map_or(0.0, |direction| direction.sign() as f32),
        })
    }

    /// The same rows in `coarse`, which joins the bins `fine` that this column has.
    pub fn joined(&self, fine: &Binning, coarse: &Binning) -> Column {
        let holders = fine.within(coarse);
        let codes = match &self.codes {
            Codes::Short(codes) => {
                codes.iter().map(|&bin| holders[usize::from(bin)] as u16).collect()
            }
            Codes::Word(codes) => codes.iter().map(|&bin| holders[bin as usize] as u16).collect(),
        };
        Column { codes: Codes::Short(codes), bins: coarse.count(), ..*self }
    }

    /// The codes of a column in a pair, or of any other that has few enough bins.
    #[inline(always)]
    pub fn shorts(&self) -> &[u16] {
        if let Codes::Short(codes) = &self.codes { codes } else { &[] }
    }

    /// The bins that may hold training rows.
    pub fn used(&self) -> Range<usize> {
        usize::from(!self.has_missing)..self.bins - usize::from(!self.has_unknown)
    }
}

/// Every feature's column for its main term.
pub(super) fn read_all(
    sets: &[Features],
    features: &mut [EbmFeature],
    directions: &[Option<Direction>],
    targets: &Targets,
    runtime: &Runtime,
) -> Result<Vec<Column>> {
    let features = features.par_iter_mut().enumerate().zip(directions);
    features
        .map(|(feature, direction)| Column::read(sets, feature, *direction, targets, runtime))
        .collect()
}
