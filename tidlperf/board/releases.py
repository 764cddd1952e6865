"""Which release of TI's tools compiled a network, by the version at the start of its `*_net.bin`."""

from __future__ import annotations

import struct
from pathlib import Path

# The version is a date in hexadecimal digits. It changes within a release too, so this list is not whole.
_RELEASES = {
    0x20230208: "8.6 (inferred)",
    0x20230802: "9.0 (inferred)",
    0x20240401: "9.2 (inferred)",
    0x20241120: "10.01.04",
    0x20250429: "11.00.06",
    0x20250630: "11.00.07 or 11.00.08",
    0x20250821: "11.01.06",
    0x20251208: "11.02.04",
    0x20260423: "11.02.12",
}
_VERSION = struct.Struct("<I")


def is_a_version(number: int) -> bool:
    """Whether a number could be a network's version: in hexadecimal it reads as a date, 20YYMMDD."""
    digits = f"{number:08x}"
    return len(digits) == 8 and digits.isdigit() and digits.startswith("20")


def net_version(path: Path) -> int | None:
    """The version that a `*_net.bin` starts with. None where it cannot be read, or starts with no version."""
    try:
        with path.open("rb") as file:
            (version,) = _VERSION.unpack(file.read(_VERSION.size))
    except (OSError, struct.error):
        return None
    return int(version) if is_a_version(version) else None


def known_release(version: int | None) -> str | None:
    """The name of the release that writes this version, or None if it is unknown.

    A name that is only inferred gives None too, since a later release may write the same version.
    """
    name = _RELEASES.get(version or 0)
    return None if name is None or "inferred" in name else name


def version_of_release(name: str | None) -> int | None:
    """The version that the release of that name writes, if it is known."""
    for version, release in _RELEASES.items():
        if release == name:
            return version
    return None


def release_name(version: int) -> str:
    """The name of a version's release, to follow the word "release". An unknown one is named by its date."""
    digits = f"{version:08x}"
    return _RELEASES.get(version, f"dated {digits[:4]}-{digits[4:6]}-{digits[6:]}")
