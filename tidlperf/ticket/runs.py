"""Finds two runs of one model in a ticket, as before and after an SDK upgrade, and compares them."""

from dataclasses import replace
from typing import NamedTuple

from tidlperf.analysis.analyze import analyze
from tidlperf.analysis.inputs import Inputs
from tidlperf.comparison.diff import diff_results
from tidlperf.comparison.types import Difference
from tidlperf.result.types import Result


class TwoRuns(NamedTuple):
    second: Result
    change: Difference


def two_runs(received: Inputs, result: Result) -> TwoRuns | None:
    sent, logs = received.sent or (), [log for log in received.logs if log.tables]
    if len(sent) == 2 and sent[0].group != sent[1].group:
        sides = [replace(received, options=replace(received.options, subgraph=own.name)) for own in result.networks]
    elif len(sent) == 1 and len(logs) == 2:  # so alike that the report pools them, which is an answer too
        sides = [replace(received, logs=(log,)) for log in logs]
    else:
        return None
    # Neither run can claim the time of the whole call.
    before, after = (
        analyze(replace(side, profile=None, options=replace(side.options, wall_ms=None)), table_required=False).result
        for side in sides
    )
    one_folder = sent[0].folder is not None and sent[0].folder == sent[-1].folder
    comparable = all([bool(own.total_cycles) for own in side.networks] == [True] for side in (before, after))
    if not (comparable and (one_folder or _one_model(before, after))):
        return None
    second = replace(after, run_label="Run 2")
    return TwoRuns(second, diff_results(replace(before, run_label="run 1"), second))


def _one_model(before: Result, after: Result) -> bool:
    """Most names are shared; or, where a side has none, all ids. Within one ticket, an alias means one name."""
    old, new = ({layer.name for layer in side.layers if layer.name} for side in (before, after))
    if old and new:
        return len(old & new) * 2 > max(len(old), len(new))
    return {layer.key for layer in before.layers} == {layer.key for layer in after.layers}
