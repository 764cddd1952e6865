"""Cuts the user's ONNX model down to the part that a ticket is about, and fixes its shapes. Nothing is redacted yet.

A *static* tensor follows from constants and shapes alone, so it does not depend on the values of the model's inputs.
"""

import copy
import graphlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import onnx
import onnx.inliner

from tidlperf import layer_types
from tidlperf.errors import input_error
from tidlperf.model.onnx_file import dimensions_of, node_name, with_fresh_shapes
from tidlperf.model.onnx_nodes import compiled_inputs, fill_dynamic_dimensions
from tidlperf.model.types import Model
from tidlperf.profile.network import Profile
from tidlperf.profile.types import Layer

SHAPE_OPERATORS = ("Shape", "Size")


def nodes_including_nested(nodes: Sequence[Any]) -> Iterator[Any]:
    """The nodes, with those of their branches and loops."""
    for node in nodes:
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from nodes_including_nested(graph.node)
        yield node


def tensors_read_by(node: Any) -> list[str]:
    """The tensors that a node reads. Its branches may also read any tensor of the graph around it."""
    return [name for inner in nodes_including_nested([node]) for name in inner.input if name]


def constants_of(graph: Any) -> dict[str, Any]:
    """The graph's initializers by name, both dense and sparse."""
    dense = {tensor.name: tensor for tensor in graph.initializer}
    sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
    return dense | sparse


def static_tensors(graph: Any, outer_static: Collection[str] = ()) -> set[str]:
    """The tensors that follow from constants and shapes alone. The graph's nodes must be in topological order.

    For the body of an If or a Loop, `outer_static` names the static tensors of the enclosing graph.
    """
    static = {*outer_static, *constants_of(graph)}
    for node in graph.node:
        if node.op_type in SHAPE_OPERATORS or static.issuperset(tensors_read_by(node)):
            static.update(node.output)
    return static


def nodes_around(layers: Sequence[Layer], profile: Profile) -> set[str]:
    """The names of the ONNX nodes behind these layers, and behind the layers that feed them or that they feed."""
    names: set[str] = set()
    for layer in layers:
        by_id = profile.subgraph_of(layer.key).layers_by_id
        consumers = [other_id for other_id, other in by_id.items() if layer.id in (other.inputs or ())]
        neighbours = layer.inputs or (layer.id - 1, layer.id + 1)  # if its inputs are unknown, take the adjacent ids
        for layer_id in (layer.id, *neighbours, *consumers):
            if layer_id in by_id:
                names.update(by_id[layer_id].onnx_nodes or ())
    # A layer that TIDL added has no ONNX node, and its neighbours stand for it. Any other layer must have one.
    lacks_its_node = any(not layer.onnx_nodes and layer.type not in layer_types.ADDED_BY_TIDL for layer in layers)
    if not names or lacks_its_node:
        lacking = [layer.label for layer in layers if not layer.onnx_nodes]
        raise input_error(
            "model-mismatch",
            "The ONNX file has no node for layer {ids:list}.",
            "Give another {--layer}, or leave it out to send the whole model.",
            ids=lacking,
        )
    return names


