"""What users hold: `load`, `diff`, `compare` and the objects that they return. The commands come in here too."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tidlperf.analysis.options import Options
from tidlperf.analysis.sections.choice import Choice, Way
from tidlperf.analysis.sections.dividing import require_met
from tidlperf.errors import TidlperfError, usage
from tidlperf.files import refuse_overwriting, write_whole
from tidlperf.inputs.loading import Loaded, load_request
from tidlperf.inputs.opening import name_of
from tidlperf.inputs.request import Progress, Request, Source
from tidlperf.render import formats
from tidlperf.render.view import TOP, View
from tidlperf.ticket.levels import LevelName, level_named

if TYPE_CHECKING:
    import graphviz
    from matplotlib.axes import Axes
    from pandas import DataFrame

    from tidlperf.comparison.gate import Outcome
    from tidlperf.result.notice import Notice
    from tidlperf.ticket.writing import Ticket


def load(
    *traces: Source | Sequence[Source],
    model: Source | Sequence[Source] | None = None,
    config: Source | Sequence[Source] = (),
    soc: str | None = None,
    clock_mhz: float | None = None,
    warmup: int | None = None,
    subgraph: str | int | None = None,
    split: int | Sequence[int] | None = None,
    budget_ms: float | None = None,
    wall_ms: float | None = None,
    arm_profile: Source | None = None,
    onnx: Source | None = None,
    require_table: bool = True,
    label: str | None = None,
    by: Way | None = None,
    sections: Mapping[str, str] | None = None,
) -> Report:
    """Analyze logs, a folder of them, pasted text, a saved JSON report or a ticket.

    The keywords are the command line's options. `model` takes a folder for each network; with no trace,
    the report is of estimates. `require_table=False` turns a log with no table from an error into a report of why,
    for a ticket. `sections` maps names to SPECs, as in `{"backbone": "1-61", "tail": "decoder/*"}`.

    Raises `InputError` for input that cannot be used, and `UsageError` for arguments that make no sense.
    """
    options = Options(
        soc=soc,
        clock_mhz=clock_mhz,
        warmup=warmup,
        subgraph=None if subgraph is None else str(subgraph),
        split=None if split is None else tuple(split) if isinstance(split, Sequence) else (split,),
        budget_ms=budget_ms,
        wall_ms=wall_ms,
    )
    request = Request(
        traces=[source for item in traces for source in _listed(item)],
        options=options,
        models=[] if model is None else [Path(source) for source in _listed(model)],
        configs=[Path(source) for source in _listed(config)],
        arm_profile=_path(arm_profile),
        onnx=_path(onnx),
        table_required=require_table,
        label=label,
        sections=_choice(by, sections or {}),
    )
    return read(request)


def diff(before: Report | Source, after: Report | Source) -> Diff:
    """Compare two runs. Each is a `Report`, whatever `load` takes, or a folder of artifacts."""
    return Diff(*(side if isinstance(side, Report) else _read_run(side) for side in (before, after)))


def compare(runs: Source | Sequence[Report | Source], *, budget_ms: float | None = None) -> Comparison:
    """Set two or more runs side by side, each against the first.

    Each is whatever `diff` takes. A folder of saved reports, or of builds, gives a run for each.
    """
    if isinstance(runs, (str, os.PathLike, Report)):
        runs = [runs]
    if not isinstance(runs, Sequence):
        raise usage("compare takes a list of runs, since their order matters. Try sorted(...).")
    return read_series(runs, _read_run, budget_ms)


def read_series(
    runs: Sequence[Report | Source], read_run: Callable[[Source], Report], budget_ms: float | None
) -> Comparison:
    """`compare`, with the command's way to read a run."""
    from tidlperf.inputs.series import list_runs

    Options(budget_ms=budget_ms).check()
    listed: list[Report | Source] = []
    notes: list[Notice] = []
    for run in runs:
        if isinstance(run, Report):
            listed.append(run)
            continue
        sources, skipped = list_runs(run)
        listed += sources
        notes += skipped
    if len(listed) < 2:
        raise usage("compare needs two runs or more: logs, saved reports, tickets or artifact folders.")
    return Comparison(
        [run if isinstance(run, Report) else _named_on_error(read_run, run) for run in listed], budget_ms, notes
    )


def _read_run(source: Source) -> Report:
    return read(Request(traces=_listed(source), options=Options(), shared=True))


def _named_on_error(read_run: Callable[[Source], Report], source: Source) -> Report:
    try:
        return read_run(source)
    except TidlperfError as error:
        name = name_of(source)
        raise error if name in error.message else type(error)(error.code, f"{name}: {error.message}") from None


def gate(shown: Diff | Comparison, percent: float) -> Outcome:
    """`slower_by_more_than`, for the commands, which also say what was covered."""
    return shown._gate(percent)


def require_sections(choice: Choice, shown: Diff | Comparison) -> None:
    """The commands give one choice to every run, and it must suit one of them."""
    require_met(choice, shown._results)


