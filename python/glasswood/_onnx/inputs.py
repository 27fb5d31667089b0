"""A graph's inputs, and the numbers that its trees read from them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._export import Export
from ..errors import ExportError, ParameterError
from .graph import ML, Graph, tensor

_MISSING_INTEGER = -(2**63)


class Inputs:
    def __init__(
        self, graph: Graph, export: Export, dtype: Any, matrix: bool | None, missing: str | None
    ) -> None:
        self._graph, self._export = graph, export
        model, self.dtype = export.model, _float_type(dtype)
        if self.dtype == np.float32:
            export.portable.check_float32()
        self._signals = export.portable.signals()
        self._levels = {feature: export.portable.levels(feature) for feature in model.categorical}
        self.missing_text = self._missing_text(missing)
        types = [self._type(feature) for feature in range(model.features)]
        others = [
            name for name, own in zip(export.columns, types, strict=True) if own != self.dtype
        ]
        if matrix and others:
            raise ExportError(
                f"cannot export the model: column {others[0]!r} does not fit a matrix of "
                f"{self.dtype}; drop matrix=True"
            )
        self._matrix = None
        if matrix or (
            matrix is None
            and export.columns == model.labels
            and not (model.feature_names or others)
        ):
            self._matrix = graph.input("X", self.dtype, model.features)
        else:
            for name, own in zip(export.columns, types, strict=True):
                graph.input(name, own)

    def signals(self) -> tuple[str, NDArray[np.int64]]:
        """A float64 matrix, and each signal's column in it."""
        graph, parts = self._graph, []
        is_plain = [
            numbers is None and self._export.model.kind(feature) == "Number"
            for feature, numbers in self._signals
        ]
        order = sorted(range(len(is_plain)), key=lambda at: not is_plain[at])
        if plain := [self._signals[at][0] for at in order[: sum(is_plain)]]:
            parts.append(self._unmarked(self._numbers(plain)))
        positions: dict[int, str] = {}
        for feature, numbers in (self._signals[at] for at in order[len(plain) :]):
            if numbers is None:
                parts.append(self._numbers([feature]))
                continue
            positions[feature] = positions.get(feature) or self._position(feature)
            parts.append(graph("Gather", numbers, positions[feature]))
        if not parts:  # The trees still need to know the number of rows.
            rows = graph("Shape", self._matrix or self._export.columns[0])
            parts.append(graph("ConstantOfShape", rows, value=tensor([0.0])))
        return graph("Concat", *parts, axis=1), np.argsort(order or [0])

    def _type(self, feature: int) -> np.dtype[Any]:
        kind = self._levels[feature][0] if feature in self._levels else None
        if kind is None and self._export.model.kind(feature) != "Number":
            return np.dtype(np.float64)  # Seconds need all its digits.
        if kind == "numbers":
            spelt = [np.array(own, self.dtype)[0] for own in self._levels[feature][1]]
            if len(set(spelt)) < len(spelt):
                raise self._refusal(feature, f"categories that {self.dtype} cannot tell apart")
        return np.dtype({"texts": object, "integers": np.int64}.get(kind or "", self.dtype))

    def _missing_text(self, given: str | None) -> str:
        known = {text for kind, own in self._levels.values() if kind == "texts" for text in own}
        choices = ["", "<missing>"] if given is None else [given]
        for text in choices:
            if isinstance(text, str) and text not in known:
                return text
        raise ParameterError(f"missing_text must be a string that is no category, not {text!r}")

    def _numbers(self, features: list[int]) -> str:
        graph = self._graph
        if self._matrix:
            return graph.cast(graph("Gather", self._matrix, features, axis=1), np.float64)
        columns = [self._export.columns[feature] for feature in features]
        return graph.cast(graph("Concat", *columns, axis=1), np.float64)

    def _unmarked(self, values: str) -> str:
        for low, high in self._export.portable.missing_ranges:
            values = self._graph("Where", self._within(values, low, high), np.nan, values)
        return values

    def _within(self, values: str, low: float, high: float) -> str:
        graph = self._graph
        return graph(
            "And", graph("GreaterOrEqual", values, low), graph("LessOrEqual", values, high)
        )

    def _position(self, feature: int) -> str:
        """That of its category; after those come an unseen one, and then a missing value."""
        graph, (kind, levels) = self._graph, self._levels[feature]
        column, count = self._export.columns[feature], len(levels)
        if kind == "texts":
            keys = [text.encode() for text in (*levels, self.missing_text)]
            return self._look_up(column, np.array(keys, object), [*range(count), count + 1], count)
        if kind == "integers":
            if not all(_MISSING_INTEGER < level < 2**63 for level in levels):
                raise self._refusal(feature, "categories past the range of int64")
            keys = [*levels, _MISSING_INTEGER]
            return self._look_up(column, np.array(keys), [*range(count), count + 1], count)
        values = self._numbers([feature])
        if kind == "codes":
            lowest, other = levels
            values, count = values if lowest < 0 else self._unmarked(values), other + 1
            is_code = self._within(values, lowest, np.nextafter(other, -1))
            found = graph.cast(graph("Where", is_code, values, float(other)), np.int64)
        else:
            codes = {
                float(self.dtype.type(number)): at
                for at, own in enumerate(levels)
                for number in own
            }
            found = self._look_up(values, np.array([*codes]), [*codes.values()], count)
        return graph("Where", graph("IsNaN", values), count + 1, found)

    def _look_up(self, values: str, keys: NDArray[Any], codes: list[int], default: int) -> str:
        return self._graph(
            "LabelEncoder",
            values,
            domain=ML,
            keys_tensor=tensor(keys),
            values_tensor=tensor(codes),
            default_tensor=tensor([default]),
        )

    def _refusal(self, feature: int, fault: str) -> ExportError:
        name = self._export.columns[feature]
        return ExportError(
            f"cannot export the model: column {name!r} has {fault}; "
            "make them strings before the fit"
        )


def _float_type(given: Any) -> np.dtype[Any]:
    for dtype in (np.dtype(np.float64), np.dtype(np.float32)):
        if given in (dtype.name, dtype.type) or given is dtype:
            return dtype
    raise ParameterError(f"dtype must be 'float64' or 'float32', not {given!r}")
