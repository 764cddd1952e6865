"""What is known of each SoC, and how to tell which one is meant."""

import re
from collections.abc import Sequence

from msgspec import Struct

from tidlperf.errors import usage_error


class Soc(Struct, frozen=True):
    name: str
    aliases: tuple[str, ...]
    cores: int | None
    mhz: int
    macs_per_cycle: int | None
    l2_kb: int
    msmc_kb: int
    ddr_gb_per_s: float | None
    device_id: int | None  # DEVICE_NAME in its device config, which several SoCs may share; None where unknown


# Name, other names, C7x cores, MHz, 8-bit MACs a cycle, L2 and MSMC in KB, DDR in GB/s, and DEVICE_NAME.
SOCS = (
    Soc("J721E", ("TDA4VM", "AM68PA", "BeagleBone AI-64"), 1, 1000, 4096, 448, 7968, 17.1, 0),
    Soc("J721S2", ("AM68A", "TDA4VE", "TDA4AL", "TDA4VL"), 1, 1000, 4096, 448, 3872, 34.1, 1),
    Soc("J784S4", ("AM69A", "TDA4VH", "TDA4AH", "TDA4VP", "TDA4AP"), 4, 1000, 4096, 448, 3072, 68.3, 1),
    Soc("J742S2", ("TDA4VPE", "TDA4APE"), 2, 1000, 4096, 448, 3072, 34.1, None),
    Soc("J722S", ("AM67A", "TDA4AEN", "TDA4VEN", "BeagleY-AI"), 2, 1000, 1024, 224, 2048, 14.9, 4),
    Soc("AM62A", ("AM62A7", "AM62A3"), 1, 850, 1024, 224, 1024, 14.9, 4),
    Soc("TDA54", (), None, 1500, None, 3056, 24576, None, 4),
)
MOST_CORES = max(soc.cores or 1 for soc in SOCS)
_J721E = SOCS[0]
# The J721S2 and the J784S4 have one device id, and release 8.6 gives them the same, smaller MSMC.
_SHARED_ID = 1
_SHARED_MSMC_KB = 2944


def _key(name: str) -> str:
    """The name in capitals and digits alone, so that case and punctuation do not matter."""
    return re.sub(r"[^A-Z0-9]", "", name.upper())


_BY_KEY = {_key(name): (name, soc) for soc in SOCS for name in (soc.name, *soc.aliases)}


def find_soc(name: str | None) -> Soc | None:
    """The SoC with this name or alias, or None."""
    _, soc = _BY_KEY.get(_key(name or ""), (None, None))
    return soc


def part_name(name: str | None) -> str | None:
    """The name as the table spells it: `tda4vm` is `TDA4VM`, which is a J721E."""
    spelling, _ = _BY_KEY.get(_key(name or ""), (None, None))
    return spelling


def soc_named(name: str) -> Soc:
    """The SoC with this name or alias. An unknown name is a usage error, which suggests the closest one."""
    if soc := find_soc(name):
        return soc
    import difflib

    # Prefer a name whose letters were only swapped, as in TDA4MV.
    anagrams = [key for key in _BY_KEY if sorted(key) == sorted(_key(name))]
    close_keys = anagrams or difflib.get_close_matches(_key(name), _BY_KEY, n=1)
    hint = f"Did you mean {part_name(close_keys[0])}? " if close_keys else ""
    known = ", ".join(spelling for spelling, _ in _BY_KEY.values())
    raise usage_error(
        "Unknown SoC {name}.",
        "{hint}Known: {known}. For another part, give {--clock-mhz}.",
        name=repr(name),
        hint=hint,
        known=known,
    )


def socs_matching_config(l2_kb: int | None, msmc_kb: int | None, device_id: int | None) -> Sequence[Soc]:
    """The SoCs that a device config may describe, from its L2 size, its MSMC size and its DEVICE_NAME number.

    The memory sizes are trusted over the number, because real configs sometimes have the wrong number.
    """
    same_l2 = [soc for soc in SOCS if soc.l2_kb == l2_kb]
    same_memory = []
    for soc in same_l2:
        has_release_8_6_size = soc.device_id == _SHARED_ID and msmc_kb == _SHARED_MSMC_KB
        if msmc_kb == soc.msmc_kb or has_release_8_6_size:
            same_memory.append(soc)
    same_id = []
    if device_id is not None:
        same_id = [soc for soc in SOCS if soc.device_id == device_id & 0xFF]  # the low byte is the device
    # The number wins in one case: a J721E config whose MSMC size was lowered until it equals another SoC's.
    if same_memory and l2_kb == _J721E.l2_kb and same_id == [_J721E]:
        return same_id
    same_l2_and_id = [soc for soc in same_l2 if soc in same_id]
    return same_memory or same_l2_and_id or same_l2 or same_id
