"""A fitted model of boosted trees."""

from collections.abc import Iterator
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._model import Rounds
from ._tree_model import TreeModel
from ._vectors import Floats
from .errors import GlasswoodError, ParameterError


class Booster(TreeModel):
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

    @property
    def _thread_count(self) -> int:
        return self._threads

    def predict(
        self,
        data: Any,
        *,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        pred_interactions: bool = False,
        iteration_range: Rounds = None,
        base_margin: Any = None,
        strict_shape: bool = False,
    ) -> NDArray[Any]:
        """Values or probabilities, one per row or per row and class.

        Args:
            data: A `Dataset`, or anything that one takes. Columns are matched by name.
            output_margin: Return the sum of the trees, before the objective's transform.
            pred_leaf: Return the number of the leaf that each row reaches in each tree.
            pred_contribs: Return Shapley values, (rows, [classes,] features + 1), with the base
                value last. They add up to the margin.
            pred_interactions: Return a square of that width for each row and class.
            iteration_range: Use the rounds in [start, end). An end of 0 means the last.
            base_margin: As for `Dataset`. Required if the model was trained with one, unless the
                data has the column that it came from.
            strict_shape: Keep the class axis even if it has length 1. Leaves then have the shape
                (rows, rounds, classes, trees per class and round).
        """
        if not (pred_leaf or pred_contribs or pred_interactions):
            output = "margin" if output_margin else "prediction"
            values = None
            if base_margin is None and iteration_range is None and self._fitted is not None:
                # The same shortcut as in `_predict`, whose calls would show in scoring one row.
                values = _core.predict_directly(self._fitted, data, output, self._threads)
            if values is None:
                values = self._predict(data, output, base_margin, iteration_range)
            return values[:, np.newaxis] if strict_shape and values.ndim == 1 else values
        if pred_leaf + pred_contribs + pred_interactions > 1:
            raise ParameterError("choose one of pred_leaf, pred_contribs and pred_interactions")
        if pred_leaf:
            leaves = self._leaves(data, iteration_range)
            per_round = (len(self._forest.intercepts), self._forest.parallel_trees)
            rounds = leaves.shape[1] // (per_round[0] * per_round[1])
            return leaves.reshape(len(leaves), rounds, *per_round) if strict_shape else leaves
        values, squares = self._shapley(data, None, pred_interactions, base_margin, iteration_range)
        values = values if squares is None else squares
        return values if strict_shape or values.shape[1] > 1 else values[:, 0]

    def staged_predict(
        self, data: Any, *, output_margin: bool = False, base_margin: Any = None
    ) -> Iterator[Floats]:
        """What `predict` gives after each round in turn."""
        return self._stages(data, "margin" if output_margin else "prediction", base_margin)

    def get_score(self, *, importance_type: str = "weight") -> dict[str, float]:
        """Importance by weight, gain, cover, total_gain or total_cover, for the features in use."""
        values, splits = map(self._forest.importance, (importance_type, "weight"))
        names = self._forest.labels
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
