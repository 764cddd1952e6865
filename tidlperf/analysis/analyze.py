"""The whole analysis, stage by stage. Each stage returns a value of its own, and changes nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from tidlperf import layer_types
from tidlperf.analysis import validity
from tidlperf.analysis.application import SeenLoop, application_of, call_timed_in, loops_around, of_other_models
from tidlperf.analysis.arm import arm_nodes, count_on_arm, summarize_threads
from tidlperf.analysis.budget import goal_for
from tidlperf.analysis.call import divide_call
from tidlperf.analysis.call_result import contradiction_of, may_time, without_stale_result
from tidlperf.analysis.expectations import contradiction, is_under_floor
from tidlperf.analysis.findings import with_advice
from tidlperf.analysis.hardware import ASSUMED_MHZ
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.layers import Place, batch_of, with_layers
from tidlperf.analysis.options import Choice
from tidlperf.analysis.pairing import known_model
from tidlperf.analysis.plan import with_budget
from tidlperf.analysis.sections.dividing import divided, divided_as_in_ticket
from tidlperf.analysis.sharing import placed
from tidlperf.analysis.timing import TimedNetwork, time_networks
from tidlperf.analysis.traffic import network_traffic
from tidlperf.analysis.turn import is_one_turn
from tidlperf.board.releases import release_name
from tidlperf.model.evaluation import Evaluation, evaluation_in
from tidlperf.model.options import options_in
from tidlperf.model.types import Model
from tidlperf.notices import Notice, Warn, notice, ordered
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Goal, Question, Result, Round
from tidlperf.profile.types import Environment, Hardware, Layer
from tidlperf.sorting.sort import sort_tables
from tidlperf.trace.bench import Bench
from tidlperf.version import __version__

_FEWEST_CALLS_TO_SHOW_A_RATE = 4
T = TypeVar("T")


class Analysis(Struct, frozen=True):
    result: Result
    networks: list[TimedNetwork]  # which table is whose, for a ticket


def analyze(inputs: Inputs, choice: Choice | None = None, *, table_required: bool = True) -> Analysis:
    options = inputs.options
    options.check()
    inputs = replace(inputs, models=tuple(map(without_stale_result, inputs.models)))
    known = [known_model(model, one_of_several=len(inputs.models) > 1) for model in inputs.models]
    sorting = sort_tables(
        inputs.logs, list(filter(None, known)), options.split or (), in_ticket=inputs.ticket_networks is not None
    )
    networks, input_warnings = time_networks(inputs, sorting, table_required=table_required)
    loops = loops_around(networks, inputs.logs)
    evaluations = _evaluations(networks)
    profiles = [
        _profile(network, place, inputs, loops, evaluation, alone=len(networks) == 1)
        for network, place, evaluation in zip(networks, _places(networks), evaluations, strict=True)
    ]
    profiles = [
        divided(profile, choice) if choice else divided_as_in_ticket(profile, inputs.ticket_networks or ())
        for profile in profiles
    ]
    each = [
        [
            *_model_warnings(network),
            *_input_warnings(network),
            *_timing_warnings(network, profile, evaluation),
            *profile_warnings(profile),
        ]
        for network, profile, evaluation in zip(networks, profiles, evaluations, strict=True)
    ]
    models = [network.model for network in networks]
    if inputs.arm_profile and len(networks) == 1 and validity.nothing_offloaded(inputs.arm_profile):
        input_warnings.append(notice(Warn.NOT_OFFLOADED_PROFILE, inputs.arm_profile.source.name))
    arm_inputs = [inputs.arm_profile.source] if inputs.arm_profile and len(networks) == 1 else []
    files = [*(log.source for log in inputs.logs), *(file for model in models for file in model.inputs), *arm_inputs]
    in_force = ({(setting.kind, setting.key): setting for setting in model.settings} for model in models)
    application = None
    if not any(profile.conditions.subgraph_chosen for profile in profiles):
        application = application_of(loops, profiles)
    result = Result(
        profiles=tuple(profiles),
        in_turns=tuple(_in_turns(networks)),
        warnings=ordered(
            [
                *by_network(each, profiles),
                *_on_several(networks, inputs),
                *input_warnings,
                *of_other_models(loops, profiles),
            ]
        ),
        application=application,
        soc=shared_soc(profiles),
        environment=shared_environment(profiles, inputs.question),
        settings=tuple(dict.fromkeys(setting for settings in in_force for setting in settings.values())),
        inputs=tuple(dict.fromkeys(files)),
        goal=Goal(percentile=inputs.default_percentile),
        question=inputs.question,
        redaction=inputs.redaction,
        tool_version=__version__,
    )
    result = _with_call_of_several(placed(result, options), inputs)
    result = with_advice(result, models, in_ticket=inputs.ticket_networks is not None)
    return Analysis(with_budget(result, goal_for(result, options)), networks)


def _places(networks: Sequence[TimedNetwork]) -> list[Place]:
    *firsts, count = accumulate((len(network.subgraphs) for network in networks), initial=0)
    return [Place(number, first, count > 1) for number, first in enumerate(firsts)]


def _evaluations(networks: Sequence[TimedNetwork]) -> list[Evaluation | None]:
    """Each network's evaluation. One that several networks have, as from --config, could be of any of them."""
    each = [evaluation_in(network.model.settings) for network in networks]
    return [evaluation if each.count(evaluation) == 1 else None for evaluation in each]


