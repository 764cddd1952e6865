"""Reads one log. Regular rows are decoded in bulk with numpy, and the scanner reads every other line one by one."""

import re
from collections.abc import Callable
from pathlib import PurePath
from typing import IO

import numpy as np
from msgspec.structs import replace

from tidlperf import limits
from tidlperf.errors import too_large
from tidlperf.files import Input, cannot_read
from tidlperf.parallel import map_ahead
from tidlperf.trace.bench import BenchFailure
from tidlperf.trace.fast import DecodedRows, decode_block
from tidlperf.trace.header import Header
from tidlperf.trace.hooked_loops import CallsPerFrame
from tidlperf.trace.recording import Recording, failed_bench
from tidlperf.trace.scanner import Scanner
from tidlperf.trace.source import Source
from tidlperf.trace.types import FAILURE_INDICATORS, Label, Log, LogSegment
from tidlperf.trace.unpadded import decode_unpadded

_PERF_CSV = re.compile(r"tidl_trace_(.+)_perf\.csv(?:\.gz)?", re.IGNORECASE)
_SMALLEST_BULK = 16 << 10
_LINES_AT_A_TIME = 16  # while the first header is sought
_DENSE_TABLES = 1000  # a log with fewer tables in its first block is not counted further
_HEAP_BYTES = 24 << 20


def read_log(
    name: str,
    stream: IO[bytes],
    on_progress: Callable[[int], None] | None = None,
    *,
    calls_per_frame: CallsPerFrame = (),
    hashed: bool = True,
    bulk: bool = True,
) -> Log:
    """Reads a log from `stream`. Without `bulk`, every line is read one by one, which gives the same result."""
    source = Source(name, stream, on_progress, hashed=hashed)
    scanner = Scanner(name, calls_per_frame)
    line = 1
    # This array is freed at once, which raises glibc's threshold for giving memory back to the system. Otherwise each
    # block of the log would get fresh pages, and pay for their page faults.
    np.empty(_HEAP_BYTES, np.uint8)
    try:
        # Each block is decoded in a thread, for the header that is current as it is read.
        with_headers = ((data, scanner.tables.header) for data in source.blocks())
        for block in map_ahead(lambda data_and_header: _Block(*data_and_header, bulk=bulk), with_headers):
            block.feed(scanner, line)
            line += block.line_ends
    except OSError as error:
        raise cannot_read(name, error) from None
    scanner.end_segment(last=True)
    scanner.tables.refuse_oversized_layer()
    if source.cut_short:
        scanner.sheet.note("unread-table", line)
    facts, recordings = scanner.sheet.finish()
    described_input = Input(name, "trace", source.size, source.sha256)
    log = Log(described_input, scanner.runs.segments(recordings), facts, frozenset(scanner.sheet.private_texts))
    for recording in recordings:
        if recording and recording.bench:
            log = _without_times_if_failed(log, recording)
    # TI's runtime writes a perf.csv for each subgraph. The file is named after it, and holds only the last frame.
    if perf_file := _PERF_CSV.fullmatch(PurePath(name).name):
        for table in log.tables:
            table.label = table.label or Label(subgraph=perf_file[1], last_frame=True)
    return log


def _without_times_if_failed(log: Log, bench: Recording) -> Log:
    """The log without the calls and tables of the recording `bench`, if any part of that bench failed.

    A bench's passes are one measurement, so a failure in either makes all of its times meaningless.
    """
    bench_segments = [segment for segment in log.segments if segment.facts.recording is bench]
    failure = bench.bench_failure or _failure_shown_in(bench_segments)
    if not failure:
        return log
    failed = failed_bench(bench, failure)
    segments = []
    for segment in log.segments:
        if segment.facts.recording is bench:
            facts = replace(segment.facts, recording=failed)
            segments.append(replace(segment, tables=(), facts=facts, ends_in_failure=True))
        else:
            segments.append(segment)
    facts = replace(log.facts, recording=failed) if log.facts.recording is bench else log.facts
    return replace(log, segments=tuple(segments), facts=facts)


