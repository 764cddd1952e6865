"""The steps that commands share: reading with a progress bar, writing, and reporting errors."""

import contextlib
import functools
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from msgspec.structs import replace

from tidlperf import formats
from tidlperf.errors import InputError, TidlperfError, UsageError
from tidlperf.files import has_content, path_text, write_or_discard, write_together
from tidlperf.inputs.request import Request, Source
from tidlperf.messages import Audience
from tidlperf.notices import Notice, once_for_all_runs
from tidlperf.views.document import Screen, View
from tidlperf.views.text import printable

if TYPE_CHECKING:
    from tidlperf.comparison.gate import Outcome
    from tidlperf.inputs.loading import Loaded
    from tidlperf.inputs.runs import Run

_MOST_WARNINGS = 6
_PATIENCE_SECONDS = 1.0
_WIDEST = 120
_UNFINISHED = InputError("unfinished", "tidlperf was stopped, or crashed, before it had a result. See the job's log.")


def screen(output: Path | None) -> Screen:
    if output or sys.stdout is None:
        return Screen()
    terminal = sys.stdout.isatty()
    width = shutil.get_terminal_size().columns
    colour = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    if colour and sys.platform == "win32":
        from rich.console import detect_legacy_windows

        colour = not detect_legacy_windows()
    return Screen(max(40, min(width, _WIDEST)), colour, _speaks_utf8())


def _speaks_utf8() -> bool:
    """Python writes UTF-8 under the C locale too, where the terminal may not read it."""
    plain_locale = os.environ.get("LC_ALL") in ("C", "POSIX") and not os.environ.get("PYTHONIOENCODING")
    return (sys.stdout.encoding or "").lower().replace("-", "") == "utf8" and not plain_locale


def say(message: str) -> None:
    with contextlib.suppress(OSError):
        print(printable(message), file=sys.stderr)


def emit(content: bytes) -> None:
    if sys.stdout is None:
        return
    try:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python reports it again on its way out
        if not isinstance(error, BrokenPipeError):  # a reader that has seen enough is no error
            raise InputError("unwritable", f"standard output: cannot be written ({error.strerror}).") from None


@contextlib.contextmanager
def reporting_errors(as_json: bool = False) -> Iterator[None]:
    try:
        try:
            yield
        except MemoryError:
            raise InputError("too-large", "The input does not fit in memory. Pass a part of it.") from None
    except TidlperfError as error:
        text = Audience.COMMAND_LINE.say(error.said)
        say(f"error: {text}")
        if as_json:
            from tidlperf.store.common import error_json

            with contextlib.suppress(InputError):
                emit(error_json(error.code, text).encode())
        raise SystemExit(2 if isinstance(error, UsageError) else 3) from error
    except KeyboardInterrupt:
        raise SystemExit(130) from None


