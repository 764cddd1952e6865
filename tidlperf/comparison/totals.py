"""The totals of an inference, in milliseconds: the layers', the network's and the whole call's."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from tidlperf.comparison.significance import LEAST_TOTAL_CHANGE, verdict_of
from tidlperf.comparison.types import TotalChange, TotalName, Verdict
from tidlperf.comparison.unmeasured import estimated_verdict
from tidlperf.result.types import Layer, Result, Subgraph, per_inference
from tidlperf.units import to_ms

_PLAIN_CALL_CHANGE = 0.1  # a call's time is one average, with no frames to test


class Total(Struct, frozen=True):
    ms: float
    frames: list[float]  # a sample of them, where the log has this total for each
    timers: frozenset[str | None] = frozenset()
    first_frame_ms: float | None = None
    estimates: Sequence[Layer] | None = None  # for an estimated total, those of its layers that are known


def totals_of(result: Result) -> dict[TotalName, Total]:
    """Those that its one network has, narrowest first."""
    network, subgraphs, mhz = result.networks[0], result.subgraphs, result.clock.mhz
    if result.source == "estimate":
        cycles = network.total_cycles if result.has_times else network.compiler_total_cycles
        if not cycles:
            return {"layers": Total(to_ms(network.total_cycles, mhz), [])}
        return {"layers": Total(to_ms(cycles, mhz), [], estimates=result.layers if result.has_times else [])}
    layers = _added(result, [subgraph_frames(subgraph, mhz) for subgraph in subgraphs])
    first = per_inference(subgraphs, lambda own: own.first_frame_cycles)
    first_gap = per_inference(subgraphs, lambda own: own.reconciliation.first_frame_gap_cycles)
    totals: dict[TotalName, Total] = {
        "layers": Total(to_ms(network.total_cycles, mhz), layers, first_frame_ms=first and to_ms(first, mhz))
    }
    if network.reference_cycles:
        totals["network"] = Total(
            to_ms(network.reference_cycles, mhz),
            _added(result, [[to_ms(cycles, mhz) for cycles in own.sample_references] for own in subgraphs]),
            frozenset(subgraph.reconciliation.reference for subgraph in subgraphs),
            to_ms(first + first_gap, mhz) if first and first_gap is not None else None,
        )
    if (c7x := totals.get("network")) and (copy_in := per_inference(subgraphs, lambda own: own.copy_in_ms)):
        first_ms = c7x.first_frame_ms and c7x.first_frame_ms + copy_in
        totals["parts"] = Total(c7x.ms + copy_in, [ms + copy_in for ms in c7x.frames], c7x.timers, first_ms)
    if (call := network.call) and (call.ms_without_printing or 0) > 0:
        totals["call"] = Total(call.ms_without_printing or 0, [], frozenset([call.wall_source]))
    return totals


def times_of(result: Result) -> dict[TotalName, Total]:
    """Its totals, unless they are mere floors."""
    return totals_of(result) if result.has_times or result.networks[0].compiler_total_cycles else {}


def subgraph_frames(subgraph: Subgraph, mhz: float) -> list[float]:
    return [to_ms(sum(frame), mhz) for frame in zip(*(layer.samples for layer in subgraph.layers), strict=True)]


def _added(result: Result, each: list[list[float]]) -> list[float]:
    """The subgraphs' frames as whole inferences."""
    calls = [subgraph.calls_per_inference for subgraph in result.subgraphs]
    return [sum(ms * times for ms, times in zip(frame, calls, strict=True)) for frame in zip(*each, strict=False)]


def shared_totals(before: dict[TotalName, Total], after: dict[TotalName, Total]) -> list[TotalName]:
    """Those that both have. The one with copy-in is left out unless that changed, since it only repeats the network."""
    shared = [name for name in before if name in after]
    if "parts" in shared:
        old, new = (side["parts"].ms - side["network"].ms for side in (before, after))
        if abs(new - old) < LEAST_TOTAL_CHANGE * before["parts"].ms:
            shared.remove("parts")
    return shared


def total_changes(before: dict[TotalName, Total], after: dict[TotalName, Total]) -> Iterator[TotalChange]:
    for name in shared_totals(before, after):
        old, new = before[name], after[name]
        change, alike = new.ms / old.ms - 1, old.timers == new.timers
        verdict, p = verdict_of(old.frames, new.frames, change, LEAST_TOTAL_CHANGE)
        if old.estimates is not None and new.estimates is not None:
            verdict = estimated_verdict(old.estimates, new.estimates, change, LEAST_TOTAL_CHANGE)
        yield TotalChange(
            total=name,
            before_ms=old.ms,
            after_ms=new.ms,
            change=change,
            verdict="unknown" if not alike else _call_verdict(change) if name == "call" else verdict,
            p_value=p,
            measured_alike=alike,
        )


def _call_verdict(change: float) -> Verdict:
    if abs(change) >= _PLAIN_CALL_CHANGE:
        return "slower" if change > 0 else "faster"
    return "same" if abs(change) < LEAST_TOTAL_CHANGE else "unknown"


def leading(totals: tuple[TotalChange, ...], basis: TotalName) -> TotalChange:
    """The total to tell first: the basis, unless another got worse, and by clearly more."""
    own = next(total for total in totals if total.total == basis)
    wider = totals[totals.index(own) + 1 :]
    worse = [total for total in wider if total.verdict != "same" and total.change >= LEAST_TOTAL_CHANGE]
    worst = max(worse, key=lambda total: total.change, default=own)
    return worst if own.verdict == "same" or worst.change >= own.change + LEAST_TOTAL_CHANGE else own
