"""Draws each plot on simulated motor policies, and photographs it with Chromium into a folder."""

import shutil
import sys
import tempfile
from pathlib import Path

import glasswood as gw
import polars as pl
from playwright.sync_api import sync_playwright
from policies import simulate

policies = simulate(300_000, seed=0).select(
    "start",
    "bonus_malus",
    "region",
    age=(pl.col("start") - pl.col("born")).dt.total_days() // 365,
    days=(pl.col("end") - pl.col("start")).dt.total_days(),
    claimed=pl.col("claims") > 0,
)
train, test = policies[:240_000], policies[240_000:]
trees = gw.BoostedTreesClassifier(
    n_estimators=500, learning_rate=0.2, max_depth=3, gamma=2, early_stopping_rounds=30
).fit(train, "claimed", eval_set=[(train, "claimed"), (test, "claimed")])
glass = gw.ExplainableBoostingClassifier(interactions=[("age", "bonus_malus")])
glass.fit(train, "claimed")
why = trees.explain(test[:5000], interactions=True)

figures = {
    "learning_curves": gw.plot.learning_curves(trees),
    "fit_by_round": gw.plot.fit_by_round(trees, test, "claimed", "bonus_malus", max_rows=5000),
    "split_gain": gw.plot.split_gain(trees, train, "claimed", "age"),
    "tree": gw.plot.tree(trees),
    "importance": gw.plot.importance(why),
    "waterfall": gw.plot.waterfall(why[3]),
    "beeswarm": gw.plot.beeswarm(why),
    "dependence": gw.plot.dependence(why, "bonus_malus", color="region"),
    "interactions": gw.plot.interactions(why),
    "partial_dependence": gw.plot.partial_dependence(trees, test[:2000], "days"),
    "effects": gw.plot.effects({"trees": why, "EBM": glass.explain(test[:5000])}, "age"),
    "calibration": gw.plot.calibration(trees, test, "claimed"),
    "shape": gw.plot.shape(glass, "age"),
    "categories": gw.plot.shape(glass, "region"),
    "pair": gw.plot.shape(glass, "bonus_malus & age"),
}

folder = Path(sys.argv[1])
with sync_playwright() as driver, tempfile.TemporaryDirectory() as scratch:
    page, file = (
        driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(),
        Path(scratch) / "page.html",
    )
    for name, figure in figures.items():
        figure.update_layout(width=760).write_html(
            file, config={"staticPlot": True}, auto_play=False
        )
        page.goto(file.as_uri())
        page.locator(".svg-container").screenshot(path=folder / f"{name}.png")
    page.goto(gw.report([trees, glass], test, "claimed", file).as_uri())
    page.screenshot(path=folder / "report.png", full_page=True)
