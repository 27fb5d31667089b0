//! Shapley values against the enumeration of every subset of features.

use crate::common::{Data, Feature, categorical, ordered};
use glasswood::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn fit(data: &Data, params: Params) -> Forest {
    let table = data.table();
    let dataset = Dataset::new(&table, &data.labels).unwrap().with_weights(&data.weights).unwrap();
    Trainer::new(params.min_child_weight(0.0)).fit(&dataset).unwrap().model
}

/// Row by row, as the trees see them.
fn rows_of(model: &Forest, data: &Data) -> Vec<Vec<f64>> {
    let columns: Vec<_> = (0..data.columns.len())
        .map(|at| model.schema().feature_values(&data.table(), at).unwrap())
        .collect();
    (0..data.labels.len()).map(|row| columns.iter().map(|column| column[row]).collect()).collect()
}

/// A subtree's value when a feature's value is known, or else is averaged over by cover.
fn expectation(nodes: &[Node], at: usize, value: &dyn Fn(usize) -> Option<f64>) -> f64 {
    let Some(split) = &nodes[at].split else { return nodes[at].value };
    let child = |side: usize| expectation(nodes, split.left + side, value);
    match (value(split.feature), &split.rule) {
        (None, _) => {
            (0..2).map(|side| child(side) * nodes[split.left + side].cover).sum::<f64>()
                / nodes[at].cover
        }
        (Some(x), _) if x.is_nan() => child(usize::from(!split.missing_goes_left)),
        (Some(x), Rule::Threshold(cut)) => child(usize::from(x >= *cut)),
        (Some(x), Rule::Categories(set)) => child(usize::from(set.contains(&(x as u32)))),
    }
}

/// The margin for each subset of known features.
fn game(model: &Forest, output: usize, row: &[f64], background: Option<&[Vec<f64>]>) -> Vec<f64> {
    let margin = |value: &dyn Fn(usize) -> Option<f64>| {
        let trees = model.trees().skip(output).step_by(model.outputs());
        model.intercepts()[output]
            + trees.map(|tree| expectation(tree.nodes(), 0, value)).sum::<f64>()
    };
    let worth = |known: usize| {
        let own = |feature: usize| (known >> feature & 1 == 1).then(|| row[feature]);
        let against = |other: &Vec<f64>| margin(&|feature| own(feature).or(Some(other[feature])));
        background.map_or_else(
            || margin(&own),
            |all| all.iter().map(against).sum::<f64>() / all.len() as f64,
        )
    };
    (0..1 << row.len()).map(worth).collect()
}

/// The Shapley value of one feature, or the interaction index of two, given as a set of bits.
fn shapley(game: &[f64], players: usize) -> f64 {
    let factorial = |n: u32| (1..=n).map(f64::from).product::<f64>();
    let others = game.len().ilog2() - players.count_ones();
    let term = |set: usize| {
        let subsets = (0..=players).filter(|subset| subset & !players == 0);
        let signed = |subset: usize| {
            game[set | subset] * (-1f64).powi((players ^ subset).count_ones() as i32)
        };
        let weight = factorial(set.count_ones()) * factorial(others - set.count_ones())
            / factorial(others + 1);
        weight * subsets.map(signed).sum::<f64>()
    };
    (0..game.len()).filter(|set| set & players == 0).map(term).sum()
}

fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-10, "{found} is not {expected}");
}

