"""A comparison as a document: the table of runs, their chart, and what moved. With its tables' columns."""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.budget import frames_over
from tidlperf.comparison.compare import ComparedRun, CompareResult, MovedLayer, MovedSection
from tidlperf.model.names import first_name
from tidlperf.profile.doubts import TERMS, against
from tidlperf.profile.network import BASIS_NAMES, Basis, Rung
from tidlperf.profile.result import MEDIAN
from tidlperf.units import at_rank, listing, millis, signed_percent
from tidlperf.views import phrases
from tidlperf.views.diff import RUNG_LABELS
from tidlperf.views.document import (
    CHANGE,
    COUNT,
    GMACS,
    MS,
    RATE,
    REAL,
    SHARE,
    TEXT,
    TRUTH,
    WHOLE,
    WORD,
    Block,
    Column,
    Columns,
    Document,
    Grid,
    Line,
    View,
)
from tidlperf.views.grids import indented, largest
from tidlperf.views.text import Names

_MOVED_ON_SCREEN = 5
_RUNS_AS_COLUMNS, _ROOM_FOR_LABELS = 4, 30  # which fits 80 columns
_BUDGET_VERDICTS = {True: "met", False: "missed", None: "not judged"}
_BASIS_WORDS: dict[Basis | None, str] = {
    "call": "call",
    "parts": "C7x+copy-in",
    "network": "C7x",
    "layers": "layers",
    "estimate": "estimate",
}
_MOVED_HEADERS = ("First ms", "Last ms", "Change", "Range ms", "Slowest in")
_BUILD = ("soc", "release", "precision", "input_size", "arm_nodes")


def _verdict(run: ComparedRun) -> str | None:
    """A doubt says more than "unknown" does. A total that got slower is named even if the latency did not."""
    if not (latency := run.profile.latency):
        return "too much work" if run.budget and run.budget.met is False else "work only"
    judged = run.judgement.latency if run.judgement and run.judgement.timed else None
    if judged is None or judged.verdict == "unknown":
        doubts = judged.doubts if judged else [doubt for doubt in latency.doubts if doubt in run.profile.doubts]
        if doubts:
            return TERMS[(against("verdict", doubts) or doubts)[0]].word
    slower = [total for total in run.totals if total.verdict == "slower" != run.latency_verdict]
    also = f"; {RUNG_LABELS[slower[0].rung].lower()} {signed_percent(slower[0].change)}" if slower else ""
    also += "" if run.throughput_change is None else f"; items/s {run.throughput_change:+.0%}"
    return judged.verdict + (" (est.)" if "estimate" in judged.doubts else "") + also if judged else None


def budget_verdict(run: ComparedRun) -> str:
    if not (budget := run.budget):
        return ""
    late = (
        f"; {budget.frames_over:,} of {budget.frames:,} over, worst {millis(budget.worst_ms)}"
        if frames_over(budget)
        else ""
    )
    return _BUDGET_VERDICTS[budget.met] + late


def _change_of(rung: Rung) -> Callable[[ComparedRun], float | None]:
    return lambda run: next((total.change for total in run.totals if total.rung == rung), None)


