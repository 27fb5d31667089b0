//! Eight bags, one in each lane, and the passes over their rows.
//!
//! A row is in the same cell of a term in every bag, so each pass is whole-vector loads and stores.
//! Sums over rows go block by block in a fixed order, so they do not depend on the threads.

use std::array::from_fn;

use fearless_simd::{f32x8, prelude::*};
use rayon::prelude::*;

use super::EbmParams;
use super::bags::{Roles, bootstrap_count};
use super::shape::{BLOCK_ROWS, Shape};
use super::targets::Targets;
use crate::error::Result;
use crate::memory::zeros;
use crate::objective::Slopes;
use crate::parallel::Runtime;
use crate::rng::Key;
use crate::simd::{Lanes, inlined, vectorized};

/// A number for each bag of a group.
pub(super) type PerBag = [f64; Lanes::COUNT];

/// Runs an expression with `$outputs` as a constant if it is 1, which removes the loops over it.
macro_rules! specialised {
    ($outputs:ident => $body:expr) => {
        if $outputs == 1 {
            let $outputs = 1;
            $body
        } else {
            $body
        }
    };
}
pub(super) use specialised;

pub(super) struct Group<'a> {
    targets: &'a Targets,
    params: &'a EbmParams,
    runtime: &'a Runtime,
    pub first_bag: usize,
    /// The intercepts at the start of the fit.
    starts: &'a [f64],
    /// The lanes in use.
    pub bags: usize,
    /// As [`Roles`], for the rows of all sets.
    roles: Vec<Lanes>,
    /// This and the next two have a value for each row and output.
    margins: Vec<Lanes>,
    change: Vec<Lanes>,
    slopes: Vec<Slopes>,
    /// The intercepts' Newton steps, which the gradients count as taken. Otherwise every term would
    /// take them too.
    pub shifts: Vec<Lanes>,
    /// The sum of the hessians over rows and outputs.
    pub hessian: Lanes,
    /// For each set, the mean loss of the rows that a bag validates on; NaN without any.
    pub losses: Vec<PerBag>,
    passes: usize,
}

impl<'a> Group<'a> {
    pub fn new(
        (first_bag, bags): (usize, &[Roles]),
        starts: &'a [f64],
        targets: &'a Targets,
        params: &'a EbmParams,
        runtime: &'a Runtime,
    ) -> Result<Self> {
        let (rows, outputs) = (targets.weights.len(), targets.outputs);
        let mut roles = zeros::<Lanes>(rows, 1)?;
        for (row, roles) in roles.iter_mut().enumerate() {
            roles
                .0
                .iter_mut()
                .zip(bags)
                .for_each(|(role, bag)| *role = bag.get(row).map_or(-1.0, |&role| role.into()));
        }
        let mut group = Group {
            targets,
            params,
            runtime,
            first_bag,
            bags: bags.len(),
            starts,
            roles,
            margins: zeros(rows, outputs)?,
            change: zeros(rows, outputs)?,
            slopes: zeros(rows, outputs)?,
            shifts: vec![Lanes::default(); outputs],
            hessian: Lanes::default(),
            losses: Vec::new(),
            passes: 0,
        };
        group.restart(&group.shifts.clone(), &[])?;
        Ok(group)
    }

    /// The weighted derivatives of the training rows, for each row and output.
    pub fn slopes(&self) -> &[Slopes] {
        &self.slopes[..self.targets.training_rows() * self.targets.outputs]
    }

    /// How many times each bag trains on each row, in the place of a gradient.
    pub fn counts(&self) -> Vec<Slopes> {
        let count = |roles: &Lanes| Slopes {
            gradient: Lanes(roles.0.map(|role| role.max(0.0))),
            ..Slopes::default()
        };
        self.roles[..self.targets.training_rows()].iter().map(count).collect()
    }

