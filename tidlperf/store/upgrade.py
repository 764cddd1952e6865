"""Brings what earlier releases stored up to today's form, as it is opened. No other module knows those releases.

A field is UNSET if the file lacks its key. Throughout, `number` is a network's index in the report. A network's
*conditions* are the flags that say how it was measured, and so limit what its figures can show.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import TypeVar, cast, get_args

from msgspec import UNSET, Struct
from msgspec.structs import replace

from tidlperf.analysis.arm import count_on_arm
from tidlperf.analysis.frames import grown_layers
from tidlperf.analysis.hardware import TargetHardware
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
from tidlperf.store.report import (
    StoredMeasurements,
    StoredModel,
    StoredNetwork,
    StoredReport,
    StoredSharing,
    StoredSubgraph,
)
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
    """The budget or the core-sharing record, with `percentile_named` filled in if the report lacks it.

    The releases without that key had the median as their default. So any other percentile was named by the user.
    """
    if judgement is None or judgement.percentile_named is not None:
        return judgement
    return replace(judgement, percentile_named=judgement.percentile != MEDIAN)


def _with_facts_by_network(report: StoredReport) -> StoredReport:
    """A report of the first release, with each network given its own facts.

    That release stored them once for the whole report, or only as warnings.
    """
    conditions = _conditions_in_first_release(report.warnings, len(report.networks))
    conditions = replace(conditions, subgraph_chosen=_was_narrowed(report))
    environment = report.environment
    if len(report.networks) > 1:  # the report does not say which network these node counts belong to
        environment = replace(environment, offloaded_nodes=None, total_nodes=None)
    networks = []
    for number, network in enumerate(report.networks):
        # A whole call runs every subgraph, so the smallest count of frames stands for the number of calls.
        frames = min(subgraph.frames for subgraph in report.subgraphs if subgraph.network == number)
        networks.append(
            replace(
                network,
                name=f"network {number + 1}",
                calls=frames or None,
                conditions=conditions,
                call=report.call if len(report.networks) == 1 else None,
                environment=environment,
                settings=report.settings,  # the first release applied one model's settings to all networks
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
    """Whether the first release made the report with --subgraph. It did not store that, so it is inferred.

    There are two signs, which appeared only with --subgraph. The lone subgraph has call times while the report has no
    `call`; or its name is `sg2`, `sg3` and so on, rather than `sg1`.
    """
    if len(report.subgraphs) != 1:
        return False
    (subgraph,) = report.subgraphs
    is_left_out_of_a_call = subgraph.process_ms is not None and report.call is None
    is_numbered_above_1 = bool(re.fullmatch(r"sg(?!1$)\d+", subgraph.name))
    return is_left_out_of_a_call or is_numbered_above_1


def _with_measurements(report: StoredReport) -> StoredReport:
    """The report with its missing `measurements` rebuilt from its other keys, as far as they allow.

    That key holds what else is needed to analyze each network again.
    """
    if not report.networks:  # the run timed no layer
        return replace(report, measurements=(StoredMeasurements(),))
    networks = []
    measurements = []
    for number, network in enumerate(report.networks):
        networks.append(replace(network, settings=_settings_of(report, network)))
        ddr_mb = None if network.ddr_source == "estimate" else network.ddr_mb  # keep only a figure that was measured
        model = _model_of(report, number)
        measurements.append(StoredMeasurements(model=model, runtime_ddr_mb=ddr_mb, threads=report.threads))
    return replace(report, networks=tuple(networks), measurements=tuple(measurements))


def _model_of(report: StoredReport, number: int) -> StoredModel:
    """A network's model, as far as it can be rebuilt from an earlier report's list of files and its findings."""
    network = report.networks[number]
    files = _files_of(report, network)
    partition = Partition()
    if any(file.kind == "allowed" for file in files):
        # allowedNode.txt was read, which lists each subgraph's offloaded nodes. The report did not keep those lists.
        # One empty list for each subgraph still tells the analysis how many subgraphs the model has.
        subgraph_count = sum(subgraph.network == number for subgraph in report.subgraphs)
        partition = Partition(offloaded=((),) * subgraph_count)
    return StoredModel(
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
    """The compiler's suggestions for a network's layers, rebuilt from the evidence of the report's findings.

    The evidence does not say which text was for which layer, so each layer of a finding gets all of its texts.
    """
    for finding in report.findings:
        texts = finding.evidence.get("suggestions")
        if finding.network != number or not isinstance(texts, tuple):
            continue
        finding_layers = set(zip(finding.layer_subgraphs, finding.layers, strict=False))  # (subgraph index, layer id)
        advice = " / ".join(map(str, texts))
        for index, subgraph in enumerate(report.subgraphs):
            for layer in subgraph.every_layer:
                if (index, layer.id) in finding_layers:
                    # As in a compile log, the first word is the layer's name. The analysis finds the layer by that
                    # word, and would otherwise apply the advice to every layer of this type.
                    yield Suggestion(type=layer.type or "", text=f"{layer.name} {advice}")


def _upgraded_network(report: StoredReport, number: int) -> StoredNetwork:
    """The report's network of that number, with each key that its release lacked worked out from the rest."""
    network = report.networks[number]
    # A warning that names no network applies to all of them.
    its_warnings = [warning for warning in report.warnings if warning.network in (None, network.name)]
    is_only_network = len(report.networks) == 1
    conditions = _with_conditions_from_warnings(network.conditions, its_warnings, is_only_network=is_only_network)
    network = replace(network, conditions=conditions)
    if network.nodes_on_arm is UNSET:
        on_arm = [node for node in report.arm_nodes if node.network == number]
        count = count_on_arm(on_arm, _files_of(report, network), network.environment, conditions)
        network = replace(network, nodes_on_arm=count)
    if network.cores_used is UNSET:
        network = _with_batch_and_cores(report, number, network)
    return network


