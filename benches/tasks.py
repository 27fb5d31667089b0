"""Insurance, ranking, survival, text and the other tree methods, beside the peers that have them.

Usage: tasks.py [speed | methods | scores] [NAME ...]
"""

import math
import sys
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import polars as pl
import scipy.sparse
from contenders import BINS, LEARNING_RATE, as_codes
from fit import THREADS, take_turns
from sklearn import metrics
from sklearn.datasets import load_svmlight_file
from workloads import DATA, HEADLINE, available, with_enums

SPLITS = 20


@dataclass
class Part:
    """Rows with what a DMatrix takes besides: label, base_margin, qid or the label's bounds."""

    X: object
    info: dict

    def __getitem__(self, rows):
        return Part(self.X[rows], {name: values[rows] for name, values in self.info.items()})


@dataclass
class Task:
    """`loss` takes the test part's info and the predictions; lower is better."""

    train: Part
    test: Part
    params: dict
    loss: object
    lightgbm: dict | None = None
    bonsai: str | None = None
    rounds: int = 100
    peers: list = field(default_factory=lambda: list(PEERS))


def parts(X, seed, **info):
    """Three quarters of the rows, or of the queries, train."""
    units = info.get("qid", np.arange(X.shape[0]))
    drawn = np.random.default_rng(seed).permutation(units.max() + 1)
    is_training = drawn[units] < len(drawn) * 3 // 4
    return [Part(X, info)[np.flatnonzero(side)] for side in (is_training, ~is_training)]


def read(name, *others):
    frame = with_enums(pl.read_parquet(DATA / f"{name}.parquet"))
    columns = ("target", *others)
    return frame.drop(columns), *(frame[name].to_numpy().astype(np.float64) for name in columns)


def insurance(name, objective, power, seed=0):
    X, y, exposure = read(name, "exposure")
    # A base margin replaces the intercept, so it carries the mean rate too.
    offset = np.log(exposure * y.sum() / exposure.sum())

    def loss(info, mean):
        return metrics.mean_tweedie_deviance(info["label"], mean, power=power)

    train, test = parts(X, seed, label=y, base_margin=offset)
    short = objective.split(":")[1]
    bonsai = "poisson" if power == 1 else None
    return Task(train, test, {"objective": objective}, loss, {"objective": short}, bonsai)


def ranking(seed=0):
    X, y, qid = read("rank", "qid")

    def loss(info, scores):
        queries = [info["qid"] == query for query in np.unique(info["qid"])]
        gains = 2 ** info["label"] - 1
        each = [metrics.ndcg_score([gains[q]], [scores[q]], k=10) for q in queries if q.sum() > 1]
        return 1 / np.mean(each)

    train, test = parts(
        X.to_numpy(order="c").astype(np.float32), seed, label=y, qid=qid.astype(int)
    )
    lambdarank = {"objective": "lambdarank", "lambdarank_truncation_level": 32}
    return Task(train, test, {"objective": "rank:ndcg"}, loss, lambdarank)


def concordance(time, event, risk):
    """Harrell's C: of the pairs whose order is known, the share that the risks get right."""
    is_known = (time[event, None] < time).astype(float)
    is_right = np.sign(risk[event, None] - risk) / 2 + 0.5
    return (is_known * is_right).sum() / is_known.sum()


def survival(objective, seed=0):
    X, days, event = read("flchain", "event")
    days = np.maximum(days, 0.5)
    if objective == "survival:cox":
        info = {"label": np.where(event, days, -days)}
    else:
        info = {"label_lower_bound": days, "label_upper_bound": np.where(event, days, np.inf)}

    def loss(info, prediction):
        if "label" in info:
            return 1 / concordance(abs(info["label"]), info["label"] > 0, prediction)
        lower, upper = info.values()
        return 1 / concordance(lower, np.isfinite(upper), -prediction)

    return Task(*parts(X, seed, **info), {"objective": objective}, loss)


