"""XGBoost's names, so that a script changes only its import: `from glasswood import xgb`.

The manual lists what differs; two things matter most. After early stopping the model is its best
round, for every method: later trees are dropped. And an absent entry of a sparse matrix is zero,
unless `missing=0`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import callbacks as callback
from ._booster import Booster
from ._core import __version__
from ._cv import cv
from ._dataset import Dataset as DMatrix
from ._dataset import QuantileDataset as QuantileDMatrix
from ._sources import DataIter
from ._training import train

if TYPE_CHECKING:
    from .estimators import XGBClassifier, XGBRanker, XGBRegressor

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBRanker",
    "XGBRegressor",
    "__version__",
    "callback",
    "cv",
    "train",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("glasswood.estimators"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
