//! Interventional Shapley values: an absent feature takes a background row's value.
//!
//! A row and a background row reach a leaf together if no feature on its path fails them both.
//! Those that the background row fails then earn the leaf's value times a beta function of the two
//! numbers of failures, and those that the row fails lose as much. Rows that fail the same features
//! behave alike, so each side is kept as groups, and the work is in couples of groups: it grows
//! with the rows plus the background, not with their product, until groups shrink to single rows.

use std::ops::Range;

use super::plan::{Fork, Plan};
use super::{Grid, pair_column};
use crate::tree::Rule;

const NONE: u32 = u32::MAX;

/// Rows that have failed the same features on the way to a node.
#[derive(Clone, Default)]
struct Group {
    rows: u32,
    /// Its part of [`Side::failures`].
    failures: Range<usize>,
}

/// The explained rows or the background, at a node.
#[derive(Default)]
struct Side {
    groups: Vec<Group>,
    /// Features, by their place on the path.
    failures: Vec<u16>,
    /// For each of the parent's groups, those here that fail and that satisfy the edge's feature.
    from_group: Vec<[u32; 2]>,
    /// For each of the parent's cells, the group here.
    from_cell: Vec<u32>,
    /// At a fork, each row's cell: its group, doubled, plus one if it goes right.
    cells: Vec<u32>,
    cell_rows: Vec<u32>,
}

impl Side {
    fn failures_of(&self, group: u32) -> &[u16] {
        &self.failures[self.groups[group as usize].failures.clone()]
    }

    /// Finds which way each row goes at a fork.
    #[inline(always)]
    fn divide(&mut self, fork: &Fork, grid: &Grid, parent: Option<&Side>) {
        let (values, split) = (grid.column(fork.slot)[..grid.rows].iter(), &fork.split);
        self.cells.clear();
        match split.rule {
            Rule::Threshold(cut) if split.missing_goes_left => {
                self.cells.extend(values.map(|&x| u32::from(x >= cut)))
            }
            Rule::Threshold(cut) => self.cells.extend(values.map(|&x| 1 - u32::from(x < cut))),
            Rule::Categories(_) => {
                self.cells.extend(values.map(|&x| u32::from(split.goes_right(x))))
            }
        }
        if let Some(parent) = parent {
            for (cell, &before) in self.cells.iter_mut().zip(&parent.cells) {
                *cell += 2 * self.from_cell[before as usize];
            }
        }
        self.cell_rows.clear();
        self.cell_rows.resize(2 * self.groups.len(), 0);
        self.cells.iter().for_each(|&cell| self.cell_rows[cell as usize] += 1);
    }

    /// Makes the groups below one edge of the parent's fork.
    fn regroup(&mut self, parent: &Side, place: u16, edge: usize) {
        self.groups.clear();
        self.failures.clear();
        self.from_group.clear();
        self.from_cell.clear();
        for (at, group) in parent.groups.iter().enumerate() {
            let failures = parent.failures_of(at as u32);
            let is_alive = !failures.contains(&place);
            let mut add = |rows: u32, fails_here: bool| {
                if rows == 0 {
                    return NONE;
                }
                let start = self.failures.len();
                self.failures.extend(failures.iter().chain(fails_here.then_some(&place)));
                self.groups.push(Group { rows, failures: start..self.failures.len() });
                self.groups.len() as u32 - 1
            };
            let holding = if is_alive { parent.cell_rows[2 * at + edge] } else { 0 };
            let ids = [add(group.rows - holding, is_alive), add(holding, false)];
            // A cell without rows may point at any group.
            let of_cell = |side: usize| {
                ids[usize::from(is_alive && side == edge)].min(self.groups.len() as u32 - 1)
            };
            self.from_cell.extend([of_cell(0), of_cell(1)]);
            self.from_group.push(ids);
        }
    }
}

#[derive(Default)]
struct Level {
    own: Side,
    background: Side,
    /// A group of each side that reach the node together.
    couples: Vec<[u32; 2]>,
}

impl Level {
    fn descend(&mut self, parent: &Level, fork: &Fork, edge: usize) {
        self.own.regroup(&parent.own, fork.place as u16, edge);
        self.background.regroup(&parent.background, fork.place as u16, edge);
        self.couples.clear();
        self.couples.resize(3 * parent.couples.len(), [0; 2]);
        let mut count = 0;
        for &[own, theirs] in &parent.couples {
            let (own, theirs) =
                (self.own.from_group[own as usize], self.background.from_group[theirs as usize]);
            for couple in [[own[1], theirs[1]], [own[1], theirs[0]], [own[0], theirs[1]]] {
                self.couples[count] = couple;
                count += usize::from(couple[0].max(couple[1]) != NONE);
            }
        }
        self.couples.truncate(count);
    }

