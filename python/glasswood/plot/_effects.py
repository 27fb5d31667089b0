"""How the prediction depends on one feature, or on two."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._dependence import find_feature
from .._explanation import Explanation
from .._vectors import Floats
from ..errors import DataError, ParameterError
from . import _style
from ._contributions import chosen_outputs, with_rows
from ._rows import checked
from ._scales import Ordered, Spread, cell_text
from ._style import BLUE, COLOURS, FAINT, GREY, LOW_TO_HIGH, Figure, Layout, Trace


def _spread(why: Explanation, feature: int, rows: Any) -> Spread:
    return Spread(
        why.feature_names[feature], why._column(feature)[rows], feature in why._categorical
    )


def dependence(
    why: Explanation,
    feature: str | int,
    *,
    color: str | int | None = None,
    output: Any = None,
    max_rows: int = 2000,
) -> Figure:
    """Each row's Shapley value for a feature against its value, coloured by another feature."""
    outputs, names, picked = chosen_outputs(with_rows(why).output_names, output, why._link)
    at = find_feature(feature, why.feature_names)
    rows, sampled = _style.sample(len(why), max_rows)
    spread, values = _spread(why, at, rows), why._cube()[0][rows, at]
    colours: Any = BLUE
    options: dict[str, Any] = {"hovertemplate": "%{y:.4g}<extra></extra>"}
    layout = spread.layout | {
        "yaxis": {"title": {"text": _style.on_scale("Shapley value", why._link)}}
    }
    if color is not None:
        other = find_feature(color, why.feature_names)
        colours, layout["coloraxis"] = _colours(_spread(why, other, rows), why.feature_names[other])
        options["marker"] = {"coloraxis": "coloraxis", "opacity": 0.7}
    groups = [spread.dots(values[:, each], colours, **options) for each in outputs]
    traces, menu = _style.by_output(groups, names, False)
    title = f"Shapley values of {_style.text(why.feature_names[at], 60)}"
    return _style.figure(traces, title, [picked, sampled, spread.note], **layout, **menu)


def _colours(spread: Spread, name: str) -> tuple[Floats, Layout]:
    """A number for each row, and its scale. Rare categories and missing values are grey."""
    bar: Layout = {"title": {"text": _style.text(name, 36)}}
    if spread.ordered is not None:
        step = (spread.high - spread.low) / 100
        scale = [
            [0, GREY],
            [1 / 102, GREY],
            *([(1 + 101 * at) / 102, colour] for at, colour in LOW_TO_HIGH),
        ]
        if spread.ordered.is_date:
            ends = [spread.low, spread.high]
            bar |= {"tickvals": ends, "ticktext": [spread.ordered.label(end) for end in ends]}
        values = np.nan_to_num(
            spread.values.clip(spread.low, spread.high), nan=spread.low - 2 * step
        )
        return values, {
            "colorscale": scale,
            "cmin": spread.low - 2 * step,
            "cmax": spread.high,
            "colorbar": bar,
        }
    labels = spread.labels[: len(COLOURS)] + ["others"] * (len(spread.labels) > len(COLOURS))
    count = len(labels)
    steps = [[(at + side) / count, [*COLOURS, GREY][at]] for at in range(count) for side in (0, 1)]
    bar |= {"tickvals": list(range(count)), "ticktext": labels}
    bar["title"] = {"text": _style.text(name, 18), "side": "top"}
    return spread.values.clip(max=count - 1), {
        "colorscale": steps,
        "cmin": -0.5,
        "cmax": count - 0.5,
        "colorbar": bar,
    }


