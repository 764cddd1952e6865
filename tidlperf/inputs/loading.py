"""From a user's paths and options to the result of one run."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from tidlperf import limits
from tidlperf.analysis.analyze import Analysis, analyze
from tidlperf.analysis.assess import assess
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.naming import is_place
from tidlperf.analysis.options import Choice, Options
from tidlperf.analysis.sections.dividing import require_met
from tidlperf.comparison.diff import DiffResult
from tidlperf.errors import usage
from tidlperf.files import path_text, read_bytes
from tidlperf.inputs.kinds import with_paths_sorted
from tidlperf.inputs.opening import Opened, name_of, open_sources
from tidlperf.inputs.request import OF_ANY_RUN, Progress, Request
from tidlperf.notices import Notice, Warn, notice, ordered
from tidlperf.profile.result import Goal, Measurements, Result
from tidlperf.trace.types import ArmProfile

_TICKETS_NETWORK = re.compile(r"network#\d+")
_NEED_TABLES = {"warmup", "split"}
_OF_ONE_CALL = {"wall_ms", "arm_profile"}


class Loaded(Struct, frozen=True, kw_only=True):
    result: Result
    paths: tuple[Path, ...]  # every file that was read, none of which may be overwritten
    origin: Path  # the first thing that the user named
    inputs: Inputs | None = None  # None for a saved report, which holds no tables
    analysis: Analysis | None = None
    two_runs: DiffResult | None = None  # of a ticket that holds two runs of one model
    onnx: Path | None = None
    # Of a shared request, whose options only all its runs together can leave unused.
    request: Request | None = None
    taken: Collection[str] = ()
    unused: Collection[str] = ()  # the options that changed nothing, though they were meant to


def load_request(request: Request, progress: Progress | None = None, *, hashed: bool = True) -> Loaded:
    """Without `hashed`, logs get no hash, which saves a fifth of the time where the output would not show it."""
    request.options.check()
    request.sections.check()
    named = [*request.traces, *request.models, request.onnx or request.arm_profile or ""]
    origin = Path(name_of(named[0]))
    request = with_paths_sorted(request)
    loaded = _load(request, origin, progress, hashed=hashed)
    # The label is put on last and is no part of the inputs, so it never reaches a ticket.
    result = replace(loaded.result, label=path_text(request.label or "").strip() or loaded.result.label)
    if request.shared:
        return replace(loaded, result=result, request=request)
    require_met(request.sections, [result])
    unused = request.given.difference(loaded.taken)
    result = replace(result, warnings=ordered([*result.warnings, *unused_options(unused)]))
    return replace(loaded, result=result, unused=unused.union(loaded.unused))


def unused_options(keywords: Iterable[str]) -> list[Notice]:
    return [notice(Warn.OPTION_UNUSED, option=keyword.replace("_", "-")) for keyword in sorted(keywords)]


def _load(request: Request, origin: Path, progress: Progress | None, *, hashed: bool) -> Loaded:
    if not (request.traces or request.models or request.onnx or request.arm_profile):
        raise usage("Give a trace, a compiled model's folder or an ONNX file.", "For example: tidlperf trace.txt")
    opened = open_sources(request, progress, hashed=hashed)
    wanted = request.options.subgraph
    if request.shared and wanted and _is_for_another_run(wanted, opened):
        request = replace(request, options=replace(request.options, subgraph=None))
    if len(opened.saved) > 1 or (opened.saved and opened.logs):
        return _side_by_side(opened, request, origin)
    if opened.saved:
        return _reopened(opened, request, origin)
    if opened.ticket and request.shared:  # a ticket keeps its own model
        request = replace(request, models=(), configs=())
    return _analyzed(opened, request, origin)


def _analyzed(opened: Opened, request: Request, origin: Path) -> Loaded:
    inputs = opened.ticket or Inputs(logs=tuple(opened.logs), skipped=tuple(opened.skipped))
    model_paths: list[Path] = []
    onnx = None
    if request.models or request.configs or request.onnx:
        from tidlperf.inputs.models import read_models

        read = read_models(request, inputs.models, has_trace=bool(inputs.logs or request.arm_profile))
        config = read.config if request.models or request.configs else inputs.config
        inputs = replace(inputs, models=read.models, config=config)
        model_paths, onnx = read.paths, read.onnx
    given = {name: value for name, value in asdict(request.options).items() if value is not None}
    if given.keys() & {"budget_ms", "fps"}:  # either replaces a ticket's budget
        given = {"budget_ms": None, "fps": None} | given
    arm_profile = _arm_profile(request.arm_profile) if request.arm_profile else inputs.arm_profile
    inputs = replace(inputs, arm_profile=arm_profile, options=replace(inputs.options, **given))
    analysis = analyze(inputs, request.sections, table_required=request.table_required and not opened.ticket)
    result = analysis.result
    runs = None
    if opened.ticket:
        from tidlperf.ticket.runs import two_runs, with_note_on

        runs = two_runs(inputs, result, request.sections)
        result = with_note_on(runs, result)
    idle: set[str] = set()  # the options that change nothing in this run
    if not inputs.logs:
        idle.update(_NEED_TABLES)
    elif opened.ticket:
        idle.add("split")  # a ticket's tables are sorted already
    if all(model.layer_source == "artifacts" for model in inputs.models):
        idle.add("input_shape")
    if not (result.application and result.application.frame_given):
        idle.add("calls_per_frame")
    paths = (*opened.paths, *model_paths)
    if request.arm_profile:
        paths += (request.arm_profile,)
    return Loaded(
        result=result,
        paths=paths,
        origin=origin,
        inputs=inputs,
        analysis=analysis,
        two_runs=runs,
        onnx=onnx.absolute() if onnx else None,
        taken=request.given - idle,
        unused=() if result.only else request.given & _OF_ONE_CALL,  # the analysis has warned of these
    )


def _arm_profile(path: Path) -> ArmProfile:
    from tidlperf.trace.arm_profile import read_arm_profile

    return read_arm_profile(path_text(path), read_bytes(path, limits.JSON_BYTES))


def _reopened(opened: Opened, request: Request, origin: Path) -> Loaded:
    """One saved report, assessed with the request's budget and sections, and whatever it had only assumed."""
    from tidlperf.analysis.assumptions import with_options

    ((_, saved),) = opened.saved
    _refuse_narrowing(saved, request.options.subgraph)
    saved, taken = with_options(saved, request.options)
    result = assess(saved, request.options, request.sections, advise=not request.in_brief)
    taken |= request.given & {"subgraph"}
    return Loaded(result=result, paths=tuple(opened.paths), origin=origin, taken=taken)


