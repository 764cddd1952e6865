"""Puts the hook where the application's Python finds it, and afterwards notes what it saw."""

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
from tidlperf.board.call_sites import Sources
from tidlperf.board.host import read_text
from tidlperf.board.job import ROWS_A_LINE, CannotRun, Job, Sink, say

_MODULES = ("__init__", "calls", "events", "figures", "importing", "runtimes", "sampler")
_MOST_PROCESSES, _MOST_PLACEMENTS = 16, 16
_OUT_OF_REACH = (
    "The hook cannot reach C++, python -E, -I or -S, or a script that replaces PYTHONPATH: for a login script, give "
    "--login in place of bash -l."
)


@contextlib.contextmanager
def hooked(job: Job, environment: Mapping[str, str], sink: Sink) -> Iterator[dict[str, str]]:
    """The environment that installs the hook. At its end, what the hook saw is noted and said."""
    with contextlib.ExitStack() as stack:
        try:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tidlperf-")))
            _install(folder, job)
        except OSError as error:
            raise CannotRun(f"the hook needs a temporary folder ({error.strerror}). Set TMPDIR.", 3) from None
        path = os.pathsep.join(filter(None, (str(folder), environment.get("PYTHONPATH"))))
        # Under TFLite and TVM, the runtime keeps its own figures of each call only when asked.
        yield {"TIDL_RT_PERFSTATS": "1", **environment, "PYTHONPATH": path}
        files = sorted(folder.glob("events-*"), key=lambda file: -file.stat().st_size)[:_MOST_PROCESSES]
        processes = [_events_in(file) for file in files]
        _note_options(processes, job, sink)
        sources = Sources(job.command)
        for number, events in enumerate(processes):
            _note_calls(number, events, sources, sink)
        if job.profile_loop and not any(events["call"] for events in processes):
            say(f"--profile-loop saw no Python process call a model. {_OUT_OF_REACH}")


def _install(folder: Path, job: Job) -> None:
    package = folder / "_tidlperf_hook"
    package.mkdir()
    for name in (*_MODULES, "sitecustomize"):
        source = pkgutil.get_data(hook.__name__, f"{name}.py") or b""
        (package if name in _MODULES else folder).joinpath(f"{name}.py").write_bytes(source)
    if job.enable_tracing:
        (folder / "tracing").touch()
    if job.profile_loop:
        (folder / "sampling").touch()


def _events_in(file: Path) -> dict[str, list[Any]]:
    events: dict[str, list[Any]] = defaultdict(list)
    for line in read_text(file).splitlines():
        with contextlib.suppress(SyntaxError, ValueError):  # a kill or a full disk may have cut it
            kind, *fields = ast.literal_eval(line)
            events[kind].append(tuple(fields))
    return events


def _note_options(processes: Sequence[Mapping[str, list[Any]]], job: Job, sink: Sink) -> None:
    def distinct(kind: str) -> list[Any]:
        return list(dict.fromkeys(fields for events in processes for fields in events[kind]))

    if placements := distinct("placement")[:_MOST_PLACEMENTS]:
        sink.note({"placements": [dict(zip(("folder", "core", "first_core"), fields)) for fields in placements]})
    if distinct("cpu-first"):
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
        none = "no Python process gave TIDL to ONNX Runtime, TFLite or tidlruntime, or imported TVM."
        say(f"--enable-tracing found nothing to change: {none} {_OUT_OF_REACH}")


def _note_calls(process: int, events: Mapping[str, list[Any]], sources: Sources, sink: Sink) -> None:
    """`trace/calls.py` names the fields of each row. Times are in microseconds."""
    threads: dict[int, int] = {}

    def with_thread_numbers(rows: list[Any]) -> list[Any]:
        return [[threads.setdefault(thread, len(threads)), *rest] for thread, *rest in rows]

    places = [
        [number, Path(file).name[:100], function[:100], line, in_library, caller[:100], sources.callees(file, line)]
        for number, file, function, line, in_library, caller in events["place"]
    ]
    tables = {
        "models": (events["model"], 20),
        "sites": ([{"number": number, **sources.describe(stack)} for number, stack in events["site"]], 20),
        "places": (places, 20),
        "calls": (with_thread_numbers(events["call"]), ROWS_A_LINE),
        "samples": (with_thread_numbers(events["sample"]), ROWS_A_LINE),
    }
    for (switch_us,) in events["switch"][:1]:
        sink.note({"process": process, "switch_us": switch_us})
    for name, (rows, size) in tables.items():
        for start in range(0, len(rows), size):
            sink.note({"process": process, name: rows[start : start + size]})
