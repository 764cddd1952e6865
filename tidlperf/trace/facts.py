"""Collects what a log says beside its tables.

An "indicator" is a line that bears on whether the tables can be trusted, such as an error or a debug level. A
"recording" is the facts that `tidlperf record` or `bench` wrote into the log, on lines of JSON.
"""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import DecodeError
from msgspec.structs import replace

from tidlperf.trace.bench import Bench, BenchFailure
from tidlperf.trace.hooked_loops import CallsPerFrame
from tidlperf.trace.markers import error_in
from tidlperf.trace.recording import FORMAT_VERSION, Recording, read_recording
from tidlperf.trace.types import ERROR_INDICATORS, WHOLE_LOG_INDICATORS, Facts, Indicator, IndicatorKind

_MOST_INDICATORS = 200
_MOST_QUOTES = 20
_MOST_PRIVATE = 1000
_MOST_THREADS = 10_000
_FAILED_TO_OPEN = re.compile(r"could +not|couldn't|cannot|can't|unable|fail|not +found|no +such|missing")


class IndicatorTally:
    """Indicators, with repeats counted and the first line kept."""

    def __init__(self) -> None:
        self._indicators: dict[tuple[IndicatorKind, str], Indicator] = {}

    def add(self, indicators: Iterable[Indicator]) -> None:
        """Counts the indicators. Repeats of one kind and value add to the count of the first.

        Once there are too many, a new one is dropped if it has a value. Those without are few: one for each kind.
        """
        for indicator in indicators:
            key = (indicator.kind, indicator.value)
            if earlier := self._indicators.get(key):
                self._indicators[key] = replace(earlier, count=earlier.count + indicator.count)
            elif len(self._indicators) < _MOST_INDICATORS or not indicator.value:
                self._indicators[key] = indicator

    @property
    def indicators(self) -> tuple[Indicator, ...]:
        return tuple(self._indicators.values())

    def take(self) -> tuple[Indicator, ...]:
        """Returns the indicators, and empties the tally."""
        indicators = self.indicators
        self._indicators = {}
        return indicators


class FactSheet:
    """The facts of the whole log. Each indicator is also held as unclaimed until a run takes it."""

    def __init__(self, calls_per_frame: CallsPerFrame = ()) -> None:
        self._calls_per_frame = calls_per_frame
        self.private_texts: set[str] = set()
        self.unclaimed_indicators = IndicatorTally()
        self.recording_index: int | None = None  # of the recording that is going on
        self._facts = Facts()
        self._tally = IndicatorTally()
        self._recorded: list[dict[str, Any]] = []  # each recording's fields, gathered from its lines
        self._recorded_line = 0
        self._known_error_line = 0
        self._quotes: set[str] = set()

    def note(self, kind: IndicatorKind, line: int, value: str = "") -> None:
        """Counts an indicator for the whole log, and for the current run unless it is about the file."""
        indicators = [Indicator(kind, line, value)]
        self._tally.add(indicators)
        if kind not in WHOLE_LOG_INDICATORS:
            self.unclaimed_indicators.add(indicators)

    def note_match(self, kind: IndicatorKind, match: re.Match[str], text: str, line: int) -> None:
        """Notes an indicator whose pattern matched. `match` is in the lower-cased line, and `text` is as printed."""
        if kind == "no-allowed-nodes":  # the file's name counts only near words that say it could not be opened
            if _FAILED_TO_OPEN.search(match.string, max(0, match.start() - 500), match.end() + 80):
                self.note(kind, line)
        elif kind in ERROR_INDICATORS:
            self._known_error_line = line  # so that `note_error_line` does not quote this line as an unknown error
            self.note(kind, line, text[match.start() : match.end()])
        elif match.lastindex:  # its first group is a number, such as a level
            self.note(kind, line, str(int(match[1])))
        else:
            self.note(kind, line)

    def note_error_line(self, text: str, line: int) -> None:
        """Takes a line with the word "error", or the like. If it is an error, and no known one, it is quoted."""
        if line == self._known_error_line:
            return
        error = error_in(text)
        if not error:
            return
        kind, quote = error
        # Past the limit, a new error is still counted, but its words are not kept.
        if len(self._quotes) < _MOST_QUOTES:
            self._quotes.add(quote)
        self.note(kind, line, quote if quote in self._quotes else "")

    def keep_private(self, *texts: str) -> None:
        """Remembers names of users, hosts and paths, which a ticket must not hold."""
        if len(self.private_texts) < _MOST_PRIVATE:
            self.private_texts.update(texts)

    def update(self, **values: Any) -> None:
        """Sets fields of the whole log's `Facts`."""
        self._facts = replace(self._facts, **values)

    def add_recorded(self, version: int, fields: dict[str, Any] | None, line: int) -> None:
        """Adds one `# tidlperf-record` line to its recording. `fields` is None where its JSON could not be read.

        A line with the command starts a new recording.
        """
        if fields is None or version > FORMAT_VERSION:
            self.note("unread-recording", line)
            return
        if "command" in fields or not self._recorded:
            self.recording_index = len(self._recorded)
            self._recorded.append({"threads": [], "processes": {}})
        recorded = self._recorded[-1]
        self._recorded_line = line
        if "thread" in fields and len(recorded["threads"]) < _MOST_THREADS:
            recorded["threads"].append(fields["thread"])
        # A process's tables, a bench's calls and a bench's facts come in several lines, which are merged.
        if isinstance(fields.get("process"), int):
            _merge_fields(recorded["processes"].setdefault(fields["process"], {}), fields)
        elif "bench_calls" in fields:
            _merge_fields(recorded, {"bench_calls": fields["bench_calls"]})
        elif isinstance(fields.get("bench"), dict) and isinstance(recorded.get("bench"), dict):
            recorded["bench"].update(fields["bench"])
        else:  # "threads" and "processes" are gathered above, so no line may overwrite them
            recorded.update((key, value) for key, value in fields.items() if key not in ("threads", "processes"))

    def finish(self) -> tuple[Facts, list[Recording | None]]:
        """The whole log's facts, and each recording. A recording is known only now, since its threads come last."""
        recordings = list(map(self._read_recording, self._recorded))
        last_recording = recordings[-1] if recordings else None
        facts = replace(self._facts, indicators=self._tally.indicators, recording=last_recording)
        return facts, recordings

    def _read_recording(self, recorded: dict[str, Any]) -> Recording | None:
        """The recording that the fields make. If they are damaged: None, or for a bench a failed one."""
        try:
            return read_recording(recorded, self._calls_per_frame)
        except DecodeError:
            self.note("unread-recording", self._recorded_line)
            if "bench" in recorded:  # the damaged part may have said that the bench failed, so no time is trusted
                return Recording(bench=Bench(failure=BenchFailure("unfinished")))
            return None


def _merge_fields(gathered: dict[str, Any], fields: dict[str, Any]) -> None:
    """Adds `fields` to `gathered`. Lists are joined, since a long table comes in several lines."""
    for key, value in fields.items():
        if isinstance(value, list) and isinstance(gathered.get(key), list):
            gathered[key] += value
        else:
            gathered[key] = value
