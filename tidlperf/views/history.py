"""The headline over a series of runs, and a line for each of its changes.

A change in the series is called a move or a change point. It is a step (sudden and lasting), a creep (gradual, over
several runs), or a lone run that differs from its neighbours.
"""

from collections.abc import Iterator

from tidlperf.comparison.compare import CompareResult
from tidlperf.comparison.history import ChangePoint, RunHistory
from tidlperf.comparison.judge import doubts_spoiling_comparison
from tidlperf.comparison.trends import MoveKind
from tidlperf.model.config import takes_name_list
from tidlperf.profile.doubts import DOUBT_DETAILS, may_be_too_high
from tidlperf.profile.network import LEVEL_NAMES
from tidlperf.profile.result import MEDIAN
from tidlperf.units import comma_list, layer_list, millis, percent, percentile_phrase
from tidlperf.views.builds import option_name, option_values
from tidlperf.views.document import BLANK_LABEL, BOOLEAN, CHANGE, LIST, MS, REAL, TEXT, Column, Columns, Line

_LABELS: dict[MoveKind, str] = {"step": "Step", "creep": "Creep", "lone": "Outlier"}
_MOST_NAMED = 3


def _also_changed(point: ChangePoint) -> str:
    """What else differs at a change point, such as the release or the clock. Empty if nothing does."""
    texts = []
    for difference in point.also_changed:
        values = [difference.before, difference.after]
        # An option that lists names can be very long, so its values are shortened.
        before, after = option_values(difference.what, values) if takes_name_list(difference.what) else values
        texts.append(f"{option_name(difference.what)} from {before} to {after}")
    return "; ".join(texts)


CHANGE_POINTS = Columns[ChangePoint](
    Column("run", None, TEXT, "The label of the first run at the new level"),
    Column("until", None, TEXT, "The label of the last run at that level"),
    Column("change", None, CHANGE, "From the old level to the new"),
    Column("before_ms", None, MS, "The old level"),
    Column("after_ms", None, MS, "The new level"),
    Column("confirmed", None, BOOLEAN, "False if it is in the last run, so no later run confirms it"),
    Column(
        "layers",
        None,
        LIST,
        "The layers that explain it, the largest change first",
        lambda point: list(point.layers),
    ),
    Column("sections", None, LIST, "The sections that explain it", lambda point: list(point.sections)),
    Column("also_changed", None, TEXT, "Such as the release or the clock", lambda point: _also_changed(point) or None),
    Column("percentile", None, REAL, "50, or the budget's percentile for a change that the median does not show"),
)


def summary(comparison: CompareResult) -> str | None:
    """The headline over the runs: how many meet the budget, and what changed. None if there is nothing to say."""
    parts = []
    if comparison.budget_ms:
        parts.append(_budget_verdicts(comparison))
    if comparison.history:
        if changes := _lasting_changes(comparison, comparison.history):
            parts.append(changes)
    text = "; ".join(parts)
    return text[0].upper() + text[1:] if text else None


def _budget_verdicts(comparison: CompareResult) -> str:
    verdicts = [run.budget.met if run.budget else None for run in comparison.runs]
    met = verdicts.count(True)
    text = f"{met:,} of {len(verdicts):,} {'meets' if met == 1 else 'meet'} the budget"
    if None in verdicts:
        text += f", and {verdicts.count(None):,} cannot be judged"
    return text


def _lasting_changes(comparison: CompareResult, history: RunHistory) -> str | None:
    """The headline on the steps and creeps, in the order of the runs.

    It also sets the last run against the baseline if there are several changes, or if the only change goes the other
    way.
    """
    places = {run.label: place for place, run in enumerate(comparison.runs)}
    points = sorted((*history.moves["step"], *history.moves["creep"]), key=lambda point: places[point.run])
    if not points:
        return _without_a_change(comparison, history)

    def describe(point: ChangePoint) -> str:
        if point in history.moves["creep"]:
            when = f"gradually from {point.run} to {point.until}"
        elif point is points[-1]:
            when = f"since {point.run}"
        else:
            when = f"in {point.run}"
        return f"{_size_and_direction(point, digits=0)} {when}{_in_which_layers(point)}{_caveats(point)}"

    against_baseline = _against_baseline(comparison)
    if len(points) == 1:
        (point,) = points
        goes_the_other_way = (comparison.runs[-1].latency_change or 0) * point.change < 0
        if against_baseline and goes_the_other_way:
            return f"{describe(point)}; but {against_baseline}"
        return describe(point)
    if len(points) <= _MOST_NAMED:
        text = f"{len(points)} changes: {'; then '.join(map(describe, points))}"
    else:
        largest = max(points, key=lambda point: abs(point.after_ms - point.before_ms))
        if largest is points[-1]:
            text = f"{len(points):,} changes; the latest is the largest: {describe(largest)}"
        else:
            text = f"{len(points):,} changes; the largest: {describe(largest)}; the latest: {describe(points[-1])}"
    return f"{text}; overall, {against_baseline}" if against_baseline else text


