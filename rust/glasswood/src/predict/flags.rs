//! Splits on categories as bits.
//!
//! Eight splits of one feature share a plane, in which a row's byte says where it goes at each, and
//! splits that share a set share a bit. They are all decided before any tree is run, so the trees
//! only ever compare bytes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{prelude::*, u8x16, u8x64};
use foldhash::HashMap;

use super::masks::{self, Mask, Plane, bytes_mut};
use super::{BLOCK_ROWS, Job};
use crate::data::Schema;
use crate::tree::{CategorySet, Split, Tree};

/// Each category's bytes. A missing value counts as the category after the last.
enum Flags {
    /// For each plane, so many runs of 16 categories: what one vector shuffle looks up.
    Tables(usize, Vec<[u8; 16]>),
    /// With over 255 categories, most are in few splits. Each lists its planes that are not zero.
    Lists(HashMap<usize, Vec<(u32, u8)>>),
}

/// A feature that is split by categories.
struct Input {
    feature: usize,
    categories: usize,
    planes: Range<usize>,
    bytes: Flags,
}

pub(super) struct Flagger {
    inputs: Vec<Input>,
    /// Each split's bit among those of all planes, by its tree and its left child.
    bits: HashMap<(usize, usize), usize>,
    pub planes: Range<usize>,
}

impl Flagger {
    pub fn new(trees: &[Arc<Tree>], schema: &Schema, first_plane: usize) -> Self {
        let mut by_feature: BTreeMap<_, Vec<(usize, &Split, &CategorySet)>> = BTreeMap::new();
        let has_categories = schema.kinds().iter().any(|kind| kind.category_count().is_some());
        for (at, tree) in trees.iter().enumerate().filter(|_| has_categories) {
            for split in tree.nodes.iter().flat_map(|node| &node.split) {
                let count = schema.kinds()[split.feature].category_count();
                if let Some((count, set)) = count.zip(split.rule.set()) {
                    by_feature.entry((split.feature, count)).or_default().push((at, split, set));
                }
            }
        }
        let (mut inputs, mut bits, mut end) = (Vec::new(), HashMap::default(), first_plane);
        for ((feature, categories), splits) in by_feature {
            let (mut flags, mut distinct) = (HashMap::default(), vec![]);
            for (tree, split, set) in splits {
                let flag =
                    *flags.entry((set.identity(), split.missing_goes_left)).or_insert_with(|| {
                        distinct.push(split);
                        distinct.len() - 1
                    });
                bits.insert((tree, split.left), 8 * end + flag);
            }
            let planes = end..end + distinct.len().div_ceil(8);
            end = planes.end;
            inputs.push(Input {
                feature,
                categories,
                planes,
                bytes: Flags::new(&distinct, categories),
            });
        }
        Flagger { inputs, bits, planes: first_plane..end }
    }

    /// A split's plane and its bit in it, if it is on categories.
    pub fn place(&self, tree: usize, split: &Split) -> Option<(usize, u8)> {
        self.bits.get(&(tree, split.left)).map(|bit| (bit / 8, (bit % 8) as u8))
    }

    /// Fills its own among all `planes`, and for each of those the `masks` of its flags.
    #[inline(always)]
    pub fn read_block<S: Simd>(
        &self,
        simd: S,
        job: &Job,
        planes: &mut [Plane],
        masks: &mut [[Mask; 8]],
    ) {
        let (mut values, rows) = ([0.0; BLOCK_ROWS], job.rows.len());
        for input in &self.inputs {
            let planes = &mut planes[input.planes.clone()];
            job.features.read(input.feature, job.rows.start, &mut values[..rows]);
            match &input.bytes {
                Flags::Tables(runs, tables) => {
                    let mut codes = [0; BLOCK_ROWS];
                    for (code, value) in codes.iter_mut().zip(values) {
                        *code = input.position(value) as u8;
                    }
                    for (plane, table) in planes.iter_mut().zip(tables.chunks_exact(*runs)) {
                        look_up(simd, table, &codes, plane);
                    }
                }
                Flags::Lists(lists) => {
                    planes.fill(Plane::default());
                    for (row, &value) in values[..rows].iter().enumerate() {
                        for &(plane, byte) in input.listed(lists, value) {
                            bytes_mut(&mut planes[plane as usize])[row] = byte;
                        }
                    }
                }
            }
        }
        for (plane, masks) in planes[self.planes.clone()].iter().zip(masks) {
            masks::store(masks::to_bits(simd, plane), masks);
        }
    }

    /// `value` gives the row's value of a feature.
    pub fn read_row(&self, value: impl Fn(usize) -> f64, bytes: &mut [u8]) {
        for input in &self.inputs {
            let (value, bytes) = (value(input.feature), &mut bytes[input.planes.clone()]);
            match &input.bytes {
                Flags::Tables(runs, tables) => {
                    let own = &tables.as_flattened()[input.position(value)..];
                    (0..).zip(bytes).for_each(|(plane, byte)| *byte = own[16 * runs * plane]);
                }
                Flags::Lists(lists) => {
                    bytes.fill(0);
                    let listed = input.listed(lists, value);
                    listed.iter().for_each(|&(plane, byte)| bytes[plane as usize] = byte);
                }
            }
        }
    }
}

impl Flags {
    fn new(splits: &[&Split], categories: usize) -> Self {
        let set_bits = splits.iter().enumerate().flat_map(|(at, split)| {
            let members = split.rule.categories().iter().map(|&code| code as usize);
            let right = members.chain((!split.missing_goes_left).then_some(categories));
            right.map(move |code| (code, at / 8, 1 << (at % 8)))
        });
        if categories <= u8::MAX.into() {
            let runs = categories / 16 + 1;
            let mut tables = vec![[0; 16]; splits.len().div_ceil(8) * runs];
            set_bits
                .for_each(|(code, plane, bit)| tables[plane * runs + code / 16][code % 16] |= bit);
            return Flags::Tables(runs, tables);
        }
        let mut lists = HashMap::<_, Vec<(u32, u8)>>::default();
        for (code, plane, bit) in set_bits {
            let list = lists.entry(code).or_default();
            match list.last_mut() {
                Some(last) if last.0 == plane as u32 => last.1 |= bit,
                _ => list.push((plane as u32, bit)),
            }
        }
        Flags::Lists(lists)
    }
}

impl Input {
    #[inline(always)]
    fn position(&self, value: f64) -> usize {
        // `min` passes over NaN.
        value.min(self.categories as f64) as usize
    }

    #[inline(always)]
    fn listed<'a>(&self, lists: &'a HashMap<usize, Vec<(u32, u8)>>, value: f64) -> &'a [(u32, u8)] {
        lists.get(&self.position(value)).map_or(&[], Vec::as_slice)
    }
}

#[inline(always)]
fn look_up<S: Simd>(simd: S, table: &[[u8; 16]], codes: &[u8; BLOCK_ROWS], out: &mut Plane) {
    for (codes, out) in codes.as_chunks().0.iter().zip(bytes_mut(out).as_chunks_mut().0) {
        let codes = u8x64::load_array_ref(simd, codes);
        let (runs, places, mut bytes) = (codes >> 4, codes & 15, u8x64::splat(simd, 0));
        for (at, run) in table.iter().enumerate() {
            let run = u8x64::block_splat(u8x16::load_array_ref(simd, run));
            bytes = runs.simd_eq(at as u8).select(run.swizzle_dyn_within_blocks(places), bytes);
        }
        bytes.store_array(out);
    }
}