def cut_model(model: Any, compiled: Model, wanted: Collection[str] | None) -> None:
    """Cuts the ONNX model, in place, down to the nodes with the `wanted` names and the constants that they need.

    If `wanted` is None, every node that an output depends on is kept. Local functions are inlined.
    `compiled` describes the user's artifacts, which give the sizes of dynamic inputs.
    """
    graph = model.graph
    _fix_input_shapes(graph, compiled)
    _sort_nodes(graph)
    types = with_fresh_shapes(model)
    producers = {name: index for index, node in enumerate(graph.node) for name in node.output}
    static = static_tensors(graph)
    constants = constants_of(graph)
    inputs = [value.name for value in graph.input if value.name not in constants]
    outputs = [value.name for value in graph.output]

    # Choose the nodes to keep, by their indices.
    if wanted is None:
        last_nodes = [producers[name] for name in outputs if name in producers]
        kept = _with_ancestors(graph, last_nodes, producers, stop_at=set())
    else:
        wanted_nodes = [index for index, node in enumerate(graph.node) if node_name(node) in wanted]
        # The cut can pass only through an activation whose type and shape are known, since that becomes an input.
        possible_inputs = {
            name for name, tensor_type in types.items() if name not in static and _is_fully_known(tensor_type)
        }
        kept = _with_ancestors(graph, wanted_nodes, producers, stop_at=possible_inputs)
    dropped = [index for index in range(len(graph.node)) if index not in kept]

    # The tensors that cross the cut become the new inputs and outputs. "Inside" means among the kept nodes.
    read_inside = dict.fromkeys(name for index in sorted(kept) for name in tensors_read_by(graph.node[index]))
    if wanted is not None:
        read_outside = {name for index in dropped for name in tensors_read_by(graph.node[index])} | set(outputs)
        computed_inside = [name for name, index in producers.items() if index in kept and name not in static]
        inputs = [name for name in inputs if name in read_inside]
        outputs = [name for name in computed_inside if name in read_outside]
    inputs += [name for name in read_inside if name in producers and producers[name] not in kept]
    _require_fixed_shapes(inputs, types)

    # Rewrite the graph.
    for index in reversed(dropped):
        del graph.node[index]
    for values, names in ((graph.input, inputs), (graph.output, outputs)):
        new_values = [onnx.helper.make_value_info(name, types.get(name, onnx.TypeProto())) for name in names]
        del values[:]
        values.extend(new_values)
    if model.functions:
        model.CopyFrom(onnx.inliner.inline_local_functions(model))


def _with_ancestors(graph: Any, node_indices: Sequence[int], producers: dict[str, int], stop_at: set[str]) -> set[int]:
    """The indices of these nodes and of all nodes that feed them, back to the tensors in `stop_at`.

    `producers` gives the index of the node that writes each tensor.
    """
    kept: set[int] = set()
    pending = list(node_indices)
    while pending:
        index = pending.pop()
        if index in kept:
            continue
        kept.add(index)
        pending += [
            producers[name] for name in tensors_read_by(graph.node[index]) if name in producers and name not in stop_at
        ]
    return kept


def _is_fully_known(kind: Any) -> bool:
    """Whether an ONNX tensor type has an element type, and a shape whose every size is fixed."""
    dimensions = dimensions_of(kind)
    return bool(kind.tensor_type.elem_type and dimensions and all(dimensions))


def _require_fixed_shapes(inputs: Sequence[str], types: dict[str, Any]) -> None:
    for name in inputs:
        if None in dimensions_of(types[name]):
            raise input_error(
                "model-mismatch",
                "The input {name} has a dynamic shape, and the artifacts do not give its size.",
                "Set a fixed shape in the ONNX file, or give a {--layer} deeper in the model.",
                name=name,
            )


def _sort_nodes(graph: Any) -> None:
    """Puts the graph's nodes in topological order, which ONNX's checker demands.

    ONNX Runtime accepts nodes in any order, and its float16 converter writes files that are out of order.
    """
    nodes = list(graph.node)
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    predecessors = {
        index: {producers[name] for name in tensors_read_by(node) if name in producers}
        for index, node in enumerate(nodes)
    }
    is_out_of_order = any(other > index for index, others in predecessors.items() for other in others)
    if is_out_of_order:
        ordered = [copy.deepcopy(nodes[index]) for index in graphlib.TopologicalSorter(predecessors).static_order()]
        del graph.node[:]
        graph.node.extend(ordered)


def _fix_input_shapes(graph: Any, compiled: Model) -> None:
    """Fills in the dynamic sizes of the graph's inputs, as far as the compiled model gives them."""
    compiled_shapes = compiled_inputs(compiled)
    for value in graph.input:
        in_file = dimensions_of(value.type)  # None for each dynamic dimension
        if None not in in_file:
            continue
        compiled_shape = compiled_shapes.get(value.name, ())
        rank = len(in_file)
        # TIDL pads a shape with leading dimensions, so the batch is found by counting from the end.
        compiled_batch = compiled_shape[-rank] if len(compiled_shape) >= rank else 1
        batch = in_file[0] or compiled.stated_batch or compiled_batch
        # The dimensions after the batch, with the dynamic ones filled in. None if the two shapes contradict each other.
        filled = fill_dynamic_dimensions(compiled_shape, in_file) if compiled_shape else None
        after_batch = filled or in_file[1:]
        for dimension, size in zip(value.type.tensor_type.shape.dim, (batch, *after_batch), strict=True):
            if size:
                dimension.dim_value = size
