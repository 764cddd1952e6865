"""A table's timings as a few numbers, so that tables with equal ids can be compared in bulk.

These numbers are the table's signature, or point. The layers are cut into up to eight spans. Each number is the
logarithm of one span's cycles, weighted by that span's share of the total. So a distance of 0.1 means that two tables
differ by about 10%: in their totals, or in where the time goes.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from tidlperf.sorting.frames import Frame
from tidlperf.trace.types import Array

_MOST_SPANS = 8
_STEADY_TOLERANCE = 0.1  # a steady layer stays within this share of its median
_STEADY_SHARE = 0.95  # in at least this share of the tables


class Signatures(Struct, frozen=True):
    points: Array  # one row a table; NaN where rows were lost
    weights: Array  # each span's share. Adding `log(f) * weights` to a point makes its table f times slower


def cycles_by_layer(frames: Sequence[Frame], ids: frozenset[int]) -> Array:
    """The frames' cycles: one row a table, and one column for each id, in ascending order. NaN where rows were lost."""
    ascending = np.array(sorted(ids))
    return np.array([_cycles_by_id(frame, ids, ascending) for frame in frames])


def most_varying_layer(cycles: Array) -> int:
    """The column of the layer whose cycles stray furthest from their median, summed over all the tables."""
    return int(np.nansum(np.abs(cycles - fast_median(cycles.astype(float))), axis=0).argmax())


def is_steady(cycles: Array) -> bool:
    """Whether one layer's cycles stay level, but for a few spikes."""
    usual = fast_median(cycles.astype(float))
    return bool((np.abs(cycles - usual) <= _STEADY_TOLERANCE * usual).mean() >= _STEADY_SHARE)


def signatures(cycles: Array) -> Signatures:
    """The signature of each row of `cycles`: the weighted logarithms of its sums over up to eight spans of layers."""
    layers = cycles.shape[1]
    starts = np.arange(0, layers, math.ceil(layers / _MOST_SPANS))
    span_cycles = np.add.reduceat(cycles, starts, axis=1, dtype=float) + 1  # 0 has no logarithm
    # A span's weight comes from its least cycles in any table, so that no spike affects it.
    least_cycles = np.nan_to_num(np.fmin.reduce(span_cycles, axis=0), nan=1)
    weights = least_cycles / least_cycles.sum()
    return Signatures(np.log(span_cycles) * weights, weights)


def _cycles_by_id(frame: Frame, ids: frozenset[int], ascending: Array) -> Array:
    """A frame's cycles for each of `ids`, with NaN for an id that it lacks. `ascending` is `ids`, sorted."""
    if frame.layout.ids is ids or frame.layout.ids == ids:
        return frame.cycles
    cycles = np.full(len(ids), np.nan)
    _, result_indices, frame_indices = np.intersect1d(ascending, frame.layout.sorted_ids, return_indices=True)
    cycles[result_indices] = frame.cycles[frame_indices]
    return cycles


def distance(first: Array, second: Array) -> Array:
    """The sum of the absolute differences along the last axis. A NaN on either side is skipped."""
    distances: Array = np.nansum(np.abs(first - second), axis=-1)
    return distances


def fast_median(values: Array, axis: int = 0) -> Array:
    """The median. numpy's own is many times slower on small arrays, and imports its masked arrays."""
    ordered = np.sort(values, axis=axis)
    count = values.shape[axis]
    medians: Array = (ordered.take((count - 1) // 2, axis) + ordered.take(count // 2, axis)) / 2
    return medians
