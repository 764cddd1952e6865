"""What a series of runs comes to, in a sentence, and each of its moves."""

from collections.abc import Iterator

from tidlperf.comparison.compare import CompareResult
from tidlperf.comparison.course import MoveKind
from tidlperf.comparison.history import ChangePoint, RunHistory
from tidlperf.comparison.judge import on_the_change
from tidlperf.model.config import lists_names
from tidlperf.profile.doubts import TERMS, may_be_too_high
from tidlperf.profile.network import RUNG_NAMES
from tidlperf.units import layer_list, listing, millis, percent
from tidlperf.views.builds import option_name, option_values
from tidlperf.views.document import CHANGE, CONTINUED, LIST, MS, TEXT, TRUTH, Column, Columns, Line

_LABELS: dict[MoveKind, str] = {"step": "Step", "creep": "Creep", "lone": "Came back"}
_MOST_NAMED = 3


def _also_changed(point: ChangePoint) -> str:
    told = []
    for each in point.also_changed:
        before, after = (
            option_values(each.what, [each.before, each.after]) if lists_names(each.what) else (each.before, each.after)
        )
        told.append(f"{option_name(each.what)} from {before} to {after}")
    return "; ".join(told)


CHANGE_POINTS = Columns[ChangePoint](
    Column("run", None, TEXT, "The label of the first run at the new level"),
    Column("until", None, TEXT, "That of the last"),
    Column("change", None, CHANGE, "From the old level to the new"),
    Column("before_ms", None, MS, "The old level"),
    Column("after_ms", None, MS, "The new one"),
    Column("confirmed", None, TRUTH, "False in the last run"),
    Column(
        "layers",
        None,
        LIST,
        "The keys of those that explain it, the largest step first",
        lambda point: list(point.layers),
    ),
    Column("sections", None, LIST, "Those that explain it", lambda point: list(point.sections)),
    Column("also_changed", None, TEXT, "Such as the release or the clock", lambda point: _also_changed(point) or None),
)


def summary(comparison: CompareResult) -> str | None:
    verdicts = [run.budget.met if run.budget else None for run in comparison.runs]
    met = verdicts.count(True)
    parts = (
        [f"{met:,} of {len(verdicts):,} {'meets' if met == 1 else 'meet'} the budget"] if comparison.budget_ms else []
    )
    if comparison.budget_ms and None in verdicts:
        parts[0] += f", and {verdicts.count(None):,} cannot be judged"
    parts += [_latest(comparison, comparison.history)] if comparison.history else []
    text = "; ".join(filter(None, parts))
    return text[0].upper() + text[1:] if text else None


def _latest(comparison: CompareResult, history: RunHistory) -> str:
    """The latest move; and the last run against the baseline, where that tells another story."""
    places, last = {run.label: place for place, run in enumerate(comparison.runs)}, comparison.runs[-1]
    moves = [(places[point.run], False, point) for point in history.moves["step"]]
    moves += [(places[point.until], True, point) for point in history.moves["creep"]]
    overall = last.latency_change if last.latency_verdict in ("slower", "faster") else None
    in_all = (
        overall
        and f"{last.label} is {percent(abs(overall), 0)} {last.latency_verdict} than {comparison.baseline.label}"
    )
    if not moves:
        return (
            f"no step stands out, but {in_all}"
            if in_all
            else "no lasting change" * (last.latency_verdict in (None, "same") and not last.unreadable)
        )
    _, creeps, point = max(moves, key=lambda move: move[:2])
    when = f"by a creep from {point.run} to {point.until}" if creeps else f"since {point.run}"
    return f"{_size(point, 0)} {when}{_where(point)}{_reserve(point)}" + (
        f"; but {in_all}" if overall and overall * point.change < 0 else ""
    )


def _size(point: ChangePoint, digits: int) -> str:
    return f"{percent(abs(point.change), digits)} {'slower' if point.change > 0 else 'faster'}"


def _where(point: ChangePoint) -> str:
    if point.layers:
        return f", in {layer_list(point.layers[:_MOST_NAMED])}" + " and others" * (len(point.layers) > _MOST_NAMED)
    if point.layers_ms is None:
        return ""
    return ", outside the layers" if point.layers_ms / (point.after_ms - point.before_ms) < 1 / 2 else ""


def _reserve(point: ChangePoint) -> str:
    doubts = on_the_change(point.doubts)
    if point.change > 0:  # a rise is no less for time that was left out
        doubts = may_be_too_high(doubts)
    reserves = [*(TERMS[doubt].word for doubt in doubts[:1]), *["not yet confirmed"] * (not point.confirmed)]
    return f" ({'; '.join(reserves)})" if reserves else ""


def move_lines(comparison: CompareResult, most: int) -> Iterator[Line]:
    """The latest of each kind."""
    if not (history := comparison.history):
        return
    of = "" if history.rung == comparison.baseline.profile.latency_basis else f" for {RUNG_NAMES[history.rung]}"
    for kind, points in history.moves.items():
        for number, point in enumerate(points[-most:]):
            runs = f"{point.run} to {point.until}" if kind == "creep" else point.run
            sections = f" ({listing(point.sections, _MOST_NAMED)})" if point.sections else ""
            also = f" Also changed: {also}." if (also := _also_changed(point)) else ""
            text = f"{runs}: {_size(point, 1)}, {millis(point.before_ms)} to {millis(point.after_ms)} ms{of}"
            yield Line(
                f"{text}{_where(point)}{sections}{_reserve(point)}.{also}", label=CONTINUED if number else _LABELS[kind]
            )
        if len(points) > most:
            yield Line(f"And {len(points) - most:,} earlier, which the JSON has.", label=CONTINUED)
