"""Simulated motor policies for the examples."""

import numpy as np
import polars as pl


def simulate(rows, seed):
    rng = np.random.default_rng(seed)
    age, bonus_malus = rng.uniform(18, 85, rows), rng.integers(50, 151, rows)
    region = rng.choice(["city", "suburb", "town", "country"], rows)
    start = np.datetime64("2024-01-01") + rng.integers(0, 366, rows)
    days = rng.integers(30, 366, rows)
    rate = 0.08 * (bonus_malus / 80) ** 1.5 * (1 + 2 * np.exp(-(age - 18) / 5))
    rate *= np.where(region == "city", 1.6, 1)
    columns = {
        "policy": np.arange(rows),
        "born": start - (age * 365.25).astype(int),
        "start": start,
        "end": start + days,
        "bonus_malus": bonus_malus,
        "region": region,
        "claims": rng.poisson(rate * days / 365),
    }
    return pl.DataFrame(columns)
