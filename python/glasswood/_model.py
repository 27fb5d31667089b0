"""What every fitted model can do, whether it is a `Booster` or an estimator."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core, _vectors
from ._cells import Cells
from ._dataset import Dataset
from ._explanation import Explanation
from ._frames import as_frame
from ._vectors import Floats
from .errors import ParameterError

if TYPE_CHECKING:
    import polars as pl

BASE_MARGIN_COLUMN = "base_margin_column"

Rounds: TypeAlias = tuple[int, int] | None


class Model:
    @property
    def _forest(self) -> _core.Forest:
        raise NotImplementedError

    @property
    def _thread_count(self) -> int:
        raise NotImplementedError

    @property
    def _has_classes(self) -> bool:
        """Whether the outputs are rival classes, and not targets or quantiles."""
        return self._forest.objective.startswith("multi")

    def _output_names(self) -> list[Any] | None:
        """A name for each margin of a row, if there are several."""
        outputs = len(self._forest.intercepts)
        return list(range(outputs)) if outputs > 1 else None

    def explain(
        self,
        X: Any,
        *,
        background: Any = None,
        interactions: bool = False,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> Explanation:
        """Exact Shapley values: each feature's share in each row's margin.

        Args:
            X: The rows to explain, in any form that `predict` takes.
            background: With it, a feature that is left out takes its value in each of these rows
                in turn (interventional SHAP). Without, it follows the training rows' shares at
                each split (path-dependent SHAP).
            interactions: Also split the values over pairs of features.
            base_margin: As for `predict`. It counts towards the base value.
            iteration_range: Use the rounds in [start, end).
        """
        forest, names = self._forest, self._output_names()
        data = self._as_dataset(X, base_margin)
        features = data._features
        values, squares = self._shapley(
            data, background, interactions, base_margin, iteration_range
        )

        def classes_last(array: Floats) -> Floats:
            return np.moveaxis(array, 1, -1) if names else array[:, 0]

        return Explanation(
            values=classes_last(values[..., :-1]),
            base_values=classes_last(values[..., -1]),
            feature_names=forest.labels,
            output_names=names,
            interactions=None if squares is None else classes_last(squares[..., :-1, :-1]),
            _has_classes=self._has_classes,
            _cells=Cells(*features.frame.snapshot(features.locate(forest.feature_names))),
            _rows=range(len(values)),
        )

    def partial_dependence(
        self,
        X: Any,
        features: str | int | Sequence[str | int],
        *,
        points: int = 20,
        grid: Mapping[str | int, Sequence[Any]] | None = None,
        output_margin: bool = False,
        base_margin: Any = None,
    ) -> "pl.DataFrame":
        """The mean prediction over X when some features are set to each value of a grid.

        The frame has a column per feature, `class` if there are several, and `mean`.

        Args:
            X: The rows to average over.
            features: One or more, by name or position.
            points: The most values per feature: quantiles of X, or its most frequent categories.
            grid: Your own values for some of the features.
            output_margin: Average margins, and not values or probabilities.
            base_margin: As for `predict`.
        """
        from ._dependence import partial_dependence

        return partial_dependence(
            self._forest,
            self._request(X, base_margin, None),
            [features] if isinstance(features, str | int | np.integer) else features,
            points,
            grid or {},
            "margin" if output_margin else "probability",
            self._output_names(),
        )

    def trees_to_polars(self) -> "pl.DataFrame":
        """A row for each node. Values at or above `threshold`, or in `categories`, go right."""
        import polars as pl

        no_split = (None, None, None, (None, None, None), None)
        rows = []
        for *place, split, cover, value in self._forest.nodes():
            feature, threshold, categories, children, gain = split or no_split
            rows.append((*place, feature, threshold, categories, *children, gain, cover, value))
        schema: dict[str, Any] = dict.fromkeys(["tree", "output", "node", "depth"], pl.UInt32)
        schema |= {"feature": pl.String, "threshold": pl.Float64, "categories": pl.List(pl.String)}
        schema |= dict.fromkeys(["left", "right", "missing"], pl.UInt32)
        schema |= dict.fromkeys(["gain", "cover", "value"], pl.Float64)
        return pl.DataFrame(rows, schema=schema, orient="row")

    def get_dump(self, *, with_stats: bool = False) -> list[str]:
        """Each tree as text, in XGBoost's layout. `with_stats` adds gains and covers."""
        return self._forest.dump(with_stats)

    def _predict(self, X: Any, output: str, base_margin: Any, rounds: Rounds) -> Floats:
        """Flat if there is one value per row."""
        if base_margin is None and rounds is None:
            values = _core.predict_matrix(self._forest, X, output, self._thread_count)
            if values is not None:
                return values
        return _squeezed(self._request(X, base_margin, rounds).predict(output))

    def _stages(self, X: Any, output: str, base_margin: Any) -> Iterator[Floats]:
        request = self._request(X, base_margin, None)
        while (values := request.next_stage(output)) is not None:
            yield _squeezed(values)

    def _leaves(self, X: Any, rounds: Rounds) -> NDArray[np.int32]:
        return self._request(X, 0, rounds).leaves().view(np.int32)

    def _shapley(
        self, X: Any, background: Any, interactions: bool, base_margin: Any, rounds: Rounds
    ) -> tuple[Floats, Floats | None]:
        """In XGBoost's strict shapes."""
        forest = self._forest
        if background is not None:
            background = self._as_dataset(background, None)._features.table(forest.feature_names)
        values, squares = self._request(X, base_margin, rounds).explain(background, interactions)
        shape = (-1, len(forest.intercepts), forest.features + 1)
        return values.reshape(shape), None if squares is None else squares.reshape(*shape, shape[2])

    def _as_dataset(self, X: Any, base_margin: Any) -> Dataset:
        if isinstance(X, Dataset):
            return X
        forest = self._forest
        names, column = forest.feature_names, forest.attributes.get(BASE_MARGIN_COLUMN)
        column = column if base_margin is None else base_margin
        needed = names and ([*names, column] if isinstance(column, str) else names)
        return Dataset(
            as_frame(X, needed), base_margin=column if isinstance(base_margin, str) else None
        )

    def _request(self, X: Any, base_margin: Any, rounds: Rounds) -> _core.Request:
        forest, data = self._forest, self._as_dataset(X, base_margin)
        if base_margin is None:
            margins = data._margins(forest.attributes.get(BASE_MARGIN_COLUMN))
        else:
            given = _vectors.resolve(data._features.frame, base_margin, "base_margin")
            margins = _vectors.margins(given, data.num_row())
        table = data._features.table(forest.feature_names)
        return _core.Request(forest, table, _checked(rounds, forest), margins, self._thread_count)


def _squeezed(values: Floats) -> Floats:
    return values if values.shape[1] > 1 else values.reshape(-1)


def _checked(rounds: Rounds, forest: _core.Forest) -> Rounds:
    if rounds is None:
        return None
    try:
        start, end = map(operator.index, rounds)
    except (TypeError, ValueError):
        start = end = -1
    if not (0 <= start < 2**63 and 0 <= end < 2**63):
        raise ParameterError(f"iteration_range must be (start, end), not {rounds!r}")
    return start, end or forest.rounds