def _profile(
    network: TimedNetwork,
    place: Place,
    inputs: Inputs,
    loops: Sequence[SeenLoop],
    evaluation: Evaluation | None,
    *,
    alone: bool,
) -> Profile:
    model, target, conditions = network.model, network.target, network.conditions
    arm, wall_ms = (inputs.arm_profile, inputs.options.wall_ms) if alone else (None, None)
    on_arm = arm_nodes(model.partition, arm, [subgraph.name for subgraph in network.subgraphs])
    environment = _environment(network)
    cores_used = target.cores_of(model, multi_core=conditions.multi_core)
    profile = Profile(
        name=network.name,
        number=place.network,
        title=None if alone else network.name,
        origin=network.origin,
        clock=target.clock,
        soc=target.soc,
        subgraphs=(),
        diagnosis=network.diagnosis or ("not-offloaded" if validity.nothing_offloaded(arm) else None),
        conditions=conditions,
        calls=network.calls,
        core=network.facts.first_core if cores_used > 1 else network.facts.core,
        cores_used=cores_used,
        rate_hz=network.rate_hz,
        arm_nodes=tuple(replace(node, network=place.network) for node in on_arm),
        nodes_on_arm=count_on_arm(on_arm, model.inputs, environment, conditions),
        threads=summarize_threads(network.facts.recording, arm),
        environment=environment,
        settings=() if alone else model.settings,
        onnx=model.onnx,
        compiler_total_cycles=None if conditions.subgraph_chosen else model.compiler_total_cycles,
        options=options_in(model.settings),
    )
    rates = target.rates(network.origin, model, multi_core=conditions.multi_core)
    profile = with_layers(profile, network.subgraphs, place, model, rates)
    by_application = call_timed_in(loops, place.network)
    ddr_mb = None
    if by_application:
        timed, _ = by_application
        profile = replace(profile, load_ms=timed.load_ms, first_call_ms=timed.first_ms)
        ddr_mb = timed.ddr_mb
    if evaluation and contradiction_of(evaluation, profile):
        evaluation = None
    if evaluation:
        profile = replace(profile, accuracy=evaluation.accuracy)
    if not may_time(profile):
        evaluation = None
    if evaluation and not ddr_mb:
        ddr_mb = evaluation.ddr_mb
    call = divide_call(profile, network.facts, arm, wall_ms, by_application, evaluation)
    profile = replace(profile, batch=batch_of(profile, model), call=call)
    return replace(profile, **asdict(network_traffic(profile, model, network.measured, ddr_mb)))


def _environment(network: TimedNetwork) -> Environment:
    facts = network.facts
    bench = facts.recording.bench if facts.recording else None
    offloaded, total = facts.offloaded_nodes, facts.total_nodes
    if not total and network.model.partition.offloaded is None:  # a compile log may be another build's
        offloaded, total = network.model.number("offloaded_nodes"), network.model.number("total_nodes")
    return Environment(
        machine=facts.recording.machine if facts.recording else None,
        sdk=facts.recording.sdk if facts.recording else None,
        tools_release=_tools_release(network.model, bench),
        bench_inputs=bench.inputs if bench else None,
        debug_level=validity.debug_level(facts, network.model, network.subgraphs),
        offloaded_nodes=offloaded if total else None,
        total_nodes=total or None,
        gst_apps=bool(facts.indicators_of("gst-apps")),
    )


