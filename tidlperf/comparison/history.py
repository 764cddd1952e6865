"""When a series of runs got slower or faster, in which layers and sections, and what else changed there.

A run is known by its index in the series. A move is a lasting step, a gradual creep, or a lone outlier. Its `before`
and `after` list the runs on either side of it, in order. A part is a layer or a section.
"""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.comparison.builds import Difference
from tidlperf.comparison.judge import LEAST_LAYER_CHANGE, LEAST_TOTAL_CHANGE, doubts_spoiling_comparison, judge_totals
from tidlperf.comparison.trends import FEWEST_FOR_A_SCATTER, Move, MoveKind, moves_in
from tidlperf.model.options import changes_between
from tidlperf.profile.doubts import Doubt, with_effect
from tidlperf.profile.network import Profile, TimeLevel, Timing
from tidlperf.profile.result import MEDIAN, Budget
from tidlperf.profile.types import Layer, Section
from tidlperf.records import Number

_LEAST_PART = 0.1  # the least share of a move that a part must hold to explain it
_NEARLY_ALL = 0.75  # of the runs, or of a move
_MORE_THAN_THE_REST = 1.2  # a part stands out if it changed by this many times the total's relative change
_MOST_NAMED = 5
_EXPLAINED_BY_MEDIAN = 0.5  # a percentile's move is not reported if the median shows this share of it
Part = TypeVar("Part", Layer, Section)
PartsAcrossRuns = Sequence[Mapping[int, Part]]  # for each layer or section, its figures by run


class ChangePoint(Struct, frozen=True, kw_only=True):
    """A step, a creep, or a run that stands alone."""

    run: str  # the label of the first run with the new time
    until: str  # the label of the last run with that time, or of the creep's last run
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
    level: TimeLevel  # the total that is followed through the runs
    runs: tuple[int, ...]  # those that could be judged
    moves: dict[MoveKind, tuple[ChangePoint, ...]]
    named_layers: frozenset[int]  # those that a change point names, as indices into the followed layers
    percentile: Number | None = None  # the budget's, where that was followed as well as the median


def history_of(
    profiles: Mapping[int, Profile],
    labels: Sequence[str],
    facts: Sequence[Mapping[str, str | None]],
    layers: PartsAcrossRuns[Layer],
    sections: PartsAcrossRuns[Section],
    budgets: Mapping[int, Budget],
) -> RunHistory | None:
    """The history of the runs that were measured without a doubt. None if too few of them share a total.

    `facts` describes each run's build and board, such as its release and clock. The median time is followed first, and
    then the time at the budget's percentile.
    """
    shared = _shared_level(profiles)
    if not shared:
        return None
    level, runs = shared
    timings = {run: profiles[run].totals[level] for run in runs}
    median_moves = moves_in([timings.get(run) for run in range(len(labels))], LEAST_TOTAL_CHANGE)
    points: list[tuple[Move, ChangePoint]] = []
    named_layers: set[int] = set()
    for move in median_moves:
        old, new = move.before[-1], move.after[0]  # the runs on either side of the move
        layer_places = _explaining_parts(layers, move, LEAST_LAYER_CHANGE)
        named_layers.update(layer_places)
        point = replace(
            _change_point(move, profiles, labels, facts, last_run=runs[-1]),
            layers=tuple(_in_nearest_run(layers[place], new).label for place in layer_places),
            sections=_explaining_sections(sections, move),
            layers_ms=_layers_delta_ms(profiles, move),
            doubts=judge_totals(profiles[old], profiles[new]).totals[level].doubts,
        )
        points.append((move, point))

    # A move at the budget's percentile names no layers, since their times are medians.
    followed_budgets = _followed_budgets(profiles, budgets)
    for move in _percentile_moves(followed_budgets, len(labels)):
        if move.kind != "lone" and not _median_moved_too(move, median_moves):
            point = _change_point(move, profiles, labels, facts, last_run=max(followed_budgets))
            points.append((move, replace(point, percentile=followed_budgets[move.first].percentile)))

    moves: dict[MoveKind, tuple[ChangePoint, ...]] = {"step": (), "creep": (), "lone": ()}
    for move, point in sorted(points, key=lambda pair: pair[0].first):
        moves[move.kind] += (point,)
    percentile = followed_budgets[max(followed_budgets)].percentile if followed_budgets else None
    return RunHistory(
        level=level, runs=tuple(runs), moves=moves, named_layers=frozenset(named_layers), percentile=percentile
    )


def _change_point(
    move: Move,
    profiles: Mapping[int, Profile],
    labels: Sequence[str],
    facts: Sequence[Mapping[str, str | None]],
    *,
    last_run: int,
) -> ChangePoint:
    """The move as a change point, with what else differs between the runs on either side of it.

    Its layers, sections and doubts are left empty, for the caller to fill in.
    """
    old, new = move.before[-1], move.after[0]
    differences = (*_fact_differences(facts[old], facts[new]), *_option_differences(profiles[old], profiles[new]))
    return ChangePoint(
        run=labels[move.first],
        until=labels[move.last],
        change=move.change,
        before_ms=move.before_ms,
        after_ms=move.after_ms,
        confirmed=move.first != last_run,  # only a later run can show that the change lasts
        layers=(),
        sections=(),
        layers_ms=None,
        also_changed=differences,
        doubts=(),
    )


def _explaining_sections(sections: PartsAcrossRuns[Section], move: Move) -> tuple[str, ...]:
    """The names of the sections that explain the move. One is left out where a section inside it is named."""
    places = _explaining_parts(sections, move, LEAST_TOTAL_CHANGE)
    moved = [_in_nearest_run(sections[place], move.after[0]) for place in places]
    parents = {section.parent for section in moved}
    return tuple(section.name for section in moved if section.name not in parents)


