"""Partial dependence as a Polars frame."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from . import _core
from ._values import decode, encode
from .errors import ParameterError


def partial_dependence(
    model: _core.Forest | _core.Ebm,
    request: _core.Request,
    features: Sequence[str | int],
    points: int,
    grid: Mapping[str | int, Sequence[Any]],
    output: str,
    classes: list[Any] | None,
) -> pl.DataFrame:
    labels = model.labels
    positions = [find_feature(feature, labels) for feature in features]
    given = {find_feature(feature, labels): values for feature, values in grid.items()}
    if not given.keys() <= set(positions):
        raise ParameterError("grid has values for a feature that is not among the features")
    axes = [
        (
            at,
            encode(given[at], model.kind(at)) if at in given else request.axis(at, max(points, 0)),
        )
        for at in positions
    ]
    means = request.partial_dependence(axes, output)
    columns = [decode(values, model.kind(at)).alias(labels[at]) for at, values in axes]
    names = [column.name for column in columns]
    if classes is not None:
        columns.append(pl.Series("class_" if "class" in names else "class", classes))
    indices = np.indices([len(column) for column in columns])
    return pl.DataFrame(
        [
            column.alias("").gather(index.ravel()).alias(column.name)
            for column, index in zip(columns, indices, strict=True)
        ]
        + [pl.Series("mean_" if "mean" in names else "mean", means)]
    )


def find_feature(feature: str | int, labels: list[str]) -> int:
    if isinstance(feature, str) and feature in labels:
        return labels.index(feature)
    if not isinstance(feature, str) and 0 <= feature < len(labels):
        return int(feature)
    raise ParameterError(f"the model has no feature {feature!r}")
