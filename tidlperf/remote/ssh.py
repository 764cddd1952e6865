"""Runs a job on a board, through the user's own `ssh`. `board/serving.py` is the other end."""

import contextlib
import json
import os
import select
import shlex
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from tidlperf.board.job import BenchJob, CannotRun, Job, say, write_all
from tidlperf.board.log_file import LogFile
from tidlperf.board.serving import END, GREETING, NOTE, OUTPUT, PACKET, PROGRESS
from tidlperf.board.stopping import handling_signals
from tidlperf.remote.packing import pack_recorder

# Runs one line from standard input. It reads without a buffer, so that the files after that line stay unread.
_BOOTSTRAP = """python3 -c 'exec(open(0, "rb", 0, closefd=False).readline())'"""
# A RemoteCommand in the user's config would conflict with our command. ServerAliveInterval ends a connection that
# hangs before our command has started.
_SSH_OPTIONS = ("-T", "-o", "RemoteCommand=none", "-o", "ServerAliveInterval=10")
_GRACE_SECONDS, _SILENCE_SECONDS = 5, 30
_BLOCK_BYTES = 1 << 20
_SSH_FAILED = 255  # ssh's own exit status for a failure


def _program(function: str, arguments: Sequence[object]) -> bytes:
    """One line of Python that calls `function` of `board/serving.py` with `arguments`.

    The line contains the packed recorder, and imports it from a file in memory, so that nothing is left on the board.
    """
    statements = (
        "import os, sys",
        "archive = os.memfd_create('board.pyz')",
        f"os.write(archive, {pack_recorder()!r})",
        "sys.path[0] = '/proc/%d/fd/%d' % (os.getpid(), archive)",
        f"from tidlperf.board.serving import {function}",
        f"{function}(*{tuple(arguments)!a})",
    )
    return "; ".join(statements).encode() + b"\n"


