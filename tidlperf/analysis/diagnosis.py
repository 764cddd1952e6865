"""Why the inputs hold no measured table: the cause, its line, and the next step.

An indicator is a line of a log that bears on this, such as an error or a debug level. A bench is a run of `tidlperf
bench`, whose recording states how it failed.
"""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from tidlperf.board.releases import is_a_version, release_name
from tidlperf.messages import Datum, Message, message
from tidlperf.model.types import Model
from tidlperf.notices import Notice, Warn, notice
from tidlperf.trace.bench import Bench, BenchCause
from tidlperf.trace.types import Facts, Indicator, IndicatorKind, Log

# Errors that say what went wrong. The first one in a log is the cause.
_TELLING_ERRORS: dict[IndicatorKind, Warn] = {
    "wrong-release": Warn.RUNTIME_FAILED_RELEASE,
    "no-memory": Warn.RUNTIME_FAILED_MEMORY,
    "no-file": Warn.RUNTIME_FAILED_FILE,
    "kernel-refused": Warn.RUNTIME_FAILED_KERNEL,
    "no-channel": Warn.RUNTIME_FAILED_CHANNEL,
    "leaked": Warn.RUNTIME_FAILED_LEAK,
    "no-transpose": Warn.RUNTIME_FAILED_SOFTMAX,
}
# Errors that follow from another, and so count only where there is none before them.
_FOLLOWING_ERRORS: dict[IndicatorKind, Warn] = {
    "unknown-error": Warn.RUNTIME_FAILED_UNKNOWN,
    "call-failed": Warn.RUNTIME_FAILED_CALL,
    "not-loaded": Warn.RUNTIME_FAILED,
    "runtime-failed": Warn.RUNTIME_FAILED,
    "no-state": Warn.RUNTIME_FAILED_STATE,
}
_NOT_OFFLOADED: dict[IndicatorKind, Warn] = {
    "no-provider": Warn.NOT_OFFLOADED_PROVIDER,
    "no-soc": Warn.NOT_OFFLOADED_SOC,
    "no-allowed-nodes": Warn.NOT_OFFLOADED_ALLOWED,
    "no-nodes-offloaded": Warn.NOT_OFFLOADED,
}
_OF_A_BENCH: dict[BenchCause, Warn] = {
    "no-runtime": Warn.BENCH_NO_RUNTIME,
    "no-provider": Warn.BENCH_NO_PROVIDER,
    "no-delegate": Warn.BENCH_NO_DELEGATE,
    "on-arm": Warn.BENCH_ON_ARM,
    "emulation": Warn.HOST_EMULATION,
    "input": Warn.BENCH_INPUT,
    "load": Warn.BENCH_LOAD,
    "call": Warn.BENCH_CALL,
    "error-printed": Warn.RUNTIME_FAILED_UNKNOWN,
    "crashed": Warn.BENCH_CRASHED,
    "hung": Warn.BENCH_HUNG,
    "no-room": Warn.BENCH_NO_ROOM,
    "connection": Warn.BENCH_CONNECTION,
    "stopped": Warn.BENCH_STOPPED,
    "unfinished": Warn.BENCH_UNFINISHED,
}
# Why a log with no failure has no table, the likeliest cause first.
_CAUSES: dict[IndicatorKind, Warn] = {
    "compile-log": Warn.NO_TABLE_COMPILE_LOG,
    "artifact": Warn.NO_TABLE_ARTIFACT,
    "profile": Warn.NO_TABLE_PROFILE,
    "emulation": Warn.HOST_EMULATION,
    "wrapped-table": Warn.NO_TABLE_WRAPPED,
    "unread-table": Warn.NO_TABLE_UNREAD,
    "layer-prints": Warn.NO_TABLE_LEVEL,
}
_SESSIONS = {"onnxrt": "onnxrt", "tflitert": "tflitert", "tvmdlr": "tvm", "tvmrt": "tvm", "tidlrt": "tidlrt"}
_LIBRARIES = {
    "tidl_onnxrt": "onnxrt",
    "tidl_tfl": "tflitert",
    "onnxruntime": "onnxrt",
    "tflite": "tflitert",
    "libtvm": "tvm",
    "libdlr": "tvm",
    "tidl_rt": "tidlrt",
}
# The settings that turn tracing on, by runtime.
_SWITCHES: dict[str, tuple[IndicatorKind, ...]] = {
    "onnxrt": ("debug-level",),
    "tflitert": ("debug-level",),
    "tvm": ("rt-debug",),
    "any": ("debug-level", "trace-level", "perf-traces"),
}


