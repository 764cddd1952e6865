"""Reads an ONNX model's nodes and the shapes of their outputs."""

import contextlib
import copy
import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from tidlperf.errors import unreadable, usage_error
from tidlperf.model.types import OnnxGraph

MOST_ONNX_BYTES = 2**31  # protobuf's own limit
# What a quantized or fused variant adds to a plain operator's name.
_VARIANT = re.compile("^(?:QLinear|Fused|Q(?=Gemm)|DynamicQuantize(?=MatMul))|Integer(?:ToFloat)?$")
Dimensions = tuple[int | None, ...]  # None for a dynamic size, which the file leaves open


class Filter(Struct, frozen=True, order=True):
    """A convolution's filter. The weights give it, even where no shape can be inferred."""

    kernel: tuple[int, int]
    groups: int
    channels: int


class Producer(Struct, frozen=True, order=True):
    """A node that makes a tensor. `place` is its index in the graph."""

    place: int
    name: str
    op: str
    inputs: tuple[str, ...]
    filter: Filter | None


class OnnxFile(Struct, frozen=True):
    graph: OnnxGraph
    producers: dict[str, Producer]  # by the tensor that each makes
    shapes: dict[str, Dimensions]
    inputs: tuple[str, ...]

    @property
    def batch(self) -> int | None:
        """The first dimension of the first input, or None where that is open or absent."""
        if not self.inputs:
            return None
        dimensions = self.shapes[self.inputs[0]]
        return dimensions[0] if dimensions else None


def parse_onnx(name: str, content: bytes) -> Any:
    """The model in `content`. External weights are never opened."""
    if content[4:8] == b"TFL3":
        raise usage_error(
            "{name} is a TFLite model, and only ONNX files are read.", "Pass its artifacts folder.", name=name
        )
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError:
        raise usage_error(
            "Reading {name} needs the onnx package.", "Install it with: pip install onnx", name=name
        ) from None
    try:
        return onnx.load_model_from_string(content)
    except DecodeError:
        raise unreadable(name, "is not an ONNX model") from None


def with_fresh_shapes(model: Any) -> dict[str, Any]:
    """The types of the model's tensors by name, with their shapes inferred anew. It modifies `model`.

    The shapes that the file states may be stale. So they are cleared first, and used only where inference finds none.
    """
    import onnx

    graph = model.graph
    stated = {value.name: copy.deepcopy(value.type) for value in (*graph.value_info, *graph.output)}
    del graph.value_info[:]
    for value in graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    # Inference gives up on the whole model over one operator whose domain is not declared.
    declared = {opset.domain for opset in model.opset_import}
    for domain in {node.domain for node in graph.node} - declared - {""}:
        model.opset_import.add(domain=domain, version=1)
    with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    fresh = {}
    for value in (*graph.input, *graph.value_info, *graph.output):
        if dimensions_of(value.type) or value.name not in stated:
            fresh[value.name] = value.type
    return stated | fresh


def read_onnx(name: str, content: bytes) -> OnnxFile:
    """The file's nodes by the tensors that they make, its shapes and its inputs. Constant nodes are left out."""
    model = parse_onnx(name, content)
    graph = model.graph
    shapes = {tensor: dimensions_of(kind) for tensor, kind in with_fresh_shapes(model).items()}
    weights = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    all_shapes = shapes | weights
    producers = {}
    for place, node in enumerate(graph.node):
        if node.op_type == "Constant":
            continue
        op = base_operator(node.op_type)
        for output in node.output:
            producers[output] = Producer(place, node_name(node), op, tuple(node.input), _filter_of(node, all_shapes))
    # An ONNX file may list its weights among its inputs.
    inputs = tuple(value.name for value in graph.input if value.name not in weights)
    return OnnxFile(graph_for_viewers(graph), producers, shapes, inputs)


def graph_for_viewers(graph: Any) -> OnnxGraph:
    """What Netron and Model Explorer need to find the nodes: the graph's name, and a number for each unnamed node."""
    nameless = (node for node in graph.node if not node.name)
    unnamed = {str(output): number for number, node in enumerate(nameless) for output in node.output}
    return OnnxGraph(str(graph.name), unnamed)


def base_operator(op: str) -> str:
    """The operator that a quantized or fused one is a variant of: Conv, for QLinearConv or FusedConv."""
    return _VARIANT.sub("", op)


def node_name(node: Any) -> str:
    """The node's name, or that of its first output if it has none."""
    return str(node.name or next(iter(node.output), ""))


def _filter_of(node: Any, shapes: Mapping[str, Dimensions]) -> Filter | None:
    """The filter of a 2-D Conv node. None for any other node, or if the shape of its weights is unknown."""
    if node.op_type != "Conv" or len(node.input) < 2:
        return None
    weights = shapes.get(node.input[1], ())
    if len(weights) != 4 or None in weights:
        return None
    # The weights are [output channels, input channels per group, height, width].
    channels, _, height, width = (size or 0 for size in weights)
    groups = next((attribute.i for attribute in node.attribute if attribute.name == "group"), 1)
    return Filter((height, width), groups, channels)


def dimensions_of(kind: Any) -> Dimensions:
    """The dimensions of an ONNX tensor type, with None for each that is open."""
    return tuple(size.dim_value if size.dim_value > 0 else None for size in kind.tensor_type.shape.dim)


def size_text(dimensions: Dimensions) -> str:
    """The dimensions as in `?x3x224x224`, with a question mark for each size that is open."""
    return "x".join(str(size or "?") for size in dimensions)
