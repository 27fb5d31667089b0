//! EBMs from Rust: what must not change a bit of one, and properties of any fit.

use crate::common::{Data, categorical, ordered};
use glasswood::*;
use proptest::prelude::*;

fn params(objective: Objective) -> EbmParams {
    let base = if objective == Objective::SquaredError {
        EbmParams::default()
    } else {
        EbmParams::classifier()
    };
    base.smoothing_rounds(5).interaction_smoothing_rounds(5).max_rounds(12)
}

#[test]
fn threads_and_instruction_sets_change_nothing() {
    let features = [
        ordered(1 << 30, 0.1),
        categorical(300, 0.1),
        categorical(3, 0.2),
        ordered(40, 0.0),
        ordered(2, 0.0),
    ];
    // The first has enough rows for its histograms to be summed in parts.
    for (objective, rows, inner_bags) in [
        (Objective::SquaredError, 100_000, 0),
        (Objective::Logistic, 3000, 2),
        (Objective::SoftProb, 2000, 0),
    ] {
        let data = Data::new(0, rows, &features, objective);
        let table = data.table();
        let plain = Dataset::new(&table, &data.labels).unwrap();
        let weighted = plain.clone().with_weights(&data.weights).unwrap();
        let outcome = |threads: usize, simd: SimdLevel| {
            let params = params(objective)
                .interactions(Interactions::Count(3))
                .outer_bags(9)
                .inner_bags(inner_bags);
            let fit = EbmTrainer::new(params.n_jobs(threads))
                .simd(simd)
                .eval("plain", &plain)
                .fit(&weighted)
                .unwrap();
            let options = PredictOptions { simd, threads, ..Default::default() };
            (
                fit.model.predict_with(&table, Output::Prediction, &options).unwrap(),
                fit.model,
                fit.history,
            )
        };
        let expected = outcome(1, SimdLevel::default());
        assert!(outcome(16, SimdLevel::default()) == expected, "16 threads, {objective}");
        for level in SimdLevel::available() {
            assert!(outcome(2, level) == expected, "{}, {objective}", level.name());
        }
    }
}

#[test]
fn callbacks_see_both_stages_and_an_interrupt_ends_the_fit() {
    let data = Data::new(1, 500, &[ordered(20, 0.0), ordered(20, 0.0)], Objective::SquaredError);
    let table = data.table();
    let (training, interrupt) = (Dataset::new(&table, &data.labels).unwrap(), Interrupt::default());
    let mut stages = Vec::new();
    let watch = |progress: &Progress<EbmStatus>| {
        stages.push(progress.model.stage);
        if progress.model.stage == Stage::Pairs {
            interrupt.raise();
        }
        Ok(Flow::Continue)
    };
    let fit = EbmTrainer::new(EbmParams::default())
        .interrupt(interrupt.clone())
        .callback(watch)
        .fit(&training);
    assert!(matches!(fit, Err(Error::Interrupted)));
    stages.dedup();
    assert_eq!(stages, [Stage::Mains, Stage::Pairs]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: prop::test_runner::RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_fit_is_finite_monotone_and_survives_its_edits(
        seed in 0u64..1000,
        rows in 1usize..200,
        levels in prop::collection::vec((1usize..90, prop::sample::select(vec![0.0, 0.2, 1.0]), any::<bool>()), 1..4),
        objective in prop::sample::select(vec![Objective::SquaredError, Objective::Logistic, Objective::SoftProb]),
        missing in prop::sample::select(vec![MissingBin::Separate, MissingBin::Low, MissingBin::High, MissingBin::Gain]),
        (rate, max_leaves, bins) in (0.01..2.0, 2usize..5, 4usize..80),
    ) {
        let kind = |&(levels, missing, is_nominal)| if is_nominal { categorical(levels, missing) } else { ordered(levels, missing) };
        let features: Vec<_> = [ordered(50, 0.1)].into_iter().chain(levels.iter().map(kind)).collect();
        let data = Data::new(seed, rows, &features, objective);
        let table = data.table();
        let params = params(objective).max_rounds(200).outer_bags(3).learning_rate(rate).max_leaves(max_leaves);
        let mut trainer = EbmTrainer::new(params.missing(missing).max_interaction_bins(bins).min_samples_leaf(1));
        if objective != Objective::SoftProb {
            trainer = trainer.monotone(0, Direction::Decreasing);
        }
        let training = Dataset::new(&table, &data.labels).unwrap().with_weights(&data.weights).unwrap();
        let mut model = trainer.fit(&training).unwrap().model;
        prop_assert_eq!(&Ebm::from_bytes(&model.to_json()).unwrap(), &model);

        let options = PredictOptions::default();
        if objective != Objective::SoftProb {
            let axes = [Axis { feature: 0, values: (-1..52).map(f64::from).collect() }];
            let means = model.partial_dependence(&table, &axes, Output::Margin, &options).unwrap();
            prop_assert!(means.is_sorted_by(|a, b| a + 1e-12 >= *b));
        }
        let margins = |model: &Ebm| model.predict_with(&table, Output::Margin, &options).unwrap();
        let before = margins(&model);
        let merged = Ebm::merge(&[&model, &model]).unwrap();
        model.purify().unwrap();
        for after in [margins(&merged), margins(&model)] {
            prop_assert!(before.iter().zip(after).all(|(a, b)| (a - b).abs() < 1e-9));
        }
    }
}
