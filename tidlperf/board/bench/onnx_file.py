"""The few facts that running an ONNX file needs. A board need not have the onnx package."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# The numbers of the fields in onnx.proto.
_GRAPH = 7
_NODE, _INITIALIZER = 1, 5
_OP_TYPE = 4
_EXTERNAL_DATA = 13
_KEY, _VALUE = 1, 2
# Protobuf's wire types.
_VARINT, _WITH_LENGTH = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class OnnxFacts(NamedTuple):
    operators: list[str]  # without Constant, which ONNX Runtime turns into weights as it loads
    weight_files: list[str]  # relative to the model's folder


def read_onnx_facts(path: Path) -> OnnxFacts | None:
    """An ONNX file's operators and weight files. None if it cannot be read as a model: the runtime will say why."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _facts_in(data)
    except (OSError, ValueError, LookupError):
        return None


def _facts_in(data: mmap.mmap) -> OnnxFacts:
    """Walks the protobuf in `data`. Each message is handled as the slice of `data` that holds it."""

    def texts(message: slice, number: int) -> list[str]:
        return [data[field].decode() for field in _fields(data, message, number)]

    (graph,) = _fields(data, slice(0, len(data)), _GRAPH)
    operators = []
    for node in _fields(data, graph, _NODE):
        operators += [name for name in texts(node, _OP_TYPE) if name != "Constant"]
    # A tensor that is stored outside the model has key-value entries, of which "location" names its file.
    weight_files = []
    for tensor in _fields(data, graph, _INITIALIZER):
        for entry in _fields(data, tensor, _EXTERNAL_DATA):
            if texts(entry, _KEY) == ["location"]:
                weight_files += texts(entry, _VALUE)
    return OnnxFacts(operators, sorted(set(weight_files)))


def _fields(data: mmap.mmap, message: slice, number: int) -> Iterator[slice]:
    """The slices of `data` that hold a protobuf message's field `number`, which is a text or a message."""
    position = message.start
    while position < message.stop:
        tag, position = _varint(data, position)
        field, wire_type = divmod(tag, 8)  # the low three bits are the wire type
        if wire_type == _VARINT:
            _, position = _varint(data, position)
        elif wire_type == _WITH_LENGTH:
            length, start = _varint(data, position)
            position = start + length
            if field == number:
                yield slice(start, position)
        else:
            position += _FIXED_BYTES[wire_type]


def _varint(data: mmap.mmap, position: int) -> tuple[int, int]:
    """Decodes the protobuf varint at `position`. Returns its value, and the position after it."""
    value = 0
    for index in range(10):  # 64 bits take ten bytes at most
        byte = data[position + index]
        # Each byte has seven bits of the value, the lowest first. Its top bit says that another byte follows.
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, position + index + 1
    raise ValueError("not a number")
