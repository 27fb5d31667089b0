//! The sums of a batch of nodes over the rows of all workers.
//!
//! Each worker arranges its blocks to suit its own rows, so sums travel feature by feature.

use std::ops::Range;

use rayon::prelude::*;

use super::list::{Entry, List};
use super::{Block, BlockSums, Histograms, NodeRows, Source, Totals};
use crate::sum::Pair;

/// Where each feature's sums lie among a node's numbers.
struct Message {
    places: Vec<Range<usize>>,
    length: usize,
}

impl Histograms {
    fn message(&self, blocks: &[Block]) -> Message {
        let mut places = vec![0..0; self.bins.len()];
        for block in blocks {
            let size = if matches!(block.source, Source::Slots(_)) {
                size_of::<Totals>()
            } else {
                size_of::<Pair>()
            };
            for &feature in &block.features {
                places[feature].end = self.places[feature].len() * size / size_of::<f64>();
            }
        }
        let mut length = 0;
        for place in &mut places {
            *place = length..length + place.end;
            length = place.end;
        }
        Message { places, length: length.max(1) }
    }

    /// What one node adds to a message. It is the same on all workers.
    pub fn pooled_bytes(&self, blocks: &[Block]) -> usize {
        self.message(blocks).length * size_of::<f64>()
    }

    /// [`Self::build`] for every block of several nodes, over all workers, in one meeting. A parent
    /// without sums is left so.
    pub fn build_pooled(
        &self,
        blocks: &[Block],
        nodes: Vec<(NodeRows, &mut [BlockSums])>,
    ) -> Vec<Vec<BlockSums>> {
        let message = self.message(blocks);
        let mut numbers = vec![0.0; message.length * nodes.len()];
        numbers.par_chunks_mut(message.length).zip(&nodes).for_each(|(numbers, (rows, _))| {
            let own: Vec<_> =
                blocks.par_iter().map(|block| self.build(block, rows, None)).collect();
            for (block, sums) in blocks.iter().zip(own) {
                self.write(&message, (block, &sums), numbers, |number, sum| *number = sum);
                self.recycle(sums);
            }
        });
        let mut numbers = self.matrix.peers.add_each(numbers);
        let receive = |(numbers, (_, parent)): (&mut [f64], (NodeRows, &mut [BlockSums]))| {
            let own = blocks.iter().map(|block| self.read(&message, block, numbers)).collect();
            for (block, sums) in blocks.iter().zip(parent) {
                self.write(&message, (block, sums), numbers, |part, whole| *part = whole - *part);
                self.recycle(std::mem::replace(sums, self.read(&message, block, numbers)));
            }
            own
        };
        numbers.par_chunks_mut(message.length).zip(nodes).map(receive).collect()
    }

    fn write(
        &self,
        message: &Message,
        (block, sums): (&Block, &BlockSums),
        numbers: &mut [f64],
        put: impl Fn(&mut f64, f64),
    ) {
        let put_all = |numbers: &mut [f64], sums: &[f64]| {
            numbers.iter_mut().zip(sums).for_each(|(number, sum)| put(number, *sum))
        };
        match sums {
            BlockSums::Narrow(all) => {
                for &feature in &block.features {
                    put_all(
                        &mut numbers[message.places[feature].clone()],
                        bytemuck::cast_slice(self.totals_of(feature, all)),
                    );
                }
            }
            BlockSums::Wide(list) => {
                for (feature, items) in list.features() {
                    for Entry { bin, sums, .. } in &list.items[items] {
                        put_all(
                            &mut numbers[message.places[feature].start + 2 * *bin as usize..],
                            &[sums.gradient, sums.hessian],
                        );
                    }
                }
            }
            BlockSums::Sorted(_) => unreachable!("workers keep no sorted rows"),
        }
    }

    fn read(&self, message: &Message, block: &Block, numbers: &[f64]) -> BlockSums {
        let features = block
            .features
            .iter()
            .map(|&feature| (feature, &numbers[message.places[feature].clone()]));
        if let Source::Slots(_) = block.source {
            let mut totals = self.spare_totals();
            for (feature, own) in features {
                bytemuck::cast_slice_mut(&mut totals[self.places[feature].clone()])
                    .copy_from_slice(own);
            }
            return BlockSums::Narrow(totals);
        }
        let mut list = List::<Entry>::default();
        for (feature, own) in features {
            let (first, pairs) = (list.items.len(), own.as_chunks::<2>().0);
            let entries =
                (0..).zip(pairs).map(|(bin, pair)| Entry::new(bin, bytemuck::cast(*pair)));
            list.items.extend(entries.filter(|entry| entry.sums.has_rows()));
            list.ends.extend((list.items.len() > first).then_some((feature, list.items.len())));
        }
        BlockSums::Wide(list)
    }
}
