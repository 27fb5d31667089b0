"""What an EBM learns, and what its parameters and inputs do."""

import datetime

import glasswood as gw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from glasswood import ExplainableBoostingClassifier as Classifier
from glasswood import ExplainableBoostingRegressor as Regressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

SAMPLED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "bags hold out rows at random"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks([Regressor(), Classifier()], expected_failed_checks=lambda _: SAMPLED)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_works_in_a_pipeline_and_a_search(matrix):
    pipeline = make_pipeline(StandardScaler(), Regressor(outer_bags=2))
    grid = {"explainableboostingregressor__max_rounds": [1, 500]}
    assert GridSearchCV(pipeline, grid, cv=2).fit(*matrix).best_params_ == {
        "explainableboostingregressor__max_rounds": 500
    }


@pytest.mark.parametrize("form", [list, np.array, lambda rows: np.array(rows, object)])
def test_the_smallest_example(form):
    X = form([["Peru", 7.0], ["Fiji", 8.0], ["Peru", 9.0]])
    model = Regressor(
        interactions=0, validation_size=0, outer_bags=1, min_samples_leaf=1, min_hessian=1e-9
    )
    model.fit(X, [450, 550, 350])
    assert model.feature_names_in_ == model.term_names_ == ["feature_0000", "feature_0001"]
    assert model.feature_types_in_ == ["nominal", "continuous"]
    assert model.bins_[0] == [{"Fiji": 1, "Peru": 2}]
    assert [cuts.tolist() for cuts in model.bins_[1]] == [[7.5, 8.5]]
    assert [weights.tolist() for weights in model.bin_weights_] == [[0, 1, 2, 0], [0, 1, 1, 1, 0]]
    assert [(len(table), table[0], table[-1]) for table in model.term_scores_] == [
        (4, 0, 0),
        (5, 0, 0),
    ]
    assert model.intercept_ == 450
    assert model.predict(X) == pytest.approx([450, 550, 350], rel=1e-6)


def test_known_shapes_are_recovered_smoothly(rng):
    X = rng.uniform(-2, 2, (8000, 5))
    truths = [np.sin(2 * X[:, 0]), X[:, 1] ** 2 / 2, X[:, 2] > 0.5, X[:, 3] / 2, 0 * X[:, 4]]
    model = Regressor(interactions=0).fit(X, sum(truths) + rng.normal(0, 0.5, 8000))
    for found, truth in zip(model.eval_terms(X).T, truths, strict=True):
        assert np.std(found - truth) < 0.05
    # A straight line rises by 2; a jagged estimate of it would travel much further.
    assert np.abs(np.diff(model.term_scores_[3][1:-1])).sum() < 3


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_planted_pairs_are_found_and_fitted(rng, classes):
    X = rng.normal(size=(6000, 10))
    pairs = [np.sign(X[:, 1] - 0.3) * np.sign(X[:, 7]), np.tanh(X[:, 2]) * np.tanh(X[:, 5]) * 2]
    y = sum(pairs) + X[:, 0] + rng.normal(0, 0.5, 6000)
    model = (Classifier if classes else Regressor)(interactions=2)
    model.fit(X, np.digitize(y, [0, 1][: classes - 1]) if classes else y)
    assert model.term_features_[10:] == [(1, 7), (2, 5)]
    if not classes:
        assert np.corrcoef(model.eval_terms(X)[:, 11], pairs[1])[0, 1] > 0.97
        assert np.std(model.predict(X) - sum(pairs) - X[:, 0]) < 0.3


def test_the_fitted_attributes_agree_with_each_other(homes):
    model = Regressor().fit(*homes)
    assert model.term_names_[2:4] == ["town", "area & age"]
    assert model.bag_weights_.tolist() == [1020] * 14
    assert model.best_iteration_.shape == (2, 14)
    assert model.feature_bounds_[0].tolist() == [30, 200]
    assert model.predict(homes[0]).mean() == pytest.approx(homes[1].mean())
    tables = (
        model.term_scores_,
        model.bin_weights_,
        model.standard_deviations_,
        model.bagged_scores_,
    )
    for scores, weights, deviations, bagged in zip(*tables, strict=True):
        assert weights.sum() == 1200 and deviations.max() > 0
        assert (bagged * weights).reshape(14, -1).sum(1) == pytest.approx(0, abs=1e-9)
        assert bagged.mean(0) == pytest.approx(scores) and bagged.std(0) == pytest.approx(
            deviations
        )


