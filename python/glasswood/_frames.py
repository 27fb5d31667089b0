"""Whatever users pass as X, behind one interface."""

import functools
import json
import sys
import weakref
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _core
from .errors import DataError, DataTypeError

if TYPE_CHECKING:
    import polars as pl

# Up to this many cells, copying a pandas frame into a matrix is quicker than sharing its columns.
_FEW_CELLS = 1_000_000
# Up to this many rows, so is making Python objects of a Polars frame.
_FEW_ROWS = 32
_NOT_PLAIN = ("Date", "Datetime", "Duration", "List", "Array", "Struct")

_LISTED: dict[int, tuple[list[Any], object]] = {}


class Frame:
    """Shares the caller's values, but not later changes to a frame's rows or columns."""

    names: list[str] | None
    shape: tuple[int, int]
    is_sparse = False
    brought: Mapping[str, Any] = MappingProxyType({})
    """Labels and the like that came with batches, by `Dataset`'s names for them."""

    def stacked(self, frames: Iterable[Frame]) -> Frame:
        """One frame with the rows of others like this one."""
        raise DataError("this needs all rows in memory; pass one frame, or work batch by batch")

    def _alike(self, frames: Iterable[Frame]) -> Iterator[Self]:
        for frame in frames:
            if not isinstance(frame, type(self)):
                raise DataError("the batches must all be of one kind, such as sparse matrices")
            yield frame

    def matrix(self) -> NDArray[Any] | tuple[Any, ...] | None:
        """All of it as one float array or its sparse parts, if that costs no large copy."""
        return None

    def take(self, rows: NDArray[np.intp]) -> Frame:
        raise NotImplementedError

    def column(self, at: int, name: str) -> _core.Column:
        raise NotImplementedError

    def table(self, positions: Sequence[int], names: list[str] | None) -> _core.Table | None:
        """These columns as they are, if the core can read them by itself."""
        return None

    def columns_at_once(self, positions: Sequence[int]) -> list[_core.Column] | None:
        """These columns, if there is a quicker way to them than one by one."""
        return None

    def series(self, at: int) -> Any:
        """A column in a form that NumPy can convert."""
        raise NotImplementedError

    def cells(self, at: int, rows: NDArray[np.intp]) -> NDArray[Any] | pl.Series:
        """Some of a column's values. In an array of objects, None is missing."""
        series: pl.Series = (
            self.series(at).alias("").gather(rows)
        )  # Polars takes some names for patterns.
        return series

    def snapshot(self, positions: list[int]) -> tuple[Frame, list[int]]:
        """A frame with these columns that is safe from the caller's writes, and their places."""
        return self, positions

    def order(self, at: int) -> tuple[list[Any] | None, bool]:
        """A column's categories as its type lists them, and whether the type calls them ordered."""
        return None, False

    def find(self, name: str | None) -> Any:
        """The series of this name, if there is one."""
        return (
            self.series(self.names.index(name))
            if name is not None and self.names and name in self.names
            else None
        )


class _Matrix(Frame):
    def __init__(self, array: NDArray[Any]) -> None:
        self._array = _as_matrix(array)
        self.names, self.shape = None, (len(array), array.shape[1])

    def matrix(self) -> NDArray[Any] | None:
        return self._array if self._array.dtype.kind == "f" else None

    def column(self, at: int, name: str) -> _core.Column:
        from ._columns import from_numpy

        return from_numpy(name, self._array[:, at])

    def cells(self, at: int, rows: NDArray[np.intp]) -> NDArray[Any]:
        cells = np.asarray(self._array[rows, at])
        if cells.dtype.kind not in "mM":
            return cells
        from ._columns import as_series

        return np.array(as_series(str(at), cells).to_list(), dtype=object)

    def snapshot(self, positions: list[int]) -> tuple[Frame, list[int]]:
        return _Matrix(self._array.copy("K")), positions

    def take(self, rows: NDArray[np.intp]) -> Frame:
        return _Matrix(self._array[rows])


class _Sparse(Frame):
    is_sparse = True

    def __init__(self, matrix: Any) -> None:
        _check_numbers(matrix)
        self._matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
        self.names, self.shape = None, matrix.shape

    def matrix(self) -> tuple[Any, ...]:
        own = self._matrix
        index = np.int32 if own.indptr.dtype == own.indices.dtype == np.int32 else np.int64
        places = tuple(np.require(each, index, ["C", "A"]) for each in (own.indptr, own.indices))
        values = np.require(own.data, _float_type(own.dtype), ["C", "A"])
        return own.shape, own.format == "csr", places, values

    def stacked(self, frames: Iterable[Frame]) -> Frame:
        return _Sparse(
            sys.modules["scipy.sparse"].vstack([own._matrix for own in self._alike(frames)])
        )

    @functools.cached_property
    def _by_column(self) -> Any:
        return self._matrix.tocsc()

    def cells(self, at: int, rows: NDArray[np.intp]) -> NDArray[Any]:
        return np.asarray(self._by_column[:, at : at + 1].toarray()[rows, 0])

    def snapshot(self, positions: list[int]) -> tuple[Frame, list[int]]:
        return _Sparse(self._matrix.copy()), positions

    def take(self, rows: NDArray[np.intp]) -> Frame:
        return _Sparse(self._matrix[rows])


