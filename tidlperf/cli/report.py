"""`tidlperf report`."""

from typing import Annotated

import typer

from tidlperf.cli import console, options, steps
from tidlperf.render import formats
from tidlperf.render.view import Order, View


def report(
    traces: options.Traces = None,
    model: options.Models = None,
    config: options.Configs = None,
    soc: options.Soc = None,
    clock_mhz: options.ClockMhz = None,
    warmup: options.Warmup = None,
    subgraph: options.Subgraph = None,
    split: options.Split = None,
    wall_ms: options.WallMs = None,
    arm_profile: options.ArmProfile = None,
    onnx: options.Onnx = None,
    by: options.By = None,
    section: options.Sections = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="How many layers to list. Default: 10, or 5 beside sections.")
    ] = None,
    order: Annotated[Order, typer.Option(help="List the slowest layers first, or all of them as they ran.")] = "cycles",
    layer: Annotated[
        str | None, typer.Option(metavar="ID", help="All that is known of one layer; 2:7 is layer 7 of subgraph 2.")
    ] = None,
    budget_ms: options.BudgetMs = None,
    fail_over_budget: Annotated[
        bool, typer.Option("--fail-over-budget", help="Exit 1 when the budget is missed; 3 when it cannot be judged.")
    ] = False,
    label: Annotated[str | None, typer.Option(metavar="TEXT", help="A name for this run, which compare shows.")] = None,
    format_name: options.DocumentFormat = None,
    output: options.DocumentOutput = None,
) -> None:
    """Rank the layers, check their total, and say what to try.

    A trace is a log, a folder of logs, a saved JSON report, a ticket, or - for standard input.

    \b
    Examples:
      tidlperf report trace.txt
      tidlperf report trace.txt --model artifacts --soc tda4vm -o report.html
      tidlperf report trace.txt --model artifacts --section backbone=1-61 --section neck=62-112
      tidlperf report trace.txt --model artifacts --layer 12
      tidlperf report --model artifacts    # no board yet: estimates
    """
    from tidlperf.api import commands

    given = options.gathered(soc, clock_mhz, warmup, subgraph, split, wall_ms=wall_ms, budget_ms=budget_ms)
    with console.reporting_errors(as_json=format_name == "json"):
        form = formats.choose(output, format_name, formats.DOCUMENTS)
        request = options.request(
            traces,
            model,
            config,
            given,
            arm_profile=arm_profile,
            onnx=onnx,
            sections=options.divided(by, section),
            label=label,
        )
        made = steps.read(request, form)
        outcome = commands.budget_gate(made) if fail_over_budget else None
        steps.write(made, form, output, View(top=top, order=order, layer=layer))
    steps.end_with(outcome)
