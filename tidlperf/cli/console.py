"""The steps that commands share: reading with a progress bar, writing, and reporting errors.

A *gate* is a check that sets the exit status for CI: --fail-above or --fail-over-budget. Its `Outcome` is a pass, a
failure, or an error that says why it could not judge. A *subject* is a report, a diff or a comparison.
"""

import contextlib
import functools
import os
import re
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
from tidlperf.files import has_content, path_text, write_all_or_none, write_or_discard
from tidlperf.inputs.request import Request, Source
from tidlperf.messages import Audience, Command, Message
from tidlperf.notices import Notice, merge_across_runs
from tidlperf.views.document import Screen, View
from tidlperf.views.text import printable

if TYPE_CHECKING:
    from tidlperf.comparison.gate import Outcome
    from tidlperf.inputs.loading import LoadedRun
    from tidlperf.inputs.runs import Run

_EXIT_GATE_FAILED = 1
_EXIT_USAGE = 2
_EXIT_BAD_INPUT = 3
_EXIT_INTERRUPTED = 130  # as a shell reports Ctrl-C
_MOST_WARNINGS = 6
_PROGRESS_DELAY_SECONDS = 1.0
_NARROWEST, _WIDEST = 40, 120  # columns
_UNFINISHED = InputError("unfinished", "tidlperf was stopped, or crashed, before it had a result. See the job's log.")


def screen(output: Path | None) -> Screen:
    """The width, colour and character set to draw for: the terminal's, or the defaults for an `output` file."""
    if output or sys.stdout is None:
        return Screen()
    is_terminal = sys.stdout.isatty()
    width = shutil.get_terminal_size().columns
    colour = is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    if colour and sys.platform == "win32":
        from rich.console import detect_legacy_windows

        colour = not detect_legacy_windows()
    return Screen(max(_NARROWEST, min(width, _WIDEST)), colour, _terminal_reads_utf8())


def _terminal_reads_utf8() -> bool:
    """Whether the terminal can show UTF-8."""
    # Under the C locale Python writes UTF-8 anyway, so its encoding then says nothing about the terminal.
    is_c_locale = os.environ.get("LC_ALL") in ("C", "POSIX") and not os.environ.get("PYTHONIOENCODING")
    return (sys.stdout.encoding or "").lower().replace("-", "") == "utf8" and not is_c_locale


def print_to_stderr(message: str) -> None:
    """Print a message on standard error."""
    with contextlib.suppress(OSError):
        print(printable(message), file=sys.stderr)


def write_to_stdout(content: bytes) -> None:
    """Write bytes to standard output."""
    if sys.stdout is None:
        return
    try:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Point standard output at the null device, or Python's last flush at exit would report the error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # it is normal for a reader such as `head` to close the pipe
            raise InputError("unwritable", f"standard output: cannot be written ({error.strerror}).") from None


@contextlib.contextmanager
def reporting_errors(*, as_json: bool = False) -> Iterator[None]:
    """Turn our errors into a message and an exit status. With `as_json`, standard output gets the error too."""
    try:
        try:
            yield
        except MemoryError:
            raise InputError("too-large", "The input does not fit in memory. Pass a part of it.") from None
    except TidlperfError as error:
        text = Audience.COMMAND_LINE.say(error.said)
        print_to_stderr(f"error: {text}")
        if as_json:
            from tidlperf.store.common import error_json

            with contextlib.suppress(InputError):
                write_to_stdout(error_json(error.code, text).encode())
        raise SystemExit(_EXIT_USAGE if isinstance(error, UsageError) else _EXIT_BAD_INPUT) from error
    except KeyboardInterrupt:
        raise SystemExit(_EXIT_INTERRUPTED) from None


