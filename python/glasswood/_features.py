"""The columns of a frame that are features, as a table for the core."""

import copy
from collections.abc import Collection, Generator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._frames import Frame
from ._streams import Stream
from .errors import DataError, MixedTextError, ParameterError

_CATEGORICAL_TYPE = "c"
_NUMERIC_TYPES = ("q", "float", "int", "i")


class Features:
    """Columns are read only when a table is asked for, so those that no model needs never fail."""

    def __init__(
        self,
        frame: Frame,
        *,
        names: Sequence[str] | None,
        types: Sequence[str] | None,
        missing: float | None,
        exclude: Collection[str],
    ) -> None:
        if not isinstance(missing, float | int | np.number | None):
            raise ParameterError(f"missing must be a number, not {missing!r}")
        _core.check_shape(frame.shape)
        self.frame = frame
        self._missing = np.nan if missing is None else float(missing)
        self._tables: dict[tuple[tuple[int, ...] | None, bool], _core.Table] = {}
        own_names = frame.names
        self._positions: Sequence[int] = range(frame.shape[1])
        if own_names is not None and exclude:
            self._positions = [at for at, name in enumerate(own_names) if name not in exclude]
            own_names = [own_names[at] for at in self._positions]
        self.shape = (frame.shape[0], len(self._positions))
        self.names = own_names if names is None else self._checked_names(names, own_names)
        self._types = None if types is None else self._checked_types(types)

    def table(self, wanted: Sequence[str] | None = None, may_mix: bool = False) -> _core.Table:
        """All features, or for a model that finds its own by name, just those.

        With `may_mix`, a column of both numbers and text becomes text.
        """
        kept = None
        if wanted is not None and self.names is not None and wanted != self.names:
            names = set(wanted)
            # With one absent, the core suggests a name from among the others.
            if names.issubset(self.names) and self.frame.names is not None:
                kept = tuple(at for at, name in enumerate(self.names) if name in names)
        if (kept, may_mix) not in self._tables:
            positions = range(self.shape[1]) if kept is None else kept
            self._tables[kept, may_mix] = self._convert(positions, may_mix)
        return self._tables[kept, may_mix]

    def batches(self) -> Generator[Self]:
        """The same features of each batch of a stream. Any other frame is one batch."""
        if not isinstance(self.frame, Stream):
            yield self
            return
        for batch in self.frame.batches():
            part = copy.copy(self)
            part.frame, part.shape = batch, (batch.shape[0], self.shape[1])
            part._positions = self.frame.places(batch, self._positions)
            yield part

    def take(self, rows: NDArray[np.intp]) -> Self:
        part = copy.copy(self)
        part.frame, part.shape = self.frame.take(rows), (len(rows), self.shape[1])
        return part

    def without(self, column: str) -> Self:
        kept = [
            at
            for at, place in enumerate(self._positions)
            if (self.frame.names or [])[place] != column
        ]
        other = copy.copy(self)
        other._positions, other.shape = (
            [self._positions[at] for at in kept],
            (self.shape[0], len(kept)),
        )
        other.names, other._types = (
            values and [values[at] for at in kept] for values in (self.names, self._types)
        )
        return other

    def named(self, names: Sequence[str] | None) -> Self:
        other = copy.copy(self)
        other.names = None if names is None else self._checked_names(names, self.names)
        return other

    def renames(self) -> dict[str, str]:
        """The given name of each of the frame's columns, if any differs from its own."""
        own = self.frame.names and [self.frame.names[at] for at in self._positions]
        return (
            dict(zip(own, self.names, strict=True))
            if own and self.names and own != self.names
            else {}
        )

    def rename(self, renames: dict[str, str]) -> None:
        """Applies the `renames` of another frame, if this one has all those columns."""
        if renames and self.names and renames.keys() <= set(self.names):
            self.names = [renames.get(name, name) for name in self.names]
            self._tables.clear()

    def markers(self, model: _core.Forest | _core.Ebm) -> tuple[float, ...]:
        """The numbers in it that count as missing to a model."""
        given = (self._missing, model.missing if isinstance(model, _core.Forest) else None)
        return tuple(each for each in given if each is not None and not np.isnan(each))

    def locate(self, wanted: Sequence[str] | None) -> list[int]:
        """Where in the frame a model that accepted it found its features."""
        if wanted is None or self.names is None:
            return list(self._positions)
        places = dict(zip(self.names, self._positions, strict=True))
        # LightGBM's files spell spaces as underscores.
        places = {name.replace(" ", "_"): at for name, at in places.items()} | places
        return [places[name] for name in wanted]

    def _convert(self, kept: Sequence[int], may_mix: bool) -> _core.Table:
        names = None if self.names is None else [self.names[at] for at in kept]
        types = [] if self._types is None else [self._types[at] for at in kept]
        categorical = [at for at, kind in enumerate(types) if kind == _CATEGORICAL_TYPE]
        is_in_order = isinstance(self._positions, range) or self._positions == sorted(
            self._positions
        )
        positions = [self._positions[at] for at in kept] if self.frame.names else []
        if (
            positions
            and not types
            and np.isnan(self._missing)
            and (table := self.frame.table(positions, names))
        ):
            return table
        matrix = self.frame.matrix() if is_in_order and len(kept) == self.frame.shape[1] else None
        if matrix is not None:
            return _core.Table(matrix, names, categorical, self._missing)
        labels = names or [str(at) for at in kept]
        positions = [self._positions[at] for at in kept]
        columns = self.frame.columns_at_once(positions) or [
            self._column(at, label, may_mix) for at, label in zip(positions, labels, strict=True)
        ]
        for label, column, kind in zip(labels, columns, types, strict=False):
            if column.is_categorical and kind != _CATEGORICAL_TYPE:
                raise DataError(
                    f"column {label!r} holds categories, but its feature type is {kind!r}"
                )
        return _core.Table(columns, names, categorical, self._missing)

    def _column(self, position: int, label: str, may_mix: bool) -> _core.Column:
        try:
            return self.frame.column(position, label)
        except MixedTextError as error:
            if not may_mix:
                raise
            return _core.Column(label, error.text)

    def _checked_names(self, given: Sequence[str], own: list[str] | None) -> list[str]:
        names = [str(name) for name in given]
        if len(names) != self.shape[1]:
            raise DataError(f"got {len(names)} feature_names for {self.shape[1]} columns")
        if own is not None and names != own and set(names) == set(own):
            raise DataError("feature_names are the frame's own names in another order; omit them")
        return names

    def _checked_types(self, types: Sequence[str]) -> list[str]:
        if len(types) != self.shape[1]:
            raise DataError(f"got {len(types)} feature_types for {self.shape[1]} columns")
        for kind in set(types).difference([_CATEGORICAL_TYPE], _NUMERIC_TYPES):
            raise DataError(f"feature_types holds {kind!r}; use 'c' for categories, else 'q'")
        return list(types)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_tables": {}}
