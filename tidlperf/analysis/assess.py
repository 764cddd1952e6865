"""Works a whole result out from measurements, stage by stage. Logs, tickets and saved reports all come this way."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import asdict, replace

from tidlperf.analysis.budget import goal_for
from tidlperf.analysis.call import CallTimers, divide_call
from tidlperf.analysis.call_result import can_use_result_yaml, result_yaml_warning
from tidlperf.analysis.expectations import is_under_floor, misestimated_tensor
from tidlperf.analysis.findings import with_advice
from tidlperf.analysis.hardware import ASSUMED_MHZ
from tidlperf.analysis.layers import NetworkPosition, with_layers
from tidlperf.analysis.options import Options, SectionChoice
from tidlperf.analysis.plan import with_budget
from tidlperf.analysis.sections.dividing import divide_into_sections, with_stored_sections
from tidlperf.analysis.sharing import with_rates_and_cores
from tidlperf.analysis.traffic import network_traffic
from tidlperf.analysis.turn import is_one_turn
from tidlperf.model.types import LayerSource
from tidlperf.notices import Notice, Warn, notice, sort_by_severity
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
    measurements: Measurements,
    options: Options | None = None,
    choice: SectionChoice | None = None,
    *,
    advise: bool = True,
) -> Result:
    """Works out the profiles, warnings, findings and verdict from these measurements.

    `options` may set the budget, rates and cores, and `choice` the sections. An earlier `Result` may be passed, and is
    then worked out anew. Without `advise` there are no findings, which is quicker for a caller that shows none.
    """
    options = options or Options()
    places = _places(measurements.profiles)
    profiles = [
        profile_of(network, place, choice) for network, place in zip(measurements.profiles, places, strict=True)
    ]
    only_measured = recast(measurements, Measurements)  # drops what an earlier assessment worked out
    result = recast(only_measured, Result, profiles=tuple(profiles))
    result = with_rates_and_cores(result, options)  # applies --rate and --core
    warnings = list(with_network_names([_estimate_warnings(profile) for profile in profiles], profiles))
    warnings += [item for item in measurements.warnings if item.code not in _ASSESSED_CODES]
    if result.turn_ms and not is_one_turn(result):  # --wall-ms was given, but no single turn covers the networks
        result = replace(result, turn_ms=None)
        warnings.append(notice(Warn.CALL_UNUSED))
    warnings += with_network_names([list(_profile_warnings(profile)) for profile in profiles], profiles)
    result = replace(result, warnings=sort_by_severity(warnings))
    if advise:
        result = with_advice(result)
    return with_budget(result, goal_for(result, options))


def _places(networks: Sequence[MeasuredNetwork]) -> Iterator[NetworkPosition]:
    """Where each network stands in the report: its number, and the index of its first subgraph."""
    subgraph_count = sum(len(network.subgraphs) for network in networks)
    first_subgraph = 0
    for number, network in enumerate(networks):
        yield NetworkPosition(number, first_subgraph, numbered=subgraph_count > 1, shows_network_name=len(networks) > 1)
        first_subgraph += len(network.subgraphs)


def profile_of(network: MeasuredNetwork, place: NetworkPosition, choice: SectionChoice | None = None) -> Profile:
    """One network's profile: its ranked layers, its call and traffic, and its sections."""
    profile = recast(
        recast(network, MeasuredNetwork),  # `network` may be an earlier profile: keep only its measurements
        Profile,
        number=place.network,
        title=network.name if place.shows_network_name else None,
        subgraphs=(),
        arm_nodes=tuple(replace(node, network=place.network) for node in network.arm_nodes),
    )
    profile = with_layers(profile, network.subgraphs, place)
    profile = _with_call_and_traffic(profile)
    return divide_into_sections(profile, choice) if choice else with_stored_sections(profile)


