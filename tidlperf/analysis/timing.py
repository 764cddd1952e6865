"""The timing stage: each network's cycles from the logs, or else estimates or floors; or why there are none.

Estimates are the compiler's. A floor is the least number of cycles that the hardware needs for a layer.
"""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any, cast

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from tidlperf import layer_types
from tidlperf.analysis import validity
from tidlperf.analysis.diagnosis import diagnose, runtime_of
from tidlperf.analysis.expectations import PeakRates, limits_of
from tidlperf.analysis.hardware import TargetHardware, identify_hardware, on_one_clock
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.measure import SubgraphMeasurement, measure, warnings_about
from tidlperf.analysis.naming import (
    NamedNetwork,
    choose_networks,
    chosen_subgraph_place,
    distinct_names,
    name_networks,
    resolve_subgraph_option,
    unused_models,
)
from tidlperf.analysis.options import Options
from tidlperf.analysis.split_models import with_models_joined
from tidlperf.errors import InputError
from tidlperf.messages import Command, Message, message
from tidlperf.model.types import Model, ModelLayer, ModelSubgraph
from tidlperf.notices import Notice, Warn, notice
from tidlperf.profile.types import (
    ESTIMATED,
    FLOORS,
    MEASURED,
    Clock,
    Conditions,
    CycleOrigin,
    Diagnosis,
    Reconciliation,
    TimedLayer,
    TimedSubgraph,
)
from tidlperf.records import recast
from tidlperf.sorting.types import NetworkFrames, Sorting
from tidlperf.trace.types import Facts


class TimedNetwork(Struct, frozen=True, kw_only=True):
    """One network with its subgraphs' cycles. With a diagnosis it has none, and stands for a run that timed nothing."""

    name: str = ""
    group: int = 0  # networks that took turns share it
    folder: str | None = None  # as its start-up lines give it
    calls: int | None = None
    rate_hz: float | None = None  # as a ticket's sender gave it
    model: Model
    target: TargetHardware
    facts: Facts = Facts()
    warnings: list[Notice]
    subgraphs: list[TimedSubgraph] = field(default_factory=list)
    conditions: Conditions = Conditions()
    origin: CycleOrigin = MEASURED
    diagnosis: Diagnosis | None = None
    measured_subgraphs: tuple[SubgraphMeasurement, ...] = ()


def time_networks(inputs: Inputs, sorting: Sorting, *, table_required: bool) -> tuple[list[TimedNetwork], list[Notice]]:
    """The timed networks, and the warnings that are about the inputs, and not about one network."""
    if sorting.groups:  # the logs have measured tables
        return _from_tables(with_models_joined(inputs, sorting.groups), sorting)
    models = [model for model in inputs.models if model.subgraphs]
    if models and not inputs.logs:
        return _from_models(models, inputs.options), []
    if inputs.models and not (inputs.logs or inputs.arm_profile):
        raise InputError("no-table", _no_layer_files_message(inputs.models[0]))
    warnings = [*validity.recording_warnings(inputs.logs), *inputs.skipped]
    return [_without_tables(inputs, sorting, table_required=table_required)], warnings


