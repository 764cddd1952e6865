"""Names the original ONNX nodes behind each layer, once their operators and shapes show that it is the same model."""

import math
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.errors import InputError, usage
from tidlperf.files import describe
from tidlperf.model.names import is_tflite
from tidlperf.model.onnx_file import Dimensions, Filter, OnnxFile, Producer, read_onnx, size_text
from tidlperf.model.types import THROUGHPUT_MODE, Model, ModelLayer, ModelSubgraph, Shape, tensor_name
from tidlperf.units import plural, shape

_MOST_MISFITS = 0.05  # TIDL rewrites a few layers in ways that are not known here
_MOST_SURPLUS = 0.25
_ANOTHER = "is a different model, or the same model at a different size."
_LEAST_FOUND, _LEAST_FOUND_UNCHECKED = 0.5, 0.9


class _Match(Struct, frozen=True):
    layer: ModelLayer  # with its nodes, if they fit
    misfit: str | None = None
    unchecked: bool = False  # its node has no shape to hold against its own


def add_onnx_nodes(models: Sequence[Model], name: str, content: bytes) -> tuple[Model, ...]:
    """The models, with the file's nodes added to each that was compiled from it."""
    file = read_onnx(name, content)
    named = [
        replace(_with_nodes(model, file), inputs=(*model.inputs, describe(name, "onnx", content))) for model in models
    ]
    refusals = [_other_input(model, file) or _refusal(model) for model in named]
    if all(refusals) and all(is_tflite(model.settings, layer_names(model)) for model in models):
        raise usage(
            "These artifacts come from a TFLite model, and {--onnx} and {--with-model} are only for ONNX.",
            "Its layers have their own names already.",
        )
    if all(refusals):
        raise InputError("model-mismatch", f"{name}: {refusals[0]}. Pass the file that was compiled.")
    return tuple(old if refusal else new for new, old, refusal in zip(named, models, refusals, strict=True))


def layer_names(model: Model) -> list[str]:
    return [layer.name for layer in model.layers if layer.name]


def compiled_inputs(model: Model) -> dict[str, Shape]:
    """The shapes that enter its subgraphs, by tensor."""
    return {
        tensor_name(layer.name): layer.output_shape
        for layer in model.layers
        if layer.type == layer_types.DATA and layer.name and layer.output_shape and not layer.inputs
    }


def as_compiled(ours: Shape, theirs: Dimensions) -> Shape | None:
    """An input's dimensions after the batch, with the open ones filled in. None if it cannot have been compiled so."""
    count = len(theirs) - 1
    padded = (1,) * count + tuple(ours)
    kept = padded[len(padded) - count :]
    for order in (kept, (*kept[1:], *kept[:1])):  # TIDL puts the channels first
        if all(size in (None, own) for size, own in zip(theirs[1:], order, strict=True)):
            return order
    return None


def _other_input(model: Model, file: OnnxFile) -> str | None:
    for name, ours in compiled_inputs(model).items():
        theirs = file.shapes[name] if name in file.inputs else ()
        if len(theirs) > 1 and as_compiled(ours, theirs) is None:
            return f"{_ANOTHER} Its input is {size_text(theirs)}, and {shape(ours)} was compiled"
    return None


def _with_nodes(model: Model, file: OnnxFile) -> Model:
    matches = [list(_matches(subgraph, file, _items(model, file))) for subgraph in (*model.subgraphs, *model.spare)]
    subgraphs = tuple(
        replace(subgraph, layers=tuple(match.layer for match in subgraph_matches))
        for subgraph, subgraph_matches in zip((*model.subgraphs, *model.spare), matches, strict=True)
    )
    count = len(model.subgraphs)
    misfits = tuple(match.misfit for subgraph_matches in matches[:count] for match in subgraph_matches if match.misfit)
    unchecked = sum(match.unchecked for subgraph_matches in matches[:count] for match in subgraph_matches)
    return replace(
        model,
        subgraphs=subgraphs[:count],
        spare=subgraphs[count:],
        onnx=file.graph,
        onnx_misfits=misfits,
        onnx_unchecked=unchecked,
        onnx_surplus=_surplus(model, subgraphs, file),
    )


def _surplus(model: Model, subgraphs: Sequence[ModelSubgraph], file: OnnxFile) -> int:
    """The convolutions that no layer stands for, where they are many and cannot be on Arm: it is a deeper model."""
    partition = model.partition
    offloaded = sum(map(len, partition.offloaded or ()))
    if (
        partition.on_arm
        or 0 < offloaded < (partition.node_count or len(partition.nodes))
        or model.stated_subgraphs > len(model.subgraphs)
    ):
        return 0
    every = {node.name for node in file.producers.values() if node.op == "Conv"}
    spare = every - {layer.onnx_node for subgraph in subgraphs for layer in subgraph.layers}
    return len(spare) if len(spare) > _MOST_SURPLUS * len(every) else 0


def _items(model: Model, file: OnnxFile) -> int:
    """How many times the file's tensors hold the layers'. In throughput mode, the compiled network is of one item."""
    if model.mode != THROUGHPUT_MODE:
        return 1
    return model.stated_batch or file.batch or 1


def _refusal(model: Model) -> str | None:
    layers = [layer for layer in model.layers if layer.type not in layer_types.ADDED_BY_TIDL]
    found = sum(bool(layer.onnx_nodes) for layer in layers)
    misfits = model.onnx_misfits
    if len(misfits) > _MOST_MISFITS * (found + len(misfits)):
        return f"{_ANOTHER} It does not fit {len(misfits):,} of the layers: {misfits[0]}"
    # Two models that number their tensors share many names, so names alone must nearly all be there.
    checked = any(layer.type or layer.output_shape for layer in layers)
    if not layers or found < (_LEAST_FOUND if checked else _LEAST_FOUND_UNCHECKED) * len(layers):
        return f"{len(layers) - found:,} of {len(layers):,} layers are named after tensors that it lacks"
    return None


