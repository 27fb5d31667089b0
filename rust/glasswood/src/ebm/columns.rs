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
    fn blank(feature: &EbmFeature, direction: Option<Direction>, rows: usize) -> Result<Self> {
        let bins = feature.levels[0].count();
        Ok(Column {
            codes: if bins <= 1 << 16 {
                Codes::Short(zeros(rows, 1)?)
            } else {
                Codes::Word(zeros(rows, 1)?)
            },
            bins,
            is_nominal: feature.is_nominal(),
            sign: direction.map_or(0.0, |direction| direction.sign() as f32),
            has_missing: false,
            has_unknown: false,
        })
    }

    /// Bins a feature's values in the rows from `first` on. Training rows also widen its bounds.
    fn put(
        &mut self,
        feature: &mut EbmFeature,
        (first, values): (usize, &[f64]),
        is_training: bool,
        runtime: &Runtime,
    ) {
        let (bins, found) = (&feature.levels[0], &mut [0; READ_ROWS][..values.len()]);
        vectorized!(runtime.simd, _ => bins.assign(values, found));
        match &mut self.codes {
            Codes::Short(all) => {
                all[first..].iter_mut().zip(&*found).for_each(|(code, &bin)| *code = bin as u16)
            }
            Codes::Word(all) => all[first..][..found.len()].copy_from_slice(found),
        }
        if is_training {
            self.has_missing |= found.contains(&0);
            self.has_unknown |= found.contains(&(self.bins as u32 - 1));
            let bounds = feature.bounds.unwrap_or([f64::INFINITY, f64::NEG_INFINITY]);
            let bounds = values.iter().fold(bounds, |[low, high], &x| [low.min(x), high.max(x)]);
            feature.bounds = (bins.cuts().is_some() && bounds[0] <= bounds[1]).then_some(bounds);
        }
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
    let blank =
        |(feature, direction): (_, &_)| Column::blank(feature, *direction, targets.numbers.len());
    let mut columns = features.iter().zip(directions).map(blank).collect::<Result<Vec<_>>>()?;
    for (set, rows) in sets.iter().zip(&targets.sets) {
        let numbers = &targets.numbers[rows.clone()];
        set.each_batch(|first, batch| {
            let skipped = numbers.partition_point(|&row| (row as usize) < first);
            let all = columns.par_iter_mut().zip(&mut *features).enumerate();
            all.try_for_each(|(at, (column, feature))| {
                let (mut values, mut done) = ([0.0; READ_ROWS], skipped);
                for block in blocks(first..first + batch.rows(), READ_ROWS) {
                    runtime.interrupt.check()?;
                    batch.read(at, block.start - first, &mut values[..block.len()]);
                    let mut kept = 0;
                    for &row in
                        numbers[done..].iter().take_while(|&&row| (row as usize) < block.end)
                    {
                        (values[kept], kept) = (values[row as usize - block.start], kept + 1);
                    }
                    column.put(
                        feature,
                        (rows.start + done, &values[..kept]),
                        rows.start == 0,
                        runtime,
                    );
                    done += kept;
                }
                Ok(())
            })
        })?;
    }
    Ok(columns)
}
