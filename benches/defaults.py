"""Untuned estimators beside CatBoost's and LightGBM's: test loss, and the time to fit and to score.

Arguments choose among the groups in `untuned_sets.GROUPS`.
"""

import sys
import time
import warnings
from statistics import geometric_mean

import catboost
import glasswood as gw
import lightgbm
import numpy as np
import polars as pl
from scipy import sparse
from untuned_sets import GROUPS
from workloads import available

SCORED_ROWS = 20_000


def splits(rows):
    """Large test sets vary little, and CatBoost takes minutes on them."""
    return 1 if rows > 100_000 else 2 if rows > 10_000 else 4


def for_glasswood(work):
    model = (gw.BoostedTreesClassifier if work.classes else gw.BoostedTreesRegressor)()
    return model, lambda X: X


def for_lightgbm(work):
    model = (lightgbm.LGBMClassifier if work.classes else lightgbm.LGBMRegressor)(verbose=-1)
    return model, lambda X: X.to_pandas() if isinstance(X, pl.DataFrame) else X


def for_catboost(work):
    kind = catboost.CatBoostClassifier if work.classes else catboost.CatBoostRegressor
    is_frame = isinstance(work.X, pl.DataFrame)
    named = [column.name for column in work.X if column.dtype == pl.Enum] if is_frame else []

    def convert(X):
        """It takes no missing category."""
        filled = pl.col(named).cast(pl.String).fill_null("(none)").cast(pl.Categorical)
        return X.with_columns(filled).to_pandas() if is_frame else X

    return kind(verbose=0, cat_features=named, allow_writing_files=False), convert


def timed(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def measure(make, work):
    """The loss, and the seconds to fit and to score. Converting the frames is not timed."""
    model, convert = make(work)
    fitting = timed(model.fit, convert(work.X), work.y)
    predict = model.predict_proba if work.classes else model.predict
    rows = np.arange(SCORED_ROWS) % len(work.y_test)
    many = convert(work.X_test[rows] if sparse.issparse(work.X) else work.X_test[rows].rechunk())
    scoring = min(timed(predict, many) for _ in range(3))
    return work.loss(predict(convert(work.X_test))), fitting, scoring


def compare(name, first, load):
    """Loss over CatBoost's and over LightGBM's, and CatBoost's times over ours."""
    works = [first, *(load(seed=seed) for seed in range(1, splits(len(first.y))))]
    makers = (for_glasswood, for_catboost, for_lightgbm)
    ours, cat, light = np.mean([[measure(make, work) for make in makers] for work in works], axis=0)
    ratios = ours[0] / cat[0], ours[0] / light[0], cat[1] / ours[1], cat[2] / ours[2]
    print(
        f"| {name} | {len(works)} | {ours[0]:.4g} | {ratios[0]:.3f} | {ratios[1]:.3f} "
        f"| {ours[1]:.2f} s | {ratios[2]:.1f}x | {ratios[3]:.1f}x |",
        flush=True,
    )
    return ratios


def summarise(name, ratios):
    over_cat, over_light, fitting, scoring = map(geometric_mean, zip(*ratios, strict=True))
    print(
        f"| **{name}** | | | **{over_cat:.3f}** | **{over_light:.3f}** "
        f"| | **{fitting:.1f}x** | **{scoring:.1f}x** |"
    )


def main():
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    print(
        "| Data | Splits | Loss | / CatBoost's | / LightGBM's | Fit | Fits faster | Scores faster |"
    )
    print("| --- " * 8 + "|")
    everything = []
    for group in sys.argv[1:] or ["seen", "unseen"]:
        loaders = GROUPS[group]
        ratios = [compare(name, work, loaders[name]) for name, work in available(loaders)]
        if ratios:
            summarise(group, ratios)
        everything += ratios
    summarise("all", everything)


if __name__ == "__main__":
    main()
