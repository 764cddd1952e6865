"""The whole analysis of logs and artifacts: this module gathers their measurements, and `assess` does the rest."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis import validity
from tidlperf.analysis.application import (
    SeenLoop,
    application_loops,
    application_of,
    call_timed_in,
    unmatched_call_warnings,
)
from tidlperf.analysis.arm import arm_nodes, count_on_arm, summarize_threads
from tidlperf.analysis.assess import assess, with_network_names
from tidlperf.analysis.call import CallTimers, divide_call
from tidlperf.analysis.call_result import without_stale_result
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.layers import batch_of
from tidlperf.analysis.options import SectionChoice
from tidlperf.analysis.pairing import known_model
from tidlperf.analysis.timing import TimedNetwork, time_networks
from tidlperf.analysis.traffic import ddr_mb_of_test_application
from tidlperf.board.releases import release_name
from tidlperf.files import Input
from tidlperf.model.evaluation import Evaluation, evaluation_in
from tidlperf.model.options import options_in
from tidlperf.model.types import Model, Partition, Setting
from tidlperf.notices import Notice, Warn, notice, sort_by_severity
from tidlperf.profile.network import MeasuredNetwork
from tidlperf.profile.result import Application, Goal, Measurements, Question, Result, Round
from tidlperf.profile.types import Environment
from tidlperf.sorting.sort import sort_tables
from tidlperf.trace.bench import Bench
from tidlperf.version import __version__

_FEWEST_CALLS_TO_SHOW_A_RATE = 4
T = TypeVar("T")


class Analysis(Struct, frozen=True):
    result: Result
    networks: list[TimedNetwork]  # which table is whose, for a ticket


def analyze(inputs: Inputs, choice: SectionChoice | None = None, *, table_required: bool = True) -> Analysis:
    """The result of these logs and artifacts. `choice` says how to divide each network into sections.

    Without `table_required`, a log with no table gives a result with a diagnosis, and not an error.
    """
    inputs.options.check()
    inputs = replace(inputs, models=tuple(map(without_stale_result, inputs.models)))
    # The models help to sort the tables, but only those whose number of subgraphs is certain. The others give None.
    known_models = [known_model(model, one_of_several=len(inputs.models) > 1) for model in inputs.models]
    sorting = sort_tables(
        inputs.logs,
        [model for model in known_models if model],
        inputs.options.split or (),
        in_ticket=inputs.ticket_networks is not None,
    )
    networks, input_warnings = time_networks(inputs, sorting, table_required=table_required)
    measurements = _measurements(networks, inputs, input_warnings)
    return Analysis(assess(measurements, inputs.options, choice), networks)


def _measurements(networks: Sequence[TimedNetwork], inputs: Inputs, input_warnings: Sequence[Notice]) -> Measurements:
    """Everything that was measured of the networks and the application, and the warnings about it.

    `input_warnings` are those about the input files, as opposed to one network.
    """
    is_one_network = len(networks) == 1
    loops = application_loops(networks, inputs.logs)
    evaluations = _evaluations(networks)
    measured = []
    for number, network in enumerate(networks):
        timers = CallTimers(facts=network.facts, by_application=call_timed_in(loops, number))
        if is_one_network:  # the user's own timings are of one network's call
            timers = replace(timers, given_ms=inputs.options.wall_ms, arm_profile=inputs.arm_profile)
        measured.append(_measured_network(network, timers, evaluations[number], inputs))
    warnings_by_network = [
        [*_model_warnings(network), *_bench_warnings(network), *network.warnings] for network in networks
    ]
    warnings = [
        *with_network_names(warnings_by_network, measured),
        *_several_networks_warnings(networks, inputs),
        *input_warnings,
        *_arm_profile_warnings(inputs, is_one_network=is_one_network),
        *unmatched_call_warnings(loops, measured),
    ]
    return Measurements(
        profiles=tuple(measured),
        in_turns=tuple(_in_turns(networks)),
        # With several networks, --wall-ms is the time of one turn, in which each is called once.
        turn_ms=None if is_one_network else inputs.options.wall_ms,
        warnings=sort_by_severity(warnings),
        application=_application(loops, measured),
        goal=Goal(percentile=inputs.default_percentile),
        environment=shared_environment(measured, inputs.question),
        settings=tuple(dict.fromkeys(setting for network in measured for setting in network.model.settings)),
        inputs=_files_used(networks, inputs),
        question=inputs.question,
        redaction=inputs.redaction,
        tool_version=__version__,
    )


def _application(loops: Sequence[SeenLoop], networks: Sequence[MeasuredNetwork]) -> Application | None:
    """The application's frame and stages. None where --subgraph cut a network down to a part of its call."""
    if any(network.conditions.subgraph_chosen for network in networks):
        return None
    return application_of(loops, networks)


