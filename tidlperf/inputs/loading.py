"""From a user's paths and options to the result of one run.

A saved report or a ticket is *narrowed* when it was made with --subgraph, and so holds only one subgraph of its
network.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from tidlperf import limits
from tidlperf.analysis.analyze import Analysis, analyze
from tidlperf.analysis.assess import assess
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.naming import is_stored_subgraph_number
from tidlperf.analysis.options import Options, SectionChoice
from tidlperf.analysis.sections.dividing import check_section_choice
from tidlperf.comparison.diff import DiffResult
from tidlperf.errors import usage_error
from tidlperf.files import path_text, read_bytes
from tidlperf.inputs.kinds import with_paths_classified
from tidlperf.inputs.opening import OpenedSources, name_of, open_sources
from tidlperf.inputs.request import JUDGING_OPTIONS, Progress, Request
from tidlperf.notices import Notice, Warn, notice, sort_by_severity
from tidlperf.profile.result import Goal, Measurements, Result
from tidlperf.trace.types import ArmProfile

_NETWORK_NAME_IN_TICKET = re.compile(r"network#\d+")
_OPTIONS_FOR_TABLES = {"warmup", "split"}
_OPTIONS_FOR_ONE_CALL = {"wall_ms", "arm_profile"}


class LoadedRun(Struct, frozen=True, kw_only=True):
    """One run's result, with what it was made from."""

    result: Result
    paths: tuple[Path, ...]  # every file that was read, none of which may be overwritten
    first_source: Path  # the first thing that the user named
    inputs: Inputs | None = None  # None for a saved report, which holds no tables
    analysis: Analysis | None = None
    diff_within_ticket: DiffResult | None = None  # of a ticket that holds two runs of one model
    onnx: Path | None = None
    request: Request | None = None  # kept only if it is shared, to find later the options that no run used
    options_used: Collection[str] = ()  # the keywords of the options that applied to this run
    ineffective_options: Collection[str] = ()  # the options that changed nothing, though they were meant to


def load_request(request: Request, progress: Progress | None = None, *, hashed: bool = True) -> LoadedRun:
    """Reads and analyzes the run that the request names, and warns of options that did not apply to it.

    Without `hashed`, logs get no hash, which saves a fifth of the time where the output would not show it.
    """
    request.options.check()
    request.sections.check()
    sources = [*request.traces, *request.models, request.onnx or request.arm_profile or ""]
    origin = Path(name_of(sources[0]))
    request = with_paths_classified(request)  # moves models, configs and the like out of `traces`
    loaded = _load(request, origin, progress, hashed=hashed)
    # The label goes on the result only. A ticket is made from the inputs, so the label cannot leak into one.
    label = path_text(request.label or "").strip()
    result = replace(loaded.result, label=label or loaded.result.label)
    if request.is_shared_by_runs:  # the caller looks for unused options once all the runs are loaded
        return replace(loaded, result=result, request=request)
    check_section_choice(request.sections, [result])  # raises if --section or --by fits no network
    unused = request.options_given.difference(loaded.options_used)
    result = replace(result, warnings=sort_by_severity([*result.warnings, *unused_option_warnings(unused)]))
    return replace(loaded, result=result, ineffective_options=unused.union(loaded.ineffective_options))


def unused_option_warnings(keywords: Iterable[str]) -> list[Notice]:
    return [notice(Warn.OPTION_UNUSED, option=keyword.replace("_", "-")) for keyword in sorted(keywords)]


def _load(request: Request, origin: Path, progress: Progress | None, *, hashed: bool) -> LoadedRun:
    """Opens the request's traces, and makes one result of what they are: logs, a ticket or saved reports."""
    if not (request.traces or request.models or request.onnx or request.arm_profile):
        raise usage_error("Give a trace, a compiled model's folder or an ONNX file.", "For example: tidlperf trace.txt")
    opened = open_sources(request, progress, hashed=hashed)
    wanted = request.options.subgraph
    if request.is_shared_by_runs and wanted and _is_for_another_run(wanted, opened):
        request = replace(request, options=replace(request.options, subgraph=None))
    if len(opened.saved_reports) > 1 or (opened.saved_reports and opened.logs):
        return _combined_reports(opened, request, origin)
    if opened.saved_reports:
        return _reopened(opened, request, origin)
    if opened.ticket and request.is_shared_by_runs:
        # A ticket has its own model, so --model and --config are for the other runs.
        request = replace(request, models=(), configs=())
    return _analyzed(opened, request, origin)


