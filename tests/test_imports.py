"""XGBoost's and LightGBM's models, scored and explained as their makers do."""

import json
import pickle
from functools import partial

import glasswood as gw
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost


@pytest.fixture
def X(rng):
    X = rng.normal(size=(800, 5)) * [1, 1e3, 1e-3, 1, 1]
    X[:, 3] = rng.integers(0, 12, len(X))
    X[rng.random(X.shape) < [0.1, 0, 0.1, 0.1, 0]] = np.nan
    X[rng.random(len(X)) < 0.3, 4] = 0
    return X


def labels(X, kind):
    clean = np.where(np.isnan(X), [0.7, 0, 1e-3, 0.7, 0], X)
    signal = (
        clean[:, 0] * clean[:, 1] / 1e3 + clean[:, 2] * 1e3 + np.sin(3 * clean[:, 3]) + clean[:, 4]
    )
    return {
        "any": signal,
        "positive": np.exp(np.tanh(signal)),
        "binary": (signal > 0) * 1,
        "classes": np.digitize(signal, [-1, 1]),
        "pairs": np.column_stack([signal, clean[:, 0]]),
    }[kind]


def hard_rows(X, booster):
    """Rows on each threshold and on its neighbours in both float types, and odd category codes."""
    splits = booster.trees_to_polars().drop_nulls("threshold")
    rows = [X]
    for at, (feature, cut) in enumerate(splits.select("feature", "threshold").rows()[:150]):
        single = np.float32(np.clip(cut, -1e30, 1e30))
        cuts = [single, np.nextafter(single, np.float32(-np.inf))]
        cuts += [np.nextafter(np.clip(cut, -1e30, 1e30), side) for side in (-np.inf, cut, np.inf)]
        rows.append(np.repeat(X[at : at + 1], len(cuts), axis=0))
        rows[-1][:, int(feature[1:])] = cuts
    odd = X[:7].copy()
    odd[:, 3], odd[:, 4], odd[:, 1] = [-1, -0.5, 2.5, 12, 99, 1e9, 0], 1e-36, np.nan
    return np.vstack([*rows, odd])


def via_file(model, path):
    model.save_model(path)
    booster = gw.load(path)
    assert type(booster) is gw.Booster
    # What is imported must survive our own format.
    return pickle.loads(pickle.dumps(booster))


def assert_close(ours, theirs, tolerance):
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("suffix", ["json", "ubj"])
@pytest.mark.parametrize(
    ("params", "kind"),
    [
        ({}, "any"),
        ({"max_depth": 8, "tree_method": "exact", "gamma": 3}, "any"),
        ({"booster": "dart", "rate_drop": 0.4}, "any"),
        ({"objective": "reg:absoluteerror"}, "any"),
        ({"objective": "reg:pseudohubererror"}, "any"),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.4, 0.5, 0.6]}, "any"),
        ({}, "pairs"),
        ({"objective": "count:poisson"}, "positive"),
        ({"objective": "reg:gamma"}, "positive"),
        ({"objective": "reg:tweedie"}, "positive"),
        ({"objective": "survival:cox"}, "positive"),
        ({"objective": "binary:logistic"}, "binary"),
        ({"objective": "binary:logitraw"}, "binary"),
        ({"objective": "binary:hinge"}, "binary"),
        ({"objective": "rank:ndcg"}, "binary"),
        ({"objective": "multi:softmax", "num_class": 3}, "classes"),
        (
            {
                "objective": "multi:softprob",
                "num_class": 3,
                "num_parallel_tree": 2,
                "subsample": 0.7,
            },
            "classes",
        ),
    ],
    ids=str,
)
def test_xgboost(X, params, kind, suffix, tmp_path):
    types = None if "tree_method" in params else list("qqqcq")
    matrix = partial(xgboost.DMatrix, feature_types=types, enable_categorical=True)
    theirs = xgboost.train({"max_depth": 4, **params}, matrix(X, label=labels(X, kind)), 6)
    ours = via_file(theirs, tmp_path / f"model.{suffix}")
    rows = hard_rows(X, ours)
    for options in [
        {},
        {"output_margin": True, "iteration_range": (0, 3), "strict_shape": True},
        {"pred_leaf": True},
        {"pred_leaf": True, "strict_shape": True},
        {"pred_contribs": True},
        {"pred_interactions": True},
    ]:
        assert_close(ours.predict(rows, **options), theirs.predict(matrix(rows), **options), 1e-4)
    for importance_type in ("weight", "gain", "cover", "total_gain", "total_cover"):
        expected = theirs.get_score(importance_type=importance_type)
        assert ours.get_score(importance_type=importance_type) == pytest.approx(expected, rel=1e-4)


