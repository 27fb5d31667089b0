"""Glasswood as a guest in someone's process: threads, forks, signals, terminals and memory."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX processes")
linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process interfaces")

PRELUDE = """
import os, sys, numpy as np, glasswood as gw
X = np.random.default_rng(0).normal(size=(20_000, 6))
data = gw.Dataset(X, X[:, 0] * X[:, 1])
def peak(reset=False):
    if reset:
        with open("/proc/self/clear_refs", "w") as marks:
            marks.write("5")
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def run(script, stderr=subprocess.PIPE, **environment):
    result = subprocess.run(
        [sys.executable, "-c", PRELUDE + script],
        stdout=subprocess.PIPE,
        stderr=stderr,
        env=os.environ | environment,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result


def test_numpy_users_import_nothing_else():
    script = "gw.train({}, data).predict(X); print(*sys.modules)"
    assert not {"polars", "pandas", "sklearn", "tqdm"} & set(run(script).stdout.split())


def test_pandas_needs_no_pyarrow():
    script = """
sys.modules["pyarrow"] = None
import pandas as pd
frame = pd.DataFrame({"a": ["x", None], "b": pd.Categorical(["y", None]), "c": pd.array([1, None])})
print(gw.train({"eta": 1, "lambda": 0}, gw.Dataset(frame, [1, 3])).predict(frame))
"""
    assert run(script).stdout == "[1. 3.]\n"


def test_many_python_threads_share_a_model_and_its_data(family, rng):
    X = pl.DataFrame(rng.normal(size=(20_000, 4))).with_columns(
        name=pl.format("{}", pl.nth(1).round())
    )
    y = X[:, 0].to_numpy()

    def fit():
        return family.regressor().fit(X[:2000], y[:2000])

    model = fit()
    jobs = [
        lambda: model.predict(X),
        lambda: fit().predict(X),
        lambda: X.select(model.expr())[:, 0],
    ]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda job: job(), jobs * 10))
    assert all(np.array_equal(result, model.predict(X)) for result in results)


@posix
def test_a_forked_child_fits_and_predicts():
    script = """
def scores():
    models = gw.BoostedTreesRegressor(), gw.ExplainableBoostingRegressor(max_rounds=9)
    return [model.set_params(n_jobs=2).fit(X, X[:, 0]).predict(X) for model in models]
expected = scores()
if os.fork() == 0:
    os._exit(0 if np.array_equal(scores(), expected) else 1)
print(os.wait()[1])
"""
    assert run(script).stdout == "0\n"


@posix
@pytest.mark.parametrize(
    "fit",
    [
        "gw.train({}, data, 10**12)",
        "EBM(smoothing_rounds=10**12, max_rounds=10**12).fit(X, X[:, 0])",
        "gw.train({}, data, 20).partial_dependence(X, [0, 1], points=1000)",
    ],
)
def test_ctrl_c_ends_an_endless_call_and_the_library_stays_usable(fit):
    # The timer is a Python thread, so it can only fire if the fit has released the GIL.
    script = f"""
import signal, threading
from glasswood import ExplainableBoostingRegressor as EBM
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {fit}
except KeyboardInterrupt:
    print(gw.train({{}}, data).num_boosted_rounds())
"""
    assert run(script).stdout == "10\n"


@posix
def test_ctrl_c_does_not_wait_for_work_that_cannot_stop(tmp_path):
    # Nothing ever writes to the pipe.
    os.mkfifo(tmp_path / "pipe")
    script = f"""
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    gw.load({str(tmp_path / "pipe")!r})
except KeyboardInterrupt:
    print("stopped")
"""
    assert run(script).stdout == "stopped\n"


SLOW_FIT = """
import time
from glasswood import ExplainableBoostingRegressor as EBM
gw._progress.DELAY_SECONDS = 0.1
class Slow(gw.callbacks.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        time.sleep(0.05)
{fit}
print("done", file=sys.stderr)
"""
TREES = "gw.train({{'verbosity': {}}}, data, 10, callbacks=[Slow()])"
EBM = "EBM(verbosity={}, max_rounds=30, callbacks=[Slow()]).fit(X, X[:, 0])"