def _files_used(networks: Sequence[TimedNetwork], inputs: Inputs) -> tuple[Input, ...]:
    files = [log.source for log in inputs.logs]
    for network in networks:
        files += network.model.inputs
    # An Arm profile covers one network, so it is not used when there are several.
    if inputs.arm_profile and len(networks) == 1:
        files.append(inputs.arm_profile.source)
    return tuple(dict.fromkeys(files))


def _evaluations(networks: Sequence[TimedNetwork]) -> list[Evaluation | None]:
    """Each network's figures from its result.yaml.

    Where several networks have the same figures, as they do from --config, none gets them: they could be of any.
    """
    evaluations = [evaluation_in(network.model.settings) for network in networks]
    return [evaluation if evaluations.count(evaluation) == 1 else None for evaluation in evaluations]


def _measured_network(
    network: TimedNetwork, timers: CallTimers, evaluation: Evaluation | None, inputs: Inputs
) -> MeasuredNetwork:
    """The timed network, with what else the inputs show of it: its call, cores, Arm nodes and environment."""
    model = network.model
    target = network.target
    conditions = network.conditions
    on_arm = arm_nodes(model.partition, timers.arm_profile, [subgraph.name for subgraph in network.subgraphs])
    environment = _environment(network)
    cores_used = target.cores_of(model, multi_core=conditions.multi_core)
    diagnosis = network.diagnosis
    if not diagnosis and validity.is_nothing_offloaded(timers.arm_profile):
        diagnosis = "not-offloaded"
    measured = MeasuredNetwork(
        name=network.name,
        origin=network.origin,
        clock=target.clock,
        soc=target.soc,
        subgraphs=tuple(network.subgraphs),
        model=_without_layers(model),
        diagnosis=diagnosis,
        conditions=conditions,
        calls=network.calls,
        core=network.facts.first_core if cores_used > 1 else network.facts.core,
        cores_used=cores_used,
        rate_hz=network.rate_hz,
        evaluation=evaluation,
        arm_nodes=on_arm,
        nodes_on_arm=count_on_arm(on_arm, model.inputs, environment, conditions),
        threads=summarize_threads(network.facts.recording, timers.arm_profile),
        environment=environment,
        onnx=model.onnx,
        compiler_total_cycles=None if conditions.subgraph_chosen else model.compiler_total_cycles,
        options=options_in(model.settings),
    )
    if timers.by_application:
        timed_call, _ = timers.by_application
        measured = replace(
            measured, load_ms=timed_call.load_ms, first_call_ms=timed_call.first_ms, runtime_ddr_mb=timed_call.ddr_mb
        )
    # TI's test application prints the DDR traffic too, but its sum would be too low with a subgraph missing.
    if not (measured.runtime_ddr_mb or conditions.subgraph_missing):
        measured = replace(measured, runtime_ddr_mb=ddr_mb_of_test_application(network.measured_subgraphs))
    from_ticket = next((stored for stored in inputs.ticket_networks or () if stored.name == network.name), None)
    if from_ticket:
        measured = replace(measured, sections_by=from_ticket.sections_by, section_layers=from_ticket.sections)
    # The batch and the call come last, since both are worked out from the fields above.
    return replace(measured, batch=batch_of(measured), call=divide_call(measured, timers))