@pytest.mark.parametrize(
    "change",
    [
        {"max_bins": 16},
        {"max_interaction_bins": 8},
        {"validation_size": 100},
        {"outer_bags": 3},
        {"inner_bags": 3},
        {"learning_rate": 0.2},
        {"greedy_ratio": 1},
        {"cyclic_progress": True},
        {"smoothing_rounds": 5},
        {"interaction_smoothing_rounds": None},
        {"max_rounds": 20},
        {"early_stopping_rounds": 1},
        {"early_stopping_tolerance": 0.5},
        {"gain_scale": 100},
        {"random_state": 1},
        {"random_state": None},
    ],
    ids=str,
)
def test_each_schedule_gives_another_model_that_fits(homes, change):
    X, y = homes
    found = Regressor(**change).fit(X, y).predict(X)
    assert not np.array_equal(found, Regressor().fit(X, y).predict(X))
    assert np.std(found - y) < (1.8 if "max_rounds" in change else 0.6)


def test_terms_are_named_and_excluded(homes):
    def terms(**params):
        return Regressor(max_rounds=1, **params).fit(*homes).term_names_

    assert terms(interactions=[("town", 0), (0, 2)]) == ["area", "age", "town", "area & town"]
    assert terms(exclude=["age"]) == ["area", "town", "area & town"]
    assert terms(exclude=[("town", "age"), (0, 1)]) == ["area", "age", "town", "area & town"]
    assert terms(exclude="mains", interactions=[(0, 1)]) == ["area & age"]
    assert [len(terms(interactions=count)) for count in (None, 1, 0.5, "0.3x", 9)] == [
        3,
        4,
        5,
        4,
        6,
    ]


