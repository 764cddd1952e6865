"""The operators of an ONNX model that run in each inference, with their shapes and their work."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tidlperf import layer_types, limits
from tidlperf.errors import input_error, too_large, unreadable, usage_error
from tidlperf.model.onnx_file import (
    Dimensions,
    base_operator,
    dimensions_of,
    graph_for_viewers,
    node_name,
    parse_onnx,
    size_text,
)
from tidlperf.model.onnx_shapes import tensor_shapes
from tidlperf.model.types import ModelLayer, OnnxGraph, Shape

InputShapes = Sequence[tuple[str, Shape]]  # each with its input's name, which may be empty if there is only one
_PASS_THROUGH_OPS = ("Identity", "Dropout", "QuantizeLinear", "DequantizeLinear")
_SHAPE_READING_OPS = ("Shape", "Size")
_RECURRENT = ("LSTM", "GRU", "RNN")
_NOT_COUNTED = ("If", "Loop", "Scan", "Attention", "DeformConv")  # they may hold any number of MACs
_TYPES = {
    "Conv": layer_types.CONVOLUTION,
    "ConvTranspose": layer_types.DECONVOLUTION,
    "Gemm": layer_types.INNER_PRODUCT,
    "MatMul": layer_types.INNER_PRODUCT,
    "Einsum": layer_types.INNER_PRODUCT,
    **dict.fromkeys(("MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"), layer_types.POOLING),
    **dict.fromkeys(("Resize", "Upsample"), layer_types.RESIZE),
}


class Operator(Struct, frozen=True):
    """A node that runs in each inference. Its `layer` has no id and no edges yet."""

    op: str
    inputs: tuple[str, ...]  # the tensors that change from call to call
    outputs: tuple[str, ...]
    layer: ModelLayer


class OnnxOperators(Struct, frozen=True, kw_only=True):
    name: str  # of the file
    graph: OnnxGraph
    operators: tuple[Operator, ...]  # each after those that feed it
    inputs: dict[str, Dimensions]
    outputs: tuple[str, ...]
    shapes: dict[str, Shape]
    sources: dict[str, str]  # for the output of a node such as Identity, the tensor that it passes on

    def source_of(self, tensor: str) -> str:
        """The tensor itself; or the earlier one, if a node such as Identity only passed that on."""
        return self.sources.get(tensor, tensor)

    def require_sizes(self) -> None:
        """Refuses a model that has an input with a dynamic size."""
        for name, dimensions in self.inputs.items():
            if None in dimensions:
                raise input_error(
                    "open-size",
                    "{file}: its input {name} has a dynamic size ({size}), and the work depends on it.",
                    "Give the size with {--input-shape:example}, and a number for each '?'.",
                    file=self.name,
                    name=name,
                    size=size_text(dimensions),
                    example=f"{name}={size_text(dimensions)}",
                )


def read_operators(name: str, content: bytes, input_shapes: InputShapes = ()) -> OnnxOperators:
    """The operators of an ONNX file that run in each inference.

    Nodes that depend only on weights and shapes are left out, since a runtime computes them once, as it loads the
    model. So are nodes that only pass a tensor on.
    """
    model = parse_onnx(name, content)
    if model.functions:
        from onnx import inliner

        model = inliner.inline_local_functions(model)
    graph = model.graph
    if len(graph.node) > limits.ROWS:
        raise too_large(name, "nodes", limits.ROWS)
    weights = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    if not (inputs and graph.node):
        raise unreadable(name, "is not an ONNX model, or has no input")
    _set_sizes(inputs, input_shapes)
    shapes = tensor_shapes(model) | weights
    input_dependent = {value.name for value in inputs}  # the tensors that change from call to call
    sources: dict[str, str] = {}
    operators = []
    for node in graph.node:
        dependent_inputs = [sources.get(tensor, tensor) for tensor in node.input if tensor in input_dependent]
        # The body of an If or a Loop may read any tensor, without listing it among the node's inputs.
        has_body = any(attribute.HasField("g") for attribute in node.attribute)
        if node.op_type in _SHAPE_READING_OPS or not (dependent_inputs or has_body) or not node.output:
            continue
        input_dependent.update(node.output)
        if node.op_type in _PASS_THROUGH_OPS:
            sources[node.output[0]] = dependent_inputs[0]
        else:
            operators.append(Operator(node.op_type, tuple(dependent_inputs), tuple(node.output), _layer(node, shapes)))
    sizes = {value.name: dimensions_of(value.type) for value in inputs}
    return OnnxOperators(
        name=name,
        graph=graph_for_viewers(graph),
        operators=tuple(operators),
        inputs=sizes,
        outputs=tuple(value.name for value in graph.output),
        shapes=shapes,
        sources=sources,
    )


def _set_sizes(inputs: Sequence[Any], input_shapes: InputShapes) -> None:
    """Writes the sizes from --input-shape into the graph's inputs. It may only fill in dynamic ones."""
    by_name = {value.name: value for value in inputs}
    if len(inputs) == 1:
        by_name[""] = inputs[0]  # the user need not name the only input
    for name, shape in input_shapes:
        if name not in by_name:
            names = [value.name for value in inputs]
            raise usage_error("{--input-shape} must name one of the model's inputs: {names:list}.", names=names)
        value = by_name[name]
        stated = dimensions_of(value.type)
        changes_a_fixed_size = any(fixed not in (None, size) for fixed, size in zip(stated, shape, strict=False))
        if len(stated) != len(shape) or changes_a_fixed_size:
            raise usage_error(
                "{--input-shape} can only fill in dynamic sizes, and {name} is {size}.",
                name=value.name,
                size=size_text(stated),
            )
        for dimension, size in zip(value.type.tensor_type.shape.dim, shape, strict=True):
            dimension.dim_value = size


