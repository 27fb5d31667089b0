"""The metrics that a report shows for each kind of model."""

from typing import NamedTuple

import numpy as np
from sklearn import metrics

from ._training import as_booster, evaluate
from ._vectors import Floats
from .plot._rows import Rows
from .plot._style import sample

# Concordance compares every two rows.
MOST_SURVIVAL_ROWS = 4000
_POWERS = {"poisson": 1, "gamma": 2}


class Score(NamedTuple):
    value: float
    is_loss: bool = True


def is_survival(rows: Rows) -> bool:
    return rows.model._compiled.objective.startswith(("survival", "aft"))


def scores(rows: Rows, predictions: Floats) -> dict[str, Score]:
    """By name, the most telling first."""
    objective, y, weights = rows.model._compiled.objective, rows.y, rows.weights
    if rows.classes is not None:
        return _of_classes(y.astype(np.intp), predictions, weights)
    if is_survival(rows):
        return {"Concordance": Score(_concordance(rows, predictions[:, 0]), False)}
    if objective.startswith("rank:"):
        found = evaluate(
            as_booster(rows.model), [(rows.data, "")], None, {"eval_metric": ["ndcg@10", "ndcg"]}
        )
        return {name.upper(): Score(values[0], False) for _, name, values, _ in found}
    y = np.broadcast_to(y.reshape(len(y), -1), predictions.shape)
    if "quantile" in objective:
        below = np.average(y <= predictions, axis=0, weights=weights)
        errors = {
            "Mean absolute error": Score(
                metrics.mean_absolute_error(y, predictions, sample_weight=weights)
            )
        }
        return errors | {
            f"Share at or below quantile {at}": Score(share, False)
            for at, share in enumerate(below)
        }
    deviances = {
        f"{name.title()} deviance": Score(
            metrics.mean_tweedie_deviance(
                y.ravel(),
                predictions.ravel(),
                power=power,
                sample_weight=weights.repeat(y.shape[1]),
            )
        )
        for name, power in _POWERS.items()
        if name in objective
    }
    return deviances | {
        "RMSE": Score(metrics.root_mean_squared_error(y, predictions, sample_weight=weights)),
        "Mean absolute error": Score(
            metrics.mean_absolute_error(y, predictions, sample_weight=weights)
        ),
        **(
            {"R²": Score(metrics.r2_score(y, predictions, sample_weight=weights), False)}
            if len(y) > 1
            else {}
        ),
    }


def _of_classes(
    y: np.typing.NDArray[np.intp], chances: Floats, weights: Floats
) -> dict[str, Score]:
    if chances.shape[1] == 1:
        chances = np.column_stack([1 - chances[:, 0], chances[:, 0]])
    right = chances[np.arange(len(y)), y]
    found = {"Log loss": Score(np.average(-np.log(right.clip(1e-15)), weights=weights))}
    if chances.shape[1] == 2 and len(np.unique(y[weights > 0])) == 2:
        found["AUC"] = Score(metrics.roc_auc_score(y, chances[:, 1], sample_weight=weights), False)
    return found | {
        "Accuracy": Score(np.average(chances.argmax(axis=1) == y, weights=weights), False)
    }


def _concordance(rows: Rows, predictions: Floats) -> float:
    """Harrell's: the share of the couples with a known order that the model gets right."""
    chosen = sample(len(rows), MOST_SURVIVAL_ROWS)[0]
    y, longevity, weights = rows.y[chosen], predictions[chosen], rows.weights[chosen]
    if rows.model._compiled.objective == "survival:cox":
        lower, upper, longevity = np.abs(y), np.where(y > 0, y, np.inf), -longevity
    else:
        lower, upper = y.T if y.ndim == 2 else (y, y)
    known = (upper[:, np.newaxis] < lower) * np.outer(weights, weights)
    agreement = (1 + np.sign(longevity - longevity[:, np.newaxis])) / 2
    return float((known * agreement).sum() / known.sum()) if known.any() else np.nan
