"""Finds two runs of one model in a ticket, as before and after an SDK upgrade, and compares them."""

from collections.abc import Sequence

from msgspec.structs import replace

from tidlperf.analysis.analyze import analyze
from tidlperf.analysis.inputs import Inputs, TicketNetwork
from tidlperf.analysis.options import Choice
from tidlperf.comparison.diff import DiffResult, diff_results
from tidlperf.notices import Warn, notice, ordered
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.profile.types import Layer, LayerKey


def two_runs(received: Inputs, result: Result, choice: Choice | None = None) -> DiffResult | None:
    """The diff of a ticket's second run against its first. None unless it holds two timed runs of one model."""
    sides = _inputs_of_each_run(received, result)
    if not sides:
        return None
    results = []
    for number, side in enumerate(sides):
        # Neither run can claim the time of the whole call.
        options = replace(side.options, wall_ms=None, rates=None, cores=None)
        analysis = analyze(replace(side, arm_profile=None, options=options), choice, table_required=False)
        results.append(_with_only_its_traces(analysis.result, received, number))
    if not all(run.only and run.only.total_cycles for run in results):
        return None
    first = replace(results[0], label="run 1")
    second = replace(results[1], label="Run 2")
    if received.arm_profile or received.options.wall_ms:
        second = replace(second, warnings=ordered([notice(Warn.CALL_UNUSED_RUNS), *second.warnings]))
    return diff_results(first, second)


def _inputs_of_each_run(received: Inputs, result: Result) -> list[Inputs]:
    """The ticket's inputs, divided into those of its two runs. Empty if it is not of two runs."""
    if received.options.subgraph:
        return []
    networks = received.ticket_networks or ()
    logs = [log for log in received.logs if log.tables]
    if are_two_runs(networks, result):
        sides = [
            replace(received, options=replace(received.options, subgraph=profile.name)) for profile in result.networks
        ]
    elif len(networks) == 1 and len(logs) == 2:  # so alike that the report pools them, which is an answer too
        network = networks[0]
        if network.timelines is not None:  # they are of both runs together, and so of neither
            network = replace(network, timelines={})
        sides = [replace(received, logs=(log,), ticket_networks=(network,)) for log in logs]
    else:
        return []
    sides[0] = replace(sides[0], question=None)  # --sdk gives the board's release now, which is the second run's
    if received.question and len(networks) == 2:
        labels = {layer.label: alone.label for layer, alone in as_in_newer_run(result)}
        asked = tuple(labels.get(label, label) for label in received.question.layers)
        sides[1] = replace(sides[1], question=replace(received.question, layers=asked))
    return sides


def are_two_runs(networks: Sequence[TicketNetwork], result: Result) -> bool:
    """Whether the report's networks are one model, run twice."""
    if len(networks) != 2 or networks[0].group == networks[1].group:
        return False
    if networks[1].same_model is None:
        return is_same_model(networks, result)
    return networks[1].same_model


def as_in_newer_run(result: Result) -> list[tuple[Layer, Layer]]:
    """Each layer of the second of two runs: as the report of both has it, and as a report of that run alone would."""
    newer = result.profiles[1]
    pairs = []
    for layer in newer.layers:
        key = _key_within_network(layer, newer)
        pairs.append((layer, replace(layer, key=key, label=key.label(numbered=len(newer.subgraphs) > 1))))
    return pairs


def _key_within_network(layer: Layer, profile: Profile) -> LayerKey:
    """The layer's key, with subgraphs counted from the first of its own network."""
    return LayerKey(layer.key.subgraph - profile.subgraphs[0].index, layer.id)


def _with_only_its_traces(side: Result, received: Inputs, number: int) -> Result:
    """One run's result, whose list of inputs has only the traces with tables of the network with this number."""
    if len(received.ticket_networks or ()) == 1:
        return side
    traces = set()
    for log in received.logs:
        if any(table.label and table.label.network == number for table in log.tables):
            traces.add(log.source.name)
    return replace(side, inputs=tuple(file for file in side.inputs if file.kind != "trace" or file.name in traces))


def with_note_on(runs: DiffResult | None, result: Result) -> Result:
    """The report of both runs, with a note that there is a diff of them too."""
    latency = runs.worst.latency if runs else None
    if not (runs and latency):
        return result
    notes = [notice(Warn.TWO_RUNS, change=latency.change, verdict=latency.verdict)]
    asked = result.question
    may_name_layers = asked and (asked.note or asked.layers)
    if may_name_layers and not result.only and len(runs.after.subgraphs) > 1:
        layer, alone = as_in_newer_run(result)[0]
        notes.append(notice(Warn.TWO_RUNS_NUMBERED, alone=alone.label, here=layer.label))
    return replace(result, warnings=ordered([*notes, *result.warnings]))


def is_same_model(networks: Sequence[TicketNetwork], result: Result) -> bool:
    """Whether the first two networks are one model.

    They are if they loaded one folder, or share most names; or, where one has no names, if they share all ids.
    """
    if networks[0].folder is not None and networks[0].folder == networks[1].folder:
        return True
    both = result.profiles[:2]
    old, new = ({layer.name for layer in profile.layers if layer.name} for profile in both)
    if old and new:
        return len(old & new) * 2 > max(len(old), len(new))
    old_keys, new_keys = ({_key_within_network(layer, profile) for layer in profile.layers} for profile in both)
    return old_keys == new_keys
