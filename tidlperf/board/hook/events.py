"""What the hook sees, as lines in a file for each process. Each line is a kind and its fields, in Python's notation."""

from __future__ import annotations

import atexit
import os
from time import monotonic

HOOK_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
TRACING = os.path.exists(os.path.join(HOOK_FOLDER, "tracing"))
SAMPLING = os.path.exists(os.path.join(HOOK_FOLDER, "sampling"))
_FLUSH_SECONDS = 0.25
_WRITTEN_AT_ONCE = 100  # the first events, since a short-lived process may end with no exit handler


class _Buffer:
    """The events that are not written yet.

    It has no lock, which a fork or a signal could find held, and no open file, which the application could close.
    """

    def __init__(self) -> None:
        self.lines: list[str] = []  # strings, since the garbage collector would count tuples
        self.count = 0
        self.due = 0.0


_buffer = _Buffer()


def now_us() -> int:
    """The time in microseconds, on a clock that every process shares."""
    return int(monotonic() * 1e6)


def note(*fields: object) -> None:
    """Adds an event: its kind, and then its fields. The first ones are written at once, and the rest in batches."""
    _buffer.lines.append(ascii(fields))
    _buffer.count += 1
    if _buffer.count <= _WRITTEN_AT_ONCE or monotonic() >= _buffer.due:
        flush()


def flush() -> None:
    """Appends the buffered events to this process's file."""
    _buffer.due = monotonic() + _FLUSH_SECONDS
    newest_first = []
    try:
        while True:  # each `pop` is atomic, so no line is lost or doubled if another thread flushes too
            newest_first.append(_buffer.lines.pop())
    except IndexError:
        pass
    if not newest_first:
        return
    try:
        with open(os.path.join(HOOK_FOLDER, f"events-{os.getpid()}"), "ab", buffering=0) as file:
            file.write("".join(f"{line}\n" for line in reversed(newest_first)).encode())
    except OSError:  # a full disk, or a recorder that has ended, is not the application's concern
        pass


def _forget_parents_events() -> None:
    _buffer.lines.clear()
    _buffer.count = 0


atexit.register(flush)
os.register_at_fork(after_in_child=_forget_parents_events)
