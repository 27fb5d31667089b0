"""Objectives and metrics that are Python functions, between the core and their users."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _vectors
from ._dataset import Dataset
from ._vectors import Floats
from .errors import DataError, ParameterError

type Objective = Callable[[Floats, Dataset], tuple[Any, Any]]
type Metric = Callable[[Floats, Dataset], Any]


def sounds_maximized(name: str) -> bool:
    return name.startswith(("auc", "map", "ndcg", "pre")) and not name.startswith("mape")


class Custom:
    """What the core calls, with a position in `datasets`."""

    def __init__(
        self, datasets: Sequence[Dataset], obj: Objective | None, metric: Metric | None
    ) -> None:
        for name, function in (("obj", obj), ("custom_metric", metric)):
            if function is not None and not callable(function):
                raise ParameterError(f"{name} must be a function, not {function!r}")
        self._datasets, self._obj, self._metric = datasets, obj, metric
        self._factors = [_weight_factor(data) for data in datasets if obj is not None]
        self.objective = None if obj is None else self._derivatives
        self.metric = None if metric is None else self._scores

    def is_maximized(self, name: str) -> bool:
        """XGBoost's rule, and scikit-learn's for its own functions."""
        return name in getattr(self._metric, "maximized", ()) or sounds_maximized(name)

    def _shaped(self, position: int, values: Floats) -> tuple[Floats, Dataset]:
        data = self._datasets[position]
        rows = data.num_row()
        return (values if len(values) == rows else values.reshape(rows, -1)), data

    def _derivatives(self, position: int, flat: Floats) -> tuple[Floats, Floats]:
        assert self._obj is not None
        margins, data = self._shaped(position, flat)
        both = self._obj(margins, data)
        if not isinstance(both, tuple | list) or len(both) != 2:
            raise DataError("a custom objective must return two arrays: gradients and hessians")

        def flattened(values: Any, role: str) -> Floats:
            array = _vectors.as_floats(values, f"the custom objective's {role}")
            if array.shape not in (margins.shape, flat.shape, (*flat.shape, 1)):
                raise DataError(
                    f"the custom objective's {role} has shape {array.shape}, "
                    f"but the margins have {margins.shape}"
                )
            return array.reshape(-1) * self._factors[position]

        return flattened(both[0], "gradient"), flattened(both[1], "hessian")

    def _scores(self, position: int, flat: Floats) -> list[tuple[str, float]]:
        assert self._metric is not None
        given = self._metric(*self._shaped(position, flat))
        try:
            pairs = [given] if isinstance(given[0], str) else given
            return [(str(name), float(score)) for name, score in pairs]
        except TypeError, ValueError, IndexError:
            raise DataError(
                f"a custom metric must return (name, score) or a list of such pairs, not {given!r}"
            ) from None


def _weight_factor(data: Dataset) -> float:
    """The core scales up weights that average under 1, but an objective reads them unscaled."""
    weights = data._weights_by_row()
    positive = np.empty(0) if weights is None else weights[weights > 0]
    return 1 / min(1, float(positive.mean())) if len(positive) else 1


def _takes_weights(function: Any) -> bool:
    try:
        return "sample_weight" in inspect.signature(function).parameters
    except ValueError:  # Some compiled functions have no signature.
        return False


def from_estimator_objective(function: Any) -> Objective:
    """From `function(y, margins)`. Weights multiply its results, unless it takes them itself."""

    def objective(margins: Floats, data: Dataset) -> tuple[Any, Any]:
        weights = data._weights_by_row()
        options = (
            {"sample_weight": weights} if weights is not None and _takes_weights(function) else {}
        )
        both: tuple[Any, Any] = function(data.get_label(), margins, **options)
        if weights is None or options:
            return both
        gradient, hessian = (
            np.reshape(each, (len(weights), -1)) * weights[:, None] for each in both
        )
        return gradient, hessian

    return objective


class EstimatorMetrics:
    """From functions such as scikit-learn's: `function(y, predictions[, sample_weight])`."""

    is_by_query = False
    """Whether to score each query apart, as a matrix of one row, and take the mean."""

    def __init__(self, functions: Sequence[Any]) -> None:
        self._named = [(getattr(each, "__name__", type(each).__name__), each) for each in functions]
        self.maximized = [
            name
            for name, function in self._named
            if name.endswith("_score") and function.__module__.startswith("sklearn.")
        ]

    def __call__(self, predictions: Floats, data: Dataset) -> list[tuple[str, float]]:
        labels, weights = data.get_label(), data._weights_by_row()
        if not self.is_by_query or data._queries is None:
            options = {} if weights is None else {"sample_weight": weights}
            return [
                (name, function(labels, predictions, **options)) for name, function in self._named
            ]
        queries = np.split(
            np.argsort(data._queries, kind="stable"), np.cumsum(data.get_group())[:-1]
        )
        # One row has no order to score.
        queries = [rows for rows in queries if len(rows) > 1]
        shares = None if weights is None else [weights[rows[0]] for rows in queries]

        def mean(function: Any) -> float:
            scores = [function(labels[None, rows], predictions[None, rows]) for rows in queries]
            return float(np.average(scores, weights=shares))

        return [(name, mean(function)) for name, function in self._named]
