"""The name by which a layer's owner knows it, and the modules that this name spells out."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from tidlperf.model.types import ModelLayer, Setting, tensor_name

# As in `210`, `input.12` and `onnx::Conv_123`.
_NUMBERED_BY_EXPORTER = re.compile(r"[0-9]+|\w+\.[0-9]+|onnx::\w+")


def first_name(name: str | None) -> str:
    """TFLite joins the names of fused operators with `;`. The first is the one that people know."""
    return ((name or "").partition(";")[0] or name or "").removesuffix("_netFormat")


def best_name(layer: ModelLayer) -> str:
    """The layer's own name, unless its ONNX node has one that says more. Empty when it has none.

    Where both names spell out modules, the node's is right: a layer is named for its last tensor, such as a ReLU's.
    """
    layer_name = first_name(layer.name)
    node = layer.onnx_node or next(iter(layer.onnx_nodes or ()), "")
    return node if _worth(node) > min(1, _worth(layer_name)) else layer_name


def _worth(name: str) -> int:
    if not name or _NUMBERED_BY_EXPORTER.fullmatch(tensor_name(name)):
        return 0
    return 2 if modules_in(name) else 1


def modules_in(name: str) -> tuple[str, ...]:
    """`/decoder/up1/Conv` lies in `decoder`, and there in `up1`. The last part is the operator."""
    return tuple(filter(None, name.split("/")))[:-1]


def is_tflite(settings: Iterable[Setting], names: Iterable[str]) -> bool:
    """Whether the model is TFLite's: by param.yaml, or by names that only TensorFlow's converter makes."""
    sessions = {setting.value for setting in settings if setting.key == "session_name"}
    if sessions == {"tflitert"}:
        return True
    return "onnxrt" not in sessions and any(";" in name or name.endswith(":0") for name in names)


def shared_root(paths: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """The parts with which all the paths begin."""
    alike = takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))
    return tuple(parts[0] for parts in alike)
