"""Explainable Boosting Machines as scikit-learn estimators."""

import dataclasses
import json
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _core, _labels, _vectors, _wishes
from ._additive import AdditiveModel, has_labels, offset
from ._estimator import (
    TARGETS,
    Classifier,
    Part,
    Regressor,
    as_seed,
    check_saved,
    eval_parts,
    restoring,
)
from ._hooks import Hooks, as_log, check_callbacks
from ._model import ESTIMATOR, RENAMES
from ._progress import ProgressBar
from ._vectors import Floats
from .callbacks import (
    EarlyStopping,
    EvalsLog,
    EvaluationMonitor,
    LearningRateScheduler,
    TrainingCallback,
    TrainingCheckPoint,
)
from .errors import DataError, ParameterError

__all__ = ["ExplainableBoostingClassifier", "ExplainableBoostingRegressor", "merge_ebms"]

_DEFAULTS = json.loads(_core.ebm_defaults(False))
_CLASSIFIER_DEFAULTS = json.loads(_core.ebm_defaults(True))
_LOG_LOSS_NAMES = (
    "log_loss",
    "binary:logistic",
    "binary:logitraw",
    "multi:softprob",
    "multi:softmax",
)


@dataclasses.dataclass(repr=False, eq=False)
class _ExplainableBoosting(AdditiveModel):
    feature_names: Sequence[str] | None = None
    feature_types: Sequence[Any] | Mapping[str | int, Any] | None = None
    _: dataclasses.KW_ONLY
    max_bins: int = _DEFAULTS["max_bins"]
    max_interaction_bins: int = _DEFAULTS["max_interaction_bins"]
    interactions: float | str | Sequence[Sequence[str | int]] | None = _DEFAULTS["interactions"]
    exclude: str | Sequence[str | int | Sequence[str | int]] | None = None
    validation_size: float | None = _DEFAULTS["validation_size"]
    outer_bags: int = _DEFAULTS["outer_bags"]
    inner_bags: int | None = _DEFAULTS["inner_bags"]
    learning_rate: float = _DEFAULTS["learning_rate"]
    greedy_ratio: float | None = _DEFAULTS["greedy_ratio"]
    cyclic_progress: float = _DEFAULTS["cyclic_progress"]
    smoothing_rounds: int | None = _DEFAULTS["smoothing_rounds"]
    interaction_smoothing_rounds: int | None = _DEFAULTS["interaction_smoothing_rounds"]
    max_rounds: int | None = _DEFAULTS["max_rounds"]
    early_stopping_rounds: int | None = _DEFAULTS["early_stopping_rounds"]
    early_stopping_tolerance: float | None = _DEFAULTS["early_stopping_tolerance"]
    callback: Callable[[int, int, bool, float], bool] | None = None
    min_samples_leaf: int | None = _DEFAULTS["min_samples_leaf"]
    min_hessian: float | None = _DEFAULTS["min_hessian"]
    reg_alpha: float | None = _DEFAULTS["reg_alpha"]
    reg_lambda: float | None = _DEFAULTS["reg_lambda"]
    max_delta_step: float | None = _DEFAULTS["max_delta_step"]
    gain_scale: float = _DEFAULTS["gain_scale"]
    min_cat_samples: int | None = _DEFAULTS["min_cat_samples"]
    cat_smooth: float | None = _DEFAULTS["cat_smooth"]
    missing: str = _DEFAULTS["missing"]
    max_leaves: int = _DEFAULTS["max_leaves"]
    monotone_constraints: Sequence[int] | Mapping[str | int, int] | None = None
    objective: str = _DEFAULTS["objective"]
    quantile_alpha: float | Sequence[float] | None = None
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | np.random.Generator | None = _DEFAULTS[
        "random_state"
    ]
    callbacks: Sequence[TrainingCallback] | None = None
    verbosity: int = 1

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        bags: Any = None,
        init_score: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
    ) -> Self:
        """Fits the main terms, and then the pairs.

        Args:
            X: A NumPy array, a Polars (eager or lazy), pandas or Arrow frame, or a list of rows;
                or batches, as for `Dataset`.
            y: The labels. This, the weights and the offset may name a column of a frame, which is
                then not a feature. None, if the batches bring them.
            sample_weight: One weight per row.
            bags: (rows, outer_bags) whole numbers: how many times each bag trains on each row or,
                if negative, validates on it. They replace `validation_size`.
            init_score: An offset to add to each margin, such as the logarithm of an exposure.
            base_margin: Another name for `init_score`.
            eval_set: (X, y) pairs to score after each pass. The last stops the bags early, in place
                of the rows that they hold out.
            sample_weight_eval_set: Weights for each of `eval_set`.
            base_margin_eval_set: Offsets for each of `eval_set`.
        """
        evals = eval_parts(
            eval_set,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
        )
        return self._fit(Part(X, y, sample_weight, offset(init_score, base_margin)), evals, bags)

    def _fit(self, given: Part, parts: list[Part], bags: Any, line: object = None) -> Self:
        """With a `line`, other workers fit some of the bags."""
        params = self._core_params()
        training, evals, classes = self._datasets(given, parts, feature_names=self.feature_names)
        renames = training._features.renames()
        for data, _ in evals:
            data._features.rename(renames)
        named = self.interactions if _wishes.is_list(self.interactions) else ()
        wishes = _wishes.gather(
            training._features, self.feature_types, self.monotone_constraints, named, self.exclude
        )
        wishes.line = line
        is_survival = self.objective.startswith(("aft", "survival:aft"))
        common = training.feature_names, training._notes, "survival:aft" if is_survival else ""
        datasets = [training._lend(*common, self.feature_types is not None)]
        datasets += [data._lend(*common, True) for data, _ in evals]
        reporter, watchers = _BagReporter(self.callback), self._watchers()
        is_logging = any(isinstance(watcher, EvaluationMonitor) for watcher in watchers)

        def hold(status: Any) -> Any:
            reporter.status = status
            return self

        with closing(
            ProgressBar(None, enabled=self.verbosity > 0 and not is_logging, unit="pass")
        ) as bar:
            hooks = Hooks(watchers if self.callback is None else [reporter, *watchers], bar, hold)
            model, history = _core.train_ebm(
                params,
                wishes,
                datasets,
                [(name, at + 1) for at, (_, name) in enumerate(evals)],
                None if bags is None else _as_bags(bags, training.num_row()),
                hooks,
            )
        model = model.with_attributes(
            training._notes | ({RENAMES: json.dumps(renames)} if renames else {})
        )
        self._adopt(model, classes, as_log(history))
        self._start_afresh(training)
        hooks.finish([])
        return self

    def _core_params(self) -> list[tuple[str, str]]:
        if not isinstance(self.objective, str):
            raise ParameterError(
                "an EBM's objective must be a name: its bags stop on the loss itself, "
                "which a function of derivatives does not give"
            )
        if isinstance(self, Classifier) and self.objective not in _LOG_LOSS_NAMES:
            raise ParameterError(f"a classifier's objective is 'log_loss', not {self.objective!r}")
        if not isinstance(self, Classifier) and self.objective in _LOG_LOSS_NAMES:
            raise ParameterError(f"objective={self.objective!r} needs a classifier")
        params = {name: getattr(self, name) for name in _DEFAULTS}
        params["quantile_alpha"] = (
            [] if self.quantile_alpha is None else np.ravel(self.quantile_alpha).tolist()
        )
        params["n_jobs"] = self._thread_count
        params["random_state"] = (
            secrets.randbits(32) if self.random_state is None else as_seed(self.random_state)
        )
        if _wishes.is_list(self.interactions):
            params["interactions"] = 0
        # As in InterpretML, None turns a feature off.
        flags = {
            name for name, value in params.items() if isinstance(value, bool | np.bool_ | None)
        }
        return [
            (name, str(int(bool(value)) if name in flags else value))
            for name, value in params.items()
        ]

    def _watchers(self) -> list[TrainingCallback]:
        check_callbacks(self.callbacks or ())
        if any(isinstance(callback, EarlyStopping) for callback in self.callbacks or ()):
            raise ParameterError("each bag of an EBM stops by itself; set early_stopping_rounds")
        if any(
            isinstance(each, LearningRateScheduler | TrainingCheckPoint)
            for each in self.callbacks or ()
        ):
            raise ParameterError(
                "an EBM exists only once its fit ends, so it takes no schedule or checkpoint"
            )
        return list(self.callbacks or ())

    def _adopt(self, model: _core.Ebm, classes: NDArray[Any] | None, history: EvalsLog) -> Self:
        self.evals_result_ = history
        if classes is not None:
            self.classes_ = classes
        return self._hold(model)

    @property
    def _thread_count(self) -> int:
        jobs = self.n_jobs or 0
        if jobs < -1:
            from joblib import effective_n_jobs

            return int(effective_n_jobs(jobs))
        return max(jobs, 0)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model with its class, labels and parameters, for `glasswood.load`."""
        model = self._current()
        kind = (
            ExplainableBoostingClassifier
            if isinstance(self, Classifier)
            else ExplainableBoostingRegressor
        )
        description = self._describe(kind.__name__)
        model.with_attributes(model.attributes | {ESTIMATOR: description}).save(path)


class _BagReporter(TrainingCallback):
    """Calls InterpretML's kind of callback for each bag after each pass."""

    def __init__(self, callback: Any) -> None:
        self._callback = callback
        self.status: list[tuple[int, int, bool, float]] = []

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        return any(self._callback(*bag) for bag in self.status)


