"""A model as an ONNX graph: inputs become signals, trees add them up, and a link follows."""

try:
    import onnx
except ImportError as error:
    raise ImportError(
        "to_onnx needs the onnx package: run `pip install onnx`, or install glasswood[onnx]"
    ) from error

from typing import Any

from .._export import Export
from .graph import Graph
from .inputs import Inputs
from .scores import add_outputs, margins

__all__ = ["to_onnx"]


def to_onnx(
    export: Export, dtype: Any, matrix: bool | None, missing_text: str | None
) -> onnx.ModelProto:
    graph = Graph([*export.columns, *(own for own in export.offsets if isinstance(own, str))])
    inputs = Inputs(graph, export, dtype, matrix, missing_text)
    add_outputs(graph, export, margins(graph, export, inputs))
    return graph.finish({"missing_text": inputs.missing_text})