def _with_batch_and_cores(report: StoredReport, number: int, network: StoredNetwork) -> StoredNetwork:
    """The network with its batch size and its number of cores, which its release did not store.

    The functions that analyze a new run work them out, so the network is first put into the form that they take.
    """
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
        cores_used=TargetHardware(report.clock, report.soc, []).cores_of(
            model, multi_core=network.conditions.multi_core
        ),
        # In throughput mode a batch runs in rounds, and a table shows only one. The report does not say how many.
        conditions=replace(network.conditions, rounds_unknown=model.inference_mode == THROUGHPUT_MODE),
    )


def _subgraphs_with_timelines(report: StoredReport, number: int) -> list[StoredSubgraph]:
    """A network's subgraphs, each with a timeline where possible. A timeline has every frame's total, in order.

    If the report's release stored no timelines, they are built from the sample of frames that it did store.
    """
    by_index = {index: subgraph for index, subgraph in enumerate(report.subgraphs) if subgraph.network == number}
    had_timelines = report.networks[number].cores_used is not UNSET  # one release added both keys
    # Building a timeline assumes that frame N of every subgraph belongs to inference N. That holds only if each
    # subgraph runs once an inference, and no networks take turns.
    networks_take_turns = bool(report.combined)
    each_runs_once = all(subgraph.calls_per_inference == 1 for subgraph in by_index.values())
    if had_timelines or networks_take_turns or not each_runs_once:
        return list(by_index.values())
    return [replace(subgraph, timeline=_timeline_from_sample(report, index)) for index, subgraph in by_index.items()]


