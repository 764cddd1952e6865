"""Works a whole result out from measurements, stage by stage. Logs, tickets and saved reports all come this way."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import asdict, replace

from tidlperf.analysis.budget import goal_for
from tidlperf.analysis.call import CallTimers, divide_call
from tidlperf.analysis.call_result import contradiction_of, may_time
from tidlperf.analysis.expectations import contradiction, is_under_floor
from tidlperf.analysis.findings import with_advice
from tidlperf.analysis.hardware import ASSUMED_MHZ
from tidlperf.analysis.layers import Place, with_layers
from tidlperf.analysis.options import Choice, Options
from tidlperf.analysis.plan import with_budget
from tidlperf.analysis.sections.dividing import divided, divided_as_before
from tidlperf.analysis.sharing import placed
from tidlperf.analysis.traffic import network_traffic
from tidlperf.analysis.turn import is_one_turn
from tidlperf.model.types import LayerSource
from tidlperf.notices import Notice, Warn, notice, ordered
from tidlperf.profile.network import MeasuredNetwork, Profile
from tidlperf.profile.result import Measurements, Result
from tidlperf.profile.types import Layer
from tidlperf.records import recast

# The warnings that this module gives. Any that came with the measurements are from an earlier assessment.
_ASSESSED_CODES = {
    warning.value.code
    for warning in (
        Warn.ESTIMATE_ONLY_COMPILER,
        Warn.RESULT_DIFFERS,
        Warn.LAYERS_EXCEED,
        Warn.CLOCK_ASSUMED,
        Warn.SOC_ASSUMED,
        Warn.UNDER_FLOOR,
        Warn.IMPLAUSIBLE_ESTIMATE,
        Warn.CALL_EXCEEDS,
    )
}
_FLOORS_ONLY: dict[LayerSource, Warn] = {
    "artifacts": Warn.ESTIMATE_ONLY_FLOOR,
    "deployed-onnx": Warn.ESTIMATE_ONLY_DEPLOYED,
    "onnx": Warn.ESTIMATE_ONLY_ONNX,
}


def assess(
    measurements: Measurements, options: Options | None = None, choice: Choice | None = None, *, advise: bool = True
) -> Result:
    """The result of these measurements. `options` may set its budget, rates and cores, and `choice` its sections.

    A result is measurements too, and may be assessed again: what was worked out before is then left behind.
    Without `advise` it gets no findings, for a caller that assesses hundreds of runs and shows none.
    """
    options = options or Options()
    places = _places(measurements.profiles)
    profiles = [
        profile_of(network, place, choice) for network, place in zip(measurements.profiles, places, strict=True)
    ]
    result = recast(recast(measurements, Measurements), Result, profiles=tuple(profiles))
    result = placed(result, options)
    warnings = list(with_network_names([_estimate_warnings(profile) for profile in profiles], profiles))
    warnings += [item for item in measurements.warnings if item.code not in _ASSESSED_CODES]
    if result.turn_ms and not is_one_turn(result):
        result = replace(result, turn_ms=None)
        warnings.append(notice(Warn.CALL_UNUSED))
    warnings += with_network_names([list(_profile_warnings(profile)) for profile in profiles], profiles)
    result = replace(result, warnings=ordered(warnings))
    if advise:
        result = with_advice(result)
    return with_budget(result, goal_for(result, options))


def _places(networks: Sequence[MeasuredNetwork]) -> Iterator[Place]:
    """Where each network stands in the report: its number, and the index of its first subgraph."""
    subgraph_count = sum(len(network.subgraphs) for network in networks)
    first_subgraph = 0
    for number, network in enumerate(networks):
        yield Place(number, first_subgraph, numbered=subgraph_count > 1, titled=len(networks) > 1)
        first_subgraph += len(network.subgraphs)


def profile_of(network: MeasuredNetwork, place: Place, choice: Choice | None = None) -> Profile:
    """One network's profile: its ranked layers, its call and traffic, and its sections."""
    profile = recast(
        recast(network, MeasuredNetwork),
        Profile,
        number=place.network,
        title=network.name if place.titled else None,
        subgraphs=(),
        arm_nodes=tuple(replace(node, network=place.network) for node in network.arm_nodes),
    )
    profile = with_layers(profile, network.subgraphs, place)
    profile = _with_call_and_traffic(profile)
    return divided(profile, choice) if choice else divided_as_before(profile)


