"""Reads `*_netLog.txt`: each layer's type, shapes, MACs and inputs.

The file refers to a layer by its data id, which is the id of its output buffer.
"""

import re

from msgspec import Struct

from tidlperf.layer_types import canonical_type
from tidlperf.model.types import FormatError, Shape
from tidlperf.units import plural

_COUNT = re.compile(r"Num of Layer Detected\s*:\s*([0-9]{1,6})")
_ROW = re.compile(r"\s*([0-9]{1,6})\s*\|\s*(\w{1,60})\s*\|(.*)")


class NetLogRow(Struct, frozen=True, kw_only=True):
    number: int
    type: str
    name_tail: str  # the file keeps only the last 50 characters of a name
    input_data_ids: tuple[int, ...]
    data_id: int | None  # None for an output, whose printed 0 means nothing
    input_shape: Shape | None
    output_shape: Shape | None
    macs: int


def read_netlog(text: str) -> list[NetLogRow]:
    """The file's rows. Raises FormatError if one is broken or missing, or if a data id repeats."""
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if match := _ROW.match(line):
            try:
                rows.append(_row(int(match[1]), match[2], match[3]))
            except ValueError:
                raise FormatError(f"line {number} is not a netLog row") from None
    count = _COUNT.search(text)
    if not rows:
        raise FormatError("it has no layer rows")
    if count and int(count[1]) != len(rows):
        raise FormatError(f"it lists {plural(len(rows), 'layer')}, but its header says {count[1]}")
    data_ids = [row.data_id for row in rows if row.data_id is not None]
    if len(set(data_ids)) < len(data_ids):
        raise FormatError("it repeats a data id")
    return rows


def _row(number: int, layer_type: str, rest: str) -> NetLogRow:
    """A netLog's row. `rest` is the text after its type. Raises ValueError if that is not a row's."""
    # Split from the right, because a name may contain `|`.
    name, _, _, output_count, inputs, output, in_shape, out_shape, macs = rest.rstrip().removesuffix("|").rsplit("|", 8)
    (data_id,) = _numbers(output)
    (mac_count,) = _numbers(macs)
    is_output = int(output_count) == -1  # this marks an output of the network
    return NetLogRow(
        number=number,
        type=canonical_type(layer_type),
        name_tail=name.strip(),
        input_data_ids=_numbers(inputs.replace("x", " ")),  # an unused slot holds `x`
        data_id=None if is_output else data_id,
        input_shape=_shape(in_shape),
        output_shape=_shape(out_shape),
        macs=mac_count,
    )


def _numbers(cell: str) -> tuple[int, ...]:
    """The integers in a cell. Raises ValueError if they are absurdly many or large."""
    numbers = tuple(map(int, cell.split()))
    if len(numbers) > 256 or any(abs(number) > 10**15 for number in numbers):
        raise ValueError(cell)
    return numbers


def _shape(cell: str) -> Shape | None:
    """The shape in a cell, or None if it is not a plausible one."""
    shape = _numbers(cell)
    is_plausible = 0 < len(shape) <= 8 and all(0 < size < 10**9 for size in shape)
    return shape if is_plausible else None
