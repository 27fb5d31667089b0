"""How soon Ctrl-C ends long calls, and whether many calls leak memory. Linux only."""

import contextlib
import gc
import os
import subprocess
import sys
import tempfile
import time

import glasswood as gw
import numpy as np
import polars as pl
import scipy.sparse
from frames import FAMILIES
from glasswood import xgb
from memory import megabytes

DELAYS = [0.02, 0.1, 0.3, 0.8]


def long_calls(folder):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((10**7, 8), np.float32), rng.random(10**7) < 0.5
    names = pl.select(id=pl.int_range(5 * 10**6).cast(pl.String))
    labels = pl.Series(["no", "yes"]).gather(y.astype(np.uint8))
    sparse = scipy.sparse.random_array((10**6, 10**5), density=2e-4, format="csr", rng=rng)
    deep = gw.train({"max_depth": 16}, gw.Dataset(X[: 10**6], X[10**6 : 2 * 10**6, 0]), 60)
    deep.save(f"{folder}/model.json")
    glass = FAMILIES["EBM"](max_rounds=5, max_interaction_bins=256).fit(X[:9999], y[:9999])
    trees = FAMILIES["trees"]
    return {
        "fit, 10 million rows": lambda: trees().fit(X, y),
        "fit, labels that are strings": lambda: trees().fit(X, labels),
        "fit, exact": lambda: trees(tree_method="exact").fit(X, y),
        "fit, 5 million categories": lambda: trees().fit(names, y[: len(names)]),
        "fit, sparse": lambda: trees().fit(sparse, y[: 10**6]),
        "fit, ranking": lambda: xgb.XGBRanker().fit(X, y, qid=np.arange(len(X)) // 50),
        "fit, EBM": lambda: FAMILIES["EBM"]().fit(X, y),
        "cv": lambda: gw.cv({}, gw.Dataset(X, y)),
        "predict": lambda: deep.predict(X),
        "explain": lambda: deep.explain(X[: 10**6], background=X[:1000]),
        "expr": lambda: (
            pl.DataFrame(X).lazy().select(deep.expr(columns=pl.DataFrame(X[:1]).columns)).collect()
        ),
        "save": lambda: deep.save(f"{folder}/other.json"),
        "load": lambda: gw.load(f"{folder}/model.json"),
        "dump": deep.trees_to_polars,
        "merge": lambda: gw.merge_ebms([glass] * 6),
    }


def wait_after_ctrl_c(call, delay):
    """None if the call ends first. Another process sends the signal, which needs no GIL."""
    sender = subprocess.Popen(["sh", "-c", f"sleep {delay}; kill -INT {os.getpid()}"])
    start = time.perf_counter()
    has_ended = False
    # Polars raises its own interrupt, and Python's follows it.
    with contextlib.suppress(KeyboardInterrupt):
        try:
            call()
            has_ended = time.perf_counter() < start + delay
            time.sleep(delay + 1)
        except KeyboardInterrupt:
            time.sleep(0.001)
    waited = time.perf_counter() - start - delay
    sender.wait()
    time.sleep(1)
    return None if has_ended else waited


def interrupts():
    print("\n| Call | Longest wait after Ctrl-C |\n| --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for name, call in long_calls(folder).items():
            waits = [wait_after_ctrl_c(call, delay) or 0 for delay in DELAYS]
            print(f"| {name} | {max(waits):.2f} s |", flush=True)


def leaks():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(rng.random((200, 3))).with_columns(
        name=pl.format("a {}", pl.nth(0).round(1))
    )
    y = rng.random(200) < rows[:, 1].to_numpy()
    forms = [rows, rows[:1], rows.lazy(), rows.to_pandas(), rows.to_arrow()]
    print("\n| Calls | Growth of resident memory | Of Python's objects |\n| --- | --- | --- |")
    for family, make in FAMILIES.items():
        model = make().fit(rows, y)
        score = model.expr("probability")
        for name, count, call in [
            ("fits", 1000, lambda at, model=model: model.fit(forms[at % 2 * 3], y)),
            ("predictions", 100_000, lambda at, model=model: model.predict(forms[at % 5])),
            ("queries", 100_000, lambda at, score=score: rows.select(score)),
        ]:
            readings = []
            for calls in (count // 10, count):
                for at in range(calls):
                    call(at)
                gc.collect()
                readings.append((megabytes("VmRSS"), sys.getallocatedblocks()))
            grown, objects = np.subtract(readings[1], readings[0])
            print(f"| {family}, {count:,} {name} | {grown:.1f} MB | {objects:.0f} |", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["leaks", "interrupts"]:
        {"leaks": leaks, "interrupts": interrupts}[part]()
