"""What frames cost over NumPy, and what streaming through `expr()` costs over a batch.

Usage: frames.py [inputs] [streaming]. Streaming needs Linux, and writes about 3 GB of Parquet.
"""

import math
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import glasswood as gw
import numpy as np
import polars as pl
from glasswood import xgb
from memory import megabytes, reset_peak
from workloads import available, real, synthetic

FAMILIES = {
    "trees": partial(xgb.XGBClassifier, n_estimators=100, learning_rate=0.1),
    "EBM": partial(gw.ExplainableBoostingClassifier, outer_bags=8, max_rounds=200),
}
FILE_ROWS = 1_000_000


def best_seconds(calls, budget=2.0):
    """The calls take turns, at least three times."""
    seconds, turns, end = dict.fromkeys(calls, math.inf), 0, time.perf_counter() + budget
    while turns < 3 or time.perf_counter() < end:
        turns += 1
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    return seconds


def numeric_forms(work):
    frame = pl.DataFrame(work.X)
    return {"NumPy": work.X, "Polars": frame, "pandas": frame.to_pandas()}


def categorical_forms(work):
    strings = work.X.with_columns(pl.col(pl.Enum).cast(pl.String))
    return {
        "Enum": work.X,
        "String": strings,
        "pandas category": work.X.to_pandas(),
        "pandas str": strings.to_pandas(),
    }


def compare(title, workloads, make_forms):
    for at, (name, work) in enumerate(available(workloads)):
        forms = make_forms(work)
        if not at:
            print(f"\n| {title} | Call | {' | '.join(forms)} |\n{'| --- ' * (len(forms) + 2)}|")
        for family, make in FAMILIES.items():
            models = {form: make() for form in forms}
            for call, labels in [("fit", [work.y]), ("predict_proba", [])]:
                calls = {f: partial(getattr(models[f], call), X, *labels) for f, X in forms.items()}
                first, *others = best_seconds(calls).values()
                ratios = " | ".join(f"{other / first:.2f}x" for other in others)
                print(
                    f"| {name} | {family}, {call} | {first * 1e3:,.2f} ms | {ratios} |", flush=True
                )


def inputs():
    shapes = [(3_000, 21), (30_000, 200), (500_000, 21)]
    numeric = {
        f"{rows:,} x {width}": partial(synthetic, rows, width, 6, 100) for rows, width in shapes
    }
    compare("Numbers", numeric, numeric_forms)
    compare(
        "Categories",
        {name: partial(real, name) for name in ("adult", "flights")},
        categorical_forms,
    )


def policies(seed):
    """Ten numbers, a date and two strings, one of them with 5,000 levels."""
    rng = np.random.default_rng(seed)
    return pl.DataFrame(rng.standard_normal((FILE_ROWS, 10), np.float32)).with_columns(
        start=pl.Series(rng.integers(19_000, 20_000, FILE_ROWS)).cast(pl.Date),
        region=pl.format("region {}", pl.Series(rng.integers(20, size=FILE_ROWS))),
        postcode=pl.Series(rng.integers(10_000, 15_000, FILE_ROWS)).cast(pl.String),
    )


def stream(folder, family, files, kind):
    """In a process of its own, so that its peak memory is too."""
    model, paths = gw.load(f"{folder}/{family}.json"), sorted(Path(folder).glob("*.parquet"))
    scan = pl.scan_parquet(paths[: int(files)])
    queries = {
        "read": scan.select(pl.all().is_null().sum() + pl.all().to_physical().max().is_null()),
        "score": scan.select(model.expr(kind).is_not_null().sum()),
    }
    reset_peak()
    before = megabytes("VmRSS")
    calls = {name: partial(query.collect, engine="streaming") for name, query in queries.items()}
    seconds, peak = best_seconds(calls, 0), megabytes("VmHWM") - before
    batch = pl.read_parquet(paths[0])
    score = model.predict_proba if kind == "probability" else lambda X: model.explain(X).top(3)
    in_batch = best_seconds({"batch": partial(score, batch)})["batch"] * int(files)
    streamed = seconds["score"] - seconds["read"]
    print(
        f"| {family}, {kind} | {int(files) * FILE_ROWS:,} | {in_batch:.2f} s | "
        f"{seconds['score']:.2f} s | {seconds['read']:.2f} s | {in_batch / streamed:.0%} | "
        f"{peak:.0f} MB |"
    )


def streaming():
    print(
        "\n| Model | Rows | In batches | Streamed | Reading alone | Of batch speed | Peak memory |"
    )
    print("| --- " * 7 + "|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for at in range(50):
            policies(at).write_parquet(f"{folder}/{at:02}.parquet")
        X = policies(50)[:100_000]
        risk = (
            X[:, 0] * X[:, 1]
            + X[:, 2].sin()
            + (X["region"] < "region 2")
            + X["start"].dt.month() / 9
        )
        y = risk.to_numpy() + np.random.default_rng(0).logistic(size=len(X)) > 1
        for family, make in FAMILIES.items():
            make().fit(X, y).save(f"{folder}/{family}.json")
            for files, kind in [(5, "probability"), (50, "probability"), (2, "reasons")]:
                arguments = [__file__, "--one", folder, family, str(files), kind]
                subprocess.run([sys.executable, *arguments], check=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        stream(*sys.argv[2:])
    else:
        for part in sys.argv[1:] or ["inputs", "streaming"]:
            {"inputs": inputs, "streaming": streaming}[part]()