def _with_call_and_traffic(profile: Profile) -> Profile:
    """The profile with its traffic and accuracy, and with result.yaml's time for the call where the run has none."""
    evaluation = profile.evaluation
    if evaluation and contradiction_of(evaluation, profile):
        evaluation = None
    if evaluation:
        profile = replace(profile, accuracy=evaluation.accuracy)
    if not may_time(profile):
        evaluation = None
    if not profile.call_was_timed:
        profile = replace(profile, call=divide_call(profile, CallTimers(evaluation=evaluation)))
    return replace(profile, **asdict(network_traffic(profile, evaluation)))


def with_network_names(warnings: Sequence[list[Notice]], networks: Sequence[MeasuredNetwork]) -> Iterator[Notice]:
    """Each network's warnings, with its name if the report has several. One that networks share gets no name."""
    network_counts = Counter(
        (warning.message, warning.file, warning.line) for of_network in warnings for warning in ordered(of_network)
    )
    for of_network, network in zip(warnings, networks, strict=True):
        for warning in of_network:
            if network_counts[warning.message, warning.file, warning.line] > 1:
                yield warning
            else:
                yield replace(warning, network=network.name if len(networks) > 1 else None)


def _estimate_warnings(profile: Profile) -> list[Notice]:
    """The warning that says what stands in for a trace. Empty for a network that has one."""
    if profile.origin.measured:
        return []
    if profile.call_is_from_result:
        return [notice(Warn.ESTIMATE_ONLY_CALL)]
    if profile.origin.has_times:
        return [notice(Warn.ESTIMATE_ONLY_COMPILER)]
    return [notice(_FLOORS_ONLY[profile.conditions.layer_source])]


def _profile_warnings(profile: Profile) -> Iterator[Notice]:
    """The warnings that follow from a profile's figures alone, and so may change with its clock or its SoC."""
    if profile.evaluation and (differs := contradiction_of(profile.evaluation, profile)):
        yield differs
    yield from _reconciliation_warnings(profile)
    if not (profile.soc or profile.origin.has_times):
        yield notice(Warn.SOC_ASSUMED)
    too_fast = tuple(layer.label for layer in profile.layers if is_under_floor(layer))
    if too_fast and profile.origin.measured:
        yield notice(Warn.UNDER_FLOOR, layers=too_fast)
    yield from _implausible_estimate_warnings(profile)
    if profile.call and profile.call.is_too_short:
        yield notice(Warn.CALL_EXCEEDS, parts_ms=profile.call.parts_ms, wall_ms=profile.call.wall_ms)


def _reconciliation_warnings(profile: Profile) -> Iterator[Notice]:
    """The warnings on subgraphs whose layers do not add up to their total."""
    is_named = len(profile.subgraphs) > 1 or profile.conditions.chosen_place
    for subgraph in profile.subgraphs:
        reconciliation = subgraph.reconciliation
        if reconciliation.status == "exceeds" and reconciliation.gap_cycles and reconciliation.reference_cycles:
            excess = -reconciliation.gap_cycles / reconciliation.reference_cycles
            name = subgraph.name if is_named else None
            yield notice(Warn.LAYERS_EXCEED, subgraph=name, excess=excess, mhz=profile.clock.mhz)
        if reconciliation.may_be_the_clock(profile.clock) and profile.clock.mhz == ASSUMED_MHZ:  # not a borrowed clock
            yield notice(Warn.CLOCK_ASSUMED)


def _implausible_estimate_warnings(profile: Profile) -> Iterator[Notice]:
    """The warning on layers whose estimates contradict their shapes, with the slowest one's tensor as its example."""
    doubted = [layer for layer in profile.layers if layer.estimate_implausible]
    if not doubted:
        return
    slowest = doubted[0]
    if tensor := contradiction(slowest, profile.subgraph_of(slowest.key).by_id):
        share = _estimated_cycles(doubted) / (_estimated_cycles(profile.layers) or 1)
        labels = tuple(layer.label for layer in doubted)
        yield notice(Warn.IMPLAUSIBLE_ESTIMATE, layers=labels, **asdict(tensor), share=share)


def _estimated_cycles(layers: Iterable[Layer]) -> int:
    return sum(layer.estimate.cycles or 0 for layer in layers if layer.estimate)
