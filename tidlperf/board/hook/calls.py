"""Times each load and each call of a model, and notes where in the application it was made."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from itertools import count
from time import thread_time

from . import sampler
from .events import SAMPLING, note, now_us
from .figures import last_call_figures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_CALLS = 100_000  # of a process
_MOST_SITES = 200
_MOST_CALLS_WITH_FIGURES = 300  # of a model: the runtime is asked for its own figures after each of these


class _Model:
    """A loaded model. `start` and `end` are the times of its load, where the hook saw that."""

    def __init__(
        self, folder: str | None, file: str | None, start: int | None, end: int | None, *, traced: bool
    ) -> None:
        self.number = next(_numbers)
        self.facts = (self.number, folder, file, traced, start, end)
        self.noted_by_pid = 0  # the process that last noted this model. A forked child must note it again
        self.calls = 0


_numbers = count()  # for models and call sites
_call_counter = count()  # how many calls the process has made
_models: dict[int, _Model] = {}  # by the session's id, which holds no reference to it
_sites: dict[tuple[tuple[str, str, int, int], ...], int] = {}
os.register_at_fork(after_in_child=_sites.clear)


def note_load(session: object, folder: str | None, file: str | None, start: int, end: int, *, traced: bool) -> None:
    """Remembers the model that a session has loaded. `folder` is None for one that was not given to TIDL."""
    _models[id(session)] = _Model(folder, file, start, end, traced=traced)


def time_calls(owner: type, name: str) -> None:
    """Wraps the method `name` of the class `owner`, if it has one, so that each call is timed and noted."""
    import functools

    method = getattr(owner, name, None)
    if method is None:
        return

    @functools.wraps(method)
    def call(self: object, /, *arguments: Any, **keywords: Any) -> Any:
        cpu_before = thread_time()
        start = now_us()
        result = method(self, *arguments, **keywords)
        end = now_us()
        cpu_after = thread_time()
        try:
            _note_call(self, start, end, int(cpu_before * 1e6), int(cpu_after * 1e6))
        except Exception:  # a fault in the hook must not reach the application
            pass
        return result

    setattr(owner, name, call)


def _note_call(session: object, start: int, end: int, cpu_before: int, cpu_after: int) -> None:
    """Notes one call, and its model if that is new. Times are in microseconds."""
    if next(_call_counter) >= _MOST_CALLS:
        return
    model = _models.get(id(session))
    if model is None:  # it was loaded in a way that the hook does not see
        model = _Model(folder=None, file=None, start=None, end=None, traced=False)
        _models[id(session)] = model
    if model.noted_by_pid != os.getpid():  # each process has its own file of events, which must describe the model
        model.noted_by_pid = os.getpid()
        note("model", *model.facts)
    model.calls += 1
    # The figures are the runtime's own copy, C7x and DDR measurements. They are fetched only for the first calls.
    figures = last_call_figures(session) if model.calls <= _MOST_CALLS_WITH_FIGURES else ()
    if not figures:
        model.calls = _MOST_CALLS_WITH_FIGURES  # the runtime has none, so it is not asked again
    note("call", get_ident(), model.number, _call_site_number(), start, end, cpu_before, cpu_after, *figures)
    if SAMPLING:
        sampler.sample_this_thread()


def _call_site_number() -> int | None:
    """The number of the call site, which is the whole stack that called the model. None once there are too many.

    A new site is noted in the events. No stack frame is kept, since that would keep its variables alive.
    """
    levels = []
    frame: Any = sys._getframe(3)  # past this function, `_note_call` and the wrapper
    while frame:
        # `f_lasti`, the position in the bytecode, tells apart two calls on one line.
        levels.append((frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno or 0, frame.f_lasti))
        frame = frame.f_back
    stack = tuple(levels)
    if stack not in _sites and len(_sites) < _MOST_SITES:
        _sites[stack] = next(_numbers)
        outermost_first = [(sampler.absolute_path(file), name, line) for file, name, line, _ in reversed(stack)]
        note("site", _sites[stack], outermost_first)
    return _sites.get(stack)
