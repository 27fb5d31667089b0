"""An EBM's tables as one frame."""

import itertools
import json
from typing import Any

import numpy as np
import polars as pl

from . import _core
from ._term_explanations import members


def scorecard(model: _core.Ebm, outputs: list[Any] | None) -> pl.DataFrame:
    weights = model.tables(0)[1] if model.terms else None
    total = np.nan if weights is None else weights.sum()
    parts = [_rows("(intercept)", ["(all)"], model.intercepts, total, outputs)]
    for term in range(model.terms):
        (features, name), (scores, weights, _) = model.term(term), model.tables(term)
        axes = [_bin_names(model, feature, len(features)) for feature in features]
        bins = [" & ".join(cell) for cell in itertools.product(*axes)]
        parts.append(_rows(name, bins, scores, np.nan if weights is None else weights, outputs))
    return pl.concat(parts, rechunk=True)


def _rows(
    term: str, bins: list[str], scores: Any, weights: Any, outputs: list[Any] | None
) -> pl.DataFrame:
    cells = np.repeat(np.arange(len(bins)), len(outputs or [0]))
    columns = {"term": pl.repeat(term, len(cells), eager=True), "bin": pl.Series(bins)[cells]}
    if outputs:
        columns["class"] = pl.Series(outputs * len(bins))
    columns["score"] = pl.Series(np.ravel(scores))
    support = np.broadcast_to(np.ravel(weights), len(bins))[cells]
    return pl.DataFrame(columns | {"support": pl.Series(support, nan_to_null=True)})


def _bin_names(model: _core.Ebm, feature: int, order: int) -> list[str]:
    bins = model.bins(feature)[2][:order][-1]
    if isinstance(bins, dict):
        inner = [", ".join(map(_quoted, names)) for names in members(bins)]
    else:
        edges = ["-inf", *model.format_cuts(feature, bins.tolist()), "inf"]
        inner = [f"[{low}, {high})" for low, high in itertools.pairwise(edges)]
    return ["(missing)", *inner, "(unknown)"]


def _quoted(category: str) -> str:
    """Only those that could be misread."""
    is_plain = category and category == category.strip() and not set(category) & set('(,&"')
    return category if is_plain else json.dumps(category, ensure_ascii=False)