def _tools_release(model: Model, bench: Bench | None) -> str | None:
    """Several releases can share a network's version, so one that is stated says more."""
    if stated := model.setting("version"):
        return stated.value
    version = model.net_version or (bench.net_version if bench else None)
    return release_name(version) if version else None


def shared_environment(profiles: Sequence[Profile], question: Question | None) -> Environment:
    each = [profile.environment for profile in profiles]
    shared = each[0]
    if len(each) > 1:
        shared = Environment(
            machine=_agreed(environment.machine for environment in each),
            sdk=_agreed(environment.sdk for environment in each),
            tools_release=_agreed(environment.tools_release for environment in each),
            debug_level=_agreed(environment.debug_level for environment in each),
            bench_inputs=_agreed(environment.bench_inputs for environment in each),
            gst_apps=any(environment.gst_apps for environment in each),
        )
    return replace(shared, sdk=question.sdk) if question and question.sdk else shared


def shared_soc(profiles: Sequence[Profile]) -> Hardware | None:
    known = [profile.soc for profile in profiles if profile.soc]
    return known[0] if _agreed(soc.candidates for soc in known) else None


def _agreed(values: Iterable[T | None]) -> T | None:
    """The one value that is given, apart from None. None where the values differ."""
    known = set(values) - {None}
    return known.pop() if len(known) == 1 else None


def _in_turns(networks: Sequence[TimedNetwork]) -> Iterator[Round]:
    for group in dict.fromkeys(network.group for network in networks):
        counts = {number: network.calls or 1 for number, network in enumerate(networks) if network.group == group}
        if len(counts) > 1:
            most = max(counts.values())
            calls: list[float] = []
            for count in counts.values():
                # A log that ends in mid-turn leaves one network a call behind, which is no lower rate.
                keeps_up = most >= _FEWEST_CALLS_TO_SHOW_A_RATE and count + 1 >= most
                calls.append(1 if keeps_up else count / most)
            yield Round(tuple(counts), tuple(calls))


def _timing_warnings(network: TimedNetwork, profile: Profile, evaluation: Evaluation | None) -> Iterator[Notice]:
    for item in network.warnings:
        says_unmeasured = item.code == Warn.ESTIMATE_ONLY_CALL.value.code
        yield notice(Warn.ESTIMATE_ONLY_CALL) if says_unmeasured and profile.call_is_from_result else item
    if evaluation and (differs := contradiction_of(evaluation, profile)):
        yield differs


def _input_warnings(network: TimedNetwork) -> Iterator[Notice]:
    bench = network.facts.recording.bench if network.facts.recording else None
    if not bench or bench.failure or bench.inputs == "real":
        return
    layers = (layer for subgraph in network.subgraphs for layer in subgraph.layers)
    if bench.detector or any(layer.type == layer_types.DETECTION_OUTPUT for layer in layers):
        yield notice(Warn.RANDOM_INPUT)


def _model_warnings(network: TimedNetwork) -> Iterator[Notice]:
    model, partition = network.model, network.model.partition
    yield from network.target.warnings
    for problem in model.problems:
        yield notice(Warn.ARTIFACT_UNREADABLE, problem.file, error=problem.cause)
    if failed := model.setting("planning_failed"):
        yield notice(Warn.COMPILE_FAILED, failed.file)
    elif failed := model.setting("calibration_unfinished"):
        yield notice(Warn.COMPILE_FAILED_CALIBRATION, failed.file)
    counts = model.setting("total_nodes")
    listed = len(arm_nodes(partition, None, []))
    logged = (model.number("total_nodes") or 0) - (model.number("offloaded_nodes") or 0)
    knows_its_nodes = partition.offloaded is not None and (partition.nodes or partition.node_count)
    if counts and knows_its_nodes and logged != listed:
        yield notice(Warn.COMPILE_LOG_DIFFERS, counts.file, logged=logged, listed=listed)
    bits = {layer.bits for layer in model.layers if layer.bits}
    if bits == {32} or (not bits and model.number("tensor_bits", "numParamBits") == 32):
        yield notice(Warn.FLOAT_BUILD)
    if misfits := model.onnx_misfits:
        yield notice(Warn.ONNX_DIFFERS, count=len(misfits), first=misfits[0])
    if model.onnx_surplus:
        yield notice(Warn.ONNX_DIFFERS_SURPLUS, count=model.onnx_surplus)
    if model.onnx_unchecked:
        yield notice(Warn.ONNX_UNCHECKED, count=model.onnx_unchecked)


