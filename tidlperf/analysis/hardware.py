"""Which SoC and clock the figures are for, and how that is known."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct

from tidlperf.analysis.expectations import Rates
from tidlperf.analysis.options import Options
from tidlperf.errors import refusal
from tidlperf.model.types import DEVICE_KEYS, THROUGHPUT_MODE, Model
from tidlperf.notices import Notice, Warn, notice
from tidlperf.profile.types import Clock, Hardware, Origin
from tidlperf.socs import MOST_CORES, SOCS, Soc, find_soc, part_name, socs_fitting
from tidlperf.trace.recording import Recording
from tidlperf.units import listing

ASSUMED_MHZ = 1000
_SLOWEST_MHZ = 500  # of the cheapest speed grades
_MOST_TRUSTED_FIRST = ("option", "log", "soc", "assumed")
_Claimant = Literal["option", "log", "param", "config"]


class Target(Struct, frozen=True):
    clock: Clock
    soc: Hardware | None
    warnings: list[Notice]

    def cores_of(self, model: Model, *, multi_core: bool) -> int:
        """The number of cores that a call occupies: all of them, where it is several and nothing says how many."""
        every = self.soc.cores if self.soc and self.soc.cores else MOST_CORES
        if multi_core:
            return max(2, model.stated_cores or min(model.number("NUMCORES") or every, MOST_CORES))
        if model.mode == THROUGHPUT_MODE:
            return min(model.stated_cores or every, model.stated_batch or every)
        return 1

    def rates(self, origin: Origin, model: Model, *, multi_core: bool = False) -> Rates:
        """The peak rates of the cores that ran a table. With no SoC, floors take the fastest known."""
        if model.layer_source == "onnx":  # it may yet be compiled for every core
            socs: Sequence[Hardware | Soc] = [self.soc] if self.soc else SOCS
            peak = max((each.macs_per_cycle or 0) * (each.cores or 0) for each in socs)
            return Rates(peak or None)
        if (soc := self.soc) is None:
            return Rates() if origin.has_times else Rates(max(known.macs_per_cycle or 0 for known in SOCS))
        cores = self.cores_of(model, multi_core=True) if multi_core else 1
        macs_per_cycle = None if soc.macs_per_cycle is None else soc.macs_per_cycle * cores
        ddr_bytes_per_cycle = None if soc.ddr_gb_per_s is None else soc.ddr_gb_per_s * 1000 / self.clock.mhz
        return Rates(macs_per_cycle, ddr_bytes_per_cycle)


def identify(options: Options, recording: Recording | None, model: Model) -> Target:
    target = model.setting("target_device")
    recorded_part = None
    if recording:
        recorded_part = part_name(recording.soc) or part_name(recording.variables.get("SOC"))
    parts: dict[_Claimant, str | None] = {
        "option": part_name(options.soc),
        "log": recorded_part,
        "param": part_name(target.value if target else None),
    }
    claims: dict[_Claimant, Sequence[Soc]] = {}
    for source, part in parts.items():
        if claimed := find_soc(part):
            claims[source] = [claimed]
    if fitting := socs_fitting(*(model.number(key) for key in ("L2MEMSIZE_KB", "MSMCSIZE_KB", "DEVICE_NAME"))):
        claims["config"] = fitting
    claimant = next(iter(claims), None)
    socs = claims[claimant] if claimant else []

    def shared(name: str) -> Any:
        values = {getattr(soc, name) for soc in socs}
        return values.pop() if len(values) == 1 else None

    if options.clock_mhz:
        clock = Clock(_plain(options.clock_mhz), "option")
    elif recording and recording.c7x_mhz:
        clock = Clock(_plain(recording.c7x_mhz), "log")
    elif shared("mhz"):
        clock = Clock(shared("mhz"), "soc")
    else:
        clock = Clock(ASSUMED_MHZ, "assumed")
    notices = list(_config_conflicts(model))
    if claimant is None:
        return Target(clock, None, notices)
    compiled = claims.get("param") or claims.get("config")
    if claimant in ("option", "log") and compiled and socs[0] not in compiled:
        notices.append(notice(Warn.SOC_CONFLICT, chosen=socs[0].name, compiled=tuple(soc.name for soc in compiled)))
    hardware = Hardware(
        candidates=tuple(soc.name for soc in socs),
        source=claimant,
        part=parts.get(claimant),
        **{name: shared(name) for name in ("cores", "macs_per_cycle", "l2_kb", "msmc_kb", "ddr_gb_per_s")},
    )
    return Target(clock, hardware, notices)


def on_one_clock(
    targets: Sequence[Target], names: Sequence[str], recordings: Sequence[Recording | None]
) -> list[Target]:
    """One report has one clock. A network that does not know its own takes the others', and so too its SoC."""
    recorded = {
        recording.c7x_mhz: name
        for recording, name in zip(recordings, names, strict=False)
        if recording and recording.c7x_mhz
    }
    by_soc = {
        target.clock.mhz: name for target, name in zip(targets, names, strict=True) if target.clock.source == "soc"
    }
    clocks = recorded or by_soc
    if len(clocks) > 1:
        each = listing(f"{name} at {mhz:g} MHz" for mhz, name in clocks.items())
        raise refusal(
            "clocks-differ",
            "These ran at different clocks ({each}), and a report can have only one clock.",
            "Compare them with {tidlperf compare}, or pick one with {--subgraph NAME}.",
            each=each,
        )
    clock = min((target.clock for target in targets), key=lambda clock: _MOST_TRUSTED_FIRST.index(clock.source))
    soc = next((target.soc for target in targets if target.soc), None)
    shared = []
    for target in targets:
        warnings = target.warnings
        if clock.source == "log" and target.clock.source != "log":
            warnings = [*warnings, notice(Warn.CLOCK_BORROWED_RUN, mhz=clock.mhz)]
        shared.append(Target(clock, target.soc or soc, warnings))
    return shared


def clock_range(clock: Clock) -> tuple[float, float]:
    """The least and the most that cycles could take, as multiples of their time at this clock."""
    if clock.source != "assumed":
        return 1, 1
    return min(1, clock.mhz / ASSUMED_MHZ), max(1, clock.mhz / _SLOWEST_MHZ)


def _plain(mhz: float) -> float:
    return int(mhz) if mhz == int(mhz) else mhz


def _config_conflicts(model: Model) -> Iterator[Notice]:
    for key in DEVICE_KEYS:
        used = model.setting(key)
        # The compiler adds flags to DEVICE_NAME, and sets DATATYPE for each subgraph.
        if not used or key in ("DEVICE_NAME", "DATATYPE"):
            continue
        differing = [setting for setting in model.settings if setting.key == key and setting.value != used.value]
        if differing:
            other = differing[0]
            yield notice(
                Warn.CONFIG_CONFLICT, used.file, key=key, value=used.value, other=other.value, other_file=other.file
            )
