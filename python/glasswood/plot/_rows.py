"""Labelled rows, as a model sees them."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import _core, _labels, _vectors
from .._cells import Cells
from .._dataset import Dataset
from .._dependence import find_feature
from .._estimator import in_training_order
from .._explanation import find_output
from .._frames import as_frame
from .._model import Model
from .._vectors import Floats
from ..errors import DataError, DataTypeError, ParameterError
from ._scales import Spread

# How their objectives' names start, in any of the libraries whose models we read.
_TASKS = {
    "ranking": ("rank", "lambdarank"),
    "hazards": ("survival:cox",),
    "lifetimes": ("survival:aft", "aft"),
}


class Rows:
    """`data` has the labels, with classes by their numbers, and any weights and offsets."""

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any,
        weight: Any = None,
        base_margin: Any = None,
        qid: Any = None,
    ) -> None:
        self.model, compiled = checked(model), checked(model)._compiled
        y = in_training_order(y, compiled.attributes)
        if isinstance(X, Dataset):
            frame, data = X._features.frame, copy.copy(X)
        else:
            frame = as_frame(X)
            named = [name for given in (y, weight, qid) for name in _vectors.names(frame, given)]
            data = self.model._as_dataset(frame, base_margin, *named)
        if y is None and data._label is None:
            raise DataError("this needs labels; pass y, which may name a column")
        if not data.num_row():
            raise DataError("the data has 0 rows; at least 1 is required")
        labels = (
            data.get_label()
            if y is None
            else _vectors.as_array(_vectors.resolve(frame, y, "y"), "y")
        )
        known = getattr(model, "classes_", None)
        if known is not None:
            labels = _labels.encode(_vectors.one_per_row(labels, data.num_row(), "y"), known)
        data.set_info(
            label=labels,
            weight=_vectors.resolve(frame, weight, "sample_weight"),
            base_margin=self.model._offsets(data, base_margin),
            qid=_vectors.resolve(frame, qid, "qid"),
        )
        self.data = data
        self.classes: list[Any] | None = (
            self._numbered_classes() if known is None else known.tolist()
        )
        alphas = _quantiles(model)
        self.quantiles = alphas * compiled.outputs if len(alphas) == 1 else alphas
        named_tasks = (
            task for task, names in _TASKS.items() if compiled.objective.startswith(names)
        )
        other = "classes" if self.classes else "quantiles" if self.quantiles else "values"
        self.task = next(named_tasks, other)
        self._check()

    def _numbered_classes(self) -> list[int] | None:
        """Those of a booster, unless its labels are shares."""
        compiled = self.model._compiled
        is_binary = compiled.link == "logit" or compiled.objective.startswith("binary")
        may_have_classes = self.model._has_classes or (is_binary and compiled.outputs == 1)
        classes = list(range(max(2, compiled.outputs)))
        return classes if may_have_classes and np.isin(self.y, classes).all() else None

    def _check(self) -> None:
        y, outputs = self.y.reshape(len(self), -1), self.model._compiled.outputs
        by_task = {"values": [outputs], "quantiles": [1, outputs], "lifetimes": [1, 2]}
        widths = by_task.get(self.task, [1])
        if self.model._has_classes and not self.classes:
            raise DataError(f"the labels must be classes from 0 to {outputs - 1}")
        if y.shape[1] not in widths:
            raise DataError(f"y has {y.shape[1]} column(s), but the model needs {widths[-1]}")
        _vectors.check_present(np.abs(y).max(axis=1), "label")
        for row in np.flatnonzero(np.isinf(y).any(axis=1) & (self.task != "lifetimes"))[:1]:
            raise DataError(f"the label in row {row} is infinite; drop the row")
        if not (0 < self.weights.max() < np.inf and self.weights.min() >= 0):
            raise DataError("weights must be finite and not negative, and one must be positive")

    @property
    def is_survival(self) -> bool:
        return self.task in ("hazards", "lifetimes")

    def __len__(self) -> int:
        return self.data.num_row()

    @property
    def y(self) -> Floats:
        return self.data.get_label()

    @property
    def weights(self) -> Floats:
        weights = self.data._weights_by_row()
        return np.ones(len(self)) if weights is None else weights

    def take(self, rows: NDArray[np.intp]) -> Self:
        part = copy.copy(self)
        part.data = self.data.slice(rows)
        return part

    def predict(self) -> Floats:
        """Values or probabilities, with a column for each output."""
        return self.model._request(self.data, None, None).predict("probability")

    def output(self, output: Any) -> int:
        """The first by default."""
        return 0 if output is None else find_output(output, self.model._output_names())

    def observed(self, output: int) -> Floats:
        """What an output predicts: its target, or 1 for the rows of its class."""
        if self.is_survival:
            raise ParameterError(
                "this plot compares predictions with labels, which censoring forbids"
            )
        if self.model._has_classes:
            return np.asarray(self.y == output, np.float64)
        return self.y if self.y.ndim == 1 else self.y[:, output]

    def spread(self, feature: str | int) -> Spread:
        compiled, features = self.model._compiled, self.data._features
        at = find_feature(feature, compiled.labels)
        cells = Cells(
            features.frame, features.locate(compiled.feature_names), features.markers(compiled)
        )
        return Spread(
            compiled.labels[at], cells.known(at, np.arange(len(self))), at in compiled.categorical
        )


def _quantiles(model: Any) -> list[float]:
    """Empty unless the model predicts quantiles, and knows which."""
    compiled = model._compiled
    if isinstance(compiled, _core.Forest):
        is_known = compiled.objective == "reg:quantileerror"
        return _core.Params([], compiled).quantile_alpha if is_known else []
    alphas = model.quantile_alpha if compiled.objective.startswith("quantile") else None
    return [] if alphas is None else np.ravel(alphas).tolist()


def checked(model: Any) -> Model:
    if not isinstance(model, Model):
        raise DataTypeError(f"this needs a fitted Glasswood model, not {type(model).__name__}")
    return model
