"""What the recorder is asked to do, where its output goes, and how it says that it cannot."""

from __future__ import annotations

import contextlib
import os
import select
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

ROWS_A_LINE = 400  # of a table of facts, so that a line of the recording stays under 64 KB
_ERASE_LINE = "\r\x1b[K"  # a terminal's codes to go to the start of the line and erase it


class Job(NamedTuple):
    command: Sequence[str]
    enable_tracing: bool = False
    seconds: float | None = None
    profile_loop: bool = False
    login: bool = False


class BenchJob(NamedTuple):
    """A bench to run. Each of its paths is one of the `uploads`, a folder of those, or a path on the board."""

    model: str
    model_file: str | None = None  # for a folder that has no model file, or several
    inputs: Sequence[tuple[str, str]] = ()  # each input's name (or "") and its .npy file
    calls: int | None = None
    calls_needed: int = 1  # the fewest calls from which the user's --percentile can be worked out
    login: bool = False
    python: str | None = None
    uploads: Sequence[tuple[str, int]] = ()  # the path and size of each file that the PC sends


class Sink(Protocol):
    """Where a run's output, facts and progress go: a log file, or the connection to a PC."""

    def output(self, data: bytes) -> None: ...
    def note(self, facts: Mapping[str, Any]) -> None: ...
    def progress(self, stage: str, done: int, total: int) -> None: ...


class CannotRun(Exception):
    """A refusal, with its message for the user and the exit status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def say(message: str) -> None:
    """Prints a message on standard error. A closed terminal is no reason to stop."""
    with contextlib.suppress(OSError):
        start = _ERASE_LINE if sys.stderr.isatty() else ""  # the message replaces any line of progress
        print(f"{start}tidlperf: {message}", file=sys.stderr, flush=True)


class ProgressLine:
    """Shows progress: on a terminal as one line that is rewritten, and elsewhere as a line for each stage."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._stage = ""

    def show(self, stage: str, done: int, total: int) -> None:
        """Shows how far a stage is. `total` is 0 for a stage that has nothing to count."""
        if sys.stderr.isatty():
            count = f" {done:,} of {total:,}" if total else ""
            self._write(f"{_ERASE_LINE}{self._label}: {stage}{count}")
        elif total and stage != self._stage:
            self._write(f"{self._label}: {stage}\n")
        self._stage = stage

    def clear(self) -> None:
        if self._stage and sys.stderr.isatty():
            self._write(_ERASE_LINE)

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)


def write_all(descriptor: int, data: bytes) -> None:
    """Writes all of `data`, and waits whenever a non-blocking descriptor is full."""
    while data:
        try:
            written = os.write(descriptor, data)
            data = data[written:]
        except BlockingIOError:
            select.select([], [descriptor], [])
