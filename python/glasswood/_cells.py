"""The values of explained rows, converted only when they are shown."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._frames import Frame
from ._vectors import as_array

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Cells:
    """A frame, and the position in it of each of the model's features."""

    frame: Frame
    positions: list[int]
    markers: tuple[float, ...] = ()
    """The numbers that count as missing."""

    def take(self, rows: NDArray[np.intp], *, as_numbers: bool = False) -> NDArray[Any]:
        """Rows by features. With `as_numbers`, other values become their ranks."""
        columns = [self.column(feature, rows) for feature in range(len(self.positions))]
        if as_numbers:
            columns = [_as_numbers(column) for column in columns]
        is_numeric = all(column.dtype.kind in "biuf" for column in columns)
        table = np.empty((len(rows), len(columns)), np.float64 if is_numeric else object)
        for at, column in enumerate(columns):
            table[:, at] = column
        return table

    def as_text(self, rows: NDArray[np.intp], features: NDArray[np.intp]) -> pl.Series:
        """One cell for each pair of a row and a feature; null where it is missing."""
        import polars as pl

        order = np.argsort(features.astype(np.min_scalar_type(len(self.positions))), kind="stable")
        counts = np.bincount(features)
        parts = [pl.Series(dtype=pl.String)] + [
            _as_text(self.frame.cells(self.positions[feature], rows[order[end - count : end]]))
            for feature, (count, end) in enumerate(zip(counts, counts.cumsum(), strict=True))
            if count
        ]
        places = np.empty(len(order), np.intp)
        places[order] = np.arange(len(order))
        return pl.concat(parts, rechunk=True).gather(places)

    def known(self, feature: int, rows: NDArray[np.intp]) -> NDArray[Any]:
        """`column`, with NaN in place of the markers."""
        cells = self.column(feature, rows)
        for marker in self.markers:
            cells = np.where(cells == marker, np.nan, cells)
        return cells

    def column(self, feature: int, rows: NDArray[np.intp]) -> NDArray[Any]:
        """Numbers, or Python objects with None for missing."""
        cells = self.frame.cells(self.positions[feature], rows)
        if isinstance(cells, np.ndarray):
            return cells
        if cells.dtype.is_integer() or cells.dtype.is_float():
            return as_array(cells, "X")
        return np.array(cells.to_list(), dtype=object)


def _as_text(cells: NDArray[Any] | pl.Series) -> pl.Series:
    import polars as pl

    from ._columns import as_series, as_text

    if not isinstance(cells, np.ndarray):
        return as_text(cells)
    if cells.dtype.kind in "biuf":
        return as_text(as_series("", cells))
    return pl.Series([None if is_missing(cell) else str(cell) for cell in cells], dtype=pl.String)


def is_missing(value: Any) -> bool:
    return value is None or bool(value != value)


def _as_numbers(column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.kind in "biuf":
        return column
    present = [value for value in column if not is_missing(value)]
    if all(hasattr(value, "__float__") and not isinstance(value, str) for value in present):
        ranks = {value: float(value) for value in present}
    else:
        ranks = {value: rank for rank, value in enumerate(sorted(set(present)))}
    return np.array([ranks.get(value, np.nan) for value in column], dtype=np.float64)
