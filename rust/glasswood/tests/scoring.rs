//! Every way of scoring, against a plain walk of the trees.

use crate::common::{Data, Feature, categorical, ordered};
use glasswood::*;

fn leaf(tree: &Tree, value: impl Fn(usize) -> f64) -> usize {
    let mut at = 0;
    while let Some(split) = &tree.nodes()[at].split {
        let goes_right = match (value(split.feature), &split.rule) {
            (x, _) if x.is_nan() => !split.missing_goes_left,
            (x, Rule::Threshold(cut)) => x >= *cut,
            (x, Rule::Categories(set)) => set.contains(&(x as u32)),
        };
        at = split.left + usize::from(goes_right);
    }
    at
}

fn check(features: &[Feature], params: Params) {
    let training = Data::new(0, 12_000, features, params.objective);
    let table = training.table();
    let model = Trainer::new(params.clone())
        .fit(
            &Dataset::new(&table, &training.labels)
                .unwrap()
                .with_weights(&training.weights)
                .unwrap(),
        )
        .unwrap()
        .model;
    for (rows, rounds) in [(1, None), (17, Some(1..4)), (19, None), (300, Some(2..3)), (1030, None)]
    {
        let mut data = Data::new(1, rows, features, params.objective);
        // Rows exactly on thresholds, and missing values where training had none.
        let splits = model.trees().flat_map(Tree::nodes).flat_map(|node| &node.split);
        for (row, split) in (0..rows).step_by(2).zip(splits) {
            let on_cut = if let Rule::Threshold(cut) = split.rule { cut } else { -1.0 };
            data.columns[split.feature][row] =
                [on_cut, on_cut, f64::INFINITY, f64::NAN][row / 2 % 4];
        }
        let table = data.table();
        let columns: Vec<_> = (0..features.len())
            .map(|at| model.schema().feature_values(&table, at).unwrap())
            .collect();
        let (mut leaves, mut margins, trees) =
            (vec![], vec![], model.trees_in(rounds.clone()).unwrap());
        for row in 0..rows {
            let mut sums = vec![0.0; model.outputs()];
            for (at, tree) in model.trees().enumerate().filter(|(at, _)| trees.contains(at)) {
                let leaf = leaf(tree, |feature| columns[feature].get(row).copied().unwrap());
                sums[at % model.outputs()] += tree.nodes()[leaf].value;
                leaves.push(leaf as u32);
            }
            margins.extend(
                sums.iter().zip(model.intercepts()).map(|(sum, intercept)| sum + intercept),
            );
        }
        for simd in SimdLevel::available() {
            let options = PredictOptions { rounds: rounds.clone(), simd, ..Default::default() };
            let context = format!("{rows} rows, {}, {params:?}", simd.name());
            assert!(
                model.predict_with(&table, Output::Margin, &options).unwrap() == margins,
                "{context}"
            );
            assert!(model.predict_leaves(&table, &options).unwrap() == leaves, "{context}");
            let mut stages = Stages::default();
            let staged = std::iter::from_fn(|| {
                stages.next(&model, &table, Output::Margin, &options).unwrap()
            });
            assert!(staged.last().unwrap() == margins, "{context}");
        }
    }
}

#[test]
fn shallow_deep_and_lopsided_trees() {
    let features = [ordered(200, 0.2), ordered(40, 0.0), ordered(2, 0.0), ordered(1 << 20, 0.1)];
    let base = Params::default().n_estimators(14);
    for depth in 0..=10 {
        check(&features, base.clone().max_depth(depth));
    }
    check(&features, base.clone().max_depth(0).max_leaves(256).grow_policy(GrowPolicy::Lossguide));
    check(&features, base.clone().max_depth(0).max_leaves(40).grow_policy(GrowPolicy::Lossguide));
    check(&features, base.clone().max_depth(7).grow_policy(GrowPolicy::Symmetric));
    check(&features, base.clone().gamma(f64::INFINITY));
    check(&features, base.objective(Objective::SoftProb));
}

#[test]
fn thousands_of_thresholds_on_one_feature() {
    check(
        &[ordered(1 << 20, 0.1)],
        Params::default().n_estimators(60).max_bin(20_000).max_depth(7),
    );
}

#[test]
fn categories_of_every_size() {
    for levels in [3, 15, 16, 255, 256, 3000, 9000] {
        let features = [categorical(levels, 0.1), ordered(100, 0.1), categorical(20, 0.0)];
        check(&features, Params::default().n_estimators(12));
    }
}

#[test]
fn a_few_rounds_of_a_long_model() {
    let features = [ordered(1 << 20, 0.1), categorical(20, 0.1)];
    check(&features, Params::default().n_estimators(150).max_depth(2));
}

#[test]
fn few_trees_on_many_features() {
    let features = vec![ordered(50, 0.1); 60];
    for objective in [Objective::SquaredError, Objective::SoftProb] {
        let data = Data::new(2, 600, &features, objective);
        let cells =
            Vec::from_iter((0..600).flat_map(|row| data.columns.iter().map(move |own| own[row])));
        let (by_row, by_column) = (Table::row_major(&cells, 60).unwrap(), data.table());
        let params = Params::default().objective(objective).n_estimators(4).max_depth(5);
        let model =
            Trainer::new(params).fit(&Dataset::new(&by_row, &data.labels).unwrap()).unwrap().model;
        assert!(model.predict(&by_row).unwrap() == model.predict(&by_column).unwrap());
    }
}