class ProgressBar:
    """A bar on a terminal's stderr, which appears only once the work has taken a second."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._done = 0
        self._display: Any = None
        self._timer = threading.Timer(_PATIENCE_SECONDS, self._show)

    def __enter__(self) -> "ProgressBar":
        if sys.stderr and sys.stderr.isatty():
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        if self._timer.is_alive():
            self._timer.join()
        if self._display:
            self._display.stop()

    def __call__(self, more: int, total: int | None) -> None:
        self._done += more
        if self._display:
            self._display.update(self._display.task_ids[0], completed=self._done, total=total)

    def _show(self) -> None:
        from rich import progress
        from rich.console import Console

        columns = (
            "{task.description}",
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
        )
        display = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        display.add_task(self._label, total=None)
        display.start()
        self._display = display


def read(request: Request, traces: Sequence[Source] | None, outputs: Sequence[formats.Output] = ()) -> "Loaded":
    from tidlperf.inputs.loading import load_request

    sources = ["-" if str(trace) == "-" else trace for trace in traces or ()]
    with ProgressBar("Reading") as progress:
        hashed = not outputs or any(output.form.shows_hashes for output in outputs)
        return load_request(replace(request, traces=sources), progress, hashed=hashed)


def write(
    subject: "formats.Subject",
    runs: Sequence["Run"],
    outputs: Sequence[formats.Output],
    view: View | None = None,
    outcomes: Sequence["Outcome"] = (),
) -> None:
    """Ends with its gates' verdicts, where a CI log shows them. If one output is refused, none is written."""
    error = next((outcome.error for outcome in outcomes if outcome.error), None)
    failed = any(not outcome.passed and not outcome.error for outcome in outcomes)
    view = replace(view or View(), checks=[check for outcome in outcomes for check in outcome.checks])
    if error and not failed:  # standard output has room for one JSON document, which is then the error
        outputs = [output for output in outputs if output.form.name != "json" or output.file]
    check_targets(outputs, subject.kind, [path for run in runs for path in run.paths])
    contents = []
    with ProgressBar("Drawing"):
        for output in outputs:
            stays_here = output.form.name == "text" and not output.path
            contents.append(
                formats.render(subject, output.form, replace(view, screen=screen(output.path), stays_here=stays_here))
            )
    if all(output.file or not output.form.shows_warnings for output in outputs):
        echo_warnings(subject.warnings)
    for output in outputs:
        if output.form.note and subject.kind == "report":
            note = output.form.note(subject)
            if note:
                say(note)
    _deliver(outputs, contents)
    for outcome in outcomes:
        if failed or outcome.error is None or outcome.error is not error:
            say(outcome.message)
    if failed:
        raise typer.Exit(1)
    if error:
        raise _NoVerdict(error.code, error.said)


class _NoVerdict(InputError):
    """A gate could not judge. The outputs are written, and say so."""


def check_targets(outputs: Sequence[formats.Output], kind: str, inputs: Sequence[Path]) -> None:
    for output in outputs:
        if output.file:
            formats.check_target(output.file, output.form, kind, inputs)


def _deliver(outputs: Sequence[formats.Output], contents: Sequence[bytes]) -> None:
    """Files come first, so that standard output is still free for an error."""
    for_files, for_stdout = [], []
    for output, content in zip(outputs, contents, strict=True):
        if output.file:
            for_files.append((output.file, formats.for_path(content, output.form, output.file)))
        else:
            for_stdout.append(content)
    write_together(for_files)
    for path, _ in for_files:
        say(f"Wrote {path_text(path)}")
    for content in for_stdout:
        emit(content)


def junit_on_error(command: Callable[..., None]) -> Callable[..., None]:
    """However the command ends, an earlier JUnit file does not stay to show a pass. It goes above `options.reading`."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        outputs = formats.junit_outputs(given["output"], given["format_name"])
        existing = [output for output in outputs if output.file and has_content(output.file)]
        _write_error_junit(existing, _UNFINISHED)  # now, since a crash or a kill gives no later chance
        try:
            command(**given)
        except SystemExit as ending:
            error = ending.__cause__
            if isinstance(error, UsageError):
                _write_error_junit(existing, InputError(error.code, error.said))
            elif isinstance(error, InputError) and not isinstance(error, _NoVerdict):
                _write_error_junit(outputs, error)  # with no earlier file too, so that a CI server shows why
            raise

    return run


def _write_error_junit(outputs: Sequence[formats.Output], error: InputError) -> None:
    for output in outputs:
        from tidlperf.comparison.gate import unjudged
        from tidlperf.render import junit

        content = junit.render(unjudged("input", error).checks)
        with contextlib.suppress(InputError):  # the command reports its own error, which matters more
            if output.file:
                formats.check_target(output.file, output.form)
                write_or_discard(output.file, content)
            else:
                emit(content)


def echo_warnings(warnings: Sequence[Notice]) -> None:
    """Where the report itself is not on the screen, or has no room for them, warnings must still be seen."""
    serious = [item for item in once_for_all_runs(warnings) if item.severity != "note"]
    for item in serious[:_MOST_WARNINGS]:
        say(f"warning: {Audience.COMMAND_LINE.say(item.located)} [{item.code}]")
