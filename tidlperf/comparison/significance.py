"""The exact Mann-Whitney U test on two runs' frames. Unlike a t-test, it is not disturbed by spikes and skew.

It uses only ranks, so with few frames it cannot prove even a huge change. `far_apart` covers that case, by looking at
the size of the gap between the sides.
"""

import functools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

ALPHA = 0.05
FAR_APART_RATIO = 1.25  # the least ratio of two times that are far apart
# The gap must also be this many times the frames' range. Two slow frames need a wider gap than three or more, because
# two spikes may well be alike.
_RANGES_OF_TWO, _RANGES_OF_MORE = 10, 4


@functools.lru_cache(maxsize=64)
def _cumulative_counts(first: int, second: int) -> list[int]:
    """The null distribution of U for samples of these two sizes: item u counts the orderings whose U is at most u.

    The counts for each U are the coefficients of a Gaussian binomial, which is a polynomial in q.
    """
    counts = [1] + [0] * (first * second // 2)  # U is symmetric, so the lower half is enough
    # Each step multiplies the polynomial in q by 1 - q^(second + step), and then divides it by 1 - q^step.
    for step in range(1, first + 1):
        for u in range(len(counts) - 1, second + step - 1, -1):
            counts[u] -= counts[u - second - step]
        for u in range(step, len(counts)):
            counts[u] += counts[u - step]
    return list(accumulate(counts))


def p_value(before: Sequence[float], after: Sequence[float]) -> float:
    """The two-sided p-value. A tie adds a half to U, and a fractional U is rounded towards no difference."""
    ordered = sorted(before)
    # U counts the pairs in which the `before` frame is faster. It is doubled here, so that ties stay whole numbers.
    doubled_u = sum(bisect_left(ordered, value) + bisect_right(ordered, value) for value in after)
    pairs = len(before) * len(after)
    doubled_smaller_u = min(doubled_u, 2 * pairs - doubled_u)
    u = min((doubled_smaller_u + 1) // 2, pairs // 2)
    orderings = math.comb(len(before) + len(after), len(before))
    return min(1.0, 2 * _cumulative_counts(len(before), len(after))[u] / orderings)


def can_be_significant(before: int, after: int, tests: int) -> bool:
    """Whether samples of these sizes could pass the test at all, with Bonferroni's correction for `tests` at once."""
    least_p_value = 2 / math.comb(before + after, before)  # when they do not overlap; over 1 if one is empty
    return least_p_value <= ALPHA / tests


def frames_needed(tests: int) -> int:
    """The fewest frames on each side with which a change can be significant among `tests` made at once."""
    return next(frames for frames in range(1, 100) if can_be_significant(frames, frames, tests))


def _without_spikes(frames: Sequence[float]) -> list[float]:
    """The frames in rising order, without the slowest quarter."""
    return sorted(frames)[: len(frames) - len(frames) // 4]


def scatter(frames: Sequence[float]) -> float:
    """The frames' range without spikes, as a share of the fastest."""
    steady = _without_spikes(frames)
    if not steady or not steady[0]:
        return 0
    return steady[-1] / steady[0] - 1


def far_apart(
    before: Sequence[float], after: Sequence[float], usual_scatter: float = 0, *, has_cause: bool = False
) -> bool:
    """Whether the gap between the sides is far beyond their noise, however few their frames.

    A few frames may agree by chance, so the noise is taken to be at least `usual_scatter`, that of a typical layer. A
    single slow frame may be a spike. It counts only with `has_cause`, which says that the layer was compiled
    differently.
    """
    if not (before and after):
        return False
    # Each list is in rising order, so the gap runs from `fast[-1]` to `slow[0]`.
    fast, slow = sorted((_without_spikes(before), _without_spikes(after)))
    if slow[0] < FAR_APART_RATIO * fast[-1] or slow[0] == 0:
        return False
    if len(slow) == 1 and not has_cause:
        return False
    noise = max(fast[-1] - fast[0], slow[-1] - slow[0], usual_scatter * fast[0])
    least_multiple = _RANGES_OF_MORE if len(slow) > 2 else _RANGES_OF_TWO
    gap = slow[0] - fast[-1]
    return gap >= least_multiple * noise
