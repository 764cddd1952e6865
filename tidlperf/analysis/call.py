"""Divides the time of a whole inference call into parts. Parts never overlap, and one that was not measured is None.

A call copies the inputs in, runs on the C7x, copies the outputs out, and runs any nodes that stayed on Arm. With
tracing on, the layer table is printed during the copy-out, and inflates it.
"""

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.errors import usage_error
from tidlperf.files import Input
from tidlperf.model.evaluation import Evaluation
from tidlperf.profile.network import MeasuredNetwork
from tidlperf.profile.types import MEDIAN_SLACK, UNTRACED_WALL_SOURCES, Call, CallPart, WallSource, sum_per_inference
from tidlperf.trace.loops import TimedCall
from tidlperf.trace.types import ArmProfile, Facts
from tidlperf.units import millis

_ROWS_LOST = "includes rows that were lost"
_PRINTING = "inflated by tracing, so not all of it is copies"


class CallTimers(Struct, frozen=True, kw_only=True):
    """All that may have timed a whole call, from the most trusted to the least."""

    given_ms: float | None = None  # by --wall-ms
    arm_profile: ArmProfile | None = None
    by_application: tuple[TimedCall, WallSource] | None = None
    facts: Facts = Facts()  # with the line that TI's examples print
    evaluation: Evaluation | None = None  # from result.yaml, and so not of this run


class _Traced(Struct, frozen=True, kw_only=True):
    """What the trace says of one inference, in milliseconds."""

    subgraphs: int = 0  # their number
    layers: float | None = None
    reference: float | None = None  # the total that the layers are held against
    process: float | None = None  # the runtime's own timer around the C7x's work
    copy_in: float | None = None
    copy_out_and_printing: float | None = None
    rows_lost: bool = False
    subgraph_missing: bool = False


def divide_call(network: MeasuredNetwork, timers: CallTimers) -> Call | None:
    """The call's time and its parts. None where neither a timer nor the trace says more than the layers do."""
    if network.conditions.subgraph_chosen:
        if timers.given_ms or timers.arm_profile:
            raise usage_error(
                "{--wall-ms} and {--arm-profile} measure a whole call, so they cannot be used with one subgraph."
            )
        return None
    traced = _traced(network)
    wall_ms, source = _wall_time(timers)
    if wall_ms is None and traced.process is None:
        return None
    timed_call = None  # the application's calls, if they gave the wall time
    if timers.by_application:
        application_calls, application_source = timers.by_application
        if source == application_source:
            timed_call = application_calls
    arm_profile = timers.arm_profile
    # With tracing off, the runtime's own timers may have divided these very calls. They replace any Arm profile.
    if timed_call and timed_call.on_c7x_ms and source in UNTRACED_WALL_SOURCES:
        arm_profile = _as_arm_profile(timed_call)
    call = Call(wall_ms=wall_ms, wall_source=source, parts=(), each_ms=timed_call.each_ms if timed_call else ())
    if timers.evaluation and source == "result-yaml":
        call = replace(call, c7x_ms=timers.evaluation.c7x_ms)
    call = replace(call, parts=_parts(call, traced, arm_profile, timers.facts))
    if source == "application":  # timed with tracing on, unlike "untraced-application"
        call = _with_printing(call, traced)
    if source == "example-line":  # printed by TI's example scripts
        call = _as_examples_time_it(call, traced, with_copies=bool(timers.facts.example_with_copies))
    return _with_remainder(call)


def _wall_time(timers: CallTimers) -> tuple[float | None, WallSource | None]:
    """The call's time by the most trusted timer that has one, and that timer."""
    if timers.given_ms:
        return timers.given_ms, "option"
    if timers.arm_profile and timers.arm_profile.wall_ms:
        return timers.arm_profile.wall_ms, "arm-profile"
    if timers.by_application:
        timed, source = timers.by_application
        return timed.ms, source
    if timers.facts.example_total_ms:
        return timers.facts.example_total_ms, "example-line"
    if timers.evaluation and timers.evaluation.call_ms:
        return timers.evaluation.call_ms, "result-yaml"
    return None, None


