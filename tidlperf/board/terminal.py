"""The pseudo-terminal that the application and TI's logger print to."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from tidlperf.board.host import Login, process_ids, read_text
from tidlperf.board.job import CannotRun, say

_LOGGER = "opt/vision_apps/vx_app_arm_remote_log.out"


def in_foreground() -> bool:
    """Whether we are the foreground job of a terminal, with both input and output on it."""
    try:
        return os.isatty(0) and os.isatty(1) and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


class Terminal:
    """A pseudo-terminal, under which C's output is flushed line by line, so that no row is split.

    Both ends stay open here. Otherwise it would hang up on an application that closes its output and opens it again.
    """

    def __init__(self, *, interactive: bool) -> None:
        import termios

        self.interactive = interactive
        self.recorder_end, self.application_end = os.openpty()
        os.set_blocking(self.recorder_end, False)
        if not interactive:
            modes = termios.tcgetattr(self.application_end)
            modes[1] &= ~termios.OPOST  # index 1 has the output flags. Without OPOST, LF is not turned into CR LF
            termios.tcsetattr(self.application_end, termios.TCSANOW, modes)
        self.copy_window_size()

    def copy_window_size(self) -> None:
        """Gives the pseudo-terminal the size of our own terminal, if standard output is one."""
        import fcntl
        import termios

        with contextlib.suppress(OSError):
            size = fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self.recorder_end, termios.TIOCSWINSZ, size)

    def start(
        self, command: Sequence[str], login: Login, stdin: int | None, pass_fds: Sequence[int] = ()
    ) -> subprocess.Popen[bytes]:
        """Starts a command in a session of its own, on this terminal.

        If the terminal is interactive, the command reads from it, and `stdin` is ignored.
        """
        import fcntl
        import resource
        import termios

        def take_the_terminal() -> None:
            """Runs in the child, just before the command."""
            fcntl.ioctl(1, termios.TIOCSCTTY, 0)  # makes the pseudo-terminal its controlling terminal
            # A background job inherits SIGINT as ignored, and could then not be stopped with it.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            # If the command is a shell that ends before its application, the application gets SIGHUP. That must not
            # kill it while it holds the C7x.
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            if login.open_files:
                with contextlib.suppress(OSError, ValueError):
                    resource.setrlimit(resource.RLIMIT_NOFILE, login.open_files)

        try:
            return subprocess.Popen(
                command,
                stdin=self.application_end if self.interactive else stdin,  # a pipe or a file goes straight through
                stdout=self.application_end,
                stderr=self.application_end,
                env=login.environment,
                pass_fds=pass_fds,
                start_new_session=True,
                preexec_fn=take_the_terminal,
            )
        except OSError as error:
            raise CannotRun(f"{command[0]}: cannot be run ({error.strerror}).", status=126) from None

    def read_until_quiet(self, quiet_seconds: float, most_seconds: float) -> Iterator[bytes]:
        """Yields output until it pauses, or for `most_seconds`: a process that was left behind may print for ever."""
        deadline = time.monotonic() + most_seconds
        while time.monotonic() < deadline:
            readable, _, _ = select.select([self.recorder_end], [], [], quiet_seconds)
            if not readable:
                return
            data = read_available(self.recorder_end)
            if not data:
                return
            yield data

    def leave_open(self) -> None:
        """Keeps the terminal open for an application that outlives the recorder, so that it can go on printing.

        A detached `cat` takes over our end and discards the output. It ends when the application closes the terminal.
        """
        os.set_blocking(self.recorder_end, True)
        quiet = subprocess.DEVNULL
        with contextlib.suppress(OSError):
            subprocess.Popen(["cat"], stdin=self.recorder_end, stdout=quiet, stderr=quiet, start_new_session=True)

    def close(self) -> None:
        os.close(self.recorder_end)
        os.close(self.application_end)


def read_available(descriptor: int) -> bytes:
    """The bytes that can be read now. Empty where there are none, or the descriptor is closed."""
    try:
        return os.read(descriptor, 1 << 16)
    except OSError:
        return b""


@contextlib.contextmanager
def c7x_logger(root: Path, terminal: Terminal) -> Iterator[bytes]:
    """Runs TI's logger on `terminal` while the context is open. The C7x's own messages are printed only by that logger.

    It yields what the logger prints at once, which is text that earlier runs left in the C7x's log buffer.
    """
    path = root / _LOGGER
    if _is_running(path.name):
        say("TI's logger is already running, so text from the C7x goes to its terminal, and will be missing here.")
        yield b""
        return
    try:
        logger = subprocess.Popen(
            [path],
            stdin=subprocess.DEVNULL,
            stdout=terminal.application_end,
            stderr=terminal.application_end,
            start_new_session=True,
        )
    except OSError as error:
        say(f"text from the C7x will be missing, since TI's logger cannot be run ({path}: {error.strerror}).")
        yield b""
        return
    try:
        yield b"".join(terminal.read_until_quiet(quiet_seconds=0.3, most_seconds=3))
    finally:
        with contextlib.suppress(OSError):
            os.killpg(logger.pid, signal.SIGKILL)  # safe, since the logger has no model loaded on the C7x
        logger.wait()


def _is_running(program: str) -> bool:
    for pid in process_ids():
        words = read_text(f"/proc/{pid}/cmdline").split("\0")
        if any(Path(word).name == program for word in words[:2]):  # a script's name follows its interpreter's
            return True
    return False
