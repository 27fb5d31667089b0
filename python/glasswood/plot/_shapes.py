"""An EBM's terms."""

import itertools
from typing import Any

import numpy as np

from .._dependence import find_feature
from .._term_explanations import GlobalExplanation
from .._vectors import Floats
from ..errors import ParameterError
from . import _style
from ._contributions import chosen_outputs
from ._scales import Ordered, side_panel
from ._style import BLUE, COLOURS, DIVERGING, DOTTED, GREY, MUTED, RED, Figure, Layout, Trace

_ENDS = ["missing", "unknown"]


def shape(source: Any, term: str | int, *, output: Any = None, top: int = 30) -> Figure:
    """One term's scores, exactly as in `term_scores_`, with the missing and unknown bins.

    A continuous feature is drawn as steps, with the bags' standard deviation as a band and the
    training rows below; categories as bars; a pair as a heatmap with a cell for each of its bins.

    Args:
        source: An EBM, or its global explanation.
        term: By name or position.
        output: Keep to one class.
        top: Of more categories than this, show the commonest.
    """
    why = source.explain_global() if hasattr(source, "explain_global") else source
    if not isinstance(why, GlobalExplanation):
        raise ParameterError("shape plots an EBM's terms; for trees, see dependence and effects")
    if top < 1:
        raise ParameterError(f"top must be at least 1, not {top}")
    view = _Term(why, find_feature(term, why.feature_names), output)
    if len(view.axes) > 2:
        raise ParameterError(f"the term has {len(view.axes)} features; a plot takes one or two")
    if len(view.axes) == 2:
        return _pair(view)
    return _steps(view) if view.has_edges(0) else _bars(view, top)


class _Term:
    """Its tables have an axis for the outputs."""

    def __init__(self, why: GlobalExplanation, at: int, output: Any) -> None:
        self.outputs, self.names, self._picked = chosen_outputs(why._outputs, output, why._link)
        self.name, self.axes = why.feature_names[at], why.axes[at]
        self.features = [why._columns[feature] for feature in why.term_features[at]]
        self.scores = why.scores[at].reshape(*why.scores[at].shape[: len(self.axes)], -1)
        deviations = why.deviations[at]
        self.deviations = None if deviations is None else deviations.reshape(self.scores.shape)
        self.weights = why.weights[at]
        self.is_ordinal = why.feature_types[at] == "ordinal"
        self.measure = _style.on_scale("score", why._link)
        self.may_overlay = len(self.outputs) <= len(COLOURS) and len(self.axes) == 1
        self.colours = dict(
            zip(self.outputs, COLOURS if self.may_overlay else itertools.repeat(BLUE), strict=False)
        )

    def has_edges(self, axis: int) -> bool:
        return bool(len(self.axes[axis]) == self.scores.shape[axis] - 1)

    def edges(self, axis: int) -> Ordered:
        edges = Ordered.of(self.axes[axis])
        assert edges is not None
        return edges

    def errors(self, bins: Any, output: int) -> dict[str, Any] | None:
        if self.deviations is None:
            return None
        return {
            "array": self.deviations[bins, output],
            "width": 0,
            "thickness": 1.5,
            "color": MUTED,
        }

    def figure(
        self, groups: list[list[Trace]], shared: list[Trace], note: str, layout: Layout
    ) -> Figure:
        traces, menu = _style.by_output(groups, self.names, self.may_overlay)
        title = _style.text(self.name, 80)
        return _style.figure(traces + shared, title, [self._picked, note], **layout | menu)


def _steps(term: _Term) -> Figure:
    scale = term.edges(0)
    finite = scale.values[np.isfinite(scale.values)]
    # An end that is not known, or infinite, is drawn a little past the last cut.
    first, last = (finite.min(), finite.max()) if len(finite) else (0, 0)
    room = (last - first) / 20 or 1
    scale.values = np.nan_to_num(scale.values, posinf=last + room, neginf=first - room)
    if first == last and len(scale.values) == 2:
        scale.values = np.array([first - room / 2, last + room / 2])
    low, high, note = scale.view(term.weights[1:-1])
    x, bins = scale.shown(scale.values), [*range(1, len(term.scores) - 1), -2]

    def draw(output: int) -> list[Trace]:
        scores, colour = term.scores[:, output], term.colours[output]
        ends = _style.dots(
            [0, 1],
            scores[[0, -1]],
            colour,
            9,
            xaxis="x2",
            marker={"opacity": 1},
            error_y=term.errors([0, -1], output),
            hoverinfo="y",
        )
        traces = [ends, _style.line(x, scores[bins], colour, line={"shape": "hv"}, hoverinfo="x+y")]
        if term.deviations is None:
            return traces
        spread = term.deviations[bins, output]
        return (
            _style.band(x, scores[bins] - spread, scores[bins] + spread, colour, shape="hv")
            + traces
        )

    density = [
        _density(scale, term.weights[1:-1], low, high),
        _style.count_bars([0, 1], term.weights[[0, -1]], term.weights.sum(), xaxis="x2", width=0.6),
    ]
    layout = {
        "xaxis": scale.axis(term.features[0], low, high) | {"domain": [0, 0.78], "anchor": "y2"},
        "xaxis2": side_panel(_ENDS) | {"anchor": "y2"},
        "yaxis": {"title": {"text": term.measure}, "domain": [0.18, 1]},
        "yaxis2": _style.rows_panel(density[0]["y"]),
        "bargap": 0,
        "height": 480,
    }
    return term.figure([draw(output) for output in term.outputs], density, note, layout)


