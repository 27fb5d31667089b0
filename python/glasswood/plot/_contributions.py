"""Which features matter: overall, for one row, and in pairs."""

from typing import Any

import numpy as np

from .._explanation import Explanation, find_output
from .._term_explanations import GlobalExplanation, LocalExplanation
from .._tree_model import TreeModel
from .._vectors import Floats
from ..errors import DataError, DataTypeError, ParameterError
from . import _style
from ._rows import checked
from ._scales import Ordered, cell_text
from ._style import BLUE, GREY, INK, LOW_TO_HIGH, RED, Figure, Trace

_MEASURES = {
    "weight": "number of splits",
    "gain": "mean gain of a split",
    "cover": "mean cover of a split",
    "total_gain": "total gain",
    "total_cover": "total cover",
}


def importance(source: Any, kind: str | None = None, *, X: Any = None, top: int = 20) -> Figure:
    """The most important features, or an EBM's most important terms.

    Args:
        source: A model, an `Explanation`, or an EBM's global explanation.
        kind: For trees "gain" (the default), "weight", "cover", "total_gain" or "total_cover". For
            any model, "shap": the mean absolute Shapley value over X, the default if X is given.
        X: The rows for "shap".
        top: How many to show.
    """
    if not isinstance(source, Explanation | GlobalExplanation):
        model = checked(source)
        if (X is not None) != (kind == "shap" or (kind is None and X is not None)):
            raise ParameterError("importance by 'shap' needs X, and no other kind takes it")
        if X is None and isinstance(model, TreeModel):
            values = np.array(model._forest.importance(kind or "gain"))
            return _ranking(
                model._forest.labels, values, _MEASURES[kind or "gain"], "features", top
            )
        source = source.explain_global() if X is None else model.explain(X)
    elif X is not None:
        raise ParameterError("an explanation has its rows already; drop X")
    if isinstance(source, GlobalExplanation):
        if kind is not None:
            raise ParameterError(f"an EBM has no {kind!r}; omit it, or ask for 'shap' with X")
        measure = _style.on_scale("mean absolute score", source._link)
        return _ranking(source.feature_names, source.importances, measure, "terms", top)
    if kind not in (None, "shap"):
        raise ParameterError(f"an explanation has no {kind!r}; pass the model")
    measure = _style.on_scale("mean absolute Shapley value", source._link)
    return _ranking(source.feature_names, with_rows(source).importance(), measure, "features", top)


def _ranking(names: list[str], values: Floats, measure: str, noun: str, top: int) -> Figure:
    order, note = strongest(values, top, noun)
    bars = {"type": "bar", "orientation": "h", "x": values[order], "marker": {"color": BLUE}}
    bars |= {
        "y": _style.distinct(names[at] for at in order),
        "hovertemplate": "%{hovertext}: %{x:.4g}<extra></extra>",
    }
    bars |= {"hovertext": [_style.text(names[at]) for at in order]}
    layout = _style.rows_axis(len(order)) | {"xaxis": {"title": {"text": measure}}, "bargap": 0.3}
    return _style.figure([bars], f"Importance of {noun}", [note], **layout)


def strongest(sizes: Floats, top: int, noun: str) -> tuple[Any, str]:
    """The positions of the largest, and a note if they are not all."""
    if top < 1:
        raise ParameterError(f"top must be at least 1, not {top}")
    note = f"the {top} strongest of {len(sizes):,} {noun}" if top < len(sizes) else ""
    return np.argsort(-sizes, kind="stable")[:top], note


def with_rows(why: Any) -> Explanation:
    if not isinstance(why, Explanation):
        raise DataTypeError(f"this plots what model.explain(X) returns, not {type(why).__name__}")
    if not len(why):
        raise DataError("the explanation has no rows")
    return why


def chosen_outputs(
    names: list[Any] | None, output: Any, link: str | None
) -> tuple[list[int], list[str], str]:
    """The positions and names of the outputs to draw, and a note if one was picked."""
    if output is None:
        return (
            list(range(len(names or [0]))),
            [_style.output_name(name, link) for name in names or [0]],
            "",
        )
    at = find_output(output, names)
    return [at], [""], _style.output_note(names, at, link)


