"""The timing stage: each network's cycles from the logs, or else estimates or floors; or why there are none."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any, cast

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from tidlperf import layer_types
from tidlperf.analysis import validity
from tidlperf.analysis.diagnosis import diagnose, runtime_of
from tidlperf.analysis.expectations import Rates, limits_of
from tidlperf.analysis.hardware import Target, identify, on_one_clock
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.measure import Measured, measure, warnings_about
from tidlperf.analysis.naming import NamedNetwork, choose, distinct_names, name_networks, pick, place_of, unused_models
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
    Conditions,
    Diagnosis,
    Origin,
    Reconciliation,
    TimedLayer,
    TimedSubgraph,
)
from tidlperf.records import recast
from tidlperf.sorting.types import NetworkFrames, Sorting
from tidlperf.trace.types import Facts


class TimedNetwork(Struct, frozen=True, kw_only=True):
    """With a diagnosis, it has no subgraph, and stands for a run that timed nothing."""

    name: str = ""
    group: int = 0  # networks that took turns share it
    folder: str | None = None  # as its start-up lines give it
    calls: int | None = None
    rate_hz: float | None = None  # as a ticket's sender gave it
    model: Model
    target: Target
    facts: Facts = Facts()
    warnings: list[Notice]
    subgraphs: list[TimedSubgraph] = field(default_factory=list)
    conditions: Conditions = Conditions()
    origin: Origin = MEASURED
    diagnosis: Diagnosis | None = None
    measured: tuple[Measured, ...] = ()


def time_networks(inputs: Inputs, sorting: Sorting, *, table_required: bool) -> tuple[list[TimedNetwork], list[Notice]]:
    """The timed networks, and the warnings that are about the inputs, and not about one network."""
    if sorting.groups:
        return _from_tables(with_models_joined(inputs, sorting.groups), sorting)
    models = [model for model in inputs.models if model.subgraphs]
    if models and not inputs.logs:
        return _from_models(models, inputs.options), []
    if inputs.models and not (inputs.logs or inputs.arm_profile):
        raise InputError("no-table", _no_layer_files(inputs.models[0]))
    warnings = [*validity.recording_warnings(inputs.logs), *inputs.skipped]
    return [_without_tables(inputs, sorting, table_required=table_required)], warnings


def _from_tables(inputs: Inputs, sorting: Sorting) -> tuple[list[TimedNetwork], list[Notice]]:
    every = name_networks(sorting.groups, inputs)
    chosen = choose(every, inputs.options.subgraph)
    recordings = [network.frames.facts.recording for network in chosen]
    if not any(network.frames.facts.recording for network in every):
        # A recording of its own, with tracing off, still shows the board and the threads.
        recordings = [_facts_of_all_logs(inputs).recording] * len(chosen)
    targets = [
        identify(inputs.options, recording, network.model)
        for network, recording in zip(chosen, recordings, strict=True)
    ]
    targets = on_one_clock(targets, [network.name for network in chosen], recordings)
    narrowed = len(chosen) < len(every)
    used = {index for network in chosen for index in network.frames.logs}
    logs = {index: log for index, log in enumerate(inputs.logs) if index in used or not narrowed}
    failed = inputs.ticket_networks is None and validity.last_run_failed(logs)
    networks = []
    for network, target, recording in zip(chosen, targets, recordings, strict=True):
        timed = _measured_network(network, inputs, target, last_run_failed=failed)
        networks.append(replace(timed, facts=replace(timed.facts, recording=recording)))
    networks = [_if_parts_unsure(network, networks) for network in networks]
    warnings = [*validity.recording_warnings(logs.values()), *validity.log_warnings(logs, sorting.unmeasured)]
    if not narrowed:
        warnings += unused_models(every, inputs)
    warnings += inputs.skipped
    warnings += _left_out_by_number(inputs, used)
    return networks, warnings


def _if_parts_unsure(network: TimedNetwork, networks: Sequence[TimedNetwork]) -> TimedNetwork:
    """Tables that lost different rows can pass for different subgraphs, or networks, unless artifacts match each."""
    in_turns = [subgraph for other in networks if other.group == network.group for subgraph in other.subgraphs]
    is_one_part = len(in_turns) == 1 and in_turns[0].calls_per_inference == 1
    if is_one_part or all(subgraph.model_match for subgraph in in_turns):
        return network
    if all(subgraph.timeline for subgraph in in_turns):  # each has a whole table
        return network
    return replace(network, conditions=replace(network.conditions, parts_unsure=True))


def _measured_network(network: NamedNetwork, inputs: Inputs, target: Target, *, last_run_failed: bool) -> TimedNetwork:
    frames, model, log_names = network.frames, network.model, inputs.log_names
    several = len(frames.subgraphs) > 1
    fits = network.pairing.fits if network.pairing else {}
    measured = tuple(
        measure(
            printed, fits.get(printed), name, target.clock, inputs.options.warmup, log_names, model.batch_rounds or 1
        )
        for printed, name in network.subgraphs.items()
    )
    subgraphs = [item.subgraph for item in measured]
    timelines = network.from_ticket.timelines if network.from_ticket else None
    if timelines is not None:
        subgraphs = [replace(subgraph, timeline=timelines.get(subgraph.name)) for subgraph in subgraphs]
    carried = network.from_ticket.conditions if network.from_ticket else Conditions()
    chosen = network.subgraph_chosen or carried.subgraph_chosen
    missing = None if chosen else next(_missing_subgraphs(frames, model), None)
    # Whoever picks a network has said that the others do not count.
    idle = (frames.beside_idle_model or carried.network_missing) and not (network.chosen_by_name or chosen)
    inflation = validity.inflation(log_names[frames.first_frame.log], frames.facts, model, subgraphs)
    cores = validity.several_cores(model, subgraphs)
    by_its_totals = any(subgraph.reconciliation.reference in ("tsc", "execution-time") for subgraph in subgraphs)
    by_its_lines = runtime_of(inputs.logs[frames.first_frame.log].facts, model) == "test-application"
    warnings = [
        *(warning for item in measured for warning in warnings_about(item, target.clock, log_names, named=several)),
        *frames.doubts,
        *network.warnings,
        inflation.warning() if inflation else None,
        validity.tracing_off(model),
        missing,
        notice(Warn.NETWORK_MISSING, name=network.name) if idle else None,
        cores.warning() if cores else None,
    ]
    return TimedNetwork(
        name=network.name,
        group=network.group,
        folder=frames.folder,
        calls=frames.calls,
        rate_hz=network.from_ticket.rate_hz if network.from_ticket else None,
        model=model,
        target=target,
        facts=frames.facts,
        warnings=[_for_its_capture(warning, frames.facts) for warning in warnings if warning],
        subgraphs=subgraphs,
        conditions=Conditions(
            subgraph_missing=missing is not None or carried.subgraph_missing,
            subgraph_chosen=chosen,
            chosen_place=network.chosen_place or carried.chosen_place,
            inflated=inflation is not None,
            multi_core=cores is not None,
            rounds_unknown=model.batch_rounds is None,
            mixed=any(item.step or item.unlike for item in measured),
            guessed=frames.guessed or carried.guessed,
            largest_factor=frames.largest_factor if frames.guessed or frames.name_guessed else carried.largest_factor,
            parts_unsure=carried.parts_unsure,
            last_run_failed=last_run_failed or carried.last_run_failed,
            slipped=frames.slipped or carried.slipped,
            tables_lost=_tables_lost(frames),
            network_missing=idle,
            name_guessed=frames.name_guessed or carried.name_guessed,
            chosen_by_name=(network.chosen_by_name and not network.from_ticket) or carried.chosen_by_name,
            test_application=by_its_totals or by_its_lines or carried.test_application,
        ),
        measured=measured,
    )


def _for_its_capture(warning: Notice, facts: Facts) -> Notice:
    """The warning, without its advice to use the recorder where the log is a recording already."""
    is_followed = facts.recording and Command("record") in warning.message.remedy
    return replace(warning, message=Message(warning.message.fact)) if is_followed else warning


def _tables_lost(network: NetworkFrames) -> int:
    """Where the C7x prints a table itself, that may come after its call has ended, and is then no loss."""
    if not (indicators := network.facts.indicators_of("lost-table")):
        return 0
    without_call = sum(not frame.table.call for subgraph in network.subgraphs for frame in subgraph.frames)
    return max(0, sum(indicator.count for indicator in indicators) - without_call)


def _missing_subgraphs(network: NetworkFrames, model: Model) -> Iterator[Notice]:
    in_model = model.stated_subgraphs or len(model.subgraphs)
    for stated_by, expected in (("start-up", network.announced or 0), ("model", in_model)):
        if expected > len(network.subgraphs):
            yield notice(Warn.SUBGRAPH_MISSING, stated_by=stated_by, expected=expected, found=len(network.subgraphs))


def _left_out_by_number(inputs: Inputs, used: set[int]) -> Iterator[Notice]:
    """Whoever gives two runs and `--subgraph 2` may well mean the second subgraph of each."""
    wanted = inputs.options.subgraph or ""
    names = {index: PurePath(log.source.name).name for index, log in enumerate(inputs.logs) if log.tables}
    others = tuple(name for index, name in names.items() if index not in used)
    if wanted.isdigit() and others:
        kept = tuple(name for index, name in names.items() if index in used)
        yield notice(Warn.FILES_SKIPPED_BY_NUMBER, number=wanted, used=kept, names=others)


def _from_models(models: Sequence[Model], options: Options) -> list[TimedNetwork]:
    # Estimates and floors are never put side by side, so the estimates must cover every subgraph.
    origin = ESTIMATED if all(map(is_estimated, models)) else FLOORS
    names = distinct_names([model.name or model.subgraphs[0].name for model in models])
    targets = on_one_clock([identify(options, None, model) for model in models], names, [])
    networks = [
        _estimated_network(model, target, name, group, origin)
        for group, (model, target, name) in enumerate(zip(models, targets, names, strict=True))
    ]
    known = [(network.name, [subgraph.name for subgraph in network.subgraphs]) for network in networks]
    return [
        networks[number] if indices is None else _only(networks[number], indices)
        for number, indices in pick(known, options.subgraph).items()
    ]


def _estimated_network(model: Model, target: Target, name: str, group: int, origin: Origin) -> TimedNetwork:
    subgraphs = unmeasured_subgraphs(model, origin, target)
    unknown = tuple(
        compiled.name for compiled in model.subgraphs if compiled.name not in {known.name for known in subgraphs}
    )
    warnings = []
    if unknown:
        warnings.append(notice(Warn.SUBGRAPH_MISSING_ESTIMATE, subgraphs=unknown))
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
            subgraph_missing=bool(unknown), rounds_unknown=model.batch_rounds is None, layer_source=model.layer_source
        ),
        origin=origin,
    )


def _only(timed: TimedNetwork, indices: list[int]) -> TimedNetwork:
    conditions = replace(timed.conditions, subgraph_chosen=True, chosen_place=place_of(indices, len(timed.subgraphs)))
    return replace(timed, subgraphs=[timed.subgraphs[index] for index in indices], conditions=conditions)


def _no_layer_files(model: Model) -> str:
    text = (
        f"{model.name or 'The model'}: no trace was given, and this folder has no files that describe its layers. "
        "They are in artifacts/tempDir, which is often left out when a model is deployed. "
        "Pass the folder that the compiler wrote, or add a trace or the ONNX file."
    )
    if total := model.compiler_total_cycles:
        text += f" Its result.yaml has the compiler's estimate: {total:,} cycles."
    return text


def _without_tables(inputs: Inputs, sorting: Sorting, *, table_required: bool) -> TimedNetwork:
    model = inputs.models[0] if inputs.models else inputs.config
    facts = _facts_of_all_logs(inputs)
    cause = diagnose(inputs.logs, sorting.unmeasured, facts, model)
    diagnosis = cast(Diagnosis, cause.code)
    warnings = [cause]
    bench_failed = facts.recording and facts.recording.bench_failure
    if table_required and (bench_failed or not (facts.recording or inputs.arm_profile or facts.loops)):
        off = validity.tracing_off(model) if diagnosis == "no-table" else None
        hints = [message("{file} has {key} = 0.", file=off.file, key=off.evidence["key"])] if off else []
        raise InputError(diagnosis, cause.located.then(*hints, *(item.located for item in inputs.skipped)))
    if diagnosis == "no-table" and validity.nothing_offloaded(inputs.arm_profile):
        diagnosis = "not-offloaded"
        warnings = []  # the profile's own warning says it
    target = identify(inputs.options, facts.recording, model)
    return TimedNetwork(model=model, target=target, facts=facts, warnings=warnings, diagnosis=diagnosis)


def _facts_of_all_logs(inputs: Inputs) -> Facts:
    """The facts of all the logs, each taken from the last log that states it."""
    facts = Facts()
    for log in inputs.logs:
        stated: dict[str, Any] = {name: value for name, value in asdict(log.facts).items() if value is not None}
        stated["indicators"] = facts.indicators + log.facts.indicators
        stated["loops"] = facts.loops + log.facts.loops
        facts = replace(facts, **stated)
    return facts


def is_estimated(model: Model) -> bool:
    return all(any(map(_estimated_cycles, subgraph.layers)) for subgraph in model.subgraphs)


def unmeasured_subgraphs(model: Model, origin: Origin, target: Target) -> list[TimedSubgraph]:
    """A subgraph with no figure at all is left out, and not shown as costing nothing."""
    rates = target.rates(origin, model)
    subgraphs = (_subgraph(compiled, origin, rates, model) for compiled in model.subgraphs)
    if known := [subgraph for subgraph in subgraphs if subgraph.layers]:
        return known
    raise InputError(
        "no-table",
        f"{model.inputs[0].name if model.inputs else 'The model'}: there is no trace, and these artifacts have "
        "neither estimates nor MACs. Add a trace, or pass the whole artifacts folder.",
    )


def _estimated_cycles(layer: ModelLayer) -> int | None:
    return layer.estimate.cycles if layer.estimate else None


def _subgraph(compiled: ModelSubgraph, origin: Origin, rates: Rates, model: Model) -> TimedSubgraph:
    by_id = {layer.id: layer for layer in compiled.layers}
    of_onnx = model.layer_source != "artifacts"
    layers, untimed = [], []
    for layer in compiled.layers:
        cycles = _estimated_cycles(layer) if origin.has_times else limits_of(layer, None, by_id, rates).floor_cycles
        if cycles and layer.type not in layer_types.NEVER_TIMED:
            layers.append(recast(layer, TimedLayer, cycles=cycles))
        elif of_onnx and layer.macs is not None:  # it has nothing for the MMA to do, so its floor is 0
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
