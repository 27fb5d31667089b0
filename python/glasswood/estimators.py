"""Boosted trees as scikit-learn estimators."""

import dataclasses
import difflib
import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from . import _core, _labels
from ._booster import Booster
from ._custom import EstimatorMetrics, from_estimator_objective
from ._dataset import QUERY_COLUMN
from ._estimator import Classifier, Estimator, Part, Regressor, as_seed, eval_parts, restoring
from ._frames import as_frame
from ._loading import ESTIMATOR, load
from ._model import Rounds
from ._training import evaluate, train
from ._tree_model import TreeModel
from ._vectors import Floats
from .callbacks import EvalsLog, TrainingCallback
from .errors import ModelFileError, ParameterError

__all__ = [
    "BoostedTreesClassifier",
    "BoostedTreesRanker",
    "BoostedTreesRegressor",
    "XGBClassifier",
    "XGBRanker",
    "XGBRegressor",
]

# The default of XGBoost's estimators; that of its `train` is 10.
_ROUNDS = 100
# Those of XGBoost and LightGBM whose one margin is that of the second class.
_BINARY_OBJECTIVES = (
    "binary:logistic",
    "binary:logitraw",
    "binary:hinge",
    "reg:logistic",
    "binary",
)
_OWN_LOSSES = {
    "survival:cox": "cox-nloglik",
    "survival:aft": "aft-nloglik",
    "reg:quantileerror": "quantile",
}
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
    sampling_method: str | None = None
    colsample_bytree: float | None = None
    colsample_bylevel: float | None = None
    colsample_bynode: float | None = None
    feature_weights: Sequence[float] | None = None
    num_parallel_tree: int | None = None
    monotone_constraints: Mapping[str | int, int] | Sequence[int] | str | None = None
    interaction_constraints: Sequence[Sequence[str | int]] | str | None = None
    max_cat_to_onehot: int | None = None
    max_cat_threshold: int | None = None
    enable_categorical: bool | None = None
    objective: str | Callable[..., tuple[Any, Any]] | None = None
    num_class: int | None = None
    num_target: int | None = None
    huber_slope: float | None = None
    quantile_alpha: float | Sequence[float] | None = None
    tweedie_variance_power: float | None = None
    aft_loss_distribution: str | None = None
    aft_loss_distribution_scale: float | None = None
    lambdarank_pair_method: str | None = None
    lambdarank_num_pair_per_sample: int | None = None
    lambdarank_normalization: bool | None = None
    lambdarank_score_normalization: bool | None = None
    ndcg_exp_gain: bool | None = None
    scale_pos_weight: float | None = None
    base_score: float | None = None
    eval_metric: str | Callable[..., float] | Sequence[str | Callable[..., float]] | None = None
    disable_default_eval_metric: bool | None = None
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
        xgb_model: Any = None,
    ) -> Self:
        """Fits the trees.

        Args:
            X: Anything that a `Dataset` takes: an array, a sparse matrix, a frame or a list of rows.
            y: The labels. A regressor takes a column for each target, or for `survival:aft` two
                bounds. This and the next two may name columns of X, which are then not
                features.
            sample_weight: One weight per row.
            base_margin: Margins that replace the intercept, such as the logarithm of an exposure.
            eval_set: (X, y) pairs to score after each round. The last decides early stopping.
            sample_weight_eval_set: Weights for each of `eval_set`.
            base_margin_eval_set: Base margins for each of `eval_set`.
            verbose: Print the scores of every round, or of every so many.
            xgb_model: A model, or its file, to add the rounds to. It is not changed.
        """
        evals = eval_parts(
            eval_set,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
        )
        return self._fit(Part(X, y, sample_weight, base_margin), evals, verbose, xgb_model)

    def _fit(
        self, given: Part, parts: list[Part], verbose: bool | int | None, earlier: Any
    ) -> Self:
        training, evals, classes = self._datasets(
            given, parts, self.missing, feature_types=self.feature_types
        )
        if classes is not None and (known := _known_classes(earlier)) is not None:
            # The new rows may lack some of the model's classes.
            numbers = _labels.encode(classes, known)
            for data in dict.fromkeys([training, *(data for data, _ in evals)]):
                data.set_label(numbers[data.get_label().astype(np.intp)])
            classes = known
        history: EvalsLog = {}
        booster = train(
            self._training_params() | self._objective_params(classes),
            training,
            evals=evals,
            obj=from_estimator_objective(self.objective) if callable(self.objective) else None,
            early_stopping_rounds=self.early_stopping_rounds,
            evals_result=history,
            verbose_eval=self._logs_by_default if verbose is None else verbose,
            xgb_model=earlier,
            callbacks=self.callbacks,
            custom_metric=self._custom_metrics(),
        )
        if self.importance_type is not None:
            booster.get_score(importance_type=self.importance_type)  # Checks the name.
        self._adopt(booster, classes, history)
        return self

    def _training_params(self) -> dict[str, Any]:
        params = self.get_params(deep=False)
        params = {name: value for name, value in params.items() if name not in _OWN_PARAMETERS}
        return params | {
            "random_state": as_seed(self.random_state),
            "n_estimators": _ROUNDS if self.n_estimators is None else self.n_estimators,
            "objective": self._objective_name(),
            "eval_metric": [metric for metric in self._metrics() if not callable(metric)],
        }

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters in the form that `train` and `cv` take, without the number of rounds."""
        params = self._training_params() | self._objective_params(getattr(self, "classes_", None))
        return {name: value for name, value in params.items() if name != "n_estimators"}

    def _objective_name(self) -> str | None:
        return None if callable(self.objective) else self.objective

    def _metrics(self) -> list[Any]:
        given = self.eval_metric
        return list(given) if isinstance(given, list | tuple) else [given] if given else []

    def _custom_metrics(self) -> EstimatorMetrics | None:
        functions = [metric for metric in self._metrics() if callable(metric)]
        return EstimatorMetrics(functions) if functions else None

    def _objective_params(self, classes: NDArray[Any] | None) -> dict[str, Any]:
        family = str(self.objective).partition(":")[0]
        if needed := {"multi": "classifier", "rank": "ranker"}.get(family):
            raise ParameterError(f"objective={self.objective!r} needs a {needed}")
        return {}

    def _own_score(self, part: Part, params: dict[str, Any] | None = None) -> float:
        """The model's last built-in metric."""
        data = self._datasets(part, [], self.missing)[0]
        return evaluate(self.get_booster(), [(data, "score")], None, params)[-1][2][0]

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
        return self.get_booster().intercept_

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


