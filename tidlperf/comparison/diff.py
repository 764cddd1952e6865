"""Compares two results in time, so that different clocks compare too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tidlperf.comparison.align import Pairs, align, has_telling_name
from tidlperf.comparison.caveats import caveats, findings_only_in
from tidlperf.comparison.samples import inference_samples, subgraph_samples
from tidlperf.comparison.significance import ALPHA, can_be_significant, frames_needed, p_value
from tidlperf.comparison.types import Difference, KindChange, LayerChange, Side, Step, SubgraphChange, Verdict
from tidlperf.errors import InputError
from tidlperf.result.notice import ordered
from tidlperf.result.types import TIME_REFERENCES, Clock, Result, Subgraph
from tidlperf.result.warnings import Warn, notice
from tidlperf.units import listing, to_ms
from tidlperf.version import __version__

LEAST_LAYER_CHANGE = 0.05
LEAST_TOTAL_CHANGE = 0.01
_MOST_STEPS = 8


def diff_results(before: Result, after: Result) -> Difference:
    for side, result in (("before", before), ("after", after)):
        _require_one_network(side, result)
    before, after = _at_known_clock(before, after.clock), _at_known_clock(after, before.clock)
    mhz = before.clock.mhz, after.clock.mhz
    # On several cores the layers' sum is not the latency.
    by_reference = any(r.networks[0].conditions.multi_core for r in (before, after)) and all(
        r.networks[0].reference_cycles for r in (before, after)
    )
    sides = [_side(result, by_reference) for result in (before, after)]
    totals = [inference_samples(result, by_reference) for result in (before, after)]
    change = sides[1].total_ms / sides[0].total_ms - 1
    verdict, p = _judge(totals[0], totals[1], change, LEAST_TOTAL_CHANGE, 1)
    matched = _match_subgraphs(before, after)
    tests = max(1, sum(len(pairs or ()) for _, _, pairs in matched))
    subgraphs = [_subgraph_change(before, after, match, tests, mhz) for match in matched]
    kinds = _kind_changes(before, after)
    delta_ms = sides[1].total_ms - sides[0].total_ms
    references = [result.subgraphs[0].reconciliation.reference for result in (before, after)]
    old_ms, new_ms = sides[0].reference_ms, sides[1].reference_ms
    network_change = new_ms / old_ms - 1 if old_ms and new_ms and references[0] == references[1] else None
    difference = Difference(
        verdict=verdict,
        change=change,
        delta_ms=delta_ms,
        p_value=p,
        basis="network" if by_reference else "layers",
        before=sides[0],
        after=sides[1],
        subgraphs=tuple(subgraphs),
        by_type=kinds,
        steps=tuple(_waterfall(subgraphs, kinds, delta_ms)),
        frames_needed=frames_needed(1),
        frames_needed_for_layers=frames_needed(tests),
        findings_added=findings_only_in(after, before),
        findings_removed=findings_only_in(before, after),
        warnings=(),
        tool_version=__version__,
        network_change=network_change,
        results=(before, after),
    )
    return replace(difference, warnings=ordered(caveats(difference, before, after)))


def _require_one_network(side: str, result: Result) -> None:
    name = result.inputs[0].name if result.inputs else f"The {side} side"
    if not result.networks or not result.networks[0].total_cycles:
        raise InputError("no-table", f"{name}: has no cycle table to compare. Capture it with tracing on.")
    if len(result.networks) > 1:
        raise InputError(
            "several-networks",
            f"{name}: holds {len(result.networks)} networks ({listing(own.name for own in result.networks)}). "
            "Pick one with --subgraph NAME, or cut the log.",
        )


def _at_known_clock(result: Result, other: Clock) -> Result:
    """An assumed clock is no evidence of a different one, and would show an AM62A's equal cycles as 18% apart."""
    if result.clock.source != "assumed" or other.mhz == result.clock.mhz:
        return result
    scale = result.clock.mhz / other.mhz
    subgraphs = (
        replace(s, layers=tuple(replace(layer, ms=layer.ms * scale) for layer in s.layers)) for s in result.subgraphs
    )
    # A reference that was printed as time was turned into cycles with the assumed clock.
    timed = any(subgraph.reconciliation.reference in TIME_REFERENCES for subgraph in result.subgraphs)
    return replace(
        result,
        clock=Clock(other.mhz, "assumed"),
        subgraphs=tuple(subgraphs),
        networks=tuple(replace(n, reference_cycles=None) if timed else n for n in result.networks),
        by_type=tuple(replace(total, ms=total.ms * scale) for total in result.by_type),
        warnings=(
            *(item for item in result.warnings if item.code != "clock-assumed"),
            notice(Warn.CLOCK_BORROWED, mhz=other.mhz),
        ),
    )