@pytest.fixture
def frame(X):
    words = np.array(["zulu", "b", "a c", "x", "Y", "10", "9", "k", "l", "m", "n", "o"])
    codes = np.nan_to_num(X[:, 3], nan=-1).astype(int)
    return pd.DataFrame(
        {
            "first one": X[:, 0],
            "word": pd.Categorical.from_codes(codes, words),
            "id": pd.Categorical.from_codes(np.digitize(X[:, 4], [-1, 0, 1]), [40, 7, 2**40, -3]),
        }
    )


def other_forms(frame):
    """The same rows as they are, with other codes, and with plain strings in another order."""
    plain = frame.astype({"word": object})
    return [frame, plain.astype({"word": "category"}), plain[frame.columns[::-1]]]


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_xgboost_categories_match_by_value(X, frame, suffix, tmp_path):
    data = xgboost.DMatrix(frame, labels(X, "any"), enable_categorical=True)
    theirs = xgboost.train({}, data, 5)
    ours = via_file(theirs, tmp_path / f"model.{suffix}")
    for form in other_forms(frame):
        assert_close(ours.predict(form), theirs.predict(data), 1e-5)


def test_a_file_without_category_names_takes_only_codes(X, frame):
    frame = frame.drop(columns="id")
    data = xgboost.DMatrix(frame, labels(X, "any"), enable_categorical=True)
    theirs = xgboost.train({}, data, 5)
    document = json.loads(theirs.save_raw("json"))
    del document["learner"]["gradient_booster"]["model"]["cats"]
    ours = gw.Booster(model_file=json.dumps(document).encode())
    codes = frame.assign(word=frame["word"].cat.codes.replace(-1, np.nan))
    assert_close(ours.predict(codes), theirs.predict(data), 1e-5)
    with pytest.raises(gw.SchemaError, match="does not name the categories"):
        ours.predict(frame)


def test_early_stopped_xgboost_models_predict_as_the_class_that_saved_them(X, tmp_path):
    y = labels(X, "binary")
    theirs = xgboost.XGBClassifier(early_stopping_rounds=5, learning_rate=1)
    theirs.fit(X[:500], y[:500], eval_set=[(X[500:], y[500:])], verbose=False)
    assert_close(
        via_file(theirs, tmp_path / "a.json").predict(X), theirs.predict_proba(X)[:, 1], 1e-5
    )
    ours = via_file(theirs.get_booster(), tmp_path / "b.json")
    assert_close(ours.predict(X), theirs.get_booster().predict(xgboost.DMatrix(X)), 1e-5)
    assert ours.best_iteration == theirs.best_iteration


def fit_lightgbm(X, y, params, **options):
    params = {"verbosity": -1, "num_leaves": 12, "min_data_per_group": 5, "cat_smooth": 1, **params}
    return lightgbm.train(params, lightgbm.Dataset(X, y, **options), 6)