def _matches(subgraph: ModelSubgraph, file: OnnxFile, items: int) -> Iterator[_Match]:
    names = {layer.name for layer in subgraph.layers}
    tensors = {layer.id: _tensor_of(layer.name, file, names) for layer in subgraph.layers if layer.name}
    boundaries = set(tensors.values())
    entering = {
        tensors.get(layer.id) for layer in subgraph.layers if layer.type == layer_types.DATA and not layer.inputs
    }
    computed = {tensors.get(layer.id) for layer in subgraph.layers if layer.type not in layer_types.ADDED_BY_TIDL}
    for layer in subgraph.layers:
        tensor = tensors.get(layer.id, "")
        only_converts = layer.type == layer_types.DATA or (
            layer.type == layer_types.DATA_CONVERT and tensor in computed
        )
        if tensor not in file.producers or tensor in entering or only_converts:
            yield _Match(layer)
            continue
        # A step that TIDL added on the way to a tensor, or one core's part of it, has a shape of its own.
        whole = (layer.name or "").removesuffix("_netFormat") == tensor and not subgraph.multi_core
        nodes = _fused(file.producers[tensor], file.producers, boundaries)
        yield _checked(layer, nodes, file.shapes.get(tensor, ()), items, whole=whole)


def _tensor_of(name: str, file: OnnxFile, others: Collection[str | None]) -> str:
    """Where TIDL makes two layers of one node, it may tell the first by digits at the end."""
    if name in file.producers:
        return name
    name = tensor_name(name)
    if name in file.producers or name.isdigit():
        return name
    stems = (name[:-digits] for digits in range(1, 5) if name[-digits:].isdigit())
    return next((stem for stem in stems if stem in file.producers and (stem in others or "_output_" in stem)), name)


def _fused(last: Producer, producers: dict[str, Producer], boundaries: set[str]) -> list[Producer]:
    """A layer is named for the last tensor fused into it: walk back from there to other layers' tensors."""
    fused: set[Producer] = set()
    pending = [last]
    while pending:
        if (node := pending.pop()) not in fused:
            fused.add(node)
            pending += [producers[name] for name in node.inputs if name in producers and name not in boundaries]
    return sorted(fused)


def _checked(layer: ModelLayer, nodes: list[Producer], dimensions: Dimensions, items: int, *, whole: bool) -> _Match:
    expected = layer_types.ONNX_OPERATORS.get(layer.type or "", ())
    workers = [node for op in expected for node in nodes if node.op == op]
    if whole and expected and not workers:
        return _Match(layer, f"layer {layer.id} is a {layer.type}, but its node is a {nodes[-1].op}")
    is_map = layer.type in layer_types.ON_FEATURE_MAPS and layer_types.REARRANGING.isdisjoint(node.op for node in nodes)
    if (
        whole
        and layer.output_shape
        and dimensions
        and not _same_size(layer.output_shape, dimensions, items, is_map=is_map)
    ):
        return _Match(
            layer, f"layer {layer.id} outputs {shape(layer.output_shape)}, but its node outputs {size_text(dimensions)}"
        )
    filters = [node.filter for node in workers if node.filter] if layer.type == layer_types.CONVOLUTION else []
    if whole and filters:
        misfits = [_other_filter(layer, each, nodes[-1].op) for each in filters]
        if all(misfits):
            return _Match(layer, f"layer {layer.id} has {misfits[0]}")
    # Where no node has an operator of the layer's type, the main node is the one that most likely costs most.
    likely = layer_types.ONNX_OPERATORS[layer_types.CONVOLUTION]
    if layer.type in (None, layer_types.DETECTION_OUTPUT):
        likely = ("NonMaxSuppression", *likely)
    candidates = workers or [node for op in likely for node in nodes if node.op == op]
    main = candidates[0] if candidates else nodes[-1]
    unchecked = whole and bool(layer.output_shape) and not any(dimensions[1:] or dimensions)
    return _Match(replace(layer, onnx_nodes=tuple(node.name for node in nodes), onnx_node=main.name), None, unchecked)


def _other_filter(layer: ModelLayer, theirs: Filter, last_op: str) -> str | None:
    if layer.kernel and sorted(layer.kernel) != sorted(theirs.kernel):
        return f"a {size_text(layer.kernel)} kernel, but its node has {size_text(theirs.kernel)}"
    if layer.groups and layer.groups != theirs.groups:
        return f"{plural(layer.groups, 'group')}, but its node has {theirs.groups:,}"
    if layer.out_channels and layer.out_channels != theirs.channels and last_op != layer_types.DEPTH_TO_SPACE:
        return f"{plural(layer.out_channels, 'channel')}, but its node has {theirs.channels:,}"
    return None


def _same_size(ours: Shape, theirs: Dimensions, items: int, *, is_map: bool) -> bool:
    """Compares counts of elements, since TIDL reorders and joins dimensions, and may have a larger batch."""
    known = math.prod(filter(None, theirs))
    count = math.prod(ours)
    if (
        len(theirs) == 4
        and None not in theirs[1:]
        and theirs[1:2] == ours[-3:-2]
        and min(ours[-3:]) > 1
        and is_map
        and theirs[2:] != ours[-2:]
    ):
        return False  # a feature map with the same channels, and other sides
    if None in theirs[1:] or (None in theirs and len(theirs) < 4):  # there, the batch may be joined with another
        return count * items % known == 0
    batch = max(1, ours[0]) if len(ours) > 3 else 1
    return known in (count, count // batch, count * items)