def waterfall(why: Any, row: int | None = None, *, output: Any = None, top: int = 10) -> Figure:
    """One row's way from the base value to its prediction, strongest step first.

    Args:
        why: An `Explanation`, with a step for each feature, or an EBM's local explanation, with
            one for each term.
        row: Which row, if there are several.
        output: Which class; by default the likeliest.
        top: The number of steps to name. The rest make one more.
    """
    if not isinstance(why, LocalExplanation):
        with_rows(why)
    if (row is None and len(why) != 1) or (row or 0) not in range(-len(why), len(why)):
        raise ParameterError(f"a waterfall is of one row; pick it from the {len(why)} with row=")
    row = (row or 0) % len(why)
    if isinstance(why, LocalExplanation):
        bases, names, terms = np.atleast_1d(why.base_values[row]), why._outputs, why.term_features
        shares, number = why.scores[row].reshape(len(terms), len(bases)), np.array([row])
    else:
        (shares, bases), names = (each[row] for each in why._cube()), why.output_names
        terms, number = [(at,) for at in range(len(shares))], why._row_numbers()[[row]]
    margins = bases + shares.sum(axis=0)
    likeliest = int(margins.argmax()) if why._link == "mlogit" else 0
    at = likeliest if output is None else find_output(output, names)
    order, _ = strongest(np.abs(shares[:, at]), top + (len(shares) == top + 1), "")
    steps = shares[order, at].tolist()
    values = {
        each: ", ".join(cell_text(why._cells.known(feature, number)[0]) for feature in terms[each])
        for each in order
    }
    whole = [f"{why.feature_names[each]} = {values[each]}" for each in order]
    short = [
        f"{_style.shortened(why.feature_names[each], 32)} = {_style.shortened(values[each], 26)}"
        for each in order
    ]
    if len(order) < len(shares):
        steps.append(np.delete(shares[:, at], order).sum())
        whole.append(f"{len(shares) - len(order):,} others")
        short.append(whole[-1])
    trace = {"type": "waterfall", "orientation": "h", "base": bases[at], "x": steps}
    trace |= {
        "y": _style.distinct(short, 60),
        "hovertext": [_style.text(each) for each in whole],
        "hoverinfo": "text",
    }
    trace |= {
        "text": [f"{step:+.3g}" for step in steps],
        "textposition": "outside",
        "cliponaxis": False,
    }
    trace |= {"increasing": {"marker": {"color": RED}}, "decreasing": {"marker": {"color": BLUE}}}
    trace |= {"connector": {"line": {"color": GREY, "width": 1}}}
    path = bases[at] + np.cumsum([0, *steps])
    room = np.ptp(path) / 7 or 1
    axis = {"title": {"text": _style.on_scale("margin", why._link)}, "zeroline": False}
    axis |= {"range": [path.min() - room, path.max() + room]}
    last = len(steps) - 1
    ends = [
        (bases[at], "base value", 0, -0.7, "bottom"),
        (margins[at], "margin", last, last + 0.7, "top"),
    ]
    layout = _style.rows_axis(len(steps) + 2, range=[last + 1.5, -1.5]) | {
        "shapes": [
            {
                "type": "line",
                "x0": x,
                "x1": x,
                "y0": start,
                "y1": end,
                "line": {"color": INK, "width": 1},
            }
            for x, _, start, end, _ in ends
        ],
        "annotations": [
            {
                "x": x,
                "y": y,
                "text": f"{name} {_style.number(x)}",
                "yanchor": side,
                "showarrow": False,
            }
            for x, name, _, y, side in ends
        ],
    }
    notes = [
        _style.output_note(names, at, why._link),
        _prediction(why._link, margins, at),
    ]
    return _style.figure([trace], "From the base value to this row", notes, xaxis=axis, **layout)


def _prediction(link: str | None, margins: Floats, at: int) -> str:
    if link in ("logit", "mlogit"):
        total = np.logaddexp.reduce(margins if link == "mlogit" else [0, margins[at]])
        return f"probability {np.exp(margins[at] - total):.3g}"
    inverse: Any = {"identity": float, "log": np.exp, "log1p": np.expm1}.get(link or "")
    return f"prediction {_style.number(inverse(margins[at]))}" if inverse else ""


