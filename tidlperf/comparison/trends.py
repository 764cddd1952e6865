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
_USUAL_SCATTER, _USUAL_SCATTER_WEIGHT = 0.007, 3
_LOWER_QUARTILE = 0.3186  # of the size of a normal deviate. In a short series, steps reach up to the median
_LONE_SCATTERS = 4  # how far from its neighbours a lone run lies
_NEIGHBOURS = 3  # the runs on each side that a lone run is compared with
_FEWEST_IN_A_CREEP = 5
FEWEST_FOR_A_SCATTER = 4
_RUNS_BESIDE_A_STEP = 5  # on each side, whose frames must bear the step out
_MOST_FRAMES = 60  # of those runs, that are tested

MoveKind = Literal["step", "creep", "lone"]


class Move(Struct, frozen=True, kw_only=True):
    """A step, a creep or a lone run. Its runs are places in the series."""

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
    """Neighbouring runs, with the fitted logarithm of the time at their start and at their end."""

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
    lone = list(_lone_runs(logs, max(least, _LONE_SCATTERS * scatter)))
    kept = {run: value for run, value in logs.items() if all(run != move.first for move in lone)}
    intervals = _intervals(kept, scatter)
    steps = []
    for old, new in pairwise(intervals):
        if step := _step(old, new, timed, least, scatter):
            steps.append(_with_overshoot(step, lone))
    creeps = (
        _move("creep", interval.runs, interval.start, interval.end, interval.runs[:2], interval.runs[-2:])
        for interval in intervals
        if abs(interval.end - interval.start) >= 2 * least
    )
    return sorted([*steps, *creeps, *lone], key=lambda move: move.first)


def _with_overshoot(step: Move, lone: Sequence[Move]) -> Move:
    """The step, begun at a lone run that lies just before it and overshoots it, if there is one."""
    just_before = [move for move in lone if step.before[-1] < move.first < step.first]
    overshoots = [move.first for move in just_before if move.change * step.change > 0]  # in the step's direction
    return replace(step, first=min(overshoots, default=step.first))


