"""The name by which a layer's owner knows it, and the modules that this name spells out."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from tidlperf.model.types import ModelLayer, Setting, original_tensor_name

# As in `210`, `input.12` and `onnx::Conv_123`.
_NUMBERED_BY_EXPORTER = re.compile(r"[0-9]+|\w+\.[0-9]+|onnx::\w+")


def familiar_name(name: str | None) -> str:
    """A layer's name as people know it, or an empty text.

    TFLite joins the names of fused operators with `;`, and only the first is kept. TIDL's suffix `_netFormat` is
    dropped.
    """
    if not name:
        return ""
    first = name.partition(";")[0] or name
    return first.removesuffix("_netFormat")


def best_name(layer: ModelLayer) -> str:
    """The more telling of a layer's own name and its ONNX node's name. Empty when it has neither.

    The node's name wins if it has a module path, as `/decoder/up1/Conv` does. The layer's own name may have one too,
    but that is the path of the last operator fused into it, such as a ReLU.
    """
    layer_name = familiar_name(layer.name)
    node_name = layer.onnx_node or ""
    if not node_name and layer.onnx_nodes:
        node_name = layer.onnx_nodes[0]
    if not _is_meaningful(node_name):
        return layer_name
    if modules_in(node_name) or not _is_meaningful(layer_name):
        return node_name
    return layer_name


def _is_meaningful(name: str) -> bool:
    """Whether the name is more than a number that the exporter gave."""
    return bool(name) and not _NUMBERED_BY_EXPORTER.fullmatch(original_tensor_name(name))


def modules_in(name: str) -> tuple[str, ...]:
    """The modules that a name spells out: `decoder` and `up1`, for `/decoder/up1/Conv`."""
    return tuple(filter(None, name.split("/")))[:-1]


def is_tflite(settings: Iterable[Setting], names: Iterable[str]) -> bool:
    """Whether the model is a TFLite one, by the runtime that its settings name or else by its layers' `names`.

    Only TensorFlow's converter makes names that contain `;` or end in `:0`.
    """
    sessions = {setting.value for setting in settings if setting.key == "session_name"}
    if sessions == {"tflitert"}:
        return True
    return "onnxrt" not in sessions and any(";" in name or name.endswith(":0") for name in names)


def common_path_prefix(paths: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """The parts with which all the paths begin."""
    alike = takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))
    return tuple(parts[0] for parts in alike)