def beeswarm(
    why: Explanation, *, output: Any = None, top: int = 12, max_rows: int = 1000
) -> Figure:
    """Each row's Shapley value for the strongest features, coloured by the feature's own value."""
    outputs, names, picked = chosen_outputs(with_rows(why).output_names, output, why._link)
    cube = why._cube()[0]
    order, note = strongest(np.abs(cube[..., outputs]).mean(axis=(0, 2)), top, "features")
    rows, sampled = _style.sample(len(why), max_rows)
    ranks = np.concatenate([_ranks(why._column(at)[rows]) for at in order])
    has_rank = ~np.isnan(ranks)

    def draw(at: int) -> list[Trace]:
        values = cube[rows][:, order, at].T
        reach = np.ptp(values) or 1
        heights = np.concatenate([line + _swarm(own, reach) for line, own in enumerate(values)])
        x, hover = values.ravel(), {"hovertemplate": "%{x:.4g}<extra></extra>"}
        return [
            _style.dots(x[~has_rank], heights[~has_rank], GREY, 4, **hover),
            _style.dots(
                x[has_rank],
                heights[has_rank],
                ranks[has_rank],
                4,
                marker={"coloraxis": "coloraxis", "opacity": 0.75},
                **hover,
            ),
        ]

    traces, layout = _style.by_output([draw(at) for at in outputs], names, False)
    ticks = {
        "tickvals": list(range(len(order))),
        "ticktext": _style.distinct(why.feature_names[at] for at in order),
    }
    layout |= _style.rows_axis(
        len(order), type="linear", zeroline=False, showgrid=True, dtick=None, **ticks
    )
    bar = {
        "tickvals": [0, 1],
        "ticktext": ["low", "high"],
        "title": {"text": "the feature's value"},
    }
    layout |= {"coloraxis": {"colorscale": LOW_TO_HIGH, "cmin": 0, "cmax": 1, "colorbar": bar}}
    layout |= {
        "height": 170 + 36 * max(len(order), 3),
        "xaxis": {"title": {"text": _style.on_scale("Shapley value", why._link)}},
    }
    grey = "" if has_rank.all() else "grey: categories and missing values"
    return _style.figure(traces, "Shapley values", [picked, note, sampled, grey], **layout)


def _ranks(cells: Any) -> Floats:
    """From 0 to 1, which no outlier can squeeze; NaN for categories and missing values."""
    scale = Ordered.of(
        cells.astype(np.float64) if all(isinstance(cell, bool) for cell in cells) else cells
    )
    values = np.full(len(cells), np.nan) if scale is None else scale.values
    present = np.sort(values[~np.isnan(values)])
    if not len(present) or present[0] == present[-1]:
        return np.asarray(np.where(np.isnan(values), np.nan, 0.5))
    middles = np.searchsorted(present, values) + np.searchsorted(present, values, "right") * 1.0
    middles[np.isnan(values)] = np.nan
    ranks: Floats = (middles - np.nanmin(middles)) / (np.nanmax(middles) - np.nanmin(middles))
    return ranks


def _swarm(values: Floats, reach: float) -> Floats:
    """Vertical offsets that grow with the crowding."""
    _, places, counts = np.unique(
        (values / reach * 100).round(), return_inverse=True, return_counts=True
    )
    widths = np.sqrt((counts - 1) / counts.max())[places]
    offsets: Floats = widths * (np.arange(len(values)) * 0.618034 % 1 - 0.5) * 0.8
    return offsets


def interactions(why: Explanation, *, output: Any = None, top: int = 15) -> Figure:
    """The mean absolute interaction of each pair of features, both halves together."""
    with_rows(why)
    if why.interactions is None:
        raise ParameterError("this needs model.explain(X, interactions=True)")
    outputs, _, picked = chosen_outputs(why.output_names, output, why._link)
    count = len(why.feature_names)
    squares = np.reshape(why.interactions, (len(why), count, count, -1))
    strengths = 2 * np.mean([np.abs(squares[..., at]).mean(axis=0) for at in outputs], axis=0)
    np.fill_diagonal(strengths, np.nan)
    order, note = strongest(np.nansum(strengths, axis=1), top, "features")
    labels = _style.distinct((why.feature_names[at] for at in order), 28)
    cells = {"type": "heatmap", "z": strengths[np.ix_(order, order)], "x": labels, "y": labels}
    cells |= {"coloraxis": "coloraxis", "xgap": 1, "ygap": 1, "hoverongaps": False}
    cells |= {"hovertemplate": "%{y} and %{x}: %{z:.4g}<extra></extra>"}
    title = _style.on_scale("mean absolute interaction", why._link)
    layout = _style.rows_axis(len(order)) | {
        "height": 280 + 26 * len(order),
        "xaxis": {"type": "category", "showgrid": False, "dtick": 1},
        "coloraxis": {
            "colorscale": [[0, "#F3F8FB"], [1, BLUE]],
            "cmin": 0,
            "colorbar": {"title": {"text": title}},
        },
    }
    over = "mean over the outputs" if len(outputs) > 1 else picked
    return _style.figure([cells], "Interactions", [over, note], **layout)
