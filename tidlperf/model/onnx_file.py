"""Reads an ONNX model's nodes and the shapes of their outputs."""

import contextlib
from typing import Any

from msgspec import Struct

from tidlperf.errors import unreadable, usage
from tidlperf.model.types import OnnxGraph

Dimensions = tuple[int | None, ...]  # None for one that the file leaves open


class Producer(Struct, frozen=True, order=True):
    place: int
    name: str
    op: str
    inputs: tuple[str, ...]


class OnnxFile(Struct, frozen=True):
    graph: OnnxGraph
    producers: dict[str, Producer]  # by the tensor that each makes
    shapes: dict[str, Dimensions]
    batch: int | None  # the first input's first dimension


def read_onnx(name: str, content: bytes) -> OnnxFile:
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError:
        raise usage("{--onnx} needs the onnx package.", "Install it with: pip install onnx") from None
    try:
        model = onnx.load_model_from_string(content)  # this never opens external weights
    except DecodeError:
        raise unreadable(name, "is not an ONNX model") from None
    # With a custom operator or a broken graph, the shapes that the file states must do.
    with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        model = onnx.shape_inference.infer_shapes(model)
    producers = {
        output: Producer(place, str(node.name or output), str(node.op_type), tuple(node.input))
        for place, node in enumerate(model.graph.node)
        for output in node.output
        if node.op_type != "Constant"
    }
    nameless = (node for node in model.graph.node if not node.name)
    unnamed = {str(output): number for number, node in enumerate(nameless) for output in node.output}
    shapes = {value.name: _dimensions(value) for value in (*model.graph.value_info, *model.graph.output)}
    batch = next((size for value in model.graph.input[:1] for size in _dimensions(value)), None)
    return OnnxFile(OnnxGraph(str(model.graph.name), unnamed), producers, shapes, batch)


def _dimensions(value: Any) -> Dimensions:
    return tuple(size.dim_value if size.dim_value > 0 else None for size in value.type.tensor_type.shape.dim)
