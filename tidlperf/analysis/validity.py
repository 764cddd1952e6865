"""Traces that look valid and are not: emulation, nothing offloaded, a failed graph, heavy logging, several cores."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from tidlperf.model.types import Model
from tidlperf.result.notice import Notice
from tidlperf.result.types import TimedSubgraph
from tidlperf.result.warnings import Warn, notice
from tidlperf.trace.arm_profile import ArmProfile
from tidlperf.trace.types import FAILURE_SIGNS, LEVEL_SIGNS, Facts, Log, SignKind

# The likeliest cause first.
_WHY_NO_TABLE: dict[SignKind, Warn] = {
    "runtime-failed": Warn.RUNTIME_FAILED,
    "no-provider": Warn.NOT_OFFLOADED_PROVIDER,
    "no-allowed-nodes": Warn.NOT_OFFLOADED_ALLOWED,
    "no-nodes-offloaded": Warn.NOT_OFFLOADED,
    "emulation": Warn.HOST_EMULATION,
    "wrapped-table": Warn.NO_TABLE_WRAPPED,
    "unread-table": Warn.NO_TABLE_UNREAD,
    "layer-prints": Warn.NO_TABLE_LEVEL,
}
_DUMPING_LEVELS = (3, 4, 5)
_NORMAL_ENDINGS = (None, 0, 130, 143)  # an application that loops is stopped with Ctrl-C or kill


class Inflation(NamedTuple):
    """A sign that printing or dumping ran inside the timers."""

    sign: Literal["setting", "layer-prints", "ddr-columns"]
    file: str
    line: int | None = None
    key: str | None = None
    level: int | None = None

    def warning(self) -> Notice:
        intruder = "dumps" if self.key == "writeTraceLevel" or self.level in _DUMPING_LEVELS else "prints"
        return notice(
            Warn.DEBUG_LEVEL, self.file, self.line, sign=self.sign, key=self.key, level=self.level, intruder=intruder
        )


class SeveralCores(NamedTuple):
    sign: Literal["copy-cycles", "device-config", "layer-modes", "compile-options"]
    cores: int | None = None

    def warning(self) -> Notice:
        return notice(Warn.MULTI_CORE, sign=self.sign, cores=self.cores)


def diagnose(logs: Sequence[Log], unmeasured: Counter[int]) -> Notice:
    """Why there is no measured table."""
    for index, log in enumerate(logs):
        if unmeasured[index]:
            return notice(Warn.HOST_EMULATION, log.source.name, log.tables[0].line)
    for kind, cause in _WHY_NO_TABLE.items():
        for log in logs:
            if signs := log.facts.signs_of(kind):
                errors = log.facts.signs_of("error-line") if kind == "runtime-failed" else []
                return notice(cause, log.source.name, signs[0].line, error=errors[0].value if errors else None)
    return notice(Warn.NO_TABLE, logs[0].source.name if logs else None)


def last_run_failed(logs: Mapping[int, Log]) -> bool:
    """In any of them, since nothing says which log is the newest."""
    for index in _last_parts(logs):
        recording = logs[index].facts.recording
        if _ends_unmeasured(logs[index]) or (recording and recording.exit_status not in _NORMAL_ENDINGS):
            return True
    return False


def _last_parts(logs: Mapping[int, Log]) -> list[int]:
    return [index for index in logs if not (index + 1 in logs and logs[index + 1].rotated)]


def _ends_unmeasured(log: Log) -> bool:
    if not log.stretches:
        return False
    last = log.stretches[-1]
    if last.tables:
        return last.ends_in_failure or last.tables[-1].modelled or not last.tables[-1].cycles.any()
    only_recorded = log.facts.recording is not None and not log.tables  # with tracing off, for the threads
    return last.ends_in_failure or (bool(last.loads) and not only_recorded)


def log_warnings(logs: Mapping[int, Log], unmeasured: Counter[int]) -> Iterator[Notice]:
    """What else the logs show, given that they have a measured table."""
    last_parts = _last_parts(logs)
    for index, log in logs.items():
        name, facts = log.source.name, log.facts
        emulation = facts.signs_of("emulation")
        if unmeasured[index] or emulation:
            line = emulation[0].line if emulation else None
            yield notice(Warn.HOST_EMULATION_PART, name, line, tables=unmeasured[index])
        if failures := facts.signs_of(*FAILURE_SIGNS):
            yield notice(Warn.FAILED_RUN, name, failures[0].line)
        elif index in last_parts and log.tables and not log.stretches[-1].tables and _ends_unmeasured(log):
            yield notice(Warn.FAILED_RUN_NO_TABLE, name)
        if joined := facts.signs_of("joined-tables"):
            yield notice(Warn.REPEATED_IDS_FRAMES, name, joined[0].line)
        if unread := facts.signs_of("unread-table", "wrapped-table"):
            tables = sum(sign.count for sign in unread)
            yield notice(Warn.DAMAGED_TABLE_UNREAD, name, unread[0].line, tables=tables)
        elif not log.tables and not facts.recording:
            yield notice(Warn.EMPTY_LOG, name)


def recording_warnings(logs: Iterable[Log]) -> Iterator[Notice]:
    for log in logs:
        if unread := log.facts.signs_of("unread-recording"):
            yield notice(Warn.RECORDING_UNREADABLE, log.source.name, unread[0].line)
        for facts in (*(stretch.facts for stretch in log.stretches), log.facts):
            if facts.recording and facts.recording.exit_status:
                yield notice(Warn.COMMAND_FAILED, log.source.name, status=facts.recording.exit_status)


def nothing_offloaded(profile: ArmProfile | None) -> bool:
    return bool(profile and profile.nodes and not any(node.offloaded for node in profile.nodes))


def debug_level(facts: Facts, model: Model) -> int | None:
    printed = [int(sign.value) for sign in facts.signs_of("debug-level") if sign.value.isdigit()]
    return max(printed) if printed else model.number("debugTraceLevel", kind="inference")


def inflation(file: str, facts: Facts, model: Model, subgraphs: Sequence[TimedSubgraph]) -> Inflation | None:
    """Of one run, whose log is `file`."""
    for setting in _level_settings(file, facts, model):
        if (setting.level or 0) > (0 if setting.key == "writeTraceLevel" else 1):
            return setting
    if signs := facts.signs_of("layer-prints"):
        return Inflation("layer-prints", file, signs[0].line)
    if _any_counter(subgraphs, "DDRBWReadInBytes", "DDRBWWriteInBytes"):
        return Inflation("ddr-columns", file)
    return None


def _level_settings(file: str, facts: Facts, model: Model) -> Iterator[Inflation]:
    """Every level that is stated, harmless ones too."""
    for sign in facts.signs_of(*LEVEL_SIGNS):
        key = "debug level" if sign.kind == "debug-level" else "writeTraceLevel"
        yield Inflation("setting", file, sign.line, key, int(sign.value) if sign.value.isdigit() else 0)
    recorded = facts.recording.variables.get("TIDL_RT_DEBUG", "") if facts.recording else ""
    if recorded in tuple("23456"):
        yield Inflation("setting", file, key="TIDL_RT_DEBUG", level=int(recorded))
    for key in ("debugTraceLevel", "writeTraceLevel"):
        if setting := model.setting(key, kind="inference"):
            yield Inflation("setting", setting.file, key=key, level=model.number(key, kind="inference"))


def tracing_off(model: Model) -> Notice | None:
    for key in ("enableLayerPerfTraces", "debugTraceLevel"):
        if (setting := model.setting(key, kind="inference")) and model.number(key, kind="inference") == 0:
            return notice(Warn.TRACING_OFF, setting.file, key=key)
    return None


def several_cores(model: Model, subgraphs: Sequence[TimedSubgraph]) -> SeveralCores | None:
    if _any_counter(subgraphs, "Multic7xContextCopyCycles"):
        return SeveralCores("copy-cycles")
    if (cores := model.number("NUMCORES") or 1) > 1:
        return SeveralCores("device-config", cores)
    if any(subgraph.multi_core for subgraph in model.subgraphs):
        return SeveralCores("layer-modes")
    if (cores := model.number("num_cores", "numCores") or 1) > 1 and model.number("inference_mode", "inferenceMode"):
        return SeveralCores("compile-options", cores)
    return None


def _any_counter(subgraphs: Sequence[TimedSubgraph], *names: str) -> bool:
    return any(layer.counters.get(name) for subgraph in subgraphs for layer in subgraph.layers for name in names)
