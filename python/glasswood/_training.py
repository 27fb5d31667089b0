"""`train`, with XGBoost's signature."""

from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from contextlib import closing
from typing import Any

from . import _core
from ._booster import Booster
from ._dataset import Dataset
from ._hooks import Hooks, as_log, check_callbacks
from ._model import BASE_MARGIN_COLUMN
from ._progress import ProgressBar
from .callbacks import EarlyStopping, EvaluationMonitor, TrainingCallback
from .errors import DataTypeError, ParameterError


def train(
    params: Mapping[str, Any] | Iterable[tuple[str, Any]],
    dtrain: Dataset,
    num_boost_round: int | None = None,
    evals: Sequence[tuple[Dataset, str]] | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: MutableMapping[str, Any] | None = None,
    verbose_eval: bool | int | None = True,
    callbacks: Sequence[TrainingCallback] | None = None,
) -> Booster:
    """Fits boosted trees.

    Args:
        params: Parameters by XGBoost's names or aliases. Those that are None keep their default.
        dtrain: The training data.
        num_boost_round: The number of rounds; 10 unless this or `n_estimators` is given.
        evals: Named data sets to score after each round.
        maximize: Overrides the direction of the metric that stops the fit early.
        early_stopping_rounds: Stop after this many rounds in which the last metric on the last of
            `evals` has not improved, and keep the best round.
        evals_result: Receives every round's scores, by data set and metric.
        verbose_eval: Print the scores of every round, or of every so many.
        callbacks: Instances of `callbacks.TrainingCallback`.
    """
    evals = list(evals or ())
    datasets = _distinct_datasets(dtrain, evals)
    pairs = [*(params.items() if isinstance(params, Mapping) else params)]
    pairs.append(("num_boost_round", num_boost_round))
    if not dtrain._enable_categorical:
        pairs.append(("enable_categorical", False))
    checked = _core.Params(_as_text(pairs))

    stopping, watchers = _sort_callbacks(callbacks or (), early_stopping_rounds, maximize)
    if verbose_eval and evals:
        watchers.append(EvaluationMonitor(int(verbose_eval)))
    is_logging = any(isinstance(watcher, EvaluationMonitor) for watcher in watchers)
    bar = ProgressBar(checked.rounds, enabled=checked.verbosity > 0 and not is_logging)
    booster, column = Booster._of(None, checked.threads), dtrain._base_margin_column

    def hold(forest: _core.Forest) -> Booster:
        booster._fitted = forest.with_attributes({BASE_MARGIN_COLUMN: column}) if column else forest
        return booster

    hooks = Hooks(watchers, bar, hold)
    with closing(bar):
        forest, history = _core.train(
            checked,
            [data._for_training(dtrain) for data in datasets],
            [(name, datasets.index(data)) for data, name in evals],
            stopping,
            hooks,
        )
    if evals_result is not None:
        evals_result.clear()
        evals_result.update(as_log(history))
    fitted: Booster = hooks.finish(forest, has_started=checked.rounds > 0)
    return fitted


def _distinct_datasets(dtrain: Dataset, evals: list[tuple[Dataset, str]]) -> list[Dataset]:
    """The training set first. When it is evaluated too, the core reuses its margins."""
    if not isinstance(dtrain, Dataset):
        raise DataTypeError(f"train takes a Dataset, not {type(dtrain).__name__}")
    for entry in evals:
        match entry:
            case (Dataset(), str()):
                pass
            case _:
                raise ParameterError("evals must be a list of (Dataset, name) pairs")
    return list(dict.fromkeys([dtrain, *(data for data, _ in evals)]))


def _as_text(pairs: list[tuple[str, Any]]) -> list[tuple[str, str]]:
    """XGBoost takes several metrics as a list, or as a repeated key."""
    texts: list[tuple[str, str]] = []
    metrics: list[Any] = []
    for name, value in pairs:
        if callable(value):
            raise ParameterError(f"{name} must be given by name; a function is not supported")
        if name == "eval_metric" and value is not None:
            metrics += value if isinstance(value, list | tuple) else [value]
        else:
            texts.append((str(name), str(value)))
    return [*texts, ("eval_metric", ",".join(map(str, metrics)))]


def _sort_callbacks(
    callbacks: Sequence[TrainingCallback], patience: int | None, maximize: bool | None
) -> tuple[EarlyStopping | None, list[TrainingCallback]]:
    """Early stopping, which runs in the core, and the callbacks that run in Python."""
    check_callbacks(callbacks)
    stopping = [callback for callback in callbacks if isinstance(callback, EarlyStopping)]
    if patience:
        stopping.append(EarlyStopping(patience, maximize=maximize))
    elif maximize is not None:
        raise ParameterError("maximize applies to early_stopping_rounds, which is not set")
    if len(stopping) > 1:
        raise ParameterError("early stopping is given twice; keep one")
    watchers = [callback for callback in callbacks if type(callback) is not EarlyStopping]
    return (stopping[0] if stopping else None), watchers