def binary(X, y, seed):
    def loss(info, chances):
        return metrics.log_loss(info["label"], chances.astype(np.float64))

    train, test = parts(X, seed, label=y)
    return Task(train, test, {"objective": "binary:logistic"}, loss, {"objective": "binary"})


def sms_spam(seed=0):
    return binary(*load_svmlight_file(DATA / "sms_spam.libsvm", dtype=np.float32), seed)


def large_sparse(seed=0, is_binary=False, rows=200_000, columns=100_000, stored=50):
    """Uniform values, or ones, in uniformly drawn columns, a tenth of which bear on the label."""
    rng = np.random.default_rng(0)
    rows = rows * 4 // 3
    indices = np.sort(rng.integers(columns - stored, size=(rows, stored), dtype=np.int32))
    indices += np.arange(stored, dtype=np.int32)
    values = np.maximum(rng.random(rows * stored, dtype=np.float32), is_binary)
    starts = np.arange(0, rows * stored + 1, stored, dtype=np.int32)
    X = scipy.sparse.csr_matrix((values, indices.ravel(), starts), shape=(rows, columns))
    margin = X @ (rng.standard_normal(columns) * 3 * (rng.random(columns) < 0.1))
    y = rng.random(rows) < 1 / (1 + np.exp(-margin))
    # LightGBM takes over ten minutes here.
    limits = {"rounds": 20 if is_binary else 5, "peers": ["XGBoost", "hessboost"]}
    return replace(binary(X, y.astype(np.float32), seed), **limits)


def by_method(method, name, rounds, seed=0):
    """XGBoost's exact method takes no categories, so both sides get their codes as numbers."""
    work = HEADLINE[name]()
    X, X_test = work.X, work.X_test
    if method == "exact":
        X, X_test = as_codes(X)[0], as_codes(X_test)[0]
    objective = "binary:logistic" if work.classes else "reg:squarederror"
    params = {"objective": objective, "tree_method": method, "max_depth": work.depth}
    train, test = Part(X, {"label": work.y}), Part(X_test, {"label": work.y_test})
    return Task(train, test, params, lambda _, p: work.loss(p), rounds=rounds, peers=["XGBoost"])


def xgboost_like(module, task):
    library = import_module(module)
    params = {"max_depth": 6, "eta": LEARNING_RATE, "max_bin": BINS, "nthread": THREADS}
    options = {"nthread": THREADS} if module == "xgboost" else {}
    is_quantile = module == "xgboost" and "tree_method" not in task.params
    matrix = library.QuantileDMatrix if is_quantile else library.DMatrix

    def fit():
        data = matrix(task.train.X, **task.train.info, **options)
        model = library.train(params | task.params, data, task.rounds)
        return lambda: model.predict(library.DMatrix(task.test.X, **task.test.info))

    return fit


def lightgbm(task, **extra):
    if task.lightgbm is None:
        return None
    library, info = import_module("lightgbm"), task.train.info
    (X, categorical), (X_test, _) = as_codes(task.train.X), as_codes(task.test.X)
    params = {
        "max_depth": 6,
        "num_leaves": 64,
        "learning_rate": LEARNING_RATE,
        "max_bin": BINS - 1,
        "min_data_in_leaf": 1,
        "min_sum_hessian_in_leaf": 1,
        "lambda_l2": 1,
        "num_threads": THREADS,
        "verbosity": -1,
    }
    group = np.unique(info["qid"], return_counts=True)[1] if "qid" in info else None
    options = {"group": group, "init_score": info.get("base_margin")}

    def fit():
        data = library.Dataset(X, info["label"], categorical_feature=categorical, **options)
        model = library.train(params | task.lightgbm | extra, data, task.rounds)
        return lambda: model.predict(X_test) * np.exp(task.test.info.get("base_margin", 0))

    return fit


