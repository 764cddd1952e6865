"""Where a whole inference call went. Parts never overlap, and one that was not measured is None."""

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.errors import usage
from tidlperf.files import Input
from tidlperf.model.evaluation import Evaluation
from tidlperf.profile.network import Profile
from tidlperf.profile.types import MEDIAN_SLACK, TIMED_APART, Call, CallPart, WallSource, per_inference
from tidlperf.trace.loops import TimedCall
from tidlperf.trace.types import ArmProfile, Facts
from tidlperf.units import millis

_ROWS_LOST = "includes rows that were lost"
_PRINTING = "inflated by tracing, so not all of it is copies"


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


def divide_call(
    profile: Profile,
    facts: Facts,
    arm: ArmProfile | None,
    wall_option: float | None,
    by_application: tuple[TimedCall, WallSource] | None = None,
    evaluation: Evaluation | None = None,
) -> Call | None:
    if profile.conditions.subgraph_chosen:
        if wall_option or arm:
            raise usage(
                "{--wall-ms} and {--arm-profile} measure a whole call, so they cannot be used with one subgraph."
            )
        return None
    traced = _traced(profile)
    wall, source = _wall_time(wall_option, arm, by_application, facts.example_total_ms)
    c7x_ms = None
    if wall is None and evaluation and evaluation.call_ms:  # any timing of the run itself is better
        wall, source = evaluation.call_ms, "result-yaml"
        c7x_ms = evaluation.c7x_ms
    if wall is None and traced.process is None:
        return None
    timed = by_application[0] if by_application and source == by_application[1] else None
    if timed and timed.on_c7x_ms and source in TIMED_APART:  # the runtime's own figures, of the very same calls
        arm = _as_profile(timed)
    offload_ms = facts.example_offload_ms if facts.example_total_ms else None
    profiled_ms = arm.process_ms if arm else None
    process = profiled_ms or traced.process or traced.reference or offload_ms or None
    if process is None and traced.layers is None:
        process = c7x_ms
    process_note = _ROWS_LOST if traced.rows_lost else None
    copy_in = arm.copy_in_ms if arm and arm.copy_in_ms is not None else traced.copy_in
    copy_out = arm.copy_out_ms if arm else None
    if arm and arm.offloaded_ms:
        if process and copy_in is not None:
            copy_out = max(0.0, arm.offloaded_ms - process - copy_in)
        else:
            process = arm.offloaded_ms
            process_note = "includes copies, and any printing"
    out_part = _copy_out(copy_out, traced, source)
    if source == "application" and traced.copy_out_and_printing is not None:
        out_part = CallPart("copy-out-and-printing", traced.copy_out_and_printing, note=_PRINTING)
    if wall and source == "example-line":
        # For one subgraph, TI's older examples subtract the copies from the total.
        with_copies = facts.example_with_copies or traced.subgraphs > 1
        if with_copies and traced.copy_out_and_printing is not None:
            out_part = CallPart("copy-out-and-printing", traced.copy_out_and_printing, note=_PRINTING)
        elif not facts.example_with_copies:
            wall += copy_in or 0
    arm_part = CallPart("arm-nodes", arm.arm_ms if arm else None)
    parts = [*_c7x_parts(traced, process, process_note), CallPart("copy-in", copy_in), out_part, arm_part]
    without_copy_out = source == "example-line" and not (facts.example_with_copies or traced.subgraphs > 1)
    call = Call(
        wall_ms=wall,
        wall_source=source,
        parts=tuple(parts),
        without_copy_out=without_copy_out,
        each_ms=timed.each_ms if timed else (),
        c7x_ms=c7x_ms,
    )
    return _with_remainder(call)


def _as_profile(call: TimedCall) -> ArmProfile:
    return ArmProfile(
        source=Input("", "", 0, None),
        calls=len(call.each_ms),
        wall_ms=call.ms,
        copy_in_ms=call.copy_in_ms,
        process_ms=call.on_c7x_ms,
        copy_out_ms=call.copy_out_ms,
    )


