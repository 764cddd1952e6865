"""Charts on matplotlib axes. They serve the page and notebooks alike, and keep no global state."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Sequence
from itertools import accumulate, compress
from typing import TYPE_CHECKING

from msgspec import Struct

from tidlperf.analysis.kinds import DEPTHWISE
from tidlperf.comparison.compare import ComparedRun, CompareResult
from tidlperf.comparison.diff import LayerChange, NetworkDiff
from tidlperf.model.names import best_name
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Budget, Result
from tidlperf.profile.types import BREAKDOWN_PARTS, Layer
from tidlperf.units import millis, percent, signed_ms, to_ms
from tidlperf.views import grids, palette
from tidlperf.views.columns import in_order
from tidlperf.views.comparison import budget_verdict, has_chart
from tidlperf.views.diff import shown_steps, step_label
from tidlperf.views.graph.timed import hot_layers
from tidlperf.views.icicle import Cell, icicle_cells
from tidlperf.views.text import ELLIPSIS, Names, keep_end, printable

if TYPE_CHECKING:  # a page starts laying out its graph before it waits for matplotlib
    from matplotlib.axes import Axes

SIZE = (8, 3.6)
_NAMED_POINTS, _MOST_TICKS = 5, 11
_LETTERS_AN_INCH, _FEWEST_LETTERS = 16, 6
_LEGEND_LETTERS_AN_INCH, _LETTERS_IN_A_KEY = 15, 6
_SERIES = (palette.BLUE, palette.ORANGE, palette.GREEN, palette.PURPLE, palette.SKY, palette.VERMILION)


class _Point(Struct, frozen=True):
    layer: Layer
    x: float
    y: float


def _plain(text: str) -> str:
    return printable(text).replace("$", r"\$")  # between dollar signs, matplotlib reads mathematics


def _in_network(profile: Profile, label: str) -> str:
    return _plain(f"{keep_end(profile.title, 20)}: {label}" if profile.title else label)


def _tidy(axes: Axes, x_label: str, y_label: str = "") -> Axes:
    axes.set_xlabel(x_label)
    axes.set_ylabel(y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _unit(result: Result) -> str:
    return "ms" if result.origin.measured else "ms (estimated, not measured)"


def _say_why(axes: Axes, reason: str) -> Axes:
    axes.text(0.5, 0.5, reason, ha="center", va="center", transform=axes.transAxes)
    axes.set_axis_off()
    return axes


def _legend(axes: Axes, most_columns: int) -> None:
    """Put the legend above the axes, in as many columns as fit."""
    _, labels = axes.get_legend_handles_labels()
    longest_first = sorted((len(label) + _LETTERS_IN_A_KEY for label in labels), reverse=True)
    room = axes.get_window_extent().width / axes.figure.dpi * _LEGEND_LETTERS_AN_INCH
    columns = max(1, sum(width <= room for width in accumulate(longest_first[:most_columns])))
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, borderaxespad=0.2, columnspacing=1
    )


def _label_rows(axes: Axes, names: Sequence[str], figures: Sequence[str]) -> None:
    """The figures get a column of their own, where no axis or line can cross them."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    column = axes.secondary_yaxis("right")
    column.set_ticks(range(len(names)), figures)
    column.tick_params(length=0)  # beside a figure, a tick would pass for a minus
    column.spines["right"].set_visible(False)


def plot_layers(result: Result, axes: Axes, top: int) -> Axes:
    shown = [layer for profile in result.profiles for layer in profile.layers[:top]]
    if not shown:
        return _say_why(axes, "There is no cycle table.")
    places, starts = range(len(shown)), [0.0] * len(shown)
    for part, label in BREAKDOWN_PARTS.items():
        widths = [
            to_ms((getattr(layer.breakdown, part, 0) or 0) * layer.calls_per_inference, result.clock.mhz)
            for layer in shown
        ]
        if sum(widths):
            axes.barh(places, widths, left=starts, color=palette.BREAKDOWN[part], label=label)
            starts = [start + width for start, width in zip(starts, widths, strict=True)]
    whole = [0 if layer.breakdown else layer.ms for layer in shown]
    if any(whole):
        axes.barh(places, whole, color="#5b6673", label="no breakdown" if any(starts) else None)
    known = Names(map(best_name, result.layers))
    names = (f"{layer.label} {keep_end(known.alone(best_name(layer)), 28)}".strip() for layer in shown)
    labels = (_in_network(result.profiles[layer.network], name) for layer, name in zip(shown, names, strict=True))
    axes.set_yticks(places, list(labels))
    axes.invert_yaxis()
    if any(starts):
        axes.legend(frameon=False, title="breakdown (inferred)", loc="center left", bbox_to_anchor=(1, 0.5))
    return _tidy(axes, _unit(result))


