"""The parameters and the fit that all estimators of boosted trees share."""

import dataclasses
import difflib
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from . import _core, _labels
from ._booster import Booster
from ._choice import ROUNDS, Choice, choose
from ._custom import EstimatorMetrics, from_estimator_objective
from ._dataset import Dataset
from ._estimator import Estimator, Part, as_seed, eval_parts, in_training_order, restoring
from ._loading import load
from ._model import Rounds
from ._training import as_booster, evaluate, train
from ._tree_model import TreeModel
from ._vectors import Floats
from .callbacks import EvalsLog, TrainingCallback
from .errors import ParameterError

_CLASSES_NOTE = "classes"
_CHOICE_NOTE = "chosen_params"
# The parameters that the estimator itself applies. All others go to `train`.
_OWN_PARAMETERS = (
    "early_stopping_rounds",
    "callbacks",
    "missing",
    "feature_types",
    "importance_type",
)


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class BoostedTrees(TreeModel, Estimator):
    n_estimators: int | None = None
    learning_rate: float | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    grow_policy: str | None = None
    max_bin: int | None = None
    extra_trees: float | None = None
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
    min_cat_to_encode: int | None = None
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

    _has_xgboost_defaults: ClassVar[bool] = False

    def set_params(self, **params: Any) -> Self:
        """Sets parameters by name or by any of XGBoost's aliases."""
        super().set_params(**_without_aliases(params))
        return self

    def fit(
        self,
        X: Any,
        y: Any = None,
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
            X: An array, a sparse matrix, a frame or a list of rows; or batches, as for `Dataset`.
            y: The labels. A regressor takes a column for each target, or for `survival:aft` two
                bounds. This and the next two may name columns of X, which are then not
                features. None, if the batches bring them.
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
        if self.importance_type is not None:  # A wrong name must not cost a finished fit.
            train({}, Dataset([[0]], [0]), 0).get_score(importance_type=self.importance_type)
        earlier = load(earlier) if isinstance(earlier, str | PathLike) else earlier
        if (forest := as_booster(earlier)._fitted) is not None:
            given = given._replace(y=in_training_order(given.y, forest.attributes))
        training, evals, classes = self._datasets(
            given, parts, self.missing, feature_types=self.feature_types
        )
        if classes is not None and (known := _known_classes(earlier)) is not None:
            # The new rows may lack some of the model's classes.
            numbers = _labels.encode(classes, known)
            for data in dict.fromkeys([training, *(data for data, _ in evals)]):
                data.set_label(numbers[data.get_label().astype(np.intp)])
            classes = known
        if (
            classes is not None
            and classes.dtype.kind not in "mM"
            and classes.tolist() != list(range(len(classes)))
        ):
            # So that a checkpoint, which holds only the booster, has them too.
            training._notes[_CLASSES_NOTE] = json.dumps(classes.tolist())
        history: EvalsLog = {}
        params = self._training_params() | self._objective_params(classes)
        choice = self._choose(params, training, earlier)
        booster = train(
            params | choice.params,
            training,
            evals=evals,
            obj=from_estimator_objective(self.objective) if callable(self.objective) else None,
            early_stopping_rounds=self.early_stopping_rounds,
            evals_result=history,
            verbose_eval=self._has_xgboost_defaults if verbose is None else verbose,
            xgb_model=earlier,
            callbacks=choice.callbacks,
            custom_metric=self._custom_metrics(),
        )
        self._adopt(booster, classes, history)
        self._start_afresh(training)
        self.chosen_params_, self.trials_ = choice.params, choice.trials
        if self.n_estimators is None and earlier is None:  # The fit may have stopped early.
            rounds = booster.num_boosted_rounds()
            self.chosen_params_["n_estimators"] = rounds
        return self

    def _choose(self, params: dict[str, Any], data: Dataset, earlier: Any) -> Choice:
        # The rules need to know the loss, and trials need rows that no tree has seen.
        if not (self._has_xgboost_defaults or callable(self.objective) or earlier is not None):
            choice = choose(params, data, self.callbacks, self.early_stopping_rounds)
            # For a fit that continues this one, even from a checkpoint.
            data._notes[_CHOICE_NOTE] = json.dumps(choice.params)
            return choice
        note = None if earlier is None else as_booster(earlier).attr(_CHOICE_NOTE)
        with restoring():
            values = dict(json.loads(note or "{}")) | {"n_estimators": ROUNDS}
        chosen = {name: value for name, value in values.items() if params.get(name, 0) is None}
        return Choice(chosen, [], self.callbacks)

    def _training_params(self) -> dict[str, Any]:
        params = self.get_params(deep=False)
        params = {name: value for name, value in params.items() if name not in _OWN_PARAMETERS}
        return params | {
            "random_state": as_seed(self.random_state),
            "objective": self._objective_name(),
            "eval_metric": [metric for metric in self._metrics() if not callable(metric)],
        }

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters in the form that `train` and `cv` take, without the number of rounds.

        After a fit, they include those that it chose.
        """
        params = self._training_params() | self._objective_params(getattr(self, "classes_", None))
        for name, value in getattr(self, "chosen_params_", {}).items():
            params[name] = value if params[name] is None else params[name]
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
        self.chosen_params_, self.trials_ = {}, []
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


def _without_aliases(params: dict[str, Any]) -> dict[str, Any]:
    """Renames XGBoost's aliases to the estimators' own names."""
    fields = [field.name for field in dataclasses.fields(BoostedTrees)]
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
    def wrapper(self: BoostedTrees, **params: Any) -> None:
        init(self, **_without_aliases(params))

    return wrapper


BoostedTrees.__init__ = _accept_aliases(BoostedTrees.__init__)  # type: ignore[method-assign]


def _known_classes(model: Any) -> NDArray[Any] | None:
    """The labels of a classifier or of its booster."""
    return noted_classes(model) if isinstance(model, Booster) else getattr(model, "classes_", None)


def noted_classes(booster: Booster) -> NDArray[Any] | None:
    """Those that a classifier of ours or of XGBoost 1 left among the attributes."""
    classes = np.array(json.loads(booster.attr(_CLASSES_NOTE) or "[]"))
    return classes if classes.shape == (class_count(booster),) else None


def class_count(booster: Booster) -> int:
    return max(2, len(booster._forest.intercepts))
