"""Labels, weights and base margins as arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._frames import Frame, from_sequence
from .errors import DataError

type Floats = NDArray[np.float64]

_BLOCK = 1 << 19


def blocks(values: Any) -> Iterator[Any]:
    """At least one slice. NumPy heeds Ctrl-C only between calls, so none may take long."""
    return (values[at : at + _BLOCK] for at in range(0, len(values) or 1, _BLOCK))


class Names(list[str]):
    """Names of columns, however many rows there are."""


def names(frame: Frame, values: Any) -> list[str]:
    """The columns that `values` names. A list with a name for each row holds labels."""
    if isinstance(values, str):
        return [values]
    if isinstance(values, Names):
        return values
    if not isinstance(values, list | tuple) or not frame.names or len(values) == frame.shape[0]:
        return []
    return (
        list(values)
        if all(isinstance(name, str) and name in frame.names for name in values)
        else []
    )


def resolve(frame: Frame, values: Any, role: str) -> Any:
    """The column or columns of `frame` that `values` names, or else `values` itself."""
    if isinstance(values, list | tuple) and names(frame, values):
        return np.column_stack([as_floats(frame.find(name), role) for name in values])
    if not isinstance(values, str):
        return values
    column = frame.find(values)
    if column is None:
        import difflib

        close = difflib.get_close_matches(values, frame.names or [], n=1)
        hint = f"; did you mean {close[0]!r}?" if close else ""
        raise DataError(f"{role} names the column {values!r}, which the data does not have{hint}")
    return column


def as_array(values: Any, role: str) -> NDArray[Any]:
    """Any sequence, series or frame as an array whose missing values are NaN or None."""
    if type(values).__name__ in ("LazyFrame", "Expr"):
        raise DataError(f"{role} is lazy; make it a column of X and pass that column's name")
    if type(values).__name__ == "Series" and hasattr(values, "null_count"):
        if str(values.dtype).endswith("Int128"):  # NumPy has no such type.
            narrow = values.cast(int, strict=False)
            values = narrow if narrow.null_count() == values.null_count() else values.cast(float)
        # NumPy's own conversion would pad Polars' strings to one width.
        return np.concatenate([block.to_numpy() for block in blocks(values)])
    if hasattr(values, "isna") and np.any(values.isna()):
        values = values.astype(object).where(values.notna(), None)
    elif hasattr(values, "mask") and isinstance(values, np.ndarray):
        values = np.where(np.ma.getmaskarray(values), np.array(None), np.ma.getdata(values))
    return from_sequence(values, f"{role} must have one value per row")


def target_names(y: Any) -> list[str]:
    names = list(getattr(y, "columns", y if isinstance(y, list | tuple) else ()))
    return names if all(isinstance(name, str) for name in names) else []


class Pieces:
    """Values per row that come piece by piece. The columns of frames match by name."""

    def __init__(self, role: str) -> None:
        self._role = role
        self._arrays: list[NDArray[Any]] = []
        self._names: list[str] = []

    def add(self, values: Any, rows: slice = slice(None)) -> tuple[int, ...]:
        """Returns the shape of `values`."""
        own = target_names(values) if hasattr(values, "columns") else []
        self._names = self._names or own
        if own and sorted(own) != sorted(self._names):
            raise DataError(
                f"the {self._role} has the columns {own} in one batch, but {self._names} in another"
            )
        array = as_array(values[self._names] if own else values, self._role)
        # A view would keep its whole batch alive.
        self._arrays.append(np.atleast_1d(array)[rows].copy())
        return array.shape

    def joined(self) -> Any:
        try:
            array = np.concatenate([own for own in self._arrays if len(own)] or self._arrays)
        except (TypeError, ValueError) as error:
            raise DataError(
                f"the batches differ in the type or shape of {self._role}: {error}"
            ) from error
        if len(self._names) < 2:
            return array
        import polars as pl

        return pl.DataFrame(as_floats(array, self._role), self._names, orient="row")


def as_floats(values: Any, role: str) -> Floats:
    """A copy, so that the caller is free to change the original."""
    array = as_array(values, role)
    if array.dtype.kind not in "biufO" or (array.dtype.kind == "O" and _has_text(array)):
        kind = "text" if array.dtype.kind in "OUT" else array.dtype
        remedy = "; a classifier takes labels of any type" if role == "label" else ""
        raise DataError(f"{role} must hold numbers, not {kind}{remedy}")
    try:
        return np.array(array, np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{role} must hold numbers: {error}") from error


def one_per_row(array: NDArray[Any], rows: int, role: str) -> NDArray[Any]:
    if array.shape not in ((rows,), (rows, 1)):
        raise DataError(
            f"{role} has shape {array.shape}, but must have one value for each of {rows} rows, "
            "or be the name of one column"
        )
    return array.reshape(rows)


def has_columns(array: NDArray[Any], rows: int) -> bool:
    return array.ndim == 2 and array.shape[0] == rows and array.shape[1] > 1


def numbered(ids: Any, rows: int, role: str) -> NDArray[np.int64]:
    """Ids of any type as numbers from 0, in the order in which they first appear."""
    array = one_per_row(as_array(ids, role), rows, role)
    check_present(array, role)
    if array.dtype.kind == "O":
        known: dict[Any, int] = {}
        return np.array([known.setdefault(each, len(known)) for each in array], np.int64)
    _, firsts, places = np.unique(array, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts)).astype(np.int64)[places]


def check_present(values: NDArray[Any], role: str) -> None:
    is_missing = np.concatenate([block != block for block in blocks(values)])
    if values.dtype.kind == "O":
        is_missing |= np.concatenate([np.equal(block, np.array(None)) for block in blocks(values)])
    for row in np.flatnonzero(is_missing)[:1]:
        raise DataError(f"the {role} in row {row} is NaN or null; drop or fill it")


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
