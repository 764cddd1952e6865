"""Traces that look valid and are not: emulation, nothing offloaded, a failed graph, heavy logging, several cores."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.diagnosis import failure_of, runtime_of
from tidlperf.messages import Audience
from tidlperf.model.types import THROUGHPUT_MODE, Model
from tidlperf.notices import Notice, Warn, notice
from tidlperf.profile.types import TimedSubgraph
from tidlperf.trace.types import ArmProfile, Facts, Indicator, IndicatorKind, Log, LogSegment

_DUMPING_LEVELS = (3, 4, 5)
_NORMAL_ENDINGS = (None, 0, 130, 143)  # an application that loops is stopped with Ctrl-C or kill


class Inflation(Struct, frozen=True):
    """Evidence that printing or dumping ran inside the timers."""

    shown_by: Literal["setting", "layer-prints", "ddr-columns"]
    file: str
    line: int | None = None
    key: str | None = None
    level: int | None = None

    def warning(self) -> Notice:
        is_dumping = self.key == "writeTraceLevel" or self.level in _DUMPING_LEVELS
        intruder = "dumps" if is_dumping else "prints"
        return notice(
            Warn.DEBUG_LEVEL,
            self.file,
            self.line,
            sign=self.shown_by,
            key=self.key,
            level=self.level,
            intruder=intruder,
        )


class SeveralCores(Struct, frozen=True):
    shown_by: Literal["copy-cycles", "device-config", "layer-modes", "compile-options"]
    cores: int | None = None

    def warning(self) -> Notice:
        return notice(Warn.MULTI_CORE, sign=self.shown_by, cores=self.cores)


_OPTION_FOR: dict[IndicatorKind, str] = {"compile-log": "--config", "artifact": "--model", "profile": "--arm-profile"}


def last_run_failed(logs: Mapping[int, Log]) -> bool:
    """Whether the last run failed in any of the logs, since nothing says which log is the newest."""
    for index in _last_parts(logs):
        recording = logs[index].facts.recording
        if _ends_unmeasured(logs[index]) or _error_among_tables(logs[index].segments[-1:]):
            return True
        if recording and not recording.stopped and recording.exit_status not in _NORMAL_ENDINGS:
            return True
    return False


def _error_among_tables(segments: Sequence[LogSegment]) -> Indicator | None:
    """The first error that came after a run's first table, and so is not of an earlier attempt to load."""
    for segment in segments:
        for indicator in segment.facts.indicators_of("unknown-error", "call-failed"):
            if segment.tables and indicator.line > segment.tables[0].line:
                return indicator
    return None


def _last_parts(logs: Mapping[int, Log]) -> list[int]:
    """The indices of the logs that no rotated file continues."""
    continued = {index - 1 for index, log in logs.items() if log.rotated}
    return [index for index in logs if index not in continued]


def _ends_unmeasured(log: Log) -> bool:
    """Whether the log's last run failed, ends in a table that measured nothing, or loaded a model and printed none."""
    if not log.segments:
        return False
    last = log.segments[-1]
    if last.ends_in_failure:
        return True
    if last.tables:
        return last.tables[-1].modelled or not last.tables[-1].cycles.any()
    only_recorded = bool(log.facts.recording or log.facts.loops) and not log.tables  # on purpose with tracing off
    return bool(last.loads) and not only_recorded


def log_warnings(logs: Mapping[int, Log], unmeasured: Counter[int]) -> Iterator[Notice]:
    """The warnings about what else the logs show, given that they have a measured table.

    `unmeasured` counts each log's tables from host emulation.
    """
    last_parts = _last_parts(logs)
    for index, log in logs.items():
        name, facts = log.source.name, log.facts
        emulation = facts.indicators_of("emulation")
        if unmeasured[index] or emulation:
            line = emulation[0].line if emulation else None
            yield notice(Warn.HOST_EMULATION_PART, name, line, tables=unmeasured[index])
        if failure := _failure_warning(log, is_last_part=index in last_parts):
            yield failure
        if joined := facts.indicators_of("joined-tables"):
            yield notice(Warn.REPEATED_IDS_FRAMES, name, joined[0].line)
        other_content = facts.indicators_of(*_OPTION_FOR)
        if other_content and not log.tables:
            yield notice(Warn.EMPTY_LOG_OTHER, name, option=_OPTION_FOR[other_content[0].kind])
        elif unread := facts.indicators_of("unread-table", "wrapped-table"):
            tables = sum(indicator.count for indicator in unread)
            yield notice(Warn.DAMAGED_TABLE_UNREAD, name, unread[0].line, tables=tables)
        elif not log.tables and not (facts.recording or facts.loops):
            yield notice(Warn.EMPTY_LOG, name)


def _failure_warning(log: Log, *, is_last_part: bool) -> Notice | None:
    """The warning that a run in the log failed, or that the application did after its last table."""
    name = log.source.name
    if error := _error_among_tables(log.segments):
        return notice(Warn.FAILED_RUN_AMONG_TABLES, name, error.line, error=error.value or None)
    if failure := failure_of(log):
        cause = Audience.COMMAND_LINE.say(failure.message).rstrip(".")
        warning = notice(Warn.FAILED_RUN, name, failure.line, cause=cause)
        return replace(warning, message=warning.message.then(failure.message))
    if not log.tables:
        return None
    if is_last_part and not log.segments[-1].tables and _ends_unmeasured(log):
        return notice(Warn.FAILED_RUN_NO_TABLE, name)
    if log.facts.recording:  # a recording has the exit status
        return None
    for error in log.facts.indicators_of("other-error"):
        if error.line > log.tables[-1].line:
            return notice(Warn.COMMAND_FAILED_AFTER_TABLES, name, error.line, error=error.value or None)
    return None


