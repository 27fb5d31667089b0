"""Labels, weights and base margins."""

import glasswood as gw
import numpy as np
import pandas as pd
import polars as pl
import pytest


def predictions(X, y, **options):
    return gw.train({}, gw.Dataset(X, y, **options)).predict(X)


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-9, 0), (1e20, 0), (1e-80, 0), (1e90, 0), (1, 1e9)]
)
def test_the_units_of_y_do_not_matter(matrix, scale, shift):
    X, y = matrix
    restored = (predictions(X, y * scale + shift) - shift) / scale
    assert restored == pytest.approx(predictions(X, y), abs=1e-5)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        pl.Series,
        pd.Series,
        lambda v: v.astype(">f8"),
        lambda v: np.repeat(v, 2)[::2],
        np.vstack,
    ],
)
def test_every_form_of_labels_and_weights(matrix, convert):
    X, y = matrix
    weight = 1 + np.abs(y)
    expected = predictions(X, y, weight=weight)
    assert np.array_equal(predictions(X, convert(y), weight=convert(weight)), expected)


@pytest.mark.parametrize(
    ("y", "params", "message"),
    [
        ([0, np.nan, 1], {}, "row 1 is NaN or null"),
        (pl.Series([0, 1, None]), {}, "row 2 is NaN or null"),
        (pd.Series([None, 1, 0], dtype="Int64"), {}, "row 0 is NaN or null"),
        (np.ma.array([0, 1, 2], mask=[0, 1, 0]), {}, "row 1 is NaN or null"),
        ([0, np.inf, 1], {}, "row 1 is inf"),
        (["0", "1", "2"], {}, "must hold numbers"),
        ([0, 1], {}, r"shape \(2,\), but must have one value for each of 3 rows"),
        (None, {}, "need labels"),
        ([0, 1, 2], {"objective": "binary:logistic"}, "row 2 is 2.0, but binary:logistic needs"),
        ([0, 0.5, 1], {"objective": "multi:softprob"}, "row 1 is 0.5"),
        ([0, -1, 1], {"objective": "multi:softprob"}, "row 1 is -1.0"),
        ([0, 3, 1], {"objective": "multi:softmax", "num_class": 3}, "row 1 is 3.0"),
    ],
)
def test_bad_labels_name_their_row(y, params, message):
    with pytest.raises(gw.DataError, match=message):
        gw.train(params, gw.Dataset(np.eye(3), y))


def test_too_many_classes_are_refused():
    with pytest.raises(gw.TooLargeError, match="65536"):
        gw.train({"objective": "multi:softprob"}, gw.Dataset(np.eye(2), [0, 1e12]))


@pytest.mark.parametrize(
    ("weight", "message"),
    [([1, -1, 1], "row 1 is -1"), ([1, 1, np.nan], "row 2 is NaN"), ([0, 0, 0], "all weights")],
)
def test_bad_weights(weight, message):
    with pytest.raises(gw.DataError, match=message):
        predictions(np.eye(3), [1, 2, 3], weight=weight)


def test_weights_that_sum_to_one_fit_as_those_of_mean_one(matrix, rng):
    X, y = matrix
    weight = rng.uniform(0.5, 1.5, len(y))
    expected = predictions(X, y, weight=weight / weight.mean())
    assert predictions(X, y, weight=weight / weight.sum()) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("rows", [2_000, 100_000])
def test_bins_follow_the_weights(rng, rows):
    x = rng.random((rows, 1))
    data = gw.Dataset(x, x[:, 0], weight=np.where(x[:, 0] < 0.1, 9.0, 1.0))
    booster = gw.train({"max_bin": 2}, data, 1)
    low, below, above, high = booster.predict([[0], [0.09], [0.12], [1]])
    assert low == below < above == high


def test_a_model_trained_with_an_offset_asks_for_one(matrix, rng):
    X, y = matrix
    offset = rng.normal(size=len(y))
    data = gw.Dataset(X, y + offset, base_margin=offset)
    booster = gw.train({}, data)
    bare = booster.predict(X, base_margin=0)
    assert bare == pytest.approx(gw.train({"base_score": 0}, gw.Dataset(X, y)).predict(X), abs=1e-6)
    assert booster.predict(data) == pytest.approx(bare + offset)
    with pytest.raises(gw.DataError, match="pass base_margin, or base_margin=0"):
        booster.predict(X)
    with pytest.raises(gw.DataError, match=r'evaluation set "v": .*pass base_margin'):
        gw.train({}, data, evals=[(gw.Dataset(X, y), "v")])
    with pytest.raises(gw.DataError, match="base_margin is NaN in row 0"):
        booster.predict(X, base_margin=offset * np.nan)


@pytest.mark.parametrize(
    "convert", [lambda frame: frame, pl.DataFrame.lazy, pl.DataFrame.to_pandas]
)
def test_named_columns_are_not_features_and_the_offset_is_found_again(
    matrix, rng, convert, tmp_path
):
    X, y = matrix
    weight, offset = rng.uniform(1, 2, len(y)), rng.normal(size=len(y))
    frame = convert(pl.DataFrame(X).with_columns(y=y, w=weight, offset=offset))
    model = gw.BoostedTreesRegressor(n_estimators=10)
    model.fit(frame, "y", sample_weight="w", base_margin="offset", eval_set=[(frame, "y")])
    data = gw.Dataset(X, y, weight=weight, base_margin=offset)
    expected = gw.train({}, data).predict(data)
    model.save(tmp_path / "model.json")
    assert np.array_equal(gw.load(tmp_path / "model.json").predict(frame), expected)
    rmse = np.sqrt(np.average((expected - y) ** 2, weights=weight))
    assert model.evals_result()["validation_0"]["rmse"][-1] == pytest.approx(rmse)
    with pytest.raises(gw.DataError, match=r"'ofset', which .* did you mean 'offset'"):
        model.fit(frame, "y", base_margin="ofset")
