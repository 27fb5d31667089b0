//! A sparse table is its dense form, to the bit.

use crate::common::{Data, Feature, Random, categorical, ordered};
use glasswood::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Centres the values on zero, and then makes most of them zero.
fn thinned(seed: u64, rows: usize, features: &[(Feature, f64)]) -> Data {
    let shapes = Vec::from_iter(features.iter().map(|feature| feature.0));
    let (mut data, mut random) =
        (Data::new(seed, rows, &shapes, Objective::SquaredError), Random(!seed));
    for (column, (feature, stored)) in data.columns.iter_mut().zip(features) {
        for value in column {
            *value =
                if random.uniform() < *stored { *value - (feature.levels / 3) as f64 } else { 0.0 };
        }
    }
    data
}

/// Lines that store some zeros, and some values as two halves, in descending order.
fn compress(
    lines: usize,
    length: usize,
    value: impl Fn(usize, usize) -> f64,
) -> (Vec<i64>, Vec<i64>, Vec<f64>) {
    let (mut starts, mut places, mut values) = (vec![0], vec![], vec![]);
    for line in 0..lines {
        for place in
            (0..length).rev().filter(|&place| value(line, place) != 0.0 || (line + place) % 97 == 0)
        {
            let parts = 1 + usize::from(place % 3 == 0);
            places.extend(vec![place as i64; parts]);
            values.extend(vec![value(line, place) / parts as f64; parts]);
        }
        starts.push(places.len() as i64);
    }
    (starts, places, values)
}

fn assert_same_as_dense(params: &Params, data: &Data, is_weighted: bool, missing: f64) {
    let shape @ [rows, columns] = [data.labels.len(), data.columns.len()];
    let by_row = compress(rows, columns, |row, column| data.columns[column][row]);
    let by_column = compress(columns, rows, |column, row| data.columns[column][row]);
    let outcome = |table: Table| {
        let declared = (0..columns).filter(|&at| data.features[at].is_categorical);
        let table = table.with_categorical(declared).unwrap().with_missing(missing);
        let plain = Dataset::new(&table, &data.labels).unwrap();
        let training = if is_weighted {
            plain.clone().with_weights(&data.weights).unwrap()
        } else {
            plain.clone()
        };
        let fit = Trainer::new(params.clone()).eval("all", &plain).fit(&training).unwrap();
        let leaves = fit.model.predict_leaves(&table, &PredictOptions::default()).unwrap();
        // The models differ only in noting whether their input was sparse.
        let model = (fit.model.schema().clone(), Vec::from_iter(fit.model.trees().cloned()));
        (fit.model.predict(&table).unwrap(), leaves, fit.history, model)
    };
    let dense = outcome(data.table());
    assert!(
        outcome(Table::csr(shape, &by_row.0, &by_row.1, &by_row.2).unwrap()) == dense,
        "by row"
    );
    assert!(
        outcome(Table::csc(shape, &by_column.0, &by_column.1, &by_column.2).unwrap()) == dense,
        "by column"
    );
}

