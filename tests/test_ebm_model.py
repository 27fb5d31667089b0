"""A fitted EBM: scoring, explanations and edits."""

import datetime
import itertools
import math
import re
from pathlib import Path

import glasswood as gw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from glasswood import _core
from sklearn.isotonic import IsotonicRegression

UNUSUAL = [
    [None, 3.0, "Bath"],
    [77.0, np.nan, "Ely"],
    ["n/a", np.inf, None],
    ["77.5", -np.inf, "Cork"],
]


def fit(homes, classes=0, **params):
    X, y = homes
    if not classes:
        return gw.ExplainableBoostingRegressor(**params).fit(X, y)
    labels = np.array(["cheap", "fair", "dear"])[np.digitize(y, [10, 12][: classes - 1])]
    return gw.ExplainableBoostingClassifier(**params).fit(X, labels)


def margins(model, X):
    return model.predict(X, output_margin=True)


@pytest.fixture(params=[0, 2, 3], ids=["regression", "binary", "multiclass"])
def model(homes, request):
    return fit(homes, request.param, outer_bags=3)


@pytest.fixture
def rows(homes):
    return [list(row) for row in homes[0][:300].rows()] + UNUSUAL


def test_the_manual_s_numpy_reproduces_the_margins(model, rows):
    page = (Path(__file__).parents[1] / "docs" / "ebm-scoring.md").read_text()
    manual = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], manual)
    rows += [[cut, model.bins_[1][-1][5], "Avon"] for cut in model.bins_[0][0]]
    assert len(model.term_features_) == 6
    assert manual["margins"](model, rows) == pytest.approx(margins(model, rows), abs=1e-12)


def test_every_form_of_input_scores_alike(model, homes):
    X = homes[0]
    expected = margins(model, X)
    wider = X.select(pl.lit(1).alias("extra"), "town", "age", "area")
    for count in (1, 20, len(X)):
        head = wider[:count]
        forms = [
            head,
            head.lazy(),
            head.to_pandas(),
            head.to_arrow(),
            X[:count].rows(),
            X[:count].to_numpy(),
        ]
        forms += [
            head.with_columns(pl.col("town").cast(pl.Categorical)).to_pandas(),
            head.cast({"area": pl.String}),
        ]
        assert all(np.array_equal(margins(model, form), expected[:count]) for form in forms)
    assert margins(model, X[:0]).shape == (0, *expected.shape[1:])
    with pytest.raises(gw.SchemaError, match='needs column "age"'):
        model.predict(X[:1].drop("age"))
    with pytest.raises(gw.SchemaError, match='"town" holds numbers'):
        model.predict(X[:1].with_columns(town=1))


def test_a_pandas_frame_scores_alike_by_its_blocks_and_by_its_columns(rng):
    codes = rng.integers(0, 50, 400)
    X = pd.DataFrame(
        {kind: codes.astype(kind) for kind in ("f4", "f8", "i1", "u2", "i8", "bool", "str", "O")}
    )
    X = X.assign(
        text=pd.Categorical(X["str"]),
        whole=pd.Categorical(codes * 2**54),
        nullable=X["i1"].astype("Int8"),
    )
    X.loc[::7, ["f8", "text", "whole", "str"]] = np.nan
    for columns in (X.columns, X.columns.drop(["str", "nullable"])):
        model = gw.ExplainableBoostingRegressor(max_rounds=9).fit(X[columns], np.sin(codes))
        for part in (X[:1], X[1:2], X[3:9], X[::-2], X.iloc[:, ::-1]):
            assert np.array_equal(model.predict(part), model.predict(gw.Dataset(part)))
    assert _core.predict_directly(model._scored, X, "margin", 1) is not None


def test_probabilities_and_labels_follow_the_margins(homes, rows):
    for classes in (2, 3):
        model = fit(homes, classes)
        scores = model.decision_function(rows)
        odds = np.exp(scores if classes > 2 else np.column_stack([0 * scores, scores]))
        assert model.predict_proba(rows) == pytest.approx(odds / odds.sum(1, keepdims=True))
        assert np.array_equal(model.predict(rows), model.classes_[odds.argmax(1)])


