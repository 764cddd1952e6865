"""Finds the original ONNX nodes behind each TIDL layer, and checks that the file is the model that was compiled.

TIDL fuses several nodes into one layer, and names the layer after the last node's output tensor. A misfit is a layer
whose type, size or filter differs from its nodes'. A producer is the node that makes a tensor.
"""

import math
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.errors import InputError, usage_error
from tidlperf.files import describe_input
from tidlperf.model.names import is_tflite
from tidlperf.model.onnx_file import Dimensions, Filter, OnnxFile, Producer, read_onnx, size_text
from tidlperf.model.types import THROUGHPUT_MODE, Model, ModelLayer, ModelSubgraph, Shape, original_tensor_name
from tidlperf.units import plural, shape

_MOST_MISFITS = 0.05  # TIDL rewrites a few layers in ways that are not known here
_MOST_SURPLUS = 0.25  # of the file's convolutions may have no layer
_ANOTHER = "is a different model, or the same model at a different size."
# The share of the layers that must have nodes: where types or shapes could be checked, and where only names could.
_LEAST_FOUND = 0.5
_LEAST_FOUND_UNCHECKED = 0.9


class _Match(Struct, frozen=True):
    layer: ModelLayer  # with its nodes, if they fit
    misfit: str | None = None  # how the layer differs from its nodes
    unchecked: bool = False  # its node's shape is unknown, so the sizes could not be compared


def add_onnx_nodes(models: Sequence[Model], name: str, content: bytes) -> tuple[Model, ...]:
    """The models, with the ONNX file's nodes added to each model that was compiled from that file.

    It raises an error if the file fits none of them.
    """
    file = read_onnx(name, content)
    described = describe_input(name, "onnx", content)
    results = []
    mismatches = []
    for model in models:
        with_nodes = replace(_with_nodes(model, file), inputs=(*model.inputs, described))
        mismatch = _input_mismatch(with_nodes, file) or _layers_mismatch(with_nodes)
        mismatches.append(mismatch)
        results.append(model if mismatch else with_nodes)
    if not all(mismatches):
        return tuple(results)
    # The file fits no model. For TFLite models there is a more helpful error than the first mismatch.
    if all(is_tflite(model.settings, layer_names(model)) for model in models):
        raise usage_error(
            "These artifacts come from a TFLite model, and {--onnx} and {--with-model} are only for ONNX.",
            "Its layers have their own names already.",
        )
    raise InputError("model-mismatch", f"{name}: {mismatches[0]}. Pass the file that was compiled.")


def layer_names(model: Model) -> list[str]:
    return [layer.name for layer in model.layers if layer.name]


def compiled_inputs(model: Model) -> dict[str, Shape]:
    """The shapes that enter the model's subgraphs, by tensor."""
    return {
        original_tensor_name(layer.name): layer.output_shape
        for layer in model.layers
        if layer.type == layer_types.DATA and layer.name and layer.output_shape and not layer.inputs
    }


def fill_dynamic_dimensions(compiled: Shape, in_file: Dimensions) -> Shape | None:
    """An ONNX input's dimensions after the batch, with the dynamic ones filled in from the `compiled` shape.

    TIDL has the channels first and the file may have them last, so both orders are tried. None if neither fits.
    """
    rank = len(in_file) - 1
    # Take the last `rank` sizes of the compiled shape, with leading 1s if it has fewer.
    padded = (1,) * rank + tuple(compiled)
    channels_first = padded[len(padded) - rank :]
    channels_last = (*channels_first[1:], *channels_first[:1])
    for candidate in (channels_first, channels_last):
        if all(stated in (None, size) for stated, size in zip(in_file[1:], candidate, strict=True)):
            return candidate
    return None


