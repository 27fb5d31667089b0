"""The values of explained rows, converted only when they are shown."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._frames import Frame

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Cells:
    """A frame, and the position in it of each of the model's features."""

    frame: Frame
    positions: list[int]

    def take(self, rows: NDArray[np.intp], *, as_numbers: bool = False) -> NDArray[Any]:
        """Rows by features. With `as_numbers`, other values become their ranks."""
        columns = [self._column(feature, rows) for feature in range(len(self.positions))]
        if as_numbers:
            columns = [_as_numbers(column) for column in columns]
        is_numeric = all(column.dtype.kind in "biuf" for column in columns)
        table = np.empty((len(rows), len(columns)), np.float64 if is_numeric else object)
        for at, column in enumerate(columns):
            table[:, at] = column
        return table

    def as_text(self, rows: NDArray[np.intp], features: NDArray[np.intp]) -> "pl.Series":
        """One cell for each pair of a row and a feature; null where it is missing."""
        import polars as pl

        texts = np.empty(len(rows), object)
        for feature in np.unique(features):
            column = self._column(feature, rows[features == feature])
            texts[features == feature] = [None if _is_missing(v) else str(v) for v in column]
        return pl.Series(texts.tolist(), dtype=pl.String)

    def _column(self, feature: int, rows: NDArray[np.intp]) -> NDArray[Any]:
        return self.frame.cells(self.positions[feature], rows)


def _is_missing(value: Any) -> bool:
    return value is None or bool(value != value)


def _as_numbers(column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.kind in "biuf":
        return column
    present = [value for value in column if not _is_missing(value)]
    if all(hasattr(value, "__float__") and not isinstance(value, str) for value in present):
        ranks = {value: float(value) for value in present}
    else:
        ranks = {value: rank for rank, value in enumerate(sorted(set(present)))}
    return np.array([ranks.get(value, np.nan) for value in column], dtype=np.float64)
