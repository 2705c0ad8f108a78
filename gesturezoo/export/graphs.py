"""Joining graphs by the names of their inputs and outputs, and making a file of the result."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper
from torch import Tensor

from gesturezoo.runs import options

OPSET, IR_VERSION = 18, 9
_PREFIXES = count()


def pruned(graph: GraphProto) -> GraphProto:
    """The graph without the nodes that no output needs, and with inner names that no other graph has."""
    needed, nodes = {value.name for value in graph.output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            nodes.append(node)
            needed.update(node.input)
    inputs, constants = ([x for x in values if x.name in needed] for values in (graph.input, graph.initializer))
    kept = helper.make_graph(nodes[::-1], "part", inputs, graph.output, constants)
    return apart(kept)


def apart(graph: GraphProto) -> GraphProto:
    """The graph, with inner names that no other has. ONNX's own prefixing loses what a loop reads from outside."""
    _rename(graph, f"{next(_PREFIXES)}/")
    return graph


def joined(parts: Sequence[GraphProto], inputs: Sequence[ValueInfoProto], outputs: Sequence[str]) -> GraphProto:
    """One graph of several parts, each of which may read the `inputs`, and the outputs of those before it."""
    made = {value.name: value for part in parts for value in part.output}
    nodes, constants = [x for part in parts for x in part.node], [x for part in parts for x in part.initializer]
    return helper.make_graph(nodes, "gesturezoo", inputs, [made[name] for name in outputs], constants)


def of_node(node: NodeProto, *outputs: ValueInfoProto, **constants: Tensor) -> GraphProto:
    stored = [numpy_helper.from_array(value.cpu().numpy(), name) for name, value in constants.items()]
    return helper.make_graph([node], "part", [], outputs, stored)


def floats(name: str, *shape: int | str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def session(model: bytes, simplified: Path | None = None) -> onnxruntime.InferenceSession:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    if simplified:  # at this level, by rewrites that suit every device
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        settings.optimized_model_filepath = str(simplified)
    return onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])


def _model(graph: GraphProto) -> ModelProto:
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="gesturezoo")


def _nested(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            yield from _nested(attribute.g) if attribute.HasField("g") else ()


def _rename(graph: GraphProto, prefix: str) -> None:
    """Number all inner values, and drop the exporter's notes, which have stack traces and so this machine's paths."""
    names = {name: name for name in ("", *(value.name for value in (*graph.input, *graph.output)))}

    def renamed(name: str) -> str:
        return names.setdefault(name, f"{prefix}{len(names)}")

    for each in _nested(graph):
        each.ClearField("value_info")
        for node in each.node:
            node.input[:], node.output[:], node.name = map(renamed, node.input), map(renamed, node.output), ""
        for constant in each.initializer:  # the simplifier keeps any one of equal constants, whose encodings differ
            constant.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(constant), constant.name))
        each.initializer.sort(key=lambda value: names.get(value.name, ""))
        for value in (*each.input, *each.output, *each.initializer):
            value.name = renamed(value.name)
        for item in (each, *each.node, *each.input, *each.output, *each.initializer):
            item.ClearField("doc_string")
            item.ClearField("metadata_props")


def finished(graph: GraphProto, metadata: Mapping[str, Any]) -> bytes:
    """The bytes of the file, simplified now so that an app starts sooner. Each value of the metadata is JSON."""
    with tempfile.TemporaryDirectory() as folder:
        session(_model(graph).SerializeToString(), path := Path(folder, "model.onnx"))
        model = _model(onnx.load(path).graph)
    _rename(model.graph, "v")
    helper.set_model_props(model, {key: json.dumps(options.plain(value)) for key, value in metadata.items()})
    return model.SerializeToString()
