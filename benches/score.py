"""Prediction and SHAP on the same XGBoost model, beside the peers.

Usage: score.py [batch | row | shap | shap-row | interactions | interventional ...]
"""

import itertools
import math
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import glasswood as gw
import hessboost
import numpy as np
import pandas as pd
import xgboost
from workloads import synthetic

THREADS = 2
TREES = 300
FEATURES = 28
BACKGROUND_ROWS = 100
# A peer whose time is in proportion to the rows gets only as many as it scores in this long.
SECONDS_PER_CALL = 0.5
CASES = list(itertools.product([4, 6, 10], [2, 5], [0.0, 0.2]))


@dataclass
class Case:
    X: np.ndarray
    ours: gw.Booster
    xgboost: xgboost.Booster
    hessboost: hessboost.Booster


@cache
def load(depth, classes, missing):
    work = synthetic(100_000, FEATURES, depth, TREES, missing)
    params, y = {"objective": "binary:logistic"}, work.y
    if classes > 2:
        params = {"objective": "multi:softprob", "num_class": classes}
        y = (y * 2 + np.digitize(np.nan_to_num(work.X[:, 4:7]).sum(axis=1), [-1, 0, 1])) % classes
    params |= {"max_depth": depth, "eta": 0.1, "nthread": THREADS}
    rounds = TREES if classes == 2 else TREES // classes
    model = xgboost.train(params, xgboost.DMatrix(work.X[:50_000], y[:50_000]), rounds)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(path)
        return Case(work.X, gw.load(path), model, hessboost.Booster(model_file=path))


def by_xgboost(case, X, **options):
    return case.xgboost.predict(xgboost.DMatrix(X, nthread=THREADS), **options)


def batch(case):
    from daal4py.mb import convert_model

    onedal = convert_model(case.xgboost)
    return 100_000, {
        "Glasswood": case.ours.predict,
        "XGBoost": case.xgboost.inplace_predict,
        "hessboost": case.hessboost.predict,
        "oneDAL": onedal.predict_proba,
    }


def row(case):
    """Different rows each time, as a service sees them."""
    matrices, vectors = list(case.X[:2000, np.newaxis]), list(case.X[:2000])
    return 2000, {
        "Glasswood": lambda X: [case.ours.predict(one) for one in matrices[: len(X)]],
        "hessboost": lambda X: [case.hessboost.predict_row(one) for one in vectors[: len(X)]],
    }


def by_woodelf(case, X, background=None, interactions=False):
    from woodelf.explainer import WoodelfExplainer

    frame = partial(pd.DataFrame, columns=[f"f{at}" for at in range(FEATURES)])
    if background is None:
        explainer = WoodelfExplainer(case.xgboost, feature_perturbation="tree_path_dependent")
    else:
        explainer = WoodelfExplainer(case.xgboost, frame(background))
    return (explainer.shap_interaction_values if interactions else explainer.shap_values)(frame(X))


def shap(case, rows, option="pred_contribs"):
    return rows, {
        "Glasswood": partial(case.ours.predict, **{option: True}),
        "XGBoost": partial(by_xgboost, case, **{option: True}),
        "hessboost": partial(case.hessboost.predict, **{option: True}),
    }


def shap_row(case):
    def one_by_one(explain):
        return lambda X: [explain(one) for one in X[:, np.newaxis]]

    return 50, {name: one_by_one(explain) for name, explain in shap(case, 1)[1].items()}


def interventional(case):
    from shap import TreeExplainer

    background = case.X[-BACKGROUND_ROWS:]
    explainer = TreeExplainer(case.xgboost, background, feature_perturbation="interventional")
    return 1000, {
        "Glasswood": partial(case.ours.explain, background=background),
        "shap": partial(explainer.shap_values, check_additivity=False),
    }


TASKS = {
    "batch": batch,
    "row": row,
    "shap": partial(shap, rows=1000),
    "shap-100k": partial(shap, rows=100_000),
    "shap-row": shap_row,
    "interactions": partial(shap, rows=1000, option="pred_interactions"),
    "interventional": interventional,
}


def seconds(call, X):
    start = time.perf_counter()
    call(X)
    return time.perf_counter() - start


def race(case, rows, calls):
    """Each contender's best microseconds per row. They take turns."""
    inputs = {}
    for name, call in calls.items():
        call(case.X[:1])
        per_row = seconds(call, case.X[:16]) / 16
        affordable = max(32, int(SECONDS_PER_CALL / per_row))
        is_slow = name != "Glasswood" and seconds(call, case.X[: min(rows, affordable)]) > 0.2
        inputs[name] = case.X[: min(rows, affordable) if is_slow else rows]
    best, deadline = dict.fromkeys(calls, math.inf), time.perf_counter() + 2
    for turn in range(15):
        if turn > 0 and time.perf_counter() > deadline:
            break
        for name, call in calls.items():
            time.sleep(0.02)  # The previous library's threads may still be spinning.
            best[name] = min(best[name], seconds(call, inputs[name]) * 1e6 / len(inputs[name]))
    return best


def main(tasks):
    warnings.simplefilter("ignore")
    for task in tasks:
        ratios = []
        for at, (depth, classes, missing) in enumerate(CASES):
            case = load(depth, classes, missing)
            best = race(case, *TASKS[task](case))
            if at == 0:
                print(f"\n| {task}: depth, classes, missing |", " | ".join(best), "| Ratio |")
                print("| --- " * (len(best) + 2) + "|")
            ratios.append(min(list(best.values())[1:]) / best["Glasswood"])
            cells = " | ".join(f"{value:.3g}" for value in best.values())
            print(
                f"| {depth}, {classes}, {missing:.0%} | {cells} | {ratios[-1]:.2f}x |", flush=True
            )
        mean = math.prod(ratios) ** (1 / len(ratios))
        print(f"\nMicroseconds per row. Geometric mean {mean:.2f}x, lowest {min(ratios):.2f}x")


if __name__ == "__main__":
    main(sys.argv[1:] or TASKS)
