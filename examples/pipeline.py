"""From Parquet to Parquet: claim frequencies with an exposure offset, and the reasons for each.

The motor policies are simulated.
"""

import datetime as dt
import tempfile
from pathlib import Path

import glasswood as gw
import polars as pl
from policies import simulate


def with_features(policies):
    def years(span):
        return span / dt.timedelta(days=365.25)

    return policies.with_columns(
        age=years(pl.col("start") - pl.col("born")).floor(),
        log_exposure=years(pl.col("end") - pl.col("start")).log(),
    )


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    simulate(200_000, seed=0).write_parquet(folder / "history.parquet")
    simulate(500_000, seed=1).write_parquet(folder / "book.parquet")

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
