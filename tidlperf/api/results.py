"""What users hold: a report, a diff and a comparison."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from tidlperf import formats
from tidlperf.analysis.budget import goal_of
from tidlperf.analysis.options import Options
from tidlperf.comparison.diff import DiffResult
from tidlperf.comparison.gate import gate_change
from tidlperf.errors import usage_error
from tidlperf.inputs.loading import LoadedRun
from tidlperf.inputs.request import FilePath, as_list, as_path
from tidlperf.inputs.runs import UnreadableRun, comparison_of, diff_of
from tidlperf.levels import LevelName, redaction_level_named
from tidlperf.messages import Audience
from tidlperf.notices import Notice
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.records import to_line
from tidlperf.render.sheets import to_dataframe
from tidlperf.views import charts, columns
from tidlperf.views import comparison as comparison_views
from tidlperf.views import diff as diff_views
from tidlperf.views import history as history_views
from tidlperf.views.document import DEFAULT_TOP_LAYERS, View
from tidlperf.views.layer import find_layers

if TYPE_CHECKING:
    import graphviz
    from matplotlib.axes import Axes
    from pandas import DataFrame, Series

    from tidlperf.ticket.writing import Ticket

_VIEW = View(audience=Audience.PYTHON)


class ExplorerCell:
    """The page's explorer, which a notebook shows in a cell."""

    def __init__(self, subject: Result | DiffResult) -> None:
        from tidlperf.render.html import page_in_iframe
        from tidlperf.views.pages import explorer_page

        self._frame = page_in_iframe(explorer_page(subject))

    def _repr_html_(self) -> str:
        return self._frame

    def __repr__(self) -> str:
        return "<explorer: it shows in a trusted notebook; save('page.html') gives it as a page>"


def _axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # a new figure comes from pyplot, as with DataFrame.plot; nothing else uses pyplot

    _, axes = pyplot.subplots(figsize=charts.SIZE, layout="constrained")
    return axes


def _as_series(record: Struct | None) -> Series | None:
    """A record as a Series, under the keys that it has in the JSON."""
    import pandas

    if not record:
        return None
    return pandas.Series(json.loads(to_line(record)), dtype=object)


class Shown:
    """What reports, diffs and comparisons share. pandas and matplotlib are imported only when a method needs them."""

    _formats = formats.DOCUMENTS

    def __init__(self, subject: formats.Subject, paths: tuple[Path, ...]) -> None:
        self._subject = subject
        self._paths = paths  # of the inputs, which `save` must not overwrite

    def to_dict(self) -> dict[str, Any]:
        """All of it, warnings and totals included, under the JSON's keys."""
        data: dict[str, Any] = json.loads(to_line(formats.json_record(self._subject)))
        return data

    @property
    def warnings(self) -> DataFrame:
        """One row a warning, the gravest first. The severity `invalid` means that no figure can be trusted as it is."""
        return to_dataframe(columns.WARNINGS.sheet(self._subject.warnings))

    def save(self, path: FilePath, *, format: str | None = None) -> Path:
        """Write text, md, html, json or csv; or a report's graph as svg, png, pdf or dot. The extension picks.

        `format="netron"` and `format="model-explorer"` write a report's timings for those viewers.
        It replaces only an empty file, or an earlier output in the same format.
        """
        path = as_path(path)
        formats.save(self._subject, formats.choose_format(path, format, self._formats), path, self._paths)
        return path

    def __repr__(self) -> str:
        return formats.screen_text(self._subject, _VIEW).rstrip()

    def _repr_html_(self) -> str:
        from tidlperf.render.html import summary_html

        return summary_html(formats.document_of(self._subject, _VIEW))


