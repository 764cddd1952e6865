"""`tidlperf graph`."""

from pathlib import Path
from typing import Annotated

import typer

from tidlperf.cli import console, options, steps
from tidlperf.render import formats
from tidlperf.render.view import View


def graph(
    traces: options.Traces = None,
    model: options.Models = None,
    config: options.Configs = None,
    soc: options.Soc = None,
    clock_mhz: options.ClockMhz = None,
    warmup: options.Warmup = None,
    subgraph: options.Subgraph = None,
    split: options.Split = None,
    arm_profile: options.ArmProfile = None,
    onnx: options.Onnx = None,
    by: options.By = None,
    section: options.Sections = None,
    opened: Annotated[
        str | None,
        typer.Option(
            "--open", metavar="SECTION", help="Draw one section's layers: by its name, a layer in it, or 26-39."
        ),
    ] = None,
    whole: Annotated[bool, typer.Option("--all", help="Draw every layer, and not the sections.")] = False,
    format_name: Annotated[formats.Picture | None, options.format_option("svg")] = None,
    output: Annotated[
        Path | None, options.output_option("Write here, or - for standard output. Default: graph.svg.")
    ] = None,
) -> None:
    """Draw the model's sections, with their time and their slowest layers.

    \b
    Examples:
      tidlperf graph trace.txt --model artifacts -o graph.svg
      tidlperf graph trace.txt --model artifacts --open decoder
      tidlperf graph trace.txt --model artifacts --all -o graph.pdf
      tidlperf graph trace.txt --model artifacts --onnx model.onnx --format netron -o timings.json
    """
    given = options.gathered(soc, clock_mhz, warmup, subgraph, split)
    with console.reporting_errors():
        form = formats.choose(output, format_name, formats.PICTURES)
        sections = options.divided(by, section)
        request = options.request(traces, model, config, given, arm_profile=arm_profile, onnx=onnx, sections=sections)
        made = steps.read(request, form)
        steps.write(
            made,
            form,
            output or Path(form.default_file or f"graph.{form.name}"),
            View(whole_graph=whole, opened=opened),
        )
