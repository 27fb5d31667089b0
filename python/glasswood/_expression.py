"""A model as a Polars expression."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from . import _core, _labels
from ._columns import as_series
from ._dataset import Dataset, offset_columns
from ._explanation import Explanation, find_output
from ._model import Model, Rounds
from ._vectors import Floats, as_floats
from .errors import ParameterError

_KINDS = ("prediction", "probability", "margin", "contributions", "reasons")


class _Snapshot(Model):
    """A model as it is now. A query may run after the model was edited or fitted again."""

    def __init__(self, model: Model) -> None:
        scored = model._scored
        if isinstance(scored, tuple):
            ebm, tables, intercepts = scored
            scored = ebm, [np.array(table) for table in tables], np.array(intercepts)
        self._held, self._threads = scored, model._thread_count
        self._outputs, self._is_multiclass = model._output_names(), model._has_classes
        self.classes: NDArray[Any] | None = getattr(model, "classes_", None)

    @property
    def _compiled(self) -> _core.Forest | _core.Ebm:
        return self._held[0] if isinstance(self._held, tuple) else self._held

    @property
    def _scored(self) -> _core._Scored:
        return self._held

    @property
    def _thread_count(self) -> int:
        return self._threads

    @property
    def _has_classes(self) -> bool:
        return self._is_multiclass

    def _checked(self, rounds: Rounds) -> Rounds:
        return rounds

    def _output_names(self) -> list[Any] | None:
        return self._outputs


@dataclasses.dataclass(frozen=True)
class _Scorer:
    """What Polars calls with each batch."""

    model: _Snapshot
    kind: str
    output: Any
    k: int
    background: Dataset | None
    rounds: Rounds

    def __call__(self, batch: pl.Series, **_: Any) -> pl.Series:
        features, *margins = batch.struct.unnest().get_columns()
        rows = Dataset(features.struct.unnest())
        if not margins:
            return self._score(rows, None)
        # Polars may score rows that a filter drops, so those without an offset must not fail.
        offsets = np.column_stack([as_floats(each, "base_margin") for each in margins])
        unknown = np.flatnonzero(~np.isfinite(offsets).all(axis=1))
        offsets[unknown] = 0
        if len(margins) == 1:
            offsets = offsets.repeat(self.model._compiled.outputs, axis=1)
        scores = self._score(rows, offsets)
        if not len(unknown):
            return scores
        return scores.gather(pl.Series(np.arange(len(scores))).scatter(unknown, None))

    def _score(self, rows: Dataset, offsets: Floats | None) -> pl.Series:
        if self.kind in ("contributions", "reasons"):
            why = self.model.explain(
                rows, background=self.background, base_margin=offsets, iteration_range=self.rounds
            )
            return self._reasons(why) if self.kind == "reasons" else self._contributions(why)
        classes = self.model.classes
        is_label = self.kind == "prediction" and classes is not None
        request = self.model._request(rows, offsets, self.rounds)
        values = request.predict("margin" if is_label else self.kind)
        if classes is None or self.kind == "margin":
            return self._by_output(values, self.model._output_names())
        values = values if values.shape[1] > 1 else values[:, 0]
        if is_label:
            if self.output is not None:
                raise ParameterError("a label has no outputs to choose from; drop output")
            return as_series("label", classes).gather(_labels.likeliest(values, len(classes)))
        chances = _labels.per_class(values, len(classes))
        if self.output is None and values.ndim == 1:
            return pl.Series(chances[:, -1])
        return self._by_output(chances, classes.tolist())

    def _by_output(self, values: Floats, names: list[Any] | None) -> pl.Series:
        names = names if values.shape[1] == len(names or ()) else None
        if self.output is not None:
            return pl.Series(values[:, find_output(self.output, names)])
        if names is None:
            return pl.Series(values[:, 0])
        return _struct({str(name): values[:, at] for at, name in enumerate(names)})

    def _contributions(self, why: Explanation) -> pl.Series:
        if self.output is None and why.output_names is not None:
            parts = {
                str(name): why._only(name).to_polars().to_struct() for name in why.output_names
            }
            return _struct(parts)
        return (why if self.output is None else why._only(self.output)).to_polars().to_struct()

    def _reasons(self, why: Explanation) -> pl.Series:
        reasons = why.top(self.k, output=self.output).drop("row", "rank").to_struct()
        if not len(why):
            return pl.Series(dtype=pl.List(reasons.dtype))
        return reasons.reshape((len(why), -1)).arr.to_list()


def expression(
    model: Model,
    kind: str,
    *,
    output: Any,
    k: int | None,
    columns: Any,
    base_margin: Any,
    background: Any,
    rounds: Rounds,
) -> pl.Expr:
    """See `Model.expr`."""
    snapshot = _Snapshot(model)
    _check_kind(snapshot, kind, k, background)
    if background is not None:
        background = model._as_dataset(background, None)
        background = background.slice(np.arange(background.num_row()))
    scorer = _Scorer(
        snapshot, kind, output, 3 if k is None else k, background, model._checked(rounds)
    )
    given = offset_columns(model._compiled.attributes) if base_margin is None else base_margin
    offsets = given if isinstance(given, list | tuple) else [given]
    margins = {str(at): _as_expression(each) for at, each in enumerate(offsets)}

    # Scoring no rows finds wrong arguments now, and gives the result's type.
    nothing = pl.DataFrame(schema=dict.fromkeys(snapshot._compiled.labels, pl.Float64)).to_struct()
    dtype = scorer(_struct({"features": nothing} | dict.fromkeys(margins, np.empty(0)))).dtype
    features = pl.struct(_inputs(model, columns)).alias("features")
    batch = pl.struct(features, *(margin.alias(name) for name, margin in margins.items()))
    return batch.map_batches(scorer, dtype, is_elementwise=True).alias(kind)


def _check_kind(model: _Snapshot, kind: str, k: int | None, background: Any) -> None:
    if kind not in _KINDS:
        raise ParameterError(f"{kind!r} is not one of {', '.join(_KINDS)}")
    if k is not None and kind != "reasons":
        raise ParameterError("k applies only to 'reasons'")
    if background is not None and kind not in ("contributions", "reasons"):
        raise ParameterError("background applies only to 'contributions' and 'reasons'")
    compiled = model._compiled
    if kind == "probability" and model.classes is None and compiled.link not in ("logit", "mlogit"):
        raise ParameterError(
            f"a model of {compiled.objective} gives no probabilities; use 'prediction'"
        )


def _inputs(model: Model, columns: Any) -> list[pl.Expr]:
    """An expression for each feature, named as the model finds it."""
    compiled = model._compiled
    names = compiled.labels
    if isinstance(columns, Mapping | None):
        given = model._by_feature(columns or {})
        if compiled.feature_names is None and len(columns or ()) < len(names):
            raise ParameterError(
                f"the model's {len(names)} features have no names; list their columns in columns="
            )
    else:
        is_list = isinstance(columns, Sequence | np.ndarray) and not isinstance(columns, str)
        if not is_list or len(columns) != len(names):
            raise ParameterError(f"columns must be a dict, or a list of {len(names)} columns")
        given = dict(zip(names, columns, strict=True))
        own = [column for column in columns if isinstance(column, str)]
        if own != names and sorted(own) == sorted(names):
            raise ParameterError("columns are the model's own names in another order; omit them")
    has_spaces = isinstance(compiled, _core.Forest) and compiled.reads_spaces_as_underscores
    return [
        _column(name, has_spaces)
        if isinstance(column, str) and column == name
        else _as_expression(column).alias(name)
        for name, column in given.items()
    ]


def _as_expression(source: Any) -> pl.Expr:
    if isinstance(source, str):
        return _column(source)
    if isinstance(source, int | float | np.number):
        return pl.lit(source)
    if not isinstance(source, pl.Expr):
        raise ParameterError(
            f"a query takes a column's name, an expression or a number, not {type(source).__name__}"
        )
    return source


def _column(name: str, may_have_spaces: bool = False) -> pl.Expr:
    """Polars takes some names for patterns, so those get a pattern that spells them out."""
    pattern = pl.escape_regex(name)
    if may_have_spaces and "_" in name:
        return pl.col(f"^{pattern.replace('_', '[ _]')}$")
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return pl.col(f"^{pattern}$" if is_pattern else name)


def _struct(fields: Mapping[str, Any]) -> pl.Series:
    return pl.DataFrame(fields).to_struct()
