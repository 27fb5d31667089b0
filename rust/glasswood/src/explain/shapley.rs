//! Exact Shapley values of a forest.

use std::ops::Range;

use rayon::prelude::*;

use super::{ExplainOptions, Explanation};
use crate::data::{BaseMargin, Features, Table};
use crate::error::{Result, ensure};
use crate::forest::Forest;
use crate::memory::zeros;
use crate::parallel::sharing_threads;
use crate::predict::{Output, PredictOptions};
use crate::shap::{ByBackground, Grid, Plan, Plans, ROW_MULTIPLE, add_by_cover, pair_column};
use crate::simd::vectorized;
use crate::sum::weighted_mean;

const MAX_FEATURES_ON_A_PATH: usize = 1024;
/// Rows times splits below which waking other threads takes longer than the work.
const MIN_PARALLEL_WORK: usize = 200_000;
/// An output's trees are summed in up to so many parts, each of at least so many splits. That lets
/// threads share a few rows, which still get the bits that they would among many.
const MAX_PARTS: usize = 4;
const SPLITS_PER_PART: usize = 1500;
/// Features in use times outputs, up to which the credit of all outputs may be held at once.
const MAX_SHARED_COLUMNS: usize = 1 << 13;

impl Forest {
    /// Path-dependent Shapley values of the margins.
    ///
    /// ```
    /// # use glasswood::*;
    /// let table = Table::row_major(&[1.0, 5.0, 2.0, 5.0, 3.0, 5.0], 2)?;
    /// let model = Trainer::new(Params::default()).fit(&Dataset::new(&table, &[0.0, 0.0, 9.0])?)?.model;
    /// let why = model.explain(&table)?;
    /// let margin = why.base_value(2, 0) + why.values(2, 0).iter().sum::<f64>();
    /// assert!((margin - model.predict(&table)?[2]).abs() < 1e-12);
    /// assert_eq!(why.top(2, 0, 1), [0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn explain(&self, table: &Table) -> Result<Explanation> {
        self.explain_with(table, ExplainOptions::default(), &PredictOptions::default())
    }

    /// [`Self::explain`] with a background, interactions, a choice of rounds or a base margin,
    /// which counts towards the base value.
    pub fn explain_with(
        &self,
        table: &Table,
        what: ExplainOptions,
        options: &PredictOptions,
    ) -> Result<Explanation> {
        let (rows, outputs, width) = (table.rows(), self.outputs(), self.schema.kinds.len() + 1);
        let (features, trees) =
            (Features::new(table, &self.schema)?, self.trees_in(options.rounds.clone())?);
        self.check_base_margin(options.base_margin, rows)?;
        what.check_size(rows * outputs, width - 1)?;
        self.check_depth()?;
        let (background, means) = self.reference(what.background, trees.clone(), options)?;
        let task =
            Task { model: self, plans: self.plans(), features, trees, background, means, options };
        let mut contributions = zeros(rows, outputs * width)?;
        let mut interactions =
            what.interactions.then(|| zeros(rows, outputs * width * width)).transpose()?;

        let splits: usize =
            task.plans.trees[task.trees.clone()].iter().map(|plan| plan.splits()).sum();
        let shares_trees = rows <= ROW_MULTIPLE / 2
            && !what.interactions
            && splits >= 2 * SPLITS_PER_PART
            && outputs * task.plans.features.len() <= MAX_SHARED_COLUMNS;
        let mut run = |threads: usize| {
            let size = if shares_trees {
                ROW_MULTIPLE
            } else {
                task.chunk_rows(what.interactions, threads)
            };
            let squares = interactions
                .iter_mut()
                .flat_map(|all| all.chunks_mut(size * outputs * width * width));
            let squares = squares.map(Some).chain(std::iter::repeat_with(|| None));
            let chunks = (0..)
                .step_by(size)
                .zip(contributions.chunks_mut(size * outputs * width).zip(squares));
            let chunks: Vec<_> = chunks.collect();
            let explain = |(first_row, (values, squares))| {
                task.explain(first_row, values, squares, shares_trees)
            };
            if threads == 1 {
                chunks.into_iter().try_for_each(explain)
            } else {
                chunks.into_par_iter().try_for_each(explain)
            }
        };
        if !shares_trees && (rows == 1 || rows * splits < MIN_PARALLEL_WORK) {
            run(1)?;
        } else {
            sharing_threads(options.threads, || run(rayon::current_num_threads()))?;
        }
        Ok(Explanation { rows, outputs, features: width - 1, contributions, interactions })
    }

    fn check_depth(&self) -> Result<()> {
        let widest = self.plans().trees.iter().map(|plan| plan.width).max().unwrap_or(0);
        ensure!(
            widest <= MAX_FEATURES_ON_A_PATH,
            TooLarge,
            "a tree has {widest} distinct features on one path; at most {MAX_FEATURES_ON_A_PATH} can be explained"
        );
        Ok(())
    }

    /// The background's values, if there is one, and the mean sum of each output's trees.
    fn reference(
        &self,
        background: Option<&Table>,
        trees: Range<usize>,
        options: &PredictOptions,
    ) -> Result<(Option<Grid>, Vec<f64>)> {
        let mut means = vec![0.0; self.outputs()];
        let Some(table) = background else {
            trees.for_each(|tree| means[self.output_of(tree)] += self.plans().trees[tree].mean);
            return Ok((None, means));
        };
        let features = Features::new(table, &self.schema)?;
        let bare =
            PredictOptions { base_margin: Some(BaseMargin::Constant(0.0)), ..options.clone() };
        let sums = self.predict_features(&features, Output::Margin, &bare)?;
        for (output, mean) in means.iter_mut().enumerate() {
            *mean = weighted_mean(
                &Vec::from_iter(sums[output..].iter().step_by(self.outputs()).copied()),
                None,
            );
        }
        Ok((Some(Grid::read(&features, self.plans(), 0..table.rows())?), means))
    }
}

