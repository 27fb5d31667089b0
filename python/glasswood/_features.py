"""Whatever users pass as X, as a table for the core."""

import sys
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from .errors import DataError, DataTypeError

_CATEGORICAL_TYPES = ("c",)
_NUMERIC_TYPES = ("q", "float", "int", "i")


class Features:
    """A frame or a matrix. Its values are borrowed, and read only when a table is asked for."""

    names: list[str] | None

    def __init__(
        self,
        data: Any,
        *,
        names: Sequence[str] | None = None,
        types: Sequence[str] | None = None,
        missing: float | None = None,
        exclude: Collection[str] = (),
    ) -> None:
        """`data` comes from `collect`. The columns in `exclude` are not features."""
        self.source = data
        self._missing = np.nan if missing is None else float(missing)
        self._tables: dict[tuple[int, ...] | None, _core.Table] = {}
        own_names = column_names(data)
        self._positions: Sequence[int] = range(data.shape[1])
        if own_names is not None:
            self._positions = [at for at, name in enumerate(own_names) if name not in exclude]
            own_names = [own_names[at] for at in self._positions]
        self.shape: tuple[int, int] = (data.shape[0], len(self._positions))
        self.names = own_names if names is None else self._checked_names(names, own_names)
        self._categorical = set() if types is None else self._categorical_among(types)

    def table(self, wanted: Sequence[str] | None = None) -> _core.Table:
        """All features, or for a model that finds its own by name, just those."""
        kept = None
        if wanted is not None and self.names is not None and wanted != self.names:
            names = set(wanted)
            # With one absent, the core suggests a name from among the others.
            if names.issubset(self.names) and not _is_float_matrix(self.source):
                kept = tuple(at for at, name in enumerate(self.names) if name in names)
        if kept not in self._tables:
            self._tables[kept] = self._convert(range(self.shape[1]) if kept is None else kept)
        return self._tables[kept]

    def column(self, name: str) -> Any:
        """The frame's column of this name, feature or not, if there is one."""
        return find_column(self.source, name)

    def locate(self, wanted: Sequence[str] | None) -> tuple[Any, list[int]]:
        """The data, and where in it a model that accepted it found its features."""
        if wanted is None or self.names is None:
            return self.source, list(self._positions)
        places = dict(zip(self.names, self._positions, strict=True))
        # LightGBM's files spell spaces as underscores.
        places = {name.replace(" ", "_"): at for name, at in places.items()} | places
        return self.source, [places[name] for name in wanted]

    def _convert(self, kept: Sequence[int]) -> _core.Table:
        data = self.source
        names = None if self.names is None else [self.names[at] for at in kept]
        categorical = [place for place, at in enumerate(kept) if at in self._categorical]
        if _is_pandas(data) and len(kept) == data.shape[1] and _has_one_float_type(data):
            data = _as_matrix(data.to_numpy())
        if _is_float_matrix(data):
            return _core.Table(data, names, categorical, self._missing)

        from . import _columns

        labelled = zip(names or map(str, kept), (self._positions[at] for at in kept), strict=True)
        if isinstance(data, np.ndarray):
            columns = [_columns.from_numpy(name, data[:, at]) for name, at in labelled]
        elif _is_pandas(data):
            series = [column for _, column in data.items()]
            columns = [_columns.from_pandas(name, series[at]) for name, at in labelled]
        else:
            series = data.get_columns()
            columns = [_columns.from_polars(name, series[at]) for name, at in labelled]
        return _core.Table(columns, names, categorical, self._missing)

    def _checked_names(self, given: Sequence[str], own: list[str] | None) -> list[str]:
        names = [str(name) for name in given]
        if len(names) != self.shape[1]:
            raise DataError(f"got {len(names)} feature_names for {self.shape[1]} columns")
        if own is not None and names != own and set(names) == set(own):
            raise DataError("feature_names are the frame's own names in another order; omit them")
        return names

    def _categorical_among(self, types: Sequence[str]) -> set[int]:
        if len(types) != self.shape[1]:
            raise DataError(f"got {len(types)} feature_types for {self.shape[1]} columns")
        for kind in set(types).difference(_CATEGORICAL_TYPES, _NUMERIC_TYPES):
            raise DataError(f"feature_types holds {kind!r}; use 'c' for categories, else 'q'")
        return {at for at, kind in enumerate(types) if kind in _CATEGORICAL_TYPES}


