"""The file that a recording goes to, and what becomes of an earlier one."""

from __future__ import annotations

import contextlib
import json
import mmap
import os
import re
import shlex
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from tidlperf.board.job import CannotRun, Job, ProgressLine, say, write_all

FORMAT_VERSION = 1
_HEADER = re.compile(rb"Layer Cycles *,|KernelCycles +DMAPipeup")  # TIDL's, or TVM's own
_ORDINARY_ENDINGS = (0, 130, 143)  # an application that loops is stopped with Ctrl-C or kill


class Destination:
    """Where a log is saved, and what becomes of an earlier one, which stays where it is until the run has ended.

    Only a run that ends with status 0, and holds every kind of thing that the earlier recording did, destroys that.
    """

    _START = b"# tidlperf-record"
    _CONTENTS = (
        _HEADER,
        # A table with a row.
        re.compile(rb"Layer Cycles *,.*\n.{0,200}?\d *, *\d+ *,|DMAPipeup.*\n.{0,200}?\d +\w+ +\d+ +\d"),
        re.compile(rb"Sum of Layer Cycles|End TIDL Layer Trace"),  # a table that came to its end
        re.compile(rb'"loops": \[\{|"samples": \[\['),  # a loop that --profile-loop noted
        re.compile(rb'"loops": \[\{|"(?:bench_)?calls": \[\['),  # calls that were timed
        re.compile(rb"dl-inference"),  # a loop that TI's applications timed
    )

    def __init__(self, wanted: Path) -> None:
        self.path = self._wanted = wanted
        self._target = Path(os.path.realpath(wanted)) if wanted.is_symlink() else wanted
        wanted.parent.mkdir(parents=True, exist_ok=True)
        self._created = not wanted.exists()
        if wanted.is_file() and wanted.stat().st_size:
            if not self._is_recording():
                remedy = "Choose another output name, or remove that file."
                raise CannotRun(f"{wanted}: already exists, and is not a recording. {remedy}", 3)
            self.path, self._created = self._new_side_file("new"), True

    def _is_recording(self) -> bool:
        with self._target.open("rb") as file:
            return file.read(len(self._START)) == self._START

    def _new_side_file(self, suffix: str) -> Path:
        """An empty file, under the first of `.new`, `.new-2` and so on that is free."""
        path, number = Path(f"{self._target}.{suffix}"), 1
        while True:
            with contextlib.suppress(FileExistsError):
                path.touch(exist_ok=False)
                return path
            number += 1
            path = Path(f"{self._target}.{suffix}-{number}")

    def _contents(self, path: Path) -> set[re.Pattern[bytes]]:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
            return {kind for kind in self._CONTENTS if kind.search(log)}

    def abandon(self) -> None:
        """For a run that never started."""
        if self._created:
            self.path.resolve().unlink()

    def settle(self, status: int, *, whole: bool) -> str:
        """Gives the log the wanted name, unless the run failed. Returns what became of an earlier recording."""
        if self.path == self._wanted:
            return ""
        fate = f" {self._wanted} is unchanged."
        with contextlib.suppress(OSError, ValueError):
            if not (whole and status in _ORDINARY_ENDINGS and self._is_recording()):
                return fate
            earlier, new = self._contents(self._target), self._contents(self.path)
            holds_less = not earlier <= new
            if status and (holds_less or not new):
                return fate
            # After status 0 even a log that holds less takes the name, or a script would go on to report the old one.
            if holds_less or status:
                previous = self._target.replace(self._new_side_file("previous"))
                fate = f" The earlier one is now {previous.name}."
                self.path.replace(self._target)
            else:
                self.path.replace(self._target)
                fate = ""
            self.path = self._wanted
        return fate


