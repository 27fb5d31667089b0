//! The search of one block's sums, whichever form they have.

use fearless_simd::Simd;

use super::search::Search;
use super::{Growth, categorical, ordered};
use crate::binning::{Bins, Stored};
use crate::histogram::{Block, BlockSums, Entry, Running};
use crate::sampling::ColumnSample;
use crate::simd::inlined;
use crate::sum::Pair;

/// Up to this many entries of a sparse feature, trying every subset is the quickest way to dismiss it.
const FEW_ENTRIES: usize = 3;

#[derive(Default)]
pub(super) struct Scratch {
    running: Running,
    pairs: Vec<Pair>,
    entries: Vec<Entry>,
    order: Vec<u64>,
}

impl Growth<'_, '_> {
    #[inline(always)]
    pub(super) fn search_block<S: Simd>(
        &self,
        simd: S,
        search: &mut Search,
        (block, sums): (&Block, &BlockSums),
        columns: &ColumnSample,
    ) {
        let histograms = &self.grower.histograms;
        let Scratch { running, pairs, entries, order } = &mut *self.grower.scratch.get();
        let (limits, total) = (self.settings.categories, search.total);
        let sign = inlined!(|feature| self.constraints.sign(feature));
        let implied =
            inlined!(|feature| Some((histograms.matrix.sparse_column(feature)?.implied, total)));
        match sums {
            BlockSums::Narrow(all) => {
                for &feature in block.features.iter().filter(|&&at| columns.contains(at)) {
                    let totals = histograms.totals_of(feature, all);
                    if let Bins::Categories(count) = histograms.bins[feature] {
                        let entries = categorical::occupied(totals, entries);
                        categorical::search(search, (feature, count), entries, limits, order);
                    } else {
                        ordered::search(simd, search, (feature, sign(feature)), totals, None);
                    }
                }
            }
            BlockSums::Wide(list) => {
                let is_sparse = histograms.matrix.sparse_column(block.features[0]).is_some();
                for (feature, items) in list.features() {
                    let items = &list.items[items];
                    if (is_sparse && is_hopeless(search, items)) || !columns.contains(feature) {
                        continue;
                    }
                    let (bins, implied) = (&histograms.bins[feature], implied(feature));
                    if let Bins::Categories(count) = *bins {
                        let entries = categorical::present(items, count, implied, entries);
                        categorical::search(search, (feature, count), entries, limits, order);
                    } else {
                        let items = (items, inlined!(|_, entry| entry));
                        let (totals, bins) = running.fill(items, bins.count() as u32, implied);
                        ordered::search(simd, search, (feature, sign(feature)), totals, Some(bins));
                    }
                }
            }
            BlockSums::Sorted(list) => {
                pairs.resize(pairs.len().max(list.items.len()), Pair::default());
                let pairs = self.gradients.gather(simd, 0, &list.items, pairs);
                for (feature, items) in list.features().filter(|(at, _)| columns.contains(*at)) {
                    let (items, pairs) = (&list.items[items.clone()], &pairs[items]);
                    let entry = inlined!(|at: usize, item: Stored| Entry {
                        bin: item.code,
                        sums: pairs[at]
                    });
                    let missing = histograms.bins[feature].count() as u32;
                    let (totals, bins) = running.fill((items, entry), missing, implied(feature));
                    ordered::search(simd, search, (feature, sign(feature)), totals, Some(bins));
                }
            }
        }
    }
}

/// One side of any split of a sparse feature holds nothing but some of its entries.
#[inline(always)]
fn is_hopeless(search: &Search, entries: &[Entry]) -> bool {
    let fails = inlined!(|sums: Pair| search.promise(sums.gradient, sums.hessian) <= 0.0);
    match *entries {
        [only] => fails(only.sums),
        _ if entries.len() > FEW_ENTRIES => false,
        _ => {
            let at = inlined!(|at: usize| entries
                .get(at)
                .map_or_else(Pair::default, |entry| entry.sums));
            let (a, b, c) = (at(0), at(1), at(2));
            fails(a)
                & fails(b)
                & fails(a + b)
                & fails(a + c)
                & fails(b + c)
                & fails(a + b + c)
                & (entries.len() < 3 || fails(c))
        }
    }
}
