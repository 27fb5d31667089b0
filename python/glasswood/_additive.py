"""A fitted EBM: its attributes, its explanations and the ways to edit it."""

import copy
import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError

from . import _core, _labels, _vectors, _wishes
from ._cells import Cells
from ._estimator import Estimator, in_training_order
from ._intervals import digest
from ._read_only import read_only
from ._term_explanations import GlobalExplanation, LocalExplanation, axis_names
from ._values import as_cuts
from ._vectors import Floats
from .errors import ParameterError

if TYPE_CHECKING:
    import polars as pl

_TABLES = ("term_scores_", "bin_weights_", "standard_deviations_", "intercept_")


class _Layout:
    """What users may read but not change, converted on first use."""

    def __init__(self, model: _core.Ebm) -> None:
        self.model = model

    @functools.cached_property
    def features(self) -> list[tuple[str, tuple[float, float] | None, list[Any]]]:
        return read_only([self.model.bins(at) for at in range(self.model.features)])

    @functools.cached_property
    def terms(self) -> list[tuple[list[int], str]]:
        return [self.model.term(at) for at in range(self.model.terms)]


def has_labels(model: _core.Ebm) -> bool:
    return model.link in ("logit", "mlogit") and model.objective != "cross_entropy"


class AdditiveModel(Estimator):
    """The tables named in `_TABLES` belong to Python, and the core borrows them for each call."""

    term_scores_: list[Floats]
    bin_weights_: list[Any]
    standard_deviations_: list[Any]
    intercept_: Any

    _parses_text: ClassVar[bool] = True

    def _hold(self, model: _core.Ebm) -> Self:
        tables = [model.tables(term) for term in range(model.terms)]
        self._layout = _Layout(model)
        self.term_scores_ = [scores for scores, _, _ in tables]
        self.bin_weights_ = [weights for _, weights, _ in tables]
        self.standard_deviations_ = [deviations for _, _, deviations in tables]
        is_array = has_labels(model) or model.outputs > 1
        self.intercept_ = np.array(model.intercepts) if is_array else model.intercepts[0]
        self.n_features_in_ = model.features
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_layout" in self.__dict__

    @property
    def _fitted(self) -> _Layout:
        try:
            return self._layout
        except AttributeError:
            raise NotFittedError(
                f"this {type(self).__name__} is not fitted yet; call fit"
            ) from None

    @property
    def _compiled(self) -> _core.Ebm:
        return self._fitted.model

    @property
    def _scored(self) -> _core._Scored:
        return self._fitted.model, self.term_scores_, self.intercept_

    @property
    def _has_classes(self) -> bool:
        return self._compiled.link == "mlogit"

    @property
    def _has_outputs(self) -> bool:
        return self._compiled.outputs > 1

    def _digest(self) -> int:
        return digest([*self.term_scores_, self.intercept_])

    def _current(self) -> _core.Ebm:
        """The model with whatever the user has written to its tables."""
        return self._compiled.with_tables(
            self.term_scores_, self.intercept_, self.bin_weights_, self.standard_deviations_
        )

    @property
    def feature_names_in_(self) -> list[str]:
        return read_only(self._compiled.labels)

    @property
    def feature_types_in_(self) -> list[str]:
        """ "continuous", "nominal" or "ordinal" for each feature."""
        return read_only([kind for kind, _, _ in self._fitted.features])

    @property
    def feature_bounds_(self) -> Floats:
        """Each continuous feature's lowest and highest value in training; NaN for the others."""
        bounds = [own or (np.nan, np.nan) for _, own, _ in self._fitted.features]
        return read_only(np.array(bounds))

    @property
    def bins_(self) -> list[list[Any]]:
        """For each feature, its cuts or its categories' bins: for main terms, then for pairs."""
        return read_only([levels for _, _, levels in self._fitted.features])

    @property
    def term_features_(self) -> list[tuple[int, ...]]:
        return read_only([tuple(features) for features, _ in self._fitted.terms])

    @property
    def term_names_(self) -> list[str]:
        return read_only([name for _, name in self._fitted.terms])

    @property
    def link_(self) -> str:
        return self._compiled.link

    @property
    def bag_weights_(self) -> Floats:
        """The weight of each outer bag's training rows."""
        return np.array([weight for weight, _, _ in self._compiled.bags])

    @property
    def bagged_intercept_(self) -> Floats:
        spreads = np.array([spread for _, spread, _ in self._compiled.bags]).reshape(
            -1, self._compiled.outputs
        )
        intercepts: Floats = self.intercept_ + (spreads if self._has_outputs else spreads[:, 0])
        return intercepts

    @property
    def bagged_scores_(self) -> list[Floats]:
        """Copies of each term's table in each bag. They move with `term_scores_`."""
        model = self._compiled
        return [
            scores + np.reshape(model.spreads(at), (-1, *np.shape(scores)))
            for at, scores in enumerate(self.term_scores_)
        ]

    @property
    def best_iteration_(self) -> NDArray[np.int64]:
        """The steps that each bag ran, as (stages, bags): main terms, then any pairs."""
        steps = [steps for _, _, steps in self._compiled.bags]
        stages = max(map(len, steps), default=0)
        return np.array([own + [0] * (stages - len(own)) for own in steps], np.int64).T

    def term_importances(self, importance_type: str = "avg_weight") -> Floats:
        """Each term's mean absolute score over the training rows, or with "min_max" its range."""
        return np.array(self._current().importances(importance_type))

    def eval_terms(self, X: Any) -> Floats:
        """What each term adds to each row's margin: (rows, terms[, classes])."""
        data, model = self._as_dataset(X, None), self._compiled
        shape = (data.num_row(), model.terms, *([model.outputs] if self._has_outputs else []))
        return self._request(data, 0, None).eval_terms().reshape(shape)

    def predict_with_uncertainty(
        self, X: Any, init_score: Any = None, *, base_margin: Any = None
    ) -> Floats:
        """Each row's margin and its standard deviation over the bags: (rows[, classes], 2)."""
        pairs = self._request(X, offset(init_score, base_margin), None).uncertainty()
        return pairs.reshape(-1, *([self._compiled.outputs] if self._has_outputs else []), 2)

    def scorecard(self) -> pl.DataFrame:
        """A row for the intercept and for each bin of each term.

        The columns are `term`, `bin`, `class` if a row has several scores, `score`, and `support`,
        which is the weight of the bin's training rows. A row's margin is the intercept plus the
        score of its bin in each term.
        """
        from ._scorecard import scorecard

        return scorecard(self._current(), self._output_names())

    def explain_global(self, name: str | None = None) -> GlobalExplanation:
        """Every term's shape, uncertainty and importance, as they are now."""
        model, bins, bounds = self._current(), self.bins_, self.feature_bounds_
        tables = [model.tables(term) for term in range(model.terms)]
        return GlobalExplanation(
            **self._terms(name),
            importances=np.array(model.importances("avg_weight")),
            scores=[scores for scores, _, _ in tables],
            weights=[np.asarray(weights) for _, weights, _ in tables],
            deviations=[deviations for _, _, deviations in tables],
            axes=[
                [axis_names(bins[at][: len(term)][-1], bounds[at], model, at) for at in term]
                for term in self.term_features_
            ],
        )

    def explain_local(
        self,
        X: Any,
        y: Any = None,
        name: str | None = None,
        init_score: Any = None,
        *,
        base_margin: Any = None,
    ) -> LocalExplanation:
        """Each term's score for each row. `y`, which may name a column, is shown beside them."""
        given, model = offset(init_score, base_margin), self._compiled
        y = in_training_order(y, model.attributes)
        data = self._as_dataset(X, given, y)
        features, rows = data._features, data.num_row()
        predictions, offsets = (
            self._predict(data, "prediction", given, None),
            self._offsets(data, given),
        )
        if y is not None:
            y = _vectors.as_array(_vectors.resolve(features.frame, y, "y"), "y")
            y = y if _vectors.has_columns(y, rows) else _vectors.one_per_row(y, rows, "y")
        if hasattr(self, "classes_"):
            predictions = self._per_class(predictions)
            y = None if y is None else _labels.encode(y, self.classes_)
        bases = np.zeros((rows, model.outputs) if self._has_outputs else rows)
        bases.reshape(-1)[:] = 0 if offsets is None else offsets
        return LocalExplanation(
            **self._terms(name),
            scores=self.eval_terms(data),
            base_values=bases + self.intercept_,
            predictions=predictions,
            actual=y,
            _cells=Cells(*features.frame.snapshot(features.locate(model.feature_names))),
        )

    def _terms(self, name: str | None) -> dict[str, Any]:
        types, terms = self.feature_types_in_, self.term_features_
        return {
            "name": name or type(self).__name__,
            "feature_names": self.term_names_,
            "feature_types": [
                types[term[0]] if len(term) == 1 else "interaction" for term in terms
            ],
            "term_features": terms,
            "_columns": self._compiled.labels,
            "_outputs": self._output_names(),
            "_link": self.link_,
            "classes": self.classes_.tolist() if hasattr(self, "classes_") else None,
        }

    def copy(self) -> Self:
        """A model that can be edited without changing this one."""
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Shares the core's model, which never changes."""
        twin, layout = object.__new__(type(self)), self.__dict__.get("_layout")
        memo |= {id(self): twin, id(layout): layout}
        twin.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return twin

    def scale(self, term: int | str, factor: float) -> Self:
        """Multiplies a term, and its deviations, by `factor`."""
        return self._hold(self._current().scaled(self._position(term), factor))

    def remove_terms(self, terms: int | str | Iterable[int | str | bool]) -> Self:
        """Drops terms, given by name, by position or as a mask. It still takes the same columns."""
        given: Any = terms
        listed = list(given) if _wishes.is_list(given) else [given]
        if listed and all(isinstance(term, bool | np.bool_) for term in listed):
            if len(listed) != self._compiled.terms:
                raise ParameterError(
                    f"the mask has {len(listed)} values for {self._compiled.terms} terms"
                )
            listed = np.flatnonzero(listed).tolist()
        return self._hold(self._current().without([self._position(term) for term in listed]))

    def monotonize(self, term: int | str, increasing: bool | Literal["auto"] = "auto") -> Self:
        """Replaces a feature's shape with the closest monotone one, which has the same mean.

        Its pairs stay as they are; `monotone_constraints` covers those too.
        """
        if increasing not in (True, False, "auto"):
            raise ParameterError(f"increasing must be True, False or 'auto', not {increasing!r}")
        direction = None if increasing == "auto" else bool(increasing)
        return self._hold(self._current().monotonized(self._position(term), direction))

    def set_range(self, term: int | str, start: Any, end: Any, score: float) -> Self:
        """Gives a continuous feature's shape this score for values from `start` up to `end`.

        None leaves that side open, and an end that is not yet a cut becomes one. The term is then
        centred again: all its scores shift, and the intercept makes up for it.
        """
        ends = [
            as_cuts([-np.inf if start is None else start]),
            as_cuts([np.inf if end is None else end]),
        ]
        if ends[0] is None or ends[1] is None:
            raise ParameterError(
                f"a range runs between numbers or times, not {start!r} and {end!r}"
            )
        (start,), (end,) = ends[0], ends[1]
        return self._hold(self._current().with_range(self._position(term), start, end, score))

    def purify(self) -> Self:
        """Moves what one feature alone explains out of each pair and into that feature's term.

        Every row and column of a pair then has a weighted mean of zero. Predictions do not change,
        so a monotone model stays so, though its single terms may not.
        """
        return self._hold(self._current().purified())

    def _position(self, term: Any) -> int:
        model = self._compiled
        if isinstance(term, str):
            return model.find_term(term)
        if not isinstance(term, int | np.integer) or not -model.terms <= term < model.terms:
            raise ParameterError(
                f"{term!r} is not the name or position of one of {model.terms} terms"
            )
        return int(term) % model.terms

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if not self.__sklearn_is_fitted__():
            return state
        held = (*_TABLES, "_layout", "n_features_in_")
        return {name: value for name, value in state.items() if name not in held} | {
            "model": self._current().to_json()
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "model"})
        if "model" in state:
            self._hold(_core.Ebm(state["model"]))


def offset(init_score: Any, base_margin: Any) -> Any:
    """InterpretML and the trees have different names for it."""
    if init_score is not None and base_margin is not None:
        raise ParameterError("init_score and base_margin are the same thing; give one of them")
    if hasattr(init_score, "predict"):
        raise ParameterError(
            "init_score takes margins, not a model; pass its predict(X, output_margin=True)"
        )
    return base_margin if init_score is None else init_score
