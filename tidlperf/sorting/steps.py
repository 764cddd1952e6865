"""Finds frames that one median cannot stand for: a lasting step in time, or two unlike kinds."""

from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from tidlperf.sorting.frames import Frame
from tidlperf.sorting.signatures import cycles_of, distance, is_steady, middle, most_varying, signatures
from tidlperf.trace.types import Array

_LEAST_CHANGE = 0.05
_TIMES_NOISE = 4
_MOST_CHANGE = 0.25  # past this it is no noise, but more subgraphs than their timings can sort
_LASTING = 3  # frames; fewer are outliers, which the median passes over
_FEWEST_TO_SHOW_NOISE = 6


class Step(Struct, frozen=True):
    frame: Frame  # the first one after it
    before_cycles: int
    after_cycles: int


def find_mixture(
    frames: Sequence[Frame], by_scene: Collection[int], *, known_mixed: bool
) -> tuple[Step | None, Frame | None]:
    """Among whole frames of one subgraph: the first step, or else the first frame of another kind.

    One layer may vary as it likes, and so may those that are known to vary with the scene. Any other that goes from one
    steady level to another shows a step.
    """
    cycles = cycles_of(frames, frames[0].layout.ids)
    counted = ~np.isin(frames[0].layout.ascending, list(by_scene))
    if counted.any() and not counted.all():
        cycles = cycles[:, counted]
    step, unlike = _mixture(frames, cycles, known_mixed)
    if not (step or unlike) or cycles.shape[1] <= 2:
        return step, unlike
    layer = most_varying(cycles)
    if step and all(map(is_steady, np.split(cycles[:, layer], [frames.index(step.frame)]))):
        return step, None
    return _mixture(frames, np.delete(cycles, layer, axis=1), known_mixed)


def _mixture(frames: Sequence[Frame], cycles: Array, known_mixed: bool) -> tuple[Step | None, Frame | None]:
    starts = [index for index, frame in enumerate(frames) if not index or frame.run != frames[index - 1].run]
    for start, end in pairwise([*starts, len(frames)]):
        if end - start < 2 * _LASTING:
            continue
        if step := _step_in(frames[start:end], cycles[start:end]):
            return step, None
    return None, _first_unlike(frames, cycles, known_mixed)


def _step_in(frames: Sequence[Frame], cycles: Array) -> Step | None:
    points = signatures(cycles).points
    # Each point as the median of itself and its neighbours, so that a spike cannot pass for the step.
    inner = middle(np.stack([points[:-2], points[1:-1], points[2:]]))
    smooth = np.concatenate([inner[:1], inner, inner[-1:]])
    count = len(points)
    sums = np.cumsum(smooth, axis=0)
    cuts = np.arange(_LASTING, count - _LASTING + 1)
    before = sums[cuts - 1] / cuts[:, None]
    after = (sums[-1] - sums[cuts - 1]) / (count - cuts)[:, None]
    cut = int(cuts[(distance(before, after) * np.sqrt(cuts * (count - cuts))).argmax()])
    levels = middle(points[:cut]), middle(points[cut:])
    if distance(*levels) <= _limit(points):
        return None
    nearer_later = distance(points, levels[1]) < distance(points, levels[0])
    if nearer_later[cut:].sum() < _LASTING or (~nearer_later[:cut]).sum() < _LASTING:
        return None
    totals = np.array([frame.total for frame in frames])
    return Step(frames[cut], round(float(middle(totals[:cut]))), round(float(middle(totals[cut:]))))


def _first_unlike(frames: Sequence[Frame], cycles: Array, known_mixed: bool) -> Frame | None:
    """The first frame that is far from the median, where a third are, or where sorting has found two kinds."""
    points = signatures(cycles).points
    distances = distance(points, middle(points))
    far: list[int] = np.flatnonzero(distances > min(_limit(points), _MOST_CHANGE)).tolist()
    if len(far) >= max(2, len(frames) / 3):
        return frames[far[0]]
    if not known_mixed:
        return None
    return frames[far[0]] if far else frames[int(distances.argmax())]


def slower_than_warm_up(frame: Frame, first: Frame) -> bool:
    """A warm-up is slower than what follows. A lone frame that is slower still holds a spike, or is of another kind."""
    cycles, warm_up = frame.cycles.astype(float), first.cycles.astype(float)
    excess = (cycles - warm_up)[cycles > warm_up * (1 + _LEAST_CHANGE)].sum()
    outer, first_outer = frame.reference, first.reference
    if excess > _LEAST_CHANGE * first.total:
        return True
    return bool(outer and first_outer and outer > first_outer * (1 + _LEAST_CHANGE))


def slower_than_damaged(frame: Frame, damaged: Sequence[Frame]) -> bool:
    """Only the rows that survived elsewhere can show that a lone whole frame is a spike, or a splice."""
    if len(damaged) < _LASTING:
        return False
    excesses = np.nansum(frame.cycles - cycles_of(damaged, frame.layout.ids).astype(float), axis=1)
    return bool(middle(excesses) > _LEAST_CHANGE * frame.total)


def _limit(points: Array) -> float:
    """The least difference that counts. Noise is what is left between frames one, two or three apart."""
    if len(points) < _FEWEST_TO_SHOW_NOISE:
        return _LEAST_CHANGE
    noise = min(float(middle(distance(points[step:], points[:-step]))) for step in (1, 2, 3))
    limit = max(_LEAST_CHANGE, _TIMES_NOISE * noise)
    # In a short run, what looks like noise may be spikes.
    return limit if len(points) >= 2 * _FEWEST_TO_SHOW_NOISE else min(limit, 2 * _LEAST_CHANGE)