def _as_arm_profile(call: TimedCall) -> ArmProfile:
    """The runtime's figures for an application's calls, in the form of an Arm profile that has no file."""
    return ArmProfile(
        source=Input("", "", 0, None),
        calls=len(call.each_ms),
        wall_ms=call.ms,
        copy_in_ms=call.copy_in_ms,
        process_ms=call.on_c7x_ms,
        copy_out_ms=call.copy_out_ms,
    )


def _traced(network: MeasuredNetwork) -> _Traced:
    """What the network's tables say of one inference. It is empty for estimates, and where there is no table."""
    subgraphs = network.subgraphs
    if not (subgraphs and network.origin.measured):
        return _Traced()
    return _Traced(
        subgraphs=len(subgraphs),
        layers=network.ms(network.total_cycles),
        reference=network.ms(network.reference_cycles) if network.reference_cycles else None,
        process=sum_per_inference(subgraphs, lambda subgraph: subgraph.process_ms),
        copy_in=sum_per_inference(subgraphs, lambda subgraph: subgraph.copy_in_ms),
        copy_out_and_printing=network.printing_ms,
        rows_lost=not network.complete,
        subgraph_missing=network.conditions.subgraph_missing,
    )


def _parts(call: Call, traced: _Traced, arm_profile: ArmProfile | None, facts: Facts) -> tuple[CallPart, ...]:
    """The call's parts, all but the remainder. For each, a time from the Arm profile is preferred to the trace's."""
    profiled_ms = arm_profile.process_ms if arm_profile else None
    example_ms = facts.example_offload_ms if facts.example_total_ms else None
    c7x_ms = profiled_ms or traced.process or traced.reference or example_ms or None
    if c7x_ms is None and traced.layers is None:  # with no trace, fall back on the C7x's time in result.yaml
        c7x_ms = call.c7x_ms
    c7x_note = _ROWS_LOST if traced.rows_lost else None
    copy_in_ms = traced.copy_in
    if arm_profile and arm_profile.copy_in_ms is not None:
        copy_in_ms = arm_profile.copy_in_ms
    copy_out_ms = arm_profile.copy_out_ms if arm_profile else None
    # ONNX Runtime's profile times a TIDL subgraph as one node, with its copies. So the copy-out is what the C7x and the
    # copy-in leave of that time. If either is unknown, the node's time stays undivided.
    if arm_profile and arm_profile.offloaded_ms:
        if c7x_ms and copy_in_ms is not None:
            copy_out_ms = max(0.0, arm_profile.offloaded_ms - c7x_ms - copy_in_ms)
        else:
            c7x_ms = arm_profile.offloaded_ms
            c7x_note = "includes copies, and any printing"
    return (
        *_c7x_parts(traced, c7x_ms, c7x_note),
        CallPart("copy-in", copy_in_ms),
        _copy_out(copy_out_ms, traced, call.wall_source),
        CallPart("arm-nodes", arm_profile.arm_ms if arm_profile else None),
    )


def _c7x_parts(traced: _Traced, c7x_ms: float | None, note: str | None) -> list[CallPart]:
    """The C7x's time as two parts: the layers, and the rest. Where it cannot be divided, the rest holds all of it."""
    if traced.layers is None:
        notes = []
        if c7x_ms:
            notes.append("includes the layers")
        if note:
            notes.append(note)
        return [CallPart("layers", None), CallPart("other-c7x", c7x_ms, note="; ".join(notes) or None)]
    if c7x_ms and traced.layers > c7x_ms * (1 + MEDIAN_SLACK):
        why = "they add up to more than the C7x's time"
        return [CallPart("layers", None, note=why), CallPart("other-c7x", c7x_ms, note="includes the layers")]
    layers_note = "one of the subgraphs is missing" if traced.subgraph_missing else None
    other_ms = max(0.0, c7x_ms - traced.layers) if c7x_ms else None
    return [CallPart("layers", traced.layers, note=layers_note), CallPart("other-c7x", other_ms, note=note)]


