"""Boosted trees on rows that stay with their workers."""

import copy
import dataclasses
import functools
import time
from collections.abc import MutableMapping, Sequence
from typing import Any, NamedTuple

import cloudpickle

from .. import _parameters
from .._booster import Booster
from .._dataset import Dataset
from .._hooks import History, as_log
from .._parameters import Given
from .._streams import Stream, frames
from .._training import Fit, as_booster, report, sort_callbacks
from ..callbacks import EvalsLog, EvaluationMonitor, TrainingCallback, TrainingCheckPoint
from ..errors import ClusterError, ParameterError
from ._crew import TRIES, Crew, LostWorkerError
from ._line import Line
from ._parts import Parts, Share, named

# The client keeps a copy of the model, in case no worker survives. It is renewed at these
# intervals, or less often where that would take more than this share of the time.
_COPY_SECONDS = 2.0
_COPY_SHARE_OF_TIME = 0.02
_ROLES = ("label", "weight", "base_margin")


def train(
    client: Any,
    params: Given,
    X: Any,
    y: Any,
    num_boost_round: int | None = None,
    *,
    weight: Any = None,
    base_margin: Any = None,
    evals: Sequence[tuple[Any, ...]] | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: MutableMapping[str, Any] | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    missing: float | None = None,
    feature_names: Sequence[str] | None = None,
    feature_types: Sequence[str] | None = None,
) -> Booster:
    """Fits boosted trees on the workers that hold the partitions of X.

    If a worker is lost, the others go on from the last finished round. The arguments that are not
    listed are those of `glasswood.train` and `Dataset`.

    Args:
        client: A `distributed.Client`.
        params: `nthread` is per worker, and by default its number of threads.
        X: A Dask array or frame.
        y: The labels, in any partitions. This and the next two may name columns of X.
        evals: `((X, y), name)` or `(X, y, name)` for each set. Weights and base margins may follow
            y; by default they are in the columns that training names.
        callbacks: Each worker runs a copy, and any may stop the fit. Checkpoints are written by
            one worker, and logs by the client.

    Raises:
        ClusterError: If lost rows cannot be computed again, or workers are lost four times. Its
            `model` is that of the last finished round.
    """
    stopping, watchers = sort_callbacks(callbacks, early_stopping_rounds, maximize)
    if verbose_eval and evals:
        watchers.append(EvaluationMonitor(period=int(verbose_eval)))
    monitors = [each for each in watchers if isinstance(each, EvaluationMonitor)]
    fit = Fit(
        _parameters.as_pairs(params),
        num_boost_round,
        as_booster(xgb_model),
        stopping,
        [each for each in watchers if each not in monitors],
    )
    given = (X, y, weight, base_margin)
    sets, evaluated = [Parts(client, X, **dict(zip(_ROLES, given[1:], strict=True)))], []
    for entry in evals or ():
        data, name = _evaluation_set(entry, given)
        if any(own is not same for own, same in zip(data, given, strict=True)):
            sets.append(Parts(client, data[0], **dict(zip(_ROLES, data[1:], strict=True))))
            evaluated.append((len(sets) - 1, name))
        else:
            evaluated.append((0, name))
    options = {"missing": missing, "feature_names": feature_names, "feature_types": feature_types}
    state = _Watch(monitors).run(client, _Job(fit, evaluated, options), sets)
    report(state.history, evals_result)
    return state.booster


def _evaluation_set(entry: Any, training: tuple[Any, ...]) -> tuple[tuple[Any, ...], str]:
    match entry:
        case ((X, y, *rest), str(name)) | (X, y, *rest, str(name)) if len(rest) <= 2:
            columns = list(getattr(X, "columns", ()))
            found = [
                own if isinstance(own, str) and own in columns else None for own in training[2:]
            ]
            return (X, y, *rest, *found[len(rest) :]), name
    raise ParameterError("evals must be a list of ((X, y), name) or (X, y, name)")


class _State(NamedTuple):
    """A fit after so many rounds."""

    rounds: int
    booster: Booster
    history: History
    is_final: bool = False


@dataclasses.dataclass
class _Job:
    fit: Fit
    evals: list[tuple[int, str]]
    options: dict[str, Any]


class _Recorder(TrainingCallback):
    """Keeps a worker's last finished round for the client, once no callback has stopped there."""

    def __init__(self, line: Line, fit: Fit) -> None:
        self._line = line
        self._changes = fit.earlier._params if fit.past[0] else {}

    def before_training(self, model: Booster) -> Booster:
        model.set_param({name: text for name, text in self._changes.items() if name != "nthread"})
        return model

    def before_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        history: History = [
            (data, name, scores, [])
            for data, own in evals_log.items()
            for name, scores in own.items()
        ]
        self._line.progress = _State(epoch, model.copy(), history) if epoch else None
        return False