def plot_kinds(result: Result, axes: Axes) -> Axes:
    totals = [total for profile in result.profiles for total in profile.kinds]
    if not totals:
        return _say_why(axes, "Layer types need a model.")
    places = range(len(totals))
    bars = axes.barh(places, [total.ms for total in totals], color=palette.BLUE)
    axes.bar_label(bars, [percent(total.share) for total in totals], padding=3)
    axes.set_yticks(places, [_in_network(result.profiles[total.network], total.kind) for total in totals])
    axes.invert_yaxis()
    axes.margins(x=0.1)
    return _tidy(axes, _unit(result))


def plot_sections(result: Result, axes: Axes) -> Axes:
    if not result.sections:
        return _say_why(axes, "Sections need a model, or ranges of your own.")
    letters = axes.get_window_extent().width / axes.figure.dpi * _LETTERS_AN_INCH
    scales = [100 if profile.work else profile.ms(profile.total_cycles) for profile in result.profiles]
    top, ticks = 0, {}
    for profile, scale in zip(result.profiles, scales, strict=True):
        cells = icicle_cells(profile)
        fills = [palette.fill_for(cell.share) for cell in cells]
        widths = [cell.share * scale for cell in cells]
        starts = [cell.start * scale for cell in cells]
        places = [top + cell.depth for cell in cells]
        axes.barh(places, widths, 0.94, starts, color=fills, edgecolor=palette.OUTLINE, linewidth=0.4)
        for cell, fill in zip(cells, fills, strict=True):
            if text := _fitted(cell, int(cell.share * scale / (max(scales) or 1) * letters)):
                middle = (cell.start + cell.share / 2) * scale
                axes.text(
                    middle, top + cell.depth, text, ha="center", va="center", fontsize=8, color=palette.ink_on(fill)
                )
        if name := profile.title:
            ticks[top] = _plain(keep_end(name, 20))
        top = max(places) + 2
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.invert_yaxis()
    axes.margins(x=0, y=0.02)
    axes.spines["left"].set_visible(False)
    return _tidy(axes, "% of the MACs (work, not time)" if result.profiles[0].work else _unit(result))


def _fitted(cell: Cell, letters: int) -> str | None:
    """A cell's name in up to three lines over its share, or what of that fits."""
    lines = textwrap.wrap(cell.name, max(1, letters), break_long_words=False, break_on_hyphens=False)
    while lines and max(map(len, lines)) > letters and len(lines) > 1:
        lines.pop()
    # A size or an id that lost its beginning would be another number.
    if not lines or (len(lines[0]) > letters and (letters < _FEWEST_LETTERS or lines[0][0].isdigit())):
        return None
    shown = [keep_end(line, letters) for line in lines[:3]]
    share = percent(cell.share, 0)
    if len(share) <= letters:
        shown.append(share)
    return "\n".join(map(_plain, shown))


