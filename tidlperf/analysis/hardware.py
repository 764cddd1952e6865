"""Which SoC and clock the figures are for, and how that is known."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct

from tidlperf.analysis.expectations import PeakRates
from tidlperf.analysis.options import Options
from tidlperf.errors import input_error
from tidlperf.model.types import DEVICE_KEYS, THROUGHPUT_MODE, Model
from tidlperf.notices import Notice, Warn, notice
from tidlperf.profile.types import Clock, CycleOrigin, Hardware
from tidlperf.socs import MOST_CORES, SOCS, Soc, find_soc, part_name, socs_matching_config
from tidlperf.trace.recording import Recording
from tidlperf.units import comma_list

ASSUMED_MHZ = 1000
_SLOWEST_MHZ = 500  # of the cheapest speed grades
_MOST_TRUSTED_FIRST = ("option", "log", "soc", "assumed")
_SocSource = Literal["option", "log", "param", "config"]  # what can name the SoC, the most trusted first


class TargetHardware(Struct, frozen=True):
    """The clock and the SoC that a network's figures are for, with the warnings from finding them out."""

    clock: Clock
    soc: Hardware | None
    warnings: list[Notice]

    def cores_of(self, model: Model, *, multi_core: bool) -> int:
        """The number of C7x cores that one call occupies. `multi_core` says that an inference is divided over several.

        Where a call uses several cores and no setting counts them, it is taken to use all.
        """
        all_cores = self.soc.cores if self.soc and self.soc.cores else MOST_CORES
        if multi_core:
            return max(2, model.stated_cores or min(model.int_setting("NUMCORES") or all_cores, MOST_CORES))
        if (
            model.inference_mode == THROUGHPUT_MODE
        ):  # each core runs one item of the batch, so a small batch leaves cores idle
            return min(model.stated_cores or all_cores, model.stated_batch or all_cores)
        return 1

    def rates(self, origin: CycleOrigin, model: Model, *, multi_core: bool = False) -> PeakRates:
        """The peak rates of the MMA and of DDR, from which the layers' floors (their least possible cycles) follow."""
        if model.layer_source == "onnx":  # not compiled yet, so it may come to use all the cores
            socs: Sequence[Hardware | Soc] = [self.soc] if self.soc else SOCS
            peak = max((candidate.macs_per_cycle or 0) * (candidate.cores or 0) for candidate in socs)
            return PeakRates(peak or None)
        soc = self.soc
        if soc is None:
            # Measured or estimated layers get no floor from a guessed SoC. Where floors are the only figures, take the
            # fastest SoC, whose floors hold for every other.
            if origin.has_times:
                return PeakRates()
            return PeakRates(max(known.macs_per_cycle or 0 for known in SOCS))
        cores = self.cores_of(model, multi_core=True) if multi_core else 1
        macs_per_cycle = None if soc.macs_per_cycle is None else soc.macs_per_cycle * cores
        # GB/s times 1000 is bytes per microsecond, and MHz is cycles per microsecond.
        ddr_bytes_per_cycle = None if soc.ddr_gb_per_s is None else soc.ddr_gb_per_s * 1000 / self.clock.mhz
        return PeakRates(macs_per_cycle, ddr_bytes_per_cycle)


def identify_hardware(options: Options, recording: Recording | None, model: Model) -> TargetHardware:
    """The SoC and the clock, each from the most trusted of the options, the recording and the artifacts."""
    part_names = _part_names(options, recording, model)
    candidates = _candidate_socs(part_names, model)
    warnings = list(_config_conflicts(model))
    if not candidates:
        return TargetHardware(_clock(options, recording, soc_mhz=None), None, warnings)
    source = next(iter(candidates))  # the most trusted
    socs = candidates[source]
    compiled_for = candidates.get("param") or candidates.get("config")  # both come from the artifacts
    if source in ("option", "log") and compiled_for and socs[0] not in compiled_for:
        compiled_names = tuple(soc.name for soc in compiled_for)
        warnings.append(notice(Warn.SOC_CONFLICT, chosen=socs[0].name, compiled=compiled_names))
    hardware = Hardware(
        candidates=tuple(soc.name for soc in socs),
        source=source,
        part=part_names.get(source),
        **{name: _agreed(socs, name) for name in ("cores", "macs_per_cycle", "l2_kb", "msmc_kb", "ddr_gb_per_s")},
    )
    return TargetHardware(_clock(options, recording, soc_mhz=_agreed(socs, "mhz")), hardware, warnings)