def _side(result: Result, by_reference: bool) -> Side:
    network, mhz = result.networks[0], result.clock.mhz
    cycles = (by_reference and network.reference_cycles) or network.total_cycles
    frames = min(subgraph.frames_used for subgraph in result.subgraphs)
    reference_ms = to_ms(network.reference_cycles, mhz) if network.reference_cycles else None
    return Side(
        clock=result.clock,
        total_cycles=cycles,
        total_ms=to_ms(cycles, mhz),
        frames=frames,
        inputs=result.inputs,
        reference_ms=reference_ms,
    )


def _judge(
    before: Sequence[float], after: Sequence[float], change: float | None, least: float, tests: int
) -> tuple[Verdict, float | None]:
    """A change counts when it passes both the test and the minimum. `change` is None when it grew from 0."""
    if not can_be_significant(len(before), len(after), tests):
        return "unknown", None
    p = p_value(before, after)
    if p > ALPHA / tests or (change is not None and abs(change) < least):
        return "same", p
    return "faster" if change is not None and change < 0 else "slower", p


_Match = tuple[int | None, int | None, Pairs | None]


def _match_subgraphs(before: Result, after: Result) -> list[_Match]:
    old, new = before.subgraphs, after.subgraphs
    if len(old) != len(new):
        return [(i, None, None) for i in range(len(old))] + [(None, j, None) for j in range(len(new))]
    old_names, new_names = ([subgraph.name for subgraph in side] for side in (old, new))
    by_name = len(set(old_names)) == len(old) and set(old_names) == set(new_names)
    partners = [new_names.index(name) for name in old_names] if by_name else list(range(len(old)))
    matched: list[_Match] = [(i, j, align(old[i], new[j])) for i, j in enumerate(partners)]
    if len(old) > 1 and _layers_moved(old, new, partners):
        return [(i, j, None) for i, j, _ in matched]
    return matched


def _layers_moved(old: Sequence[Subgraph], new: Sequence[Subgraph], partners: list[int]) -> bool:
    """Whether the same number of subgraphs is cut at other places. Conversions follow the cuts, and are no sign."""
    homes = [
        {layer.name: index for index, s in enumerate(side) for layer in s.layers if has_telling_name(layer)}
        for side in (old, new)
    ]
    return any(name in homes[1] and homes[1][name] != partners[index] for name, index in homes[0].items())


def _subgraph_change(
    before: Result, after: Result, match: _Match, tests: int, mhz: tuple[float, float]
) -> SubgraphChange:
    i, j, pairs = match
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
    verdict, _ = _judge(
        subgraph_samples(old, mhz[0]), subgraph_samples(new, mhz[1]), change, LEAST_TOTAL_CHANGE, len(before.subgraphs)
    )
    layers = (
        sorted(_layer_changes(old, new, pairs, tests, mhz), key=lambda layer: -abs(layer.delta_ms)) if pairs else []
    )
    return SubgraphChange(
        name=new.name,
        before_index=i,
        after_index=j,
        before_cycles=old.total_cycles,
        after_cycles=new.total_cycles,
        verdict=verdict,
        change=change,
        aligned=bool(pairs),
        layers=tuple(layers),
    )


def _ratio(before: float, after: float) -> float | None:
    return after / before - 1 if before else None if after else 0.0


def _layer_changes(
    old: Subgraph, new: Subgraph, pairs: Pairs, tests: int, mhz: tuple[float, float]
) -> Iterator[LayerChange]:
    unpaired = {layer.id: layer for layer in new.layers}
    for first in old.layers:
        if first.id not in pairs:
            yield LayerChange(
                before_id=first.id,
                after_id=None,
                before_cycles=first.cycles,
                after_cycles=None,
                verdict="removed",
                delta_ms=-first.ms,
                name=first.name,
                kind=first.kind,
            )
            continue
        second = unpaired.pop(pairs[first.id][0])
        change = _ratio(first.ms, second.ms)
        samples = [
            [cycles / clock for cycles in layer.samples] for layer, clock in zip((first, second), mhz, strict=True)
        ]
        verdict, p = _judge(samples[0], samples[1], change, LEAST_LAYER_CHANGE, tests)
        yield LayerChange(
            before_id=first.id,
            after_id=second.id,
            before_cycles=first.cycles,
            after_cycles=second.cycles,
            verdict=verdict,
            delta_ms=second.ms - first.ms,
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
            delta_ms=layer.ms,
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


def _waterfall(subgraphs: list[SubgraphChange], kinds: tuple[KindChange, ...], delta_ms: float) -> Iterator[Step]:
    if all(subgraph.aligned for subgraph in subgraphs):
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
    steps.append(Step(what="residue", delta_ms=delta_ms - sum(step.delta_ms for step in steps), start_ms=0))
    start = 0.0
    for step in steps:
        yield replace(step, start_ms=start)
        start += step.delta_ms