def plot_order(result: Result, axes: Axes) -> Axes:
    ordered = in_order(result.layers)
    hot = hot_layers(result)
    if not ordered:
        return _say_why(axes, "There is no cycle table.")
    half = 0.4 if len(ordered) < 150 else 0.5
    edges = [edge for place in range(len(ordered)) for edge in (place - half, place + half)]
    for colour, is_hot in ((palette.BLUE, False), (palette.VERMILION, True)):
        heights = [height for layer in ordered for height in (layer.ms if (layer.key in hot) == is_hot else 0, 0)]
        axes.stairs(heights[:-1], edges, fill=True, color=colour, linewidth=0)
    labelled: list[int] = []
    for place in sorted(range(len(ordered)), key=lambda place: -ordered[place].ms)[:_NAMED_POINTS]:
        layer = ordered[place]
        if layer.key in hot and all(abs(place - other) > len(ordered) / 35 for other in labelled):
            labelled.append(place)
            axes.annotate(layer.label, (place, layer.ms), (0, 2), textcoords="offset points", ha="center")
    starts = {layer.network: place for place, layer in reversed(list(enumerate(ordered)))}
    if len(starts) > 1:
        for network, place in starts.items():
            axes.axvline(place - 0.5, color=palette.GREY, linewidth=1)
            name = _plain(keep_end(result.profiles[network].name, 20))
            axes.annotate(
                name, (place - 0.5, 1), (3, 2), xycoords=("data", "axes fraction"), textcoords="offset points"
            )
    ticks = range(0, len(ordered), -(-len(ordered) // 20))
    axes.set_xticks(ticks, [ordered[place].label for place in ticks])
    axes.margins(x=0.01, y=0.1)
    order = "in execution order" if grids.order_known(result) else "in order of id (the execution order is not known)"
    return _tidy(axes, f"layer, {order}", "ms" if result.origin.measured else "estimated ms")


def has_budget_line(result: Result) -> bool:
    return any(len(times.ms) > 1 for times in result.round_times)


def _plot_against_budget(result: Result, budget: Budget, axes: Axes) -> Axes:
    known = [times for times in result.round_times if len(times.ms)]
    for index, times in enumerate(known):
        colour = _SERIES[index % len(_SERIES)]
        marker = "o" if len(times.ms) <= 60 else None
        names = " and ".join(keep_end(name, 16) for name in result.names_of(times.of.networks)[:3])
        label = "latency" if result.only else _plain(names + (", with its wait" if times.wait_ms else ""))
        axes.plot(
            times.numbers,
            times.ms,
            color=colour,
            marker=marker,
            markersize=3,
            linewidth=1,
            label=label if index < 6 else None,
        )
    if any(late.cause == "waiting" for late in budget.late) and len(known) == 1:
        axes.plot(known[0].numbers, known[0].layers_ms, color=palette.GREY, linewidth=1, label="layers alone")
    axes.axhline(
        budget.budget_ms,
        color=palette.VERMILION,
        linestyle="--",
        linewidth=1.2,
        label=f"budget, {budget.budget_ms:g} ms",
    )
    if budget.frames_over:
        for index, times in enumerate(known):
            late = times.ms > budget.budget_ms
            over = None if index else f"over budget: {budget.frames_over:,} of {budget.frames:,}"
            axes.plot(times.numbers[late], times.ms[late], "^", color=palette.VERMILION, markersize=5, label=over)
    axes.set_ylim(0, max(budget.budget_ms, budget.worst_ms or 0) * 1.1)
    axes.locator_params("x", integer=True)
    _legend(axes, 4 if result.only else 2)
    return _tidy(axes, "frame", "ms")


def plot_frames(result: Result, axes: Axes) -> Axes:
    if result.budget and has_budget_line(result):
        return _plot_against_budget(result, result.budget, axes)
    if not any(len(subgraph.sample_frames) > 1 for subgraph in result.subgraphs):
        return _say_why(axes, "The spread needs several frames.")
    for index, subgraph in enumerate(result.subgraphs):
        scale = to_ms(subgraph.batch_rounds, result.clock.mhz)
        colour = _SERIES[index % len(_SERIES)]
        history = subgraph.frames_known
        frames = history.frames[history.used].tolist() if history else []
        totals = history.cycles[history.used].sum(axis=1).tolist() if history else []
        label = _in_network(
            result.profile_of(subgraph), f"subgraph {index + 1}" if len(result.subgraphs) > 1 else "frames used"
        )
        marker = "o" if len(frames) <= 60 else None
        axes.plot(
            frames,
            [total * scale for total in totals],
            color=colour,
            marker=marker,
            markersize=3,
            label=label if index < 6 else None,
        )
        if subgraph.first_frame_cycles and 1 not in frames:
            axes.plot([1], [subgraph.first_frame_cycles * scale], "x", color=colour, label=None if index else "warm-up")
        for item in subgraph.outliers[:3]:
            axes.annotate(
                f"frame {item.frame}", (item.frame, item.total_cycles * scale), (4, 2), textcoords="offset points"
            )
    axes.margins(y=0.15)
    axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    axes.locator_params("x", integer=True)
    _legend(axes, 7)
    return _tidy(axes, "frame", "layers' total, ms")


def _log_axes(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.set_yscale("log")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{value:,.6f}".rstrip("0").rstrip("."))
        axis.set_minor_formatter("")


def _scatter(axes: Axes, points: list[_Point], colour: str, label: str) -> None:
    axes.plot([p.x for p in points], [p.y for p in points], "o", color=colour, markersize=4, alpha=0.75, label=label)


def _name_slowest(result: Result, axes: Axes, points: list[_Point]) -> None:
    """Label the slowest layers, leaving out a label that would fall on another."""
    placed: list[tuple[float, float]] = []
    for point in sorted(points, key=lambda point: -point.layer.cycles)[:_NAMED_POINTS]:
        layer, x, y = point.layer, point.x, point.y
        if all(not (0.55 < x / other_x < 1.8 and 0.7 < y / other_y < 1.4) for other_x, other_y in placed):
            placed.append((x, y))
            axes.annotate(layer.label, (x, y), (4, 3), textcoords="offset points")


def _expectations(result: Result) -> dict[str, list[_Point]]:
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
    if not (series := _expectations(result)):
        return _say_why(axes, "Expected times need a trace, a model and the SoC.")
    for colour, (label, points) in zip(_SERIES, series.items(), strict=False):
        _scatter(axes, points, colour, label)
    measured = [point.y for points in series.values() for point in points]
    ends = [min(measured) / 2, max(measured) * 2]
    axes.plot(ends, ends, color=palette.GREY, linewidth=1, label="as expected", zorder=0)
    _log_axes(axes)
    _name_slowest(result, axes, next(iter(series.values())))
    _legend(axes, 2)
    return _tidy(axes, "expected, ms", "measured, ms")


def _roofline_points(result: Result) -> list[_Point]:
    if not result.origin.measured or not (result.soc and result.soc.macs_per_cycle):
        return []
    return [
        _Point(layer, layer.ops_per_byte, 2 * layer.macs / layer.table_ms / 1e6)
        for layer in result.layers
        if layer.ops_per_byte and layer.macs and layer.ms
    ]


def plot_roofline(result: Result, axes: Axes) -> Axes:
    points = _roofline_points(result)
    soc = result.soc
    if not points or not soc or not soc.macs_per_cycle:
        return _say_why(axes, "A roofline needs a trace, the model's graph file and the SoC.")
    for colour, depthwise, label in (
        (palette.BLUE, False, "convolution, inner product"),
        (palette.ORANGE, True, "depthwise"),
    ):
        if series := [point for point in points if (point.layer.kind == DEPTHWISE) == depthwise]:
            _scatter(axes, series, colour, label)
    peak = 2 * soc.macs_per_cycle * result.clock.mhz / 1000
    low, high = min(point.x for point in points) / 2, max(point.x for point in points) * 2
    axes.plot([low, high], [peak, peak], color=palette.GREY, label="MMA peak, 8-bit")
    if soc.ddr_gb_per_s:
        ridge = min(high, peak / soc.ddr_gb_per_s)
        if low < ridge:
            roof = [low * soc.ddr_gb_per_s, ridge * soc.ddr_gb_per_s]
            axes.plot([low, ridge], roof, "--", color=palette.GREY, label="DDR bandwidth limit")
    _log_axes(axes)
    _name_slowest(result, axes, points)
    _legend(axes, 2)
    return _tidy(axes, "operations per byte", "Gops/s")


def _step_colour(delta_ms: float, *, explains: bool) -> str:
    if not explains:
        return palette.GREY
    return palette.VERMILION if delta_ms > 0 else palette.BLUE


def plot_waterfall(diff: NetworkDiff, axes: Axes) -> Axes:
    if diff.by_work:
        return _say_why(axes, "These builds have no times. See their work by section.")
    steps = shown_steps(diff)
    labels = [_plain(step_label(step)) for step in steps] + ["total change"]
    deltas = [step.delta_ms for step in steps] + [diff.overall.delta_ms]
    unproven = [isinstance(step.of, LayerChange) and step.of.verdict == "unknown" for step in steps]
    unproven.append(diff.overall.verdict == "unknown")
    explained = [step.explains for step in steps] + [True]
    colours = [_step_colour(delta, explains=explains) for delta, explains in zip(deltas, explained, strict=True)]
    bars = axes.barh(range(len(labels)), deltas, left=[step.start_ms for step in steps] + [0], color=colours)
    for place, bar in enumerate(compress(bars, unproven)):
        bar.set(fill=False, hatch="////", edgecolor=bar.get_facecolor(), label=None if place else "unproven")
    if any(unproven):
        _legend(axes, 1)
    axes.axvline(0, color=palette.GREY, linewidth=1)
    _label_rows(axes, labels, list(map(signed_ms, deltas)))
    axes.use_sticky_edges = False
    axes.locator_params("x", nbins=4)
    return _tidy(axes, "change, ms (right is slower)")


def _run_labels(comparison: CompareResult, letters: int) -> list[str]:
    """Long labels first lose the words that they all end with, so that what is left tells them apart."""
    labels = [run.label for run in comparison.runs]
    if len(labels) > 1 and max(map(len, labels)) > letters:
        for found in re.finditer(r"[-_ /][^\W\d]", labels[0]):
            ending = labels[0][found.start() :]
            if all(label.endswith(ending) for label in labels):
                labels = [label.removesuffix(ending) + ELLIPSIS for label in labels]
                break
    return [_plain(keep_end(label, letters)) for label in labels]


def _run_colour(run: ComparedRun) -> str:
    if not run.budget:
        return palette.GREY if run.profile.doubts else palette.BLUE
    return {True: palette.BLUE, False: palette.VERMILION, None: palette.GREY}[run.budget.met]


def plot_runs(comparison: CompareResult, axes: Axes) -> Axes:
    if not has_chart(comparison):
        return _say_why(axes, "No run has a trace or an estimate.")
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
        _legend(axes, 1)
    return _tidy(axes, "ms")


def plot_history(comparison: CompareResult, axes: Axes) -> Axes:
    if not has_chart(comparison):
        return _say_why(axes, "No run has a trace or an estimate.")
    runs = comparison.runs
    gap = float("nan")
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
    axes.plot(times, color=palette.BLUE, marker="o", markersize=4 if len(runs) <= 60 else 1, linewidth=1)
    doubted = set(places.values()) - set(comparison.history.runs) if comparison.history else set()
    if shown := [place for place in sorted(doubted) if runs[place].judged_ms]:
        axes.plot(shown, [times[place] for place in shown], "x", color=palette.GREY, label="left out")
    if budget_ms := comparison.budget_ms:
        axes.axhline(
            budget_ms, color=palette.VERMILION, linestyle="--", linewidth=1.2, label=f"budget, {budget_ms:g} ms"
        )
    steps = comparison.moves("step")
    for number, point in enumerate(steps):
        at = places[point.run] - 0.5
        axes.axvline(
            at, color=palette.ORANGE, linestyle="-" if point.confirmed else ":", label=None if number else "step"
        )
        if len(steps) <= _NAMED_POINTS:
            place = {"xycoords": axes.get_xaxis_transform(), "xytext": (-3, -2), "textcoords": "offset points"}
            axes.annotate(f"{point.change:+.0%}", (at, 1), ha="right", va="top", **place)  # type: ignore[arg-type]
    labels = _run_labels(comparison, 16)
    ticks = range(len(runs) - 1, -1, -(len(runs) // _MOST_TICKS + 1))
    axes.set_xticks(ticks, [labels[tick] for tick in ticks], rotation=25, ha="right")
    # The axis spans a tenth of the time at least, so that noise looks like none.
    low, high = axes.get_ylim()
    margin = max(0, high / 10 - (high - low)) / 2
    axes.set_ylim(max(0, low - margin), high + margin + (high - low) / 10)
    _legend(axes, 4)
    return _tidy(axes, "", "ms")
