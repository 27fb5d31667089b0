import glasswood as gw
import numpy as np
import pytest
import xgboost
from sklearn import metrics

ORACLES = {
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "logloss": metrics.log_loss,
    "mlogloss": metrics.log_loss,
    "error": lambda y, p, **weights: metrics.zero_one_loss(y, p > 0.5, **weights),
    "error@0.7": lambda y, p, **weights: metrics.zero_one_loss(y, p > 0.7, **weights),
    "merror": lambda y, p, **weights: metrics.zero_one_loss(y, p.argmax(axis=1), **weights),
    "auc": lambda y, p, **weights: metrics.roc_auc_score(
        y, p, multi_class="ovr", average="weighted", **weights
    ),
}


def evaluate(X, y, weight, objective, metric):
    """Few shallow trees leave many ties among the predictions."""
    history = {}
    valid = gw.Dataset(X[300:], y[300:], weight=weight)
    params = {"objective": objective, "eval_metric": metric, "max_depth": 2}
    booster = gw.train(
        params, gw.Dataset(X[:300], y[:300]), 4, [(valid, "v")], evals_result=history
    )
    return history["v"][metric][-1], booster


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("objective", "metric"),
    [("reg:squarederror", metric) for metric in ("rmse", "mae")]
    + [("binary:logistic", m) for m in ("rmse", "logloss", "error", "error@0.7", "auc")]
    + [("multi:softprob", metric) for metric in ("mlogloss", "merror", "auc")],
)
def test_against_scikit_learn(matrix, rng, objective, metric, weighted):
    X, y = matrix
    y = {"r": y, "b": y > 0.6, "m": np.digitize(y, [0.2, 1.0])}[objective[0]]
    weight = rng.integers(0, 9, 300) / 2 if weighted else None
    score, booster = evaluate(X, y, weight, objective, metric)
    expected = ORACLES[metric](y[300:], booster.predict(X[300:]), sample_weight=weight)
    assert score == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
def test_aucpr_against_xgboost(matrix, rng, classes):
    X, y = matrix
    y = np.digitize(y, [0.2, 1.0][: classes - 1])
    objective = "binary:logistic" if classes == 2 else "multi:softprob"
    weight = rng.uniform(1, 3, 300)
    score, booster = evaluate(X, y, weight, objective, "aucpr")
    margins = booster.predict(X[300:], output_margin=True)
    data = xgboost.DMatrix(X[300:], y[300:], weight=weight, base_margin=margins)
    params = {"objective": objective, "eval_metric": "aucpr", "num_class": classes % 2 * 3}
    expected = float(xgboost.train(params, data, 0).eval(data).split(":")[1])
    assert score == pytest.approx(expected, rel=1e-6)


def test_auc_of_one_class_is_nan_and_cannot_stop_a_fit(matrix):
    X, y = matrix
    data, evals = gw.Dataset(X, y > 0.6), [(gw.Dataset(X, np.ones(len(X))), "v")]
    params, history = {"objective": "binary:logistic", "eval_metric": "auc"}, {}
    gw.train(params, data, 1, evals, evals_result=history)
    assert np.isnan(history["v"]["auc"]).all()
    with pytest.raises(gw.DataError, match="both classes"):
        gw.train(params, data, 5, evals, early_stopping_rounds=2)
