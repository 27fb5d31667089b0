//! The search of one block's sums, whichever form they have.

use fearless_simd::Simd;

use super::listed::{self, Codes, Listing};
use super::search::Search;
use super::{Growth, categorical, ordered};
use crate::binning::{Bins, Stored};
use crate::gradients::Gradients;
use crate::histogram::{Block, BlockSums, Entry};
use crate::sampling::ColumnSample;
use crate::simd::{inlined, prefetch, vectorized};
use crate::sum::Pair;

/// Fewer rows' gradients stay in the cache without help.
const MIN_ROWS_TO_PREFETCH: usize = 1 << 17;
/// Up to so many entries of a sparse feature, trying every split is quicker than bounding them.
const FEW_ENTRIES: usize = 32;

#[derive(Default)]
pub(super) struct Scratch {
    pairs: Vec<Pair>,
    listed: listed::Scratch,
    entries: Vec<Entry>,
    order: Vec<u64>,
}

impl Listing for &[Entry] {
    #[inline(always)]
    fn len(&self) -> usize {
        <[Entry]>::len(self)
    }

    #[inline(always)]
    fn bin(&self, item: usize) -> u32 {
        self[item].bin
    }

    fn below(&self, bin: u32) -> usize {
        self.partition_point(|entry| entry.bin < bin)
    }

    #[inline(always)]
    fn read<S: Simd>(&self, _: S, first: usize, out: &mut [Pair]) {
        out.iter_mut().zip(&self[first..]).for_each(|(out, entry)| *out = entry.sums);
    }
}

impl Listing for (&[Stored], &Gradients<'_>) {
    #[inline(always)]
    fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn bin(&self, item: usize) -> u32 {
        self.0[item].code
    }

    fn below(&self, bin: u32) -> usize {
        self.0.partition_point(|item| item.code < bin)
    }

    #[inline(always)]
    fn read<S: Simd>(&self, simd: S, first: usize, out: &mut [Pair]) {
        if self.1.packed.len() > MIN_ROWS_TO_PREFETCH {
            for item in self.0.iter().skip(first + 2 * out.len()).take(out.len()) {
                prefetch(self.1.packed, item.row as usize);
            }
        }
        self.1.gather(simd, 0, &self.0[first..first + out.len()], out);
    }
}

impl Growth<'_, '_> {
    #[inline(always)]
    pub(super) fn codes(&self, feature: usize) -> Codes {
        Codes {
            missing: self.grower.bins()[feature].count() as u32,
            implied: self.grower.matrix().sparse_column(feature).map(|column| column.implied),
        }
    }

    pub(super) fn search_block(
        &self,
        search: &mut Search,
        (block, sums): (&Block, &BlockSums),
        columns: &ColumnSample,
    ) {
        let histograms = &self.grower.histograms;
        let Scratch { pairs, listed, entries, order } = &mut *self.grower.scratch.get();
        let (limits, level) = (self.settings.categories, histograms.runtime.simd);
        let signed = inlined!(|feature| (feature, self.constraints.sign(feature)));
        let codes = inlined!(|feature| self.codes(feature));
        match sums {
            BlockSums::Narrow(all) => vectorized!(level, simd => {
                for &feature in block.features.iter().filter(|&&at| columns.contains(self.grower.feature(at))) {
                    let totals = histograms.totals_of(feature, all);
                    if let Bins::Categories(count) = histograms.bins[feature] {
                        let entries = categorical::occupied(totals, entries);
                        categorical::search(search, (feature, count), entries, limits, order);
                    } else {
                        ordered::search(simd, search, signed(feature), totals);
                    }
                }
            }),
            BlockSums::Wide(list) => vectorized!(level, simd => {
                let is_sparse = codes(block.features[0]).implied.is_some();
                for (feature, items) in list.features() {
                    let items = &list.items[items];
                    if (is_sparse && is_hopeless(search, items)) || !columns.contains(feature) {
                        continue;
                    }
                    if let Bins::Categories(count) = histograms.bins[feature] {
                        let implied = codes(feature).implied.map(|bin| (bin, search.total));
                        let entries = categorical::present(items, count, implied, entries);
                        categorical::search(search, (feature, count), entries, limits, order);
                    } else if items.len() > FEW_ENTRIES
                        || may_improve(search, &items, codes(feature), items.iter().map(|entry| entry.sums))
                    {
                        listed::search(
                            simd,
                            search,
                            signed(feature),
                            (&items, codes(feature)),
                            listed,
                        );
                    }
                }
            }),
            BlockSums::Sorted(list) => vectorized!(level, simd => {
                let are_few = codes(block.features[0]).implied.is_some()
                    && list.items.len() <= FEW_ENTRIES * block.features.len();
                if are_few {
                    pairs.resize(pairs.len().max(list.items.len()), Pair::default());
                    self.gradients.gather(simd, 0, &list.items, pairs);
                }
                for (feature, own) in list.features().filter(|(at, _)| columns.contains(*at)) {
                    let (items, codes) = ((&list.items[own.clone()], &self.gradients), codes(feature));
                    if !are_few || may_improve(search, &items, codes, pairs[own].iter().copied()) {
                        listed::search(simd, search, signed(feature), (&items, codes), listed);
                    }
                }
            }),
        }
    }
}

/// One side of any split of a sparse feature holds nothing but some of its entries. If those are
/// very few, trying every subset is the quickest way to dismiss it.
#[inline(always)]
fn is_hopeless(search: &Search, entries: &[Entry]) -> bool {
    let fails = inlined!(|sums: Pair| search.promise(sums.gradient, sums.hessian) <= 0.0);
    match *entries {
        [only] => fails(only.sums),
        [a, b] => fails(a.sums) & fails(b.sums) & fails(a.sums + b.sums),
        _ => false,
    }
}

/// If the feature is ordered and no entry is missing, that side holds its lowest or its highest
/// entries, which are tried here without a branch. `sums` are the entries'.
#[inline(always)]
fn may_improve(
    search: &Search,
    list: &impl Listing,
    codes: Codes,
    sums: impl DoubleEndedIterator<Item = Pair> + Clone,
) -> bool {
    let Some(implied) = codes.implied.filter(|_| list.bin(list.len() - 1) < codes.missing) else {
        return true;
    };
    let step = inlined!(|(side, is_promising): (Pair, bool), entry: Pair| {
        let side = side + entry;
        let is_heavy = side.hessian >= search.penalty.min_child_weight;
        (side, is_promising | is_heavy & (search.promise(side.gradient, side.hessian) > 0.0))
    });
    let start = (Pair::default(), false);
    sums.clone().rfold(start, step).1 || (implied >= list.bin(0) && sums.fold(start, step).1)
}
