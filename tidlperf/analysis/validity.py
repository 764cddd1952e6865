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

_DUMPING_LEVELS = (3, 4, 5)  # the debug levels at which TIDL writes tensors to files
# The exit statuses that leave a run's tables valid. An application that loops is ended by Ctrl-C (130) or kill (143).
_NORMAL_ENDINGS = (None, 0, 130, 143)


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
        # `stopped` says that the recorder ended the command itself, when its --seconds were up.
        if recording and not recording.stopped and recording.exit_status not in _NORMAL_ENDINGS:
            return True
    return False


def _error_among_tables(segments: Sequence[LogSegment]) -> Indicator | None:
    """The first runtime error that follows a run's first table. An earlier one may be from a failed attempt to load."""
    for segment in segments:
        for indicator in segment.facts.indicators_of("unknown-error", "call-failed"):
            if segment.tables and indicator.line > segment.tables[0].line:
                return indicator
    return None


def _last_parts(logs: Mapping[int, Log]) -> list[int]:
    """The indices of the files that end a log. A rotated log has several files, of which only the last does."""
    continued = {index - 1 for index, log in logs.items() if log.continues_previous_log}
    return [index for index in logs if index not in continued]


def _ends_unmeasured(log: Log) -> bool:
    """Whether the log's last run failed, ends in a table that measured nothing, or loaded a model and printed none."""
    if not log.segments:
        return False
    last = log.segments[-1]
    if last.ends_in_failure:
        return True
    if last.tables:
        # Host emulation prints either modelled cycles or zeros.
        return last.tables[-1].is_emulated or not last.tables[-1].cycles.any()
    # A log with a recording or an application's loop, and no table at all, was taken with tracing off on purpose.
    is_untraced_on_purpose = bool(log.facts.recording or log.facts.loops) and not log.tables
    return bool(last.loads) and not is_untraced_on_purpose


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
        # The file may be no trace at all, but a compile log, an artifact or a profile. Then name the option that takes
        # it.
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
        # The cause is kept as plain text in the warning's evidence, and its full message follows the warning's own.
        cause = Audience.COMMAND_LINE.say(failure.message).rstrip(".")
        warning = notice(Warn.FAILED_RUN, name, failure.line, cause=cause)
        return replace(warning, message=warning.message.followed_by(failure.message))
    if not log.tables:
        return None
    if is_last_part and not log.segments[-1].tables and _ends_unmeasured(log):
        return notice(Warn.FAILED_RUN_NO_TABLE, name)
    if log.facts.recording:  # its exit status says whether the command failed: see `recording_warnings`
        return None
    for error in log.facts.indicators_of("other-error"):
        if error.line > log.tables[-1].line:
            return notice(Warn.COMMAND_FAILED_AFTER_TABLES, name, error.line, error=error.value or None)
    return None


def recording_warnings(logs: Iterable[Log]) -> Iterator[Notice]:
    """The warnings for a recording that cannot be read, and for a recorded command whose exit status was not 0.

    The second says only that the log may be cut short. So it covers Ctrl-C and kill too, although `last_run_failed`
    accepts those endings.
    """
    for log in logs:
        if unread := log.facts.indicators_of("unread-recording"):
            yield notice(Warn.RECORDING_UNREADABLE, log.source.name, unread[0].line)
        for facts in (*(segment.facts for segment in log.segments), log.facts):
            recording = facts.recording
            # A command that the recorder `stopped` ran for all its --seconds. A failed bench has its own warning.
            if recording and recording.exit_status and not (recording.stopped or recording.bench):
                yield notice(Warn.COMMAND_FAILED, log.source.name, status=recording.exit_status)


def is_nothing_offloaded(profile: ArmProfile | None) -> bool:
    return bool(profile and profile.nodes and not any(node.offloaded for node in profile.nodes))


def debug_level(facts: Facts, model: Model, subgraphs: Sequence[TimedSubgraph]) -> int | None:
    """The highest debug level that the log or the settings state. None where none does."""
    settings = _level_settings("", facts, model, subgraphs)  # no file is named, since only the levels are used
    # writeTraceLevel controls the tensor dumps, and is no debug level.
    stated = [setting.level for setting in settings if setting.key != "writeTraceLevel"]
    return max((level for level in stated if level is not None), default=None)