def test_writing_to_the_tables_changes_predictions(model, rows):
    before = margins(model, rows)
    model.term_scores_[0] += 1
    model.term_scores_[1] = (model.term_scores_[1] + 2).tolist()
    model.intercept_ += 4
    assert margins(model, rows) == pytest.approx(before + 7)
    model.term_scores_[2][-1] = np.nan
    found = model.predict_proba(rows) if hasattr(model, "classes_") else model.predict(rows)
    assert np.flatnonzero(np.isnan(found).reshape(len(rows), -1).all(1)).tolist() == [301]
    if hasattr(model, "classes_"):
        with pytest.raises(gw.DataError, match="row 301 has a score of NaN"):
            model.predict(rows)
    model.term_scores_[4] = model.term_scores_[4].swapaxes(0, 1)
    with pytest.raises(gw.ParameterError, match=r"term_scores_\[4\] has shape"):
        model.predict(rows)
    for place in (
        model.bins_,
        model.bins_[0],
        model.bins_[0][0],
        model.bins_[2][0],
        model.term_names_,
        model.feature_types_in_,
        model.feature_bounds_,
    ):
        with pytest.raises((TypeError, ValueError), match="read-only"):
            place[0] = 1


def test_terms_importances_and_uncertainty(model, homes, rows):
    assert model.eval_terms(rows).sum(1) + model.intercept_ == pytest.approx(margins(model, rows))
    sizes = np.abs(model.eval_terms(homes[0])).mean(0).reshape(6, -1).mean(1)
    assert model.term_importances() == pytest.approx(sizes)
    assert model.term_importances("min_max") == pytest.approx(
        [np.ptp(table) for table in model.term_scores_]
    )
    bag, each = model.copy(), []
    for at in range(3):
        bag.term_scores_ = [tables[at] for tables in model.bagged_scores_]
        bag.intercept_ = model.bagged_intercept_[at]
        each.append(margins(bag, rows))
    assert model.predict_with_uncertainty(rows) == pytest.approx(
        np.stack([np.mean(each, 0), np.std(each, 0)], -1)
    )


def test_a_pair_is_shared_between_its_features(model, rows):
    why, terms = model.explain(rows, interactions=True), model.eval_terms(rows)
    assert isinstance(why, gw.Explanation) and why.feature_names == ["area", "age", "town"]
    assert why.values[:, 0] == pytest.approx(terms[:, 0] + (terms[:, 3] + terms[:, 4]) / 2)
    assert why.values.sum(1) + why.base_values == pytest.approx(margins(model, rows))
    assert why.interactions.sum(2) == pytest.approx(why.values)
    assert why.interactions[:, 2, 1] == pytest.approx(terms[:, 5] / 2)
    assert why[:3].top(1).height == 3


def shapley_values(model, row, background):
    def worth(known):
        return margins(
            model,
            [[row[at] if at in known else other[at] for at in range(3)] for other in background],
        ).mean(0)

    orders = list(itertools.permutations(range(3)))
    gains = [
        [worth(order[: order.index(at) + 1]) - worth(order[: order.index(at)]) for at in range(3)]
        for order in orders
    ]
    return np.sum(gains, 0) / math.factorial(3)


def test_with_a_background_the_values_are_shapley_s(model, rows):
    why = model.explain(rows[-6:], background=rows[:40])
    assert why.values == pytest.approx(
        np.array([shapley_values(model, row, rows[:40]) for row in rows[-6:]])
    )
    assert why.base_values[0] == pytest.approx(margins(model, rows[:40]).mean(0))


def test_partial_dependence(homes):
    model, X = fit(homes), homes[0]
    means = model.partial_dependence(X, "town")
    assert means["mean"].to_list() == pytest.approx(
        [model.predict(X.with_columns(town=pl.lit(town))).mean() for town in means["town"]]
    )


