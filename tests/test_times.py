"""Dates and times show as such, and what is shown divides the rows as the model does."""

import datetime as dt
import json
import re

import glasswood as gw
import numpy as np
import pandas as pd
import polars as pl
import pytest

# Each type with the range of its ticks, and a reader of its text.
TYPES = {
    pl.Date: (-400, 400, dt.date.fromisoformat),
    pl.Datetime("us", "Asia/Tokyo"): (17 * 10**14, 17 * 10**14 + 99, pd.Timestamp),
    pl.Datetime("ms", "UTC"): (-(10**9), 10**9, pd.Timestamp),
    pl.Duration("ms"): (-(10**9), 10**9, pd.Timedelta),
    pl.Time: (0, 86_400, dt.time.fromisoformat),
    pl.Int64: (20240101, 20240131, float),
    pl.Float64: (1, 99, float),
}


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_dumped_thresholds_reproduce_predictions(rng, dtype):
    low, high, parse = TYPES[dtype]
    ticks = rng.integers(low, high, 300) * {pl.Time: 10**9, pl.Float64: 1e-50}.get(dtype, 1)
    X = pl.DataFrame({"x": ticks}).cast(dtype)
    booster = gw.train({"base_score": 0}, gw.Dataset(X, rng.normal(size=300)), 1)
    root = json.loads(booster.get_dump(dump_format="json")[0])

    def leaf(node, value):
        if "leaf" in node:
            return node["leaf"]
        return leaf(node["children"][not value < parse(node["split_condition"])], value)

    assert [leaf(root, value) for value in X["x"]] == booster.predict(X).tolist()
    shown = {parse(text) for text in re.findall(r"<(.*)\]", booster.get_dump()[0])}
    assert len(shown) > 3 and parse(root["split_condition"]) in shown
    assert set(map(parse, booster.trees_to_polars()["threshold_text"].drop_nulls())) == shown
    assert set(map(parse, booster.trees_to_dataframe()["Split"].dropna())) == shown


def test_an_ebms_shape_has_dates_for_edges():
    days = [dt.date(2024, 2, day) for day in (1, 2, 10, 29)]
    model = gw.ExplainableBoostingRegressor(max_rounds=9).fit(pl.DataFrame({"x": days}), range(4))
    edges = model.explain_global().data("x")["names"]
    assert edges == [dt.date(2024, 2, day) for day in (1, 2, 6, 20, 29)]
    assert model.explain_local(pl.DataFrame({"x": days})).data(2)["values"] == [days[2]]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (dt.date(2024, 2, 29), "2024-02-29"),
        (dt.datetime(2024, 2, 29, 13, 5), "2024-02-29 13:05:00"),
        (dt.datetime(2024, 2, 29, 13, 5, tzinfo=dt.UTC), "2024-02-29 13:05:00+00:00"),
        (dt.time(13, 5), "13:05:00"),
        (dt.timedelta(days=2, hours=1), "2d 1h"),
    ],
    ids=str,
)
def test_explanations_hold_the_rows_own_times(family, value, text):
    X = pl.DataFrame({"x": [value, None]})
    why = family.regressor().fit(X, [0, 1]).explain(X)
    assert why.data[:, 0].tolist() == [value, None]
    assert why.top(1)["value"].to_list() == [text, None]


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_an_array_of_datetimes_is_explained_as_times(family, unit):
    X = np.array([["2024-02-29"], ["NaT"]], f"M8[{unit}]")
    why = family.regressor().fit(X, [0, 1]).explain(X)
    assert why.data[0, 0].isoformat().startswith("2024-02-29") and why.data[1, 0] is None


def test_times_that_are_categories_keep_their_kind(family):
    days = pl.DataFrame({"x": [dt.date(2020, 1, day) for day in (1, 2, 3)]})
    declared = family.interpolator(feature_types=["c" if family.is_trees else "nominal"])
    levels = days.to_pandas().astype("category")
    for model in (declared.fit(days, [1, 5, 2]), family.interpolator().fit(levels, [1, 5, 2])):
        assert model.predict(levels) == pytest.approx([1, 5, 2], abs=1e-4)
        assert b'"2020-01-02"' in family.saved(model)
        with pytest.raises(gw.SchemaError):
            model.predict(pl.DataFrame({"x": [20200103]}))
    mornings = days.select(pl.col("x").dt.combine(dt.time(9)))
    assert declared.predict(mornings) == pytest.approx([1, 5, 2], abs=1e-4)


@pytest.mark.parametrize("kind", ["m8", "M8"])
def test_numpys_times_in_a_list_of_rows_match_by_instant(family, kind):
    def rows(unit):
        times = np.array([0, 1, 2, "NaT"], f"{kind}[us]").astype(f"{kind}[{unit}]")
        return [[time, number] for time, number in zip(times, [7, 7, 8, 8], strict=True)]

    model = family.interpolator().fit(rows("ns"), [1, 5, 2, 9])
    for unit in ("us", "ps"):
        assert model.predict(rows(unit)) == pytest.approx([1, 5, 2, 9], abs=1e-3)


def test_a_grid_is_of_the_features_kind(family):
    days = pl.DataFrame({"x": [dt.date(2020, 1, day) for day in (1, 2, 3)]})
    model = family.interpolator().fit(days, [1, 5, 2])
    found = model.partial_dependence(days, "x", grid={"x": [dt.datetime(2020, 1, 2, 23)]})
    assert found.row(0) == (dt.date(2020, 1, 2), pytest.approx(5, abs=1e-4))
    for value in (18264, "2020-01-02"):
        with pytest.raises(gw.ParameterError, match="for a feature of type Date"):
            model.partial_dependence(days, "x", grid={"x": [value]})


def test_times_at_and_past_the_end_of_pythons_calendar():
    X = pl.DataFrame({"x": [dt.datetime(2020, 1, 1), dt.datetime.max], "far": [0, 3_000_000]})
    model = gw.ExplainableBoostingRegressor(max_rounds=9).fit(X := X.cast({"far": pl.Date}), [0, 1])
    assert np.array_equal(model.predict(X), model.predict(X[[0, 1] * 50])[:2])
    assert [model.explain_global().data(at)["names"][-1].year for at in (0, 1)] == [9999] * 2
