//! Values as one-byte ranks among the model's own thresholds.
//!
//! A feature has a plane of ranks for each run of 255 thresholds and each direction that missing
//! values take: they rank lowest in one and highest in the other. Any split at a threshold is then
//! one comparison of bytes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fearless_simd::Simd;
use foldhash::HashMap;

use super::flags::Flagger;
use super::{BLOCK_ROWS, Job};
use crate::binning::Cuts;
use crate::data::Schema;
use crate::tree::{Rule, Split, Tree};

const SEGMENT: u32 = 255;

/// A byte for each row of a block. Ranks are offset by 128, because vectors compare signed bytes.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct Plane(pub [i8; BLOCK_ROWS]);

/// What a plane holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Ranking {
    /// A position in [`Ranker::ordered`].
    input: u32,
    first_threshold: u32,
    /// The rank that says a value is missing, and the byte that it becomes.
    missing: (u32, u8),
}

impl Ranking {
    /// That of a split at a threshold, with the byte that a row's must be above.
    fn of(split: &Split, ordered: &[(usize, Cuts)]) -> Option<(Ranking, u8)> {
        let input = ordered.binary_search_by_key(&split.feature, |input| input.0).ok()?;
        let (Rule::Threshold(threshold), cuts) = (&split.rule, &ordered[input].1) else {
            return None;
        };
        let rank = cuts.partition_point(|cut| cut < threshold) as u32;
        let missing = (cuts.len() as u32 + 1, if split.missing_goes_left { 0 } else { u8::MAX });
        Some((
            Ranking { input: input as u32, first_threshold: rank - rank % SEGMENT, missing },
            (rank % SEGMENT) as u8,
        ))
    }

    #[inline(always)]
    fn byte(self, rank: u32) -> u8 {
        let local = rank.saturating_sub(self.first_threshold).min(SEGMENT) as u8;
        if rank == self.missing.0 { self.missing.1 } else { local }
    }
}

/// What makes a row go right, given its byte in a split's plane.
#[derive(Clone, Copy)]
pub(super) enum Condition {
    Above(u8),
    HasBit(u8),
}

pub(super) struct Ranker {
    /// The features that are split at thresholds, in ascending order, with those as their cuts.
    ordered: Vec<(usize, Cuts)>,
    /// One for each plane, in ascending order.
    rankings: Vec<Ranking>,
    /// Each ordered feature's planes.
    planes_of: HashMap<usize, Range<usize>>,
    /// Its planes follow those of the ranks.
    flagger: Flagger,
}

/// A block of rows, ranked. It always has at least one plane.
#[derive(Default)]
pub(super) struct Block {
    pub planes: Vec<Plane>,
    implied: Vec<u8>,
}

/// One row, ranked: a byte for each plane, without the offset, and at least one.
#[derive(Default)]
pub(super) struct Row {
    pub bytes: Vec<u8>,
    values: Vec<f64>,
    ranks: Vec<u32>,
    implied: Vec<u8>,
}

impl Ranker {
    pub fn new(trees: &[Arc<Tree>], schema: &Schema) -> Self {
        let splits = trees.iter().flat_map(|tree| &tree.nodes).flat_map(|node| &node.split);
        let mut thresholds: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
        for split in splits.clone() {
            if let Rule::Threshold(threshold) = split.rule {
                thresholds.entry(split.feature).or_default().push(threshold);
            }
        }
        let mut ordered = Vec::new();
        for (feature, mut cuts) in thresholds {
            cuts.sort_unstable_by(f64::total_cmp);
            cuts.dedup();
            ordered.push((feature, Cuts::new(cuts)));
        }
        let rankings: foldhash::HashSet<_> =
            splits.filter_map(|split| Some(Ranking::of(split, &ordered)?.0)).collect();
        let (mut rankings, mut planes_of) = (Vec::from_iter(rankings), HashMap::default());
        rankings.sort_unstable();
        for (plane, ranking) in rankings.iter().enumerate() {
            planes_of.entry(ordered[ranking.input as usize].0).or_insert(plane..plane).end += 1;
        }
        Ranker {
            flagger: Flagger::new(trees, schema, rankings.len()),
            ordered,
            rankings,
            planes_of,
        }
    }