def _timeline_from_sample(report: StoredReport, index: int) -> Timeline | None:
    """The timeline of the subgraph at that index, built from its stored sample of frames. None if that is unusable.

    A frame outside the sample gets 0 cycles, which a timeline reads as unknown.
    """
    subgraph = recast(report.subgraphs[index], TimedSubgraph)
    if not (sample := subgraph.history_or_sample):
        return None
    tables = range(subgraph.frames)
    sampled_tables = (sample.frames - 1).tolist()  # frames count from 1, and tables from 0
    cycles_by_table = dict(zip(sampled_tables, sample.cycles.sum(axis=1).tolist(), strict=True))
    medians = [layer.cycles for layer in sorted(subgraph.layers, key=lambda layer: layer.id)]
    # The layers that explain each slow frame, as (row in the sample, layer id, extra cycles).
    grown = grown_layers(sample.cycles, sample.ids.tolist(), medians, subgraph.total_cycles)
    outside_sample = [table for table in tables if table not in cycles_by_table]
    timeline = Timeline(
        cycles=tuple(cycles_by_table.get(table, 0) for table in tables),
        # Each table's position among all the log's tables, given that the subgraphs print in turn.
        places=tuple(table * len(report.subgraphs) + index for table in tables),
        runs=(0,) * len(tables),  # all are taken to be of one run
        warm_up=tuple(outside_sample[: subgraph.frames_warmup]),  # warm-up frames come first, and are never sampled
        grown=tuple((sampled_tables[row], layer, extra) for row, layer, extra in grown),
    )
    if subgraph.sample_references:  # the runtime's own total for each sampled frame, in cycles
        reference_by_table = dict(zip(sampled_tables, subgraph.sample_references, strict=False))
        references = tuple(reference_by_table.get(table, 0) for table in tables)
        if subgraph.reconciliation.reference == "subgraph-stats":  # a timeline holds this kind in microseconds
            process_us = tuple(round(reference / report.clock.mhz) for reference in references)
            timeline = replace(timeline, process_us=process_us)
        else:
            timeline = replace(timeline, network_cycles=references)
    return timeline if timeline.is_well_formed else None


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
        conditions = _with_conditions_from_warnings(
            network.conditions, network.warnings, is_only_network=network_count == 1
        )
        networks.append(replace(network, conditions=conditions))
    return replace(stored, networks=tuple(networks))


def _from_first_format(first: FirstTicketInputs, network_count: int) -> StoredInputs:
    """The inputs of a ticket of format 1, in today's form.

    That format had no records of networks. So each network gets a new record, with all of the ticket's warnings.
    """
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
    """A ticket's inputs, marked as a sample if the ticket holds only some of the original log's tables.

    Earlier releases recorded that only in the manifest, and `held` is the manifest's list of each subgraph's frames.
    Tables that lack their original frame number get it from that list, in place.
    """
    holds_every_frame = all(len(subgraph.frames) == subgraph.of for subgraph in held)
    if holds_every_frame:
        return inputs
    # One iterator for each subgraph. The manifest lists its frame numbers in the order of its tables.
    frame_numbers = {(subgraph.network, subgraph.subgraph): iter(subgraph.frames) for subgraph in held}
    for log in inputs.logs:
        for table in log.tables:
            label = table.label
            if label and label.frame is None and (label.network, label.subgraph) in frame_numbers:
                table.label = replace(label, frame=next(frame_numbers[label.network, label.subgraph], None))
    # `timelines=None` means that the ticket holds every table. An empty dict marks a sample that has no timelines.
    networks = tuple(replace(network, timelines=network.timelines or {}) for network in inputs.ticket_networks or ())
    return replace(inputs, ticket_networks=networks)


def _with_conditions_from_warnings(
    conditions: Conditions, warnings: Iterable[StoredNotice], *, is_only_network: bool
) -> Conditions:
    """A network's conditions, with the flags set that earlier releases stored only as warnings.

    `is_only_network` says that the report or ticket holds no other network.
    """
    codes = {warning.code for warning in warnings}
    some_inferences_lack_a_table = "split-slipped" in codes
    name_was_guessed = "names-guessed" in codes  # the log had several networks, named by their order of loading
    # That warning without its flag marks an old release, which did not store whether --subgraph chose the network by
    # name. Assume that it did if the log's other networks are gone, unless it chose a single subgraph instead.
    is_from_old_release = name_was_guessed and not conditions.name_guessed
    assume_chosen_by_name = is_from_old_release and is_only_network and not conditions.subgraph_chosen
    return replace(
        conditions,
        slipped=conditions.slipped or some_inferences_lack_a_table,
        name_guessed=conditions.name_guessed or name_was_guessed,
        chosen_by_name=conditions.chosen_by_name or assume_chosen_by_name,
    )


def _conditions_in_first_release(warnings: Iterable[StoredNotice], network_count: int) -> Conditions:
    """The conditions of a run of that many networks. The first release stored them only as warnings."""
    codes = {warning.code for warning in warnings}
    return Conditions(
        subgraph_missing="subgraph-missing" in codes,
        inflated="debug-level" in codes,
        multi_core="multi-core" in codes,
        mixed="unlike-frames" in codes,
        # That release did not store which networks took turns. So with several networks, the totals count as guessed.
        guessed="split-guessed" in codes or network_count > 1,
        last_run_failed="failed-run" in codes,  # the warning does not say which run failed, so assume the last
    )
