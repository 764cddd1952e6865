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
_TAIL_BYTES = 32  # of the output so far, so that a header is found where two reads divide it
_ORDINARY_ENDINGS = (0, 130, 143)  # an application that loops is stopped with Ctrl-C or kill


class Destination:
    """Decides where a log is saved, and what becomes of an earlier recording of that name.

    During the run, the new log is written beside the earlier one. The earlier one is destroyed only if the run ends
    with status 0, and the new log has every kind of content (`_CONTENTS`) that the earlier one had.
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
        self._wanted = wanted
        self.path = wanted  # where the log is now: beside an earlier recording until `settle` moves it
        self._target = wanted  # the file that `wanted` names, through any link
        if wanted.is_symlink():
            self._target = Path(os.path.realpath(wanted))
        wanted.parent.mkdir(parents=True, exist_ok=True)
        self._created = not wanted.exists()  # whether the file at `path` is ours, so that `abandon` may remove it
        if wanted.is_file() and wanted.stat().st_size:
            if not self._target_is_recording():
                remedy = "Choose another output name, or remove that file."
                raise CannotRun(f"{wanted}: already exists, and is not a recording. {remedy}", status=3)
            self.path = self._new_side_file("new")
            self._created = True

    def _target_is_recording(self) -> bool:
        with self._target.open("rb") as file:
            return file.read(len(self._START)) == self._START

    def _new_side_file(self, suffix: str) -> Path:
        """Creates an empty file beside the target, under the first free name of `.new`, `.new-2` and so on."""
        path = Path(f"{self._target}.{suffix}")
        number = 1
        while True:
            with contextlib.suppress(FileExistsError):
                path.touch(exist_ok=False)
                return path
            number += 1
            path = Path(f"{self._target}.{suffix}-{number}")

    def _contents(self, path: Path) -> set[re.Pattern[bytes]]:
        """Which of the `_CONTENTS` patterns occur in a recording."""
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
            return {kind for kind in self._CONTENTS if kind.search(log)}

    def abandon(self) -> None:
        """Removes the empty file that was created for a run that never started."""
        if self._created:
            self.path.resolve().unlink()

    def settle(self, status: int, *, whole: bool) -> str:
        """Gives the new log the wanted name, unless the run failed. `whole` says that all of the log was written.

        It returns a sentence on what became of an earlier recording, or "" if there was none or it was replaced.
        """
        if self.path == self._wanted:  # there was no earlier recording
            return ""
        outcome = f" {self._wanted} is unchanged."
        with contextlib.suppress(OSError, ValueError):
            # The target is checked again, since another file may have taken its name during the run.
            if not (whole and status in _ORDINARY_ENDINGS and self._target_is_recording()):
                return outcome
            earlier_contents = self._contents(self._target)
            new_contents = self._contents(self.path)
            holds_less = not earlier_contents <= new_contents
            was_stopped = status != 0
            # A run that was interrupted takes the name only if it recorded something, and no less than the earlier one.
            if was_stopped and (holds_less or not new_contents):
                return outcome
            # After status 0 even a log that holds less takes the name, or a script would go on to report the old one.
            if holds_less or was_stopped:
                previous = self._target.replace(self._new_side_file("previous"))
                outcome = f" The earlier one is now {previous.name}."
                self.path.replace(self._target)
            else:
                self.path.replace(self._target)
                outcome = ""
            self.path = self._wanted
        return outcome


class LogFile:
    """Writes a run's output to its file and to the screen. When either fails, the command still runs to its end."""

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
            raise CannotRun(f"{path}: cannot be written ({error.strerror}). Choose another place.", status=3) from None
        self._started = False  # something has been saved
        self._showing = progress_line is None  # the output is copied to the screen
        self._tail = b"\n"  # the last few bytes that were saved

    @property
    def path(self) -> Path:
        return self._destination.path

    def output(self, data: bytes) -> None:
        """Saves and shows a piece of the command's output, and counts the tables in it."""
        # The end of the earlier output is searched too, since a header may be split between two pieces.
        for header in _HEADER.finditer(self._tail + data):
            if header.end() > len(self._tail):  # one that ends within the tail is counted already
                self.tables += 1
        self._save(data)
        try:
            if self._showing:
                write_all(1, data)
        except OSError:
            self._showing = False

    def note(self, facts: Mapping[str, Any]) -> None:
        """Saves facts as a line of their own, and keeps those that the closing message needs."""
        self.calls += len(facts.get("calls", ()))
        self.bench_ms += [took_us / 1000 for took_us, *_ in facts.get("bench_calls", ())]
        if failure := facts.get("bench_failure"):
            self.failure = ": ".join(filter(None, failure.values()))  # the cause, and any detail
        line_break = b"" if self._tail.endswith(b"\n") else b"\n"
        self._save(line_break + f"# tidlperf-record {FORMAT_VERSION} {json.dumps(facts)}\n".encode())

    def progress(self, stage: str, done: int, total: int) -> None:
        if self._progress_line:
            self._progress_line.show(stage, done, total)

    def _save(self, data: bytes) -> None:
        """Appends to the file. The first error is kept in `error`, and nothing is written after it."""
        self._tail = (self._tail + data)[-_TAIL_BYTES:]
        self._started = True
        try:
            if not self.error:
                write_all(self._file.fileno(), data)
        except OSError as error:
            self.error = error

    def close(self, status: int) -> str:
        """Closes the file and gives it its final name. Returns a sentence on an earlier recording, or ""."""
        self._file.close()
        if self._progress_line:
            self._progress_line.clear()
        if not self._started:
            self._destination.abandon()
            return ""
        return self._destination.settle(status, whole=not self.error)