    /// Sums these tables for each row, as the change that [`Self::advance`] makes. Returns the
    /// multiple of it that would lower each bag's loss most.
    pub fn aim(&mut self, updates: &[(Shape, &[Lanes])]) -> Result<PerBag> {
        let (outputs, runtime) = (self.targets.outputs, self.runtime);
        let blocks = (
            self.change.par_chunks_mut(BLOCK_ROWS * outputs),
            self.slopes.par_chunks(BLOCK_ROWS * outputs),
        );
        let block = |(at, (change, slopes)): (usize, (&mut [Lanes], _))| {
            runtime.interrupt.check()?;
            Ok(vectorized!(runtime.simd, simd => specialised!(outputs => {
                add_updates(simd, updates, (at * BLOCK_ROWS, outputs), change);
                along(simd, change, slopes)
            })))
        };
        let parts: Vec<Slopes> =
            blocks.into_par_iter().enumerate().map(block).collect::<Result<_>>()?;
        let [slope, curvature] = totals(parts.iter());
        Ok(from_fn(|lane| {
            if curvature[lane] > 0.0 { -slope[lane] / curvature[lane] } else { f64::INFINITY }
        }))
    }

    /// Sets the margins to those at the start of the fit, plus `intercepts` and `tables`.
    pub fn restart(&mut self, intercepts: &[Lanes], tables: &[(Shape, &[Lanes])]) -> Result<()> {
        for (row, margins) in self.margins.chunks_mut(self.targets.outputs).enumerate() {
            for (output, margin) in margins.iter_mut().enumerate() {
                margin.0.fill(self.starts[output] as f32 + self.targets.offset(row, output));
            }
        }
        self.aim(tables)?;
        self.advance(Lanes([1.0; Lanes::COUNT]), intercepts);
        Ok(())
    }

    /// Adds `factor` times the change, and `shifts`, to the margins; then evaluates them.
    pub fn advance(&mut self, factor: Lanes, shifts: &[Lanes]) {
        let (targets, runtime, outputs) = (self.targets, self.runtime, self.targets.outputs);
        let bootstrap = self.passes.checked_rem(self.params.inner_bags).map(|turn| {
            from_fn(|lane| {
                Key::new(!self.params.random_state as u64)
                    .at((self.first_bag + lane) as u64)
                    .at(turn as u64)
            })
        });
        let step =
            Step { targets, roles: &self.roles, change: &self.change, factor, shifts, bootstrap };
        self.losses.clear();
        for rows in &targets.sets {
            let (span, size) = (rows.start * outputs..rows.end * outputs, BLOCK_ROWS * outputs);
            let blocks = self.margins[span.clone()]
                .par_chunks_mut(size)
                .zip(self.slopes[span].par_chunks_mut(size));
            let block = |(at, (margins, slopes))| {
                let first = rows.start + at * BLOCK_ROWS;
                vectorized!(runtime.simd, simd => specialised!(outputs => step.take(simd, (first, outputs), margins, slopes)))
            };
            let parts: Vec<(Slopes, Vec<Slopes>)> = blocks.enumerate().map(block).collect();
            let [loss, weight] = totals(parts.iter().map(|part| &part.0));
            self.losses.push(from_fn(|lane| loss[lane] / weight[lane]));
            if rows.start > 0 {
                continue;
            }
            self.hessian = Lanes::default();
            for (output, shift) in self.shifts.iter_mut().enumerate() {
                let [gradient, hessian] = totals(parts.iter().map(|part| &part.1[output]));
                let newton = |lane: usize| (-gradient[lane] / hessian[lane].max(1e-30)) as f32;
                *shift =
                    Lanes(from_fn(|lane| newton(lane).clamp(-targets.reach(), targets.reach())));
                self.hessian = Lanes(from_fn(|lane| self.hessian.0[lane] + hessian[lane] as f32));
            }
        }
        let (shifts, training) =
            (&self.shifts, &mut self.slopes[..targets.training_rows() * outputs]);
        training.par_chunks_mut(4 * BLOCK_ROWS * outputs).for_each(|slopes| {
            vectorized!(runtime.simd, simd => specialised!(outputs => for row in slopes.chunks_exact_mut(outputs) {
                for (slope, shift) in row.iter_mut().zip(&shifts[..outputs]) {
                    slope.gradient.add(slope.hessian.get(simd) * shift.get(simd));
                }
            }));
        });
        self.passes += 1;
    }
}

fn totals<'a>(parts: impl Iterator<Item = &'a Slopes>) -> [PerBag; 2] {
    let add = |total: PerBag, part: Lanes| from_fn(|lane| total[lane] + f64::from(part.0[lane]));
    parts.fold([[0.0; Lanes::COUNT]; 2], |[a, b], part| {
        [add(a, part.gradient), add(b, part.hessian)]
    })
}

