"""`load`, `diff`, `compare` and `bench`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from tidlperf.analysis.budget import goal_of
from tidlperf.analysis.options import Options, Way
from tidlperf.api.results import Comparison, Diff, Report
from tidlperf.errors import usage
from tidlperf.inputs.loading import Loaded, load_request
from tidlperf.inputs.request import FilePath, Paths, Request, Source, as_path, listed, make_request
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
    by: Way | None = None,
    sections: Mapping[str, str] | None = None,
) -> Report:
    """Analyze logs, models, open files, pasted text, a saved JSON report or a ticket. What a path is shows in it.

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
        sections=_pairs(sections),
    )
    return Report(load_request(replace(request, traces=[source for item in traces for source in listed(item)])))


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

    `load`'s keywords serve each side that is not loaded yet. `model_after` replaces `model` for the second.
    A ticket that holds two runs of one model needs no `after`. A budget is held against the second.
    """
    request = _shared_request(keywords, [before] if after is None else [before, after])
    second = request
    if model_after:
        second = _shared_request(keywords | {"model": model_after}, [after]).with_model_after(model_after)
    return Diff(_read(before, request), None if after is None else _read(after, second), budget_ms, percentile, fps)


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

    Each is whatever `diff` takes. A folder of saved reports or of builds gives a run for each, and so does one of logs
    that is given alone. `load`'s keywords serve each run that is not loaded yet.
    """
    if isinstance(runs, Iterable) and not (isinstance(runs, Sequence) or hasattr(runs, "read")):
        raise usage("compare takes a list of runs, since their order matters.", "Try sorted(...).")
    every: list[Report | Source] = listed(runs)
    request = replace(_shared_request(keywords, every), in_brief=True)
    goal_of(Options(budget_ms=budget_ms, fps=fps, percentile=percentile))  # refused before the runs are read
    given = [run._loaded if isinstance(run, Report) else run for run in every]
    wanted = None if baseline is None else str(baseline)
    loaded, notes = load_runs(given, lambda sources: load_request(replace(request, traces=sources)), wanted)
    return Comparison(
        [Report(run) if isinstance(run, Loaded) else run for run in loaded], budget_ms, notes, percentile, wanted, fps
    )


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

    by_name = inputs if isinstance(inputs, Mapping) or inputs is None else {"": inputs}
    wanted = BenchRequest(
        models=[as_path(model) for item in models for model in listed(item)],
        ssh=ssh,
        login=login,
        python=None if python is None else str(python),
        calls=calls,
        inputs=[(name, str(as_path(file))) for name, file in (by_name or {}).items()],
        model_file=None if onnx is None else as_path(onnx),
        trace=None if trace is None else os.path.expanduser(trace),  # noqa: PTH111 - a Path would drop its last slash
        baseline=None if baseline is None else str(as_path(baseline)),
    )
    request = make_request(**{**keywords, "sections": _pairs(keywords.get("sections"))})
    label = wanted.baseline_label
    limits = request.options
    reports = [Report(run) for run in run_bench(wanted, request, load_request)]
    if wanted.kind == "report":
        return reports[0]
    if wanted.kind == "diff":
        return Diff(reports[0], reports[1], limits.budget_ms, limits.percentile, limits.fps)
    return Comparison(reports, limits.budget_ms, (), limits.percentile, label, limits.fps, as_given=True)


def _read(run: Report | Source, request: Request) -> Report:
    return run if isinstance(run, Report) else Report(load_request(replace(request, traces=listed(run))))


def _shared_request(keywords: dict[str, Any], runs: Sequence[object]) -> Request:
    if keywords and all(isinstance(run, Report) for run in runs):
        raise usage(
            "{keyword}= would change nothing, since the runs are already loaded.",
            "Pass it to load().",
            keyword=next(iter(keywords)),
        )
    keywords = {**keywords, "sections": _pairs(keywords.get("sections"))}
    return replace(make_request(**keywords), shared=True)


def _pairs(sections: Mapping[str, str] | None) -> list[tuple[str, str]]:
    if not sections:
        return []
    if not isinstance(sections, Mapping) or not all(
        isinstance(text, str) for pair in sections.items() for text in pair
    ):
        raise usage(
            "sections maps names to text, as in {example}.", example='{"backbone": "1-61", "tail": "decoder/*"}'
        )
    return list(sections.items())
