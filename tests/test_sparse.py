"""SciPy's matrices. The crate's own tests compare sparse and dense fits on random columns."""

import glasswood as gw
import numpy as np
import pytest
import scipy.sparse as sp
import xgboost


@pytest.fixture
def words(rng):
    X = rng.integers(1, 5, (500, 30)) * (rng.random((500, 30)) < np.geomspace(0.5, 0.01, 30))
    return X.astype(float), X @ rng.normal(size=30) + rng.normal(size=500) > 0


def untidy(X):
    """Stored zeros, repeated entries and descending indices."""
    rows, columns = np.nonzero((X != 0) | (np.arange(X.shape[1]) == 20))
    order = np.lexsort((-np.tile(columns, 2), np.tile(rows, 2)))
    starts = np.r_[0, np.cumsum(2 * np.bincount(rows, minlength=len(X)))]
    halves = np.tile(X[rows, columns] / 2, 2)
    return sp.csr_matrix((halves[order], np.tile(columns, 2)[order], starts), X.shape)


def with_long_indices(X):
    matrix = sp.csc_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


FORMS = [
    *(sp.csr_matrix, sp.csc_matrix, sp.csr_array, sp.coo_array, sp.lil_matrix, sp.dok_array),
    *(untidy, with_long_indices, lambda X: sp.csr_array(X.astype(np.int8))),
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("missing", [None, 0, 2])
def test_every_form_equals_the_dense_one(words, form, missing):
    (X, y), model = words, gw.BoostedTreesClassifier(n_estimators=5, missing=missing)
    dense = model.fit(X, y).get_booster()
    matrix = form(X)
    stored = matrix.nnz
    assert model.fit(matrix, y).get_dump(with_stats=True) == dense.get_dump(with_stats=True)
    assert matrix.nnz == stored
    for rows in (slice(None), slice(3), slice(0)):
        np.testing.assert_array_equal(dense.predict(form(X[rows])), dense.predict(X[rows]))
    ours, expected = dense.explain(matrix), dense.explain(X)
    np.testing.assert_array_equal(ours.values, expected.values)
    np.testing.assert_array_equal(ours.data, X)


def test_missing_zero_learns_a_direction():
    X = sp.csr_array(np.tile([[-1.0], [0], [1]], (20, 1)))
    y, params = 1.0 * (X.toarray()[:, 0] == 0), {"max_depth": 1, "eta": 1, "lambda": 0}
    assert gw.train(params, gw.Dataset(X, y, missing=0), 1).predict(X) == pytest.approx(y, abs=1e-6)
    assert gw.train(params, gw.Dataset(X, y), 1).predict(X) != pytest.approx(y, abs=0.1)


def test_an_imported_model_keeps_xgboosts_reading(words, tmp_path):
    X, y = sp.csr_matrix(words[0]), words[1]
    X.data[::7] = 0
    theirs = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(X, y), 5)
    theirs.save_model(tmp_path / "model.json")
    ours = gw.load(tmp_path / "model.json")
    for rows in (X, X.tocsc(), X[:2]):
        np.testing.assert_allclose(
            ours.predict(rows), theirs.predict(xgboost.DMatrix(rows)), atol=1e-6
        )
    expected = theirs.predict(xgboost.DMatrix(X), pred_contribs=True)
    np.testing.assert_allclose(ours.predict(X, pred_contribs=True), expected, atol=1e-5)


def test_named_columns_are_matched(words):
    (X, y), names = words, [f"word{at}" for at in range(30)]
    booster = gw.train({}, gw.Dataset(sp.csr_array(X), y, feature_names=names))
    backwards = sp.csr_array(np.column_stack([X[:, ::-1], X[:, 0]]))
    found = booster.predict(gw.Dataset(backwards, feature_names=[*names[::-1], "other"]))
    np.testing.assert_array_equal(found, booster.predict(X))


def test_an_ebm_takes_a_sparse_matrix(words):
    (X, y), model = words, gw.ExplainableBoostingClassifier(interactions=2, outer_bags=2)
    expected = model.fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(model.fit(untidy(X), y).predict_proba(sp.csc_array(X)), expected)


def test_a_matrix_too_large_to_densify(rng):
    rows, columns = 300_000, 1_000_000
    places = np.where(rng.random(rows) < 0.05, 777_777, rng.integers(columns, size=rows))
    X = sp.csr_array((np.ones(rows, np.float32), places, np.arange(rows + 1)), (rows, columns))
    booster = gw.train({"eta": 1}, gw.Dataset(X, places == 777_777), 2)
    assert booster.get_fscore() == {"f777777": 2}
    np.testing.assert_allclose(booster.predict(X), places == 777_777, atol=1e-3)


@pytest.mark.parametrize("missing", [None, 0])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_a_few_rows_score_as_their_dense_form(rng, missing, dtype):
    dense = (rng.integers(-9, 9, (400, 40)) * (rng.random((400, 40)) < 0.04)).astype(dtype)
    X, y = sp.csr_array(dense), dense @ rng.normal(size=40)
    model = gw.train({}, gw.Dataset(X, y, missing=missing))
    assert model.get_dump() == gw.train({}, gw.Dataset(dense, y, missing=missing)).get_dump()
    for rows in (1, 60):
        np.testing.assert_array_equal(model.predict(X[:rows]), model.predict(dense[:rows]))