def record(job: Job, output: Path, run: Callable[[Job, LogFile], int]) -> int:
    """Records a job in `output`, says what was saved, and returns the exit status. `run` runs it, here or by ssh."""
    status = 1  # if `run` raises, the log is closed as that of a failed run
    try:
        if job.seconds is not None and not 0 < job.seconds < 1e9:
            raise CannotRun(f"--seconds must be above 0, but is {job.seconds}.", status=2)
        if os.path.realpath(output) in map(os.path.realpath, job.command):
            raise CannotRun(f"{output}: is part of the command. Choose another output name.", status=3)
        log = LogFile(output)
        try:
            status = run(job, log)
        finally:
            about_earlier = log.close(status)
    except CannotRun as error:
        say(str(error))
        return error.status
    if log.error:
        say(f"{log.path}: is cut short ({log.error.strerror}).{about_earlier} Make room, and record again.")
        return status or 3  # a cut log is a failure, even if the command succeeded
    say(_closing_message(log, job, status, about_earlier))
    return status


def record_bench(name: str, output: Path, run: Callable[[LogFile], int]) -> tuple[LogFile, int]:
    """Records the bench that `run` runs of the model `name`. Returns the recording and the exit status."""
    status = 1  # if `run` raises, the log is closed as that of a failed run
    log = LogFile(output, ProgressLine(name))
    try:
        status = run(log)
    finally:
        # An interrupted bench has no times, so it counts as failed, and never replaces an earlier recording.
        about_earlier = log.close(1 if status else 0)
    if log.error:
        raise CannotRun(
            f"{log.path}: is cut short ({log.error.strerror}).{about_earlier} Make room, and run it again.", status=3
        )
    say(f"saved the recording in {log.path}.{about_earlier}")
    return log, status


def _dated_path(folder: Path, name: str) -> Path:
    """A path in `folder` that no file has yet, made of a model's name and the time."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    path = folder / f"{stem}.txt"
    number = 1
    while os.path.lexists(path):
        number += 1
        path = folder / f"{stem}-{number}.txt"
    return path


def recording_path(trace: str | None, name: str, *, is_only_model: bool) -> Path:
    """Where the bench of the model `name` is saved. `trace` is the user's --trace option.

    For a single model, `trace` may name the file. Otherwise it is a folder, in which the file gets a dated name.
    """
    if trace and is_only_model:
        is_folder = trace.endswith(("/", os.sep)) or Path(trace).is_dir()
        if not is_folder:
            return Path(trace)
    return _dated_path(Path(trace or ""), name)


def _closing_message(log: LogFile, job: Job, status: int, about_earlier: str) -> str:
    """Says what was saved, and which command comes next. `about_earlier` is a sentence on an earlier recording."""
    name = str(log.path)
    argument = f"./{name}" if name.startswith("-") else name  # or it would be read as an option
    report = shlex.join(["tidlperf", "report", argument])
    if log.tables:
        tables = "tables" if log.tables > 1 else "table"
        return f"saved {log.tables:,} {tables} in {name}.{about_earlier} Next: {report}"
    if log.calls and not job.enable_tracing:
        calls = "calls" if log.calls > 1 else "call"
        saved = f"saved the times of {log.calls:,} {calls} in {name}."
        return f"{saved}{about_earlier} Next, with a trace if you have one: {report}"
    failed = f" The command ended with status {status}." if status else ""
    hint = "" if job.enable_tracing else " Tables need --enable-tracing, or debug_level = 1 in the application."
    return f"saved 0 tables in {name}.{failed}{about_earlier}{hint} Next, for the cause: {report}"
