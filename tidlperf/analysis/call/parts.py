"""Where a whole inference call went. Parts never overlap, and one that was not measured is None."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from tidlperf.result.types import Call, CallPart, Notice, Result
from tidlperf.result.warnings import notice
from tidlperf.trace.arm_profile import ArmProfile
from tidlperf.trace.types import Log
from tidlperf.units import millis, to_ms

_MEDIAN_SLACK = 0.02  # medians of parts need not add up to the median of the whole


def _total(values: Iterable[float | None]) -> float | None:
    listed = list(values)
    return sum(filter(None, listed)) if listed and None not in listed else None


def account(
    result: Result, logs: Sequence[Log], profile: ArmProfile | None, wall_option: float | None
) -> tuple[Call | None, list[Notice]]:
    if len(result.networks) > 1:
        return None, []
    subgraphs = result.subgraphs if result.source == "measured" else ()
    whole = not result.has_warning("subgraph-missing")
    example = next((log.facts for log in reversed(logs) if log.facts.example_total_ms), None)
    wall: float | None
    wall_source: Literal["option", "arm-profile", "example-line"] | None
    if wall_option:
        wall, wall_source = wall_option, "option"
    elif profile and profile.wall_ms:
        wall, wall_source = profile.wall_ms, "arm-profile"
    else:
        wall, wall_source = (example.example_total_ms, "example-line") if example else (None, None)
    printed_process = _total(subgraph.process_ms for subgraph in subgraphs)
    if wall is None and printed_process is None:
        return None, []

    layers = to_ms(result.networks[0].total_cycles, result.clock.mhz) if subgraphs else None
    reference = result.networks[0].reference_cycles if subgraphs else None
    process = (profile and profile.process_ms) or printed_process or (reference and to_ms(reference, result.clock.mhz))
    process = process or (example.example_offload_ms if example else None) or None
    copy_in = _total(subgraph.copy_in_ms for subgraph in subgraphs)
    copy_in = profile.copy_in_ms if profile and profile.copy_in_ms is not None else copy_in
    with_printing = _total(subgraph.copy_out_and_printing_ms for subgraph in subgraphs)
    copy_out = profile.copy_out_ms if profile else None
    other_note = "includes rows that were lost" if subgraphs and not result.networks[0].complete else None
    if profile and profile.offloaded_ms:
        if process and copy_in is not None:
            copy_out = max(0.0, profile.offloaded_ms - process - copy_in)
        else:
            process, other_note = profile.offloaded_ms, "includes copies, and any printing"
    out_part = _copy_out(copy_out, with_printing, bool(subgraphs), wall_source)
    if wall and wall_source == "example-line":
        if len(subgraphs) > 1 and with_printing is not None:
            out_part = CallPart(
                "copy-out-and-printing", with_printing, note="tracing lengthens this; do not blame copies"
            )
        else:
            wall += copy_in or 0  # for one subgraph, TI's examples subtract the copies from the total
    parts = [
        *_c7x_parts(layers, process, other_note, "one of the subgraphs is missing" if not whole else None),
        CallPart("copy-in", copy_in),
        out_part,
        CallPart("arm-nodes", profile.arm_ms if profile else None),
    ]
    spent = sum(part.ms or 0 for part in parts)
    if wall and spent > wall * (1 + _MEDIAN_SLACK):
        call = Call(wall, wall_source, (*parts, CallPart("remainder", None, note="the parts exceed the call")))
        return call, [notice("call-exceeds", parts_ms=spent, wall_ms=wall)]
    unmeasured = any(part.ms is None for part in parts)
    note = "add --wall-ms or --arm-profile" if not wall else "includes what was not measured" if unmeasured else None
    parts.append(CallPart("remainder", max(0.0, wall - spent) if wall else None, note=note))
    shared = (replace(part, share=part.ms / wall) if wall and part.ms is not None else part for part in parts)
    return Call(wall, wall_source, tuple(shared)), []


def _c7x_parts(
    layers: float | None, process: float | None, note: str | None, layers_note: str | None
) -> list[CallPart]:
    if layers is None:
        inside = "includes the layers" if process else None
        return [
            CallPart("layers", None),
            CallPart("other-c7x", process, note="; ".join(filter(None, (inside, note))) or None),
        ]
    if process and layers > process * (1 + _MEDIAN_SLACK):
        why = "they add up to more than the C7x's time"
        return [CallPart("layers", None, note=why), CallPart("other-c7x", process, note="includes the layers")]
    other = max(0.0, process - layers) if process else None
    return [CallPart("layers", layers, note=layers_note), CallPart("other-c7x", other, note=note)]


def _copy_out(profiled: float | None, with_printing: float | None, traced: bool, wall_source: str | None) -> CallPart:
    """Printing a table falls inside copy-out. A profile whose copy-out is as long was taken while tracing."""
    if profiled is None:
        note = f"{millis(with_printing)} ms with printing the table" if with_printing is not None else None
        return CallPart("copy-out", None, note=note)
    if with_printing is None or profiled < with_printing / 2:
        return CallPart(
            "copy-out", profiled, note="includes any printing" if traced and with_printing is None else None
        )
    if wall_source == "option":
        return _copy_out(None, with_printing, traced, wall_source)
    return CallPart("copy-out-and-printing", profiled, note="tracing lengthens this; do not blame copies")
