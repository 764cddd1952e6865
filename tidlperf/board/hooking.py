"""Puts the hook where the application's Python finds it, and afterwards notes what it saw.

The hook is the package `board/hook`. It runs inside the application, and writes a file of events for each process. To
"note" a fact is to write it into the recording.
"""

from __future__ import annotations

import ast
import contextlib
import os
import pkgutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tidlperf.board import hook
from tidlperf.board.call_sites import SourceFiles
from tidlperf.board.host import read_text
from tidlperf.board.job import ROWS_A_LINE, CannotRun, Job, Sink, say

_MODULES = ("__init__", "calls", "events", "figures", "importing", "runtimes", "sampler")
_MOST_PROCESSES, _MOST_PLACEMENTS = 16, 16
_LONG_ROWS_A_LINE = 20  # for rows that hold paths and names
_OUT_OF_REACH = (
    "The hook cannot reach C++, python -E, -I or -S, or a script that replaces PYTHONPATH: for a login script, give "
    "--login in place of bash -l."
)


@contextlib.contextmanager
def hook_installed(job: Job, environment: Mapping[str, str], sink: Sink) -> Iterator[dict[str, str]]:
    """Yields the environment that installs the hook. Afterwards it writes what the hook saw to `sink`."""
    with contextlib.ExitStack() as stack:
        try:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tidlperf-")))
            _install(folder, job)
        except OSError as error:
            raise CannotRun(f"the hook needs a temporary folder ({error.strerror}). Set TMPDIR.", status=3) from None
        path = os.pathsep.join(filter(None, (str(folder), environment.get("PYTHONPATH"))))
        # TFLite and TVM time their own calls only with TIDL_RT_PERFSTATS. A value that the user has set wins.
        yield {"TIDL_RT_PERFSTATS": "1", **environment, "PYTHONPATH": path}
        # The application has ended. If it had too many processes, those with the most events are kept.
        largest_first = sorted(folder.glob("events-*"), key=lambda file: -file.stat().st_size)
        processes = [_events_in(file) for file in largest_first[:_MOST_PROCESSES]]
        _note_options(processes, job, sink)
        sources = SourceFiles(job.command)
        for number, events in enumerate(processes):
            _note_calls(number, events, sources, sink)
        if job.profile_loop and not any(events["call"] for events in processes):
            say(f"--profile-loop saw no Python process call a model. {_OUT_OF_REACH}")


def _install(folder: Path, job: Job) -> None:
    """Copies the hook into `folder`, with an empty file for each of its features that the job turns on."""
    package = folder / "_tidlperf_hook"
    package.mkdir()
    for name in (*_MODULES, "sitecustomize"):
        source = pkgutil.get_data(hook.__name__, f"{name}.py") or b""
        # sitecustomize.py goes beside the package, where Python imports it by itself at start-up.
        destination = package if name in _MODULES else folder
        (destination / f"{name}.py").write_bytes(source)
    if job.enable_tracing:
        (folder / "tracing").touch()
    if job.profile_loop:
        (folder / "sampling").touch()


def _events_in(file: Path) -> dict[str, list[Any]]:
    """The fields of each event in one process's file, by the event's kind."""
    events: dict[str, list[Any]] = defaultdict(list)
    for line in read_text(file).splitlines():
        with contextlib.suppress(SyntaxError, ValueError):  # a kill or a full disk may have cut the line
            kind, *fields = ast.literal_eval(line)
            events[kind].append(tuple(fields))
    return events


def _note_options(processes: Sequence[Mapping[str, list[Any]]], job: Job, sink: Sink) -> None:
    """Notes the runtime options that the hook saw or changed, and tells the user what was changed."""

    def distinct(kind: str) -> list[Any]:
        """The fields of all processes' events of one kind, without repeats."""
        return list(dict.fromkeys(fields for events in processes for fields in events[kind]))

    placements = distinct("placement")[:_MOST_PLACEMENTS]
    if placements:
        sink.note({"placements": [dict(zip(("folder", "core", "first_core"), fields)) for fields in placements]})
    if distinct("cpu-first"):  # ONNX Runtime gives each node to the first provider that can run it
        sink.note({"cpu_provider_first": True})
        say(
            "CPUExecutionProvider is listed before TIDL's provider, so it takes every node. List "
            "TIDLExecutionProvider first."
        )
    if not job.enable_tracing:
        return
    changes = [text for (text,) in distinct("change")]
    sink.note({"tracing_enabled": bool(changes)})
    if changes:
        say(f"--enable-tracing set {'; '.join(changes)}.")
    else:
        reason = "no Python process gave TIDL to ONNX Runtime, TFLite or tidlruntime, or imported TVM."
        say(f"--enable-tracing found nothing to change: {reason} {_OUT_OF_REACH}")


def _note_calls(process: int, events: Mapping[str, list[Any]], sources: SourceFiles, sink: Sink) -> None:
    """Notes one process's models, calls and stack samples. `trace/calls.py` names the fields of each row."""
    threads: dict[int, int] = {}

    def with_thread_numbers(rows: list[Any]) -> list[Any]:
        """The rows, with each thread's id replaced by a number that counts from 0."""
        return [[threads.setdefault(thread, len(threads)), *rest] for thread, *rest in rows]

    places = [
        [number, Path(file).name[:100], function[:100], line, in_library, caller[:100], sources.callees(file, line)]
        for number, file, function, line, in_library, caller in events["place"]
    ]
    sites = [{"number": number, **sources.loops_around(stack)} for number, stack in events["site"]]
    tables = {
        "models": (events["model"], _LONG_ROWS_A_LINE),
        "sites": (sites, _LONG_ROWS_A_LINE),
        "places": (places, _LONG_ROWS_A_LINE),
        "calls": (with_thread_numbers(events["call"]), ROWS_A_LINE),
        "samples": (with_thread_numbers(events["sample"]), ROWS_A_LINE),
    }
    # The sampler notes Python's switch interval (how long a thread may hold the GIL) once, as it starts.
    if events["switch"]:
        (switch_us,) = events["switch"][0]
        sink.note({"process": process, "switch_us": switch_us})
    # Each table is written in several notes, since the reader limits the length of a line.
    for name, (rows, rows_a_line) in tables.items():
        for start in range(0, len(rows), rows_a_line):
            sink.note({"process": process, name: rows[start : start + rows_a_line]})
