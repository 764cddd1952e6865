"""Finds two runs of one model in a ticket, as before and after an SDK upgrade, and compares them."""

from msgspec.structs import replace

from tidlperf.analysis.analyze import analyze
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.options import Choice
from tidlperf.comparison.diff import DiffResult, diff_results
from tidlperf.notices import Warn, notice, ordered
from tidlperf.profile.result import Result


def two_runs(received: Inputs, result: Result, choice: Choice | None = None) -> DiffResult | None:
    if received.options.subgraph:
        return None
    sent, logs = received.sent or (), [log for log in received.logs if log.tables]
    if len(sent) == 2 and sent[0].group != sent[1].group:
        sides = [
            replace(received, options=replace(received.options, subgraph=profile.name)) for profile in result.networks
        ]
    elif len(sent) == 1 and len(logs) == 2:  # so alike that the report pools them, which is an answer too
        either = sent[0] if sent[0].timelines is None else replace(sent[0], timelines={})  # they are of both runs
        sides = [replace(received, logs=(log,), sent=(either,)) for log in logs]
    else:
        return None
    sides[0] = replace(sides[0], question=None)  # --sdk is the board's release now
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
    one_folder = sent[0].folder is not None and sent[0].folder == sent[-1].folder
    comparable = all(side.only and side.only.total_cycles for side in (before, after))
    if not (comparable and (one_folder or _one_model(before, after))):
        return None
    first, second = replace(before, label="run 1"), replace(after, label="Run 2")
    if received.arm_profile or received.options.wall_ms:
        second = replace(second, warnings=ordered([notice(Warn.CALL_UNUSED_RUNS), *second.warnings]))
    return diff_results(first, second)


def _with_its_own_traces(side: Result, received: Inputs, number: int) -> Result:
    own = {
        log.source.name
        for log in received.logs
        if any(table.label and table.label.network == number for table in log.tables)
    }
    if len(received.sent or ()) == 1:
        return side
    return replace(side, inputs=tuple(file for file in side.inputs if file.kind != "trace" or file.name in own))


def with_note_on(runs: DiffResult | None, result: Result) -> Result:
    """The report has the runs side by side, so it says that there is a diff too."""
    if not (runs and (latency := runs.worst.latency)):
        return result
    note = notice(Warn.TWO_RUNS, change=latency.change, verdict=latency.verdict)
    return replace(result, warnings=ordered([note, *result.warnings]))


def _one_model(before: Result, after: Result) -> bool:
    """Most names are shared; or, where a side has none, all ids. Within one ticket, an alias means one name."""
    old, new = ({layer.name for layer in side.layers if layer.name} for side in (before, after))
    if old and new:
        return len(old & new) * 2 > max(len(old), len(new))
    return {layer.key for layer in before.layers} == {layer.key for layer in after.layers}
