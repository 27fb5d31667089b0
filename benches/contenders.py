"""Each library at the same settings.

A contender takes a workload and a thread count and returns `fit`, which is what gets timed: from
raw input to a model. `fit` returns a function that scores the test part. Converting a frame to
the form that a peer needs is not timed.
"""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import polars as pl

LEARNING_RATE = 0.1
BINS = 256


def objective(work, regression, binary, multiclass):
    return {0: regression, 2: binary}.get(work.classes, multiclass)


def xgboost_like(module, work, threads, **data_options):
    library = import_module(module)
    params = {
        "objective": objective(work, "reg:squarederror", "binary:logistic", "multi:softprob"),
        "max_depth": work.depth,
        "eta": LEARNING_RATE,
        "max_bin": BINS,
        "nthread": threads,
    }
    if work.classes > 2:
        params["num_class"] = work.classes
    if module == "xgboost":
        data_options["nthread"] = threads
    matrix = getattr(library, "QuantileDMatrix", library.DMatrix)

    def fit():
        model = library.train(params, matrix(work.X, work.y, **data_options), work.rounds)
        return lambda: model.predict(library.DMatrix(work.X_test))

    return fit


def hessboost(work, threads):
    return xgboost_like("hessboost", work, threads, copy=not isinstance(work.X, np.ndarray))


def as_codes(X):
    """A float32 matrix with categories as their codes, and the positions of those columns."""
    if not isinstance(X, pl.DataFrame):
        return X, []
    categorical = [at for at, dtype in enumerate(X.dtypes) if dtype == pl.Enum]
    return X.select(pl.all().to_physical().cast(pl.Float32)).to_numpy(order="c"), categorical


def lightgbm(work, threads, **extra):
    library = import_module("lightgbm")
    (X, categorical), (X_test, _) = as_codes(work.X), as_codes(work.X_test)
    params = {
        "objective": objective(work, "regression", "binary", "multiclass"),
        "num_class": work.classes if work.classes > 2 else 1,
        "max_depth": work.depth,
        "num_leaves": 2**work.depth,
        "learning_rate": LEARNING_RATE,
        "max_bin": BINS - 1,
        "min_data_in_leaf": 1,
        "min_sum_hessian_in_leaf": 1,
        "lambda_l2": 1,
        "num_threads": threads,
        "verbosity": -1,
        **extra,
    }

    def fit():
        data = library.Dataset(X, work.y, categorical_feature=categorical)
        model = library.train(params, data, work.rounds)
        return lambda: model.predict(X_test)

    return fit


def bonsai(work, threads):
    """It has no categorical splits, so it gets the codes as numbers, which is less work."""
    library = import_module("bonsai")
    (X, _), (X_test, _) = as_codes(work.X), as_codes(work.X_test)
    params = {
        "dispatch.objective_name": objective(work, "mse", "logloss", "softmax"),
        "dispatch.grower_name": "depthwise",
        "booster.n_iters": work.rounds,
        "booster.learning_rate": LEARNING_RATE,
        "tree.max_depth": work.depth,
        "tree.min_data_in_leaf": 1,
        "parallel.n_threads": threads,
    }
    if work.classes > 2:
        params["objective.n_classes"] = work.classes

    def fit():
        data = library.Dataset(X, work.y, max_bin=BINS - 1, n_threads=threads)
        model = library.train(params, data)
        return lambda: (model.predict_proba if work.classes else model.predict)(X_test)

    return fit


PEERS = {
    "XGBoost": partial(xgboost_like, "xgboost"),
    "LightGBM": lightgbm,
    "LightGBM, quantised": partial(lightgbm, use_quantized_grad=True),
    "hessboost": hessboost,
} | ({"bonsai": bonsai} if find_spec("bonsai") else {})
CONTENDERS = {"Glasswood": partial(xgboost_like, "glasswood.xgb"), **PEERS}