class Report(Shown):
    """One analysis, from `load`. In a notebook it shows itself as a short summary."""

    _formats = formats.DOCUMENTS + formats.PICTURES

    def __init__(self, loaded: LoadedRun) -> None:
        super().__init__(loaded.result, loaded.paths)
        self._loaded = loaded
        self._result = loaded.result

    @property
    def layers(self) -> DataFrame:
        """One row a layer, each network's slowest first, with every TI counter. What is unknown is missing, never 0."""
        return to_dataframe(columns.layer_sheet(self._result))

    @property
    def edges(self) -> DataFrame:
        """One row for each tensor that a layer reads from another. Empty when the artifacts have no graph."""
        return to_dataframe(columns.EDGES.sheet(list(columns.edge_rows(self._result))))

    @property
    def latency_ms(self) -> float | None:
        """The time of one call, or of the part that `networks.latency_basis` names. None when no time is known."""
        return self._only_network("latency_ms").latency_ms

    @property
    def total_ms(self) -> float | None:
        """The layers' time in one inference, measured or the compiler's estimate. None when there is neither."""
        return self._only_network("total_ms").total_ms("layers")

    @property
    def accuracy(self) -> dict[str, float]:
        """The model's accuracy by metric, from its `result.yaml`, such as `{"top1": 71.2}`."""
        return dict(self._only_network("accuracy").accuracy)

    @property
    def budget(self) -> Series | None:
        """The verdict, under the keys of the JSON's `budget`: `met` is True, False, or None if it cannot be judged."""
        return _as_series(self._result.budget)

    @property
    def application(self) -> Series | None:
        """The loop around the network, under the keys of the JSON's `application`. None where no log shows it."""
        return _as_series(self._result.application)

    @property
    def cores(self) -> DataFrame:
        """One row for each C7x core that networks with `rates` run on."""
        cores = self._result.sharing.cores if self._result.sharing else ()
        return to_dataframe(columns.CORES.sheet([columns.CoreRow(core, self._result) for core in cores]))

    def _only_network(self, column: str) -> Profile:
        """The report's one network. With several, the error points to `column` of `networks`."""
        if profile := self._result.sole_profile:
            return profile
        names = [profile.name for profile in self._result.profiles]
        raise usage_error(
            "This report has several networks ({names:list}).",
            "Read .networks.{column}, or load one with {--subgraph}.",
            names=names,
            column=column,
        )

    def layer(self, id: int | str) -> Series:
        """One row of `layers`. Where several subgraphs have that id, give its `key`, such as "2:7"."""
        keys = [layer.label for layer in find_layers(self._result, str(id))]
        if len(keys) > 1:
            raise usage_error(
                "Several subgraphs have a layer {id}.", "Give one of: {keys:list}.", id=id, keys=map(repr, keys)
            )
        row: Series = self.layers.set_index("key", drop=False).loc[keys].iloc[0]
        return row

    @property
    def subgraphs(self) -> DataFrame:
        """One row a subgraph, with its frames and the totals of one call."""
        rows = [columns.SubgraphRow(subgraph, self._result.profile_of(subgraph)) for subgraph in self._result.subgraphs]
        return to_dataframe(columns.SUBGRAPHS.sheet(rows))

    @property
    def sections(self) -> DataFrame:
        """One row a section, in the model's order. Those with no `parent` add up to their network's layers."""
        rows = [
            columns.SectionRow(section, profile, self._result)
            for profile in self._result.profiles
            for section in profile.sections
        ]
        return to_dataframe(columns.SECTIONS.sheet(rows))

    @property
    def networks(self) -> DataFrame:
        """One row a network, with its calls and the totals of one inference."""
        return to_dataframe(columns.NETWORKS.sheet(self._result.networks))

    @property
    def frames(self) -> DataFrame:
        """One row a layer and intact frame. `used` is False for warm-up. A saved report has only its sample."""
        return to_dataframe(columns.frame_sheet(self._result))

    @property
    def by_type(self) -> DataFrame:
        """Time by kind of layer, with depthwise, pointwise and dense convolutions apart."""
        rows = [columns.KindRow(total, profile) for profile in self._result.profiles for total in profile.kinds]
        return to_dataframe(columns.KINDS.sheet(rows))

    @property
    def findings(self) -> DataFrame:
        """One row a finding. Suggested changes come first, ordered by the effort that each `needs`, with its saving.

        Questions for TI follow. They have no known fix, so their `needs` is missing.
        """
        rows = [columns.FindingRow(finding, self._result) for finding in self._result.findings]
        return to_dataframe(columns.FINDINGS.sheet(rows))

    def plot_layers(self, ax: Axes | None = None, *, top: int = DEFAULT_TOP_LAYERS) -> Axes:
        """The slowest layers, each with the breakdown of its cycles (inferred)."""
        return charts.plot_layers(self._result, _axes_or_new(ax), top)

    def plot_sections(self, ax: Axes | None = None) -> Axes:
        """An icicle: each section as wide as its time, with its inner sections and its layers below it."""
        return charts.plot_sections(self._result, _axes_or_new(ax))

    def plot_by_type(self, ax: Axes | None = None) -> Axes:
        """Time by kind of layer."""
        return charts.plot_kinds(self._result, _axes_or_new(ax))

    def plot_order(self, ax: Axes | None = None) -> Axes:
        """Each layer's time, in execution order."""
        return charts.plot_order(self._result, _axes_or_new(ax))

    def plot_frames(self, ax: Axes | None = None) -> Axes:
        """Each frame against the budget's line; or with no budget, the layers' total frame by frame."""
        return charts.plot_frames(self._result, _axes_or_new(ax))

    def plot_expected(self, ax: Axes | None = None) -> Axes:
        """Each layer's time against its floor (the hardware's limit), identical layers and the compiler's estimate."""
        return charts.plot_expected(self._result, _axes_or_new(ax))

    def plot_roofline(self, ax: Axes | None = None) -> Axes:
        """Convolutions and inner products against the MMA's and DDR's peaks."""
        return charts.plot_roofline(self._result, _axes_or_new(ax))

    def explore(self) -> ExplorerCell:
        """The page's explorer, for a notebook's cell: sections, graph, layers and details, with one selection."""
        return ExplorerCell(self._result)

    def graph(self, *, fold: bool = True, open: str | None = None) -> graphviz.Digraph:
        """The timed graph by sections; with `fold=False` every layer; with `open` the layers of one section.

        It shows inline, and `pipe` works, without a system Graphviz.
        """
        from tidlperf.render.dot import to_dot
        from tidlperf.views.graph.timed import timed_graph

        view = View(whole_graph=not fold, opened_part=None if open is None else str(open))
        return to_dot(timed_graph(self._result, view))

    def ticket(
        self,
        path: FilePath = "ticket.zip",
        *,
        redact: LevelName = "paths",
        sdk: str | None = None,
        note: str | None = None,
        attach: FilePath | Sequence[FilePath] = (),
        force: bool = False,
        with_model: bool = False,
        layers: str | int | Sequence[str | int] = (),
    ) -> Ticket:
        """Write a zip for TI's support. Nothing is uploaded. Files in `attach` go in as they are.

        `with_model` adds the file that `load` got as `onnx`, with random weights; or only the part around `layers`.
        """
        from tidlperf.ticket.writing import TicketRequest, write_ticket

        request = TicketRequest(
            path=as_path(path),
            level=redaction_level_named(redact),
            sdk=sdk,
            note=note,
            attachments=tuple(map(as_path, as_list(attach))),
            force=force,
            audience=Audience.PYTHON,
            with_model=with_model,
            layers=tuple(map(str, as_list(layers))),
            onnx=self._loaded.onnx,
        )
        return write_ticket(self._loaded.inputs, self._loaded.analysis, self._paths, request)


