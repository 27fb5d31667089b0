"""XGBoost's names, so that a script changes only its import: `from glasswood import xgb`.

After early stopping the model is its best round, for every method: later trees are dropped.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import callbacks as callback
from ._booster import Booster
from ._dataset import Dataset as DMatrix
from ._training import train

if TYPE_CHECKING:
    from .estimators import XGBClassifier, XGBRegressor

__all__ = ["Booster", "DMatrix", "XGBClassifier", "XGBRegressor", "callback", "train"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("glasswood.estimators"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