def _as_bags(bags: Any, rows: int) -> NDArray[np.int8]:
    values = _vectors.as_floats(bags, "bags")
    if values.ndim != 2 or len(values) != rows:
        raise DataError(f"bags has shape {values.shape}, but needs ({rows} rows, outer_bags)")
    if not (np.abs(values) <= 127).all() or (values % 1).any():
        raise DataError("bags must hold whole numbers from -127 to 127")
    return values.astype(np.int8)


class ExplainableBoostingRegressor(Regressor, _ExplainableBoosting):
    """An intercept plus a table for each feature and for some pairs of them, for regression.

    The parameters and the fitted attributes are InterpretML's.
    """

    def predict(
        self,
        X: Any,
        init_score: Any = None,
        *,
        base_margin: Any = None,
        output_margin: bool = False,
    ) -> Floats:
        """One value per row, or with `output_margin` the sum of the terms before the link."""
        output = "margin" if output_margin else "prediction"
        return self._predict(X, output, offset(init_score, base_margin), None)


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ExplainableBoostingClassifier(Classifier, _ExplainableBoosting):
    """An intercept plus a table for each feature and for some pairs of them, for any classes.

    The parameters and the fitted attributes are InterpretML's.
    """

    interactions: float | str | Sequence[Sequence[str | int]] | None = _CLASSIFIER_DEFAULTS[
        "interactions"
    ]
    learning_rate: float = _CLASSIFIER_DEFAULTS["learning_rate"]
    smoothing_rounds: int | None = _CLASSIFIER_DEFAULTS["smoothing_rounds"]
    interaction_smoothing_rounds: int | None = _CLASSIFIER_DEFAULTS["interaction_smoothing_rounds"]
    min_hessian: float | None = _CLASSIFIER_DEFAULTS["min_hessian"]
    objective: str = _CLASSIFIER_DEFAULTS["objective"]

    def predict(
        self,
        X: Any,
        init_score: Any = None,
        *,
        base_margin: Any = None,
        output_margin: bool = False,
    ) -> NDArray[Any]:
        """The likeliest label of each row, or with `output_margin` the margins."""
        margins = self._predict(X, "margin", offset(init_score, base_margin), None)
        return margins if output_margin else self._likeliest(margins)

    def predict_proba(self, X: Any, init_score: Any = None, *, base_margin: Any = None) -> Floats:
        """Each row's probability of each of `classes_`."""
        return self._per_class(
            self._predict(X, "probability", offset(init_score, base_margin), None)
        )

    def decision_function(
        self, X: Any, init_score: Any = None, *, base_margin: Any = None
    ) -> Floats:
        """The log odds of the second class, or with more classes a margin for each."""
        return self._predict(X, "margin", offset(init_score, base_margin), None)


