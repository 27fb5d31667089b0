//! An EBM's terms as each feature's share.

use std::borrow::Cow;
use std::sync::Mutex;

use super::{ExplainOptions, Explanation};
use crate::additive::{Block, Ebm, projection};
use crate::data::{Features, Table};
use crate::error::Result;
use crate::parallel::lock;
use crate::predict::PredictOptions;

/// A table that its features share equally.
struct Piece<'a> {
    axes: Vec<(usize, usize)>,
    table: Cow<'a, [f64]>,
}

impl<Scores: AsRef<[f64]> + Sync> Ebm<Scores> {
    /// Each feature's own term plus an equal share of the others that it is in. The base value is
    /// the intercept.
    pub fn explain(&self, table: &Table) -> Result<Explanation> {
        self.explain_with(table, ExplainOptions::default(), &PredictOptions::default())
    }

    /// [`Self::explain`] with interactions or a base margin, which counts towards the base value.
    /// With a background, the values are the exact interventional Shapley values.
    pub fn explain_with(
        &self,
        table: &Table,
        what: ExplainOptions,
        options: &PredictOptions,
    ) -> Result<Explanation> {
        let (rows, outputs, width) = (table.rows(), self.outputs(), self.features().len() + 1);
        let features = Features::new(table, self.schema())?;
        self.check_base_margin(options.base_margin, rows)?;
        what.check_size(rows * outputs, width - 1)?;
        let mut pieces = vec![Piece { axes: Vec::new(), table: self.intercepts().into() }];
        match what.background {
            None => pieces.extend((0..self.terms().len()).map(|term| Piece {
                axes: self.axes(term).collect(),
                table: self.scores(term).into(),
            })),
            Some(background) => {
                for (term, shares) in self.shares_of(background, options)?.iter().enumerate() {
                    pieces.extend(self.dividends(term, shares));
                }
            }
        }
        let spread = |size: usize, places: fn(&[usize], usize) -> Places| {
            let places: Vec<_> = pieces
                .iter()
                .map(|piece| places(&Vec::from_iter(piece.axes.iter().map(|axis| axis.0)), width))
                .collect();
            self.map_blocks(
                &features,
                outputs * size,
                options,
                |block: &mut Block, out: &mut [f64]| {
                    for (piece, places) in pieces.iter().zip(&places) {
                        for (row, &cell) in out
                            .chunks_exact_mut(outputs * size)
                            .zip(block.cells(piece.axes.iter().copied()))
                        {
                            for (values, score) in row
                                .chunks_exact_mut(size)
                                .zip(&piece.table[cell as usize * outputs..])
                            {
                                places.iter().for_each(|&(at, part)| values[at] += score * part);
                            }
                        }
                    }
                    let Some(base) = options.base_margin else { return };
                    for (values, at) in out.chunks_exact_mut(size).zip(block.rows.start * outputs..)
                    {
                        values[size - 1] += base.at(at / outputs, at % outputs, outputs);
                    }
                },
            )
        };
        let contributions = spread(width, places_in_row)?;
        let squares = || spread(width * width, places_in_square);
        let interactions = what.interactions.then(squares).transpose()?;
        Ok(Explanation { rows, outputs, features: width - 1, contributions, interactions })
    }

    /// For each term, the share of the rows in each cell.
    fn shares_of(&self, table: &Table, options: &PredictOptions) -> Result<Vec<Vec<f64>>> {
        let empty = |term: usize| Mutex::new(vec![0u32; self.scores(term).len() / self.outputs()]);
        let counts: Vec<_> = (0..self.terms().len()).map(empty).collect();
        self.map_blocks(
            &Features::new(table, self.schema())?,
            1,
            options,
            |block, _: &mut [()]| {
                for (term, counts) in counts.iter().enumerate() {
                    let mut counts = lock(counts);
                    block
                        .cells(self.axes(term))
                        .iter()
                        .for_each(|&cell| counts[cell as usize] += 1);
                }
            },
        )?;
        let shares = |counts: &Mutex<Vec<u32>>| {
            lock(counts).iter().map(|&count| f64::from(count) / table.rows() as f64).collect()
        };
        Ok(counts.iter().map(shares).collect())
    }

    /// A term as a piece for each subset of its features: what knowing all of them adds to the
    /// expected score, beyond what smaller subsets do. Equal shares of these are Shapley values.
    fn dividends(&self, term: usize, shares: &[f64]) -> Vec<Piece<'static>> {
        let (shape, axes, outputs) =
            (self.shape(term), Vec::from_iter(self.axes(term)), self.outputs());
        let projections: Vec<_> =
            (0..1 << shape.len()).map(|subset| projection(&shape, subset)).collect();
        let (all, mut pieces) = (projections.len() - 1, Vec::<Piece>::new());
        for (subset, known) in projections.iter().enumerate() {
            let (unknown, size) = (&projections[all ^ subset], known[shares.len() - 1] + 1);
            let mut chances = vec![0.0; shares.len() / size];
            unknown.iter().zip(shares).for_each(|(&at, share)| chances[at] += share);
            let mut table = vec![0.0; size * outputs];
            for (cell, scores) in self.scores(term).chunks_exact(outputs).enumerate() {
                let (own, chance) =
                    (&mut table[known[cell] * outputs..][..outputs], chances[unknown[cell]]);
                if chance > 0.0 {
                    own.iter_mut().zip(scores).for_each(|(sum, score)| *sum += chance * score);
                }
                for smaller in
                    (0..subset).filter(|smaller| unknown[cell] == 0 && smaller & !subset == 0)
                {
                    let theirs = &pieces[smaller].table[projections[smaller][cell] * outputs..];
                    own.iter_mut().zip(theirs).for_each(|(sum, part)| *sum -= part);
                }
            }
            let axes =
                (0..axes.len()).filter(|axis| subset >> axis & 1 == 1).map(|axis| axes[axis]);
            pieces.push(Piece { axes: axes.collect(), table: table.into() });
        }
        pieces
    }
}

/// The positions among one margin's values that get a part of a piece, each with that part.
type Places = Vec<(usize, f64)>;

fn places_in_row(members: &[usize], width: usize) -> Places {
    match members {
        [] => vec![(width - 1, 1.0)],
        _ => members.iter().map(|&member| (member, 1.0 / members.len() as f64)).collect(),
    }
}

/// As in the Shapley interaction index, with the diagonal making each row add up to a feature's share.
fn places_in_square(members: &[usize], width: usize) -> Places {
    let count = members.len() as f64;
    match members {
        [] => vec![(width * width - 1, 1.0)],
        [only] => vec![(only * width + only, 1.0)],
        _ => {
            let part =
                |a: usize, b: usize| if a == b { 1.0 / count - 0.5 } else { 0.5 / (count - 1.0) };
            members
                .iter()
                .flat_map(|&a| members.iter().map(move |&b| (a * width + b, part(a, b))))
                .collect()
        }
    }
}
