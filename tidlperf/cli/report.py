"""`tidlperf report`."""

from enum import Enum
from typing import Annotated

import typer

from tidlperf.cli import console
from tidlperf.cli.options import Document, Format, InputOptions, Output, Traces, with_inputs


class Order(str, Enum):
    cycles = "cycles"
    execution = "execution"


@with_inputs()
def report(
    *,
    traces: Traces = None,
    inputs: InputOptions,
    top: Annotated[int | None, typer.Option(metavar="N", min=1, help="How many layers to list. [default: 10]")] = None,
    order: Annotated[Order, typer.Option(help="List layers slowest first, or all of them as they ran.")] = Order.cycles,
    layer: Annotated[
        str | None, typer.Option(metavar="ID", help="All that is known of one layer; 2:7 is layer 7 of subgraph 2.")
    ] = None,
    budget_ms: Annotated[float | None, typer.Option(metavar="X", help="Say whether a frame fits this time.")] = None,
    format: Format = None,
    output: Output = None,
) -> None:
    """Rank the layers, check their total, and say what to try.

    \b
    Examples:
      tidlperf report trace.txt
      tidlperf report trace.txt --model artifacts --soc tda4vm -o report.html
      tidlperf report trace.txt --model artifacts --layer 12
      tidlperf report --model artifacts    (no board yet: estimates)
    """
    with console.reporting_errors(format is Document.json):
        request = inputs.request(traces, budget_ms)
        from tidlperf.store import formats
        from tidlperf.store.loading import load_request

        form = formats.choose_format(output, format and format.value, formats.DOCUMENTS)
        with console.Progress("Reading") as progress:
            loaded = load_request(request, progress)
        view = formats.View(top, order.value, layer, screen=console.screen(output))
        with console.Progress("Drawing"):
            content = formats.report_bytes(loaded.result, form, view)
        console.echo_warnings(loaded.result.warnings, form, output)
        console.emit(content, output, loaded.paths)
