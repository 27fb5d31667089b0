//! The search for the pairs that the main terms leave most to.

use rayon::prelude::*;

use super::columns::Column;
use super::grid::Grid;
use super::group::{Group, specialised};
use super::leaf::Penalty;
use super::shape::Shape;
use super::stage::Context;
use crate::error::Result;
use crate::simd::{Lanes, vectorized};

/// The `count` candidates with the best mean rank of strength over the bags.
pub(super) fn strongest(
    context: &Context,
    groups: &[Group],
    columns: &[Column],
    candidates: Vec<[usize; 2]>,
    count: usize,
) -> Result<Vec<[usize; 2]>> {
    if count >= candidates.len() {
        return Ok(candidates);
    }
    let (outputs, mut ranks) = (context.targets.outputs, vec![0.0; candidates.len()]);
    let mut order: Vec<usize> = (0..candidates.len()).collect();
    for group in groups {
        let turn = group.first_bag / Lanes::COUNT;
        let (counts, penalty) =
            (group.counts(), Penalty::new(context.params, context.targets, group.hessian));
        let strength = |pair: &[usize; 2]| {
            let (shape, mut strength) =
                (Shape::pair(&columns[pair[0]], &columns[pair[1]]).in_pass(turn), Lanes::default());
            let Shape::Pair(axes) = shape else { unreachable!("a pair stays a pair") };
            let rows = context.rows_of(shape, &counts)?;
            context.histograms.visit(&[shape], group.slopes(), outputs, |_, sums| {
                vectorized!(context.runtime.simd, simd => specialised!(outputs => {
                    strength.set(Grid::new(simd, &penalty, axes, outputs, sums, &rows).strength());
                }));
                Ok(())
            })?;
            Ok(strength)
        };
        let strengths: Vec<Lanes> = candidates.par_iter().map(strength).collect::<Result<_>>()?;
        for lane in 0..group.bags {
            order.sort_unstable_by(|&a, &b| {
                strengths[b].0[lane].total_cmp(&strengths[a].0[lane]).then(a.cmp(&b))
            });
            order.iter().enumerate().for_each(|(rank, &at)| ranks[at] += rank as f64);
        }
    }
    let ranks = context.peers.add_each(ranks);
    order.sort_unstable_by_key(|&at| (ranks[at] as u64, at));
    Ok(order[..count].iter().map(|&at| candidates[at]).collect())
}
