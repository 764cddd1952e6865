"""The shapes of an ONNX model's tensors, even where the model computes them from other shapes."""

import contextlib
import math
from typing import Any

from tidlperf.model.onnx_file import dimensions_of, with_fresh_shapes
from tidlperf.model.types import Shape

_MOST_ELEMENTS = 2**48
_MOST_VALUES = 64  # a tensor of up to this many elements may hold a shape, so its values are computed
# What exporters compute shapes with.
_SHAPE_ARITHMETIC = frozenset(
    (
        *("Add", "Sub", "Mul", "Div", "Mod", "Neg", "Floor", "Ceil", "Round", "Min", "Max", "Pow", "Sqrt"),
        *("Constant", "ConstantOfShape", "Identity", "Cast", "Concat", "Gather", "Slice", "Split", "ReduceProd"),
        *("Reshape", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Equal", "Where", "Not"),
    )
)


def tensor_shapes(model: Any) -> dict[str, Shape]:
    """The shape of each tensor whose sizes are all known. Where ONNX's own inference stops, it goes node by node."""
    types = with_fresh_shapes(model)
    outputs = [tensor for node in model.graph.node for tensor in node.output if tensor]
    if not all(tensor in types and _shape_of(types[tensor]) is not None for tensor in outputs):
        _infer_node_by_node(model, types)
    shapes = {tensor: _shape_of(kind) for tensor, kind in types.items()}
    return {tensor: shape for tensor, shape in shapes.items() if shape}


def _shape_of(kind: Any) -> Shape | None:
    """The shape of an ONNX tensor type. None if any size is dynamic, or if the tensor is absurdly large."""
    dimensions = dimensions_of(kind)
    sizes = tuple(filter(None, dimensions))
    is_known = kind.tensor_type.HasField("shape") and sizes == dimensions
    return sizes if is_known and math.prod(sizes) < _MOST_ELEMENTS else None


def _is_small(shape: Shape | None) -> bool:
    """Whether a tensor of this shape is small enough to hold a shape itself."""
    return shape is not None and math.prod(shape) <= _MOST_VALUES


def _infer_node_by_node(model: Any, types: dict[str, Any]) -> None:
    """Adds to `types`, which is by tensor name, the shapes that depend on sizes that the model computes.

    ONNX's inference stops at a computed size, such as a Reshape's target. So this computes the values of small tensors
    along the way, and passes them to the inference of each later node.
    """
    import onnx

    opset_versions = {opset.domain or "": opset.version for opset in model.opset_import}
    values = {}
    for tensor in model.graph.initializer:
        types[tensor.name] = onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        if _is_small(tuple(tensor.dims)) and not tensor.external_data:
            values[tensor.name] = tensor
    for node in model.graph.node:
        # ONNX raises errors of many kinds for a node that it cannot take. Its shapes then stay unknown.
        with contextlib.suppress(Exception):
            if any(tensor not in types or _shape_of(types[tensor]) is None for tensor in node.output):
                schema = onnx.defs.get_schema(node.op_type, opset_versions[node.domain], node.domain)
                inferred = onnx.shape_inference.infer_node_outputs(schema, node, types, values, model.opset_import)
                types.update({tensor: kind for tensor, kind in inferred.items() if _shape_of(kind) is not None})
            if all(_is_small(_shape_of(types[tensor])) for tensor in node.output) or node.op_type == "Constant":
                values.update(_values_of(node, types, values, opset_versions))


def _values_of(node: Any, types: dict[str, Any], values: dict[str, Any], versions: dict[str, int]) -> dict[str, Any]:
    """The values of the node's small outputs, by tensor. Empty unless they follow from shapes and known `values`."""
    import numpy as np
    from onnx import helper, numpy_helper
    from onnx.reference import ReferenceEvaluator

    inputs = [tensor for tensor in node.input if tensor]
    if any(attribute.t.external_data for attribute in node.attribute):
        return {}  # its constant is in another file, which is never opened
    if node.op_type == "Shape":
        shape = _shape_of(types[inputs[0]])
        if shape is None:
            return {}
        # A Shape node may take only a slice of the dimensions.
        bounds = {attribute.name: attribute.i for attribute in node.attribute}
        arrays = [np.array(shape[bounds.get("start") : bounds.get("end")], np.int64)]
    elif node.op_type in _SHAPE_ARITHMETIC and all(tensor in values for tensor in inputs):
        # Run the node alone in ONNX's reference evaluator.
        feed = {tensor: numpy_helper.to_array(values[tensor]) for tensor in inputs}
        graph_inputs = [helper.make_empty_tensor_value_info(name) for name in feed]
        graph_outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        graph = helper.make_graph([node], "one node", graph_inputs, graph_outputs)
        arrays = list(ReferenceEvaluator(graph, opsets=versions).run(None, feed))
    else:
        return {}
    pairs = zip(node.output, map(np.asarray, arrays), strict=True)
    return {name: numpy_helper.from_array(array, name) for name, array in pairs if array.size <= _MOST_VALUES}