def divided_again(profile: Profile, wall_option: float | None) -> Call | None:
    """The call of a stored profile that is given a new clock or a call's time. What an Arm profile said is kept."""
    call = profile.call
    if not (call and call.wall_ms) or (wall_option and profile.call_is_from_result):
        return divide_call(profile, Facts(), None, wall_option)
    traced = _traced(profile)
    other = call.ms_of("other-c7x")
    stored = None if other is None else other + (call.ms_of("layers") or 0)
    is_runtimes_own = call.wall_source == "arm-profile" or call.ms_of("copy-out") is not None
    from_the_trace = traced.process or traced.reference or stored
    process = stored if is_runtimes_own else from_the_trace
    on_c7x = _c7x_parts(traced, process, _ROWS_LOST if traced.rows_lost else None)
    on_arm = [replace(part, share=None) for part in call.parts if part.part not in ("layers", "other-c7x", "remainder")]
    return _with_remainder(replace(call, parts=(*on_c7x, *on_arm)))


def _traced(profile: Profile) -> _Traced:
    subgraphs = profile.subgraphs if profile.origin.measured else ()
    return _Traced(
        subgraphs=len(subgraphs),
        layers=profile.total_ms("layers") if subgraphs else None,
        reference=profile.total_ms("network"),
        process=per_inference(subgraphs, lambda subgraph: subgraph.process_ms),
        copy_in=per_inference(subgraphs, lambda subgraph: subgraph.copy_in_ms),
        copy_out_and_printing=profile.printing_ms,
        rows_lost=not profile.complete,
        subgraph_missing=profile.conditions.subgraph_missing,
    )


def _wall_time(
    given: float | None,
    profile: ArmProfile | None,
    by_application: tuple[TimedCall, WallSource] | None,
    printed: float | None,
) -> tuple[float | None, WallSource | None]:
    if given:
        return given, "option"
    if profile and profile.wall_ms:
        return profile.wall_ms, "arm-profile"
    if by_application:
        return by_application[0].ms, by_application[1]
    if printed:
        return printed, "example-line"
    return None, None


def _c7x_parts(traced: _Traced, process: float | None, note: str | None) -> list[CallPart]:
    if traced.layers is None:
        notes = []
        if process:
            notes.append("includes the layers")
        if note:
            notes.append(note)
        return [CallPart("layers", None), CallPart("other-c7x", process, note="; ".join(notes) or None)]
    if process and traced.layers > process * (1 + MEDIAN_SLACK):
        why = "they add up to more than the C7x's time"
        return [CallPart("layers", None, note=why), CallPart("other-c7x", process, note="includes the layers")]
    layers_note = "one of the subgraphs is missing" if traced.subgraph_missing else None
    other = max(0.0, process - traced.layers) if process else None
    return [CallPart("layers", traced.layers, note=layers_note), CallPart("other-c7x", other, note=note)]


def _copy_out(profiled: float | None, traced: _Traced, source: WallSource | None) -> CallPart:
    """Printing a table falls inside copy-out. A profile whose copy-out is as long was taken while tracing."""
    with_printing = traced.copy_out_and_printing
    if with_printing is None:
        may_hold_printing = traced.subgraphs > 0 and profiled is not None
        return CallPart("copy-out", profiled, note="includes any printing" if may_hold_printing else None)
    if profiled is not None and profiled < with_printing / 2:
        return CallPart("copy-out", profiled)
    if profiled is None or source in TIMED_APART:
        return CallPart("copy-out", None, note=f"{millis(with_printing)} ms with printing the table")
    return CallPart("copy-out-and-printing", profiled, note=_PRINTING)


def _with_remainder(call: Call) -> Call:
    """Shares are given only where the parts fit in the call."""
    if not (wall := call.wall_ms):
        return replace(call, parts=(*call.parts, CallPart("remainder", None, note="add --wall-ms or --arm-profile")))
    if call.is_too_short:
        return replace(call, parts=(*call.parts, CallPart("remainder", None, note="the parts exceed the call")))
    note = "includes what was not measured" if any(part.ms is None for part in call.parts) else None
    parts = (*call.parts, CallPart("remainder", max(0.0, wall - call.parts_ms), note=note))
    return replace(
        call, parts=tuple(part if part.ms is None else replace(part, share=part.ms / wall) for part in parts)
    )
