"""XGBoost scripts with only the import changed, and XGBoost itself as the oracle."""

import json
import re
from pathlib import Path

import glasswood as gw
import numpy as np
import pandas as pd
import pytest
import xgboost
from glasswood import _core, xgb
from sklearn.datasets import load_breast_cancer, make_friedman1
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split


def regression_script(xgb, X, y, names):
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=42)
    dtrain = xgb.DMatrix(X_train, label=y_train, feature_names=names)
    dtest = xgb.DMatrix(X_test, label=y_test, feature_names=names)
    params = {
        "objective": "reg:squarederror",
        "max_depth": 4,
        "eta": 0.1,
        "subsample": 0.8,
        "colsample_bytree": 0.8,
        "eval_metric": "rmse",
        "seed": 42,
    }
    evals_result = {}
    booster = xgb.train(
        params,
        dtrain,
        num_boost_round=300,
        evals=[(dtrain, "train"), (dtest, "test")],
        early_stopping_rounds=20,
        evals_result=evals_result,
        verbose_eval=False,
    )
    best = booster.best_iteration
    predictions = booster.predict(dtest, iteration_range=(0, best + 1))
    rmse = root_mean_squared_error(y_test, predictions)
    assert evals_result["test"]["rmse"][best] == pytest.approx(rmse, rel=1e-5)
    assert evals_result["train"]["rmse"][best] < rmse
    assert set(booster.get_score(importance_type="gain")) == set(names)
    return rmse


def classifier_script(xgb):
    X, y = load_breast_cancer(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=42)
    model = xgb.XGBClassifier(
        n_estimators=200,
        max_depth=4,
        learning_rate=0.1,
        subsample=0.8,
        colsample_bytree=0.8,
        eval_metric="logloss",
        random_state=42,
        verbosity=0,
    )
    model.fit(X_train, y_train, eval_set=[(X_test, y_test)], verbose=False)
    assert len(model.evals_result()["validation_0"]["logloss"]) == 200
    assert model.feature_importances_.sum() == pytest.approx(1)
    return roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])


def test_the_regression_script():
    X, y = make_friedman1(8000, 8, noise=1.0, random_state=0)
    names = [f"x{at}" for at in range(8)]
    assert regression_script(xgb, X, y, names) < 1.03 * regression_script(xgboost, X, y, names)


def test_the_classifier_script():
    assert classifier_script(xgb) > max(0.98, classifier_script(xgboost) - 0.005)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"alpha": 2, "lambda": 5, "gamma": 0.5, "min_child_weight": 7.5},
        {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0},
        {"max_leaves": 6},
        {"objective": "binary:logistic", "max_delta_step": 0.7},
        {"objective": "binary:logistic", "scale_pos_weight": 3},
        {"objective": "multi:softprob", "num_class": 3},
        {"objective": "multi:softmax", "num_class": 3},
    ],
    ids=str,
)
@pytest.mark.parametrize("extra", ["plain", "weight", "base_margin"])
def test_few_distinct_values_give_xgboost_s_model(matrix, rng, params, extra):
    X, y = matrix
    kind = params.get("objective", "reg")[:3]
    y = {"reg": y, "bin": y > 0.6, "mul": np.digitize(y, [0.2, 1.0])}[kind]
    frame = pd.DataFrame(X).add_prefix("x")
    # Under these, the order of categories and of a set's two sides decides, which is arbitrary.
    if not params.keys() & {"alpha", "max_delta_step", "max_leaves"}:
        frame["x0"] = pd.Categorical((X[:, 0] // 5).astype(str))
    options = {
        "plain": {},
        "weight": {"weight": rng.uniform(0.5, 3, len(y))},
        "base_margin": {"base_margin": rng.normal(size=(len(y), 3) if kind == "mul" else len(y))},
    }[extra]
    params = {"max_depth": 3, "base_score": None if extra == "base_margin" else 0.4, **params}
    results = []
    for library in (xgb, xgboost):
        data = library.DMatrix(frame, y, enable_categorical=True, **options)
        booster = library.train(params, data, 4)
        gains = booster.get_score(importance_type="total_gain")
        results.append((booster.predict(data), booster.predict(data, output_margin=True), gains))
    for ours, theirs in zip(*results, strict=True):
        assert ours == pytest.approx(theirs, rel=1e-4, abs=1e-5)


PAGE = (Path(__file__).parents[1] / "docs" / "xgboost.md").read_text()


def listed(section, *statuses):
    """The names that a section's table puts before each row's reason."""
    rows = PAGE.split(f"## {section}\n")[1].split("\n## ")[0].splitlines()
    cells = [
        row.split("|")[2] for row in rows if row.startswith(tuple(f"| {s} " for s in statuses))
    ]
    return {name for cell in cells for name in re.findall(r"`([\w.]+)`", cell.split(": ")[0])}


def parameter_names(config):
    for name, value in config.items():
        if name.endswith("_param") and name != "learner_model_param":
            yield from set(value) - {"num_trees", "rng_state", "gpu_id", "extmem_single_page"}
        for inner in value if isinstance(value, list) else [value]:
            yield from parameter_names(inner) if isinstance(inner, dict) else ()


def test_the_manual_lists_all_of_xgboost(matrix):
    taken, refused = listed("Parameters", "supported", "different"), listed("Parameters", "refused")
    data = xgboost.DMatrix(matrix[0], matrix[1] > 0, qid=np.zeros(600))
    for objective in ("binary:logistic", "reg:tweedie", "reg:pseudohubererror", "rank:ndcg"):
        config = json.loads(xgboost.train({"objective": objective}, data, 1).save_config())
        assert set(parameter_names(config)) <= taken | refused
    assert taken <= {name for names in _core.PARAMETER_NAMES for name in names}
    for name in refused:
        with pytest.raises(gw.ParameterError, match=name):
            xgb.train({name: "other"}, xgb.DMatrix(*matrix))

    booster, everything = (
        xgb.train({}, xgb.DMatrix(*matrix), 1),
        ("supported", "different", "refused"),
    )
    assert {name for name in dir(xgboost.Booster) if name[0] != "_"} <= listed(
        "Booster", *everything
    ) | {"load_model"}
    assert listed("Booster", "supported", "different") <= set(dir(booster))
    for owner, section in [(booster, "Booster"), (xgb, "The rest of the package")]:
        for name in listed(section, "refused"):
            with pytest.raises(AttributeError, match=name):
                getattr(owner, name)


def test_a_matrix_gives_back_what_it_was_given(matrix):
    data = xgb.DMatrix(*matrix)
    data.set_float_info("base_margin", matrix[1] / 2)
    assert (data.num_row(), data.num_col()) == matrix[0].shape
    assert data.get_base_margin().tolist() == (matrix[1] / 2).tolist()
