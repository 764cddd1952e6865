"""The exact Mann-Whitney test. Spikes and skew leave ranks alone, which is why it is not a t-test.

Ranks cannot tell a half from a hundredth, so a second test looks at the size of the gap between the sides.
"""

import functools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

ALPHA = 0.05
FAR = 1.25  # times as long
# How many times the frames' range a gap must be. Two spikes may well be alike, and three seldom are.
_RANGES_OF_TWO, _RANGES_OF_MORE = 10, 4


@functools.lru_cache(maxsize=64)
def _cumulative_counts(first: int, second: int) -> list[int]:
    """How many orderings give U of at most 0, 1, ...: the coefficients of a Gaussian binomial, summed."""
    counts = [1] + [0] * (first * second // 2)
    for step in range(1, first + 1):
        for u in range(len(counts) - 1, second + step - 1, -1):
            counts[u] -= counts[u - second - step]
        for u in range(step, len(counts)):
            counts[u] += counts[u - step]
    return list(accumulate(counts))


def p_value(before: Sequence[float], after: Sequence[float]) -> float:
    """The two-sided p-value. A tie counts a half, and a half is rounded towards no difference."""
    ordered = sorted(before)
    doubled = sum(bisect_left(ordered, value) + bisect_right(ordered, value) for value in after)
    pairs = len(before) * len(after)
    u = min((min(doubled, 2 * pairs - doubled) + 1) // 2, pairs // 2)
    orderings = math.comb(len(before) + len(after), len(before))
    return min(1.0, 2 * _cumulative_counts(len(before), len(after))[u] / orderings)


def can_be_significant(before: int, after: int, tests: int) -> bool:
    """Whether so many frames can pass the test, with Bonferroni's correction for `tests` made at once."""
    return min(before, after) > 0 and 2 / math.comb(before + after, before) <= ALPHA / tests


def frames_needed(tests: int) -> int:
    return next(frames for frames in range(1, 100) if can_be_significant(frames, frames, tests))


def _without_spikes(frames: Sequence[float]) -> list[float]:
    """The frames in rising order, without the slowest quarter."""
    return sorted(frames)[: len(frames) - len(frames) // 4]


def scatter(frames: Sequence[float]) -> float:
    """The frames' range without spikes, as a share of the fastest."""
    steady = _without_spikes(frames)
    return steady[-1] / steady[0] - 1 if steady and steady[0] else 0


def far_apart(
    before: Sequence[float], after: Sequence[float], usual_scatter: float = 0, *, has_cause: bool = False
) -> bool:
    """Whether the gap between the sides is far beyond their noise, however few their frames.

    A few frames may agree by chance, so `usual_scatter` gives that of the other layers. One slow frame may be a spike,
    and counts only where the change `has_cause` in the build.
    """
    if not (before and after):
        return False
    fast, slow = sorted((_without_spikes(before), _without_spikes(after)))
    if slow[0] < FAR * fast[-1] or slow[0] == 0 or (len(slow) == 1 and not has_cause):
        return False
    noise = max(fast[-1] - fast[0], slow[-1] - slow[0], usual_scatter * fast[0])
    ranges = _RANGES_OF_MORE if len(slow) > 2 else _RANGES_OF_TWO
    return slow[0] - fast[-1] >= ranges * noise
