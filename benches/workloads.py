"""The data sets and settings that the benchmarks fit."""

import os
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

DATA = Path(os.environ.get("GLASSWOOD_DATA", Path(__file__).parents[2] / "shared" / "data"))
TEST_ROWS = 20_000
REAL_CLASSES = {
    "california_housing": 0,
    "adult": 2,
    "flights": 2,
    "letter": 26,
    "amazon_access": 2,
    "lending_club": 0,
    "fremtpl2": 0,
    "bemtpl97": 0,
}


@dataclass
class Workload:
    """A training and a test part. `classes` is 0 for regression."""

    X: np.ndarray | pl.DataFrame
    y: np.ndarray
    X_test: np.ndarray | pl.DataFrame
    y_test: np.ndarray
    classes: int
    depth: int
    rounds: int

    def loss(self, prediction):
        """RMSE or log loss on the test part."""
        prediction = np.asarray(prediction, dtype=np.float64)
        if self.classes == 0:
            return float(np.sqrt(np.mean((prediction - self.y_test) ** 2)))
        if prediction.ndim == 1:
            prediction = np.column_stack([1 - prediction, prediction])
        chosen = prediction[np.arange(len(prediction)), self.y_test.astype(int)]
        return float(-np.mean(np.log(np.maximum(chosen, 1e-15))))


def synthetic(rows, features, depth, rounds, missing=0.0):
    """Standard normal float32 features; a noisy label with curves and interactions."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows + TEST_ROWS, features), dtype=np.float32)
    used = min(features, 24)
    margin = X[:, :used] @ (rng.standard_normal(used) / np.sqrt(used)).astype(np.float32)
    margin += np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.abs(X[:, 3]) - 0.8
    y = (rng.random(len(X)) < 1 / (1 + np.exp(-1.5 * margin))).astype(np.float32)
    if missing:
        X[rng.random(X.shape, dtype=np.float32) < missing] = np.nan
    X.flags.writeable = False  # hessboost borrows only a read-only array
    return Workload(X[:rows], y[:rows], X[rows:], y[rows:], 2, depth, rounds)


def real(name, rows=None, seed=0):
    frame = pl.read_parquet(DATA / f"{name}.parquet").drop("exposure", strict=False)
    return split(frame, REAL_CLASSES[name], rows, seed)


def derived(name, target, classes, rows=None, drop=(), keep=True, seed=0):
    """Another task on a data set: `target` from the other columns, on the rows in `keep`."""
    frame = pl.read_parquet(DATA / f"{name}.parquet").drop("exposure", strict=False).filter(keep)
    frame = frame.select(pl.exclude("target", target, *drop), target=pl.col(target))
    return split(frame, classes, rows, seed)


def with_enums(frame):
    return frame.with_columns(
        column.cast(pl.Enum(column.drop_nulls().unique().sort()))
        for column in frame
        if column.dtype == pl.String
    )


def split(frame, classes, rows, seed):
    """Three quarters of a shuffled data set train. Strings become Enum columns."""
    frame = with_enums(frame)
    frame = frame[np.random.default_rng(seed).permutation(len(frame))]
    y = frame["target"].to_physical().to_numpy().astype(np.float32)
    X = frame.drop("target")
    cut = len(X) * 3 // 4
    end = rows or cut
    return Workload(X[:end], y[:end], X[cut:], y[cut:], classes, 6, 100)


def available(workloads):
    """Loads each workload in turn, passing over real data that is not on this machine."""
    for name, load in workloads.items():
        try:
            work = load()
        except FileNotFoundError:
            print(
                f"skipping {name}: set GLASSWOOD_DATA to the folder that holds it", file=sys.stderr
            )
        else:
            yield name, work


HEADLINE = {
    "20k x 8": partial(synthetic, 20_000, 8, 4, 300),
    "1M x 28": partial(synthetic, 1_000_000, 28, 6, 100),
    "100k x 500": partial(synthetic, 100_000, 500, 6, 50),
    "300k x 50": partial(synthetic, 300_000, 50, 10, 50),
    "california_housing": partial(real, "california_housing"),
    "adult": partial(real, "adult"),
    "flights": partial(real, "flights"),
    "letter": partial(real, "letter"),
    "2k x 20": partial(synthetic, 2_000, 20, 6, 100),
}

OTHER = {
    "amazon_access": partial(real, "amazon_access"),
    "lending_club": partial(real, "lending_club"),
    "fremtpl2": partial(real, "fremtpl2"),
    "bemtpl97": partial(real, "bemtpl97"),
    "adult, 2k rows": partial(real, "adult", rows=2_000),
    "500 x 30": partial(synthetic, 500, 30, 6, 100),
    "200k x 13, missing": partial(synthetic, 200_000, 13, 8, 100, missing=0.2),
    "5k x 2000": partial(synthetic, 5_000, 2_000, 6, 20),
    "3M x 5": partial(synthetic, 3_000_000, 5, 3, 50),
}

IDENTIFIERS = ("emp_title", "tailnum", "postcode")
GLASS_BOX = {
    "california_housing": partial(real, "california_housing"),
    "california_housing, 1,500 rows": partial(real, "california_housing", rows=1_500),
    "lending_club, 2,000 rows": partial(derived, "lending_club", "target", 0, 2_000, IDENTIFIERS),
    "adult": partial(real, "adult"),
    "adult, 2,000 rows": partial(real, "adult", rows=2_000),
    "flchain, death": partial(derived, "flchain", "event", 2),
    "flights, 8,000 rows": partial(derived, "flights", "target", 2, 8_000, IDENTIFIERS),
    "bemtpl97, coverage, 6,000 rows": partial(derived, "bemtpl97", "coverage", 3, 6_000),
    "letter, A to E": partial(derived, "letter", "target", 5, keep=pl.col("target") <= "E"),
}