def _input_mismatch(model: Model, file: OnnxFile) -> str | None:
    """How an input of the file differs from the one that was compiled, or None if all of them fit."""
    for name, compiled in compiled_inputs(model).items():
        # Only the file's own inputs are checked, and only if they have sizes beyond the batch.
        in_file = file.shapes[name] if name in file.inputs else ()
        if len(in_file) > 1 and fill_dynamic_dimensions(compiled, in_file) is None:
            return f"{_ANOTHER} Its input is {size_text(in_file)}, and {shape(compiled)} was compiled"
    return None


def _with_nodes(model: Model, file: OnnxFile) -> Model:
    """The model with each layer's nodes, and with a record of what did not fit.

    Spare subgraphs get their nodes too. They may be an earlier build's, so their misfits are not recorded.
    """
    batch_factor = _batch_factor(model, file)
    own_count = len(model.subgraphs)
    subgraphs = []
    own_matches: list[_Match] = []
    for number, subgraph in enumerate((*model.subgraphs, *model.spare)):
        matches = list(_match_layers(subgraph, file, batch_factor))
        subgraphs.append(replace(subgraph, layers=tuple(match.layer for match in matches)))
        if number < own_count:
            own_matches += matches
    return replace(
        model,
        subgraphs=tuple(subgraphs[:own_count]),
        spare=tuple(subgraphs[own_count:]),
        onnx=file.graph,
        onnx_misfits=tuple(match.misfit for match in own_matches if match.misfit),
        onnx_unchecked=sum(match.unchecked for match in own_matches),
        onnx_surplus=_surplus_convolutions(model, subgraphs, file),
    )


def _surplus_convolutions(model: Model, subgraphs: Sequence[ModelSubgraph], file: OnnxFile) -> int:
    """How many of the file's convolutions have no layer. Many of them suggest that the file is a deeper model.

    It is 0 if they are few, or if they may run on Arm or in a subgraph that the artifacts do not describe.
    """
    partition = model.partition
    offloaded = sum(map(len, partition.offloaded or ()))
    node_count = partition.node_count or len(partition.nodes)
    has_nodes_on_arm = partition.on_arm or 0 < offloaded < node_count
    if has_nodes_on_arm or model.stated_subgraphs > len(model.subgraphs):
        return 0
    convolutions = {node.name for node in file.producers.values() if node.op == "Conv"}
    unmatched = convolutions - {layer.onnx_node for subgraph in subgraphs for layer in subgraph.layers}
    if len(unmatched) > _MOST_SURPLUS * len(convolutions):
        return len(unmatched)
    return 0


def _batch_factor(model: Model, file: OnnxFile) -> int:
    """How many times larger the file's tensors are than the layers'.

    In throughput mode TIDL compiles the network for one item of the batch, while the file has the whole batch.
    """
    if model.inference_mode != THROUGHPUT_MODE:
        return 1
    return model.stated_batch or file.batch or 1


def _layers_mismatch(model: Model) -> str | None:
    """Why the layers show that the file is another model, or None if enough of them have their nodes."""
    layers = [layer for layer in model.layers if layer.type not in layer_types.ADDED_BY_TIDL]
    matched = sum(bool(layer.onnx_nodes) for layer in layers)
    misfits = model.onnx_misfits
    if len(misfits) > _MOST_MISFITS * (matched + len(misfits)):
        return f"{_ANOTHER} It does not fit {len(misfits):,} of the layers: {misfits[0]}"
    # Exporters often just number their tensors, so unrelated models share many names. If there are no types or shapes
    # to check, nearly all the names must match.
    checked = any(layer.type or layer.output_shape for layer in layers)
    least_share = _LEAST_FOUND if checked else _LEAST_FOUND_UNCHECKED
    if not layers or matched < least_share * len(layers):
        return f"{len(layers) - matched:,} of {len(layers):,} layers are named after tensors that it lacks"
    return None


