"""Labels, weights and base margins as arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._features import column_names, find_column
from .errors import DataError

Floats: TypeAlias = NDArray[np.float64]


def resolve(data: Any, values: Any, role: str) -> Any:
    """The column of `data` that `values` names, or `values` itself if it is no name."""
    if not isinstance(values, str):
        return values
    column = find_column(data, values)
    if column is None:
        import difflib

        close = difflib.get_close_matches(values, column_names(data) or [], n=1)
        hint = f"; did you mean {close[0]!r}?" if close else ""
        raise DataError(f"{role} names the column {values!r}, which the data does not have{hint}")
    return column


def as_array(values: Any, role: str) -> NDArray[Any]:
    """Any sequence, series or frame as an array whose missing values are NaN or None."""
    if hasattr(values, "collect"):
        raise DataError(f"{role} is lazy; name its column in X, so that both are computed together")
    if hasattr(values, "isna") and np.any(values.isna()):
        values = values.astype(object).where(values.notna(), None)
    elif hasattr(values, "mask") and isinstance(values, np.ndarray):
        values = np.where(np.ma.getmaskarray(values), np.array(None), np.ma.getdata(values))
    try:
        return np.asarray(values)
    except ValueError as error:
        raise DataError(f"{role} must have one value per row: {error}") from error


def as_floats(values: Any, role: str) -> Floats:
    array = as_array(values, role)
    if array.dtype.kind not in "biufO" or (array.dtype.kind == "O" and _has_text(array)):
        kind = "text" if array.dtype.kind in "OUT" else array.dtype
        remedy = "; a classifier takes labels of any type" if role == "label" else ""
        raise DataError(f"{role} must hold numbers, not {kind}{remedy}")
    try:
        return np.require(array, np.float64, ["C", "A", "E"])
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{role} must hold numbers: {error}") from error


def one_per_row(values: Any, rows: int, role: str) -> Floats:
    array = as_floats(values, role)
    if array.shape not in ((rows,), (rows, 1)):
        raise DataError(f"{role} has shape {array.shape}, but X has {rows} rows")
    return array.reshape(rows)


def margins(values: Any, rows: int) -> Floats | float:
    """A flat array, row after row, or one number for all rows."""
    array = as_floats(values, "base_margin")
    if array.ndim == 0:
        return float(array)
    if array.ndim > 1 and len(array) != rows:
        raise DataError(f"base_margin has shape {array.shape}, but X has {rows} rows")
    return array.reshape(-1)


def _has_text(array: NDArray[Any]) -> bool:
    return any(isinstance(value, str | bytes) for value in array.flat)
