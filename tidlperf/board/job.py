"""What the recorder is asked to do, where its output goes, and how it says that it cannot."""

from __future__ import annotations

import contextlib
import os
import select
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol


class Job(NamedTuple):
    command: Sequence[str]
    enable_tracing: bool = False
    seconds: float | None = None
    profile_loop: bool = False
    login: bool = False


class Sink(Protocol):
    def output(self, data: bytes) -> None: ...
    def note(self, facts: Mapping[str, Any]) -> None: ...


class CannotRun(Exception):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def say(message: str) -> None:
    with contextlib.suppress(OSError):
        print(f"tidlperf record: {message}", file=sys.stderr, flush=True)


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
