"""A series as blocks: the table of runs, their chart, and the layers that moved."""

from tidlperf.comparison.totals import leading
from tidlperf.comparison.types import MovedLayer, Run, Series
from tidlperf.render.content.blocks import Block, Line, warning_lines
from tidlperf.render.content.diff_blocks import TOTAL_LABELS, signed_percent
from tidlperf.render.content.grids import Grid
from tidlperf.render.content.text import short_name
from tidlperf.result.doubts import BUDGET_BASES, REASONS, TOTAL_NAMES
from tidlperf.units import UNKNOWN, count, listing, millis, percent

_MOVED_ON_SCREEN = 5
_BUDGET_VERDICTS = {True: "met", False: "missed", None: "not judged"}
_RUN_HEADERS = ["Run", "Layers ms", "Network ms", "Call ms", "FPS", "Spread", "Change", "Verdict"]
_BUILD_HEADERS = ("SoC", "Release", "Precision", "Input", "On Arm")


def title(series: Series) -> str:
    return f"{len(series.runs):,} runs, each against {series.runs[0].label}"


def _verdict(run: Run) -> str:
    """A doubt says more than "unknown" does, and a wider total that got worse more than the layers do."""
    if run.doubts:
        return REASONS[run.doubts[0]].word
    if not run.totals:
        return ""
    total = leading(run.totals, "layers")
    return (
        total.verdict
        if total.total == "layers"
        else f"{TOTAL_LABELS[total.total].lower()} {signed_percent(total.change)}"
    )


def runs(series: Series) -> Grid:
    """Labels are never shortened as names are, since they often differ only in their beginnings."""
    footer = (
        f"Change is of the layers. FPS is one over the time of {TOTAL_NAMES[series.rate_basis]}. "
        "Spread is from the fastest frame to the 95th percentile."
    )
    grid = Grid(headers=[*_RUN_HEADERS, *_BUILD_HEADERS], align="lrrrrrrlllllr", footer=footer, may_wrap=_BUILD_HEADERS)
    for run in series.runs:
        times = map(millis, (run.total_ms, run.network_ms, run.call_ms))
        rate = f"{run.frames_per_second:,.{0 if run.frames_per_second >= 100 else 1}f}"
        build = (text or UNKNOWN for text in (run.soc, run.release, run.precision, run.input_size))
        changes = signed_percent(run.change), _verdict(run)
        grid.rows.append([run.label, *times, rate, percent(run.spread), *changes, *build, count(run.arm_nodes)])
    return grid.without_empty_columns(("", UNKNOWN))


def charted_ms(run: Run) -> float:
    """With a budget, the very figure that was held against it."""
    return run.budget.frame_ms if run.budget else 1000 / run.frames_per_second


def budget_verdict(run: Run) -> str:
    return _BUDGET_VERDICTS[run.budget.met] if run.budget else ""


def chart_title(series: Series) -> str:
    if not series.budget_ms:
        return f"Time of {TOTAL_NAMES[series.rate_basis]}"
    bases = dict.fromkeys(BUDGET_BASES[run.budget.basis] for run in series.runs if run.budget)
    return f"Time of {' or '.join(bases)}, with the {series.budget_ms:g} ms budget as a line"


def chart(series: Series) -> Grid:
    times = [charted_ms(run) for run in series.runs]
    longest = max(*times, series.budget_ms or 0)
    return Grid(
        headers=["Run", "ms", "Budget"],
        align="lrl",
        rows=[[run.label, millis(ms), budget_verdict(run)] for run, ms in zip(series.runs, times, strict=True)],
        bars=[ms / longest for ms in times],
        is_chart=True,
        mark=series.budget_ms and series.budget_ms / longest,
    ).without_empty_columns()


def _end_to_end(first: float | None, last: float | None) -> str:
    if first is None:
        return "" if last is None else "added"
    return "removed" if last is None else signed_percent(last / first - 1 if first else None)


def _moved_row(series: Series, layer: MovedLayer) -> list[str]:
    known = [(ms, run.label) for ms, run in zip(layer.ms, series.runs, strict=True) if ms is not None]
    first, last = layer.ms[series.aligned_runs[0]], layer.ms[series.aligned_runs[-1]]
    return [
        layer.layer,
        short_name(layer.name) or layer.kind or "",
        millis(first),
        millis(last),
        _end_to_end(first, last),
        millis(layer.range_ms),
        max(known)[1],
    ]


def moved(series: Series, most: int | None = None) -> Grid:
    rows = [_moved_row(series, layer) for layer in series.moved_layers[:most]]
    headers = ["Layer", "Name", "First ms", "Last ms", "Change", "Range ms", "Slowest in"]
    return Grid(headers=headers, align="rnrrrrl", rows=rows).without_empty_columns()


def moved_note(series: Series) -> str | None:
    if not series.aligned_runs:
        return "The runs' layers do not align, so only totals are compared."
    others = [run.label for index, run in enumerate(series.runs) if index not in series.aligned_runs]
    notes = [] if series.moved_layers else ["No layer moved by 5%."]
    notes += [f"The layers of {listing(others, 3)} do not align with the rest, and are left out."] if others else []
    return " ".join(notes) or None


def series_blocks(series: Series) -> list[Block]:
    layers: Block = (
        [Line("Layers that moved most", "heading"), moved(series, _MOVED_ON_SCREEN)] if series.moved_layers else []
    )
    note = moved_note(series)
    invalid = [item for item in series.warnings if item.severity == "invalid"]
    return [
        [Line(title(series), "title"), *warning_lines(invalid)],
        [runs(series), *warning_lines([item for item in series.warnings if item not in invalid])],
        [Line(chart_title(series), "heading"), chart(series)],
        [*layers, *([Line(note, "dim")] if note else [])],
    ]
