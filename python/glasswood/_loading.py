"""Opening a saved model as the class that saved it."""

from os import PathLike
from typing import Any

from ._booster import Booster

ESTIMATOR = "estimator"


def load(path: str | PathLike[str]) -> Any:
    """Reads a Glasswood model, XGBoost's JSON or UBJSON, or LightGBM's text.

    It returns an estimator, with its labels, if one of Glasswood's saved it; otherwise a `Booster`.
    """
    booster = Booster(model_file=path)
    if ESTIMATOR not in booster._forest.attributes:
        return booster
    from .estimators import _restore

    return _restore(booster)
