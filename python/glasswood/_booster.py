"""A fitted model of boosted trees."""

import operator
from os import PathLike
from typing import Any, Self

from . import _core, _vectors
from ._dataset import Dataset
from ._features import collect
from ._vectors import Floats
from .errors import GlasswoodError, ParameterError

BASE_MARGIN_COLUMN = "base_margin_column"


class Booster:
    """Boosted trees with the schema of their features, from `train` or `load`.

    After early stopping it holds the trees up to its best round and no others.
    """

    def __init__(self, *, model_file: str | PathLike[str] | bytes | None = None) -> None:
        self._fitted: _core.Forest | None = None
        self._threads = 0
        if model_file is not None:
            self.load_model(model_file)

    @classmethod
    def _of(cls, forest: _core.Forest | None, threads: int = 0) -> Self:
        booster = cls()
        booster._fitted, booster._threads = forest, threads
        return booster

    @property
    def _forest(self) -> _core.Forest:
        if self._fitted is None:
            raise GlasswoodError("this Booster holds no model; get one from train or load_model")
        return self._fitted

    def predict(
        self,
        data: Any,
        *,
        output_margin: bool = False,
        iteration_range: tuple[int, int] | None = None,
        base_margin: Any = None,
        strict_shape: bool = False,
    ) -> Floats:
        """Values or probabilities, one per row or per row and class.

        Args:
            data: A `Dataset`, or anything that one takes. Columns are matched by name.
            output_margin: Return the sum of the trees, before the objective's transform.
            iteration_range: Use the rounds in [start, end). An end of 0 means the last.
            base_margin: As for `Dataset`. Required if the model was trained with one, unless the
                data has the column that it came from.
            strict_shape: Keep the second axis even if it has length 1.
        """
        output = "margin" if output_margin else "prediction"
        values = self._predict(data, output, iteration_range, base_margin)
        return values if strict_shape or values.shape[1] > 1 else values.reshape(-1)

    def _predict(
        self, data: Any, output: str, iteration_range: tuple[int, int] | None, base_margin: Any
    ) -> Floats:
        forest = self._forest
        names, margin_column = forest.feature_names, forest.attributes.get(BASE_MARGIN_COLUMN)
        if isinstance(data, Dataset):
            margins = data._margins(margin_column)
            if base_margin is not None:
                given = _vectors.resolve(data._features._data, base_margin, "base_margin")
                margins = _vectors.margins(given, data.num_row())
        else:
            extra = margin_column if base_margin is None else base_margin
            needed = names and ([*names, extra] if isinstance(extra, str) else names)
            data = Dataset(collect(data, needed), base_margin=base_margin)
            margins = data._margins(margin_column)
        rounds = self._rounds(iteration_range)
        return forest.predict(data._features.table(names), output, rounds, margins, self._threads)

    def _rounds(self, iteration_range: tuple[int, int] | None) -> tuple[int, int] | None:
        if iteration_range is None:
            return None
        try:
            start, end = map(operator.index, iteration_range)
        except (TypeError, ValueError):
            start = end = -1
        if not (0 <= start < 2**63 and 0 <= end < 2**63):
            raise ParameterError(f"iteration_range must be (start, end), not {iteration_range!r}")
        return start, end or self._forest.rounds

    def get_score(self, *, importance_type: str = "weight") -> dict[str, float]:
        """Importance by weight, gain, cover, total_gain or total_cover, for the features in use."""
        values, splits = map(self._forest.importance, (importance_type, "weight"))
        names = self.feature_names or [f"f{at}" for at in range(len(values))]
        return {
            name: value for name, value, used in zip(names, values, splits, strict=True) if used
        }

    @property
    def feature_names(self) -> list[str] | None:
        return self._forest.feature_names

    @property
    def best_iteration(self) -> int:
        """The round that early stopping chose, from 0."""
        return self._best_round()[0]

    @property
    def best_score(self) -> float:
        return self._best_round()[1]

    def _best_round(self) -> tuple[int, float]:
        if self._fitted is None or self._fitted.best_round is None:
            raise AttributeError("best_iteration and best_score exist only after early stopping")
        return self._fitted.best_round

    def num_boosted_rounds(self) -> int:
        return self._forest.rounds

    def num_features(self) -> int:
        return self._forest.features

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model as JSON. The file is replaced whole or not at all."""
        self._forest.save(path)

    save_model = save

    def save_raw(self) -> bytes:
        """The bytes that `save` writes."""
        return self._forest.to_json()

    def load_model(self, source: str | PathLike[str] | bytes) -> None:
        """Replaces the model with that in a file, or in the bytes of one."""
        if isinstance(source, bytes | bytearray):
            self._fitted = _core.Forest(bytes(source))
        else:
            self._fitted = _core.Forest.load(source)

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self._fitted and self.save_raw(), "threads": self._threads}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._fitted = state["model"] and _core.Forest(state["model"])
        self._threads = state["threads"]

    def __repr__(self) -> str:
        if self._fitted is None:
            return "Booster()"
        forest = self._fitted
        return f"<Booster: {forest.objective}, {forest.rounds} rounds, {forest.features} features>"


# Pickles name the public path, so that this file is free to move.
Booster.__module__ = "glasswood"
