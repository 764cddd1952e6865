"""What is known of each SoC, and how to tell which one is meant."""

import re
from collections.abc import Sequence

from msgspec import Struct

from tidlperf.errors import usage


class Soc(Struct, frozen=True):
    name: str
    aliases: tuple[str, ...]
    cores: int | None
    mhz: int
    macs_per_cycle: int | None
    l2_kb: int
    msmc_kb: int
    ddr_gb_per_s: float | None
    device_id: int | None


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
# Release 8.6 gives the J721S2 and the J784S4 the same, smaller MSMC.
_SHARED_MSMC_KB = 2944


def _key(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "", name.upper())


_BY_KEY = {_key(name): (name, soc) for soc in SOCS for name in (soc.name, *soc.aliases)}


def find_soc(name: str | None) -> Soc | None:
    _, soc = _BY_KEY.get(_key(name or ""), (None, None))
    return soc


def part_name(name: str | None) -> str | None:
    """The name as the table spells it: `tda4vm` is `TDA4VM`, which is a J721E."""
    spelling, _ = _BY_KEY.get(_key(name or ""), (None, None))
    return spelling


def soc_named(name: str) -> Soc:
    if soc := find_soc(name):
        return soc
    import difflib

    swapped = [key for key in _BY_KEY if sorted(key) == sorted(_key(name))]
    close = swapped or difflib.get_close_matches(_key(name), _BY_KEY, n=1)
    hint = f"Did you mean {_BY_KEY[close[0]][0]}? " if close else ""
    known = ", ".join(name for name, _ in _BY_KEY.values())
    raise usage(
        "Unknown SoC {name}.",
        "{hint}Known: {known}. For another part, give {--clock-mhz}.",
        name=repr(name),
        hint=hint,
        known=known,
    )


def socs_fitting(l2_kb: int | None, msmc_kb: int | None, device_id: int | None) -> Sequence[Soc]:
    """The SoCs that a device config may mean. Memory sizes come first: real configs misnumber the device."""
    same_l2 = [soc for soc in SOCS if soc.l2_kb == l2_kb]
    exact = [soc for soc in same_l2 if msmc_kb in (soc.msmc_kb, _SHARED_MSMC_KB if soc.device_id == 1 else -1)]
    numbered = [soc for soc in SOCS if device_id is not None and soc.device_id == device_id & 0xFF]
    # A J721E whose MSMC was lowered to another part's size is still told by its number.
    if exact and l2_kb == 448 and numbered and numbered[0].device_id == 0:
        return numbered
    return exact or [soc for soc in same_l2 if soc in numbered] or same_l2 or numbered
