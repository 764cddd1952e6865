"""What the recorder is asked to do, where its output goes, and how it says that it cannot."""

from __future__ import annotations

import contextlib
import os
import select
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

ROWS_A_LINE = 400  # of a table of facts, so that a line of the recording stays under 64 KB


class Job(NamedTuple):
    command: Sequence[str]
    enable_tracing: bool = False
    seconds: float | None = None
    profile_loop: bool = False
    login: bool = False


class BenchJob(NamedTuple):
    """Each of its paths is one of the `uploads`, a folder of those, or a path on the board."""

    model: str
    model_file: str | None = None  # where the folder leaves it open
    inputs: Sequence[tuple[str, str]] = ()  # each input's name, or none, and its .npy file
    calls: int | None = None
    calls_needed: int = 1  # for the percentile
    login: bool = False
    python: str | None = None
    uploads: Sequence[tuple[str, int]] = ()  # the path and size of each file that the PC sends


class Sink(Protocol):
    def output(self, data: bytes) -> None: ...
    def note(self, facts: Mapping[str, Any]) -> None: ...
    def progress(self, stage: str, done: int, total: int) -> None: ...


class CannotRun(Exception):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def say(message: str) -> None:
    with contextlib.suppress(OSError):
        start = "\r\x1b[K" if sys.stderr.isatty() else ""  # in place of a line of progress
        print(f"{start}tidlperf: {message}", file=sys.stderr, flush=True)


class ProgressLine:
    """On a terminal, one line that counts. Elsewhere, a line for each stage that counts."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._stage = ""

    def show(self, stage: str, done: int, total: int) -> None:
        if sys.stderr.isatty():
            count = f" {done:,} of {total:,}" if total else ""
            self._write(f"\r\x1b[K{self._label}: {stage}{count}")
        elif total and stage != self._stage:
            self._write(f"{self._label}: {stage}\n")
        self._stage = stage

    def clear(self) -> None:
        if self._stage and sys.stderr.isatty():
            self._write("\r\x1b[K")

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
