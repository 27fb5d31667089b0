//! Values as one-byte ranks among the model's own thresholds.
//!
//! A feature has a plane of ranks for each run of 255 thresholds and each direction that missing
//! values take: they rank lowest in one and highest in the other. Any split at a threshold is then
//! one comparison of bytes.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::Simd;
use foldhash::HashMap;

use super::flags::Flagger;
use super::{BLOCK_ROWS, Job};
use crate::binning::Cuts;
use crate::data::Schema;
use crate::math::{from_sort_key, sort_key};
use crate::tree::{Rule, Split, Tree};

const SEGMENT: u32 = 255;

/// A byte for each row of a block. Ranks are offset by 128, because vectors compare signed bytes.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct Plane(pub [i8; BLOCK_ROWS]);

/// What a plane holds.
#[derive(Clone, Copy, PartialEq)]
struct Ranking {
    /// A position in [`Ranker::ordered`].
    input: u32,
    first_threshold: u32,
    /// The rank that says a value is missing, and the byte that it becomes.
    missing: (u32, u8),
}

impl Ranking {
    /// That of a split at the threshold of this rank among so many.
    fn of(input: usize, [rank, thresholds]: [u32; 2], missing_goes_left: bool) -> Ranking {
        let missing = (thresholds + 1, if missing_goes_left { 0 } else { u8::MAX });
        Ranking { input: input as u32, first_threshold: rank - rank % SEGMENT, missing }
    }

    #[inline(always)]
    fn byte(self, rank: u32) -> u8 {
        let local = rank.saturating_sub(self.first_threshold).min(SEGMENT) as u8;
        if rank == self.missing.0 { self.missing.1 } else { local }
    }
}

/// A split's feature, its threshold's place in the order of all floats, and where missing values go.
type Test = (usize, u64, bool);

fn test_of(split: &Split) -> Option<Test> {
    let Rule::Threshold(threshold) = split.rule else { return None };
    Some((split.feature, sort_key(threshold + 0.0), split.missing_goes_left))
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
    /// One for each plane, feature after feature.
    rankings: Vec<Ranking>,
    /// Each ordered feature's planes.
    planes_of: HashMap<usize, Range<usize>>,
    /// Each test's plane, and the byte that a row's must be above.
    tests: HashMap<Test, (u32, u8)>,
    /// Each plane's byte for a zero, of which sparse rows are full.
    zeros: Vec<u8>,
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
        let mut tests = HashMap::default();
        splits.filter_map(test_of).for_each(|test| _ = tests.entry(test).or_insert((0, 0)));
        let mut sorted = Vec::from_iter(tests.iter_mut().map(|(test, place)| (*test, place)));
        sorted.sort_unstable_by_key(|own| own.0);
        let (mut ordered, mut rankings, mut planes_of) =
            (Vec::new(), Vec::new(), HashMap::default());
        for own in sorted.chunk_by_mut(|a, b| a.0.0 == b.0.0) {
            let (feature, first_plane) = (own[0].0.0, rankings.len());
            let cuts = Vec::from_iter(
                own.chunk_by(|a, b| a.0.1 == b.0.1).map(|same| from_sort_key(same[0].0.1)),
            );
            for (rank, same) in (0..).zip(own.chunk_by_mut(|a, b| a.0.1 == b.0.1)) {
                for ((.., missing_goes_left), place) in same {
                    let ranking =
                        Ranking::of(ordered.len(), [rank, cuts.len() as u32], *missing_goes_left);
                    // A run of thresholds has at most two planes, and they are the latest.
                    let known =
                        (0..rankings.len()).rev().take(2).find(|&at| rankings[at] == ranking);
                    rankings.extend(known.is_none().then_some(ranking));
                    **place = (known.unwrap_or(rankings.len() - 1) as u32, (rank % SEGMENT) as u8);
                }
            }
            planes_of.insert(feature, first_plane..rankings.len());
            ordered.push((feature, Cuts::new(cuts)));
        }
        let zeros =
            rankings.iter().map(|own| own.byte(ordered[own.input as usize].1.rank(0.0))).collect();
        let flagger = Flagger::new(trees, schema, rankings.len());
        Ranker { ordered, rankings, planes_of, tests, zeros, flagger }
    }

    /// The plane that a split of this tree reads, and its condition.
    pub fn source(&self, tree: usize, split: &Split) -> (usize, Condition) {
        if let Some((plane, above)) = test_of(split).map(|test| self.tests[&test]) {
            return (plane as usize, Condition::Above(above));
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
        let byte = |(&ranking, &zero): (&Ranking, &u8)| match job
            .features
            .implied(self.ordered[ranking.input as usize].0)
        {
            0.0 => zero,
            other => self.byte_of(ranking, other),
        };
        known.extend(self.rankings.iter().zip(&self.zeros).skip(known.len()).map(byte));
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
