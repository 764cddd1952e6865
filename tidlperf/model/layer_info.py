"""Reads `*.layer_info.txt`. Each line has a layer's id, its data id (that of its output buffer) and its name."""

import re

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.model.types import FormatError, ModelLayer

_LINE = re.compile(r"\s*([0-9]{1,6})\s+(-?[0-9]{1,9})(?:\s(.*))?")
_MODE_AND_NAME = re.compile(r"([0-9]{1,4}|TIDL_[A-Z_]+)\s+(\S.*)")


def read_layer_info(text: str) -> tuple[list[ModelLayer], bool]:
    """The layers, and whether the build is a low-latency multi-core one.

    Such a build's file has a fourth field on every line: a mode, before the name.
    """
    layers = []
    for number, line in enumerate(text.split("\n"), 1):
        if match := _LINE.fullmatch(line):
            name = (match[3] or "").strip()
            layers.append(ModelLayer(id=int(match[1]), data_id=int(match[2]), name=name or None))
        elif line.strip():
            raise FormatError(f"line {number} is not '<id> <data id> <name>'")
    if not layers or len({layer.id for layer in layers}) < len(layers):
        raise FormatError("it has no layers, or repeats a layer id")
    # A name can be a bare number, which looks like a mode. So there are modes only if every line has one.
    modes_and_names = [_MODE_AND_NAME.fullmatch(layer.name or "") for layer in layers]
    has_modes = all(modes_and_names)
    if has_modes:
        names = [match[2] for match in modes_and_names if match]
        layers = [replace(layer, name=name) for layer, name in zip(layers, names, strict=True)]
    return _mark_data_layers(layers), has_modes


def _mark_data_layers(layers: list[ModelLayer]) -> list[ModelLayer]:
    """The layers, with the type set to Data for the network's inputs and outputs. The file itself gives no types.

    The inputs come first. The first one has data id 0, and each further one has a later layer `<name>_netFormat` that
    converts it. After the inputs, data id 0 marks an output.
    """
    last_id_by_name = {layer.name: layer.id for layer in layers}
    marked = []
    among_inputs = True
    for layer in layers:
        is_converted_later = last_id_by_name.get(f"{layer.name}_netFormat", -1) > layer.id
        if not is_converted_later and layer.data_id != 0:
            among_inputs = False
        if among_inputs:
            marked.append(replace(layer, type=layer_types.DATA))
        elif layer.data_id == 0:  # the file gives an output the input's name, so that name is dropped
            marked.append(replace(layer, type=layer_types.DATA, name=None))
        else:
            marked.append(layer)
    return marked