def collect(data: Any, needed: Collection[str] | None = None) -> Any:
    """An eager Polars or pandas frame, or a two-dimensional array.

    A lazy frame computes only the `needed` columns, if it has them all.
    """
    if isinstance(data, np.ndarray):
        return _as_matrix(data)
    if _is_pandas(data) or _is_instance(data, "polars", "DataFrame"):
        return data
    if _is_instance(data, "polars", "LazyFrame"):
        names = data.collect_schema().names()
        if needed is not None and set(needed).issubset(names):
            data = data.select(sys.modules["polars"].nth([names.index(n) for n in set(needed)]))
        return data.collect()
    if hasattr(data, "tocsr"):
        raise DataTypeError("sparse input is not supported; pass X.toarray()")
    if hasattr(data, "__arrow_c_stream__") and len(getattr(data, "shape", (0, 0))) == 2:
        import polars as pl

        return pl.DataFrame(data)
    if data is None or isinstance(data, str | bytes | dict):
        raise DataTypeError(f"X must be a frame, an array or a list of rows, not {type(data)}")
    try:
        matrix = np.asarray(data)
    except ValueError as error:
        raise DataError(f"the rows of X must have one length: {error}") from error
    # NumPy turns the numbers in a list into text if any value is text.
    return _as_matrix(np.asarray(data, dtype=object) if matrix.dtype.kind == "U" else matrix)


def column_names(data: Any) -> list[str] | None:
    if isinstance(data, np.ndarray):
        return None
    if not _is_pandas(data):
        return list(data.columns)
    names = [str(name) for name in data.columns.tolist()]
    if len(set(names)) < len(names):
        raise DataError(f"two columns are named {Counter(names).most_common(1)[0][0]!r}")
    return names


def find_column(data: Any, name: str) -> Any:
    names = column_names(data) or []
    if name not in names:
        return None
    return data.iloc[:, names.index(name)] if _is_pandas(data) else data.get_column(name)


def without_column(data: Any, name: str) -> Any:
    """A frame that shares all the other columns."""
    kept = [at for at, other in enumerate(column_names(data) or []) if other != name]
    return (
        data.iloc[:, kept] if _is_pandas(data) else type(data)([data.to_series(at) for at in kept])
    )


def _as_matrix(array: NDArray[Any]) -> NDArray[Any]:
    """Numbers become aligned floats with forward strides; most arrays already are."""
    if array.ndim != 2:
        raise DataError(
            f"X must have rows and columns, but its shape is {array.shape}. Reshape your data with "
            "X.reshape(-1, 1) for one feature or X.reshape(1, -1) for one row"
        )
    kind = array.dtype.kind
    if kind == "c":
        raise DataTypeError("Complex data not supported")
    if kind in "biuf":
        is_short = array.itemsize <= (4 if kind == "f" else 2)
        array = array.astype(np.float32 if is_short else np.float64, copy=False)
    if hasattr(array, "filled"):
        masked: Any = array
        array = (masked if kind in "biuf" else masked.astype(object)).filled(np.nan)
    if not array.flags.aligned or any(s < 0 or s % array.itemsize for s in array.strides):
        array = array.copy()
    return np.asarray(array)


def _is_float_matrix(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.kind == "f"


def _has_one_float_type(frame: Any) -> bool:
    types = set(frame.dtypes)
    return types in ({np.dtype(np.float32)}, {np.dtype(np.float64)})


def _is_pandas(data: Any) -> bool:
    return _is_instance(data, "pandas", "DataFrame")


def _is_instance(data: Any, module: str, name: str) -> bool:
    """An object cannot come from a library that is not loaded, so this never imports one."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))
