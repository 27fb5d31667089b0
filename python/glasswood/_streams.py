"""Rows that come batch by batch, which a fit reads several times and never holds."""

import functools
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _vectors
from ._frames import Frame, as_frame, is_instance
from ._vectors import Pieces
from .errors import DataError

# A reading is compared with the first by so many columns: in the first rows, and then ever fewer.
_WITNESSES = 8
_STEPS = ((0, 64, 1), (64, 1 << 16, 64), (1 << 16, 1 << 62, 4096))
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
        batches = iter(first)
        if (batch := next(batches, None)) is None:
            raise DataError("there are no batches; an iterator can be used only once")
        self._model, self.names, self.shape = batch.take(np.arange(0)), batch.names, batch.shape
        named = {name for each in kept for name in _vectors.names(batch, each)}
        columns = {name: Pieces(name) for name in named & set(batch.names or ())}
        roles, rows, self._digests = sorted(batch.brought), 0, self._blank_digests()
        per_feature = {role: batch.brought[role] for role in roles if role in _PER_FEATURE}
        per_row = {role: Pieces(role) for role in roles if role not in _PER_FEATURE}
        while batch is not None:
            self._check(batch, rows)
            self._digest(batch, rows, self._digests)
            if sorted(batch.brought) != roles:
                raise DataError(
                    f"the batch from row {rows} has {sorted(batch.brought)} besides its features, "
                    f"but the first has {roles}"
                )
            for name, pieces in columns.items():
                pieces.add(batch.find(name))
            for role, pieces in per_row.items():
                _check_length(batch, role, pieces.add(batch.brought[role]), rows)
            rows, batch = rows + batch.shape[0], next(batches, None)
        self.shape = (rows, self.shape[1])
        self._columns = {name: pieces.joined() for name, pieces in columns.items()}
        self.brought = per_feature | {role: pieces.joined() for role, pieces in per_row.items()}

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
        starts = (
            (max(first + -first % step, start), min(end, stop), step)
            for start, stop, step in _STEPS
        )
        rows = np.concatenate([np.arange(*own) for own in starts]) - first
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
            pieces = Pieces(name)
            for batch in self.batches():
                pieces.add(batch.find(name))
            self._columns[name] = pieces.joined()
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
            case tuple((X, *rest)) | list((X, *rest)) if len(rest) <= 2 and (
                isinstance(batch, tuple) or is_batch(batch)
            ):
                brought = dict(zip(("label", "weight"), rest, strict=False))
            case X:
                brought = {}
        frame = as_frame(X)
        frame.brought = {role: values for role, values in brought.items() if values is not None}
        yield frame


def is_batch(item: Any) -> bool:
    X = item[0] if isinstance(item, list | tuple) and item else item
    return is_instance(X, "polars", "LazyFrame") or len(getattr(X, "shape", ())) == 2


def _check_length(batch: Frame, role: str, shape: tuple[int, ...], first: int) -> None:
    is_by_query = role == "group" or (role == "weight" and batch.brought.keys() & {"group", "qid"})
    if shape[:1] != batch.shape[:1] and not (is_by_query and shape):
        raise DataError(
            f"the batch from row {first} has {batch.shape[0]} rows, "
            f"but its {role} has shape {shape}"
        )
