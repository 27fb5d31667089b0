"""Writes tiny models of every format into a folder for each under fuzz/corpus."""

from pathlib import Path

import glasswood as gw
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from interpret import glassbox

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "a": rng.integers(0, 4, 200).astype(float),
        "b": np.where(rng.random(200) < 0.2, np.nan, rng.integers(0, 3, 200)),
        "c": pd.Categorical(rng.choice(["x", "y", "z"], 200)),
        "d": pd.Categorical(rng.choice([3, 7], 200)),
    }
)
CODES = X.assign(c=X.c.cat.codes, d=X.d.cat.codes).to_numpy()
VALUE = X.a * X.b.fillna(1) + 4 * (X.c == "y") + 2 * (X.d == 7)
TARGETS = {"value": VALUE, "binary": 1 * (VALUE > 3), "classes": np.digitize(VALUE, [2, 5])}


def path(folder: str, name: str) -> str:
    parent = Path(__file__).parent / "corpus" / folder
    parent.mkdir(parents=True, exist_ok=True)
    return str(parent / name)


for task, y in TARGETS.items():
    kind = "Regressor" if task == "value" else "Classifier"
    small = {"n_estimators": 1 if task == "classes" else 2, "max_depth": 2, "n_jobs": 1}

    for name, rows, params in [
        ("frame", X, {}),
        ("codes", CODES, {"feature_types": ["q", "q", "c", "c"]}),
        ("dart", X, {"booster": "dart", "rate_drop": 0.5}),
        ("forest", X, {"num_parallel_tree": 2, "n_estimators": 1, "early_stopping_rounds": 1}),
    ]:
        model = getattr(xgboost, f"XGB{kind}")(**small | params, enable_categorical=True)
        model.fit(rows, y, eval_set=[(rows, y)], verbose=False)
        model.save_model(path("xgboost", f"{task}-{name}.json"))
        model.save_model(path("ubjson", f"{task}-{name}.ubj"))
    gw.load(path("xgboost", f"{task}-codes.json")).save_model(path("forest", f"{task}-imported"))

    for name, rows, params in [
        ("frame", X, {}),
        ("codes", CODES, {"zero_as_missing": True}),
        ("forest", X, {"boosting_type": "rf", "subsample": 0.8, "subsample_freq": 1}),
    ]:
        model = getattr(lightgbm, f"LGBM{kind}")(**small | params, verbose=-1)
        text = model.fit(rows, y, categorical_feature=[2, 3]).booster_.model_to_string()
        # The many other parameters are never read, and would draw most mutations.
        lines = [line for line in text.splitlines() if line[:1] != "[" or "categorical_f" in line]
        Path(path("lightgbm", f"{task}-{name}")).write_text("\n".join(lines))

    for name, params in [("plain", {}), ("forest", {"num_parallel_tree": 2})]:
        model = getattr(gw, f"BoostedTrees{kind}")(**small | params)
        model.fit(X, y).save(path("forest", f"{task}-{name}"))

    small = {"outer_bags": 2, "max_rounds": 5, "max_interaction_bins": 4, "n_jobs": 1}
    small["interactions"] = [(0, 2)]
    small["feature_types"] = ["continuous", "continuous", "nominal", ["3", "7"]]
    rows = X.astype({"d": str})
    getattr(gw, f"ExplainableBoosting{kind}")(**small).fit(rows, y).save(path("ebm", task))
    model = getattr(glassbox, f"ExplainableBoosting{kind}")(**small).fit(rows, y)
    for detail in ["minimal", "all"]:
        file = Path(path("interpret", f"{task}-{detail}.json"))
        model.to_json(file, detail=detail, indent=None)
        gw.load(file).save(path("ebm", f"{task}-{detail}"))
