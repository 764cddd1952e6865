"""Follows a log line by line, and hands each marker to the table, the run or the log that it speaks of."""

import contextlib
import json
import re
from typing import Any, Literal, cast

from msgspec import DecodeError

from tidlperf import limits
from tidlperf.errors import too_large
from tidlperf.records import from_json, to_line
from tidlperf.socs import MOST_CORES
from tidlperf.trace.facts import FactSheet
from tidlperf.trace.header import Header, find_header
from tidlperf.trace.hooked_loops import CallsPerFrame
from tidlperf.trace.markers import ERROR_WORD, call_times, next_marker
from tidlperf.trace.rows import whole_number
from tidlperf.trace.runs import RunBuilder
from tidlperf.trace.tables import TableBuilder
from tidlperf.trace.tvm import tvm_header
from tidlperf.trace.types import IndicatorKind, Label, Load, MeanTime

_Match = re.Match[str]
_DIGITS = b"0123456789"
_LONGEST_NOTE = 1 << 16
_MOST_HEADER_LINES = 1000
_NARROWEST_TERMINAL = 40
_MOST_COMMAS_IN_PROSE = 4
_MOST_LINES_OF_AVERAGES = 12
_MODEL_NAME = re.compile(r"Name *: *(\S[^,]*?) *, *$")
_USER = re.compile(r"[\w.-]{1,64}$")


