"""An EBM's terms laid out for reading and plotting, under InterpretML's names."""

import dataclasses
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._cells import Cells
from ._values import decode
from ._vectors import Floats

# The first and the last day of Python's dates, in seconds.
_CALENDAR = (-62_135_596_800, 253_402_214_400)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _Terms:
    name: str
    feature_names: list[str]
    """The name of each term."""
    feature_types: list[str]
    """For each term, its feature's type or "interaction"."""
    term_features: list[tuple[int, ...]]
    classes: list[Any] | None
    _columns: list[str]
    _outputs: list[Any] | None
    _link: str

    def _labelled(self, data: dict[str, Any]) -> dict[str, Any]:
        return data if self.classes is None else data | {"meta": {"label_names": self.classes}}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.name}: {len(self.feature_names)} terms>"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class GlobalExplanation(_Terms):
    """Every term's shape and importance. The tables include the missing and unknown bins."""

    explanation_type: ClassVar[str] = "global"

    importances: Floats
    scores: list[Floats]
    deviations: list[Floats | None]
    weights: list[Floats]
    axes: list[list[list[Any]]]
    """For each term and feature, the edges of its inner bins, or their categories."""

    def _drawable(self) -> list[int]:
        """The terms of one or two features, most important first."""
        return [at for at in np.argsort(-self.importances).tolist() if len(self.axes[at]) <= 2]

    def data(self, key: int | str | None = None) -> dict[str, Any]:
        """All terms' importances, or for one term its inner bins with their scores."""
        if key is None:
            return {
                "type": "univariate",
                "names": self.feature_names,
                "scores": self.importances.tolist(),
            }
        term = self.feature_names.index(key) if isinstance(key, str) else key
        axes, whole, spread = self.axes[term], self.scores[term], self.deviations[term]
        inner = (slice(1, -1),) * len(axes)
        data: dict[str, Any] = {"scores": whole[inner], "scores_range": self._range()}
        if spread is not None:
            data |= {
                "lower_bounds": (whole - spread)[inner],
                "upper_bounds": (whole + spread)[inner],
            }
        if len(axes) > 1:
            data |= {"type": "interaction", "left_names": axes[0], "right_names": axes[1]}
        else:
            density = {"names": axes[0], "scores": self.weights[term][inner]}
            data |= {"type": "univariate", "names": axes[0], "density": density}
            data |= {"missing_score": whole[0], "unknown_score": whole[-1]}
        return self._labelled(data)

    def _range(self) -> tuple[float, float]:
        """One scale for all terms, with room for their deviations."""
        bands = [
            (scores, 0 if spread is None else spread)
            for scores, spread in zip(self.scores, self.deviations, strict=True)
        ]
        lowest = np.fmin.reduce([np.fmin.reduce(scores - spread, None) for scores, spread in bands])
        highest = np.fmax.reduce(
            [np.fmax.reduce(scores + spread, None) for scores, spread in bands]
        )
        return float(lowest), float(highest)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class LocalExplanation(_Terms):
    """Each term's score for some rows."""

    explanation_type: ClassVar[str] = "local"

    scores: Floats
    """(rows, terms[, classes])"""
    base_values: Floats
    """The intercept plus any offset: (rows[, classes])."""
    predictions: Floats
    """Values, or for each row the probability of each class."""
    actual: NDArray[Any] | None
    """The labels, if given; classes by their number."""
    _cells: Cells

    def __len__(self) -> int:
        return len(self.scores)

    def data(self, key: int) -> dict[str, Any]:
        """One row's terms with its values, the intercept, and what was predicted."""
        values = self._cells.take(np.array([range(len(self))[key]]))[0].tolist()
        data = {
            "type": "univariate",
            "names": self.feature_names,
            "scores": list(self.scores[key]),
            "values": [values[term[0]] if len(term) == 1 else "" for term in self.term_features],
            "extra": {"names": ["Intercept"], "scores": [self.base_values[key]], "values": [1]},
            "perf": self._performance(key),
        }
        return self._labelled(data)

    def _performance(self, row: int) -> dict[str, Any]:
        predicted = predicted_score = self.predictions[row]
        actual = actual_score = np.nan if self.actual is None else self.actual[row]
        if self.classes is not None:
            predicted, predicted_score = self.predictions[row].argmax(), self.predictions[row].max()
            if self.actual is not None:
                actual, actual_score = int(actual), self.predictions[row, int(actual)]
        return {
            "is_classification": self.classes is not None,
            "actual": actual,
            "predicted": predicted,
            "actual_score": actual_score,
            "predicted_score": predicted_score,
        }


def axis_names(
    bins: Floats | dict[str, int], bounds: Floats, model: _core.Ebm, feature: int
) -> list[Any]:
    """The edges of a continuous feature's inner bins, or each inner bin's categories."""
    if not isinstance(bins, dict):
        cuts = bins.tolist()
        lowest, highest = np.where(np.isnan(bounds), [-np.inf, np.inf], bounds).tolist()
        edges = [min([lowest, *cuts[:1]]), *cuts, max([highest, *cuts[-1:]])]
        kind = model.kind(feature)
        if kind in ("Date", "Datetime"):
            edges = np.clip(edges, *_CALENDAR).tolist()
        return decode(edges, kind).to_list()
    return [
        ", ".join(names) if len(names) <= 3 else f"{len(names)} others" for names in members(bins)
    ]


def members(bins: dict[str, int]) -> list[list[str]]:
    """The categories in each bin."""
    groups: list[list[str]] = [[] for _ in range(max(bins.values(), default=0))]
    for category, at in bins.items():
        groups[at - 1].append(category)
    return groups
