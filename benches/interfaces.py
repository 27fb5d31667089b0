"""The same fit with other arrays, interfaces and settings, relative to `train` on float32."""

import math
import time
from functools import partial

import glasswood as gw
import numpy as np
from glasswood import xgb
from workloads import synthetic

PARAMS = {"objective": "binary:logistic", "learning_rate": 0.1, "n_estimators": 100, "n_jobs": 2}


def train(X, y, **params):
    return gw.train(PARAMS | params, gw.Dataset(X, y))


def numeric_cases(work):
    X, y = work.X, work.y
    valid = gw.Dataset(work.X_test, work.y_test)
    return {
        "NumPy float32": partial(train, X, y),
        "NumPy float64": partial(train, X.astype(np.float64), y),
        "NumPy, Fortran order": partial(train, np.asfortranarray(X), y),
        "estimator": partial(xgb.XGBClassifier(**PARAMS).fit, X, y),
        "with weights": lambda: gw.train(PARAMS, gw.Dataset(X, y, weight=1 + y)),
        "with an evaluation set": lambda: gw.train(
            PARAMS, gw.Dataset(X, y), evals=[(valid, "valid")], verbose_eval=False
        ),
        "sampling 0.8 of rows and columns": partial(
            train, X, y, subsample=0.8, colsample_bytree=0.8
        ),
        "lossguide, 64 leaves": partial(
            train, X, y, grow_policy="lossguide", max_leaves=64, max_depth=0
        ),
        "1,024 bins": partial(train, X, y, max_bin=1024),
    }


def report(title, cases):
    seconds = dict.fromkeys(cases, math.inf)
    for _ in range(5):
        for name, fit in cases.items():
            start = time.perf_counter()
            fit()
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    first = next(iter(seconds.values()))
    print(f"\n| {title} | Seconds | Relative |\n| --- | --- | --- |")
    for name, taken in seconds.items():
        print(f"| {name} | {taken:.3g} | {taken / first:.2f} |", flush=True)


if __name__ == "__main__":
    for rows in (3_000, 300_000):
        report(f"{rows:,} x 21", numeric_cases(synthetic(rows, 21, 6, 100)))