class _PredictsValues(_BoostedTrees):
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


class BoostedTreesRegressor(Regressor, _PredictsValues):
    """Gradient-boosted trees for regression, quantiles and survival.

    The parameters are XGBoost's, and one left at None takes XGBoost's default.
    """

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, base_margin: Any = None) -> float:
        """R²; for survival or several quantiles, which have none, minus the objective's loss."""
        forest = self._forest
        metric = _OWN_LOSSES.get(forest.objective)
        if metric is None or (metric == "quantile" and forest.outputs == 1):
            return super().score(X, y, sample_weight, base_margin=base_margin)
        return -self._own_score(Part(X, y, sample_weight, base_margin), {"eval_metric": metric})


class BoostedTreesRanker(_PredictsValues):
    """Gradient-boosted trees that order the rows of each query: a higher score ranks first.

    The parameters are XGBoost's, and one left at None takes XGBoost's default.
    """

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        *,
        group: Any = None,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_group: Sequence[Any] | None = None,
        eval_qid: Sequence[Any] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        verbose: bool | int | None = None,
        xgb_model: Any = None,
    ) -> Self:
        """Fits the trees. The arguments that are not listed are those of the regressor.

        Args:
            y: Each row's relevance.
            group: The number of rows in each query, in order.
            qid: Each row's query, or the name of its column. By default, a column named "qid".
            sample_weight: One weight per query, or per row and the same throughout a query.
            eval_group: `group` for each of `eval_set`.
            eval_qid: `qid` for each of `eval_set`. By default, the column that training used.
        """
        evals = eval_parts(
            eval_set,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
            eval_qid=eval_qid,
            eval_group=eval_group,
        )
        given = _with_queries(Part(X, y, sample_weight, base_margin, qid, group), "qid")
        column = given.qid if isinstance(given.qid, str) else "qid"
        return self._fit(given, [_with_queries(part, column) for part in evals], verbose, xgb_model)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        qid: Any = None,
        group: Any = None,
    ) -> float:
        """The last of `eval_metric` that is a name, or else the objective's own metric."""
        part = Part(X, y, sample_weight, base_margin, qid, group)
        part = _with_queries(part, self._forest.attributes.get(QUERY_COLUMN, "qid"))
        return self._own_score(part, {"eval_metric": self._training_params()["eval_metric"]})

    def _objective_params(self, classes: NDArray[Any] | None) -> dict[str, Any]:
        objective = self._objective_name() or "rank:ndcg"
        if not objective.startswith("rank:"):
            raise ParameterError(f"a ranker's objective starts with 'rank:', unlike {objective!r}")
        return {"objective": objective}

    def _custom_metrics(self) -> EstimatorMetrics | None:
        metrics = super()._custom_metrics()
        if metrics is not None:
            metrics.is_by_query = True
        return metrics