def test_global_and_local_explanations(model, homes):
    overall = model.explain_global()
    assert overall.data()["scores"] == pytest.approx(model.term_importances())
    area, town, pair = overall.data(0), overall.data("town"), overall.data(4)
    assert area["names"] == [30, *model.bins_[0][0], 200]
    assert np.array_equal(area["scores"], model.term_scores_[0][1:-1])
    assert area["upper_bounds"] - area["scores"] == pytest.approx(
        model.standard_deviations_[0][1:-1]
    )
    assert town["names"] == pair["right_names"] == ["Avon", "Bath", "Cork", "Derry"]
    assert np.array_equal(town["missing_score"], model.term_scores_[2][0])
    assert pair["scores"].shape[:2] == (len(pair["left_names"]) - 1, 4)
    X = homes[0][:5].with_columns(label=model.predict(homes[0][:5]))
    row = model.explain_local(X.lazy(), "label").data(-1)
    assert sum(row["scores"]) + row["extra"]["scores"][0] == pytest.approx(margins(model, X)[4])
    assert row["values"] == [*X.row(4)[:3], "", "", ""]
    assert row["perf"]["actual"] == row["perf"]["predicted"]


def assert_consistent(model):
    tables = (
        model.term_scores_,
        model.bin_weights_,
        model.standard_deviations_,
        model.bagged_scores_,
    )
    for scores, weights, deviations, bagged in zip(*tables, strict=True):
        assert np.tensordot(
            bagged, weights, (range(1, weights.ndim + 1), range(weights.ndim))
        ) == pytest.approx(0, abs=1e-8)
        assert np.average(bagged, 0, model.bag_weights_) == pytest.approx(scores)
        assert np.sqrt(np.average((bagged - scores) ** 2, 0, model.bag_weights_)) == pytest.approx(
            deviations
        )
    assert np.average(model.bagged_intercept_, 0, model.bag_weights_) == pytest.approx(
        model.intercept_
    )


def test_scaling_and_removing_terms(model, rows):
    terms, before = model.eval_terms(rows), margins(model, rows)
    edited = model.copy().scale("age", -2).remove_terms(["area & age", -1])
    assert margins(edited, rows) == pytest.approx(
        before - 3 * terms[:, 1] - terms[:, 3] - terms[:, 5]
    )
    assert (
        edited.term_names_ == ["area", "age", "town", "area & town"] and len(edited.bins_[1]) == 1
    )
    assert_consistent(edited)
    assert np.array_equal(margins(model, rows), before)
    assert model.remove_terms([True] * 6).eval_terms(rows).shape[:2] == (len(rows), 0)


@pytest.mark.parametrize(
    ("term", "given", "rises"), [(1, True, True), (1, False, False), (0, "auto", True)]
)
def test_monotonize_is_isotonic_regression(homes, term, given, rises):
    model = fit(homes)
    scores, weights = model.term_scores_[term].copy(), model.bin_weights_[term][1:-1]
    scores[1:-1] = IsotonicRegression(increasing=rises).fit_transform(
        range(len(weights)), scores[1:-1], sample_weight=weights
    )
    assert model.monotonize(term, given).term_scores_[term] == pytest.approx(scores)
    assert_consistent(model)


@pytest.mark.parametrize(("start", "end"), [(50.25, 90), (None, 40.5), (150, None)])
def test_a_range_takes_exactly_the_given_score(homes, start, end):
    model = fit(homes)
    areas = np.array([np.nan, -np.inf, 40.4, 40.5, 50.2, 50.25, 89.9, 90, 149.9, 150, np.inf])
    rows = [[area, 5, "Bath"] for area in areas]
    inside = (areas >= (start or -np.inf)) & (areas < end if end else True)
    expected = model.predict(rows) + inside * (9 - model.eval_terms(rows)[:, 0])
    assert model.set_range("area", start, end, 9).predict(rows) == pytest.approx(expected)
    assert model.bin_weights_[0].sum() == pytest.approx(1200)
    assert_consistent(model)


def test_a_range_beyond_the_training_values_moves_nothing_else(homes):
    model = fit(homes)
    intercept, importances = model.intercept_, model.term_importances()
    model.set_range("area", 500, None, 9)
    assert (model.term_scores_[0][-2], model.intercept_) == pytest.approx((9, intercept))
    assert model.term_importances() == pytest.approx(importances)


