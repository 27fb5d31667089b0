//! One feature's values as codes.

use std::ops::Range;
use std::sync::Arc;

use super::Ranking;
use super::bins::Bins;
use super::cuts::Cuts;
use crate::data::{Features, READ_ROWS};
use crate::error::Result;
use crate::memory::zeros;
use crate::parallel::Runtime;
use crate::simd::vectorized;

const MANY_CUTS: usize = 1 << 16;

/// One row's code of one feature.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stored {
    pub row: u32,
    pub code: u32,
}

impl From<Stored> for u32 {
    #[inline(always)]
    fn from(stored: Stored) -> u32 {
        stored.row
    }
}

/// A feature of which most rows have one code.
pub(crate) struct SparseColumn {
    pub implied: u32,
    /// The other rows, in ascending order.
    pub entries: Box<[Stored]>,
    /// The codes up to the highest among those, less the implied one.
    pub cells: usize,
}

impl SparseColumn {
    pub(super) fn new(
        features: &Features,
        feature: usize,
        bins: &Bins,
        values: &mut Vec<f64>,
    ) -> Self {
        let rows = features.stored_in_column(feature, values).unwrap_or_default();
        let implied = bins.code(features.implied(feature));
        let (mut entries, mut last) =
            (Vec::with_capacity(rows.len()), (f64::NAN, bins.code(f64::NAN)));
        for (&row, &value) in rows.iter().zip(&*values) {
            // Many sparse columns store nothing but ones.
            last = if value == last.0 { last } else { (value, bins.code(value)) };
            if last.1 != implied {
                entries.push(Stored { row, code: last.1 });
            }
        }
        let highest = entries.iter().map(|entry| entry.code).max();
        let cells = highest.map_or(0, |highest| highest + u32::from(highest < implied)) as usize;
        SparseColumn { implied, entries: entries.into(), cells }
    }

    pub(super) fn within(&self, rows: &Range<usize>) -> &[Stored] {
        let [start, end] = [rows.start, rows.end]
            .map(|row| self.entries.partition_point(|entry| (entry.row as usize) < row));
        &self.entries[start..end]
    }
}

/// The quickest way to the codes of all rows of one feature.
pub(super) enum Coder {
    Categories(u32),
    Ranked(Arc<Ranking>),
    Cuts(Cuts),
    /// An index of very many cuts is large, so each is used up before the next is made.
    Ready(Vec<u32>),
}

impl Coder {
    pub(super) fn new(
        features: &Features,
        feature: usize,
        bins: &Bins,
        runtime: &Runtime,
    ) -> Result<Self> {
        if let Bins::Ranked(ranking) = bins {
            return Ok(Coder::Ranked(ranking.clone()));
        }
        let Some(starts) = bins.starts() else { return Ok(Coder::Categories(bins.count() as u32)) };
        let coder = Coder::Cuts(Cuts::new(starts.to_vec()));
        if starts.len() < MANY_CUTS || features.table().is_batched() {
            return Ok(coder);
        }
        let (mut codes, mut values) = (zeros(features.rows(), 1)?, [0.0; READ_ROWS]);
        for (start, codes) in (0..).step_by(READ_ROWS).zip(codes.chunks_mut(READ_ROWS)) {
            runtime.interrupt.check()?;
            coder.write((features, feature), start, &mut values[..codes.len()], codes, runtime);
        }
        Ok(Coder::Ready(codes))
    }

    pub(super) fn write(
        &self,
        (features, feature): (&Features, usize),
        start: usize,
        values: &mut [f64],
        codes: &mut [u32],
        runtime: &Runtime,
    ) {
        match self {
            Coder::Ready(all) => codes.copy_from_slice(&all[start..start + codes.len()]),
            Coder::Cuts(cuts) => {
                features.read(feature, start, values);
                vectorized!(runtime.simd, _ => cuts.assign(values, codes));
            }
            Coder::Ranked(ranking) => {
                features.read(ranking.feature, start, values);
                for (code, value) in codes.iter_mut().zip(values) {
                    let place = ranking.places.get(value.min(f64::MAX) as usize);
                    *code = place.map_or(ranking.count as u32, |&place| place.into());
                }
            }
            Coder::Categories(count) => {
                features.read(feature, start, values);
                vectorized!(runtime.simd, _ => for (code, value) in codes.iter_mut().zip(values) {
                    *code = if value.is_nan() { *count } else { *value as u32 };
                });
            }
        }
    }
}
