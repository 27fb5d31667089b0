"""One HTML file about a model, or about several side by side."""

import itertools
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from . import _core, plot
from ._dataset import Dataset
from ._explanation import Explanation
from ._frames import as_frame
from ._page import Page
from ._scores import MOST_SURVIVAL_ROWS, Score, scores
from ._tree_model import TreeModel
from ._vectors import Floats
from .errors import ParameterError
from .plot import _style
from .plot._effects import aligned
from .plot._quality import calibration_of, residuals_of
from .plot._rows import Rows, checked

_EXPLAINED_ROWS = 3000
# Rows times features times outputs.
_EXPLAINED_VALUES = 20_000_000
_MOST_ENTRIES = 40
# Of the features and terms. Plotly's script takes another 4.7 MB.
_MOST_BYTES = 4.2e6
_WORST_ROWS = 5


def report(
    model: Any,
    X: Any,
    y: Any = None,
    path: str | PathLike[str] = "report.html",
    *,
    sample_weight: Any = None,
    base_margin: Any = None,
    qid: Any = None,
    title: str = "Model report",
) -> Path:
    """Writes metrics, calibration or residuals, importances, effects and explained rows to one
    HTML file that works offline, and returns its path. The file holds some of X's values.

    Args:
        model: A fitted model, or up to three in a list or by name in a dict. With trees and an EBM,
            the report shows what accuracy the EBM gives up, and overlays their effects.
        X: The rows to judge by; best, rows that the models were not fitted on.
        y: Their labels. This and the keyword arguments may name columns of X.
        path: The file, which is replaced whole or not at all.
        sample_weight: Weights for the metrics, the calibration and the residuals.
        base_margin: As for `predict`.
        qid: For a ranker, each row's query.
        title: The page's heading.
    """
    page, frame = Page(title), X if isinstance(X, Dataset) else as_frame(X)
    everyone = {
        name: Rows(each, frame, y, sample_weight, base_margin, qid)
        for name, each in _named(model).items()
    }
    first = next(iter(everyone.values()))
    tasks = {
        (rows.task, str(rows.classes), str(rows.quantiles), rows.model._compiled.outputs)
        for rows in everyone.values()
    }
    if len(tasks) > 1:
        raise ParameterError(
            "models in one report must predict the same thing, with the same classes"
        )
    scored = {name: (rows, rows.predict()) for name, rows in everyone.items()}
    for name, rows in everyone.items():
        page.note(f"{name}: {_summary(rows.model)}")
    _add_accuracy(page, scored)

    widest = max(
        rows.model._compiled.features * rows.model._compiled.outputs for rows in everyone.values()
    )
    chosen, sampled = _style.sample(
        len(first), int(np.clip(_EXPLAINED_VALUES // widest, 20, _EXPLAINED_ROWS))
    )
    whys = aligned(
        {name: rows.model.explain(rows.take(chosen).data) for name, rows in everyone.items()}
    )
    source = f"From {sampled}, drawn at random." if sampled else "From all rows."
    page.heading("Importance")
    page.note(source)
    page.figures(
        plot.importance(why, top=15).update_layout(title_text=_style.text(name, 60))
        for name, why in whys.items()
    )
    page.heading("Features and terms")
    page.note(f"A feature's effect is its Shapley value. {source}")
    _add_features(page, everyone, whys)
    page.heading("Explained rows")
    page.note(
        "Rows are numbered from 0, and picked from all of X by the first model's predictions."
    )
    _add_rows(page, scored)
    _core.replace_file(path, page.render().encode())
    return Path(path)


def _named(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        named = {str(name): checked(model) for name, model in given.items()}
    else:
        models = given if isinstance(given, list | tuple) else [given]
        names = [
            "Boosted trees" if isinstance(checked(model), TreeModel) else "EBM" for model in models
        ]
        named = {
            f"{name} {at + 1}" if names.count(name) > 1 else name: model
            for at, (name, model) in enumerate(zip(names, models, strict=True))
        }
    if not 1 <= len(named) <= 3:
        raise ParameterError(f"a report takes 1 to 3 models, not {len(named)}")
    return named


def _summary(model: Any) -> str:
    compiled = model._compiled
    size = (
        f"{compiled.rounds:,} rounds"
        if isinstance(compiled, _core.Forest)
        else f"{compiled.terms:,} terms"
    )
    return (
        f"{size} on {compiled.features:,} features, objective {compiled.objective or 'not stated'}"
    )


def _add_accuracy(page: Page, scored: dict[str, tuple[Rows, Floats]]) -> None:
    table = {name: scores(rows, predictions) for name, (rows, predictions) in scored.items()}
    first = next(iter(scored.values()))[0]
    shared = [
        metric
        for metric in next(iter(table.values()))
        if all(metric in own for own in table.values())
    ]
    page.heading("Accuracy")
    trees = [name for name, (rows, _) in scored.items() if isinstance(rows.model, TreeModel)]
    for name in (name for name in scored if trees and shared and name not in trees):
        page.note(
            _verdict(shared[0], (name, table[name]), (trees[0], table[trees[0]])), is_lead=True
        )
    sampled = _style.sample(len(first), MOST_SURVIVAL_ROWS)[1] if first.is_survival else ""
    page.note(f"On {sampled or f'all {len(first):,} rows'}.")
    page.table(
        ["", *table],
        ([metric, *(f"{own[metric].value:#.4g}" for own in table.values())] for metric in shared),
    )
    if not first.is_survival:
        page.figures(
            [calibration_of(scored)] + ([residuals_of(scored)] if first.task == "values" else [])
        )


def _verdict(
    metric: str, glass: tuple[str, dict[str, Score]], trees: tuple[str, dict[str, Score]]
) -> str:
    own, other = glass[1][metric], trees[1][metric]
    change = own.value / other.value - 1 if other.value else 0
    is_worse = own.value > other.value if own.is_loss else own.value < other.value
    return (
        f"The glass box gives up {'some' if is_worse else 'no'} accuracy. {metric} is "
        f"{own.value:#.4g} for {glass[0]} and {other.value:#.4g} for {trees[0]}: "
        f"{abs(change):.1%} {'higher' if change > 0 else 'lower'}."
    )


def _add_features(page: Page, everyone: dict[str, Rows], whys: dict[str, Explanation]) -> None:
    strengths: dict[str, float] = {}
    for why in whys.values():
        for name, strength in zip(why.feature_names, why.importance(), strict=True):
            strengths[name] = max(strengths.get(name, 0), strength)

    links = list(dict.fromkeys(why._link for why in whys.values()))

    def effects(features: list[str]) -> Iterator[tuple[str, _style.Figure]]:
        """Models overlay only if they share a scale."""
        for feature, link in itertools.product(features, links):
            having = {
                name: why
                for name, why in whys.items()
                if feature in why.feature_names and why._link == link
            }
            if having:
                yield (
                    feature + f" ({', '.join(having)})" * (len(links) > 1),
                    plot.effects(having, feature),
                )

    def shapes(why: Any) -> Iterator[tuple[str, _style.Figure]]:
        order = why._drawable()
        return ((why.feature_names[at], plot.shape(why, at)) for at in order[:_MOST_ENTRIES])

    ranked = sorted(strengths, key=lambda name: -strengths[name])
    groups: dict[str, Iterator[tuple[str, _style.Figure]]] = {
        "Features": effects(ranked[:_MOST_ENTRIES])
    }
    totals = [len({(name, why._link) for why in whys.values() for name in why.feature_names})]
    for name, rows in everyone.items():
        if not hasattr(rows.model, "explain_global"):
            continue
        try:
            why = rows.model.explain_global()
        except ParameterError as error:
            page.note(f"The terms of {name} are left out: {error}.")
        else:
            groups[f"Terms of {name}"] = shapes(why)
            totals.append(len(why.feature_names))
    counts = page.browser("features", groups, _MOST_BYTES)
    for group, count, total in zip(groups, counts, totals, strict=True):
        if count < total:
            page.note(f"{group}: the {count:,} most important of {total:,}.")


def _add_rows(page: Page, scored: dict[str, tuple[Rows, Floats]]) -> None:
    first, predictions = next(iter(scored.values()))
    picks = _telling_rows(first, predictions)
    groups = {}
    for name, (rows, _) in scored.items():
        why = rows.model.explain(rows.take(np.array(list(picks))).data)
        groups[name] = [
            (
                f"row {row}: {reason}",
                plot.waterfall(why, at).update_layout(title_text=_row_title(name, rows, row)),
            )
            for at, (row, reason) in enumerate(picks.items())
        ]
    page.browser("rows", groups)


def _row_title(name: str, rows: Rows, row: int) -> str:
    label = rows.y[row]
    shown = (
        rows.classes[int(label)]
        if rows.classes
        else ", ".join(map(_style.number, np.atleast_1d(label)))
    )
    return f"{_style.text(name, 36)}: row {row}, whose label is {_style.text(shown, 36)}"


def _telling_rows(rows: Rows, predictions: Floats) -> dict[int, str]:
    """Each with the reason for picking it."""
    has_classes = rows.model._has_classes
    order = np.argsort(predictions.max(axis=1) if has_classes else predictions[:, 0], kind="stable")
    ends = ("most certain", "least certain") if has_classes else ("highest", "lowest")
    levels = {1: ends[0], 0.9: "90th percentile", 0.5: "median", 0.1: "10th percentile", 0: ends[1]}
    picks = {
        int(order[round(level * (len(order) - 1))]): reason for level, reason in levels.items()
    }
    if rows.is_survival or rows.task == "ranking":
        return picks
    if has_classes:
        errors = 1 - predictions[np.arange(len(rows)), rows.y.astype(np.intp)]
    else:
        errors = np.abs(rows.observed(0) - predictions[:, 0])
    worst = np.argsort(-errors * (rows.weights > 0), kind="stable")[:_WORST_ROWS].tolist()
    return picks | {row: "a large error" for row in worst if row not in picks}
