"""Runs the application, and notes its output with the facts of the run."""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from tidlperf.board import host
from tidlperf.board.hooking import hooked
from tidlperf.board.job import CannotRun, Job, Sink, say
from tidlperf.board.stopping import Stopper, handling
from tidlperf.board.terminal import Terminal, c7x_logger, in_foreground, take
from tidlperf.board.threads import ThreadSampler

_STILL_RUNNING = 3  # the exit status for an application that would not stop
_AFTER_A_STOP = (0, 1, 128 + signal.SIGINT, 128 + signal.SIGTERM)


def run(job: Job, sink: Sink, root: Path = Path("/"), *, served: bool = False) -> int:
    """Returns the command's exit status as a shell would give it, or 0 when it ended because its time was up.

    A job is `served` to a PC over ssh, whose signals then come as bytes on standard input.
    """
    if not sys.platform.startswith("linux"):
        raise CannotRun("it cannot run here, because it needs Linux. Run it on the board, or add --ssh.", 3)
    login = host.login() if job.login else host.Login(dict(os.environ))
    if not shutil.which(job.command[0], path=login.environment.get("PATH")):
        raise CannotRun(f"{job.command[0]}: no such program, or it cannot be run.", 127)
    facts = {"command": [word[:200] for word in job.command[:40]], **host.board_facts(root, login.environment)}
    with contextlib.ExitStack() as stack:
        terminal = stack.enter_context(contextlib.closing(Terminal(not served and in_foreground())))
        earlier = stack.enter_context(c7x_logger(root, terminal))
        if served or job.enable_tracing:
            stack.enter_context(_without_new_csv_files(root / "tmp"))
        hook = stack.enter_context(contextlib.ExitStack())
        if job.enable_tracing or job.profile_loop:
            login = login._replace(environment=hook.enter_context(hooked(job, login.environment, sink)))
        child = terminal.start(job.command, login, subprocess.DEVNULL if served else None)
        stopper = Stopper(child.pid, job.seconds)
        with _passing_on(stopper, terminal):
            sampler = ThreadSampler(child.pid)
            sink.note(facts)
            for line in earlier.decode(errors="replace").splitlines():  # an earlier run's, so it is kept as data
                sink.note({"earlier_c7x_text": line[:1000]})
            _relay(child.pid, terminal, sink, sampler, stopper, served)
            for data in terminal.until_quiet(0.1, 1):
                sink.output(data)
            hook.close()  # its notes belong before the last one
            for noted in sampler.facts():
                sink.note(noted)
            if stopper.gave_up:
                terminal.leave_open()
                return _leave_running(stopper, sink)
            return _ending(child.wait(), stopper, sink)


def _ending(code: int, stopper: Stopper, sink: Sink) -> int:
    status = code if code >= 0 else 128 - code
    is_orderly = status in _AFTER_A_STOP  # an application that crashes on the way out has still crashed
    if stopper.time_was_up and is_orderly:
        sink.note({"exit_status": status, "stopped": True})
        say("its time was up, so it was ended as by Ctrl-C. Any KeyboardInterrupt above is no failure.")
        return 0
    if stopper.asked_by and status == 128 + signal.SIGINT:
        status = 128 + stopper.asked_by
    sink.note({"exit_status": status})
    return status


def _leave_running(stopper: Stopper, sink: Sink) -> int:
    sink.note({"exit_status": None, "stopped": True})
    pids = " ".join(map(str, stopper.running()))
    say(
        f"the application did not stop, and is still running on the board (process {pids}). Stop it in its own way if "
        f"you can. 'kill -9 {pids}' will end it, but the C7x may then load nothing until you reboot."
    )
    return _STILL_RUNNING


@contextlib.contextmanager
def _without_new_csv_files(folder: Path) -> Iterator[None]:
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
def _passing_on(stopper: Stopper, terminal: Terminal) -> Iterator[None]:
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


def _relay(pid: int, terminal: Terminal, sink: Sink, sampler: ThreadSampler, stopper: Stopper, served: bool) -> None:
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
