"""`tidlperf graph`."""

from pathlib import Path
from typing import Any

import click

from tidlperf.cli import console, options


@click.command()
@options.traces_argument
@options.input_options("--wall-ms", "--onnx")
@click.option("--all", "whole", is_flag=True, help="Draw every layer, without folding.")
@options.format_option("svg", "png", "pdf", "dot")
@options.output_option("Write here, or - for standard output. Default: graph.svg.")
def graph(traces: tuple[Path, ...], whole: bool, form: str | None, output: Path | None, **inputs: Any) -> None:
    """Draw the model's graph with the timings on it.

    \b
    Examples:
      tidlperf graph trace.txt --model artifacts -o graph.svg
      tidlperf graph trace.txt --model artifacts --all -o graph.pdf
    """
    with console.reporting_errors():
        request = options.request(traces, **inputs)
        from tidlperf.inputs.loading import load_request
        from tidlperf.render import formats

        form = formats.choose_format(output, form, formats.PICTURES)
        with console.Progress("Reading") as progress:
            loaded = load_request(request, progress, hashed=False)
        with console.Progress("Laying out"):
            content = formats.report_bytes(loaded.result, form, formats.View(whole_graph=whole))
        console.echo_warnings(loaded.result.warnings, form, output)
        console.emit(content, output or Path(f"graph.{form}"), loaded.paths)
