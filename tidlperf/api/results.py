"""What users hold: a report, a diff and a comparison."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from tidlperf.api.wording import in_python, worded_for_python
from tidlperf.errors import usage
from tidlperf.files import refuse_overwriting, write_whole
from tidlperf.inputs.loading import Loaded
from tidlperf.inputs.request import FilePath, as_path, listed
from tidlperf.render import formats
from tidlperf.render.view import TOP, View
from tidlperf.ticket.levels import LevelName, level_named
from tidlperf.units import listing, to_ms

if TYPE_CHECKING:
    import graphviz
    from matplotlib.axes import Axes
    from pandas import DataFrame, Series

    from tidlperf.comparison.gate import Outcome
    from tidlperf.comparison.types import Difference
    from tidlperf.render.content.blocks import Block
    from tidlperf.result.notice import Notice
    from tidlperf.result.types import Result
    from tidlperf.ticket.writing import Ticket


class Explorer:
    """Shows itself in a notebook."""

    def __init__(self, subject: Result | Difference) -> None:
        from tidlperf.render.page.html import explorer_in_a_frame

        if not (frame := explorer_in_a_frame(subject, TOP)):
            raise usage("There are no layers to explore. The summary says why.")
        self._frame = frame

    def _repr_html_(self) -> str:
        return self._frame

    def __repr__(self) -> str:
        return "<explorer: it shows in a trusted notebook; save('page.html') gives it as a page>"


class Shown:
    """What reports, diffs and comparisons share. pandas and matplotlib are imported only when a method needs them."""

    _formats = formats.DOCUMENTS

    def __init__(self, subject: formats.Subject, paths: tuple[Path, ...]) -> None:
        self._subject, self._paths = subject, paths

    def to_dict(self) -> dict[str, Any]:
        """All of it, warnings and totals included, under the JSON's keys."""
        from tidlperf import saved

        return saved.to_data(self._subject)

    @property
    def warnings(self) -> DataFrame:
        """One row a warning, the gravest first. With one that is `invalid`, no figure can be taken at face value."""
        return self._table("warning_records")

    @worded_for_python
    def save(self, path: FilePath, *, format: str | None = None) -> Path:
        """Write text, md, html, json or csv; or a report's graph as svg, png, pdf or dot. The extension picks.

        `format="netron"` and `format="model-explorer"` write a report's timings for those viewers.
        """
        path = as_path(path)
        content = formats.render(self._subject, formats.choose(path, format, self._formats), View())
        refuse_overwriting(path, self._paths)
        write_whole(path, content)
        return path

    def _table(self, name: str) -> DataFrame:
        from tidlperf.render.content import records
        from tidlperf.render.dataframes import to_dataframe

        table = getattr(records, name)(self._subject)
        sentences = [column for column in ("message", "action") if column in table.dtypes]
        rows = [row | {column: in_python(row[column]) for column in sentences} for row in table.rows]
        return to_dataframe(replace(table, rows=rows))

    def _plot(self, name: str, ax: Axes | None, *arguments: object) -> Axes:
        from tidlperf.render import charts

        if ax is None:  # as DataFrame.plot does. Nothing else touches pyplot
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=charts.SIZE, layout="constrained")[1]
        drawn: Axes = getattr(charts, name)(self._subject, ax, *arguments)
        return drawn

    def __repr__(self) -> str:
        from tidlperf.render import terminal

        return terminal.render(self._blocks(View()), View().screen).rstrip()

    def _repr_html_(self) -> str:
        from tidlperf.render.page import html

        return html.summary(self._blocks(View()))

    def _blocks(self, view: View) -> list[Block]:
        from tidlperf.render.content.blocks import reworded

        return reworded(formats.blocks_of(self._subject, view), in_python)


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
    def total_ms(self) -> float | None:
        """The layers' time in one inference, measured or the compiler's estimate. None when there is neither."""
        result = self._result
        if len(result.networks) > 1:
            names = listing(network.name for network in result.networks)
            raise usage(
                f"This report has several networks ({names}). Read .networks.total_ms, or load one with subgraph=."
            )
        cycles = next(
            (own.total_cycles if result.has_times else own.compiler_total_cycles for own in result.networks), None
        )
        return None if cycles is None else to_ms(cycles, result.clock.mhz)

    def layer(self, id: int | str) -> Series:
        """One row of `layers`. Where several subgraphs have that id, give its `key`, such as "2:7"."""
        from tidlperf.render.content.blocks import layers_called

        keys = [self._result.label(layer.key) for layer in layers_called(self._result, str(id))]
        if len(keys) > 1:
            raise usage(f"Several subgraphs have a layer {id}. Give one of: {listing(map(repr, keys))}.")
        row: Series = self.layers.set_index("key", drop=False).loc[keys].iloc[0]
        return row

    @property
    def subgraphs(self) -> DataFrame:
        """One row a subgraph, with its frames and the totals of one call."""
        return self._table("subgraph_records")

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
        """What to try, with most at stake first."""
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

    def explore(self) -> Explorer:
        """The page's explorer, for a notebook's cell: sections, graph, layers and details, with one selection."""
        return Explorer(self._result)

    @worded_for_python
    def graph(self, *, fold: bool = True, open: str | None = None) -> graphviz.Digraph:
        """The timed graph by sections; with `fold=False` every layer; with `open` the layers of one section.

        It shows inline, and `pipe` works, without a system Graphviz.
        """
        from tidlperf.render.graph.timed import graph_of

        return graph_of(self._result, whole=not fold, part=None if open is None else str(open))

    @worded_for_python
    def ticket(
        self,
        path: FilePath = "ticket.zip",
        *,
        redact: LevelName = "paths",
        sdk: str | None = None,
        note: str | None = None,
        attach: FilePath | Sequence[FilePath] = (),
        force: bool = False,
    ) -> Ticket:
        """Write a zip for TI's support. Nothing is uploaded. Files in `attach` go in as they are."""
        return self._ticket(as_path(path), redact, sdk, note, list(map(as_path, listed(attach))), force)

    def _ticket(
        self, path: Path, redact: LevelName, sdk: str | None, note: str | None, attach: Sequence[Path], force: bool
    ) -> Ticket:
        from tidlperf.ticket import writing

        loaded, level = self._loaded, level_named(redact)
        if not (loaded.inputs and loaded.analysis and loaded.inputs.logs):
            raise usage("A ticket needs the trace itself, for TI's columns. A saved report or an estimate has none.")
        request = writing.Request(
            path=path,
            level=level,
            sdk=sdk,
            note=note,
            attachments=tuple(attach),
            force=force,
        )
        return writing.write_ticket(loaded.inputs, loaded.analysis, loaded.paths, request)


class Diff(Shown):
    """Two runs compared, from `diff`. In a notebook it shows itself as a short summary."""

    def __init__(self, before: Report, after: Report) -> None:
        from tidlperf.comparison.diff import diff_results
        from tidlperf.comparison.sides import require_one_network

        for report in (before, after):
            require_one_network(report._result, str(report._loaded.origin))
        self._results = before._result, after._result
        self._difference = diff_results(*self._results)
        super().__init__(self._difference, before._paths + after._paths)

    @property
    def verdict(self) -> str:
        """On the layers' total: `slower`, `faster`, `same`, or `unknown` when the frames do not settle it."""
        return self._difference.verdict

    @property
    def change(self) -> float:
        """What `verdict` is about, as a fraction: 0.1 is 10% slower."""
        return self._difference.change

    def explore(self) -> Explorer:
        """The page's explorer, for a notebook's cell, coloured by change."""
        return Explorer(self._difference)

    @property
    def layers(self) -> DataFrame:
        """One row a layer, largest change first. Empty when the layers could not be aligned."""
        return self._table("change_records")

    @property
    def sections(self) -> DataFrame:
        """One row a section, in the model's order, with its time on both sides."""
        return self._table("section_change_records")

    @worded_for_python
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

    @worded_for_python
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
