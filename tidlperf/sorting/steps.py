"""Finds frames that one median cannot stand for: a lasting step in time, or two unlike kinds.

A step is a lasting change from one level of time to another. `cycles` has a row for each frame and a column for each
layer. A point is a frame's timing signature, and a distance of 0.1 between two points is a difference of about 10%.
"""

from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from tidlperf.sorting.frames import Frame
from tidlperf.sorting.signatures import (
    cycles_by_layer,
    distance,
    fast_median,
    is_steady,
    most_varying_layer,
    signatures,
)
from tidlperf.trace.types import Array

_LEAST_CHANGE = 0.05  # a smaller relative change never counts
_TIMES_NOISE = 4  # a change must also be this many times the noise
_MOST_CHANGE = 0.25  # a larger scatter is not noise: it comes from more subgraphs than their timings can sort
_LASTING = 3  # frames; fewer are outliers, which the median passes over
_FEWEST_TO_SHOW_NOISE = 6


class Step(Struct, frozen=True):
    """A lasting change in a subgraph's time, with the median totals on each side."""

    frame: Frame  # the first one after it
    before_cycles: int
    after_cycles: int


def find_unlike_timings(
    frames: Sequence[Frame], by_scene: Collection[int], *, known_mixed: bool
) -> tuple[Step | None, Frame | None]:
    """Looks for unlike timings in one subgraph's whole frames. Returns a step, or else a frame of another kind.

    A layer's time may depend on the input, as a detection layer's does. So the layers whose ids are in `by_scene` are
    ignored, and so is any one other layer. `known_mixed` says that sorting has already found two kinds of frame.
    """
    cycles = cycles_by_layer(frames, frames[0].layout.ids)
    is_counted = ~np.isin(frames[0].layout.sorted_ids, list(by_scene))
    if is_counted.any() and not is_counted.all():
        cycles = cycles[:, is_counted]
    step, unlike = _step_or_unlike_frame(frames, cycles, known_mixed=known_mixed)
    if not (step or unlike) or cycles.shape[1] <= 2:
        return step, unlike  # nothing was found, or there are too few layers to leave one out
    # Look again without the layer that varies most. But if that layer is steady on both sides of the step, it has
    # really changed its level, and the step stands.
    layer = most_varying_layer(cycles)
    if step:
        cut = frames.index(step.frame)
        if is_steady(cycles[:cut, layer]) and is_steady(cycles[cut:, layer]):
            return step, None
    return _step_or_unlike_frame(frames, np.delete(cycles, layer, axis=1), known_mixed=known_mixed)


def _step_or_unlike_frame(
    frames: Sequence[Frame], cycles: Array, *, known_mixed: bool
) -> tuple[Step | None, Frame | None]:
    """The first step that lies within one run, or else a frame of another kind. Every layer in `cycles` counts."""
    run_starts = [
        index for index, frame in enumerate(frames) if index == 0 or frame.run_number != frames[index - 1].run_number
    ]
    for start, end in pairwise([*run_starts, len(frames)]):
        if end - start < 2 * _LASTING:  # too few frames for two lasting levels
            continue
        if step := _step_in(frames[start:end], cycles[start:end]):
            return step, None
    return None, _first_unlike(frames, cycles, known_mixed=known_mixed)


def _step_in(frames: Sequence[Frame], cycles: Array) -> Step | None:
    """The largest step in one run's frames. None if it is within the noise, or either level does not last."""
    points = signatures(cycles).points
    # Smooth the points with a median of three, so that a spike cannot pass for the step.
    inner = fast_median(np.stack([points[:-2], points[1:-1], points[2:]]))
    smooth = np.concatenate([inner[:1], inner, inner[-1:]])
    # The cut is where the means of the two sides differ most, with less weight on a cut near either end.
    count = len(points)
    sums = np.cumsum(smooth, axis=0)
    cuts = np.arange(_LASTING, count - _LASTING + 1)
    means_before = sums[cuts - 1] / cuts[:, None]
    means_after = (sums[-1] - sums[cuts - 1]) / (count - cuts)[:, None]
    scores = distance(means_before, means_after) * np.sqrt(cuts * (count - cuts))
    cut = int(cuts[scores.argmax()])
    level_before = fast_median(points[:cut])
    level_after = fast_median(points[cut:])
    if distance(level_before, level_after) <= _least_difference(points):
        return None
    # On each side of the cut, enough frames must be nearer to that side's level than to the other's.
    nearer_after = distance(points, level_after) < distance(points, level_before)
    if nearer_after[cut:].sum() < _LASTING or (~nearer_after[:cut]).sum() < _LASTING:
        return None
    totals = np.array([frame.total for frame in frames])
    before_cycles = round(float(fast_median(totals[:cut])))
    after_cycles = round(float(fast_median(totals[cut:])))
    return Step(frames[cut], before_cycles, after_cycles)


def _first_unlike(frames: Sequence[Frame], cycles: Array, *, known_mixed: bool) -> Frame | None:
    """The first frame that is far from the median, if such frames are a second kind and not just outliers.

    They are a second kind if there are at least two, and they are a third of all. If `known_mixed` says that there are
    two kinds anyway, a frame is always returned: the first far one, or else the furthest.
    """
    points = signatures(cycles).points
    distances = distance(points, fast_median(points))
    far: list[int] = np.flatnonzero(distances > min(_least_difference(points), _MOST_CHANGE)).tolist()
    if len(far) >= max(2, len(frames) / 3):
        return frames[far[0]]
    if not known_mixed:
        return None
    return frames[far[0]] if far else frames[int(distances.argmax())]


def slower_than_warm_up(frame: Frame, first: Frame) -> bool:
    """Whether a frame is clearly slower than the warm-up frame `first`, in its layers or in its printed total.

    The warm-up is normally the slowest frame. One that is slower still holds a spike, or is of another kind.
    """
    cycles = frame.cycles.astype(float)
    warm_up = first.cycles.astype(float)
    is_slower = cycles > warm_up * (1 + _LEAST_CHANGE)
    excess = (cycles - warm_up)[is_slower].sum()
    if excess > _LEAST_CHANGE * first.total:
        return True
    if not (frame.printed_network_total and first.printed_network_total):
        return False
    return frame.printed_network_total > first.printed_network_total * (1 + _LEAST_CHANGE)


def slower_than_damaged(frame: Frame, damaged: Sequence[Frame]) -> bool:
    """Whether a subgraph's only whole frame is clearly slower than its damaged frames, in the rows that those kept.

    If so, the whole frame holds a spike or was spliced from two tables, and cannot stand for the subgraph.
    """
    if len(damaged) < _LASTING:
        return False
    excesses = np.nansum(frame.cycles - cycles_by_layer(damaged, frame.layout.ids).astype(float), axis=1)
    return bool(fast_median(excesses) > _LEAST_CHANGE * frame.total)


def _least_difference(points: Array) -> float:
    """The least distance between points that counts as a change and not as noise."""
    if len(points) < _FEWEST_TO_SHOW_NOISE:
        return _LEAST_CHANGE
    # Noise is the median distance between nearby frames. The least of three lags is taken, so that two or three kinds
    # of frame that come in turns do not pass for noise.
    noise = min(float(fast_median(distance(points[lag:], points[:-lag]))) for lag in (1, 2, 3))
    limit = max(_LEAST_CHANGE, _TIMES_NOISE * noise)
    # In a short run, a few spikes can look like much noise, so the limit is capped.
    if len(points) < 2 * _FEWEST_TO_SHOW_NOISE:
        return min(limit, 2 * _LEAST_CHANGE)
    return limit