def _analyzed(opened: OpenedSources, request: Request, origin: Path) -> LoadedRun:
    """Analyzes the opened logs or ticket, with the models and the Arm profile that the request names."""
    inputs = opened.ticket or Inputs(logs=tuple(opened.logs), skipped=tuple(opened.skipped_warnings))
    paths = list(opened.paths)
    onnx = None
    if request.models or request.configs or request.onnx:
        from tidlperf.inputs.models import read_models

        read = read_models(request, inputs.models, has_trace=bool(inputs.logs or request.arm_profile))
        inputs = replace(inputs, models=read.models)
        if request.models or request.configs:
            inputs = replace(inputs, config=read.config)
        paths += read.paths
        onnx = read.onnx
    if request.arm_profile:
        inputs = replace(inputs, arm_profile=_read_arm_profile(request.arm_profile))
        paths.append(request.arm_profile)
    inputs = replace(inputs, options=_overridden(inputs.options, request.options))
    table_required = request.table_required and not opened.ticket  # a ticket may be about a log that has no table
    analysis = analyze(inputs, request.sections, table_required=table_required)
    result = analysis.result
    diff_of_two_runs = None
    if opened.ticket:
        from tidlperf.ticket.runs import diff_between_two_runs, with_latency_change_note

        # A ticket may hold two runs of one model. The report then gets a note that they can be diffed.
        diff_of_two_runs = diff_between_two_runs(inputs, result, request.sections)
        result = with_latency_change_note(diff_of_two_runs, result)
    without_effect = _options_without_effect(inputs, result, is_ticket=opened.ticket is not None)
    return LoadedRun(
        result=result,
        paths=tuple(paths),
        first_source=origin,
        inputs=inputs,
        analysis=analysis,
        diff_within_ticket=diff_of_two_runs,
        onnx=onnx.absolute() if onnx else None,
        options_used=request.options_given - without_effect,
        # These options describe one network's call, so several networks cannot use them. The analysis has warned.
        ineffective_options=() if result.sole_profile else request.options_given & _OPTIONS_FOR_ONE_CALL,
    )


def _overridden(stored: Options, given: Options) -> Options:
    """The `stored` options, such as a ticket's, with each that the user has `given` in its place."""
    changes = {name: value for name, value in asdict(given).items() if value is not None}
    if "budget_ms" in changes or "fps" in changes:  # either replaces the stored budget, in whichever form
        stored = replace(stored, budget_ms=None, fps=None)
    return replace(stored, **changes)


def _options_without_effect(inputs: Inputs, result: Result, *, is_ticket: bool) -> set[str]:
    """The keywords of the options that could change nothing in this run, whether or not they were given."""
    keywords: set[str] = set()
    if not inputs.logs:
        keywords |= _OPTIONS_FOR_TABLES
    elif is_ticket:
        keywords.add("split")  # a ticket's tables are already assigned to their networks
    if all(model.layer_source == "artifacts" for model in inputs.models):
        keywords.add("input_shape")  # it only sizes layers that come from an ONNX file
    if not (result.application and result.application.frame_given):
        keywords.add("calls_per_frame")
    return keywords


def _read_arm_profile(path: Path) -> ArmProfile:
    from tidlperf.trace.arm_profile import read_arm_profile

    return read_arm_profile(path_text(path), read_bytes(path, limits.JSON_BYTES))


def _reopened(opened: OpenedSources, request: Request, origin: Path) -> LoadedRun:
    """Assesses one saved report again, with the request's budget and sections, and any clock or SoC that it lacked."""
    from tidlperf.analysis.assumptions import with_options

    ((_, saved),) = opened.saved_reports
    _refuse_narrowing(saved, request.options.subgraph)
    saved, options_used = with_options(saved, request.options)
    result = assess(saved, request.options, request.sections, advise=not request.skips_findings_and_counters)
    # A --subgraph that was not refused above names the whole report, so it counts as used.
    options_used |= request.options_given & {"subgraph"}
    return LoadedRun(result=result, paths=tuple(opened.paths), first_source=origin, options_used=options_used)


