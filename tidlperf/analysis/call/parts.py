"""Where a whole inference call went. Parts never overlap, and one that was not measured is None."""

from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.measure.timings import Timings
from tidlperf.result.notice import Notice
from tidlperf.result.types import Call, CallPart, WallSource, per_inference
from tidlperf.result.warnings import Warn, notice
from tidlperf.trace.types import ArmProfile
from tidlperf.units import millis, to_ms

_MEDIAN_SLACK = 0.02  # medians of parts need not add up to the median of the whole
_PRINTING = "tracing lengthens this; do not blame copies"


class _Traced(Struct, frozen=True, kw_only=True):
    """What the trace says of one inference, in milliseconds."""

    subgraphs: int
    layers: float | None
    reference: float | None
    process: float | None
    copy_in: float | None
    copy_out_and_printing: float | None
    rows_lost: bool
    subgraph_missing: bool


def divide_call(timings: Timings, profile: ArmProfile | None, wall_option: float | None) -> Call | None:
    traced = _traced(timings)
    wall, source = _wall_time(wall_option, profile, timings.facts.example_total_ms)
    if wall is None and traced.process is None:
        return None
    offload_ms = timings.facts.example_offload_ms if timings.facts.example_total_ms else None
    process = (profile and profile.process_ms) or traced.process or traced.reference or offload_ms or None
    process_note = "includes rows that were lost" if traced.rows_lost else None
    copy_in = profile.copy_in_ms if profile and profile.copy_in_ms is not None else traced.copy_in
    copy_out = profile.copy_out_ms if profile else None
    if profile and profile.offloaded_ms:
        if process and copy_in is not None:
            copy_out = max(0.0, profile.offloaded_ms - process - copy_in)
        else:
            process, process_note = profile.offloaded_ms, "includes copies, and any printing"
    out_part = _copy_out(copy_out, traced, source)
    if wall and source == "example-line":
        # For one subgraph, TI's older examples subtract the copies from the total.
        with_copies = timings.facts.example_with_copies or traced.subgraphs > 1
        if with_copies and traced.copy_out_and_printing is not None:
            out_part = CallPart("copy-out-and-printing", traced.copy_out_and_printing, note=_PRINTING)
        elif not timings.facts.example_with_copies:
            wall += copy_in or 0
    arm_part = CallPart("arm-nodes", profile.arm_ms if profile else None)
    parts = [*_c7x_parts(traced, process, process_note), CallPart("copy-in", copy_in), out_part, arm_part]
    return Call(wall, source, _with_remainder(parts, wall))


def call_warnings(call: Call | None) -> Iterator[Notice]:
    if call and call.wall_ms and _exceed(call.parts, call.wall_ms):
        yield notice(Warn.CALL_EXCEEDS, parts_ms=_spent(call.parts), wall_ms=call.wall_ms)


def _traced(timings: Timings) -> _Traced:
    subgraphs, mhz = [] if timings.estimate_basis else timings.subgraphs, timings.target.clock.mhz
    layers = per_inference(subgraphs, lambda subgraph: subgraph.total_cycles)
    reference = per_inference(subgraphs, lambda subgraph: subgraph.reconciliation.reference_cycles)
    return _Traced(
        subgraphs=len(subgraphs),
        layers=layers and to_ms(layers, mhz),
        reference=reference and to_ms(reference, mhz),
        process=per_inference(subgraphs, lambda subgraph: subgraph.process_ms),
        copy_in=per_inference(subgraphs, lambda subgraph: subgraph.copy_in_ms),
        copy_out_and_printing=per_inference(subgraphs, lambda subgraph: subgraph.copy_out_and_printing_ms),
        rows_lost=any(subgraph.reconciliation.status == "incomplete" for subgraph in subgraphs),
        subgraph_missing=timings.conditions.subgraph_missing,
    )


def _wall_time(
    given: float | None, profile: ArmProfile | None, printed: float | None
) -> tuple[float | None, WallSource | None]:
    if given:
        return given, "option"
    if profile and profile.wall_ms:
        return profile.wall_ms, "arm-profile"
    return (printed, "example-line") if printed else (None, None)


def _c7x_parts(traced: _Traced, process: float | None, note: str | None) -> list[CallPart]:
    if traced.layers is None:
        notes = "; ".join(filter(None, ("includes the layers" if process else None, note)))
        return [CallPart("layers", None), CallPart("other-c7x", process, note=notes or None)]
    if process and traced.layers > process * (1 + _MEDIAN_SLACK):
        why = "they add up to more than the C7x's time"
        return [CallPart("layers", None, note=why), CallPart("other-c7x", process, note="includes the layers")]
    layers_note = "one of the subgraphs is missing" if traced.subgraph_missing else None
    other = max(0.0, process - traced.layers) if process else None
    return [CallPart("layers", traced.layers, note=layers_note), CallPart("other-c7x", other, note=note)]


def _copy_out(profiled: float | None, traced: _Traced, source: WallSource | None) -> CallPart:
    """Printing a table falls inside copy-out. A profile whose copy-out is as long was taken while tracing."""
    with_printing = traced.copy_out_and_printing
    if with_printing is None:
        return CallPart(
            "copy-out", profiled, note="includes any printing" if traced.subgraphs and profiled is not None else None
        )
    if profiled is not None and profiled < with_printing / 2:
        return CallPart("copy-out", profiled)
    if profiled is None or source == "option":  # --wall-ms was taken with tracing off, so it holds no printing
        return CallPart("copy-out", None, note=f"{millis(with_printing)} ms with printing the table")
    return CallPart("copy-out-and-printing", profiled, note=_PRINTING)


def _spent(parts: Iterable[CallPart]) -> float:
    return sum(part.ms or 0 for part in parts)


def _exceed(parts: Iterable[CallPart], wall: float) -> bool:
    return _spent(parts) > wall * (1 + _MEDIAN_SLACK)


def _with_remainder(parts: list[CallPart], wall: float | None) -> tuple[CallPart, ...]:
    """Shares are given only where the parts fit in the call."""
    if not wall:
        return (*parts, CallPart("remainder", None, note="add --wall-ms or --arm-profile"))
    if _exceed(parts, wall):
        return (*parts, CallPart("remainder", None, note="the parts exceed the call"))
    note = "includes what was not measured" if any(part.ms is None for part in parts) else None
    remainder = CallPart("remainder", max(0.0, wall - _spent(parts)), note=note)
    return tuple(part if part.ms is None else replace(part, share=part.ms / wall) for part in (*parts, remainder))
