"""Labels, weights and base margins."""

import glasswood as gw
import numpy as np
import pandas as pd
import polars as pl
import pytest


def predictions(family, X, y, weight=None):
    return family.regressor().fit(X, y, weight).predict(X)


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-9, 0), (1e20, 0), (1e-80, 0), (1e90, 0), (1, 1e9)]
)
def test_the_units_of_y_do_not_matter(family, matrix, scale, shift):
    X, y = matrix
    restored = (predictions(family, X, y * scale + shift) - shift) / scale
    expected = predictions(family, X, y)
    if family.is_trees or not shift:
        assert restored == pytest.approx(expected, abs=1e-5)
    else:  # The shift rounds the labels, which tips some of an EBM's many close choices.
        reseeded = family.regressor(random_state=1).fit(X, y).predict(X)
        assert np.abs(restored - expected).mean() < np.abs(reseeded - expected).mean() / 2


@pytest.mark.parametrize(
    "convert",
    [
        list,
        pl.Series,
        pd.Series,
        lambda v: v.astype(">f8"),
        lambda v: np.repeat(v, 2)[::2],
        np.vstack,
        lambda v: pl.concat([pl.Series(v[:9]), pl.Series(v)[9:]], rechunk=False),
        lambda v: np.broadcast_to(v, v.shape),
    ],
)
def test_every_form_of_labels_and_weights(family, matrix, convert):
    X, y = matrix
    weight = 1 + np.abs(y)
    expected = predictions(family, X, y, weight=weight)
    assert np.array_equal(predictions(family, X, convert(y), weight=convert(weight)), expected)


@pytest.mark.parametrize(
    ("y", "params", "message"),
    [
        ([0, np.nan, 1], {}, "row 1 is NaN or null; drop or fill it"),
        (pl.Series([0, 1, None]), {}, "row 2 is NaN or null"),
        (pd.Series([None, 1, 0], dtype="Int64"), {}, "row 0 is NaN or null"),
        (np.ma.array([0, 1, 2], mask=[0, 1, 0]), {}, "row 1 is NaN or null"),
        ([0, np.inf, 1], {}, "row 1 is inf.* drop the row"),
        (["0", "1", "2"], {}, "must hold numbers"),
        ([0, 1], {}, r"shape \(2,\), but must have one value for each of 3 rows"),
        ([0, 1, -1], {"objective": "count:poisson"}, "row 2 is -1.0, but .* needs"),
        ([1, 0, 0], {"objective": "reg:gamma"}, "row 1 is 0.0, but .* needs"),
    ],
)
def test_bad_labels_name_their_row(family, y, params, message):
    with pytest.raises(gw.DataError, match=message):
        family.regressor(**params).fit(np.eye(3), y)


@pytest.mark.parametrize(
    ("y", "params", "message"),
    [
        (None, {}, "need labels"),
        ([0, 1, 2], {"objective": "binary:logistic"}, "row 2 is 2.0, but binary:logistic needs"),
        ([0, 0.5, 1], {"objective": "multi:softprob"}, "row 1 is 0.5"),
        ([0, -1, 1], {"objective": "multi:softprob"}, "row 1 is -1.0"),
        ([0, 3, 1], {"objective": "multi:softmax", "num_class": 3}, "row 1 is 3.0"),
    ],
)
def test_train_takes_classes_by_number(y, params, message):
    with pytest.raises(gw.DataError, match=message):
        gw.train(params, gw.Dataset(np.eye(3), y))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 0.5, 1], "row 1 is 0.5; a classifier needs classes, so use a regressor"),
        (pl.Series(["a", "b", None]), "row 2 is NaN or null"),
        (pl.Series([True, None, False]), "row 1 is NaN or null"),
        ([0, 1, np.inf], "row 2 is inf"),
    ],
)
def test_bad_classes_name_their_row(family, y, message):
    with pytest.raises(gw.DataError, match=message):
        family.classifier().fit(np.eye(3), y)


@pytest.mark.parametrize(
    "classes",
    [
        pl.Series(["b", "a"]),
        pl.Series(["b", "a"], dtype=pl.Enum(["b", "c", "a"])),
        pl.Series([True, False]),
        pl.Series([3, 7], dtype=pl.UInt8),
        pl.Series([2**62, 2**62 + 1]),
    ],
    ids=lambda classes: str(classes.dtype.base_type()),
)
def test_labels_come_back_after_early_stopping_and_a_file(family, classes, tmp_path):
    frame = pl.DataFrame({"x": [0, 1] * 50, "y": classes.gather([0, 1] * 50)})
    model = family.classifier(early_stopping_rounds=2).fit(frame, "y", eval_set=[(frame[:9], "y")])
    model.save(tmp_path / "model.json")
    for found in (model.predict(frame), gw.load(tmp_path / "model.json").predict(frame)):
        assert found.dtype == frame["y"].to_numpy().dtype
        assert found.tolist() == frame["y"].to_list()


def test_weights_that_are_counts_keep_their_meaning(family, rng):
    X, y, counts = rng.integers(0, 6, (80, 2)), rng.normal(size=80), rng.integers(1, 5, 80)
    params = {"reg_lambda": 20, **({} if family.is_trees else {"max_rounds": 3})}
    weighted = family.interpolator(**params).fit(X, y, counts).predict(X)
    repeated = family.interpolator(**params).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert weighted == pytest.approx(repeated.predict(X), abs=1e-4)