def _combined_reports(opened: OpenedSources, request: Request, origin: Path) -> LoadedRun:
    """Saved reports, and any logs, as one report of networks that share a board."""
    from tidlperf.analysis.assumptions import with_options
    from tidlperf.analysis.joining import join_runs

    # The budget, rates and sections apply to the combined report, so leave them out for each part.
    # --wall-ms and --arm-profile describe one network's call, so they are dropped altogether.
    options_of_each = replace(request.options, wall_ms=None, **dict.fromkeys(JUDGING_OPTIONS, None))
    runs: list[Measurements] = []
    labels = []
    options_used: set[str] = set()
    paths = list(opened.paths)
    for name, saved in opened.saved_reports:
        run, used_by_run = with_options(saved, options_of_each)
        runs.append(run)
        labels.append(Path(name).stem)
        options_used |= used_by_run
    goal = _shared_goal(runs, request.options)
    if opened.logs:
        logs_request = replace(request, options=options_of_each, arm_profile=None, sections=SectionChoice())
        from_logs = _analyzed(opened, logs_request, origin)
        runs.append(from_logs.result)
        labels.append(from_logs.result.profiles[0].name)
        options_used.update(from_logs.options_used)
        paths += from_logs.paths
    whole = replace(join_runs(runs, labels), goal=goal)
    _refuse_narrowing(whole, request.options.subgraph)
    result = assess(whole, request.options, request.sections)
    return LoadedRun(result=result, paths=tuple(paths), first_source=origin, options_used=options_used)


def _shared_goal(saved: Sequence[Measurements], given: Options) -> Goal:
    """The budget that the reports were saved with, at the strictest of their percentiles.

    Different budgets are an error, unless the user has `given` a budget, which replaces them later.
    """
    # A report with rates but no budget counts too, since its percentile applies to the rates.
    goals = [run.goal for run in saved if run.goal.budget_ms or any(network.rate_hz for network in run.profiles)]
    budgets = {(goal.budget_ms, goal.fps) for goal in goals if goal.budget_ms}
    if len(budgets) > 1 and not (given.budget_ms or given.fps):
        raise usage_error("These reports were saved with different budgets.", "Give one with {--budget-ms}.")
    budget_ms, fps = next(iter(budgets), (None, None))
    strictest = max(goals, key=lambda goal: goal.percentile, default=Goal())
    return replace(strictest, budget_ms=budget_ms, fps=fps)


def _refuse_narrowing(saved: Measurements, subgraph: str | None) -> None:
    """Refuses a --subgraph that asks for less than the whole of a saved report."""
    if subgraph and not _names_whole_report(saved, subgraph):
        raise usage_error(
            "A saved report cannot be narrowed with {--subgraph}.",
            "Pass the trace, or use that option when you save the report.",
        )


def _is_for_another_run(wanted: str, opened: OpenedSources) -> bool:
    """Whether a --subgraph that several runs share is to be ignored for this one.

    A diff passes --subgraph to both sides, but a stored side may be narrowed already, or know its network by another
    name. Ignoring the option is safe, because the comparison checks that both sides cover the same part.
    """
    if opened.ticket:
        return _ticket_ignores(wanted, opened.ticket)
    for _, saved in opened.saved_reports:
        was_narrowed = len(saved.profiles) == 1 and saved.profiles[0].conditions.chosen_place
        if was_narrowed:
            return not _names_whole_report(saved, wanted)
    # A name such as network#2 is an alias from a redacted ticket, so it cannot mean this run.
    return bool(_NETWORK_NAME_IN_TICKET.fullmatch(wanted))


def _ticket_ignores(wanted: str, ticket: Inputs) -> bool:
    """Whether the ticket has just one network, in which --subgraph `wanted` could pick nothing."""
    networks = ticket.ticket_networks or ()
    if len(networks) != 1:
        return False
    (network,) = networks
    subgraph_names = {table.label.subgraph for log in ticket.logs for table in log.tables if table.label}
    is_number_it_was_narrowed_to = is_stored_subgraph_number(wanted, network.conditions)
    if wanted in (network.name, *subgraph_names) or is_number_it_was_narrowed_to:
        return False
    # Nothing in the ticket has that name. A number can still pick a subgraph, unless the ticket is narrowed already.
    was_narrowed = bool(network.conditions.chosen_place)
    return was_narrowed or not wanted.isdigit()


def _names_whole_report(saved: Measurements, wanted: str) -> bool:
    """Whether --subgraph `wanted` names all that the saved report holds: its only network, or its only subgraph."""
    if len(saved.profiles) > 1:
        return False
    (network,) = saved.profiles
    if any(subgraph.name == wanted for subgraph in network.subgraphs):
        return len(network.subgraphs) == 1
    is_network_name = wanted == network.name and not wanted.isdigit()  # digits always mean a subgraph's number
    is_number_it_was_narrowed_to = is_stored_subgraph_number(wanted, network.conditions)
    return is_number_it_was_narrowed_to or is_network_name
