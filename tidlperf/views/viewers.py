"""Timings as files that Netron and Model Explorer lay over the user's own model."""

import json

from msgspec import Struct

from tidlperf import layer_types
from tidlperf.errors import usage_error
from tidlperf.model.names import is_tflite
from tidlperf.model.types import OnnxGraph, original_tensor_name
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.profile.types import Layer
from tidlperf.units import layer_list, millis
from tidlperf.views import palette

_TFLITE_GRAPH = "main"  # as TensorFlow's converter names it
_DIGITS = 6  # decimals of a ms


class _LayersByNode(Struct, frozen=True):
    """One network's layers, by the node or tensor that gets their time. Each layer counts once."""

    onnx: OnnxGraph | None  # None for TFLite, whose nodes are known by their output tensors
    layers: dict[str, list[Layer]]
    left_out: list[Layer]


def _layers_by_node(result: Result) -> _LayersByNode:
    """Find the model's node for each layer. It needs exactly one network with an ONNX or TFLite model."""
    profiles = [profile for profile in result.networks if profile.onnx]
    profiles = profiles or [profile for profile in result.networks if _is_tflite(result, profile)]
    if not profiles:
        raise usage_error(
            "This viewer knows an ONNX model's nodes by name:",
            "add {--model}, and {--onnx} with the file that was compiled. For a TFLite model, add "
            "{--config} with its param.yaml.",
        )
    if len(profiles) > 1:
        raise usage_error("A viewer shows one model.", "Pick its network with {--subgraph NAME}.")
    by_node = _LayersByNode(profiles[0].onnx, {}, [])
    for layer in profiles[0].layers:
        if by_node.onnx:
            target = layer.onnx_node
        elif layer.type in layer_types.ADDED_BY_TIDL:
            target = None  # such a layer stands for no operator of the user's model
        else:
            target = original_tensor_name(layer.name or "")
        if target:
            by_node.layers.setdefault(target, []).append(layer)
        else:
            by_node.left_out.append(layer)
    return by_node


def _is_tflite(result: Result, profile: Profile) -> bool:
    names = [layer.name for layer in profile.layers if layer.name]
    return bool(names) and is_tflite(result.settings, names)


def _ms(layers: list[Layer]) -> float:
    return sum(layer.ms for layer in layers)


def left_out_note(result: Result) -> str | None:
    """A note on the time of layers that the model has no node for. None if every layer has one."""
    if not (layers := _layers_by_node(result).left_out):
        return None
    which = layer_list([layer.label for layer in layers])
    return f"{millis(_ms(layers))} ms is not shown: the model has no node for {which}."


def netron(result: Result) -> str:
    """The JSON that Netron attaches to a model: each node's time and TIDL layers."""
    by_node = _layers_by_node(result)
    metrics: list[dict[str, object]] = []
    metadata: list[dict[str, object]] = []
    for target, layers in by_node.layers.items():
        # Netron finds a named ONNX node by its name, and any other node by its output tensor, which it calls a value.
        kind = "node" if by_node.onnx and target not in by_node.onnx.unnamed else "value"
        ids = ", ".join(layer.label for layer in layers)
        entry: dict[str, object] = {"kind": kind, "target": target}
        metrics.append(entry | {"name": result.origin.unit, "value": round(_ms(layers), _DIGITS)})
        metadata.append(entry | {"name": "TIDL layer", "value": ids})
    return json.dumps({"signature": "netron:attachment", "metrics": metrics, "metadata": metadata}, indent=1) + "\n"


def model_explorer(result: Result) -> str:
    """The JSON that Model Explorer lays over a model: each node's time, and the colours for it."""
    by_node = _layers_by_node(result)
    names_of_unnamed = {}
    if by_node.onnx:  # Model Explorer calls ONNX nodes with no name `node`, `node_1` and so on
        names_of_unnamed = {
            name: f"node_{number}" if number else "node" for name, number in by_node.onnx.unnamed.items()
        }
    results = {
        names_of_unnamed.get(target, target): {"value": round(_ms(layers), _DIGITS)}
        for target, layers in by_node.layers.items()
    }
    last_shade = len(palette.HEAT_SHADES) - 1
    gradient = [
        {"stop": round(place / last_shade, 3), "bgColor": shade.fill} for place, shade in enumerate(palette.HEAT_SHADES)
    ]
    graph = by_node.onnx.name if by_node.onnx else _TFLITE_GRAPH
    return json.dumps({graph: {"name": result.origin.unit, "results": results, "gradient": gradient}}, indent=1) + "\n"
