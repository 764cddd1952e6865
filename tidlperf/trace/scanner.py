"""Follows a log line by line, and hands each marker to the table, the run or the log that it speaks of.

A "marker" is a phrase that `markers.py` knows, such as `Sum of Layer Cycles`. A line may hold several. A "segment" is
one run's start-up lines and the tables after them.
"""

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
from tidlperf.trace.types import IndicatorKind, Label, MeanTime, ModelLoad

_Match = re.Match[str]
_DIGITS = b"0123456789"
_LONGEST_NOTE = 1 << 16
_MOST_HEADER_LINES = 1000
_SHORTEST_CACHED, _LONGEST_CACHED = 30, 4096  # only a line between these lengths is looked up as a header
_NARROWEST_TERMINAL = 40
_MOST_COMMAS_IN_PROSE = 4
_MOST_LINES_OF_AVERAGES = 12
_MODEL_NAME = re.compile(r"Name *: *(\S[^,]*?) *, *$")
_USER = re.compile(r"[\w.-]{1,64}$")


class Scanner:
    """Reads a log's lines. Each marker of `markers.py` is handled by the method `_on_<its name>`.

    A handler gets the marker's match in the lower-cased line, whose groups are those of its pattern there.
    """

    def __init__(self, name: str, calls_per_frame: CallsPerFrame = ()) -> None:
        self.name = name
        self.sheet = FactSheet(calls_per_frame)
        self.runs = RunBuilder(name, self.sheet)
        self.tables = TableBuilder(name, self.runs.add_table, self.sheet.note)
        self._header_lines: dict[bytes, Header] = {}
        self._averages_heading: tuple[str, int] | None = None  # the model and the line of the last heading of averages
        self._text = ""
        self._line = 0
        self._unread_from = 0  # the index in the line after the last marker that was handled

    def feed_line(self, raw: bytes, line: int) -> None:
        """Reads the line with that number: each marker in it, and then the rest as rows or as other text."""
        if b"\r" in raw:
            for part in _split_at_returns(raw):
                if part:
                    self.feed_line(part, line)
            return
        self._line = line
        # A header line repeats for every table, and only the digits of its prefix (such as a timestamp) change.
        # So parsed headers are cached, by the line without its digits.
        cache_key = raw.translate(None, _DIGITS) if _SHORTEST_CACHED < len(raw) < _LONGEST_CACHED else b""
        if header := self._header_lines.get(cache_key):
            self.tables.open(header, line)
            return
        text = self._text = raw.decode("utf-8", "replace")
        if self.runs.loop_lines.in_tracer_table and self.runs.loop_lines.takes_as_tracer_row(text):
            return
        lowered = raw.lower().decode("utf-8", "replace")
        self._unread_from = position = 0
        false_headers = 0
        while found := next_marker(lowered, position):
            name, match = found
            if name != "header":
                self._unread_from = position = self._on_marker(name, match)
            elif end := self._on_header(match):
                is_whole_line = position == 0 and not text[end:].strip(' ,;|\t"')
                if is_whole_line and cache_key:
                    self._cache_header(cache_key)
                    return
                self._unread_from = position = end
            else:
                # The words `Layer Cycles` are in no header here. Each such search is costly, so their number is capped.
                false_headers += 1
                if false_headers > limits.COLUMNS:
                    raise too_large(self.name, f"stray 'Layer Cycles' in line {line}", limits.COLUMNS)
                position = match.end()
        if ERROR_WORD.search(lowered):
            # The JSON that tidlperf itself wrote may contain the word "error", so only the text before it counts.
            self.sheet.note_error_line(text.partition("# tidlperf-")[0], line)
        self.tables.add_text(text[self._unread_from :], line)

    def _cache_header(self, key: bytes) -> None:
        if self.tables.header and len(self._header_lines) < _MOST_HEADER_LINES:
            self._header_lines[key] = self.tables.header

    def end_segment(self, *, last: bool = False) -> None:
        self.tables.end_run()
        self.runs.end_segment(last=last)

    def _on_header(self, match: _Match) -> int | None:
        """Opens a table, and returns where its header ends in the line. None if `Layer Cycles` is in no header."""
        found = find_header(self._text, self._unread_from, match.start(), match.end())
        if found is None:
            return None
        header, end = found
        if len(header.names) > limits.COLUMNS:
            raise too_large(self.name, f"columns in the table at line {self._line}", limits.COLUMNS)
        self.tables.add_text_before_marker(self._text[self._unread_from : match.start()], self._line)
        self.tables.open(header, self._line)
        return end

    def _on_marker(self, name: str, match: _Match) -> int:
        """Hands any marker but a header to its handler, and returns where it ends in the line."""
        self.tables.add_text_before_marker(self._text[self._unread_from : match.start()], self._line)
        if name.startswith("indicator:"):
            self.sheet.note_match(cast(IndicatorKind, name.removeprefix("indicator:")), match, self._text, self._line)
            self.tables.note_stray_line()  # it may have landed inside a table's row
            return match.end()
        end: int | None = getattr(self, f"_on_{name}")(match)
        # Only a handler that reads beyond its match returns an end.
        return end or match.end()

    # The lines around one table.

    def _on_sum(self, match: _Match) -> None:
        """`Sum of Layer Cycles`, which ends a table. Its number may be missing."""
        self.tables.end_with_sum(whole_number(match[1]) if match[1] else None, self._line)

    def _on_tvm_begin(self, match: _Match) -> None:
        """The banner before TVM's table. It opens the table too, since the header's line may be lost."""
        self._on_tvm(match)
        header = tvm_header(prefix=self._text[self._unread_from : match.start()])
        self.tables.open_tvm(header, self._line, by_banner=True)

    def _on_tvm_header(self, match: _Match) -> None:
        self._on_tvm(match)
        header = tvm_header(prefix=self._text[self._unread_from : match.start()], gap=match[1])
        self.tables.open_tvm(header, self._line, by_banner=False)

    def _on_tvm_end(self, _match: _Match) -> None:
        self.tables.end_tvm(self._line)

    def _on_network_cycles(self, match: _Match) -> None:
        if match[1]:
            self.tables.expect_network_cycles(whole_number(match[1]))

    def _on_call(self, match: _Match) -> None:
        """`Sub Graph Stats`, with the times of a subgraph's copy-in, processing and copy-out."""
        self.tables.add_call_times(call_times(match[1] or ""), self._line)

    def _on_tsc(self, match: _Match) -> None:
        """`TSC Mega Cycles`, after a table. A count that overflowed is unknown."""
        megacycles, overflowed = match.group(1, 2)
        cycles = None
        if megacycles and not overflowed:
            cycles = round(float(megacycles) * 1e6)
        self.tables.add_tsc_cycles(cycles)

    def _on_invoke(self, match: _Match) -> None:
        """`TIDL_subgraphRtInvoke`, which begins a subgraph's call, or with `Done` ends it."""
        if match[1]:
            self.tables.end_call()
        else:
            self.tables.begin_call()

    # The lines about a run.

    def _on_mean(self, match: _Match) -> None:
        """`NETWORK_EXECUTION_TIME`, the test application's mean over the tables before it."""
        self.tables.close()
        ms, of_tda54, *megabytes = match.groups()
        mean = None
        # On the TDA54 this time is only the layers' sum divided by the clock, and not a measurement of its own.
        if ms and not of_tda54:
            traffic = tuple(map(float, megabytes)) if all(megabytes) else None
            mean = MeanTime(self._line, float(ms), traffic)
        self.runs.add_mean(mean)

    def _on_onnx_start(self, match: _Match, runtime: str = "onnxrt") -> None:
        """A model's start-up line, with its counts of subgraphs, offloaded nodes and all nodes."""
        self.sheet.note("runtime", self._line, runtime)
        self._on_restart(match)
        offloaded, total = (int(number) if number else None for number in match.group(2, 3))
        self.sheet.update(offloaded_nodes=offloaded, total_nodes=total)
        subgraphs = 0 if offloaded == 0 else int(match[1])  # with nothing offloaded, the line may still say 1
        self.runs.add_load(ModelLoad(subgraphs=subgraphs, offloaded_nodes=offloaded, total_nodes=total))
        if not subgraphs:
            self.sheet.note("no-nodes-offloaded", self._line)

    def _on_tflite_start(self, match: _Match) -> None:
        self._on_onnx_start(match, "tflitert")

    def _on_tvm(self, _match: _Match) -> None:
        self.sheet.note("runtime", self._line, "tvm")

    def _on_restart(self, match: _Match) -> None:
        """A line that an application prints as it starts, and that therefore ends any earlier run."""
        # Only TI's test application prints `Processing config file` and `NETWORK_INIT_TIME`.
        if match[0].startswith(("processing", "network")):
            self.sheet.note("runtime", self._line, "test-application")
        self.tables.end_run()
        self.runs.restart()
        # An emulator's banner is printed for each run, so it does not carry over to this one.
        if self.runs.emulator_shown_by == "banner":
            self.runs.emulator_shown_by = None

    def _on_flow(self, match: _Match) -> None:
        """`TIDL Process with`, which is followed by REF_ONLY under an emulator."""
        self._set_emulator("banner" if match[1] == "ref_only" else None)

    def _on_machine(self, match: _Match) -> None:
        """Python's `platform.machine`. On a PC, the tables that follow are an emulator's."""
        self._set_emulator("machine" if match[1] in ("x86_64", "amd64") else None)

    def _set_emulator(self, shown_by: Literal["banner", "machine"] | None) -> None:
        """Sets what showed that the following tables are an emulator's, or None where they are not."""
        self.tables.close()
        self.runs.emulator_shown_by = shown_by
        if shown_by:
            self.sheet.note("emulation", self._line)

    def _on_example(self, match: _Match) -> None:
        """The `Total time` line of TI's older examples, which may follow the model's name."""
        total_ms = float(match[1])
        offload_ms = float(match[2])
        named = _MODEL_NAME.search(self._text[max(0, match.start() - 400) : match.start()])
        self._add_summary(named[1] if named else None, total_ms, offload_ms, with_copies=False)

    def _on_averages(self, match: _Match) -> None:
        """The heading over the averages of TI's newer examples, which names the model."""
        model = self._as_printed(match, 1)
        self._averages_heading = (model, self._line)  # for `_on_average`, which reads the lines under it

    def _on_average(self, match: _Match) -> None:
        """A `total_time` line. Any program may print one, so it counts only under TI's heading of averages."""
        if not self._averages_heading:
            return
        model, heading_line = self._averages_heading
        if self._line - heading_line <= _MOST_LINES_OF_AVERAGES:
            self._add_summary(model, float(match[1]), offload_ms=None, with_copies=True)

    def _on_latency(self, match: _Match) -> None:
        self._add_summary(name=None, total_ms=float(match[1]), offload_ms=None, with_copies=True)

    def _add_summary(self, name: str | None, total_ms: float, offload_ms: float | None, *, with_copies: bool) -> None:
        self.tables.close()
        self.sheet.update(example_total_ms=total_ms, example_offload_ms=offload_ms, example_with_copies=with_copies)
        self.runs.add_summary(name, total_ms, offload_ms, with_copies=with_copies)

    # The lines about the application.

    def _on_utils(self, match: _Match) -> None:
        """A `[UTILS]` line of edgeai-gst-apps. It may have the time of one call, or of a frame."""
        self.sheet.note("gst-apps", self._line)
        self.tables.note_stray_line()
        model = self._as_printed(match, 1) or None
        metric, ms = match.group(2, 3)
        if not ms:
            return
        if metric.startswith("time"):  # "Time for 'dl-inference'"
            self.runs.loop_lines.add_call(model, float(ms), is_mean=False)
        else:
            self.runs.loop_lines.add_frame(model, float(ms))

    def _on_screen(self, match: _Match) -> None:
        """A mean on the status screen of edgeai-gst-apps: of a model's call, or of a frame."""
        self.sheet.note("gst-apps", self._line)
        lines = self.runs.loop_lines
        if match[0].startswith("dl-inference"):
            lines.add_call(lines.model_on_screen, float(match[1]), is_mean=True)
        else:
            lines.add_frame(lines.model_on_screen, float(match[1]))

    def _on_screen_model(self, match: _Match) -> None:
        """The name on the status screen of edgeai-gst-apps. The means that follow are that model's."""
        self.runs.loop_lines.model_on_screen = self._as_printed(match, 1)

    def _on_tracers(self, _match: _Match) -> None:
        """The heading of gst_tracers' table."""
        self.runs.loop_lines.in_tracer_table = True

    def _on_graph(self, match: _Match) -> None:
        self.runs.loop_lines.begin_graph(match[1])

    def _on_node(self, match: _Match) -> None:
        """An OpenVX `NODE:` line, with the node's target, its name and its mean time."""
        microseconds, executions = match.group(3, 4)
        if int(executions):
            target = self._as_printed(match, 1)
            name = self._as_printed(match, 2)
            self.runs.loop_lines.add_node(target, name, int(microseconds) / 1000)

    def _on_point(self, match: _Match) -> None:
        """An OpenVX `PERF:` line, with either a mean time or frames a second."""
        name = self._as_printed(match, 1)
        microseconds, executions, whole_fps, hundredths = match.group(2, 3, 4, 5)
        if microseconds and int(microseconds) and int(executions):
            self.runs.loop_lines.add_perf_point(name, int(microseconds) / 1000, int(executions))
        elif whole_fps:
            fps = int(whole_fps) + int(hundredths) / 100  # hundredths are padded with a space: `29. 7` is 29.07
            if fps:
                self.runs.loop_lines.add_perf_point(name, 1000 / fps, None)

    def _as_printed(self, match: _Match, group: int) -> str:
        """A group's text in its own case. The match is in the lower-cased line."""
        return self._text[match.start(group) : match.end(group)]

    # The lines of a shell, of a runtime's options, and of our own.

    def _on_prompt(self, match: _Match) -> None:
        """A shell's prompt, such as `root@board:~#`. The match starts at the `@`. Its names are kept out of tickets."""
        if user := _USER.search(self._text[max(0, match.start() - 64) : match.start()]):
            host, _, folder = self._text[match.start() + 1 : match.end() - 1].partition(":")
            self.sheet.keep_private(user[0], host, folder)
            self.runs.emulator_shown_by = None  # the next command may run on a board
            # The C7x's logger prints in the background, so a prompt inside a table does not end the run.
            if not self.tables.is_open:
                self.runs.add_prompt()

    def _on_tools(self, match: _Match) -> None:
        """The option `tidl_tools_path`. It is printed at start-up, so it ends any earlier run. Its path is private."""
        self.sheet.keep_private(self._as_printed(match, 1))
        self.tables.end_run()
        self.runs.restart()

    def _on_folder(self, match: _Match) -> None:
        """The option `artifacts_folder`, which is printed as a model is loaded."""
        self._on_tools(match)  # this too is a start-up line with a private path
        self.runs.add_load(ModelLoad(folder=self._as_printed(match, 1).rstrip(",")))

    def _on_core(self, match: _Match) -> None:
        """The option `core_number` or `core_start_idx`."""
        core = int(match[1])
        if 1 <= core <= MOST_CORES:
            self.runs.add_core("core" if match[0].startswith("core_number") else "first_core", core)

    def _on_note(self, match: _Match) -> int:
        """A `# tidlperf-` line of JSON, which the recorder or a ticket wrote.

        It returns the index at which the JSON ends, so that no words inside it are taken for markers.
        """
        try:
            fields, length = json.JSONDecoder().raw_decode(self._text[match.end() : match.end() + _LONGEST_NOTE])
        except (ValueError, RecursionError):
            fields = None
            length = len(self._text)  # the rest of the line is skipped
        self.tables.close()
        kind, version = match.group(1, 2)
        if kind == "record":
            self._on_recorded(int(version), fields)
        elif kind == "run":  # a ticket's boundary between two runs
            self.end_segment()
        else:  # a ticket's label for the next table
            with contextlib.suppress(DecodeError):
                label = from_json(Label, to_line(fields))
                # No log has enough tables to give a ratio outside this range, so such a label is ignored.
                if 1 / limits.TABLES <= label.calls_per_inference <= limits.TABLES:
                    self.tables.expect_label(label)
        return match.end() + length

    def _on_recorded(self, version: int, fields: dict[str, Any] | None) -> None:
        """Adds a line of JSON to its recording.

        The line with the command, and that of each pass of a bench, begin a new segment. The exit status ends the last.
        """
        starts_recording = bool(fields and "command" in fields)
        if starts_recording or (fields and "bench_pass" in fields):
            self.end_segment()
        self.sheet.add_recorded(version, fields, self._line)
        if fields and "exit_status" in fields and not starts_recording:
            self.end_segment(last=True)
            self.sheet.recording_index = None


def _split_at_returns(raw: bytes) -> list[bytes]:
    """Splits a line at each CR, except where a terminal inserted the CR to wrap a long table row.

    A terminal wraps with a space and a CR after each full width, so the pieces before the last are equally long.
    """
    *full_lines, rest = raw.rstrip(b"\r").split(b" \r")
    width = len(full_lines[0]) if full_lines else 0
    is_wrapped = width >= _NARROWEST_TERMINAL and len(rest) <= width and all(len(part) == width for part in full_lines)
    if is_wrapped:
        joined = b"".join([*full_lines, rest])
        # Only a row is joined again, and it shows by its many commas.
        if joined.count(b",") > _MOST_COMMAS_IN_PROSE and full_lines[0].count(b",") > 1:
            return joined.split(b"\r")
    return raw.split(b"\r")