const METHODS: [TreeMethod; 3] = [TreeMethod::Hist, TreeMethod::Approx, TreeMethod::Exact];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_columns_method_and_marker(
        seed: u64,
        rows in prop::sample::select(vec![1, 9, 47, 300, 2600]),
        shapes in prop::collection::vec((
            prop::sample::select(vec![1, 2, 5, 40, 100_000]),
            prop::sample::select(vec![0.0, 0.0, 0.3, 1.0]),
            prop::sample::select(vec![0.0, 0.01, 0.15, 0.15, 0.6]),
            prop::bool::weighted(0.2),
        ), 1..7),
        method in prop::sample::select(METHODS.to_vec()),
        missing in prop::sample::select(vec![f64::NAN, f64::NAN, 0.0, 1.0]),
        (is_weighted, is_sampled, is_monotone, is_queued) in any::<(bool, bool, bool, bool)>(),
        (is_drawn, is_encoded, is_symmetric) in any::<(bool, bool, bool)>(),
        min_child_weight in prop::sample::select(vec![0.0, 1.0, 4.0]),
    ) {
        let feature = |(levels, missing, stored, is_categorical)| (Feature { levels, missing, is_categorical }, stored);
        let features = Vec::from_iter(shapes.into_iter().map(feature));
        let mut params = Params::default().n_estimators(3).tree_method(method).min_child_weight(min_child_weight);
        if is_sampled {
            params = params.subsample(0.8).colsample_bytree(0.7).colsample_bynode(0.8).objective(Objective::AbsoluteError);
        }
        if is_monotone && !features[0].0.is_categorical {
            params = params.monotone(0, Direction::Decreasing);
        }
        params.max_leaves = if is_queued { 9 } else { 0 };
        params = params.extra_trees(if is_drawn { 0.7 } else { 0.0 }).min_cat_to_encode(4 * usize::from(is_encoded));
        if is_symmetric && !is_queued && method != TreeMethod::Exact {
            params.grow_policy = GrowPolicy::Symmetric;
        }
        assert_same_as_dense(&params, &thinned(seed, rows, &features), is_weighted, missing);
    }
}

#[test]
fn also_where_cuts_come_from_a_sample() {
    let many = 1 << 30;
    let features = [
        (ordered(many, 0.1), 0.03),
        (ordered(many, 0.0), 0.15),
        (ordered(many, 0.0), 0.999),
        (ordered(700, 0.0), 0.1),
        (categorical(500, 0.1), 0.1),
    ];
    let mut data = thinned(1, 90_000, &features);
    data.weights
        .iter_mut()
        .zip(1..)
        .for_each(|(weight, row)| *weight *= 1.0 + 1.0 / f64::from(row % 13 + 2));
    for (is_weighted, missing) in [(false, f64::NAN), (true, f64::NAN), (true, 0.0)] {
        assert_same_as_dense(
            &Params::default().n_estimators(2).nthread(3),
            &data,
            is_weighted,
            missing,
        );
    }
}

#[test]
fn also_where_columns_never_share_a_row() {
    for (seed, method) in (0..).zip(METHODS.into_iter().cycle().take(12)) {
        let shapes = [ordered(1, 0.0), ordered(7, 0.2), categorical(5, 0.1), ordered(40, 0.0)];
        let mut data = Data::new(seed, 3000, &shapes.repeat(12), Objective::SquaredError);
        let mut random = Random(seed);
        for (row, group) in (0..3000).flat_map(|row| [(row, 0..10), (row, 10..18), (row, 18..48)]) {
            let chosen = group.start + random.below(group.len()) as usize;
            for at in group {
                let value = &mut data.columns[at][row];
                *value = if at == chosen { *value - 2.0 } else { 0.0 };
            }
        }
        let params = Params::default().n_estimators(3).tree_method(method).colsample_bytree(0.9);
        let params = if method == TreeMethod::Approx { params.max_bin(16) } else { params };
        assert_same_as_dense(
            &params,
            &data,
            seed % 2 == 0,
            if seed % 4 < 2 { 0.0 } else { f64::NAN },
        );
    }
}

#[test]
fn a_damaged_or_huge_matrix_is_refused() {
    let message = |shape, starts: &[i32], columns: &[i32]| {
        Table::csr(shape, starts, columns, &[1.0, 2.0]).err().expect("an error").to_string()
    };
    assert!(message([2, 3], &[0, 2], &[0, 1]).contains("pointers must ascend"));
    assert!(message([2, 3], &[0, 2, 1], &[0, 1]).contains("pointers must ascend"));
    assert!(message([2, 3], &[0, 1, 3], &[0, 1]).contains("past its entries"));
    assert!(message([2, 3], &[0, 1, 2], &[0, 3]).contains("not below 3"));
    assert!(message([2, 3], &[0, 1, 2], &[-1, 0]).contains("negative"));
    assert!(message([2, 1 << 40], &[0, 1, 2], &[0, 1]).contains("at most"));
}
