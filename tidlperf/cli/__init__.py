"""The `tidlperf` command."""

import os
import signal
import sys
from typing import Annotated, Literal

import typer
import typer.completion

from tidlperf.cli import commands
from tidlperf.cli.options import GroupedHelpCommand, ReportByDefault
from tidlperf.version import __version__

# Typer's own --show-completion guesses the shell, and takes no name. Ours is declared below.
app = typer.Typer(
    cls=ReportByDefault,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command(cls=GroupedHelpCommand)(commands.bench)
app.command(cls=GroupedHelpCommand)(commands.compare)
app.command(cls=GroupedHelpCommand)(commands.diff)
app.command(cls=GroupedHelpCommand)(commands.graph)
app.command(short_help="Make one file for a board with no network.")(commands.pack)
app.command(context_settings={"allow_interspersed_args": False}, short_help="Capture a run, on the board or over ssh.")(
    commands.record
)
app.command(cls=GroupedHelpCommand)(commands.report)
app.command(cls=GroupedHelpCommand)(commands.ticket)


def _show_version(wanted: bool) -> None:  # noqa: FBT001 - typer sets a callback's signature
    if wanted:
        typer.echo(f"tidlperf {__version__}")
        raise typer.Exit


def _show_completion(context: typer.Context, parameter: typer.CallbackParam, shell: str | None) -> None:
    typer.completion.show_callback(context, parameter, shell)


@app.callback()
def overview(
    context: typer.Context,
    *,
    version: Annotated[  # noqa: ARG001 - its callback does the work
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
    show_completion: Annotated[  # noqa: ARG001 - its callback does the work
        Literal["bash", "zsh", "fish"] | None,
        typer.Option(
            callback=_show_completion, is_eager=True, help="Print the script that gives this shell tab completion."
        ),
    ] = None,
) -> None:
    """Time a model on TI's TIDL runtime, and find its slow layers.

    \b
    Examples:
      tidlperf bench work/yolox --ssh root@board --fps 30
      tidlperf record -o trace.txt -- python3 app.py
      tidlperf trace.txt artifacts    # a report
      tidlperf diff before.json trace.txt
      tidlperf compare reports/
      eval "$(tidlperf --show-completion bash)"

    Exit status: 0 a result, 1 a gate failed, 2 wrong usage, 3 input that cannot be used.
    """
    # numpy starts OpenBLAS's threads when it is imported, which takes as long as a short report. We use no BLAS, so
    # limit them to one. The exception is a command that starts the user's program, which would inherit the variable.
    starts_the_users_program = context.invoked_subcommand in ("bench", "record")
    if not starts_the_users_program:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def main() -> None:
    if "_TIDLPERF_COMPLETE" in os.environ:  # a shell is asking for tab completions
        # This call registers the shells' completion classes, which Typer skips because of add_completion=False.
        typer.completion.get_completion_inspect_parameters()
    # The threads that decode a log need the GIL briefly between numpy calls. By default they wait 5 ms for it.
    sys.setswitchinterval(0.0005)
    # Turn SIGTERM into an exception, so that child processes are stopped and temporary files are removed.
    # 128 plus the signal's number is the exit status that a shell would report.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    app(prog_name="tidlperf")
