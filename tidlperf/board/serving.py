"""The board's end of `--ssh`.

A job comes on standard input, with any files that it lists, and after it each byte is a signal's number. What goes back
is a greeting, and then packets: a kind, a length, and that many bytes.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import struct
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tidlperf.board.bench.passes import bench
from tidlperf.board.job import BenchJob, CannotRun, Job, write_all
from tidlperf.board.running import run

GREETING = b"\0tidlperf-record\n"
PACKET = struct.Struct(">cI")
OUTPUT, NOTE, PROGRESS, END, ALIVE = b"o", b"n", b"p", b"e", b"a"
_HEARTBEAT_SECONDS = 2


class Connection:
    """The board's end of the connection. Once that is lost, whatever is sent is dropped."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def keep_alive(self) -> None:
        """Sends a heartbeat for ever, so that the PC can tell a silent application from a board that hangs."""
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # signals are for the main thread
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            self.send(ALIVE, b"")

    def output(self, data: bytes) -> None:
        self.send(OUTPUT, data)

    def note(self, facts: Mapping[str, Any]) -> None:
        self.send(NOTE, json.dumps(facts).encode())

    def progress(self, stage: str, done: int, total: int) -> None:
        self.send(PROGRESS, json.dumps([stage, done, total]).encode())

    def send(self, kind: bytes, data: bytes) -> None:
        with self._lock, contextlib.suppress(OSError):
            write_all(1, PACKET.pack(kind, len(data)) + data)


def serve_record(command: Sequence[bytes], *options: Any) -> None:
    """Records a command for the PC. `options` are the other fields of `Job`, in order.

    The command's words come as bytes, since the board's locale may differ from the PC's.
    """
    job = Job([os.fsdecode(word) for word in command], *options)
    _serve(lambda connection: run(job, connection, served=True))


def serve_bench(*fields: Any) -> None:
    _serve(lambda connection: bench(BenchJob(*fields), connection, served=True))


def _serve(run_job: Callable[[Connection], int]) -> None:
    """Greets the PC, runs the job, and sends how it ended."""
    connection = Connection()
    write_all(1, GREETING)
    threading.Thread(target=connection.keep_alive, daemon=True).start()
    try:
        ending: dict[str, object] = {"status": run_job(connection)}
    except CannotRun as error:
        ending = {"status": error.status, "message": str(error)}
    connection.send(END, json.dumps(ending).encode())
