"""Fast boosted trees and Explainable Boosting Machines for NumPy, Polars and pandas."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import callbacks
from ._booster import Booster
from ._core import __version__
from ._cv import cv
from ._dataset import Dataset
from ._explanation import Explanation
from ._loading import load
from ._training import train
from .errors import (
    ClusterError,
    DataError,
    ExportError,
    GlasswoodError,
    ModelFileError,
    ParameterError,
    RefusedError,
    SchemaError,
    TooLargeError,
)

if TYPE_CHECKING:
    from . import dask as dask
    from . import plot
    from ._report import report
    from ._show import show
    from .ebm import ExplainableBoostingClassifier, ExplainableBoostingRegressor, merge_ebms
    from .estimators import BoostedTreesClassifier, BoostedTreesRanker, BoostedTreesRegressor

__all__ = [
    "BoostedTreesClassifier",
    "BoostedTreesRanker",
    "BoostedTreesRegressor",
    "Booster",
    "ClusterError",
    "DataError",
    "Dataset",
    "ExplainableBoostingClassifier",
    "ExplainableBoostingRegressor",
    "Explanation",
    "ExportError",
    "GlasswoodError",
    "ModelFileError",
    "ParameterError",
    "RefusedError",
    "SchemaError",
    "TooLargeError",
    "__version__",
    "callbacks",
    "cv",
    "load",
    "merge_ebms",
    "plot",
    "report",
    "show",
    "train",
]


def __getattr__(name: str) -> Any:
    # These import scikit-learn or Polars, which takes up to a second.
    if name in ("dask", "plot"):
        return import_module(f".{name}", __name__)
    if name in __all__:
        module = ".estimators" if name.startswith("BoostedTrees") else ".ebm"
        module = {"report": "._report", "show": "._show"}.get(name, module)
        return getattr(import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