def _from_tables(inputs: Inputs, sorting: Sorting) -> tuple[list[TimedNetwork], list[Notice]]:
    """The networks of the logs' tables, or those that --subgraph picks, and the warnings on the inputs."""
    all_networks = name_networks(sorting.groups, inputs)
    chosen = choose_networks(all_networks, inputs.options.subgraph)
    recordings = [network.frames.facts.recording for network in chosen]
    if not any(network.frames.facts.recording for network in all_networks):
        # A separate recording, with tracing off, still shows the board and the threads.
        recordings = [_facts_of_all_logs(inputs).recording] * len(chosen)
    targets = [
        identify_hardware(inputs.options, recording, network.model)
        for network, recording in zip(chosen, recordings, strict=True)
    ]
    targets = on_one_clock(targets, [network.name for network in chosen], recordings)

    # Where networks were left out, so are the logs that only they are in.
    is_narrowed = len(chosen) < len(all_networks)
    used_logs = {index for network in chosen for index in network.frames.log_indices}
    logs = {index: log for index, log in enumerate(inputs.logs) if index in used_logs or not is_narrowed}
    # A ticket's logs are only excerpts, so for a ticket this fact comes with the conditions that its sender stored.
    last_run_failed = inputs.ticket_networks is None and validity.last_run_failed(logs)
    networks = []
    for network, target, recording in zip(chosen, targets, recordings, strict=True):
        timed = _measured_network(network, inputs, target, last_run_failed=last_run_failed)
        networks.append(replace(timed, facts=replace(timed.facts, recording=recording)))
    networks = [_with_unsure_parts_marked(network, networks) for network in networks]

    warnings = [*validity.recording_warnings(logs.values()), *validity.log_warnings(logs, sorting.unmeasured_tables)]
    if not is_narrowed:
        warnings += unused_models(all_networks, inputs)
    warnings += inputs.skipped
    warnings += _left_out_by_number(inputs, used_logs)
    return networks, warnings


def _with_unsure_parts_marked(network: TimedNetwork, networks: Sequence[TimedNetwork]) -> TimedNetwork:
    """The network, with `parts_unsure` set if lost rows leave it open how many subgraphs ran in turns with it.

    Tables of one subgraph that lost different rows can look like different subgraphs, or networks. That is ruled out if
    artifacts match every subgraph, or if every subgraph has an intact table.
    """
    group_subgraphs = [subgraph for other in networks if other.group == network.group for subgraph in other.subgraphs]
    is_one_subgraph_called_once = len(group_subgraphs) == 1 and group_subgraphs[0].calls_per_inference == 1
    if is_one_subgraph_called_once or all(subgraph.model_match for subgraph in group_subgraphs):
        return network
    if all(subgraph.timeline for subgraph in group_subgraphs):  # only a subgraph with an intact table has one
        return network
    return replace(network, conditions=replace(network.conditions, parts_unsure=True))


def _measured_network(
    network: NamedNetwork, inputs: Inputs, target: TargetHardware, *, last_run_failed: bool
) -> TimedNetwork:
    """One network's figures from its tables, with the conditions that limit them and the warnings that say so."""
    frames = network.frames
    model = network.model
    log_names = inputs.log_names
    from_ticket = network.from_ticket
    measured = _measure_subgraphs(network, inputs, target.clock)
    subgraphs = [measurement.subgraph for measurement in measured]
    if from_ticket and from_ticket.timelines is not None:
        subgraphs = [replace(subgraph, timeline=from_ticket.timelines.get(subgraph.name)) for subgraph in subgraphs]

    # A ticket holds only excerpts of the logs, so it stores the conditions that its sender's whole logs showed.
    stored = from_ticket.conditions if from_ticket else Conditions()
    subgraph_chosen = network.subgraph_chosen or stored.subgraph_chosen
    missing_subgraph = None if subgraph_chosen else _missing_subgraph_warning(frames, model)
    # A model that was loaded and printed no table is a missing network, unless --subgraph says that only this one
    # counts.
    was_picked = network.chosen_by_name or subgraph_chosen
    network_missing = (frames.run_has_idle_model or stored.network_missing) and not was_picked
    inflation = validity.timer_inflation(log_names[frames.first_frame.log_index], frames.facts, model, subgraphs)
    several_cores = validity.several_cores(model, subgraphs)
    has_own_guess = frames.is_sorting_guessed or frames.name_guessed
    conditions = Conditions(
        subgraph_missing=missing_subgraph is not None or stored.subgraph_missing,
        subgraph_chosen=subgraph_chosen,
        chosen_place=network.chosen_place or stored.chosen_place,
        inflated=inflation is not None,
        multi_core=several_cores is not None,
        rounds_unknown=model.batch_rounds is None,
        mixed=any(measurement.step or measurement.first_unlike_frame for measurement in measured),
        guessed=frames.is_sorting_guessed or stored.guessed,
        largest_factor=frames.largest_factor if has_own_guess else stored.largest_factor,
        parts_unsure=stored.parts_unsure,
        last_run_failed=last_run_failed or stored.last_run_failed,
        slipped=frames.may_lack_tables or stored.slipped,
        tables_lost=_tables_lost(frames),
        network_missing=network_missing,
        name_guessed=frames.name_guessed or stored.name_guessed,
        # For a ticket, only its sender's choice counts here.
        chosen_by_name=(network.chosen_by_name and not from_ticket) or stored.chosen_by_name,
        test_application=_ran_in_test_application(network, subgraphs, inputs) or stored.test_application,
    )

    warnings: list[Notice | None] = []
    for measurement in measured:
        warnings += warnings_about(measurement, target.clock, log_names, named=len(frames.subgraphs) > 1)
    warnings += [
        *frames.warnings,
        *network.warnings,
        inflation.warning() if inflation else None,
        validity.tracing_off_warning(model),
        missing_subgraph,
        notice(Warn.NETWORK_MISSING, name=network.name) if network_missing else None,
        several_cores.warning() if several_cores else None,
    ]
    return TimedNetwork(
        name=network.name,
        group=network.group,
        folder=frames.folder,
        calls=frames.calls,
        rate_hz=from_ticket.rate_hz if from_ticket else None,
        model=model,
        target=target,
        facts=frames.facts,
        warnings=[_without_needless_advice(warning, frames.facts) for warning in warnings if warning],
        subgraphs=subgraphs,
        conditions=conditions,
        measured_subgraphs=measured,
    )