@pytest.mark.parametrize(
    ("params", "kind"),
    [
        ({}, "any"),
        ({"zero_as_missing": True}, "any"),
        ({"use_missing": False}, "any"),
        ({"reg_sqrt": True}, "any"),
        ({"boosting": "dart"}, "any"),
        ({"min_data_in_leaf": 10_000}, "any"),
        ({"objective": "quantile"}, "any"),
        ({"objective": "tweedie"}, "positive"),
        ({"objective": "binary", "sigmoid": 0.6}, "binary"),
        ({"objective": "cross_entropy"}, "binary"),
        ({"objective": "cross_entropy_lambda"}, "binary"),
        ({"objective": "multiclass", "num_class": 3}, "classes"),
        ({"objective": "multiclassova", "num_class": 3}, "classes"),
    ],
    ids=str,
)
def test_lightgbm(X, params, kind, tmp_path):
    theirs = fit_lightgbm(X, labels(X, kind), params, categorical_feature=[3])
    ours = via_file(theirs, tmp_path / "model.txt")
    rows = hard_rows(X, ours)
    assert_close(ours.predict(rows), theirs.predict(rows), 1e-12)
    assert_close(
        ours.predict(rows, output_margin=True), theirs.predict(rows, raw_score=True), 1e-12
    )
    assert_close(ours.predict(rows, pred_leaf=True), theirs.predict(rows, pred_leaf=True), 0)
    contributions = ours.predict(rows, pred_contribs=True).reshape(len(rows), -1)
    assert_close(contributions, theirs.predict(rows, pred_contrib=True), 1e-10)


@pytest.mark.parametrize(
    ("params", "kind"),
    [({"objective": "binary"}, "binary"), ({"objective": "multiclass", "num_class": 3}, "classes")],
)
def test_a_lightgbm_random_forest_is_one_averaged_round(X, params, kind, tmp_path):
    params = params | {"boosting": "rf", "bagging_fraction": 0.7, "bagging_freq": 1}
    theirs = fit_lightgbm(X, labels(X, kind), params)
    ours = via_file(theirs, tmp_path / "model.txt")
    (only_stage,) = ours.staged_predict(X)
    assert_close(only_stage, theirs.predict(X), 1e-12)

    classifier = gw.BoostedTreesClassifier()
    classifier.load_model(tmp_path / "model.txt")
    assert_close(classifier.predict_proba(X)[:, -1], only_stage.reshape(len(X), -1)[:, -1], 0)


@pytest.mark.parametrize("marker", [-999, -9999.9])
def test_an_estimator_keeps_its_missing_marker_when_it_loads(X, marker, tmp_path):
    y, marked = labels(X, "binary"), np.nan_to_num(X, nan=marker)
    options = {"feature_types": list("qqqcq"), "enable_categorical": True}
    theirs = xgboost.XGBClassifier(n_estimators=8, **options).fit(X, y)
    theirs.save_model(tmp_path / "model.json")
    ours = gw.BoostedTreesClassifier(missing=marker)
    ours.load_model(tmp_path / "model.json")
    ours.save(tmp_path / "ours.json")
    for model in (ours, gw.load(tmp_path / "ours.json")):
        assert model.missing == marker
        assert_close(model.predict_proba(marked), theirs.predict_proba(X), 1e-5)


def test_xgboost_1_keeps_its_parameters_in_an_attribute(X, tmp_path):
    theirs = xgboost.XGBClassifier(n_estimators=4, num_parallel_tree=3, subsample=0.5)
    theirs.fit(X, labels(X, "binary"))
    document = json.loads(theirs.get_booster().save_raw("json"))
    learner = document["learner"]
    del learner["gradient_booster"]["model"]["gbtree_model_param"]["num_parallel_tree"]
    fields = {"missing": -999, "classes_": ["no", "yes"], "num_parallel_tree": 3, "gamma": np.nan}
    learner["attributes"] = {"scikit_learn": json.dumps(fields)}
    (tmp_path / "old.json").write_text(json.dumps(document))
    ours = gw.BoostedTreesClassifier()
    ours.load_model(tmp_path / "old.json")
    expected = np.array(["no", "yes"])[theirs.predict(X, iteration_range=(0, 2))]
    assert np.array_equal(
        ours.predict(np.nan_to_num(X, nan=-999), iteration_range=(0, 2)), expected
    )
    with pytest.raises(ValueError, match="the model has missing=-999"):
        gw.BoostedTreesClassifier(missing=0).load_model(tmp_path / "old.json")


def test_a_grid_may_hold_codes_that_no_split_uses(X, tmp_path):
    theirs = fit_lightgbm(X, labels(X, "any"), {}, categorical_feature=[3])
    codes = [-1, 0, 5, 11, 40]
    table = via_file(theirs, tmp_path / "model.txt").partial_dependence(X, 3, grid={3: codes})
    expected = [theirs.predict(np.where(np.arange(5) == 3, code, X)).mean() for code in codes]
    assert table["mean"].to_list() == pytest.approx(expected)


