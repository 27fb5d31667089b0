"""What the scikit-learn estimators of both families share."""

import contextlib
import dataclasses
import json
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.metrics import accuracy_score, r2_score

from . import _labels, _vectors
from ._dataset import Dataset, offset_columns
from ._frames import as_frame
from ._intervals import Intervals, digest
from ._model import RENAMES, Model, Rounds
from ._parameters import as_plain
from ._sources import as_rows
from ._vectors import Floats
from .callbacks import EvalsLog
from .errors import DataError, ModelFileError, ParameterError, SchemaError

TARGETS = "targets"
_CHOICE = (("chosen_params", dict), ("trials", list))
_SURVIVAL = ("cox", "aft")


class Part(NamedTuple):
    """The rows of a training or an evaluation set, as an estimator's caller gives them."""

    X: Any
    y: Any
    weight: Any = None
    base_margin: Any = None
    qid: Any = None
    group: Any = None
    ignored: str | None = None
    """A column that is no feature, if X has it."""


class Estimator(Model, BaseEstimator):  # type: ignore[misc]
    evals_result_: EvalsLog

    def _datasets(
        self, given: Part, evals: list[Part], missing: float | None = None, **options: Any
    ) -> tuple[Dataset, list[tuple[Dataset, str]], NDArray[Any] | None]:
        """The training set, the evaluation sets and the classes."""
        is_classifier = isinstance(self, ClassifierMixin)
        opened = _opened(given)
        training, labels = _unlabelled(opened, is_classifier, missing=missing, **options)
        classes = _labels.find_classes(labels) if is_classifier else None
        training.set_label(labels if classes is None else _labels.encode(labels, classes))
        if labels.ndim == 2 and (targets := _vectors.target_names(opened.y)):
            training._notes[TARGETS] = json.dumps(targets)
        named: list[tuple[Dataset, str]] = []
        for part in evals:
            data, name = training, f"validation_{len(named)}"
            if any(own is not same for own, same in zip(part, given, strict=True)):
                try:
                    own = _opened(part, given.weight)
                    own = own._replace(y=in_training_order(own.y, training._notes))
                    data = _evaluation_set(own, given.weight, classes, missing)
                except DataError as error:
                    raise type(error)(f'evaluation set "{name}": {error}') from None
            named.append((data, name))
        return training, named, classes

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, base_margin: Any = None) -> float:
        """Accuracy, or R² for a regressor. The arguments after X may name its columns."""
        X = as_frame(X)
        y, predictions = self._labels_and_predictions(X, y, base_margin, sample_weight)
        judge = accuracy_score if isinstance(self, ClassifierMixin) else r2_score
        return float(
            judge(y, predictions, sample_weight=_vectors.resolve(X, sample_weight, "sample_weight"))
        )

    def _labels_and_predictions(
        self, X: Any, y: Any, base_margin: Any, weight: Any = None
    ) -> tuple[Any, NDArray[Any]]:
        X, y = as_frame(X), in_training_order(y, self._compiled.attributes)
        names = [name for given in (y, weight) for name in _vectors.names(X, given)]
        y = _vectors.resolve(X, y, "y")
        data = self._as_dataset(X, base_margin, *names)
        return _vectors.as_array(y, "y") if names else y, self.predict(
            data, base_margin=base_margin
        )

    def _digest(self) -> int:
        """Of what users can edit in a fitted model."""
        return 0

    def _start_afresh(self, training: Dataset) -> None:
        """After a fit."""
        self.__dict__.pop("_intervals", None)
        if isinstance(self, Regressor):
            labels = np.sort(training.get_label(), axis=0)
            # Other rows may well have the same few values, equally often.
            are_telling = 2 * np.count_nonzero(labels[1:] != labels[:-1]) > labels.size
            self._training_labels = digest([labels]) if are_telling else None

    def _resume(self, saved: dict[str, Any]) -> Self:
        """Takes on what `_describe` wrote of the time after the fit."""
        if "intervals" in saved:
            self._intervals = Intervals(**saved["intervals"])
        for name, kind in _CHOICE:
            if name in saved:
                setattr(self, f"{name}_", kind(saved[name]))
        return self

    def _predict(self, X: Any, output: str, base_margin: Any, rounds: Rounds) -> Floats:
        try:
            return super()._predict(X, output, base_margin, rounds)
        except SchemaError as error:  # scikit-learn's checks look for the class's name.
            raise SchemaError(str(error).replace("the model", type(self).__name__, 1)) from None

    def _describe(self, name: str) -> str:
        """The class, labels and parameters, as a model file holds them."""
        params, defaults = {}, self._defaults()
        for parameter, value in self.get_params(deep=False).items():
            if value is None and defaults.get(parameter) is None:
                continue
            if hasattr(value, "items") and parameter != "feature_weights":
                # JSON would turn a position that is a key into text, which names no feature.
                names = dict(enumerate(self._compiled.labels))
                value = {names.get(key, key): own for key, own in value.items()}
            # Callbacks and random generators are code and state, which a model file never holds.
            with contextlib.suppress(TypeError):
                params[parameter] = json.loads(json.dumps(value, default=as_plain))
        description = {
            "class": name,
            "params": params,
            "classes": _labels.to_json(self.classes_) if hasattr(self, "classes_") else None,
            "evals_result": self.evals_result_,
        }
        description |= {
            name: own for name, _ in _CHOICE if (own := getattr(self, f"{name}_", None))
        }
        if "_intervals" in self.__dict__:
            description["intervals"] = self._intervals.to_json()
        return json.dumps(description)

    def _defaults(self) -> dict[str, Any]:
        return {field.name: field.default for field in dataclasses.fields(self)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = isinstance(self, RegressorMixin)
        return tags


class Classifier(ClassifierMixin):  # type: ignore[misc]
    classes_: NDArray[Any]

    score = Estimator.score

    def _output_names(self) -> list[Any] | None:
        return self.classes_.tolist() if super()._output_names() else None

    def _per_class(self, chances: Floats) -> Floats:
        return _labels.per_class(chances, len(self.classes_))

    def _likeliest(self, margins: Floats) -> NDArray[Any]:
        return np.asarray(self.classes_.take(_labels.likeliest(margins, len(self.classes_))))


class Regressor(RegressorMixin):  # type: ignore[misc]
    score = Estimator.score

    def calibrate(self, X: Any, y: Any, *, base_margin: Any = None) -> Self:
        """Learns the model's errors, for `predict_interval`. Predictions do not change.

        The rows must have played no part in the fit, and be drawn like those to come. The
        arguments after X may name its columns.
        """
        y, predictions = self._labels_and_predictions(X, y, base_margin)
        labels = _vectors.as_floats(y, "y")
        if self._compiled.link == "sorted" or any(map(self._compiled.objective.count, _SURVIVAL)):
            raise ParameterError(
                "intervals are for one value per target, not quantiles or survival"
            )
        if predictions.ndim == 1:
            labels = _vectors.one_per_row(labels, len(predictions), "y")
        if labels.shape != predictions.shape:
            raise DataError(f"y has shape {labels.shape}, but the predictions {predictions.shape}")
        if digest([np.sort(labels, axis=0)]) == self.__dict__.get("_training_labels"):
            raise DataError(
                "these are the training labels, whose errors are too small; calibrate on rows "
                "that the fit has not seen"
            )
        targets = zip(np.atleast_2d(predictions.T), np.atleast_2d(labels.T), strict=True)
        self._intervals = Intervals(targets, self._digest())
        return self

    def predict_interval(self, X: Any, coverage: float = 0.9, *, base_margin: Any = None) -> Floats:
        """Bounds that hold each row's label with at least this chance: (rows[, targets], 2)."""
        predictions = self.predict(X, base_margin=base_margin)
        if "_intervals" not in self.__dict__:
            raise NotFittedError(
                "intervals need calibrate(X, y), on rows that the fit has not seen"
            )
        bounds = self._intervals.around(predictions, coverage, self._digest())
        return np.maximum(bounds, 0) if self._compiled.link == "log" else bounds


def in_training_order(y: Any, notes: dict[str, str]) -> Any:
    """Several targets match by name, as features do."""
    known = json.loads(notes.get(TARGETS, "[]"))
    if not known or sorted(_vectors.target_names(y)) != sorted(known):
        return y
    return known if isinstance(y, list | tuple) else y[known]


def as_seed(random_state: Any) -> Any:
    """A number drawn from a generator; anything else as it is."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    return random_state


def eval_parts(
    eval_set: Sequence[tuple[Any, Any]] | None, **lists: Sequence[Any] | None
) -> list[Part]:
    """`lists` are the other fields of a `Part`, in order, by the names that the caller knows."""
    pairs = list(eval_set or ())
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ParameterError("eval_set must be a list of (X, y) pairs")
    for name, values in lists.items():
        if values is not None and len(values) != len(pairs):
            raise ParameterError(f"{name} needs one entry for each of eval_set")
    return [
        Part(*pair, *(None if values is None else values[at] for values in lists.values()))
        for at, pair in enumerate(pairs)
    ]


@contextlib.contextmanager
def restoring() -> Iterator[None]:
    """Around code that reads what `Estimator._describe` wrote."""
    try:
        yield
    except (KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise ModelFileError(
            f"cannot read the model: its estimator is damaged: {error!r}"
        ) from error


def check_saved(attributes: dict[str, str], params: dict[str, Any]) -> None:
    """Checks now, within `restoring`, what scoring reads only later."""
    targets = json.loads(attributes.get(TARGETS, "[]"))
    renames = json.loads(attributes.get(RENAMES, "{}"))
    if not (
        isinstance(targets, list)
        and isinstance(renames, dict)
        and all(
            isinstance(name, str)
            for name in [*targets, *renames.values(), *offset_columns(attributes)]
        )
    ):
        raise ValueError("the names of its targets or columns are not strings")
    jobs = dict(params).get("n_jobs")
    if jobs is not None and not (isinstance(jobs, int | float) and abs(jobs) < 2**31):
        raise ValueError(f"n_jobs is {jobs!r}")


def _opened(part: Part, *kept: Any) -> Part:
    """With X as a frame, and any labels that its batches bring as y."""
    frame = as_rows(part.X, [*part[1:], *kept])
    if part.y is not None:
        return part._replace(X=frame)
    brought = frame.brought = dict(frame.brought)
    return part._replace(X=frame, y=brought.pop("label", None))


def _unlabelled(part: Part, is_classifier: bool, **options: Any) -> tuple[Dataset, NDArray[Any]]:
    """A data set that still lacks its labels, and those as an array."""
    info = part._asdict()
    frame, y, ignored = info.pop("X"), info.pop("y"), info.pop("ignored")
    if y is None:
        raise DataError("fit requires y to be passed, but the target y is None")
    labels = _vectors.as_array(_vectors.resolve(frame, y, "y"), "y")
    if is_classifier and labels.shape == (frame.shape[0], 1):
        message = "A column-vector y was passed when a 1d array was expected; use y.ravel()"
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    if is_classifier or not _vectors.has_columns(labels, frame.shape[0]):
        labels = _vectors.one_per_row(labels, frame.shape[0], "y")
    return Dataset(frame, _exclude=[y, ignored], **info, **options), labels


def _evaluation_set(
    part: Part, training_weight: Any, classes: NDArray[Any] | None, missing: float | None
) -> Dataset:
    """Weights that training took from a column are found again by its name."""
    frame, weight = part.X, part.weight
    if weight is None and isinstance(training_weight, str):
        weight = None if frame.find(training_weight) is None else training_weight
    data, labels = _unlabelled(part._replace(weight=weight), classes is not None, missing=missing)
    data.set_label(labels if classes is None else _labels.encode(labels, classes))
    return data
