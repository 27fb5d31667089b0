"""`train`, with XGBoost's signature, and what it shares with `cv`."""

import dataclasses
from collections.abc import Callable, MutableMapping, Sequence
from contextlib import closing
from os import PathLike
from typing import Any

from . import _core, _parameters
from ._booster import Booster
from ._custom import Custom, Metric, Objective
from ._dataset import BASE_MARGIN_COLUMNS, Dataset, offset_columns
from ._hooks import History, Hooks, as_log, check_callbacks
from ._model import ESTIMATOR
from ._parameters import Given, Texts
from ._progress import ProgressBar
from .callbacks import EarlyStopping, EvaluationMonitor, LearningRateScheduler, TrainingCallback
from .errors import DataTypeError, ParameterError

# The default objective, also by its names in LightGBM and in old releases of XGBoost.
_SQUARED_ERROR = ("reg:squarederror", "regression", "reg:linear")


@dataclasses.dataclass
class Plan:
    """What the core is to do with a list of data sets."""

    task: str
    params: list[_core.Params]
    evals: list[tuple[str, int]]
    model: _core.Forest | None
    custom: Custom
    take_changes: Callable[[], list[tuple[str, str]]] = list
    early_stopping: EarlyStopping | None = None
    past: tuple[int, History] = (0, [])
    """The rounds of `model` that this fit ran before it was cut off, and their scores."""


def train(
    params: Given,
    dtrain: Dataset,
    num_boost_round: int | None = None,
    evals: Sequence[tuple[Dataset, str]] | None = None,
    *,
    obj: Objective | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: MutableMapping[str, Any] | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: Metric | None = None,
) -> Booster:
    """Fits boosted trees.

    Args:
        params: Parameters by XGBoost's names or aliases. Those that are None keep their default.
        dtrain: The training data.
        num_boost_round: The number of rounds; 10 unless this or `n_estimators` is given.
        evals: Named data sets to score after each round.
        obj: A custom objective: `obj(margins, dtrain)` returns gradients and hessians.
        maximize: Overrides the direction of the metric that stops the fit early.
        early_stopping_rounds: Stop after this many rounds in which the last metric on the last of
            `evals` has not improved, and keep the best round.
        evals_result: Receives every round's scores, by data set and metric.
        verbose_eval: Print the scores of every round, or of every so many.
        xgb_model: A model, or its file, to add the rounds to. It is not changed.
        callbacks: Instances of `callbacks.TrainingCallback`.
        custom_metric: `custom_metric(predictions, data)` returns a name and a score, or a list of
            such pairs. With `obj`, the predictions are margins.
    """
    stopping, watchers = sort_callbacks(callbacks, early_stopping_rounds, maximize)
    if verbose_eval and evals:
        watchers.append(EvaluationMonitor(period=int(verbose_eval)))
    fit = Fit(params, num_boost_round, as_booster(xgb_model), stopping, watchers)
    booster, history = fit.run(dtrain, list(evals or ()), obj, custom_metric)
    report(history, evals_result)
    return booster


@dataclasses.dataclass
class Fit:
    """All of a call of `train` but its data and its custom functions."""

    params: Given
    rounds: int | None
    earlier: Booster
    stopping: EarlyStopping | None
    watchers: list[TrainingCallback]
    past: tuple[int, History] = (0, [])

    def run(
        self,
        training: Dataset,
        evals: list[tuple[Dataset, str]],
        obj: Objective | None = None,
        metric: Metric | None = None,
    ) -> tuple[Booster, History]:
        datasets, named = _distinct_datasets([training], evals)
        texts, checked = prepare(self.params, training, self.rounds, self.earlier, obj)
        forest = self.earlier._fitted
        plan = Plan("fit", [checked], named, forest, Custom(datasets, obj, metric))
        plan.early_stopping, plan.past = self.stopping, self.past
        booster = Booster._of(forest, checked.threads, texts)
        hooks, (forest,), history = run(plan, datasets, booster, self.watchers)
        return hooks.finish(forest), history


def report(history: History, evals_result: MutableMapping[str, Any] | None) -> None:
    if evals_result is not None:
        evals_result.clear()
        evals_result.update(as_log(history))


def evaluate(
    booster: Booster,
    evals: Sequence[tuple[Dataset, str]],
    metric: Metric | None,
    params: Given | None = None,
) -> History:
    """A model's scores by its own metrics, or by those in `params`."""
    datasets, named = _distinct_datasets([], list(evals))
    checked = _parameters.compiled(_parameters.as_texts(params), booster._params, booster._forest)[
        1
    ]
    plan = Plan("evaluate", [checked], named, booster._forest, Custom(datasets, None, metric))
    columns = booster._forest.attributes
    lent = [data._lend(booster.feature_names, columns, checked.objective) for data in datasets]
    return _core.train(plan, lent, _no_hooks())[1]


def split_gains(
    booster: Booster, params: Given, data: Dataset, feature: int, output: int
) -> tuple[list[float], list[float], float]:
    """The thresholds, their gains and gamma, at the root of a tree that follows the booster's."""
    forest, checked = booster._forest, prepare(params, data, 1, booster, None)[1]
    lent = data._lend(forest.feature_names, forest.attributes, checked.objective)
    return _core.split_gains(checked, forest, [lent], feature, output, _no_hooks())


