"""A comparison as a document: the table of runs, their chart, and what moved. With its tables' columns.

A layer or section "moved" if its time differs between runs. A step is a sudden and lasting change in a series of runs.
The aligned runs are those whose layers could be paired with each other.
"""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.budget import frames_over_warning
from tidlperf.comparison.compare import ComparedRun, CompareResult, MovedLayer, MovedSection
from tidlperf.comparison.judge import doubts_spoiling_comparison
from tidlperf.messages import Audience
from tidlperf.model.names import familiar_name
from tidlperf.notices import merge_across_runs
from tidlperf.profile.doubts import DOUBT_DETAILS
from tidlperf.profile.network import BASIS_NAMES, Basis, TimeLevel
from tidlperf.profile.result import MEDIAN
from tidlperf.units import budget_name, comma_list, millis, percentile_phrase, signed_percent
from tidlperf.views import phrases
from tidlperf.views.builds import metric_name, option_name, option_values, scores
from tidlperf.views.diff import LEVEL_LABELS
from tidlperf.views.document import (
    BOOLEAN,
    CHANGE,
    COUNT,
    GMACS,
    INTEGER,
    LIST,
    MS,
    RATE,
    REAL,
    SHARE,
    TEXT,
    WORD,
    Block,
    Column,
    Columns,
    Document,
    Grid,
    Line,
    Sheet,
    View,
)
from tidlperf.views.grids import indented_section_names, largest_with_parents
from tidlperf.views.history import latency_move_lines, summary
from tidlperf.views.text import ShortNames

_MOVED_ON_SCREEN = 5
_RUNS_AS_COLUMNS, _ROOM_FOR_LABELS = 4, 30  # the runs, and their labels' letters, that fit 80 columns
_BUDGET_VERDICTS = {True: "met", False: "missed", None: "not judged"}
_BASIS_WORDS: dict[Basis | None, str] = {
    "call": "call",
    "parts": "C7x+copy-in",
    "network": "C7x",
    "layers": "layers",
    "estimate": "estimate",
}
_OPTIONS_BESIDE_THE_TIMES, _MOST_OPTIONS = 2, 6
_MANY_RUNS, _LATEST_RUNS_SHOWN = 12, 3
Moved = TypeVar("Moved", MovedLayer, MovedSection)
_BUILD_KEYS = ("soc", "release", "precision", "input_size", "arm_nodes")


def _verdict_text(run: ComparedRun) -> str | None:
    """The text of a run's Verdict cell, which sets its latency against the baseline's.

    The gravest doubt is shown in place of "unknown", since it says more. If a part of the latency got slower, such as
    the layers, it is named even if the latency did not.
    """
    if run.unreadable:
        return "unreadable"
    latency = run.profile.latency
    if not latency:  # the run has no time, only its work in MACs
        return "too much work" if run.budget and run.budget.met is False else "work only"
    # This is None for the baseline, and for a run that shares no time with the baseline.
    latency_change = run.judgement.latency if run.judgement and run.judgement.has_real_times else None
    if latency_change is None or latency_change.verdict == "unknown":
        if latency_change:
            doubts = latency_change.doubts
        else:
            doubts = tuple(doubt for doubt in latency.doubts if doubt in run.profile.doubts)
        if doubts:
            # Doubts come gravest first. Prefer one that bears on the comparison.
            gravest = (doubts_spoiling_comparison(doubts) or doubts)[0]
            return DOUBT_DETAILS[gravest].word
    if not latency_change:
        return None
    text: str = latency_change.verdict
    if "estimate" in latency_change.doubts:
        text += " (est.)"
    slower_parts = [total for total in run.totals if total.verdict == "slower"]
    if slower_parts and run.latency_verdict != "slower":
        text += f"; {LEVEL_LABELS[slower_parts[0].level].lower()} {signed_percent(slower_parts[0].change)}"
    if run.throughput_change is not None:  # its batch size differs from the baseline's
        text += f"; items/s {run.throughput_change:+.0%}"
    return text


