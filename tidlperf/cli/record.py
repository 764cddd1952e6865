"""`tidlperf record`."""

from pathlib import Path

import click

from tidlperf.cli import options


@click.command(context_settings={"allow_interspersed_args": False}, short_help="On the board: capture a run.")
@options.output_option("Save the log here.", "trace.txt")
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def record(command: tuple[str, ...], output: Path) -> None:
    """Run an application, and save its log with the run's clock, libraries and threads.

    Turn tracing on in the application yourself (debug_level = 1). The exit status is the application's.

    \b
    Example:
      tidlperf record -o trace.txt -- python3 app.py
    """
    from tidlperf.record import record as run

    raise SystemExit(run(command, output))
