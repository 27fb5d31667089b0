"""An EBM whose outer bags are spread over workers."""

import copy
import itertools
import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import cloudpickle

from .._parameters import whole_number
from ..errors import ClusterError, ParameterError
from ._crew import TRIES, Crew, LostWorkerError
from ._line import Line
from ._parts import Parts, named

if TYPE_CHECKING:
    from ..ebm import _ExplainableBoosting

# So many bags are fitted side by side, in the time of one.
_BAGS_PER_GROUP = 8


def fit_ebm[Model: _ExplainableBoosting](
    client: Any,
    model: Model,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    base_margin: Any = None,
    eval_set: Sequence[tuple[Any, Any]] | None = None,
) -> Model:
    """`model.fit`, on one worker for every eight outer bags. Each of those gets all the rows.

    If a worker is lost, the fit starts again. X may be a Dask array or frame, or data in memory.
    """
    from .._estimator import as_seed, eval_parts
    from ..ebm import _ExplainableBoosting

    if not isinstance(model, _ExplainableBoosting):
        raise ParameterError(f"fit_ebm takes an EBM, not {type(model).__name__}; use train")
    groups = -(-whole_number(model.outer_bags, "outer_bags") // _BAGS_PER_GROUP)
    seeded = copy.copy(model)
    seeded.random_state = (
        secrets.randbits(32) if model.random_state is None else as_seed(model.random_state)
    )
    pickled = cloudpickle.dumps(seeded)
    sets = [Parts(client, X, label=y, weight=sample_weight, base_margin=base_margin)]
    sets += [
        Parts(client, part.X, label=part.y, weight=None, base_margin=None)
        for part in eval_parts(eval_set)
    ]
    arguments = pickled, [(parts.futures, parts.options) for parts in sets]
    for tries in range(1, TRIES + 1):
        holders = [holder for parts in sets for holder in parts.holders(is_after_loss=tries > 1)]
        addresses = list(dict.fromkeys(itertools.chain(holders, client.nthreads())))[:groups]
        with Crew(client, addresses) as crew:
            try:
                for _ in crew.work(_work, [arguments] * len(addresses)):
                    pass
            except LostWorkerError:
                continue
            for fitted in crew.ask(cloudpickle.dumps, addresses[:1]).values():
                params = model.get_params(deep=False)
                model.__dict__.clear()
                model.__dict__.update(vars(cloudpickle.loads(fitted)) | params)
                return model
    raise ClusterError(f"a worker was lost in each of {TRIES} tries")


def _work(line: Line, pickled: bytes, sets: list[tuple[list[Any], dict[str, Any]]]) -> None:
    from .._estimator import Part

    model = cloudpickle.loads(pickled)
    model.n_jobs, model.verbosity = model.n_jobs or line.threads, 0
    given, *evals = (
        Part(batches, *map(named(own).get, ("label", "weight", "base_margin")))
        for batches, own in sets
    )
    line.progress = model._fit(given, evals, None, line)