def _copy_out(profiled_ms: float | None, traced: _Traced, source: WallSource | None) -> CallPart:
    """The copy-out part of the call. `profiled_ms` is the Arm profile's time for it, and `source` timed the whole call.

    The trace's own copy-out includes printing the table, so it serves only to check `profiled_ms`.
    """
    with_printing = traced.copy_out_and_printing
    if with_printing is None:
        may_hold_printing = traced.subgraphs > 0 and profiled_ms is not None
        return CallPart("copy-out", profiled_ms, note="includes any printing" if may_hold_printing else None)
    # Under half of the trace's copy-out, the profile must be from a run with tracing off.
    if profiled_ms is not None and profiled_ms < with_printing / 2:
        return CallPart("copy-out", profiled_ms)
    # Any time that is left includes printing, and so is no part of a call that was timed with tracing off.
    if profiled_ms is None or source in UNTRACED_WALL_SOURCES:
        return CallPart("copy-out", None, note=f"{millis(with_printing)} ms with printing the table")
    return CallPart("copy-out-and-printing", profiled_ms, note=_PRINTING)


def _with_printing(call: Call, traced: _Traced) -> Call:
    """The call with the trace's copy-out, for a wall time that was taken while the tables were printed."""
    if traced.copy_out_and_printing is None:
        return call
    printing = CallPart("copy-out-and-printing", traced.copy_out_and_printing, note=_PRINTING)
    parts = tuple(printing if part.part.startswith("copy-out") else part for part in call.parts)
    return replace(call, parts=parts)


def _as_examples_time_it(call: Call, traced: _Traced, *, with_copies: bool) -> Call:
    """The call, corrected for what TI's example scripts include in the time that they print.

    Newer examples print the call `with_copies`. Older ones subtract the copies, but only if there is one subgraph.
    """
    if with_copies or traced.subgraphs > 1:
        return _with_printing(call, traced)
    # Add the copy-in back. The copy-out cannot be added, since the trace has it only together with the printing.
    wall_ms = (call.wall_ms or 0) + (call.part_ms("copy-in") or 0)
    return replace(call, wall_ms=wall_ms, without_copy_out=True)


def call_at_other_clock(network: MeasuredNetwork) -> Call | None:
    """The call of a network whose clock has changed. Only its parts on the C7x, and the remainder, depend on that."""
    call = network.call
    if not (call and network.call_was_timed):
        return None  # nothing was measured that the trace does not still show
    traced = _traced(network)
    # Recover the C7x's whole time from the two parts into which it was divided.
    c7x_ms = call.part_ms("other-c7x")
    if c7x_ms is not None:
        c7x_ms += call.part_ms("layers") or 0
    timed_on_arm = call.wall_source == "arm-profile" or call.part_ms("copy-out") is not None
    # A time that was taken on Arm holds at any C7x clock. One from the trace may have changed, so it is read again.
    if not timed_on_arm:
        c7x_ms = traced.process or traced.reference or c7x_ms
    c7x_parts = _c7x_parts(traced, c7x_ms, _ROWS_LOST if traced.rows_lost else None)
    arm_parts = [
        replace(part, share=None) for part in call.parts if part.part not in ("layers", "other-c7x", "remainder")
    ]
    return _with_remainder(replace(call, parts=(*c7x_parts, *arm_parts)))


def _with_remainder(call: Call) -> Call:
    """The call with the time that no part explains, and with each part's share if the parts fit in it."""
    if not (wall_ms := call.wall_ms):
        return replace(call, parts=(*call.parts, CallPart("remainder", None, note="add --wall-ms or --arm-profile")))
    if call.is_too_short:
        return replace(call, parts=(*call.parts, CallPart("remainder", None, note="the parts exceed the call")))
    note = "includes what was not measured" if any(part.ms is None for part in call.parts) else None
    parts = (*call.parts, CallPart("remainder", max(0.0, wall_ms - call.parts_ms), note=note))
    with_shares = (part if part.ms is None else replace(part, share=part.ms / wall_ms) for part in parts)
    return replace(call, parts=tuple(with_shares))