class Scanner:
    def __init__(self, name: str, calls_per_frame: CallsPerFrame = ()) -> None:
        self.name = name
        self.sheet = FactSheet(calls_per_frame)
        self.runs = RunBuilder(name, self.sheet)
        self.tables = TableBuilder(name, self.runs.add_table, self.sheet.note)
        self._header_lines: dict[bytes, Header] = {}
        self._averaged: tuple[str, int] | None = None  # the model and the line of the last heading of averages
        self._text = ""
        self._line = 0
        self._since = 0  # where the part of the line starts that no marker has taken

    def feed_line(self, raw: bytes, line: int) -> None:
        if b"\r" in raw:
            for part in _parted_at_returns(raw):
                if part:
                    self.feed_line(part, line)
            return
        self._line = line
        # Headers repeat, and differ only in their prefix's digits.
        key = raw.translate(None, _DIGITS) if 30 < len(raw) < 4096 else b""
        if header := self._header_lines.get(key):
            self.tables.open(header, line)
            return
        text = self._text = raw.decode("utf-8", "replace")
        if self.runs.loop_lines.in_tracer_table and self.runs.loop_lines.takes_as_tracer_row(text):
            return
        lowered = raw.lower().decode("utf-8", "replace")
        position = self._since = markers = mentions = 0
        while found := next_marker(lowered, position):
            name, match = found
            markers += 1
            end = self._on_header(match) if name == "header" else self._on_marker(name, match)
            if name == "header" and end and markers == 1 and key and not text[end:].strip(' ,;|\t"'):
                if self.tables.header and len(self._header_lines) < _MOST_HEADER_LINES:
                    self._header_lines[key] = self.tables.header
                return
            # Each look for a header is costly, and no log mentions its words this often in one line of prose.
            if end is None:
                mentions += 1
                if mentions > limits.COLUMNS:
                    raise too_large(self.name, f"stray 'Layer Cycles' in line {line}", limits.COLUMNS)
            position = end or match.end()
            self._since = end or self._since
        if ERROR_WORD.search(lowered):
            # The text of a note is data.
            self.sheet.note_error_line(text.partition("# tidlperf-")[0], line)
        self.tables.add_text(text[self._since :], line)

    def end_segment(self, *, last: bool = False) -> None:
        self.tables.end_run()
        self.runs.end_segment(last=last)

    def _on_header(self, match: _Match) -> int | None:
        found = find_header(self._text, self._since, match.start(), match.end())
        if found is None:
            return None
        header, end = found
        if len(header.names) > limits.COLUMNS:
            raise too_large(self.name, f"columns in the table at line {self._line}", limits.COLUMNS)
        self.tables.add_text_before_marker(self._text[self._since : match.start()], self._line)
        self.tables.open(header, self._line)
        return end

    def _on_marker(self, name: str, match: _Match) -> int:
        self.tables.add_text_before_marker(self._text[self._since : match.start()], self._line)
        if name.startswith("indicator:"):
            self.sheet.note_match(cast(IndicatorKind, name.removeprefix("indicator:")), match, self._text, self._line)
            self.tables.note_stray_line()
            return match.end()
        end: int | None = getattr(self, f"_on_{name}")(match)
        return end or match.end()

    # The lines around one table.

    def _on_sum(self, match: _Match) -> None:
        self.tables.end_with_sum(whole_number(match[1]) if match[1] else None, self._line)

    def _on_tvm_begin(self, match: _Match) -> None:
        """The banner opens the table too, since the header's line may be lost."""
        self._on_tvm(match)
        self.tables.open_tvm(tvm_header(self._text[self._since : match.start()]), self._line, by_banner=True)

    def _on_tvm_header(self, match: _Match) -> None:
        self._on_tvm(match)
        self.tables.open_tvm(tvm_header(self._text[self._since : match.start()], match[1]), self._line, by_banner=False)

    def _on_tvm_end(self, match: _Match) -> None:
        self.tables.end_tvm(self._line)

    def _on_network_cycles(self, match: _Match) -> None:
        if match[1]:
            self.tables.expect_network_cycles(whole_number(match[1]))

    def _on_call(self, match: _Match) -> None:
        self.tables.add_call_times(call_times(match[1] or ""), self._line)

    def _on_tsc(self, match: _Match) -> None:
        megacycles, overflowed = match.group(1, 2)
        self.tables.add_tsc_cycles(round(float(megacycles) * 1e6) if megacycles and not overflowed else None)

    def _on_invoke(self, match: _Match) -> None:
        if match[1]:
            self.tables.end_call()
        else:
            self.tables.begin_call()

    # The lines about a run.

    def _on_mean(self, match: _Match) -> None:
        self.tables.close()
        # On the TDA54 the line is only the sum over the clock, so it is no reference.
        ms, of_tda54, *megabytes = match.groups()
        traffic = tuple(map(float, megabytes)) if all(megabytes) else None
        self.runs.add_mean(MeanTime(self._line, float(ms), traffic) if ms and not of_tda54 else None)

    def _on_onnx_start(self, match: _Match, runtime: str = "onnxrt") -> None:
        self.sheet.note("runtime", self._line, runtime)
        self._on_restart(match)
        offloaded, total = (int(number) if number else None for number in match.group(2, 3))
        self.sheet.update(offloaded_nodes=offloaded, total_nodes=total)
        subgraphs = 0 if offloaded == 0 else int(match[1])  # the line may say one subgraph even so
        self.runs.add_load(Load(subgraphs=subgraphs, offloaded_nodes=offloaded, total_nodes=total))
        if not subgraphs:
            self.sheet.note("no-nodes-offloaded", self._line)

    def _on_tflite_start(self, match: _Match) -> None:
        self._on_onnx_start(match, "tflitert")

    def _on_tvm(self, match: _Match) -> None:
        self.sheet.note("runtime", self._line, "tvm")

    def _on_restart(self, match: _Match) -> None:
        if match[0].startswith(("processing", "network")):
            self.sheet.note("runtime", self._line, "test-application")
        self.tables.end_run()
        self.runs.restart()
        if self.runs.emulator == "banner":
            self.runs.emulator = None

    def _on_flow(self, match: _Match) -> None:
        self._set_emulator("banner" if match[1] == "ref_only" else None)

    def _on_machine(self, match: _Match) -> None:
        self._set_emulator("machine" if match[1] in ("x86_64", "amd64") else None)

    def _set_emulator(self, indicator: Literal["banner", "machine"] | None) -> None:
        self.tables.close()
        self.runs.emulator = indicator
        if indicator:
            self.sheet.note("emulation", self._line)

    def _on_example(self, match: _Match) -> None:
        total_ms, offload_ms = float(match[1]), float(match[2])
        named = _MODEL_NAME.search(self._text[max(0, match.start() - 400) : match.start()])
        self._add_summary(named[1] if named else None, total_ms, offload_ms, with_copies=False)

    def _on_averages(self, match: _Match) -> None:
        self._averaged = self._as_printed(match, 1), self._line

    def _on_average(self, match: _Match) -> None:
        """Any program may print a `total_time`, so it counts only under TI's heading."""
        if self._averaged and self._line - self._averaged[1] <= _MOST_LINES_OF_AVERAGES:
            self._add_summary(self._averaged[0], float(match[1]), None, with_copies=True)

    def _on_latency(self, match: _Match) -> None:
        self._add_summary(None, float(match[1]), None, with_copies=True)

    def _add_summary(self, name: str | None, total_ms: float, offload_ms: float | None, *, with_copies: bool) -> None:
        self.tables.close()
        self.sheet.update(example_total_ms=total_ms, example_offload_ms=offload_ms, example_with_copies=with_copies)
        self.runs.add_summary(name, total_ms, offload_ms, with_copies)

    # The lines about the application.

    def _on_utils(self, match: _Match) -> None:
        self.sheet.note("gst-apps", self._line)
        self.tables.note_stray_line()
        model = self._as_printed(match, 1) or None
        if match[3] and match[2].startswith("time"):
            self.runs.loop_lines.add_call(model, float(match[3]), is_mean=False)
        elif match[3]:
            self.runs.loop_lines.add_frame(model, float(match[3]))

    def _on_screen(self, match: _Match) -> None:
        self.sheet.note("gst-apps", self._line)
        lines = self.runs.loop_lines
        if match[0].startswith("dl-inference"):
            lines.add_call(lines.model_on_screen, float(match[1]), is_mean=True)
        else:
            lines.add_frame(lines.model_on_screen, float(match[1]))

    def _on_screen_model(self, match: _Match) -> None:
        self.runs.loop_lines.model_on_screen = self._as_printed(match, 1)

    def _on_tracers(self, match: _Match) -> None:
        self.runs.loop_lines.in_tracer_table = True

    def _on_graph(self, match: _Match) -> None:
        self.runs.loop_lines.begin_graph(match[1])

    def _on_node(self, match: _Match) -> None:
        if int(match[4]):
            self.runs.loop_lines.add_node(self._as_printed(match, 1), self._as_printed(match, 2), int(match[3]) / 1000)

    def _on_point(self, match: _Match) -> None:
        """Hundredths are padded with a space, so `29. 7` is 29.07."""
        name = self._as_printed(match, 1)
        if match[2] and int(match[2]) and int(match[3]):
            self.runs.loop_lines.add_point(name, int(match[2]) / 1000, int(match[3]))
        elif match[4]:
            rate = int(match[4]) + int(match[5]) / 100
            if rate:
                self.runs.loop_lines.add_point(name, 1000 / rate, None)

    def _as_printed(self, match: _Match, group: int) -> str:
        return self._text[match.start(group) : match.end(group)]

    # The lines of a shell, of a runtime's options, and of our own.

    def _on_prompt(self, match: _Match) -> None:
        if user := _USER.search(self._text[max(0, match.start() - 64) : match.start()]):
            host, _, folder = self._text[match.start() + 1 : match.end() - 1].partition(":")
            self.sheet.keep_private(user[0], host, folder)
            self.runs.emulator = None
            if not self.tables.is_open:  # a prompt can land among the rows that the C7x's logger prints
                self.runs.add_prompt()

    def _on_tools(self, match: _Match) -> None:
        self.sheet.keep_private(self._as_printed(match, 1))
        self.tables.end_run()
        self.runs.restart()

    def _on_folder(self, match: _Match) -> None:
        self._on_tools(match)
        self.runs.add_load(Load(folder=self._as_printed(match, 1).rstrip(",")))

    def _on_core(self, match: _Match) -> None:
        if 1 <= (core := int(match[1])) <= MOST_CORES:
            self.runs.add_core("core" if match[0].startswith("core_number") else "first_core", core)

    def _on_note(self, match: _Match) -> int:
        """A line that `tidlperf record` or a ticket wrote. Its text is data, so no marker in it counts."""
        try:
            fields, end = json.JSONDecoder().raw_decode(self._text[match.end() : match.end() + _LONGEST_NOTE])
        except (ValueError, RecursionError):
            fields, end = None, len(self._text)
        self.tables.close()
        if match[1] == "record":
            self._on_recorded(int(match[2]), fields)
        elif match[1] == "run":
            self.end_segment()
        else:
            with contextlib.suppress(DecodeError):
                label = from_json(Label, to_line(fields))
                if 1 / limits.TABLES <= label.calls_per_inference <= limits.TABLES:
                    self.tables.expect_label(label)
        return match.end() + end

    def _on_recorded(self, version: int, fields: dict[str, Any] | None) -> None:
        """A recording starts with its command, and ends with the command's exit status."""
        starts = bool(fields and "command" in fields)
        if starts or (fields and "bench_pass" in fields):
            self.end_segment()
        self.sheet.add_recorded(version, fields, self._line)
        if fields and "exit_status" in fields and not starts:
            self.end_segment(last=True)
            self.sheet.recording = None


def _parted_at_returns(raw: bytes) -> list[bytes]:
    """A CR ends a line, but for the space and CR that a terminal puts at each full width of a long one."""
    *full, rest = raw.rstrip(b"\r").split(b" \r")
    width = len(full[0]) if full else 0
    if width >= _NARROWEST_TERMINAL and len(rest) <= width and {len(piece) for piece in full} == {width}:
        joined = b"".join([*full, rest])
        if joined.count(b",") > _MOST_COMMAS_IN_PROSE and full[0].count(b",") > 1:
            return joined.split(b"\r")
    return raw.split(b"\r")
