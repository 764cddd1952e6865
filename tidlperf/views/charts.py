"""Charts on matplotlib axes. They serve the page and notebooks alike, and keep no global state."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, compress
from typing import TYPE_CHECKING

from msgspec import Struct

from tidlperf.analysis.kinds import DEPTHWISE
from tidlperf.comparison.compare import ComparedRun, CompareResult
from tidlperf.comparison.diff import LayerChange, NetworkDiff
from tidlperf.comparison.history import ChangePoint
from tidlperf.model.names import best_name
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Budget, Result
from tidlperf.profile.types import BREAKDOWN_PARTS, Layer
from tidlperf.units import millis, percent, signed_ms, to_ms
from tidlperf.views import grids, palette
from tidlperf.views.columns import in_execution_order
from tidlperf.views.comparison import budget_verdict, has_chart
from tidlperf.views.diff import shown_steps, step_label
from tidlperf.views.graph.timed import hot_layers
from tidlperf.views.icicle import Cell, icicle_cells
from tidlperf.views.text import ELLIPSIS, ShortNames, printable, truncate_start

if TYPE_CHECKING:  # a page starts laying out its graph before it waits for matplotlib
    from matplotlib.axes import Axes

SIZE = (8, 3.6)
_NAMED_POINTS, _MOST_TICKS = 5, 11
_MOST_LAYER_TICKS = 20
_MOST_MARKED_POINTS = 60  # on a line; more markers would hide it
_MOST_SERIES_IN_A_LEGEND = 6
_LETTERS_AN_INCH, _FEWEST_LETTERS = 16, 6
_LEGEND_LETTERS_AN_INCH, _LETTERS_IN_A_KEY = 15, 6  # a key is the colour sample beside a label
_LEAST_LAYERS_WITHOUT_GAPS = 150  # from this many bars on, they touch
_LABELS_ACROSS = 35  # about how many layers' ids fit side by side
_SERIES = (palette.BLUE, palette.ORANGE, palette.GREEN, palette.PURPLE, palette.SKY, palette.VERMILION)


class _Point(Struct, frozen=True):
    layer: Layer
    x: float
    y: float


def _escaped(text: str) -> str:
    return printable(text).replace("$", r"\$")  # between dollar signs, matplotlib reads mathematics


def _with_network_name(profile: Profile, label: str) -> str:
    return _escaped(f"{truncate_start(profile.title, 20)}: {label}" if profile.title else label)


def _finish(axes: Axes, x_label: str, y_label: str = "") -> Axes:
    """Label the axes, remove their top and right borders, and return them."""
    axes.set_xlabel(x_label)
    axes.set_ylabel(y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _time_unit(result: Result) -> str:
    return "ms" if result.origin.measured else "ms (estimated, not measured)"


def _show_why_empty(axes: Axes, reason: str) -> Axes:
    """Show the reason in place of a chart."""
    axes.text(0.5, 0.5, reason, ha="center", va="center", transform=axes.transAxes)
    axes.set_axis_off()
    return axes


def _add_legend(axes: Axes, most_columns: int) -> None:
    """Put the legend above the axes, in as many columns as fit."""
    _, labels = axes.get_legend_handles_labels()
    # Widths are in letters. At worst, the longest labels are each in a column of their own.
    longest_first = sorted((len(label) + _LETTERS_IN_A_KEY for label in labels), reverse=True)
    room = axes.get_window_extent().width / axes.figure.dpi * _LEGEND_LETTERS_AN_INCH
    fitting = [width for width in accumulate(longest_first[:most_columns]) if width <= room]
    columns = max(1, len(fitting))
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, borderaxespad=0.2, columnspacing=1
    )


def _label_rows(axes: Axes, names: Sequence[str], figures: Sequence[str]) -> None:
    """Put each bar's name on the left and its figure on the right, where no axis or line can cross it."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)  # reversed, so that the first row is on top
    column = axes.secondary_yaxis("right")
    column.set_ticks(range(len(names)), figures)
    column.tick_params(length=0)  # beside a figure, a tick would pass for a minus
    column.spines["right"].set_visible(False)


