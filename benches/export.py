"""The time and the size of each export, and how its engine's scores differ from `predict`."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import glasswood as gw
import numpy as np
import polars as pl
import xgboost
from workloads import available, real

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import engines

CASES = {
    name: partial(real, name, 50_000)
    for name in ("california_housing", "adult", "flights", "amazon_access", "lending_club")
}
SCORED_ROWS = 2_000


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def as_xgboost(model):
    with tempfile.TemporaryDirectory() as folder:
        model.to_xgboost(path := Path(folder) / "model.ubj")
        return path.read_bytes()


def sizes():
    print("| Trees | DuckDB | PostgreSQL | SQLite | ONNX | XGBoost |\n" + "| --- " * 6 + "|")
    for _, work in available({"adult": CASES["adult"]}):
        params = {"objective": "binary:logistic", "eta": 0.01, "min_child_weight": 0}
        whole = gw.train(params, gw.Dataset(work.X, work.y), 10_000)
        whole[:1].to_onnx()
        for trees in (100, 1_000, 10_000):
            model = whole[:trees]
            calls = [partial(model.to_sql, name) for name in ("duckdb", "postgresql", "sqlite")]
            calls += [lambda: model.to_onnx().SerializeToString(), partial(as_xgboost, model)]  # noqa: B023
            cells = [
                f"{seconds:.2f} s, {len(made) / 1e6:.1f} MB" for made, seconds in map(timed, calls)
            ]
            print(f"| {trees:,} | {' | '.join(cells)} |", flush=True)


def run_xgboost(model, X):
    """It takes float32 numbers, and no category that training lacked."""
    known = model._forest.kind
    X = X.with_columns(
        own.cast(pl.Float32)
        if own.dtype.is_numeric()
        else own.cast(pl.String).cast(pl.Enum(known(at)), strict=False)
        for at, own in enumerate(X)
    )
    booster = xgboost.Booster(model_file=bytearray(as_xgboost(model)))
    return booster.predict(xgboost.DMatrix(X.to_pandas(), enable_categorical=True)), X


def difference(model, run):
    """`run` gives the scores, and the rows as its engine got them."""
    try:
        (scores, rows), seconds = timed(run)
    except gw.ExportError as error:
        return str(error)
    own = model.predict_proba(rows)[:, 1] if hasattr(model, "classes_") else model.predict(rows)
    return f"{np.abs(scores - own).max() / np.abs(own).max():.0e}, {seconds:.1f} s"


def cells(model, X, run_postgres):
    runs = [
        lambda: (engines.run_duckdb(model.to_sql(), X), X),
        lambda: (run_postgres(model.to_sql("postgresql"), X), X),
        lambda: (engines.run_sqlite(model.to_sql("sqlite"), X), X),
        lambda: (engines.run_onnx(model.to_onnx(), X), X),
    ]
    last = difference(model, partial(run_xgboost, model, X)) if hasattr(model, "booster_") else ""
    return [*(difference(model, run) for run in runs), last]


def differences(run_postgres):
    print("| Data | Model | DuckDB | PostgreSQL | SQLite | ONNX | XGBoost |\n" + "| --- " * 7 + "|")
    for name, work in available(CASES):
        kind, X = "Classifier" if work.classes else "Regressor", work.X_test[:SCORED_ROWS]
        for family, prefix in {"trees": "BoostedTrees", "EBM": "ExplainableBoosting"}.items():
            model = getattr(gw, prefix + kind)().fit(work.X, work.y)
            print(
                f"| {name} | {family} | {' | '.join(cells(model, X, run_postgres))} |", flush=True
            )


if __name__ == "__main__":
    sizes()
    with engines.postgres() as run:
        differences(run)