def diagnose(logs: Sequence[Log], unmeasured: Counter[int], facts: Facts, model: Model) -> Notice:
    """The likeliest reason why there is no measured table.

    `facts` are those of all the logs. `unmeasured` counts each log's tables from host emulation, by the log's index.
    """
    if emulation := _emulation(logs, unmeasured, facts):
        return emulation
    for log in logs:
        if failure := failure_of(log):
            return failure
    runtime = runtime_of(facts, model)
    return _other_cause(logs, facts, runtime) or _state_of_tracing(logs, facts, runtime)


def _emulation(logs: Sequence[Log], unmeasured: Counter[int], facts: Facts) -> Notice | None:
    """The warning that a log is from emulation on a PC, if one is.

    It shows as tables that measured nothing, which `unmeasured` counts by log, or as an emulator's line in a compile.
    """
    has_compile_log = bool(facts.indicators_of("compile-log"))
    for index, log in enumerate(logs):
        indicators = log.facts.indicators_of("emulation")
        if unmeasured[index] or (has_compile_log and indicators):
            line = log.tables[0].line if log.tables else indicators[0].line
            return notice(
                Warn.HOST_EMULATION_COMPILE_LOG if has_compile_log else Warn.HOST_EMULATION, log.source.name, line
            )
    return None


def _other_cause(logs: Sequence[Log], facts: Facts, runtime: str) -> Notice | None:
    """A cause other than a failure of the runtime or tracing that is off, if the logs show one."""
    for kind, cause in _CAUSES.items():
        for log in logs:
            if indicators := log.facts.indicators_of(kind):
                # Only this cause's message depends on the runtime.
                runtime_in_message = runtime if kind == "layer-prints" else None
                return notice(cause, log.source.name, indicators[0].line, runtime=runtime_in_message)
    if facts.recording and facts.recording.bench:
        return notice(Warn.NO_TABLE_BENCH, logs[-1].source.name)
    if facts.recording and facts.recording.cpu_provider_first:
        return notice(Warn.NOT_OFFLOADED_ORDER, logs[-1].source.name)
    if any(loop.source == "openvx" for loop in facts.loops):  # a plain OpenVX application prints no table
        return notice(Warn.NO_TABLE_OPENVX, logs[-1].source.name)
    for log in logs:
        errors = log.facts.indicators_of("other-error")
        if errors and not _ran_to_its_end(log.facts):
            return notice(Warn.NO_TABLE_ERROR, log.source.name, errors[0].line, error=errors[0].value or None)
    return None


def _state_of_tracing(logs: Sequence[Log], facts: Facts, runtime: str) -> Notice:
    """The warning for logs that show no cause: tracing was on and printed nothing, or it seems to have been off."""
    for log in logs:
        switches = log.facts.indicators_of(*_SWITCHES.get(runtime, _SWITCHES["any"]))
        turned_on = [indicator for indicator in switches if indicator.value != "0"]
        if not turned_on:
            continue
        # ONNX Runtime may offload nodes and still never call TIDL, if its CPU provider is listed first.
        if log.facts.offloaded_nodes and runtime in ("onnxrt", "any"):
            return notice(Warn.NO_TABLE_NEVER_CALLED, log.source.name, turned_on[0].line)
        return notice(Warn.NO_TABLE_TRACING_ON, log.source.name, turned_on[0].line)
    # Whether `record --enable-tracing` found a setting to change. None if that option was not given.
    enabled = facts.recording.tracing_enabled if facts.recording else None
    if enabled is not None:
        return notice(Warn.NO_TABLE_TRACING_ON if enabled else Warn.NO_TABLE_NOT_REACHED, logs[-1].source.name)
    if facts.every_loop:  # the application's own loop was timed, so the log is still of use
        return notice(Warn.NO_TABLE_APPLICATION, logs[-1].source.name)
    for log in logs:
        if turned_off := log.facts.indicators_of("debug-level", "trace-level"):
            return notice(Warn.NO_TABLE, log.source.name, turned_off[0].line, runtime=runtime)
    return notice(Warn.NO_TABLE, logs[0].source.name if logs else None, runtime=runtime)


