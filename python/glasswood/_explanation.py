"""Each feature's share in each prediction."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._cells import Cells
from ._vectors import Floats
from .errors import ParameterError

if TYPE_CHECKING:
    import polars as pl


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Shapley values on the scale of the margin, in the shapes of the `shap` package.

    Index it by a row, a slice, a list of rows or a mask. One row has no row axis.

    Attributes:
        values: (rows, features[, classes]). With its base value, a row's add up to its margin.
        base_values: (rows[, classes]).
        feature_names: The model's, or `f0`, `f1` and so on.
        output_names: The classes, if there is a class axis.
        interactions: (rows, features, features[, classes]), if they were asked for. Each square is
            symmetric, and its rows add up to `values`.
    """

    values: Floats
    base_values: Floats
    feature_names: list[str]
    output_names: list[Any] | None
    interactions: Floats | None
    _has_classes: bool
    _link: str | None
    _categorical: frozenset[int]
    _cells: Cells
    _rows: range | NDArray[np.intp] | int

    @functools.cached_property
    def data(self) -> NDArray[Any]:
        """The explained rows' own values: floats if all are numbers, otherwise objects."""
        table = self._cells.take(self._row_numbers())
        return table if self._has_row_axis else table.reshape(-1)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self._row_numbers())

    def __iter__(self) -> Iterator[Explanation]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, rows: Any) -> Explanation:
        if isinstance(self._rows, int) or isinstance(rows, tuple | str | None):
            raise TypeError("an Explanation is indexed once, by rows; index .values for the rest")
        numbers: Any
        if isinstance(rows, slice):
            numbers = self._rows[rows]
        elif isinstance(rows, int | np.integer):
            numbers = int(self._rows[int(rows)])
        else:
            rows = np.asarray(rows) if len(rows) else np.empty(0, np.intp)
            numbers = self._row_numbers()[rows]
        return dataclasses.replace(
            self,
            values=self.values[rows],
            base_values=self.base_values[rows],
            interactions=None if self.interactions is None else self.interactions[rows],
            _rows=numbers,
        )

    def importance(self) -> Floats:
        """Each feature's mean absolute value, over rows and classes."""
        means: Floats = np.abs(self._cube()[0]).mean(axis=(0, 2))
        return means

    def top(self, k: int = 3, *, output: Any = None) -> pl.DataFrame:
        """Reason codes: for each row, the `k` features that move its margin most, strongest first.

        The columns are row, rank, feature, value (as text) and contribution. With several classes,
        each row is explained for its likeliest one, or for the class given as `output`. With
        several targets or quantiles, `output` is required.
        """
        import polars as pl

        if not isinstance(k, int | np.integer) or k < 1:
            raise ParameterError(f"k must be at least 1, not {k!r}")
        if output is None and self.output_names and not self._has_classes:
            raise ParameterError(
                f"the outputs are not classes; pick output from {self.output_names}"
            )
        cube, bases = self._cube()
        if output is not None or self.output_names is None:
            at = 0 if output is None else find_output(output, self.output_names)
            chosen, values = np.full(len(cube), at), np.ascontiguousarray(cube[:, :, at])
        else:
            chosen = (cube.sum(axis=1) + bases).argmax(axis=1)
            values = np.ascontiguousarray(cube[np.arange(len(cube)), :, chosen])
        strongest = _core.strongest(values, k).astype(np.intp)
        local, rank = (axis.ravel() for axis in np.indices(strongest.shape))
        features, rows = strongest.ravel(), self._row_numbers()[local]
        columns: dict[str, Any] = {"row": rows}
        if self.output_names is not None:
            columns["class"] = pl.Series(self.output_names).gather(chosen[local])
        columns |= {
            "rank": rank + 1,
            "feature": pl.Series(self.feature_names).gather(features),
            "value": self._cells.as_text(rows, features),
            "contribution": values[local, features],
        }
        return pl.DataFrame(columns)

    def to_polars(self) -> pl.DataFrame:
        """A column per feature, then `base_value`.

        With several classes, each row comes once per class, after the columns `row` and `class`.
        Those three names get an underscore added if a feature has them.
        """
        import polars as pl

        def unclaimed(name: str) -> str:
            return unclaimed(f"{name}_") if name in self.feature_names else name

        cube, bases = self._cube()
        columns: dict[str, Any] = {}
        if self.output_names is not None:
            columns[unclaimed("row")] = np.repeat(self._row_numbers(), len(self.output_names))
            columns[unclaimed("class")] = self.output_names * len(cube)
        columns |= {name: cube[:, at].ravel() for at, name in enumerate(self.feature_names)}
        return pl.DataFrame(columns | {unclaimed("base_value"): bases.ravel()})

    def to_shap(self) -> Any:
        """The same as a `shap.Explanation`, for that package's plots."""
        import shap

        if not self._has_row_axis and self.shape == (len(self.feature_names),) * 2:
            raise ParameterError(
                "shap mistakes the classes of one row for its features if they are equally many; "
                "convert several rows, then index with [row, :, class]"
            )
        numbers = self._cells.take(self._row_numbers(), as_numbers=True).reshape(self.data.shape)
        return shap.Explanation(
            self.values,
            self.base_values,
            data=numbers,
            display_data=self.data if self.data.dtype.kind == "O" else None,
            feature_names=self.feature_names,
            output_names=self.output_names and [str(name) for name in self.output_names],
        )

    def __repr__(self) -> str:
        classes = f", {len(self.output_names)} classes" if self.output_names else ""
        return f"<Explanation: {len(self)} rows, {len(self.feature_names)} features{classes}>"

    @property
    def _has_row_axis(self) -> bool:
        return not isinstance(self._rows, int)

    def _column(self, feature: int) -> NDArray[Any]:
        return self._cells.known(feature, self._row_numbers())

    def _only(self, output: Any) -> Explanation:
        """That of one class or target."""
        at = find_output(output, self.output_names)
        return dataclasses.replace(
            self,
            values=self.values[..., at],
            base_values=self.base_values[..., at],
            interactions=None if self.interactions is None else self.interactions[..., at],
            output_names=None,
        )

    def _row_numbers(self) -> NDArray[np.intp]:
        if isinstance(self._rows, range):
            return np.arange(self._rows.start, self._rows.stop, self._rows.step)
        return np.atleast_1d(self._rows)

    def _cube(self) -> tuple[Floats, Floats]:
        """The values and base values with all their axes."""
        rows, outputs = len(self), len(self.output_names or [None])
        cube = self.values.reshape(rows, len(self.feature_names), outputs)
        return cube, np.reshape(self.base_values, (rows, outputs))


def find_output(output: Any, names: list[Any] | None) -> int:
    if names is None:
        raise ParameterError("there is one value for each row, so drop output")
    if output not in names:
        raise ParameterError(f"{output!r} is not among the classes, {names}")
    return names.index(output)
