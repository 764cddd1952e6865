"""Brings what earlier releases stored up to today's form, as it is opened. No other module knows those releases."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import TypeVar, cast, get_args

from msgspec import UNSET, Struct
from msgspec.structs import replace

from tidlperf.analysis.arm import count_on_arm
from tidlperf.analysis.frames import grown_layers
from tidlperf.analysis.hardware import Target
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.layers import batch_of
from tidlperf.analysis.options import Options
from tidlperf.files import Input
from tidlperf.model.types import THROUGHPUT_MODE, Model, Partition, Setting, Suggestion
from tidlperf.profile.network import MeasuredNetwork
from tidlperf.profile.result import MEDIAN, Budget
from tidlperf.profile.types import MEASURED, Conditions, Diagnosis, TimedSubgraph, Timeline
from tidlperf.records import recast
from tidlperf.store.common import StoredNotice
from tidlperf.store.report import StoredMeasurements, StoredNetwork, StoredReport, StoredSharing, StoredSubgraph
from tidlperf.store.ticket import HeldFrames, StoredInputs, StoredLog, StoredTicketNetwork
from tidlperf.trace.types import ArmProfile

Judgement = TypeVar("Judgement", Budget, StoredSharing)


def upgraded_report(report: StoredReport) -> StoredReport:
    """The report as today's release would have stored it. Each step makes up for keys that the report lacks."""
    if report.diagnosis is UNSET:  # only the first release lacked this key
        report = _with_facts_by_network(report)
    if not report.measurements:
        report = _with_measurements(report)
    networks = []
    subgraphs: list[StoredSubgraph] = []
    for number in range(len(report.networks)):
        networks.append(_upgraded_network(report, number))
        subgraphs += _subgraphs_with_timelines(report, number)
    return replace(
        report,
        networks=tuple(networks),
        subgraphs=tuple(subgraphs),
        budget=_with_percentile_named(report.budget),
        sharing=_with_percentile_named(report.sharing),
    )


def _with_percentile_named(judgement: Judgement | None) -> Judgement | None:
    """The budget or sharing, with whether the user named its percentile. The default used to be the median."""
    if judgement is None or judgement.percentile_named is not None:
        return judgement
    return replace(judgement, percentile_named=judgement.percentile != MEDIAN)


def _with_facts_by_network(report: StoredReport) -> StoredReport:
    """A first release's report, with each network given the facts that were at the top, or only in the warnings."""
    conditions = _conditions_in_first_release(report.warnings, len(report.networks))
    conditions = replace(conditions, subgraph_chosen=_was_narrowed(report))
    environment = report.environment
    if len(report.networks) > 1:  # nothing says which network the nodes were counted in
        environment = replace(environment, offloaded_nodes=None, total_nodes=None)
    networks = []
    for number, network in enumerate(report.networks):
        frames = min(subgraph.frames for subgraph in report.subgraphs if subgraph.network == number)
        networks.append(
            replace(
                network,
                name=f"network {number + 1}",
                calls=frames or None,
                conditions=conditions,
                call=report.call if len(report.networks) == 1 else None,
                environment=environment,
                settings=report.settings,  # it took one model for all networks
            )
        )
    return replace(report, networks=tuple(networks), diagnosis=_diagnosis_among(report.warnings))


def _diagnosis_among(warnings: Iterable[StoredNotice]) -> Diagnosis | None:
    """The code of the first warning that says why the run timed no layer. None if none says so."""
    for warning in warnings:
        if warning.severity == "invalid" and warning.code in get_args(Diagnosis):
            return cast(Diagnosis, warning.code)
    return None


def _was_narrowed(report: StoredReport) -> bool:
    """Whether the first release made the report with --subgraph, which it did not store.

    Only then were a lone subgraph's call times left out of a call, and only then was it numbered above 1.
    """
    if len(report.subgraphs) != 1:
        return False
    (subgraph,) = report.subgraphs
    is_left_out_of_a_call = subgraph.process_ms is not None and report.call is None
    is_numbered_above_1 = bool(re.fullmatch(r"sg(?!1$)\d+", subgraph.name))
    return is_left_out_of_a_call or is_numbered_above_1


def _with_measurements(report: StoredReport) -> StoredReport:
    """The report with what its networks need to be analyzed again, as far as it still shows that."""
    if not report.networks:  # the run timed no layer
        return replace(report, measurements=(StoredMeasurements(),))
    networks = []
    measurements = []
    for number, network in enumerate(report.networks):
        networks.append(replace(network, settings=_settings_of(report, network)))
        ddr_mb = None if network.ddr_source == "estimate" else network.ddr_mb
        model = _model_of(report, number)
        measurements.append(StoredMeasurements(model=model, runtime_ddr_mb=ddr_mb, threads=report.threads))
    return replace(report, networks=tuple(networks), measurements=tuple(measurements))