class _Polars(Frame):
    def __init__(self, frame: Any) -> None:
        self._frame, self.names, self.shape = frame.clone(), frame.columns, frame.shape

    def column(self, at: int, name: str) -> _core.Column:
        from ._columns import from_polars

        return from_polars(name, self.series(at))

    def columns_at_once(self, positions: Sequence[int]) -> list[_core.Column] | None:
        from ._columns import PLAIN_TYPES

        frame = self._frame
        if 2 * len(positions) < self.shape[1] or set(map(type, frame.dtypes)) - PLAIN_TYPES:
            return None
        if "\0" in "".join(self.names or ()):
            return None
        # Exporting a whole frame copies its columns if their chunks differ.
        if self.shape[0] * self.shape[1] > _FEW_CELLS and max(frame.n_chunks("all")) > 1:
            return None
        return _core.Column.of_frame(frame, list(positions))

    def series(self, at: int) -> Any:
        return self._frame.to_series(at)

    def take(self, rows: NDArray[np.intp]) -> Frame:
        return _Polars(self._frame[rows])

    def stacked(self, frames: Iterable[Frame]) -> Frame:
        return _Polars(sys.modules["polars"].concat(own._frame for own in self._alike(frames)))

    def order(self, at: int) -> tuple[list[Any] | None, bool]:
        dtype = self.series(at).dtype
        is_enum = is_instance(dtype, "polars", "Enum")
        return dtype.categories.to_list() if is_enum else None, False


class _Pandas(Frame):
    def __init__(self, frame: Any) -> None:
        self._frame = frame.copy(deep=False)
        self.names, self.shape = _distinct(frame.columns.tolist()), frame.shape

    def matrix(self) -> NDArray[Any] | None:
        if set(self._frame.dtypes) not in ({np.dtype(np.float32)}, {np.dtype(np.float64)}):
            return None
        # Strided columns are those of one row-major array, which pandas then hands back as it is.
        if self._frame.size > _FEW_CELLS and self.series(0).to_numpy().flags.contiguous:
            return None
        return _as_matrix(self._frame.to_numpy())

    def column(self, at: int, name: str) -> _core.Column:
        from ._columns import from_pandas

        return from_pandas(name, self.series(at))

    def table(self, positions: Sequence[int], names: list[str] | None) -> _core.Table | None:
        # The core holds the GIL while it reads objects.
        is_small = self._frame.size <= _FEW_CELLS
        return _core.Table.of_pandas(self._frame, positions, names) if is_small else None

    @functools.cached_property
    def _series(self) -> list[Any]:
        return [series for _, series in self._frame.items()]

    def series(self, at: int) -> Any:
        return self._series[at]

    def take(self, rows: NDArray[np.intp]) -> Frame:
        return _Pandas(self._frame.iloc[rows])

    def order(self, at: int) -> tuple[list[Any] | None, bool]:
        dtype = self.series(at).dtype
        if (
            not is_instance(dtype, "pandas", "CategoricalDtype")
            or dtype.categories.dtype.kind in "mM"
        ):
            return None, False
        is_numeric = dtype.categories.dtype.kind in "iuf"
        return [
            level if is_numeric else str(level) for level in dtype.categories.tolist()
        ], dtype.ordered

    def cells(self, at: int, rows: NDArray[np.intp]) -> NDArray[Any]:
        series = self._frame.iloc[rows, at]
        if series.dtype.kind not in "iuf":
            return np.asarray(series.astype(object).where(series.notna(), None))
        return np.asarray(series.to_numpy(float, na_value=np.nan) if series.hasnans else series)

    def snapshot(self, positions: list[int]) -> tuple[Frame, list[int]]:
        return _Pandas(self._frame.iloc[:, positions].copy()), list(range(len(positions)))


class _Arrow(Frame):
    def __init__(self, table: Any) -> None:
        from_pandas = json.loads((table.schema.metadata or {}).get(b"pandas", "{}"))
        index = [
            name for name in from_pandas.get("index_columns", ()) if name in table.schema.names
        ]
        self._table = table.drop_columns(index)
        self.names, self.shape = _distinct(self._table.schema.names), self._table.shape

    def column(self, at: int, name: str) -> _core.Column:
        return _core.Column(name, self._table.column(at))

    def series(self, at: int) -> Any:
        import polars as pl

        return pl.Series(self._table.column(at))

    def take(self, rows: NDArray[np.intp]) -> Frame:
        return _Arrow(self._table.take(rows).replace_schema_metadata())

    def __getstate__(self) -> dict[str, Any]:
        # The pickle of a slice would hold all that it was cut from.
        return vars(self.take(np.arange(self.shape[0])))


