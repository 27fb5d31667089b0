"""Explainable Boosting Machines beside InterpretML's, each at its defaults on two threads.

Usage: ebm.py [fit [NAME ...] | large | threads | score]
"""

import math
import resource
import subprocess
import sys
import time
import timeit
import warnings
from functools import partial

import glasswood as gw
import numpy as np
from interpret import glassbox
from workloads import GLASS_BOX, available, real, synthetic

THREADS = 2
LARGE = {
    "flights": partial(real, "flights"),
    "amazon_access": partial(real, "amazon_access"),
    "lending_club": partial(real, "lending_club"),
    "letter": partial(real, "letter"),
    "50k x 20": partial(synthetic, 50_000, 20, 0, 0),
    "500k x 20": partial(synthetic, 500_000, 20, 0, 0),
}


def estimator(library, work, **params):
    params.setdefault("n_jobs", THREADS)
    kind = "Classifier" if work.classes else "Regressor"
    return getattr(library, f"ExplainableBoosting{kind}")(**params)


def as_pandas(frame):
    """InterpretML reads no Polars, and would take an Enum's categories as ordered."""
    frame = frame.to_pandas()
    return frame.assign(
        **{name: frame[name].cat.as_unordered() for name in frame.select_dtypes("category")}
    )


def scorer(model, work):
    return model.predict_proba if work.classes else model.predict


def timed_fit(library, work, convert=lambda frame: frame):
    X, model = convert(work.X), estimator(library, work)
    start = time.perf_counter()
    model.fit(X, work.y)
    return time.perf_counter() - start, work.loss(scorer(model, work)(convert(work.X_test)))


def geometric_mean(values):
    return math.prod(values) ** (1 / len(values))


def fit(*names):
    """Each fits once: InterpretML's times are too long to repeat, and to need it."""
    print("| Data | Rows x features | InterpretML | Glasswood | Times as fast | Ratio of losses |")
    print("| --- " * 6 + "|")
    speeds, losses = [], []
    for name, work in available({name: GLASS_BOX[name] for name in names or GLASS_BOX}):
        (theirs, their_loss), (ours, our_loss) = (
            timed_fit(library, work, as_pandas) for library in (glassbox, gw)
        )
        speeds.append(theirs / ours)
        losses.append(our_loss / their_loss)
        cells = [f"{len(work.X):,} x {work.X.width}", f"{theirs:.1f} s ({their_loss:.4g})"]
        cells += [f"{ours:.2f} s ({our_loss:.4g})", f"**{speeds[-1]:.0f}x**", f"{losses[-1]:.4f}"]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    print(f"\nGeometric mean {geometric_mean(speeds):.0f}x, lowest {min(speeds):.0f}x")
    print(f"Loss {geometric_mean(losses):.4f}, highest {max(losses):.4f}")


def large(*names):
    """Glasswood alone, each in a process of its own for the sake of its peak memory."""
    if not names:
        print(
            "| Data | Rows x features | Time | Test loss | Peak memory |\n" + "| --- " * 5 + "|",
            flush=True,
        )
        for name in LARGE:
            subprocess.run([sys.executable, __file__, "large", name], check=True)
    for name, work in available({name: LARGE[name] for name in names}):
        seconds, loss = timed_fit(gw, work)
        peak, (rows, features) = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, work.X.shape
        print(
            f"| {name} | {rows:,} x {features} | {seconds:.1f} s | {loss:.4f} | {peak >> 10} MB |"
        )


def fastest(calls, turns=15):
    """Each call's best time. They take turns, so that drift hits all."""
    counts = [max(1, int(0.02 / min(timeit.repeat(call, number=1, repeat=3)))) for call in calls]
    times = [
        [
            timeit.timeit(call, number=count) / count
            for call, count in zip(calls, counts, strict=True)
        ]
        for _ in range(turns)
    ]
    return np.min(times, axis=0)


def threads():
    """Eight bags are one group of lanes, so any gain comes from sharing its terms and rows."""
    for name, work in available({name: GLASS_BOX[name] for name in ("adult", "adult, 2,000 rows")}):
        models = [estimator(gw, work, outer_bags=8, n_jobs=jobs) for jobs in (1, THREADS)]
        one, several = fastest([partial(model.fit, work.X, work.y) for model in models], turns=3)
        print(f"{name}, 8 bags: {THREADS} threads are {one / several:.2f}x as fast as 1")


def score():
    """Short fits give the default terms and bins, which are all that the time depends on."""
    print(
        "| Data | Input | Rows | InterpretML | Glasswood | Times as fast |\n" + "| --- " * 6 + "|"
    )
    ratios = {"batch": [], "one row": []}
    for name, work in available(
        {name: GLASS_BOX[name] for name in ("adult", "california_housing", "letter, A to E")}
    ):
        X, test = as_pandas(work.X), as_pandas(work.X_test)
        theirs, ours = (
            scorer(estimator(library, work, outer_bags=1, max_rounds=2).fit(X, work.y), work)
            for library in (glassbox, gw)
        )
        inputs = {
            "pandas": (test, test),
            "NumPy": (test.to_numpy(),) * 2,
            "Polars": (test, work.X_test),
        }
        for form, (their_rows, our_rows) in inputs.items():
            for size, rows in (("batch", len(test)), ("one row", 1)):
                slow, quick = fastest(
                    [partial(theirs, their_rows[:rows]), partial(ours, our_rows[:rows])]
                )
                ratios[size].append(slow / quick)
                times = f"{slow * 1e6:,.0f} µs | {quick * 1e6:,.1f} µs"
                print(f"| {name} | {form} | {rows:,} | {times} | **{slow / quick:.1f}x** |")
    for size, values in ratios.items():
        print(f"\n{size}: geometric mean {geometric_mean(values):.1f}x, lowest {min(values):.1f}x")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tasks = {"fit": fit, "large": large, "threads": threads, "score": score}
    for task in sys.argv[1:2] or tasks:
        tasks[task](*sys.argv[2:])
