"""What every model of boosted trees can do, whether it is a `Booster` or an estimator."""

import operator
from collections.abc import Iterator
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _dumps
from ._model import Model, Rounds, squeezed
from ._vectors import Floats
from .errors import ExportError, ParameterError

if TYPE_CHECKING:
    import polars as pl


class TreeModel(Model):
    @property
    def _forest(self) -> _core.Forest:
        raise NotImplementedError

    @property
    def _compiled(self) -> _core.Forest:
        return self._forest

    @property
    def _scored(self) -> _core.Forest:
        return self._forest

    @property
    def _has_classes(self) -> bool:
        return self._forest.objective.startswith("multi")

    def trees_to_polars(self) -> pl.DataFrame:
        """A row for each node. Values at or above `threshold`, or in `categories`, go right.

        The threshold of a date or a time is in seconds; `threshold_text` shows it as one.
        """
        return _dumps.as_polars(self._forest)

    def get_dump(self, *, with_stats: bool = False, dump_format: str = "text") -> list[str]:
        """Each tree in XGBoost's "text" or "json" layout. `with_stats` adds gains and covers."""
        if dump_format not in ("text", "json"):
            raise ParameterError(f"dump_format must be 'text' or 'json', not {dump_format!r}")
        return (
            self._forest.dump(with_stats)
            if dump_format == "text"
            else _dumps.as_json(self._forest, with_stats)
        )

    def to_xgboost(
        self,
        path: str | PathLike[str],
        *,
        sparse: bool | None = None,
        missing: float | None = None,
    ) -> None:
        """Writes a file for XGBoost 3: JSON if its name ends in `.json`, and else UBJSON.

        Args:
            path: The file, which is replaced whole or not at all.
            sparse: Whether XGBoost will be given sparse matrices; by default, if training was.
                Missing values then go where zeros do.
            missing: The number that XGBoost will be told is missing. Its files do not record one,
                so a model that has such a marker needs this.
        """
        _core.replace_file(
            path, self._described().to_xgboost(_format(path), sparse, missing, False)
        )

    def save_model(self, fname: str | PathLike[str]) -> None:
        """As `to_xgboost`, but the file also holds the exact model, which Glasswood loads."""
        _core.replace_file(fname, self._for_both(_format(fname)))

    def _for_both(self, form: str) -> bytes:
        try:
            return self._described().to_xgboost(form, None, self._forest.missing, True)
        except ExportError as error:
            raise ExportError(f"{error}. For Glasswood alone, save() writes any model") from None

    def _described(self) -> _core.Forest:
        """With all that a file needs to give this object back."""
        return self._forest

    def _stages(self, X: Any, output: str, base_margin: Any) -> Iterator[Floats]:
        request = self._request(X, base_margin, None)
        while (values := request.next_stage(output)) is not None:
            yield squeezed(values)

    def _leaves(self, X: Any, rounds: Rounds) -> NDArray[np.int32]:
        return self._request(X, 0, rounds).leaves().view(np.int32)

    def _checked(self, rounds: Rounds) -> Rounds:
        if rounds is None:
            return None
        try:
            start, end = map(operator.index, rounds)
        except TypeError, ValueError:
            start = end = -1
        if not (0 <= start < 2**63 and 0 <= end < 2**63):
            raise ParameterError(f"iteration_range must be (start, end), not {rounds!r}")
        return start, end or self._forest.rounds


def _format(path: str | PathLike[str]) -> str:
    return "json" if fspath(path).lower().endswith(".json") else "ubj"
