import os
import tempfile
from pathlib import Path

import glasswood as gw
import numpy as np
import polars as pl
import pytest

# The peers' threads would spin while other tests need the CPUs.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def matrix(rng):
    """Features that float32 holds exactly, some missing, and a numeric label."""
    X = rng.integers(0, 40, (600, 5)).astype(np.float64)
    y = np.sin(X[:, 0] / 6) + X[:, 1] * X[:, 2] / 800 + rng.normal(0, 0.3, len(X))
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y


@pytest.fixture
def loans(rng):
    """A frame with strings and nulls. Its label is the column "defaulted"."""
    rows = 1500
    income = rng.lognormal(10, 0.5, rows)
    region = rng.choice(["north", "south", "east", "west", "centre"], rows)
    risk = (10 - np.log(income)) * 3 + np.isin(region, ["south", "west"]) * 2 - 1
    frame = pl.DataFrame(
        {
            "income": income,
            "region": region,
            "age": rng.integers(18, 80, rows),
            "defaulted": np.where(risk + rng.logistic(size=rows) > 0, "yes", "no"),
        }
    )
    return frame.with_columns(
        pl.when(pl.Series(rng.random(rows) > 0.1)).then(name).alias(name)
        for name in ("income", "region")
    )


@pytest.fixture
def homes(rng):
    """A frame with nulls, and a numeric label that has curves, categories and an interaction."""
    rows = 1200
    area, age = rng.uniform(30, 200, rows).round(), rng.uniform(0, 80, rows)
    town = rng.choice(["Avon", "Bath", "Cork", "Derry"], rows)
    price = np.sqrt(area) + np.sin(age / 12) + (town == "Bath") * (1 + area / 100)
    frame = pl.DataFrame({"area": area, "age": age, "town": town})
    frame = frame.with_columns(
        pl.when(pl.Series(rng.random(rows) > 0.08)).then(name).alias(name)
        for name in ("age", "town")
    )
    return frame, price + rng.normal(0, 0.3, rows)


class Family:
    """The estimators of trees or of EBMs, set to fit small data quickly."""

    def __init__(self, name):
        self.is_trees = name == "trees"
        self.prefix = "BoostedTrees" if self.is_trees else "ExplainableBoosting"
        self.quick = {"n_estimators": 10}
        self.exact = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "max_depth": 0}
        self.exact |= {"min_child_weight": 0}
        if not self.is_trees:
            self.quick = {"outer_bags": 2, "max_rounds": 60, "interactions": 2}
            self.quick |= {"smoothing_rounds": 5, "interaction_smoothing_rounds": 5}
            self.exact = {"outer_bags": 1, "validation_size": 0, "interactions": 0}
            self.exact |= {"learning_rate": 0.5, "max_rounds": 300, "smoothing_rounds": 0}
            self.exact |= {"min_samples_leaf": 0, "min_cat_samples": 0, "cat_smooth": 0}

    def regressor(self, **params):
        return getattr(gw, f"{self.prefix}Regressor")(**self.quick | params)

    def classifier(self, **params):
        return getattr(gw, f"{self.prefix}Classifier")(**self.quick | params)

    def saved(self, model):
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder) / "model.json")
            return path.read_bytes()

    def interpolator(self, **params):
        """A regressor that reproduces its training labels."""
        return self.regressor(**self.exact | params)


@pytest.fixture(params=["trees", "ebm"], scope="session")
def family(request):
    return Family(request.param)