RUNS = Columns[ComparedRun](
    # Labels are never shortened as names are, since they often differ only in their beginnings.
    Column("label", "Run", TEXT, "From `report --label`, or the file's stem"),
    Column("soc", "SoC", WORD, "As it was given or found"),
    Column("release", "Release", WORD, "Of the TIDL tools, or else of the SDK"),
    Column(
        "precision", "Precision", WORD, "The output bits of the layers with a kernel or weights, such as `8+16-bit`"
    ),
    Column("input_size", "Input", WORD, "The shapes that enter the first subgraph"),
    Column("clock_mhz", None, REAL, "Of the C7x", lambda run: run.profile.clock.mhz),
    Column("total_ms", None, MS, "The layers, in one inference", lambda run: run.profile.total_ms("layers")),
    Column("network_ms", None, MS, "The C7x's own total", lambda run: run.profile.total_ms("network")),
    Column(
        "call_ms", None, MS, "One whole call, without the printing of tables", lambda run: run.profile.total_ms("call")
    ),
    Column("frames_per_second", "FPS", RATE, "One over the latency"),
    Column("spread", "Spread", SHARE, "From the fastest frame to the 95th percentile, as a share of the layers' total"),
    Column("frames", None, WHOLE, "How many were used", lambda run: run.profile.frames_used),
    Column(
        "arm_nodes", "On Arm", COUNT, "How many of the model's nodes run there", lambda run: run.profile.nodes_on_arm
    ),
    Column("change", None, CHANGE, "Of the layers' total against the first run, as a diff's `change`"),
    Column("verdict", None, TEXT, "On that change"),
    Column("network_change", None, CHANGE, "Of the C7x's own total", _change_of("network")),
    Column("call_change", None, CHANGE, "Of the whole call", _change_of("call")),
    Column(
        "budget_met",
        "Budget",
        replace(TRUTH, align="l"),
        "Missing where it cannot be judged",
        lambda run: run.budget and run.budget.met,
        budget_verdict,
    ),
    Column(
        "doubts",
        None,
        TEXT,
        "What keeps its figures from being whole and valid",
        lambda run: " ".join(run.profile.doubts) or None,
    ),
    Column("macs", "GMACs", GMACS, "Its multiply-accumulates", lambda run: run.profile.macs),
    Column("work_change", "Work", CHANGE, "The change in those"),
    Column("latency_ms", "Latency ms", MS, "As in its report", lambda run: run.profile.latency_ms),
    Column(
        "latency_basis",
        "Of",
        TEXT,
        "What that covers",
        lambda run: run.profile.latency_basis,
        lambda run: _BASIS_WORDS.get(run.profile.latency_basis),
    ),
    Column("latency_change", "Change", CHANGE, "Against the first run, on the highest rung that both have"),
    Column("latency_verdict", "Verdict", TEXT, "On that change", text=_verdict),
    Column("judged_ms", "ms", MS, "Its latency at the budget's percentile"),
    Column("batch", "Batch", WHOLE, "The items in one call", lambda run: run.profile.batch),
    Column("items_per_second", "Items/s", RATE, "The batch over the latency", lambda run: run.profile.items_per_second),
)


class MovedRow(Struct, frozen=True):
    moved: MovedLayer | MovedSection
    label: str
    ms: float | None


_BY_RUN: list[Column[MovedRow]] = [
    Column("range_ms", None, MS, "From its fastest run to its slowest"),
    Column("label", None, TEXT, "The run", attrgetter("label")),
    Column("ms", None, MS, "In one inference of that run", attrgetter("ms")),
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
    Column("parent", None, TEXT, "The section around it"),
    *_BY_RUN,
    within="moved",
)


def moved_rows(comparison: CompareResult, every: Iterable[MovedLayer | MovedSection]) -> list[MovedRow]:
    return [
        MovedRow(moved, run.label, ms) for moved in every for run, ms in zip(comparison.runs, moved.ms, strict=True)
    ]


def comparison_document(comparison: CompareResult, view: View) -> Document:
    invalid, others = phrases.invalid_and_others(comparison.warnings)
    layers: Block = []
    if comparison.moved_layers:
        layers = [Line("Layers that moved most", "heading"), moved_layer_grid(comparison, _MOVED_ON_SCREEN)]
    sections: Block = []
    if len(comparison.sections) > 1 and any(section.range_ms for section in comparison.sections):
        sections = [Line("Sections that moved most", "heading"), moved_section_grid(comparison, _MOVED_ON_SCREEN)]
    note = moved_note(comparison)
    blocks: Document = [
        [Line(comparison_title(comparison), "title"), *phrases.alerts(invalid, view.voice)],
        [run_grid(comparison), *phrases.alerts(others, view.voice)],
        [Line(chart_title(comparison), "heading"), _chart(comparison)] if has_chart(comparison) else [],
        sections,
        [*layers, *([Line(note, "dim")] if note else [])],
    ]
    return [block for block in blocks if block]


def comparison_title(comparison: CompareResult) -> str:
    return f"{len(comparison.runs):,} runs, each against {comparison.runs[0].label}"


def run_grid(comparison: CompareResult) -> Grid:
    runs = comparison.runs
    bases = list(dict.fromkeys(run.profile.latency_basis for run in runs if run.profile.latency_basis))
    unmeasured = not all(run.profile.origin.measured for run in runs)
    keys = ["label", "latency_ms", *(["latency_basis"] if len(bases) > 1 else [])]
    batched = any((run.profile.batch or 1) > 1 for run in runs)
    keys += ["batch", "items_per_second"] if batched else ["frames_per_second"]
    keys += ["spread", "latency_change", "latency_verdict", *(["macs", "work_change"] if unmeasured else []), *_BUILD]
    notes = [f"Latency is of {BASIS_NAMES[basis]}." for basis in bases if len(bases) == 1]
    notes += ["Change is of as much as both runs have."] if len(bases) > 1 else []
    if any(run.spread is not None for run in runs):
        notes.append("Spread is from the fastest frame to the 95th percentile.")
    notes += ["Work is the change in MACs."] if unmeasured else []
    below = [RUNS.by_key[key].heading or "" for key in _BUILD]
    return replace(RUNS.grid(runs, keys), footer=" ".join(notes) or None, may_wrap=below)


