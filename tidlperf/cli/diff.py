"""`tidlperf diff`."""

from pathlib import Path
from typing import Any

import click

from tidlperf.cli import console, options
from tidlperf.errors import usage


@click.command()
@click.argument("before", type=options.PATH)
@click.argument("after", type=options.PATH)
@options.input_options("--wall-ms", "--arm-profile", "--onnx")
@click.option("--model-after", metavar="PATH", type=options.PATH, help="AFTER's artifacts. Default: --model.")
@click.option("--fail-above", metavar="PERCENT", type=float, help="Exit 1 when the inference is slower by more.")
@options.format_option("text", "md", "html", "json", "csv")
@options.output_option("Write here, and not to the screen.")
def diff(
    before: Path,
    after: Path,
    model_after: Path | None,
    fail_above: float | None,
    form: str | None,
    output: Path | None,
    **inputs: Any,
) -> None:
    """Say whether a change helped, allowing for noise.

    Each side is a log, a folder of logs, a saved JSON report or a ticket. Recompiling overwrites the artifacts, so
    save a report first.

    \b
    Examples:
      tidlperf report trace.txt --model artifacts -o before.json
      tidlperf diff before.json new-trace.txt --model artifacts
      tidlperf diff before.json new-trace.txt --fail-above 2 --format md
    """
    with console.reporting_errors(as_json=form == "json"):
        if str(before) == str(after) == "-":
            raise usage("Only one side can be standard input.")
        inputs_after: dict[str, Any] = inputs | {"model": model_after or inputs["model"]}
        requests = options.request([before], **inputs), options.request([after], **inputs_after)
        from tidlperf.comparison.diff import diff_results
        from tidlperf.comparison.gate import exceeds
        from tidlperf.inputs.loading import load_request
        from tidlperf.render import formats

        form = formats.choose_format(output, form, formats.DOCUMENTS)
        sides = []
        for request in requests:
            with console.Progress("Reading") as progress:
                sides.append(load_request(request, progress, shared=True, hashed=form in formats.WITH_HASHES))
        difference = diff_results(sides[0].result, sides[1].result)
        failed = fail_above is not None and exceeds(difference, fail_above)
        with console.Progress("Drawing"):
            content = formats.diff_bytes(difference, form, formats.View(screen=console.screen(output)))
        console.echo_warnings(difference.warnings, form, output)
        console.emit(content, output, sides[0].paths + sides[1].paths)
    if failed:
        change = max(difference.change, difference.network_change or 0)
        console.say(f"Slower by {change:.1%}, which is above the {fail_above:g}% allowed.")
        raise SystemExit(1)
