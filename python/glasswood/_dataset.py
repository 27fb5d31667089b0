"""Features with their labels, weights and base margins."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _core, _vectors
from ._features import Features
from ._frames import as_frame
from ._vectors import Floats
from .errors import DataError


class Dataset:
    """Rows to train on, evaluate or predict. The features are borrowed, not copied.

    Args:
        data: A NumPy array, a Polars (eager or lazy), pandas or Arrow frame, or a list of rows.
        label: One number per row. This and the next two may name a column of a frame, which is
            then not a feature.
        weight: One weight per row, none negative.
        base_margin: Margins that replace the intercept: per row, per row and class, or one number.
        missing: A number that counts as missing, besides NaN and null.
        feature_names: Names for the columns.
        feature_types: "c" for each column of numbers that are categories, "q" for the others.
        enable_categorical: If false, training on a categorical column is an error.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | None = None,
        enable_categorical: bool = True,
        _exclude: Sequence[Any] = (),
    ) -> None:
        frame = as_frame(data)
        named = [
            values for values in (label, weight, base_margin, *_exclude) if isinstance(values, str)
        ]
        self._features = Features(
            frame, names=feature_names, types=feature_types, missing=missing, exclude=named
        )
        self._enable_categorical = enable_categorical
        self.set_label(_vectors.resolve(frame, label, "label"))
        self.set_weight(_vectors.resolve(frame, weight, "weight"))
        self.set_base_margin(_vectors.resolve(frame, base_margin, "base_margin"))
        self._base_margin_column = base_margin if isinstance(base_margin, str) else None

    @property
    def feature_names(self) -> list[str] | None:
        return self._features.names

    def num_row(self) -> int:
        return self._features.shape[0]

    def num_col(self) -> int:
        return self._features.shape[1]

    def get_label(self) -> Floats:
        return np.empty(0) if self._label is None else self._label.copy()

    def get_weight(self) -> Floats:
        return np.empty(0) if self._weight is None else self._weight.copy()

    def get_base_margin(self) -> Floats:
        return np.array([] if self._base_margin is None else self._base_margin, ndmin=1)

    def set_label(self, label: Any) -> None:
        self._label = self._per_row(label, "label")

    def set_weight(self, weight: Any) -> None:
        self._weight = self._per_row(weight, "weight")

    def set_base_margin(self, margin: Any) -> None:
        self._base_margin = None if margin is None else _vectors.margins(margin, self.num_row())
        self._base_margin_column = None

    def _per_row(self, values: Any, role: str) -> Floats | None:
        if values is None:
            return None
        return _vectors.one_per_row(_vectors.as_floats(values, role), self.num_row(), role)

    def _margins(self, column: str | None) -> Floats | float | None:
        """Its own base margins, else those in the column that training took them from."""
        if self._base_margin is not None or column is None:
            return self._base_margin
        found = self._features.frame.find(column)
        return None if found is None else _vectors.margins(found, self.num_row())

    def _for_training(
        self, training: "Dataset", may_mix: bool = False
    ) -> tuple[_core.Table, Floats, Floats | None, Floats | float | None]:
        if self._label is None:
            raise DataError("training and evaluation need labels; pass label= to the Dataset")
        rows, columns = self._features.shape
        if not columns:
            raise DataError(
                f"found 0 feature(s) (shape=({rows}, 0)) while a minimum of 1 is required."
            )
        table = self._features.table(training.feature_names, may_mix)
        return table, self._label, self._weight, self._margins(training._base_margin_column)
