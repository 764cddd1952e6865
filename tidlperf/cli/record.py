"""`tidlperf record`."""

from pathlib import Path
from typing import Annotated

import typer

from tidlperf.cli import options


def record(
    command: Annotated[list[str], typer.Argument(hidden=True)],
    output: Annotated[Path, options.output_option("Save the log here.")] = Path("trace.txt"),
    ssh: Annotated[
        str | None, typer.Option(metavar="HOST", help="Run it there, with your own ssh, and save the log here.")
    ] = None,
    enable_tracing: Annotated[
        bool, typer.Option("--enable-tracing", help="Set TIDL's level 1 in a Python application, with no edit to it.")
    ] = False,
    seconds: Annotated[float | None, typer.Option(metavar="N", help="End it after this long, as Ctrl-C would.")] = None,
) -> None:
    """Run an application, and save its log with the run's clock, libraries and threads.

    The exit status is the application's, or 0 when --seconds ended it.

    \b
    Examples:
      tidlperf record --ssh root@board --enable-tracing --seconds 10 -o trace.txt -- python3 app.py
      tidlperf record -o trace.txt -- python3 app.py
    """
    from tidlperf.record import record as run

    raise typer.Exit(run(command, output, ssh=ssh, enable_tracing=enable_tracing, seconds=seconds))
