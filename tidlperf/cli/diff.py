"""`tidlperf diff`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from tidlperf.cli import console
from tidlperf.cli.options import Document, Format, InputOptions, Output, path_option, with_inputs
from tidlperf.errors import usage


@with_inputs("wall_ms", "arm_profile", "onnx")
def diff(
    *,
    before: Annotated[Path, typer.Argument(readable=False, help="A trace, a folder, a saved JSON report or a ticket.")],
    after: Annotated[Path, typer.Argument(readable=False, help="The same, after the change.")],
    inputs: InputOptions,
    model_after: Annotated[Path | None, path_option("AFTER's artifacts. [default: --model]", metavar="PATH")] = None,
    fail_above: Annotated[
        float | None, typer.Option(metavar="PERCENT", help="Exit 1 when the inference is slower by more than this.")
    ] = None,
    format: Format = None,
    output: Output = None,
) -> None:
    """Say whether a change helped, allowing for noise.

    Recompiling overwrites the artifacts, so save a report first.

    \b
    Examples:
      tidlperf report trace.txt --model artifacts -o before.json
      tidlperf diff before.json new-trace.txt --model artifacts
      tidlperf diff before.json new-trace.txt --fail-above 2 --format md
    """
    with console.reporting_errors(format is Document.json):
        if str(before) == str(after) == "-":
            raise usage("Only one side can be standard input.")
        requests = inputs.request([before]), replace(inputs, model=model_after or inputs.model).request([after])
        from tidlperf.analysis.compare.compare import compare, exceeds
        from tidlperf.store import formats
        from tidlperf.store.loading import load_request

        form = formats.choose_format(output, format and format.value, formats.DOCUMENTS)
        sides = []
        for request in requests:
            with console.Progress("Reading") as progress:
                sides.append(load_request(request, progress, shared=True))
        comparison = compare(sides[0].result, sides[1].result)
        failed = fail_above is not None and exceeds(comparison, fail_above)
        with console.Progress("Drawing"):
            content = formats.diff_bytes(comparison, form, formats.View(screen=console.screen(output)))
        console.echo_warnings(comparison.warnings, form, output)
        console.emit(content, output, sides[0].paths + sides[1].paths)
    if failed:
        console.say(f"Slower by {comparison.change:.1%}, which is above the {fail_above:g}% allowed.")
        raise typer.Exit(1)
