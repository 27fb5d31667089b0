"""Fits on Dask workers and from Parquet files, beside XGBoost's. Linux only.

Usage: scale.py [dask | stream]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from fit import take_turns
from memory import megabytes

FEATURES = 28
BLOCK = 250_000
PARAMS = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.1}


def block(seed):
    """Rows with their label as the last column."""
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((BLOCK, FEATURES + 1), np.float32)
    signal = np.sin(2 * rows[:, :8]).sum(1) + rows[:, 8] * rows[:, 9] + rows[:, 10:20].sum(1) / 3
    rows[:, -1] = signal + rows[:, -1] > 0
    return rows


TEST = block(10**6)


def loss(chances):
    return -np.log(np.where(TEST[:, -1] > 0, chances, 1 - chances)).mean()


def on_workers(rows=5_000_000, rounds=100):
    import dask.array as da
    import distributed
    import glasswood as gw
    import xgboost
    import xgboost.dask

    whole = np.concatenate([block(seed) for seed in range(rows // BLOCK)])
    X, y = np.ascontiguousarray(whole[:, :-1]), whole[:, -1].copy()
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": 0}
    with distributed.Client(**options, host="127.0.0.1", dashboard_address=None) as client:
        addresses = list(client.nthreads())

        def spread(values):
            pieces = np.split(values, rows // BLOCK)
            held = [
                client.scatter(own, workers=[addresses[at % 2]]) for at, own in enumerate(pieces)
            ]
            return da.concatenate(
                [da.from_delayed(own, pieces[0].shape, values.dtype) for own in held]
            )

        shared = spread(X), spread(y)

        def local():
            model = gw.train(PARAMS | {"nthread": 2}, gw.Dataset(X, y), rounds)
            return lambda: model.predict(TEST[:, :-1])

        def ours():
            model = gw.dask.train(client, PARAMS, *shared, rounds)
            return lambda: model.predict(TEST[:, :-1])

        def theirs():
            data = xgboost.dask.DaskQuantileDMatrix(client, *shared)
            model = xgboost.dask.train(client, PARAMS, data, rounds)["booster"]
            return lambda: model.inplace_predict(TEST[:, :-1])

        fits = {"Glasswood, two threads": local, "glasswood.dask": ours, "xgboost.dask": theirs}
        seconds, losses = take_turns(fits, loss)
    print("| Fit | Time | Test loss | Over glasswood.dask |\n| --- | --- | --- | --- |")
    for name, own in seconds.items():
        ratio = own / seconds["glasswood.dask"]
        print(f"| {name} | {own:.1f} s | {losses[name]:.5f} | {ratio:.2f}x |")


def stream_ours(files, rounds):
    import glasswood as gw

    return gw.train(PARAMS, gw.Dataset(pl.scan_parquet(files), "label"), rounds).predict


def stream_theirs(files, rounds):
    import xgboost

    class Files(xgboost.DataIter):
        def reset(self):
            self.left = list(files)

        def next(self, input_data):
            if not self.left:
                return False
            frame = pl.read_parquet(self.left.pop(0))
            input_data(
                data=frame.drop("label").to_numpy(order="c"), label=frame["label"].to_numpy()
            )
            return True

    return xgboost.train(PARAMS, xgboost.QuantileDMatrix(Files()), rounds).inplace_predict


STREAMS = {"Glasswood": stream_ours, "XGBoost": stream_theirs}


def stream_one(folder, name, rows, rounds=20):
    files = [Path(folder) / f"{at}.parquet" for at in range(int(rows) // BLOCK)]
    start = time.perf_counter()
    predict = STREAMS[name](files, rounds)
    seconds, peak = time.perf_counter() - start, megabytes("VmHWM")
    own = loss(predict(TEST[:, :-1]))
    print(f"| {int(rows):,} | {name} | {seconds:.1f} s | {peak:,.0f} MB | {own:.5f} |")


def streams(sizes=(3_000_000, 10_000_000, 30_000_000)):
    print(
        "| Rows | Library | Time | Peak of the process | Test loss |\n" + "| --- " * 5 + "|",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as folder:
        names = [*(f"x{at}" for at in range(FEATURES)), "label"]
        for at in range(max(sizes) // BLOCK):
            pl.DataFrame(block(at), names).write_parquet(Path(folder) / f"{at}.parquet")
        for rows in sizes:
            for name in STREAMS:
                subprocess.run(
                    [sys.executable, __file__, "--one", folder, name, str(rows)], check=True
                )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        stream_one(*sys.argv[2:])
    else:
        for part in sys.argv[1:] or ["dask", "stream"]:
            {"dask": on_workers, "stream": streams}[part]()
