"""From a user's paths and options to an analysis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tidlperf import limits
from tidlperf.analysis.analyze import Analysis, analyze
from tidlperf.analysis.call.budget import judge_budget
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.options import Options
from tidlperf.errors import usage
from tidlperf.files import path_text, read_bytes
from tidlperf.inputs.opening import Progress, Source, open_sources
from tidlperf.result.types import Result
from tidlperf.trace.arm_profile import read_arm_profile


@dataclass(frozen=True, kw_only=True)
class Request:
    traces: Sequence[Source]
    options: Options
    model: Path | None = None
    configs: Sequence[Path] = ()
    arm_profile: Path | None = None
    onnx: Path | None = None


@dataclass(frozen=True)
class Loaded:
    result: Result
    paths: tuple[Path, ...]  # every file that was read, none of which may be overwritten
    inputs: Inputs | None = None  # None for a saved report, which holds no tables
    analysis: Analysis | None = None


def load_request(
    request: Request,
    progress: Progress | None = None,
    *,
    table_required: bool = True,
    shared: bool = False,
    hashed: bool = True,
) -> Loaded:
    """`shared` says that the options serve another side too, so a stored side keeps its own.

    Without `hashed`, logs get no hash, which saves a fifth of the time where the output would not show it.
    """
    request.options.check()
    if not (request.traces or request.model or request.arm_profile):
        raise usage("Give a trace, or --model for the compiler's estimates. For example: tidlperf report trace.txt")
    opened = open_sources(request.traces, progress, hashed)
    if opened.saved:
        return Loaded(_reopened(opened.saved, request, shared), tuple(opened.paths))
    inputs, paths = opened.ticket or Inputs(logs=tuple(opened.logs)), opened.paths
    given = {name: value for name, value in vars(request.options).items() if value is not None}
    inputs = replace(inputs, options=replace(inputs.options, **given))
    if (request.model or request.configs) and not (opened.ticket and shared):
        from tidlperf.model.reader import read_model

        model, model_paths = read_model(request.model, request.configs)
        if opened.ticket and not request.model:
            model = replace(inputs.model, settings=inputs.model.settings + model.settings)
        inputs, paths = replace(inputs, model=model), paths + model_paths
    if request.onnx:
        from tidlperf.model.onnx_nodes import add_onnx_nodes

        inputs, paths = replace(inputs, model=add_onnx_nodes(inputs.model, request.onnx)), [*paths, request.onnx]
    if path := request.arm_profile:
        profile = read_arm_profile(path_text(path), read_bytes(path, limits.JSON_BYTES))
        inputs, paths = replace(inputs, profile=profile), [*paths, path]
    analysis = analyze(inputs, table_required=table_required and not opened.ticket)
    return Loaded(analysis.result, tuple(paths), inputs, analysis)


def _reopened(result: Result, request: Request, shared: bool) -> Result:
    """A saved report is finished: it holds too little to be analyzed in another way."""
    options = request.options
    changes = (
        request.model,
        request.configs,
        request.arm_profile,
        request.onnx,
        replace(options, budget_ms=None) != Options(),
    )
    if (any(changes) and not shared) or options.subgraph:
        raise usage(
            "A saved report keeps the options that it was made with, --subgraph too. Pass the trace to change them."
        )
    return replace(result, budget=judge_budget(result, options.budget_ms)) if options.budget_ms else result