def _with_call_and_traffic(profile: Profile) -> Profile:
    """The profile with its DDR traffic and accuracy. If the run did not time the call, result.yaml's time is used."""
    # `evaluation` has the figures of result.yaml. If the run contradicts them, none is used. If the run only failed or
    # is partial, the accuracy still holds, but not the time or the traffic.
    evaluation = profile.evaluation
    if evaluation and result_yaml_warning(evaluation, profile):
        evaluation = None
    if evaluation:
        profile = replace(profile, accuracy=evaluation.accuracy)
    if not can_use_result_yaml(profile):
        evaluation = None
    if not profile.call_was_timed:
        profile = replace(profile, call=divide_call(profile, CallTimers(evaluation=evaluation)))
    return replace(profile, **asdict(network_traffic(profile, evaluation)))


def with_network_names(warnings: Sequence[list[Notice]], networks: Sequence[MeasuredNetwork]) -> Iterator[Notice]:
    """The warnings, each marked with its network's name if the report has several networks.

    `warnings` has a list for each network. A warning that several networks have in common gets no name.
    """
    network_counts = Counter(
        (warning.message, warning.file, warning.line)
        for of_network in warnings
        for warning in sort_by_severity(of_network)
    )
    for of_network, network in zip(warnings, networks, strict=True):
        for warning in of_network:
            if network_counts[warning.message, warning.file, warning.line] > 1:
                yield warning
            else:
                yield replace(warning, network=network.name if len(networks) > 1 else None)


def _estimate_warnings(profile: Profile) -> list[Notice]:
    """For a network with no trace, the warning that says where its figures come from instead. Otherwise empty."""
    if profile.origin.measured:
        return []
    if profile.call_is_from_result:
        return [notice(Warn.ESTIMATE_ONLY_CALL)]
    if profile.origin.has_times:
        return [notice(Warn.ESTIMATE_ONLY_COMPILER)]
    return [notice(_FLOORS_ONLY[profile.conditions.layer_source])]


def _profile_warnings(profile: Profile) -> Iterator[Notice]:
    """The warnings that follow from a profile's figures alone, and so may change with its clock or its SoC."""
    if profile.evaluation and (result_differs := result_yaml_warning(profile.evaluation, profile)):
        yield result_differs
    yield from _reconciliation_warnings(profile)
    # With no SoC, a report of floors alone uses the peak rates of the fastest known SoC.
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
    needs_subgraph_name = len(profile.subgraphs) > 1 or profile.conditions.chosen_place
    for subgraph in profile.subgraphs:
        reconciliation = subgraph.reconciliation
        if reconciliation.status == "exceeds" and reconciliation.gap_cycles and reconciliation.reference_cycles:
            excess = -reconciliation.gap_cycles / reconciliation.reference_cycles
            name = subgraph.name if needs_subgraph_name else None
            yield notice(Warn.LAYERS_EXCEED, subgraph=name, excess=excess, mhz=profile.clock.mhz)
        # A clock that was borrowed from another run also counts as assumed, but this warning is about the default one.
        if reconciliation.may_be_the_clock(profile.clock) and profile.clock.mhz == ASSUMED_MHZ:
            yield notice(Warn.CLOCK_ASSUMED)


def _implausible_estimate_warnings(profile: Profile) -> Iterator[Notice]:
    """The warning about layers whose estimate assumes a far larger tensor than their shapes give.

    Its example is the wrong tensor of the slowest such layer.
    """
    doubted = [layer for layer in profile.layers if layer.estimate_implausible]
    if not doubted:
        return
    slowest = doubted[0]  # a profile's layers are sorted with the slowest first
    if tensor := misestimated_tensor(slowest, profile.subgraph_of(slowest.key).layers_by_id):
        share = _estimated_cycles(doubted) / (_estimated_cycles(profile.layers) or 1)
        labels = tuple(layer.label for layer in doubted)
        yield notice(Warn.IMPLAUSIBLE_ESTIMATE, layers=labels, **asdict(tensor), share=share)


def _estimated_cycles(layers: Iterable[Layer]) -> int:
    return sum(layer.estimate.cycles or 0 for layer in layers if layer.estimate)