def bonsai(task):
    """It has no offsets, so it fits rates weighted by the exposure, and no categorical splits."""
    if task.bonsai is None:
        return None
    library, info = import_module("bonsai"), task.train.info
    (X, _), (X_test, _) = as_codes(task.train.X), as_codes(task.test.X)
    expected = np.exp(info["base_margin"]).astype(np.float32)
    ratios = info["label"].astype(np.float32) / expected
    params = {
        "dispatch.objective_name": task.bonsai,
        "dispatch.grower_name": "depthwise",
        "booster.n_iters": task.rounds,
        "booster.learning_rate": LEARNING_RATE,
        "tree.max_depth": 6,
        "tree.min_data_in_leaf": 1,
        "parallel.n_threads": THREADS,
    }

    def fit():
        data = library.Dataset(X, ratios, expected, max_bin=BINS - 1, n_threads=THREADS)
        model = library.train(params, data)
        return lambda: model.predict(X_test) * np.exp(task.test.info["base_margin"])

    return fit


PEERS = {
    "XGBoost": partial(xgboost_like, "xgboost"),
    "LightGBM": lightgbm,
    "LightGBM, quantised": partial(lightgbm, use_quantized_grad=True),
    "hessboost": partial(xgboost_like, "hessboost"),
} | ({"bonsai": bonsai} if find_spec("bonsai") else {})
CONTENDERS = {"Glasswood": partial(xgboost_like, "glasswood.xgb"), **PEERS}

REAL = {
    "fremtpl2, Poisson": partial(insurance, "fremtpl2", "count:poisson", 1),
    "bemtpl97, Tweedie": partial(insurance, "bemtpl97", "reg:tweedie", 1.5),
    "rank": ranking,
    "flchain, Cox": partial(survival, "survival:cox"),
    "flchain, AFT": partial(survival, "survival:aft"),
    "sms_spam": sms_spam,
}
SPEED = REAL | {
    "200k x 100k, values": large_sparse,
    "200k x 100k, ones": partial(large_sparse, is_binary=True),
}
METHODS = {
    f"{method}, {name}": partial(by_method, method, name, rounds)
    for method in ("approx", "exact")
    for name, rounds in [
        ("2k x 20", 100),
        ("20k x 8", 100),
        ("california_housing", 100),
        ("adult", 100),
        ("flights", 20),
        ("1M x 28", 5),
    ]
}


def speed(tasks):
    print("| Task |", " | ".join(CONTENDERS), "| Against the fastest peer |")
    print("| --- " * (len(CONTENDERS) + 2) + "|")
    ratios = []
    for name, task in available(tasks):
        fits = {each: CONTENDERS[each](task) for each in ["Glasswood", *task.peers]}
        fits = {each: fit for each, fit in fits.items() if fit}
        seconds, losses = take_turns(fits, partial(task.loss, task.test.info))
        ratios.append(min(seconds[each] for each in fits if each in PEERS) / seconds["Glasswood"])
        cells = [f"{seconds[c]:.3g} s ({losses[c]:.4g})" if c in fits else "" for c in CONTENDERS]
        print(f"| {name} |", " | ".join(cells), f"| **{ratios[-1]:.2f}x** |", flush=True)
    mean = math.prod(ratios) ** (1 / len(ratios))
    print(f"\nGeometric mean {mean:.2f}x, lowest {min(ratios):.2f}x")


def scores(tasks):
    print("| Task | Splits | Glasswood | XGBoost | Ratio |\n" + "| --- " * 5 + "|")
    for name, first in available(tasks):
        splits = SPLITS if first.train.X.shape[0] < 100_000 else 3
        losses = [
            [task.loss(task.test.info, CONTENDERS[c](task)()()) for c in ("Glasswood", "XGBoost")]
            for task in (tasks[name](seed=seed) for seed in range(splits))
        ]
        ours, theirs = np.mean(losses, axis=0)
        print(
            f"| {name} | {splits} | {ours:.5g} | {theirs:.5g} | {ours / theirs:.4f} |", flush=True
        )


def main(mode="speed", *names):
    run, tasks = {"speed": (speed, SPEED), "methods": (speed, METHODS), "scores": (scores, REAL)}[
        mode
    ]
    return run({name: tasks[name] for name in tasks if not names or name.startswith(names)})


if __name__ == "__main__":
    main(*sys.argv[1:])
