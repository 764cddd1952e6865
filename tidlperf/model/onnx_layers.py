"""What an ONNX file says of a model whose artifacts list no layers, or that is not compiled yet.

A place is an operator's index in the file's list. A partition says which nodes are offloaded to which subgraph.
`file.source_of` traces a tensor back through nodes that only pass it on, such as Identity.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.errors import InputError, unreadable
from tidlperf.model.onnx_operators import OnnxOperators, Operator
from tidlperf.model.types import Model, ModelLayer, ModelSubgraph, Node, Partition


def uncompiled_model(file: OnnxOperators, name: str) -> Model:
    """A model whose layers are the ONNX file's nodes. It is refused if it has no MACs that can be counted."""
    file.require_sizes()
    if not any(operator.layer.macs and operator.layer.type in layer_types.ON_MMA for operator in file.operators):
        cause = "has no convolution or matrix product whose shapes ONNX can infer, so its work cannot be counted"
        raise unreadable(file.name, cause, "Simplify it with onnxsim, or compile it and pass the artifacts.")
    subgraph = _subgraph(name, file, file.operators, list(file.inputs), file.outputs)
    return Model(name=name, subgraphs=(subgraph,), layer_source="onnx", onnx=file.graph)


def with_onnx_partition(model: Model, file: OnnxOperators, *, with_layers: bool) -> Model:
    """The model with the names of its nodes on Arm, if the artifacts only count them.

    `with_layers` also makes the offloaded nodes the model's layers. allowedNode.txt cannot say which those are, because
    it numbers the nodes after ONNX Runtime's optimization. So a subgraph's nodes are taken to be those between its
    input and output tensors.
    """
    partition = model.partition
    subgraph_boundaries = list(zip(partition.names, partition.input_tensors, partition.output_tensors, strict=True))
    places = [_places_between(file, inputs, outputs) for _, inputs, outputs in subgraph_boundaries]
    offloaded = {place for subgraph_places in places for place in subgraph_places}
    if _has_unnamed_nodes_on_arm(partition) and len(offloaded) < len(file.operators):
        model = replace(model, partition=_partition_of_file(partition, file, places))
    if not with_layers:
        return model
    file.require_sizes()
    subgraphs = []
    for (name, inputs, outputs), subgraph_places in zip(subgraph_boundaries, places, strict=True):
        operators = [file.operators[place] for place in subgraph_places]
        subgraphs.append(_subgraph(name, file, operators, inputs, outputs))
    return replace(model, subgraphs=tuple(subgraphs), layer_source="deployed-onnx", onnx=file.graph)


def _has_unnamed_nodes_on_arm(partition: Partition) -> bool:
    """Whether some nodes stay on Arm, and no artifact names them."""
    if partition.nodes or partition.on_arm or partition.offloaded is None:
        return False
    return sum(map(len, partition.offloaded)) < (partition.node_count or 0)


def _producers(file: OnnxOperators) -> dict[str, int]:
    """For each tensor, the index of the operator that makes it."""
    return {tensor: place for place, operator in enumerate(file.operators) for tensor in operator.outputs}


def _places_between(file: OnnxOperators, inputs: Sequence[str], outputs: Sequence[str]) -> list[int]:
    """The indices of the operators that compute these outputs from these inputs, by walking back from the outputs.

    It raises an error if the file lacks one of the tensors, or if the outputs also depend on another input.
    """
    producers = _producers(file)
    boundary = set(map(file.source_of, inputs))
    for tensor in (*inputs, *outputs):
        if file.source_of(tensor) not in producers and file.source_of(tensor) not in file.inputs:
            raise _mismatch_error(file, f"has no tensor {tensor}, which the artifacts name")
    places: set[int] = set()
    pending = list(map(file.source_of, outputs))
    while pending:
        tensor = pending.pop()
        if tensor in boundary:
            continue
        if tensor not in producers:
            raise _mismatch_error(file, f"feeds {tensor} to a subgraph, which the artifacts do not")
        if producers[tensor] not in places:
            places.add(producers[tensor])
            pending += file.operators[producers[tensor]].inputs
    return sorted(places)


def _mismatch_error(file: OnnxOperators, cause: str) -> InputError:
    return InputError("model-mismatch", f"{file.name}: {cause}. Pass the file that was compiled.")


def _partition_of_file(partition: Partition, file: OnnxOperators, places: Sequence[Sequence[int]]) -> Partition:
    """The partition, restated in the ONNX file's own nodes. `places` has each subgraph's operators, by index."""
    producers = _producers(file)
    nodes = []
    for place, operator in enumerate(file.operators):
        sources = tuple(producers[tensor] for tensor in operator.inputs if tensor in producers)
        nodes.append(Node(place, operator.layer.onnx_node, operator.op, sources))
    return replace(partition, offloaded=tuple(map(tuple, places)), node_count=len(nodes), nodes=tuple(nodes))


def _subgraph(
    name: str, file: OnnxOperators, operators: Sequence[Operator], inputs: Sequence[str], outputs: Sequence[str]
) -> ModelSubgraph:
    """The operators as a subgraph, with a Data layer for each input and each output.

    The layer ids count from 0 in the file's order, and are not those that TIDL would give.
    """
    layers: list[ModelLayer] = []
    layer_id_by_tensor: dict[str, int] = {}  # the layer that makes each tensor

    def add_data_layer(tensor: str, sources: tuple[int, ...]) -> None:
        shape = file.shapes.get(tensor)
        layers.append(
            ModelLayer(id=len(layers), name=tensor, type=layer_types.DATA, inputs=sources, output_shape=shape)
        )

    for tensor in inputs:
        layer_id_by_tensor[file.source_of(tensor)] = len(layers)
        add_data_layer(tensor, ())
    for operator in operators:
        layer_id_by_tensor.update(dict.fromkeys(operator.outputs, len(layers)))
        sources = tuple(layer_id_by_tensor[tensor] for tensor in operator.inputs if tensor in layer_id_by_tensor)
        layers.append(replace(operator.layer, id=len(layers), inputs=sources))
    for tensor in outputs:
        if file.source_of(tensor) in layer_id_by_tensor:
            add_data_layer(tensor, (layer_id_by_tensor[file.source_of(tensor)],))
    return ModelSubgraph(name, tuple(layers))
