import numpy as np
import polars as pl
import pytest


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
