"""Timings as files that Netron and Model Explorer lay over the user's own model."""

import json

from msgspec import Struct

from tidlperf import layer_types
from tidlperf.errors import usage
from tidlperf.model.types import OnnxGraph, tensor_name
from tidlperf.render import palette
from tidlperf.result.types import Layer, Result
from tidlperf.units import layer_list, millis

_TFLITE_GRAPH = "main"  # as TensorFlow's converter names it
_DIGITS = 6


class _Placed(Struct, frozen=True):
    """One network's layers, by the node or tensor that gets their time. Each layer counts once."""

    onnx: OnnxGraph | None  # None for TFLite, whose nodes are known by their output tensors
    layers: dict[str, list[Layer]]
    left_out: list[Layer]


def _place(result: Result) -> _Placed:
    numbers = [number for number, network in enumerate(result.networks) if network.onnx]
    numbers = numbers or [number for number in range(len(result.networks)) if _is_tflite(result, number)]
    if not numbers:
        raise usage(
            "This viewer knows an ONNX model's nodes by name: add --model, and --onnx with the file that was compiled. "
            "For a TFLite model, add --config with its param.yaml."
        )
    if len(numbers) > 1:
        raise usage("A viewer shows one model. Pick its network with --subgraph NAME.")
    placed = _Placed(result.networks[numbers[0]].onnx, {}, [])
    for layer in result.ranked(numbers[0]):
        tensor = tensor_name(layer.name or "") if layer.type not in layer_types.ADDED_BY_TIDL else None
        target = layer.onnx_node if placed.onnx else tensor
        (placed.layers.setdefault(target, []) if target else placed.left_out).append(layer)
    return placed


def _is_tflite(result: Result, network: int) -> bool:
    """By param.yaml, or by names that only TensorFlow's converter makes."""
    sessions = {setting.value for setting in result.settings if setting.key == "session_name"}
    names = [layer.name for layer in result.ranked(network) if layer.name]
    return bool(names) and (sessions == {"tflitert"} or any(";" in name or name.endswith(":0") for name in names))


def _ms(layers: list[Layer]) -> float:
    return sum(layer.ms * layer.calls_per_inference for layer in layers)


def _unit(result: Result) -> str:
    return (
        "ms" if result.source == "measured" else "estimated ms" if result.estimate_basis == "compiler" else "floor ms"
    )


def left_out_note(result: Result) -> str | None:
    if not (layers := _place(result).left_out):
        return None
    which = layer_list([result.label(layer.key) for layer in layers])
    return f"{millis(_ms(layers))} ms is not shown: the model has no node for {which}."


def netron(result: Result) -> str:
    placed = _place(result)
    metrics: list[dict[str, object]] = []
    metadata: list[dict[str, object]] = []
    for target, layers in placed.layers.items():
        kind = "node" if placed.onnx and target not in placed.onnx.unnamed else "value"
        ids = ", ".join(result.label(layer.key) for layer in layers)
        entry: dict[str, object] = {"kind": kind, "target": target}
        metrics.append(entry | {"name": _unit(result), "value": round(_ms(layers), _DIGITS)})
        metadata.append(entry | {"name": "TIDL layer", "value": ids})
    return json.dumps({"signature": "netron:attachment", "metrics": metrics, "metadata": metadata}, indent=1) + "\n"


def model_explorer(result: Result) -> str:
    placed = _place(result)
    # Its ONNX adapter calls nodes with no name `node`, `node_1` and so on.
    unnamed = {name: f"node_{n}" if n else "node" for name, n in (placed.onnx.unnamed if placed.onnx else {}).items()}
    results = {
        unnamed.get(target, target): {"value": round(_ms(layers), _DIGITS)} for target, layers in placed.layers.items()
    }
    last = len(palette.HEAT) - 1
    gradient = [{"stop": round(step / last, 3), "bgColor": shade.fill} for step, shade in enumerate(palette.HEAT)]
    graph = placed.onnx.name if placed.onnx else _TFLITE_GRAPH
    return json.dumps({graph: {"name": _unit(result), "results": results, "gradient": gradient}}, indent=1) + "\n"
