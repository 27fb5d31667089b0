"""The look that all figures share, and users' text made safe for them."""

import html
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import ParameterError

type Figure = Any
type Trace = dict[str, Any]
type Layout = dict[str, Any]

# Okabe and Ito's colours, which all kinds of colour vision tell apart.
BLUE, RED = "#0072B2", "#D55E00"
COLOURS = [BLUE, RED, "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
INK, MUTED, GREY, FAINT = "#22272E", "#636C76", "#AFB8C1", "#EAEEF2"
DIVERGING = [[0, BLUE], [0.5, "#F7F7F7"], [1, RED]]
LOW_TO_HIGH = [(0, BLUE), (0.5, "#B9A89A"), (1, RED)]
DOTTED = {"color": MUTED, "width": 1, "dash": "dot"}
COLOUR_BAR = {"thickness": 12, "outlinewidth": 0}

_AXIS = {
    "automargin": True,
    "gridcolor": FAINT,
    "zerolinecolor": GREY,
    "zerolinewidth": 1,
    "exponentformat": "SI",
    "minexponent": 4,
    "tickfont": {"size": 12, "color": MUTED},
    "title": {"font": {"size": 13, "color": MUTED}, "standoff": 10},
}
_TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, -apple-system, 'Segoe UI', sans-serif", "color": INK},
        "title": {
            "x": 0.012,
            "xref": "container",
            "font": {"size": 16},
            "subtitle": {"font": {"size": 12, "color": MUTED}},
        },
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "colorway": COLOURS,
        "margin": {"l": 60, "r": 30, "t": 96, "b": 50},
        "legend": {
            "orientation": "h",
            "x": 1,
            "xanchor": "right",
            "y": 1,
            "yanchor": "bottom",
            "traceorder": "normal",
        },
        "hoverlabel": {"bgcolor": "white", "font": {"color": INK}},
        "coloraxis": {"colorbar": COLOUR_BAR | {"title": {"side": "right"}}},
        "xaxis": _AXIS | {"autotickangles": [0, -40, -90]},
        "yaxis": _AXIS,
    }
}
_SCALES = {"logit": "log odds", "mlogit": "log odds", "log": "log scale"}


def require_plotly() -> Any:
    try:
        import plotly.graph_objects
    except ImportError as error:
        raise ImportError(
            "plots need Plotly: run `pip install plotly`, or install glasswood[plot]"
        ) from error
    return plotly.graph_objects


def figure(traces: Sequence[Trace], title: str, notes: Iterable[str] = (), **layout: Any) -> Figure:
    """The title and the notes under it must be safe text already."""
    heading = {"text": title, "subtitle": {"text": " · ".join(note for note in notes if note)}}
    layout = {"template": _TEMPLATE, "title": heading, "height": 440, "showlegend": False} | layout
    return require_plotly().Figure(data=traces, layout=layout)


def by_output(
    groups: list[list[Trace]], names: list[Any], may_overlay: bool
) -> tuple[list[Trace], Layout]:
    """The traces of several classes: together if they can be told apart, else behind a menu."""
    traces = [trace for group in groups for trace in group]
    if len(groups) == 1:
        return traces, {}
    owners, labels = [at for at, group in enumerate(groups) for _ in group], distinct(names)
    if may_overlay:
        for group, label in zip(groups, labels, strict=True):
            for trace in group:
                trace.update(name=label, legendgroup=label, showlegend=trace is group[-1])
        return traces, {"showlegend": True}
    for trace, owner in zip(traces, owners, strict=True):
        trace["visible"] = owner == 0
    buttons = [
        {
            "label": label,
            "args": [{"visible": [owner == at for owner in owners]}, list(range(len(owners)))],
        }
        for at, label in enumerate(labels)
    ]
    menu = {"buttons": buttons, "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"}
    return traces, {"updatemenus": [menu | {"pad": {"b": 30}, "bordercolor": GREY}]}


def shortened(plain: str, longest: int) -> str:
    """Long names often differ only at their ends."""
    if len(plain) <= longest:
        return plain
    return f"{plain[: longest * 2 // 3]}…{plain[-(longest // 3 - 1) :]}"


