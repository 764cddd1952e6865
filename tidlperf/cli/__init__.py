"""The `tidlperf` command. Commands import the library when they run, so that `--help` stays quick."""

import gc
import sys

import click

from tidlperf.cli import diff, graph, record, report, ticket
from tidlperf.version import __version__


def _show_completion(context: click.Context, _: click.Parameter, shell: str | None) -> None:
    if shell and not context.resilient_parsing:
        from click.shell_completion import shell_complete

        context.exit(shell_complete(app, {}, "tidlperf", "_TIDLPERF_COMPLETE", f"{shell}_source"))


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="tidlperf %(version)s")
@click.option(
    "--show-completion",
    type=click.Choice(["bash", "zsh", "fish"]),
    callback=_show_completion,
    is_eager=True,
    expose_value=False,
    help="Print the script that gives this shell tab completion.",
)
def app() -> None:
    """Find the slow layers in a TIDL per-layer cycle trace.

    \b
    Examples:
      tidlperf record -o trace.txt -- python3 app.py
      tidlperf report trace.txt --model artifacts
      tidlperf diff before.json trace.txt
      eval "$(tidlperf --show-completion bash)"

    Exit status: 0 a result, 1 slower than --fail-above, 2 wrong usage, 3 input that cannot be used.
    """


for _command in (report.report, graph.graph, diff.diff, ticket.ticket, record.record):
    app.add_command(_command)


def main() -> None:
    # A command is short and makes few cycles, so collecting among a long log's tables would only cost time.
    gc.disable()
    try:
        app(prog_name="tidlperf")
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()