def _work(line: Line, pickled: bytes, shares: list[Share]) -> None:
    job: _Job = cloudpickle.loads(pickled)
    datasets = []
    for batches, runs, options in shares:
        stream = Stream(frames(batches), functools.partial(frames, batches), list(options.values()))
        datasets.append(Dataset(stream, nthread=line.threads, **named(options), **job.options))
        datasets[-1]._share = line, runs
    fit = job.fit
    fit.watchers = [
        each for each in fit.watchers if line.rank == 0 or not isinstance(each, TrainingCheckPoint)
    ]
    fit.watchers.append(_Recorder(line, fit))
    booster, history = fit.run(datasets[0], [(datasets[at], name) for at, name in job.evals])
    line.progress = _State(len(history[0][2]) if history else 0, booster, history, True)


def _scores(state: _State, first: int) -> History:
    """The lists go on growing while the fit runs."""
    return [
        (data, name, scores[first : state.rounds], []) for data, name, scores, _ in state.history
    ]


def _whole(state: _State) -> _State:
    return state._replace(history=_scores(state, 0))


class _Watch:
    """The client's view of a fit, over all tries."""

    def __init__(self, monitors: list[EvaluationMonitor]) -> None:
        self._monitors = monitors
        self._state: _State | None = None
        self._logged = 0

    def run(self, client: Any, job: _Job, sets: list[Parts]) -> _State:
        try:
            for tries in range(1, TRIES + 1):
                holders = [parts.holders(is_after_loss=tries > 1) for parts in sets]
                with Crew(client, sorted(set(holders[0]))) as crew:
                    shares = [
                        parts.share(crew.addresses, own)
                        for parts, own in zip(sets, holders, strict=True)
                    ]
                    try:
                        return self._try(crew, job, shares)
                    except LostWorkerError as error:
                        lost = error
                        rounds = crew.ask(lambda state: (state.is_final, state.rounds))
                        self._copy(crew, sorted(rounds, key=rounds.__getitem__, reverse=True))
                        if self._state is not None and self._state.is_final:
                            return self._finish(self._state, job)
            raise ClusterError(f"{lost}, in the last of {TRIES} tries")
        except ClusterError as error:
            error.model = self._state and self._state.booster
            if self._state is not None:
                error.add_note(
                    f"This error's `model` has the {self._state.rounds} rounds that were finished."
                )
            raise

    def _try(self, crew: Crew, job: _Job, shares: list[list[Share]]) -> _State:
        if self._state is not None:
            rounds, booster, history, _ = self._state
            job = dataclasses.replace(
                job, fit=dataclasses.replace(job.fit, earlier=booster, past=(rounds, history))
            )
        pickled, first = cloudpickle.dumps(job), crew.addresses[:1]
        next_copy = time.monotonic() + _COPY_SECONDS
        for _ in crew.work(_work, [(pickled, list(own)) for own in zip(*shares, strict=True)]):
            if self._monitors:
                for scores in crew.ask(
                    functools.partial(_scores, first=self._logged), first
                ).values():
                    self._log(scores)
            if (started := time.monotonic()) >= next_copy:
                self._copy(crew, first)
                next_copy = started + max(
                    _COPY_SECONDS, (time.monotonic() - started) / _COPY_SHARE_OF_TIME
                )
        if (state := self._copy(crew, crew.addresses)) is None:
            raise LostWorkerError("the workers were lost at the end of the fit")
        return self._finish(state, job)

    def _finish(self, state: _State, job: _Job) -> _State:
        self._log(_scores(state, self._logged))
        booster = copy.copy(state.booster)
        # The workers' number of threads says nothing of the client's.
        if "nthread" not in _parameters.as_texts(job.fit.params):
            booster._threads, booster._params = (
                0,
                {name: text for name, text in booster._params.items() if name != "nthread"},
            )
        for monitor in self._monitors:
            monitor.after_training(booster)
        return state._replace(booster=booster)

    def _copy(self, crew: Crew, addresses: Sequence[str]) -> _State | None:
        """From the first of these workers that answers."""
        for address in addresses:
            if answers := crew.ask(_whole, [address]):
                self._state = _State(*answers[address])
                return self._state
        return None

    def _log(self, scores: History) -> None:
        for at in range(len(scores[0][2]) if scores else 0):
            log = as_log([(data, name, own[at : at + 1], []) for data, name, own, _ in scores])
            for monitor in self._monitors:
                monitor.after_iteration(Booster(), self._logged, log)
            self._logged += 1
