"""Opening a saved model as the class that saved it."""

from os import PathLike
from typing import Any

from . import _core
from ._booster import Booster
from ._model import ESTIMATOR


def load(path: str | PathLike[str]) -> Any:
    """Reads a Glasswood model, XGBoost's JSON or UBJSON, LightGBM's text or InterpretML's JSON.

    An EBM comes back as an estimator, with its labels. So do trees, if an estimator of Glasswood's
    saved them; otherwise they come back as a `Booster`.
    """
    model = _core.load(path)
    if isinstance(model, _core.Ebm):
        from .ebm import _restore as restore_ebm

        return restore_ebm(model)
    if ESTIMATOR not in model.attributes:
        return Booster._of(model)
    from .estimators import _restore

    return _restore(Booster._of(model))
