"""Boosted trees as scikit-learn estimators."""

import dataclasses
import difflib
import functools
import json
from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from . import _core, _labels
from ._booster import Booster
from ._estimator import Classifier, Estimator, Regressor, as_seed, eval_parts, restoring
from ._loading import ESTIMATOR
from ._model import Rounds
from ._training import train
from ._tree_model import TreeModel
from ._vectors import Floats
from .callbacks import EvalsLog, TrainingCallback
from .errors import ModelFileError, ParameterError

__all__ = ["BoostedTreesClassifier", "BoostedTreesRegressor", "XGBClassifier", "XGBRegressor"]

# The default of XGBoost's estimators; that of its `train` is 10.
_ROUNDS = 100
# Those of XGBoost and LightGBM whose one prediction is the chance of the second class.
_BINARY_OBJECTIVES = ("binary:logistic", "binary:hinge", "binary")
# The parameters that the estimator itself applies. All others go to `train`.
_OWN_PARAMETERS = (
    "early_stopping_rounds",
    "callbacks",
    "missing",
    "feature_types",
    "importance_type",
)


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class _BoostedTrees(TreeModel, Estimator):
    n_estimators: int | None = None
    learning_rate: float | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    grow_policy: str | None = None
    max_bin: int | None = None
    min_child_weight: float | None = None
    gamma: float | None = None
    reg_alpha: float | None = None
    reg_lambda: float | None = None
    max_delta_step: float | None = None
    subsample: float | None = None
    colsample_bytree: float | None = None
    colsample_bylevel: float | None = None
    colsample_bynode: float | None = None
    max_cat_to_onehot: int | None = None
    max_cat_threshold: int | None = None
    enable_categorical: bool | None = None
    objective: str | None = None
    num_class: int | None = None
    scale_pos_weight: float | None = None
    base_score: float | None = None
    eval_metric: str | Sequence[str] | None = None
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    n_jobs: int | None = None
    verbosity: int | None = None
    tree_method: str | None = None
    device: str | None = None
    booster: str | None = None
    early_stopping_rounds: int | None = None
    callbacks: Sequence[TrainingCallback] | None = None
    missing: float | None = None
    feature_types: Sequence[str] | None = None
    importance_type: str | None = None

    _logs_by_default: ClassVar[bool] = False

    def set_params(self, **params: Any) -> Self:
        """Sets parameters by name or by any of XGBoost's aliases."""
        super().set_params(**_without_aliases(params))
        return self

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        verbose: bool | int | None = None,
    ) -> Self:
        """Fits the trees.

        Args:
            X: A NumPy array, a Polars (eager or lazy), pandas or Arrow frame, or a list of rows.
            y: The labels. This and the next two may name a column of a frame, which is then not a
                feature.
            sample_weight: One weight per row.
            base_margin: Margins that replace the intercept, such as the logarithm of an exposure.
            eval_set: (X, y) pairs to score after each round. The last decides early stopping.
            sample_weight_eval_set: Weights for each of `eval_set`.
            base_margin_eval_set: Base margins for each of `eval_set`.
            verbose: Print the scores of every round, or of every so many.
        """
        training, evals, classes = self._datasets(
            (X, y, sample_weight, base_margin),
            eval_parts(eval_set, sample_weight_eval_set, base_margin_eval_set),
            self.missing,
            feature_types=self.feature_types,
        )
        history: EvalsLog = {}
        booster = train(
            self._training_params() | self._objective_params(classes),
            training,
            evals=evals,
            early_stopping_rounds=self.early_stopping_rounds,
            evals_result=history,
            verbose_eval=self._logs_by_default if verbose is None else verbose,
            callbacks=self.callbacks,
        )
        if self.importance_type is not None:
            booster.get_score(importance_type=self.importance_type)  # Checks the name.
        self._adopt(booster, classes, history)
        return self

    def _training_params(self) -> dict[str, Any]:
        params = self.get_params(deep=False)
        params = {name: value for name, value in params.items() if name not in _OWN_PARAMETERS}
        params["random_state"] = as_seed(self.random_state)
        return params | {
            "n_estimators": _ROUNDS if self.n_estimators is None else self.n_estimators
        }

    def _objective_params(self, classes: NDArray[Any] | None) -> dict[str, Any]:
        if str(self.objective).startswith("multi:"):
            raise ParameterError(f"objective={self.objective!r} needs a classifier")
        return {}

    def _adopt(self, booster: Booster, classes: NDArray[Any] | None, history: EvalsLog) -> None:
        self.booster_ = booster
        self.evals_result_ = history
        self.n_features_in_ = booster.num_features()
        self.__dict__.pop("feature_names_in_", None)
        if booster.feature_names is not None:
            self.feature_names_in_ = np.array(booster.feature_names, dtype=object)
        if classes is not None:
            self.classes_ = classes
            self.n_classes_ = len(classes)

    @property
    def _forest(self) -> _core.Forest:
        return self.get_booster()._forest

    @property
    def _thread_count(self) -> int:
        return max(int(self.n_jobs or 0), 0)

    def apply(self, X: Any, *, iteration_range: Rounds = None) -> NDArray[np.int32]:
        """The number of the leaf that each row reaches in each tree."""
        return self._leaves(X, iteration_range)

    def get_booster(self) -> Booster:
        if "booster_" not in self.__dict__:
            check_is_fitted(self)
        return self.booster_

    def evals_result(self) -> EvalsLog:
        """Every round's scores, by evaluation set (`validation_0` and so on) and metric."""
        check_is_fitted(self)
        return self.evals_result_

    @property
    def best_iteration(self) -> int:
        """The round that early stopping chose, from 0."""
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        return self.get_booster().best_score

    @property
    def intercept_(self) -> Floats:
        """The margin of each output before any tree."""
        return np.array(self._forest.intercepts)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of `importance_type`, which is the mean gain unless set."""
        values = np.array(self._forest.importance(self.importance_type or "gain"))
        values /= values.sum() or 1.0
        return values

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model with its class, labels and parameters, for `glasswood.load`."""
        forest = self._forest
        name = next(cls.__name__ for cls in type(self).__mro__ if cls in _CLASSES.values())
        forest.with_attributes(forest.attributes | {ESTIMATOR: self._describe(name)}).save(path)

    save_model = save

    def load_model(self, path: str | PathLike[str]) -> None:
        """Takes on the model in a file, with the labels and parameters that it holds."""
        booster = Booster(model_file=path)
        if ESTIMATOR in booster._forest.attributes:
            saved = _restore(booster)
        else:
            if self.missing is not None:
                booster = Booster._of(booster._forest.with_missing(self.missing))
            saved = _wrap(booster, as_classifier=isinstance(self, ClassifierMixin))
            saved.set_params(**self.get_params(deep=False) | {"objective": saved.objective})
        if isinstance(saved, ClassifierMixin) != isinstance(self, ClassifierMixin):
            raise ModelFileError(f"the file holds a {type(saved).__name__}; use glasswood.load")
        saved.n_jobs = saved.n_jobs if self.n_jobs is None else self.n_jobs
        self.__dict__.clear()
        self.__dict__.update(vars(saved))


