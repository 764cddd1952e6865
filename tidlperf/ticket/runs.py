"""Finds two runs of one model in a ticket, as before and after an SDK upgrade, and compares them.

Throughout, `received` is the ticket's inputs as its receiver reads them, and `result` is the joint report of both runs.
The joint report numbers the subgraphs of both runs together, so a layer's label there differs from its label in a
report of its run alone.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from tidlperf.analysis.analyze import analyze
from tidlperf.analysis.inputs import Inputs, TicketNetwork
from tidlperf.analysis.options import SectionChoice
from tidlperf.comparison.diff import DiffResult, diff_results
from tidlperf.notices import Warn, notice, sort_by_severity
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.profile.types import Layer, LayerKey


def diff_between_two_runs(received: Inputs, result: Result, choice: SectionChoice | None = None) -> DiffResult | None:
    """The diff of a ticket's second run against its first. None unless it holds two timed runs of one model."""
    sides = _inputs_of_each_run(received, result)
    if not sides:
        return None
    results = []
    for number, side in enumerate(sides):
        # It is not known which run the call's time and the Arm profile belong to, so neither run gets them.
        # The options that give the joint report's networks their rates and cores are dropped too.
        options = replace(side.options, wall_ms=None, rates=None, cores=None)
        analysis = analyze(replace(side, arm_profile=None, options=options), choice, table_required=False)
        results.append(_with_only_its_traces(analysis.result, received, number))
    each_is_one_timed_network = all(run.sole_profile and run.sole_profile.total_cycles for run in results)
    if not each_is_one_timed_network:
        return None
    first = replace(results[0], label="run 1")  # the diff's title then reads: Run 2 against run 1
    second = replace(results[1], label="Run 2")
    if received.arm_profile or received.options.wall_ms:  # warn that the diff did not use them
        second = replace(second, warnings=sort_by_severity([notice(Warn.CALL_UNUSED_RUNS), *second.warnings]))
    return diff_results(first, second)


def _inputs_of_each_run(received: Inputs, result: Result) -> list[Inputs]:
    """The ticket's inputs, divided into those of its two runs. Empty if it is not of two runs."""
    if received.options.subgraph:  # the user asked for one network or subgraph only
        return []
    networks = received.ticket_networks or ()
    logs = [log for log in received.logs if log.tables]
    if are_two_runs(networks, result):
        # Each run is a network of its own. The option `subgraph` also selects a whole network by its name.
        sides = [
            replace(received, options=replace(received.options, subgraph=profile.name)) for profile in result.networks
        ]
    elif len(networks) == 1 and len(logs) == 2:
        # The two runs are so alike that the report pooled them into one network. Compare them anyway, log by log.
        network = networks[0]
        if network.timelines is not None:  # the timelines cover both runs together, so they fit neither alone
            network = replace(network, timelines={})
        sides = [replace(received, logs=(log,), ticket_networks=(network,)) for log in logs]
    else:
        return []
    # The question holds the SDK release that the board has now, and so belongs to the second run only.
    sides[0] = replace(sides[0], question=None)
    if received.question and len(networks) == 2:
        # Translate the question's layers from the joint report's labels to those of the second run alone.
        labels = {layer.label: alone.label for layer, alone in joint_and_newer_layers(result)}
        asked = tuple(labels.get(label, label) for label in received.question.layers)
        sides[1] = replace(sides[1], question=replace(received.question, layers=asked))
    return sides


def are_two_runs(networks: Sequence[TicketNetwork], result: Result) -> bool:
    """Whether the report's networks are one model, run twice."""
    if len(networks) != 2 or networks[0].group == networks[1].group:  # networks of one group took turns in one run
        return False
    if networks[1].same_model is None:  # the ticket's sender did not store the answer
        return is_same_model(networks, result)
    return networks[1].same_model


def joint_and_newer_layers(result: Result) -> list[tuple[Layer, Layer]]:
    """A pair for each layer of the second run: the layer in the joint report, and in a report of that run alone."""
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
    """One run's result, with the other run's traces taken off its list of inputs. `number` is this run's network."""
    if len(received.ticket_networks or ()) == 1:  # the runs were divided by log, so each has only its own trace already
        return side
    traces = set()
    for log in received.logs:
        if any(table.label and table.label.network == number for table in log.tables):
            traces.add(log.source.name)
    return replace(side, inputs=tuple(file for file in side.inputs if file.kind != "trace" or file.name in traces))


def with_latency_change_note(runs: DiffResult | None, result: Result) -> Result:
    """The joint report, with a note that gives the change in latency. `runs` is the diff of the two runs, if any."""
    latency = runs.worst_network.latency if runs else None
    if not (runs and latency):
        return result
    notes = [notice(Warn.TWO_RUNS, change=latency.change, verdict=latency.verdict)]
    asked = result.question
    may_name_layers = asked and (asked.note or asked.layers)
    has_two_networks = not result.sole_profile
    if may_name_layers and has_two_networks and len(runs.after.subgraphs) > 1:
        # The question numbers the subgraphs as in the second run alone. Show one layer's label both ways.
        layer, alone = joint_and_newer_layers(result)[0]
        notes.append(notice(Warn.TWO_RUNS_NUMBERED, alone=alone.label, here=layer.label))
    return replace(result, warnings=sort_by_severity([*notes, *result.warnings]))


def is_same_model(networks: Sequence[TicketNetwork], result: Result) -> bool:
    """Whether the first two networks are one model.

    They are if they loaded the same folder, or share more than half of their layer names. If either has no layer
    names, they must have exactly the same layer ids.
    """
    if networks[0].folder is not None and networks[0].folder == networks[1].folder:
        return True
    both = result.profiles[:2]
    old_names, new_names = ({layer.name for layer in profile.layers if layer.name} for profile in both)
    if old_names and new_names:
        return len(old_names & new_names) * 2 > max(len(old_names), len(new_names))
    old_keys, new_keys = ({_key_within_network(layer, profile) for layer in profile.layers} for profile in both)
    return old_keys == new_keys
