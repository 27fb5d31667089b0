//! Every node of every tree, against an exhaustive search written from the textbook formulas.

use std::collections::BTreeMap;

use crate::common::{Data, Feature, categorical, ordered};
use glasswood::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Clone, Copy, Default)]
struct Sums(f64, f64);

impl std::iter::Sum for Sums {
    fn sum<I: Iterator<Item = Sums>>(all: I) -> Sums {
        all.fold(Sums(0.0, 0.0), |a, b| Sums(a.0 + b.0, a.1 + b.1))
    }
}

/// One tree with everything that it was grown from.
struct Audit<'a> {
    params: &'a Params,
    data: &'a Data,
    schema: &'a Schema,
    tree: &'a Tree,
    derivatives: Vec<Sums>,
}

impl Audit<'_> {
    fn weight(&self, Sums(g, h): Sums) -> f64 {
        let Params { reg_alpha, reg_lambda, max_delta_step, .. } = *self.params;
        let weight = -g.signum() * (g.abs() - reg_alpha).max(0.0) / (h + reg_lambda);
        let max_delta_step = max_delta_step.unwrap_or(0.0);
        if max_delta_step > 0.0 { weight.clamp(-max_delta_step, max_delta_step) } else { weight }
    }

    fn score(&self, sums: Sums) -> f64 {
        let (w, Params { reg_alpha, reg_lambda, .. }) = (self.weight(sums), self.params);
        -(2.0 * sums.0 * w + (sums.1 + reg_lambda) * w * w + 2.0 * reg_alpha * w.abs())
    }

    fn sums(&self, rows: &[usize]) -> Sums {
        rows.iter().map(|&row| self.derivatives[row]).sum()
    }

    fn gain(&self, one: Sums, total: Sums) -> f64 {
        let other = Sums(total.0 - one.0, total.1 - one.1);
        let is_legal = one.1.min(other.1) >= self.params.min_child_weight.max(1e-9);
        if is_legal { self.score(one) + self.score(other) - self.score(total) } else { 0.0 }
    }

    fn best_gain(&self, rows: &[usize]) -> f64 {
        let total = self.sums(rows);
        let mut best = 0f64;
        for (column, feature) in self.data.columns.iter().zip(&self.data.features) {
            let mut by_value: BTreeMap<Option<u64>, Vec<usize>> = BTreeMap::new();
            for &row in rows {
                let value = (!column[row].is_nan()).then_some(column[row] as u64);
                by_value.entry(value).or_default().push(row);
            }
            let missing = self.sums(&by_value.remove(&None).unwrap_or_default());
            let groups: Vec<Sums> = by_value.values().map(|rows| self.sums(rows)).collect();
            for side in self.sides(feature, groups) {
                let with_missing = [side, missing].into_iter().sum();
                best = best.max(self.gain(side, total)).max(self.gain(with_missing, total));
            }
        }
        best
    }

    /// Every threshold; of few categories every subset; of many, every run in the order of G/H,
    /// which holds the best subset when nothing is regularised.
    fn sides(&self, feature: &Feature, mut groups: Vec<Sums>) -> Vec<Sums> {
        if feature.is_categorical && feature.levels <= 8 {
            let members = |set: usize| (0..groups.len()).filter(move |at| set >> at & 1 == 1);
            return (1..1 << groups.len())
                .map(|set| members(set).map(|at| groups[at]).sum())
                .collect();
        }
        if feature.is_categorical {
            groups.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
        }
        let extend = |total: &mut Sums, group| {
            *total = [*total, group].into_iter().sum();
            Some(*total)
        };
        groups.into_iter().scan(Sums::default(), extend).collect()
    }

    fn goes_left(&self, split: &Split, row: usize) -> bool {
        let value = self.data.columns[split.feature][row];
        match &split.rule {
            _ if value.is_nan() => split.missing_goes_left,
            Rule::Threshold(threshold) => value < *threshold,
            Rule::Categories(set) => {
                let all = self.schema.kinds()[split.feature].categories().unwrap();
                let position = all.binary_search(&Category::Integer(value as i64)).unwrap();
                set.binary_search(&(position as u32)).is_err()
            }
        }
    }

    /// Checks a subtree, and returns the highest gain that one of its leaves passed up.
    fn check(&self, node: usize, rows: &[usize], depth: usize) -> f64 {
        let (node, total) = (&self.tree.nodes()[node], self.sums(rows));
        assert_close(node.cover, total.1);
        assert_close(node.value, self.params.learning_rate * self.weight(total));
        let Some(split) = &node.split else {
            return if depth == self.params.max_depth && depth > 0 {
                0.0
            } else {
                self.best_gain(rows)
            };
        };
        let (left, right): (Vec<_>, Vec<_>) =
            rows.iter().partition(|&&row| self.goes_left(split, row));
        assert_close(split.gain, self.gain(self.sums(&left), total));
        assert_close(split.gain, self.best_gain(rows));
        assert!(split.gain >= self.params.gamma && split.gain > 0.0);
        assert!(depth < self.params.max_depth || self.params.max_depth == 0);
        self.check(split.left, &left, depth + 1).max(self.check(split.left + 1, &right, depth + 1))
    }
}