def plot_layers(result: Result, axes: Axes, top: int) -> Axes:
    """A bar for each of a network's `top` slowest layers.

    A layer with a breakdown has its bar divided into those parts, such as kernel, waiting and set-up.
    """
    shown = [layer for profile in result.profiles for layer in profile.layers[:top]]
    if not shown:
        return _show_why_empty(axes, "There is no cycle table.")
    places = range(len(shown))
    starts = [0.0] * len(shown)  # where each bar's next part begins
    for part, label in BREAKDOWN_PARTS.items():
        widths = [
            to_ms((getattr(layer.breakdown, part, 0) or 0) * layer.calls_per_inference, result.clock.mhz)
            for layer in shown
        ]
        if sum(widths):
            axes.barh(places, widths, left=starts, color=palette.BY_BREAKDOWN_PART[part], label=label)
            starts = [start + width for start, width in zip(starts, widths, strict=True)]
    undivided_ms = [0 if layer.breakdown else layer.ms for layer in shown]
    if any(undivided_ms):
        axes.barh(places, undivided_ms, color="#5b6673", label="no breakdown" if any(starts) else None)
    names = ShortNames(map(best_name, result.layers))
    labels = []
    for layer in shown:
        name = truncate_start(names.short_name(best_name(layer)), 28)
        labels.append(_with_network_name(result.profiles[layer.network], f"{layer.label} {name}".strip()))
    axes.set_yticks(places, labels)
    axes.invert_yaxis()
    if any(starts):
        axes.legend(frameon=False, title="breakdown (inferred)", loc="center left", bbox_to_anchor=(1, 0.5))
    return _finish(axes, _time_unit(result))


def plot_kinds(result: Result, axes: Axes) -> Axes:
    totals = [total for profile in result.profiles for total in profile.kinds]
    if not totals:
        return _show_why_empty(axes, "Layer types need a model.")
    places = range(len(totals))
    bars = axes.barh(places, [total.ms for total in totals], color=palette.BLUE)
    axes.bar_label(bars, [percent(total.share) for total in totals], padding=3)
    axes.set_yticks(places, [_with_network_name(result.profiles[total.network], total.kind) for total in totals])
    axes.invert_yaxis()
    axes.margins(x=0.1)
    return _finish(axes, _time_unit(result))


def plot_sections(result: Result, axes: Axes) -> Axes:
    """An icicle chart for each network, one below the other. Each section stands above the parts that it holds."""
    if not result.sections:
        return _show_why_empty(axes, "Sections need a model, or ranges of your own.")
    letters_across = axes.get_window_extent().width / axes.figure.dpi * _LETTERS_AN_INCH
    # Each network's whole width: 100% of its MACs, or its time in ms.
    network_widths = [
        100 if profile.macs_for_shares else profile.ms(profile.total_cycles) for profile in result.profiles
    ]
    top = 0  # the first row of the next icicle
    ticks = {}
    for profile, network_width in zip(result.profiles, network_widths, strict=True):
        cells = icicle_cells(profile)
        fills = [palette.heat_fill(cell.share) for cell in cells]
        widths = [cell.share * network_width for cell in cells]
        starts = [cell.start * network_width for cell in cells]
        places = [top + cell.depth for cell in cells]
        axes.barh(places, widths, height=0.94, left=starts, color=fills, edgecolor=palette.OUTLINE, linewidth=0.4)
        for cell, fill in zip(cells, fills, strict=True):
            letters_in_cell = int(cell.share * network_width / (max(network_widths) or 1) * letters_across)
            if text := _cell_text(cell, letters_in_cell):
                middle = (cell.start + cell.share / 2) * network_width
                axes.text(
                    middle,
                    top + cell.depth,
                    text,
                    ha="center",
                    va="center",
                    fontsize=8,
                    color=palette.text_colour_on(fill),
                )
        if name := profile.title:
            ticks[top] = _escaped(truncate_start(name, 20))
        top = max(places) + 2  # one empty row between networks
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.invert_yaxis()
    axes.margins(x=0, y=0.02)
    axes.spines["left"].set_visible(False)
    return _finish(axes, "% of the MACs (work, not time)" if result.profiles[0].macs_for_shares else _time_unit(result))