def effects(
    explanations: Explanation | Mapping[str, Explanation], feature: str | int, *, output: Any = None
) -> Figure:
    """A feature's mean Shapley value along its range, with the middle 80% of the rows as a band.

    Given several models' explanations of the same rows by name, it overlays them. Each is then
    centred, over the rows and over any classes, because models choose such constants freely.
    """
    named = aligned(explanations if isinstance(explanations, Mapping) else {"": explanations})
    kinds = {(len(why), str(why.output_names), why._link) for why in named.values()}
    if len(named) > len(COLOURS) or len(kinds) != 1:
        raise ParameterError(
            f"effects takes 1 to {len(COLOURS)} explanations of the same rows, classes and scale"
        )
    first = next(iter(named.values()))
    at = find_feature(feature, first.feature_names)
    outputs, names, picked = chosen_outputs(first.output_names, output, first._link)
    spread = _spread(first, at, slice(None))
    places, groups = spread.groups()
    may_overlay = len(named) == 1 and 1 < len(outputs) <= len(COLOURS)
    drawn: list[list[Trace]] = [[] for _ in outputs]
    for model, (label, why) in enumerate(named.items()):
        values = why._cube()[0][:, find_feature(first.feature_names[at], why.feature_names)]
        if len(named) > 1:
            values = values - values.mean(axis=0)
            values = values - values.mean(axis=1, keepdims=True) * why._has_classes
        summaries = (
            _summaries(values, groups),
            _summaries(values, [spread.missing] * bool(len(spread.missing))),
        )
        for place, each in enumerate(outputs):
            series, count = (place, len(outputs)) if may_overlay else (model, len(named))
            shift = (series - (count - 1) / 2) * 0.6 / count
            present, missing = (summary[..., each] for summary in summaries)
            drawn[place] += _effect(spread, places, present, missing, COLOURS[series], shift)
            drawn[place][-1].update(name=_style.text(label, 36), showlegend=True)
    (traces, layout), counts = _style.by_output(drawn, names, may_overlay), _counts(spread)
    layout |= spread.layout | {
        "yaxis": {
            "title": {"text": _style.on_scale("Shapley value", first._link)},
            "domain": [0.18, 1],
        },
        "yaxis2": _style.rows_panel(counts[0]["y"]),
        "showlegend": len(named) > 1 or may_overlay,
        "height": 480,
    }
    for axis in {"xaxis", "xaxis2"} & layout.keys():
        layout[axis]["anchor"] = "y2"
    notes = [picked, "mean, and the middle 80% of the rows", spread.note]
    return _style.figure(
        traces + counts,
        f"Effect of {_style.text(first.feature_names[at], 60)}",
        notes,
        **layout,
    )


def aligned(explanations: Mapping[str, Explanation]) -> dict[str, Explanation]:
    """Features without names match by position, so they take those of another model."""

    def has_names(why: Explanation) -> bool:
        return any(
            name not in (f"f{at}", f"feature_{at:04}") for at, name in enumerate(why.feature_names)
        )

    ordered = sorted(map(with_rows, explanations.values()), key=lambda why: not has_names(why))
    by_width = {len(why.feature_names): why.feature_names for why in reversed(ordered)}
    return {
        name: why
        if has_names(why)
        else dataclasses.replace(why, feature_names=by_width[len(why.feature_names)])
        for name, why in explanations.items()
    }


def _summaries(values: Floats, groups: list[Any]) -> Floats:
    """(low, mean and high; groups; outputs)"""
    table = np.empty((3, len(groups), values.shape[1]))
    for at, rows in enumerate(groups):
        table[::2, at], table[1, at] = (
            np.quantile(values[rows], [0.1, 0.9], axis=0),
            values[rows].mean(axis=0),
        )
    return table


def _effect(
    spread: Spread, places: Floats, present: Floats, missing: Floats, colour: str, shift: float
) -> list[Trace]:
    """The main trace is the last."""

    def whiskers(x: Any, summary: Floats, axis: str) -> Trace:
        low, mean, high = summary
        errors = {
            "array": high - mean,
            "arrayminus": mean - low,
            "width": 0,
            "color": _style.tint(colour, 0.4),
        }
        return _style.dots(
            x + shift,
            mean,
            colour,
            8,
            marker={"opacity": 1},
            error_y=errors,
            xaxis=axis,
            showlegend=False,
            hoverinfo="y",
        )

    traces = [whiskers(np.zeros(1), missing, "x2")] if missing.size else []
    if spread.ordered is None:
        return [*traces, whiskers(places, present, "x")]
    x = spread.shown(places)
    mean = _style.line(x, present[1], colour, mode="lines+markers", marker={"size": 4})
    return [*traces, *_style.band(x, present[0], present[2], colour), mean]