def _part_names(options: Options, recording: Recording | None, model: Model) -> dict[_SocSource, str | None]:
    """The SoC's part name by each source, the most trusted first: --soc, the recording, the model's settings."""
    recorded = None
    if recording:
        recorded = part_name(recording.soc) or part_name(recording.variables.get("SOC"))
    target_device = model.setting("target_device")
    return {
        "option": part_name(options.soc),
        "log": recorded,
        "param": part_name(target_device.value if target_device else None),
    }


def _candidate_socs(part_names: dict[_SocSource, str | None], model: Model) -> dict[_SocSource, Sequence[Soc]]:
    """The SoCs that each source points to, the most trusted source first. A config's memory sizes may fit several."""
    candidates: dict[_SocSource, Sequence[Soc]] = {}
    for source, part in part_names.items():
        if soc := find_soc(part):
            candidates[source] = [soc]
    fitting = socs_matching_config(
        model.int_setting("L2MEMSIZE_KB"), model.int_setting("MSMCSIZE_KB"), model.int_setting("DEVICE_NAME")
    )
    if fitting:
        candidates["config"] = fitting
    return candidates


def _agreed(socs: Sequence[Soc], attribute: str) -> Any:
    """The value that all these SoCs have for the attribute. None where they differ."""
    values = {getattr(soc, attribute) for soc in socs}
    return values.pop() if len(values) == 1 else None


def _clock(options: Options, recording: Recording | None, soc_mhz: float | None) -> Clock:
    if options.clock_mhz:
        return Clock(_int_if_whole(options.clock_mhz), "option")
    if recording and recording.c7x_mhz:
        return Clock(_int_if_whole(recording.c7x_mhz), "log")
    if soc_mhz:
        return Clock(soc_mhz, "soc")
    return Clock(ASSUMED_MHZ, "assumed")


def on_one_clock(
    targets: Sequence[TargetHardware], names: Sequence[str], recordings: Sequence[Recording | None]
) -> list[TargetHardware]:
    """The networks' targets, all on the most trusted of their clocks, since a report has only one clock.

    A network that does not know its SoC takes another's. Networks with different known clocks are refused. `names` and
    `recordings` have an entry for each network, but `recordings` is empty where there is no log.
    """
    names_by_recorded_mhz = {
        recording.c7x_mhz: name
        for recording, name in zip(recordings, names, strict=False)
        if recording and recording.c7x_mhz
    }
    names_by_soc_mhz = {
        target.clock.mhz: name for target, name in zip(targets, names, strict=True) if target.clock.source == "soc"
    }
    # A clock that was read from the board overrides the SoCs' usual clocks, so those count only where none was read.
    names_by_mhz = names_by_recorded_mhz or names_by_soc_mhz
    if len(names_by_mhz) > 1:
        descriptions = comma_list(f"{name} at {mhz:g} MHz" for mhz, name in names_by_mhz.items())
        raise input_error(
            "clocks-differ",
            "These ran at different clocks ({each}), and a report can have only one clock.",
            "Compare them with {tidlperf compare}, or pick one with {--subgraph NAME}.",
            each=descriptions,
        )
    clock = min((target.clock for target in targets), key=lambda clock: _MOST_TRUSTED_FIRST.index(clock.source))
    soc = next((target.soc for target in targets if target.soc), None)
    on_that_clock = []
    for target in targets:
        warnings = target.warnings
        if clock.source == "log" and target.clock.source != "log":
            warnings = [*warnings, notice(Warn.CLOCK_BORROWED_RUN, mhz=clock.mhz)]
        on_that_clock.append(TargetHardware(clock, target.soc or soc, warnings))
    return on_that_clock


def clock_range(clock: Clock) -> tuple[float, float]:
    """The least and the most that a time could really be, as multiples of the time at this clock.

    An assumed clock may really be anything from `_SLOWEST_MHZ` to `ASSUMED_MHZ`.
    """
    if clock.source != "assumed":
        return 1, 1
    return min(1, clock.mhz / ASSUMED_MHZ), max(1, clock.mhz / _SLOWEST_MHZ)


def _int_if_whole(mhz: float) -> float:
    return int(mhz) if mhz == int(mhz) else mhz


def _config_conflicts(model: Model) -> Iterator[Notice]:
    """A warning for each device setting that the model's files give different values."""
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
