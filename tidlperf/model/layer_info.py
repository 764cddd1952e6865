"""`*.layer_info.txt`: layer id, data id and full name."""

import re

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.model.types import FormatError, ModelLayer

_LINE = re.compile(r"\s*([0-9]{1,6})\s+(-?[0-9]{1,9})(?:\s(.*))?")
_MODE_AND_NAME = re.compile(r"([0-9]{1,4}|TIDL_[A-Z_]+)\s+(\S.*)")


def read_layer_info(text: str) -> tuple[list[ModelLayer], bool]:
    """The layers, and whether the file is of a low-latency multi-core build, which puts a mode before each name."""
    layers = []
    for number, line in enumerate(text.split("\n"), 1):
        if match := _LINE.fullmatch(line):
            name = (match[3] or "").strip()
            layers.append(ModelLayer(id=int(match[1]), data_id=int(match[2]), name=name or None))
        elif line.strip():
            raise FormatError(f"line {number} is not '<id> <data id> <name>'")
    if not layers or len({layer.id for layer in layers}) < len(layers):
        raise FormatError("it has no layers, or repeats a layer id")
    # A name can be a bare number, so only the whole file can show that its lines have modes.
    modes_and_names = [_MODE_AND_NAME.fullmatch(layer.name or "") for layer in layers]
    has_modes = all(modes_and_names)
    if has_modes:
        names = [match[2] for match in modes_and_names if match]
        layers = [replace(layer, name=name) for layer, name in zip(layers, names, strict=True)]
    return _mark_data_layers(layers), has_modes


def _mark_data_layers(layers: list[ModelLayer]) -> list[ModelLayer]:
    """The layers, with the type Data on the network's inputs, which come first, and on its outputs.

    Outputs and the first input have data id 0. Another input is followed by its `_netFormat` conversion.
    """
    last_id = {layer.name: layer.id for layer in layers}
    marked = []
    among_inputs = True
    for layer in layers:
        is_converted_later = last_id.get(f"{layer.name}_netFormat", -1) > layer.id
        if not is_converted_later and layer.data_id != 0:
            among_inputs = False
        if among_inputs:
            marked.append(replace(layer, type=layer_types.DATA))
        elif layer.data_id == 0:  # an output, which the file gives the input's name
            marked.append(replace(layer, type=layer_types.DATA, name=None))
        else:
            marked.append(layer)
    return marked