def _cell_text(cell: Cell, letters: int) -> str | None:
    """A cell's name in up to three lines of `letters`, with its share below. None if no useful part of it fits."""
    lines = textwrap.wrap(cell.name, max(1, letters), break_long_words=False, break_on_hyphens=False)
    # Drop lines from the end until all of them fit, or only one is left.
    while lines and max(map(len, lines)) > letters and len(lines) > 1:
        lines.pop()
    if not lines:
        return None
    must_be_cut = len(lines[0]) > letters
    is_a_number = lines[0][0].isdigit()  # a size or an id that lost its beginning would be another number
    if must_be_cut and (is_a_number or letters < _FEWEST_LETTERS):
        return None
    shown = [truncate_start(line, letters) for line in lines[:3]]
    share = percent(cell.share, 0)
    if len(share) <= letters:
        shown.append(share)
    return "\n".join(map(_escaped, shown))


def plot_order(result: Result, axes: Axes) -> Axes:
    """A bar for each layer, in execution order.

    Hot layers, which are much slower than the rest, have their own colour. The slowest of them are labelled by id.
    """
    ordered = in_execution_order(result.layers)
    hot = hot_layers(result)
    if not ordered:
        return _show_why_empty(axes, "There is no cycle table.")
    # One staircase, with a step of height 0 between layers, is quicker to draw than a bar for each.
    half_width = 0.4 if len(ordered) < _LEAST_LAYERS_WITHOUT_GAPS else 0.5
    edges = [edge for place in range(len(ordered)) for edge in (place - half_width, place + half_width)]
    ordinary_ms = [0 if layer.key in hot else layer.ms for layer in ordered]
    hot_ms = [layer.ms if layer.key in hot else 0 for layer in ordered]
    for colour, times in ((palette.BLUE, ordinary_ms), (palette.VERMILION, hot_ms)):
        heights = [height for ms in times for height in (ms, 0)]
        axes.stairs(heights[:-1], edges, fill=True, color=colour, linewidth=0)
    # Label the slowest hot layers, but skip one whose label would overlap another. The width is counted in bars.
    label_width = len(ordered) / _LABELS_ACROSS
    labelled: list[int] = []
    for place in sorted(range(len(ordered)), key=lambda place: -ordered[place].ms)[:_NAMED_POINTS]:
        layer = ordered[place]
        if layer.key in hot and all(abs(place - other) > label_width for other in labelled):
            labelled.append(place)
            axes.annotate(layer.label, (place, layer.ms), (0, 2), textcoords="offset points", ha="center")
    _mark_networks(result, ordered, axes)
    ticks = range(0, len(ordered), math.ceil(len(ordered) / _MOST_LAYER_TICKS))
    axes.set_xticks(ticks, [ordered[place].label for place in ticks])
    axes.margins(x=0.01, y=0.1)
    order = (
        "in execution order" if grids.is_order_known(result) else "in order of id (the execution order is not known)"
    )
    return _finish(axes, f"layer, {order}", "ms" if result.origin.measured else "estimated ms")


def _mark_networks(result: Result, ordered: Sequence[Layer], axes: Axes) -> None:
    """Where there are several networks, draw a line and a name at each one's first layer."""
    first_places: dict[int, int] = {}
    for place, layer in enumerate(ordered):
        first_places.setdefault(layer.network, place)
    if len(first_places) == 1:
        return
    for network, place in reversed(first_places.items()):
        axes.axvline(place - 0.5, color=palette.GREY, linewidth=1)
        name = _escaped(truncate_start(result.profiles[network].name, 20))
        axes.annotate(name, (place - 0.5, 1), (3, 2), xycoords=("data", "axes fraction"), textcoords="offset points")


