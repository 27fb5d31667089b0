//! Small files that once broke a reader. `fuzz/` looks for more.

#[path = "damaged/exercise.rs"]
mod exercise;

use std::path::Path;

use exercise::load_and_use;
use glasswood::{Column, Ebm, Table};

fn read(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/damaged");
    std::fs::read_to_string(folder.join(name)).unwrap()
}

#[test]
fn what_would_cost_far_more_than_its_size_is_refused() {
    for (name, cause) in [
        ("lightgbm-many-outputs.txt", "65536 outputs are too many"),
        ("lightgbm-shared-categories.txt", "share their lists of categories"),
        ("xgboost-many-features.json", "16777216 features are too many"),
        ("xgboost-many-outputs.json", "65536 outputs are too many"),
        ("xgboost-shared-categories.json", "share their lists of categories"),
    ] {
        let error = load_and_use(read(name).as_bytes()).expect_err(name).to_string();
        assert!(error.contains(cause), "{name}: {error}");
    }
}

#[test]
fn a_million_hashed_features_need_no_trees() {
    let text = read("xgboost-many-features.json").replace("16777216", "1048576");
    glasswood::Forest::from_bytes(text.as_bytes()).unwrap();
}

#[test]
fn bags_that_are_not_finite_can_be_saved() {
    for name in ["ebm-edit-of-nan-score.json", "interpret-bag-intercept-nan.json"] {
        load_and_use(read(name).as_bytes()).expect(name);
    }
}

#[test]
fn many_bags_load_beside_many_empty_stages() {
    let list = |item: &str| format!("[{}]", vec![item; 100_000].join(","));
    let text = read("interpret-bag-intercept-nan.json")
        .replace("[1]", &format!("{},\"best_iteration\":{}", list("1"), list("[]")))
        .replace("[[\"nan\"]]", &list("0"));
    assert_eq!(Ebm::from_bytes(text.as_bytes()).unwrap().bags().len(), 100_000);
}

#[test]
fn nesting_is_flattened_up_to_a_limit() {
    let load = |depth: usize| {
        let nested = format!("{}7{}", "[".repeat(depth), "]".repeat(depth));
        Ebm::from_bytes(read("interpret-bag-intercept-nan.json").replace("[0]", &nested).as_bytes())
    };
    assert_eq!(load(100).unwrap().intercepts(), [7.0]);
    assert!(load(100_000).unwrap_err().to_string().contains("recursion limit"));
}

#[test]
fn gaps_between_bins_do_not_let_purifying_change_predictions() {
    let mut model = Ebm::from_bytes(read("ebm-gaps-between-bins.json").as_bytes()).unwrap();
    let columns = vec![Column::strings(["x", "y", "z"]), Column::numbers([0; 3])];
    let table = Table::from_unnamed_columns(columns).unwrap();
    model.purify().unwrap();
    assert_eq!(model.predict(&table).unwrap(), [4.0, 7.0, 10.0]);
}
