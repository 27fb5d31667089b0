//! One model in the course of its fit.

use std::sync::Arc;

use super::evaluation::Evaluation;
use super::round::{Growing, Round};
use super::training_rows::TrainingRows;
use super::{Params, Setup, SplitGains, TreeMethod, margins, start};
use crate::binning::{BinnedMatrix, Bins, Encoded, Encoder, Proposer, choose_bins};
use crate::callback::Curve;
use crate::data::{Dataset, Features, RowKeys};
use crate::error::{Result, ensure};
use crate::forest::Forest;
use crate::grow::{Constraints, Grower, RankedSets, Settings};
use crate::memory::{Growth, check_room};
use crate::objective::Objective;
use crate::rng::Key;
use crate::tree::Node;

const MAX_TREES_PER_ROUND: usize = 1 << 20;
const MAX_NODES: usize = 1 << 28;

pub(super) struct Session<'a> {
    pub model: Arc<Forest>,
    params: Params,
    settings: Settings,
    constraints: Constraints,
    setup: &'a Setup<'a>,
    data: &'a Dataset<'a>,
    rows: TrainingRows<'a>,
    /// The training rows' margins without the intercepts, output after output.
    pub sums: Vec<f64>,
    /// Of the model.
    nodes: usize,
    growth: Growth,
    grower: Option<Grower>,
    /// For `approx`, while the cuts may still change.
    proposer: Option<Proposer>,
    /// The bins and codes of the columns past the features, while a matrix may still need them.
    encoded: Vec<Encoded>,
    sets: RankedSets,
    evaluations: Vec<Evaluation<'a>>,
}

impl<'a> Session<'a> {
    pub fn new(
        params: Params,
        setup: &'a Setup<'a>,
        data: &'a Dataset<'a>,
        evals: &[(&str, &'a Dataset<'a>)],
    ) -> Result<Self> {
        params.validate()?;
        params.check_sharing(data.peers())?;
        data.check_size()?;
        let (runtime, outputs) = (&setup.runtime, params.outputs(data, setup)?);
        check_size(data, outputs, params.num_parallel_tree)?;
        let rows = TrainingRows::new(&params, data, outputs, setup)?;
        let model = start::first_model(&params, data, &rows, setup)?;
        let constraints = params.constraints(&model.schema)?;
        // Encoded categories route the training rows unlike the model.
        let is_plain = params.min_cat_to_encode == 0;
        let evaluation =
            |&(name, eval): &(&str, &'a Dataset<'a>)| match std::ptr::addr_eq(eval, data)
                && is_plain
            {
                true => Evaluation::of_training((name, eval), &model, &params, setup),
                false => Evaluation::new((name, eval), &model, &params, setup),
            };
        let mut session = Session {
            evaluations: evals.iter().map(evaluation).collect::<Result<_>>()?,
            sums: margins::into_runs(margins::sums(&model, data, runtime)?, outputs)?,
            nodes: model.trees().map(|tree| tree.nodes.len()).sum(),
            growth: Growth::default(),
            model: model.into(),
            settings: params.tree_settings(),
            params,
            constraints,
            setup,
            data,
            rows,
            grower: None,
            proposer: None,
            encoded: Vec::new(),
            sets: RankedSets::default(),
        };
        let (schema, max_bin) = (session.model.schema.clone(), session.params.max_bin);
        let (features, method) =
            (Features::batched(data.table, &schema)?, session.params.tree_method);
        session.encoded = session.encode(&features)?;
        if method == TreeMethod::Approx {
            session.proposer = Some(Proposer::new(&features, data.weights(), max_bin, runtime)?);
            return Ok(session);
        }
        let max_bin = (method != TreeMethod::Exact).then_some(max_bin);
        let (mut bins, has_missing) =
            choose_bins(&features, data.weights(), max_bin, &runtime.interrupt)?;
        bins.extend(session.encoded.iter().map(|column| column.0.clone()));
        if max_bin.is_some() {
            for evaluation in &mut session.evaluations {
                evaluation.bin(&session.model, &bins, runtime)?;
            }
        }
        session.grower = Some(session.grower_for(bins, &has_missing)?);
        session.encoded.clear();
        Ok(session)
    }

    /// The columns that stand for features with many categories.
    fn encode(&self, features: &Features) -> Result<Vec<Encoded>> {
        let (kinds, least) = (features.schema().kinds(), self.settings.categories.encoded_from);
        let encoded = Vec::from_iter(
            (0..kinds.len()).filter(|&at| kinds[at].category_count() >= Some(least)),
        );
        if encoded.is_empty() {
            return Ok(Vec::new());
        }
        let (rows, outputs) = (features.rows() as f64, self.model.outputs());
        let bytes = rows * (encoded.len() * (3 * (outputs + 1) + 4) + 40) as f64;
        check_room(bytes, format_args!("encoding the categories for {outputs} outputs"))?;
        let (keys, seed) = (RowKeys::new(self.data, features)?, Key::new(self.params.seed as u64));
        let (weights, interrupt) = (self.data.weights(), &self.setup.runtime.interrupt);
        let encoder =
            Encoder::new((features, &encoded), weights, (&keys, seed.at(u64::MAX)), interrupt)?;
        // What earlier trees leave of a category adds up to nothing, so its other rows would give a
        // row's own label away.
        let bare = self.model.slice([])?;
        let sums =
            margins::into_runs(margins::sums(&bare, self.data, &self.setup.runtime)?, outputs)?;
        let round = Round::begin(&self.rows, &self.params, &bare, &sums)?;
        let mut columns = encoder.frequencies()?;
        for output in 0..outputs {
            columns.extend(encoder.effects(output, &round.weighted(output, &sums)?)?);
        }
        Ok(columns)
    }