def text(value: Any, longest: int = 200) -> str:
    """Plotly reads tags, entities, TeX between dollars and %{fields} in any text."""
    plain = shortened(" ".join(str(value).splitlines()), longest)
    return html.escape(plain, quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def distinct(values: Iterable[Any], longest: int = 36) -> list[str]:
    """Labels for an axis of categories, which would merge equal ones."""
    labels, seen = [], Counter[str]()
    for value in values:
        label = text(value, longest) or '""'
        labels.append(label + "\N{ZERO WIDTH SPACE}" * seen[label])
        seen[label] += 1
    return labels


def number(value: float, digits: int = 4) -> str:
    """So many digits, but whole numbers such as years and codes in full."""
    is_whole = abs(value) < 1e10 and (value % 1 == 0 or abs(value) >= 10 ** (digits - 1))
    return f"{value:.0f}" if is_whole else f"{value:.{digits}g}"


def on_scale(quantity: str, link: str | None) -> str:
    return f"{quantity} ({_SCALES[link]})" if link in _SCALES else quantity


def output_name(name: Any, link: str | None) -> str:
    return f"{'class' if link == 'mlogit' else 'output'} {name}"


def output_note(names: list[Any] | None, at: int, link: str | None) -> str:
    return text(output_name(names[at], link), 36) if names else ""


def rows_axis(count: int, **axis: Any) -> Layout:
    """A vertical axis of categories from the top down, with a height that gives each a line."""
    rows = {"type": "category", "range": [count - 0.4, -0.6], "showgrid": False, "dtick": 1}
    rows |= {"ticklabelstandoff": 6, "tickfont": {"color": INK}}
    return {"yaxis": rows | axis, "height": 170 + max(count, 3) * (26 if count < 22 else 19)}


def band(x: Any, low: Any, high: Any, colour: str, **options: Any) -> list[Trace]:
    line = {"width": 0, "shape": options.pop("shape", "linear")}
    edge = {"type": "scatter", "mode": "lines", "x": x, "line": line, "hoverinfo": "skip"} | options
    edge |= {"showlegend": False}
    return [
        edge | {"y": low},
        edge | {"y": high, "fill": "tonexty", "fillcolor": tint(colour, 0.18)},
    ]


def tint(colour: str, opacity: float) -> str:
    return f"rgba({','.join(map(str, bytes.fromhex(colour[1:])))},{opacity})"


def dots(x: Any, y: Any, colour: Any, size: int = 5, **options: Any) -> Trace:
    marker = {"color": colour, "size": size, "opacity": 0.55} | options.pop("marker", {})
    return {"type": "scatter", "mode": "markers", "x": x, "y": y, "marker": marker} | options


def line(x: Any, y: Any, colour: str, **options: Any) -> Trace:
    style = {"color": colour, "width": 2} | options.pop("line", {})
    return {"type": "scatter", "mode": "lines", "x": x, "y": y, "line": style} | options


def rows_panel(counts: Any) -> Layout:
    """A strip for bars of these counts. Larger ones are cut off, so that they dwarf none."""
    plain = {"showticklabels": False, "showgrid": False, "fixedrange": True}
    return plain | {
        "domain": [0, 0.12],
        "title": {"text": "rows"},
        "range": [0, np.max(counts, initial=0) or 1],
    }


def count_bars(x: Any, counts: Any, total: float | None = None, **options: Any) -> Trace:
    """For `rows_panel`. With `total`, each bar says its share."""
    bars = {"type": "bar", "x": x, "y": counts, "yaxis": "y2", "marker": {"color": GREY}}
    if total is not None:
        bars |= {
            "text": [f"{count / total:.0%}" if count else "" for count in counts],
            "textangle": 0,
        }
        bars |= {
            "insidetextanchor": "start",
            "textfont": {"size": 10, "color": INK},
            "constraintext": "none",
        }
    return bars | {"showlegend": False, "hovertemplate": "%{y:,.0f} rows<extra></extra>"} | options


def sample(count: int, most: int) -> tuple[Any, str]:
    """Row numbers, always the same, and a note if they are not all."""
    if most < 1:
        raise ParameterError(f"max_rows must be at least 1, not {most}")
    if count <= most:
        return np.arange(count), ""
    rows = np.sort(np.random.default_rng(0).choice(count, most, replace=False))
    return rows, f"a sample of {most:,} of {count:,} rows"
