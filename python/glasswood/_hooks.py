"""The line from a fit in the core to Python's callbacks."""

from collections.abc import Callable, Sequence
from typing import Any

from ._progress import ProgressBar
from .callbacks import EvalsLog, EvaluationMonitor, TrainingCallback
from .errors import ParameterError

type History = list[tuple[str, str, list[float], list[float]]]
"""For each evaluation set and metric: their names, the scores and any deviations."""


def check_callbacks(callbacks: Sequence[TrainingCallback]) -> None:
    if not isinstance(callbacks, Sequence):
        raise ParameterError("callbacks must be a list")
    for callback in callbacks:
        if not isinstance(callback, TrainingCallback):
            raise ParameterError(f"{callback!r} is not a glasswood.callbacks.TrainingCallback")


def as_log(history: History) -> EvalsLog:
    log: EvalsLog = {}
    for data, metric, scores, _ in history:
        log.setdefault(data, {})[metric] = list(scores)
    return log


class Hooks:
    """What the core calls during a fit, relayed to the callbacks."""

    def __init__(
        self,
        callbacks: list[TrainingCallback],
        bar: ProgressBar,
        hold: Callable[[Any], Any],
        past: History | None = None,
    ) -> None:
        """`hold` turns what the core shows of the fit into the model that callbacks get."""
        self._callbacks = callbacks
        self._hold = hold
        self._log: dict[str, Any] = as_log(past or [])
        self._has_started = False
        # Each call is a trip to another thread, which would show in a fit of small trees.
        only_logs = all(type(callback) is EvaluationMonitor for callback in callbacks)
        self.before_round = None if only_logs else self._before_round
        self.after_round = self._after_round if callbacks else None
        self.on_tick = bar.show

    def _start(self, model: Any) -> None:
        self._has_started = True
        for callback in self._callbacks:
            if callback.before_training(model) not in (None, model):
                raise ParameterError("before_training must return the model that it was given")

    def _before_round(self, epoch: int, state: Any) -> bool:
        model = self._hold(state)
        if not self._has_started:
            self._start(model)
        stops = [callback.before_iteration(model, epoch, self._log) for callback in self._callbacks]
        return any(stops)

    def _after_round(
        self, epoch: int, state: Any, scores: list[tuple[str, str, float, float | None]]
    ) -> bool:
        model = self._hold(state)
        for data, metric, score, deviation in scores:
            entry = score if deviation is None else (score, deviation)
            self._log.setdefault(data, {}).setdefault(metric, []).append(entry)
        stops = [callback.after_iteration(model, epoch, self._log) for callback in self._callbacks]
        return any(stops)

    def finish(self, state: Any) -> Any:
        model = self._hold(state)
        if not self._has_started:
            self._start(model)
        for callback in self._callbacks:
            model = callback.after_training(model) or model
        return model