fn feature() -> impl Strategy<Value = Feature> {
    (2..12usize, any::<bool>(), any::<bool>()).prop_map(|(levels, has_missing, is_categorical)| {
        (if is_categorical { categorical } else { ordered })(
            levels,
            if has_missing { 0.2 } else { 0.0 },
        )
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 120,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn values_and_interactions_equal_the_enumeration(
        seed: u64,
        features in prop::collection::vec(feature(), 1..7),
        max_depth in 0..8usize,
        rows in prop::sample::select(vec![1, 3, 9]),
        (is_multiclass, has_background) in any::<(bool, bool)>(),
    ) {
        let objective = if is_multiclass { Objective::SoftProb } else { Objective::SquaredError };
        let params = Params::default().objective(objective).n_estimators(2).max_depth(max_depth);
        let model = fit(&Data::new(seed, 80, &features, objective), params);
        let (data, others) = (Data::new(!seed, rows, &features, objective), Data::new(seed / 2, 7, &features, objective));
        let (background, other_rows, width) = (others.table(), rows_of(&model, &others), features.len() + 1);
        let what = ExplainOptions { background: has_background.then_some(&background), interactions: true };
        let why = model.explain_with(&data.table(), what, &PredictOptions::default()).unwrap();
        let mut squares = why.interactions.as_ref().unwrap().chunks(width * width);
        for (at, row) in rows_of(&model, &data).iter().enumerate() {
            for output in 0..model.outputs() {
                let (game, square) = (game(&model, output, row, has_background.then_some(&other_rows)), squares.next().unwrap());
                assert_close(why.base_value(at, output), game[0]);
                assert_close(square[width * width - 1], game[0]);
                for (i, &value) in why.values(at, output).iter().enumerate() {
                    assert_close(value, shapley(&game, 1 << i));
                    assert_close(square[i * width..][..width].iter().sum(), value);
                    for j in (0..features.len()).filter(|&j| j != i) {
                        assert_close(square[i * width + j], shapley(&game, 1 << i | 1 << j) / 2.0);
                    }
                }
            }
        }
    }
}

#[test]
fn values_add_up_to_the_margin_in_trees_over_100_deep() {
    // Each row has a feature of its own, so each split peels off one row.
    let rows = 140;
    let cells: Vec<f64> = (0..rows * rows).map(|at| f64::from(at % (rows + 1) == 0)).collect();
    let labels: Vec<f64> = (0..rows).map(|row| (row as f64).sin()).collect();
    let table = Table::row_major(&cells, rows).unwrap();
    let params = Params::default().max_depth(0).n_estimators(2).reg_lambda(0.0);
    let model = Trainer::new(params).fit(&Dataset::new(&table, &labels).unwrap()).unwrap().model;
    assert!(model.trees().all(|tree| tree.depths().into_iter().max() > Some(100)));
    for background in [None, Some(&table)] {
        let what = ExplainOptions { background, interactions: false };
        let why = model.explain_with(&table, what, &PredictOptions::default()).unwrap();
        for (row, margin) in model.predict(&table).unwrap().into_iter().enumerate() {
            assert_close(why.base_value(row, 0) + why.values(row, 0).iter().sum::<f64>(), margin);
        }
    }
}

#[test]
fn threads_instruction_sets_and_neighbouring_rows_change_no_bit() {
    let features = [
        ordered(50, 0.1),
        categorical(9, 0.1),
        ordered(3, 0.0),
        ordered(1000, 0.0),
        categorical(900, 0.0),
    ];
    let data = Data::new(5, 1100, &features, Objective::SoftProb);
    let model = fit(&data, Params::default().objective(Objective::SoftProb).n_estimators(3));
    let (table, others) = (data.table(), Data::new(6, 50, &features, Objective::SoftProb));
    let first = Data {
        columns: data.columns.iter().map(|column| column[..1].to_vec()).collect(),
        labels: vec![],
        weights: vec![],
        features: features.to_vec(),
    };
    for background in [None, Some(&others.table())] {
        let explain = |table: &Table, simd, threads| {
            let what = ExplainOptions { background, interactions: true };
            model
                .explain_with(table, what, &PredictOptions { simd, threads, ..Default::default() })
                .unwrap()
        };
        let expected = explain(&table, SimdLevel::default(), 1);
        for (level, threads) in SimdLevel::available().into_iter().zip([7, 2, 3, 2]) {
            assert!(explain(&table, level, threads) == expected, "{}", level.name());
            assert_eq!(explain(&first.table(), level, 1).values(0, 2), expected.values(0, 2));
        }
    }
}

#[test]
fn a_few_rows_get_the_bits_that_they_would_among_many() {
    let mut features = vec![ordered(30, 0.1); 11];
    features.push(categorical(9, 0.1));
    let mut data = Data::new(7, 2000, &features, Objective::SquaredError);
    // The deep trees need more quadrature points than a vector holds.
    let models =
        [1, 5, 14].map(|depth| fit(&data, Params::default().max_depth(depth).n_estimators(5)));
    data.columns.iter_mut().for_each(|column| column.truncate(70));
    let among_many = models.each_ref().map(|model| model.explain(&data.table()).unwrap());
    for rows in [13, 12, 1] {
        data.columns.iter_mut().for_each(|column| column.truncate(rows));
        for (model, expected) in models.iter().zip(&among_many) {
            for simd in SimdLevel::available() {
                let options = PredictOptions { simd, ..Default::default() };
                let why =
                    model.explain_with(&data.table(), ExplainOptions::default(), &options).unwrap();
                assert!(
                    (0..rows).all(|row| why.values(row, 0) == expected.values(row, 0)),
                    "{}",
                    simd.name()
                );
            }
        }
    }
}
