"""When a series of runs got slower or faster, in which layers and sections, and what else changed there."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.comparison.builds import Difference
from tidlperf.comparison.judge import LEAST_LAYER_CHANGE, LEAST_TOTAL_CHANGE, judge_totals, on_the_change
from tidlperf.comparison.trends import FEWEST_FOR_A_SCATTER, Move, MoveKind, moves_in
from tidlperf.model.options import changes_between
from tidlperf.profile.doubts import Doubt, with_effect
from tidlperf.profile.network import Profile, TimeLevel, Timing
from tidlperf.profile.result import MEDIAN, Budget
from tidlperf.profile.types import Layer, Section
from tidlperf.records import Number

_LEAST_PART = 0.1  # of a move, for a layer or a section to explain it
_NEARLY_ALL, _MORE_THAN_THE_REST = 0.75, 1.2
_MOST_NAMED = 5
_EXPLAINED_BY_MEDIAN = 0.5  # of a move at a percentile. With that much in the median too, they are one move
Part = TypeVar("Part", Layer, Section)
Followed = Sequence[Mapping[int, Part]]  # each one, by the runs that have it


class ChangePoint(Struct, frozen=True, kw_only=True):
    """A step, a creep, or a run that stands alone."""

    run: str  # the first with the new time
    until: str  # the last with that time, or of the creep
    change: float
    before_ms: float
    after_ms: float
    confirmed: bool  # a later run bears it out
    layers: tuple[str, ...]  # their keys in that run, the largest step first
    sections: tuple[str, ...]
    layers_ms: float | None  # how much of it lies in all the layers together, if they were traced
    also_changed: tuple[Difference, ...]
    doubts: tuple[Doubt, ...]  # such as that time may have moved to Arm
    percentile: Number = MEDIAN  # of the frames, at which it was found


class RunHistory(Struct, frozen=True, kw_only=True):
    level: TimeLevel  # the highest that most runs, and the last, took from like timers
    runs: tuple[int, ...]  # those that could be judged
    moves: dict[MoveKind, tuple[ChangePoint, ...]]
    named_layers: frozenset[int]  # by their places among the followed
    percentile: Number | None = None  # the budget's, where that was followed as well as the median


def history_of(
    profiles: Mapping[int, Profile],
    labels: Sequence[str],
    facts: Sequence[Mapping[str, str | None]],
    layers: Followed[Layer],
    sections: Followed[Section],
    budgets: Mapping[int, Budget],
) -> RunHistory | None:
    """The history of the runs that are measured beyond doubt. `facts` are of each run's build and board."""
    own = {run: judge_totals(profile, profile).totals for run, profile in profiles.items() if profile.origin.measured}
    sound = {
        run: [level for level, total in totals.items() if not on_the_change(total.doubts)]
        for run, totals in own.items()
    }
    judged = [run for run in sound if sound[run]]
    if not judged:
        return None

    def with_its(level: TimeLevel) -> list[int]:
        timers = profiles[judged[-1]].totals[level].timers
        return [run for run in judged if level in sound[run] and profiles[run].totals[level].timers == timers]

    shared = [level for level in sound[judged[-1]] if len(with_its(level)) > max(1, _NEARLY_ALL * len(judged))]
    if not shared:
        return None
    level = shared[-1]
    runs = with_its(level)
    named: set[int] = set()
    timings = {run: profiles[run].totals[level] for run in runs}
    series = [timings.get(run) for run in range(len(labels))]

    def also_changed(move: Move) -> tuple[Difference, ...]:
        old, new = move.before[-1], move.after[0]
        return (*_differences(facts[old], facts[new]), *_option_differences(profiles[old], profiles[new]))

    def change_point(move: Move, last_run: int) -> ChangePoint:
        """The move alone, with nothing yet to explain it."""
        return ChangePoint(
            run=labels[move.first],
            until=labels[move.last],
            change=move.change,
            before_ms=move.before_ms,
            after_ms=move.after_ms,
            confirmed=move.first != last_run,
            layers=(),
            sections=(),
            layers_ms=None,
            also_changed=also_changed(move),
            doubts=(),
        )

    def explained(move: Move) -> ChangePoint:
        old, new = move.before[-1], move.after[0]
        in_layers = _largest_steps(layers, move, LEAST_LAYER_CHANGE)
        named.update(in_layers)
        in_sections = [_as_in(sections[place], new) for place in _largest_steps(sections, move, LEAST_TOTAL_CHANGE)]
        return replace(
            change_point(move, runs[-1]),
            layers=tuple(_as_in(layers[place], new).label for place in in_layers),
            sections=tuple(
                each.name for each in in_sections if all(other.parent != each.name for other in in_sections)
            ),
            layers_ms=_in_the_layers(profiles, move),
            doubts=judge_totals(profiles[old], profiles[new]).totals[level].doubts,
        )

    followed = _followed_budgets(profiles, budgets)

    def at_the_percentile(move: Move) -> ChangePoint:
        """The layers' times are medians, so they cannot explain a move at a percentile."""
        return replace(change_point(move, max(followed)), percentile=followed[move.first].percentile)

    of_median = moves_in(series, LEAST_TOTAL_CHANGE)
    points = [(move, explained(move)) for move in of_median]
    judged_times = {run: Timing(ms=budget.judged_ms) for run, budget in followed.items() if budget.judged_ms}
    for move in moves_in([judged_times.get(run) for run in range(len(labels))], LEAST_TOTAL_CHANGE):
        if move.kind != "lone" and not _is_among(move, of_median):
            points.append((move, at_the_percentile(move)))
    moves: dict[MoveKind, tuple[ChangePoint, ...]] = {"step": (), "creep": (), "lone": ()}
    for move, point in sorted(points, key=lambda pair: pair[0].first):
        moves[move.kind] += (point,)
    percentile = followed[max(followed)].percentile if followed else None
    return RunHistory(level=level, runs=tuple(runs), moves=moves, named_layers=frozenset(named), percentile=percentile)


