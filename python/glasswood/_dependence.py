"""Partial dependence as a Polars frame."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from . import _core
from .errors import ParameterError

# Each kind of time, as the type that holds it in microseconds (nanoseconds for a time of day).
_TIMES = {
    "Date": (pl.Datetime("us"), 1e6),
    "Datetime": (pl.Datetime("us", "UTC"), 1e6),
    "Duration": (pl.Duration("us"), 1e6),
    "Time": (pl.Time(), 1e9),
}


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
    positions = [_position(feature, labels) for feature in features]
    given = {_position(feature, labels): values for feature, values in grid.items()}
    if not given.keys() <= set(positions):
        raise ParameterError("grid has values for a feature that is not among the features")
    axes = [
        (
            at,
            _encode(given[at], model.kind(at)) if at in given else request.axis(at, max(points, 0)),
        )
        for at in positions
    ]
    means = request.partial_dependence(axes, output)
    columns = [_decode(values, model.kind(at)).alias(labels[at]) for at, values in axes]
    names = [column.name for column in columns]
    if classes is not None:
        columns.append(pl.Series("class_" if "class" in names else "class", classes))
    indices = np.indices([len(column) for column in columns])
    return pl.DataFrame(
        [column.gather(index.ravel()) for column, index in zip(columns, indices, strict=True)]
        + [pl.Series("mean_" if "mean" in names else "mean", means)]
    )


def _position(feature: str | int, labels: list[str]) -> int:
    if isinstance(feature, str) and feature in labels:
        return labels.index(feature)
    if not isinstance(feature, str) and 0 <= feature < len(labels):
        return int(feature)
    raise ParameterError(f"the model has no feature {feature!r}")


def _encode(values: Sequence[Any], kind: str | list[Any]) -> list[float]:
    if isinstance(kind, list):
        codes = {None: np.nan} | {level: float(code) for code, level in enumerate(kind)}
        for value in (value for value in values if value not in codes):
            raise ParameterError(f"{value!r} is not a category that the model knows")
        return [codes[value] for value in values]
    series = pl.Series(values, strict=False)
    if kind in _TIMES:
        dtype, per_second = _TIMES[kind]
        series = series.cast(dtype).to_physical() / per_second
    return series.cast(pl.Float64).fill_null(np.nan).to_list()


def _decode(values: list[float], kind: str | list[Any]) -> pl.Series:
    series = pl.Series(values, dtype=pl.Float64).fill_nan(None)
    if isinstance(kind, list):
        return pl.Series(kind, strict=False).gather(series.cast(pl.UInt32))
    if kind in _TIMES:
        dtype, per_second = _TIMES[kind]
        series = (series * per_second).round().cast(pl.Int64).cast(dtype)
    return series.dt.date() if kind == "Date" else series
