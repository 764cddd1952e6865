"""`load` and `diff`, and the objects that they return: thin doors to the rest."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tidlperf import saved
from tidlperf.analysis.options import Options
from tidlperf.comparison.diff import diff_results
from tidlperf.comparison.gate import exceeds
from tidlperf.errors import usage
from tidlperf.files import refuse_overwriting, write_whole
from tidlperf.inputs.loading import Loaded, Request, load_request
from tidlperf.inputs.opening import Source
from tidlperf.render import formats
from tidlperf.render.content import blocks, diff_blocks, records

if TYPE_CHECKING:
    import graphviz
    from matplotlib.axes import Axes
    from pandas import DataFrame

    from tidlperf.ticket.writing import Ticket


def load(
    *traces: Source | Sequence[Source],
    model: Source | None = None,
    config: Source | Sequence[Source] = (),
    soc: str | None = None,
    clock_mhz: float | None = None,
    warmup: int | None = None,
    subgraph: str | int | None = None,
    split: int | None = None,
    budget_ms: float | None = None,
    wall_ms: float | None = None,
    arm_profile: Source | None = None,
    onnx: Source | None = None,
    require_table: bool = True,
) -> Report:
    """Analyze logs, a folder of them, pasted text, a saved JSON report or a ticket.

    The keywords are the command line's options. With `model` and no trace, the report is of estimates.
    `require_table=False` turns a log with no table from an error into a report of why, for a ticket.

    Raises `InputError` for input that cannot be used, and `UsageError` for arguments that make no sense.
    """
    options = Options(
        soc=soc,
        clock_mhz=clock_mhz,
        warmup=warmup,
        subgraph=None if subgraph is None else str(subgraph),
        split=split,
        budget_ms=budget_ms,
        wall_ms=wall_ms,
    )
    request = Request(
        traces=[source for item in traces for source in _listed(item)],
        options=options,
        model=_path(model),
        configs=[Path(source) for source in _listed(config)],
        arm_profile=_path(arm_profile),
        onnx=_path(onnx),
    )
    return Report(load_request(request, table_required=require_table))


def diff(before: Report | Source, after: Report | Source) -> Diff:
    """Compare two runs. Each is a `Report`, or whatever `load` takes; load it first to give it a model or a clock."""
    return Diff(*(side if isinstance(side, Report) else load(side) for side in (before, after)))


def _listed(value: Source | Sequence[Source]) -> list[Source]:
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _path(value: Source | None) -> Path | None:
    return None if value is None else Path(value)


def _table(rows: records.Records) -> DataFrame:
    from tidlperf.render.dataframes import to_dataframe

    return to_dataframe(rows)


def _plot(chart: str, subject: object, ax: Axes | None, *arguments: object) -> Axes:
    from tidlperf.render import charts

    drawn: Axes = getattr(charts, chart)(subject, charts.new_axes() if ax is None else ax, *arguments)
    return drawn


def _save(path: Path, content: bytes, inputs: Sequence[Path]) -> Path:
    refuse_overwriting(path, inputs)
    write_whole(path, content)
    return path


def _summary(content: list[blocks.Block]) -> str:
    from tidlperf.render.page import html

    return html.summary(content)


class Report:
    """One analysis, from `load`. In a notebook it shows itself as a short summary."""

    def __init__(self, loaded: Loaded) -> None:
        self._loaded = loaded
        self._result = loaded.result

    @property
    def layers(self) -> DataFrame:
        """One row a layer, slowest first, with every TI counter. What is unknown is missing, never 0."""
        return _table(records.layer_records(self._result))

    @property
    def frames(self) -> DataFrame:
        """One row a layer and intact frame. `used` is False for warm-up. A saved report has only its sample."""
        from tidlperf.render.dataframes import frames_dataframe

        return frames_dataframe(self._result)

    @property
    def by_type(self) -> DataFrame:
        """Time by kind of layer, with depthwise, pointwise and dense convolutions apart."""
        return _table(records.kind_records(self._result))

    @property
    def findings(self) -> DataFrame:
        """What to try, largest possible saving first."""
        return _table(records.finding_records(self._result))

    def to_dict(self) -> dict[str, Any]:
        """All of it, warnings and totals included, under the JSON report's keys."""
        return saved.to_data(self._result)

    def plot_layers(self, ax: Axes | None = None, *, top: int = blocks.TOP) -> Axes:
        """The slowest layers, each with the breakdown of its cycles (inferred)."""
        return _plot("plot_layers", self._result, ax, top)

    def plot_by_type(self, ax: Axes | None = None) -> Axes:
        """Time by kind of layer."""
        return _plot("plot_kinds", self._result, ax)

    def plot_order(self, ax: Axes | None = None) -> Axes:
        """Each layer's time, in execution order."""
        return _plot("plot_order", self._result, ax)

    def plot_frames(self, ax: Axes | None = None) -> Axes:
        """The layers' total, frame by frame."""
        return _plot("plot_frames", self._result, ax)

    def plot_expected(self, ax: Axes | None = None) -> Axes:
        """Measured time against the floor, the twins and the compiler's estimate."""
        return _plot("plot_expected", self._result, ax)

    def plot_roofline(self, ax: Axes | None = None) -> Axes:
        """Convolutions and inner products against the MMA's and DDR's peaks."""
        return _plot("plot_roofline", self._result, ax)

    def graph(self, *, fold: bool = True) -> graphviz.Digraph:
        """The timed graph. It shows inline, and `pipe` works, without a system Graphviz."""
        return formats.timed_graph(self._result, not fold)

    def save(self, path: Source, *, format: str | None = None) -> Path:
        """Write text, md, html, json or csv, or the graph as svg, png, pdf or dot. The extension picks the format."""
        form = formats.choose_format(Path(path), format, formats.DOCUMENTS + formats.PICTURES)
        return _save(Path(path), formats.report_bytes(self._result, form, formats.View()), self._loaded.paths)

    def ticket(
        self,
        path: Source = "ticket.zip",
        *,
        redact: Literal["paths", "names", "all"] = "paths",
        sdk: str | None = None,
        note: str | None = None,
        attach: Source | Sequence[Source] = (),
        force: bool = False,
    ) -> Ticket:
        """Write a zip for TI's support. Nothing is uploaded. Files in `attach` go in as they are."""
        from tidlperf.ticket import writing

        loaded = self._loaded
        if redact not in ("paths", "names", "all"):
            raise usage(f"redact must be paths, names or all, and is {redact!r}.")
        if not (loaded.inputs and loaded.analysis and loaded.inputs.logs):
            raise usage("A ticket needs the trace itself, for TI's columns. A saved report or an estimate has none.")
        request = writing.Request(
            path=Path(path),
            level=redact,
            sdk=sdk,
            note=note,
            attachments=tuple(map(Path, _listed(attach))),
            force=force,
        )
        return writing.write_ticket(loaded.inputs, loaded.analysis, loaded.paths, request)

    def __repr__(self) -> str:
        return formats.report_bytes(self._result, "text", formats.View()).decode().rstrip()

    def _repr_html_(self) -> str:
        return _summary(blocks.report_blocks(self._result, top=5))


