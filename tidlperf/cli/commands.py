"""The commands. Each imports the library when it runs, so that `--help` stays quick."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from tidlperf import formats
from tidlperf.cli import console, options
from tidlperf.errors import usage_error
from tidlperf.files import path_text
from tidlperf.inputs.request import Request
from tidlperf.levels import LevelName, redaction_level_named
from tidlperf.messages import Audience, Command, Message
from tidlperf.units import layer_list
from tidlperf.views.document import View

if TYPE_CHECKING:
    from tidlperf.comparison.compare import CompareResult
    from tidlperf.comparison.gate import GateInput, Outcome
    from tidlperf.inputs.loading import LoadedRun
    from tidlperf.inputs.runs import Run
    from tidlperf.profile.result import Result

_NO_BUDGET = "{--fail-over-budget} needs {--budget-ms} or {--fps}."


@console.junit_on_error
@options.with_input_options(
    "wall_ms", "arm_profile", "onnx", "budget_ms", "fps", "percentile", "rates", "cores", "label"
)
def report(
    request: Request,
    traces: options.Traces = None,
    *,
    top: options.Top = None,
    order: options.Order = "cycles",
    layer: options.OneLayer = None,
    verbose: options.Verbose = False,
    fail_over_budget: options.FailOverBudget = False,
    format_name: options.DocumentFormat = None,
    output: options.DocumentOutputs = None,
) -> None:
    """Say whether it fits, what to change, and where the time goes.

    Name what you have: logs or a folder of them, a compiled model's folder or package, an ONNX file, a saved JSON
    report, a ticket, or - for standard input.

    \b
    Examples:
      tidlperf report trace.txt
      tidlperf report trace.txt artifacts --soc tda4vm -o report.html
      tidlperf report trace.txt artifacts --section backbone=1-61 --section neck=62-112
      tidlperf report trace.txt artifacts --layer 12
      tidlperf report trace.txt --fps 30 --fail-over-budget
      tidlperf report detector.txt depth.txt --rate detector=30 --rate depth=10
      tidlperf report artifacts    # no board yet: estimates
      tidlperf report model.onnx --soc am62a    # not compiled yet: its work
    """
    outputs = formats.choose_outputs(output, format_name, formats.COMMAND_LINE_DOCUMENTS)
    loaded = console.load_with_progress(request, traces, outputs)
    view = View(top=top, order=order, layer=layer, verbose=verbose, with_sections=bool(request.sections))
    _write_report(loaded, outputs, view, fail_over_budget=fail_over_budget)


def _write_report(
    loaded: "LoadedRun", outputs: Sequence[formats.Output], view: View, *, fail_over_budget: bool
) -> None:
    outcomes = _budget_outcomes(loaded.result, loaded.ineffective_options) if fail_over_budget else []
    console.write_outputs(loaded.result, [loaded], outputs, view, outcomes)


def _budget_outcomes(result: "Result", unused: Collection[str], obstacle: Message | None = None) -> list["Outcome"]:
    """The outcome of `--fail-over-budget`, as a list of one.

    `unused` are the options that had no effect. They prevent a pass, since the time is then not the one asked about.
    `obstacle` is any reason why the gate cannot judge. `run_gate` turns such a refusal into an outcome.
    """
    from tidlperf.comparison.gate import gate_budget, run_gate

    return [run_gate("fail-over-budget", lambda: gate_budget(result, unused, obstacle))]


def _change_outcomes(gate_input: "GateInput", percent: float | None) -> list["Outcome"]:
    """The outcome of `--fail-above`, as a list of one; or of none, if that option was not given."""
    from tidlperf.comparison.gate import gate_change, run_gate

    if percent is None:
        return []
    return [run_gate("fail-above", lambda: gate_change(gate_input, percent))]


@options.with_input_options("arm_profile", "onnx")
def graph(
    request: Request,
    traces: options.Traces = None,
    *,
    opened: Annotated[
        str | None,
        typer.Option(
            "--open", metavar="SECTION", help="Draw one section's layers: by its name, a layer in it, or 26-39."
        ),
    ] = None,
    whole: Annotated[bool, typer.Option("--all", help="Draw every layer instead of the sections.")] = False,
    format_name: Annotated[formats.PictureName | None, options.format_option("svg")] = None,
    output: Annotated[
        list[Path] | None, options.output_option("Write here, or - for standard output. Default: graph.svg.")
    ] = None,
) -> None:
    """Draw the model's sections, with their time and their slowest layers.

    \b
    Examples:
      tidlperf graph trace.txt artifacts -o graph.svg
      tidlperf graph trace.txt artifacts --open decoder
      tidlperf graph trace.txt artifacts --all -o graph.pdf
      tidlperf graph trace.txt artifacts --onnx model.onnx --format netron -o timings.json
    """
    outputs = []
    for chosen in formats.choose_outputs(output, format_name, formats.PICTURES):
        default_path = Path(chosen.form.default_file or f"graph.{chosen.form.name}")
        outputs.append(replace(chosen, path=chosen.path or default_path))
    loaded = console.load_with_progress(request, traces, outputs)
    console.write_outputs(loaded.result, [loaded], outputs, View(whole_graph=whole, opened_part=opened))


@console.junit_on_error
@options.with_input_options("budget_ms", "fps", "percentile")
def diff(
    request: Request,
    paths: options.Traces = None,
    *,
    model_after: Annotated[
        list[Path] | None, options.path_option("AFTER's artifacts. Default: --model.", metavar="PATH")
    ] = None,
    fail_above: options.FailAbove = None,
    fail_over_budget: options.FailOverBudget = False,
    format_name: options.DocumentFormat = None,
    output: options.DocumentOutputs = None,
) -> None:
    """Say whether a change helped, allowing for noise.

    Each side is a log with or without its model, a model alone, a saved JSON report or a ticket. Recompiling
    overwrites the artifacts, so save a report first. A budget, given or saved, is held against AFTER.

    \b
    Examples:
      tidlperf report trace.txt artifacts -o before.json
      tidlperf diff before.json new-trace.txt artifacts
      tidlperf diff before.json new-trace.txt --fail-above 2 --format md
      tidlperf diff old.txt work/old new.txt work/new
      tidlperf diff work/old work/new    # no board yet
      tidlperf diff ticket.zip    # a ticket that holds two runs
    """
    from tidlperf.inputs.kinds import sides_of_a_diff

    sides = sides_of_a_diff(paths or (), request.shared_without_budget(), model_after)
    outputs = formats.choose_outputs(output, format_name, formats.COMMAND_LINE_DOCUMENTS)
    runs = [console.load_with_progress(side, side.traces, outputs) for side in sides]
    _write_diff(runs, request, outputs, fail_above, fail_over_budget=fail_over_budget)


def _write_diff(
    runs: Sequence["LoadedRun"],
    request: Request,
    outputs: Sequence[formats.Output],
    fail_above: float | None,
    *,
    fail_over_budget: bool,
) -> None:
    """Write the diff of the runs, and apply the gates that were asked for. The budget is held against the after run."""
    from tidlperf.inputs.runs import diff_of, options_unused

    after = runs[1] if len(runs) > 1 else None  # a lone run is a ticket that holds both sides
    change = diff_of(runs[0], after, request.options)
    if fail_over_budget and not change.after.goal.budget_ms:
        raise usage_error(_NO_BUDGET)
    outcomes = _change_outcomes(change.gate_input, fail_above)
    if fail_over_budget:
        (budget_outcome,) = _budget_outcomes(change.after, options_unused(runs))
        if change.after.label:
            budget_outcome = budget_outcome.with_run_label(change.after.label)
        outcomes.append(budget_outcome)
    console.write_outputs(change, runs, outputs, None, outcomes)


@console.junit_on_error
@options.with_input_options("budget_ms", "fps", "percentile")
def compare(
    request: Request,
    runs: options.Traces = None,
    *,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="The run to compare the others with: a label or a file. Default: the first."),
    ] = None,
    fail_above: options.FailAbove = None,
    fail_over_budget: options.FailOverBudget = False,
    format_name: options.DocumentFormat = None,
    output: options.DocumentOutputs = None,
) -> None:
    """Set runs side by side, and find those at which the latency moved.

    A run is a log, a saved JSON report, a ticket, or a folder of artifacts with no trace. One folder of those gives a
    run for each, in the order of their names. Gates judge the last run.

    \b
    Examples:
      tidlperf report trace.txt artifacts --soc am62a --label int8 -o reports/int8.json
      tidlperf compare reports/ --budget-ms 10 -o table.html
      tidlperf compare nightly/ --baseline baseline.json --fail-above 2% -o history.html -o junit.xml
    """
    from tidlperf.analysis.budget import goal_of
    from tidlperf.inputs.runs import comparison_of, load_runs

    shared_request = replace(request, skips_findings_and_counters=True).shared_without_budget()
    goal = goal_of(request.options)
    if fail_over_budget and not goal.budget_ms:
        raise usage_error(_NO_BUDGET)
    if list(map(str, runs or ())).count("-") > 1:
        raise usage_error("Only one run can be standard input.")
    outputs = formats.choose_outputs(output, format_name, formats.COMMAND_LINE_DOCUMENTS)
    loaded, notes = load_runs(
        runs or (), lambda sources: console.load_with_progress(shared_request, sources, outputs), baseline
    )
    comparison = comparison_of(loaded, goal, notes, baseline)
    _write_comparison(comparison, loaded, outputs, fail_above, fail_over_budget=fail_over_budget)


def _write_comparison(
    comparison: "CompareResult",
    loaded: Sequence["Run"],
    outputs: Sequence[formats.Output],
    fail_above: float | None,
    *,
    fail_over_budget: bool,
) -> None:
    """Write the comparison, and apply the gates that were asked for. Gates judge only the last run."""
    from tidlperf.inputs.runs import options_unused

    outcomes = _change_outcomes(comparison.gate_input, fail_above)
    last = comparison.runs[-1]
    if fail_over_budget:
        # The gate cannot judge if it is unclear which run is the last, or if that run could not be read.
        obstacle = comparison.order_doubt or last.unreadable
        outcomes += _budget_outcomes(last.result, options_unused(loaded), obstacle)
    console.write_outputs(
        comparison, loaded, outputs, None, [outcome.with_run_label(last.label) for outcome in outcomes]
    )


@console.junit_on_error
@options.with_input_options("budget_ms", "fps", "percentile", "label")
def bench(
    request: Request,
    models: options.Traces = None,
    *,
    ssh: Annotated[str | None, typer.Option(metavar="HOST", help="Run it on this board, using your ssh.")] = None,
    login: Annotated[bool, typer.Option("--login", help="Always use a login shell's environment.")] = False,
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="The board's Python that has TI's runtime, if it is not found.")
    ] = None,
    calls: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="How many calls to time. Default: 200, or as many as the percentile needs, within 45 s."
        ),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="NAME=FILE.npy", help="A real input, in place of a random one. Repeatable."),
    ] = None,
    model_file: Annotated[
        Path | None, options.path_option("The model file to run, if the folder has none or several.", "--onnx")
    ] = None,
    trace: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The recording, or a folder for recordings. Default: MODEL-DATE-TIME.txt."),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="RUN", help="An earlier recording or saved report, or one of the models. Default: the first."
        ),
    ] = None,
    top: options.Top = None,
    order: options.Order = "cycles",
    layer: options.OneLayer = None,
    verbose: options.Verbose = False,
    fail_above: options.FailAbove = None,
    fail_over_budget: options.FailOverBudget = False,
    format_name: options.DocumentFormat = None,
    output: options.DocumentOutputs = None,
) -> None:
    """Run a compiled model on a board, and say whether it is fast enough.

    A model is the folder that has its .onnx or .tflite file and its artifacts, here or on the board. Two models give a
    diff, and more a comparison.

    \b
    Examples:
      tidlperf bench work/yolox --ssh root@board --fps 30
      tidlperf bench work/yolox-16 work/yolox-8 --ssh root@board    # did it help?
      tidlperf bench work/yolox --ssh root@board --baseline good.json --fail-above 5 -o junit.xml
    """
    from tidlperf.analysis.budget import goal_of
    from tidlperf.board.bench.passes import named_inputs
    from tidlperf.inputs.benching import BenchRequest, run_bench
    from tidlperf.inputs.runs import comparison_of

    bench_request = BenchRequest(
        models=models or (),
        ssh=ssh,
        login=login,
        python=python,
        calls=calls,
        inputs=named_inputs(inputs or ()),
        model_file=model_file,
        trace=trace,
        baseline=baseline,
    )
    # Benching takes a minute, so check the options and the output paths before it starts.
    goal = goal_of(request.options)
    baseline_label = bench_request.baseline_label  # raises if --baseline names nothing
    # A diff can take its budget from the saved report that is its baseline.
    may_have_a_saved_budget = bench_request.baseline_file and bench_request.kind == "diff"
    if fail_over_budget and not (goal.budget_ms or may_have_a_saved_budget):
        raise usage_error(_NO_BUDGET)
    if fail_above is not None and bench_request.kind == "report":
        raise usage_error("{--fail-above} needs a second model, or an earlier run as {--baseline}.")
    if bench_request.kind != "report" and (top or layer or order != "cycles"):
        raise usage_error("{--top}, {--order} and {--layer} are for the report on one model.")
    outputs = formats.choose_outputs(output, format_name, formats.COMMAND_LINE_DOCUMENTS)
    recordings = [Path(path) for path in (bench_request.baseline_file, trace) if path]
    console.refuse_unsafe_overwrites(outputs, bench_request.kind, recordings)
    runs = run_bench(bench_request, request, lambda run: console.load_with_progress(run, run.traces, outputs))
    if bench_request.kind == "report":
        view = View(
            top=top, order=order, layer=layer, verbose=verbose, with_sections=bool(request.sections), ssh_host=ssh
        )
        _write_report(runs[0], outputs, view, fail_over_budget=fail_over_budget)
    elif bench_request.kind == "diff":
        _write_diff(runs, request, outputs, fail_above, fail_over_budget=fail_over_budget)
    else:
        comparison = comparison_of(runs, goal, baseline=baseline_label, as_given=True)
        _write_comparison(comparison, runs, outputs, fail_above, fail_over_budget=fail_over_budget)


@options.with_input_options("budget_ms", "fps", "percentile", "wall_ms", "arm_profile", "onnx")
def ticket(
    request: Request,
    traces: options.Traces = None,
    *,
    redact: Annotated[
        LevelName, typer.Option(help="Remove paths; also alias names; or also drop shapes, kinds and edges.")
    ] = "paths",
    sdk: Annotated[str | None, typer.Option(metavar="RELEASE", help="The board's SDK release.")] = None,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Your question. The post and the report show it.")
    ] = None,
    layers: Annotated[
        list[str] | None, typer.Option("--layer", metavar="ID", help="A layer that the ticket is about. Repeatable.")
    ] = None,
    with_model: Annotated[
        bool,
        typer.Option(
            "--with-model", help="Add the --onnx model with random weights; or only each --layer and its neighbours."
        ),
    ] = False,
    attach: Annotated[list[Path] | None, options.path_option("Add a file, NOT redacted. Repeatable.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing ticket.")] = False,
    output: Annotated[list[Path] | None, options.output_option("Write here. Default: ticket.zip.")] = None,
) -> None:
    """Make one redacted zip for TI's support. Nothing is uploaded.

    \b
    Examples:
      tidlperf ticket trace.txt artifacts --soc tda4vm --sdk 10.01
      tidlperf ticket trace.txt artifacts --redact names
      tidlperf ticket trace.txt artifacts --onnx model.onnx --with-model --layer 9
      tidlperf ticket old-sdk.txt new-sdk.txt --note "Slower since the upgrade"
    """
    from tidlperf.render import terminal
    from tidlperf.ticket.places import REMOVED_PLACEHOLDER
    from tidlperf.ticket.writing import TicketRequest, receipt, write_ticket

    # A log with no cycle table makes a ticket too, which then says why there is none.
    loaded = console.load_with_progress(replace(request, table_required=False), traces)
    level = redaction_level_named(redact)
    ticket_request = TicketRequest(
        path=options.single_output_path(output, "ticket.zip"),
        level=level,
        sdk=sdk,
        note=note,
        attachments=tuple(attach or ()),
        force=force,
        audience=Audience.COMMAND_LINE,
        with_model=with_model,
        layers=tuple(layers or ()),
        onnx=loaded.onnx,
    )
    with console.ProgressBar("Packing"):
        written = write_ticket(loaded.inputs, loaded.analysis, loaded.paths, ticket_request)
    console.echo_warnings(loaded.result.warnings, running=Command("ticket"))
    console.write_to_stdout(terminal.render(receipt(written), console.screen(None)).encode())
    if note and written.note != note.strip():
        redacted_note = written.note or ""
        console.print_to_stderr(f"Redaction changed your note. It now reads: {' '.join(redacted_note.split())}")
        if not level.keeps_names and REMOVED_PLACEHOLDER in redacted_note:
            console.print_to_stderr("To point at a layer, give its id, as in 'layer 9'.")
    if written.unknown_layers:
        console.print_to_stderr(
            f"warning: your note names {layer_list(written.unknown_layers)}, but the trace has no such layer."
        )


def record(
    command: Annotated[list[str], typer.Argument(hidden=True)],
    *,
    output: Annotated[list[Path] | None, options.output_option("Save the log here. Default: trace.txt.")] = None,
    ssh: Annotated[
        str | None, typer.Option(metavar="HOST", help="Run it on this board, using your ssh, and save the log here.")
    ] = None,
    enable_tracing: Annotated[
        bool, typer.Option("--enable-tracing", help="Set TIDL's level 1 in a Python application, without editing it.")
    ] = False,
    profile_loop: Annotated[
        bool,
        typer.Option(
            "--profile-loop", help="Time a Python application's calls, and find where the rest of its time goes."
        ),
    ] = False,
    login: Annotated[
        bool, typer.Option("--login", help="Give it a login shell's environment, as TI's image needs.")
    ] = False,
    seconds: Annotated[float | None, typer.Option(metavar="N", help="End it after this long, as Ctrl-C would.")] = None,
) -> None:
    """Run an application, and save its log with the run's clock, libraries and threads.

    The exit status is the application's, or 0 when --seconds ended it.

    \b
    Examples:
      tidlperf record --ssh root@board --enable-tracing --seconds 10 -o trace.txt -- python3 app.py
      tidlperf record --ssh root@board --profile-loop --seconds 10 -o loop.txt -- python3 app.py
      tidlperf record -o trace.txt -- python3 app.py
    """
    from tidlperf.board import log_file, running
    from tidlperf.board.job import Job
    from tidlperf.remote.ssh import run_over_ssh

    job = Job(command, enable_tracing, seconds, profile_loop, login)
    run = running.run if ssh is None else partial(run_over_ssh, ssh)
    raise typer.Exit(log_file.record(job, options.single_output_path(output, "trace.txt"), run))


def pack(
    output: Annotated[list[Path] | None, options.output_option("Write here. Default: board.pyz.")] = None,
) -> None:
    """Make one file that runs bench and record on a board with no network. It needs only Python 3.8 there.

    \b
    Examples:
      tidlperf pack -o board.pyz
      python3 board.pyz bench /opt/model_zoo/yolox    # on the board
      python3 board.pyz record --enable-tracing --seconds 10 -- python3 app.py
    """
    from tidlperf.remote.packing import write_packed_recorder

    path = options.single_output_path(output, "board.pyz")
    with console.reporting_errors():
        write_packed_recorder(path)
    console.print_to_stderr(f"Wrote {path_text(path)}")
