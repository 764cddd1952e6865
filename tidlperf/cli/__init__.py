"""The `tidlperf` command. Commands import the library when they run, so that `--help` stays quick."""

import gc
import sys
from typing import Annotated

import typer

from tidlperf.cli import diff, graph, record, report, ticket
from tidlperf.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(report.report)
app.command()(graph.graph)
app.command()(diff.diff)
app.command()(ticket.ticket)
app.command(context_settings={"allow_interspersed_args": False})(record.record)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"tidlperf {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find the slow layers in a TIDL per-layer cycle trace.

    \b
    Examples:
      tidlperf record -o trace.txt -- python3 app.py
      tidlperf report trace.txt --model artifacts
      tidlperf diff before.json trace.txt

    Exit status: 0 a result, 1 slower than --fail-above, 2 wrong usage, 3 input that cannot be used.
    """


def main() -> None:
    # A command is short and makes few cycles, and collecting among a long log's tables costs a tenth of its time.
    gc.disable()
    try:
        app(prog_name="tidlperf")
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()
