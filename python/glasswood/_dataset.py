"""Features with their labels, weights, base margins and queries."""

import copy
import dataclasses
import json
from collections.abc import Callable, Generator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _core, _vectors
from ._features import Features
from ._sources import as_rows
from ._streams import Stream
from ._vectors import Floats
from .errors import DataError, ParameterError

BASE_MARGIN_COLUMN = "base_margin_column"
# JSON, where each output has its own.
BASE_MARGIN_COLUMNS = "base_margin_columns"
QUERY_COLUMN = "query_column"
_BOUNDS = ("label_lower_bound", "label_upper_bound")


def offset_columns(notes: dict[str, str]) -> list[str]:
    """Those that training took its base margins from."""
    if BASE_MARGIN_COLUMNS in notes:
        return list(json.loads(notes[BASE_MARGIN_COLUMNS]))
    return [notes[BASE_MARGIN_COLUMN]] if BASE_MARGIN_COLUMN in notes else []


@dataclasses.dataclass
class Batches:
    """A stream as the core takes it."""

    rows: int
    read: Callable[[], Generator[_core.Table]]
    line: object
    """To the workers that have the other rows."""
    parts: Sequence[tuple[int, int]]
    """For each run of rows, its place among those of all workers, and its length."""


@dataclasses.dataclass
class Lent:
    """A data set as the core takes it."""

    table: _core.Table | Batches
    labels: Floats
    upper_bounds: Floats | None
    weights: Floats | None
    base_margin: Floats | float | None
    queries: NDArray[np.int64] | None