def _without_aliases(params: dict[str, Any]) -> dict[str, Any]:
    """Renames XGBoost's aliases to the estimators' own names."""
    fields = [field.name for field in dataclasses.fields(_BoostedTrees)]
    renamed: dict[str, Any] = {}
    for given, value in params.items():
        synonyms = next((names for names in _core.PARAMETER_NAMES if given in names), [given])
        name = next((name for name in synonyms if name in fields), None)
        if name is None:
            for close in difflib.get_close_matches(given, _OWN_PARAMETERS, n=1, cutoff=0.8):
                raise ParameterError(f"unknown parameter {given!r}; did you mean {close!r}?")
            _core.Params([(given, str(value))])  # Passes only XGBoost's, left at their defaults.
        elif renamed.get(name) is None:
            renamed[name] = value
        elif value is not None and value != renamed[name]:
            raise ParameterError(f"{given}={value!r} contradicts {name}={renamed[name]!r}")
    return renamed


def _accept_aliases(init: Any) -> Any:
    """scikit-learn reads the parameters off the signature, which `wraps` preserves."""

    @functools.wraps(init)
    def wrapper(self: _BoostedTrees, **params: Any) -> None:
        init(self, **_without_aliases(params))

    return wrapper


_BoostedTrees.__init__ = _accept_aliases(_BoostedTrees.__init__)  # type: ignore[method-assign]


