"""Traces that look valid and are not: emulation, nothing offloaded, a failed graph, heavy logging, several cores."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tidlperf.model.types import Model
from tidlperf.result.types import Notice, TimedSubgraph
from tidlperf.result.warnings import notice
from tidlperf.trace.arm_profile import ArmProfile
from tidlperf.trace.types import Log, SignKind
from tidlperf.units import plural

_FAILURES: tuple[tuple[SignKind, str], ...] = (
    ("runtime-failed", "runtime-failed"),
    ("no-provider", "not-offloaded/provider"),
    ("no-allowed-nodes", "not-offloaded/allowed"),
    ("no-nodes-offloaded", "not-offloaded"),
)
_DUMPING_LEVELS = (3, 4, 5)


def diagnose(logs: Sequence[Log], unmeasured: Counter[int]) -> Notice:
    """Why there is no measured table."""
    for index, log in enumerate(logs):
        if unmeasured[index]:
            return notice("host-emulation", log.source.name, log.runs[0].tables[0].line)
    causes: tuple[tuple[SignKind, str], ...] = (
        *_FAILURES,
        ("emulation", "host-emulation"),
        ("wrapped-table", "no-table/wrapped"),
        ("unread-table", "no-table/unread"),
        ("layer-prints", "no-table/level"),
    )
    for kind, key in causes:
        for log in logs:
            if signs := log.facts.signs_of(kind):
                errors = [sign.value for sign in log.facts.signs_of("error-line")]
                evidence = {"detail": f" ({errors[0]})" if errors else ""} if kind == "runtime-failed" else {}
                return notice(key, log.source.name, signs[0].line, **evidence)
    return notice("no-table", logs[0].source.name if logs else None)


def log_warnings(logs: Sequence[Log], unmeasured: Counter[int]) -> Iterator[Notice]:
    """What else the logs show, given that they have a measured table."""
    for index, log in enumerate(logs):
        name, facts = log.source.name, log.facts
        emulation = facts.signs_of("emulation")
        if unmeasured[index] or emulation:
            line = emulation[0].line if emulation else None
            yield notice("host-emulation/part", name, line, tables=plural(unmeasured[index], "table"))
        if failures := facts.signs_of(*(kind for kind, _ in _FAILURES)):
            yield notice("failed-run", name, failures[0].line)
        if joined := facts.signs_of("joined-tables"):
            yield notice("repeated-ids/frames", name, joined[0].line)
        if unread := facts.signs_of("unread-table", "wrapped-table"):
            tables = plural(sum(sign.count for sign in unread), "table")
            yield notice("damaged-table/unread", name, unread[0].line, tables=tables)
        elif not log.runs and not facts.recording:
            yield notice("empty-log", name)


def recording_warnings(logs: Sequence[Log]) -> Iterator[Notice]:
    for log in logs:
        if unread := log.facts.signs_of("unread-recording"):
            yield notice("recording-unreadable", log.source.name, unread[0].line)
        if log.facts.recording and log.facts.recording.exit_status:
            yield notice("command-failed", log.source.name, status=log.facts.recording.exit_status)


def nothing_offloaded(profile: ArmProfile | None) -> Notice | None:
    all_on_arm = profile and profile.nodes and not any(node.offloaded for node in profile.nodes)
    return notice("not-offloaded/profile", profile.source.name) if profile and all_on_arm else None


def debug_level(logs: Sequence[Log], model: Model) -> int | None:
    printed = [int(sign.value) for log in logs for sign in log.facts.signs_of("debug-level") if sign.value.isdigit()]
    return max(printed) if printed else model.number("debugTraceLevel", kind="inference")


def inflation(logs: Sequence[Log], model: Model, subgraphs: Sequence[TimedSubgraph]) -> Notice | None:
    """The first sign that printing or dumping ran inside the timers."""
    levels: list[tuple[str, int, str, int | None]] = []
    for log in (log for log in logs if log.runs):
        for sign in log.facts.signs_of("debug-level", "write-trace-level"):
            key = "debug level" if sign.kind == "debug-level" else "writeTraceLevel"
            levels.append((key, int(sign.value) if sign.value.isdigit() else 0, log.source.name, sign.line))
        recorded = log.facts.recording.variables.get("TIDL_RT_DEBUG", "") if log.facts.recording else ""
        if recorded in tuple("23456"):
            levels.append(("TIDL_RT_DEBUG", int(recorded), log.source.name, None))
    for key in ("debugTraceLevel", "writeTraceLevel"):
        if setting := model.setting(key, kind="inference"):
            levels.append((key, model.number(key, kind="inference") or 0, setting.file, None))
    for key, level, file, line in levels:
        if level > (0 if key == "writeTraceLevel" else 1):
            dumps = key == "writeTraceLevel" or level in _DUMPING_LEVELS
            return notice(
                "debug-level", file, line, cause=f"{key} is {level}", what="tensor dumps" if dumps else "prints"
            )
    for log in (log for log in logs if log.runs):
        if signs := log.facts.signs_of("layer-prints"):
            cause = "the log prints a line for each layer"
            return notice("debug-level", log.source.name, signs[0].line, cause=cause, what="prints")
    if _any_counter(subgraphs, "DDRBWReadInBytes", "DDRBWWriteInBytes"):
        cause = "the DDRBW columns are filled, which takes log level 2 or more"
        return notice("debug-level", logs[0].source.name, cause=cause, what="prints")
    return None


def tracing_off(model: Model) -> Notice | None:
    for key in ("enableLayerPerfTraces", "debugTraceLevel"):
        if (setting := model.setting(key, kind="inference")) and model.number(key, kind="inference") == 0:
            return notice("tracing-off", setting.file, setting=f"{key} = 0")
    return None


def several_cores(model: Model, subgraphs: Sequence[TimedSubgraph]) -> Notice | None:
    if _any_counter(subgraphs, "Multic7xContextCopyCycles"):
        return notice("multi-core", sign="Multic7xContextCopyCycles is above 0")
    if (cores := model.number("NUMCORES") or 1) > 1:
        return notice("multi-core", sign=f"NUMCORES is {cores}")
    if any(subgraph.multi_core for subgraph in model.subgraphs):
        return notice("multi-core", sign="layer_info has a mode for each layer")
    if (cores := model.number("num_cores", "numCores") or 1) > 1 and model.number("inference_mode", "inferenceMode"):
        return notice("multi-core", sign=f"it was compiled for {cores} cores")
    return None


def _any_counter(subgraphs: Sequence[TimedSubgraph], *names: str) -> bool:
    return any(layer.counters.get(name) for subgraph in subgraphs for layer in subgraph.layers for name in names)