def _measure_subgraphs(network: NamedNetwork, inputs: Inputs, clock: Clock) -> tuple[SubgraphMeasurement, ...]:
    fits = network.pairing.fits if network.pairing else {}
    batch_rounds = network.model.batch_rounds or 1
    log_names = inputs.log_names
    return tuple(
        measure(printed, fits.get(printed), name, clock, inputs.options.warmup, log_names, batch_rounds)
        for printed, name in network.subgraphs.items()
    )


def _ran_in_test_application(network: NamedNetwork, subgraphs: Sequence[TimedSubgraph], inputs: Inputs) -> bool:
    """Whether TI's test application ran the network, as shown by a total that only it prints or by its other lines."""
    if any(subgraph.reconciliation.reference in ("tsc", "execution-time") for subgraph in subgraphs):
        return True
    log = inputs.logs[network.frames.first_frame.log_index]
    return runtime_of(log.facts, network.model) == "test-application"


def _without_needless_advice(warning: Notice, facts: Facts) -> Notice:
    """The warning, without its advice to use the recorder where the log is a recording already."""
    if facts.recording and Command("record") in warning.message.remedy:
        return replace(warning, message=Message(warning.message.fact))
    return warning


def _tables_lost(network: NetworkFrames) -> int:
    """How many of the network's calls printed their time and no table.

    Where the C7x prints a table itself, that may come after its call has ended. So each table without a call makes
    up for one call without a table.
    """
    if not (indicators := network.facts.indicators_of("lost-table")):
        return 0
    without_call = sum(not frame.table.call_times for subgraph in network.subgraphs for frame in subgraph.frames)
    return max(0, sum(indicator.count for indicator in indicators) - without_call)


def _missing_subgraph_warning(network: NetworkFrames, model: Model) -> Notice | None:
    """The warning that the start-up lines, or else the model, have more subgraphs than printed tables."""
    found = len(network.subgraphs)
    in_model = model.stated_subgraphs or len(model.subgraphs)
    for stated_by, expected in (("start-up", network.announced_subgraphs or 0), ("model", in_model)):
        if expected > found:
            return notice(Warn.SUBGRAPH_MISSING, stated_by=stated_by, expected=expected, found=found)
    return None


