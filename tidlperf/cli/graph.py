"""`tidlperf graph`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from tidlperf.cli import console
from tidlperf.cli.options import InputOptions, Traces, path_option, with_inputs


class Picture(str, Enum):
    svg = "svg"
    png = "png"
    pdf = "pdf"
    dot = "dot"


@with_inputs("wall_ms", "onnx")
def graph(
    *,
    traces: Traces = None,
    inputs: InputOptions,
    whole: Annotated[bool, typer.Option("--all", help="Draw every layer, without folding.")] = False,
    format: Annotated[Picture | None, typer.Option("--format", case_sensitive=False, help="[default: by -o]")] = None,
    output: Annotated[
        Path | None, path_option("Write here, or - for standard output. [default: graph.svg]", "--output", "-o")
    ] = None,
) -> None:
    """Draw the model's graph with the timings on it.

    \b
    Examples:
      tidlperf graph trace.txt --model artifacts -o graph.svg
      tidlperf graph trace.txt --model artifacts --all -o graph.pdf
    """
    with console.reporting_errors():
        request = inputs.request(traces)
        from tidlperf.store import formats
        from tidlperf.store.loading import load_request

        form = formats.choose_format(output, format and format.value, formats.PICTURES)
        with console.Progress("Reading") as progress:
            loaded = load_request(request, progress)
        with console.Progress("Laying out"):
            content = formats.report_bytes(loaded.result, form, formats.View(whole_graph=whole))
        console.echo_warnings(loaded.result.warnings, form, output)
        console.emit(content, output or Path(f"graph.{form}"), loaded.paths)