class Diff:
    """Two runs compared, from `diff`. In a notebook it shows itself as a short summary."""

    def __init__(self, before: Report, after: Report) -> None:
        self._difference = diff_results(before._result, after._result)
        self._paths = before._loaded.paths + after._loaded.paths

    @property
    def verdict(self) -> str:
        """For the whole inference: `slower`, `faster`, `same`, or `unknown` when the frames are too few."""
        return self._difference.verdict

    @property
    def layers(self) -> DataFrame:
        """One row a layer, largest change first. Empty when the layers could not be aligned."""
        return _table(records.change_records(self._difference))

    def slower_by_more_than(self, percent: float) -> bool:
        """What `--fail-above` decides. Raises `InputError` when a side is incomplete or invalid."""
        return exceeds(self._difference, percent)

    def to_dict(self) -> dict[str, Any]:
        """All of it, under the JSON's keys."""
        return saved.to_data(self._difference)

    def plot_waterfall(self, ax: Axes | None = None) -> Axes:
        """The layers that explain the change, adding up to it."""
        return _plot("plot_waterfall", self._difference, ax)

    def save(self, path: Source, *, format: str | None = None) -> Path:
        """Write text, md, html, json or csv. The extension picks the format."""
        form = formats.choose_format(Path(path), format, formats.DOCUMENTS)
        return _save(Path(path), formats.diff_bytes(self._difference, form, formats.View()), self._paths)

    def __repr__(self) -> str:
        return formats.diff_bytes(self._difference, "text", formats.View()).decode().rstrip()

    def _repr_html_(self) -> str:
        return _summary(diff_blocks.diff_blocks(self._difference))