def _model_of(report: StoredReport, number: int) -> Model:
    """What an earlier report still shows of one network's artifacts: in its list of files, and its findings."""
    network = report.networks[number]
    files = _files_of(report, network)
    partition = Partition()
    if any(file.kind == "allowed" for file in files):  # allowedNode.txt was read, though its nodes were not kept
        subgraph_count = sum(subgraph.network == number for subgraph in report.subgraphs)
        partition = Partition(offloaded=((),) * subgraph_count)
    return Model(
        partition=partition,
        suggestions=tuple(_suggestions_in(report, number)),
        inputs=tuple(file for file in files if file.kind == "onnx"),
    )


def _files_of(report: StoredReport, network: StoredNetwork) -> Sequence[Input]:
    """Those of the report's input files that belong to the network."""
    if len(report.networks) == 1:
        return report.inputs
    return [file for file in report.inputs if _is_in_folder_of(network, file.name)]


def _settings_of(report: StoredReport, network: StoredNetwork) -> tuple[Setting, ...]:
    """The network's settings: its own if they were stored, and otherwise those of the report's that belong to it."""
    if len(report.networks) == 1:
        return report.settings
    if network.settings:
        return network.settings
    return tuple(setting for setting in report.settings if _is_in_folder_of(network, setting.file))


def _is_in_folder_of(network: StoredNetwork, path: str) -> bool:
    """Whether a file is one of that network's artifacts. Networks are named after their models' folders."""
    return network.name in PurePosixPath(path.replace("\\", "/")).parts


def _suggestions_in(report: StoredReport, number: int) -> Iterable[Suggestion]:
    """The compiler's suggestions for a network's layers, which were stored only as the evidence of a finding."""
    for finding in report.findings:
        texts = finding.evidence.get("suggestions")
        if finding.network != number or not isinstance(texts, tuple):
            continue
        finding_layers = set(zip(finding.layer_subgraphs, finding.layers, strict=False))
        for index, subgraph in enumerate(report.subgraphs):
            for layer in subgraph.every_layer:
                if (index, layer.id) in finding_layers:
                    yield Suggestion(layer.type or "", f"{layer.name} {' / '.join(map(str, texts))}")


def _upgraded_network(report: StoredReport, number: int) -> StoredNetwork:
    """The report's network of that number, with each key that its release lacked worked out from the rest."""
    network = report.networks[number]
    its_warnings = [warning for warning in report.warnings if warning.network in (None, network.name)]
    conditions = _with_conditions_from_warnings(network.conditions, its_warnings, alone=len(report.networks) == 1)
    network = replace(network, conditions=conditions)
    if network.nodes_on_arm is UNSET:
        on_arm = [node for node in report.arm_nodes if node.network == number]
        count = count_on_arm(on_arm, _files_of(report, network), network.environment, conditions)
        network = replace(network, nodes_on_arm=count)
    if network.cores_used is UNSET:
        network = _with_batch_and_cores(report, number, network)
    return network


def _with_batch_and_cores(report: StoredReport, number: int, network: StoredNetwork) -> StoredNetwork:
    """The network with its batch size and number of cores, worked out as a new run's are from its layers and model."""
    model = Model(settings=_settings_of(report, network))
    subgraphs = tuple(recast(subgraph, TimedSubgraph) for subgraph in report.subgraphs if subgraph.network == number)
    measured = MeasuredNetwork(
        name=network.name,
        origin=MEASURED,
        clock=report.clock,
        soc=report.soc,
        subgraphs=subgraphs,
        model=model,
        conditions=network.conditions,
    )
    return replace(
        network,
        batch=batch_of(measured),
        cores_used=Target(report.clock, report.soc, []).cores_of(model, multi_core=network.conditions.multi_core),
        conditions=replace(network.conditions, rounds_unknown=model.mode == THROUGHPUT_MODE),
    )


def _subgraphs_with_timelines(report: StoredReport, number: int) -> list[StoredSubgraph]:
    """A network's subgraphs. Where their release stored no timelines, each gets one from its sample of frames."""
    by_index = {index: subgraph for index, subgraph in enumerate(report.subgraphs) if subgraph.network == number}
    had_timelines = report.networks[number].cores_used is not UNSET  # the two keys came together
    # The frames' numbers tell which tables made one round only where the subgraphs ran in step.
    in_step = not report.combined and all(subgraph.calls_per_inference == 1 for subgraph in by_index.values())
    if had_timelines or not in_step:
        return list(by_index.values())
    return [replace(subgraph, timeline=_timeline_from_sample(report, index)) for index, subgraph in by_index.items()]


