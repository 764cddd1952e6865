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
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen")
try:
    _START_FOLDER = os.getcwd()
except OSError:
    _START_FOLDER = "/"

_clocks: dict[int, int] = {}  # the CPU clock of each thread that is sampled
_places: dict[tuple[Any, ...], int] = {}
_known_stacks: dict[Stack, int | None] = {}
_started: dict[int, int] = {}  # the thread that started the sampler, by process: a fork leaves the sampler behind
os.register_at_fork(after_in_child=_clocks.clear)
os.register_at_fork(after_in_child=_places.clear)
os.register_at_fork(after_in_child=_known_stacks.clear)


def absolute_path(file: str) -> str:
    """A source file's path. A relative one is taken from where the application started, which it may have left."""
    return file if file.startswith("<") else os.path.join(_START_FOLDER, file)


def sample_this_thread() -> None:
    """Adds the calling thread to those that are sampled. The first one in a process starts the sampler."""
    thread = get_ident()
    is_first = not _clocks
    if thread in _clocks or len(_clocks) < _MOST_THREADS:
        _clocks[thread] = pthread_getcpuclockid(thread)
    if not is_first or os.getpid() in _started:
        return
    starter = _started.setdefault(os.getpid(), thread)  # in one step, since two threads may both be first
    if starter == thread:
        note("switch", int(sys.getswitchinterval() * 1e6))
        start_new_thread(_take_samples, ())


def _take_samples() -> None:
    """The sampler's thread. At uneven intervals it notes each sampled thread's CPU time and place in the code."""
    try:
        from operator import attrgetter, itemgetter

        signals = sys.modules["_signal"]
        signals.pthread_sigmask(signals.SIG_BLOCK, signals.valid_signals())  # they are for the application's threads
        level_of = attrgetter("f_code.co_filename", "f_code.co_name", "f_lineno")
        for number in range(_MOST_SAMPLES):
            pause_us = int(_INTERVAL_US * (0.5 + number * _GOLDEN_RATIO % 1))  # uneven, to keep no step with the loop
            due = now_us() + pause_us
            sleep(pause_us / 1e6)
            now = now_us()
            samples = []
            for thread, clock in list(_clocks.items()):
                try:
                    cpu = int(clock_gettime(clock) * 1e6)
                    stack = _read_stack(itemgetter(thread), level_of)
                    samples.append((thread, cpu, stack))
                except (KeyError, OSError):  # the thread has ended
                    _clocks.pop(thread, None)
            for thread, cpu, stack in samples:
                note("sample", thread, now, now - due, cpu, _cached_place_number(stack))
    except BaseException:  # as when Python shuts down
        pass


def _read_stack(frame_of: Any, level_of: Any) -> Stack:
    """The stack of the thread whose frame `frame_of` picks, from the innermost level out.

    A frame that is held keeps its variables alive after its function has returned. So the frames pass only through
    iterators that are written in C: `tuple` takes them all in one step, during which no other thread runs.
    """
    frames_by_thread = starmap(sys._current_frames, [()])  # one call, which is made only when `tuple` asks
    innermost: Any = map(frame_of, frames_by_thread)
    outwards = accumulate(chain(innermost, repeat("f_back")), getattr)  # frame, frame.f_back, and so on
    frames = takewhile(bool, outwards)  # the outermost frame's f_back is None
    return tuple(map(level_of, frames))


def _cached_place_number(stack: Stack) -> int | None:
    if stack not in _known_stacks:
        if len(_known_stacks) >= _MOST_STACKS:
            _known_stacks.clear()
        _known_stacks[stack] = _place_number(stack)
    return _known_stacks[stack]


def _code_kind(file: str) -> str:
    """Whose code a file is: the "hook", a "package", the "standard" library, or the user's "own"."""
    if file.startswith(FOLDER):
        return "hook"
    if f"-packages{os.sep}" in file:
        return "package"
    return "standard" if file.startswith(_STANDARD_LIBRARY) else "own"


def _place_number(stack: Stack) -> int | None:
    """The number of the line that a sample counts for, which is noted when new. None within a model's call.

    That is the innermost line of the user's own code; or of a package, if the application is one.
    """
    by_kind: dict[str, list[Level]] = {}
    for level in stack:
        file, function, _ = level
        kind = _code_kind(file)
        if kind == "hook":
            return None
        is_anonymous = function.startswith("<") and function != "<module>"  # a lambda or a comprehension
        if not is_anonymous:
            by_kind.setdefault(kind, []).append(level)
    levels = by_kind.get("own") or by_kind.get("package") or stack[:1]
    file, function, line = levels[0]
    calling_function = levels[1][1] if len(levels) > 1 else ""
    innermost_file = stack[0][0]
    in_library = _code_kind(innermost_file) != _code_kind(file)
    place = (absolute_path(file), function, line or 0, in_library, calling_function)
    if place not in _places:
        _places[place] = len(_places)
        note("place", _places[place], *place)
    return _places[place]
