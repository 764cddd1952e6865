"""The part of the user's ONNX model that a ticket is about, with fixed shapes. It is still private."""

import copy
import graphlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import onnx
import onnx.inliner

from tidlperf import layer_types
from tidlperf.errors import refusal
from tidlperf.model.onnx_file import dimensions_of, node_name, with_fresh_shapes
from tidlperf.model.onnx_nodes import as_compiled, compiled_inputs
from tidlperf.model.types import Model
from tidlperf.profile.network import Profile
from tidlperf.profile.types import Layer

OF_SHAPES = ("Shape", "Size")


def nodes_within(nodes: Sequence[Any]) -> Iterator[Any]:
    """The nodes, with those of their branches and loops."""
    for node in nodes:
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from nodes_within(graph.node)
        yield node


def read_by(node: Any) -> list[str]:
    """The tensors that a node reads. Its branches may also read any tensor of the graph around it."""
    return [name for each in nodes_within([node]) for name in each.input if name]


def constants_of(graph: Any) -> dict[str, Any]:
    return {tensor.name: tensor for tensor in graph.initializer} | {
        each.values.name: each for each in graph.sparse_initializer
    }


def static_tensors(graph: Any, around: Collection[str] = ()) -> set[str]:
    """The tensors that follow from constants and shapes alone."""
    static = {*around, *constants_of(graph)}
    for node in graph.node:
        if node.op_type in OF_SHAPES or static.issuperset(read_by(node)):
            static.update(node.output)
    return static


def nodes_around(layers: Sequence[Layer], profile: Profile) -> set[str]:
    """The names of these layers' nodes, and of their neighbours'."""
    names: set[str] = set()
    for layer in layers:
        known = profile.subgraph_of(layer.key).by_id
        beside = [
            layer.id,
            *(layer.inputs or ()),
            *(id for id, other in known.items() if layer.id in (other.inputs or ())),
        ]
        if not layer.inputs:  # with no edges, the rows' order must do
            beside += [layer.id - 1, layer.id + 1]
        names.update(name for id in beside if id in known for name in known[id].onnx_nodes or ())
    if not names or any(not layer.onnx_nodes and layer.type not in layer_types.ADDED_BY_TIDL for layer in layers):
        lacking = [layer.label for layer in layers if not layer.onnx_nodes]
        raise refusal(
            "model-mismatch",
            "The ONNX file has no node for layer {ids:list}.",
            "Give another {--layer}, or leave it out to send the whole model.",
            ids=lacking,
        )
    return names


def cut(model: Any, compiled: Model, wanted: Collection[str] | None) -> None:
    """Leaves the wanted nodes, or else all that an output needs; with their constants, and without functions."""
    graph = model.graph
    _fix_inputs(graph, compiled)
    _put_in_order(graph)
    outputs = [value.name for value in graph.output]
    kinds = with_fresh_shapes(model)
    producers = {name: place for place, node in enumerate(graph.node) for name in node.output}
    static = static_tensors(graph)
    constants = constants_of(graph)
    if wanted is None:
        pending = [producers[name] for name in outputs if name in producers]
    else:
        pending = [place for place, node in enumerate(graph.node) if node_name(node) in wanted]

    def can_enter(name: str) -> bool:
        kind = kinds.get(name)
        is_known = kind is not None and kind.tensor_type.elem_type and all(dimensions_of(kind) or [None])
        return wanted is not None and name not in static and bool(is_known)

    kept: set[int] = set()
    while pending:
        if (place := pending.pop()) not in kept:
            kept.add(place)
            pending += [
                producers[name] for name in read_by(graph.node[place]) if name in producers and not can_enter(name)
            ]
    inside = dict.fromkeys(name for place in sorted(kept) for name in read_by(graph.node[place]))
    outside = {
        *outputs,
        *(name for place, node in enumerate(graph.node) if place not in kept for name in read_by(node)),
    }
    given = [
        value.name for value in graph.input if value.name not in constants and (wanted is None or value.name in inside)
    ]
    given += [name for name in inside if name in producers and producers[name] not in kept]
    if wanted is not None:
        outputs = [
            name for name, place in producers.items() if place in kept and name in outside and name not in static
        ]
    if open_input := next((name for name in given if not all(dimensions_of(kinds[name]))), None):
        raise refusal(
            "model-mismatch",
            "The input {name} has a dynamic shape, and the artifacts do not give its size.",
            "Set a fixed shape in the ONNX file, or give a {--layer} deeper in the model.",
            name=open_input,
        )
    for place in reversed(range(len(graph.node))):
        if place not in kept:
            del graph.node[place]
    for values, names in ((graph.input, given), (graph.output, outputs)):
        made = [onnx.helper.make_value_info(name, kinds.get(name, onnx.TypeProto())) for name in names]
        del values[:]
        values.extend(made)
    if model.functions:
        model.CopyFrom(onnx.inliner.inline_local_functions(model))


def _put_in_order(graph: Any) -> None:
    """ONNX Runtime takes nodes in any order, and its converter to float16 leaves them so. The checker does not."""
    nodes = list(graph.node)
    producers = {name: place for place, node in enumerate(nodes) for name in node.output if name}
    needs = {
        place: {producers[name] for name in read_by(node) if name in producers} for place, node in enumerate(nodes)
    }
    if any(other > place for place, others in needs.items() for other in others):
        ordered = [copy.deepcopy(nodes[place]) for place in graphlib.TopologicalSorter(needs).static_order()]
        del graph.node[:]
        graph.node.extend(ordered)


def _fix_inputs(graph: Any, compiled: Model) -> None:
    shapes = compiled_inputs(compiled)
    for value in graph.input:
        theirs = dimensions_of(value.type)
        ours = shapes.get(value.name, ())
        if None in theirs:
            batch = compiled.stated_batch or (ours[-len(theirs)] if len(ours) >= len(theirs) else 1)
            filled = as_compiled(ours, theirs) if ours else None
            rest = filled or theirs[1:]
            for size, known in zip(value.type.tensor_type.shape.dim, (theirs[0] or batch, *rest), strict=True):
                if known:
                    size.dim_value = known
