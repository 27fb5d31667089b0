//! One group of bags boosting the main terms, or the pairs, pass by pass.

use std::array::from_fn;

use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::EbmParams;
use super::grid::{Grid, cumulate};
use super::group::{Group, PerBag, specialised};
use super::histogram::Histograms;
use super::leaf::Penalty;
use super::main_term::MainTerm;
use super::pace::{Orders, Schedule, Steps};
use super::scores::{Layer, best_table};
use super::shape::Shape;
use super::targets::Targets;
use super::watch::Stage;
use crate::error::Result;
use crate::objective::Slopes;
use crate::parallel::Runtime;
use crate::peers::Peers;
use crate::rng::Key;
use crate::simd::{Lanes, vectorized};

/// The most that a pass goes of the way to the lowest loss in its direction. The whole way would
/// make correlated terms zigzag.
const CAUTION: f64 = 0.6;

/// What all groups of a fit share.
pub(super) struct Context<'a> {
    pub params: &'a EbmParams,
    pub targets: &'a Targets,
    pub histograms: Histograms<'a>,
    pub runtime: &'a Runtime,
    /// Those who have the other groups.
    pub peers: &'a Peers,
}

impl Context<'_> {
    /// The rows that each bag trains on in each cell; for a pair, as running sums.
    pub fn rows_of(&self, shape: Shape, counts: &[Slopes]) -> Result<Vec<Lanes>> {
        let mut rows = Vec::new();
        self.histograms.visit(&[shape], counts, 1, |_, sums| {
            rows.extend(sums.iter().map(|sum| sum.gradient));
            Ok(())
        })?;
        if let Shape::Pair([_, across]) = shape {
            vectorized!(self.runtime.simd, simd => cumulate(simd, &mut rows, across.places, 1));
        }
        Ok(rows)
    }
}

struct Table<'a> {
    shape: Shape<'a>,
    rows: Vec<Lanes>,
    /// One for each turn of the shape.
    layers: Vec<Layer>,
    /// What this pass would add, in the cells of `current`. Empty if nothing.
    update: Vec<Lanes>,
    current: Shape<'a>,
    steps: Steps,
}

pub(super) struct Run<'a> {
    context: &'a Context<'a>,
    tables: Vec<Table<'a>>,
    intercepts: Layer,
    pub schedule: Schedule<'a>,
}

/// Each bag's best addition to the intercepts, and its best table for each term.
pub(super) struct Learnt {
    pub intercepts: Vec<Lanes>,
    pub tables: Vec<Vec<Lanes>>,
}

impl Learnt {
    /// That of every group, from that of this worker's.
    pub fn of_all_workers(
        own: Vec<Learnt>,
        shapes: &[Shape],
        context: &Context,
    ) -> Result<Vec<Learnt>> {
        let (peers, outputs) = (context.peers, context.targets.outputs);
        if !peers.are_there() {
            return Ok(own);
        }
        let cells =
            own.into_iter().flat_map(|group| [group.intercepts].into_iter().chain(group.tables));
        let all = peers.concat(cells.flatten().collect());
        let group = |cells: &[Lanes]| {
            let mut cells = cells.iter().copied();
            let mut take = |count: usize| cells.by_ref().take(count * outputs).collect();
            Learnt {
                intercepts: take(1),
                tables: shapes.iter().map(|shape| take(shape.cells())).collect(),
            }
        };
        let length = (1 + shapes.iter().map(|shape| shape.cells()).sum::<usize>()) * outputs;
        peers.check().map(|()| all.chunks_exact(length).map(group).collect())
    }
}

impl<'a> Run<'a> {
    pub fn new(
        context: &'a Context<'a>,
        stage: Stage,
        shapes: &[Shape<'a>],
        group: &Group,
    ) -> Result<Self> {
        let counts = group.counts();
        let table = |&shape: &Shape<'a>| {
            Ok(Table {
                shape,
                rows: context.rows_of(shape, &counts)?,
                layers: vec![Layer::default(); shape.turns()],
                update: Vec::new(),
                current: shape,
                steps: Steps::default(),
            })
        };
        Ok(Run {
            context,
            tables: shapes.par_iter().map(table).collect::<Result<_>>()?,
            intercepts: Layer::default(),
            schedule: Schedule::new(
                context.params,
                stage,
                shapes.len(),
                group.bags,
                deciding_losses(group),
            ),
        })
    }