def _side_by_side(opened: Opened, request: Request, origin: Path) -> Loaded:
    """Saved reports, and any logs, as one report of networks that share a board."""
    from tidlperf.analysis.assumptions import with_options
    from tidlperf.analysis.joining import joined

    # The budget, the rates and the sections are of the whole. With several networks, no one call can be timed.
    options_of_each = replace(request.options, **dict.fromkeys(OF_ANY_RUN | {"wall_ms"}))
    runs: list[Measurements] = []
    labels = []
    taken: set[str] = set()
    paths = list(opened.paths)
    for name, saved in opened.saved:
        run, used = with_options(saved, options_of_each)
        runs.append(run)
        labels.append(Path(name).stem)
        taken |= used
    goal = _shared_goal(runs, request.options)
    if opened.logs:
        of_logs = replace(request, options=options_of_each, arm_profile=None, sections=Choice())
        from_logs = _analyzed(opened, of_logs, origin)
        runs.append(from_logs.result)
        labels.append(from_logs.result.profiles[0].name)
        taken.update(from_logs.taken)
        paths += from_logs.paths
    whole = replace(joined(runs, labels), goal=goal)
    _refuse_narrowing(whole, request.options.subgraph)
    result = assess(whole, request.options, request.sections)
    return Loaded(result=result, paths=tuple(paths), origin=origin, taken=taken)


def _shared_goal(saved: Sequence[Measurements], given: Options) -> Goal:
    """The budget that the reports were saved with, at the strictest of their percentiles."""
    goals = [run.goal for run in saved if run.goal.budget_ms or any(network.rate_hz for network in run.profiles)]
    budgets = {(goal.budget_ms, goal.fps) for goal in goals if goal.budget_ms}
    if len(budgets) > 1 and not (given.budget_ms or given.fps):
        raise usage("These reports were saved with different budgets.", "Give one with {--budget-ms}.")
    budget_ms, fps = next(iter(budgets), (None, None))
    strictest = max(goals, key=lambda goal: goal.percentile, default=Goal())
    return replace(strictest, budget_ms=budget_ms, fps=fps)


def _refuse_narrowing(saved: Measurements, subgraph: str | None) -> None:
    if subgraph and not _is_all_of(saved, subgraph):
        raise usage(
            "A saved report cannot be narrowed with {--subgraph}.",
            "Pass the trace, or use that option when you save the report.",
        )


def _is_for_another_run(wanted: str, opened: Opened) -> bool:
    """A diff gives one --subgraph to both sides, though only one may have that name, or anything left to pick.

    The comparison then checks that the sides are of the same part.
    """
    if opened.ticket:
        networks = opened.ticket.ticket_networks or ()
        if len(networks) != 1:
            return False
        (network,) = networks
        names = {table.label.subgraph for log in opened.ticket.logs for table in log.tables if table.label}
        if wanted in (network.name, *names) or is_place(wanted, network.conditions):
            return False
        return bool(network.conditions.chosen_place) or not wanted.isdigit()
    for _, saved in opened.saved:
        if len(saved.profiles) == 1 and saved.profiles[0].conditions.chosen_place:
            return not _is_all_of(saved, wanted)
    return bool(_TICKETS_NETWORK.fullmatch(wanted))


def _is_all_of(saved: Measurements, wanted: str) -> bool:
    """Whether a saved report is already of what --subgraph asks for."""
    if len(saved.profiles) > 1:
        return False
    (network,) = saved.profiles
    if any(subgraph.name == wanted for subgraph in network.subgraphs):
        return len(network.subgraphs) == 1
    return is_place(wanted, network.conditions) or (wanted == network.name and not network.name.isdigit())
