"""How one time changes through many runs: lasting steps, gradual creeps, and lone runs, which are outliers.

Lone runs are set aside. The rest is fitted by penalized least squares with flat or sloping intervals, where each cut
and each slope has a price. The fit uses `logs`, the logarithms of the times, so that a difference is a relative change.
The scatter is their standard deviation from run to run. A run is known by its index in the series.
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

# A few runs say little about their own scatter. So a prior of 0.7% is mixed in, with the weight of 3 observations.
_USUAL_SCATTER, _USUAL_SCATTER_WEIGHT = 0.007, 3
_LOWER_QUARTILE = 0.3186  # of the absolute value of a standard normal variable
_LONE_SCATTERS = 4  # a lone run lies this many scatters from its neighbours
_NEIGHBOURS = 3  # the runs on each side that a lone run is compared with
_FEWEST_IN_A_CREEP = 5
FEWEST_FOR_A_SCATTER = 4
_RUNS_BESIDE_A_STEP = 5  # on each side, whose frames must bear the step out
_MOST_FRAMES = 60  # the most frames of those runs that are tested, on each side

MoveKind = Literal["step", "creep", "lone"]


class Move(Struct, frozen=True, kw_only=True):
    """A step, a creep or a lone run. Its runs are places in the series."""

    kind: MoveKind
    first: int  # the first run at the new level, or of the creep
    last: int  # the last run of that interval
    before_ms: float
    after_ms: float
    before: tuple[int, ...]  # a few runs that represent `before_ms`, in order
    after: tuple[int, ...]  # the same for `after_ms`

    @property
    def change(self) -> float:
        return self.after_ms / self.before_ms - 1

    @property
    def completed_at_run(self) -> int:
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
    """The moves, in the order of the runs. A run with no time is skipped.

    `least` is the smallest relative change that counts as a step. A creep needs twice as much.
    """
    timed = {run: timing for run, timing in enumerate(series) if timing and timing.ms > 0}
    if len(timed) < 2:
        return []
    logs = {run: math.log(timing.ms) for run, timing in timed.items()}
    # Runs cannot agree better than each one's median is known, so that error is a lower limit on the scatter.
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
    """The step, moved back to start at a lone run just before it that went the same way.

    Such a run is taken for the step's first run, which overshot the new level.
    """
    just_before = [move for move in lone if step.before[-1] < move.first < step.first]
    overshoots = [move.first for move in just_before if move.change * step.change > 0]  # in the step's direction
    return replace(step, first=min(overshoots, default=step.first))


def _move(kind: MoveKind, runs: Sequence[int], start: float, end: float, before: list[int], after: list[int]) -> Move:
    """A move over `runs`. `start` and `end` are the logarithms of the time before and after it."""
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
    """The standard deviation of the noise between runs, estimated from the differences between neighbours.

    A steady creep is subtracted first, and differences that are large enough to be steps are left out.
    """
    differences = np.diff(logs)
    all_one_way = abs(np.sign(differences).sum()) == len(differences)
    if len(logs) >= _FEWEST_IN_A_CREEP and all_one_way:
        differences = differences - np.median(differences)
    sizes = np.abs(differences) / math.sqrt(2)  # a difference holds the noise of two runs
    rough_scatter = 0.0
    if len(logs) >= FEWEST_FOR_A_SCATTER:
        # The lower quartile gives a first estimate. The median would not do: in a short series, half of the differences
        # may be steps.
        lower_quartile = float(np.sort(sizes)[(len(sizes) - 1) // 4])
        rough_scatter = lower_quartile / _LOWER_QUARTILE
    without_steps = sizes[sizes <= 3 * max(rough_scatter, _USUAL_SCATTER)]
    # The root mean square of what is left, mixed with the prior.
    squares = float(without_steps @ without_steps) + _USUAL_SCATTER_WEIGHT * _USUAL_SCATTER**2
    return math.sqrt(squares / (len(without_steps) + _USUAL_SCATTER_WEIGHT))


def _error_of_median(timing: Timing) -> float:
    """The standard error of the run's median, as a fraction of it. 0 without frames."""
    if not timing.frames:
        return 0
    centre = median(timing.frames)
    deviation = MAD_TO_DEVIATION * median(abs(ms - centre) for ms in timing.frames)
    return MEDIAN_ERROR * deviation / timing.ms / math.sqrt(len(timing.frames))