def _with_queries(part: Part, column: str) -> Part:
    """Finds the queries in a column, unless they are given."""
    if part.qid is not None or part.group is not None:
        return part
    frame = as_frame(part.X)
    return part._replace(X=frame, qid=None if frame.find(column) is None else column)


class BoostedTreesClassifier(Classifier, _BoostedTrees):
    """Gradient-boosted trees for two or more classes, with labels of any type.

    The parameters are XGBoost's, and one left at None takes XGBoost's default.
    """

    def _objective_params(self, classes: NDArray[Any] | None) -> dict[str, Any]:
        count = max(2, (self.num_class or 0) if classes is None else len(classes))
        objective = self._objective_name() or "binary:logistic"
        _core.Params([("objective", objective)])  # Checks the name.
        if objective not in _BINARY_OBJECTIVES and not objective.startswith("multi:"):
            raise ParameterError(f"objective={objective!r} needs a regressor or a ranker")
        # A fold of a cross-validation may lack a class.
        if self.num_class and self.num_class < count:
            raise ParameterError(f"num_class={self.num_class}, but y has {count} classes")
        # As in XGBoost, whose classifier has the binary objective as its default.
        if objective in _BINARY_OBJECTIVES and count > 2:
            if objective != "binary:logistic":
                raise ParameterError(f"{objective} is for two classes, but y has {count}")
            objective = "multi:softprob"
        return {
            "objective": objective,
            "num_class": 0 if objective in _BINARY_OBJECTIVES else count,
        }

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


class XGBRanker(BoostedTreesRanker):
    """`BoostedTreesRanker` with XGBoost's defaults, which include printing the scores."""

    _logs_by_default = True


class XGBClassifier(BoostedTreesClassifier):
    """`BoostedTreesClassifier` with XGBoost's defaults, which include printing the scores."""

    _logs_by_default = True


_CLASSES: dict[str, type[_BoostedTrees]] = {name: globals()[name] for name in __all__}


def _known_classes(model: Any) -> NDArray[Any] | None:
    """The labels of a classifier or of its file."""
    model = load(model) if isinstance(model, str | PathLike) else model
    return getattr(model, "classes_", None)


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
        kind = BoostedTreesRanker if objective.startswith("rank:") else BoostedTreesRegressor
        estimator = kind(objective=objective)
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
