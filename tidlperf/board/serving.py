"""The board's end of `--ssh`.

A job comes on standard input, and after it each byte is a signal's number. What goes back is a greeting, and then
packets: a kind, a length, and that many bytes.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import struct
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

from tidlperf.board.job import CannotRun, Job, write_all
from tidlperf.board.running import run

GREETING = b"\0tidlperf-record\n"
PACKET = struct.Struct(">cI")
OUTPUT, NOTE, END, ALIVE = b"o", b"n", b"e", b"a"
_HEARTBEAT_SECONDS = 2


class Connection:
    """The board's end. When it is lost, the application is stopped, and what that prints goes nowhere."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def keep_alive(self) -> None:
        """So that an application that prints nothing can be told from a board that hangs."""
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            self.send(ALIVE, b"")

    def output(self, data: bytes) -> None:
        self.send(OUTPUT, data)

    def note(self, facts: Mapping[str, Any]) -> None:
        self.send(NOTE, json.dumps(facts).encode())

    def send(self, kind: bytes, data: bytes) -> None:
        with self._lock, contextlib.suppress(OSError):
            write_all(1, PACKET.pack(kind, len(data)) + data)


def serve(command: Sequence[bytes], *options: Any) -> None:
    """What runs on the board. The arguments come as bytes, since its locale may be another."""
    connection = Connection()
    write_all(1, GREETING)
    threading.Thread(target=connection.keep_alive, daemon=True).start()
    try:
        job = Job([os.fsdecode(word) for word in command], *options)
        ending: dict[str, object] = {"status": run(job, connection, served=True)}
    except CannotRun as error:
        ending = {"status": error.status, "message": str(error)}
    connection.send(END, json.dumps(ending).encode())