def has_budget_line(result: Result) -> bool:
    """Whether there are several frames to plot against a budget."""
    return any(len(times.ms) > 1 for times in result.round_times)


def _plot_against_budget(result: Result, budget: Budget, axes: Axes) -> Axes:
    """A line of frame times for each network, or group of networks that take turns.

    The budget is a dashed line, and the frames over it are marked.
    """
    series = [times for times in result.round_times if len(times.ms)]
    for index, times in enumerate(series):
        colour = _SERIES[index % len(_SERIES)]
        marker = "o" if len(times.ms) <= _MOST_MARKED_POINTS else None
        names = " and ".join(truncate_start(name, 16) for name in result.names_of(times.round.networks)[:3])
        if result.sole_profile:
            label = "latency"
        elif times.wait_ms:
            label = _escaped(f"{names}, with its wait")
        else:
            label = _escaped(names)
        axes.plot(
            times.frame_numbers,
            times.ms,
            color=colour,
            marker=marker,
            markersize=3,
            linewidth=1,
            label=label if index < _MOST_SERIES_IN_A_LEGEND else None,
        )
    # Where frames were late from waiting for the C7x, also draw the layers' own time, to show that it was steady.
    if any(late.cause == "waiting" for late in budget.late) and len(series) == 1:
        axes.plot(series[0].frame_numbers, series[0].layers_ms, color=palette.GREY, linewidth=1, label="layers alone")
    axes.axhline(
        budget.budget_ms,
        color=palette.VERMILION,
        linestyle="--",
        linewidth=1.2,
        label=f"budget, {budget.budget_ms:g} ms",
    )
    if budget.frames_over:
        for index, times in enumerate(series):
            is_over = times.ms > budget.budget_ms
            legend_label = None if index else f"over budget: {budget.frames_over:,} of {budget.frames:,}"
            axes.plot(
                times.frame_numbers[is_over],
                times.ms[is_over],
                "^",
                color=palette.VERMILION,
                markersize=5,
                label=legend_label,
            )
    axes.set_ylim(0, max(budget.budget_ms, budget.worst_ms or 0) * 1.1)
    axes.locator_params("x", integer=True)
    _add_legend(axes, most_columns=4 if result.sole_profile else 2)
    return _finish(axes, "frame", "ms")


def plot_frames(result: Result, axes: Axes) -> Axes:
    """Each frame against the budget; or with no budget, each subgraph's total frame by frame."""
    if result.budget and has_budget_line(result):
        return _plot_against_budget(result, result.budget, axes)
    if not any(len(subgraph.sample_frames) > 1 for subgraph in result.subgraphs):
        return _show_why_empty(axes, "The spread needs several frames.")
    for index, subgraph in enumerate(result.subgraphs):
        # A batch may run the layers several times in a call, so each cycle in a table counts that often.
        ms_a_cycle = to_ms(subgraph.batch_rounds, result.clock.mhz)
        colour = _SERIES[index % len(_SERIES)]
        history = subgraph.history_or_sample
        frames = history.frames[history.used].tolist() if history else []
        totals = history.cycles[history.used].sum(axis=1).tolist() if history else []
        name = f"subgraph {index + 1}" if len(result.subgraphs) > 1 else "frames used"
        label = _with_network_name(result.profile_of(subgraph), name)
        marker = "o" if len(frames) <= _MOST_MARKED_POINTS else None
        axes.plot(
            frames,
            [total * ms_a_cycle for total in totals],
            color=colour,
            marker=marker,
            markersize=3,
            label=label if index < _MOST_SERIES_IN_A_LEGEND else None,
        )
        if subgraph.first_frame_cycles and 1 not in frames:  # frame 1 was left out as the warm-up
            axes.plot(
                [1], [subgraph.first_frame_cycles * ms_a_cycle], "x", color=colour, label=None if index else "warm-up"
            )
        for outlier in subgraph.outliers[:3]:
            axes.annotate(
                f"frame {outlier.frame}",
                (outlier.frame, outlier.total_cycles * ms_a_cycle),
                (4, 2),
                textcoords="offset points",
            )
    axes.margins(y=0.15)
    axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    axes.locator_params("x", integer=True)
    _add_legend(axes, most_columns=7)
    return _finish(axes, "frame", "layers' total, ms")