def budget_gate(report: Report) -> Outcome:
    from tidlperf.comparison.gate import gate_budget

    return gate_budget(report._result)


def read(request: Request, progress: Progress | None = None, *, hashed: bool = True) -> Report:
    """`load`, for the commands."""
    return Report(load_request(request, progress, hashed=hashed))


class Output(NamedTuple):
    content: bytes
    inputs: tuple[Path, ...]  # the files that it came from, none of which it may replace
    note: str | None


def draw(shown: Shown, form: formats.Format, view: View) -> Output:
    """`save`, for the commands, which may write to the screen."""
    return Output(
        formats.render(shown._subject, form, view), shown._paths, form.note(shown._subject) if form.note else None
    )


def warnings_of(shown: Shown) -> tuple[Notice, ...]:
    return shown._subject.warnings


def _choice(by: Way | None, sections: Mapping[str, str]) -> Choice:
    if not isinstance(sections, Mapping) or not all(
        isinstance(text, str) for pair in sections.items() for text in pair
    ):
        raise usage('sections maps names to text, as in {"backbone": "1-61", "tail": "decoder/*"}.')
    return Choice(by, tuple(sections.items()))


def _listed(value: Source | Sequence[Source]) -> list[Source]:
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _path(value: Source | None) -> Path | None:
    return None if value is None else Path(value)


class Shown:
    """What reports, diffs and comparisons share. pandas and matplotlib are imported only when a method needs them."""

    _formats = formats.DOCUMENTS

    def __init__(self, subject: formats.Subject, paths: tuple[Path, ...]) -> None:
        self._subject, self._paths = subject, paths

    def to_dict(self) -> dict[str, Any]:
        """All of it, warnings and totals included, under the JSON's keys."""
        from tidlperf import saved

        return saved.to_data(self._subject)

    def save(self, path: Source, *, format: str | None = None) -> Path:
        """Write text, md, html, json or csv; or a report's graph as svg, png, pdf or dot. The extension picks.

        `format="netron"` and `format="model-explorer"` write a report's timings for those viewers.
        """
        path = Path(path)
        output = draw(self, formats.choose(path, format, self._formats), View())
        refuse_overwriting(path, output.inputs)
        write_whole(path, output.content)
        return path

    def _table(self, name: str) -> DataFrame:
        from tidlperf.render.content import records
        from tidlperf.render.dataframes import to_dataframe

        return to_dataframe(getattr(records, name)(self._subject))

    def _plot(self, name: str, ax: Axes | None, *arguments: object) -> Axes:
        from tidlperf.render import charts

        drawn: Axes = getattr(charts, name)(self._subject, charts.new_axes() if ax is None else ax, *arguments)
        return drawn

    def __repr__(self) -> str:
        return draw(self, formats.FORMATS["text"], View()).content.decode().rstrip()

    def _repr_html_(self) -> str:
        from tidlperf.render.page import html

        return html.summary(formats.blocks_of(self._subject, View(top=5)))


class Report(Shown):
    """One analysis, from `load`. In a notebook it shows itself as a short summary."""

    _formats = formats.DOCUMENTS + formats.PICTURES

    def __init__(self, loaded: Loaded) -> None:
        super().__init__(loaded.result, loaded.paths)
        self._loaded = loaded
        self._result = loaded.result

    @property
    def layers(self) -> DataFrame:
        """One row a layer, each network's slowest first, with every TI counter. What is unknown is missing, never 0."""
        return self._table("layer_records")

    @property
    def sections(self) -> DataFrame:
        """One row a section, in the model's order. Those with no `parent` add up to their network's layers."""
        return self._table("section_records")

    @property
    def networks(self) -> DataFrame:
        """One row a network, with its calls and the totals of one inference."""
        return self._table("network_records")

    @property
    def frames(self) -> DataFrame:
        """One row a layer and intact frame. `used` is False for warm-up. A saved report has only its sample."""
        from tidlperf.render.dataframes import frames_dataframe

        return frames_dataframe(self._result)

    @property
    def by_type(self) -> DataFrame:
        """Time by kind of layer, with depthwise, pointwise and dense convolutions apart."""
        return self._table("kind_records")

    @property
    def findings(self) -> DataFrame:
        """What to try, largest possible saving first."""
        return self._table("finding_records")

    def plot_layers(self, ax: Axes | None = None, *, top: int = TOP) -> Axes:
        """The slowest layers, each with the breakdown of its cycles (inferred)."""
        return self._plot("plot_layers", ax, top)

    def plot_sections(self, ax: Axes | None = None) -> Axes:
        """An icicle: each section as wide as its time, with its inner sections and its layers below it."""
        return self._plot("plot_sections", ax)

    def plot_by_type(self, ax: Axes | None = None) -> Axes:
        """Time by kind of layer."""
        return self._plot("plot_kinds", ax)

    def plot_order(self, ax: Axes | None = None) -> Axes:
        """Each layer's time, in execution order."""
        return self._plot("plot_order", ax)

    def plot_frames(self, ax: Axes | None = None) -> Axes:
        """The layers' total, frame by frame."""
        return self._plot("plot_frames", ax)

    def plot_expected(self, ax: Axes | None = None) -> Axes:
        """Measured time against the floor, the twins and the compiler's estimate."""
        return self._plot("plot_expected", ax)

    def plot_roofline(self, ax: Axes | None = None) -> Axes:
        """Convolutions and inner products against the MMA's and DDR's peaks."""
        return self._plot("plot_roofline", ax)

    def graph(self, *, fold: bool = True, open: str | None = None) -> graphviz.Digraph:
        """The timed graph by sections; with `fold=False` every layer; with `open` the layers of one section.

        It shows inline, and `pipe` works, without a system Graphviz.
        """
        from tidlperf.render.graph.timed import graph_of

        return graph_of(self._result, whole=not fold, part=None if open is None else str(open))

    def ticket(
        self,
        path: Source = "ticket.zip",
        *,
        redact: LevelName = "paths",
        sdk: str | None = None,
        note: str | None = None,
        attach: Source | Sequence[Source] = (),
        force: bool = False,
    ) -> Ticket:
        """Write a zip for TI's support. Nothing is uploaded. Files in `attach` go in as they are."""
        from tidlperf.ticket import writing

        loaded, level = self._loaded, level_named(redact)
        if not (loaded.inputs and loaded.analysis and loaded.inputs.logs):
            raise usage("A ticket needs the trace itself, for TI's columns. A saved report or an estimate has none.")
        request = writing.Request(
            path=Path(path),
            level=level,
            sdk=sdk,
            note=note,
            attachments=tuple(map(Path, _listed(attach))),
            force=force,
        )
        return writing.write_ticket(loaded.inputs, loaded.analysis, loaded.paths, request)