class Diff(Shown):
    """Two runs compared, from `diff`. In a notebook it shows itself as a short summary."""

    def __init__(
        self,
        before: Report,
        after: Report | None = None,
        budget_ms: float | None = None,
        percentile: float | None = None,
        fps: float | None = None,
    ) -> None:
        limits = Options(budget_ms=budget_ms, fps=fps, percentile=percentile)
        self._diff = diff_of(before._loaded, after._loaded if after else None, limits)
        after_paths = after._paths if after else ()
        super().__init__(self._diff, before._paths + after_paths)

    @property
    def budget(self) -> Series | None:
        """The budget's verdict on the after side, with the same keys as `Report.budget`."""
        return _as_series(self._diff.after.budget)

    @property
    def options_changed(self) -> DataFrame:
        """One row for each compile option that is known to differ, with its `name`, `before` and `after`."""
        return to_dataframe(diff_views.OPTION_CHANGES.sheet(self._diff.worst_network.options_changed))

    @property
    def accuracy(self) -> DataFrame:
        """One row for each metric that either side has in its `result.yaml`, with `before` and `after`."""
        return to_dataframe(diff_views.accuracy_changes(self._diff.worst_network))

    @property
    def latency_verdict(self) -> str | None:
        """The verdict in the heading. It covers as much of a call as both sides have. None if they have no times."""
        latency = self._diff.worst_network.latency
        return latency.verdict if latency else None

    @property
    def latency_change(self) -> float | None:
        """The change that `latency_verdict` judges, as a fraction."""
        latency = self._diff.worst_network.latency
        return latency.change if latency else None

    @property
    def verdict(self) -> str:
        """The verdict on the layers' total: `slower`, `faster`, `same`, or `unknown` if the frames leave it open."""
        return self._diff.worst_network.overall.verdict

    @property
    def change(self) -> float | None:
        """The change that `verdict` judges, as a fraction: 0.1 is 10% slower. None if the sides share no figure."""
        return self._diff.worst_network.overall.change

    @property
    def networks(self) -> DataFrame:
        """One row for each network that both sides have. The figures above are of the one that fared worst."""
        return to_dataframe(diff_views.NETWORK_CHANGES.sheet(self._diff.networks))

    def explore(self) -> ExplorerCell:
        """The page's explorer, for a notebook's cell, coloured by change."""
        return ExplorerCell(self._diff)

    @property
    def layers(self) -> DataFrame:
        """One row a layer, largest change first. Empty when the layers could not be aligned."""
        return to_dataframe(diff_views.layer_changes(self._diff))

    @property
    def sections(self) -> DataFrame:
        """One row a section, in the model's order, with its time on both sides."""
        return to_dataframe(diff_views.section_changes(self._diff))

    def slower_by_more_than(self, percent: float) -> bool:
        """What `--fail-above` decides, on every total that both sides have. Raises `InputError` if it cannot judge."""
        return not gate_change(self._diff.gate_input, percent).passed

    def plot_waterfall(self, ax: Axes | None = None) -> Axes:
        """A waterfall chart of the layers' changes, which add up to the whole change."""
        return charts.plot_waterfall(self._diff.worst_network, _axes_or_new(ax))