def budget_verdict(run: ComparedRun) -> str:
    if not (budget := run.budget):
        return ""
    text = _BUDGET_VERDICTS[budget.met]
    if frames_over_warning(budget):
        text += f"; {budget.frames_over:,} of {budget.frames:,} over, worst {millis(budget.worst_ms)}"
    return text


def _change_getter(level: TimeLevel) -> Callable[[ComparedRun], float | None]:
    """A function that gives a run's change at one level of time, or None if it lacks that level."""
    return lambda run: next((total.change for total in run.totals if total.level == level), None)


RUNS = Columns[ComparedRun](
    # Labels are never shortened as names are, since they often differ only in their beginnings.
    Column("label", "Run", TEXT, "From `report --label`, or the file's stem"),
    Column("soc", "SoC", WORD, "As it was given or found"),
    Column("release", "Release", WORD, "The release of the TIDL tools, or else of the SDK"),
    Column(
        "precision", "Precision", WORD, "The output bits of the layers with a kernel or weights, such as `8+16-bit`"
    ),
    Column("input_size", "Input", WORD, "The shapes that enter the first subgraph"),
    Column("clock_mhz", None, REAL, "The C7x clock", lambda run: run.clock and run.clock.mhz),
    Column("total_ms", None, MS, "The layers, in one inference", lambda run: run.profile.total_ms("layers")),
    Column("network_ms", None, MS, "The C7x's own total", lambda run: run.profile.total_ms("network")),
    Column(
        "call_ms", None, MS, "One whole call, without the printing of tables", lambda run: run.profile.total_ms("call")
    ),
    Column("frames_per_second", "FPS", RATE, "The inverse of the latency"),
    Column("spread", "Spread", SHARE, "From the fastest frame to the 95th percentile, as a share of the typical one"),
    Column("frames", None, INTEGER, "The number of frames used", lambda run: run.profile.frames_timed),
    Column(
        "arm_nodes", "On Arm", COUNT, "How many of the model's nodes run on Arm", lambda run: run.profile.nodes_on_arm
    ),
    Column("change", None, CHANGE, "The change in the layers' total against the baseline, as a diff's `change`"),
    Column("verdict", None, TEXT, "The verdict on that change"),
    Column("network_change", None, CHANGE, "The change in the C7x's own total", _change_getter("network")),
    Column("call_change", None, CHANGE, "The change in the whole call", _change_getter("call")),
    Column(
        "budget_met",
        "Budget",
        replace(BOOLEAN, align="l"),
        "Missing where it cannot be judged",
        lambda run: run.budget and run.budget.met,
        budget_verdict,
    ),
    Column(
        "doubts",
        None,
        TEXT,
        "What keeps its figures from being whole and valid",
        lambda run: None if run.unreadable else " ".join(run.profile.doubts) or None,
    ),
    Column("macs", "GMACs", GMACS, "Its multiply-accumulates", lambda run: run.profile.macs),
    Column("work_change", "Work", CHANGE, "The change in MACs"),
    Column("latency_ms", "Latency ms", MS, "As in its report", lambda run: run.profile.latency_ms),
    Column(
        "latency_basis",
        "Of",
        TEXT,
        "What that covers",
        lambda run: run.profile.latency_basis,
        lambda run: _BASIS_WORDS.get(run.profile.latency_basis),
    ),
    Column(
        "latency_change",
        "Change",
        CHANGE,
        "The change against the baseline, over as much of the call as both runs measured",
    ),
    Column("latency_verdict", "Verdict", TEXT, "The verdict on that change", text=_verdict_text),
    Column("application_ms", "App ms", REAL, "The application's frame", lambda run: run.result.application_ms),
    Column("judged_ms", "ms", MS, "Its latency at the budget's percentile"),
    Column("batch", "Batch", INTEGER, "The items in one call", lambda run: run.profile.batch),
    Column(
        "items_per_second",
        "Items/s",
        RATE,
        "The batch size divided by the latency",
        lambda run: run.profile.items_per_second,
    ),
    Column(
        "unbeaten",
        "Best",
        replace(BOOLEAN, align="l", unknown=""),
        "Whether no other run beats it on both time and accuracy; missing where it cannot be ranked",
        text=lambda run: "*" if run.unbeaten else None,
    ),
    Column(
        "unreadable",
        None,
        TEXT,
        "Why it cannot be read",
        lambda run: run.unreadable and Audience.COMMAND_LINE.say(run.unreadable),
    ),
)


