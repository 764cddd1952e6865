"""Compares two results in time, so that different clocks compare too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from tidlperf.analysis.compare.align import Pairs, align, has_telling_name
from tidlperf.analysis.compare.significance import ALPHA, can_be_significant, frames_needed, p_value
from tidlperf.analysis.compare.types import Comparison, KindChange, LayerChange, Side, Step, SubgraphChange, Verdict
from tidlperf.analysis.notices import located, notice, ordered
from tidlperf.analysis.reconcile import TIME_REFERENCES
from tidlperf.analysis.result import Clock, Finding, Notice, Result, Subgraph
from tidlperf.errors import InputError, usage
from tidlperf.units import to_ms
from tidlperf.version import __version__

LEAST_LAYER_CHANGE = 0.05
LEAST_TOTAL_CHANGE = 0.01
_MOST_STEPS = 8


def compare(before: Result, after: Result) -> Comparison:
    for side, result in (("before", before), ("after", after)):
        _require_one_network(side, result)
    before, after = _at_known_clock(before, after.clock), _at_known_clock(after, before.clock)
    mhz = before.clock.mhz, after.clock.mhz
    # On several cores the layers' sum is not the latency.
    by_reference = any(r.has_warning("multi-core") for r in (before, after)) and all(
        r.networks[0].reference_cycles for r in (before, after)
    )
    sides = [_side(result, by_reference) for result in (before, after)]
    totals = [_inference_samples(result, by_reference) for result in (before, after)]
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
    comparison = Comparison(
        verdict,
        change,
        delta_ms,
        p,
        "network" if by_reference else "layers",
        sides[0],
        sides[1],
        tuple(subgraphs),
        kinds,
        tuple(_waterfall(subgraphs, kinds, delta_ms)),
        frames_needed(1),
        frames_needed(tests),
        _only_in(after, before),
        _only_in(before, after),
        (),
        __version__,
        network_change,
        (before, after),
    )
    return replace(comparison, warnings=ordered(_warnings(comparison, before, after)))


def exceeds(comparison: Comparison, percent: float) -> bool:
    """The gate for CI. Only enough frames showing the change to be noise excuse it; a bad trace never passes."""
    if not 0 <= percent < 1e9:
        raise usage(f"--fail-above must be a percentage of 0 or more, and is {percent}.")
    for side, result in zip(("before", "after"), comparison.results, strict=True):
        for item in result.warnings:
            if item.severity == "invalid" and not (item.code == "multi-core" and comparison.basis == "network"):
                raise InputError("invalid-trace", f"--fail-above cannot judge the {side} side. {located(item)}")
    before, after = comparison.results
    measures = [(comparison.change, comparison.basis == "network")]
    if (network_change := comparison.network_change) is not None:
        measures.append((network_change, True))
    for change, by_reference in measures:
        if change * 100 > percent and not _is_noise(*(_inference_samples(r, by_reference) for r in (before, after))):
            return True
    if moved := next((item for item in comparison.warnings if item.code == "offload-fell"), None):
        raise InputError("invalid-trace", f"--fail-above cannot pass this. {moved.message}")
    return False


def _is_noise(before: list[float], after: list[float]) -> bool:
    """Failing the test does not show noise: the new median must also be a time that the old frames reached."""
    if not can_be_significant(len(before), len(after), 1):
        return False
    return p_value(before, after) > ALPHA and median(after) <= max(before)


def _require_one_network(side: str, result: Result) -> None:
    name = result.inputs[0].name if result.inputs else f"The {side} side"
    if not result.networks or not result.networks[0].total_cycles:
        raise InputError("no-table", f"{name}: has no cycle table to compare. Capture it with tracing on.")
    if len(result.networks) > 1:
        raise InputError(
            "several-networks",
            f"{name}: holds {len(result.networks)} networks or runs. "
            "Pick one subgraph with --subgraph, or cut the log.",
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
            notice("clock-borrowed", mhz=other.mhz),
        ),
    )


def _only_in(result: Result, other: Result) -> tuple[Finding, ...]:
    """A finding that the other side lacks the inputs to raise has neither come nor gone."""

    def known(side: Result) -> set[str]:
        layers = [layer for _, layer in side.located()]
        facts = {"types": any(layer.type for layer in layers), "shapes": any(layer.output_shape for layer in layers)}
        facts |= {"settings": bool(side.settings), "threads": bool(side.threads)}
        return {name for name, has in facts.items() if has}

    codes = {finding.code for finding in other.findings}
    return tuple(f for f in result.findings if f.code not in codes) if known(result) <= known(other) else ()


def _nodes_on_arm(result: Result) -> int | None:
    environment = result.environment
    if result.arm_nodes or any(item.kind == "allowed" for item in result.inputs):
        return len(result.arm_nodes)
    known = environment.total_nodes is not None and environment.offloaded_nodes is not None
    return (environment.total_nodes or 0) - (environment.offloaded_nodes or 0) if known else None


def _side(result: Result, by_reference: bool) -> Side:
    network, mhz = result.networks[0], result.clock.mhz
    cycles = (by_reference and network.reference_cycles) or network.total_cycles
    frames = min(subgraph.frames_used for subgraph in result.subgraphs)
    reference_ms = to_ms(network.reference_cycles, mhz) if network.reference_cycles else None
    return Side(result.clock, cycles, to_ms(cycles, mhz), frames, result.inputs, reference_ms)


def _totals(subgraph: Subgraph, mhz: float) -> list[float]:
    return [to_ms(sum(frame), mhz) for frame in zip(*(layer.samples for layer in subgraph.layers), strict=True)]


def _inference_samples(result: Result, by_reference: bool) -> list[float]:
    mhz = result.clock.mhz
    each = [[to_ms(c, mhz) for c in s.sample_references] if by_reference else _totals(s, mhz) for s in result.subgraphs]
    return [sum(frame) for frame in zip(*each, strict=False)]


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
            return SubgraphChange(only.name, i, j, None, only.total_cycles, "added")
        return SubgraphChange(only.name, i, j, only.total_cycles, None, "removed")
    old, new = before.subgraphs[i], after.subgraphs[j]
    change = _ratio(to_ms(old.total_cycles, mhz[0]), to_ms(new.total_cycles, mhz[1]))
    verdict, _ = _judge(_totals(old, mhz[0]), _totals(new, mhz[1]), change, LEAST_TOTAL_CHANGE, len(before.subgraphs))
    layers = (
        sorted(_layer_changes(old, new, pairs, tests, mhz), key=lambda layer: -abs(layer.delta_ms)) if pairs else []
    )
    return SubgraphChange(
        new.name, i, j, old.total_cycles, new.total_cycles, verdict, change, bool(pairs), tuple(layers)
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
                first.id, None, first.cycles, None, "removed", -first.ms, name=first.name, kind=first.kind
            )
            continue
        second = unpaired.pop(pairs[first.id][0])
        change = _ratio(first.ms, second.ms)
        samples = [
            [cycles / clock for cycles in layer.samples] for layer, clock in zip((first, second), mhz, strict=True)
        ]
        verdict, p = _judge(samples[0], samples[1], change, LEAST_LAYER_CHANGE, tests)
        yield LayerChange(
            first.id,
            second.id,
            first.cycles,
            second.cycles,
            verdict,
            second.ms - first.ms,
            change,
            p,
            pairs[first.id][1],
            second.name or first.name,
            second.kind or first.kind,
        )
    for layer in unpaired.values():
        yield LayerChange(None, layer.id, None, layer.cycles, "added", layer.ms, name=layer.name, kind=layer.kind)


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
            (Step("layer", layer.delta_ms, 0, place, index), layer.verdict != "same" and layer.delta_ms != 0)
            for place, subgraph in enumerate(subgraphs)
            for index, layer in enumerate(subgraph.layers)
        ]
    else:
        candidates = [(Step("kind", kind.delta_ms, 0, index=index), True) for index, kind in enumerate(kinds)]
    if not candidates:
        return
    candidates.sort(key=lambda item: (not item[1], -abs(item[0].delta_ms)))
    steps = [step for step, explains in candidates[:_MOST_STEPS] if explains]
    if others := candidates[len(steps) :]:
        steps.append(Step("others", sum(step.delta_ms for step, _ in others), 0, count=len(others)))
    steps.append(Step("residue", delta_ms - sum(step.delta_ms for step in steps), 0))
    start = 0.0
    for step in steps:
        yield replace(step, start_ms=start)
        start += step.delta_ms


def _warnings(comparison: Comparison, before: Result, after: Result) -> Iterator[Notice]:
    for side, result in (("Before", before), ("After", after)):
        yield from (replace(item, message=f"{side}: {item.message}") for item in result.warnings)
    if before.clock.mhz != after.clock.mhz:
        yield notice("clocks-differ", before=before.clock.mhz, after=after.clock.mhz)
    if before.soc and after.soc and set(before.soc.candidates).isdisjoint(after.soc.candidates):
        yield notice("socs-differ", before=before.soc.candidates[0], after=after.soc.candidates[0])
    on_arm = _nodes_on_arm(before), _nodes_on_arm(after)
    if on_arm[0] is not None and on_arm[1] is not None and on_arm[1] > on_arm[0]:
        yield notice("offload-fell", before=on_arm[0], after=on_arm[1])
    levels = before.environment.debug_level, after.environment.debug_level
    if levels[0] is not None and levels[1] is not None and levels[0] != levels[1]:
        yield notice("debug-levels-differ", before=levels[0], after=levels[1])
    if len(before.subgraphs) != len(after.subgraphs):
        yield notice("not-aligned/cut", before=len(before.subgraphs), after=len(after.subgraphs))
    elif not all(subgraph.aligned for subgraph in comparison.subgraphs):
        yield notice("not-aligned")
    old, new = comparison.before, comparison.after
    if old.reference_ms and new.reference_ms:
        outside = new.reference_ms - old.reference_ms - comparison.delta_ms
        if abs(outside) > LEAST_LAYER_CHANGE * old.reference_ms and before.networks[0].complete:
            yield notice("outside-layers-changed", delta_ms=outside)
