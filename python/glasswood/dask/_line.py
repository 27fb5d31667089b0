"""A worker's place in one fit, and its messages to the others, on Dask's own connections."""

import asyncio
import contextlib
import queue
from collections.abc import Callable, Sequence
from typing import Any

import distributed
from distributed.comm import connect
from distributed.protocol import to_serialize

from ..errors import ClusterError

_OPERATION = "glasswood-line"
_PATIENCE_SECONDS = 0.2
# A frame of its own spares a message two copies, but has a fixed cost.
_MAX_INLINE_BYTES = 1 << 18
_RUNNING = ("executing", "long-running")


class LostPeerError(ClusterError):
    """The cause lies with another worker."""


class Line:
    """`send` and `receive` are called by the fit's threads; the rest runs in the worker's loop."""

    def __init__(self, worker: Any, fit: str, rank: int, addresses: Sequence[str]) -> None:
        self.rank, self.size = rank, len(addresses)
        self.threads: int = worker.state.nthreads
        self.progress: Any = None
        """What the client may ask for, even after the fit has failed."""
        self._worker, self._fit, self._addresses = worker, fit, addresses
        self._loop = asyncio.get_running_loop()
        # In both, None ends the line.
        self._inboxes = [queue.SimpleQueue[bytes | None]() for _ in addresses]
        self._outboxes: dict[int, asyncio.Queue[bytes | None]] = {}
        self._writers: list[asyncio.Task[None]] = []

    def send(self, to: int, message: bytes) -> None:
        self._check()
        self._loop.call_soon_threadsafe(self._post, to, message)

    def receive(self, sender: int) -> bytes:
        while True:
            with contextlib.suppress(queue.Empty):
                if (message := self._inboxes[sender].get(timeout=_PATIENCE_SECONDS)) is None:
                    raise LostPeerError(f"the line to {self._addresses[sender]} broke")
                return message
            self._check()

    def is_wanted(self) -> bool:
        task = self._worker.state.tasks.get(task_key(self._fit, self.rank))
        is_open = not self._worker.status.name.startswith("clos")
        return is_open and task is not None and task.state in _RUNNING

    def _check(self) -> None:
        if not self.is_wanted():
            raise LostPeerError("the fit was called off")

    def _post(self, to: int, message: bytes) -> None:
        if to not in self._outboxes:
            self._outboxes[to] = asyncio.Queue()
            self._writers.append(asyncio.create_task(self._write(to)))
        self._outboxes[to].put_nowait(message)

    async def _write(self, to: int) -> None:
        try:
            comm = await connect(self._addresses[to], **self._worker.connection_args)
            try:
                await comm.write(
                    {
                        "op": _OPERATION,
                        "fit": self._fit,
                        "rank": to,
                        "sender": self.rank,
                        "reply": False,
                    }
                )
                while (message := await self._outboxes[to].get()) is not None:
                    is_short = len(message) < _MAX_INLINE_BYTES
                    await comm.write({"data": message if is_short else to_serialize(message)})
            finally:
                await comm.close()
        except OSError:
            self._inboxes[to].put(None)

    def _hang_up(self) -> None:
        for outbox in self._outboxes.values():
            outbox.put_nowait(None)


# Workers may be threads of one process, so the rank is part of the key.
_LINES: dict[tuple[str, int], Line] = {}


def task_key(fit: str, rank: int) -> tuple[str, int]:
    return f"glasswood-{fit}", rank


async def _listen(comm: Any, fit: str, rank: int, sender: int) -> None:
    if (fit, rank) in _LINES:
        inbox = _LINES[fit, rank]._inboxes[sender]
        with contextlib.suppress(OSError):
            while True:
                inbox.put(bytes((await comm.read())["data"]))
        inbox.put(None)
    await comm.close()


async def open_line(fit: str, addresses: Sequence[str], dask_worker: Any) -> None:
    rank = addresses.index(dask_worker.address)
    dask_worker.handlers[_OPERATION] = _listen
    _LINES[fit, rank] = Line(dask_worker, fit, rank, addresses)


def close_line(fit: str, addresses: Sequence[str], dask_worker: Any) -> None:
    _LINES.pop((fit, addresses.index(dask_worker.address)), None)


def ask(
    fit: str, addresses: Sequence[str], question: Callable[[Any], Any], dask_worker: Any
) -> Any:
    line = _LINES.get((fit, addresses.index(dask_worker.address)))
    return None if line is None or line.progress is None else question(line.progress)


def take_part(fit: str, rank: int, work: Callable[..., None], *arguments: Any) -> None:
    """One worker's task."""
    if (line := _LINES.get((fit, rank))) is None:
        raise LostPeerError("the worker was restarted")
    # Two fits that each held some of the workers' threads would wait for each other.
    distributed.secede()
    try:
        work(line, *arguments)
    finally:
        with contextlib.suppress(RuntimeError):  # The worker has shut down.
            line._loop.call_soon_threadsafe(line._hang_up)
        if not line.is_wanted():  # The client may be gone.
            _LINES.pop((fit, rank), None)