class Dataset:
    """Rows to train on, evaluate or predict. The features are borrowed, not copied.

    Args:
        data: A NumPy array, a SciPy sparse matrix, a Polars (eager or lazy), pandas or Arrow frame,
            or a list of rows. An absent entry of a sparse matrix is zero. Or batches of such
            rows: an iterator, a list, a function that returns either, or a `DataIter`. A batch
            may be a tuple `(X, label)` or `(X, label, weight)`.
        label: One number per row, or per row and target. This and the other values per row may name
            columns of a frame, which are then not features.
        weight: One weight per row, or per query; none negative.
        base_margin: Margins that replace the intercept: per row, per row and class, or one number.
        missing: A number that counts as missing, besides NaN and null.
        feature_names: Names for the columns.
        feature_types: "c" for each column of numbers that are categories, "q" for the others.
        nthread: The number of threads of a fit on it, unless the fit's parameters say otherwise.
        group: For ranking, the number of rows in each query, in order.
        qid: For ranking, each row's query, in any order and of any type.
        label_lower_bound: For `survival:aft`, the earliest that each time can be.
        label_upper_bound: The latest; infinite if the event is still to come.
        feature_weights: Each feature's odds when columns are sampled.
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
        nthread: int | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        _exclude: Sequence[Any] = (),
    ) -> None:
        info = {"qid": qid, "label": label, "weight": weight, "base_margin": base_margin}
        info |= dict(zip(_BOUNDS, (label_lower_bound, label_upper_bound), strict=True))
        frame = as_rows(data, [*info.values(), *_exclude])
        brought = dict(frame.brought)
        frame.brought = {}

        def either(role: str, given: Any) -> Any:
            if given is not None and role in brought:
                raise ParameterError(f"the batches bring their own {role}; give it only once")
            return brought.pop(role, given)

        info = {role: either(role, given) for role, given in info.items()}
        group, feature_weights = either("group", group), either("feature_weights", feature_weights)
        feature_names, feature_types = (
            either("feature_names", feature_names),
            either("feature_types", feature_types),
        )
        for role in brought:
            raise ParameterError(
                f"a batch brings {role!r}, which is not one of Dataset's values per row or feature"
            )
        named = [
            name for values in (*info.values(), *_exclude) for name in _vectors.names(frame, values)
        ]
        self._features = Features(
            frame, names=feature_names, types=feature_types, missing=missing, exclude=named
        )
        # Parameters that a fit on it must agree with, and those that it may override.
        self._demands: dict[str, Any] = {} if enable_categorical else {"enable_categorical": False}
        self._defaults: dict[str, Any] = {"nthread": nthread}
        # On a worker, the `line` and `parts` of its `Batches`.
        self._share: tuple[object, Sequence[tuple[int, int]]] = None, ()
        self._label: Floats | None = None
        self._weight: Floats | None = None
        self._base_margin: Floats | float | None = None
        self._queries: NDArray[np.int64] | None = None
        self._bounds: dict[str, Floats] = {}
        # What a model keeps among its attributes, such as the name of its offset's column.
        self._notes: dict[str, str] = {}
        resolved = {role: _vectors.resolve(frame, values, role) for role, values in info.items()}
        self.set_info(group=group, feature_weights=feature_weights, **resolved)
        self._weights_by_row()  # Checks their number.
        columns = {BASE_MARGIN_COLUMN: base_margin, QUERY_COLUMN: qid}
        self._notes = {role: name for role, name in columns.items() if isinstance(name, str)}
        if not isinstance(base_margin, str) and _vectors.names(frame, base_margin):
            self._notes[BASE_MARGIN_COLUMNS] = json.dumps(base_margin)

    @property
    def feature_names(self) -> list[str] | None:
        return self._features.names

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        self._features = self._features.named(names)

    def num_row(self) -> int:
        return self._features.shape[0]

    def num_col(self) -> int:
        return self._features.shape[1]

    def get_label(self) -> Floats:
        return self.get_float_info("label")

    def get_weight(self) -> Floats:
        return self.get_float_info("weight")

    def get_base_margin(self) -> Floats:
        return self.get_float_info("base_margin")

    def get_group(self) -> NDArray[np.int64]:
        """The number of rows in each query, in the order of their first rows."""
        return np.empty(0, np.int64) if self._queries is None else np.bincount(self._queries)

    def get_float_info(self, field: str) -> Floats:
        """A copy of the labels, weights, base margins or bounds; empty if there are none."""
        fields = {"label": self._label, "weight": self._weight, "base_margin": self._base_margin}
        fields |= {name: self._bounds.get(name) for name in _BOUNDS}
        if field not in fields:
            raise ParameterError(f"{field!r} is not one of {', '.join(fields)}")
        return np.array([] if fields[field] is None else fields[field], ndmin=1)

    def set_float_info(self, field: str, data: Any) -> None:
        self.get_float_info(field)  # Checks the name.
        self.set_info(**{field: data})

    def set_info(
        self,
        *,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
    ) -> None:
        """Replaces those that are given."""
        if group is not None and qid is not None:
            raise ParameterError("group and qid both say which query a row is in; give one of them")
        if qid is not None:
            self._queries = _vectors.numbered(qid, self.num_row(), "qid")
        for role, bound in zip(_BOUNDS, (label_lower_bound, label_upper_bound), strict=True):
            if bound is not None:
                self._bounds = self._bounds | {role: self._per_row(bound, role)}
        if feature_weights is not None:
            self._demands = self._demands | {"feature_weights": feature_weights}
        setters = (self.set_group, self.set_label, self.set_weight, self.set_base_margin)
        for setter, values in zip(setters, (group, label, weight, base_margin), strict=True):
            if values is not None:
                setter(values)

    def set_label(self, label: Any) -> None:
        labels = None if label is None else _vectors.as_floats(label, "label")
        has_targets = labels is not None and _vectors.has_columns(labels, self.num_row())
        self._label = (
            labels
            if labels is None or has_targets
            else _vectors.one_per_row(labels, self.num_row(), "label")
        )

    def set_weight(self, weight: Any) -> None:
        """Weights per query may come before the queries do."""
        weights = None if weight is None else _vectors.as_floats(weight, "weight")
        if weights is not None and not (weights.ndim == 1 and len(weights) < self.num_row()):
            weights = _vectors.one_per_row(weights, self.num_row(), "weight")
        self._weight = weights

    def set_base_margin(self, margin: Any) -> None:
        self._base_margin = None if margin is None else _vectors.margins(margin, self.num_row())
        self._notes = {
            role: name
            for role, name in self._notes.items()
            if role not in (BASE_MARGIN_COLUMN, BASE_MARGIN_COLUMNS)
        }

    def set_group(self, group: Any) -> None:
        sizes = _vectors.as_floats(group, "group")
        if (
            sizes.ndim != 1
            or not (sizes > 0).all()
            or (sizes % 1).any()
            or sizes.sum() != self.num_row()
        ):
            raise DataError(
                f"group must hold the queries' sizes, whole numbers above 0 that add up to the "
                f"{self.num_row()} rows; for each row's query, use qid"
            )
        self._queries = np.repeat(np.arange(len(sizes), dtype=np.int64), sizes.astype(np.intp))

    def slice(self, rindex: Any) -> Self:
        """A copy of the rows with these numbers, or of those that a mask selects."""
        given = np.asarray(rindex)
        try:
            rows = np.arange(self.num_row())[given if given.size else []].reshape(-1)
        except IndexError as error:
            raise DataError(f"the rows must be numbers or a mask: {error}") from None
        part, weights = copy.copy(self), self._weights_by_row()
        part._features = self._features.take(rows)
        part._label = None if self._label is None else self._label[rows]
        part._weight = None if weights is None else weights[rows]
        part._bounds = {role: bound[rows] for role, bound in self._bounds.items()}
        if self._queries is not None:
            part._queries = _vectors.numbered(self._queries[rows], len(rows), "qid")
        if isinstance(self._base_margin, np.ndarray):
            if self._base_margin.size % self.num_row():
                raise DataError(
                    f"base_margin has {self._base_margin.size} values for {self.num_row()} rows"
                )
            part._base_margin = self._base_margin.reshape(self.num_row(), -1)[rows].reshape(-1)
        return part

    def _per_row(self, values: Any, role: str) -> Floats:
        return _vectors.one_per_row(_vectors.as_floats(values, role), self.num_row(), role)

    def _weights_by_row(self) -> Floats | None:
        weights, queries = self._weight, self._queries
        if (
            weights is not None
            and queries is not None
            and len(weights) == len(self.get_group()) < len(queries)
        ):
            return weights[queries]
        return None if weights is None else _vectors.one_per_row(weights, self.num_row(), "weight")

    def _margins(self, notes: dict[str, str]) -> Floats | float | None:
        """Its own base margins, else those in the columns that training took them from."""
        found = [self._features.frame.find(name) for name in offset_columns(notes)]
        if self._base_margin is not None or not found or any(each is None for each in found):
            return self._base_margin
        return np.column_stack([_vectors.as_floats(each, "base_margin") for each in found]).ravel()

    def _query_numbers(self, notes: dict[str, str]) -> NDArray[np.int64] | None:
        """Its own queries, else those in the column that training took them from."""
        ids = self._features.frame.find(notes.get(QUERY_COLUMN))
        if self._queries is not None or ids is None:
            return self._queries
        return _vectors.numbered(ids, self.num_row(), "qid")

    def _lend(
        self,
        names: Sequence[str] | None,
        columns: dict[str, str],
        objective: str,
        may_mix: bool = False,
    ) -> Lent:
        """For a model of these features, which remembers these other columns."""
        labels, upper = self._label, None
        if self._bounds and (objective == "survival:aft" or labels is None):
            if len(self._bounds) < len(_BOUNDS):
                raise DataError("label_lower_bound and label_upper_bound must both be given")
            labels, upper = (self._bounds[role] for role in _BOUNDS)
        elif objective == "survival:aft" and labels is not None and labels.shape[1:] == (2,):
            labels, upper = labels.T.copy()
        if labels is not None and upper is not None:
            labels = np.where(np.isneginf(labels), 0, labels)
        if labels is None:
            raise DataError("training and evaluation need labels; pass label= to the Dataset")
        rows, features = self._features.shape
        if not features:
            raise DataError(
                f"found 0 feature(s) (shape=({rows}, 0)) while a minimum of 1 is required."
            )

        def read() -> Generator[_core.Table]:
            return (batch.table(names, may_mix) for batch in self._features.batches())

        is_stream = isinstance(self._features.frame, Stream)
        return Lent(
            Batches(rows, read, *self._share)
            if is_stream
            else self._features.table(names, may_mix),
            labels if labels.ndim == 2 else labels[:, np.newaxis],
            upper,
            self._weights_by_row(),
            self._margins(columns),
            self._query_numbers(columns),
        )


class QuantileDataset(Dataset):
    """A `Dataset` that also sets `max_bin`.

    Every fit bins its evaluation sets as it bins its training set, which is all that `ref` asks.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: Dataset | None = None,
        **info: Any,
    ) -> None:
        if not isinstance(ref, Dataset | None):
            raise ParameterError(f"ref must be the training set, not {type(ref).__name__}")
        super().__init__(data, label, **info)
        self._demands["max_bin"] = max_bin
