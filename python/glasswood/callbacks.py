"""What watches a fit. The protocol is XGBoost's, and callbacks run on the calling thread."""

import numbers
from typing import Any, TypeAlias

from ._booster import Booster
from .errors import ParameterError

__all__ = ["EarlyStopping", "EvalsLog", "EvaluationMonitor", "TrainingCallback"]

EvalsLog: TypeAlias = dict[str, dict[str, list[float]]]
"""The score after each round, by evaluation set and metric."""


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
        self.rounds = _positive(rounds, "early stopping rounds")
        self.metric_name = metric_name
        self.data_name = data_name
        self.maximize = maximize
        self.min_delta = min_delta


class EvaluationMonitor(TrainingCallback):
    """Prints the scores of every `period` rounds, and of the last."""

    def __init__(self, period: int = 1) -> None:
        self.period = _positive(period, "the period of logging")
        self._unprinted = ""

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        scores = [
            f"\t{data}-{metric}:{curve[-1]:.5f}"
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

    def _print(self) -> None:
        if self._unprinted:
            print(self._unprinted, flush=True)
        self._unprinted = ""


def _positive(count: Any, what: str) -> int:
    if not issubclass(type(count), numbers.Real) or not 0 < count < 2**63 or count % 1:
        raise ParameterError(f"{what} must be a whole number of at least 1, not {count!r}")
    return int(count)