def _ran_to_its_end(facts: Facts) -> bool:
    """Whether the application finished, in which case an error of its own is not why there is no table."""
    return bool(facts.every_loop or facts.example_total_ms or (facts.recording and facts.recording.stopped))


def failure_of(log: Log) -> Notice | None:
    """Why a run in the log failed, or ran on Arm."""
    name, facts = log.source.name, log.facts
    recordings = (*(segment.facts.recording for segment in log.segments), facts.recording)
    failed_bench = next((recording.bench for recording in recordings if recording and recording.bench_failure), None)
    cause = _printed_failure(name, facts)
    if not (failed_bench and failed_bench.failure):
        return cause
    # After one of these failures of a bench, any error that the runtime printed is only a result of it.
    if not cause or failed_bench.failure.cause in ("no-runtime", "no-provider", "input"):
        cause = notice(_OF_A_BENCH[failed_bench.failure.cause], name, error=failed_bench.failure.detail or None)
    # These failures do not say why. Unless an error in the log does, check for a mismatch of releases.
    if failed_bench.failure.cause in ("load", "error-printed", "crashed") and not facts.indicators_of(*_TELLING_ERRORS):
        return _with_release_mismatch(cause, failed_bench)
    return cause


def _printed_failure(name: str, facts: Facts) -> Notice | None:
    """The warning for the most telling error that the runtime printed, or else for a sign that it ran on Arm."""
    if errors := facts.indicators_of(*_TELLING_ERRORS):
        return notice(_TELLING_ERRORS[errors[0].kind], name, errors[0].line, **_evidence(errors[0]))
    if errors := facts.indicators_of("named-error"):
        return notice(Warn.RUNTIME_FAILED_NAMED, name, errors[0].line, **_evidence(errors[0]))
    if errors := facts.indicators_of(*_FOLLOWING_ERRORS):
        return notice(_FOLLOWING_ERRORS[errors[0].kind], name, errors[0].line, **_evidence(errors[0]))
    for kind, cause in _NOT_OFFLOADED.items():
        if indicators := facts.indicators_of(kind):
            return notice(cause, name, indicators[0].line)
    return None


def _with_release_mismatch(cause: Notice, bench: Bench) -> Notice:
    """The cause, with a hint added if the model was compiled by another release than the board's own models were."""
    version, board_versions = bench.net_version, bench.board_versions
    if not (version and board_versions) or version in board_versions:
        return cause
    mismatch = message(
        "Release {compiled} compiled it, but release {expected} compiled the board's own models. That is the "
        "likely cause.",
        "Compile with the tools of the board's release.",
        compiled=release_name(version),
        expected=release_name(board_versions[-1]),
    )
    return replace(cause, message=Message(cause.message.fact).followed_by(mismatch))


def runtime_of(facts: Facts, model: Model) -> str:
    """The runtime that the inputs show, or `any`. Libraries show it only when those of one runtime are loaded."""
    if indicators := facts.indicators_of("runtime"):
        runtimes = {indicator.value for indicator in indicators}
        return runtimes.pop() if len(runtimes) == 1 else "any"
    session = model.setting("session_name")
    if session and session.value in _SESSIONS:
        return _SESSIONS[session.value]
    libraries = facts.recording.libraries if facts.recording else ()
    loaded = {runtime for name_part, runtime in _LIBRARIES.items() if any(name_part in name for name in libraries)}
    if len(loaded) > 1:
        loaded.discard("tidlrt")  # the other runtimes are built on it
    return loaded.pop() if len(loaded) == 1 else "any"


def _evidence(indicator: Indicator) -> dict[str, Datum | None]:
    """The values for an error's warning: its text or, for a wrong release, the two releases in it."""
    if indicator.kind != "wrong-release":
        return {"error": indicator.value or None}
    # The runtime prints "Network version - 0x<compiled>, Expected version - 0x<expected>".
    if versions := re.fullmatch(r".*0x([0-9a-f]{8}).*0x([0-9a-f]{8})", indicator.value.lower()):
        return {"compiled": _release_text(versions[1]), "expected": _release_text(versions[2])}
    return dict.fromkeys(("compiled", "expected"), "an unknown release")


def _release_text(digits: str) -> str:
    """The words for a network's version, which is given as hexadecimal digits."""
    version = int(digits, 16)
    name = f"release {release_name(version)}" if is_a_version(version) else "an unknown release"
    return f"{name} (0x{digits})"
