"""How well predictions match the labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._vectors import Floats
from ..errors import ParameterError
from . import _style
from ._rows import Rows
from ._scales import Ordered
from ._style import BLUE, COLOURS, DOTTED, MUTED, RED, Figure, Trace

_GROUPS = 15


def calibration(
    model: Any,
    X: Any,
    y: Any,
    *,
    output: Any = None,
    sample_weight: Any = None,
    base_margin: Any = None,
) -> Figure:
    """The mean label against the mean prediction, in groups of rows with like predictions.

    With several classes, it is how often the likeliest one is right, unless `output` picks one.
    """
    rows = Rows(model, X, y, sample_weight, base_margin)
    return calibration_of({"": (rows, rows.predict())}, output)


def calibration_of(scored: Mapping[str, tuple[Rows, Floats]], output: Any = None) -> Figure:
    """From each model's rows and predictions."""
    traces: list[Trace] = []
    for (name, (rows, predictions)), colour in zip(scored.items(), COLOURS, strict=False):
        at, titles = rows.output(output), ("mean prediction", "mean label")
        predicted, observed = predictions[:, at], rows.observed(at)
        if rows.model._has_classes and output is None:
            predicted, observed = (
                predictions.max(axis=1),
                1.0 * (predictions.argmax(axis=1) == rows.y),
            )
            titles = ("probability of the likeliest class", "share of rows where it is right")
        elif rows.task == "quantiles":
            observed, level = (observed <= predicted).astype(np.float64), rows.quantiles[at]
            titles = (f"predicted quantile {level:g}", "share of labels at or below it")
        elif rows.classes is not None:
            label = _style.text(rows.classes[-1] if output is None else output, 30)
            titles = (f"predicted probability of {label}", "observed share")
        x, y, errors = _by_prediction(predicted, observed, rows.weights)
        bars = {"array": 2 * errors, "width": 0, "thickness": 1, "color": _style.tint(colour, 0.5)}
        traces.append(
            _style.line(
                x, y, colour, mode="lines+markers", error_y=bars, name=_style.text(name, 36)
            )
        )
    ends = [pick(np.concatenate([trace["x"] for trace in traces])) for pick in (np.min, np.max)]
    ideal = _style.line(
        ends,
        [level] * 2 if rows.task == "quantiles" else ends,
        MUTED,
        line=DOTTED,
        showlegend=False,
        hoverinfo="skip",
    )
    return _style.figure(
        traces + [ideal] * (rows.task != "ranking"),
        "Calibration",
        [_which(rows, output), "rows grouped by their prediction", "bars are two standard errors"],
        xaxis={"title": {"text": titles[0]}, "zeroline": False},
        yaxis={"title": {"text": titles[1]}, "zeroline": False},
        showlegend=len(scored) > 1,
    )


def _which(rows: Rows, output: Any) -> str:
    return _style.output_note(
        None if rows.classes else rows.model._output_names(), rows.output(output), None
    )


def _by_prediction(
    predicted: Floats, values: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """For groups of about equal size: the mean prediction, and the values' mean and its error."""
    predicted, values, weights = (each[weights > 0] for each in (predicted, values, weights))
    edges = np.quantile(predicted, np.linspace(0, 1, _GROUPS + 1)[1:-1])
    groups = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
    totals = np.bincount(groups, weights)
    x, y = (np.bincount(groups, weights * each) / totals for each in (predicted, values))
    return x, y, np.sqrt(np.bincount(groups, (weights * (values - y[groups])) ** 2)) / totals


def residuals(
    model: Any,
    X: Any,
    y: Any,
    *,
    output: Any = None,
    sample_weight: Any = None,
    base_margin: Any = None,
    max_rows: int = 2000,
) -> Figure:
    """Label less prediction, against the prediction: a sample of rows, and the mean of all."""
    rows = Rows(model, X, y, sample_weight, base_margin)
    if rows.classes is not None:
        raise ParameterError("residuals are for regression; a classifier has calibration")
    return residuals_of({"": (rows, rows.predict())}, output, max_rows)


def residuals_of(
    scored: Mapping[str, tuple[Rows, Floats]], output: Any = None, max_rows: int = 2000
) -> Figure:
    dots, lines = [], []
    for (name, (rows, predictions)), colour in zip(scored.items(), COLOURS, strict=False):
        at, (shown, note) = rows.output(output), _style.sample(len(rows), max_rows)
        predicted = predictions[:, at]
        left = rows.observed(at) - predicted
        colours = (colour, colour) if len(scored) > 1 else (BLUE, RED)
        dots.append(
            _style.dots(
                predicted[shown],
                left[shown],
                colours[0],
                4,
                marker={"opacity": 0.25},
                showlegend=False,
                hoverinfo="x+y",
            )
        )
        x, y, _ = _by_prediction(predicted, left, rows.weights)
        lines.append(
            _style.line(x, y, colours[1], name=_style.text(name, 36) or "mean", line={"width": 2.5})
        )
    scales = [Ordered(np.concatenate([trace[axis] for trace in dots])) for axis in "xy"]
    views = [scale.view() for scale in scales]
    return _style.figure(
        dots + lines,
        "Residuals",
        [
            _which(rows, output),
            f"dots are {note}" if note else "",
            "zoom out for the tails" * any(view[2] for view in views),
        ],
        xaxis=scales[0].axis("prediction", *views[0][:2]),
        yaxis=scales[1].axis("label less prediction", *views[1][:2]) | {"zeroline": True},
        showlegend=True,
    )