def _left_out_by_number(inputs: Inputs, used: set[int]) -> Iterator[Notice]:
    """The warning that a --subgraph number left whole logs out. `used` has the indices of the logs that were kept.

    The numbers run on across all the logs, but a user who gives two runs may well mean the second subgraph of each.
    """
    wanted = inputs.options.subgraph or ""
    names = {index: PurePath(log.source.name).name for index, log in enumerate(inputs.logs) if log.tables}
    others = tuple(name for index, name in names.items() if index not in used)
    if wanted.isdigit() and others:
        kept = tuple(name for index, name in names.items() if index in used)
        yield notice(Warn.FILES_SKIPPED_BY_NUMBER, number=wanted, used=kept, names=others)


def _from_models(models: Sequence[Model], options: Options) -> list[TimedNetwork]:
    """The networks of models that have no trace, or those that --subgraph picks, with estimates or else floors."""
    # Estimates and floors are never put side by side, so the estimates must cover every subgraph.
    origin = ESTIMATED if all(map(is_estimated, models)) else FLOORS
    names = distinct_names([model.name or model.subgraphs[0].name for model in models])
    targets = on_one_clock([identify_hardware(options, None, model) for model in models], names, [])
    networks = [
        _estimated_network(model, target, name, group, origin)
        for group, (model, target, name) in enumerate(zip(models, targets, names, strict=True))
    ]
    names_to_pick_from = [(network.name, [subgraph.name for subgraph in network.subgraphs]) for network in networks]
    picked = []
    for number, subgraph_indices in resolve_subgraph_option(names_to_pick_from, options.subgraph).items():
        if subgraph_indices is None:  # the whole network
            picked.append(networks[number])
        else:
            picked.append(_narrowed_to(networks[number], subgraph_indices))
    return picked


def _estimated_network(
    model: Model, target: TargetHardware, name: str, group: int, origin: CycleOrigin
) -> TimedNetwork:
    """The network of a model with no trace. Its cycles are estimates or floors, as `origin` says."""
    subgraphs = unmeasured_subgraphs(model, origin, target)
    with_figures = {subgraph.name for subgraph in subgraphs}
    without_figures = tuple(compiled.name for compiled in model.subgraphs if compiled.name not in with_figures)
    warnings = []
    if without_figures:
        warnings.append(notice(Warn.SUBGRAPH_MISSING_ESTIMATE, subgraphs=without_figures))
    if model.spare:
        warnings.append(notice(Warn.MODEL_SPARE, subgraphs=tuple(spare.name for spare in model.spare)))
    return TimedNetwork(
        name=name,
        group=group,
        model=model,
        target=target,
        warnings=warnings,
        subgraphs=subgraphs,
        conditions=Conditions(
            subgraph_missing=bool(without_figures),
            rounds_unknown=model.batch_rounds is None,
            layer_source=model.layer_source,
        ),
        origin=origin,
    )


def _narrowed_to(timed: TimedNetwork, indices: list[int]) -> TimedNetwork:
    """The network with only the subgraphs at those indices, marked as chosen by --subgraph."""
    conditions = replace(
        timed.conditions, subgraph_chosen=True, chosen_place=chosen_subgraph_place(indices, len(timed.subgraphs))
    )
    return replace(timed, subgraphs=[timed.subgraphs[index] for index in indices], conditions=conditions)


def _no_layer_files_message(model: Model) -> str:
    text = (
        f"{model.name or 'The model'}: no trace was given, and this folder has no files that describe its layers. "
        "They are in artifacts/tempDir, which is often left out when a model is deployed. "
        "Pass the folder that the compiler wrote, or add a trace or the ONNX file."
    )
    if total := model.compiler_total_cycles:
        text += f" Its result.yaml has the compiler's estimate: {total:,} cycles."
    return text


