//! Does all that a loaded model offers. Shared with the fuzzer. Errors are fine; panics are not.

use glasswood::*;

const OUTPUTS: [Output; 3] = [Output::Prediction, Output::Probability, Output::Margin];
/// Enough to be scored as a block.
const ROWS: usize = 60;
/// Calls whose answer alone has more values than this are left out.
const MAX_VALUES: usize = 1 << 20;

pub fn load_and_use(bytes: &[u8]) -> Result<()> {
    let model = SavedModel::from_bytes(bytes)
        .inspect_err(|error| assert!(matches!(error, Error::ModelFile(_)), "{error:?}"))?;
    check_saving(&model);
    match &model {
        SavedModel::Forest(model) => use_forest(model),
        SavedModel::Ebm(model) => use_ebm(model),
    }
    Ok(())
}

fn check_saving(model: &SavedModel) {
    let json = |model: &SavedModel| match model {
        SavedModel::Forest(model) => model.to_json(),
        SavedModel::Ebm(model) => model.to_json(),
    };
    let saved = json(model);
    let again = SavedModel::from_bytes(&saved).expect("a saved model loads");
    assert!(json(&again) == saved, "saving again changes the file");
}

fn table(schema: &Schema, rows: usize) -> Table<'static> {
    const NUMBERS: [f64; 11] =
        [1.0, 0.0, -1.0, 0.4, 2.0, 3.0, 255.0, 4294967295.0, -1e308, f64::INFINITY, f64::NAN];
    let column = |(feature, kind): (usize, &FeatureKind)| {
        let draws = (0..rows).map(|row| row + row / 7 * feature);
        match kind.categories() {
            Some(all) => {
                let codes = draws.map(|draw| (draw % (all.len() + 1)) as i64 - 1);
                Column::categories(Vec::from_iter(codes), all.to_vec())
            }
            // Only Arrow makes columns of dates and times, but missing values suit any type.
            None if matches!(kind, FeatureKind::Ordered(own) if *own != Quantity::Number) => {
                Column::numbers(vec![f64::NAN; rows])
            }
            None => Column::numbers(Vec::from_iter(draws.map(|draw| NUMBERS[draw % 11]))),
        }
    };
    let columns = Vec::from_iter(schema.kinds().iter().enumerate().map(column));
    Table::from_unnamed_columns(columns).unwrap()
}

/// The calls that both families have. Gives a table of many rows, and options that suit it.
macro_rules! use_model {
    ($model:expr) => {{
        let (schema, outputs) = ($model.schema(), $model.outputs());
        let width = schema.kinds().len() + 1;
        let rows = if ROWS * width.max(outputs) > MAX_VALUES { 1 } else { ROWS };
        let (one, many) = (table(schema, 1), table(schema, rows));
        let mut options = PredictOptions::default();
        options.threads = 1;
        if $model.predict(&one).is_err() {
            options.base_margin = Some(BaseMargin::Constant(0.5));
        }
        for table in [&one, &many] {
            _ = OUTPUTS.map(|output| $model.predict_with(table, output, &options));
            for (background, interactions) in
                [(None, false), (None, true), (Some(&many), false), (Some(&many), true)]
            {
                let per_margin = if interactions { width * width } else { width };
                if (table.rows() * outputs).saturating_mul(per_margin) <= MAX_VALUES {
                    let what = ExplainOptions { background, interactions };
                    _ = $model.explain_with(table, what, &options);
                }
            }
        }
        let axes = Vec::from_iter((0..4).flat_map(|feature| schema.axis(&many, feature, 2)));
        for axes in axes.chunks(2) {
            _ = $model.partial_dependence(&many, axes, Output::Prediction, &options);
        }
        (many, options)
    }};
}

fn use_forest(model: &Forest) {
    if model.schema().kinds().len() > MAX_VALUES {
        return;
    }
    let (table, options) = use_model!(model);
    _ = model.predict_leaves(&table, &options);
    _ = Stages::default().next(model, &table, Output::Prediction, &options);
    _ = model.slice([0]);
    _ = [Importance::Weight, Importance::Gain, Importance::Cover]
        .map(|kind| model.importance(kind));
    model.dump(true);
}

fn use_ebm(model: &Ebm) {
    let (table, options) = use_model!(model);
    let score = |model: &Ebm| {
        _ = model.eval_terms(&table, &options);
        _ = model.predict_with_uncertainty(&table, &options);
        _ = model.term_importances(TermImportance::MeanAbsolute);
        _ = model.term_importances(TermImportance::Range);
    };
    score(model);
    let edit = |change: &dyn Fn(&mut Ebm) -> Result<()>| {
        let mut model = model.clone();
        if change(&mut model).is_ok() {
            score(&model);
            check_saving(&SavedModel::Ebm(model));
        }
    };
    edit(&Ebm::purify);
    edit(&|model| Ebm::merge(&[model, model]).map(|merged| *model = merged));
    edit(&|model| model.remove_terms(&[0]));
    edit(&|model| model.scale(0, -2.0));
    for term in 0..model.terms().len().min(3) {
        _ = model.find_term(&model.term_name(term));
        edit(&|model| model.monotonize(term, None));
        edit(&|model| model.set_range(term, 0.25..2.0, 1.0));
    }
}
