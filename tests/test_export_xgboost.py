"""Our trees in XGBoost's format, scored by XGBoost."""

import json

import glasswood as gw
import lightgbm
import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
import xgboost
from glasswood import xgb
from sklearn.datasets import load_breast_cancer

IS_NEWEST = tuple(map(int, xgboost.__version__.split(".")[:2])) >= (3, 4)


@pytest.fixture(params=["model.json", "model.ubj"])
def path(request, tmp_path):
    return tmp_path / request.param


def check(model, path, X, theirs=None, **options):
    """XGBoost, and we on reading the file back, score as the model does."""
    model.to_xgboost(path, **options)
    data = xgboost.DMatrix(X, enable_categorical=True) if theirs is None else theirs
    expected = model.predict(X)
    scores = xgboost.Booster(model_file=path).predict(data)
    np.testing.assert_allclose(scores, expected, 1e-5, 1e-5)
    np.testing.assert_allclose(gw.load(path).predict(X), expected, 1e-5, 1e-5)


def test_every_float32_takes_the_same_branch(path):
    X, y = load_breast_cancer(return_X_y=True)
    model = gw.train({"objective": "binary:logistic"}, gw.Dataset(X, y), 20)
    splits = model.trees_to_polars().drop_nulls("threshold")
    rows = np.tile(X.astype(np.float32), (4, 1))
    for at, (name, cut) in enumerate(splits.select("feature", "threshold").rows()):
        near = np.nextafter(np.float32(cut), np.float32([-np.inf, cut, np.inf, np.nan]))
        rows[4 * at : 4 * at + 4, int(name[1:])] = near
    check(model, path, rows)
    leaves = xgboost.Booster(model_file=path).predict(xgboost.DMatrix(rows), pred_leaf=True)
    np.testing.assert_array_equal(leaves, model.predict(rows, pred_leaf=True))


@pytest.mark.parametrize(
    "params",
    [
        *({"objective": name} for name in ("reg:logistic", "binary:hinge", "binary:logitraw")),
        *({"objective": name} for name in ("count:poisson", "reg:gamma", "reg:tweedie")),
        *({"objective": name} for name in ("survival:cox", "survival:aft", "rank:ndcg")),
        *({"objective": f"reg:{name}error"} for name in ("squaredlog", "pseudohuber", "absolute")),
        {"objective": "multi:softprob", "num_class": 4},
        {"objective": "multi:softmax", "num_class": 4, "num_parallel_tree": 2, "subsample": 0.5},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]},
        {"objective": "reg:squarederror", "grow_policy": "symmetric"},
    ],
    ids=lambda params: params["objective"],
)
def test_objectives(matrix, path, params):
    X, y = matrix
    is_binary = any(word in params["objective"] for word in ("binary", "logistic"))
    labels = y > 0.5 if is_binary else np.digitize(y, [0, 1]) + 1
    qid = np.arange(len(y)) // 20 if "rank" in params["objective"] else None
    check(gw.train(params, gw.Dataset(X, labels, qid=qid), 4), path, X)


def test_several_targets_and_shapley_values(matrix, path):
    X, y = matrix
    model = gw.train({}, gw.Dataset(X, np.c_[y, 3 - y**2]), 4)
    check(model, path, X)
    theirs = xgboost.Booster(model_file=path).predict(xgboost.DMatrix(X), pred_contribs=True)
    np.testing.assert_allclose(theirs, model.predict(X, pred_contribs=True), atol=1e-5)


@pytest.mark.parametrize("encoded_from", [0, 5])
def test_categories_are_matched_by_value(rng, path, encoded_from):
    levels = ["it's", 'say "x"', "back\\", " ", "Z", "a", "ab", *(["é日本"] if IS_NEWEST else [])]
    codes = rng.integers(len(levels), size=(900, 2))
    frame = pl.DataFrame({"naïve 'name'": np.array(levels)[codes[:, 0]], "n": codes[:, 1] * 9 - 20})
    X = frame.to_pandas().astype("category").mask(rng.random((900, 2)) < 0.1)
    y = np.sin(codes * 2.0).sum(axis=1) + X.isna().sum(axis=1)
    model = gw.train({"min_cat_to_encode": encoded_from}, gw.Dataset(X, y), 8)
    check(model, path, X)
    check(
        model, path, X.apply(lambda own: own.cat.reorder_categories(list(own.cat.categories)[::-1]))
    )


def test_codes_and_unseen_codes(matrix, path):
    X, y = matrix
    types = list("ccqqq")
    model = gw.train({}, gw.Dataset(X * 2, y + np.isnan(X[:, 0]), feature_types=types), 8)
    rows = np.r_[X * 2, X * 3]
    check(model, path, rows, xgboost.DMatrix(rows, feature_types=types, enable_categorical=True))


