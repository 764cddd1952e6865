"""A series as blocks: the table of runs, their chart, and the layers that moved."""

from collections.abc import Sequence

from msgspec.structs import replace

from tidlperf.comparison.totals import leading
from tidlperf.comparison.types import MovedLayer, MovedSection, Run, Series
from tidlperf.model.names import first_name
from tidlperf.render.content.blocks import Block, Line, warning_lines
from tidlperf.render.content.diff_blocks import TOTAL_LABELS
from tidlperf.render.content.grids import Grid
from tidlperf.render.content.naming import Names
from tidlperf.render.content.section_grids import indented, largest
from tidlperf.result.doubts import BUDGET_BASES, REASONS, TOTAL_NAMES
from tidlperf.units import UNKNOWN, count, giga, listing, millis, percent, signed_percent

_MOVED_ON_SCREEN = 5
_RUNS_AS_COLUMNS, _ROOM_FOR_LABELS = 4, 30  # which fits 80 columns
_BUDGET_VERDICTS = {True: "met", False: "missed", None: "not judged"}
_RUN_HEADERS = ["Run", "Layers ms", "Network ms", "Call ms", "FPS", "Spread", "Change", "Verdict", "GMACs", "Work"]
_MOVED_HEADERS = ("First ms", "Last ms", "Change", "Range ms", "Slowest in")
_BUILD_HEADERS = ("SoC", "Release", "Precision", "Input", "On Arm")


def title(series: Series) -> str:
    return f"{len(series.runs):,} runs, each against {series.runs[0].label}"


def _verdict(run: Run) -> str:
    """A doubt says more than "unknown" does, and a wider total that got worse more than the layers do."""
    if run.total_ms is None:
        return "too much work" if run.budget and run.budget.met is False else "work only"
    if run.doubts == ("estimate",):
        return "estimate" if run.verdict in (None, "unknown") else f"{run.verdict} (est.)"
    judged = any(total.verdict != "unknown" for total in run.totals)
    if run.doubts and not judged:
        return REASONS[run.doubts[0]].word
    if not run.totals:
        return run.verdict or ""
    total = leading(run.totals, "layers")
    return (
        total.verdict
        if total.total == "layers"
        else f"{TOTAL_LABELS[total.total].lower()} {signed_percent(total.change)}"
    )


def runs(series: Series) -> Grid:
    """Labels are never shortened as names are, since they often differ only in their beginnings."""
    unmeasured = any("estimate" in run.doubts for run in series.runs)
    notes = {
        f"Change is of the layers. FPS is one over the time of {TOTAL_NAMES[series.rate_basis]}.": has_chart(series),
        "Spread is from the fastest frame to the 95th percentile.": any(run.spread is not None for run in series.runs),
        "Work is the change in MACs.": unmeasured,
    }
    footer = " ".join(note for note, applies in notes.items() if applies) or None
    grid = Grid(
        headers=[*_RUN_HEADERS, *_BUILD_HEADERS], align="lrrrrrrlrrllllr", footer=footer, may_wrap=_BUILD_HEADERS
    )
    for run in series.runs:
        times = map(millis, (run.total_ms, run.network_ms, run.call_ms))
        fps = run.frames_per_second
        rate = f"{fps:,.{0 if fps >= 100 else 1}f}" if fps else UNKNOWN
        work = (giga(run.macs), signed_percent(run.work_change)) if unmeasured else ("", "")
        build = (text or UNKNOWN for text in (run.soc, run.release, run.precision, run.input_size))
        changes = signed_percent(run.change), _verdict(run)
        grid.rows.append([run.label, *times, rate, percent(run.spread), *changes, *work, *build, count(run.arm_nodes)])
    return grid.without_empty_columns(("", UNKNOWN))


def has_chart(series: Series) -> bool:
    return any(run.total_ms for run in series.runs)


def charted_ms(run: Run) -> float | None:
    """With a budget, the very figure that was held against it."""
    if not run.frames_per_second:
        return None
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
    longest = max(*filter(None, times), series.budget_ms or 0)
    return Grid(
        headers=["Run", "ms", "Budget"],
        align="lrl",
        rows=[[run.label, millis(ms), budget_verdict(run)] for run, ms in zip(series.runs, times, strict=True)],
        bars=[(ms or 0) / longest for ms in times],
        is_chart=True,
        mark=series.budget_ms and series.budget_ms / longest,
    ).without_empty_columns()