def _option_column(name: str, runs: Sequence[ComparedRun]) -> Column[ComparedRun]:
    """The column of one compile option. Its cell is empty for a run whose value is not known."""

    def value(run: ComparedRun) -> object:
        return run.profile.options.values.get(name)

    values = [run.profile.options.values.get(name) for run in runs]
    texts: dict[object, str] = dict(zip(values, option_values(name, values), strict=True))

    def text(run: ComparedRun) -> str | None:
        options = run.profile.options
        # `listed` is filled only where all of the run's options are known. Only then is a missing one really unset.
        is_unset = options.listed and name not in options.values
        if value(run) is None and not is_unset:
            return None
        return texts[value(run)]

    return Column(name, option_name(name), LIST, "An option that varies", value, text)


def _accuracy_column(metric: str, runs: Sequence[ComparedRun]) -> Column[ComparedRun]:
    def value(run: ComparedRun) -> float | None:
        return run.profile.accuracy.get(metric)

    values = [run.profile.accuracy[metric] for run in runs if metric in run.profile.accuracy]
    texts: dict[float | None, str] = dict(zip(values, scores(values), strict=True))
    return Column(
        f"accuracy_{metric}", metric_name(metric), REAL, "From result.yaml", value, lambda run: texts.get(value(run))
    )


def _run_columns(comparison: CompareResult) -> Columns[ComparedRun]:
    """The runs' columns, with one more for each option that varies, and for each accuracy."""
    runs = comparison.runs
    metrics = dict.fromkeys(metric for run in runs for metric in run.profile.accuracy)
    return RUNS.plus(
        *(_option_column(name, runs) for name in comparison.options_varied if name not in RUNS.by_key),
        *(_accuracy_column(metric, runs) for metric in metrics),
    )


def run_sheet(comparison: CompareResult) -> Sheet:
    return _run_columns(comparison).sheet(comparison.runs)


class MovedRow(Struct, frozen=True):
    moved: MovedLayer | MovedSection
    label: str
    ms: float | None


_BY_RUN: list[Column[MovedRow]] = [
    Column("range_ms", None, MS, "From its fastest run to its slowest"),
    Column("label", None, TEXT, "The run", attrgetter("label")),
    Column("ms", None, MS, "In one inference of that run", attrgetter("ms")),
    Column("moved_at", None, TEXT, "The run in which it had its largest lasting change"),
]
MOVED_LAYERS = Columns[MovedRow](
    Column("layer", None, TEXT, "Its key in the first run that has it"),
    Column("name", None, TEXT, "Its name in the artifacts"),
    Column("kind", None, TEXT, "As in a report"),
    *_BY_RUN,
    within="moved",
)
MOVED_SECTIONS = Columns[MovedRow](
    Column("name", None, TEXT, "As in a report"),
    Column("parent", None, TEXT, "Its parent section"),
    *_BY_RUN,
    within="moved",
)


def moved_rows(comparison: CompareResult, parts: Iterable[MovedLayer | MovedSection]) -> list[MovedRow]:
    """A row for each layer or section in each run."""
    return [
        MovedRow(moved, run.label, ms) for moved in parts for run, ms in zip(comparison.runs, moved.ms, strict=True)
    ]