def test_given_types_make_the_bins(rng):
    x, sizes = rng.permutation(np.arange(100) * 1.01), rng.choice(["S", "M", "L"], 100)
    X = pl.DataFrame(dict.fromkeys("abcd", x) | {"e": x // 50, "f": sizes, "g": x.astype(str)})
    types = [
        "uniform",
        "winsorized",
        "rounded_quantile",
        [10, 20.5],
        "nominal",
        ["S", "M", "L", "XL"],
        "continuous",
    ]
    model = Regressor(feature_types=types, max_bins=6, interactions=0).fit(X, x)
    assert model.feature_types_in_ == ["continuous"] * 4 + ["nominal", "ordinal", "continuous"]
    a, b, c, d, e, f, g = (levels[0] for levels in model.bins_)
    assert a == pytest.approx(np.linspace(0, 99.99, 5)[1:-1]) and b == pytest.approx(
        [1.01, 49.995, 98.98]
    )
    assert (c.tolist(), d.tolist()) == ([25, 50, 75], [10, 20.5])
    assert (e, f) == ({"0": 1, "1": 2}, {"S": 1, "M": 2, "L": 3, "XL": 4})
    assert g == pytest.approx([24.745, 49.995, 75.245])


def test_a_column_s_own_type_decides_otherwise():
    order, values = ["low", "mid", "high"], ["mid", "high", "low"] * 10
    days = [datetime.date(2020, 1, 1 + at) for at in range(30)]
    X = pd.DataFrame(
        {
            "ranked": pd.Categorical(values, order, ordered=True),
            "plain": pd.Categorical(values, order),
        }
    )
    X = X.assign(digits=["1", "2"] * 15, flag=[True, False] * 15, day=days, nothing=None)
    model = Regressor(interactions=0).fit(X, np.arange(30))
    assert model.feature_types_in_ == ["ordinal", "nominal", "nominal"] + ["continuous"] * 3
    assert [list(levels[0]) for levels in model.bins_[:2]] == [order, sorted(order)]
    enum = pl.DataFrame({"a": values}, {"a": pl.Enum(order)})
    assert (
        list(Regressor(feature_types={"a": "ordinal"}).fit(enum, np.arange(30)).bins_[0][0])
        == order
    )


def test_text_that_is_no_number_has_its_own_score_in_a_continuous_feature(rng):
    x = rng.integers(0, 5, 600)
    X, y = [["?" if value == 2 else value, 0] for value in x.tolist()], np.where(x == 2, -9, x)
    model = Regressor(feature_types=["continuous", None]).fit(X, y)
    assert model.predict([["n/a", 0], [4, 0]]) == pytest.approx([-9, 4], abs=0.01)


def test_names_for_a_frame_s_columns_and_labelled_constraints(homes):
    X, y = homes
    constraints = pd.Series({"c": 0, "b": 0, "a": -1})
    model = Regressor(list("abc"), monotone_constraints=constraints).fit(
        X, y, eval_set=[(X[:, ::-1], y)]
    )
    assert model.term_names_[:3] == list("abc") and np.all(
        np.diff(model.term_scores_[0][1:-1]) <= 0
    )
    assert np.array_equal(model.predict(X[:, ::-1]), model.predict(X.to_numpy()))
    assert model.score(X.with_columns(price=y), "price") == model.score(X, y)
    assert model.explain(X[:, ::-1]).data[0].tolist() == list(X.row(0))


def test_a_sentinel_label_does_not_spoil_a_robust_fit(homes):
    X, y = homes
    bags = np.where(np.arange(len(y))[:, None] % 7 == 3, -1, 1)
    model = Regressor(objective="pseudo_huber", outer_bags=1).fit(X, np.r_[1e20, y[1:]], bags=bags)
    assert np.median(np.abs(model.predict(X) - y)) < 0.3


def test_a_pair_keeps_the_commonest_of_many_categories(rng):
    ids = np.concatenate([np.repeat([5, 70_001], 500), np.arange(70_000)])
    X = pl.DataFrame({"id": ids.astype(str), "x": rng.normal(size=len(ids))})
    model = Regressor(max_interaction_bins=5, outer_bags=2, max_rounds=5).fit(
        X, (ids == 5) * X["x"].to_numpy()
    )
    fine, coarse = model.bins_[0]
    assert len(set(fine.values())) == 70_001 and model.term_scores_[2].shape == (5, 5)
    assert (coarse["5"], coarse["70001"], coarse["6"], coarse["7"]) == (1, 2, 3, 3)


@pytest.mark.parametrize("objective", ["rmse", "poisson_deviance", "log_loss"])
@pytest.mark.parametrize("missing", ["separate", "gain"])
def test_monotone_constraints_hold_for_the_whole_model(rng, objective, missing):
    X = pl.DataFrame(rng.uniform(-2, 2, (2500, 3)), ["up", "down", "free"])
    up, down, free = X.to_numpy().T
    signal = np.sin(3 * up) + up - down + up * free + np.cos(2 * down) * up + rng.normal(size=2500)
    X = X.with_columns(pl.when(pl.col("free") < 1.7).then("up").alias("up"))
    constraints = {"up": 1, "down": -1}
    kind = Classifier if objective == "log_loss" else Regressor
    model = kind(
        objective=objective, monotone_constraints=constraints, max_leaves=3, missing=missing
    )
    model.fit(X, signal > 0 if kind is Classifier else np.exp(signal / 4))
    assert model.term_importances()[model.term_names_.index("up & free")] > 0.005
    for name, sign in constraints.items():
        grid = (
            X[:60]
            .drop(name)
            .join(
                pl.DataFrame({name: np.linspace(-2.1, 2.1, 500)}),
                how="cross",
                maintain_order="left",
            )
        )
        rises = sign * np.diff(model.predict(grid, output_margin=True).reshape(60, 500))
        assert rises.min() >= 0 and rises.sum(1).min() > 0.3


@pytest.mark.parametrize(
    ("objective", "factor", "shift"),
    [
        ("rmse", 1e-9, 0),
        ("rmse", 1e60, 0),
        ("rmse", 1, 1e9),
        ("gamma_deviance", 1e20, 0),
        ("poisson_deviance", 1e-9, 0),
    ],
)
def test_units_do_not_matter(homes, objective, factor, shift):
    X, y = homes[0], (homes[1] * 1024).round() / 1024
    expected = Regressor(objective=objective).fit(X, y).predict(X)
    found = Regressor(objective=objective).fit(X, y * factor + shift).predict(X)
    assert (found - shift) / factor == pytest.approx(expected, abs=0.05 if shift else 1e-5)


def test_weights(homes, rng):
    X, y = homes
    weights = rng.integers(0, 3, len(y))
    wild = X.with_columns(
        area=pl.when(pl.Series(weights > 0)).then("area").otherwise(1e300),
        town=pl.when(pl.Series(weights > 0)).then("town").otherwise(pl.lit("Nowhere")),
    )
    model = Regressor().fit(wild, np.where(weights, y, 1e90), weights)
    without = Regressor().fit(X.filter(weights > 0), y[weights > 0], weights[weights > 0])
    assert np.array_equal(model.predict(X), without.predict(X))
    assert model.bin_weights_[0].sum() == weights.sum()
    settings = {"validation_size": 0, "outer_bags": 1, "max_rounds": 100, "interactions": 0}
    rows = np.repeat(np.arange(len(y)), weights)
    repeated = Regressor(**settings).fit(X[rows], y[rows]).predict(X)
    assert Regressor(**settings).fit(X, y, weights).predict(X) == pytest.approx(repeated, abs=1e-4)


def test_an_offset_is_found_again_by_name_and_never_forgotten(rng):
    risky, years = rng.integers(0, 2, 6000), rng.uniform(0.05, 3, 6000)
    frame = pl.DataFrame(
        {"risky": risky, "log_years": np.log(years), "claims": rng.poisson(years * (1 + risky))}
    )
    model = Regressor(objective="poisson_deviance").fit(frame, "claims", init_score="log_years")
    assert model.feature_names_in_ == ["risky"]
    assert model.predict([[0], [1]], 0) == pytest.approx([1, 2], rel=0.05)
    assert model.predict(frame) == pytest.approx(model.predict(frame, base_margin=0) * years)
    assert model.predict(frame).sum() == pytest.approx(frame["claims"].sum())
    why = model.explain(frame)
    assert np.exp(why.values[:, 0] + why.base_values) == pytest.approx(model.predict(frame))
    with pytest.raises(gw.DataError, match=r"pass base_margin.*init_score"):
        model.predict(frame.select("risky"))
    with pytest.raises(gw.DataError, match=r"evaluation set .* offset"):
        model.fit(frame, "claims", init_score=np.log(years), eval_set=[(frame, "claims")])


def test_offsets_for_the_identity_link_and_for_many_classes(homes, rng):
    X, y = homes
    known = rng.normal(0, 100, len(y))
    assert Regressor().fit(X, y + known, init_score=known).predict(X, 0) == pytest.approx(
        Regressor().fit(X, y).predict(X), abs=0.05
    )
    hints = rng.normal(0, 2, (len(y), 3))
    model = Classifier().fit(X, (hints + rng.gumbel(size=hints.shape)).argmax(1), init_score=hints)
    assert model.term_importances().max() < 0.1


@pytest.mark.parametrize("objective", ["poisson_deviance", "gamma_deviance", "rmse_log"])
@pytest.mark.parametrize("validation_size", [0, 0.15])
def test_a_wild_offset_is_refused_or_gives_finite_scores(homes, rng, objective, validation_size):
    days = rng.uniform(1, 365, len(homes[1]))
    model = Regressor(objective=objective, validation_size=validation_size, max_rounds=200)
    with pytest.raises(gw.DataError, match="should be a logarithm"):
        model.fit(*homes, init_score=days)
    model.fit(*homes, init_score=days / 10)
    assert np.isfinite(model.predict(homes[0], days / 10)).all()


def test_the_last_evaluation_set_stops_the_bags(homes):
    X, y = homes
    unseen = X[900:].with_columns(
        town=pl.when(pl.col("area") > 180).then(pl.lit("Ely")).otherwise("town")
    )
    model = Regressor(outer_bags=1, validation_size=0)
    model.fit(X[:900], y[:900], eval_set=[(X[:900], y[:900]), (unseen, y[900:])])
    training, validation = (curves["rmse"] for curves in model.evals_result_.values())
    assert len(training) == len(validation) and training[-1] < training[0]
    assert np.sqrt(np.mean((model.predict(unseen) - y[900:]) ** 2)) == pytest.approx(
        min(validation), rel=0.01
    )
    assert Regressor().fit(X, y, eval_set=[(X, 2 * y.mean() - y)]).term_importances().max() == 0


def test_given_bags(homes):
    X, y = homes
    first = np.arange(len(y)) < 600
    bags = np.column_stack([np.where(first, 2, 0), np.where(first, 0, 1)])
    model = Regressor(outer_bags=2, interactions=0, max_rounds=600).fit(
        X, y + 100 * first, bags=bags
    )
    assert model.bag_weights_.tolist() == [1200, 600]
    assert model.bagged_intercept_[0] - model.bagged_intercept_[1] == pytest.approx(100, abs=1)


def test_callbacks(homes):
    seen = []

    def watch(bag, steps, has_progressed, loss):
        seen.append((bag, steps, has_progressed, loss))
        return steps > 300

    model = Regressor(outer_bags=2, callback=watch).fit(*homes)
    assert (
        [call[0] for call in seen[:4]] == [0, 1, 0, 1] and seen[0][2] and seen[-1][3] < seen[0][3]
    )
    assert len(model.term_names_) == 3 and model.score(*homes) > 0.8

    class Log(gw.callbacks.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            return len(evals_log["validation_0"]["rmse"]) == 3

    model = Regressor(callbacks=[Log()]).fit(*homes, eval_set=[homes])
    assert len(model.evals_result_["validation_0"]["rmse"]) == 3
    with pytest.raises(ZeroDivisionError):
        Regressor(callback=lambda *_: 1 / 0).fit(*homes)


def test_degenerate_data_gives_an_intercept():
    assert Regressor().fit([[1.0, "a"]], [7]).predict([[2.0, "b"]]).tolist() == [7]
    X = [[1, None]] * 40
    assert Regressor().fit(X, np.arange(40)).predict(X[:1]) == pytest.approx([19.5])
    assert Classifier().fit(X, ["a"] * 39 + ["b"]).predict_proba(X[:1])[0] == pytest.approx(
        [39 / 40, 1 / 40]
    )
    assert Classifier().fit(X, ["a"] * 40).predict(X[:1]).tolist() == ["a"]
    assert Regressor(objective="poisson_deviance").fit(X, [0] * 40).predict(X[:1]) == pytest.approx(
        [0]
    )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"objective": "poison_deviance"}, 'did you mean "poisson_deviance"'),
        ({"objective": "log_loss"}, "needs a classifier"),
        ({"objective": "tweedie_deviance:variance_power=2"}, "between 1 and 2"),
        ({"objective": "tweedie_deviance:power=1.2"}, "not of the form"),
        ({"interactions": "many"}, "not a count"),
        ({"interactions": [(0, 1, 2)]}, "must name pairs"),
        ({"interactions": [(1, "age")]}, "twice"),
        ({"interactions": [("aera", "age")]}, 'did you mean "area"'),
        ({"monotone_constraints": {"town": 1}}, '"town" is nominal'),
        ({"monotone_constraints": [1, 0]}, "each of 3 features"),
        ({"monotone_constraints": [2, 0, 0]}, "use 1, -1 or 0"),
        ({"feature_types": {"town": "continuous"}}, '"town" is continuous, but holds "Avon"'),
        ({"feature_types": {"town": ["Avon", "Bath"]}}, 'holds "Cork", which is not in its order'),
        ({"feature_types": {"town": "ordinal"}}, "has no order"),
        ({"feature_types": {"age": [2, 1]}}, "ascending"),
        ({"feature_types": {"age": "linear"}}, "feature_types holds"),
        ({"validation_size": 5000}, "none of 1200 rows"),
        ({"outer_bags": 0}, "outer_bags must be"),
        ({"max_interaction_bins": 1024, "outer_bags": 10_000}, "lower interactions"),
    ],
    ids=str,
)
def test_mistakes_are_named(homes, params, message):
    with pytest.raises(gw.GlasswoodError, match=message):
        Regressor(max_rounds=0, **params).fit(*homes)


def test_labels_must_suit_the_objective(homes):
    X, y = homes
    with pytest.raises(
        gw.DataError, match=r"row 3 is 0\.0, but gamma_deviance needs labels above 0"
    ):
        Regressor(objective="gamma_deviance").fit(X, y * (np.arange(len(y)) != 3))
    with pytest.raises(gw.ParameterError, match="more than two classes"):
        Classifier(monotone_constraints={"age": 1}).fit(X, y.astype(int) % 3)