def _use_log_scales(axes: Axes) -> None:
    """Make both axes logarithmic, with plain decimal labels instead of powers of ten."""
    axes.set_xscale("log")
    axes.set_yscale("log")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{value:,.6f}".rstrip("0").rstrip("."))
        axis.set_minor_formatter("")


def _scatter(axes: Axes, points: list[_Point], colour: str, label: str) -> None:
    axes.plot([p.x for p in points], [p.y for p in points], "o", color=colour, markersize=4, alpha=0.75, label=label)


def _label_slowest(axes: Axes, points: list[_Point]) -> None:
    """Label the slowest layers, leaving out a label that would fall on another."""

    def overlap(first: _Point, second: _Point) -> bool:
        # Both scales are logarithmic, so a distance on the chart is a ratio. These bounds are about a label's size.
        return 0.55 < first.x / second.x < 1.8 and 0.7 < first.y / second.y < 1.4

    labelled: list[_Point] = []
    for point in sorted(points, key=lambda point: -point.layer.cycles)[:_NAMED_POINTS]:
        if not any(overlap(point, other) for other in labelled):
            labelled.append(point)
            axes.annotate(point.layer.label, (point.x, point.y), (4, 3), textcoords="offset points")


def _expectations(result: Result) -> dict[str, list[_Point]]:
    """For each kind of expectation, by its label: the layers' points, with expected ms as x and measured as y."""
    expectations: dict[str, Callable[[Layer], int | None]] = {
        "hardware floor": lambda layer: layer.floor_cycles,
        "identical layers": lambda layer: layer.twin_cycles,
        "compiler's estimate": lambda layer: layer.estimate.cycles if layer.estimate else None,
    }
    if not result.origin.measured:
        return {}
    timed = [layer for layer in result.layers if layer.cycles]
    series: dict[str, list[_Point]] = {}
    for label, expected_of in expectations.items():
        for layer in timed:
            if cycles := expected_of(layer):
                point = _Point(layer, to_ms(cycles, result.clock.mhz), layer.table_ms)
                series.setdefault(label, []).append(point)
    return series


def plot_expected(result: Result, axes: Axes) -> Axes:
    """Each layer's measured time against each of its expected times. On the diagonal, the two are equal."""
    if not (series := _expectations(result)):
        return _show_why_empty(axes, "Expected times need a trace, a model and the SoC.")
    for colour, (label, points) in zip(_SERIES, series.items(), strict=False):
        _scatter(axes, points, colour, label)
    measured = [point.y for points in series.values() for point in points]
    diagonal = [min(measured) / 2, max(measured) * 2]
    axes.plot(diagonal, diagonal, color=palette.GREY, linewidth=1, label="as expected", zorder=0)
    _use_log_scales(axes)
    # A layer has a dot in each series, so label only the first series.
    _label_slowest(axes, next(iter(series.values())))
    _add_legend(axes, most_columns=2)
    return _finish(axes, "expected, ms", "measured, ms")


def _roofline_points(result: Result) -> list[_Point]:
    """The layers' points, with operations per byte as x and Gops/s as y. A MAC is two operations."""
    if not result.origin.measured or not (result.soc and result.soc.macs_per_cycle):
        return []
    return [
        _Point(layer, layer.ops_per_byte, 2 * layer.macs / layer.table_ms / 1e6)
        for layer in result.layers
        if layer.ops_per_byte and layer.macs and layer.ms
    ]