def comparison_document(comparison: CompareResult, view: View) -> Document:
    invalid, others = phrases.invalid_and_others(merge_across_runs(comparison.warnings))
    layers: Block = []
    if comparison.moved_layers:
        layers = [Line("Layers that moved most", "heading"), moved_layer_grid(comparison, _MOVED_ON_SCREEN)]
    sections: Block = []
    if len(comparison.sections) > 1 and any(section.range_ms for section in comparison.sections):
        sections = [Line("Sections that moved most", "heading"), moved_section_grid(comparison, _MOVED_ON_SCREEN)]
    if note := moved_layers_note(comparison):
        layers.append(Line(note, "dim"))
    moves: Block = []
    if headline := summary(comparison):
        moves = [Line(headline, "heading"), *latency_move_lines(comparison, _MOVED_ON_SCREEN)]
    runs = notable_runs(comparison)
    is_shortened = runs is not comparison.runs
    table: Block = [run_grid(comparison, runs, with_budget=is_shortened)]
    chart: Block = []
    if is_shortened:
        table.append(Line(f"The HTML, CSV and JSON have all {len(comparison.runs):,} runs.", "dim"))
    elif has_chart(comparison):
        chart = [Line(chart_title(comparison), "heading"), _latency_bars(comparison)]
    blocks: Document = [
        [Line(comparison_title(comparison), "title"), *phrases.alerts(invalid, view.audience)],
        moves,
        [*table, *phrases.alerts(others, view.audience)],
        chart,
        sections,
        layers,
    ]
    return [block for block in blocks if block]


def comparison_title(comparison: CompareResult) -> str:
    count = len(comparison.runs)
    return f"{count:,} runs, each against {comparison.baseline.label}" if count > 1 else "1 run"


def notable_runs(comparison: CompareResult) -> Sequence[ComparedRun]:
    """The runs to show: all of them, except in a long history.

    There it keeps the baseline, the latest runs, and the runs just before and after each of the latest steps.
    """
    runs = comparison.runs
    option_sets = {str(run.profile.options.values) for run in runs}
    # In a sweep over options, most runs have options of their own, so each run is of interest.
    is_a_sweep = 2 * len(option_sets) > len(runs)
    if len(runs) <= _MANY_RUNS or is_a_sweep or not comparison.history:
        return runs
    first_runs_of_steps = {point.run for point in comparison.moves("step")[-_MOVED_ON_SCREEN:]}
    notable = []
    for place, run in enumerate(runs):
        is_recent = place >= len(runs) - _LATEST_RUNS_SHOWN
        # A step lies between two runs, so look for its first run at this place and at the next.
        is_beside_a_step = any(near.label in first_runs_of_steps for near in runs[place : place + 2])
        if run is comparison.baseline or is_recent or is_beside_a_step:
            notable.append(run)
    return notable


def run_grid(comparison: CompareResult, runs: Sequence[ComparedRun], *, with_budget: bool = False) -> Grid:
    """The table of these runs, with only the columns that apply to them. A column with no values is dropped."""
    # A latency's basis is what it covers, such as the whole call or only the layers.
    bases = list(dict.fromkeys(run.profile.latency_basis for run in runs if run.profile.latency_basis))
    columns = _run_columns(comparison)
    varied = [name for name in comparison.options_varied if name not in RUNS.by_key]
    options = varied[:_MOST_OPTIONS]
    keys = ["label", *options, "latency_ms"]
    if len(bases) > 1:
        keys.append("latency_basis")
    if comparison.metric:  # the accuracy metric by which the runs are ranked
        keys += [f"accuracy_{comparison.metric}", "unbeaten"]
    batched = any((run.profile.batch or 1) > 1 for run in runs)
    keys += ["batch", "items_per_second"] if batched else ["frames_per_second"]
    keys += ["application_ms", "spread", "latency_change", "latency_verdict"]
    if not all(run.profile.origin.measured for run in runs):
        keys += ["macs", "work_change"]
    if with_budget:
        if comparison.budget_ms and comparison.percentile != MEDIAN:
            keys.append("judged_ms")
        keys.append("budget_met")
    keys += _BUILD_KEYS
    notes = _run_notes(runs, bases, comparison.metric)
    if hidden := varied[_MOST_OPTIONS:]:
        notes.append(f"The CSV and JSON also have {comma_list(map(option_name, hidden), 3)}.")
    # These columns move to a second table, below the first, on a narrow screen.
    may_wrap = [*options[_OPTIONS_BESIDE_THE_TIMES:], *_BUILD_KEYS]
    if options:  # the options' columns need room, so the least useful figures may move too
        may_wrap += ["frames_per_second", "spread", "macs", "work_change"]
    return replace(
        columns.grid(runs, keys, judged_ms=f"ms {percentile_phrase(comparison.percentile)}"),
        footer=" ".join(notes) or None,
        wrappable_headers=[columns.by_key[key].heading or "" for key in may_wrap],
    )