class BoostedTreesRegressor(Regressor, _BoostedTrees):
    """Gradient-boosted trees for regression.

    The parameters are XGBoost's, and one left at None takes XGBoost's default.
    """

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> Floats:
        """One value per row. The arguments are those of `Booster.predict`."""
        output = "margin" if output_margin else "prediction"
        return self._predict(X, output, base_margin, iteration_range)

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[Floats]:
        """What `predict` gives after each round in turn."""
        return self._stages(X, "prediction", base_margin)


class BoostedTreesClassifier(Classifier, _BoostedTrees):
    """Gradient-boosted trees for two or more classes, with labels of any type.

    The parameters are XGBoost's, and one left at None takes XGBoost's default.
    """

    def _objective_params(self, classes: NDArray[Any] | None) -> dict[str, Any]:
        count = max(2, 0 if classes is None else len(classes))
        objective = self.objective or "binary:logistic"
        if objective == "reg:squarederror":
            raise ParameterError(f"objective={objective!r} needs a regressor")
        # A fold of a cross-validation may lack a class.
        if self.num_class and self.num_class < count:
            raise ParameterError(f"num_class={self.num_class}, but y has {count} classes")
        # As in XGBoost, whose classifier has the binary objective as its default.
        if objective == "binary:logistic" and count > 2:
            objective = "multi:softprob"
        return {"objective": objective, "num_class": 0 if objective == "binary:logistic" else count}

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> NDArray[Any]:
        """The likeliest label of each row, or with `output_margin` the margins."""
        margins = self._predict(X, "margin", base_margin, iteration_range)
        return margins if output_margin else self._likeliest(margins)

    def predict_proba(
        self, X: Any, *, base_margin: Any = None, iteration_range: Rounds = None
    ) -> Floats:
        """Each row's probability of each of `classes_`."""
        return self._per_class(self._predict(X, "probability", base_margin, iteration_range))

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[NDArray[Any]]:
        """What `predict` gives after each round in turn."""
        return map(self._likeliest, self._stages(X, "margin", base_margin))

    def staged_predict_proba(self, X: Any, *, base_margin: Any = None) -> Iterator[Floats]:
        """What `predict_proba` gives after each round in turn."""
        return map(self._per_class, self._stages(X, "probability", base_margin))


class XGBRegressor(BoostedTreesRegressor):
    """`BoostedTreesRegressor` with XGBoost's defaults, which include printing the scores."""

    _logs_by_default = True


class XGBClassifier(BoostedTreesClassifier):
    """`BoostedTreesClassifier` with XGBoost's defaults, which include printing the scores."""

    _logs_by_default = True


_CLASSES: dict[str, type[_BoostedTrees]] = {name: globals()[name] for name in __all__}


def _class_count(booster: Booster) -> int:
    return max(2, len(booster._forest.intercepts))


def _wrap(booster: Booster, *, as_classifier: bool) -> _BoostedTrees:
    """An estimator around a model from `train` or another library."""
    objective = booster._forest.objective
    is_binary = objective in _BINARY_OBJECTIVES and len(booster._forest.intercepts) == 1
    if booster._has_classes or (as_classifier and is_binary):
        estimator: _BoostedTrees = BoostedTreesClassifier(objective=objective)
        # Only the files of XGBoost 1 have labels other than the class numbers.
        classes = np.array(json.loads(booster._forest.attributes.get("classes", "[]")))
        count = _class_count(booster)
        estimator._adopt(booster, classes if classes.shape == (count,) else np.arange(count), {})
    else:
        estimator = BoostedTreesRegressor(objective=objective)
        estimator._adopt(booster, None, {})
    return estimator


def _restore(booster: Booster) -> _BoostedTrees:
    """The estimator that `save` described in the model's attributes."""
    attributes = booster._forest.attributes
    with restoring():
        saved = json.loads(attributes.pop(ESTIMATOR))
        estimator = _CLASSES[saved["class"]](**saved["params"])
        classes = None
        if isinstance(estimator, ClassifierMixin):
            classes = _labels.from_json(saved["classes"])
            if max(2, len(classes)) != _class_count(booster):
                raise ValueError(f"{len(classes)} labels do not suit the trees")
        bare = Booster._of(booster._forest.with_attributes(attributes))
        estimator._adopt(bare, classes, saved["evals_result"])
    return estimator
