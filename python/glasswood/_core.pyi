from collections.abc import Sequence
from os import PathLike
from typing import Any, Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Dataset: TypeAlias = tuple[Table, _Floats, _Floats | None, _Floats | float | None]

PARAMETER_NAMES: list[list[str]]
SIMD_LEVEL: str
__version__: str

@final
class Column:
    def __new__(cls, name: str, values: object, levels: object = None) -> Self: ...

@final
class Table:
    def __new__(
        cls,
        values: NDArray[Any] | list[Column],
        names: Sequence[str] | None,
        categorical: Sequence[int],
        missing: float,
    ) -> Self: ...

@final
class Params:
    def __new__(cls, pairs: Sequence[tuple[str, str]]) -> Self: ...
    @property
    def rounds(self) -> int: ...
    @property
    def threads(self) -> int: ...
    @property
    def verbosity(self) -> int: ...

@final
class Forest:
    def __new__(cls, json: bytes) -> Self: ...
    @staticmethod
    def load(path: str | PathLike[str]) -> Forest: ...
    def save(self, path: str | PathLike[str]) -> None: ...
    def to_json(self) -> bytes: ...
    def predict(
        self,
        table: Table,
        output: str,
        rounds: tuple[int, int] | None,
        base_margin: _Floats | float | None,
        threads: int,
    ) -> _Floats: ...
    def importance(self, kind: str) -> list[float]: ...
    def with_attributes(self, attributes: dict[str, str]) -> Forest: ...
    @property
    def attributes(self) -> dict[str, str]: ...
    @property
    def feature_names(self) -> list[str] | None: ...
    @property
    def features(self) -> int: ...
    @property
    def objective(self) -> str: ...
    @property
    def intercepts(self) -> list[float]: ...
    @property
    def rounds(self) -> int: ...
    @property
    def best_round(self) -> tuple[int, float] | None: ...

def train(
    params: Params,
    datasets: Sequence[_Dataset],
    evals: Sequence[tuple[str, int]],
    early_stopping: object,
    hooks: object,
) -> tuple[Forest, list[tuple[str, str, list[float]]]]: ...
