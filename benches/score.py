"""Prediction and SHAP on the same XGBoost model, beside the peers.

Usage: score.py [batch | row | shap | shap-100k | shap-row | interactions | interventional ...]
"""

import contextlib
import io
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
# A peer whose time is in proportion to the rows gets only enough of them to take this long.
ENOUGH = 0.1
CASES = list(itertools.product([4, 6, 10], [2, 5], [0.0, 0.2]))


@dataclass
class Case:
    depth: int
    outputs: int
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
        models = gw.load(path), model, hessboost.Booster(model_file=path)
        return Case(depth, TREES // rounds, work.X, *models)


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


@dataclass
class Woodelf:
    """Its time is not in proportion to the rows, so it gets them all but fewer trees."""

    case: Case
    background: np.ndarray | None = None

    def __post_init__(self):
        step = {4: 5, 6: 20, 10: 60}[self.case.depth]
        self.model = self.case.xgboost[::step]
        self.scale = step * self.case.outputs  # One call explains one class.

    def __call__(self, X):
        from woodelf import WoodelfExplainer

        frame = partial(pd.DataFrame, columns=[f"f{at}" for at in range(FEATURES)])
        background = None if self.background is None else frame(self.background)
        with contextlib.redirect_stderr(io.StringIO()):
            WoodelfExplainer(self.model, background).shap_values(frame(X), verbose=False)


def contributions(case, option="pred_contribs"):
    return {
        "Glasswood": partial(case.ours.predict, **{option: True}),
        "XGBoost": partial(by_xgboost, case, **{option: True}),
        "hessboost": partial(case.hessboost.predict, **{option: True}),
    }


def shap_row(case):
    def one_by_one(explain):
        return lambda X: [explain(one) for one in X[:, np.newaxis]]

    return 20, {name: one_by_one(explain) for name, explain in contributions(case).items()}


def interventional(case):
    from shap import TreeExplainer

    background = case.X[-BACKGROUND_ROWS:]
    explainer = TreeExplainer(case.xgboost, background, feature_perturbation="interventional")
    return 1000, {
        "Glasswood": partial(case.ours.explain, background=background),
        "shap": partial(explainer.shap_values, check_additivity=False),
        "woodelf": Woodelf(case, background),
    }


TASKS = {
    "batch": batch,
    "row": row,
    "shap": lambda case: (1000, contributions(case) | {"woodelf": Woodelf(case)}),
    "shap-100k": lambda case: (100_000, contributions(case) | {"woodelf": Woodelf(case)}),
    "shap-row": shap_row,
    "interactions": lambda case: (1000, contributions(case, "pred_interactions")),
    "interventional": interventional,
}


def seconds(call, X):
    start = time.perf_counter()
    call(X)
    return (time.perf_counter() - start) * getattr(call, "scale", 1)


def race(case, rows, calls):
    """Each contender's best microseconds per row. They take turns."""
    inputs = dict.fromkeys(calls, case.X[:rows])
    for name, call in calls.items():
        if not isinstance(call, Woodelf):
            call(case.X[:1])
            count = 8
            while name != "Glasswood" and count < rows and seconds(call, case.X[:count]) < ENOUGH:
                count *= 4
            inputs[name] = case.X[: rows if name == "Glasswood" else min(rows, count)]
    best, deadline = dict.fromkeys(calls, math.inf), time.perf_counter() + 1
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
