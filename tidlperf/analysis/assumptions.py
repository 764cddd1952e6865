"""Gives measurements what they had only assumed or lacked: a clock, a SoC, or the time of the whole call.

Only the measurements change here. `assess` then works everything else out from them.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from tidlperf.analysis.assess import assess, profile_of
from tidlperf.analysis.call import CallTimers, call_at_other_clock, divide_call
from tidlperf.analysis.hardware import TargetHardware, identify_hardware
from tidlperf.analysis.layers import NetworkPosition
from tidlperf.analysis.options import Options
from tidlperf.analysis.reconcile import at_other_clock
from tidlperf.analysis.timing import unmeasured_subgraphs
from tidlperf.model.types import Model, ModelLayer, ModelSubgraph
from tidlperf.notices import Notice, Warn, notice
from tidlperf.profile.network import MeasuredNetwork, Profile
from tidlperf.profile.result import Measurements, Result
from tidlperf.profile.types import FLOORS, Clock, Hardware, TimedSubgraph
from tidlperf.records import recast


def with_options(saved: Measurements, options: Options) -> tuple[Measurements, set[str]]:
    """Applies --soc, --clock-mhz and --wall-ms to saved measurements, where those lack or only assumed the value.

    Also returns the names of the options that were applied, or that agree with what was saved.
    """
    saved, used = _with_given_hardware(saved, options)
    if options.wall_ms and _wall_ms_of(saved) in (None, options.wall_ms):
        used.add("wall_ms")
        saved = _with_wall_ms(saved, options.wall_ms)
    return saved, used


def _with_given_hardware(saved: Measurements, options: Options) -> tuple[Measurements, set[str]]:
    """The measurements on the SoC and clock that the options give, and which of those two options applied.

    A clock replaces only an assumed one. A SoC applies unless the clock is known and the saved SoC is another.
    """
    is_one_network = len(saved.profiles) == 1
    given = identify_hardware(options, None, saved.profiles[0].model if is_one_network else Model())
    clock_is_assumed = saved.clock.source == "assumed"
    used_options = set()
    new_soc = None
    conflicts = []
    if options.soc and given.soc:
        may_be_that_soc = saved.soc is None or given.soc.candidates[0] in saved.soc.candidates
        if may_be_that_soc or clock_is_assumed:
            used_options.add("soc")
            # Of the warnings on the hardware, only this one is new: that the model was compiled for another SoC.
            conflicts = [warning for warning in given.warnings if warning.code == Warn.SOC_CONFLICT.value.code]
            if saved.soc is None or saved.soc.candidates != given.soc.candidates:
                new_soc = given.soc
    clock = saved.clock
    if clock_is_assumed and (options.clock_mhz or "soc" in used_options):
        clock = given.clock
    if options.clock_mhz == clock.mhz:  # it was applied just now, or agrees with the saved clock
        used_options.add("clock_mhz")
    if new_soc or clock != saved.clock:
        saved = _on_hardware(saved, clock, new_soc, conflicts)
    return saved, used_options


def _wall_ms_of(saved: Measurements) -> float | None:
    """The time that was measured of a lone network's call, or of one turn of several networks."""
    if len(saved.profiles) > 1:
        return saved.turn_ms
    (network,) = saved.profiles
    return network.call.wall_ms if network.call and network.call_was_timed else None


def _with_wall_ms(saved: Measurements, wall_ms: float) -> Measurements:
    """The measurements with `wall_ms` as the time of one turn of several networks, or of a lone network's call."""
    if len(saved.profiles) > 1:
        return replace(saved, turn_ms=wall_ms)
    (network,) = saved.profiles
    if network.call_was_timed:
        return saved
    call = divide_call(network, CallTimers(given_ms=wall_ms))
    return replace(saved, profiles=(replace(network, call=call),))


def with_known_clock_shared(runs: Sequence[Measurements]) -> list[Measurements]:
    """The runs, with each assumed clock replaced by the clock that the other runs know, if those agree on one.

    Otherwise equal cycles would look 18% apart between an AM62A at 850 MHz and a run assumed to be at 1000 MHz.
    """
    known_mhz = {run.clock.mhz for run in runs if run.clock.source != "assumed"}
    if len(known_mhz) != 1:
        return list(runs)
    (mhz,) = known_mhz
    borrowed_warnings = [notice(Warn.CLOCK_BORROWED, mhz=mhz)]
    on_that_clock = []
    for run in runs:
        if run.clock.mhz == mhz:
            on_that_clock.append(run)
        else:
            on_that_clock.append(_on_hardware(run, Clock(mhz, "assumed"), soc=None, warnings=borrowed_warnings))
    return on_that_clock


