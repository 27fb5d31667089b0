"""A feature's values along an axis."""

import dataclasses
import datetime
import functools
from collections import Counter
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .._cells import is_missing
from .._vectors import Floats
from . import _style
from ._style import Layout, Trace

_UNITS = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
_MOST_CATEGORIES = 20
_MISSING = "(missing)"


@dataclasses.dataclass
class Ordered:
    """Numbers or times, as floats with NaN for missing."""

    values: Floats
    is_date: bool = False
    unit: str = ""

    @classmethod
    def of(cls, values: Any) -> Self | None:
        """None if they are categories."""
        array = np.asarray(values)
        if array.dtype.kind in "iuf":
            return cls(array.astype(np.float64))
        cells = [None if is_missing(cell) else cell for cell in array.tolist()]
        if any(isinstance(cell, str | bool) for cell in cells):
            return None
        if not any(
            isinstance(cell, datetime.date | datetime.time | datetime.timedelta) for cell in cells
        ):
            return cls(np.array(cells, np.float64))
        series = pl.Series(cells, strict=False)
        if series.dtype in (pl.Date, pl.Datetime):
            zone = "UTC" if getattr(series.dtype, "time_zone", None) else ""
            return cls(series.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6, True, zone)
        seconds = series.cast(pl.Duration("us")).cast(pl.Float64).to_numpy() / 1e6
        reach = np.nanmax(np.abs(seconds))
        unit = next((name for name, size in _UNITS.items() if reach >= 2 * size), "seconds")
        return cls(seconds / _UNITS[unit], unit=unit)

    def shown(self, values: Any) -> NDArray[Any]:
        """As Plotly takes them."""
        numbers = np.asarray(values, np.float64)
        return (numbers * 1e3).round().astype("M8[ms]") if self.is_date else numbers

    @functools.cached_property
    def _digits(self) -> int:
        """Enough for values that lie close together, far from zero."""
        low, high = _finite_range(self.values)
        return 4 + (
            int(np.log10(max(abs(low), abs(high)) / (high - low)).clip(0)) if high > low else 0
        )

    def label(self, value: float) -> str:
        if not self.is_date or not np.isfinite(value):
            return _style.number(value, self._digits)
        return str(np.datetime64(round(value), "s")).replace("T", " ").removesuffix(" 00:00:00")

    def view(self, weights: Floats | None = None) -> tuple[float, float, str]:
        """The range to show first, and a note if it leaves out long tails.

        With `weights`, the values are the edges of bins.
        """
        finite = self.values[np.isfinite(self.values)]
        if not len(finite) or finite.min() == finite.max():
            only = finite[0] if len(finite) else 0
            return only - 1, only + 1, ""
        if weights is None or not weights.sum():
            low, high = np.quantile(finite, [0.01, 0.99])
        else:
            below = np.append(0, weights.cumsum()) / weights.sum()
            edges = self.values.clip(finite.min(), finite.max())
            low, high = edges[[np.searchsorted(below, 0.01), np.searchsorted(below, 0.99) - 1]]
        if not 0 < high - low < np.ptp(finite) / 2.5:
            return finite.min(), finite.max(), ""
        note = f"values run from {self.label(finite.min())} to {self.label(finite.max())}"
        return (
            max(low - (high - low) / 9, finite.min()),
            min(high + (high - low) / 9, finite.max()),
            f"{note}; zoom out to see all",
        )

    def axis(self, name: str, low: float, high: float) -> Layout:
        title = _style.text(name, 80) + (f" ({self.unit})" if self.unit else "")
        ends = self.shown([low - (high - low) / 50, high + (high - low) / 50]).tolist()
        return {"title": {"text": title}, "range": ends, "zeroline": False}


