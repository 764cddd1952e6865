"""Names the original ONNX nodes behind each layer, which is what TI's deny lists take."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tidlperf import layer_types
from tidlperf.errors import InputError, unreadable, usage
from tidlperf.files import Input, describe, path_text, read_bytes
from tidlperf.model.types import Model, ModelSubgraph, tensor_name

_LARGEST_ONNX = 2**31  # protobuf's own limit


class _Producer(NamedTuple):
    place: int
    name: str
    inputs: tuple[str, ...]


def add_onnx_nodes(models: Sequence[Model], path: Path) -> tuple[Model, ...]:
    """To each model that was compiled from it."""
    name = path_text(path)
    if not any(layer.name for model in models for subgraph in model.subgraphs for layer in subgraph.layers):
        raise usage("--onnx needs layer names. Add --model with the artifacts folder.")
    content = read_bytes(path, _LARGEST_ONNX)
    producers, described = _producers(name, content), describe(name, "onnx", content)
    named = [_with_nodes(model, producers, described) for model in models]
    if not any(named):
        raise InputError(
            "model-mismatch",
            f"{name}: most layers are named for tensors that it lacks. Pass the file that was compiled.",
        )
    return tuple(new or old for new, old in zip(named, models, strict=True))


def _with_nodes(model: Model, producers: dict[str, _Producer], described: Input) -> Model | None:
    subgraphs = tuple(_name_nodes(subgraph, producers) for subgraph in model.subgraphs)
    layers = [layer for own in subgraphs for layer in own.layers if layer.type not in layer_types.ADDED_BY_TIDL]
    if not layers or sum(bool(layer.onnx_nodes) for layer in layers) * 2 < len(layers):
        return None
    spare = tuple(_name_nodes(subgraph, producers) for subgraph in model.spare)
    return replace(model, subgraphs=subgraphs, spare=spare, inputs=(*model.inputs, described))


def _producers(name: str, content: bytes) -> dict[str, _Producer]:
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError:
        raise usage("--onnx needs the onnx package. Install it with: pip install onnx") from None
    try:
        graph = onnx.load_model_from_string(content).graph  # this never opens external weights
    except DecodeError:
        raise unreadable(name, "is not an ONNX model") from None
    return {
        output: _Producer(index, str(node.name or output), tuple(node.input))
        for index, node in enumerate(graph.node)
        for output in node.output
        if node.op_type != "Constant"
    }


def _name_nodes(subgraph: ModelSubgraph, producers: dict[str, _Producer]) -> ModelSubgraph:
    """A layer is named for the last tensor fused into it: walk back from there to other layers' tensors."""
    tensors = {
        layer.id: layer.name if layer.name in producers else tensor_name(layer.name)
        for layer in subgraph.layers
        if layer.name
    }
    boundaries = set(tensors.values())
    entering = {
        tensors.get(layer.id) for layer in subgraph.layers if layer.type == layer_types.DATA and not layer.inputs
    }
    computed = {tensors.get(layer.id) for layer in subgraph.layers if layer.type not in layer_types.ADDED_BY_TIDL}
    layers = []
    for layer in subgraph.layers:
        tensor = tensors.get(layer.id)
        only_converts = layer.type == layer_types.DATA or (
            layer.type == layer_types.DATA_CONVERT and tensor in computed
        )
        if tensor in producers and tensor not in entering and not only_converts:
            fused: set[_Producer] = set()
            pending = [producers[tensor]]
            while pending:
                if (node := pending.pop()) not in fused:
                    fused.add(node)
                    pending += [producers[i] for i in node.inputs if i in producers and i not in boundaries]
            layer = replace(layer, onnx_nodes=tuple(node.name for node in sorted(fused)))
        layers.append(layer)
    return replace(subgraph, layers=tuple(layers))
