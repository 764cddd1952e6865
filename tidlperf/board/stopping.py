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
    """Stops a process group in an orderly way: with SIGINT, and with SIGTERM for the processes that handle it.

    It never kills. A stop begins when the time limit of `seconds` is up, or when the recorder gets a signal to end.
    """

    def __init__(self, group: int, seconds: float | None, *, ctrl_c_ends_it: bool = False) -> None:
        """With `ctrl_c_ends_it`, a SIGINT begins a stop too. Otherwise it is only passed on to the application."""
        self._ending_signals = [signal.SIGTERM, signal.SIGHUP]
        if ctrl_c_ends_it:
            self._ending_signals.append(signal.SIGINT)
        self.time_was_up = False
        self.received_stop_signal: int | None = None
        self.gave_up = False
        self._group = group
        self._requests = 0  # how often the group has been asked to stop
        self._sigterm_first = False
        self._due = time.monotonic() + (seconds or float("inf"))  # the time of the next request

    @property
    def is_stopping(self) -> bool:
        return self._requests > 0

    def on_signal(self, number: int, _: object = None) -> None:
        """Starts an orderly stop on a signal that means "end", and passes any other on to the application."""
        if number not in self._ending_signals:
            self._signal_group(number)
        elif not self.is_stopping:
            self.received_stop_signal = number
            self._due = 0  # the next `request_stop_if_due` makes the first request

    def reset_time_limit(self, seconds: float) -> None:
        """Moves the time limit to `seconds` from now, unless a stop has been asked for."""
        if not (self.is_stopping or self.received_stop_signal):
            self._due = time.monotonic() + seconds

    def note_ctrl_c(self) -> None:
        """Counts a Ctrl-C that the group got from its terminal as the first request to stop."""
        if not self.is_stopping:
            self._requests = 1
            self._due = time.monotonic() + _GRACE_SECONDS

    def request_stop_if_due(self) -> None:
        """Asks the group to stop, if a request is due. It is called in a loop, and gives up after two requests.

        One request is a SIGINT, and the other a SIGTERM. SIGTERM comes first only if the recorder itself got one.
        """
        if time.monotonic() < self._due:
            return
        self._requests += 1
        self._due = time.monotonic() + _GRACE_SECONDS
        if self._requests > 2:
            self.gave_up = True
            return
        # SIGTERM goes only to processes with a handler for it. It would kill any other while it holds the C7x.
        handling_pids = list(filter(_handles_sigterm, self.running_pids()))
        if self._requests == 1:
            self.time_was_up = self.received_stop_signal is None
            self._sigterm_first = self.received_stop_signal == signal.SIGTERM and bool(handling_pids)
            use_sigterm = self._sigterm_first
        else:
            say("the application has not stopped yet. Waiting for it to release the C7x.")
            use_sigterm = not self._sigterm_first
        if use_sigterm:
            for pid in handling_pids:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGTERM)
        else:
            self._signal_group(signal.SIGINT)

    def running_pids(self) -> list[int]:
        """The processes of the group that have not ended."""
        pids = []
        for pid in process_ids():
            # The fields after the process's name, which stands in parentheses and may contain spaces.
            fields = read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()
            if len(fields) < 3:  # the process has gone
                continue
            state, _parent, group = fields[:3]
            is_zombie = state == "Z"
            if not is_zombie and int(group) == self._group:
                pids.append(pid)
        return pids

    def _signal_group(self, number: int) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._group, number)


def _handles_sigterm(pid: int) -> bool:
    """Whether a process has a handler for SIGTERM. In /proc's mask of caught signals, bit 0 is signal 1."""
    caught = _CAUGHT.search(read_text(f"/proc/{pid}/status"))
    if not caught:
        return False
    sigterm_bit = 1 << (signal.SIGTERM - 1)
    return bool(int(caught[1], 16) & sigterm_bit)


@contextlib.contextmanager
def handling_signals(numbers: Sequence[int], handler: Callable[[int, Any], None] | signal.Handlers) -> Iterator[None]:
    """Sets `handler` for those signals, and restores the earlier handlers on exit."""
    with contextlib.ExitStack() as stack:
        # Only the main thread gets signals, and Python lets no other set a handler.
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                earlier_handler = signal.signal(number, handler)
                stack.callback(signal.signal, number, earlier_handler)
        yield