def _no_hooks() -> Hooks:
    return Hooks([], ProgressBar(None, enabled=False), id)


def as_booster(model: Any) -> Booster:
    if isinstance(model, str | PathLike | bytes | bytearray | None):
        return Booster(model_file=model)
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if not isinstance(booster, Booster):
        raise ParameterError(
            f"xgb_model must be a Glasswood model of trees or a file, not {type(model).__name__}"
        )
    return booster


def prepare(
    params: Given, data: Dataset, rounds: int | None, earlier: Booster, obj: Objective | None
) -> tuple[Texts, _core.Params]:
    """The parameters that a booster remembers, and those of this fit."""
    pairs = [*_parameters.as_pairs(params), ("num_boost_round", rounds), *data._demands.items()]
    texts = _parameters.as_texts(data._defaults) | _parameters.as_texts(pairs)
    if obj and earlier._fitted is None and float((earlier._params | texts).get("num_class", 0)) > 1:
        texts = {"objective": "multi:softmax"} | earlier._params | texts  # As in XGBoost.
    texts, checked = _parameters.compiled(texts, earlier._params, earlier._fitted)
    is_unset = not obj and "objective" not in texts and checked.objective in _SQUARED_ERROR
    if is_unset and (theirs := earlier._fitted) and theirs.objective not in _SQUARED_ERROR:
        raise ParameterError(
            f"the model's objective, {theirs.objective}, is not one of Glasswood's; "
            "set objective among the parameters"
        )
    texts.pop("n_estimators", None)
    return texts, checked


def run(
    plan: Plan, datasets: list[Dataset], booster: Booster, watchers: list[TrainingCallback]
) -> tuple[Hooks, list[_core.Forest], History]:
    """Callbacks see `booster`, which holds the first model so far."""
    checked, training = plan.params[0], datasets[0]
    for watcher in watchers:
        if isinstance(watcher, LearningRateScheduler):
            watcher._fit_to(
                0 if plan.model is None else plan.model.rounds - plan.past[0], checked.rounds
            )
    attributes = {} if plan.model is None else plan.model.attributes
    attributes.pop(ESTIMATOR, None)  # Its scores and intervals are those of the earlier model.
    if offset_columns(training._notes):
        attributes.pop(BASE_MARGIN_COLUMNS, None)
    attributes |= training._notes
    names = training.feature_names if plan.model is None else plan.model.feature_names
    booster._fitted, told = None, dict(booster._params)

    def hold(forest: _core.Forest) -> Booster:
        own = attributes if booster._fitted is None else booster._fitted.attributes
        booster._fitted = forest if own == forest.attributes else forest.with_attributes(own)
        return booster

    def take_changes() -> list[tuple[str, str]]:
        changes = [pair for pair in booster._params.items() if pair not in told.items()]
        told.update(changes)
        return changes

    plan.take_changes = take_changes
    is_logging = any(isinstance(watcher, EvaluationMonitor) for watcher in watchers)
    lent = [data._lend(names, attributes, checked.objective) for data in datasets]
    with closing(
        ProgressBar(checked.rounds, enabled=checked.verbosity > 0 and not is_logging)
    ) as bar:
        hooks = Hooks(watchers, bar, hold, plan.past[1])
        return hooks, *_core.train(plan, lent, hooks)


def _distinct_datasets(
    training: list[Dataset], evals: list[tuple[Dataset, str]]
) -> tuple[list[Dataset], list[tuple[str, int]]]:
    """The training set first. When it is evaluated too, the core reuses its margins."""
    for data in training:
        check_dataset(data)
    for entry in evals:
        match entry:
            case (Dataset(), str()):
                pass
            case _:
                raise ParameterError("evals must be a list of (Dataset, name) pairs")
    datasets = list(dict.fromkeys([*training, *(data for data, _ in evals)]))
    return datasets, [(name, datasets.index(data)) for data, name in evals]


def check_dataset(data: Any) -> None:
    if not isinstance(data, Dataset):
        raise DataTypeError(f"training takes a Dataset, not {type(data).__name__}")


def sort_callbacks(
    callbacks: Sequence[TrainingCallback] | None, patience: int | None, maximize: bool | None
) -> tuple[EarlyStopping | None, list[TrainingCallback]]:
    """Early stopping, which runs in the core, and the callbacks that run in Python."""
    check_callbacks(callbacks := callbacks or ())
    stopping = [callback for callback in callbacks if isinstance(callback, EarlyStopping)]
    if patience:
        stopping.append(EarlyStopping(patience, maximize=maximize))
    elif stopping and maximize not in (None, stopping[0].maximize):
        raise ParameterError("maximize applies to early_stopping_rounds; set it on the callback")
    if any(type(each).after_iteration is not EarlyStopping.after_iteration for each in stopping):
        raise ParameterError(
            "EarlyStopping decides in the core, so its after_iteration cannot be overridden; "
            "derive from TrainingCallback"
        )
    if len(stopping) > 1:
        raise ParameterError("early stopping is given twice; keep one")
    watchers = [callback for callback in callbacks if type(callback) is not EarlyStopping]
    return (stopping[0] if stopping else None), watchers
