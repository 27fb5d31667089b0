"""Boosted trees as scikit-learn estimators."""

import json
from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from . import _core, _labels
from ._boosted_trees import BoostedTrees, class_count, noted_classes
from ._booster import Booster
from ._custom import EstimatorMetrics
from ._dataset import QUERY_COLUMN
from ._estimator import Classifier, Part, Regressor, check_saved, eval_parts, restoring
from ._model import ESTIMATOR, Rounds
from ._sources import as_rows
from ._vectors import Floats
from .errors import ModelFileError, ParameterError

__all__ = [
    "BoostedTreesClassifier",
    "BoostedTreesRanker",
    "BoostedTreesRegressor",
    "XGBClassifier",
    "XGBRanker",
    "XGBRegressor",
]

# Those of XGBoost and LightGBM whose one margin is that of the second class.
_BINARY_OBJECTIVES = (
    "binary:logistic",
    "binary:logitraw",
    "binary:hinge",
    "reg:logistic",
    "binary",
)
_OWN_LOSSES = {
    "survival:cox": "cox-nloglik",
    "survival:aft": "aft-nloglik",
    "reg:quantileerror": "quantile",
}


class _Saved(BoostedTrees):
    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model with its class, labels and parameters, for `glasswood.load`."""
        self._described().save(path)

    def _described(self) -> _core.Forest:
        forest = self._forest
        name = next(cls.__name__ for cls in type(self).__mro__ if cls in _CLASSES.values())
        return forest.with_attributes(forest.attributes | {ESTIMATOR: self._describe(name)})

    def load_model(self, path: str | PathLike[str]) -> None:
        """Takes on the model in a file, with the labels and parameters that it holds."""
        booster = Booster(model_file=path)
        if ESTIMATOR in booster._forest.attributes:
            saved = _restore(booster)
        else:
            if self.missing is not None:
                booster = Booster._of(booster._forest.with_missing(self.missing))
            saved = _wrap(booster, as_classifier=isinstance(self, ClassifierMixin))
            saved.set_params(**self.get_params(deep=False) | {"objective": saved.objective})
        if isinstance(saved, ClassifierMixin) != isinstance(self, ClassifierMixin):
            raise ModelFileError(f"the file holds a {type(saved).__name__}; use glasswood.load")
        saved.n_jobs = saved.n_jobs if self.n_jobs is None else self.n_jobs
        self.__dict__.clear()
        self.__dict__.update(vars(saved))


class _PredictsValues(_Saved):
    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> Floats:
        """One value per row. The arguments are those of `Booster.predict`."""
        output = "margin" if output_margin else "prediction"
        return self._predict(X, output, base_margin, iteration_range)

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[Floats]:
        """What `predict` gives after each round in turn."""
        return self._stages(X, "prediction", base_margin)


class BoostedTreesRegressor(Regressor, _PredictsValues):
    """Gradient-boosted trees for regression, quantiles and survival.

    The parameters are XGBoost's. Those left at None are chosen from the data, the rounds and the
    trees' size by trials on held-out rows; a fit shows them in `chosen_params_` and `trials_`.
    """

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, base_margin: Any = None) -> float:
        """R²; for survival or several quantiles, which have none, minus the objective's loss."""
        forest = self._forest
        metric = _OWN_LOSSES.get(forest.objective)
        if metric is None or (metric == "quantile" and forest.outputs == 1):
            return super().score(X, y, sample_weight, base_margin=base_margin)
        return -self._own_score(Part(X, y, sample_weight, base_margin), {"eval_metric": metric})


class BoostedTreesRanker(_PredictsValues):
    """Gradient-boosted trees that order the rows of each query: a higher score ranks first.

    The parameters are XGBoost's. Those left at None are chosen from the data, the rounds and the
    trees' size by trials on held-out rows; a fit shows them in `chosen_params_` and `trials_`.
    """

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        *,
        group: Any = None,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_group: Sequence[Any] | None = None,
        eval_qid: Sequence[Any] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        verbose: bool | int | None = None,
        xgb_model: Any = None,
    ) -> Self:
        """Fits the trees. The arguments that are not listed are those of the regressor.

        Args:
            y: Each row's relevance.
            group: The number of rows in each query, in order.
            qid: Each row's query, or the name of its column. By default, a column named "qid".
            sample_weight: One weight per query, or per row and the same throughout a query.
            eval_group: `group` for each of `eval_set`.
            eval_qid: `qid` for each of `eval_set`. By default, the column that training used.
        """
        evals = eval_parts(
            eval_set,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
            eval_qid=eval_qid,
            eval_group=eval_group,
        )
        given = _with_queries(Part(X, y, sample_weight, base_margin, qid, group), "qid")
        column = given.qid if isinstance(given.qid, str) else "qid"
        return self._fit(given, [_with_queries(part, column) for part in evals], verbose, xgb_model)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        qid: Any = None,
        group: Any = None,
    ) -> float:
        """The last of `eval_metric` that is a name, or else the objective's own metric."""
        part = Part(X, y, sample_weight, base_margin, qid, group)
        part = _with_queries(part, self._forest.attributes.get(QUERY_COLUMN, "qid"))
        metrics = self._training_params()["eval_metric"]
        return self._own_score(part, {"eval_metric": metrics, "disable_default_eval_metric": False})

    def _objective_params(self, classes: NDArray[Any] | None) -> dict[str, Any]:
        objective = self._objective_name() or "rank:ndcg"
        if not objective.startswith("rank:"):
            raise ParameterError(f"a ranker's objective starts with 'rank:', unlike {objective!r}")
        return {"objective": objective}

    def _custom_metrics(self) -> EstimatorMetrics | None:
        metrics = super()._custom_metrics()
        if metrics is not None:
            metrics.is_by_query = True
        return metrics


