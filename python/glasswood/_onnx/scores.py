"""From a graph's signals to its outputs."""

import numpy as np

from .._export import Export
from ..errors import ExportError
from .graph import ML, Graph, tensor
from .inputs import Inputs


def margins(graph: Graph, export: Export, inputs: Inputs) -> str:
    portable = export.portable
    total = _sum_of_trees(graph, export, inputs)
    if not (export.offsets and portable.offset_replaces_intercept):
        # onnxruntime drops an Add of what float32 rounds to zero.
        total = graph("Sum", total, portable.intercepts)
    for output, offset in enumerate(export.offsets):
        if isinstance(offset, str):
            offset = graph.cast(graph.input(offset, inputs.dtype), np.float64)
        total = graph("Sum", total, graph("Mul", offset, np.eye(len(export.offsets))[output]))
    return total


def _sum_of_trees(graph: Graph, export: Export, inputs: Inputs) -> str:
    (signals, places), nodes = inputs.signals(), export.portable.ensemble()
    is_leaf = np.array([mode == "LEAF" for mode in nodes["modes"]])
    sums = graph(
        "TreeEnsembleRegressor",
        signals,
        domain=ML,
        n_targets=export.model.outputs,
        nodes_values_as_tensor=tensor(np.where(is_leaf, 0, nodes["values"])),
        target_weights_as_tensor=tensor(nodes["values"][is_leaf]),
    )
    graph.extend_last("nodes_modes", [mode.encode() for mode in nodes["modes"]])
    for name, values in {
        "nodes_treeids": nodes["trees"],
        "nodes_nodeids": nodes["numbers"],
        "nodes_featureids": places[nodes["signals"]],
        "nodes_truenodeids": nodes["if_true"],
        "nodes_falsenodeids": nodes["if_false"],
        "nodes_missing_value_tracks_true": nodes["passes_nan"],
        "target_treeids": nodes["trees"][is_leaf],
        "target_nodeids": nodes["numbers"][is_leaf],
        "target_ids": nodes["outputs"][is_leaf],
    }.items():
        graph.extend_last(name, values.tolist())
    return graph("Mul", graph.cast(sums, np.float64), nodes["scale"])


def add_outputs(graph: Graph, export: Export, margins: str) -> None:
    values, outputs, classes = _linked(graph, export, margins), export.model.outputs, export.classes
    if classes is None or export.output == "margin":
        graph.output(export.output, values, np.float64, outputs)
        return
    if len(classes) == 1:
        raise ExportError("cannot export the model: it has seen only one class")
    if outputs == 1:
        values = graph("Concat", graph("Sub", 1.0, values), values, axis=1)
        likeliest = graph.cast(graph("Squeeze", graph("Greater", margins, 0.0), [1]), np.int64)
    else:
        likeliest = graph("ArgMax", margins, axis=1, keepdims=0)
    if classes.dtype.kind not in "biuf":
        classes = np.array([str(label) for label in classes], object)
    graph.output("label", graph("Gather", classes, likeliest), classes.dtype)
    graph.output("probabilities", values, np.float64, len(classes))


def _linked(graph: Graph, export: Export, x: str) -> str:
    match export.portable.transform:
        case "Identity", _:
            return x
        case "Sigmoid", factor:
            # onnxruntime's own operator loses small probabilities.
            return graph("Div", 1.0, graph("Add", graph("Exp", graph("Mul", x, -factor)), 1.0))
        case "Softmax", _:
            return graph("Softmax", x, axis=1)
        case "Exp", _:
            return graph("Exp", x)
        case "ExpMinusOne", _:
            return graph("Sub", graph("Exp", x), 1.0)
        case "Softplus", _:
            rest = graph("Log", graph("Add", graph("Exp", graph("Neg", graph("Abs", x))), 1.0))
            return graph("Add", graph("Max", x, 0.0), rest)
        case "SignedSquare", _:
            return graph("Mul", x, graph("Abs", x))
        case "Step", _:
            return graph.cast(graph("Greater", x, 0.0), np.float64)
        case "Sorted", _:
            return graph("TopK", x, [export.model.outputs], outputs=2, axis=1, largest=0)
    raise ExportError(f"cannot export the model: ONNX has no {export.portable.transform[0]}")