class ProgressBar:
    """A bar on a terminal's stderr, which appears only once the work has taken a second."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._done = 0
        self._display: Any = None
        self._timer = threading.Timer(_PROGRESS_DELAY_SECONDS, self._show)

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
        """Count `more` units of work as done, of `total` if that is known."""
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


def load_with_progress(
    request: Request, traces: Sequence[Source] | None, outputs: Sequence[formats.Output] = ()
) -> "LoadedRun":
    """Load the traces under a progress bar. Files are hashed unless it is known that no output shows hashes."""
    from tidlperf.inputs.loading import load_request

    # Typer gives standard input as Path("-"), but the loader knows it only as the string.
    sources = ["-" if str(trace) == "-" else trace for trace in traces or ()]
    with ProgressBar("Reading") as progress:
        hashed = not outputs or any(output.form.shows_hashes for output in outputs)
        return load_request(replace(request, traces=sources), progress, hashed=hashed)


def write_outputs(
    subject: "formats.Subject",
    runs: Sequence["Run"],
    outputs: Sequence[formats.Output],
    view: View | None = None,
    outcomes: Sequence["Outcome"] = (),
) -> None:
    """Write the subject to each output. Then print the gates' verdicts, so that they end a CI log.

    If one output is refused, none is written. A gate that failed exits with 1, even if another could not judge.
    """
    a_gate_failed = any(not outcome.passed and not outcome.error for outcome in outcomes)
    gate_errors = [outcome.error for outcome in outcomes if outcome.error]
    exit_error = gate_errors[0] if gate_errors and not a_gate_failed else None
    view = replace(view or View(), checks=[check for outcome in outcomes for check in outcome.checks])
    if exit_error:
        # Standard output must hold only one JSON document. It will get the error's, so leave out the result's.
        outputs = [output for output in outputs if output.form.name != "json" or output.file]
    refuse_unsafe_overwrites(outputs, subject.kind, [path for run in runs for path in run.paths])
    with ProgressBar("Drawing"):
        contents = [_render(subject, output, view) for output in outputs]
    warnings_are_on_screen = any(output.form.shows_warnings and not output.file for output in outputs)
    if not warnings_are_on_screen:
        echo_warnings(subject.warnings)
    for output in outputs:
        if output.form.note and subject.kind == "report":
            note = output.form.note(subject)
            if note:
                print_to_stderr(note)
    _deliver(outputs, contents)
    for outcome in outcomes:
        is_raised_below = exit_error is not None and outcome.error is exit_error
        if not is_raised_below:
            print_to_stderr(outcome.message)
    if a_gate_failed:
        raise typer.Exit(_EXIT_GATE_FAILED)
    if exit_error:
        raise _NoVerdict(exit_error.code, exit_error.said)


def _render(subject: "formats.Subject", output: formats.Output, view: View) -> bytes:
    # A suggested command may name the user's folders only on their own terminal, since a file may be passed on.
    is_for_terminal = output.form.name == "text" and not output.path
    return formats.render(
        subject, output.form, replace(view, screen=screen(output.path), may_name_local_paths=is_for_terminal)
    )


class _NoVerdict(InputError):
    """A gate could not judge. The outputs are written, and say so."""


def refuse_unsafe_overwrites(outputs: Sequence[formats.Output], kind: str, inputs: Sequence[Path]) -> None:
    """Refuse an output that would overwrite one of the inputs, or a file that is no earlier output of its kind."""
    for output in outputs:
        if output.file:
            formats.check_overwrite(output.file, output.form, kind, inputs)


def _deliver(outputs: Sequence[formats.Output], contents: Sequence[bytes]) -> None:
    """Write each content to its output. Files come first, so that standard output is still free for an error."""
    for_files, for_stdout = [], []
    for output, content in zip(outputs, contents, strict=True):
        if output.file:
            for_files.append((output.file, formats.with_own_mark(content, output.form, output.file)))
        else:
            for_stdout.append(content)
    write_all_or_none(for_files)
    for path, _ in for_files:
        print_to_stderr(f"Wrote {path_text(path)}")
    for content in for_stdout:
        write_to_stdout(content)


def junit_on_error(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate a command so that, if it fails or crashes, an earlier run's JUnit file does not stay and show a pass.

    It goes above `options.with_input_options`, which turns errors into the `SystemExit` that is caught here.
    """

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        outputs = formats.junit_outputs(arguments["output"], arguments["format_name"])
        existing = [output for output in outputs if output.file and has_content(output.file)]
        # Overwrite the earlier files first, since a crash or a kill gives no later chance.
        _write_error_junit(existing, _UNFINISHED)
        try:
            command(**arguments)
        except SystemExit as ending:
            error = ending.__cause__
            is_already_in_junit = isinstance(error, _NoVerdict)
            if isinstance(error, UsageError):  # wrong usage replaces the earlier files, but creates no new one
                _write_error_junit(existing, InputError(error.code, error.said))
            elif isinstance(error, InputError) and not is_already_in_junit:
                _write_error_junit(outputs, error)  # bad input creates new files too, so that a CI server shows why
            raise

    return run


def _write_error_junit(outputs: Sequence[formats.Output], error: InputError) -> None:
    """Write to each output a JUnit file whose only test case, called `input`, reports the error."""
    for output in outputs:
        from tidlperf.comparison.gate import outcome_of_error
        from tidlperf.render import junit

        content = junit.render(outcome_of_error("input", error).checks)
        with contextlib.suppress(InputError):  # the command reports its own error, which matters more
            if output.file:
                formats.check_overwrite(output.file, output.form)
                write_or_discard(output.file, content)
            else:
                write_to_stdout(content)


def echo_warnings(warnings: Sequence[Notice], running: Command | None = None) -> None:
    """Print the gravest warnings on standard error, for when the report is not on the screen to show them.

    Advice to use the command that is `running` is left out.
    """
    serious = [warning for warning in merge_across_runs(warnings) if warning.severity != "note"]
    for warning in serious[:_MOST_WARNINGS]:
        located = warning.message_with_location
        if running:
            located = _without_advice_to_run(running, located)
        print_to_stderr(f"warning: {Audience.COMMAND_LINE.say(located)} [{warning.code}]")


def _without_advice_to_run(command: Command, message: Message) -> Message:
    """The message, without the sentences of its remedy that name the command."""
    if command not in message.remedy:
        return message
    name = Audience.COMMAND_LINE.say(Message((command,)))
    remedy = Audience.COMMAND_LINE.say(Message(message.remedy))
    sentences = re.split(r"(?<=\.) ", remedy)
    return Message(message.fact, (" ".join(sentence for sentence in sentences if name not in sentence),))