def _timeline_from_sample(report: StoredReport, index: int) -> Timeline | None:
    """The timeline of the subgraph at that index. The frames outside its sample are 0, which stands for unknown."""
    subgraph = recast(report.subgraphs[index], TimedSubgraph)
    if not (sample := subgraph.frames_known):
        return None
    tables = range(subgraph.frames)
    sampled_tables = (sample.frames - 1).tolist()  # frames count from 1, and tables from 0
    cycles_by_table = dict(zip(sampled_tables, sample.cycles.sum(axis=1).tolist(), strict=True))
    medians = [layer.cycles for layer in sorted(subgraph.layers, key=lambda layer: layer.id)]
    grown = grown_layers(sample.cycles, sample.ids.tolist(), medians, subgraph.total_cycles)
    outside_sample = [table for table in tables if table not in cycles_by_table]
    timeline = Timeline(
        cycles=tuple(cycles_by_table.get(table, 0) for table in tables),
        places=tuple(table * len(report.subgraphs) + index for table in tables),  # the subgraphs take turns
        runs=(0,) * len(tables),
        warm_up=tuple(outside_sample[: subgraph.frames_warmup]),
        grown=tuple((sampled_tables[row], layer, extra) for row, layer, extra in grown),
    )
    if subgraph.sample_references:
        reference_by_table = dict(zip(sampled_tables, subgraph.sample_references, strict=False))
        references = tuple(reference_by_table.get(table, 0) for table in tables)
        if subgraph.reconciliation.reference == "subgraph-stats":
            process_us = tuple(round(reference / report.clock.mhz) for reference in references)
            timeline = replace(timeline, process_us=process_us)
        else:
            timeline = replace(timeline, network_cycles=references)
    return timeline if timeline.is_sound else None


class FirstTicketInputs(Struct, frozen=True):
    """The inputs of a ticket of format 1, which had one model, and kept its doubts for the whole ticket."""

    logs: tuple[StoredLog, ...]
    model: Model
    profile: ArmProfile | None
    options: Options
    carried: tuple[StoredNotice, ...] = ()


def ticket_inputs_type(version: int) -> type[StoredInputs | FirstTicketInputs]:
    """The record that a ticket of that format has in its inputs.json."""
    return FirstTicketInputs if version == 1 else StoredInputs


def upgraded_ticket_inputs(stored: StoredInputs | FirstTicketInputs, network_count: int) -> StoredInputs:
    """A ticket's inputs as today's release would have stored them. Its tables are of `network_count` networks."""
    if isinstance(stored, FirstTicketInputs):
        stored = _from_first_format(stored, network_count)
    networks = []
    for network in stored.networks:
        conditions = _with_conditions_from_warnings(network.conditions, network.warnings, alone=network_count == 1)
        networks.append(replace(network, conditions=conditions))
    return replace(stored, networks=tuple(networks))


def _from_first_format(first: FirstTicketInputs, network_count: int) -> StoredInputs:
    """The inputs with a record for each network, each of which gets the whole ticket's warnings."""
    conditions = _conditions_in_first_release(first.carried, network_count)
    networks = tuple(
        StoredTicketNetwork(name=f"network#{number + 1}", group=number, conditions=conditions, warnings=first.carried)
        for number in range(network_count)
    )
    return StoredInputs(
        logs=first.logs,
        networks=networks,
        models=(first.model,),
        config=Model(settings=first.model.settings),
        profile=first.profile,
        options=first.options,
    )


def with_samples_marked(inputs: Inputs, held: Sequence[HeldFrames]) -> Inputs:
    """A ticket's inputs, where tables that are only a sample of the log's cannot pass for all of them.

    Earlier releases said so only in the manifest, which `held` is from. They sent no timelines and no frame numbers.
    """
    if all(len(subgraph.frames) == subgraph.of for subgraph in held):
        return inputs
    # Each subgraph's tables take their numbers in the original log from here, one after another.
    frame_numbers = {(subgraph.network, subgraph.subgraph): iter(subgraph.frames) for subgraph in held}
    for log in inputs.logs:
        for table in log.tables:
            label = table.label
            if label and label.frame is None and (label.network, label.subgraph) in frame_numbers:
                table.label = replace(label, frame=next(frame_numbers[label.network, label.subgraph], None))
    # Timelines of None would say that the ticket holds every table.
    networks = tuple(replace(network, timelines=network.timelines or {}) for network in inputs.ticket_networks or ())
    return replace(inputs, ticket_networks=networks)


def _with_conditions_from_warnings(
    conditions: Conditions, warnings: Iterable[StoredNotice], *, alone: bool
) -> Conditions:
    """The conditions, with the facts that a release stored only as warnings. No other code reads a fact from a warning.

    `alone` says that the network was stored without the others of its log.
    """
    codes = {warning.code for warning in warnings}
    named_by_guess = "names-guessed" in codes
    # Nothing said whether the network was asked for by name, which is the usual way to part it from the others.
    guess_was_only_a_warning = named_by_guess and not conditions.name_guessed
    likely_by_name = guess_was_only_a_warning and alone and not conditions.subgraph_chosen
    return replace(
        conditions,
        slipped=conditions.slipped or "split-slipped" in codes,
        name_guessed=conditions.name_guessed or named_by_guess,
        chosen_by_name=conditions.chosen_by_name or likely_by_name,
    )


def _conditions_in_first_release(warnings: Iterable[StoredNotice], network_count: int) -> Conditions:
    """The conditions of a run of that many networks, from its warnings. The first release stored nothing else."""
    codes = {warning.code for warning in warnings}
    return Conditions(
        subgraph_missing="subgraph-missing" in codes,
        inflated="debug-level" in codes,
        multi_core="multi-core" in codes,
        mixed="unlike-frames" in codes,
        # It did not say which networks took turns, so what they add up to is as unknown as after a guess.
        guessed="split-guessed" in codes or network_count > 1,
        last_run_failed="failed-run" in codes,  # it did not say which run, so this may have been the last
    )
