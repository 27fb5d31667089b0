"""What the scikit-learn estimators of both families share."""

import contextlib
import dataclasses
import json
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning

from . import _core, _labels, _vectors
from ._dataset import Dataset
from ._frames import as_frame
from ._model import Model, Rounds
from ._vectors import Floats
from .callbacks import EvalsLog
from .errors import DataError, ModelFileError, ParameterError, SchemaError


class Estimator(Model, BaseEstimator):  # type: ignore[misc]
    evals_result_: EvalsLog

    def _datasets(
        self,
        given: tuple[Any, Any, Any, Any],
        evals: list[tuple[Any, Any, Any, Any]],
        missing: float | None = None,
        **options: Any,
    ) -> tuple[Dataset, list[tuple[Dataset, str]], NDArray[Any] | None]:
        """From X, y, weights and base margins: the training set, evaluation sets and classes."""
        training, labels = _unlabelled(*given, missing=missing, **options)
        classes = _labels.find_classes(labels) if isinstance(self, ClassifierMixin) else None
        training.set_label(labels if classes is None else _labels.encode(labels, classes))
        named: list[tuple[Dataset, str]] = []
        for parts in evals:
            data, name = training, f"validation_{len(named)}"
            if any(part is not same for part, same in zip(parts, given, strict=True)):
                try:
                    data = _evaluation_set(parts, given[2], classes, missing)
                except DataError as error:
                    raise type(error)(f'evaluation set "{name}": {error}') from None
            named.append((data, name))
        return training, named, classes

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, or R² for a regressor. `y` and `sample_weight` may name columns of X."""
        if names := [name for name in (y, sample_weight) if isinstance(name, str)]:
            X = as_frame(X)
            y = _vectors.as_array(_vectors.resolve(X, y, "y"), "y")
            sample_weight = _vectors.resolve(X, sample_weight, "sample_weight")
            X = self._as_dataset(X, None, *names)
        mixin = ClassifierMixin if isinstance(self, ClassifierMixin) else RegressorMixin
        return float(mixin.score(self, X, y, sample_weight))

    def _predict(self, X: Any, output: str, base_margin: Any, rounds: Rounds) -> Floats:
        try:
            return super()._predict(X, output, base_margin, rounds)
        except SchemaError as error:  # scikit-learn's checks look for the class's name.
            raise SchemaError(str(error).replace("the model", type(self).__name__, 1)) from None

    def _describe(self, name: str, **replaced: Any) -> str:
        """The class, labels and parameters, as a model file holds them."""
        params, defaults = {}, self._defaults()
        for parameter, value in (self.get_params(deep=False) | replaced).items():
            if value is None and defaults.get(parameter) is None:
                continue
            # Callbacks and random generators are code and state, which a model file never holds.
            with contextlib.suppress(TypeError):
                params[parameter] = json.loads(json.dumps(value, default=_as_plain))
        description = {
            "class": name,
            "params": params,
            "classes": _labels.to_json(self.classes_) if hasattr(self, "classes_") else None,
            "evals_result": self.evals_result_,
        }
        return json.dumps(description)

    def _defaults(self) -> dict[str, Any]:
        return {field.name: field.default for field in dataclasses.fields(self)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Classifier(ClassifierMixin):  # type: ignore[misc]
    classes_: NDArray[Any]

    score = Estimator.score

    def _output_names(self) -> list[Any] | None:
        return self.classes_.tolist() if super()._output_names() else None

    def _per_class(self, chances: Floats) -> Floats:
        if len(self.classes_) == 1:
            return np.ones((len(chances), 1))
        if chances.ndim == 2:
            return chances
        return _core.with_complements(chances)

    def _likeliest(self, margins: Floats) -> NDArray[Any]:
        if np.isnan(margins).any():
            row = np.argwhere(np.isnan(margins))[0, 0]
            raise DataError(f"row {row} has a score of NaN, so it has no likeliest label")
        chosen = margins.argmax(axis=1) if margins.ndim == 2 else margins > 0
        # A model that saw one class has a margin for two.
        labels: NDArray[Any] = self.classes_.take(chosen, mode="clip")
        return labels


class Regressor(RegressorMixin):  # type: ignore[misc]
    score = Estimator.score


def _as_plain(item: Any) -> Any:
    return item.tolist() if hasattr(item, "tolist") else list(item)


def as_seed(random_state: Any) -> Any:
    """A number drawn from a generator; anything else as it is."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    return random_state


def eval_parts(
    eval_set: Sequence[tuple[Any, Any]] | None,
    weights: Sequence[Any] | None,
    margins: Sequence[Any] | None,
) -> list[tuple[Any, Any, Any, Any]]:
    pairs = list(eval_set or ())
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ParameterError("eval_set must be a list of (X, y) pairs")
    weights, margins = ([None] * len(pairs) if v is None else v for v in (weights, margins))
    if len(weights) != len(pairs) or len(margins) != len(pairs):
        raise ParameterError(
            "sample_weight_eval_set and base_margin_eval_set need one entry for each of eval_set"
        )
    return [(X, y, w, margin) for (X, y), w, margin in zip(pairs, weights, margins, strict=True)]


@contextlib.contextmanager
def restoring() -> Iterator[None]:
    """Around code that reads what `Estimator._describe` wrote."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        raise ModelFileError(
            f"cannot read the model: its estimator is damaged: {error!r}"
        ) from error


def _unlabelled(
    X: Any, y: Any, weight: Any, base_margin: Any, **options: Any
) -> tuple[Dataset, NDArray[Any]]:
    """A data set that still lacks its labels, and those as an array."""
    if y is None:
        raise DataError("fit requires y to be passed, but the target y is None")
    frame = as_frame(X)
    labels = _vectors.as_array(_vectors.resolve(frame, y, "y"), "y")
    if labels.shape == (frame.shape[0], 1):
        message = "A column-vector y was passed when a 1d array was expected; use y.ravel()"
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    labels = _vectors.one_per_row(labels, frame.shape[0], "y")
    return Dataset(frame, weight=weight, base_margin=base_margin, _exclude=[y], **options), labels


def _evaluation_set(
    parts: tuple[Any, Any, Any, Any],
    training_weight: Any,
    classes: NDArray[Any] | None,
    missing: float | None,
) -> Dataset:
    """Weights that training took from a column are found again by its name."""
    X, y, weight, base_margin = parts
    frame = as_frame(X)
    if weight is None and isinstance(training_weight, str):
        weight = None if frame.find(training_weight) is None else training_weight
    data, labels = _unlabelled(frame, y, weight, base_margin, missing=missing)
    data.set_label(labels if classes is None else _labels.encode(labels, classes))
    return data