struct Task<'a> {
    model: &'a Forest,
    plans: &'a Plans,
    features: Features<'a>,
    trees: Range<usize>,
    background: Option<Grid>,
    means: Vec<f64>,
    options: &'a PredictOptions<'a>,
}

impl Task<'_> {
    fn credit_columns(&self, pairs: bool) -> usize {
        let slots = self.plans.features.len();
        if pairs { slots * (slots + 1) / 2 } else { slots }
    }

    /// Enough rows to repay the work per tree, in a bounded amount of memory.
    fn chunk_rows(&self, pairs: bool, threads: usize) -> usize {
        let (most, bytes) =
            if self.background.is_some() { (8192, 32 << 20) } else { (512, 2 << 20) };
        let per_row = 8 * (self.credit_columns(pairs) + self.plans.features.len()).max(1);
        if per_row * ROW_MULTIPLE > 256 << 20 {
            return 2;
        }
        let rows = self.features.rows().max(1);
        let chunks =
            rows.div_ceil((bytes / per_row).clamp(ROW_MULTIPLE, most)).next_multiple_of(threads);
        let even = rows.div_ceil(chunks);
        if even > ROW_MULTIPLE / 2 { even.next_multiple_of(ROW_MULTIPLE / 2) } else { even }
    }

    fn credit(
        &self,
        output: usize,
        values: &Grid,
        pairs: bool,
        shares_trees: bool,
    ) -> Result<Grid> {
        let Task { model, plans, options, .. } = self;
        let trees = Vec::from_iter(
            model.trees_for(output, self.trees.clone()).map(|tree| &plans.trees[tree]),
        );
        let parts = trees.iter().map(|plan| plan.splits()).sum::<usize>() / SPLITS_PER_PART;
        let size = trees.len().div_ceil(parts.clamp(1, MAX_PARTS)).max(1);
        let (rows, blank) = ((values, plans.features.len(), pairs), || {
            Grid::zeros(self.credit_columns(pairs), values.rows)
        });
        let of_part = |trees: &[&Plan]| {
            let (mut credit, mut by_background) = (blank()?, ByBackground::default());
            let mut trees = trees.iter().copied().take_while(|_| options.check_interrupt().is_ok());
            match &self.background {
                None => add_by_cover(&mut trees, rows, &mut credit, options.simd),
                Some(background) => trees.for_each(|plan| {
                    vectorized!(options.simd, _ => by_background.add(plan, rows, background, &mut credit));
                }),
            }
            options.check_interrupt().map(|()| credit)
        };
        let add = |total: Result<Grid>, part: Result<Grid>| Ok(total?.plus(&part?));
        let total = if shares_trees {
            trees.par_chunks(size).map(of_part).collect::<Vec<_>>().into_iter().reduce(add)
        } else {
            trees.chunks(size).map(of_part).reduce(add)
        };
        total.unwrap_or_else(blank)
    }

    fn explain(
        &self,
        first_row: usize,
        contributions: &mut [f64],
        mut squares: Option<&mut [f64]>,
        shares_trees: bool,
    ) -> Result<()> {
        let Task { model, plans, options, .. } = self;
        let (outputs, width, used) =
            (model.outputs(), model.schema.kinds.len() + 1, &plans.features);
        let (rows, slots, pairs) =
            (contributions.len() / (outputs * width), used.len(), squares.is_some());
        let values = Grid::read(&self.features, plans, first_row..first_row + rows)?;
        let credit = |output| self.credit(output, &values, pairs, shares_trees);
        let ahead: Option<Vec<_>> =
            shares_trees.then(|| (0..outputs).into_par_iter().map(credit).collect());
        let mut ahead = ahead.into_iter().flatten();
        for output in 0..outputs {
            let credit = ahead.next().unwrap_or_else(|| credit(output))?;
            for row in 0..rows {
                let own = &mut contributions[(row * outputs + output) * width..][..width];
                for (slot, &feature) in used.iter().enumerate() {
                    own[feature] = credit.column(slot)[row];
                }
                let start = options.base_margin.map_or(model.intercepts[output], |base| {
                    base.at(first_row + row, output, outputs)
                });
                own[width - 1] = self.means[output] + start;
                let Some(squares) = &mut squares else { continue };
                let square =
                    &mut squares[(row * outputs + output) * width * width..][..width * width];
                for (slot, &feature) in used.iter().enumerate() {
                    let (line, mut rest) = (&mut square[feature * width..][..width], own[feature]);
                    for (other_slot, &other) in
                        used.iter().enumerate().filter(|(other, _)| *other != slot)
                    {
                        line[other] = credit.column(pair_column(slots, slot, other_slot))[row];
                        rest -= line[other];
                    }
                    line[feature] = rest;
                }
                square[width * width - 1] = own[width - 1];
            }
        }
        Ok(())
    }
}
