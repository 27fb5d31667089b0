"""One column of a frame, or of an array of objects, as an Arrow stream for the core."""

import datetime
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from . import _core
from .errors import DataTypeError, MixedTextError

_NULL_TYPES = ("NoneType", "NAType", "NaTType")
# Those that reach the core as they are.
PLAIN_TYPES = {
    *(getattr(pl, f"{kind}{bits}") for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)),
    *(pl.Float32, pl.Float64, pl.Decimal, pl.Boolean, pl.String, pl.Categorical, pl.Enum),
    *(pl.Date, pl.Datetime, pl.Duration, pl.Time),
}


def from_polars(name: str, series: pl.Series) -> _core.Column:
    dtype = series.dtype
    if dtype.is_nested() or isinstance(dtype, pl.Object | pl.Binary):
        raise _unsupported(name, dtype)
    # Arrow has no such integers, and its Rust library rejects the way Polars exports Null.
    if type(dtype).__name__ in ("Int128", "UInt128", "Null"):
        series = series.cast(pl.Float64)
    # Arrow's names end at a zero byte.
    return _core.Column(name, series.alias("") if "\0" in series.name else series)


def from_pandas(name: str, series: Any) -> _core.Column:
    """Needs no pyarrow unless the column is backed by it."""
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels = dtype.categories
        if isinstance(levels.dtype, pd.DatetimeTZDtype):
            levels = levels.tz_convert(None)
        if levels.dtype.kind in "iufmM":
            levels = as_series(name, levels.to_numpy(getattr(levels.dtype, "numpy_dtype", None)))
        else:
            levels = pl.Series([str(level) for level in levels], dtype=pl.String)
        return _encoded(name, series.array.codes, levels)
    if isinstance(series.array, pd.arrays.ArrowExtensionArray):
        return _core.Column(name, series)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return from_numpy(name, series.dt.tz_convert(None).to_numpy())
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return from_numpy(name, series.to_numpy())
    if dtype.kind in "biuf":
        return from_numpy(name, series.to_numpy(np.float64, na_value=np.nan))
    if isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype):
        raise _unsupported(name, dtype)
    return from_numpy(name, series.to_numpy(object, na_value=None))


def from_numpy(name: str, values: NDArray[Any]) -> _core.Column:
    return from_polars(name, as_series(name, values))


def as_series(name: str, values: NDArray[Any]) -> pl.Series:
    kind = values.dtype.kind
    if kind in "OUT":
        return _guess(name, values.tolist())
    if kind not in "biufmM":
        raise _unsupported(name, values.dtype)
    if kind in "mM" and (unit := np.datetime_data(values.dtype)[0]) not in ("us", "ns"):
        is_date = kind == "M" and unit in ("Y", "M", "W", "D")
        nearest = "D" if is_date else "ns" if unit in ("ps", "fs", "as") else "ms"
        values = values.astype(f"{kind}8[{nearest}]")
    elif kind == "f" and values.itemsize not in (4, 8):
        values = values.astype(np.float64)
    return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))


def _encoded(name: str, codes: NDArray[Any], levels: pl.Series) -> _core.Column:
    """pandas marks a missing category with the code -1."""
    positions = pl.Series(codes.astype(np.int32))
    if codes.min(initial=0) < 0:
        positions = positions.set(positions < 0, None)
    return _core.Column(name, positions, levels.rechunk())


def _guess(name: str, values: list[Any]) -> pl.Series:
    """Types a column of Python objects by the types of its values, never by parsing text."""
    types = {kind for kind in set(map(type, values)) if kind.__name__ not in _NULL_TYPES}
    for own in types & {np.datetime64, np.timedelta64}:
        if len(types) > 1:
            raise DataTypeError(f"column {name!r} mixes NumPy's times with other values")
        nothing = own("NaT", "D")
        return as_series(name, np.array([v if type(v) is own else nothing for v in values]))
    try:
        for family in (str, datetime.date, datetime.time, datetime.timedelta):
            if any(issubclass(kind, family) for kind in types):
                present = [v if type(v) in types and v == v else None for v in values]
                for stray in (v for v in present if v is not None and not isinstance(v, family)):
                    raise TypeError(f"it mixes {family.__name__} values with {stray!r}")
                return pl.Series(present, dtype=pl.String if family is str else None)
        return pl.Series([float(v) if type(v) in types else None for v in values], dtype=pl.Float64)
    except (TypeError, ValueError, OverflowError) as error:
        message = f"column {name!r} must hold values of one type: {error}"
        if not all(issubclass(kind, str | int | float | np.number) for kind in types):
            raise DataTypeError(message) from error
        mixed = MixedTextError(message)
        mixed.text = pl.Series([_spelt(v) if type(v) in types and v == v else None for v in values])
        raise mixed from error


def _spelt(value: Any) -> str:
    """A whole number has no decimal point, as in the names of categories."""
    return value if isinstance(value, str) else str(value).removesuffix(".0")


def _unsupported(name: str, dtype: object) -> DataTypeError:
    return DataTypeError(
        f"column {name!r} has type {dtype}, which is not a number, time or category; "
        "drop it or derive features from it"
    )


def as_text(series: pl.Series) -> pl.Series:
    """Values as Python would write them; null where they are missing."""
    dtype = series.dtype
    if isinstance(dtype, pl.Datetime):
        return series.dt.to_string("%F %T%.f%:z" if dtype.time_zone else "%F %T%.f")
    if isinstance(dtype, pl.Duration | pl.Time):
        return series.dt.to_string("polars" if dtype == pl.Duration else "%T%.f")
    if dtype == pl.Boolean:
        return pl.Series(["False", "True"]).gather(series.cast(pl.UInt8))
    return (series.fill_nan(None) if dtype.is_float() else series).cast(pl.String)