class Comparison(Shown):
    """Many runs in one table, from `compare`. In a notebook it shows itself as a short summary."""

    def __init__(
        self,
        reports: Sequence[Report | UnreadableRun],
        budget_ms: float | None = None,
        notes: Sequence[Notice] = (),
        percentile: float | None = None,
        baseline: str | None = None,
        fps: float | None = None,
        *,
        as_given: bool = False,
    ) -> None:
        """`notes` are extra warnings. `as_given` keeps the runs' order, whatever dates or numbers their names have."""
        goal = goal_of(Options(budget_ms=budget_ms, fps=fps, percentile=percentile))
        runs = [report._loaded if isinstance(report, Report) else report for report in reports]
        self._comparison = comparison_of(runs, goal, notes, baseline, as_given=as_given)
        super().__init__(self._comparison, tuple(path for run in runs for path in run.paths))

    @property
    def change_points(self) -> DataFrame:
        """One row for each run at which the latency moved, and stayed moved."""
        return to_dataframe(history_views.CHANGE_POINTS.sheet(self._comparison.moves("step")))

    @property
    def options_varied(self) -> list[str]:
        """The compile options that differ between the runs. Each is a column of `runs`."""
        return list(self._comparison.options_varied)

    @property
    def runs(self) -> DataFrame:
        """One row a run, in order, with each option that varies and each accuracy. What is unknown is missing."""
        return to_dataframe(comparison_views.run_sheet(self._comparison))

    @property
    def sections(self) -> DataFrame:
        """The sections' times, with a row for each run."""
        rows = comparison_views.moved_rows(self._comparison, self._comparison.sections)
        return to_dataframe(comparison_views.MOVED_SECTIONS.sheet(rows))

    @property
    def moved_layers(self) -> DataFrame:
        """The layers that moved most, with a row for each run. Empty when the layers could not be aligned."""
        rows = comparison_views.moved_rows(self._comparison, self._comparison.moved_layers)
        return to_dataframe(comparison_views.MOVED_LAYERS.sheet(rows))

    def slower_by_more_than(self, percent: float) -> bool:
        """What `--fail-above` decides, of the last run against the baseline. Raises `InputError` if it cannot judge."""
        return not gate_change(self._comparison.gate_input, percent).passed

    def plot_runs(self, ax: Axes | None = None) -> Axes:
        """Each run's time, with the budget as a line."""
        return charts.plot_runs(self._comparison, _axes_or_new(ax))

    def plot_history(self, ax: Axes | None = None) -> Axes:
        """The runs' times as a line, with their spread, the budget and the change points."""
        return charts.plot_history(self._comparison, _axes_or_new(ax))
