"""`tidlperf diff`."""

from pathlib import Path
from typing import Annotated

import typer

from tidlperf.cli import console, options, steps
from tidlperf.errors import usage
from tidlperf.render import formats


def diff(
    before: Annotated[Path | None, options.path_argument()] = None,
    after: Annotated[Path | None, options.path_argument()] = None,
    model: options.Models = None,
    config: options.Configs = None,
    soc: options.Soc = None,
    clock_mhz: options.ClockMhz = None,
    warmup: options.Warmup = None,
    subgraph: options.Subgraph = None,
    split: options.Split = None,
    by: options.By = None,
    section: options.Sections = None,
    model_after: Annotated[
        list[Path] | None, options.path_option("AFTER's artifacts. Default: --model.", metavar="PATH")
    ] = None,
    fail_above: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Exit 1 when any total is slower by more; 3 when it cannot judge."),
    ] = None,
    format_name: options.DocumentFormat = None,
    output: options.DocumentOutput = None,
) -> None:
    """Say whether a change helped, allowing for noise.

    Each side is a log, a folder of logs, a saved JSON report or a ticket. Recompiling overwrites the artifacts, so
    save a report first.

    \b
    Examples:
      tidlperf report trace.txt --model artifacts -o before.json
      tidlperf diff before.json new-trace.txt --model artifacts
      tidlperf diff before.json new-trace.txt --fail-above 2 --format md
      tidlperf diff --model old-artifacts --model-after artifacts    # no board yet
      tidlperf diff ticket.zip    # a ticket that holds two runs
    """
    from tidlperf.api import commands

    given = options.gathered(soc, clock_mhz, warmup, subgraph, split)
    sections = options.divided(by, section)
    with console.reporting_errors(as_json=format_name == "json"):
        ticket_alone = before and not (after or model_after) and before.suffix.lower() == ".zip"
        if not (after or (model and model_after and not before) or ticket_alone):
            raise usage("diff needs two runs; or, with no traces, --model BEFORE and --model-after AFTER.")
        if str(before) == str(after) == "-":
            raise usage("Only one side can be standard input.")
        form = formats.choose(output, format_name, formats.DOCUMENTS)
        runs = [(before, model)] if ticket_alone else [(before, model), (after, model_after or model)]
        sides = (
            options.request([trace] if trace else [], models, config, given, sections=sections, shared=True)
            for trace, models in runs
        )
        change = commands.diff(*(steps.read(side, form) for side in sides))
        commands.require_sections(sections, change)
        outcome = None if fail_above is None else commands.gate(change, fail_above)
        steps.write(change, form, output)
    steps.end_with(outcome)