def timer_inflation(file: str, facts: Facts, model: Model, subgraphs: Sequence[TimedSubgraph]) -> Inflation | None:
    """The evidence, if any, that debug prints or dumps ran inside the layers' timers in one run. `file` is its log."""
    for setting in _level_settings(file, facts, model, subgraphs):
        # Debug level 1 prints only the table, after the layers have run. Any writeTraceLevel above 0 dumps tensors.
        highest_harmless = 0 if setting.key == "writeTraceLevel" else 1
        if (setting.level or 0) > highest_harmless:
            return setting
    if indicators := facts.indicators_of("layer-prints"):
        return Inflation("layer-prints", file, indicators[0].line)
    # TIDL fills these columns only at debug level 2 or more.
    if _any_counter(subgraphs, "DDRBWReadInBytes", "DDRBWWriteInBytes"):
        return Inflation("ddr-columns", file)
    return None


def _level_settings(file: str, facts: Facts, model: Model, subgraphs: Sequence[TimedSubgraph]) -> Iterator[Inflation]:
    """Each debug or dump level in force, harmless ones too: from the log, the recorded variables and the config."""
    # enableLayerPerfTraces forces level 1, whatever debugTraceLevel says.
    forces_level_1 = model.int_setting("enableLayerPerfTraces", kind="inference") == 1
    forces_level_1 |= any(indicator.value == "1" for indicator in facts.indicators_of("perf-traces"))
    names_by_kind: dict[IndicatorKind, str] = {"debug-level": "debug level", "write-trace-level": "writeTraceLevel"}
    if not forces_level_1:
        names_by_kind["trace-level"] = "debugTraceLevel"
    under_tvm = _may_be_tvm(facts, model, subgraphs)
    if under_tvm:
        names_by_kind["rt-debug"] = "TIDL_RT_DEBUG"
    for indicator in facts.indicators_of(*names_by_kind):
        level = int(indicator.value) if indicator.value.isdigit() else 0
        yield Inflation("setting", file, indicator.line, names_by_kind[indicator.kind], level)
    recorded_level = facts.recording.variables.get("TIDL_RT_DEBUG", "") if facts.recording else ""
    if under_tvm and recorded_level in ("1", "2", "3", "4", "5", "6"):
        yield Inflation("setting", file, key="TIDL_RT_DEBUG", level=int(recorded_level))
    level_key = "enableLayerPerfTraces" if forces_level_1 else "debugTraceLevel"
    for key in (level_key, "writeTraceLevel"):
        if setting := model.setting(key, kind="inference"):
            yield Inflation("setting", setting.file, key=key, level=model.int_setting(key, kind="inference"))


def _may_be_tvm(facts: Facts, model: Model, subgraphs: Sequence[TimedSubgraph]) -> bool:
    """Whether the runtime may be TVM.

    Only under TVM does TIDL_RT_DEBUG set TIDL's debug level. Other runtimes just print more on Arm, outside the timers.
    """
    # The start-up line that counts the nodes is printed by ONNX Runtime and TFLite.
    if runtime_of(facts, model) not in ("tvm", "any") or facts.total_nodes:
        return False
    # `process_ms` comes from ONNX Runtime or TFLite, and these two references from TI's test application.
    has_another_runtimes_total = any(
        subgraph.process_ms is not None or subgraph.reconciliation.reference in ("tsc", "execution-time")
        for subgraph in subgraphs
    )
    return not has_another_runtimes_total


def tracing_off_warning(model: Model) -> Notice | None:
    """The warning that the inference config turns tracing off: it sets one of two keys to 0, and neither to more."""
    levels = {key: model.int_setting(key, kind="inference") for key in ("debugTraceLevel", "enableLayerPerfTraces")}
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
    # Mode 0 uses one core. In throughput mode each core runs a whole inference, so that is not divided either.
    if model.inference_mode in (0, THROUGHPUT_MODE):
        return None
    cores_in_device_config = model.int_setting("NUMCORES") or 1
    if cores_in_device_config > 1:
        return SeveralCores("device-config", cores_in_device_config)
    # The compile option for the cores has no effect unless a multi-core mode is stated with it.
    cores_in_options = model.stated_cores or 1
    if cores_in_options > 1 and model.inference_mode is not None:
        return SeveralCores("compile-options", cores_in_options)
    return None


def _any_counter(subgraphs: Sequence[TimedSubgraph], *names: str) -> bool:
    """Whether any layer has a value other than 0 in one of these columns."""
    layers = [layer for subgraph in subgraphs for layer in subgraph.layers]
    return any(layer.counters.get(name) for layer in layers for name in names)
