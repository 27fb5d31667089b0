"""What watches a fit. The protocol is XGBoost's, and callbacks run on the calling thread."""

import numbers
import pickle
import time
from collections.abc import Callable, Sequence
from os import PathLike

from ._booster import Booster
from ._core import replace_file
from ._parameters import whole_number
from .errors import ParameterError

__all__ = [
    "EarlyStopping",
    "EvalsLog",
    "EvaluationMonitor",
    "LearningRateScheduler",
    "TimeLimit",
    "TrainingCallback",
    "TrainingCheckPoint",
]

type EvalsLog = dict[str, dict[str, list[float]]]
"""The score after each round, by evaluation set and metric. In `cv`, a mean and a deviation."""


class TrainingCallback:
    """The base of all callbacks. `model` is the model so far; `epoch` counts rounds from 0."""

    def before_training(self, model: Booster) -> Booster:
        return model

    def before_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        """Return true to end the fit without this round."""
        return False

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        """Return true to end the fit with this round."""
        return False

    def after_training(self, model: Booster) -> Booster:
        return model


class EarlyStopping(TrainingCallback):
    """Ends a fit once a metric has not improved for `rounds` rounds, and keeps the best round.

    Args:
        metric_name: The metric to watch; by default the last.
        data_name: The evaluation set to watch; by default the last.
        maximize: Overrides the metric's own direction.
        save_best: Must be true: the model is always cut back to its best round.
        min_delta: Only larger improvements count.
    """

    def __init__(
        self,
        rounds: int,
        *,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool = True,
        min_delta: float = 0.0,
    ) -> None:
        if not save_best:
            raise ParameterError("save_best=False is not supported: the best round is always kept")
        self.rounds = whole_number(rounds, "early stopping rounds")
        self.metric_name = metric_name
        self.data_name = data_name
        self.maximize = maximize
        self.min_delta = min_delta


class EvaluationMonitor(TrainingCallback):
    """Prints the scores of every `period` rounds, and of the last."""

    def __init__(self, period: int = 1, *, show_stdv: bool = False) -> None:
        self.show_stdv = show_stdv
        self.period = whole_number(period, "the period of logging")
        self._unprinted = ""

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        scores = [
            f"\t{data}-{metric}:{self._shown(curve[-1])}"
            for data, curves in evals_log.items()
            for metric, curve in curves.items()
        ]
        self._unprinted = f"[{epoch}]{''.join(scores)}" if scores else ""
        if epoch % self.period == 0:
            self._print()
        return False

    def after_training(self, model: Booster) -> Booster:
        self._print()
        return model

    def _shown(self, score: float | tuple[float, float]) -> str:
        numbers = score[: 1 + self.show_stdv] if isinstance(score, tuple) else [score]
        return "+".join(f"{number:.5f}" for number in numbers)

    def _print(self) -> None:
        if self._unprinted:
            print(self._unprinted, flush=True)
        self._unprinted = ""


class LearningRateScheduler(TrainingCallback):
    """Sets each round's learning rate, from a function of the round's number or from a list.

    A continued fit goes on counting the model's rounds, unless a list is too short for that: it
    then holds the rates of the new rounds.
    """

    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        if not callable(learning_rates) and not hasattr(learning_rates, "__len__"):
            raise ParameterError("learning_rates must be a function or a list")
        self.learning_rates = learning_rates if callable(learning_rates) else list(learning_rates)

    def before_training(self, model: Booster) -> Booster:
        self._own = {name: text for name, text in model._params.items() if name == "learning_rate"}
        return model

    def before_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        rates, at = self.learning_rates, self._first + epoch
        model.set_param("learning_rate", rates(at) if callable(rates) else rates[at])
        return False

    def after_training(self, model: Booster) -> Booster:
        """A later fit should not inherit the last rate."""
        model._params = {
            name: text for name, text in model._params.items() if name != "learning_rate"
        } | self._own
        return model

    def _fit_to(self, earlier: int, rounds: int) -> None:
        count = earlier + rounds if callable(self.learning_rates) else len(self.learning_rates)
        if count < rounds:
            raise ParameterError(f"got {count} learning rates for {rounds} rounds")
        self._first = earlier if count >= earlier + rounds else 0


class TrainingCheckPoint(TrainingCallback):
    """Saves the model as `<name>_<rounds>.json` whenever its rounds are a multiple of `interval`.

    Pass such a file as `xgb_model` to go on from there.
    """

    def __init__(
        self,
        directory: str | PathLike[str],
        name: str = "model",
        as_pickle: bool = False,
        interval: int = 100,
    ) -> None:
        from pathlib import Path

        self.directory = Path(directory)
        self.name = name
        self.as_pickle = as_pickle
        self.interval = whole_number(interval, "interval")

    def before_training(self, model: Booster) -> Booster:
        self.directory.mkdir(parents=True, exist_ok=True)
        return model

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        rounds = model.num_boosted_rounds()
        if rounds % self.interval == 0 and self.as_pickle:
            replace_file(self.directory / f"{self.name}_{rounds}.pkl", pickle.dumps(model))
        elif rounds % self.interval == 0:
            model.save(self.directory / f"{self.name}_{rounds}.json")
        return False


class TimeLimit(TrainingCallback):
    """Ends a fit with the first round that finishes so many seconds after the first one began."""

    def __init__(self, seconds: float) -> None:
        if not issubclass(type(seconds), numbers.Real) or not seconds >= 0:
            raise ParameterError(f"seconds must be a number of at least 0, not {seconds!r}")
        self.seconds = seconds
        self._deadline = 0.0

    def before_training(self, model: Booster) -> Booster:
        self._deadline = time.monotonic() + self.seconds
        return model

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        return time.monotonic() >= self._deadline
