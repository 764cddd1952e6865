"""How one time changes through many runs: its steps, its creeps, and the runs that stand alone.

Lone runs are set aside. The rest is cut into level or sloping intervals, so that the squared misfit and a price for
each cut and slope add up to the least. All of it is in logarithms, and in units of the scatter between runs.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tidlperf.analysis.frames import MAD_TO_DEVIATION
from tidlperf.comparison.judge import MEDIAN_ERROR, judge
from tidlperf.profile.network import Timing
from tidlperf.trace.types import Array

# A few runs say little of their own scatter, so this one counts as if it had been seen that often.
_USUAL_SCATTER, _ITS_WEIGHT = 0.007, 3
_LOWER_QUARTILE = 0.3186  # of the size of a normal deviate. In a short series, steps reach up to the median
_LONE, _NEIGHBOURS = 4, 3  # in scatters; and in runs on each side
_FEWEST_IN_A_CREEP, FEWEST_FOR_A_SCATTER = 5, 4
_NEAR, _MOST_FRAMES = 5, 60  # the runs on each side that speak for a step, and the frames of theirs that are tested

MoveKind = Literal["step", "creep", "lone"]


class Move(Struct, frozen=True, kw_only=True):
    """Its runs are places in the series."""

    kind: MoveKind
    first: int  # the first at the new level, or of the creep
    last: int  # the last of that interval
    before_ms: float
    after_ms: float
    before: tuple[int, ...]  # some that stand for each of those
    after: tuple[int, ...]

    @property
    def change(self) -> float:
        return self.after_ms / self.before_ms - 1

    @property
    def complete(self) -> int:
        """The run by which all of the change had happened."""
        return self.last if self.kind == "creep" else self.first


class _Interval(Struct, frozen=True):
    runs: list[int]
    start: float
    end: float

    @property
    def slopes(self) -> bool:
        return self.start != self.end


def moves_in(series: Sequence[Timing | None], least: float) -> list[Move]:
    """The moves, in the order of the runs. A run with no time is passed over, and a move under `least` is none."""
    timed = {run: timing for run, timing in enumerate(series) if timing and timing.ms > 0}
    if len(timed) < 2:
        return []
    logs = {run: math.log(timing.ms) for run, timing in timed.items()}
    scatter = max(_scatter(list(logs.values())), median(map(_error_of_median, timed.values())))
    lone = list(_lone_runs(logs, max(least, _LONE * scatter)))
    kept = {run: value for run, value in logs.items() if all(run != move.first for move in lone)}
    intervals = _intervals(kept, scatter)
    steps = []
    for old, new in pairwise(intervals):
        if step := _step(old, new, timed, least, scatter):
            steps.append(_begun(step, lone))
    creeps = (
        _move("creep", each.runs, each.start, each.end, each.runs[:2], each.runs[-2:])
        for each in intervals
        if abs(each.end - each.start) >= 2 * least
    )
    return sorted([*steps, *creeps, *lone], key=lambda move: move.first)


def _begun(step: Move, lone: Sequence[Move]) -> Move:
    """A lone run that overshoots a step may be where it began, and is taken for that."""
    over = (move.first for move in lone if step.before[-1] < move.first < step.first and move.change * step.change > 0)
    return replace(step, first=min(over, default=step.first))


def _move(kind: MoveKind, runs: Sequence[int], start: float, end: float, before: list[int], after: list[int]) -> Move:
    return Move(
        kind=kind,
        first=runs[0],
        last=runs[-1],
        before_ms=math.exp(start),
        after_ms=math.exp(end),
        before=tuple(before),
        after=tuple(after),
    )


def _scatter(logs: Sequence[float]) -> float:
    """The scatter between runs, from the differences between neighbours, without steps or a steady creep's share."""
    differences = np.diff(logs)
    if len(logs) >= _FEWEST_IN_A_CREEP and abs(np.sign(differences).sum()) == len(differences):
        differences = differences - np.median(differences)
    sizes = np.abs(differences) / math.sqrt(2)
    rough = float(np.sort(sizes)[(len(sizes) - 1) // 4]) / _LOWER_QUARTILE if len(logs) >= FEWEST_FOR_A_SCATTER else 0
    usual = sizes[sizes <= 3 * max(rough, _USUAL_SCATTER)]
    return math.sqrt((float(usual @ usual) + _ITS_WEIGHT * _USUAL_SCATTER**2) / (len(usual) + _ITS_WEIGHT))


def _error_of_median(timing: Timing) -> float:
    if not timing.frames:
        return 0
    centre = median(timing.frames)
    deviation = MAD_TO_DEVIATION * median(abs(ms - centre) for ms in timing.frames)
    return MEDIAN_ERROR * deviation / timing.ms / math.sqrt(len(timing.frames))


def _lone_runs(logs: dict[int, float], far: float) -> Iterator[Move]:
    """One run or two that are far to one side of both neighbours, and of the runs around them."""
    runs = list(logs)
    start = 1
    while start < len(runs) - 1:
        for end in range(start + 1, min(start + 3, len(runs))):
            around = median(
                logs[run] for run in (*runs[max(0, start - _NEIGHBOURS) : start], *runs[end : end + _NEIGHBOURS])
            )
            side = 1 if logs[runs[start]] > around else -1
            nearest = min(side * logs[run] for run in runs[start:end])
            left, right, usual = (nearest - side * other for other in (logs[runs[start - 1]], logs[runs[end]], around))
            if min(left, right, usual) > far:
                beside = runs[end if right < left else start - 1]
                yield from (_move("lone", [run], logs[beside], logs[run], [beside], [run]) for run in runs[start:end])
                del runs[start:end]
                break
        start += 1


def _intervals(logs: dict[int, float], scatter: float) -> list[_Interval]:
    runs, values = list(logs), np.array(list(logs.values()))
    count = len(runs)
    price = 7 + 1.5 * math.log(count)  # what chance seldom gains by any one cut
    scaled = (values - values.mean()) / scatter
    sums, squares, moments = (np.cumsum([0, *each]) for each in (scaled, scaled**2, scaled * np.arange(count)))
    least_cost = np.zeros(count + 1)
    choices = [(0, False)]
    for end in range(1, count + 1):
        starts = np.arange(end)
        lengths = end - starts
        total = sums[end] - sums[:end]
        level = squares[end] - squares[:end] - total**2 / lengths
        tilt = moments[end] - moments[:end] - total * (starts + end - 1) / 2
        gain = np.where(lengths >= _FEWEST_IN_A_CREEP, 12 * tilt**2 / np.maximum(1, lengths**3 - lengths) - price, 0)
        costs = least_cost[:end] + level - np.maximum(0, gain) + price
        best = int(costs.argmin())
        least_cost[end] = costs[best]
        choices.append((best, bool(gain[best] > 0)))
    found = []
    end = count
    while end:
        start, slopes = choices[end]
        found.append(_Interval(runs[start:end], *_ends(values[start:end], slopes=slopes)))
        end = start
    return found[::-1]


def _ends(values: Array, *, slopes: bool) -> tuple[float, float]:
    if not slopes:
        return float(np.median(values)), float(np.median(values))
    slope, start = np.polyfit(np.arange(len(values)), values, 1)
    return float(start), float(start + slope * (len(values) - 1))


def _step(old: _Interval, new: _Interval, timed: dict[int, Timing], least: float, scatter: float) -> Move | None:
    """The frames must bear a step out. Where they are too few to say, the scatter between enough runs will do."""
    if (old.slopes or new.slopes) and abs(new.start - old.end) < _LONE * scatter:
        return None  # a creep began or ended
    before = old.runs[-1:] if old.slopes else old.runs[-_NEAR:]
    after = new.runs[:1] if new.slopes else new.runs[:_NEAR]
    step = _move("step", new.runs, old.end, new.start, before, after)

    def pooled(ms: float, runs: Sequence[int]) -> Timing:
        frames = [frame for run in runs for frame in timed[run].frames]
        return Timing(ms=ms, frames=frames[:: math.ceil(len(frames) / _MOST_FRAMES) or 1])

    verdict = judge(pooled(step.before_ms, before), pooled(step.after_ms, after), least).verdict
    by_runs = verdict == "unknown" and len(timed) >= FEWEST_FOR_A_SCATTER and abs(step.change) >= least
    return step if verdict in ("slower", "faster") or by_runs else None