/// Derivatives are stored as float32.
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 2e-5 * (1.0 + expected.abs()), "{found} is not {expected}");
}

fn derivatives(objective: Objective, margins: &[f64], output: usize, label: f64) -> Sums {
    match objective {
        Objective::SquaredError => Sums(margins[0] - label, 1.0),
        Objective::Logistic => {
            let p = 1.0 / (1.0 + (-margins[0]).exp());
            Sums(p - label, p * (1.0 - p))
        }
        _ => {
            let p = margins[output].exp() / margins.iter().map(|margin| margin.exp()).sum::<f64>();
            Sums(p - f64::from(label == output as f64), 2.0 * p * (1.0 - p))
        }
    }
}

fn audit(params: &Params, data: &Data, is_weighted: bool) -> Forest {
    let table = data.table();
    let mut dataset = Dataset::new(&table, &data.labels).unwrap();
    if is_weighted {
        dataset = dataset.with_weights(&data.weights).unwrap();
    }
    let model = Trainer::new(params.clone()).fit(&dataset).unwrap().model;
    let weight = |row: usize| if is_weighted { data.weights[row] } else { 1.0 };
    let rows: Vec<usize> = (0..table.rows()).filter(|&row| weight(row) > 0.0).collect();
    let outputs = model.outputs();
    assert_eq!(model.trees().len(), params.n_estimators * outputs);
    for (at, tree) in model.trees().enumerate() {
        let rounds = Some(0..at / outputs);
        let options = PredictOptions { rounds, ..Default::default() };
        let margins = model.predict_with(&table, Output::Margin, &options).unwrap();
        let weighted = |(row, margins): (usize, &[f64])| {
            let Sums(g, h) = derivatives(params.objective, margins, at % outputs, data.labels[row]);
            Sums(g * weight(row), h * weight(row))
        };
        let derivatives = margins.chunks(outputs).enumerate().map(weighted).collect();
        let passed_up =
            Audit { params, data, schema: model.schema(), tree, derivatives }.check(0, &rows, 0);
        let leaves = tree.nodes().len().div_ceil(2);
        assert!(leaves <= params.max_leaves || params.max_leaves == 0);
        assert!(
            leaves == params.max_leaves || passed_up <= params.gamma + 1e-4,
            "{passed_up} passed up"
        );
    }
    model
}

const OBJECTIVES: [Objective; 3] =
    [Objective::SquaredError, Objective::Logistic, Objective::SoftProb];

fn unregularised(objective: Objective) -> Params {
    Params::default()
        .objective(objective)
        .reg_lambda(0.0)
        .min_child_weight(0.0)
        .max_cat_threshold(1 << 20)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn thresholds_gains_and_leaves_are_the_best(
        seed: u64,
        rows in 1..150usize,
        shapes in prop::collection::vec((1..60usize, prop::sample::select(vec![0.0, 0.2, 0.9])), 1..5),
        objective in prop::sample::select(OBJECTIVES.to_vec()),
        penalties in prop::array::uniform4(prop::sample::select(vec![0.0, 0.0, 0.3, 2.0])),
        // Not a sum of hessians, where rounding would decide.
        min_child_weight in prop::sample::select(vec![0.0, 0.3137, 2.6457]),
        (max_depth, max_leaves) in (0..5usize, prop::sample::select(vec![0, 0, 1, 2, 6])),
        (is_weighted, is_lossguide) in any::<(bool, bool)>(),
    ) {
        let features: Vec<_> = shapes.into_iter().map(|(levels, missing)| ordered(levels, missing)).collect();
        let params = Params::default()
            .objective(objective)
            .n_estimators(2)
            .reg_lambda(penalties[0] + 0.01)
            .reg_alpha(penalties[1])
            .gamma(penalties[2])
            .max_delta_step(Some(penalties[3]))
            .min_child_weight(min_child_weight)
            .max_depth(max_depth)
            .max_leaves(max_leaves)
            .grow_policy(if is_lossguide { GrowPolicy::Lossguide } else { GrowPolicy::Depthwise });
        audit(&params, &Data::new(seed, rows, &features, objective), is_weighted);
    }

    #[test]
    fn sets_of_categories_are_the_best(
        seed: u64,
        rows in 20..150usize,
        levels in (1..=8usize, 1..=8usize),
        is_weighted: bool,
    ) {
        let features = [categorical(levels.0, 0.0), categorical(levels.1, 0.2), ordered(5, 0.1)];
        let params = unregularised(Objective::SquaredError).n_estimators(2).max_depth(3);
        audit(&params, &Data::new(seed, rows, &features, params.objective), is_weighted);
    }
}

