"""Names the original ONNX nodes behind each layer, once their operators and shapes show that it is the same model."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.errors import InputError, usage
from tidlperf.files import describe, path_text, read_bytes
from tidlperf.model.onnx_file import Dimensions, OnnxFile, Producer, read_onnx
from tidlperf.model.types import THROUGHPUT_MODE, Model, ModelLayer, ModelSubgraph, Shape, tensor_name
from tidlperf.units import shape

_LARGEST_ONNX = 2**31  # protobuf's own limit
_MOST_MISFITS = 0.05  # TIDL rewrites a few layers in ways that are not known here
_LEAST_FOUND, _LEAST_FOUND_UNCHECKED = 0.5, 0.9


class _Match(Struct, frozen=True):
    layer: ModelLayer  # with its nodes, if they fit
    misfit: str | None = None


def add_onnx_nodes(models: Sequence[Model], path: Path) -> tuple[Model, ...]:
    """To each model that was compiled from it."""
    name = path_text(path)
    if not any(layer.name for model in models for subgraph in model.subgraphs for layer in subgraph.layers):
        raise usage("{--onnx} needs layer names.", "Add {--model} with the artifacts folder.")
    content = read_bytes(path, _LARGEST_ONNX)
    file = read_onnx(name, content)
    named = [
        replace(_with_nodes(model, file), inputs=(*model.inputs, describe(name, "onnx", content))) for model in models
    ]
    refusals = list(map(_refusal, named))
    if all(refusals):
        raise InputError("model-mismatch", f"{name}: {refusals[0]}. Pass the file that was compiled.")
    return tuple(old if refusal else new for new, old, refusal in zip(named, models, refusals, strict=True))


def _with_nodes(model: Model, file: OnnxFile) -> Model:
    matches = [list(_matches(subgraph, file, _items(model, file))) for subgraph in (*model.subgraphs, *model.spare)]
    subgraphs = tuple(
        replace(subgraph, layers=tuple(match.layer for match in subgraph_matches))
        for subgraph, subgraph_matches in zip((*model.subgraphs, *model.spare), matches, strict=True)
    )
    count = len(model.subgraphs)
    misfits = tuple(match.misfit for subgraph_matches in matches[:count] for match in subgraph_matches if match.misfit)
    return replace(model, subgraphs=subgraphs[:count], spare=subgraphs[count:], onnx=file.graph, onnx_misfits=misfits)


def _items(model: Model, file: OnnxFile) -> int:
    """How many times the file's tensors hold the layers'. In throughput mode, the compiled network is of one item."""
    return (model.stated_batch or file.batch or 1) if model.mode == THROUGHPUT_MODE else 1


def _refusal(model: Model) -> str | None:
    layers = [
        layer
        for subgraph in model.subgraphs
        for layer in subgraph.layers
        if layer.type not in layer_types.ADDED_BY_TIDL
    ]
    found, misfits = sum(bool(layer.onnx_nodes) for layer in layers), model.onnx_misfits
    if len(misfits) > _MOST_MISFITS * (found + len(misfits)):
        return f"is another model, or another size of it. It does not fit {len(misfits):,} of the layers: {misfits[0]}"
    # Two models that number their tensors share many names, so names alone must nearly all be there.
    checked = any(layer.type or layer.output_shape for layer in layers)
    if not layers or found < (_LEAST_FOUND if checked else _LEAST_FOUND_UNCHECKED) * len(layers):
        return f"{len(layers) - found:,} of {len(layers):,} layers are named for tensors that it lacks"
    return None


def _matches(subgraph: ModelSubgraph, file: OnnxFile, items: int) -> Iterator[_Match]:
    tensors = {
        layer.id: layer.name if layer.name in file.producers else tensor_name(layer.name)
        for layer in subgraph.layers
        if layer.name
    }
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
        return _Match(layer, f"layer {layer.id} is a {layer.type}, and its node is a {nodes[-1].op}")
    if whole and layer.output_shape and dimensions and not _same_size(layer.output_shape, dimensions, items):
        stated = "x".join(str(size or "?") for size in dimensions)
        return _Match(layer, f"layer {layer.id} makes {shape(layer.output_shape)}, and its node makes {stated}")
    if not workers:  # of a layer with no type, the node that most likely costs most
        workers = [node for node in nodes if node.op in layer_types.ONNX_OPERATORS[layer_types.CONVOLUTION]]
    main = workers[0] if workers else nodes[-1]
    return _Match(replace(layer, onnx_nodes=tuple(node.name for node in nodes), onnx_node=main.name))


def _same_size(ours: Shape, theirs: Dimensions, items: int) -> bool:
    """By the count of elements, since TIDL reorders and joins dimensions. Its batch may be larger than the file's."""
    known, count = math.prod(filter(None, theirs)), math.prod(ours)
    if None in theirs[1:]:
        return count * items % known == 0
    batch = max(1, ours[0]) if len(ours) > 3 else 1
    return known in (count, count // batch, count * items)