def plot_roofline(result: Result, axes: Axes) -> Axes:
    """The roofline chart: each layer's rate against its operations per byte, under the limits of the MMA and DDR."""
    points = _roofline_points(result)
    soc = result.soc
    if not points or not soc or not soc.macs_per_cycle:
        return _show_why_empty(axes, "A roofline needs a trace, the model's graph file and the SoC.")
    for colour, depthwise, label in (
        (palette.BLUE, False, "convolution, inner product"),
        (palette.ORANGE, True, "depthwise"),
    ):
        if series := [point for point in points if (point.layer.kind == DEPTHWISE) == depthwise]:
            _scatter(axes, series, colour, label)
    peak_gops = 2 * soc.macs_per_cycle * result.clock.mhz / 1000  # a MAC is two operations
    low = min(point.x for point in points) / 2
    high = max(point.x for point in points) * 2
    axes.plot([low, high], [peak_gops, peak_gops], color=palette.GREY, label="MMA peak, 8-bit")
    if soc.ddr_gb_per_s:
        ridge = min(high, peak_gops / soc.ddr_gb_per_s)  # where DDR's limit meets the MMA's
        if low < ridge:
            roof = [low * soc.ddr_gb_per_s, ridge * soc.ddr_gb_per_s]
            axes.plot([low, ridge], roof, "--", color=palette.GREY, label="DDR bandwidth limit")
    _use_log_scales(axes)
    _label_slowest(axes, points)
    _add_legend(axes, most_columns=2)
    return _finish(axes, "operations per byte", "Gops/s")


def _step_colour(delta_ms: float, *, explains: bool) -> str:
    if not explains:
        return palette.GREY
    return palette.VERMILION if delta_ms > 0 else palette.BLUE


def plot_waterfall(diff: NetworkDiff, axes: Axes) -> Axes:
    """A bar for each step of the change, starting where the last ended, and then one for the total.

    A step is a layer, a kind of layer, or a remainder. A remainder is grey, and an unproven change is hatched.
    """
    if diff.compares_macs:
        return _show_why_empty(axes, "One side or both have no times. See their work by section.")
    steps = shown_steps(diff)
    labels = [_escaped(step_label(step)) for step in steps] + ["total change"]
    deltas = [step.delta_ms for step in steps] + [diff.overall.delta_ms]
    unproven = [
        isinstance(step.layer_or_kind, LayerChange) and step.layer_or_kind.verdict == "unknown" for step in steps
    ]
    unproven.append(diff.overall.verdict == "unknown")
    names_a_cause = [step.names_a_cause for step in steps] + [True]
    colours = [_step_colour(delta, explains=explains) for delta, explains in zip(deltas, names_a_cause, strict=True)]
    bars = axes.barh(range(len(labels)), deltas, left=[step.start_ms for step in steps] + [0], color=colours)
    for place, bar in enumerate(compress(bars, unproven)):
        bar.set(fill=False, hatch="////", edgecolor=bar.get_facecolor(), label=None if place else "unproven")
    if any(unproven):
        _add_legend(axes, most_columns=1)
    axes.axvline(0, color=palette.GREY, linewidth=1)
    _label_rows(axes, labels, list(map(signed_ms, deltas)))
    axes.use_sticky_edges = False
    axes.locator_params("x", nbins=4)
    return _finish(axes, "change, ms (right is slower)")


def _run_labels(comparison: CompareResult, letters: int) -> list[str]:
    """The runs' labels, each cut to `letters`. If any is too long, the ending that all share is dropped first."""
    labels = [run.label for run in comparison.runs]
    if len(labels) > 1 and max(map(len, labels)) > letters:
        for word_start in re.finditer(r"[-_ /][^\W\d]", labels[0]):  # a separator and a letter, from the left
            ending = labels[0][word_start.start() :]
            if all(label.endswith(ending) for label in labels):
                labels = [label.removesuffix(ending) + ELLIPSIS for label in labels]
                break
    return [_escaped(truncate_start(label, letters)) for label in labels]


def _run_colour(run: ComparedRun) -> str:
    if not run.budget:
        return palette.GREY if run.profile.doubts else palette.BLUE
    return {True: palette.BLUE, False: palette.VERMILION, None: palette.GREY}[run.budget.met]