class Spread:
    """Where rows lie along the horizontal axis: by value, with the missing ones in a panel beside
    it, or by category."""

    def __init__(self, name: str, cells: NDArray[Any], is_categorical: bool = False) -> None:
        if not is_categorical and any(isinstance(cell, str) for cell in cells.tolist()):
            # An EBM reads such text as numbers.
            texts = pl.Series(
                [None if is_missing(cell) else str(cell).strip() for cell in cells], dtype=pl.String
            )
            cells = texts.cast(pl.Float64, strict=False).to_numpy()
        self.ordered = None if is_categorical else Ordered.of(cells)
        # A fixed, even scatter within a category.
        self._jitter = (np.arange(len(cells)) * 0.618034 % 1 - 0.5) * 0.6
        self.layout: Layout
        if self.ordered is None:
            self.labels, self.values, self.named = _categories(cells)
            self.note = "commonest categories first"
            ticks = {"tickvals": list(range(len(self.labels))), "ticktext": self.labels}
            axis = {"title": {"text": _style.text(name, 80)}, "showgrid": False, "zeroline": False}
            self.layout = {"xaxis": axis | ticks | {"range": [-0.6, len(self.labels) - 0.4]}}
            return
        self.low, self.high, self.note = self.ordered.view()
        self.values = self.ordered.values.clip(*_finite_range(self.ordered.values))
        self.layout = {"xaxis": self.ordered.axis(name, self.low, self.high)}
        if np.isnan(self.values).any():
            self.layout["xaxis"]["domain"] = [0, 0.87]
            self.layout["xaxis2"] = side_panel(["missing"])

    def shown(self, values: Any) -> NDArray[Any]:
        return np.asarray(values) if self.ordered is None else self.ordered.shown(values)

    def dots(self, y: Floats, colour: Any, **options: Any) -> list[Trace]:
        """`colour` is one, or a number for each row."""
        is_present = ~np.isnan(self.values)
        along = self.values + (self._jitter if self.ordered is None else 0)
        panels = [(is_present, self.shown(along[is_present]), "x")]
        if not is_present.all():
            panels.append((~is_present, self._jitter[~is_present], "x2"))
        return [
            _style.dots(
                x,
                y[rows],
                colour if isinstance(colour, str) else colour[rows],
                xaxis=axis,
                **options,
            )
            for rows, x, axis in panels
        ]

    def groups(self, most: int = 24) -> tuple[Floats, list[NDArray[np.intp]]]:
        """The mean place and the rows of each category, or of each of some ranges of values."""
        rows = np.flatnonzero(~np.isnan(self.values))
        values = self.values[rows]
        edges = np.unique(values)
        if len(edges) > most and self.ordered is not None:
            # A value that fills many ranges, such as zero, must not take them from the others.
            levels = np.linspace(0, 1, most, endpoint=False)
            ordinary = values[values != np.median(values)]
            edges = np.union1d(np.quantile(ordinary, levels, method="lower"), values.min())
        numbers = np.searchsorted(edges, values, "right")
        groups = [rows[numbers == at] for at in np.unique(numbers)]
        return np.array([self.values[group].mean() for group in groups]), groups

    @property
    def missing(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.isnan(self.values))


def side_panel(labels: list[str]) -> Layout:
    """A narrow horizontal axis to the right of the main one, with a place for each label."""
    places = {"tickvals": list(range(len(labels))), "ticktext": labels}
    fixed = {"showgrid": False, "zeroline": False, "fixedrange": True}
    return (
        places | fixed | {"range": [-0.6, len(labels) - 0.4], "domain": [1 - 0.09 * len(labels), 1]}
    )


def _finite_range(values: Floats) -> tuple[float, float]:
    """Infinite values are drawn at its ends."""
    finite = values[np.isfinite(values)]
    return (finite.min(), finite.max()) if len(finite) else (0, 0)


def _categories(cells: NDArray[Any]) -> tuple[list[str], Floats, int]:
    """The labels, each row's place among them, and how many of them are single categories."""
    names = [None if is_missing(cell) else cell_text(cell) for cell in cells.tolist()]
    counts = Counter(name for name in names if name is not None)
    common = [name for name, _ in counts.most_common(_MOST_CATEGORIES)]
    places: dict[str | None, int] = {name: at for at, name in enumerate(common)}
    labels = common + [f"({len(counts) - len(common):,} others)"] * (len(counts) > len(common))
    if None in names:
        places[None] = len(labels)
        labels.append(_MISSING)
    values = np.array([places.get(name, len(common)) for name in names], np.float64)
    return _style.distinct(labels, 24), values, len(common)


def cell_text(cell: Any) -> str:
    if is_missing(cell):
        return "missing"
    return _style.number(float(cell)) if isinstance(cell, float | np.floating) else str(cell)
