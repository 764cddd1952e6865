"""Reads one log: rows in bulk where they allow it, and every other line with care."""

import io
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import IO

import numpy as np

from tidlperf.files import Input, cannot_read
from tidlperf.trace.fast import Decoded, decode_block
from tidlperf.trace.header import Header
from tidlperf.trace.scanner import Scanner
from tidlperf.trace.source import Source
from tidlperf.trace.types import Array, Label, Log

_PERF_CSV = re.compile(r"tidl_trace_(.+)_perf\.csv(?:\.gz)?", re.IGNORECASE)
_SMALLEST_BULK = 16 << 10
_HEAP_BYTES = 24 << 20


def read_log(
    name: str, stream: IO[bytes], on_progress: Callable[[int], None] | None = None, *, bulk: bool = True
) -> Log:
    source, scanner = Source(name, stream, on_progress), Scanner(name)
    line = 1
    # Freeing one large block makes glibc keep its heap, where it would fault in new pages for each block of the log.
    np.empty(_HEAP_BYTES, np.uint8)
    try:
        for block in source.blocks():
            line += _scan_block(scanner, block, line, bulk)
    except OSError as error:
        raise cannot_read(name, error) from None
    scanner.finish()
    if source.cut_short:
        scanner.sheet.note("unread-table", line)
    if named := _PERF_CSV.fullmatch(PurePath(name).name):
        for run in scanner.runs:
            for table in run.tables:
                table.label = table.label or Label(named[1], last_frame=True)
    described = Input(name, "trace", source.size, source.sha256)
    return Log(described, tuple(scanner.runs), scanner.sheet.finish(), frozenset(scanner.sheet.private))


def read_text(name: str, text: str) -> Log:
    return read_log(name, io.BytesIO(text.encode("utf-8", "replace")))


def _scan_block(scanner: Scanner, block: bytes, first_line: int, bulk: bool) -> int:
    """Feed a block to the scanner, and return how many line ends it has."""
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    line_ends = len(ends)
    if not block.endswith(b"\n"):
        ends = np.append(ends, len(block))
    starts = np.concatenate(([0], ends[:-1] + 1))

    def feed_lines(begin: int, end: int) -> None:
        if begin < end:
            for number, raw in enumerate(block[starts[begin] : ends[end - 1]].split(b"\n"), first_line + begin):
                if raw:
                    scanner.feed_line(raw, number)

    done = 0
    if bulk and len(block) >= _SMALLEST_BULK:
        while scanner.header is None and done < len(ends):
            feed_lines(done, min(done + 16, len(ends)))
            done += 16
        header = scanner.header
        if header and done < len(ends) and (decoded := decode_block(block, starts[done:], ends[done:], header)):
            done = _feed_decoded(scanner, decoded, header, done, first_line, feed_lines)
    feed_lines(done, len(ends))
    return line_ends


def _feed_decoded(
    scanner: Scanner,
    decoded: Decoded,
    header: Header,
    done: int,
    first_line: int,
    feed_lines: Callable[[int, int], None],
) -> int:
    """Alternate between stretches of decoded rows and the lines between them."""
    if not len(decoded.lines):
        return done
    lines: Array = decoded.lines + done
    breaks = [0, *(np.flatnonzero(np.diff(lines) != 1) + 1).tolist()]
    for begin, end, line in zip(breaks, [*breaks[1:], len(lines)], lines[breaks].tolist(), strict=True):
        feed_lines(done, line)
        done = line
        if scanner.accepts_bulk(header):
            scanner.feed_bulk(decoded.values[:, begin:end], decoded.form, first_line + line)
            done += end - begin
    return done