def _followed_budgets(profiles: Mapping[int, Profile], budgets: Mapping[int, Budget]) -> dict[int, Budget]:
    """The budgets of the runs whose times at the percentile can be compared. Empty if they are too few."""
    sound, timers = {}, {}
    for run, profile in profiles.items():
        budget, latency = budgets.get(run), profile.latency
        if not (budget and budget.frames and budget.percentile != MEDIAN and latency):
            continue
        doubts = on_the_change(latency.doubts)
        # Uneven frames put the median in doubt, but they are what a percentile measures.
        if set(doubts) <= set(with_effect(doubts, "uneven")):
            sound[run] = budget
            timers[run] = (latency.level, latency.timers)
    alike = {run: budget for run, budget in sound.items() if timers[run] == timers[max(sound)]}
    return alike if len(alike) >= FEWEST_FOR_A_SCATTER else {}


def _is_among(move: Move, of_median: Sequence[Move]) -> bool:
    """Whether the median made much the same move, give or take a run."""
    change = sum(
        other.change
        for other in of_median
        if other.kind != "lone" and other.first <= move.complete + 1 and move.first <= other.complete + 1
    )
    return change / move.change >= _EXPLAINED_BY_MEDIAN


def _in_the_layers(profiles: Mapping[int, Profile], move: Move) -> float | None:
    before, after = (
        [profiles[run].totals["layers"].ms for run in side if profiles[run].subgraphs]
        for side in (move.before, move.after)
    )
    return median(after) - median(before) if before and after else None


def _option_differences(before: Profile, after: Profile) -> Iterator[Difference]:
    for change in changes_between(before.options, after.options):
        if change.name != "tensor_bits":  # the precision says that
            old, new = ("unset" if value is None else str(value) for value in (change.before, change.after))
            yield Difference(change.name, old, new)


def _as_in(by_run: Mapping[int, Part], run: int) -> Part:
    """The layer or section as it is in that run, or else in the nearest run that has it."""
    return by_run[min(by_run, key=lambda other: abs(other - run))]


def _largest_steps(followed: Followed[Part], move: Move, least: float) -> list[int]:
    """The places of the parts that explain the move. A part takes no time in a paired run that lacks it."""
    paired = {run for by_run in followed for run in (*move.before, *move.after) if run in by_run}
    sides = [[run for run in side if run in paired] for side in (move.before, move.after)]
    if not all(sides):
        return []
    shares = {}
    for place, by_run in enumerate(followed):
        before, after = (median(by_run[run].ms if run in by_run else 0 for run in side) for side in sides)
        share = (after - before) / (move.after_ms - move.before_ms)
        # Where all parts grow alike, none explains it.
        stands_out = share >= _NEARLY_ALL or abs(after - before) >= _MORE_THAN_THE_REST * abs(move.change) * before
        if share >= _LEAST_PART and abs(after - before) >= least * before and stands_out:
            shares[place] = share
    return sorted(shares, key=shares.__getitem__, reverse=True)[:_MOST_NAMED]


def _differences(before: Mapping[str, str | None], after: Mapping[str, str | None]) -> Iterator[Difference]:
    for what, old in before.items():
        new = after[what]
        if old and new and old != new:
            yield Difference(what, old, new)
