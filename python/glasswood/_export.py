"""What SQL and ONNX are both made from."""

import dataclasses
import math
import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import NDArray

from . import _core
from ._dataset import offset_columns
from .errors import ParameterError

if TYPE_CHECKING:
    from ._model import Model


@dataclasses.dataclass(frozen=True)
class Export:
    model: _core.Forest | _core.Ebm
    portable: _core.Portable
    output: str
    classes: NDArray[Any] | None
    columns: list[str]
    """Each feature's."""
    offsets: list[str | float]

    @classmethod
    def of(cls, model: Model, output_margin: bool, columns: Any, base_margin: Any) -> Self:
        compiled, classes = model._compiled, getattr(model, "classes_", None)
        output = "margin" if output_margin else "prediction" if classes is None else "probability"
        portable = _core.Portable(model._scored, output)
        offsets = _offsets(compiled, base_margin)
        portable.check_offsets(len(offsets))
        return cls(compiled, portable, output, classes, _columns(model, columns), offsets)


def _columns(model: Model, given: Any) -> list[str]:
    if isinstance(given, Mapping | None):
        names = list(model._by_feature(given or {}).values())
    else:
        names = [given] if isinstance(given, str) else list(given)
    if len(names) != model._compiled.features or not all(isinstance(name, str) for name in names):
        raise ParameterError(
            f"columns needs a name for each of {model._compiled.features} features"
        )
    return names


def _offsets(model: _core.Forest | _core.Ebm, given: Any) -> list[str | float]:
    if given is None:
        given = offset_columns(model.attributes)
    offsets = list(given) if isinstance(given, list | tuple) else [given]
    for offset in offsets:
        if not (
            isinstance(offset, str) or (isinstance(offset, numbers.Real) and math.isfinite(offset))
        ):
            raise ParameterError(
                f"base_margin must be a column's name or a finite number, not {offset!r}"
            )
    return [offset if isinstance(offset, str) else float(offset) for offset in offsets]