def _without_layers(model: Model) -> Model:
    """What the later stages read of a model, which a saved report keeps as `StoredModel`."""
    partition = model.partition
    # One QuantizeLinear node is enough to show that the model was quantized before it was compiled.
    quantizing = [node for node in (*partition.nodes, *partition.on_arm) if node.op == "QuantizeLinear"]
    return Model(
        partition=Partition(
            offloaded=partition.offloaded,
            names=partition.names,
            node_count=partition.node_count or len(partition.nodes) or None,
            nodes=tuple(quantizing[:1]),
        ),
        layer_source=model.layer_source,
        net_version=model.net_version,
        settings=_settings_in_force(model.settings),
        suggestions=model.suggestions,
        inputs=tuple(file for file in model.inputs if file.kind == "onnx"),
    )


def _settings_in_force(settings: Sequence[Setting]) -> tuple[Setting, ...]:
    """The settings in their order, without those that a later one replaces."""
    by_key: dict[tuple[str, str], Setting] = {}
    for setting in settings:
        by_key.pop((setting.kind, setting.key), None)  # so that the later setting also takes the later place
        by_key[setting.kind, setting.key] = setting
    return tuple(by_key.values())


def _environment(network: TimedNetwork) -> Environment:
    """The board, software and node counts that the network's logs and artifacts state."""
    facts = network.facts
    bench = facts.recording.bench if facts.recording else None
    offloaded = facts.offloaded_nodes
    total = facts.total_nodes
    # A compile log may be another build's, so its counts serve only where neither the log nor the artifacts have any.
    if not total and network.model.partition.offloaded is None:
        offloaded = network.model.int_setting("offloaded_nodes")
        total = network.model.int_setting("total_nodes")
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
    """The release of TI's tools that compiled the model.

    The `version` setting is preferred to the network file's version number, which several releases can share.
    """
    if stated := model.setting("version"):
        return stated.value
    version = model.net_version or (bench.net_version if bench else None)
    return release_name(version) if version else None


def shared_environment(networks: Sequence[MeasuredNetwork], question: Question | None = None) -> Environment:
    """The facts on which all the networks' environments agree.

    `question` is what a ticket's sender wrote. An SDK that is named there replaces the one from the logs.
    """
    environments = [network.environment for network in networks]
    shared = environments[0]
    if len(environments) > 1:
        shared = Environment(
            machine=_agreed(environment.machine for environment in environments),
            sdk=_agreed(environment.sdk for environment in environments),
            tools_release=_agreed(environment.tools_release for environment in environments),
            debug_level=_agreed(environment.debug_level for environment in environments),
            bench_inputs=_agreed(environment.bench_inputs for environment in environments),
            gst_apps=any(environment.gst_apps for environment in environments),
        )
    return replace(shared, sdk=question.sdk) if question and question.sdk else shared


def _agreed(values: Iterable[T | None]) -> T | None:
    """The one value that is given, apart from None. None where the values differ."""
    known = set(values) - {None}
    return known.pop() if len(known) == 1 else None


def _in_turns(networks: Sequence[TimedNetwork]) -> Iterator[Round]:
    """A `Round` for each group of two or more networks that took turns on the C7x.

    It gives each network's number of calls for one call of the group's most frequent network.
    """
    for group in dict.fromkeys(network.group for network in networks):
        call_counts = {number: network.calls or 1 for number, network in enumerate(networks) if network.group == group}
        if len(call_counts) == 1:
            continue
        most_calls = max(call_counts.values())
        calls_in_round: list[float] = []
        for count in call_counts.values():
            # A log that ends in mid-turn leaves a network one call behind. That does not mean that it is called less
            # often.
            keeps_up = most_calls >= _FEWEST_CALLS_TO_SHOW_A_RATE and count + 1 >= most_calls
            calls_in_round.append(1 if keeps_up else count / most_calls)
        yield Round(tuple(call_counts), tuple(calls_in_round))


