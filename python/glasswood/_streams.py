"""Rows that come batch by batch, which a fit reads several times and never holds."""

import functools
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _vectors
from ._frames import Frame, as_frame
from .errors import DataError

# A reading is compared with the first by so many columns, in the first rows and then at intervals.
_WITNESSES = 8
_FIRST_ROWS = 64
_ROW_STEP = 4096
_PER_FEATURE = ("feature_names", "feature_types", "feature_weights")


class Stream(Frame):
    """All readings must give the same rows, but may divide them differently.

    Args:
        first: The first reading.
        again: Starts each later one.
        kept: Arguments that may name columns. Those are gathered in the first reading.
    """

    def __init__(
        self, first: Iterable[Frame], again: Callable[[], Iterable[Frame]], kept: Sequence[Any]
    ) -> None:
        self._again = again
        columns: dict[str, list[NDArray[Any]]] = {}
        brought: dict[str, list[Any]] = {}
        rows = None
        for batch in first:
            if rows is None:
                self._model, rows = batch.take(np.arange(0)), 0
                self.names, self.shape = batch.names, batch.shape
                named = {name for each in kept for name in _vectors.names(batch, each)}
                columns = {name: [] for name in named & set(batch.names or ())}
                brought = {role: [] for role in batch.brought}
                digests = self._blank_digests()
            self._check(batch, rows)
            self._digest(batch, rows, digests)
            if batch.brought.keys() != brought.keys():
                raise DataError(
                    f"the batch from row {rows} has {sorted(batch.brought)} besides its features, "
                    f"but the first has {sorted(brought)}"
                )
            for name, pieces in columns.items():
                pieces.append(_copied(batch.find(name), name))
            for role, pieces in brought.items():
                pieces.append(_brought(batch, role, rows))
            rows += batch.shape[0]
        if rows is None:
            raise DataError("there are no batches; an iterator can be used only once")
        self.shape, self._digests = (rows, self.shape[1]), digests
        self._columns = {name: _joined(pieces, name) for name, pieces in columns.items()}
        self.brought = {
            role: pieces[0] if role in _PER_FEATURE else _joined(pieces, role)
            for role, pieces in brought.items()
        }

    def batches(self) -> Generator[Frame]:
        rows, digests = 0, self._blank_digests()
        for batch in self._again():
            self._check(batch, rows)
            self._digest(batch, rows, digests)
            rows += batch.shape[0]
            if rows > self.shape[0]:
                break
            yield batch
        if rows != self.shape[0] or digests != self._digests:
            raise DataError(
                "the batches differ from one reading to the next, and a fit reads them several "
                "times; pass them as an iterator, such as a LazyFrame's collect_batches(), which "
                "is read once"
            )

    def places(self, batch: Frame, positions: Sequence[int]) -> Sequence[int]:
        """Where a batch has these of the stream's columns."""
        if batch.names is None or self.names is None or batch.names == self.names:
            return positions
        own = {name: at for at, name in enumerate(batch.names)}
        return [own[self.names[at]] for at in positions]

    def _check(self, batch: Frame, first: int) -> None:
        if batch.names != self.names and (odd := set(batch.names or ()) ^ set(self.names or ())):
            raise DataError(
                f"the batch from row {first} and the first differ in column {min(odd)!r}"
            )
        if batch.shape[1] != self.shape[1]:
            raise DataError(
                f"the batch from row {first} has {batch.shape[1]} columns, "
                f"but the first {self.shape[1]}"
            )

    def _blank_digests(self) -> list[int]:
        return [0] * min(_WITNESSES, self.shape[1])

    def _digest(self, batch: Frame, first: int, digests: list[int]) -> None:
        end = first + batch.shape[0]
        later = np.arange(max(first + -first % _ROW_STEP, _ROW_STEP), end, _ROW_STEP)
        rows = np.r_[np.arange(first, min(end, _FIRST_ROWS)), later] - first
        witnesses = np.linspace(0, self.shape[1] - 1, len(digests), dtype=int).tolist()
        for at, position in enumerate(self.places(batch, witnesses) if len(rows) else ()):
            cells = batch.cells(position, rows)
            # Python's dates end sooner than Polars' do.
            if not isinstance(cells, np.ndarray) and cells.dtype.is_temporal():
                cells = cells.to_physical()
            digests[at] = zlib.crc32(
                "".join(map(repr, cells)).encode(errors="replace"), digests[at]
            )

    def series(self, at: int) -> Any:
        name = (self.names or [])[at]
        if name not in self._columns:
            self._columns[name] = _joined(
                [_copied(batch.find(name), name) for batch in self.batches()], name
            )
        return self._columns[name]

    def order(self, at: int) -> tuple[list[Any] | None, bool]:
        return self._model.order(at)

    def unless_sparse(self) -> Frame:
        """Sparse batches are stacked: that takes less memory than a bin for every cell."""
        if not self._model.is_sparse:
            return self
        self._whole.brought = self.brought
        return self._whole

    @functools.cached_property
    def _whole(self) -> Frame:
        """For all but fits and predictions."""
        return self._model.stacked(self.batches())

    def matrix(self) -> NDArray[Any] | tuple[Any, ...] | None:
        return self._whole.matrix()

    def column(self, at: int, name: str) -> _core.Column:
        return self._whole.column(at, name)

    def cells(self, at: int, rows: NDArray[np.intp]) -> Any:
        return self._whole.cells(at, rows)

    def take(self, rows: NDArray[np.intp]) -> Frame:
        return self._whole.take(rows)


def frames(batches: Iterable[Any]) -> Iterator[Frame]:
    """Each is X, or a tuple of X, y and perhaps weights, or of X and a dict of such things."""
    for batch in batches:
        match batch:
            case tuple((X, dict(brought))):
                pass
            case tuple((X, *rest)) if len(rest) <= 2:
                brought = dict(zip(("label", "weight"), rest, strict=False))
            case X:
                brought = {}
        frame = as_frame(X)
        frame.brought = {role: values for role, values in brought.items() if values is not None}
        yield frame


def _copied(values: Any, role: str) -> NDArray[Any]:
    """A view would keep its whole batch alive."""
    return _vectors.as_array(values, role).copy()


def _brought(batch: Frame, role: str, first: int) -> Any:
    if role in _PER_FEATURE:
        return batch.brought[role]
    values = _copied(batch.brought[role], role)
    is_by_query = role == "group" or (role == "weight" and batch.brought.keys() & {"group", "qid"})
    if values.shape[:1] != batch.shape[:1] and not (is_by_query and values.ndim):
        raise DataError(
            f"the batch from row {first} has {batch.shape[0]} rows, "
            f"but its {role} has shape {values.shape}"
        )
    return values


def _joined(pieces: list[NDArray[Any]], role: str) -> NDArray[Any]:
    try:
        return np.concatenate([piece for piece in pieces if len(piece)] or pieces)
    except (TypeError, ValueError) as error:
        raise DataError(f"the batches differ in the type or shape of {role}: {error}") from error