@pytest.mark.parametrize(
    "day",
    [datetime.date(2020, 2, 1), datetime.datetime(2020, 2, 1), np.datetime64("2020-02-01", "ns")],
)
def test_cuts_and_ranges_may_be_times(day):
    X = pl.select(day=pl.date_range(datetime.date(2020, 1, 1), datetime.date(2020, 3, 1)))
    model = gw.ExplainableBoostingRegressor(feature_types=[[day]]).fit(X, np.zeros(len(X)))
    assert model.bins_[0][0].tolist() == [1_580_515_200]
    assert model.set_range("day", day, None, 9).predict(X) == pytest.approx([0] * 31 + [9] * 30)


@pytest.mark.parametrize("dropped", [[], ["age", "town"]])
def test_purified_pairs_have_no_main_effects(model, rows, dropped):
    before = model.remove_terms(dropped).predict_with_uncertainty(rows)
    assert model.purify().predict_with_uncertainty(rows) == pytest.approx(before)
    assert model.term_names_[:3] == ["area", "age", "town"]
    for scores, weights in zip(model.term_scores_[3:], model.bin_weights_[3:], strict=True):
        for kept in "ab":
            assert np.einsum(f"ab...,ab->{kept}...", scores, weights) == pytest.approx(0, abs=1e-7)
    assert_consistent(model)


@pytest.mark.parametrize("classes", [0, 3])
def test_a_merged_model_is_the_mean_of_its_parts(homes, classes):
    X, y = homes
    no_bath = (X["town"] != "Bath").fill_null(True).to_numpy()
    parts = [
        fit((X.filter(no_bath), y[no_bath]), classes, outer_bags=2, max_bins=40),
        fit((X[:500], y[:500]), classes, outer_bags=3, interactions=[("area", "town")]),
        fit((X.with_columns(age=None), y), classes, outer_bags=1, interactions=0),
    ]
    merged = gw.merge_ebms(parts)
    weights = [part.bag_weights_.sum() for part in parts]
    for rows in (X, UNUSUAL):
        assert margins(merged, rows) == pytest.approx(
            np.average([margins(part, rows) for part in parts], 0, weights)
        )
    assert len(merged.bag_weights_) == 6 and len(merged.term_names_) == 6
    assert merged.bins_[2][0] == {"Avon": 1, "Bath": 2, "Cork": 3, "Derry": 4}
    assert merged.bin_weights_[0].sum() == pytest.approx(no_bath.sum() + 1700)
    assert_consistent(merged)


def test_a_merge_keeps_an_order_and_refuses_to_explode(rng):
    def ordinal(order):
        return gw.ExplainableBoostingRegressor(feature_types=[order]).fit([["lo"], ["hi"]], [0, 1])

    merged = gw.merge_ebms([ordinal(["lo", "hi"]), ordinal(["lo", "mid", "hi"])])
    assert (merged.feature_types_in_, list(merged.bins_[0][0])) == (
        ["ordinal"],
        ["lo", "mid", "hi"],
    )
    parts = [fit((rng.normal(size=(80, 2)), np.ones(80)), max_rounds=0) for _ in range(24)]
    with pytest.raises(gw.TooLargeError, match="with the same cuts"):
        gw.merge_ebms(parts)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model, _: model.scale("twon", 2), 'did you mean "town"'),
        (lambda model, _: model.scale(6, 2), "one of 6 terms"),
        (lambda model, _: model.scale(0, np.nan), "finite"),
        (lambda model, _: model.monotonize("town"), "nominal"),
        (lambda model, _: model.monotonize(3), "one feature"),
        (lambda model, _: model.set_range(0, 5, 5, 1), "empty"),
        (lambda model, _: model.set_range(2, 0, 5, 1), "categories"),
        (lambda model, _: model.explain([[1, 2, "a"]], iteration_range=(0, 1)), "only to boosted"),
        (lambda model, homes: gw.merge_ebms([model, fit(homes, 2)]), "same link"),
        (lambda model, homes: gw.merge_ebms([model, fit((homes[0][:, ::-1], homes[1]))]), "order"),
        (lambda *_: gw.merge_ebms([]), "no models"),
    ],
)
def test_a_refused_edit_changes_nothing(homes, rows, edit, message):
    model = fit(homes)
    before = model.predict(rows)
    with pytest.raises(gw.ParameterError, match=message):
        edit(model, homes)
    assert np.array_equal(model.predict(rows), before)