    /// Adds a leaf's credit to a row of `table` for each group of explained rows. A row has a
    /// column for each of the path's `width` features, and then one for each pair if there is room.
    fn credit_leaf(&self, value: f64, betas: &[Vec<f64>], width: usize, table: &mut [f64]) {
        let columns = table.len() / self.own.groups.len();
        for &[own, theirs] in &self.couples {
            let (losers, earners) =
                (self.own.failures_of(own), self.background.failures_of(theirs));
            let weight = value * f64::from(self.background.groups[theirs as usize].rows);
            // The integral without so many earners and losers; unused if there are not so many.
            let without = |a: usize, b: usize| {
                weight * betas[earners.len().saturating_sub(a)][losers.len().saturating_sub(b)]
            };
            let credit = &mut table[own as usize * columns..][..columns];
            for (places, amount) in [(earners, without(1, 0)), (losers, -without(0, 1))] {
                places.iter().for_each(|&place| credit[usize::from(place)] += amount);
            }
            if columns == width {
                continue;
            }
            let mut add = |one: u16, others: &[u16], amount: f64| {
                others.iter().for_each(|&other| {
                    credit[pair_column(width, one.into(), other.into())] += amount / 2.0
                });
            };
            for (at, &earner) in earners.iter().enumerate() {
                add(earner, &earners[..at], without(2, 0));
                add(earner, losers, -without(1, 1));
            }
            for (at, &loser) in losers.iter().enumerate() {
                add(loser, &losers[..at], without(0, 2));
            }
        }
    }
}

/// One thread's working memory.
#[derive(Default)]
pub(crate) struct ByBackground {
    /// By depth.
    levels: Vec<Level>,
    /// ∫ tᵃ (1 − t)ᵇ dt = a! b! / (a + b + 1)!
    betas: Vec<Vec<f64>>,
    /// The slot of each feature on the current path.
    path: Vec<usize>,
    by_group: Vec<f64>,
    by_cell: Vec<f64>,
}

impl ByBackground {
    /// Adds a tree's credit for the rows in `values`; with `pairs`, for pairs of features too.
    /// `slots` is the number of features.
    #[inline(always)]
    pub fn add(
        &mut self,
        plan: &Plan,
        (values, slots, pairs): (&Grid, usize, bool),
        background: &Grid,
        credit: &mut Grid,
    ) {
        self.levels.resize_with(self.levels.len().max(plan.depth + 1), Level::default);
        if self.betas.len() <= plan.width {
            self.betas = betas(plan.width);
        }
        let everyone = |grid: &Grid| vec![Group { rows: grid.rows as u32, failures: 0..0 }];
        let root = &mut self.levels[0];
        (root.own.groups, root.background.groups, root.couples) =
            (everyone(values), everyone(background), vec![[0, 0]]);
        self.path.resize(plan.width, 0);
        for fork in &plan.forks {
            let (above, [level, below, ..]) = self.levels.split_at_mut(fork.depth) else {
                unreachable!("there is a level for the leaves")
            };
            if let Some(edge) = fork.parent {
                level.descend(&above[edge.depth], &plan.forks[edge.fork], edge.side);
            }
            level.own.divide(fork, values, above.last().map(|parent| &parent.own));
            level.background.divide(
                fork,
                background,
                above.last().map(|parent| &parent.background),
            );
            self.path[fork.place] = fork.slot;
            if fork.is_leaf == [false; 2] {
                continue;
            }

            let (path, width) = (&self.path[..fork.width], fork.width);
            let columns = if pairs { width * (width + 1) / 2 } else { width };
            self.by_cell.clear();
            self.by_cell.resize(level.own.cell_rows.len() * columns, 0.0);
            for side in (0..2).filter(|&side| fork.is_leaf[side]) {
                below.descend(level, fork, side);
                self.by_group.clear();
                self.by_group.resize(below.own.groups.len() * columns, 0.0);
                below.credit_leaf(
                    fork.leaves[side] / background.rows as f64,
                    &self.betas,
                    width,
                    &mut self.by_group,
                );
                for (cell, &group) in
                    self.by_cell.chunks_exact_mut(columns).zip(&below.own.from_cell)
                {
                    let group = &self.by_group[group as usize * columns..];
                    cell.iter_mut().zip(group).for_each(|(total, more)| *total += more);
                }
            }
            let pair_columns = (0..width).flat_map(|high| {
                (0..high).map(move |low| pair_column(slots, path[high], path[low]))
            });
            for (own_column, column) in
                path.iter().copied().chain(pair_columns).take(columns).enumerate()
            {
                for (total, &cell) in credit.column_mut(column).iter_mut().zip(&level.own.cells) {
                    *total += self.by_cell[cell as usize * columns + own_column];
                }
            }
        }
    }
}

fn betas(most: usize) -> Vec<Vec<f64>> {
    let row = |a: usize| {
        let mut row = vec![1.0 / (a + 1) as f64];
        (1..=most).for_each(|b| row.push(row[b - 1] * b as f64 / (a + b + 1) as f64));
        row
    };
    (0..=most).map(row).collect()
}
