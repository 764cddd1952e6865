"""`tidlperf report`."""

from pathlib import Path
from typing import Any, Literal

import click

from tidlperf.cli import console, options


@click.command()
@options.traces_argument
@options.input_options()
@click.option("--top", metavar="N", type=click.IntRange(1), help="How many layers to list. Default: 10.")
@click.option(
    "--order",
    type=click.Choice(["cycles", "execution"]),
    default="cycles",
    help="List the slowest layers first, or all of them as they ran.",
)
@click.option("--layer", metavar="ID", help="All that is known of one layer; 2:7 is layer 7 of subgraph 2.")
@click.option("--budget-ms", metavar="X", type=float, help="Say whether a frame fits this time.")
@options.format_option("text", "md", "html", "json", "csv")
@options.output_option("Write here, and not to the screen.")
def report(
    traces: tuple[Path, ...],
    top: int | None,
    order: Literal["cycles", "execution"],
    layer: str | None,
    form: str | None,
    output: Path | None,
    **inputs: Any,
) -> None:
    """Rank the layers, check their total, and say what to try.

    TRACE is a log, a folder of logs, a saved JSON report, a ticket, or - for standard input.

    \b
    Examples:
      tidlperf report trace.txt
      tidlperf report trace.txt --model artifacts --soc tda4vm -o report.html
      tidlperf report trace.txt --model artifacts --layer 12
      tidlperf report --model artifacts    # no board yet: estimates
    """
    with console.reporting_errors(as_json=form == "json"):
        request = options.request(traces, **inputs)
        from tidlperf.inputs.loading import load_request
        from tidlperf.render import formats

        form = formats.choose_format(output, form, formats.DOCUMENTS)
        with console.Progress("Reading") as progress:
            loaded = load_request(request, progress, hashed=form in formats.WITH_HASHES)
        view = formats.View(top, order, layer, screen=console.screen(output))
        with console.Progress("Drawing"):
            content = formats.report_bytes(loaded.result, form, view)
        console.echo_warnings(loaded.result.warnings, form, output)
        console.emit(content, output, loaded.paths)
