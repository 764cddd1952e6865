"""When a series of runs got slower or faster, in which layers and sections, and what else changed there."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import TypeVar

from msgspec import Struct

from tidlperf.comparison.builds import Difference
from tidlperf.comparison.course import Move, MoveKind, moves_in
from tidlperf.comparison.judge import LEAST_LAYER_CHANGE, LEAST_TOTAL_CHANGE, judge_totals, on_the_change
from tidlperf.model.options import changes_between
from tidlperf.profile.doubts import Doubt
from tidlperf.profile.network import Profile, Rung
from tidlperf.profile.types import Layer, Section

_LEAST_PART = 0.1  # of a move, for a layer or a section to explain it
_NEARLY_ALL, _MORE_THAN_THE_REST = 0.75, 1.2
_MOST_NAMED = 5
Part = TypeVar("Part", Layer, Section)
Followed = Sequence[Mapping[int, Part]]  # each one, by the runs that have it


class ChangePoint(Struct, frozen=True, kw_only=True):
    """A step, a creep, or a run that stands alone."""

    run: str  # the first at the new level
    until: str  # the last at that level, or of the creep
    change: float
    before_ms: float
    after_ms: float
    confirmed: bool  # a later run bears it out
    layers: tuple[str, ...]  # their keys in that run, the largest step first
    sections: tuple[str, ...]
    layers_ms: float | None  # how much of it lies in all the layers together, if they were traced
    also_changed: tuple[Difference, ...]
    doubts: tuple[Doubt, ...]  # such as that time may have moved to Arm


class RunHistory(Struct, frozen=True, kw_only=True):
    rung: Rung  # the highest that most runs, and the last, took from like timers
    runs: tuple[int, ...]  # those that could be judged
    moves: dict[MoveKind, tuple[ChangePoint, ...]]
    named_layers: frozenset[int]  # by their places among the followed


def history_of(
    profiles: Mapping[int, Profile],
    labels: Sequence[str],
    facts: Sequence[Mapping[str, str | None]],
    layers: Followed[Layer],
    sections: Followed[Section],
) -> RunHistory | None:
    """Of the runs that are measured beyond doubt. `facts` are of each run's build and board."""
    own = {run: judge_totals(profile, profile).totals for run, profile in profiles.items() if profile.origin.measured}
    sound = {
        run: [rung for rung, total in totals.items() if not on_the_change(total.doubts)] for run, totals in own.items()
    }
    judged = [run for run in sound if sound[run]]

    def with_its(rung: Rung) -> list[int]:
        timers = profiles[judged[-1]].totals[rung].timers
        return [run for run in judged if rung in sound[run] and profiles[run].totals[rung].timers == timers]

    shared = [
        rung
        for rung in (sound[judged[-1]] if judged else ())
        if len(with_its(rung)) > max(1, _NEARLY_ALL * len(judged))
    ]
    if not shared:
        return None
    rung, runs, named = shared[-1], with_its(shared[-1]), set[int]()
    timings = {run: profiles[run].totals[rung] for run in runs}
    series = [timings.get(run) for run in range(len(labels))]

    def explained(move: Move) -> ChangePoint:
        old, new = move.before[-1], move.after[0]
        in_layers = _largest_steps(layers, move, LEAST_LAYER_CHANGE)
        named.update(in_layers)
        in_sections = [_as_in(sections[place], new) for place in _largest_steps(sections, move, LEAST_TOTAL_CHANGE)]
        return ChangePoint(
            run=labels[move.first],
            until=labels[move.last],
            change=move.change,
            before_ms=move.before_ms,
            after_ms=move.after_ms,
            confirmed=move.first != runs[-1],
            layers=tuple(_as_in(layers[place], new).label for place in in_layers),
            sections=tuple(
                each.name for each in in_sections if all(other.parent != each.name for other in in_sections)
            ),
            layers_ms=_in_the_layers(profiles, move),
            also_changed=(*_differences(facts[old], facts[new]), *_option_differences(profiles[old], profiles[new])),
            doubts=judge_totals(profiles[old], profiles[new]).totals[rung].doubts,
        )

    moves: dict[MoveKind, tuple[ChangePoint, ...]] = {"step": (), "creep": (), "lone": ()}
    for move in moves_in(series, LEAST_TOTAL_CHANGE):
        moves[move.kind] += (explained(move),)
    return RunHistory(rung=rung, runs=tuple(runs), moves=moves, named_layers=frozenset(named))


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
    """Or as in the nearest run that has it."""
    return by_run[min(by_run, key=lambda other: abs(other - run))]


def _largest_steps(followed: Followed[Part], move: Move, least: float) -> list[int]:
    """The places of those that moved with it. A part takes no time in a paired run that lacks it."""
    paired = {run for by_run in followed for run in (*move.before, *move.after) if run in by_run}
    sides = [[run for run in side if run in paired] for side in (move.before, move.after)]
    shares = {}
    for place, by_run in enumerate(followed if all(sides) else ()):
        before, after = (median(by_run[run].ms if run in by_run else 0 for run in side) for side in sides)
        share = (after - before) / (move.after_ms - move.before_ms)
        # Where all parts grow alike, none explains it.
        stands_out = share >= _NEARLY_ALL or abs(after - before) >= _MORE_THAN_THE_REST * abs(move.change) * before
        if share >= _LEAST_PART and abs(after - before) >= least * before and stands_out:
            shares[place] = share
    return sorted(shares, key=shares.__getitem__, reverse=True)[:_MOST_NAMED]


def _differences(before: Mapping[str, str | None], after: Mapping[str, str | None]) -> Iterator[Difference]:
    for what, old in before.items():
        if old and (new := after[what]) and old != new:
            yield Difference(what, old, new)