def has_chart(comparison: CompareResult) -> bool:
    return any(run.profile.latency_ms for run in comparison.runs)


def chart_title(comparison: CompareResult) -> str:
    rank = "" if comparison.percentile == MEDIAN else f" {at_rank(comparison.percentile)}"
    return f"Latency{rank}" + (
        f", with the {comparison.budget_ms:g} ms budget as a line" if comparison.budget_ms else ""
    )


def _chart(comparison: CompareResult) -> Grid:
    times = [run.judged_ms or 0 for run in comparison.runs]
    longest = max(*times, comparison.budget_ms or 0)
    grid = RUNS.grid(comparison.runs, ("label", "judged_ms", "budget_met"))
    return replace(
        grid,
        bars=[ms / longest for ms in times],
        is_chart=True,
        mark=comparison.budget_ms and comparison.budget_ms / longest,
    )


def _end_to_end(first: float | None, last: float | None) -> str:
    if first is None:
        return "" if last is None else "added"
    return "removed" if last is None else signed_percent(last / first - 1 if first else None)


class _MovedColumns:
    """A column for each of a few runs. Of many, the first and the last, and the range between."""

    def __init__(self, comparison: CompareResult, runs: Sequence[int]) -> None:
        """`runs` are those that the rows were followed through."""
        self._comparison, self._runs = comparison, runs
        labels = [comparison.runs[run].label for run in runs]
        self._each = len(runs) <= _RUNS_AS_COLUMNS and sum(map(len, labels)) <= _ROOM_FOR_LABELS
        self.headers = [*(f"{label} ms" for label in labels), "Change"] if self._each else list(_MOVED_HEADERS)
        self.align = "r" * len(self.headers) if self._each else "rrrrl"
        self.footer = None if self._each else f"First is {labels[0]}, and last is {labels[-1]}."

    def cells(self, moved: MovedLayer | MovedSection) -> list[str]:
        times = [moved.ms[run] for run in self._runs]
        change = _end_to_end(times[0], times[-1])
        if self._each:
            return [*map(millis, times), change]
        known = [(ms, run.label) for ms, run in zip(moved.ms, self._comparison.runs, strict=True) if ms is not None]
        return [millis(times[0]), millis(times[-1]), change, millis(moved.range_ms), max(known)[1]]


def moved_layer_grid(comparison: CompareResult, most: int | None = None) -> Grid:
    names = Names(first_name(layer.name) for layer in comparison.moved_layers)
    columns = _MovedColumns(comparison, comparison.aligned_runs)
    rows = [
        [layer.layer, names.alone(first_name(layer.name)) or layer.kind or "", *columns.cells(layer)]
        for layer in comparison.moved_layers[:most]
    ]
    grid = Grid(headers=["Layer", "Name", *columns.headers], align=f"rn{columns.align}", rows=rows)
    grid.footer = columns.footer
    return grid.with_columns([index for index, cells in enumerate(zip(*rows, strict=True)) if any(cells)])


def moved_section_grid(comparison: CompareResult, most: int | None = None) -> Grid:
    runs = [
        run
        for run in range(len(comparison.runs))
        if any(section.ms[run] is not None for section in comparison.sections)
    ]
    moving, columns = sum(section.range_ms > 0 for section in comparison.sections), _MovedColumns(comparison, runs)
    shown = largest(comparison.sections, lambda section: section.range_ms, most and min(most, moving))
    rows = [[name, *columns.cells(section)] for section, name in zip(shown, indented(shown), strict=True)]
    return Grid(headers=["Section", *columns.headers], align=f"n{columns.align}", rows=rows, footer=columns.footer)


def moved_note(comparison: CompareResult) -> str | None:
    if not comparison.aligned_runs and not all(run.profile.origin.measured for run in comparison.runs):
        return "For the change by section between two of these, use 'tidlperf diff'."
    if not comparison.aligned_runs:
        return "The runs' layers could not be paired, so only totals are compared."
    others = [run.label for index, run in enumerate(comparison.runs) if index not in comparison.aligned_runs]
    notes = [] if comparison.moved_layers else ["No layer moved by 5%."]
    notes += (
        [f"The layers of {listing(others, 3)} could not be paired with the others', and are left out."]
        if others
        else []
    )
    return " ".join(notes) or None