def on_one_known_clock(results: Sequence[Result]) -> list[Result]:
    """The results on the one clock that some of them know. Any that had assumed another is assessed again."""
    pairs = zip(results, with_known_clock_shared(results), strict=True)
    return [result if lent is result else assess(lent) for result, lent in pairs]


def with_floors_for_estimates(profile: Profile, result: Result) -> Profile:
    """The profile with each layer's floor in place of its estimate, for comparing with a build that has only floors.

    A floor is the least number of cycles that the hardware needs, and so cannot be compared with an estimate.
    """
    if not profile.origin.has_times:
        return profile
    network = replace(recast(profile, MeasuredNetwork), origin=FLOORS)
    place = NetworkPosition(
        profile.number,
        profile.subgraphs[0].index,
        numbered=len(result.subgraphs) > 1,
        shows_network_name=result.sole_profile is None,
    )
    return profile_of(replace(network, subgraphs=_floors_of(network)), place)


def _on_hardware(run: Measurements, clock: Clock, soc: Hardware | None, warnings: Sequence[Notice]) -> Measurements:
    """The run moved to that clock and SoC, with `warnings` added. With no `soc`, each network keeps its own."""
    networks = [_network_on(network, clock, soc or network.soc) for network in run.profiles]
    time_scale = run.clock.mhz / clock.mhz
    own_warnings = [_with_times_scaled(warning, time_scale) for warning in run.warnings]
    return recast(run, Measurements, profiles=tuple(networks), warnings=(*own_warnings, *warnings))


def _network_on(network: MeasuredNetwork, clock: Clock, soc: Hardware | None) -> MeasuredNetwork:
    """The network moved to that clock and SoC.

    What depends on them is worked out again: the runtime's totals in cycles, the cores, the floors and the call.
    """
    subgraphs = tuple(at_other_clock(subgraph, network.clock.mhz, clock.mhz) for subgraph in network.subgraphs)
    moved = recast(network, MeasuredNetwork, clock=clock, soc=soc, subgraphs=subgraphs)
    # A multi-core network that does not state its number of cores is taken to use all that the SoC has.
    if soc != network.soc:
        cores_used = TargetHardware(clock, soc, []).cores_of(network.model, multi_core=network.conditions.multi_core)
        moved = replace(moved, cores_used=cores_used)
    if not moved.origin.has_times:  # its cycles are floors, which depend on the SoC
        moved = replace(moved, subgraphs=_floors_of(moved))
    return replace(moved, call=call_at_other_clock(moved))


def _floors_of(network: MeasuredNetwork) -> tuple[TimedSubgraph, ...]:
    """The network's subgraphs, with each layer's floor on its SoC as that layer's cycles."""
    compiled = []
    for subgraph in network.subgraphs:
        layers = (recast(layer, ModelLayer, estimate=None) for _, layer in sorted(subgraph.layers_by_id.items()))
        compiled.append(ModelSubgraph(subgraph.name, tuple(layers)))
    model = replace(network.model, subgraphs=tuple(compiled))
    return tuple(unmeasured_subgraphs(model, FLOORS, TargetHardware(network.clock, network.soc, [])))


def _with_times_scaled(warning: Notice, scale: float) -> Notice:
    """The warning with its times multiplied by `scale`, for another clock.

    Among the warnings about a log, only `TIMING_STEP` (a lasting change in the frames' time) quotes milliseconds.
    """
    before_ms = warning.evidence.get("before_ms")
    after_ms = warning.evidence.get("after_ms")
    is_step = warning.code == Warn.TIMING_STEP.value.code
    if not (is_step and isinstance(before_ms, float) and isinstance(after_ms, float)):
        return warning
    step = notice(
        Warn.TIMING_STEP,
        warning.file,
        warning.line,
        subgraph=warning.evidence.get("subgraph"),
        before_ms=before_ms * scale,
        after_ms=after_ms * scale,
    )
    return replace(step, network=warning.network)
