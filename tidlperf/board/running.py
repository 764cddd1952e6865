"""Runs the application, and notes its output with the facts of the run."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

from tidlperf.board import host
from tidlperf.board.hooking import hook_installed
from tidlperf.board.job import CannotRun, Job, Sink, say
from tidlperf.board.relaying import forwarding_signals, relay, say_still_running, without_new_csv_files
from tidlperf.board.stopping import Stopper
from tidlperf.board.terminal import Terminal, c7x_logger, in_foreground
from tidlperf.board.threads import ThreadSampler

_STILL_RUNNING = 3  # the exit status for an application that would not stop
# The exit statuses of an application that obeys a request to stop. A shell reports a signal as 128 plus its number.
_STATUSES_AFTER_A_STOP = (0, 1, 128 + signal.SIGINT, 128 + signal.SIGTERM)


def run(job: Job, sink: Sink, root: Path = Path("/"), *, served: bool = False) -> int:
    """Runs a job, and returns the command's exit status as a shell gives it, or 0 if its time limit ended it.

    `served` says that a PC runs the job over ssh. The PC's signals then come as bytes on standard input.
    """
    host.require_linux()
    login = host.login() if job.login else host.Login(dict(os.environ))
    if not shutil.which(job.command[0], path=login.environment.get("PATH")):
        raise CannotRun(f"{job.command[0]}: no such program, or it cannot be run.", status=127)
    facts = {"command": [word[:200] for word in job.command[:40]], **host.board_facts(root, login.environment)}
    with contextlib.ExitStack() as stack:
        interactive = not served and in_foreground()
        terminal = stack.enter_context(contextlib.closing(Terminal(interactive=interactive)))
        earlier_c7x_text = stack.enter_context(c7x_logger(root, terminal))
        # A traced runtime leaves CSV files in /tmp. They are removed if we turned tracing on, and under --ssh, which
        # leaves nothing on the board.
        if served or job.enable_tracing:
            stack.enter_context(without_new_csv_files(root / "tmp"))
        hook = stack.enter_context(contextlib.ExitStack())  # a stack of its own, so that it can be closed early
        if job.enable_tracing or job.profile_loop:
            with_hook = hook.enter_context(hook_installed(job, login.environment, sink))
            login = login._replace(environment=with_hook)
        child = terminal.start(job.command, login, subprocess.DEVNULL if served else None)
        stopper = Stopper(child.pid, job.seconds)
        with forwarding_signals(stopper, terminal):
            sampler = ThreadSampler(child.pid)
            sink.note(facts)
            # An earlier run printed this text, so it is kept as data and not as output.
            for line in earlier_c7x_text.decode(errors="replace").splitlines():
                sink.note({"earlier_c7x_text": line[:1000]})
            relay(child.pid, terminal, sink, sampler, stopper, served=served)
            # The command has ended or was given up on, but its last output may still be in the terminal.
            for data in terminal.read_until_quiet(quiet_seconds=0.1, most_seconds=1):
                sink.output(data)
            hook.close()  # this writes what the hook saw, which must come before the exit status
            for thread_facts in sampler.facts():
                sink.note(thread_facts)
            if stopper.gave_up:
                terminal.leave_open()
                say_still_running(stopper)
                sink.note({"exit_status": None, "stopped": True})
                return _STILL_RUNNING
            return _note_ending(child.wait(), stopper, sink)


def _note_ending(code: int, stopper: Stopper, sink: Sink) -> int:
    """Notes how the command ended, and returns the recorder's exit status.

    `code` is subprocess's return code, which is negative for a signal. A shell's status is 128 plus the signal.
    """
    status = code if code >= 0 else 128 - code
    is_orderly = status in _STATUSES_AFTER_A_STOP  # an application that crashes on the way out has still crashed
    if stopper.time_was_up and is_orderly:
        sink.note({"exit_status": status, "stopped": True})
        say("its time was up, so it was ended as by Ctrl-C. A KeyboardInterrupt above is not a failure.")
        return 0
    # The stopper sends SIGINT even when the recorder got SIGTERM or SIGHUP. The status names the recorder's signal.
    if stopper.received_stop_signal and status == 128 + signal.SIGINT:
        status = 128 + stopper.received_stop_signal
    sink.note({"exit_status": status})
    return status
