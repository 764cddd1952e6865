"""Compares two results in time, so that different clocks compare too."""

from collections.abc import Iterator

from msgspec.structs import replace

from tidlperf.comparison.align import Match, Pairs, match_subgraphs, of_the_same_part
from tidlperf.comparison.caveats import caveats, findings_only_in
from tidlperf.comparison.sections import divided_alike, section_changes
from tidlperf.comparison.sides import at_known_clock
from tidlperf.comparison.significance import LEAST_LAYER_CHANGE, LEAST_TOTAL_CHANGE, frames_needed, verdict_of
from tidlperf.comparison.totals import subgraph_frames, times_of, total_changes, totals_of
from tidlperf.comparison.types import (
    Difference,
    KindChange,
    LayerChange,
    Side,
    Step,
    SubgraphChange,
    TotalChange,
    Verdict,
)
from tidlperf.comparison.unmeasured import are_estimates, by_work, estimated_verdict, without_estimates
from tidlperf.result.notice import ordered
from tidlperf.result.types import Result, Subgraph
from tidlperf.units import to_ms
from tidlperf.version import __version__

_MOST_STEPS = 8


def diff_results(before: Result, after: Result) -> Difference:
    """Each result is of one network."""
    before, after = at_known_clock(before, after.clock), at_known_clock(after, before.clock)
    if work := by_work(before, after):
        before, after = without_estimates(before), without_estimates(after)
    sides = map(times_of if work else totals_of, (before, after))
    totals = {own.total: own for own in total_changes(*sides)}
    network, call = totals.get("network"), totals.get("call")
    # On several cores the layers' sum is not the latency.
    by_reference = network is not None and any(side.networks[0].conditions.multi_core for side in (before, after))
    basis = _work_change(before, after) if work else totals["network" if by_reference else "layers"]
    delta_ms = basis.after_ms - basis.before_ms
    matched = match_subgraphs(before, after)
    tests = max(1, sum(len(pairs or ()) for _, _, pairs in matched))
    subgraphs = [_subgraph_change(before, after, match, tests) for match in matched]
    if work:  # which layers have a floor depends on the files at hand, so layers would seem to come and go
        subgraphs = [replace(subgraph, layers=()) for subgraph in subgraphs]
    kinds = () if work else _kind_changes(before, after)
    steps = () if work else _waterfall(subgraphs, kinds, delta_ms, _change_by_calls(before, after, matched))
    alike = divided_alike([before, after])
    difference = Difference(
        verdict=basis.verdict,
        change=basis.change,
        delta_ms=delta_ms,
        p_value=basis.p_value,
        basis="work" if work else "network" if by_reference else "layers",
        before=_side(before, by_reference),
        after=_side(after, by_reference),
        subgraphs=tuple(subgraphs),
        by_type=kinds,
        steps=tuple(steps),
        frames_needed=frames_needed(1),
        frames_needed_for_layers=frames_needed(tests),
        findings_added=findings_only_in(after, before),
        findings_removed=findings_only_in(before, after),
        warnings=(),
        tool_version=__version__,
        network_change=network.change if network and network.measured_alike else None,
        call_change=call.change if call else None,
        totals=tuple(totals.values()),
        sections=tuple(section_changes(alike, basis.verdict)),
        results=tuple(alike.values()) or (before, after),
    )
    if not of_the_same_part(before, after):
        difference = _without_verdicts(difference)
    return replace(difference, warnings=ordered(caveats(difference, before, after)))


def _without_verdicts(difference: Difference) -> Difference:
    """Only the sides' own figures are left. Nothing came or went: each side just lacks what the other shows."""
    return replace(
        difference,
        same_part=False,
        verdict="unknown",
        totals=tuple(replace(own, verdict="unknown") for own in difference.totals),
        subgraphs=tuple(replace(own, verdict="unknown") for own in difference.subgraphs),
        by_type=(),
        steps=(),
        findings_added=(),
        findings_removed=(),
    )


def _work_change(before: Result, after: Result) -> TotalChange:
    """Less work may take more time, so the verdict is `unknown` unless the work is the same."""
    old, new = (side.networks[0].macs for side in (before, after))
    before_ms, after_ms = (to_ms(side.networks[0].total_cycles, side.clock.mhz) for side in (before, after))
    verdict: Verdict = "same" if (old, before_ms) == (new, after_ms) else "unknown"
    change = new / old - 1 if old and new else after_ms / before_ms - 1
    return TotalChange(total="layers", before_ms=before_ms, after_ms=after_ms, change=change, verdict=verdict)


def _side(result: Result, by_reference: bool) -> Side:
    network, mhz = result.networks[0], result.clock.mhz
    cycles = (by_reference and network.reference_cycles) or network.total_cycles
    return Side(
        clock=result.clock,
        total_cycles=cycles,
        total_ms=to_ms(cycles, mhz),
        frames=min(subgraph.frames_used for subgraph in result.subgraphs),
        inputs=result.inputs,
        reference_ms=to_ms(network.reference_cycles, mhz) if network.reference_cycles else None,
        call_ms=network.call.ms_without_printing if network.call else None,
        macs=network.macs,
        label=result.run_label or (network.name if result.source == "estimate" else None),
    )


