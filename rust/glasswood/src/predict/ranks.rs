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
use super::masks::{self, Mask, NO_ROWS, Plane, bytes_mut};
use super::{BLOCK_ROWS, Job};
use crate::binning::Cuts;
use crate::data::Schema;
use crate::math::{from_sort_key, sort_key};
use crate::simd::inlined;
use crate::tree::{Rule, Split, Tree};

const SEGMENT: u32 = 255;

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

/// A feature that is split at thresholds.
struct Input {
    feature: usize,
    thresholds: Cuts,
    planes: Range<usize>,
}

pub(super) struct Ranker {
    /// In the order of their features.
    ordered: Vec<Input>,
    /// Each feature's position in `ordered`, if it has one.
    inputs: Vec<u32>,
    /// One for each plane, feature after feature.
    rankings: Vec<Ranking>,
    /// By tree and then by a split's left child, a position in `tests`.
    test_numbers: Vec<Vec<u32>>,
    /// Each distinct test's plane, and the byte that a row's must be above.
    tests: Vec<(u32, u8)>,
    /// Where each plane's masks start, and where the last one's end.
    first_masks: Vec<usize>,
    /// Each plane's byte for a zero, of which sparse rows are full.
    zeros: Vec<u8>,
    /// Its planes follow those of the ranks.
    flagger: Flagger,
}

/// A block of rows, ranked. It always has at least one plane.
#[derive(Default)]
pub(super) struct Block {
    pub planes: Vec<Plane>,
    /// No rows; for each plane of ranks, the rows at or above each; and those that have each flag.
    pub masks: Vec<Mask>,
    implied: Vec<u8>,
}

/// One row, ranked: a byte for each plane, and at least one.
#[derive(Default)]
pub(super) struct Row {
    pub bytes: Vec<u8>,
    values: Vec<f64>,
    ranks: Vec<u32>,
    implied: Vec<u8>,
}

impl Ranker {
    pub fn new(trees: &[Arc<Tree>], schema: &Schema) -> Self {
        let mut numbers = HashMap::default();
        let number_tests = |tree: &Arc<Tree>| {
            let mut own = vec![0; tree.nodes.len()];
            for split in tree.nodes.iter().flat_map(|node| &node.split) {
                let (Some(test), next) = (test_of(split), numbers.len() as u32) else { continue };
                own[split.left] = *numbers.entry(test).or_insert(next);
            }
            own
        };
        let test_numbers = trees.iter().map(number_tests).collect();
        let (mut tests, mut sorted) = (vec![(0, 0); numbers.len()], Vec::from_iter(numbers));
        sorted.sort_unstable_by_key(|(test, _)| *test);
        let (mut ordered, mut rankings) = (Vec::new(), Vec::new());
        let mut inputs = vec![u32::MAX; schema.kinds().len()];
        for own in sorted.chunk_by(|a, b| a.0.0 == b.0.0) {
            let (feature, first_plane) = (own[0].0.0, rankings.len());
            let cuts = Vec::from_iter(
                own.chunk_by(|a, b| a.0.1 == b.0.1).map(|same| from_sort_key(same[0].0.1)),
            );
            for (rank, same) in (0..).zip(own.chunk_by(|a, b| a.0.1 == b.0.1)) {
                for ((.., missing_goes_left), number) in same {
                    let ranking =
                        Ranking::of(ordered.len(), [rank, cuts.len() as u32], *missing_goes_left);
                    // A run of thresholds has at most two planes, and they are the latest.
                    let known =
                        (0..rankings.len()).rev().take(2).find(|&at| rankings[at] == ranking);
                    rankings.extend(known.is_none().then_some(ranking));
                    tests[*number as usize] =
                        (known.unwrap_or(rankings.len() - 1) as u32, (rank % SEGMENT) as u8);
                }
            }
            inputs[feature] = ordered.len() as u32;
            ordered.push(Input {
                feature,
                thresholds: Cuts::new(cuts),
                planes: first_plane..rankings.len(),
            });
        }
        let zeros = rankings
            .iter()
            .map(|own| own.byte(ordered[own.input as usize].thresholds.rank(0.0)))
            .collect();
        let flagger = Flagger::new(trees, schema, rankings.len());
        let mut first_masks = vec![NO_ROWS as usize + 1];
        for (at, own) in rankings.iter().enumerate() {
            let thresholds =
                ordered[own.input as usize].thresholds.len() as u32 - own.first_threshold;
            let ranks = thresholds.min(SEGMENT) as usize + 1;
            first_masks.push(first_masks[at] + ranks.next_multiple_of(16));
        }
        Ranker { ordered, inputs, rankings, test_numbers, tests, first_masks, zeros, flagger }
    }