def _with_queries(part: Part, column: str) -> Part:
    """Finds the queries in a column unless they are given. That column is never a feature."""
    if part.qid is not None or part.group is not None:
        return part._replace(ignored=column)
    frame = as_rows(part.X, [*part[1:], column])
    return part._replace(X=frame, qid=None if frame.find(column) is None else column)


class BoostedTreesClassifier(Classifier, _Saved):
    """Gradient-boosted trees for two or more classes, with labels of any type.

    The parameters are XGBoost's. Those left at None are chosen from the data, the rounds and the
    trees' size by trials on held-out rows; a fit shows them in `chosen_params_` and `trials_`.
    """

    def _objective_params(self, classes: NDArray[Any] | None) -> dict[str, Any]:
        count = max(2, (self.num_class or 0) if classes is None else len(classes))
        objective = self._objective_name() or "binary:logistic"
        _core.Params([("objective", objective)])  # Checks the name.
        if objective not in _BINARY_OBJECTIVES and not objective.startswith("multi:"):
            raise ParameterError(f"objective={objective!r} needs a regressor or a ranker")
        # A fold of a cross-validation may lack a class.
        if self.num_class and self.num_class < count:
            raise ParameterError(f"num_class={self.num_class}, but y has {count} classes")
        # As in XGBoost, whose classifier has the binary objective as its default.
        if objective in _BINARY_OBJECTIVES and count > 2:
            if objective != "binary:logistic":
                raise ParameterError(f"{objective} is for two classes, but y has {count}")
            objective = "multi:softprob"
        return {
            "objective": objective,
            "num_class": 0 if objective in _BINARY_OBJECTIVES else count,
        }

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> NDArray[Any]:
        """The likeliest label of each row, or with `output_margin` the margins."""
        margins = self._predict(X, "margin", base_margin, iteration_range)
        return margins if output_margin else self._likeliest(margins)

    def predict_proba(
        self, X: Any, *, base_margin: Any = None, iteration_range: Rounds = None
    ) -> Floats:
        """Each row's probability of each of `classes_`."""
        return self._per_class(self._predict(X, "probability", base_margin, iteration_range))

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[NDArray[Any]]:
        """What `predict` gives after each round in turn."""
        return map(self._likeliest, self._stages(X, "margin", base_margin))

    def staged_predict_proba(self, X: Any, *, base_margin: Any = None) -> Iterator[Floats]:
        """What `predict_proba` gives after each round in turn."""
        return map(self._per_class, self._stages(X, "probability", base_margin))


class XGBRegressor(BoostedTreesRegressor):
    """`BoostedTreesRegressor` with XGBoost's defaults, which include printing the scores."""

    _has_xgboost_defaults = True


class XGBRanker(BoostedTreesRanker):
    """`BoostedTreesRanker` with XGBoost's defaults, which include printing the scores."""

    _has_xgboost_defaults = True


class XGBClassifier(BoostedTreesClassifier):
    """`BoostedTreesClassifier` with XGBoost's defaults, which include printing the scores."""

    _has_xgboost_defaults = True


_CLASSES: dict[str, type[_Saved]] = {name: globals()[name] for name in __all__}


def _wrap(booster: Booster, *, as_classifier: bool) -> _Saved:
    """An estimator around a model from `train` or another library."""
    objective = booster._forest.objective
    is_binary = objective in _BINARY_OBJECTIVES and len(booster._forest.intercepts) == 1
    if booster._has_classes or (as_classifier and is_binary):
        estimator: _Saved = BoostedTreesClassifier(objective=objective)
        with restoring():
            classes = noted_classes(booster)
        estimator._adopt(
            booster, np.arange(class_count(booster)) if classes is None else classes, {}
        )
    else:
        kind = BoostedTreesRanker if objective.startswith("rank:") else BoostedTreesRegressor
        estimator = kind(objective=objective)
        estimator._adopt(booster, None, {})
    return estimator


def _restore(booster: Booster) -> _Saved:
    """The estimator that `save` described in the model's attributes."""
    attributes = booster._forest.attributes
    with restoring():
        saved = json.loads(attributes.pop(ESTIMATOR))
        check_saved(attributes, saved["params"])
        estimator = _CLASSES[saved["class"]](**saved["params"])
        classes = None
        if isinstance(estimator, ClassifierMixin):
            classes = _labels.from_json(saved["classes"])
            if max(2, len(classes)) != class_count(booster):
                raise ValueError(f"{len(classes)} labels do not suit the trees")
        bare = Booster._of(booster._forest.with_attributes(attributes))
        estimator._adopt(bare, classes, saved["evals_result"])
        return estimator._resume(saved)
