"""`load`, `diff` and `compare`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from tidlperf.analysis.options import Options
from tidlperf.analysis.sections.choice import Choice, Way
from tidlperf.api import commands
from tidlperf.api.results import Comparison, Diff, Report
from tidlperf.api.wording import worded_for_python
from tidlperf.errors import usage
from tidlperf.inputs.request import FilePath, Request, Source, as_path, listed

Paths = FilePath | Sequence[FilePath]


@worded_for_python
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
    wall_ms: float | None = None,
    arm_profile: FilePath | None = None,
    onnx: FilePath | None = None,
    require_table: bool = True,
    label: str | None = None,
    by: Way | None = None,
    sections: Mapping[str, str] | None = None,
) -> Report:
    """Analyze logs, a folder of them, an open file, pasted text, a saved JSON report or a ticket.

    The keywords are the command line's options. `model` takes a folder for each network; with no trace,
    the report is of estimates. `require_table=False` turns a log with no table from an error into a report of why,
    for a ticket. `sections` maps names to SPECs, as in `{"backbone": "1-61", "tail": "decoder/*"}`.

    Raises `InputError` for input that cannot be used, and `UsageError` for arguments that make no sense.
    """
    request = _request(
        model=model,
        config=config,
        soc=soc,
        clock_mhz=clock_mhz,
        warmup=warmup,
        subgraph=subgraph,
        split=split,
        budget_ms=budget_ms,
        wall_ms=wall_ms,
        arm_profile=arm_profile,
        onnx=onnx,
        require_table=require_table,
        label=label,
        by=by,
        sections=sections,
    )
    return commands.read(replace(request, traces=[source for item in traces for source in listed(item)]))


@worded_for_python
def diff(
    before: Report | Source, after: Report | Source | None = None, *, model_after: Paths | None = None, **keywords: Any
) -> Diff:
    """Compare two runs. Each is a `Report`, whatever `load` takes, or a folder of artifacts.

    `load`'s keywords serve each side that is not loaded yet. `model_after` replaces `model` for the second.
    A ticket that holds two runs of one model needs no `after`.
    """
    first = _shared_request(keywords, [before] if after is None else [before, after])
    second = first if model_after is None else _shared_request(keywords | {"model": model_after}, [after])
    change = commands.diff(_read(before, first), None if after is None else _read(after, second))
    commands.require_sections(first.sections, change)
    return change


@worded_for_python
def compare(runs: Source | Sequence[Report | Source], *, budget_ms: float | None = None, **keywords: Any) -> Comparison:
    """Set two or more runs side by side, each against the first.

    Each is whatever `diff` takes. A folder of saved reports, or of builds, gives a run for each. `load`'s keywords
    serve each run that is not loaded yet.
    """
    if isinstance(runs, Iterable) and not (isinstance(runs, Sequence) or hasattr(runs, "read")):
        raise usage("compare takes a list of runs, since their order matters. Try sorted(...).")
    every: list[Report | Source] = listed(runs)
    request = _shared_request(keywords, every)
    comparison = commands.read_series(every, lambda run: _read(run, request), budget_ms)
    commands.require_sections(request.sections, comparison)
    return comparison


def _read(run: Report | Source, request: Request) -> Report:
    return run if isinstance(run, Report) else commands.read(replace(request, traces=listed(run)))


def _shared_request(keywords: dict[str, Any], runs: Sequence[object]) -> Request:
    if keywords and all(isinstance(run, Report) for run in runs):
        raise usage(
            f"{next(iter(keywords))}= would change nothing, since the runs are loaded already. Give it to load."
        )
    return replace(_request(**keywords), shared=True)


def _request(
    *,
    model: Paths | None = None,
    config: Paths = (),
    subgraph: str | int | None = None,
    split: int | Sequence[int] | None = None,
    arm_profile: FilePath | None = None,
    onnx: FilePath | None = None,
    require_table: bool = True,
    label: str | None = None,
    by: Way | None = None,
    sections: Mapping[str, str] | None = None,
    **options: Any,
) -> Request:
    return Request(
        traces=(),
        options=Options(
            subgraph=None if subgraph is None else str(subgraph),
            split=None if split is None else tuple(listed(split)),
            **options,
        ),
        models=[] if model is None else list(map(as_path, listed(model))),
        configs=list(map(as_path, listed(config))),
        arm_profile=None if arm_profile is None else as_path(arm_profile),
        onnx=None if onnx is None else as_path(onnx),
        table_required=require_table,
        label=label,
        sections=_choice(by, sections or {}),
    )


def _choice(by: Way | None, sections: Mapping[str, str]) -> Choice:
    if not isinstance(sections, Mapping) or not all(
        isinstance(text, str) for pair in sections.items() for text in pair
    ):
        raise usage('sections maps names to text, as in {"backbone": "1-61", "tail": "decoder/*"}.')
    return Choice(by, tuple(sections.items()))
