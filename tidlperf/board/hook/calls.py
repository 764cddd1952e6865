"""Times each load and each call of a model, and notes where in the application it was made."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from itertools import count
from time import thread_time

from . import sampler
from .events import SAMPLING, note, now_us
from .figures import runtimes_figures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_CALLS = 100_000  # of a process
_MOST_SITES = 200
_MOST_ASKED = 300  # calls of a model after which the runtime's own figures are taken


class _Model:
    def __init__(self, folder: str | None, file: str | None, traced: bool, start: int | None, end: int | None) -> None:
        self.number = next(_numbers)
        self.facts = (self.number, folder, file, traced, start, end)
        self.noted_in = 0  # the process whose file has it. A fork has a file of its own
        self.calls = 0


_numbers, _calls = count(), count()
_models: dict[int, _Model] = {}  # by the session's id, which holds no reference to it
_sites: dict[tuple[tuple[str, str, int, int], ...], int] = {}
os.register_at_fork(after_in_child=_sites.clear)


def note_load(session: object, folder: str | None, file: str | None, traced: bool, start: int, end: int) -> None:
    """`folder` is None for a model that was not given to TIDL."""
    _models[id(session)] = _Model(folder, file, traced, start, end)


def time_calls(owner: type, name: str) -> None:
    import functools

    if (method := getattr(owner, name, None)) is None:
        return

    @functools.wraps(method)
    def call(self: object, /, *arguments: Any, **keywords: Any) -> Any:
        cpu_before, start = thread_time(), now_us()
        result = method(self, *arguments, **keywords)
        end, cpu_after = now_us(), thread_time()
        try:
            _note_call(self, start, end, int(cpu_before * 1e6), int(cpu_after * 1e6))
        except Exception:
            pass
        return result

    setattr(owner, name, call)


def _note_call(session: object, start: int, end: int, cpu_before: int, cpu_after: int) -> None:
    if next(_calls) >= _MOST_CALLS:
        return
    if (model := _models.get(id(session))) is None:  # it was loaded in a way that the hook does not see
        model = _models[id(session)] = _Model(None, None, False, None, None)
    if model.noted_in != os.getpid():
        model.noted_in = os.getpid()
        note("model", *model.facts)
    model.calls += 1
    figures = runtimes_figures(session) if model.calls <= _MOST_ASKED else ()
    if not figures:
        model.calls = _MOST_ASKED  # it has none, so it is not asked again
    note("call", get_ident(), model.number, _site(), start, end, cpu_before, cpu_after, *figures)
    if SAMPLING:
        sampler.sample_this_thread()


def _site() -> int | None:
    """The number of the caller's stack. The frames are this thread's own, and none is kept."""
    levels = []
    frame: Any = sys._getframe(3)
    while frame:
        levels.append((frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno or 0, frame.f_lasti))
        frame = frame.f_back
    stack = tuple(levels)
    if stack not in _sites and len(_sites) < _MOST_SITES:
        _sites[stack] = next(_numbers)
        note("site", _sites[stack], [(sampler.located(file), name, line) for file, name, line, _ in reversed(stack)])
    return _sites.get(stack)
