"""The metrics that a report shows for each kind of model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from ._dataset import Dataset
from ._training import evaluate, train
from ._vectors import Floats
from .errors import DataError
from .plot._rows import Rows
from .plot._style import sample

# Concordance compares every two rows.
MOST_SURVIVAL_ROWS = 4000
_POWERS = {"poisson": 1, "gamma": 2, "tweedie": 1.5}


class Score(NamedTuple):
    value: float
    is_loss: bool = True


def scores(rows: Rows, predictions: Floats) -> dict[str, Score]:
    """By name, the most telling first."""
    if rows.task == "classes":
        return _of_classes(rows, rows.y.astype(np.intp), predictions)
    if rows.is_survival:
        return {"Concordance": Score(_concordance(rows, predictions[:, 0]), False)}
    if rows.task == "ranking":
        return _of_ranking(rows, predictions[:, 0])
    if rows.task == "quantiles":
        return _of_quantiles(rows, predictions)
    count = predictions.shape[1]
    return {
        name + f", output {at}" * (count > 1): score
        for at in range(count)
        for name, score in _of_values(rows, rows.observed(at), predictions[:, at]).items()
    }


def _of_values(rows: Rows, y: Floats, predictions: Floats) -> dict[str, Score]:
    found, options = {}, {"sample_weight": rows.weights}
    for name, power in _POWERS.items():
        if name not in rows.model._compiled.objective:
            continue
        for row in np.flatnonzero(y <= 0 if name == "gamma" else y < 0)[:1]:
            raise DataError(f"the label in row {row} is {y[row]}, which no {name} model gives")
        title = f"{name.title()} deviance" + f" at power {power}" * (name == "tweedie")
        found[title] = Score(metrics.mean_tweedie_deviance(y, predictions, power=power, **options))
    found["RMSE"] = Score(metrics.root_mean_squared_error(y, predictions, **options))
    found["Mean absolute error"] = Score(metrics.mean_absolute_error(y, predictions, **options))
    if len(y) > 1:
        found["R²"] = Score(metrics.r2_score(y, predictions, **options), False)
    return found


def _of_quantiles(rows: Rows, predictions: Floats) -> dict[str, Score]:
    errors, alphas = rows.y.reshape(len(rows), -1) - predictions, np.array(rows.quantiles)
    losses = np.maximum(alphas * errors, (alphas - 1) * errors).mean(axis=1)
    shares = np.average(errors <= 0, axis=0, weights=rows.weights)
    found = {"Pinball loss": Score(np.average(losses, weights=rows.weights))}
    for at, (alpha, share) in enumerate(zip(alphas, shares, strict=True)):
        target = f", output {at}" * (len(set(alphas)) < len(alphas))
        found[f"Share at or below quantile {alpha:g}{target}"] = Score(share, False)
    return found


def _of_classes(rows: Rows, y: NDArray[np.intp], chances: Floats) -> dict[str, Score]:
    found, weights = {}, rows.weights
    if chances.shape[1] == 1:
        chances = np.column_stack([1 - chances[:, 0], chances[:, 0]])
    if rows.model._compiled.objective != "binary:hinge":
        right = chances[np.arange(len(y)), y] / chances.sum(axis=1)
        found["Log loss"] = Score(np.average(-np.log(right.clip(1e-15)), weights=weights))
        if chances.shape[1] == 2 and len(np.unique(y[weights > 0])) == 2:
            area = metrics.roc_auc_score(y, chances[:, 1], sample_weight=weights)
            found["AUC"] = Score(area, False)
    found["Accuracy"] = Score(np.average(chances.argmax(axis=1) == y, weights=weights), False)
    return found


def _of_ranking(rows: Rows, predictions: Floats) -> dict[str, Score]:
    """The core's metrics, of a model without trees whose base margins are the predictions."""
    queries = rows.data._query_numbers(rows.model._compiled.attributes)
    nothing = np.zeros((len(rows), 1))
    data = Dataset(nothing, rows.y, weight=rows.weights, base_margin=predictions, qid=queries)
    # Other labels are not grades, and count as they are.
    are_grades = bool(np.isin(rows.y, np.arange(32)).all())
    params = {"objective": "rank:ndcg", "ndcg_exp_gain": are_grades}
    empty = train(params | {"eval_metric": ["ndcg@10", "ndcg"]}, data, 0)
    found = evaluate(empty, [(data, "X")], None)
    return {name.upper(): Score(values[0], False) for _, name, values, _ in found}


def _concordance(rows: Rows, predictions: Floats) -> float:
    """Harrell's: the share of the couples with a known order that the model gets right."""
    chosen = sample(len(rows), MOST_SURVIVAL_ROWS)[0]
    y, longevity, weights = rows.y[chosen], predictions[chosen], rows.weights[chosen]
    if rows.task == "hazards":
        lower, upper, longevity = np.abs(y), np.where(y > 0, y, np.inf), -longevity
    else:
        lower, upper = y.T if y.ndim == 2 else (y, y)
    known = (upper[:, np.newaxis] < lower) * np.outer(weights, weights)
    agreement = (1 + np.sign(longevity - longevity[:, np.newaxis])) / 2
    return float((known * agreement).sum() / known.sum()) if known.any() else np.nan
