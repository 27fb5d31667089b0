"""Plotly figures of fits, explanations and an EBM's terms. They need the `plot` extra."""

from ._contributions import beeswarm, importance, interactions, waterfall
from ._effects import dependence, effects, partial_dependence
from ._quality import calibration, residuals
from ._shapes import shape
from ._training import fit_by_round, learning_curves, split_gain
from ._tree import tree

__all__ = [
    "beeswarm",
    "calibration",
    "dependence",
    "effects",
    "fit_by_round",
    "importance",
    "interactions",
    "learning_curves",
    "partial_dependence",
    "residuals",
    "shape",
    "split_gain",
    "tree",
    "waterfall",
]
