"""From a user's paths and options to an analysis."""

import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from tidlperf import limits
from tidlperf.analysis.analyze import Analysis, analyze
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.options import Options
from tidlperf.analysis.plan import budget_with_plan
from tidlperf.analysis.sections.dividing import divide, require_met
from tidlperf.errors import usage
from tidlperf.files import path_text, read_bytes
from tidlperf.inputs.opening import Opened, name_of, open_sources, path_of
from tidlperf.inputs.request import Progress, Request
from tidlperf.inputs.stored import is_all_of, is_for_another_run
from tidlperf.result.types import Result
from tidlperf.trace.types import ArmProfile


class Loaded(Struct, frozen=True):
    result: Result
    paths: tuple[Path, ...]  # every file that was read, none of which may be overwritten
    origin: Path  # the first thing that the user named
    inputs: Inputs | None = None  # None for a saved report, which holds no tables
    analysis: Analysis | None = None
    two_runs: tuple[Result, ...] = ()  # of a ticket that holds two runs of one model
    passed_on: str | None = None  # a --subgraph that was left to the other runs


def load_request(request: Request, progress: Progress | None = None, *, hashed: bool = True) -> Loaded:
    """Without `hashed`, logs get no hash, which saves a fifth of the time where the output would not show it."""
    request.options.check()
    request.sections.check()
    loaded = _load(_as_build(request) if request.shared else request, progress, hashed)
    if not request.shared:  # one of several runs may lack a section that another has
        require_met(request.sections, [loaded.result])
    return loaded


def _as_build(request: Request) -> Request:
    """A side of a diff, or a run of a comparison, may be a folder of artifacts."""
    from tidlperf.model.discover import is_build

    if len(request.traces) == 1 and (path := path_of(request.traces[0])) and is_build(path):
        return replace(request, traces=(), models=[path])
    return request


def _load(request: Request, progress: Progress | None, hashed: bool) -> Loaded:
    if not (request.traces or request.models or request.arm_profile):
        raise usage("Give a trace, or --model for the compiler's estimates. For example: tidlperf report trace.txt")
    opened, wanted = open_sources(request.traces, progress, hashed), request.options.subgraph
    if request.shared and wanted and is_for_another_run(wanted, opened):
        whole = replace(request, options=replace(request.options, subgraph=None))
        return replace(_analyzed(opened, whole), passed_on=wanted)
    return _analyzed(opened, request)


def _analyzed(opened: Opened, request: Request) -> Loaded:
    origin = Path(name_of(next(iter([*request.traces, *request.models]), request.arm_profile or "")))
    if opened.saved:
        return Loaded(_labelled(_reopened(opened.saved, request), request), tuple(opened.paths), origin)
    sent = opened.ticket or Inputs(logs=tuple(opened.logs), skipped=tuple(opened.skipped))
    sent, model_paths = _with_models(sent, request)
    given = {name: value for name, value in asdict(request.options).items() if value is not None}
    profile = _profile(request.arm_profile) if request.arm_profile else sent.profile
    inputs = replace(sent, profile=profile, options=replace(sent.options, **given))
    analysis = analyze(inputs, request.sections, table_required=request.table_required and not opened.ticket)
    paths = (*opened.paths, *model_paths, *filter(None, (request.onnx, request.arm_profile)))
    loaded = Loaded(_labelled(analysis.result, request), paths, origin, inputs, analysis)
    return _with_two_runs(loaded, inputs, request) if opened.ticket else loaded


def _with_two_runs(loaded: Loaded, inputs: Inputs, request: Request) -> Loaded:
    from tidlperf.ticket.runs import two_runs, with_note_on

    if not (runs := two_runs(inputs, loaded.result, request.sections)):
        return loaded
    return replace(loaded, result=with_note_on(runs, loaded.result), two_runs=(runs.first, runs.second))


def _labelled(result: Result, request: Request) -> Result:
    """The label is put on last and is no part of the inputs, so it never reaches a ticket."""
    label = path_text(request.label or "").strip()
    return replace(result, run_label=label) if label else result


def _with_models(inputs: Inputs, request: Request) -> tuple[Inputs, list[Path]]:
    """The models that were given, or else a ticket's own; and the files that were read for them."""
    models, config, paths = inputs.models, inputs.config, list[Path]()
    if (request.models or request.configs) and not (inputs.sent is not None and request.shared):
        from tidlperf.model.reader import read_model

        config, paths = read_model(None, request.configs)
        if request.models:
            read = [read_model(path, request.configs) for path in request.models]
            models = tuple({frozenset(map(os.path.realpath, files)): model for model, files in read}.values())
            paths += [file for _, files in read for file in files]
        else:
            models = tuple(replace(model, settings=model.settings + config.settings) for model in models)
    if request.onnx:
        from tidlperf.model.onnx_nodes import add_onnx_nodes

        models = add_onnx_nodes(models, request.onnx)
    return replace(inputs, models=models, config=config), paths


def _profile(path: Path) -> ArmProfile:
    from tidlperf.trace.arm_profile import read_arm_profile

    return read_arm_profile(path_text(path), read_bytes(path, limits.JSON_BYTES))


def _reopened(result: Result, request: Request) -> Result:
    """A saved report is finished: it holds enough for another budget or other sections, and for nothing else."""
    options = request.options
    if is_all_of(result, options.subgraph):
        options = replace(options, subgraph=None)
    changes = (
        request.models,
        request.configs,
        request.arm_profile,
        request.onnx,
        replace(options, budget_ms=None) != Options(),
    )
    if (any(changes) and not request.shared) or options.subgraph:
        raise usage(
            "A saved report keeps the options that it was made with, --subgraph too. Pass the trace to change them."
        )
    if request.sections:
        result = divide(result, request.sections)
    # The plan names sections, so it follows them.
    budget_ms = options.budget_ms or (result.budget.budget_ms if result.budget and request.sections else None)
    return replace(result, budget=budget_with_plan(result, result.findings, budget_ms)) if budget_ms else result