def as_frame(data: Any, needed: Collection[str] | None = None) -> Frame:
    """A lazy frame computes only the `needed` columns, if it has them all."""
    if isinstance(data, Frame):
        return data
    if isinstance(data, np.ndarray):
        return _Matrix(data)
    if is_instance(data, "polars", "LazyFrame"):
        places = {name: at for at, name in enumerate(data.collect_schema().names())}
        if needed is not None and places.keys() >= set(needed):
            data = data.select(sys.modules["polars"].nth([places[name] for name in set(needed)]))
        return _Polars(data.collect())
    if is_instance(data, "polars", "DataFrame"):
        return _Polars(data)
    if is_instance(data, "pandas", "DataFrame"):
        return _Pandas(data)
    if hasattr(data, "tocsr"):
        return _Sparse(data)
    if hasattr(data, "__arrow_c_stream__") and len(getattr(data, "shape", (0, 0))) == 2:
        if type(data).__module__.startswith("pyarrow"):
            return _Arrow(sys.modules["pyarrow"].table(data))
        import polars as pl

        return _Polars(pl.DataFrame(data))
    if hasattr(data, "__dask_graph__") and hasattr(data, "columns"):
        raise DataTypeError("a Dask frame goes to glasswood.dask; or compute it first")
    if isinstance(data, Iterator):
        raise DataTypeError("an iterator of batches is for fitting; score the batches one by one")
    first = data[0] if isinstance(data, list) and data else None
    if data is None or isinstance(data, str | bytes | dict) or isinstance(first, dict):
        raise DataTypeError(
            f"X must be a frame, an array or a list of rows, not {type(data).__name__}; "
            "make a DataFrame of files or dictionaries first"
        )
    return _Matrix(from_sequence(data, "the rows of X must have one length"))


def as_plain_rows(data: Any) -> tuple[Any, list[str] | None]:
    """Small data in a form that the core reads directly, with its names; or else as it is."""
    if type(data) is np.ndarray:
        is_short = data.dtype.kind in "biu" and data.size <= _FEW_CELLS
        return data.astype(np.float64) if is_short else data, None
    if not is_instance(data, "polars", "DataFrame"):
        return data, None
    rows, width = data.shape
    # Python's dates end at the year 9999, and the core reads none of them as objects.
    if rows <= _FEW_ROWS and not any(
        kind.__name__ in _NOT_PLAIN for kind in set(map(type, data.dtypes))
    ):
        return data.rows(), data.columns
    frame = _Polars(data)
    columns = frame.columns_at_once(range(width)) if rows * width <= _FEW_CELLS else None
    return (columns, frame.names) if columns else (None, None)


def listed(index: Any) -> list[Any]:
    """A pandas index's values, for the core. Slices of a frame share its columns' categories."""
    key = id(index)
    if (entry := _LISTED.get(key)) is None:
        entry = _LISTED[key] = index.tolist(), weakref.ref(index, lambda _: _LISTED.pop(key, None))
    return entry[0]


def from_sequence(values: Any, complaint: str) -> NDArray[Any]:
    """As `np.asarray`, which turns numbers into text, or durations, if any value is such."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise DataError(f"{complaint}: {error}") from error
    is_listed = isinstance(values, list | tuple)
    is_mixed = array.dtype.kind == "m" and is_listed and isinstance(values[0], list | tuple)
    if is_mixed or (array.dtype.kind == "U" and is_listed):
        return np.asarray(values, dtype=object)
    return array


def _distinct(labels: list[Any]) -> list[str]:
    names = [str(label) for label in labels]
    if len(set(names)) < len(names):
        raise DataError(f"two columns are named {Counter(names).most_common(1)[0][0]!r}")
    return names


def is_instance(data: Any, module: str, name: str) -> bool:
    """An object cannot come from a library that is not loaded, so this never imports one."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _check_numbers(array: Any) -> None:
    if array.ndim != 2:
        raise DataError(
            f"X must have rows and columns, but its shape is {array.shape}. Reshape your data with "
            "X.reshape(-1, 1) for one feature or X.reshape(1, -1) for one row"
        )
    if array.dtype.kind == "c":
        raise DataTypeError("Complex data not supported")
    _core.check_shape(array.shape)


def _float_type(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    return np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64


def _as_matrix(array: NDArray[Any]) -> NDArray[Any]:
    """Numbers become aligned floats with forward strides; most arrays already are."""
    _check_numbers(array)
    kind = array.dtype.kind
    if kind in "biuf":
        array = array.astype(_float_type(array.dtype), copy=False)
    if hasattr(array, "filled"):
        masked: Any = array
        array = (masked if kind in "biuf" else masked.astype(object)).filled(np.nan)
    if not array.flags.aligned or any(s < 0 or s % array.itemsize for s in array.strides):
        array = array.copy()
    return np.asarray(array)