def _run_notes(runs: Sequence[ComparedRun], bases: Sequence[Basis], metric: str | None) -> list[str]:
    """The notes under the table of runs.

    `bases` are what their latencies cover, and `metric` is the accuracy metric by which they are ranked.
    """
    notes = []
    if len(bases) == 1:
        notes.append(f"Latency covers {BASIS_NAMES[bases[0]]}.")
    elif bases:
        notes.append("Change covers as much of the call as both runs measured.")
    if any(run.spread is not None for run in runs):
        notes.append("Spread is from the fastest frame to the 95th percentile.")
    if not all(run.profile.origin.measured for run in runs):
        notes.append("Work is the change in MACs.")
    if any(run.profile.call_is_from_result for run in runs):
        notes.append(_result_yaml_note(runs))
    if metric and any(run.unbeaten for run in runs):
        notes.append(f"* No other run beats it on both time and {metric_name(metric)}.")
        if unranked := [run.label for run in runs if run.unbeaten is None and not run.unreadable]:
            notes.append(f"Not ranked, for lack of a comparable time or accuracy: {comma_list(unranked, 3)}.")
    return notes


def _result_yaml_note(runs: Sequence[ComparedRun]) -> str:
    labels = [run.label for run in runs if run.profile.call_is_from_result]
    whose = "each run" if len(labels) == len(runs) else comma_list(labels, 3)
    return f"For {whose}, the call time is the mean in its result.yaml."


def has_chart(comparison: CompareResult) -> bool:
    return any(run.profile.latency_ms for run in comparison.runs)


def chart_title(comparison: CompareResult) -> str:
    if not comparison.budget_ms:
        return "Latency"
    rank = "" if comparison.percentile == MEDIAN else f" {percentile_phrase(comparison.percentile)}"
    return f"Latency{rank}, with the {budget_name(comparison.budget_ms, comparison.fps)} budget as a line"


def _latency_bars(comparison: CompareResult) -> Grid:
    """The chart of the runs as a table: a bar for each run's latency, and a mark at the budget."""
    times = [run.judged_ms or 0 for run in comparison.runs]
    longest = max(*times, comparison.budget_ms or 0) or 1
    grid = RUNS.grid(comparison.runs, ("label", "judged_ms", "budget_met"))
    return replace(
        grid,
        bars=[ms / longest for ms in times],
        is_chart=True,
        bar_marker_at=comparison.budget_ms and comparison.budget_ms / longest,
    )


def _first_to_last(first: float | None, last: float | None) -> str:
    """The change between two times as text. A time is None where its run lacks the layer or section."""
    if first is None:
        return "" if last is None else "added"
    if last is None:
        return "removed"
    return signed_percent(last / first - 1 if first else None)


def _with_lasting_changes(parts: Sequence[Moved], comparison: CompareResult) -> Sequence[Moved]:
    """The layers or sections that had a lasting change, or that some run lacks.

    Over many runs, noise moves every layer a little, hence this filter. With few runs, or if nothing passes the filter,
    all are returned.
    """
    runs = comparison.aligned_runs
    lasting = [moved for moved in parts if moved.moved_at or any(moved.ms[run] is None for run in runs)]
    if lasting and len(runs) > _RUNS_AS_COLUMNS:
        return lasting
    return parts


