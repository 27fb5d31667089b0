"""Labelled rows, as a model sees them."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import _labels, _vectors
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
        _vectors.check_present(self.y.reshape(len(self), -1)[:, 0], "label")
        self.classes: list[Any] | None = None if known is None else known.tolist()
        count = max(2, compiled.outputs)
        gives_chances = compiled.link == "mlogit" or (
            compiled.link == "logit" and compiled.outputs == 1
        )
        if known is None and gives_chances and np.isin(self.y, range(count)).all():
            self.classes = list(range(count))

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
        if self.model._compiled.objective.startswith(("survival", "aft")):
            raise ParameterError("censored times have no residuals")
        if self.model._has_classes:
            return np.asarray(self.y == output, np.float64)
        return self.y if self.y.ndim == 1 else self.y[:, output]

    def spread(self, feature: str | int) -> Spread:
        compiled, features = self.model._compiled, self.data._features
        at = find_feature(feature, compiled.labels)
        cells = Cells(features.frame, features.locate(compiled.feature_names))
        return Spread(
            compiled.labels[at], cells.column(at, np.arange(len(self))), at in compiled.categorical
        )


def checked(model: Any) -> Model:
    if not isinstance(model, Model):
        raise DataTypeError(f"this needs a fitted Glasswood model, not {type(model).__name__}")
    return model
