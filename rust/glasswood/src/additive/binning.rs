//! From a feature's values to positions along one axis of a table.

use std::hint::select_unpredictable;

use crate::binning::Cuts;
use crate::data::{FeatureKind, is_unknown};
use crate::error::{Result, ensure};

/// The bins of a feature. The first holds missing values. The last holds unknown ones: unseen
/// categories, and text that is no number.
#[derive(Clone, Debug, PartialEq)]
pub struct Binning {
    rule: Rule,
    count: usize,
}

#[derive(Clone, Debug, PartialEq)]
enum Rule {
    Cuts(Cuts),
    Categories(Vec<u32>),
}

impl Binning {
    pub(crate) fn from_cuts(cuts: Vec<f64>) -> Result<Self> {
        let are_ascending = cuts.is_sorted_by(|a, b| a < b) && !cuts.iter().any(|cut| cut.is_nan());
        ensure!(are_ascending, Parameter, "cuts must be numbers in strictly ascending order");
        Ok(Binning { count: cuts.len() + 3, rule: Rule::Cuts(Cuts::new(cuts)) })
    }

    pub(crate) fn from_categories(bins: Vec<u32>) -> Self {
        let count = bins.iter().max().map_or(0, |last| *last as usize) + 2;
        Binning { rule: Rule::Categories(bins), count }
    }

    /// The cuts of a continuous feature. A value's bin is 1 plus the number of cuts at or below it.
    pub fn cuts(&self) -> Option<&[f64]> {
        if let Rule::Cuts(cuts) = &self.rule { Some(cuts) } else { None }
    }

    /// Otherwise, the bin of each category in the schema. Several may share one.
    pub fn categories(&self) -> Option<&[u32]> {
        if let Rule::Categories(bins) = &self.rule { Some(bins) } else { None }
    }

    /// The number of bins, those for missing and unknown values included.
    pub fn count(&self) -> usize {
        self.count
    }

    pub(super) fn suits(&self, kind: &FeatureKind) -> bool {
        match (&self.rule, kind) {
            (Rule::Cuts(_), FeatureKind::Ordered(_) | FeatureKind::Empty) => true,
            (Rule::Categories(bins), FeatureKind::Categorical(all) | FeatureKind::Coded(all)) => {
                bins.len() == all.len() && !bins.contains(&0) && self.count <= all.len() + 2
            }
            _ => false,
        }
    }

    /// Writes the bin of each value that [`Features`](crate::data::Features) yields.
    #[inline(always)]
    pub(crate) fn assign(&self, values: &[f64], out: &mut [u32]) {
        let last = self.count as u32 - 1;
        let absent = |value: f64| select_unpredictable(is_unknown(value), last, 0);
        match &self.rule {
            Rule::Cuts(cuts) => {
                cuts.assign(values, out);
                for (bin, &value) in out.iter_mut().zip(values) {
                    *bin = select_unpredictable(value.is_nan(), absent(value), *bin + 1);
                }
            }
            Rule::Categories(bins) => {
                for (bin, &code) in out.iter_mut().zip(values) {
                    // The low bits of this sum are the code, and are out of range for NaN.
                    let position = (code + (1u64 << 52) as f64).to_bits() & ((1 << 52) - 1);
                    *bin = bins.get(position as usize).copied().unwrap_or_else(|| absent(code));
                }
            }
        }
    }

    /// The coarsest bins that each lie within one bin of every one of `all`. These are all cuts, or
    /// all cover the same categories. `keeps_order` numbers categories as `all` do, else by value.
    pub(super) fn union(all: &[Binning], keeps_order: bool) -> Result<Binning> {
        let Some(first) = all.iter().find_map(Binning::categories) else {
            let mut cuts: Vec<f64> =
                all.iter().filter_map(Binning::cuts).flatten().copied().collect();
            cuts.sort_unstable_by(f64::total_cmp);
            cuts.dedup();
            return Binning::from_cuts(cuts);
        };
        let key = |at: usize| {
            Vec::from_iter(all.iter().filter_map(Binning::categories).map(|bins| bins[at]))
        };
        let mut keys: Vec<(Vec<u32>, usize)> = (0..first.len()).map(|at| (key(at), at)).collect();
        keys.sort_unstable();
        let mut groups: Vec<_> = keys.chunk_by(|a, b| a.0 == b.0).collect();
        if !keeps_order {
            groups.sort_unstable_by_key(|group| group[0].1);
        }
        let mut bins = vec![0; first.len()];
        for (bin, group) in (1..).zip(groups) {
            group.iter().for_each(|(_, at)| bins[*at] = bin);
        }
        Ok(Binning::from_categories(bins))
    }

    /// For each of these bins, the one of `coarse` that holds it.
    pub(crate) fn within(&self, coarse: &Binning) -> Vec<u32> {
        let mut holders = vec![coarse.count as u32 - 1; self.count];
        holders[0] = 0;
        match &self.rule {
            Rule::Cuts(cuts) => {
                let lowest = Vec::from_iter([f64::NEG_INFINITY].iter().chain(&**cuts).copied());
                coarse.assign(&lowest, &mut holders[1..self.count - 1]);
            }
            Rule::Categories(bins) => {
                let pairs = bins.iter().zip(coarse.categories().unwrap_or_default());
                pairs.for_each(|(bin, holder)| holders[*bin as usize] = *holder);
            }
        }
        holders
    }

    /// The same bins for a longer list of categories, given with each one's place in the old list.
    /// The new ones stay unknown. Only [`Self::union`] and [`Self::within`] can take the result.
    pub(super) fn widened(&self, places: &[Option<usize>]) -> Binning {
        let bins = self.categories().unwrap_or_default();
        let bin = |place: &Option<usize>| place.map_or(self.count as u32 - 1, |at| bins[at]);
        Binning { rule: Rule::Categories(places.iter().map(bin).collect()), count: self.count }
    }
}

/// Finer bins as parts of coarser ones.
pub(super) struct Parts {
    /// For each, the bin that holds it and its share of that bin's weight.
    pub holders: Vec<u32>,
    pub shares: Vec<f64>,
}

impl Parts {
    /// Where the rows lay within a bin is not known, so its parts share its weight evenly: those,
    /// that is, that reach into the `bounds` of the training values.
    pub fn new(fine: &Binning, coarse: &Binning, bounds: Option<[f64; 2]>) -> Self {
        let mut occupied = [0, fine.count as u32];
        if let Some(bounds) = bounds.filter(|_| fine.cuts().is_some()) {
            fine.assign(&bounds, &mut occupied);
        }
        let is_likely = |bin: u32| (occupied[0]..=occupied[1]).contains(&bin);
        let (holders, mut totals) = (fine.within(coarse), vec![[0.0; 2]; coarse.count]);
        for (bin, &holder) in (0..).zip(&holders) {
            totals[holder as usize][usize::from(is_likely(bin))] += 1.0;
        }
        let share = |(bin, &holder): (u32, &u32)| match totals[holder as usize] {
            [others, 0.0] => 1.0 / others,
            [_, likely] => f64::from(is_likely(bin)) / likely,
        };
        Parts { shares: (0..).zip(&holders).map(share).collect(), holders }
    }

    /// For a feature that was always missing, and so takes any value as missing.
    pub fn of_missing(fine: &Binning) -> Self {
        Parts {
            holders: vec![0; fine.count],
            shares: (0..fine.count).map(|bin| f64::from(bin == 0)).collect(),
        }
    }
}