def _with_time_columns(
    grid: Grid, parts: Sequence[MovedLayer | MovedSection], comparison: CompareResult, room: int
) -> Grid:
    """A table with a row for each of `parts`, with their times added as columns.

    A few runs get a column each. Many runs get the first, the last, and a sparkline. `room` is the width available, in
    multiples of an 80-column terminal.
    """
    # Runs are indices into `comparison.runs`. A run whose layers were not paired may still have sections' times.
    runs_with_times = set(comparison.aligned_runs)
    for moved in (*parts, *comparison.sections):
        runs_with_times.update(run for run, ms in enumerate(moved.ms) if ms is not None)
    runs = sorted(runs_with_times)
    labels = [comparison.runs[run].label for run in runs]
    all_runs_fit = len(runs) <= room * _RUNS_AS_COLUMNS and sum(map(len, labels)) <= room * _ROOM_FOR_LABELS
    if all_runs_fit:
        time_headers = [f"{label} ms" for label in labels]
    else:
        time_headers = ["First ms", "Last ms"]
        grid.footer = f"First is {labels[0]}, and last is {labels[-1]}."
    grid.headers += [*time_headers, "Change"]
    grid.align += "r" * (len(time_headers) + 1)
    series = [[moved.ms[run] for run in runs] for moved in parts]
    for row, times in zip(grid.rows, series, strict=True):
        shown = times if all_runs_fit else [times[0], times[-1]]
        row.extend(map(millis, shown))
        row.append(_first_to_last(times[0], times[-1]))
    if len(runs) > _RUNS_AS_COLUMNS or not all_runs_fit:
        grid.headers.append("Moved at")
        grid.align += "l"
        for row, moved in zip(grid.rows, parts, strict=True):
            row.append(moved.moved_at or "")
        grid.sparklines = series
        grid.sparkline_labels = labels
    # Drop the columns that are empty in every row.
    filled = [index for index, cells in enumerate(zip(*grid.rows, strict=True)) if any(cells)]
    return grid.with_columns(filled)


def moved_layer_grid(comparison: CompareResult, most: int | None = None, room: int = 1) -> Grid:
    """The table of the layers that moved most. `room` is its width, in multiples of an 80-column terminal."""
    layers = _with_lasting_changes(comparison.moved_layers, comparison)[:most]
    names = ShortNames(familiar_name(layer.name) for layer in comparison.moved_layers)
    ids = [layer.layer for layer in layers]
    rows = []
    for layer in layers:
        key = layer.layer
        if ids.count(key) > 1:  # builds may give one id to different layers
            first_run = next(run for run, ms in zip(comparison.runs, layer.ms, strict=True) if ms is not None)
            key += f" in {first_run.label}"
        rows.append([key, names.short_name(familiar_name(layer.name)) or layer.kind or ""])
    return _with_time_columns(Grid(headers=["Layer", "Name"], align="rn", rows=rows), layers, comparison, room)


def moved_section_grid(comparison: CompareResult, most: int | None = None, room: int = 1) -> Grid:
    """The table of the sections that moved most. `room` is its width, in multiples of an 80-column terminal."""
    moving = {section.name for section in _with_lasting_changes(comparison.sections, comparison) if section.range_ms}
    if most:
        most = min(most, len(moving))
    shown = largest_with_parents(
        comparison.sections, lambda section: section.range_ms if section.name in moving else 0, most
    )
    grid = Grid(headers=["Section"], align="n", rows=[[name] for name in indented_section_names(shown)])
    return _with_time_columns(grid, shown, comparison, room)


def moved_layers_note(comparison: CompareResult) -> str | None:
    """Why the table of moved layers is missing, or which runs it leaves out. None if there is nothing to say."""
    readable = [run for run in comparison.runs if not run.unreadable]
    if len(readable) == 1:
        return None
    if not any(run.profile.subgraphs for run in comparison.runs):
        return None
    if not comparison.aligned_runs and not all(run.profile.origin.measured for run in comparison.runs):
        return "For the change by section between two of these, use 'tidlperf diff'."
    if not comparison.aligned_runs:
        return "The runs' layers could not be paired, so only totals are compared."
    unpaired = [
        run.label
        for index, run in enumerate(comparison.runs)
        if index not in comparison.aligned_runs and not run.unreadable
    ]
    notes = []
    if not comparison.moved_layers:
        notes.append("No layer moved by 5%.")
    if unpaired:
        notes.append(f"The layers of {comma_list(unpaired, 3)} could not be paired with the others', and are left out.")
    return " ".join(notes) or None