# What `profile_warnings` may raise.
OF_A_PROFILE = (
    Warn.LAYERS_EXCEED,
    Warn.CLOCK_ASSUMED,
    Warn.SOC_ASSUMED,
    Warn.UNDER_FLOOR,
    Warn.IMPLAUSIBLE_ESTIMATE,
    Warn.CALL_EXCEEDS,
)


def profile_warnings(profile: Profile) -> Iterator[Notice]:
    """The warnings that follow from a profile's figures alone, and so may change with its clock or its SoC."""
    for subgraph in profile.subgraphs:
        found = subgraph.reconciliation
        if found.status == "exceeds" and found.gap_cycles and found.reference_cycles:
            named = subgraph.name if len(profile.subgraphs) > 1 or profile.conditions.chosen_place else None
            excess = -found.gap_cycles / found.reference_cycles
            yield notice(Warn.LAYERS_EXCEED, subgraph=named, excess=excess, mhz=profile.clock.mhz)
        if found.may_be_the_clock(profile.clock) and profile.clock.mhz == ASSUMED_MHZ:  # not a borrowed clock
            yield notice(Warn.CLOCK_ASSUMED)
    if not (profile.soc or profile.origin.has_times):
        yield notice(Warn.SOC_ASSUMED)
    if profile.origin.measured:
        too_fast = tuple(layer.label for layer in profile.layers if is_under_floor(layer))
        if too_fast:
            yield notice(Warn.UNDER_FLOOR, layers=too_fast)
    doubted = [layer for layer in profile.layers if layer.estimate_implausible]
    tensor = contradiction(doubted[0], profile.subgraph_of(doubted[0].key).by_id) if doubted else None
    if tensor:
        share = _estimated_cycles(doubted) / (_estimated_cycles(profile.layers) or 1)
        yield notice(
            Warn.IMPLAUSIBLE_ESTIMATE, layers=tuple(layer.label for layer in doubted), **asdict(tensor), share=share
        )
    if profile.call and profile.call.is_too_short:
        yield notice(Warn.CALL_EXCEEDS, parts_ms=profile.call.parts_ms, wall_ms=profile.call.wall_ms)


def _estimated_cycles(layers: Iterable[Layer]) -> int:
    return sum(layer.estimate.cycles or 0 for layer in layers if layer.estimate)


def by_network(each: Sequence[list[Notice]], profiles: Sequence[Profile]) -> Iterator[Notice]:
    """The warnings, each with its network's name, except those that several share, such as a guess on their run."""
    holders = Counter((item.message, item.file, item.line) for warnings in each for item in ordered(warnings))
    for warnings, profile in zip(each, profiles, strict=True):
        for item in warnings:
            is_its_own = holders[item.message, item.file, item.line] == 1
            yield replace(item, network=profile.title) if is_its_own else item


def _on_several(networks: Sequence[TimedNetwork], inputs: Inputs) -> Iterator[Notice]:
    if len(networks) == 1:
        return
    # The reader of a ticket lacks the logs that compare would need, and networks with rates are no rivals.
    could_compare = inputs.ticket_networks is None and not inputs.options.rates
    apart = could_compare and len({network.group for network in networks if network.measured}) > 1
    yield notice(Warn.SEVERAL_NETWORKS_APART if apart else Warn.SEVERAL_NETWORKS, count=len(networks))


def _with_call_of_several(result: Result, inputs: Inputs) -> Result:
    wall_ms = inputs.options.wall_ms
    if is_one_turn(result):
        result = replace(result, turn_ms=wall_ms)
    if not result.only and (inputs.arm_profile or wall_ms != result.turn_ms):
        result = replace(result, warnings=ordered([*result.warnings, notice(Warn.CALL_UNUSED)]))
    return result