def _without_tables(inputs: Inputs, sorting: Sorting, *, table_required: bool) -> TimedNetwork:
    """A network that holds only the diagnosis of why the logs have no table.

    With `table_required`, that is an error instead, unless something else was timed or recorded.
    """
    model = inputs.models[0] if inputs.models else inputs.config
    facts = _facts_of_all_logs(inputs)
    cause = diagnose(inputs.logs, sorting.unmeasured_tables, facts, model)
    diagnosis = cast(Diagnosis, cause.code)
    warnings = [cause]
    # A recording, an Arm profile or an application's loop is worth a report without tables. A failed bench has no
    # times.
    bench_failed = facts.recording and facts.recording.bench_failure
    has_other_figures = facts.recording or inputs.arm_profile or facts.loops
    if table_required and (bench_failed or not has_other_figures):
        hints = []
        tracing_off = validity.tracing_off_warning(model)
        if diagnosis == "no-table" and tracing_off:  # a setting in the config is then the likely cause
            hints.append(message("{file} has {key} = 0.", file=tracing_off.file, key=tracing_off.evidence["key"]))
        hints += [warning.message_with_location for warning in inputs.skipped]
        raise InputError(diagnosis, cause.message_with_location.followed_by(*hints))
    if diagnosis == "no-table" and validity.is_nothing_offloaded(inputs.arm_profile):
        diagnosis = "not-offloaded"
        warnings = []  # the profile's own warning says it
    target = identify_hardware(inputs.options, facts.recording, model)
    return TimedNetwork(model=model, target=target, facts=facts, warnings=warnings, diagnosis=diagnosis)


def _facts_of_all_logs(inputs: Inputs) -> Facts:
    """The facts of all the logs. Indicators and loops are collected; any other fact is from the last log with it."""
    facts = Facts()
    for log in inputs.logs:
        stated: dict[str, Any] = {name: value for name, value in asdict(log.facts).items() if value is not None}
        stated["indicators"] = facts.indicators + log.facts.indicators
        stated["loops"] = facts.loops + log.facts.loops
        facts = replace(facts, **stated)
    return facts


def is_estimated(model: Model) -> bool:
    """Whether the compiler estimated the cycles of some layer in each of the model's subgraphs."""
    return all(any(map(_estimated_cycles, subgraph.layers)) for subgraph in model.subgraphs)


def unmeasured_subgraphs(model: Model, origin: CycleOrigin, target: TargetHardware) -> list[TimedSubgraph]:
    """The model's subgraphs, with the compiler's estimates or with floors for cycles, as `origin` says.

    A subgraph with no figure at all is left out, and not shown as costing nothing.
    """
    rates = target.rates(origin, model)
    subgraphs = [_unmeasured_subgraph(compiled, origin, rates, model) for compiled in model.subgraphs]
    if with_figures := [subgraph for subgraph in subgraphs if subgraph.layers]:
        return with_figures
    name = model.inputs[0].name if model.inputs else "The model"
    raise InputError(
        "no-table",
        f"{name}: there is no trace, and these artifacts have neither estimates nor MACs. "
        "Add a trace, or pass the whole artifacts folder.",
    )


def _estimated_cycles(layer: ModelLayer) -> int | None:
    return layer.estimate.cycles if layer.estimate else None


def _unmeasured_subgraph(compiled: ModelSubgraph, origin: CycleOrigin, rates: PeakRates, model: Model) -> TimedSubgraph:
    """One subgraph, with an estimate or a floor as each layer's cycles. Layers with neither are its untimed ones."""
    by_id = {layer.id: layer for layer in compiled.layers}
    layers_are_onnx_nodes = model.layer_source != "artifacts"
    layers = []
    untimed = []
    for layer in compiled.layers:
        if origin.has_times:
            cycles = _estimated_cycles(layer)
        else:
            cycles = limits_of(layer, None, by_id, rates).floor_cycles
        if cycles and layer.type not in layer_types.NEVER_TIMED:
            layers.append(recast(layer, TimedLayer, cycles=cycles))
        elif layers_are_onnx_nodes and layer.macs is not None:  # it has nothing for the MMA to do, so its floor is 0
            layers.append(recast(layer, TimedLayer, cycles=0))
        else:
            untimed.append(layer)
    return TimedSubgraph(
        name=compiled.name,
        total_cycles=sum(layer.cycles for layer in layers),
        reconciliation=Reconciliation(status="no-reference"),
        batch_rounds=model.batch_rounds or 1,
        layers=tuple(layers),
        untimed=tuple(untimed),
    )