#[test]
fn every_storage_and_many_shards_agree_with_brute_force() {
    let features = [
        ordered(2, 0.0),
        ordered(3, 0.3),
        categorical(7, 0.1),
        ordered(16, 0.0),
        categorical(40, 0.0),
        ordered(255, 0.1),
        ordered(256, 0.0),
        ordered(3000, 0.1),
        categorical(1000, 0.1),
    ];
    for (objective, is_weighted) in OBJECTIVES.into_iter().zip([true, false, false]) {
        let params = unregularised(objective).n_estimators(2).max_depth(4).max_bin(4000).nthread(3);
        audit(&params, &Data::new(1, 70_000, &features, objective), is_weighted);
    }
}

#[test]
fn the_exact_method_finds_the_best_of_all_cuts() {
    let features =
        [ordered(1 << 30, 0.1), ordered(1 << 30, 0.0), ordered(2000, 0.3), ordered(300, 0.0)];
    for (objective, is_weighted) in OBJECTIVES.into_iter().zip([true, false, false]) {
        let params =
            Params::default().objective(objective).n_estimators(2).tree_method(TreeMethod::Exact);
        audit(&params.reg_alpha(0.3), &Data::new(5, 6000, &features, objective), is_weighted);
    }
}

#[test]
fn more_features_than_a_cache_line_holds() {
    let features: Vec<_> = (0..170).map(|at| ordered(2 + at, 0.05)).collect();
    let params = Params::default().n_estimators(1).max_depth(4);
    audit(&params, &Data::new(2, 2500, &features, params.objective), false);
}

#[test]
fn more_categories_than_sixteen_bits_hold() {
    let params = unregularised(Objective::SquaredError).n_estimators(2).max_depth(2);
    let data = Data::new(3, 150_000, &[categorical(100_000, 0.1)], params.objective);
    assert!(audit(&params, &data, false).schema().kinds()[0].categories().unwrap().len() > 1 << 16);
}

#[test]
fn a_limited_tree_is_the_first_splits_of_the_full_one_in_the_policy_s_order() {
    let data = Data::new(4, 400, &[ordered(30, 0.1), ordered(30, 0.0)], Objective::SquaredError);
    let params = Params::default().n_estimators(1).max_depth(0);
    let full = audit(&params, &data, false);
    let nodes = full.trees().next().unwrap().nodes();
    for policy in [GrowPolicy::Depthwise, GrowPolicy::Lossguide] {
        let (mut open, mut expected) = (vec![nodes[0].split.as_ref().unwrap()], vec![]);
        for _ in 1..20 {
            if policy == GrowPolicy::Lossguide {
                open.sort_by(|a, b| b.gain.total_cmp(&a.gain));
            }
            let split = open.remove(0);
            expected.push(split.gain);
            open.extend(nodes[split.left..][..2].iter().flat_map(|child| &child.split));
        }
        let limited = audit(&params.clone().max_leaves(20).grow_policy(policy), &data, false);
        let splits = limited.trees().flat_map(Tree::nodes).flat_map(|node| &node.split);
        let mut found: Vec<f64> = splits.map(|split| split.gain).collect();
        found.sort_by(f64::total_cmp);
        expected.sort_by(f64::total_cmp);
        assert_eq!(found, expected, "{policy}");
    }
}