def test_rows_of_weight_zero_change_nothing_however_wild(family, homes):
    X, y = homes
    frame = X.with_columns(y=y, weight=pl.lit(1.0))
    wild = frame[:50].with_columns(
        area=-np.inf, age=1e300, town=pl.lit("Atlantis"), y=1e30, weight=0.0
    )
    padded = pl.concat([wild, frame[:600], wild, frame[600:]])
    without, found = (family.regressor().fit(each, "y", "weight") for each in (frame, padded))
    assert family.saved(found) == family.saved(without)


def test_too_many_classes_are_refused():
    with pytest.raises(gw.TooLargeError, match="65536"):
        gw.train({"objective": "multi:softprob"}, gw.Dataset(np.eye(2), [0, 1e12]))


@pytest.mark.parametrize(
    ("weight", "message"),
    [([1, -1, 1], "row 1 is -1"), ([1, 1, np.nan], "row 2 is NaN"), ([0, 0, 0], "all weights")],
)
def test_bad_weights(family, weight, message):
    with pytest.raises(gw.DataError, match=message):
        predictions(family, np.eye(3), [1, 2, 3], weight=weight)


def test_weights_that_sum_to_one_fit_as_those_of_mean_one(family, matrix, rng):
    X, y = matrix
    weight = rng.uniform(0.5, 1.5, len(y))
    expected = predictions(family, X, y, weight=weight / weight.mean())
    assert predictions(family, X, y, weight=weight / weight.sum()) == pytest.approx(
        expected, abs=1e-6
    )


@pytest.mark.parametrize("rows", [2_000, 100_000])
def test_bins_follow_the_weights(rng, rows):
    x = rng.random((rows, 1))
    data = gw.Dataset(x, x[:, 0], weight=np.where(x[:, 0] < 0.1, 9.0, 1.0))
    booster = gw.train({"max_bin": 2}, data, 1)
    low, below, above, high = booster.predict([[0], [0.09], [0.12], [1]])
    assert low == below < above == high


def test_an_offset_is_the_same_as_taking_it_off_the_labels(matrix, rng):
    X, y = matrix
    offset = rng.normal(size=len(y))
    bare = gw.train({}, gw.Dataset(X, y + offset, base_margin=offset)).predict(X, base_margin=0)
    assert bare == pytest.approx(gw.train({"base_score": 0}, gw.Dataset(X, y)).predict(X), abs=1e-6)


def test_a_model_trained_with_an_offset_asks_for_one(family, matrix, rng):
    X, y = matrix
    offset = rng.normal(size=len(y))
    model = family.regressor().fit(X, y + offset, base_margin=offset)
    bare = model.predict(X, base_margin=0)
    assert model.predict(X, base_margin=offset) == pytest.approx(bare + offset)
    for call in (model.predict, model.explain):
        with pytest.raises(gw.DataError, match=r"pass base_margin.*0 for no offset"):
            call(X)
    with pytest.raises(gw.DataError, match=r'evaluation set "validation_0": .*pass base_margin'):
        family.regressor().fit(X, y, base_margin=offset, eval_set=[(X[:9], y[:9])])
    with pytest.raises(gw.DataError, match="base_margin is NaN in row 0"):
        model.predict(X, base_margin=offset * np.nan)


@pytest.mark.parametrize(
    "convert", [lambda frame: frame, pl.DataFrame.lazy, pl.DataFrame.to_pandas]
)
def test_named_columns_are_not_features_and_the_offset_is_found_again(
    family, matrix, rng, convert, tmp_path
):
    X, y = matrix
    weight, offset = rng.uniform(1, 2, len(y)), rng.normal(size=len(y))
    frame = convert(pl.DataFrame(X).with_columns(y=y, w=weight, offset=offset))
    model = family.regressor().fit(frame, "y", "w", base_margin="offset", eval_set=[(frame, "y")])
    evals = {"sample_weight_eval_set": [weight], "base_margin_eval_set": [offset]}
    plain = family.regressor().fit(X, y, weight, base_margin=offset, eval_set=[(X, y)], **evals)
    model.save(tmp_path / "model.json")
    found = gw.load(tmp_path / "model.json").predict(frame)
    assert np.array_equal(found, plain.predict(X, base_margin=offset))
    assert model.evals_result_ == plain.evals_result_
    with pytest.raises(gw.DataError, match=r"'ofset', which .* did you mean 'offset'"):
        model.fit(frame, "y", base_margin="ofset")


def test_targets_match_by_name(family, matrix):
    X, Y = matrix[0], pd.DataFrame({"a": matrix[1], "b": 100 - matrix[1]})
    model, swapped = (family.regressor().fit(X, labels) for labels in (Y, Y[["b", "a"]]))
    assert model.score(X, Y[["b", "a"]]) == model.score(X, Y)
    if not family.is_trees:
        assert np.array_equal(model.explain_local(X, Y[["b", "a"]]).actual, Y)
        with pytest.raises(gw.ParameterError, match="same targets"):
            gw.merge_ebms([model, swapped])
