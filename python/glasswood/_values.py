"""A feature's values to and from the core's numbers, seconds and positions of categories."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from .errors import ParameterError

_DAY = 86_400
# Each kind of time, as the type that holds it in microseconds (nanoseconds for a time of day).
_TIMES = {
    "Date": (pl.Datetime("us"), 1e6),
    "Datetime": (pl.Datetime("us", "UTC"), 1e6),
    "Duration": (pl.Duration("us"), 1e6),
    "Time": (pl.Time(), 1e9),
}


def encode(values: Sequence[Any], kind: str | list[Any]) -> list[float]:
    if isinstance(kind, list):
        codes = {None: np.nan} | {level: float(code) for code, level in enumerate(kind)}
        for value in (value for value in values if value not in codes):
            raise ParameterError(f"{value!r} is not a category that the model knows")
        return [codes[value] for value in values]
    series = pl.Series(values, strict=False)
    given = series.dtype.base_type().__name__
    is_number = series.dtype.is_numeric() or given == "Boolean"
    suits = is_number if kind not in _TIMES else given.startswith(kind[:4])
    if not suits and series.null_count() < len(series):
        raise ParameterError(f"got values of type {given} for a feature of type {kind}")
    if kind in _TIMES:
        dtype, per_second = _TIMES[kind]
        series = series.cast(dtype).to_physical() / per_second
        series = (series / _DAY).floor() * _DAY if kind == "Date" else series
    return series.cast(pl.Float64).fill_null(np.nan).to_list()


def decode(values: list[float], kind: str | list[Any]) -> pl.Series:
    series = pl.Series(values, dtype=pl.Float64).fill_nan(None)
    if isinstance(kind, list):
        return pl.Series(kind, strict=False).gather(series.cast(pl.UInt32))
    if kind in _TIMES:
        dtype, per_second = _TIMES[kind]
        if kind == "Date":  # A cut between two days starts the later one's bin.
            series = (series / _DAY).ceil() * _DAY
        series = (series * per_second).round().cast(pl.Int64, strict=False).cast(dtype)
    return series.dt.date() if kind == "Date" else series


def as_cuts(values: Sequence[Any]) -> list[float] | None:
    """Numbers as they are and times as seconds; None for anything else."""
    if not any(isinstance(value, str) for value in values):
        series = pl.Series(
            np.array(values) if isinstance(values[0], np.generic) else values, strict=False
        )
        if series.dtype.is_numeric() or series.dtype.is_temporal():
            return encode(series.to_list(), series.dtype.base_type().__name__)
    return None
