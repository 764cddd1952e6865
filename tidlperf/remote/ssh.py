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
from tidlperf.board.stopping import handling
from tidlperf.remote.packing import packed

_BOOTSTRAP = """python3 -c 'exec(open(0, "rb", 0, closefd=False).readline())'"""
# A command in the user's config would stand in the way of ours. The other ends a connection that hangs before it.
_SSH_OPTIONS = ("-T", "-o", "RemoteCommand=none", "-o", "ServerAliveInterval=10")
_GRACE_SECONDS, _SILENCE_SECONDS = 5, 30
_BLOCK_BYTES = 1 << 20


def _program(function: str, arguments: Sequence[object]) -> bytes:
    """One line of Python. It keeps the packed recorder in memory, so that nothing can be left on the board."""
    statements = (
        "import os, sys",
        "archive = os.memfd_create('board.pyz')",
        f"os.write(archive, {packed()!r})",
        "sys.path[0] = '/proc/%d/fd/%d' % (os.getpid(), archive)",
        f"from tidlperf.board.serving import {function}",
        f"{function}(*{tuple(arguments)!a})",
    )
    return "; ".join(statements).encode() + b"\n"


@contextlib.contextmanager
def _without_ctrl_c() -> Iterator[None]:
    """For starting ssh, which a terminal's Ctrl-C would reach too. Under ControlMaster it heeds even an ignored one."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(handling([signal.SIGINT], signal.SIG_IGN))
        if hasattr(signal, "pthread_sigmask"):
            stack.callback(
                signal.pthread_sigmask, signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            )
        yield


def run_over_ssh(host: str, job: Job, log: LogFile) -> int:
    command = [os.fsencode(word) for word in job.command]
    return _serve(host, _program("serve_record", (command, *job[1:])), (), log)


def bench_over_ssh(host: str, job: BenchJob, files: Mapping[str, Path], log: LogFile) -> int:
    """`files` are copied to the board, each under its key."""
    sizes = {name: path.stat().st_size for name, path in files.items()}
    program = _program("serve_bench", job._replace(uploads=list(sizes.items())))
    return _serve(host, program, [(files[name], size) for name, size in sizes.items()], log)


def _upload(channel: int, files: Sequence[tuple[Path, int]], log: LogFile) -> None:
    sent, total = 0, sum(size for _, size in files)
    for path, size in files:
        with path.open("rb") as file:
            for start in range(0, size, _BLOCK_BYTES):
                log.progress("copying to the board (MB)", sent // 10**6, total // 10**6)
                wanted = min(_BLOCK_BYTES, size - start)
                if len(block := file.read(wanted)) < wanted:
                    raise CannotRun(f"{path}: changed while it was being copied. Run it again.", 3)
                write_all(channel, block)
                sent += wanted


def _serve(host: str, program: bytes, files: Sequence[tuple[Path, int]], log: LogFile) -> int:
    try:
        with _without_ctrl_c():
            command, pipe = ["ssh", *_SSH_OPTIONS, "--", host, _BOOTSTRAP], subprocess.PIPE
            ssh = subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe)
    except OSError as error:
        raise CannotRun(f"ssh cannot be run ({error.strerror}). Install an OpenSSH client.", 127) from None
    assert ssh.stdin and ssh.stdout
    channel, replies = ssh.stdin.fileno(), ssh.stdout
    greeted, is_listening, signals = False, False, []

    def pass_on(number: int, _: object) -> None:
        """The second one gives up on a connection that may be dead. The board then stops the application itself."""
        signals.append(number)
        with contextlib.suppress(OSError):
            if is_listening and len(signals) == 1:
                os.write(channel, bytes([number]))
            else:
                ssh.terminate()

    with ssh, handling([signal.SIGINT, signal.SIGTERM], pass_on):
        with contextlib.suppress(OSError):  # ssh has said why
            write_all(channel, program)
        greeted = any(line.endswith(GREETING) for line in replies)  # a login script may print first
        with contextlib.suppress(BrokenPipeError):  # the connection has ended, as receiving will find
            _upload(channel, files if greeted else (), log)
        is_listening = greeted  # until now the board would take a signal's number for part of a file
        ending, why = None, f"the connection to {host} ended early"
        try:
            ending = _receive(replies, log) if greeted else None
        except TimeoutError:
            why = f"{host} has not answered for {_SILENCE_SECONDS} s, and may have hung"
            ssh.kill()
        if ending:  # a process that the application left behind may hold the connection open
            with contextlib.suppress(subprocess.TimeoutExpired):
                ssh.wait(_GRACE_SECONDS)
            ssh.terminate()
    if ending and "message" in ending:
        raise CannotRun(f"on {host}: {ending['message']}", ending["status"])
    if ending:
        return int(ending["status"])
    status = 128 + signals[0] if signals else ssh.returncode if ssh.returncode > 0 else 255
    if not greeted:
        step = f"Check that {shlex.join(['ssh', host, 'python3', '-V'])} works, and gives 3.8 or later."
        raise CannotRun(f"nothing was run on {host}." + ("" if signals else f" {step}"), status)
    say(f"{why}. The output up to that point was kept.")
    log.note({"connection_lost": True, "exit_status": status})
    return status


def _receive(replies: IO[bytes], log: LogFile) -> dict[str, Any] | None:
    """Returns how the run ended, or None when the connection ended first."""
    while len(head := _next_bytes(replies, PACKET.size)) == PACKET.size:
        kind, length = PACKET.unpack(head)
        data = _next_bytes(replies, length)
        if kind == OUTPUT:
            log.output(data)
        elif len(data) == length and kind == NOTE:
            log.note(json.loads(data))
        elif len(data) == length and kind == PROGRESS:
            log.progress(*json.loads(data))
        elif len(data) == length and kind == END:
            return dict(json.loads(data))
    return None


def _next_bytes(replies: IO[bytes], count: int) -> bytes:
    """Fewer where the connection has ended."""
    data = b""
    while len(data) < count:
        if os.name == "posix" and not select.select([replies], [], [], _SILENCE_SECONDS)[0]:
            raise TimeoutError
        if not (more := replies.read(count - len(data))):
            break
        data += more
    return data