def _bench_warnings(network: TimedNetwork) -> Iterator[Notice]:
    """The warning that a bench fed random input to a detector, whose time depends on what it finds."""
    bench = network.facts.recording.bench if network.facts.recording else None
    if not bench or bench.failure or bench.inputs == "real":
        return
    layers = (layer for subgraph in network.subgraphs for layer in subgraph.layers)
    if bench.detector or any(layer.type == layer_types.DETECTION_OUTPUT for layer in layers):
        yield notice(Warn.RANDOM_INPUT)


def _model_warnings(network: TimedNetwork) -> Iterator[Notice]:
    """The warnings on a network's artifacts: those that cannot be read, or disagree, or show a failed compile."""
    model = network.model
    partition = model.partition
    yield from network.target.warnings
    for problem in model.problems:
        yield notice(Warn.ARTIFACT_UNREADABLE, problem.file, error=problem.cause)
    if failed := model.setting("planning_failed"):
        yield notice(Warn.COMPILE_FAILED, failed.file)
    elif failed := model.setting("calibration_unfinished"):
        yield notice(Warn.COMPILE_FAILED_CALIBRATION, failed.file)
    # The compile log and the artifacts each tell how many nodes stay on Arm.
    node_count_setting = model.setting("total_nodes")
    on_arm_by_artifacts = len(arm_nodes(partition, None, []))
    on_arm_by_log = (model.int_setting("total_nodes") or 0) - (model.int_setting("offloaded_nodes") or 0)
    artifacts_count_nodes = partition.offloaded is not None and (partition.nodes or partition.node_count)
    if node_count_setting and artifacts_count_nodes and on_arm_by_log != on_arm_by_artifacts:
        yield notice(
            Warn.COMPILE_LOG_DIFFERS, node_count_setting.file, logged=on_arm_by_log, listed=on_arm_by_artifacts
        )
    # 32 bits mean a float build. The settings are consulted only where no layer states its precision.
    bits = {layer.bits for layer in model.layers if layer.bits}
    if bits == {32} or (not bits and model.int_setting("tensor_bits", "numParamBits") == 32):
        yield notice(Warn.FLOAT_BUILD)
    if misfits := model.onnx_misfits:
        yield notice(Warn.ONNX_DIFFERS, count=len(misfits), first=misfits[0])
    if model.onnx_surplus:
        yield notice(Warn.ONNX_DIFFERS_SURPLUS, count=model.onnx_surplus)
    if model.onnx_unchecked:
        yield notice(Warn.ONNX_UNCHECKED, count=model.onnx_unchecked)


def _several_networks_warnings(networks: Sequence[TimedNetwork], inputs: Inputs) -> Iterator[Notice]:
    """The warning that a report has several networks. It suggests `compare` where they are from separate runs."""
    if len(networks) == 1:
        return
    # The reader of a ticket lacks the logs that `compare` needs. And networks that were given a --rate are meant to run
    # together, so they are not alternatives to compare.
    could_compare = inputs.ticket_networks is None and not inputs.options.rates
    suggests_compare = could_compare and len({network.group for network in networks if network.measured_subgraphs}) > 1
    yield notice(Warn.SEVERAL_NETWORKS_APART if suggests_compare else Warn.SEVERAL_NETWORKS, count=len(networks))


def _arm_profile_warnings(inputs: Inputs, *, is_one_network: bool) -> Iterator[Notice]:
    """The warning that an Arm profile shows nothing offloaded, or is unused because there are several networks."""
    if not inputs.arm_profile:
        return
    if not is_one_network:
        yield notice(Warn.CALL_UNUSED)
    elif validity.is_nothing_offloaded(inputs.arm_profile):
        yield notice(Warn.NOT_OFFLOADED_PROFILE, inputs.arm_profile.source.name)
