"""How a fit went: scores, predictions and gains, round by round."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _core, _training
from .._custom import sounds_maximized
from .._dependence import find_feature
from .._tree_model import TreeModel
from .._values import decode
from ..errors import DataError, ParameterError
from . import _style
from ._rows import Rows, checked
from ._scales import Ordered
from ._style import BLUE, COLOURS, DOTTED, GREY, MUTED, RED, Figure, Layout, Trace

_SLIDER_STEPS = 30


def learning_curves(source: Any, *, best_round: int | None = None) -> Figure:
    """Each metric on each evaluation set by round, with the best round marked.

    Args:
        source: An estimator that was fitted with `eval_set`, the `evals_result` of `train`, or
            what `cv` returns.
        best_round: By default the one that early stopping chose, or else the best of the last
            metric on the last set.
    """
    curves = _curves(source)
    sets, metrics = (list(dict.fromkeys(key[part] for key in curves)) for part in (0, 1))
    best = _best_round(source, curves) if best_round is None else best_round
    traces: list[Trace] = []
    layout: Layout = {"height": 200 + 240 * len(metrics), "showlegend": True, "hovermode": "x"}
    for (name, metric), (scores, deviations) in curves.items():
        panel, colour = metrics.index(metric), COLOURS[sets.index(name) % len(COLOURS)]
        rounds, axis = np.arange(len(scores)), {"yaxis": f"y{panel + 1}"}
        if deviations is not None:
            traces += _style.band(rounds, scores - deviations, scores + deviations, colour, **axis)
        label = {"name": _style.text(name, 36), "legendgroup": str(sets.index(name))}
        traces.append(_style.line(rounds, scores, colour, showlegend=not panel, **label, **axis))
        domain = [1 - (panel + 1) / len(metrics), 1 - (panel + 0.12 * bool(panel)) / len(metrics)]
        layout[f"yaxis{panel + 1}"] = {"title": {"text": _style.text(metric, 30)}, "domain": domain}
    is_ebm = hasattr(source, "term_scores_")
    unit = "pass" if is_ebm else "round"
    layout["xaxis"] = {"title": {"text": unit}, "anchor": f"y{len(metrics)}", "zeroline": False}
    layout["xaxis"]["range"] = np.array([-0.02, 1.02]) * max(int(rounds[-1]), int(best), 1)
    figure = _style.figure(traces, "Learning curves", [f"the best {unit} is {best}"], **layout)
    return figure.add_shape(type="line", x0=best, x1=best, y0=0, y1=1, yref="paper", line=DOTTED)


def _curves(source: Any) -> dict[tuple[str, str], tuple[Any, Any]]:
    """Scores and any deviations, by set and metric."""
    log = getattr(source, "evals_result_", source)
    curves: dict[tuple[str, str], tuple[Any, Any]] = {}
    for key, values in log.items() if hasattr(log, "items") else ():
        if isinstance(values, Mapping):
            curves |= {(key, metric): (np.array(own), None) for metric, own in values.items()}
        elif parts := re.fullmatch("(train|test)-(.*)-mean", key):
            spread = np.array(log[f"{parts[1]}-{parts[2]}-std"])
            curves[parts[1], parts[2]] = np.array(values), spread
    if not curves or not all(len(scores) for scores, _ in curves.values()):
        raise DataError("there are no scores; fit with eval_set, or pass train's evals_result")
    return curves


def _best_round(source: Any, curves: dict[tuple[str, str], tuple[Any, Any]]) -> int:
    # A continued fit numbers its rounds from the first model's, so find the round by its score.
    score = getattr(source, "best_score", None) if isinstance(source, TreeModel) else None
    for scores, _ in reversed(curves.values()):
        if score is not None and score in scores:
            return int(np.argmax(scores == score))
    (_, metric), (scores, _) = list(curves.items())[-1]
    is_score = _core.is_maximized(metric) or sounds_maximized(metric) or metric.endswith("_score")
    losses = -scores if is_score else scores
    return int(np.nan_to_num(losses, nan=np.inf).argmin())


def fit_by_round(
    model: Any,
    X: Any,
    y: Any,
    feature: str | int,
    *,
    output: Any = None,
    base_margin: Any = None,
    max_rows: int = 1000,
) -> Figure:
    """The predictions and residuals of trees along one feature, with a slider over the rounds.

    A classifier shows the probability of its second class, or of the class `output`.
    """
    trees, everything = as_trees(model), Rows(model, X, y, base_margin=base_margin)
    numbers, note = _style.sample(len(everything), max_rows)
    rows, count = everything.take(numbers), trees._forest.rounds
    if not count:
        raise DataError("the model has no rounds")
    at, spread = rows.output(output), rows.spread(feature)
    observed, (places, groups) = rows.observed(at), spread.groups()
    shown = set(np.geomspace(1, count, _SLIDER_STEPS).round().tolist())
    if count <= _SLIDER_STEPS:
        shown = set(range(1, count + 1))

    def means(values: Any, colour: str, name: str, **options: Any) -> Trace:
        mode = "markers" if spread.ordered is None else "lines"
        own = [values[group].mean() for group in groups]
        return _style.line(spread.shown(places), own, colour, name=name, mode=mode, **options)

    def draw(fit: Any) -> list[Trace]:
        return [
            *spread.dots(fit, BLUE, size=4, name="fit", showlegend=False, marker={"opacity": 0.3}),
            *spread.dots(
                observed - fit, GREY, size=4, name="residual", showlegend=False, yaxis="y2"
            ),
            means(fit, BLUE, "mean fit"),
            means(observed - fit, RED, "mean residual", yaxis="y2"),
        ]

    stages = enumerate(trees._stages(rows.data, "probability", None), 1)
    fits = {done: fit.reshape(len(rows), -1)[:, at] for done, fit in stages if done in shown}
    fixed = spread.dots(observed, GREY, size=4, name="label", showlegend=False)
    fixed, first = [*fixed, means(observed, MUTED, "mean label")], draw(fits[1])
    at_once = {
        "mode": "immediate",
        "frame": {"duration": 0, "redraw": False},
        "transition": {"duration": 0},
    }
    steps = [
        {"label": str(done), "method": "animate", "args": [[str(done)], at_once]} for done in fits
    ]
    layout: Layout = spread.layout | {
        "yaxis": {
            "domain": [0.42, 1],
            "title": {"text": "label and fit"},
            "range": _range(observed, fits[count]),
        },
        "yaxis2": {
            "domain": [0, 0.35],
            "title": {"text": "residual"},
            "range": _range(observed - fits[1], observed - fits[count]),
        },
        "sliders": [{"steps": steps, "currentvalue": {"prefix": "rounds: "}, "pad": {"t": 60}}],
    }
    for axis in {"xaxis", "xaxis2"} & layout.keys():
        layout[axis]["anchor"] = "y2"
    names = trees._output_names()
    notes = [note, _style.output_note(names, at, trees._forest.link), spread.note]
    figure = _style.figure(
        fixed + first, "The fit, round by round", notes, height=680, showlegend=True, **layout
    )
    moving = list(range(len(fixed), len(fixed) + len(first)))
    figure.frames = [
        {"name": str(done), "data": [{"y": trace["y"]} for trace in draw(fit)], "traces": moving}
        for done, fit in fits.items()
    ]
    return figure


def _range(*arrays: Any) -> list[float]:
    low, high, _ = Ordered(np.concatenate(arrays)).view()
    return [low - (high - low) / 20, high + (high - low) / 20]


def split_gain(
    model: Any,
    X: Any,
    y: Any,
    feature: str | int,
    *,
    round: int = 0,
    output: Any = None,
    sample_weight: Any = None,
    base_margin: Any = None,
    qid: Any = None,
    params: Mapping[str, Any] | None = None,
) -> Figure:
    """The gain of each threshold of a feature at the root of one round's tree.

    It marks the best cut, and `gamma`, below which a split is pruned. Given the training data, the
    gains are those that the fit saw, but for any sampling of rows. `params` overrides the model's
    parameters; a `Booster` from a file remembers only its loss and constraints.
    """
    trees, rows = as_trees(model), Rows(model, X, y, sample_weight, base_margin, qid)
    forest, booster = trees._forest, _training.as_booster(model)
    if callable(getattr(model, "objective", None)):
        raise ParameterError("split_gain needs a built-in objective")
    if not 0 <= round < forest.rounds:
        raise ParameterError(f"there is no round {round}, only {forest.rounds} rounds")
    at = find_feature(feature, forest.labels)
    own = model.get_xgb_params() if hasattr(model, "get_xgb_params") else {}
    earlier = booster[:round]
    earlier.set_param(own)
    thresholds, gains, gamma = _training.split_gains(
        earlier, params or {}, rows.data, at, rows.output(output)
    )
    scale = Ordered.of(decode(thresholds, forest.kind(at)).to_list())
    assert scale is not None
    low, high, note = scale.view()
    traces = [
        _style.line(
            scale.shown(scale.values),
            gains,
            BLUE,
            name="gain",
            showlegend=False,
            mode="lines+markers" if len(gains) < 40 else "lines",
        )
    ]
    verdict = "no split is allowed"
    if np.isfinite(gains).any():
        best = int(np.nanargmax(gains))
        cut, low, high = (
            scale.values[best],
            min(low, scale.values[best]),
            max(high, scale.values[best]),
        )
        marker = {"opacity": 1, "symbol": "diamond"}
        traces.append(
            _style.dots(scale.shown([cut]), [gains[best]], RED, 11, name="best cut", marker=marker)
        )
        verdict = (
            f"the best cut is at {scale.label(cut)}, with a gain of {_style.number(gains[best])}"
        )
    ends, pruning = (
        scale.shown([scale.values.min(initial=low), scale.values.max(initial=high)]),
        f"pruned below gamma = {gamma:g}",
    )
    return _style.figure(
        [*traces, _style.line(ends, [gamma, gamma], MUTED, line=DOTTED, name=pruning)],
        f"Gain of a split on {_style.text(forest.labels[at], 60)}",
        [f"root of round {round}", verdict, note],
        xaxis=scale.axis("threshold", low, high),
        yaxis={"title": {"text": "gain"}, "rangemode": "tozero"},
        showlegend=True,
    )


def as_trees(model: Any) -> TreeModel:
    if not isinstance(checked(model), TreeModel):
        raise ParameterError("this plot is of boosted trees; an EBM has gw.plot.shape")
    trees: TreeModel = model
    return trees
