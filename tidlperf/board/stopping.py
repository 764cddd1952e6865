"""Stops an application so that the runtime lets go of the C7x. After a kill, nothing may load until a reboot."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tidlperf.board.host import process_ids, read_text
from tidlperf.board.job import say

_GRACE_SECONDS = 10  # for each request to stop
_CAUGHT = re.compile(r"^SigCgt:\s*([0-9a-f]+)", re.MULTILINE)


class Stopper:
    """Asks as Ctrl-C would, and then with SIGTERM where that has a handler. It sends nothing that kills."""

    def __init__(self, group: int, seconds: float | None, *, ctrl_c_ends_it: bool = False) -> None:
        self._ending_signals = [signal.SIGTERM, signal.SIGHUP]
        if ctrl_c_ends_it:
            self._ending_signals.append(signal.SIGINT)
        self.time_was_up = False
        self.asked_by: int | None = None  # the signal that we got
        self.gave_up = False
        self._group = group
        self._requests = 0
        self._sigterm_first = False
        self._due = time.monotonic() + (seconds or float("inf"))

    @property
    def is_stopping(self) -> bool:
        return self._requests > 0

    def on_signal(self, number: int, _: object = None) -> None:
        """A signal that means "end" starts an orderly stop. Any other is the application's own."""
        if number not in self._ending_signals:
            self._send(number)
        elif not self.is_stopping:
            self.asked_by, self._due = number, 0

    def allow(self, seconds: float) -> None:
        """Gives it that much time from now, unless it is to stop."""
        if not (self.is_stopping or self.asked_by):
            self._due = time.monotonic() + seconds

    def wait_for_the_rest(self) -> None:
        """Of a group that has had its Ctrl-C."""
        if not self.is_stopping:
            self._requests, self._due = 1, time.monotonic() + _GRACE_SECONDS

    def check(self) -> None:
        if time.monotonic() < self._due:
            return
        self._requests += 1
        self._due = time.monotonic() + _GRACE_SECONDS
        if self._requests > 2:
            self.gave_up = True
            return
        if self._requests == 1:
            self.time_was_up = self.asked_by is None
        else:
            say("the application has not stopped yet. Waiting for it to release the C7x.")
        # One request is a Ctrl-C, and the other a SIGTERM. That comes first if we got one, and it has a handler.
        handlers = list(filter(_handles_sigterm, self.running()))
        if self._requests == 1:
            self._sigterm_first = self.asked_by == signal.SIGTERM and bool(handlers)
        if (self._requests == 1) == self._sigterm_first:
            for pid in handlers:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGTERM)
        else:
            self._send(signal.SIGINT)

    def running(self) -> list[int]:
        """The processes of its group that have not ended."""
        found = []
        for pid in process_ids():
            fields = read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()
            if len(fields) > 2 and fields[0] != "Z" and int(fields[2]) == self._group:
                found.append(pid)
        return found

    def _send(self, number: int) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._group, number)


def _handles_sigterm(pid: int) -> bool:
    caught = _CAUGHT.search(read_text(f"/proc/{pid}/status"))
    return bool(caught and int(caught[1], 16) >> (signal.SIGTERM - 1) & 1)


@contextlib.contextmanager
def handling(numbers: Sequence[int], handler: Callable[[int, Any], None] | signal.Handlers) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # Only the main thread gets signals, and Python lets no other set a handler.
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
