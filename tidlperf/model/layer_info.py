"""`*.layer_info.txt`: layer id, data id and full name."""

import re

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.model.types import FormatError, ModelLayer

_LINE = re.compile(r"\s*([0-9]{1,6})\s+(-?[0-9]{1,9})(?:\s(.*))?")
_MODE = re.compile(r"([0-9]{1,4}|TIDL_[A-Z_]+)\s+(\S.*)")


def read_layer_info(text: str) -> tuple[list[ModelLayer], bool]:
    """The layers, and whether the file is of a low-latency multi-core build."""
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if match := _LINE.fullmatch(line):
            rows.append((int(match[1]), int(match[2]), (match[3] or "").strip()))
        elif line.strip():
            raise FormatError(f"line {number} is not '<id> <data id> <name>'")
    if not rows or len({row[0] for row in rows}) < len(rows):
        raise FormatError("it has no layers, or repeats a layer id")
    # A name can be a bare number, so only the whole file can show a fourth field.
    modes = [_MODE.fullmatch(rest) for _, _, rest in rows]
    names = [mode[2] for mode in modes if mode] if all(modes) else [rest for _, _, rest in rows]
    layers = [ModelLayer(id=row[0], data_id=row[1], name=name or None) for row, name in zip(rows, names, strict=True)]
    return _mark_data_layers(layers), all(modes)


def _mark_data_layers(layers: list[ModelLayer]) -> list[ModelLayer]:
    """Outputs and the first input have data id 0. Another input is followed by its `_netFormat` conversion."""
    last_id = {layer.name: layer.id for layer in layers}
    marked = []
    leading = True
    for layer in layers:
        converted = last_id.get(f"{layer.name}_netFormat", -1) > layer.id
        leading = leading and (converted or layer.data_id == 0)
        if leading:
            layer = replace(layer, type=layer_types.DATA)
        elif layer.data_id == 0:
            layer = replace(layer, type=layer_types.DATA, name=None)  # the file gives an output the input's name
        marked.append(layer)
    return marked
