"""`cv`, with XGBoost's signature."""

import copy
import dataclasses
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _parameters, _vectors
from ._booster import Booster
from ._custom import Custom, Metric, Objective
from ._dataset import Dataset
from ._parameters import Given, whole_number
from ._training import Plan, check_dataset, prepare, run, sort_callbacks
from .callbacks import EvaluationMonitor, TrainingCallback, TrainingCheckPoint
from .errors import DataError, ParameterError


@dataclasses.dataclass
class Fold:
    """One of the `cvfolds` of the model that a callback's `after_training` gets."""

    bst: Booster
    dtrain: Dataset
    dtest: Dataset


def cv(
    params: Given,
    dtrain: Dataset,
    num_boost_round: int | None = None,
    nfold: int = 3,
    *,
    stratified: bool = False,
    groups: Any = None,
    folds: Any = None,
    metrics: str | Sequence[str] = (),
    obj: Objective | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Callable[[Dataset, Dataset, Any], tuple[Dataset, Dataset, Any]] | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[TrainingCallback] | None = None,
    shuffle: bool = True,
    custom_metric: Metric | None = None,
) -> Any:
    """Cross-validates boosted trees, and returns each round's mean and deviation of each score.

    The columns are `train-rmse-mean`, `train-rmse-std`, `test-rmse-mean` and so on. After early
    stopping, which watches the mean, the last row is the best round. The arguments that are not
    listed are those of `train`.

    Args:
        nfold: The number of folds.
        stratified: Give each fold the same share of every label.
        groups: An id for each row, or the name of such a column, which is then not a feature. Rows
            with the same id stay in one fold. Queries always do.
        folds: A scikit-learn splitter, or pairs of training and test rows, in place of `nfold`
            and `stratified`.
        metrics: They replace `eval_metric`.
        fpreproc: Takes a fold's training set, test set and parameters, and returns those to use.
        as_pandas: Return a pandas frame if pandas is installed, and not a dict of lists.
        show_stdv: Print the deviations too.
        seed: The seed of the folds.
        shuffle: If false, folds follow the order of the rows.
    """
    check_dataset(dtrain)
    pairs = _parameters.as_pairs(params)
    if metrics:
        pairs = [*(pair for pair in pairs if pair[0] != "eval_metric"), ("eval_metric", metrics)]
    ids = dtrain._queries if groups is None else _group_numbers(groups, dtrain)
    if isinstance(groups, str):
        dtrain = copy.copy(dtrain)
        dtrain._features = dtrain._features.without(groups)
    if folds is None:
        key = whole_number(seed, "seed", least=0) if shuffle else None
        folds = _divide(dtrain, whole_number(nfold, "nfold"), key, ids, stratified)
    elif hasattr(folds, "split"):
        options = {} if ids is None else {"groups": ids}
        folds = folds.split(np.empty((dtrain.num_row(), 0)), dtrain._label, **options)
    elif groups is not None:
        raise ParameterError("groups has no effect on folds that are given as rows; drop one")

    parts: list[tuple[Dataset, Dataset, Any]] = []
    for fold in folds:
        if not isinstance(fold, tuple | list) or len(fold) != 2:
            raise ParameterError("folds must be a splitter, or pairs of training and test rows")
        training, test = map(dtrain.slice, fold)
        own = dict(pairs) if len(dict(pairs)) == len(pairs) else list(pairs)
        parts.append(fpreproc(training, test, own) if fpreproc else (training, test, own))
    if not parts:
        raise ParameterError("folds holds no fold; a generator can be used only once")
    prepared = [prepare(own, data, num_boost_round, Booster(), obj) for data, _, own in parts]
    datasets = [data for part in parts for data in part[:2]]
    checked = [each for _, each in prepared]
    plan = Plan("cross_validate", checked, [], None, Custom(datasets, obj, custom_metric))
    plan.early_stopping, watchers = sort_callbacks(callbacks, early_stopping_rounds, maximize)
    if any(isinstance(watcher, TrainingCheckPoint) for watcher in watchers):
        raise ParameterError("cv has a model for each fold, so it takes no checkpoint")
    if verbose_eval:
        watchers.append(EvaluationMonitor(period=int(verbose_eval), show_stdv=show_stdv))
    first = Booster._of(None, checked[0].threads, prepared[0][0])
    hooks, forests, history = run(plan, datasets, first, watchers)
    vars(first)["cvfolds"] = [
        Fold(Booster._of(forest.with_attributes(dtrain._notes), own.threads, texts), *part[:2])
        for forest, (texts, own), part in zip(forests, prepared, parts, strict=True)
    ]
    hooks.finish(forests[0])

    table = {
        f"{data}-{metric}-{kind}": values[: forests[0].rounds]
        for data, metric, means, deviations in history
        for kind, values in (("mean", means), ("std", deviations))
    }
    if as_pandas and importlib.util.find_spec("pandas"):
        return importlib.import_module("pandas").DataFrame(table)
    return table


def _group_numbers(groups: Any, data: Dataset) -> NDArray[np.int64]:
    given, queries = _vectors.resolve(data._features.frame, groups, "groups"), data._queries
    ids = _vectors.numbered(given, data.num_row(), "groups")
    if queries is not None and len(np.unique(np.c_[queries, ids], axis=0)) > len(set(queries)):
        raise DataError("groups would divide a query between folds; give its rows one id")
    return ids


def _divide(
    data: Dataset, count: int, seed: int | None, groups: NDArray[np.int64] | None, stratified: bool
) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    if stratified and groups is not None:
        raise ParameterError(
            "for folds that are stratified and grouped, pass folds=StratifiedGroupKFold()"
        )
    if stratified and (data._label is None or data._label.ndim > 1):
        raise DataError("stratified folds need one label for each row")
    numbers = _core.fold_numbers(
        data.num_row(), count, seed, groups, data._label if stratified else None
    )
    return [(np.flatnonzero(numbers != at), np.flatnonzero(numbers == at)) for at in range(count)]
