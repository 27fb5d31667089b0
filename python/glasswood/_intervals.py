"""Prediction intervals for the regressors of both families."""

import numbers
import zlib
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from . import _core
from ._vectors import Floats
from .errors import ParameterError


def digest(arrays: Iterable[Any]) -> int:
    total = 0
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array, "<f8").data, total)
    return total


class Intervals:
    """A calibration for each target, and a digest of the editable parts of the model."""

    def __init__(self, rows: Iterable[Any], model: int) -> None:
        """`rows` has each target's predictions and labels."""
        self._targets = [_core.Calibration(*np.array(own, np.float64, order="C")) for own in rows]
        self._model = model

    def to_json(self) -> dict[str, Any]:
        return {"rows": [target.rows() for target in self._targets], "model": self._model}

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), tuple(self.to_json().values())

    def around(self, predictions: Floats, coverage: float, model: int) -> Floats:
        if not issubclass(type(coverage), numbers.Real):
            raise ParameterError(f"coverage must be a chance, such as 0.9, not {coverage!r}")
        columns = np.atleast_2d(predictions.T)
        if model != self._model or len(columns) != len(self._targets):
            raise ParameterError("the model has changed since it was calibrated; calibrate again")
        bounds = [
            target.intervals(np.ascontiguousarray(column), float(coverage)).reshape(-1, 2)
            for target, column in zip(self._targets, columns, strict=True)
        ]
        return bounds[0] if predictions.ndim == 1 else np.stack(bounds, axis=1)
