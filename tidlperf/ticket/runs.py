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
    if received.options.subgraph:
        return None
    networks = received.ticket_networks or ()
    logs = [log for log in received.logs if log.tables]
    if are_two_runs(networks, result):
        sides = [
            replace(received, options=replace(received.options, subgraph=profile.name)) for profile in result.networks
        ]
    elif len(networks) == 1 and len(logs) == 2:  # so alike that the report pools them, which is an answer too
        # The timelines are of both runs.
        either = networks[0] if networks[0].timelines is None else replace(networks[0], timelines={})
        sides = [replace(received, logs=(log,), ticket_networks=(either,)) for log in logs]
    else:
        return None
    sides[0] = replace(sides[0], question=None)  # --sdk is the board's release now
    if received.question and len(networks) == 2:
        labels = {layer.label: own.label for layer, own in as_in_newer_run(result)}
        asked = tuple(labels.get(label, label) for label in received.question.layers)
        sides[1] = replace(sides[1], question=replace(received.question, layers=asked))
    # Neither run can claim the time of the whole call.
    before, after = (
        analyze(
            replace(side, arm_profile=None, options=replace(side.options, wall_ms=None, rates=None, cores=None)),
            choice,
            table_required=False,
        ).result
        for side in sides
    )
    before, after = (_with_its_own_traces(side, received, number) for number, side in enumerate((before, after)))
    if not all(side.only and side.only.total_cycles for side in (before, after)):
        return None
    first, second = replace(before, label="run 1"), replace(after, label="Run 2")
    if received.arm_profile or received.options.wall_ms:
        second = replace(second, warnings=ordered([notice(Warn.CALL_UNUSED_RUNS), *second.warnings]))
    return diff_results(first, second)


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
        key = _own_key(layer, newer)
        pairs.append((layer, replace(layer, key=key, label=key.label(numbered=len(newer.subgraphs) > 1))))
    return pairs


def _own_key(layer: Layer, profile: Profile) -> LayerKey:
    return LayerKey(layer.key.subgraph - profile.subgraphs[0].index, layer.id)


def _with_its_own_traces(side: Result, received: Inputs, number: int) -> Result:
    own = {
        log.source.name
        for log in received.logs
        if any(table.label and table.label.network == number for table in log.tables)
    }
    if len(received.ticket_networks or ()) == 1:
        return side
    return replace(side, inputs=tuple(file for file in side.inputs if file.kind != "trace" or file.name in own))


def with_note_on(runs: DiffResult | None, result: Result) -> Result:
    """The report has the runs side by side, so it says that there is a diff too."""
    latency = runs.worst.latency if runs else None
    if not (runs and latency):
        return result
    notes = [notice(Warn.TWO_RUNS, change=latency.change, verdict=latency.verdict)]
    asked = result.question
    if asked and (asked.note or asked.layers) and not result.only and len(runs.after.subgraphs) > 1:
        layer, own = as_in_newer_run(result)[0]
        notes.append(notice(Warn.TWO_RUNS_NUMBERED, alone=own.label, here=layer.label))
    return replace(result, warnings=ordered([*notes, *result.warnings]))


def is_same_model(networks: Sequence[TicketNetwork], result: Result) -> bool:
    """Two networks loaded one folder, or share most names; or, where one has no names, all ids."""
    if networks[0].folder is not None and networks[0].folder == networks[1].folder:
        return True
    both = result.profiles[:2]
    old, new = ({layer.name for layer in profile.layers if layer.name} for profile in both)
    if old and new:
        return len(old & new) * 2 > max(len(old), len(new))
    old_keys, new_keys = ({_own_key(layer, profile) for layer in profile.layers} for profile in both)
    return old_keys == new_keys