def _shared_level(profiles: Mapping[int, Profile]) -> tuple[TimeLevel, list[int]] | None:
    """The level of time to follow, such as the layers or the whole call, and the runs that can be compared at it.

    It is the highest level that nearly all usable runs measured without a doubt, and with the same timers as the last
    of them. None if there is no such level.
    """
    sound_levels: dict[int, list[TimeLevel]] = {}
    for run, profile in profiles.items():
        if not profile.origin.measured:
            continue
        # Judging a run against itself gives its own doubts, without those that are harmless in a comparison.
        totals = judge_totals(profile, profile).totals
        levels = [level for level, total in totals.items() if not doubts_spoiling_comparison(total.doubts)]
        if levels:
            sound_levels[run] = levels
    if not sound_levels:
        return None
    last_run = list(sound_levels)[-1]
    for level in reversed(sound_levels[last_run]):
        timers = profiles[last_run].totals[level].timers
        runs_with_level = [run for run, levels in sound_levels.items() if level in levels]
        runs = [run for run in runs_with_level if profiles[run].totals[level].timers == timers]
        if len(runs) > max(1, _NEARLY_ALL * len(sound_levels)):
            return level, runs
    return None


def _followed_budgets(profiles: Mapping[int, Profile], budgets: Mapping[int, Budget]) -> dict[int, Budget]:
    """The budgets, by run, whose times at the budget's percentile can be compared. Empty if there are too few.

    A run needs frames, a percentile other than the median, and a latency measured like that of the last such run.
    """
    usable = {}
    timers = {}
    for run, profile in profiles.items():
        budget = budgets.get(run)
        latency = profile.latency
        if not (budget and budget.frames and budget.percentile != MEDIAN and latency):
            continue
        doubts = doubts_spoiling_comparison(latency.doubts)
        # Uneven frames put the median in doubt, but they are what a percentile measures.
        if set(doubts) <= set(with_effect(doubts, "uneven")):
            usable[run] = budget
            timers[run] = (latency.level, latency.timers)
    like_the_last = {run: budget for run, budget in usable.items() if timers[run] == timers[max(usable)]}
    return like_the_last if len(like_the_last) >= FEWEST_FOR_A_SCATTER else {}


def _percentile_moves(budgets: Mapping[int, Budget], run_count: int) -> list[Move]:
    """The moves in the runs' times at the budget's percentile."""
    timings = {run: Timing(ms=budget.judged_ms) for run, budget in budgets.items() if budget.judged_ms}
    return moves_in([timings.get(run) for run in range(run_count)], LEAST_TOTAL_CHANGE)


def _median_moved_too(move: Move, median_moves: Sequence[Move]) -> bool:
    """Whether the median made much the same move as the percentile did in `move`.

    The median's steps and creeps count if they overlap `move`, give or take one run.
    """
    median_change = sum(
        other.change
        for other in median_moves
        if other.kind != "lone"
        and other.first <= move.completed_at_run + 1
        and move.first <= other.completed_at_run + 1
    )
    return median_change / move.change >= _EXPLAINED_BY_MEDIAN


def _layers_delta_ms(profiles: Mapping[int, Profile], move: Move) -> float | None:
    """How much the layers' total changed in the move. None where a side of it has no traced run."""
    before = [profiles[run].totals["layers"].ms for run in move.before if profiles[run].subgraphs]
    after = [profiles[run].totals["layers"].ms for run in move.after if profiles[run].subgraphs]
    if not (before and after):
        return None
    return median(after) - median(before)


def _option_differences(before: Profile, after: Profile) -> Iterator[Difference]:
    for change in changes_between(before.options, after.options):
        if change.name != "tensor_bits":  # the run's facts already report this, as its precision
            old, new = ("unset" if value is None else str(value) for value in (change.before, change.after))
            yield Difference(change.name, old, new)


def _in_nearest_run(by_run: Mapping[int, Part], run: int) -> Part:
    """The layer or section as it is in that run, or else in the nearest run that has it."""
    return by_run[min(by_run, key=lambda other: abs(other - run))]


def _explaining_parts(followed: PartsAcrossRuns[Part], move: Move, least_change: float) -> list[int]:
    """The indices in `followed` of the parts that explain the move, the largest first.

    A part must hold a fair share of the move, and change by at least the fraction `least_change` of its own time.
    """
    # A run with no parts at all could not be followed, and is left out. In any other run, a missing part takes 0 ms.
    runs_with_parts = {run for by_run in followed for run in (*move.before, *move.after) if run in by_run}
    runs_before = [run for run in move.before if run in runs_with_parts]
    runs_after = [run for run in move.after if run in runs_with_parts]
    if not (runs_before and runs_after):
        return []
    shares = {}
    for place, by_run in enumerate(followed):
        before_ms = median(by_run[run].ms if run in by_run else 0 for run in runs_before)
        after_ms = median(by_run[run].ms if run in by_run else 0 for run in runs_after)
        delta_ms = after_ms - before_ms
        share = delta_ms / (move.after_ms - move.before_ms)
        # If all parts grow alike, none explains the move. So a part must hold nearly all of it, or outgrow the total.
        stands_out = share >= _NEARLY_ALL or abs(delta_ms) >= _MORE_THAN_THE_REST * abs(move.change) * before_ms
        if share >= _LEAST_PART and abs(delta_ms) >= least_change * before_ms and stands_out:
            shares[place] = share
    return sorted(shares, key=shares.__getitem__, reverse=True)[:_MOST_NAMED]


def _fact_differences(before: Mapping[str, str | None], after: Mapping[str, str | None]) -> Iterator[Difference]:
    for what, old in before.items():
        new = after[what]
        if old and new and old != new:
            yield Difference(what, old, new)
