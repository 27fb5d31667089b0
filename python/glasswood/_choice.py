"""The parameters that an estimator leaves open, chosen from its data."""

import copy
import math
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple

from . import _core, _parameters
from ._booster import Booster
from ._dataset import Dataset
from ._hooks import Hooks
from ._progress import ProgressBar
from ._training import prepare, sort_callbacks
from .callbacks import LearningRateScheduler, TimeLimit, TrainingCallback

# The default of XGBoost's estimators; that of its `train` is 10.
ROUNDS = 100
_TRIALS_SHARE_OF_TIME = 0.4
# A fit that may be cut short must not take small steps.
_HURRIED_RATE = 0.1


class Choice(NamedTuple):
    params: dict[str, Any]
    trials: list[dict[str, Any]]
    callbacks: Sequence[TrainingCallback] | None
    """With the time that is left."""


class _Wish(NamedTuple):
    params: _core.Params
    kept: list[str]
    stops_early: bool
    seconds: float


def choose(
    params: dict[str, Any],
    data: Dataset,
    callbacks: Sequence[TrainingCallback] | None,
    patience: int | None,
) -> Choice:
    """Values for those of `params` that are None."""
    started, (stopping, watchers) = time.monotonic(), sort_callbacks(callbacks, patience, None)
    seconds = min((each.seconds for each in watchers if type(each) is TimeLimit), default=math.inf)
    implied: dict[str, Any] = {}
    if seconds < math.inf and params["n_estimators"] is None:
        implied["learning_rate"] = _HURRIED_RATE
    for watcher in watchers:
        if isinstance(watcher, LearningRateScheduler):
            rates = watcher.learning_rates
            implied["n_estimators"] = ROUNDS if callable(rates) else len(rates)
    given = implied | {name: value for name, value in params.items() if value is not None}
    checked = prepare(given, data, None, Booster(), None)[1]
    kept = list(_parameters.as_texts(given))
    wish = _Wish(checked, kept, stopping is not None, seconds * _TRIALS_SHARE_OF_TIME)
    lent = data._lend(data.feature_names, data._notes, checked.objective)
    with closing(ProgressBar(None, enabled=checked.verbosity > 0, title="Trials")) as bar:
        chosen, trials = _core.choose(wish, [lent], Hooks([], bar, id))
    return Choice(
        {name: value for name, value in chosen.items() if params[name] is None},
        trials,
        callbacks and [_after(time.monotonic() - started, callback) for callback in callbacks],
    )


def _after(seconds: float, callback: TrainingCallback) -> TrainingCallback:
    if type(callback) is TimeLimit:
        callback = copy.copy(callback)
        callback.seconds -= seconds
    return callback