def _match_layers(subgraph: ModelSubgraph, file: OnnxFile, batch_factor: int) -> Iterator[_Match]:
    """A match for each layer: with the nodes that were fused into it, or with how it differs from them."""
    names = {layer.name for layer in subgraph.layers}
    tensor_by_layer = {layer.id: _tensor_of(layer.name, file, names) for layer in subgraph.layers if layer.name}
    layer_tensors = set(tensor_by_layer.values())
    input_tensors = {
        tensor_by_layer.get(layer.id)
        for layer in subgraph.layers
        if layer.type == layer_types.DATA and not layer.inputs
    }
    computed_tensors = {
        tensor_by_layer.get(layer.id) for layer in subgraph.layers if layer.type not in layer_types.ADDED_BY_TIDL
    }
    for layer in subgraph.layers:
        tensor = tensor_by_layer.get(layer.id, "")
        # A layer gets no nodes if it only holds or converts a tensor that is computed elsewhere.
        only_converts = layer.type == layer_types.DATA or (
            layer.type == layer_types.DATA_CONVERT and tensor in computed_tensors
        )
        if tensor not in file.producers or tensor in input_tensors or only_converts:
            yield _Match(layer)
            continue
        # A layer with another suffix is an intermediate step that TIDL added, and a multi-core layer makes only a part
        # of its tensor. Neither has the tensor's shape, so neither is checked.
        is_comparable = (layer.name or "").removesuffix("_netFormat") == tensor and not subgraph.multi_core
        nodes = _fused(file.producers[tensor], file.producers, layer_tensors)
        dimensions = file.shapes.get(tensor, ())
        if is_comparable and (misfit := _misfit(layer, nodes, dimensions, batch_factor)):
            yield _Match(layer, misfit)
            continue
        has_known_size = any(dimensions[1:] or dimensions)  # a batch alone does not count
        unchecked = is_comparable and bool(layer.output_shape) and not has_known_size
        node_names = tuple(node.name for node in nodes)
        with_nodes = replace(layer, onnx_nodes=node_names, onnx_node=_main_node(layer, nodes).name)
        yield _Match(with_nodes, unchecked=unchecked)


def _tensor_of(layer_name: str, file: OnnxFile, all_layer_names: Collection[str | None]) -> str:
    """The file's tensor that a layer is named for. If there is none, the name without TIDL's suffixes."""
    if layer_name in file.producers:
        return layer_name
    name = original_tensor_name(layer_name)
    if name in file.producers or name.isdigit():  # cutting digits off a bare number would give another tensor
        return name
    # When TIDL makes two layers of one node, it may append digits to the first one's name, as in `/Reshape_output_08`.
    # The stem is trusted only if another layer has it, or if it has an exporter's `_output_`.
    for digits in range(1, 5):
        stem = name[:-digits]
        if name[-digits:].isdigit() and stem in file.producers and (stem in all_layer_names or "_output_" in stem):
            return stem
    return name


def _fused(last: Producer, producers: dict[str, Producer], boundaries: set[str]) -> list[Producer]:
    """The nodes that were fused into one layer, in the graph's order. `last` makes the layer's own tensor.

    It walks back from `last`, and stops at `boundaries`, which are the tensors that layers are named after.
    """
    fused: set[Producer] = set()
    pending = [last]
    while pending:
        if (node := pending.pop()) not in fused:
            fused.add(node)
            pending += [producers[name] for name in node.inputs if name in producers and name not in boundaries]
    return sorted(fused)


