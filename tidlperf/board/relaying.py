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
from tidlperf.board.stopping import Stopper, handling_signals
from tidlperf.board.terminal import Terminal, read_available

_STDIN = 0
_POLL_SECONDS = 0.05


class Sampler(Protocol):
    """Looks at the command while it runs."""

    next_sample_time: float  # by time.monotonic

    def sample(self) -> None: ...


def say_still_running(stopper: Stopper) -> None:
    pids = " ".join(map(str, stopper.running_pids()))
    say(
        f"the application did not stop, and is still running on the board (process {pids}). Stop it in its own way if "
        f"you can. 'kill -9 {pids}' will end it, but the C7x may then load nothing until you reboot."
    )


@contextlib.contextmanager
def without_new_csv_files(folder: Path) -> Iterator[None]:
    """Removes, on exit, the perf.csv files that a traced runtime has added to `folder`. Earlier ones stay."""
    pattern = "tidl_trace_*_perf.csv"
    earlier = set(folder.glob(pattern))
    try:
        yield
    finally:
        for path in set(folder.glob(pattern)) - earlier:
            with contextlib.suppress(OSError):
                path.unlink()


@contextlib.contextmanager
def forwarding_signals(stopper: Stopper, terminal: Terminal) -> Iterator[None]:
    """Hands our signals to `stopper`, and makes an interactive terminal raw, so that Ctrl-C reaches the command."""
    import termios
    import tty

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
    with contextlib.ExitStack() as stack:
        stack.enter_context(handling_signals(numbers, stopper.on_signal))
        stack.enter_context(handling_signals([signal.SIGWINCH], lambda *_: terminal.copy_window_size()))
        if terminal.interactive:
            # If the terminal hangs up, restoring its modes fails on exit. That error is ignored.
            stack.enter_context(contextlib.suppress(termios.error))
            earlier_modes = termios.tcgetattr(_STDIN)
            stack.callback(termios.tcsetattr, _STDIN, termios.TCSADRAIN, earlier_modes)
            tty.setraw(_STDIN, termios.TCSANOW)
        yield


def relay(pid: int, terminal: Terminal, sink: Sink, sampler: Sampler, stopper: Stopper, *, served: bool) -> None:
    """Passes the command's output to `sink`, and keys to the command, until it has ended or `stopper` gives up.

    When the job is `served` over ssh, each byte on standard input is a signal's number, and not a key.
    """
    sources = [terminal.recorder_end]
    if terminal.interactive or served:
        sources.append(_STDIN)
    unsent_keys = b""
    while not (stopper.gave_up or _has_ended(pid, stopper)):
        timeout = min(_POLL_SECONDS, max(0, sampler.next_sample_time - time.monotonic()))
        destinations = [terminal.recorder_end] if unsent_keys else []
        readable, writable, _ = select.select(sources, destinations, [], timeout)
        for descriptor in readable:
            data = read_available(descriptor)
            if not data:  # the other end is closed
                sources.remove(descriptor)
            elif descriptor == terminal.recorder_end:
                sink.output(data)
            elif served:
                for number in data:
                    stopper.on_signal(number)
            else:
                unsent_keys += data
        if writable:
            with contextlib.suppress(OSError):
                written = os.write(terminal.recorder_end, unsent_keys)
                unsent_keys = unsent_keys[written:]
        if served and _STDIN not in sources:  # the connection is lost
            stopper.on_signal(signal.SIGHUP)
        stopper.request_stop_if_due()
        if time.monotonic() >= sampler.next_sample_time:
            sampler.sample()
    sampler.sample()  # for what has happened since the last regular sample


def _has_ended(pid: int, stopper: Stopper) -> bool:
    """Whether the command has ended. During a stop, every process of its group must have ended too."""
    # The command is left unreaped, so that its main thread can be sampled one last time.
    ending = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    if ending is None:
        return False
    # The command may be a shell, which Ctrl-C ends at once while its application is still releasing the C7x.
    # So that Ctrl-C counts as the start of a stop, which waits for the whole group.
    killed_by_ctrl_c = ending.si_code != os.CLD_EXITED and ending.si_status == signal.SIGINT
    if killed_by_ctrl_c:
        stopper.note_ctrl_c()
    return not (stopper.is_stopping and stopper.running_pids())