def _lone_runs(logs: dict[int, float], least_gap: float) -> Iterator[Move]:
    """The outliers: single runs, or two in a row, that are much slower or much faster than the runs around them.

    The first and the last run are never outliers.
    """
    runs = list(logs)
    start = 1
    while start < len(runs) - 1:
        lone = _lone_among(logs, runs, start, 1, least_gap) or _lone_among(logs, runs, start, 2, least_gap)
        del runs[start : start + len(lone)]  # an outlier must not serve as a later run's neighbour
        # Two in a row may be so unlike that the first is an outlier even beside the second.
        if len(lone) == 1 and (second := _lone_among(logs, runs, start, 1, least_gap)):
            lone += second
            del runs[start]
        yield from lone
        start += 1


def _lone_among(logs: dict[int, float], runs: list[int], start: int, count: int, least_gap: float) -> list[Move]:
    """A move for each of the `count` runs from `runs[start]` on, if they are all outliers. Otherwise empty.

    An outlier lies over `least_gap` from the run before, from the run after, and from the median of the nearby runs,
    all in the same direction.
    """
    end = start + count
    if end >= len(runs):
        return []
    candidates = runs[start:end]
    previous, following = runs[start - 1], runs[end]
    neighbours = runs[max(0, start - _NEIGHBOURS) : start] + runs[end : end + _NEIGHBOURS]
    nearby_median = median(logs[run] for run in neighbours)
    sign = 1 if logs[runs[start]] > nearby_median else -1  # makes a gap positive, for a slow run or a fast one
    least_extreme = min(sign * logs[run] for run in candidates)
    gap_before = least_extreme - sign * logs[previous]
    gap_after = least_extreme - sign * logs[following]
    gap_to_median = least_extreme - sign * nearby_median
    if min(gap_before, gap_after, gap_to_median) <= least_gap:
        return []
    closer_neighbour = following if gap_after < gap_before else previous
    return [_move("lone", [run], logs[closer_neighbour], logs[run], [closer_neighbour], [run]) for run in candidates]


def _intervals(logs: dict[int, float], scatter: float) -> list[_Interval]:
    """The cheapest way to cut the series into flat or sloping intervals, found by dynamic programming.

    An interval costs its sum of squared residuals plus a price. A slope costs the same price again.
    """
    runs = list(logs)
    values = np.array(list(logs.values()))
    count = len(runs)
    price = 7 + 1.5 * math.log(count)  # a cut through pure noise seldom lowers the residuals by this much
    scaled = (values - values.mean()) / scatter
    # With these running sums, any interval's misfit takes a few subtractions.
    sums = np.cumsum([0, *scaled])
    squares = np.cumsum([0, *(scaled**2)])
    moments = np.cumsum([0, *(scaled * np.arange(count))])
    least_cost = np.zeros(count + 1)  # item n is the least cost of the first n runs
    choices = [(0, False)]  # for each end: where its last interval starts, and whether that slopes
    for end in range(1, count + 1):
        # Each array here has one item for each possible start of the interval that stops at `end`.
        starts = np.arange(end)
        lengths = end - starts
        total = sums[end] - sums[:end]
        flat_misfit = squares[end] - squares[:end] - total**2 / lengths
        # A least-squares line lowers the misfit by Sxy^2 / Sxx. `co_moment` is Sxy, and Sxx is (n^3 - n) / 12 for n
        # runs in a row.
        co_moment = moments[end] - moments[:end] - total * (starts + end - 1) / 2
        removed_by_slope = 12 * co_moment**2 / np.maximum(1, lengths**3 - lengths)
        slope_gain = np.where(lengths >= _FEWEST_IN_A_CREEP, removed_by_slope - price, 0)
        costs = least_cost[:end] + flat_misfit - np.maximum(0, slope_gain) + price
        best = int(costs.argmin())
        least_cost[end] = costs[best]
        choices.append((best, bool(slope_gain[best] > 0)))

    # Follow the best choices back from the last run.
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
    """The step between two intervals, or None if the evidence does not prove it.

    The frames of the runs on each side are tested as in a diff. If that gives no verdict, a step of `least` or more
    still counts in a series that is long enough to show its scatter.
    """
    if (old.slopes or new.slopes) and abs(new.start - old.end) < _LONE_SCATTERS * scatter:
        return None  # the intervals nearly meet, so this is only where a creep began or ended
    # In a sloping interval, only the run next to the step is at the step's level.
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