def _end_to_end(first: float | None, last: float | None) -> str:
    if first is None:
        return "" if last is None else "added"
    return "removed" if last is None else signed_percent(last / first - 1 if first else None)


class _MovedColumns:
    """A column for each of a few runs. Of many, the first and the last, and the range between."""

    def __init__(self, series: Series, runs: Sequence[int]) -> None:
        """`runs` are those that the rows were followed through."""
        self._series, self._runs = series, runs
        labels = [series.runs[run].label for run in runs]
        self._each = len(runs) <= _RUNS_AS_COLUMNS and sum(map(len, labels)) <= _ROOM_FOR_LABELS
        self.headers = [*(f"{label} ms" for label in labels), "Change"] if self._each else list(_MOVED_HEADERS)
        self.align = "r" * len(self.headers) if self._each else "rrrrl"
        self.footer = None if self._each else f"First is {labels[0]}, and last is {labels[-1]}."

    def cells(self, moved: MovedLayer | MovedSection) -> list[str]:
        times = [moved.ms[run] for run in self._runs]
        change = _end_to_end(times[0], times[-1])
        if self._each:
            return [*map(millis, times), change]
        known = [(ms, run.label) for ms, run in zip(moved.ms, self._series.runs, strict=True) if ms is not None]
        return [millis(times[0]), millis(times[-1]), change, millis(moved.range_ms), max(known)[1]]


def moved(series: Series, most: int | None = None) -> Grid:
    names = Names(first_name(layer.name) for layer in series.moved_layers)
    columns = _MovedColumns(series, series.aligned_runs)
    rows = [
        [layer.layer, names.alone(first_name(layer.name)) or layer.kind or "", *columns.cells(layer)]
        for layer in series.moved_layers[:most]
    ]
    grid = Grid(headers=["Layer", "Name", *columns.headers], align=f"rn{columns.align}", rows=rows)
    return replace(grid, footer=columns.footer).without_empty_columns()


def moved_sections(series: Series, most: int | None = None) -> Grid:
    runs = [run for run in range(len(series.runs)) if any(own.ms[run] is not None for own in series.sections)]
    moving, columns = sum(section.range_ms > 0 for section in series.sections), _MovedColumns(series, runs)
    shown = largest(series.sections, lambda section: section.range_ms, most and min(most, moving))
    rows = [[name, *columns.cells(own)] for own, name in zip(shown, indented(shown), strict=True)]
    return Grid(headers=["Section", *columns.headers], align=f"n{columns.align}", rows=rows, footer=columns.footer)


def moved_note(series: Series) -> str | None:
    if not series.aligned_runs and any("estimate" in run.doubts for run in series.runs):
        return "For the change by section between two of these, use 'tidlperf diff'."
    if not series.aligned_runs:
        return "The runs' layers could not be paired, so only totals are compared."
    others = [run.label for index, run in enumerate(series.runs) if index not in series.aligned_runs]
    notes = [] if series.moved_layers else ["No layer moved by 5%."]
    notes += (
        [f"The layers of {listing(others, 3)} could not be paired with the others', and are left out."]
        if others
        else []
    )
    return " ".join(notes) or None


def series_blocks(series: Series) -> list[Block]:
    layers: Block = (
        [Line("Layers that moved most", "heading"), moved(series, _MOVED_ON_SCREEN)] if series.moved_layers else []
    )
    note = moved_note(series)
    invalid = [item for item in series.warnings if item.severity == "invalid"]
    sections: Block = []
    if len(series.sections) > 1 and any(own.range_ms for own in series.sections):
        sections = [Line("Sections that moved most", "heading"), moved_sections(series, _MOVED_ON_SCREEN)]
    blocks: list[Block] = [
        [Line(title(series), "title"), *warning_lines(invalid)],
        [runs(series), *warning_lines([item for item in series.warnings if item not in invalid])],
        [Line(chart_title(series), "heading"), chart(series)] if has_chart(series) else [],
        sections,
        [*layers, *([Line(note, "dim")] if note else [])],
    ]
    return [block for block in blocks if block]