class LogFile:
    """The file and the screen. When either fails, the command still runs to its end."""

    def __init__(self, path: Path, progress_line: ProgressLine | None = None) -> None:
        """With a `progress_line`, the screen shows that in place of the command's output."""
        self._progress_line = progress_line
        self.error: OSError | None = None
        self.tables = 0
        self.calls = 0
        self.bench_ms: list[float] = []
        self.failure = ""  # of a bench
        try:
            self._destination = Destination(path)
            self._file: BinaryIO = self.path.open("ab", buffering=0)
        except OSError as error:
            raise CannotRun(f"{path}: cannot be written ({error.strerror}). Choose another place.", 3) from None
        self._started = False
        self._showing = progress_line is None
        self._tail = b"\n"

    @property
    def path(self) -> Path:
        return self._destination.path

    def output(self, data: bytes) -> None:
        self.tables += sum(found.end() > len(self._tail) for found in _HEADER.finditer(self._tail + data))
        self._save(data)
        try:
            if self._showing:
                write_all(1, data)
        except OSError:
            self._showing = False

    def note(self, facts: Mapping[str, Any]) -> None:
        self.calls += len(facts.get("calls", ()))
        self.bench_ms += [call[0] / 1000 for call in facts.get("bench_calls", ())]
        if failure := facts.get("bench_failure"):
            self.failure = ": ".join(filter(None, failure.values()))
        start = b"" if self._tail.endswith(b"\n") else b"\n"
        self._save(start + f"# tidlperf-record {FORMAT_VERSION} {json.dumps(facts)}\n".encode())

    def progress(self, stage: str, done: int, total: int) -> None:
        if self._progress_line:
            self._progress_line.show(stage, done, total)

    def _save(self, data: bytes) -> None:
        self._tail = (self._tail + data)[-32:]
        self._started = True
        try:
            if not self.error:
                write_all(self._file.fileno(), data)
        except OSError as error:
            self.error = error

    def close(self, status: int) -> str:
        """Returns what became of an earlier recording."""
        self._file.close()
        if self._progress_line:
            self._progress_line.clear()
        if not self._started:
            self._destination.abandon()
            return ""
        return self._destination.settle(status, whole=not self.error)


def record(job: Job, output: Path, run: Callable[[Job, LogFile], int]) -> int:
    """`run` runs the job, here or on a board. Returns the exit status."""
    status = 1
    try:
        if job.seconds is not None and not 0 < job.seconds < 1e9:
            raise CannotRun(f"--seconds must be above 0, but is {job.seconds}.", 2)
        if os.path.realpath(output) in map(os.path.realpath, job.command):
            raise CannotRun(f"{output}: is part of the command. Choose another output name.", 3)
        log = LogFile(output)
        try:
            status = run(job, log)
        finally:
            earlier = log.close(status)
    except CannotRun as error:
        say(str(error))
        return error.status
    if log.error:
        say(f"{log.path}: is cut short ({log.error.strerror}).{earlier} Make room, and record again.")
        return status or 3
    say(_last_line(log, job, status, earlier))
    return status


def record_bench(name: str, output: Path, run: Callable[[LogFile], int]) -> tuple[LogFile, int]:
    """`run` runs a bench of the model of that name. Returns its recording and its exit status."""
    status = 1
    log = LogFile(output, ProgressLine(name))
    try:
        status = run(log)
    finally:
        earlier = log.close(1 if status else 0)  # a bench that was stopped holds no time
    if log.error:
        raise CannotRun(f"{log.path}: is cut short ({log.error.strerror}).{earlier} Make room, and run it again.", 3)
    say(f"saved the recording in {log.path}.{earlier}")
    return log, status


def _dated_path(folder: Path, name: str) -> Path:
    """For a model's new recording. No file has that name yet."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    path, number = folder / f"{stem}.txt", 1
    while os.path.lexists(path):
        number += 1
        path = folder / f"{stem}-{number}.txt"
    return path


def recording_path(trace: str | None, name: str, *, is_only_model: bool) -> Path:
    """`trace` is a file, or else a folder for dated recordings."""
    if trace and is_only_model and not (trace.endswith(("/", os.sep)) or Path(trace).is_dir()):
        return Path(trace)
    return _dated_path(Path(trace or ""), name)


def _last_line(log: LogFile, job: Job, status: int, earlier: str) -> str:
    name = str(log.path)
    report = shlex.join(["tidlperf", "report", f"./{name}" if name.startswith("-") else name])
    if log.tables:
        return f"saved {log.tables:,} table{'s' if log.tables > 1 else ''} in {name}.{earlier} Next: {report}"
    if log.calls and not job.enable_tracing:
        calls = f"{log.calls:,} call{'s' if log.calls > 1 else ''}"
        return f"saved the times of {calls} in {name}.{earlier} Next, with a trace if you have one: {report}"
    failed = f" The command ended with status {status}." if status else ""
    hint = "" if job.enable_tracing else " Tables need --enable-tracing, or debug_level = 1 in the application."
    return f"saved 0 tables in {name}.{failed}{earlier}{hint} Next, for the cause: {report}"