def merge_ebms[Model: _ExplainableBoosting](models: Iterable[Model]) -> Model:
    """The EBM whose bags are those of all `models`, with all their cuts, categories and terms.

    Its margin is the mean of theirs, weighted by their `bag_weights_`. They must have the same
    features, link and classes. The parameters are the first one's.
    """
    models = list(models)
    if not all(isinstance(model, _ExplainableBoosting) for model in models):
        raise ParameterError("merge_ebms takes a list of fitted EBMs")
    merged = _core.Ebm.merge([model._current() for model in models])
    classes = [getattr(model, "classes_", np.array([])).tolist() for model in models]
    if classes.count(classes[0]) < len(classes):
        raise ParameterError("models to merge must have the same classes")
    if len({model._compiled.attributes.get(TARGETS) for model in models} - {None}) > 1:
        raise ParameterError("models to merge must have the same targets, in one order")
    return models[0].copy()._adopt(merged, None, {})


def _restore(model: _core.Ebm) -> _ExplainableBoosting:
    """The estimator that `save` described, or one around a model from Rust or InterpretML."""
    attributes, count = model.attributes, max(2, model.outputs)
    is_classifier = has_labels(model)
    kind = ExplainableBoostingClassifier if is_classifier else ExplainableBoostingRegressor
    with restoring():
        params = {"objective": model.objective} if model.objective else {}
        saved: dict[str, Any] = {"params": params, "evals_result": {}}
        saved |= json.loads(attributes.pop(ESTIMATOR, "{}"))
        check_saved(attributes, saved["params"])
        classes = None
        if is_classifier:
            theirs = json.loads(attributes.pop("classes", "null")) or range(count)
            classes = (
                _labels.from_json(saved["classes"]) if "classes" in saved else np.array(theirs)
            )
            if classes.ndim != 1 or max(2, len(classes)) != count:
                raise ValueError(f"{classes.size} labels do not suit the terms")
        bare = model.with_attributes(attributes)
        return kind(**saved["params"])._adopt(bare, classes, saved["evals_result"])._resume(saved)