def test_reason_codes_do_not_pick_among_targets(X, tmp_path):
    theirs = xgboost.train({}, xgboost.DMatrix(X, labels(X, "pairs")), 2)
    why = via_file(theirs, tmp_path / "model.json").explain(X[:4])
    with pytest.raises(ValueError, match="not classes"):
        why.top()
    assert why.top(1, output=1)["contribution"].abs().to_list() == list(
        np.abs(why.values[..., 1]).max(axis=1)
    )


def test_lightgbm_categories_match_by_value(X, frame, tmp_path):
    theirs = fit_lightgbm(frame, labels(X, "any"), {})
    ours = via_file(theirs, tmp_path / "model.txt")
    for form in other_forms(frame):
        assert_close(ours.predict(form), theirs.predict(frame), 1e-12)
        assert ours.explain(form)[0].data[0] == frame.iloc[0, 0]
    edited = ("\ufeff" + theirs.model_to_string().replace("\n", "\r\n")).encode()
    assert gw.Booster(model_file=edited)._forest.to_json() == ours._forest.to_json()


def test_what_cannot_be_scored_exactly_is_refused_by_name(X, frame):
    def by_xgboost(params, kind):
        return xgboost.train(params, xgboost.DMatrix(X, labels(X, kind)), 1).save_raw()

    def by_lightgbm(X_or_frame, params):
        return fit_lightgbm(X_or_frame, labels(X, "any"), params).model_to_string().encode()

    for raw, message in [
        (by_xgboost({"booster": "gblinear"}, "any"), "gblinear"),
        (by_xgboost({"multi_strategy": "multi_output_tree"}, "pairs"), "multi_output_tree"),
        (by_lightgbm(X, {"linear_tree": True}), "linear trees"),
        (by_lightgbm(frame.assign(word=frame["word"].cat.as_ordered()), {}), "pandas categories"),
        (pickle.dumps({}), "pickle"),
    ]:
        with pytest.raises(gw.ModelFileError, match=message):
            gw.Booster(model_file=raw)


@pytest.mark.parametrize("form", ["json", "ubj", "text"])
def test_a_damaged_foreign_file_is_an_error_or_a_usable_model(X, rng, form):
    y = labels(X, "any")
    if form == "text":
        raw = fit_lightgbm(X, y, {}, categorical_feature=[3]).model_to_string().encode()
        raw = raw[: raw.index(b"end of trees") + 12]
    else:
        data = xgboost.DMatrix(X, y, feature_types=list("qqqcq"), enable_categorical=True)
        raw = bytes(xgboost.train({"max_depth": 3}, data, 2).save_raw(form))
    for length in range(0, len(raw) - 1, 53):
        with pytest.raises(gw.ModelFileError):
            gw.Booster(model_file=raw[:length])
    refused = 0
    for at, byte in zip(
        rng.integers(0, len(raw), 1500), rng.choice(list(b"019-\0\x7f\xff"), 1500), strict=True
    ):
        try:
            booster = gw.Booster(model_file=raw[:at] + bytes([byte]) + raw[at + 1 :])
            assert len(booster.predict(X[:30])) == len(booster.explain(X[:30]))
        except gw.ModelFileError, gw.SchemaError:
            refused += 1
    assert refused > 100


def test_names_that_xgboost_may_have_damaged_are_never_misread(rng):
    frame = pd.DataFrame({"word": pd.Categorical(rng.choice(["é", "地域", "z", "ß1", "a"], 200))})
    data = xgboost.DMatrix(frame, frame["word"].cat.codes % 2, enable_categorical=True)
    theirs = xgboost.train({}, data, 3)
    ours = gw.Booster(model_file=theirs.save_raw())
    if tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 4):
        with pytest.raises(gw.SchemaError, match="does not name the categories"):
            ours.predict(frame)
        frame = frame.assign(word=frame["word"].cat.codes)
    assert_close(ours.predict(frame), theirs.predict(data), 1e-6)