@contextlib.contextmanager
def _without_ctrl_c() -> Iterator[None]:
    """Ignores and blocks SIGINT while ssh is started. ssh inherits both, so the terminal's Ctrl-C never reaches it.

    Ignoring alone is not enough: with ControlMaster, ssh reacts even to a SIGINT that it inherited as ignored.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(handling_signals([signal.SIGINT], signal.SIG_IGN))
        if hasattr(signal, "pthread_sigmask"):
            earlier_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, earlier_mask)
        yield


def run_over_ssh(host: str, job: Job, log: LogFile) -> int:
    """Records a job on the board `host`, and returns its exit status."""
    command = [os.fsencode(word) for word in job.command]
    options = job[1:]  # every field after the command
    return _run_on_board(host, _program("serve_record", (command, *options)), files=(), log=log)


def bench_over_ssh(host: str, job: BenchJob, files: Mapping[str, Path], log: LogFile) -> int:
    """Runs a bench on the board `host`, and returns its exit status. `files` are copied there under their keys."""
    sizes = {name: path.stat().st_size for name, path in files.items()}
    program = _program("serve_bench", job._replace(uploads=list(sizes.items())))
    return _run_on_board(host, program, [(files[name], size) for name, size in sizes.items()], log)


def _upload(channel: int, files: Sequence[tuple[Path, int]], log: LogFile) -> None:
    """Sends the files, each with the size that the board expects, one after the other."""
    total = sum(size for _, size in files)
    sent = 0
    for path, size in files:
        with path.open("rb") as file:
            for start in range(0, size, _BLOCK_BYTES):
                log.progress("copying to the board (MB)", sent // 10**6, total // 10**6)
                wanted = min(_BLOCK_BYTES, size - start)
                block = file.read(wanted)
                if len(block) < wanted:
                    raise CannotRun(f"{path}: changed while it was being copied. Run it again.", status=3)
                write_all(channel, block)
                sent += wanted


def _start_ssh(host: str) -> subprocess.Popen[bytes]:
    """Starts a Python on the board, which runs the first line that it is sent."""
    command = ["ssh", *_SSH_OPTIONS, "--", host, _BOOTSTRAP]
    try:
        with _without_ctrl_c():
            return subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except OSError as error:
        raise CannotRun(f"ssh cannot be run ({error.strerror}). Install an OpenSSH client.", status=127) from None


def _run_on_board(host: str, program: bytes, files: Sequence[tuple[Path, int]], log: LogFile) -> int:
    """Sends `program` and `files` to the board, writes its replies to `log`, and returns the job's exit status."""
    ssh = _start_ssh(host)
    assert ssh.stdin and ssh.stdout
    channel = ssh.stdin.fileno()
    replies = ssh.stdout
    board_takes_signals = False
    signals: list[int] = []

    def on_signal(number: int, _: object) -> None:
        """Sends the first signal to the board, as one byte.

        A second signal, or one before the board is ready, ends the connection. The board then stops the job itself.
        """
        signals.append(number)
        with contextlib.suppress(OSError):
            if board_takes_signals and len(signals) == 1:
                os.write(channel, bytes([number]))
            else:
                ssh.terminate()

    ending = None  # the board's last packet: the exit status, and a message if it refused the job
    why_lost = f"the connection to {host} ended early"
    with ssh, handling_signals([signal.SIGINT, signal.SIGTERM], on_signal):
        with contextlib.suppress(OSError):  # if ssh failed to connect, it has printed the reason itself
            write_all(channel, program)
        greeted = any(line.endswith(GREETING) for line in replies)  # a login script may print first
        if greeted:
            with contextlib.suppress(BrokenPipeError):  # `_receive` will find that the connection has ended
                _upload(channel, files, log)
            board_takes_signals = True  # until now the board would take a signal's number for part of a file
            try:
                ending = _receive(replies, log)
            except TimeoutError:
                why_lost = f"{host} has not answered for {_SILENCE_SECONDS} s, and may have hung"
                ssh.kill()
        if ending:  # a process that the application left behind may hold the connection open
            with contextlib.suppress(subprocess.TimeoutExpired):
                ssh.wait(_GRACE_SECONDS)
            ssh.terminate()
    if ending and "message" in ending:
        raise CannotRun(f"on {host}: {ending['message']}", ending["status"])
    if ending:
        return int(ending["status"])
    status = _status_of_lost_job(ssh.returncode, signals)
    if not greeted:
        message = f"nothing was run on {host}."
        if not signals:
            message += f" Check that {shlex.join(['ssh', host, 'python3', '-V'])} works, and gives 3.8 or later."
        raise CannotRun(message, status)
    say(f"{why_lost}. The output up to that point was kept.")
    log.note({"connection_lost": True, "exit_status": status})
    return status


def _status_of_lost_job(ssh_status: int, signals: Sequence[int]) -> int:
    """The exit status for a job whose board sent none. `signals` are those that this process received."""
    if signals:
        return 128 + signals[0]  # as a shell reports a command that a signal ended
    return ssh_status if ssh_status > 0 else _SSH_FAILED


def _receive(replies: IO[bytes], log: LogFile) -> dict[str, Any] | None:
    """Writes the board's packets to `log`. Returns how the run ended, or None when the connection ended first.

    A heartbeat packet needs no handling: it only keeps `_read_bytes` from timing out.
    """
    while True:
        head = _read_bytes(replies, PACKET.size)
        if len(head) < PACKET.size:
            return None
        kind, length = PACKET.unpack(head)
        data = _read_bytes(replies, length)
        if kind == OUTPUT:
            log.output(data)
        elif len(data) < length:
            continue  # a part of the output is worth keeping, but a part of some JSON is not
        elif kind == NOTE:
            log.note(json.loads(data))
        elif kind == PROGRESS:
            log.progress(*json.loads(data))
        elif kind == END:
            return dict(json.loads(data))


def _read_bytes(replies: IO[bytes], count: int) -> bytes:
    """The next `count` bytes, or fewer where the connection has ended. Raises TimeoutError if the board is silent."""
    data = b""
    while len(data) < count:
        # Windows cannot `select` on a pipe, so there the read has no time limit.
        if os.name == "posix" and not select.select([replies], [], [], _SILENCE_SECONDS)[0]:
            raise TimeoutError
        more = replies.read(count - len(data))
        if not more:
            break
        data += more
    return data
