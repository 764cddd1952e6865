"""Stands between a running command and the user: output goes one way, and signals and keys the other."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from tidlperf.board.job import Sink, say
from tidlperf.board.stopping import Stopper, handling
from tidlperf.board.terminal import Terminal, take


class Sampler(Protocol):
    """Looks at the command while it runs."""

    due: float  # when it next wants to, by time.monotonic

    def sample(self) -> None: ...


def leave_running(stopper: Stopper) -> None:
    pids = " ".join(map(str, stopper.running()))
    say(
        f"the application did not stop, and is still running on the board (process {pids}). Stop it in its own way if "
        f"you can. 'kill -9 {pids}' will end it, but the C7x may then load nothing until you reboot."
    )


@contextlib.contextmanager
def without_new_csv_files(folder: Path) -> Iterator[None]:
    """With tracing on, the runtime writes each subgraph's last table there. Files that were there before stay."""
    pattern = "tidl_trace_*_perf.csv"
    earlier = set(folder.glob(pattern))
    try:
        yield
    finally:
        for path in set(folder.glob(pattern)) - earlier:
            with contextlib.suppress(OSError):
                path.unlink()


@contextlib.contextmanager
def passing_on(stopper: Stopper, terminal: Terminal) -> Iterator[None]:
    """Signals go to the command, and keys too: Ctrl-C then reaches it through its own terminal."""
    import termios
    import tty

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
    with contextlib.ExitStack() as stack:
        stack.enter_context(handling(numbers, stopper.on_signal))
        stack.enter_context(handling([signal.SIGWINCH], lambda *_: terminal.copy_window_size()))
        if terminal.interactive:
            stack.enter_context(contextlib.suppress(termios.error))  # the terminal may hang up
            stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0, termios.TCSANOW)
        yield


def relay(pid: int, terminal: Terminal, sink: Sink, sampler: Sampler, stopper: Stopper, served: bool) -> None:
    """Until the application has ended, or will not."""
    sources, typed = [terminal.ours], b""
    if terminal.interactive or served:
        sources.append(0)
    while not (stopper.gave_up or _has_ended(pid, stopper)):
        patience = min(0.05, max(0, sampler.due - time.monotonic()))
        readable, writable, _ = select.select(sources, [terminal.ours] if typed else [], [], patience)
        for descriptor in readable:
            if not (data := take(descriptor)):
                sources.remove(descriptor)
            elif descriptor == terminal.ours:
                sink.output(data)
            elif served:
                for number in data:
                    stopper.on_signal(number)
            else:
                typed += data
        if writable:
            with contextlib.suppress(OSError):
                typed = typed[os.write(terminal.ours, typed) :]
        if served and 0 not in sources:  # the connection is lost
            stopper.on_signal(signal.SIGHUP)
        stopper.check()
        if time.monotonic() >= sampler.due:
            sampler.sample()
    sampler.sample()


def _has_ended(pid: int, stopper: Stopper) -> bool:
    # The command is left unreaped, so that its main thread can be sampled one last time.
    ending = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    if ending is None:
        return False
    # Ctrl-C ends a shell at once, while the application that it started is still closing its sessions.
    if ending.si_code != os.CLD_EXITED and ending.si_status == signal.SIGINT:
        stopper.wait_for_the_rest()
    return not (stopper.is_stopping and stopper.running())