def _misfit(layer: ModelLayer, nodes: list[Producer], dimensions: Dimensions, batch_factor: int) -> str | None:
    """How the layer differs from its nodes in type, output size or filter. None if it fits them."""
    last_op = nodes[-1].op
    expected_ops = layer_types.ONNX_OPERATORS.get(layer.type or "", ())
    nodes_of_its_type = _nodes_with(expected_ops, nodes)
    if expected_ops and not nodes_of_its_type:
        return f"layer {layer.id} is a {layer.type}, but its node is a {last_op}"
    # A fused Reshape or Transpose changes the dimensions, so then the output is no plain feature map.
    is_feature_map = layer.type in layer_types.ON_FEATURE_MAPS and layer_types.REARRANGING.isdisjoint(
        node.op for node in nodes
    )
    if layer.output_shape and dimensions:
        if not _same_size(layer.output_shape, dimensions, batch_factor, is_feature_map=is_feature_map):
            return f"layer {layer.id} outputs {shape(layer.output_shape)}, but its node outputs {size_text(dimensions)}"
    if layer.type == layer_types.CONVOLUTION:
        mismatches = [_filter_mismatch(layer, node.filter, last_op) for node in nodes_of_its_type if node.filter]
        # If several convolutions were fused, one that fits is enough.
        if mismatches and all(mismatches):
            return f"layer {layer.id} has {mismatches[0]}"
    return None


def _main_node(layer: ModelLayer, nodes: list[Producer]) -> Producer:
    """The node that does the layer's work: one of the layer's own type, or else the one that most likely costs most."""
    expected_ops = layer_types.ONNX_OPERATORS.get(layer.type or "", ())
    costly_ops = layer_types.ONNX_OPERATORS[layer_types.CONVOLUTION]
    # A detection layer is known by its non-maximum suppression. A layer of unknown type may be one too.
    if layer.type in (None, layer_types.DETECTION_OUTPUT):
        costly_ops = ("NonMaxSuppression", *costly_ops)
    candidates = _nodes_with(expected_ops, nodes) or _nodes_with(costly_ops, nodes)
    return candidates[0] if candidates else nodes[-1]


def _nodes_with(ops: Sequence[str], nodes: list[Producer]) -> list[Producer]:
    """The nodes that have one of these operators, in the order of `ops`."""
    return [node for op in ops for node in nodes if node.op == op]


def _filter_mismatch(layer: ModelLayer, in_file: Filter, last_op: str) -> str | None:
    """How a convolution's kernel, groups or channels differ from its node's, or None if they do not.

    A kernel's two sides may be in either order. `last_op` is the last operator that was fused into the layer.
    """
    if layer.kernel and sorted(layer.kernel) != sorted(in_file.kernel):
        return f"a {size_text(layer.kernel)} kernel, but its node has {size_text(in_file.kernel)}"
    if layer.groups and layer.groups != in_file.groups:
        return f"{plural(layer.groups, 'group')}, but its node has {in_file.groups:,}"
    # A fused DepthToSpace changes the number of channels.
    if layer.out_channels and layer.out_channels != in_file.channels and last_op != layer_types.DEPTH_TO_SPACE:
        return f"{plural(layer.out_channels, 'channel')}, but its node has {in_file.channels:,}"
    return None


def _same_size(compiled: Shape, in_file: Dimensions, batch_factor: int, *, is_feature_map: bool) -> bool:
    """Whether a layer's `compiled` output shape can be that of the file's tensor.

    It mostly compares counts of elements, since TIDL reorders and joins dimensions, and may have another batch.
    """
    # A feature map with the same channels must have the same height and width too. A shape with a size of 1 is exempt.
    if is_feature_map and len(in_file) == 4 and None not in in_file[1:]:
        same_channels = in_file[1:2] == compiled[-3:-2]
        sides_differ = in_file[2:] != compiled[-2:]
        if same_channels and sides_differ and min(compiled[-3:]) > 1:
            return False
    file_elements = math.prod(filter(None, in_file))
    elements = math.prod(compiled)
    # A dynamic batch alone is handled below. But with under four dimensions, it may be joined with another one.
    has_dynamic_size = None in in_file[1:] or (None in in_file and len(in_file) < 4)
    if has_dynamic_size:
        return elements * batch_factor % file_elements == 0  # the known sizes must at least divide the count
    batch = max(1, compiled[0]) if len(compiled) > 3 else 1
    # The file may have the same batch as the layer, one item of that batch, or the whole batch of throughput mode.
    return file_elements in (elements, elements // batch, elements * batch_factor)