    /// The plane that a split of this tree reads, and its condition.
    pub fn source(&self, tree: usize, split: &Split) -> (usize, Condition) {
        if let Some((ranking, above)) = Ranking::of(split, &self.ordered) {
            return (
                self.rankings.partition_point(|other| *other < ranking),
                Condition::Above(above),
            );
        }
        let (plane, bit) = self.flagger.place(tree, split).expect("it has no threshold");
        (plane, Condition::HasBit(bit))
    }

    pub fn planes(&self) -> usize {
        self.flagger.planes.end.max(1)
    }

    pub fn has_flags(&self) -> bool {
        !self.flagger.planes.is_empty()
    }

    #[inline(always)]
    pub fn read_block<S: Simd>(&self, simd: S, job: &Job, block: &mut Block) {
        block.planes.resize(self.planes(), Plane([0; BLOCK_ROWS]));
        if job.features.is_sparse() {
            self.read_sparse_planes(job, block);
        } else {
            self.read_planes(job, &mut block.planes);
        }
        self.flagger.read_block(simd, job, &mut block.planes);
    }

    #[inline(always)]
    fn read_planes(&self, job: &Job, planes: &mut [Plane]) {
        let (mut values, mut ranks, rows) = ([0.0; BLOCK_ROWS], [0; BLOCK_ROWS], job.rows.len());
        let mut planes = planes.iter_mut();
        for (rankings, (feature, cuts)) in
            self.rankings.chunk_by(|a, b| a.input == b.input).zip(&self.ordered)
        {
            job.features.read(*feature, job.rows.start, &mut values[..rows]);
            cuts.assign(&values[..rows], &mut ranks[..rows]);
            for (ranking, Plane(plane)) in rankings.iter().zip(&mut planes) {
                for (byte, &rank) in plane.iter_mut().zip(&ranks) {
                    *byte = (ranking.byte(rank) ^ 0x80) as i8;
                }
            }
        }
    }

    #[inline(always)]
    fn read_sparse_planes(&self, job: &Job, Block { planes, implied, .. }: &mut Block) {
        for (plane, byte) in planes.iter_mut().zip(self.implied(job, implied)) {
            plane.0.fill((byte ^ 0x80) as i8);
        }
        for (at, row) in job.rows.clone().enumerate() {
            self.rank_stored(job, row, |plane, byte| planes[plane].0[at] = (byte ^ 0x80) as i8);
        }
    }

    /// Each plane's byte where a sparse table stores nothing. `known` keeps them through a call.
    fn implied<'k>(&self, job: &Job, known: &'k mut Vec<u8>) -> &'k [u8] {
        let byte = |&ranking: &Ranking| {
            self.byte_of(ranking, job.features.implied(self.ordered[ranking.input as usize].0))
        };
        known.extend(self.rankings[known.len()..].iter().map(byte));
        known
    }

    #[inline(always)]
    fn rank_stored(&self, job: &Job, row: usize, mut write: impl FnMut(usize, u8)) {
        job.features.visit_stored(row, |feature, stored| {
            let Some(planes) = self.planes_of.get(&feature) else { return };
            let value = job.features.value_of(feature, stored);
            planes
                .clone()
                .for_each(|plane| write(plane, self.byte_of(self.rankings[plane], value)));
        });
    }

    #[inline(always)]
    fn byte_of(&self, ranking: Ranking, value: f64) -> u8 {
        ranking.byte(self.ordered[ranking.input as usize].1.rank(value))
    }

    pub fn read_row(&self, job: &Job, at: usize, row: &mut Row) {
        let Row { bytes, values, ranks, implied } = row;
        bytes.resize(self.planes(), 0);
        if job.features.is_sparse() {
            bytes[..self.rankings.len()].copy_from_slice(self.implied(job, implied));
            self.rank_stored(job, at, |plane, byte| bytes[plane] = byte);
            let read = |feature| {
                let mut value = [0.0];
                job.features.read(feature, at, &mut value);
                value[0]
            };
            return self.flagger.read_row(&job.trees, read, bytes);
        }
        values.resize(job.features.schema().kinds().len(), 0.0);
        job.features.read_row(at, values);
        self.flagger.read_row(&job.trees, |feature| values[feature], bytes);
        ranks.resize(self.ordered.len(), 0);
        for (rank, (feature, cuts)) in ranks.iter_mut().zip(&self.ordered) {
            *rank = cuts.rank(values[*feature]);
        }
        for (byte, ranking) in bytes.iter_mut().zip(&self.rankings) {
            *byte = ranking.byte(ranks[ranking.input as usize]);
        }
    }
}
