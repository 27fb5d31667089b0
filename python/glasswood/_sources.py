"""Whatever users pass as rows to fit on: a frame, or one of the kinds of stream."""

import itertools
import os
import pickle
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ._frames import Frame, as_frame, is_instance
from ._streams import Stream, frames, is_batch

# Up to this size, a query's result or an iterator's batches stay in memory.
MAX_HELD_BYTES = 128 << 20
# A plan with any of these may give another order or other last digits each time that it runs.
_UNSTEADY = (
    r"AGGREGATE|JOIN|UNIQUE|SORT|TOP.?K|PYTHON|OPAQUE|python_udf|maintain_order: false|"
    r"\.(sample\w*|shuffle|unique|mode|value_counts|top_k\w*|sort_by|sum|mean|std|var|over)\("
)
_TABLE_MARKS = ("shape", "__array__", "__arrow_c_stream__")


class DataIter:
    """The base of a source of batches that can start again, as in XGBoost.

    Args:
        cache_prefix: If given, the batches are read once and kept in a file in this path's folder.
    """

    cache_prefix: str | None = None

    def __init__(self, cache_prefix: str | None = None) -> None:
        self.cache_prefix = cache_prefix

    def next(self, input_data: Callable[..., None]) -> bool:
        """Calls `input_data(data=X, label=y)` with the next batch, or returns false at the end.

        It also takes `Dataset`'s other values per row and per feature.
        """
        raise NotImplementedError

    def reset(self) -> None:
        """Goes back to the first batch."""
        raise NotImplementedError

    def _read(self) -> Iterator[tuple[Any, dict[str, Any]]]:
        batches: list[tuple[Any, dict[str, Any]]] = []
        self.reset()
        while self.next(lambda data, **brought: batches.append((data, brought))):
            yield from batches
            batches.clear()


class _Spool:
    """Keeps batches that can be read only once, in a file that has no name."""

    def __init__(self, folder: str | None) -> None:
        import tempfile

        self._file = tempfile.SpooledTemporaryFile(MAX_HELD_BYTES, dir=folder)  # noqa: SIM115
        if folder is not None:
            self._file.rollover()
        self._starts: list[int] = []
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def keep(self, batches: Iterable[Frame]) -> Iterator[Frame]:
        for batch in batches:
            self._starts.append(self._file.tell())
            brought, batch.brought = batch.brought, {}
            pickle.dump(batch, self._file)
            batch.brought = brought
            yield batch

    def __call__(self) -> Iterator[Frame]:
        for start in self._starts:
            with self._lock:
                self._file.seek(start)
                batch = pickle.load(self._file)
            yield batch


def as_rows(data: Any, kept: Sequence[Any] = ()) -> Frame:
    """`kept` are arguments that may name its columns."""
    if is_instance(data, "polars", "LazyFrame"):
        return _of_query(data, kept)
    if isinstance(data, DataIter) and data.cache_prefix is not None:
        return _read_once(data._read(), kept, os.path.dirname(os.path.abspath(data.cache_prefix)))
    if isinstance(data, DataIter):
        return _read_often(data._read(), data._read, kept)
    if isinstance(data, Iterator):
        return _read_once(data, kept)
    if callable(data):
        return _read_often(data(), data, kept)
    if isinstance(data, list | tuple) and data and is_batch(data[0]):
        return _read_often(data, data.__iter__, kept)
    # Such as a loader, which may shuffle each time that it starts.
    is_table = isinstance(data, Sequence | Mapping) or any(
        hasattr(data, own) for own in _TABLE_MARKS
    )
    return _read_once(data, kept) if isinstance(data, Iterable) and not is_table else as_frame(data)


def _read_often(
    first: Iterable[Any], again: Callable[[], Iterable[Any]], kept: Sequence[Any]
) -> Frame:
    return Stream(frames(first), lambda: frames(again()), kept).unless_sparse()


def _read_once(batches: Iterable[Any], kept: Sequence[Any], folder: str | None = None) -> Frame:
    spool = _Spool(folder)
    return Stream(spool.keep(frames(batches)), spool, kept).unless_sparse()


def _of_query(query: Any, kept: Sequence[Any]) -> Frame:
    import polars as pl

    rest, held, size = iter(query.collect_batches()), [], 0
    for batch in rest:
        held.append(batch)
        if (size := size + batch.estimated_size()) > MAX_HELD_BYTES:
            break
    else:
        return as_frame(pl.concat(held) if held else query.clear().collect())
    first = itertools.chain((held.pop(0) for _ in range(len(held))), rest)
    if re.search(_UNSTEADY, query.explain()):
        return _read_once(first, kept)
    return _read_often(first, query.collect_batches, kept)
