"""What makes two runs less comparable than their totals suggest."""

from collections.abc import Iterator

from msgspec.structs import replace

from tidlperf.comparison.sides import more_on_arm, with_calls_of
from tidlperf.comparison.significance import LEAST_TOTAL_CHANGE
from tidlperf.comparison.types import Difference
from tidlperf.result.notice import Notice
from tidlperf.result.types import Finding, Result
from tidlperf.result.warnings import Warn, notice
from tidlperf.units import to_ms

_NOTABLE_CHANGE = 0.05


def caveats(difference: Difference, before: Result, after: Result) -> Iterator[Notice]:
    unmeasured = before.source == after.source == "estimate"
    if unmeasured:
        yield notice(Warn.ESTIMATE_ONLY_WORK if difference.basis == "work" else Warn.ESTIMATE_ONLY_COMPILER)
    for side, result, other in (("Before", before, after), ("After", after, before)):
        for item in result.warnings:
            if not (unmeasured and item.code in ("estimate-only", "soc-assumed")):
                yield replace(item, message=f"{'Both runs' if item in other.warnings else side}: {item.message}")
    if before.clock.mhz != after.clock.mhz:
        yield notice(Warn.CLOCKS_DIFFER, before=before.clock.mhz, after=after.clock.mhz)
    if before.soc and after.soc and set(before.soc.candidates).isdisjoint(after.soc.candidates):
        yield notice(Warn.SOCS_DIFFER, before=before.soc.candidates[0], after=after.soc.candidates[0])
    if not difference.same_part:
        yield parts_differ(before, after)
        return
    if on_arm := more_on_arm(before, after):
        yield notice(Warn.OFFLOAD_FELL, before=on_arm[0], after=on_arm[1])
    yield from calls_differ(before, after)
    levels = before.environment.debug_level, after.environment.debug_level
    if levels[0] is not None and levels[1] is not None and levels[0] != levels[1]:
        yield notice(Warn.DEBUG_LEVELS_DIFFER, before=levels[0], after=levels[1])
    if difference.basis == "work":
        return
    if len(before.subgraphs) != len(after.subgraphs):
        yield notice(Warn.NOT_ALIGNED_CUT, before=len(before.subgraphs), after=len(after.subgraphs))
    elif not all(subgraph.aligned for subgraph in difference.subgraphs):
        yield notice(Warn.NOT_ALIGNED)
    old, new = difference.before, difference.after
    if old.reference_ms and new.reference_ms:
        outside = new.reference_ms - old.reference_ms - difference.delta_ms
        if abs(outside) > _NOTABLE_CHANGE * old.reference_ms and before.networks[0].complete:
            yield notice(Warn.OUTSIDE_LAYERS_CHANGED, delta_ms=outside)


def parts_differ(before: Result, after: Result) -> Notice:
    def part(side: Result) -> str:
        conditions = side.networks[0].conditions
        if conditions.chosen_place:
            return "subgraph {} of {}".format(*conditions.chosen_place)
        return "one subgraph" if conditions.subgraph_chosen else "a whole network"

    return notice(Warn.SUBGRAPHS_DIFFER, before=part(before), after=part(after))


def calls_differ(before: Result, after: Result) -> Iterator[Notice]:
    if (same_calls := with_calls_of(before, after)) is None:
        return
    old, new, adjusted = (to_ms(side.networks[0].total_cycles, side.clock.mhz) for side in (before, after, same_calls))
    if abs(new - adjusted) >= LEAST_TOTAL_CHANGE * old:
        yield notice(Warn.CALLS_DIFFER, change=adjusted / old - 1)


def findings_only_in(result: Result, other: Result) -> tuple[Finding, ...]:
    """A finding that the other side lacks the inputs to raise has neither come nor gone."""

    def known(side: Result) -> set[str]:
        layers = side.layers
        facts = {"types": any(layer.type for layer in layers), "shapes": any(layer.output_shape for layer in layers)}
        facts |= {"settings": bool(side.settings), "threads": bool(side.threads)}
        facts |= {"precisions": any(layer.bits for layer in layers)}
        return {name for name, has in facts.items() if has}

    codes = {finding.code for finding in other.findings}
    return tuple(f for f in result.findings if f.code not in codes) if known(result) <= known(other) else ()
