"""Predictions and explanations, partition by partition."""

import functools
import pickle
from collections.abc import Callable
from typing import Any, Literal

import dask.array
import numpy as np
from numpy.typing import NDArray

from .._booster import Booster
from .._model import Model
from ..errors import DataTypeError, ParameterError
from ._parts import whole_rows

type _Score = Callable[[Any, Any, Any], NDArray[Any]]
"""Takes the model, rows and their base margins."""


def predict(
    client: Any,
    model: Model,
    X: Any,
    *,
    method: Literal["predict", "predict_proba"] = "predict",
    base_margin: Any = None,
    **options: Any,
) -> Any:
    """What the model's `method` gives, lazily: an array for an array, else a series or a frame.

    Args:
        client: A `distributed.Client`.
        model: Any fitted model.
        X: A Dask array or frame.
        base_margin: A number, the name of a column, or a Dask array or series like X.
        options: Those of the method, such as `output_margin`.
    """
    if method not in ("predict", "predict_proba") or not hasattr(model, method):
        raise ParameterError(f"a {type(model).__name__} cannot score by {method!r}")
    names = getattr(model, "classes_", None) if method == "predict_proba" else None
    return _mapped(
        client, model, X, base_margin, functools.partial(_predicted, method, options), names
    )


def explain(
    client: Any,
    model: Model,
    X: Any,
    *,
    output: Any = None,
    background: Any = None,
    base_margin: Any = None,
) -> Any:
    """Each row's Shapley values and then its base value, lazily, as in `predict`.

    An array gives (rows, features + 1[, outputs]). A frame gives a frame, with a column for each
    feature and `base_value`.

    Args:
        output: Keep to this class, or to the target with this number. A frame needs it if the
            model has several.
        background: As for the model's `explain`; rows in memory.
    """
    outputs = model._output_names() or []
    if output not in outputs and (output is not None or (outputs and hasattr(X, "columns"))):
        raise ParameterError(
            f"output must be {f'one of {outputs}' if outputs else 'None'}, not {output!r}"
        )
    score = functools.partial(
        _explained, None if output is None else outputs.index(output), background
    )
    return _mapped(client, model, X, base_margin, score, [*model._compiled.labels, "base_value"])


def _predicted(
    method: str, options: dict[str, Any], model: Any, X: Any, margin: Any
) -> NDArray[Any]:
    return np.asarray(getattr(model, method)(X, base_margin=margin, **options))


def _explained(
    output: int | None, background: Any, model: Any, X: Any, margin: Any
) -> NDArray[Any]:
    values = np.moveaxis(model._shapley(X, background, False, margin, None)[0], 1, 2)
    return np.asarray(
        values if output is None and values.shape[2] > 1 else values[..., output or 0]
    )


def _mapped(client: Any, model: Model, X: Any, margin: Any, score: _Score, names: Any) -> Any:
    is_array, is_lazy = hasattr(X, "numblocks"), dask.is_dask_collection(margin)
    if not is_array and not hasattr(X, "map_partitions"):
        raise DataTypeError(f"X must be a Dask array or frame, not {type(X).__name__}")
    is_for_all = not is_lazy and (
        not np.ndim(margin) or all(isinstance(name, str) for name in margin)
    )
    if not is_for_all and not (is_lazy and hasattr(margin, "numblocks") == is_array):
        kind = "array" if is_array else "series"
        raise DataTypeError(f"base_margin must be a number, a column's name, or a Dask {kind}")
    no_rows = np.empty((0, *X.shape[1:]), X.dtype) if is_array else X._meta
    sample = score(model, no_rows, 0.0 if is_lazy else margin)
    # As a task, and not scattered, the model outlives the workers that hold it.
    held = dask.delayed(client.submit(_for_one_thread, pickle.dumps(model)))
    if not is_array:
        if is_lazy and margin.divisions != X.divisions:
            margin = margin.repartition(divisions=X.divisions)
        if sample.ndim > 2:
            raise ParameterError(
                "a frame cannot hold several values per row and feature; use explain"
            )
        meta = _framed(sample, no_rows, names)
        return X.map_partitions(
            _score_frame, margin, held, score, names, meta=meta, enforce_metadata=False
        )
    X = whole_rows(X)
    margins = [margin] * X.numblocks[0]
    if is_lazy:
        aligned = margin if margin.chunks[0] == X.chunks[0] else margin.rechunk({0: X.chunks[0]})
        margins = list(whole_rows(aligned).to_delayed().ravel())
    blocks = [
        dask.array.from_delayed(
            dask.delayed(score)(held, block, own), (rows, *sample.shape[1:]), meta=sample
        )
        for block, own, rows in zip(X.to_delayed().ravel(), margins, X.chunks[0], strict=True)
    ]
    return dask.array.concatenate(blocks)


def _for_one_thread(pickled: bytes) -> Any:
    """Dask runs a task on each of a worker's threads."""
    model = pickle.loads(pickled)
    model.set_param("nthread", 1) if isinstance(model, Booster) else model.set_params(n_jobs=1)
    return model


def _score_frame(X: Any, margin: Any, model: Any, score: _Score, names: Any) -> Any:
    return _framed(score(model, X, margin), X, names)


def _framed(values: NDArray[Any], X: Any, names: Any) -> Any:
    import pandas as pd

    if values.ndim == 1:
        return pd.Series(values, X.index, name="prediction")
    return pd.DataFrame(values, X.index, names)
