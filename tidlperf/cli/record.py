"""`tidlperf record`."""

from pathlib import Path
from typing import Annotated

import typer

from tidlperf.cli import options


def record(
    command: Annotated[list[str], typer.Argument(hidden=True)],
    output: Annotated[Path, options.output_option("Save the log here.")] = Path("trace.txt"),
) -> None:
    """Run an application, and save its log with the run's clock, libraries and threads.

    Turn tracing on in the application yourself (debug_level = 1). The exit status is the application's.

    \b
    Example:
      tidlperf record -o trace.txt -- python3 app.py
    """
    from tidlperf.record import record as run

    raise typer.Exit(run(command, output))