    fn grower_for(&self, bins: Vec<Bins>, has_missing: &[bool]) -> Result<Grower> {
        let (features, runtime) =
            (Features::batched(self.data.table, &self.model.schema)?, &self.setup.runtime);
        let mut matrix =
            BinnedMatrix::new(&features, &bins, |feature| has_missing[feature], runtime)?;
        for (column, (_, codes)) in (has_missing.len()..).zip(&self.encoded) {
            matrix.overwrite(column, codes);
        }
        if self.params.verbosity >= 2 {
            eprintln!(
                "{} rows, {} features, {} bins; {} threads, {}",
                features.rows(),
                bins.len(),
                bins.iter().map(Bins::count).sum::<usize>(),
                rayon::current_num_threads(),
                runtime.simd.name()
            );
        }
        Grower::new(matrix, bins, &self.settings, runtime)
    }

    /// Lets `change` set the parameters of the coming trees.
    pub fn adjust(&mut self, change: impl FnOnce(&mut Params) -> Result<()>) -> Result<()> {
        let mut params = self.params.clone();
        change(&mut params)?;
        if params != self.params {
            params.check_change_from(&self.params)?;
            params.check_sharing(self.data.peers())?;
            (self.settings, self.params) = (params.tree_settings(), params);
        }
        Ok(())
    }

    /// Adds one round and scores it.
    pub fn step(&mut self) -> Result<()> {
        let (number, setup) = (self.model.rounds(), self.setup);
        let round = Round::begin(&self.rows, &self.params, &self.model, &self.sums)?;
        if let Some(proposer) = self.proposer.take() {
            self.grower = None;
            let mut bins = proposer.propose(&round.hessians(&self.sums)?)?;
            bins.extend(self.encoded.iter().map(|column| column.0.clone()));
            self.grower = Some(self.grower_for(bins, &proposer.has_missing)?);
            let is_constant =
                self.params.objective == Objective::SquaredError && setup.objective.is_none();
            self.proposer = Some(proposer).filter(|proposer| !is_constant && proposer.has_choice());
        }
        let grower = self.grower.as_ref().expect("the rows are binned by now");
        let growing = Growing { grower, settings: &self.settings, constraints: &self.constraints };
        let trees = round.grow(growing, &mut self.sums)?;
        let (model, nodes_before) = (Arc::make_mut(&mut self.model), self.nodes);
        for tree in &trees {
            let tree = tree.to_tree(grower.bins(), &mut self.sets);
            if self.params.verbosity >= 3 {
                eprintln!("round {number}: a tree of {} nodes", tree.nodes.len());
            }
            self.nodes += tree.nodes.len();
            model.push(tree);
        }
        ensure!(
            self.nodes <= MAX_NODES,
            TooLarge,
            "the model has over {MAX_NODES} nodes, the most that are supported; lower max_depth or n_estimators"
        );
        self.growth
            .add((self.nodes - nodes_before) * size_of::<Node>(), "growing the model further")?;
        self.evaluations.iter_mut().try_for_each(|evaluation| {
            evaluation.add_round(&trees, model, &setup.runtime)?;
            evaluation.score(model, &self.sums, setup)
        })
    }

    pub fn split_gains(&self, feature: usize, output: usize) -> Result<SplitGains> {
        let (schema, outputs) = (&self.model.schema, self.model.outputs());
        let values = schema.feature_values(self.data.table, feature)?;
        ensure!(output < outputs, Parameter, "there is no output {output}, only {outputs}");
        ensure!(
            schema.kinds[feature].category_count().is_none(),
            Parameter,
            "{} is categorical, so it has no thresholds",
            schema.label(feature)
        );
        let round = Round::begin(&self.rows, &self.params, &self.model, &self.sums)?;
        let bins = match (&self.proposer, &self.grower) {
            (Some(proposer), _) => {
                proposer.propose(&round.hessians(&self.sums)?)?.swap_remove(feature)
            }
            (None, grower) => grower.as_ref().expect("the rows are binned").bins()[feature].clone(),
        };
        let (rows, sign) = (round.weighted(output, &self.sums)?, self.constraints.sign(feature));
        Ok(SplitGains::new(&bins, &values, &rows, &self.settings.penalty, sign))
    }

    pub fn curves(&self) -> impl Iterator<Item = &Curve> {
        self.evaluations.iter().flat_map(|evaluation| &evaluation.curves)
    }

    /// Whether no custom metric has yet to name its scores.
    pub fn has_all_curves(&self) -> bool {
        self.setup.metrics.is_empty() || self.evaluations.is_empty()
    }

    /// The parameters that shape the model.
    pub fn settings_text(&self) -> String {
        format!("{:?}", self.params.clone().nthread(0).verbosity(0).n_estimators(0))
    }

    pub fn has_no_evaluations(&self) -> bool {
        self.has_all_curves() && self.curves().next().is_none()
    }
}

pub(super) fn check_size(data: &Dataset, outputs: usize, parallel_trees: usize) -> Result<()> {
    ensure!(
        outputs.saturating_mul(parallel_trees) <= MAX_TREES_PER_ROUND,
        TooLarge,
        "a round would have {parallel_trees} trees for each of {outputs} outputs; at most \
         {MAX_TREES_PER_ROUND} trees are supported"
    );
    let (rows, features) = (data.rows(), data.table.columns());
    let bytes = 2.0 * data.table.stored()
        + rows as f64 * (12 + 8 * outputs) as f64
        + 150.0 * features as f64;
    check_room(
        bytes,
        format_args!("a fit on {rows} rows, {features} features and {outputs} outputs"),
    )
}