def plot_runs(comparison: CompareResult, axes: Axes) -> Axes:
    """A bar for each run's latency, with the budget as a line."""
    if not has_chart(comparison):
        return _show_why_empty(axes, "No run has a trace or an estimate.")
    places = range(len(comparison.runs))
    times = [run.judged_ms for run in comparison.runs]
    colours = [_run_colour(run) for run in comparison.runs]
    axes.barh(places, [ms or 0 for ms in times], color=colours)
    figures = [f"{millis(ms)} {budget_verdict(run)}" for ms, run in zip(times, comparison.runs, strict=True)]
    _label_rows(axes, _run_labels(comparison, 36), figures)
    if comparison.budget_ms:
        axes.axvline(
            comparison.budget_ms, color=palette.ORANGE, linewidth=2, label=f"budget, {comparison.budget_ms:g} ms"
        )
        _add_legend(axes, most_columns=1)
    return _finish(axes, "ms")


def plot_history(comparison: CompareResult, axes: Axes) -> Axes:
    """The runs' times as a line, with their spread, the budget, and the steps, which are lasting changes in time."""
    if not has_chart(comparison):
        return _show_why_empty(axes, "No run has a trace or an estimate.")
    runs = comparison.runs
    gap = float("nan")  # matplotlib breaks a line there
    places = {run.label: place for place, run in enumerate(runs)}
    times = [run.judged_ms or gap for run in runs]
    spreads = [run.usual_range_ms or (gap, gap) for run in runs]
    axes.fill_between(
        range(len(runs)),
        [low for low, _ in spreads],
        [high for _, high in spreads],
        color=palette.SKY,
        alpha=0.4,
        linewidth=0,
        label="fastest to p95",
    )
    axes.plot(
        times, color=palette.BLUE, marker="o", markersize=4 if len(runs) <= _MOST_MARKED_POINTS else 1, linewidth=1
    )
    if history := comparison.history:
        # Mark the runs that have a time, but that the search for steps could not use.
        left_out = [place for place in sorted(places.values()) if place not in history.runs and runs[place].judged_ms]
        if left_out:
            axes.plot(left_out, [times[place] for place in left_out], "x", color=palette.GREY, label="left out")
    if budget_ms := comparison.budget_ms:
        axes.axhline(
            budget_ms, color=palette.VERMILION, linestyle="--", linewidth=1.2, label=f"budget, {budget_ms:g} ms"
        )
    _mark_steps(comparison.moves("step"), places, axes)
    labels = _run_labels(comparison, 16)
    runs_a_tick = len(runs) // _MOST_TICKS + 1
    ticks = range(len(runs) - 1, -1, -runs_a_tick)  # from the last run, so that it has one
    axes.set_xticks(ticks, [labels[tick] for tick in ticks], rotation=25, ha="right")
    # Make the axis span at least a tenth of the highest time, so that mere noise looks flat.
    low, high = axes.get_ylim()
    margin = max(0, high / 10 - (high - low)) / 2
    axes.set_ylim(max(0, low - margin), high + margin + (high - low) / 10)
    _add_legend(axes, most_columns=4)
    return _finish(axes, "", "ms")


def _mark_steps(steps: Sequence[ChangePoint], places: Mapping[str, int], axes: Axes) -> None:
    """Draw a line before each step's run, dotted until a later run confirms it. `places` has each run's x, by label."""
    for number, point in enumerate(steps):
        x = places[point.run] - 0.5
        style = "-" if point.confirmed else ":"
        axes.axvline(x, color=palette.ORANGE, linestyle=style, label=None if number else "step")
        if len(steps) <= _NAMED_POINTS:
            axes.annotate(
                f"{point.change:+.0%}",
                (x, 1),
                xytext=(-3, -2),
                xycoords=axes.get_xaxis_transform(),
                textcoords="offset points",
                ha="right",
                va="top",
            )