class Diff(Shown):
    """Two runs compared, from `diff`. In a notebook it shows itself as a short summary."""

    def __init__(self, before: Report, after: Report) -> None:
        from tidlperf.comparison.diff import diff_results

        self._results = before._result, after._result
        self._difference = diff_results(*self._results)
        super().__init__(self._difference, before._paths + after._paths)

    @property
    def verdict(self) -> str:
        """On the layers' total: `slower`, `faster`, `same`, or `unknown` when the frames do not settle it."""
        return self._difference.verdict

    @property
    def layers(self) -> DataFrame:
        """One row a layer, largest change first. Empty when the layers could not be aligned."""
        return self._table("change_records")

    @property
    def sections(self) -> DataFrame:
        """One row a section, in the model's order, with its time on both sides."""
        return self._table("section_change_records")

    def slower_by_more_than(self, percent: float) -> bool:
        """What `--fail-above` decides, on every total that both sides have. Raises `InputError` if it cannot judge."""
        return not self._gate(percent).passed

    def _gate(self, percent: float) -> Outcome:
        from tidlperf.comparison.gate import gate_change

        before, after = self._difference.results
        return gate_change(before, after, percent, ("the before side", "the after side"))

    def plot_waterfall(self, ax: Axes | None = None) -> Axes:
        """The layers that explain the change, adding up to it."""
        return self._plot("plot_waterfall", ax)


class Comparison(Shown):
    """Many runs in one table, from `compare`. In a notebook it shows itself as a short summary."""

    def __init__(self, reports: Sequence[Report], budget_ms: float | None = None, notes: Sequence[Notice] = ()) -> None:
        from tidlperf.comparison.series import compare_results
        from tidlperf.comparison.sides import require_one_network
        from tidlperf.inputs.series import labels_for

        for report in reports:
            require_one_network(report._result, str(report._loaded.origin))
        labels = labels_for([report._loaded for report in reports])
        self._results = tuple(report._result for report in reports)
        self._series = compare_results(self._results, labels, budget_ms, notes)
        super().__init__(self._series, tuple(path for report in reports for path in report._paths))

    @property
    def runs(self) -> DataFrame:
        """One row a run, in the order given. What is unknown is missing, never 0."""
        return self._table("run_records")

    @property
    def sections(self) -> DataFrame:
        """The sections' times, with a row for each run."""
        return self._table("moved_section_records")

    @property
    def moved_layers(self) -> DataFrame:
        """The layers that moved most, with a row for each run. Empty when the layers could not be aligned."""
        return self._table("moved_records")

    def slower_by_more_than(self, percent: float) -> bool:
        """What `--fail-above` decides, of the last run against the first. Raises `InputError` if it cannot judge."""
        return not self._gate(percent).passed

    def _gate(self, percent: float) -> Outcome:
        from tidlperf.comparison.gate import gate_change

        (first, last), runs = self._series.ends, self._series.runs
        return gate_change(first, last, percent, (runs[0].label, runs[-1].label))

    def plot_runs(self, ax: Axes | None = None) -> Axes:
        """Each run's time, with the budget as a line."""
        return self._plot("plot_runs", ax)