def _without_a_change(comparison: CompareResult, history: RunHistory) -> str | None:
    """The headline for a history with no step or creep.

    None if the last run is unreadable, or differs from the baseline without proof.
    """
    if overall := _against_baseline(comparison):
        return f"no clear step, but {overall}"
    last = comparison.runs[-1]
    if last.unreadable or last.latency_verdict not in (None, "same"):
        return None
    if history.percentile:  # the budget's percentile was followed through the runs, as well as the median
        return f"no lasting change in the median or {percentile_phrase(history.percentile)}"
    if comparison.budget_ms and comparison.percentile != MEDIAN:
        return "no lasting change in the median"
    return "no lasting change"


def _against_baseline(comparison: CompareResult) -> str | None:
    """How much slower or faster the last run is than the baseline. None unless that is proven."""
    last = comparison.runs[-1]
    if not last.latency_change or last.latency_verdict not in ("slower", "faster"):
        return None
    size = percent(abs(last.latency_change), 0)
    return f"{last.label} is {size} {last.latency_verdict} than {comparison.baseline.label}"


def _size_and_direction(point: ChangePoint, digits: int) -> str:
    direction = "slower" if point.change > 0 else "faster"
    size = f"{percent(abs(point.change), digits)} {direction}"
    return size if point.percentile == MEDIAN else f"{size} {percentile_phrase(point.percentile)}"


def _in_which_layers(point: ChangePoint) -> str:
    """A clause on where the change lies: in some layers, or outside them if they explain under half of it."""
    if len(point.layers) > _MOST_NAMED:
        return f", in {layer_list(point.layers[:_MOST_NAMED])} and others"
    if point.layers:
        return f", in {layer_list(point.layers)}"
    change_ms = point.after_ms - point.before_ms
    if point.layers_ms is not None and point.layers_ms / change_ms < 1 / 2:  # `layers_ms` is the change in all layers
        return ", outside the layers"
    return ""


def _caveats(point: ChangePoint) -> str:
    """The gravest doubt about a change, and whether no later run confirms it, in brackets. Empty with neither."""
    doubts = doubts_spoiling_comparison(point.doubts)  # those that bear on a comparison of two runs, the gravest first
    if point.change > 0:
        # Unmeasured time could only make a slowdown larger, so keep only the doubts that could overstate it.
        doubts = may_be_too_high(doubts)
    caveats = [DOUBT_DETAILS[doubt].word for doubt in doubts[:1]]
    if not point.confirmed:
        caveats.append("only one run so far")
    return f" ({'; '.join(caveats)})" if caveats else ""


def latency_move_lines(comparison: CompareResult, most: int) -> Iterator[Line]:
    """A line for each of the latest `most` moves of each kind."""
    if not (history := comparison.history):
        return
    for kind, points in history.moves.items():
        for number, point in enumerate(points[-most:]):
            runs = f"{point.run} to {point.until}" if kind == "creep" else point.run
            times = f"from {millis(point.before_ms)} to {millis(point.after_ms)} ms"
            text = f"{runs}: {_size_and_direction(point, digits=1)}, {times}"
            # The history may follow only a part of the latency, such as the layers. Then say which part.
            if point.percentile == MEDIAN and history.level != comparison.baseline.profile.latency_basis:
                text += f" for {LEVEL_NAMES[history.level]}"
            text += _in_which_layers(point)
            if point.sections:
                text += f" ({comma_list(point.sections, _MOST_NAMED)})"
            text += f"{_caveats(point)}."
            if also := _also_changed(point):
                text += f" Also changed: {also}."
            yield Line(text, label=BLANK_LABEL if number else _LABELS[kind])
        if len(points) > most:
            yield Line(f"The JSON output also lists {len(points) - most:,} before these.", label=BLANK_LABEL)
