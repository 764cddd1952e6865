"""Collects what a log says beside its tables."""

import re
from dataclasses import replace
from typing import Any

from tidlperf.codec import ShapeError
from tidlperf.trace.recording import FORMAT_VERSION, Recording, read_recording
from tidlperf.trace.types import Facts, Sign, SignKind

_MOST_SIGNS = 200
_MOST_PRIVATE = 1000
_MOST_THREADS = 10_000
_FAILED_TO_OPEN = re.compile(r"could +not|couldn't|cannot|can't|unable|fail|not +found|no +such|missing")


class FactSheet:
    def __init__(self) -> None:
        self.facts = Facts()
        self.private: set[str] = set()
        self._signs: dict[tuple[SignKind, str], list[int]] = {}
        self._recorded: dict[str, Any] = {}
        self._recorded_line = 0

    def note(self, kind: SignKind, line: int, value: str = "") -> None:
        """Repeats are counted; the first line is kept."""
        if (kind, value) in self._signs:
            self._signs[kind, value][1] += 1
        elif len(self._signs) < _MOST_SIGNS or not value:
            self._signs[kind, value] = [line, 1]

    def note_match(self, kind: SignKind, match: re.Match[str], text: str, line: int) -> None:
        if kind == "no-allowed-nodes":
            if _FAILED_TO_OPEN.search(match.string, max(0, match.start() - 500), match.end() + 80):
                self.note(kind, line)
        elif kind == "error-line":
            self.note(kind, line, text[match.start() : match.end()])
        else:
            self.note(kind, line, str(int(match[1])) if match.lastindex else "")

    def keep_private(self, *texts: str) -> None:
        if len(self.private) < _MOST_PRIVATE:
            self.private.update(texts)

    def update(self, **values: Any) -> None:
        self.facts = replace(self.facts, **values)

    def add_recorded(self, version: int, fields: dict[str, Any] | None, line: int) -> None:
        if fields is None or version > FORMAT_VERSION:
            self.note("unread-recording", line)
            return
        if "command" in fields:
            self._recorded = {"threads": []}
        self._recorded_line = line
        threads = self._recorded.setdefault("threads", [])
        if "thread" in fields and len(threads) < _MOST_THREADS:
            threads.append(fields["thread"])
        self._recorded.update((key, value) for key, value in fields.items() if key != "threads")

    def finish(self) -> Facts:
        recording: Recording | None = None
        if self._recorded:
            try:
                recording = read_recording(self._recorded)
            except ShapeError:
                self.note("unread-recording", self._recorded_line)
        signs = tuple(Sign(kind, line, value, count) for (kind, value), (line, count) in self._signs.items())
        return replace(self.facts, signs=signs, recording=recording)