    /// All terms step from the same gradients, each on its own histogram. Then the rows take the sum.
    pub fn pass(&mut self, group: &mut Group) -> Result<()> {
        if !self.schedule.is_running() {
            return Ok(());
        }
        let (context, pass, orders) = (self.context, self.schedule.passes, self.schedule.orders());
        let (outputs, penalty) =
            (context.targets.outputs, Penalty::new(context.params, context.targets, group.hessian));
        let key = Key::new(context.params.random_state as u64)
            .at(!(group.first_bag as u64))
            .at(pass as u64);
        self.tables.iter_mut().for_each(|table| table.current = table.shape.in_pass(pass));
        Histograms::batches(&mut self.tables, outputs, |table| table.current.cells())
            .into_par_iter()
            .try_for_each(|batch| {
                let shapes = Vec::from_iter(batch.iter().map(|table| table.current));
                context.histograms.visit(&shapes, group.slopes(), outputs, |at, sums| {
                    batch[at].step(sums, (&orders, pass, key), &penalty, context);
                    context.runtime.interrupt.check()
                })
            })?;

        // Terms that explain the same thing all step for it, so together they may go too far.
        let updated = self.tables.iter().filter(|table| !table.update.is_empty());
        let best_factors =
            group.aim(&Vec::from_iter(updated.map(|table| (table.current, &table.update[..]))))?;
        let factors = Lanes(best_factors.map(|best| (best * CAUTION).clamp(0.0, 1.0) as f32));
        let is_running = self.schedule.paces.map(|pace| f32::from(pace.is_running));
        let shifts = Vec::from_iter(
            group
                .shifts
                .iter()
                .map(|shift| Lanes(from_fn(|lane| shift.0[lane] * is_running[lane]))),
        );
        group.advance(factors, &shifts);
        let steps = Vec::from_iter(self.tables.iter().map(|table| table.steps));
        self.schedule.observe(&orders, &steps, factors, deciding_losses(group));

        let (best, level) =
            (self.schedule.paces.map(|pace| pace.best_passes), context.runtime.simd);
        vectorized!(level, simd => self.intercepts.add(simd, &shifts, Lanes([1.0; Lanes::COUNT]), pass, &best))?;
        self.tables.par_iter_mut().filter(|table| !table.update.is_empty()).try_for_each(|table| {
            let layer = &mut table.layers[pass % table.shape.turns()];
            vectorized!(level, simd => layer.add(simd, &table.update, factors, pass, &best))
        })
    }

    pub fn finish(mut self) -> Result<Learnt> {
        let (outputs, level) = (self.context.targets.outputs, self.context.runtime.simd);
        let best = self.schedule.paces.map(|pace| pace.best_passes);
        vectorized!(level, simd => self.intercepts.keep_best(simd, &best));
        self.intercepts.best.resize(outputs, Lanes::default());
        let table = |mut table: Table| vectorized!(level, simd => best_table(simd, table.shape, &mut table.layers, &best, outputs));
        Ok(Learnt {
            intercepts: self.intercepts.best,
            tables: self.tables.into_par_iter().map(table).collect::<Result<_>>()?,
        })
    }
}

/// Those of the last evaluation set, or else of the bags' own validation rows.
fn deciding_losses<'a>(group: &'a Group) -> &'a PerBag {
    &group.losses[group.losses.len() - 1]
}

impl Table<'_> {
    fn step(
        &mut self,
        sums: &mut [Slopes],
        (orders, pass, key): (&Orders, usize, Key),
        penalty: &Penalty,
        context: &Context,
    ) {
        let (Context { params, targets, .. }, outputs) = (context, context.targets.outputs);
        let (level, rows, update) = (context.runtime.simd, &self.rows[..], &mut self.update);
        update.clear();
        update.resize(sums.len(), Lanes::default());
        self.steps = match self.current {
            Shape::Main(column) => {
                let cat_smooth = (params.cat_smooth / targets.weight_unit).min(1e15) as f32;
                vectorized!(level, simd => specialised!(outputs => {
                    MainTerm { column, params, penalty, outputs, cat_smooth, pass, key, sums, rows }.update(simd, orders, update)
                }))
            }
            Shape::Pair(axes @ [down, across]) => {
                let mut coarse_rows = Vec::with_capacity(self.current.cells());
                for line in
                    (0..down.places).map(|place| &rows[down.last_bin(place) * across.column.bins..])
                {
                    coarse_rows
                        .extend((0..across.places).map(|place| line[across.last_bin(place)]));
                }
                vectorized!(level, simd => specialised!(outputs => {
                    Grid::new(simd, penalty, axes, outputs, sums, &coarse_rows).update(orders, update)
                }))
            }
        };
        if !orders.is_smoothing && self.steps.amount == Lanes::default() {
            update.clear();
        }
        let reach = targets.reach() / 2.0;
        vectorized!(level, simd => for value in &mut *update {
            value.set(value.get(simd).clamp(-reach, reach));
        });
    }
}
