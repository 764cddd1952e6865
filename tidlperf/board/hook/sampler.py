"""A thread of our own that looks at the stacks of those that call a model. It needs no signal."""

from __future__ import annotations

import os
import sys
from _thread import get_ident, start_new_thread
from itertools import accumulate, chain, repeat, starmap, takewhile
from time import clock_gettime, pthread_getcpuclockid, sleep

from .events import FOLDER, note, now_us

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Level = tuple[str, str, int]  # a file, a function and a line
    Stack = tuple[Level, ...]

_INTERVAL_US = 12_000
_MOST_SAMPLES, _MOST_THREADS, _MOST_STACKS = 50_000, 16, 1000
_GOLDEN_RATIO = 0.618034
_STANDARD = (os.path.dirname(os.__file__) + os.sep, "<frozen")
try:
    _START = os.getcwd()
except OSError:
    _START = "/"

_clocks: dict[int, int] = {}  # the CPU clock of each thread that is sampled
_places: dict[tuple[Any, ...], int] = {}
_known_stacks: dict[Stack, int | None] = {}
_started: dict[int, int] = {}  # by process, since a fork leaves the thread behind
os.register_at_fork(after_in_child=_clocks.clear)
os.register_at_fork(after_in_child=_places.clear)
os.register_at_fork(after_in_child=_known_stacks.clear)


def located(file: str) -> str:
    """A relative path is from where the application started, which it may have left."""
    return file if file.startswith("<") else os.path.join(_START, file)


def sample_this_thread() -> None:
    thread = get_ident()
    is_first = not _clocks
    if thread in _clocks or len(_clocks) < _MOST_THREADS:
        _clocks[thread] = pthread_getcpuclockid(thread)
    if is_first and os.getpid() not in _started and _started.setdefault(os.getpid(), thread) == thread:
        note("switch", int(sys.getswitchinterval() * 1e6))
        start_new_thread(_run, ())


def _run() -> None:
    try:
        from operator import attrgetter, itemgetter

        signals = sys.modules["_signal"]
        signals.pthread_sigmask(signals.SIG_BLOCK, signals.valid_signals())  # they are for the application's threads
        level_of = attrgetter("f_code.co_filename", "f_code.co_name", "f_lineno")
        for number in range(_MOST_SAMPLES):
            pause_us = int(_INTERVAL_US * (0.5 + number * _GOLDEN_RATIO % 1))  # uneven, to keep no step with the loop
            due = now_us() + pause_us
            sleep(pause_us / 1e6)
            now, samples = now_us(), []
            for thread, clock in list(_clocks.items()):
                try:
                    samples.append((thread, int(clock_gettime(clock) * 1e6), _stack(itemgetter(thread), level_of)))
                except (KeyError, OSError):  # it has ended
                    _clocks.pop(thread, None)
            for thread, cpu, stack in samples:
                note("sample", thread, now, now - due, cpu, _place_of(stack))
    except BaseException:  # as when Python shuts down
        pass


def _stack(frame_of: Any, level_of: Any) -> Stack:
    """Of the thread whose frame `frame_of` picks, from the innermost level out.

    A frame that is held keeps its variables alive after its function has returned. So the frames pass only through
    iterators that are written in C: `tuple` takes them all in one step, during which no other thread runs.
    """
    innermost: Any = map(frame_of, starmap(sys._current_frames, [()]))
    frames = takewhile(bool, accumulate(chain(innermost, repeat("f_back")), getattr))
    return tuple(map(level_of, frames))


def _place_of(stack: Stack) -> int | None:
    if stack not in _known_stacks:
        if len(_known_stacks) >= _MOST_STACKS:
            _known_stacks.clear()
        _known_stacks[stack] = _place(stack)
    return _known_stacks[stack]


def _kind(file: str) -> str:
    if file.startswith(FOLDER):
        return "hook"
    if f"-packages{os.sep}" in file:
        return "package"
    return "standard" if file.startswith(_STANDARD) else "own"


def _place(stack: Stack) -> int | None:
    """The innermost line of the user's own code; or of a package, if the application is one. None in a model's call."""
    by_kind: dict[str, list[Level]] = {}
    for level in stack:
        file, function, _ = level
        if _kind(file) == "hook":
            return None
        if function == "<module>" or not function.startswith("<"):
            by_kind.setdefault(_kind(file), []).append(level)
    (file, function, line), *callers = by_kind.get("own") or by_kind.get("package") or stack[:1]
    in_library = _kind(stack[0][0]) != _kind(file)
    place = (located(file), function, line or 0, in_library, callers[0][1] if callers else "")
    if place not in _places:
        _places[place] = len(_places)
        note("place", _places[place], *place)
    return _places[place]
