"""`tidlperf record`."""

from pathlib import Path
from typing import Annotated

import typer

from tidlperf.cli.options import path_option


def record(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The application and its arguments.")],
    output: Annotated[Path, path_option("Save the log here. [default: trace.txt]", "--output", "-o")] = Path(
        "trace.txt"
    ),
) -> None:
    """On the board: run an application, and save its log with the run's facts.

    Turn tracing on in the application yourself (debug_level = 1). The exit status is the application's.

    \b
    Example:
      tidlperf record -o trace.txt -- python3 app.py
    """
    from tidlperf.record import record as run

    raise typer.Exit(run(command, output))
