"""The client's side of one try at a fit: it starts the workers' tasks and watches them."""

import contextlib
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import distributed

from ..errors import ClusterError
from . import _line

TRIES = 4
_TICK_SECONDS = 0.25
# How long the cause of a broken line has to show itself.
_GRACE_SECONDS = 5.0


class LostWorkerError(ClusterError):
    """Another try may succeed."""


class Crew:
    def __init__(self, client: Any, addresses: Sequence[str]) -> None:
        self.addresses = list(addresses)
        self._client, self._fit = client, uuid.uuid4().hex
        self._tasks: list[Any] = []

    def __enter__(self) -> Crew:
        return self

    def __exit__(self, *_: object) -> None:
        # A client that has lost its scheduler can do neither; the workers then stop by themselves.
        if self._client.status == "running":
            self._client.cancel(self._tasks)
            self._run(_line.close_line, self.addresses)

    def work(self, work: Callable[..., None], arguments: Sequence[Sequence[Any]]) -> Iterator[None]:
        """Runs `work(line, *arguments[rank])` on each worker, and yields now and then meanwhile."""
        if len(self._run(_line.open_line, self.addresses)) < len(self.addresses):
            raise LostWorkerError("a worker did not answer")
        for rank, (address, own) in enumerate(zip(self.addresses, arguments, strict=True)):
            key = _line.task_key(self._fit, rank)
            self._tasks.append(
                self._client.submit(
                    _line.take_part, self._fit, rank, work, *own, key=key, workers=[address]
                )
            )
        deadline = None
        while not all(task.status == "finished" for task in self._tasks):
            wait_briefly(self._tasks)
            if (broken := self._check()) is not None:
                deadline = deadline or time.monotonic() + _GRACE_SECONDS
                if time.monotonic() > deadline or all(task.done() for task in self._tasks):
                    raise LostWorkerError(str(broken))
            yield

    def ask(
        self, question: Callable[[Any], Any], addresses: Sequence[str] | None = None
    ) -> dict[str, Any]:
        """What `question` makes of the progress of each worker that has any and still answers."""
        answers = self._run(_line.ask, addresses or self.addresses, question)
        return {address: answer for address, answer in answers.items() if answer is not None}

    def _run(
        self, function: Callable[..., Any], addresses: Sequence[str], *arguments: Any
    ) -> dict[str, Any]:
        alive = list(self._client.nthreads().keys() & set(addresses))
        if not alive:
            return {}
        return dict(
            self._client.run(
                function, self._fit, self.addresses, *arguments, workers=alive, on_error="ignore"
            )
        )

    def _check(self) -> Exception | None:
        """Raises what has gone wrong; returns a fault that may only be the result of another."""
        broken, alive = None, self._client.nthreads()
        for address, task in zip(self.addresses, self._tasks, strict=True):
            error = task.exception() if task.status == "error" else None
            if (
                address not in alive
                or task.status == "cancelled"
                or isinstance(error, distributed.KilledWorker)
            ):
                raise LostWorkerError(f"the worker {address} was lost")
            if isinstance(error, _line.LostPeerError):
                broken = error
            elif error is not None:
                error.add_note(f"Raised on the worker {address}, which counts only its own rows.")
                raise error.with_traceback(task.traceback())
        return broken


def wait_briefly(futures: Sequence[Any]) -> None:
    with contextlib.suppress(TimeoutError, distributed.CancelledError):
        distributed.wait(futures, timeout=_TICK_SECONDS)
