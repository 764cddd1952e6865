"""`load`, `diff`, `compare` and `bench`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from tidlperf.analysis.budget import goal_of
from tidlperf.analysis.options import Options, SectionMethod
from tidlperf.api.results import Comparison, Diff, Report
from tidlperf.errors import usage_error
from tidlperf.inputs.loading import LoadedRun, load_request
from tidlperf.inputs.request import FilePath, Paths, Request, Source, as_list, as_path, make_request
from tidlperf.inputs.runs import load_runs


def load(
    *traces: Source | Sequence[Source],
    model: Paths | None = None,
    config: Paths = (),
    soc: str | None = None,
    clock_mhz: float | None = None,
    warmup: int | None = None,
    subgraph: str | int | None = None,
    split: int | Sequence[int] | None = None,
    budget_ms: float | None = None,
    fps: float | None = None,
    percentile: float | None = None,
    rates: Mapping[str, float] | None = None,
    cores: Mapping[str, int] | None = None,
    calls_per_frame: Mapping[str, float] | float | None = None,
    wall_ms: float | None = None,
    arm_profile: FilePath | None = None,
    onnx: FilePath | None = None,
    input_shape: Mapping[str, Sequence[int]] | Sequence[int] | None = None,
    require_table: bool = True,
    label: str | None = None,
    by: SectionMethod | None = None,
    sections: Mapping[str, str] | None = None,
) -> Report:
    """Analyze logs, models, open files, pasted text, a saved JSON report or a ticket. Each is recognized by content.

    The keywords are the command line's options. `model` takes a folder for each network; with no trace,
    the report is of estimates. `require_table=False` turns a log with no table from an error into a report of why,
    for a ticket. `sections` maps names to SPECs, as in `{"backbone": "1-61", "tail": "decoder/*"}`. `rates` and
    `cores` map networks' names to numbers.

    Raises `InputError` for input that cannot be used, and `UsageError` for arguments that make no sense.
    """
    request = make_request(
        model=model,
        config=config,
        soc=soc,
        clock_mhz=clock_mhz,
        warmup=warmup,
        subgraph=subgraph,
        split=split,
        budget_ms=budget_ms,
        fps=fps,
        percentile=percentile,
        rates=rates,
        cores=cores,
        calls_per_frame=calls_per_frame,
        wall_ms=wall_ms,
        arm_profile=arm_profile,
        onnx=onnx,
        input_shape=input_shape,
        require_table=require_table,
        label=label,
        by=by,
        sections=_section_pairs(sections),
    )
    sources = [source for argument in traces for source in as_list(argument)]
    return Report(load_request(replace(request, traces=sources)))


def diff(
    before: Report | Source,
    after: Report | Source | None = None,
    *,
    model_after: Paths | None = None,
    budget_ms: float | None = None,
    fps: float | None = None,
    percentile: float | None = None,
    **keywords: Any,
) -> Diff:
    """Compare two runs. Each is a `Report`, whatever `load` takes, or a folder of artifacts.

    `load`'s keywords apply to each side that is not yet a `Report`. `model_after` replaces `model` for `after`.
    A ticket that holds two runs of one model needs no `after`. A budget is checked against the second run.
    """
    request = _shared_request(keywords, [before] if after is None else [before, after])
    after_request = request
    if model_after:
        after_request = _shared_request(keywords | {"model": model_after}, [after]).with_model_after(model_after)
    before_report = _as_report(before, request)
    after_report = None if after is None else _as_report(after, after_request)
    return Diff(before_report, after_report, budget_ms, percentile, fps)


def compare(
    runs: Source | Sequence[Report | Source],
    *,
    budget_ms: float | None = None,
    fps: float | None = None,
    percentile: float | None = None,
    baseline: FilePath | None = None,
    **keywords: Any,
) -> Comparison:
    """Set runs side by side, each against the first or against `baseline`, and find those at which the latency moved.

    A run is whatever `diff` takes. A folder gives a run for each saved report or compiled model in it. A folder of logs
    does so only if it is the sole argument. `load`'s keywords apply to each run that is not yet a `Report`.
    """
    is_open_file = hasattr(runs, "read")
    if isinstance(runs, Iterable) and not (isinstance(runs, Sequence) or is_open_file):  # such as a set or a glob
        raise usage_error("compare takes a list of runs, since their order matters.", "Try sorted(...).")
    run_list: list[Report | Source] = as_list(runs)
    request = replace(_shared_request(keywords, run_list), skips_findings_and_counters=True)
    goal_of(Options(budget_ms=budget_ms, fps=fps, percentile=percentile))  # raises for a bad budget, before any reading
    to_load = [run._loaded if isinstance(run, Report) else run for run in run_list]
    baseline_name = None if baseline is None else str(baseline)
    loaded, notes = load_runs(to_load, lambda sources: load_request(replace(request, traces=sources)), baseline_name)
    reports = [Report(run) if isinstance(run, LoadedRun) else run for run in loaded]
    return Comparison(reports, budget_ms, notes, percentile, baseline_name, fps)


def bench(
    *models: FilePath,
    ssh: str | None = None,
    login: bool = False,
    python: FilePath | None = None,
    calls: int | None = None,
    inputs: Mapping[str, FilePath] | FilePath | None = None,
    onnx: FilePath | None = None,
    trace: FilePath | None = None,
    baseline: FilePath | None = None,
    **keywords: Any,
) -> Report | Diff | Comparison:
    """Run compiled models on a board. One gives a `Report`, two a `Diff`, and more a `Comparison`.

    The keywords are the command line's options, and `load`'s. `inputs` maps the names of inputs to .npy files. The
    recordings are kept, even when a run fails and raises `InputError`.
    """
    from tidlperf.inputs.benching import BenchRequest, run_bench

    if inputs is not None and not isinstance(inputs, Mapping):
        inputs = {"": inputs}  # a lone file needs no input's name
    bench_request = BenchRequest(
        models=[as_path(model) for argument in models for model in as_list(argument)],
        ssh=ssh,
        login=login,
        python=None if python is None else str(python),
        calls=calls,
        inputs=[(name, str(as_path(file))) for name, file in (inputs or {}).items()],
        model_file=None if onnx is None else as_path(onnx),
        trace=None if trace is None else os.path.expanduser(trace),  # noqa: PTH111 - a Path would drop its last slash
        baseline=None if baseline is None else str(as_path(baseline)),
    )
    request = make_request(**{**keywords, "sections": _section_pairs(keywords.get("sections"))})
    baseline_label = bench_request.baseline_label  # raises for a bad baseline, before anything is run
    options = request.options
    reports = [Report(run) for run in run_bench(bench_request, request, load_request)]
    if bench_request.kind == "report":
        return reports[0]
    if bench_request.kind == "diff":
        return Diff(reports[0], reports[1], options.budget_ms, options.percentile, options.fps)
    return Comparison(
        reports,
        budget_ms=options.budget_ms,
        percentile=options.percentile,
        baseline=baseline_label,
        fps=options.fps,
        as_given=True,
    )


def _as_report(run: Report | Source, request: Request) -> Report:
    if isinstance(run, Report):
        return run
    return Report(load_request(replace(request, traces=as_list(run))))


def _shared_request(keywords: dict[str, Any], runs: Sequence[object]) -> Request:
    """The request that `load`'s keywords make for several runs. It refuses keywords that no run would use."""
    if keywords and all(isinstance(run, Report) for run in runs):
        raise usage_error(
            "{keyword}= would change nothing, since the runs are already loaded.",
            "Pass it to load().",
            keyword=next(iter(keywords)),
        )
    keywords = {**keywords, "sections": _section_pairs(keywords.get("sections"))}
    return replace(make_request(**keywords), is_shared_by_runs=True)


def _section_pairs(sections: Mapping[str, str] | None) -> list[tuple[str, str]]:
    """The `sections` keyword as (name, spec) pairs."""
    if not sections:
        return []
    if isinstance(sections, Mapping):
        if all(isinstance(name, str) and isinstance(spec, str) for name, spec in sections.items()):
            return list(sections.items())
    raise usage_error(
        "sections maps names to text, as in {example}.", example='{"backbone": "1-61", "tail": "decoder/*"}'
    )
