"""Every task through every interface, beside the peers, on shapes that the other benchmarks lack.

Usage: survey.py [fit | settings | predict | other_models | shap | ebm | start | rust ...]
"""

import math
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import glasswood as gw
import hessboost
import lightgbm
import numpy as np
import polars as pl
import scipy.sparse
import xgboost
from glasswood import xgb
from hessboost.sklearn import HessboostClassifier
from interpret import glassbox

SECONDS_PER_CASE = 2
PARAMS = {"objective": "binary:logistic", "max_depth": 7, "eta": 0.1, "nthread": 2}
LIGHTGBM = {"objective": "binary", "max_depth": 7, "num_leaves": 128, "min_data_in_leaf": 1}
LIGHTGBM |= {"min_sum_hessian_in_leaf": 1, "lambda_l2": 1, "num_threads": 2, "verbosity": -1}
FRAMES = ("Polars", "pandas")


@cache
def numbers(rows, features):
    """Measurements, amounts, counts and flags in turn, some missing; and a label."""
    rng = np.random.default_rng(features)
    kinds = [
        rng.standard_normal,
        rng.standard_exponential,
        partial(rng.poisson, 3),
        partial(rng.binomial, 1, 0.2),
    ]
    X, margin = np.empty((rows, features), np.float32), np.zeros(rows, np.float32)
    for at in range(features):
        X[:, at] = column = kinds[at % 4](rows)
        margin += np.sin(column * (1 + at % 3) + at) * (1 + X[:, at // 2] / 3) / math.sqrt(features)
    X[rng.random(rows) < 0.1, 1::5] = np.nan
    X.flags.writeable = False  # hessboost borrows only a read-only array
    return X, (3 * (margin - margin.mean()) > rng.logistic(size=rows)).astype(np.float32)


@cache
def data(form, rows, features):
    """In frames, two of the counts are categories. Sparse matrices store 2% of their cells."""
    if form == "sparse":
        rng = np.random.default_rng(0)
        X = scipy.sparse.random_array(
            (rows, features), density=0.02, format="csr", dtype=np.float32, rng=rng
        )
        return scipy.sparse.csr_matrix(X), (
            X @ rng.normal(size=features) > rng.logistic(size=rows) / 3
        ).astype(np.float32)
    X, y = numbers(rows, features)
    if form not in FRAMES:
        return X, y
    levels = pl.Enum([str(count) for count in range(30)])
    frame = pl.DataFrame(X).with_columns(pl.nth(2, 10).cast(int).cast(str).cast(levels))
    return frame if form == "Polars" else frame.to_pandas().apply(_unordered), y


def _unordered(column):
    return column.cat.as_unordered() if column.dtype == "category" else column


def trainers(form, X, y, rounds, ours=None, theirs=None, is_evaluated=False):
    """`ours` are other parameters by XGBoost's names, and `theirs` by LightGBM's."""
    if form == "estimators":
        common = {"n_estimators": rounds, "max_depth": 7, "learning_rate": 0.1, "n_jobs": 2}
        return {
            "Glasswood": lambda: xgb.XGBClassifier(**common).fit(X, y),
            "XGBoost": lambda: xgboost.XGBClassifier(**common).fit(X, y),
            "LightGBM": lambda: lightgbm.LGBMClassifier(**LIGHTGBM | common).fit(X, y),
            "hessboost": lambda: HessboostClassifier(**common).fit(X, y),
        }
    valid = (X[::3].copy(), y[::3].copy()) if is_evaluated else None

    def like_xgboost(library, **options):
        training = getattr(library, "QuantileDMatrix", library.DMatrix)(
            X, y, **options, **bins(library)
        )
        evals = [(library.DMatrix(*valid), "valid")] if valid else []
        return library.train(
            PARAMS | (ours or {}), training, rounds, evals=evals, verbose_eval=False
        )

    def bins(library):
        return (
            {"max_bin": ours["max_bin"]} if library is xgboost and "max_bin" in (ours or {}) else {}
        )

    def by_lightgbm():
        training = lightgbm.Dataset(X, y)
        evals = [training.create_valid(*valid)] if valid else None
        return lightgbm.train(LIGHTGBM | (theirs or {}), training, rounds, evals)

    fits = {
        "Glasswood": partial(like_xgboost, xgb),
        "XGBoost": partial(like_xgboost, xgboost, enable_categorical=True),
        "hessboost": partial(
            like_xgboost, hessboost, **({"copy": False} if form == "NumPy" else {})
        ),
    }
    return fits | ({} if form == "Polars" else {"LightGBM": by_lightgbm})


def fit():
    for form, rows, features, rounds in [
        *((form, 1000, 12, 100) for form in ("NumPy", *FRAMES, "estimators")),
        ("sparse", 1000, 900, 100),
        *((form, 40_000, 45, 50) for form in ("NumPy", *FRAMES, "estimators")),
        ("sparse", 40_000, 900, 30),
        *((form, 600_000, 17, 20) for form in FRAMES),
        ("NumPy", 10_000_000, 9, 5),
    ]:
        yield (
            "fit",
            form,
            f"{rows:,} x {features}",
            trainers(form, *data(form, rows, features), rounds),
        )


def settings():
    by_gain = {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 63}
    sampled = {"subsample": 0.7, "colsample_bytree": 0.7}
    cases = {
        "63 leaves": (by_gain, {"max_depth": 0, "num_leaves": 63}),
        "1,023 bins": ({"max_bin": 1023}, {"max_bin": 1023}),
        "sampling": (sampled, sampled | {"subsample_freq": 1}),
        "AUC each round": ({"eval_metric": "auc"}, {"metric": "auc"}, True),
    }
    for rows, features, rounds in [(4000, 23, 60), (150_000, 23, 20)]:
        for name, case in cases.items():
            yield (
                f"fit, {name}",
                "NumPy",
                f"{rows:,} x {features}",
                trainers("NumPy", *numbers(rows, features), rounds, *case),
            )


@cache
def fitted(form):
    """Each library's own 200 trees, and the rows to score."""
    X, y = data(form, 300_000, 900 if form == "sparse" else 19)
    return {name: fit() for name, fit in trainers(form, X[:15_000], y[:15_000], 200).items()}, X


def scorers(form, X, models=None):
    models = models or fitted(form)[0]
    if form == "estimators":
        return {name: partial(model.predict_proba, X) for name, model in models.items()}
    calls = {
        name: partial(getattr(model, "inplace_predict", model.predict), X)
        for name, model in models.items()
    }
    calls["Glasswood"] = partial(models["Glasswood"].predict, X)
    if form == "NumPy" and len(X) == 1:
        calls["hessboost"] = partial(models["hessboost"].predict_row, X[0])
    elif form == "NumPy":
        from daal4py.mb import convert_model

        calls["oneDAL"] = partial(convert_model(models["XGBoost"]).predict_proba, X)
    return calls


def predict():
    for form in ("NumPy", *FRAMES, "sparse", "estimators"):
        for rows in (1, 30, 1000, 100_000):
            yield "predict", form, f"{rows:,}", scorers(form, fitted(form)[1][:rows])
    calls = scorers("NumPy", np.resize(fitted("NumPy")[1], (10_000_000, 19)))
    yield (
        "predict",
        "NumPy",
        "10,000,000",
        {name: calls[name] for name in ("Glasswood", "hessboost", "oneDAL")},
    )


def other_models():
    by_gain = {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 31}
    for name, features, rounds, params in [
        ("10 trees of depth 4", 40, 10, {"max_depth": 4}),
        ("40 trees on 600 features", 600, 40, {"max_depth": 5}),
        ("40 trees of depth 14", 14, 40, {"max_depth": 14}),
        ("300 trees of 31 leaves", 25, 300, by_gain),
    ]:
        X, y = numbers(30_000, features)
        fits = trainers("NumPy", X, y, rounds, params)
        own = {library: fit() for library, fit in fits.items() if library != "LightGBM"}
        for rows in (1, 30_000):
            yield f"predict, {name}", "NumPy", f"{rows:,}", scorers("NumPy", X[:rows], own)


def explainers(form, X):
    models = fitted(form)[0]
    return {
        "Glasswood": partial(models["Glasswood"].predict, X, pred_contribs=True),
        "XGBoost": lambda: models["XGBoost"].predict(
            xgboost.DMatrix(X, enable_categorical=True), pred_contribs=True
        ),
        "hessboost": partial(models["hessboost"].predict, X, pred_contribs=True),
    }


def shap():
    for form, rows in [
        *(("NumPy", rows) for rows in (1, 8, 30, 2000)),
        *((form, rows) for form in (*FRAMES, "sparse") for rows in (1, 500)),
    ]:
        yield "SHAP", form, f"{rows:,}", explainers(form, fitted(form)[1][:rows])


def ebm():
    libraries, models = {"Glasswood": gw, "InterpretML": glassbox}, {}

    def fit(name):
        models[name] = (
            libraries[name].ExplainableBoostingClassifier(n_jobs=2).fit(*data("pandas", 1000, 12))
        )

    yield "EBM, fit", "pandas", "1,000 x 12", {name: partial(fit, name) for name in libraries}
    for rows in (1, 1000, 300_000):
        X = data("pandas", 300_000, 12)[0][:rows]
        yield (
            "EBM, predict",
            "pandas",
            f"{rows:,}",
            {name: partial(models[name].predict_proba, X) for name in libraries},
        )
    with tempfile.TemporaryDirectory() as folder:
        models["Glasswood"].save(path := Path(folder) / "ebm.json")
        (pickled := path.with_suffix(".pickle")).write_bytes(pickle.dumps(models["InterpretML"]))
        loads = {
            "Glasswood": f"import glasswood; glasswood.load({str(path)!r})",
            "InterpretML": f"import pickle; pickle.load(open({str(pickled)!r}, 'rb'))",
        }
        yield "EBM, load", "file", "", {name: partial(exec, code) for name, code in loads.items()}
        yield "EBM, load", "a new process", "", in_new_processes(loads)


def in_new_processes(programs):
    run = partial(subprocess.run, check=True)
    return {name: partial(run, [sys.executable, "-c", code]) for name, code in programs.items()}


def start():
    """A model counts as loaded once it has scored a row. Each is in its maker's default format."""
    models, X = fitted("NumPy")
    with tempfile.TemporaryDirectory() as folder:
        paths = {
            name: Path(folder) / f"{name}.{'ubj' if name == 'XGBoost' else 'model'}"
            for name in models
        }
        for name, model in models.items():
            getattr(model, "save" if name == "Glasswood" else "save_model")(paths[name])
        loads = {
            "Glasswood": lambda: gw.load(paths["Glasswood"]).predict(X[:1]),
            "XGBoost": lambda: xgboost.Booster(model_file=paths["XGBoost"]).inplace_predict(X[:1]),
            "LightGBM": lambda: lightgbm.Booster(model_file=paths["LightGBM"]).predict(X[:1]),
            "hessboost": lambda: hessboost.Booster(model_file=paths["hessboost"]).predict(X[:1]),
        }
        yield "load", "file", "200 trees", loads
    imports = {name: f"import {name.lower()}" for name in models}
    yield "import", "a new process", "", in_new_processes(imports)


def rust():
    """The crate's own calls, timed within its program, against the peers' through NumPy."""
    command = ["cargo", "bench", "--quiet", "--workspace", "--bench", "survey", "--"]
    subprocess.run([*command[:-1], "--no-run"], check=True)

    def ours(task, X, y, count):
        with tempfile.NamedTemporaryFile() as file:
            np.c_[X, y].tofile(file.name)
            arguments = [task, file.name, str(X.shape[1]), str(count)]
            return {"Glasswood": float(subprocess.check_output([*command, *arguments]))}

    for rows, features, rounds in [(1000, 12, 100), (40_000, 45, 50)]:
        X, y = numbers(rows, features)
        yield (
            "fit",
            "Rust",
            f"{rows:,} x {features}",
            trainers("NumPy", X, y, rounds) | ours("fit", X, y, rounds),
        )
    X, y = numbers(300_000, 19)
    for task, calls, rows in [
        ("predict", scorers, 1),
        ("predict", scorers, 100_000),
        ("SHAP", explainers, 2000),
    ]:
        yield task, "Rust", f"{rows:,}", calls("NumPy", X[:rows]) | ours(task, X, y, rows)


def race(calls):
    """Each one's best time. They take turns; a number is a time that is known already."""
    best = {name: math.inf if callable(call) else call for name, call in calls.items()}
    deadline = time.perf_counter() + SECONDS_PER_CASE
    for turn in range(5):
        for name, call in calls.items():
            # One that is far behind gets no more turns.
            if callable(call) and (turn == 0 or best[name] < 3 * sorted(best.values())[1]):
                time.sleep(0.02)  # The previous library's threads may still be spinning.
                end = time.perf_counter() + 0.02
                while (started := time.perf_counter()) < end:
                    call()
                    best[name] = min(best[name], time.perf_counter() - started)
        if time.perf_counter() > deadline and (turn > 0 or max(best.values()) > 5):
            break
    return best


def shown(seconds):
    unit, size = next(
        (unit, size)
        for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)]
        if seconds >= 0.9995 * size
    )
    return f"{seconds / size:.3g} {unit}"


def main(parts):
    warnings.simplefilter("ignore")
    print(
        "| Task | Input | Size | Glasswood | Fastest peer | Times as fast |\n" + "| --- " * 6 + "|"
    )
    for part in parts:
        for *case, calls in PARTS[part]():
            best = race(calls)
            ours, peer = best.pop("Glasswood"), min(best, key=best.get)
            print(
                "|",
                " | ".join(
                    [
                        *case,
                        shown(ours),
                        f"{peer}, {shown(best[peer])}",
                        f"{best[peer] / ours:.1f}x",
                    ]
                ),
                "|",
                flush=True,
            )


PARTS = {
    part.__name__: part for part in (fit, settings, predict, other_models, shap, ebm, start, rust)
}

if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)