def recording_warnings(logs: Iterable[Log]) -> Iterator[Notice]:
    """The warnings for a recording that cannot be read, and for a recorded command that failed."""
    for log in logs:
        if unread := log.facts.indicators_of("unread-recording"):
            yield notice(Warn.RECORDING_UNREADABLE, log.source.name, unread[0].line)
        for facts in (*(segment.facts for segment in log.segments), log.facts):
            recording = facts.recording
            if recording and recording.exit_status and not (recording.stopped or recording.bench):
                yield notice(Warn.COMMAND_FAILED, log.source.name, status=recording.exit_status)


def nothing_offloaded(profile: ArmProfile | None) -> bool:
    return bool(profile and profile.nodes and not any(node.offloaded for node in profile.nodes))


def debug_level(facts: Facts, model: Model, subgraphs: Sequence[TimedSubgraph]) -> int | None:
    """The highest debug level that the log or the settings state. None where none does."""
    settings = _level_settings("", facts, model, subgraphs)
    stated = [setting.level for setting in settings if setting.key != "writeTraceLevel"]
    return max((level for level in stated if level is not None), default=None)


def inflation(file: str, facts: Facts, model: Model, subgraphs: Sequence[TimedSubgraph]) -> Inflation | None:
    """The evidence, if any, that the cycles of one run are inflated. `file` is its log."""
    for setting in _level_settings(file, facts, model, subgraphs):
        highest_harmless = 0 if setting.key == "writeTraceLevel" else 1
        if (setting.level or 0) > highest_harmless:
            return setting
    if indicators := facts.indicators_of("layer-prints"):
        return Inflation("layer-prints", file, indicators[0].line)
    if _any_counter(subgraphs, "DDRBWReadInBytes", "DDRBWWriteInBytes"):
        return Inflation("ddr-columns", file)
    return None


def _level_settings(file: str, facts: Facts, model: Model, subgraphs: Sequence[TimedSubgraph]) -> Iterator[Inflation]:
    """Every level that is stated and in force, harmless ones too."""
    # enableLayerPerfTraces forces level 1, whatever debugTraceLevel says.
    forced = model.number("enableLayerPerfTraces", kind="inference") == 1
    forced |= any(indicator.value == "1" for indicator in facts.indicators_of("perf-traces"))
    keys: dict[IndicatorKind, str] = {"debug-level": "debug level", "write-trace-level": "writeTraceLevel"}
    if not forced:
        keys["trace-level"] = "debugTraceLevel"
    under_tvm = _may_be_tvm(facts, model, subgraphs)
    if under_tvm:
        keys["rt-debug"] = "TIDL_RT_DEBUG"
    for indicator in facts.indicators_of(*keys):
        level = int(indicator.value) if indicator.value.isdigit() else 0
        yield Inflation("setting", file, indicator.line, keys[indicator.kind], level)
    recorded = facts.recording.variables.get("TIDL_RT_DEBUG", "") if facts.recording else ""
    if under_tvm and recorded in ("1", "2", "3", "4", "5", "6"):
        yield Inflation("setting", file, key="TIDL_RT_DEBUG", level=int(recorded))
    level_key = "enableLayerPerfTraces" if forced else "debugTraceLevel"
    for key in (level_key, "writeTraceLevel"):
        if setting := model.setting(key, kind="inference"):
            yield Inflation("setting", setting.file, key=key, level=model.number(key, kind="inference"))


def _may_be_tvm(facts: Facts, model: Model, subgraphs: Sequence[TimedSubgraph]) -> bool:
    """Whether the runtime may be TVM, where TIDL_RT_DEBUG sets the level. Elsewhere it prints outside the timers."""
    if runtime_of(facts, model) not in ("tvm", "any") or facts.total_nodes:
        return False
    has_another_runtimes_total = any(
        subgraph.process_ms is not None or subgraph.reconciliation.reference in ("tsc", "execution-time")
        for subgraph in subgraphs
    )
    return not has_another_runtimes_total


def tracing_off(model: Model) -> Notice | None:
    """The warning that the inference config turns tracing off. Either of two keys turns it on."""
    levels = {key: model.number(key, kind="inference") for key in ("debugTraceLevel", "enableLayerPerfTraces")}
    set_to_zero = [key for key, level in levels.items() if level == 0]
    if any(levels.values()) or not set_to_zero:
        return None
    key = set_to_zero[0]
    setting = model.setting(key, kind="inference")
    return notice(Warn.TRACING_OFF, setting.file if setting else None, key=key)


def several_cores(model: Model, subgraphs: Sequence[TimedSubgraph]) -> SeveralCores | None:
    """The evidence, if any, that one inference is divided over several cores."""
    if _any_counter(subgraphs, "Multic7xContextCopyCycles"):
        return SeveralCores("copy-cycles")
    if any(subgraph.multi_core for subgraph in model.subgraphs):
        return SeveralCores("layer-modes")
    if model.mode in (0, THROUGHPUT_MODE):  # each table is of one core's work
        return None
    cores = model.number("NUMCORES") or 1
    if cores > 1:
        return SeveralCores("device-config", cores)
    cores = model.stated_cores or 1
    if cores > 1 and model.mode:
        return SeveralCores("compile-options", cores)
    return None


def _any_counter(subgraphs: Sequence[TimedSubgraph], *names: str) -> bool:
    """Whether any layer has a value other than 0 in one of these columns."""
    layers = [layer for subgraph in subgraphs for layer in subgraph.layers]
    return any(layer.counters.get(name) for layer in layers for name in names)
