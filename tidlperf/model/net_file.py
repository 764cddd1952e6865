"""The header of a compiled network, `*_net.bin`. The rest of the file is opaque."""

import struct
from pathlib import Path

from msgspec import Struct

from tidlperf import limits
from tidlperf.board.releases import is_a_version

_HEADER = struct.Struct("<3I")  # the version, the device and the count of layers


class NetHeader(Struct, frozen=True):
    version: int  # a date in hexadecimal digits, such as 0x20241120
    layers: int  # inputs, outputs and constants too


def read_net_header(path: Path) -> NetHeader | None:
    """The network's header, or None where the file cannot be read or does not start as a network does."""
    try:
        with path.open("rb") as file:
            version, _, layers = _HEADER.unpack(file.read(_HEADER.size))
    except (OSError, struct.error):
        return None
    if is_a_version(version) and 0 < layers <= limits.ROWS:
        return NetHeader(version, layers)
    return None