    /// Where a block has the rows that go right at a split of this tree.
    pub fn mask(&self, tree: usize, split: &Split) -> u32 {
        (match self.source(tree, split) {
            (plane, Condition::Above(byte)) => self.first_masks[plane] + usize::from(byte) + 1,
            (plane, Condition::HasBit(bit)) => self.first_flag_mask(plane) + usize::from(bit),
        }) as u32
    }

    fn first_flag_mask(&self, plane: usize) -> usize {
        self.first_masks[self.rankings.len()] + 8 * (plane - self.rankings.len())
    }

    /// The plane that a split of this tree reads, and its condition.
    #[inline]
    pub fn source(&self, tree: usize, split: &Split) -> (usize, Condition) {
        if let Rule::Threshold(_) = split.rule {
            let (plane, above) = self.tests[self.test_numbers[tree][split.left] as usize];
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
        block.planes.resize(self.planes(), Plane::default());
        if job.features.is_sparse() {
            self.read_sparse_planes(job, block);
        } else {
            self.read_planes(job, &mut block.planes);
        }
        let Block { planes, masks, .. } = block;
        masks.resize(self.first_flag_mask(self.planes()), Mask::default());
        for (plane, &[first, end]) in planes.iter().zip(self.first_masks.array_windows()) {
            masks::write_at_least(simd, plane, masks[first..end].as_chunks_mut().0);
        }
        let flags = masks[self.first_flag_mask(self.rankings.len())..].as_chunks_mut().0;
        self.flagger.read_block(simd, job, planes, flags);
    }

    #[inline(always)]
    fn read_planes(&self, job: &Job, planes: &mut [Plane]) {
        let (mut values, mut ranks, rows) = ([0.0; BLOCK_ROWS], [0; BLOCK_ROWS], job.rows.len());
        for Input { feature, thresholds, planes: own } in &self.ordered {
            job.features.read(*feature, job.rows.start, &mut values[..rows]);
            thresholds.assign(&values[..rows], &mut ranks[..rows]);
            for (ranking, plane) in self.rankings[own.clone()].iter().zip(&mut planes[own.clone()])
            {
                for (byte, &rank) in
                    bytes_mut(plane).iter_mut().zip(&ranks[..rows.next_multiple_of(32)])
                {
                    *byte = ranking.byte(rank);
                }
            }
        }
    }

    #[inline(always)]
    fn read_sparse_planes(&self, job: &Job, Block { planes, implied, .. }: &mut Block) {
        for (plane, byte) in planes.iter_mut().zip(self.implied(job, implied)) {
            bytes_mut(plane).fill(*byte);
        }
        for (at, row) in job.rows.clone().enumerate() {
            self.rank_stored(job, row, |plane, byte| bytes_mut(&mut planes[plane])[at] = byte);
        }
    }

    /// Each plane's byte where a sparse table stores nothing. `known` keeps them through a call.
    fn implied<'k>(&self, job: &Job, known: &'k mut Vec<u8>) -> &'k [u8] {
        let byte = |(&ranking, &zero): (&Ranking, &u8)| match job
            .features
            .implied(self.ordered[ranking.input as usize].feature)
        {
            0.0 => zero,
            other => self.byte_of(ranking, other),
        };
        known.extend(self.rankings.iter().zip(&self.zeros).skip(known.len()).map(byte));
        known
    }

    #[inline(always)]
    fn rank_stored(&self, job: &Job, row: usize, mut write: impl FnMut(usize, u8)) {
        let visit = inlined!(|feature: usize, stored: f64| {
            let Some(input) = self.ordered.get(self.inputs[feature] as usize) else { return };
            let rank = input.thresholds.rank(job.features.value_of(feature, stored));
            for plane in input.planes.clone() {
                write(plane, self.rankings[plane].byte(rank));
            }
        });
        job.features.visit_stored(row, visit);
    }

    #[inline(always)]
    fn byte_of(&self, ranking: Ranking, value: f64) -> u8 {
        ranking.byte(self.ordered[ranking.input as usize].thresholds.rank(value))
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
            return self.flagger.read_row(read, bytes);
        }
        values.resize(job.features.schema().kinds().len(), 0.0);
        job.features.read_row(at, values);
        self.flagger.read_row(|feature| values[feature], bytes);
        ranks.resize(self.ordered.len(), 0);
        for (rank, input) in ranks.iter_mut().zip(&self.ordered) {
            *rank = input.thresholds.rank(values[input.feature]);
        }
        for (byte, ranking) in bytes.iter_mut().zip(&self.rankings) {
            *byte = ranking.byte(ranks[ranking.input as usize]);
        }
    }
}
