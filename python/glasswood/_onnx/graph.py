"""An ONNX graph in the making."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .. import _core
from ..errors import ExportError

ML = "ai.onnx.ml"
_OPSETS = {"": 18, ML: 4}
_IR_VERSION = 9
# Protocol Buffers' limit.
_MAX_BYTES = 2**31


def tensor(values: Any) -> onnx.TensorProto:
    return numpy_helper.from_array(np.asarray(values))


class Graph:
    """Values are passed around by name. None that it makes up is among `taken`."""

    def __init__(self, taken: Sequence[str]) -> None:
        self._graph = onnx.GraphProto(name="glasswood")
        self._taken = set(taken)
        self._inputs: dict[str, Any] = {}
        self._numbers = itertools.count()

    def free(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        return name

    def input(self, name: str, dtype: Any, width: int = 1) -> str:
        if not name:
            raise ExportError("cannot export the model: ONNX has no empty name; pass columns=")
        if name not in self._inputs:
            self._graph.input.append(_described(name, dtype, ["rows", width]))
        if self._inputs.setdefault(name, dtype) != dtype:
            raise ExportError(f"cannot export the model: the input {name!r} would have two types")
        return name

    def output(self, name: str, value: str, dtype: Any, *shape: int) -> None:
        name = self.free(name)
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(_described(name, dtype, ["rows", *shape]))

    def __call__(self, operator: str, *given: Any, outputs: int = 1, **attributes: Any) -> str:
        """Adds a node and returns its first output. What is given but is no name is a constant."""
        inputs = [value if isinstance(value, str) else self._constant(value) for value in given]
        names = [self._name() for _ in range(outputs)]
        self._graph.node.append(helper.make_node(operator, inputs, names, **attributes))
        return names[0]

    def extend_last(self, name: str, values: list[int] | list[bytes]) -> None:
        """Gives the last node a long list. `make_node` would check each item's type."""
        attribute = self._graph.node[-1].attribute.add(name=name)
        is_text = isinstance(values[0], bytes)
        attribute.type = attribute.STRINGS if is_text else attribute.INTS
        (attribute.strings if is_text else attribute.ints).extend(values)

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def finish(self, notes: dict[str, str]) -> onnx.ModelProto:
        if self._graph.ByteSize() >= _MAX_BYTES:
            raise ExportError("cannot export the model: it is over 2 GB, the most that ONNX holds")
        model = helper.make_model(
            self._graph,
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="glasswood",
            producer_version=_core.__version__,
        )
        helper.set_model_props(model, notes)
        return model

    def _name(self) -> str:
        return self.free(f"v{next(self._numbers)}")

    def _constant(self, values: Any) -> str:
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(values), self._name()))
        return str(self._graph.initializer[-1].name)


def _described(name: str, dtype: Any, shape: list[str | int]) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape)
