"""A table's timings as a few numbers, so that tables with equal ids can be compared in bulk.

The layers are cut into eight spans, and each number is the logarithm of one's cycles, weighted by its share. So a
distance of 0.1 means that the tables differ by about 10%: in their totals, or in where the time goes.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from tidlperf.sorting.frames import Frame
from tidlperf.trace.types import Array

_PARTS = 8
_STEADY, _MOSTLY = 0.1, 0.95  # a layer is steady if it is this near its median, in this share of the tables


class Signatures(Struct, frozen=True):
    points: Array  # one row a table; NaN where rows were lost
    weights: Array  # adding x times these to a point makes its table x slower, as a logarithm


def cycles_of(frames: Sequence[Frame], ids: frozenset[int]) -> Array:
    """The frames' cycles: one row a table, and one column for each id, in ascending order. NaN where rows were lost."""
    ascending = np.array(sorted(ids))
    return np.array([_cycles_by_id(frame, ids, ascending) for frame in frames])


def most_varying(cycles: Array) -> int:
    """The column of the layer that varies most. A detection layer takes longer in a busy scene, in one subgraph."""
    return int(np.nansum(np.abs(cycles - middle(cycles.astype(float))), axis=0).argmax())


def is_steady(cycles: Array) -> bool:
    """Whether one layer's cycles stay level, but for a few spikes."""
    usual = middle(cycles.astype(float))
    return bool((np.abs(cycles - usual) <= _STEADY * usual).mean() >= _MOSTLY)


def signatures(cycles: Array) -> Signatures:
    """The signature of each row of `cycles`: the weighted logarithms of its sums over up to eight spans of layers."""
    layers = cycles.shape[1]
    starts = np.arange(0, layers, math.ceil(layers / _PARTS))
    parts = np.add.reduceat(cycles, starts, axis=1, dtype=float) + 1
    usual = np.nan_to_num(np.fmin.reduce(parts, axis=0), nan=1)  # the least, which no spike moves
    weights = usual / usual.sum()
    return Signatures(np.log(parts) * weights, weights)


def _cycles_by_id(frame: Frame, ids: frozenset[int], ascending: Array) -> Array:
    """A frame's cycles for each of `ids`, which `ascending` has in order. NaN where it lacks one."""
    if frame.layout.ids is ids or frame.layout.ids == ids:
        return frame.cycles
    cycles = np.full(len(ids), np.nan)
    _, ours, theirs = np.intersect1d(ascending, frame.layout.ascending, return_indices=True)
    cycles[ours] = frame.cycles[theirs]
    return cycles


def distance(first: Array, second: Array) -> Array:
    """The sum of the differences along the last axis. What one side lacks counts for nothing."""
    distances: Array = np.nansum(np.abs(first - second), axis=-1)
    return distances


def middle(values: Array, axis: int = 0) -> Array:
    """The median. numpy's own is many times slower on small arrays, and imports its masked arrays."""
    ordered = np.sort(values, axis=axis)
    count = values.shape[axis]
    medians: Array = (ordered.take((count - 1) // 2, axis) + ordered.take(count // 2, axis)) / 2
    return medians
