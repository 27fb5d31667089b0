"""A fitted model of boosted trees."""

import copy
from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _core, _dumps, _parameters
from ._custom import Metric, Objective
from ._dataset import Dataset
from ._model import ESTIMATOR, Rounds
from ._parameters import Given, Texts
from ._tree_model import TreeModel
from ._vectors import Floats
from .errors import GlasswoodError, ParameterError, RefusedError

_REFUSED = {
    "save_config": "keep the parameters that you passed; intercept_ has the base score as a margin",
    "load_config": "use set_param",
    "get_categories": "categories are matched by value, so nothing needs recoding",
    "get_split_value_histogram": "take the thresholds from trees_to_polars()",
    "feature_types": "a column's type comes from its data",
}


class Booster(TreeModel):
    """Boosted trees with the schema of their features, from `train` or `load`.

    After early stopping it holds the trees up to its best round and no others.

    Args:
        params: The parameters of `update`, of `eval`, and of a fit that continues it.
        cache: The training set first. It gives the intercept, if `predict` precedes any round.
        model_file: A file to load, its bytes, or another `Booster`.
    """

    def __init__(
        self,
        params: Given | None = None,
        cache: Sequence[Dataset] | None = None,
        model_file: str | PathLike[str] | bytes | bytearray | Booster | None = None,
    ) -> None:
        if isinstance(params, str | PathLike) or not all(
            isinstance(data, Dataset) for data in cache or ()
        ):
            raise ParameterError("Booster takes parameters, a list of Datasets, and model_file=")
        self._fitted: _core.Forest | None = None
        self._threads = 0
        self._params: Texts = {}
        self._training_set = cache[0] if cache else None
        if isinstance(model_file, Booster):
            vars(self).update(vars(model_file))
        elif model_file is not None:
            self.load_model(model_file)
        if params:
            self.set_param(params)

    @classmethod
    def _of(
        cls, forest: _core.Forest | None, threads: int = 0, params: Texts | None = None
    ) -> Self:
        booster = cls()
        booster._fitted, booster._threads, booster._params = forest, threads, params or {}
        return booster

    @property
    def _forest(self) -> _core.Forest:
        if self._fitted is None and self._training_set is not None:
            self._add_rounds(self._training_set, 0, None)
        if self._fitted is None:
            raise GlasswoodError("this Booster holds no model; get one from train or load_model")
        return self._fitted

    @property
    def _thread_count(self) -> int:
        return self._threads

    def predict(
        self,
        data: Any,
        # Not keyword-only: looking up such defaults would show in scoring one row.
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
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
            approx_contribs: Must be false: the exact values are quick.
            validate_features: Must be true: columns are always matched.
            training: Must be false: it is for DART.
            pred_interactions: Return a square of that width for each row and class.
            iteration_range: Use the rounds in [start, end). An end of 0 means the last.
            base_margin: As for `Dataset`. Required if the model was trained with one, unless the
                data has the column that it came from.
            strict_shape: Keep the class axis even if it has length 1. Leaves then have the shape
                (rows, rounds, classes, trees per class and round).
        """
        if approx_contribs or training or not validate_features:
            raise ParameterError(
                "approx_contribs, training and validate_features keep their defaults; drop them"
            )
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

    def inplace_predict(
        self,
        data: Any,
        *,
        predict_type: str = "value",
        missing: float | None = None,
        **options: Any,
    ) -> NDArray[Any]:
        """`predict` by its other name. `predict_type` is "value" or "margin"."""
        if predict_type not in ("value", "margin"):
            raise ParameterError(f"predict_type must be 'value' or 'margin', not {predict_type!r}")
        data = data if missing is None or missing != missing else Dataset(data, missing=missing)
        return self.predict(data, output_margin=predict_type == "margin", **options)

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

    def get_fscore(self) -> dict[str, float]:
        """The number of splits on each feature in use."""
        return self.get_score()

    def trees_to_dataframe(self) -> Any:
        """A pandas frame with a row for each node, in XGBoost's layout."""
        return _dumps.as_pandas(self._forest)

    def dump_model(
        self, fout: str | PathLike[str], *, with_stats: bool = False, dump_format: str = "text"
    ) -> None:
        """Writes `get_dump` to a file."""
        trees = self.get_dump(with_stats=with_stats, dump_format=dump_format)
        titled = "".join(f"booster[{at}]:\n{tree}" for at, tree in enumerate(trees))
        text = titled if dump_format == "text" else f"[{','.join(trees)}]"
        _core.replace_file(fout, text.encode())

    def set_param(self, params: Given | str, value: Any = None) -> None:
        """Sets parameters for coming rounds, from a callback too. `predict` obeys `nthread`."""
        texts = _parameters.as_texts({params: value} if isinstance(params, str) else params)
        self._params = self._params | texts
        if "nthread" in texts:
            self._threads = _core.Params([("nthread", texts["nthread"])]).threads

    def update(
        self, dtrain: Dataset, iteration: int | None = None, fobj: Objective | None = None
    ) -> None:
        """Adds round number `iteration`. Each call bins the data, so `train` is quicker."""
        rounds = 0 if self._fitted is None else self._fitted.rounds
        if iteration not in (None, rounds):
            raise ParameterError(f"the next round is {rounds}, not {iteration}")
        self._add_rounds(dtrain, 1, fobj)

    def _add_rounds(self, data: Dataset, rounds: int, obj: Objective | None) -> None:
        from ._training import train

        self._fitted = train({}, data, rounds, obj=obj, xgb_model=self)._fitted
        self._training_set = None

    def boost(self, dtrain: Dataset, iteration: int | None = None, *, grad: Any, hess: Any) -> None:
        """`update` with these derivatives."""
        self.update(dtrain, iteration, lambda margins, data: (grad, hess))

    def eval_set(
        self,
        evals: Sequence[tuple[Dataset, str]],
        iteration: int = 0,
        feval: Metric | None = None,
        output_margin: bool = True,
    ) -> str:
        """A line of the log. `feval` gets margins, or without `output_margin` predictions."""
        from ._training import evaluate

        def metric(_: Floats, data: Dataset) -> Any:
            return feval and feval(self.predict(data, output_margin=output_margin), data)

        scores = evaluate(self, evals, feval and metric)
        return f"[{iteration}]" + "".join(
            f"\t{data}-{name}:{own[0]}" for data, name, own, _ in scores
        )

    def eval(self, data: Dataset, name: str = "eval", iteration: int = 0) -> str:
        return self.eval_set([(data, name)], iteration)

    def attributes(self) -> dict[str, str]:
        """Text that is saved with the model."""
        return self._forest.attributes

    def attr(self, key: str) -> str | None:
        return self.attributes().get(key)

    def set_attr(self, **attributes: Any) -> None:
        """None removes an attribute."""
        merged = (self.attributes() | attributes).items()
        self._fitted = self._forest.with_attributes(
            {key: str(text) for key, text in merged if text is not None}
        )

    def copy(self) -> Self:
        return copy.copy(self)

    def __copy__(self) -> Self:
        return self._of(self._fitted, self._threads, self._params)

    def reset(self) -> Self:
        """Releases the training set that was given as `cache`."""
        self._training_set = None
        return self

    def __getitem__(self, rounds: int | slice) -> Self:
        """The model of one round, or of a slice of rounds, with the same intercept."""
        count = self._forest.rounds
        if isinstance(rounds, slice) and any(
            abs(end or 0) > count for end in (rounds.start, rounds.stop)
        ):
            raise IndexError(f"the slice reaches past the model's {count} rounds")
        try:
            chosen = range(count)[rounds]
        except IndexError:
            raise IndexError(f"there is no round {rounds}, only {count} rounds") from None
        forest = self._forest.slice(chosen if isinstance(chosen, range) else [chosen])
        part = self._of(forest, self._threads, self._params)
        part.set_attr(**{ESTIMATOR: None})  # It describes the whole model.
        return part

    def __iter__(self) -> Iterator[Self]:
        return (self[at] for at in range(self._forest.rounds))

    @property
    def intercept_(self) -> Floats:
        """The margin of each output before any tree."""
        return np.array(self._forest.intercepts)

    @property
    def feature_names(self) -> list[str] | None:
        return self._forest.feature_names

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        self._fitted = self._forest.with_names(None if names is None else list(map(str, names)))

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

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """The bytes that `save_model` writes, as "ubj" or "json"."""
        return bytearray(self._for_both(raw_format))

    def load_model(self, source: str | PathLike[str] | bytes | bytearray) -> None:
        """Replaces the model with that in a file, or in the bytes of one."""
        if isinstance(source, bytes | bytearray):
            self._fitted = _core.Forest(bytes(source))
        else:
            self._fitted = _core.Forest.load(source)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "model": self._fitted and self._fitted.to_json(),
            "threads": self._threads,
            "params": self._params,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._training_set = None
        self._fitted = state["model"] and _core.Forest(state["model"])
        self._threads, self._params = state["threads"], state.get("params", {})

    def __repr__(self) -> str:
        if self._fitted is None:
            return "Booster()"
        forest = self._fitted
        return f"<Booster: {forest.objective}, {forest.rounds} rounds, {forest.features} features>"


def _refuse(name: str, remedy: str) -> property:
    def refuse(booster: Booster) -> None:
        raise RefusedError(f"XGBoost's Booster.{name} is not supported: {remedy}")

    return property(refuse)


for _name, _remedy in _REFUSED.items():
    setattr(Booster, _name, _refuse(_name, _remedy))

# Pickles name the public path, so that this file is free to move.
Booster.__module__ = "glasswood"