def _density(scale: Ordered, weights: Floats, low: float, high: float) -> Trace:
    """Bins differ in width, so their weights are spread over bars that do not."""
    edges = np.linspace(low, high, 61)
    below = np.interp(edges, scale.values, np.append(0, weights.cumsum()))
    below[0] *= low > scale.values[0]
    middles = scale.shown((edges[1:] + edges[:-1]) / 2)
    return _style.count_bars(middles, np.diff(below))


def _bars(term: _Term, top: int) -> Figure:
    count = len(term.axes[0])
    weights = term.weights
    inner = np.argsort(-weights[1:-1], kind="stable")[:top] + 1
    if term.is_ordinal:
        inner.sort()
    elif len(term.outputs) == 1:
        inner = inner[np.argsort(-term.scores[inner, term.outputs[0]], kind="stable")]
    bins = [*inner, 0, count + 1]
    names = [*(term.axes[0][at - 1] for at in inner), *(f"({end})" for end in _ENDS)]
    labels, is_grouped = _style.distinct(names), term.may_overlay and len(term.outputs) > 1

    def draw(output: int) -> list[Trace]:
        scores = term.scores[bins, output]
        colour = (
            term.colours[output] if is_grouped else [RED if score > 0 else BLUE for score in scores]
        )
        bars = {
            "type": "bar",
            "orientation": "h",
            "x": scores,
            "y": labels,
            "marker": {"color": colour, "opacity": 0.75},
        }
        bars |= {
            "hovertext": [_style.text(name) for name in names],
            "hovertemplate": "%{hovertext}: %{x:.4g}<extra></extra>",
        }
        # A score of zero has no bar to show it.
        bars |= {"text": ["" if score else "0" for score in scores], "textposition": "outside"}
        return [bars | {"error_x": term.errors(bins, output)}]

    density = {"type": "bar", "marker": {"color": GREY}, "showlegend": False}
    density |= {
        "orientation": "h",
        "x": weights[bins],
        "y": labels,
        "xaxis": "x2",
        "hoverinfo": "x",
    }
    layout: Layout = _style.rows_axis(len(bins), showgrid=True) | {
        "xaxis": {"title": {"text": term.measure}, "domain": [0, 0.82]},
        "xaxis2": {"title": {"text": "rows"}, "domain": [0.87, 1], "showgrid": False, "nticks": 3},
        "bargap": 0.3,
    }
    layout["height"] += 5 * len(bins) * len(term.outputs) * is_grouped
    note = f"the {top} commonest of {count:,} categories" if top < count else ""
    groups = [draw(output) for output in term.outputs]
    return term.figure(groups, [density], note, layout)


def _pair(term: _Term) -> Figure:
    labels = [_bin_labels(term, axis) for axis in (0, 1)]
    cells: Trace = {
        "type": "heatmap",
        "x": labels[0],
        "y": labels[1],
        "colorscale": DIVERGING,
        "zmid": 0,
    }
    cells |= {"colorbar": _style.COLOUR_BAR | {"title": {"text": term.measure, "side": "right"}}}
    cells |= {"hovertemplate": "%{x}<br>%{y}<br>%{z:.4g}<extra></extra>"}
    layout: Layout = {"height": 600, "shapes": []}
    for axis, (along, across) in enumerate([("x", "y"), ("y", "x")]):
        count = len(labels[axis])
        stride = -(-count // (10 if term.has_edges(axis) else 24))
        inner = range(stride, count - stride, stride)
        ticks: dict[float, str] = {at: labels[axis][at] for at in (0, *inner, count - 1)}
        if term.has_edges(axis):
            edges = term.edges(axis)
            ticks = {at + 0.5: edges.label(edges.values[at]) for at in inner}
            ticks = {0: labels[axis][0], **ticks, count - 1: labels[axis][-1]}
        layout[f"{along}axis"] = {
            "type": "category",
            "tickvals": list(ticks),
            "ticktext": list(ticks.values()),
            "showgrid": False,
            "title": {"text": _style.text(term.features[axis], 60)},
        }
        # Lines part the missing and unknown bins from the others.
        whole = {f"{across}0": 0, f"{across}1": 1, f"{across}ref": "paper", "line": DOTTED}
        layout["shapes"] += [
            whole | {"type": "line", f"{along}0": at, f"{along}1": at} for at in (0.5, count - 1.5)
        ]
    groups = [[cells | {"z": term.scores[..., output].T}] for output in term.outputs]
    return term.figure(groups, [], "a cell for each pair of bins, whatever their widths", layout)


def _bin_labels(term: _Term, axis: int) -> list[str]:
    names = term.axes[axis]
    if term.has_edges(axis):
        edges = term.edges(axis)
        names = [
            f"{low} to {high}" for low, high in itertools.pairwise(map(edges.label, edges.values))
        ]
    return _style.distinct(
        [f"({_ENDS[0]})", *names, f"({_ENDS[1]})"], 44 if term.has_edges(axis) else 24
    )
