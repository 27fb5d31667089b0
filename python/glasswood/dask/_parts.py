"""Rows with their labels and the like, partition by partition, and where those lie."""

import bisect
import copy
import itertools
import time
from collections.abc import Sequence
from typing import Any

import dask
import numpy as np

from .. import _vectors
from .._frames import as_frame
from ..errors import ClusterError, DataError, DataTypeError
from ._crew import wait_briefly

# After a loss, how long the cluster may lack rows and do nothing about it.
_IDLE_SECONDS = 30.0


class Parts:
    """Each future is a batch: a partition of X, and a dict of its values per row.

    Args:
        values: By `Dataset`'s names. Those that are not per row, such as names of columns, stay in
            `options`.
    """

    def __init__(self, client: Any, X: Any, **values: Any) -> None:
        if not hasattr(X, "__len__") and not hasattr(X, "collect_batches"):
            raise DataTypeError(f"X must be a Dask array or frame, not {type(X).__name__}")
        self._client = client
        columns = [str(name) for name in getattr(X, "columns", ())]
        self.options = {role: own for role, own in values.items() if _is_for_all(own, columns)}
        values = {role: own for role, own in values.items() if role not in self.options}
        # Optimised apart, X and y could each get a shuffle of their own, and so another order.
        is_alone = not any(map(dask.is_dask_collection, values.values()))
        pieces = [_partitions(own, is_alone) for own in (X, *values.values())]
        flat = client.compute([piece for own in pieces for piece in own], optimize_graph=False)
        counts = iter(client.gather(client.map(_length, flat)))
        held = iter(flat)
        (features, lengths), *others = (
            (list(itertools.islice(held, len(own))), list(itertools.islice(counts, len(own))))
            for own in pieces
        )
        for role, (_, own) in zip(values, others, strict=True):
            if sum(own) != sum(lengths):
                raise DataError(f"{role} has {sum(own)} rows, but X has {sum(lengths)}")
        if not sum(lengths):
            raise DataError("the data has 0 rows; at least 1 is required")
        ends = [list(itertools.accumulate(own, initial=0)) for _, own in others]
        holders, first = client.who_has(features), 0
        self.futures, self.lengths = [], [rows for rows in lengths if rows]
        for partition, rows in zip(features, lengths, strict=True):
            if rows:
                spans = [
                    _span(own, its, first, rows) for (own, _), its in zip(others, ends, strict=True)
                ]
                place = {
                    "workers": list(holders[partition.key]) or None,
                    "allow_other_workers": bool(holders[partition.key]),
                }
                self.futures.append(client.submit(_batch, partition, list(values), spans, **place))
            first += rows

    def holders(self, is_after_loss: bool) -> list[str]:
        """A worker that has each batch. Dask computes those again that it has lost, if it can."""
        busy = time.monotonic()
        while True:
            wait_briefly(self.futures)
            for future in self.futures:
                if future.status == "error" and not is_after_loss:
                    future.result()
                if future.status in ("error", "cancelled"):
                    raise ClusterError("Dask cannot compute the rows of a lost worker again")
            places = self._client.who_has(self.futures)
            if all(places.get(future.key) for future in self.futures):
                return [min(places[future.key]) for future in self.futures]
            if not is_after_loss or any(self._client.processing().values()):
                busy = time.monotonic()
            elif time.monotonic() - busy > _IDLE_SECONDS:
                raise ClusterError("no worker is computing the rows that were lost")

    def share(self, addresses: Sequence[str], holders: Sequence[str]) -> list[Share]:
        """For each of these workers. Batches that lie elsewhere are dealt out in turn."""
        shares: dict[str, Share] = {address: ([], [], self.options) for address in addresses}
        turns = itertools.cycle(addresses)
        for place, (holder, future, rows) in enumerate(
            zip(holders, self.futures, self.lengths, strict=True)
        ):
            batches, runs, _ = shares[holder if holder in shares else next(turns)]
            batches.append(future)
            runs.append((place, rows))
        for batches, _, _ in shares.values():
            if not batches:
                batches.append(self._client.submit(_emptied, self.futures[0]))
        return list(shares.values())


type Share = tuple[list[Any], list[tuple[int, int]], dict[str, Any]]
"""A worker's batches, the place and length of each, and the options."""


def _is_for_all(values: Any, columns: list[str]) -> bool:
    if isinstance(values, list | tuple):
        return all(isinstance(name, str) and name in columns for name in values)
    return values is None or np.isscalar(values)


def whole_rows(array: Any) -> Any:
    """A Dask array whose chunks divide only its rows."""
    return (
        array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
        if max(array.numblocks[1:], default=1) > 1
        else array
    )


def _partitions(values: Any, is_alone: bool) -> list[Any]:
    """What is not Dask's is one partition."""
    if hasattr(values, "numblocks"):
        return list(whole_rows(values).to_delayed(optimize_graph=is_alone).ravel())
    if hasattr(values, "npartitions"):
        return list(values.to_delayed(optimize_graph=is_alone))
    if hasattr(values, "collect_batches"):
        return [dask.delayed(values.collect)()]
    return [dask.delayed(values, traverse=False)]


def _length(values: Any) -> int:
    return int(values.shape[0]) if hasattr(values, "shape") else len(values)


def _span(pieces: list[Any], ends: list[int], first: int, rows: int) -> list[tuple[Any, int, int]]:
    """The slices of `pieces` that hold these rows."""
    reached = range(bisect.bisect_right(ends, first) - 1, bisect.bisect_left(ends, first + rows))
    return [
        (pieces[at], max(first - ends[at], 0), first + rows - ends[at])
        for at in reached
        if ends[at] < ends[at + 1]
    ]


def _batch(
    X: Any, roles: list[str], spans: list[list[tuple[Any, int, int]]]
) -> tuple[Any, dict[str, Any]]:
    brought = {role: _vectors.Pieces(role) for role in roles}
    for pieces, span in zip(brought.values(), spans, strict=True):
        for piece, start, end in span:
            pieces.add(piece, slice(start, end))
    return X, {role: pieces.joined() for role, pieces in brought.items()}


def named(options: dict[str, Any]) -> dict[str, Any]:
    """On a worker, whose rows may be as many as a list's names."""
    return {
        role: _vectors.Names(own) if isinstance(own, list | tuple) else own
        for role, own in options.items()
    }


def _emptied(batch: tuple[Any, dict[str, Any]]) -> tuple[Any, dict[str, Any]]:
    return as_frame(batch[0]).take(np.arange(0)), {
        role: copy.deepcopy(own[:0]) for role, own in batch[1].items()
    }