def test_a_sparse_model_scores_sparse_rows(rng, path):
    X = rng.integers(-3, 4, (500, 8)) * (rng.random((500, 8)) < 0.3) * 1.0
    y = X @ rng.normal(size=8)
    model = gw.train({}, gw.Dataset(sp.csr_matrix(X), y), 8)
    model.save(own := path.with_name("own.json"))
    for rows in (sp.csr_matrix(X), X):
        check(gw.load(own), path, rows)
    check(gw.train({}, gw.Dataset(X, y), 8), path, sp.csr_matrix(X), sparse=True)
    check(gw.train({}, gw.Dataset(sp.csr_matrix(X), y, missing=0), 8), path, sp.csr_matrix(X))

    X[:99, 2], y[:99] = np.nan, 50
    model = gw.train({}, gw.Dataset(sp.csr_matrix(X), y), 8)
    with pytest.raises(gw.ExportError, match="column 2 has missing values"):
        model.to_xgboost(path)
    check(model, path, X, sparse=False)


def test_markers_and_offsets_survive(matrix, path):
    X, y = np.nan_to_num(matrix[0], nan=-1), matrix[1]
    model = gw.train({}, gw.Dataset(X, y, missing=-1), 5)
    with pytest.raises(gw.ExportError, match="missing=-1"):
        model.to_xgboost(path)
    check(model, path, X, xgboost.DMatrix(X, missing=-1), missing=-1)

    model = gw.train({}, gw.Dataset(X, y, base_margin=y / 2), 5)
    model.save_model(path)
    theirs = xgboost.Booster(model_file=path).predict(xgboost.DMatrix(X, base_margin=y / 2))
    np.testing.assert_allclose(theirs, model.predict(X, base_margin=y / 2), atol=1e-5)
    with pytest.raises(gw.DataError, match="trained with a base_margin"):
        gw.load(path).predict(X)


def test_other_libraries_models(matrix, path):
    X, y = matrix
    theirs = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(X, y > 0), 5)
    model = gw.Booster(model_file=theirs.model_to_string().encode())
    model.feature_names = None
    check(model, path, X)
    theirs = xgboost.train({}, xgboost.DMatrix(X / 3, y), 5)
    check(gw.Booster(model_file=theirs.save_raw()), path, X / 3)


def test_save_model_and_load_model(matrix, path):
    X, y = matrix
    labels = np.array(["low", "mid", "top"])[np.digitize(y, [0, 1])]
    model = xgb.XGBClassifier(n_estimators=99, early_stopping_rounds=2)
    model.fit(X[:400], labels[:400], eval_set=[(X[400:], labels[400:])], verbose=False)
    model.save_model(path)
    (theirs := xgboost.XGBClassifier()).load_model(path)
    np.testing.assert_allclose(theirs.predict_proba(X), model.predict_proba(X), atol=1e-5)
    assert theirs.best_iteration == model.best_iteration
    (ours := xgb.XGBClassifier()).load_model(path)
    assert ours.predict(X).tolist() == model.predict(X).tolist()

    booster = model.get_booster()
    assert "learner" in json.loads(booster.save_raw("json"))
    loaded = xgboost.Booster(model_file=booster.save_raw())
    assert loaded.num_boosted_rounds() == booster.num_boosted_rounds()


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (pl.DataFrame({"id": 1e9 + np.arange(50)}), np.arange(50), '"id" has the cuts'),
        (pl.DataFrame({"big": 1e60 * np.arange(50)}), np.arange(50), '"big" has the cut'),
        (pl.DataFrame({"day": np.arange(50).astype("M8[D]")}), np.arange(50), '"day" holds times'),
        (np.c_[:50], 1e9 + np.arange(50), "cannot hold the intercept"),
        (np.c_[:50], 1e-60 * np.arange(-25, 25), "float32"),
    ],
)
def test_what_float32_cannot_hold_is_refused(X, y, message, path):
    path.write_text("kept")
    with pytest.raises(gw.ExportError, match=message):
        gw.train({}, gw.Dataset(X, y), 5).to_xgboost(path)
    assert path.read_text() == "kept"


def test_save_model_keeps_the_model_to_the_bit_until_xgboost_changes_it(rng, path):
    X = np.c_[20270101 + 4 * rng.integers(99, size=500), rng.normal(size=500)]
    y = X[:, 0] % 7 + X[:, 1]
    model = gw.train({}, gw.Dataset(X, y), 5)
    model.save_model(path)
    for saved in (path, model.save_raw(), xgboost.Booster(model_file=path).save_raw()):
        np.testing.assert_array_equal(gw.Booster(model_file=saved).predict(X), model.predict(X))
    longer = xgboost.train({}, xgboost.DMatrix(X, y), 2, xgb_model=path)
    ours = gw.Booster(model_file=longer.save_raw())
    np.testing.assert_allclose(ours.predict(X), longer.predict(xgboost.DMatrix(X)), atol=1e-5)


def test_cuts_that_only_rounding_errors_part_are_one(rng, path):
    X = np.c_[rng.integers(9, size=900) / 10 + rng.integers(9, size=900) / 10]
    model = gw.train({"max_depth": 9}, gw.Dataset(X, rng.normal(size=900)), 30)
    check(model, path, X.astype(np.float32))


def test_a_model_without_splits(matrix):
    X, y = matrix
    theirs = xgboost.Booster(model_file=gw.train({"gamma": 1e9}, gw.Dataset(X, y + 3)).save_raw())
    assert theirs.inplace_predict(X) == pytest.approx(np.full(len(y), y.mean() + 3))