def _move(kind: MoveKind, runs: Sequence[int], start: float, end: float, before: list[int], after: list[int]) -> Move:
    """A move over `runs`, whose times `start` and `end` are logarithms."""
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
    all_one_way = abs(np.sign(differences).sum()) == len(differences)
    if len(logs) >= _FEWEST_IN_A_CREEP and all_one_way:
        differences = differences - np.median(differences)
    sizes = np.abs(differences) / math.sqrt(2)  # a difference holds the noise of two runs
    rough_scatter = 0.0
    if len(logs) >= FEWEST_FOR_A_SCATTER:
        lower_quartile = float(np.sort(sizes)[(len(sizes) - 1) // 4])
        rough_scatter = lower_quartile / _LOWER_QUARTILE
    without_steps = sizes[sizes <= 3 * max(rough_scatter, _USUAL_SCATTER)]
    squares = float(without_steps @ without_steps) + _USUAL_SCATTER_WEIGHT * _USUAL_SCATTER**2
    return math.sqrt(squares / (len(without_steps) + _USUAL_SCATTER_WEIGHT))


def _error_of_median(timing: Timing) -> float:
    """The standard error of the run's median, as a fraction of it. 0 without frames."""
    if not timing.frames:
        return 0
    centre = median(timing.frames)
    deviation = MAD_TO_DEVIATION * median(abs(ms - centre) for ms in timing.frames)
    return MEDIAN_ERROR * deviation / timing.ms / math.sqrt(len(timing.frames))


def _lone_runs(logs: dict[int, float], far: float) -> Iterator[Move]:
    """The runs, alone or two together, that lie over `far` to one side of both neighbours and of the runs around."""
    runs = list(logs)
    start = 1
    while start < len(runs) - 1:
        for end in range(start + 1, min(start + 3, len(runs))):
            candidates = runs[start:end]
            previous, following = runs[start - 1], runs[end]
            neighbours = runs[max(0, start - _NEIGHBOURS) : start] + runs[end : end + _NEIGHBOURS]
            around = median(logs[run] for run in neighbours)
            sign = 1 if logs[runs[start]] > around else -1  # makes a gap positive, for a slow run or a fast one
            nearest = min(sign * logs[run] for run in candidates)
            gap_before = nearest - sign * logs[previous]
            gap_after = nearest - sign * logs[following]
            gap_around = nearest - sign * around
            if min(gap_before, gap_after, gap_around) > far:
                beside = following if gap_after < gap_before else previous
                for run in candidates:
                    yield _move("lone", [run], logs[beside], logs[run], [beside], [run])
                del runs[start:end]
                break
        start += 1


def _intervals(logs: dict[int, float], scatter: float) -> list[_Interval]:
    """The cheapest cutting of the series into level or sloping intervals, found by dynamic programming."""
    runs = list(logs)
    values = np.array(list(logs.values()))
    count = len(runs)
    price = 7 + 1.5 * math.log(count)  # what chance seldom gains by any one cut
    scaled = (values - values.mean()) / scatter
    # With these running sums, any interval's misfit takes a few subtractions.
    sums = np.cumsum([0, *scaled])
    squares = np.cumsum([0, *(scaled**2)])
    moments = np.cumsum([0, *(scaled * np.arange(count))])
    least_cost = np.zeros(count + 1)  # of the first so many runs
    choices = [(0, False)]  # for each end: where its last interval starts, and whether that slopes
    for end in range(1, count + 1):
        starts = np.arange(end)
        lengths = end - starts
        total = sums[end] - sums[:end]
        level_misfit = squares[end] - squares[:end] - total**2 / lengths
        tilt = moments[end] - moments[:end] - total * (starts + end - 1) / 2
        removed_by_slope = 12 * tilt**2 / np.maximum(1, lengths**3 - lengths)  # by least squares
        gain = np.where(lengths >= _FEWEST_IN_A_CREEP, removed_by_slope - price, 0)
        costs = least_cost[:end] + level_misfit - np.maximum(0, gain) + price
        best = int(costs.argmin())
        least_cost[end] = costs[best]
        choices.append((best, bool(gain[best] > 0)))
    intervals = []
    end = count
    while end:
        start, slopes = choices[end]
        intervals.append(_Interval(runs[start:end], *_fitted_ends(values[start:end], slopes=slopes)))
        end = start
    return intervals[::-1]


def _fitted_ends(values: Array, *, slopes: bool) -> tuple[float, float]:
    """The first and last values of the line that fits: by least squares if it slopes, and otherwise the median."""
    if not slopes:
        return float(np.median(values)), float(np.median(values))
    slope, start = np.polyfit(np.arange(len(values)), values, 1)
    return float(start), float(start + slope * (len(values) - 1))


def _step(old: _Interval, new: _Interval, timed: dict[int, Timing], least: float, scatter: float) -> Move | None:
    """The step between two intervals. None unless the frames bear it out.

    Where the frames are too few to say, the scatter between enough runs will do.
    """
    if (old.slopes or new.slopes) and abs(new.start - old.end) < _LONE_SCATTERS * scatter:
        return None  # a creep began or ended
    before = old.runs[-1:] if old.slopes else old.runs[-_RUNS_BESIDE_A_STEP:]
    after = new.runs[:1] if new.slopes else new.runs[:_RUNS_BESIDE_A_STEP]
    step = _move("step", new.runs, old.end, new.start, before, after)

    def pooled(ms: float, runs: Sequence[int]) -> Timing:
        """A timing of `ms`, with an even sample of these runs' frames."""
        frames = [frame for run in runs for frame in timed[run].frames]
        stride = math.ceil(len(frames) / _MOST_FRAMES) or 1
        return Timing(ms=ms, frames=frames[::stride])

    verdict = judge(pooled(step.before_ms, before), pooled(step.after_ms, after), least).verdict
    shown_by_frames = verdict in ("slower", "faster")
    shown_by_runs = verdict == "unknown" and len(timed) >= FEWEST_FOR_A_SCATTER and abs(step.change) >= least
    return step if shown_by_frames or shown_by_runs else None
