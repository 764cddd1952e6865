"""The exact Mann-Whitney test. Spikes and skew leave ranks alone, which is why it is not a t-test."""

import functools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

ALPHA = 0.05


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
    """Two-sided. A tie counts a half, and a half is rounded towards no difference."""
    ordered = sorted(before)
    doubled = sum(bisect_left(ordered, value) + bisect_right(ordered, value) for value in after)
    pairs = len(before) * len(after)
    u = min((min(doubled, 2 * pairs - doubled) + 1) // 2, pairs // 2)
    orderings = math.comb(len(before) + len(after), len(before))
    return min(1.0, 2 * _cumulative_counts(len(before), len(after))[u] / orderings)


def can_be_significant(before: int, after: int, tests: int) -> bool:
    """With Bonferroni's correction for `tests` made at once."""
    return min(before, after) > 0 and 2 / math.comb(before + after, before) <= ALPHA / tests


def frames_needed(tests: int) -> int:
    return next(frames for frames in range(1, 100) if can_be_significant(frames, frames, tests))
