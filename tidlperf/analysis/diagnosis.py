"""Why the inputs hold no measured table: the cause, its line, and the next step."""

import re
from collections import Counter
from collections.abc import Sequence

from tidlperf.messages import Datum
from tidlperf.model.types import Model
from tidlperf.notices import Notice, Warn, notice
from tidlperf.trace.types import FAILURE_SIGNS, Facts, Log, Sign, SignKind

# The likeliest cause first. TIDL's own errors come before the general ones that follow from them.
_CAUSES: dict[SignKind, Warn] = {
    "wrong-release": Warn.RUNTIME_FAILED_RELEASE,
    "no-memory": Warn.RUNTIME_FAILED_MEMORY,
    "no-file": Warn.RUNTIME_FAILED_FILE,
    "named-error": Warn.RUNTIME_FAILED_NAMED,
    "kernel-refused": Warn.RUNTIME_FAILED_KERNEL,
    "runtime-failed": Warn.RUNTIME_FAILED,
    "no-state": Warn.RUNTIME_FAILED_STATE,
    "no-provider": Warn.NOT_OFFLOADED_PROVIDER,
    "no-soc": Warn.NOT_OFFLOADED_SOC,
    "no-allowed-nodes": Warn.NOT_OFFLOADED_ALLOWED,
    "no-nodes-offloaded": Warn.NOT_OFFLOADED,
    "compile-log": Warn.NO_TABLE_COMPILE_LOG,
    "artifact": Warn.NO_TABLE_ARTIFACT,
    "profile": Warn.NO_TABLE_PROFILE,
    "emulation": Warn.HOST_EMULATION,
    "wrapped-table": Warn.NO_TABLE_WRAPPED,
    "unread-table": Warn.NO_TABLE_UNREAD,
    "layer-prints": Warn.NO_TABLE_LEVEL,
}
# A network's version is the date of its format.
_RELEASES = {"20250429": "11.0", "20250821": "11.1", "20251208": "11.2"}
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
_SWITCHES: dict[str, tuple[SignKind, ...]] = {
    "onnxrt": ("debug-level",),
    "tflitert": ("debug-level",),
    "tvm": ("rt-debug",),
    "any": ("debug-level", "trace-level", "perf-traces"),
}


def diagnose(logs: Sequence[Log], unmeasured: Counter[int], facts: Facts, model: Model) -> Notice:
    """`facts` are those of all the logs."""
    compiled = bool(facts.signs_of("compile-log"))
    for index, log in enumerate(logs):
        if unmeasured[index] or (compiled and log.facts.signs_of("emulation")):
            line = log.tables[0].line if log.tables else log.facts.signs_of("emulation")[0].line
            return notice(Warn.HOST_EMULATION_COMPILE_LOG if compiled else Warn.HOST_EMULATION, log.source.name, line)
    runtime = runtime_of(facts, model)
    for kind, cause in _CAUSES.items():
        for log in logs:
            if signs := log.facts.signs_of(kind):
                return notice(cause, log.source.name, signs[0].line, **_evidence(signs[0], log.facts, runtime))
    if facts.recording and facts.recording.cpu_provider_first:
        return notice(Warn.NOT_OFFLOADED_ORDER, logs[-1].source.name)
    if any(loop.source == "openvx" for loop in facts.loops):
        return notice(Warn.NO_TABLE_OPENVX, logs[-1].source.name)
    for log in logs:
        if on := [sign for sign in log.facts.signs_of(*_SWITCHES.get(runtime, _SWITCHES["any"])) if sign.value != "0"]:
            return notice(
                Warn.NO_TABLE_NEVER_CALLED
                if log.facts.offloaded_nodes and runtime in ("onnxrt", "any")
                else Warn.NO_TABLE_TRACING_ON,
                log.source.name,
                on[0].line,
            )
    if facts.recording and (enabled := facts.recording.tracing_enabled) is not None:
        return notice(Warn.NO_TABLE_TRACING_ON if enabled else Warn.NO_TABLE_NOT_REACHED, logs[-1].source.name)
    if facts.every_loop:
        return notice(Warn.NO_TABLE_APPLICATION, logs[-1].source.name)
    for log in logs:
        if off := log.facts.signs_of("debug-level", "trace-level"):
            return notice(Warn.NO_TABLE, log.source.name, off[0].line, runtime=runtime)
    return notice(Warn.NO_TABLE, logs[0].source.name if logs else None, runtime=runtime)


def failure_of(log: Log) -> Notice | None:
    """Why a run in a log failed, where others in it did not."""
    for kind in (kind for kind in _CAUSES if kind in FAILURE_SIGNS):
        if signs := log.facts.signs_of(kind):
            return notice(_CAUSES[kind], log.source.name, signs[0].line, **_evidence(signs[0], log.facts, "any"))
    return None


def runtime_of(facts: Facts, model: Model) -> str:
    """The one that the inputs show, or `any`. Libraries say so only when those of one runtime are loaded."""
    if shown := facts.signs_of("runtime"):
        return shown[-1].value if len({sign.value for sign in shown}) == 1 else "any"
    if (session := model.setting("session_name")) and session.value in _SESSIONS:
        return _SESSIONS[session.value]
    libraries = facts.recording.libraries if facts.recording else ()
    loaded = {runtime for mark, runtime in _LIBRARIES.items() if any(mark in name for name in libraries)}
    loaded = loaded - {"tidlrt"} or loaded  # the others are built on it
    return loaded.pop() if len(loaded) == 1 else "any"


def _evidence(sign: Sign, facts: Facts, runtime: str) -> dict[str, Datum | None]:
    if sign.kind == "wrong-release":
        versions = re.fullmatch(r".*0x(\w{8}).*0x(\w{8})", sign.value.lower())
        return (
            {"compiled": _release(versions[1]), "expected": _release(versions[2])}
            if versions
            else dict.fromkeys(("compiled", "expected"), "an unknown release")
        )
    if sign.kind == "runtime-failed":
        errors = [
            error_sign.value
            for error_sign in facts.signs_of("error-line", "runtime-failed")
            if "_RT_OVX" not in error_sign.value.upper()
        ]
        return {"error": next(filter(None, errors), None)}
    return {"runtime": runtime} if sign.kind == "layer-prints" else {"error": sign.value or None}


def _release(version: str) -> str:
    if version in _RELEASES:
        return f"release {_RELEASES[version]} (0x{version})"
    earlier = [name for known, name in _RELEASES.items() if known < version]
    place = f"after {earlier[-1]}" if earlier else f"before {next(iter(_RELEASES.values()))}"
    return f"a release {place} (0x{version})"
