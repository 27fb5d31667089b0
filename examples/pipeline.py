"""From Parquet to Parquet: claim frequencies with an exposure offset, and the reasons for each.

The motor policies are simulated.
"""

import datetime as dt
import tempfile
from pathlib import Path

import glasswood as gw
import numpy as np
import polars as pl


def simulate(path, rows, seed):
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
    pl.DataFrame(columns).write_parquet(path)


def with_features(policies):
    def years(span):
        return span / dt.timedelta(days=365.25)

    return policies.with_columns(
        age=years(pl.col("start") - pl.col("born")).floor(),
        log_exposure=years(pl.col("end") - pl.col("start")).log(),
    )


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    simulate(folder / "history.parquet", 200_000, seed=0)
    simulate(folder / "book.parquet", 500_000, seed=1)

    history = with_features(pl.scan_parquet(folder / "history.parquet"))
    model = gw.BoostedTreesRegressor(
        objective="count:poisson",
        monotone_constraints={"bonus_malus": 1},
        max_depth=3,
        n_estimators=60,
    )
    model.fit(
        history.select("age", "start", "bonus_malus", "region", "log_exposure", "claims"),
        "claims",
        base_margin="log_exposure",
    )

    with_features(pl.scan_parquet(folder / "book.parquet")).select(
        "policy",
        "claims",
        expected=model.expr(),
        per_year=model.expr(base_margin=0),
        reasons=model.expr("reasons", k=2),
    ).sink_parquet(folder / "scored.parquet")

    scored = pl.read_parquet(folder / "scored.parquet")

print(f"Expected {scored['expected'].sum():.0f} claims; there were {scored['claims'].sum()}.")
print("The riskiest policies, and why:")
riskiest = scored.top_k(3, by="per_year").select("policy", "per_year", "reasons")
print(riskiest.explode("reasons").unnest("reasons"))