def _counts(spread: Spread) -> list[Trace]:
    """The rows of single values first, then any of the missing ones or of rare categories."""
    total, present = len(spread.values), spread.values[~np.isnan(spread.values)]
    places, counts = np.unique(present, return_counts=True)
    if spread.ordered is None:
        named = spread.named
        return [
            _style.count_bars(places[:named], counts[:named], width=0.7),
            _style.count_bars(places[named:], counts[named:], total, width=0.7),
        ]
    if len(places) > 100:
        counts, edges = np.histogram(present, 50, (spread.low, spread.high))
        places = (edges[1:] + edges[:-1]) / 2
    width = (spread.high - spread.low) / max(60, 1.2 * len(places))
    bars = [
        _style.count_bars(
            spread.shown(places), counts, width=width * (1e3 if spread.ordered.is_date else 1)
        )
    ]
    if len(spread.missing):
        bars.append(_style.count_bars([0], [len(spread.missing)], total, xaxis="x2", width=0.6))
    return bars


def partial_dependence(
    model: Any,
    X: Any,
    features: str | int | Sequence[str | int],
    *,
    output: Any = None,
    **options: Any,
) -> Figure:
    """The mean prediction as one feature varies, or two. The options are the model's method's."""
    listed = [features] if isinstance(features, str | int | np.integer) else list(features)
    if not 1 <= len(listed) <= 2:
        raise ParameterError("a plot of partial dependence takes one feature or two")
    compiled = checked(model)._compiled
    outputs, names, picked = chosen_outputs(model._output_names(), output, compiled.link)
    table = model.partial_dependence(X, listed, **options)
    if not len(table):
        raise DataError("a feature has no values in X to make a grid of; pass grid=")
    axes = [table[:, at].unique(maintain_order=True) for at in range(len(listed))]
    if np.prod([len(axis) for axis in axes]) * compiled.outputs != len(table):
        raise ParameterError("grid must not repeat a value")
    means = table[:, -1].to_numpy().reshape(*(len(axis) for axis in axes), compiled.outputs)
    is_chance = compiled.link in ("logit", "mlogit")
    measure = "mean probability" if is_chance else "mean prediction"
    measure = (
        _style.on_scale("mean margin", compiled.link) if options.get("output_margin") else measure
    )
    scales = [
        None
        if find_feature(feature, compiled.labels) in compiled.categorical
        else Ordered.of(axis.to_list())
        for feature, axis in zip(listed, axes, strict=True)
    ]
    labels = [
        _style.distinct(
            map(cell_text, axis.to_list()) if own is None else map(own.label, own.values)
        )
        for own, axis in zip(scales, axes, strict=True)
    ]
    titles, scale = [{"title": {"text": _style.text(axis.name, 60)}} for axis in axes], scales[0]
    may_overlay, note = len(axes) == 1 and len(outputs) <= len(COLOURS), ""
    colours = COLOURS if may_overlay else [BLUE] * len(outputs)
    layout: Layout
    if len(axes) == 2:
        cells = {"type": "heatmap", "x": labels[0], "y": labels[1], "coloraxis": "coloraxis"}
        groups = [[cells | {"z": means[..., at].T}] for at in outputs]
        shades = {"colorscale": [[0, FAINT], [1, BLUE]], "colorbar": {"title": {"text": measure}}}
        layout = {
            "xaxis": titles[0] | {"type": "category"},
            "yaxis": titles[1] | {"type": "category"},
            "coloraxis": shades,
            "height": 560,
        }
    elif scale is None:
        groups = [
            [_style.dots(means[:, at], labels[0], colour, 9, marker={"opacity": 1})]
            for at, colour in zip(outputs, colours, strict=False)
        ]
        layout = _style.rows_axis(len(labels[0]), showgrid=True) | {
            "xaxis": {"title": {"text": measure}}
        }
    else:
        x = scale.shown(scale.values)
        groups = [
            [_style.line(x, means[:, at], colour, mode="lines+markers")]
            for at, colour in zip(outputs, colours, strict=False)
        ]
        # The grid's ends are the most extreme rows.
        low, high, note = scale.view(np.ones(len(x) - 1))
        layout = {
            "xaxis": scale.axis(axes[0].name, low, high),
            "yaxis": {"title": {"text": measure}},
        }
    traces, menu = _style.by_output(groups, names, may_overlay)
    title = "Partial dependence on " + " and ".join(_style.text(axis.name, 36) for axis in axes)
    return _style.figure(traces, title, [picked, note], **layout | menu)
