"""`tidlperf compare`."""

from typing import TYPE_CHECKING, Annotated

import typer

from tidlperf.cli import console, options, steps
from tidlperf.errors import usage
from tidlperf.inputs.request import Source
from tidlperf.render import formats

if TYPE_CHECKING:
    from tidlperf.api.results import Report


def compare(
    runs: options.Traces = None,
    model: options.Models = None,
    config: options.Configs = None,
    soc: options.Soc = None,
    clock_mhz: options.ClockMhz = None,
    warmup: options.Warmup = None,
    subgraph: options.Subgraph = None,
    split: options.Split = None,
    by: options.By = None,
    section: options.Sections = None,
    budget_ms: options.BudgetMs = None,
    fail_above: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Exit 1 when the last run is slower than the first by more."),
    ] = None,
    format_name: options.DocumentFormat = None,
    output: options.DocumentOutput = None,
) -> None:
    """Set many runs side by side, each against the first.

    A run is a log, a folder of logs, a saved JSON report, a ticket, or a folder of artifacts with no trace. A folder of
    saved reports, or of such folders, gives a run for each. Options serve every log; a saved report keeps its own.

    \b
    Examples:
      tidlperf report trace.txt --model artifacts --soc am62a --label int8 -o reports/int8.json
      tidlperf compare reports/ --budget-ms 10 -o table.html
      tidlperf compare nightly/ --fail-above 2
    """
    from tidlperf.api import commands

    given = options.gathered(soc, clock_mhz, warmup, subgraph, split)
    sections = options.divided(by, section)

    def read(run: Source) -> "Report":
        return steps.read(options.request([run], model, config, given, sections=sections, shared=True), form)

    with console.reporting_errors(as_json=format_name == "json"):
        given.check()
        if list(map(str, runs or ())).count("-") > 1:
            raise usage("Only one run can be standard input.")
        form = formats.choose(output, format_name, formats.DOCUMENTS)
        comparison = commands.read_series(runs or (), read, budget_ms)
        commands.require_sections(sections, comparison)
        outcome = None if fail_above is None else commands.gate(comparison, fail_above)
        steps.write(comparison, form, output)
    steps.end_with(outcome)