@posix
@pytest.mark.parametrize(("verbosity", "is_shown"), [(1, True), (0, False)])
@pytest.mark.parametrize("fit", [TREES, EBM], ids=["trees", "ebm"])
def test_a_long_fit_shows_a_bar_in_a_terminal(fit, verbosity, is_shown):
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    run(SLOW_FIT.format(fit=fit.format(verbosity)), stderr=terminal)
    assert (b"Boosting" in os.read(screen, 65536)) == is_shown
    os.close(screen)
    os.close(terminal)


def test_a_long_fit_is_silent_in_a_pipe():
    assert run(SLOW_FIT.format(fit=TREES.format(1))).stderr == "done\n"


@linux
def test_threads_follow_the_cpus_that_the_process_may_use():
    script = (
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); gw.train({'verbosity': 2}, data)"
    )
    assert "; 1 threads" in run(script).stderr


def test_a_narrower_instruction_set_gives_the_same_file():
    script = "print(gw.train({'subsample': 0.9}, data)._forest.to_json())"
    assert run(script, GLASSWOOD_SIMD="sse2").stdout == run(script).stdout


@linux
@pytest.mark.parametrize(
    "form", ["X", "np.asfortranarray(X)", "pl.DataFrame(X)", "pd.DataFrame(X)"]
)
def test_features_are_not_copied(form):
    script = f"""
import pandas as pd, polars as pl
X = np.random.default_rng(0).normal(size=(300_000, 60))
features = {form}
before = peak(reset=True)
gw.train({{"nthread": 2}}, gw.Dataset(features, X[:, 0]), 1).predict(features)
print((peak() - before) / X.nbytes)
"""
    assert float(run(script).stdout) < 0.6


@linux
@pytest.mark.parametrize(
    "call",
    [
        "predict(rows)",
        "predict(rows, pred_contribs=True)",
        "explain(rows).values",
        "explain(rows, background=X[:9]).values",
    ],
)
def test_scoring_needs_little_memory_beyond_its_output(call):
    # An Explanation also returns the rows, as its `data`.
    data_bytes = "rows.nbytes" if call.startswith("explain") else "0"
    script = f"""
booster = gw.train({{"max_depth": 3, "nthread": 2}}, data, 3)
rows = np.tile(X, (200, 1))
before = peak(reset=True)
output = booster.{call}
print(peak() - before - len(rows) * output.strides[0] - {data_bytes})
"""
    assert int(run(script).stdout) < 8 * 2**20


@linux
def test_a_deep_exact_tree_takes_memory_in_proportion_to_its_rows():
    script = """
X = np.random.default_rng(0).normal(size=(150_000, 2))
before = peak(reset=True)
params = {"tree_method": "exact", "max_depth": 0, "lambda": 0}
gw.train(params, gw.Dataset(X, np.sin(1e4 * X[:, 0]) + X[:, 1]), 1)
print(peak() - before)
"""
    assert int(run(script).stdout) < 150_000 * 2000


@linux
def test_strings_are_scored_in_place():
    script = """
import polars as pl
names = pl.select((pl.int_range(10**6) % 50).cast(pl.String).alias(str(at)) for at in range(8))
booster = gw.train({"nthread": 2}, gw.Dataset(names[:999], X[:999, 0]))
before = peak(reset=True)
output = booster.predict(names)
print(peak() - before - output.nbytes)
"""
    assert int(run(script).stdout) < 4 * 2**20


@linux
def test_fits_and_predictions_leak_nothing(family):
    script = f"""
import gc, polars as pl
rows = pl.DataFrame(X[:60, :2]).with_columns(name=pl.format("name {{}}", pl.nth(1).round()))
y, forms = X[:60, 0], [rows, rows[:1], rows.to_pandas(), rows.to_arrow(), rows.rows()]
model = gw.{family.prefix}Regressor(**{family.quick}).fit(rows, y)
def work(fits, predictions):
    for _ in range(fits):
        model.fit(rows, y, eval_set=[(rows[:9], y[:9])])
        rows.select(model.expr("reasons"))
    for at in range(predictions):
        model.predict(forms[at % len(forms)])
    gc.collect()
    return peak(reset=True), sys.getallocatedblocks()
print(*np.subtract(*[work(100, 1000), work(300, 10_000)][::-1]))
"""
    grown_bytes, objects = map(int, run(script).stdout.split())
    assert grown_bytes < 2**21 and objects < 250