def _subgraph_change(before: Result, after: Result, match: Match, tests: int) -> SubgraphChange:
    i, j, pairs = match
    mhz, exact = (before.clock.mhz, after.clock.mhz), are_estimates(before, after)
    if i is None or j is None:
        only = after.subgraphs[j] if j is not None else before.subgraphs[i or 0]
        if i is None:
            return SubgraphChange(
                name=only.name,
                before_index=i,
                after_index=j,
                before_cycles=None,
                after_cycles=only.total_cycles,
                verdict="added",
            )
        return SubgraphChange(
            name=only.name,
            before_index=i,
            after_index=j,
            before_cycles=only.total_cycles,
            after_cycles=None,
            verdict="removed",
        )
    old, new = before.subgraphs[i], after.subgraphs[j]
    change = _ratio(to_ms(old.total_cycles, mhz[0]), to_ms(new.total_cycles, mhz[1]))
    verdict, _ = verdict_of(
        subgraph_frames(old, mhz[0]), subgraph_frames(new, mhz[1]), change, LEAST_TOTAL_CHANGE, len(before.subgraphs)
    )
    layers = (
        sorted(_layer_changes(old, new, pairs, tests, mhz, exact=exact), key=lambda layer: -abs(layer.delta_ms))
        if pairs
        else []
    )
    return SubgraphChange(
        name=new.name,
        before_index=i,
        after_index=j,
        before_cycles=old.total_cycles,
        after_cycles=new.total_cycles,
        verdict=estimated_verdict(old.layers, new.layers, change, LEAST_TOTAL_CHANGE) if exact else verdict,
        change=change,
        aligned=bool(pairs),
        layers=tuple(layers),
    )


def _ratio(before: float, after: float) -> float | None:
    return after / before - 1 if before else None if after else 0.0


def _layer_changes(
    old: Subgraph, new: Subgraph, pairs: Pairs, tests: int, mhz: tuple[float, float], *, exact: bool
) -> Iterator[LayerChange]:
    unpaired, calls = {layer.id: layer for layer in new.layers}, new.calls_per_inference
    for first in old.layers:
        if first.id not in pairs:
            yield LayerChange(
                before_id=first.id,
                after_id=None,
                before_cycles=first.cycles,
                after_cycles=None,
                verdict="removed",
                delta_ms=-first.ms * calls,
                name=first.name,
                kind=first.kind,
            )
            continue
        second = unpaired.pop(pairs[first.id][0])
        change = _ratio(first.ms, second.ms)
        samples = [
            [cycles / clock for cycles in layer.samples] for layer, clock in zip((first, second), mhz, strict=True)
        ]
        verdict, p = verdict_of(samples[0], samples[1], change, LEAST_LAYER_CHANGE, tests)
        yield LayerChange(
            before_id=first.id,
            after_id=second.id,
            before_cycles=first.cycles,
            after_cycles=second.cycles,
            verdict=estimated_verdict([first], [second], change, LEAST_LAYER_CHANGE) if exact else verdict,
            delta_ms=(second.ms - first.ms) * calls,
            change=change,
            p_value=p,
            aligned_by=pairs[first.id][1],
            name=second.name or first.name,
            kind=second.kind or first.kind,
        )
    for layer in unpaired.values():
        yield LayerChange(
            before_id=None,
            after_id=layer.id,
            before_cycles=None,
            after_cycles=layer.cycles,
            verdict="added",
            delta_ms=layer.ms * calls,
            name=layer.name,
            kind=layer.kind,
        )


def _kind_changes(before: Result, after: Result) -> tuple[KindChange, ...]:
    old, new = ({total.kind: total.ms for total in result.by_type} for result in (before, after))
    if not old or not new:
        return ()
    changes = (
        KindChange(kind, old.get(kind), new.get(kind), new.get(kind, 0) - old.get(kind, 0)) for kind in old | new
    )
    return tuple(sorted(changes, key=lambda change: -abs(change.delta_ms)))


def _change_by_calls(before: Result, after: Result, matched: list[Match]) -> float:
    """What the old subgraphs would have added, had they been called as often as the new."""
    pairs = ((before.subgraphs[i], after.subgraphs[j]) for i, j, _ in matched if i is not None and j is not None)
    cycles = sum(old.total_cycles * (new.calls_per_inference - old.calls_per_inference) for old, new in pairs)
    return to_ms(cycles, before.clock.mhz)


def _waterfall(
    subgraphs: list[SubgraphChange], kinds: tuple[KindChange, ...], delta_ms: float, by_calls_ms: float
) -> Iterator[Step]:
    if by_layer := all(subgraph.aligned for subgraph in subgraphs):
        candidates = [
            (
                Step(what="layer", delta_ms=layer.delta_ms, start_ms=0, subgraph=place, index=index),
                layer.verdict != "same" and layer.delta_ms != 0,
            )
            for place, subgraph in enumerate(subgraphs)
            for index, layer in enumerate(subgraph.layers)
        ]
    else:
        candidates = [
            (Step(what="kind", delta_ms=kind.delta_ms, start_ms=0, index=index), True)
            for index, kind in enumerate(kinds)
        ]
    if not candidates:
        return
    candidates.sort(key=lambda item: (not item[1], -abs(item[0].delta_ms)))
    steps = [step for step, explains in candidates[:_MOST_STEPS] if explains]
    if others := candidates[len(steps) :]:
        steps.append(
            Step(what="others", delta_ms=sum(step.delta_ms for step, _ in others), start_ms=0, count=len(others))
        )
    if by_layer and by_calls_ms:  # the kinds' totals count the calls already
        steps.append(Step(what="calls", delta_ms=by_calls_ms, start_ms=0))
    steps.append(Step(what="residue", delta_ms=delta_ms - sum(step.delta_ms for step in steps), start_ms=0))
    start = 0.0
    for step in steps:
        yield replace(step, start_ms=start)
        start += step.delta_ms