#[inline(always)]
fn add_updates<S: Simd>(
    simd: S,
    updates: &[(Shape, &[Lanes])],
    (first, outputs): (usize, usize),
    change: &mut [Lanes],
) {
    change.fill(Lanes::default());
    let (fours, rest) = updates.as_chunks::<4>();
    for updates in fours {
        add_some(simd, updates, (first, outputs), change);
    }
    for update in rest {
        add_some(simd, std::array::from_ref(update), (first, outputs), change);
    }
}

/// Several terms to a sweep save loads and stores.
#[inline(always)]
fn add_some<S: Simd, const TERMS: usize>(
    simd: S,
    updates: &[(Shape, &[Lanes]); TERMS],
    (first, outputs): (usize, usize),
    change: &mut [Lanes],
) {
    let mut cells = [[0; BLOCK_ROWS]; TERMS];
    for ((shape, _), cells) in updates.iter().zip(&mut cells) {
        shape.locate(first, &mut cells[..change.len() / outputs]);
    }
    let tables = updates.map(|update| update.1);
    for (row, sums) in (0..BLOCK_ROWS).zip(change.chunks_exact_mut(outputs)) {
        let mut values: [&[Lanes]; TERMS] = [&[]; TERMS];
        for term in 0..TERMS {
            values[term] = &tables[term][cells[term][row] as usize * outputs..][..outputs];
        }
        for (output, sum) in sums.iter_mut().enumerate() {
            let mut total = sum.get(simd);
            for values in values {
                total += values[output].get(simd);
            }
            sum.set(total);
        }
    }
}

/// The first and second derivative of the loss along `change`.
#[inline(always)]
fn along<S: Simd>(simd: S, change: &[Lanes], slopes: &[Slopes]) -> Slopes {
    let mut sums = Slopes::default();
    for (change, slope) in change.iter().zip(slopes) {
        let change = change.get(simd);
        sums.gradient.add(slope.gradient.get(simd) * change);
        sums.hessian.add(slope.hessian.get(simd) * change * change);
    }
    sums
}

struct Step<'a> {
    targets: &'a Targets,
    roles: &'a [Lanes],
    change: &'a [Lanes],
    factor: Lanes,
    shifts: &'a [Lanes],
    bootstrap: Option<[Key; Lanes::COUNT]>,
}

impl Step<'_> {
    /// Returns the summed validation loss with its weight, and each output's summed derivatives.
    #[inline(always)]
    fn take<S: Simd>(
        &self,
        simd: S,
        (first, outputs): (usize, usize),
        margins: &mut [Lanes],
        slopes: &mut [Slopes],
    ) -> (Slopes, Vec<Slopes>) {
        let (Targets { loss, labels, width, quantiles, weights, .. }, factor) =
            (self.targets, self.factor.get(simd));
        let (mut validation, mut totals) = (Slopes::default(), vec![Slopes::default(); outputs]);
        let rows = margins.chunks_exact_mut(outputs).zip(slopes.chunks_exact_mut(outputs));
        let changes = self.change[first * outputs..].chunks_exact(outputs);
        for (((margins, slopes), change), row) in rows.zip(changes).zip(first..) {
            for ((margin, change), shift) in
                margins.iter_mut().zip(change).zip(&self.shifts[..outputs])
            {
                margin.add(change.get(simd) * factor + shift.get(simd));
            }
            let signed = self.roles[row].get(simd) * weights[row];
            let (mut trained, held) = (signed.max(0.0), (-signed).max(0.0));
            if let Some(keys) = &self.bootstrap {
                trained *= Lanes(keys.map(|key| bootstrap_count(key.at(row as u64)))).get(simd);
            }
            let label = inlined!(|at: usize| f32x8::splat(simd, labels[row * width + at]));
            let deviance = loss.evaluate(margins, (label, quantiles), trained, slopes);
            validation.gradient.add(deviance * held);
            validation.hessian.add(held);
            for (total, slope) in totals.iter_mut().zip(slopes) {
                total.add(simd, slope);
            }
        }
        (validation, totals)
    }
}