def _failure_shown_in(segments: list[LogSegment]) -> BenchFailure | None:
    """The failure that a bench's output shows, though the bench noted none: an error, or an emulator."""
    if any(segment.facts.indicators_of(*FAILURE_INDICATORS) for segment in segments):
        return BenchFailure("error-printed")
    tables = [table for segment in segments for table in segment.tables]
    says_emulated = any(segment.facts.indicators_of("emulation") for segment in segments)
    has_only_zeros = any(len(table.ids) and not table.cycles.any() for table in tables)  # as PC emulation prints
    under_emulator_banner = any(table.is_emulated for table in tables)
    if says_emulated or has_only_zeros or under_emulator_banner:
        return BenchFailure("emulation")
    return None


def refuse_too_many_tables(name: str, stream: IO[bytes]) -> None:
    """Refuses a log with too many tables, by counting headers, which is far quicker than reading the tables.

    It stops after the first block unless that has very many tables. The reader still enforces the limit later.
    """
    tables = 0
    for data in Source(name, stream, None, hashed=False).blocks():
        tidl_headers = data.count(b"Layer Cycles") - data.count(b"of Layer Cycles")  # less the sum lines
        tvm_headers = data.count(b"DMAPipeup")
        tables += tidl_headers + tvm_headers
        if tables > limits.TABLES:
            raise too_large(name, "tables", limits.TABLES)
        if tables < _DENSE_TABLES:
            return


class _Block:
    """A block of whole lines, whose rows are decoded in bulk before the scanner reaches them.

    They are decoded for the header that was current when the block was read. `feed` checks that it still applies.
    """

    def __init__(self, data: bytes, header: Header | None, *, bulk: bool) -> None:
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        self.line_ends = len(ends)
        self._data = data
        self._ends = ends if data.endswith(b"\n") else np.append(ends, len(data))
        self._starts = np.concatenate(([0], self._ends[:-1] + 1))
        self._bulk = bulk and len(data) >= _SMALLEST_BULK
        self._header = header
        self._decoded = self._decode(0)

    def _decode(self, first: int) -> DecodedRows | None:
        """The rows that a bulk decoder finds from the line `first` on, or None."""
        header = self._header
        # TVM's rows have a word in them, and the bulk decoders read only numbers.
        if not self._bulk or not header or header.is_tvm or first >= len(self._ends):
            return None
        arguments = (self._data, self._starts[first:], self._ends[first:], header)
        decoded = decode_block(*arguments) or decode_unpadded(*arguments)
        if not decoded or not len(decoded.lines):
            return None
        # The decoder counted its lines from `first`. They are renumbered from the start of the block.
        return replace(decoded, lines=decoded.lines + first)

    def feed(self, scanner: Scanner, first_line: int) -> None:
        """Gives the scanner all of the block in order: decoded rows in bulk, and the lines between them one by one."""

        def feed_lines(begin: int, end: int) -> None:
            if begin < end:
                text = self._data[self._starts[begin] : self._ends[end - 1]]
                for number, raw in enumerate(text.split(b"\n"), first_line + begin):
                    if raw:
                        scanner.feed_line(raw, number)

        count = len(self._ends)
        done = 0  # how many lines the scanner has had
        if self._header is None:  # no header had been read yet, so decoding starts after the first one
            while scanner.tables.header is None and done < count:
                feed_lines(done, min(done + _LINES_AT_A_TIME, count))
                done += _LINES_AT_A_TIME
            self._header = scanner.tables.header
            self._decoded = self._decode(done)
        if self._header and self._decoded:
            lines, values, form = self._decoded.lines, self._decoded.values, self._decoded.form
            # Each group of rows on consecutive lines, as its indices in `lines`.
            begins = [0, *(np.flatnonzero(np.diff(lines) != 1) + 1).tolist()]
            ends = [*begins[1:], len(lines)]
            for begin, end, line in zip(begins, ends, lines[begins].tolist(), strict=True):
                feed_lines(done, line)
                done = line
                # If the group is refused, `done` stays before it, so the next `feed_lines` reads its rows one by one.
                if scanner.tables.accepts_bulk(self._header, form):
                    scanner.tables.add_bulk(values[:, begin:end], form, first_line + line)
                    done += end - begin
        feed_lines(done, count)