def _layer(node: Any, shapes: Mapping[str, Shape]) -> ModelLayer:
    """The node as a layer. Its `macs` are 0 if the operator does none, and None if they cannot be counted."""
    op = base_operator(node.op_type)
    name = node_name(node)
    attributes = {attribute.name: attribute for attribute in node.attribute}
    first_operand = _input_shape(node, 0, shapes)
    # A quantized operator has a scale and a zero point between its operands.
    is_quantized = node.op_type.startswith("Q")
    second_operand = _input_shape(node, 3 if is_quantized else 1, shapes)
    output = shapes.get(node.output[0])
    layer = ModelLayer(
        id=0,
        name=node.output[0] or name,
        type=_TYPES.get(op, op),
        input_shape=first_operand,
        output_shape=output,
        macs=None,
        onnx_nodes=(name,),
        onnx_node=name,
    )
    if op in ("Conv", "ConvTranspose"):
        return _as_convolution(layer, second_operand, attributes)
    if op in ("Gemm", "MatMul"):
        if not (first_operand and output):
            return layer
        is_transposed = "transA" in attributes and attributes["transA"].i
        # Each output element takes one MAC for each element along the dimension that the two operands share.
        inner_size = first_operand[0] if is_transposed else first_operand[-1]
        return replace(layer, in_channels=inner_size, out_channels=output[-1], macs=math.prod(output) * inner_size)
    if op == "Einsum" and "equation" in attributes:
        operands = [shapes.get(tensor) for tensor in node.input]
        return replace(layer, macs=_einsum_macs(attributes["equation"].s, operands))
    recurrence_weights = _input_shape(node, 2, shapes)
    if op in _RECURRENT and first_operand and second_operand and recurrence_weights:
        # Each time step of each item uses every input weight and every recurrence weight once.
        return replace(
            layer, macs=math.prod(first_operand[:-1]) * (math.prod(second_operand) + math.prod(recurrence_weights))
        )
    is_custom = node.domain not in ("", "ai.onnx") and op == node.op_type  # a quantized or fused variant is not custom
    if op in (*_RECURRENT, *_NOT_COUNTED) or is_custom:
        return replace(layer, type=None)  # with no type and no MACs, the model's total is unknown too
    return replace(layer, macs=0)


def _input_shape(node: Any, slot: int, shapes: Mapping[str, Shape]) -> Shape | None:
    tensor = node.input[slot] if slot < len(node.input) else ""
    return shapes.get(tensor)


def _as_convolution(layer: ModelLayer, weights: Shape | None, attributes: Mapping[str, Any]) -> ModelLayer:
    """The layer with a convolution's parameters and MACs; or unchanged, if a shape is unknown."""
    source, output = layer.input_shape, layer.output_shape
    if not (weights and source and output):
        return layer
    same_rank = len(weights) == len(source) == len(output)
    if not same_rank or len(output) <= 2:  # a convolution has a batch, channels and at least one spatial axis
        return layer
    # One filter is applied for each output element. A transposed convolution applies one for each input element.
    filtered = source if layer.type == layer_types.DECONVOLUTION else output
    return replace(
        layer,
        kernel=_pair(weights[2:]),
        stride=_pair(attributes["strides"].ints) if "strides" in attributes else (1, 1),
        dilation=_pair(attributes["dilations"].ints) if "dilations" in attributes else (1, 1),
        groups=attributes["group"].i if "group" in attributes else 1,
        in_channels=source[1],
        out_channels=output[1],
        macs=math.prod(filtered) * math.prod(weights[1:]),
    )


def _pair(sizes: Sequence[int]) -> tuple[int, int] | None:
    """The height and the width. A convolution along one axis has a height of 1."""
    if len(sizes) == 1:
        return 1, sizes[0]
    return (sizes[0], sizes[1]) if len(sizes) == 2 else None


def _einsum_macs(equation: bytes, operands: Sequence[Shape | None]) -> int | None:
    """An Einsum's MACs: with two operands, one for each combination of the indices. None if they are unknown."""
    if len(operands) == 1:
        return 0  # it only sums or transposes
    terms = equation.replace(b" ", b"").partition(b"->")[0].split(b",")
    if len(operands) != 2 or len(terms) != 2:
        return None
    sizes: dict[int, int] = {}
    for term, shape in zip(terms, operands, strict=True):
        if not shape or len(term) != len(shape) or b"." in term:  # `...` stands for any number of axes
            return None
        for index, size in zip(term, shape, strict=True):
            sizes[index] = max(size, sizes.get(index, 1))  # a size of 1 is broadcast
    return math.prod(sizes.values())
