"""A thread of our own that samples the stacks of the threads that call a model. It needs no signal.

A "place" is the line of the application that a sample counts for. `note` writes an event for the recorder.
"""

from __future__ import annotations

import os
import sys
from _thread import get_ident, start_new_thread
from itertools import accumulate, chain, repeat, starmap, takewhile
from time import clock_gettime, pthread_getcpuclockid, sleep

from .events import HOOK_FOLDER, note, now_us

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
# For each process id, the thread that started its sampler. A forked child has no sampler, and must start its own.
_started: dict[int, int] = {}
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
    starter = _started.setdefault(os.getpid(), thread)  # atomic, since two threads may both be first
    if starter == thread:
        # The PC needs Python's switch interval to interpret how long each sample waited for the GIL.
        note("switch", int(sys.getswitchinterval() * 1e6))
        start_new_thread(_take_samples, ())


def _take_samples() -> None:
    """The sampler's thread. At uneven intervals it notes each sampled thread's CPU time and place in the code."""
    try:
        # Imported only now, since at start-up it could hide a module of the application's with the same name.
        from operator import attrgetter, itemgetter

        signals = sys.modules["_signal"]  # the built-in part of `signal`, which is always loaded
        signals.pthread_sigmask(signals.SIG_BLOCK, signals.valid_signals())  # they are for the application's threads
        level_of = attrgetter("f_code.co_filename", "f_code.co_name", "f_lineno")
        for number in range(_MOST_SAMPLES):
            # The pause varies evenly from 0.5 to 1.5 intervals, so that the samples do not fall in step with the loop.
            pause_us = int(_INTERVAL_US * (0.5 + number * _GOLDEN_RATIO % 1))
            due = now_us() + pause_us
            sleep(pause_us / 1e6)
            now = now_us()
            late_us = now - due  # mostly the wait for the GIL
            samples = []
            for thread, clock in list(_clocks.items()):
                try:
                    cpu = int(clock_gettime(clock) * 1e6)
                    stack = _read_stack(itemgetter(thread), level_of)
                    samples.append((thread, cpu, stack))
                except (KeyError, OSError):  # the thread has ended
                    _clocks.pop(thread, None)
            for thread, cpu, stack in samples:
                note("sample", thread, now, late_us, cpu, _cached_place_number(stack))
    except BaseException:  # as when Python shuts down
        pass


def _read_stack(frame_of: Any, level_of: Any) -> Stack:
    """One thread's stack, from the innermost level out. `frame_of` picks its frame, and `level_of` reads a frame.

    Holding a frame would keep its variables alive after its function has returned. So the frames pass only through
    iterators that are written in C. `tuple` consumes those without releasing the GIL, so no other thread runs
    meanwhile.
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
    if file.startswith(HOOK_FOLDER):
        return "hook"
    if f"-packages{os.sep}" in file:
        return "package"
    return "standard" if file.startswith(_STANDARD_LIBRARY) else "own"


def _place_number(stack: Stack) -> int | None:
    """The number of the place that a sample counts for, which is noted when new. None during a model's call.

    The place is the innermost line of the user's own code. If the stack has none, as when the application is an
    installed package, it is the innermost line of a package. `stack` goes from the innermost level out.
    """
    by_kind: dict[str, list[Level]] = {}
    for level in stack:
        file, function, _ = level
        kind = _code_kind(file)
        if kind == "hook":  # the hook's wrapper is on the stack only while a model is called or loaded
            return None
        is_anonymous = function.startswith("<") and function != "<module>"  # a lambda or a comprehension
        if not is_anonymous:
            by_kind.setdefault(kind, []).append(level)
    levels = by_kind.get("own") or by_kind.get("package") or stack[:1]
    file, function, line = levels[0]
    calling_function = ""
    if len(levels) > 1:
        _, calling_function, _ = levels[1]
    innermost_file, _, _ = stack[0]
    in_library = _code_kind(innermost_file) != _code_kind(file)
    place = (absolute_path(file), function, line or 0, in_library, calling_function)
    if place not in _places:
        _places[place] = len(_places)
        note("place", _places[place], *place)
    return _places[place]
