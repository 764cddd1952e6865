"""Finds the repeating cycle of subgraph calls, and each table's place in it."""

import operator
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

import numpy as np

from tidlperf.sorting.families import Family
from tidlperf.sorting.frames import ALIKE, Frame, difference, distance, unlikeness
from tidlperf.trace.types import Array

Pattern = tuple[int, ...]
_LOOKED_AT = 1500
_MOST_REPEATS = 16
_SLIP_COST = 1.5
_WRONG_FAMILY = 50.0
_COST_OF_UNLIKENESS, _MOST_TIMING_COST = 12, 3.5  # a plainly unlike table outweighs two slips
_MOST_LAYERS_COMPARED = 48


def find_pattern(labels: Sequence[int], expected: int | None) -> Pattern | None:
    """The families of one inference's tables, in order. None when they come in no fixed order."""
    labels = tuple(labels[:_LOOKED_AT])
    families = len(set(labels))
    periods = [p for p in range(families, families + _MOST_REPEATS) if p == families or 2 * p <= len(labels)]
    best: tuple[float, Pattern] = (0.0, ())
    for period in periods:
        fit = _fit(labels, period, families)
        # A fair fit is the cycle with some tables lost, unless a longer one has no flaw.
        if fit[0] > best[0] and (best[0] < 0.75 or fit[0] == 1):
            best = fit
        if best[0] >= 0.95:
            break
    if expected and families <= expected <= len(labels):
        stated = _fit(labels, expected, families)
        # Damage can make a longer pattern fit a little better, and only a clean fit outweighs a stated count.
        if stated[1] and (stated[0] >= max(0.25, best[0] - 0.2) or (len(best[1]) > expected and best[0] < 0.95)):
            return stated[1]
    return best[1] if best[0] >= 0.4 else None


def _fit(labels: Pattern, period: int, families: int) -> tuple[float, Pattern]:
    """The commonest stretch that has every family, and the share of stretches that are a turn of it."""
    stretches = Counter(labels[start : start + period] for start in range(len(labels) - period + 1))
    pattern = next((stretch for stretch, _ in stretches.most_common() if len(set(stretch)) == families), None)
    if pattern is None:
        return 0.0, ()
    turns = {pattern[shift:] + pattern[:shift] for shift in range(period)}
    start = max(sorted(turns), key=lambda turn: (sum(map(operator.eq, turn, labels)), turn[0] == labels[0]))
    if period > families and len(labels) >= 4 * period:
        # Most stretches of an irregular `A B B B` are a turn of something, so it must hold for two cycles.
        stretches = Counter(labels[at : at + 2 * period] for at in range(len(labels) - 2 * period + 1))
        turns = {turn * 2 for turn in turns}
    return sum(stretches[turn] for turn in turns) / stretches.total(), start


def hidden_repeats(frames: Sequence[Frame], period: int) -> int:
    """How many cycles of ids make one cycle of timings: two subgraphs with equal ids take turns."""
    frames = frames[: 24 * period]

    def changes(lag: int) -> list[list[float]]:
        """For each place in the cycle of ids, how unlike its tables are those `lag` later, least first."""
        pairs = [
            list(zip(frames[place::period], frames[place + lag :: period], strict=False)) for place in range(period)
        ]
        return [sorted(difference(a, b) for a, b in own if a.layout.ids == b.layout.ids) for own in pairs]

    # A spike makes a few neighbours unlike. Taking turns makes nearly all of them so.
    step = max((own[(len(own) - 1) // 5] for own in changes(period) if len(own) >= 3), default=0)
    for times in range(2, 9) if step > ALIKE else ():
        later = [value for own in changes(times * period) for value in own]
        if len(later) >= max(2, times * period) and median(later) < min(ALIKE, step / 3):
            return times
    return 1


def place_frames(
    frames: Sequence[Frame], labels: Sequence[int], pattern: Pattern, families: Sequence[Family]
) -> tuple[list[int], bool]:
    """Each table's slot in the pattern, and whether the cycle slipped because whole tables were lost."""
    period = len(pattern)
    has_sums = any(frame.vouched for frame in frames)
    clean = [
        frame.layout.ids == families[label].ids and (frame.vouched or not (has_sums or frame.table.broken_line))
        for frame, label in zip(frames, labels, strict=True)
    ]
    # Without a sum line, a whole table of one subgraph may be a cut table of another.
    nested = {label for label in pattern if any(families[label].ids < families[other].ids for other in pattern)}
    certain = [ok and (f.vouched or label not in nested) for f, label, ok in zip(frames, labels, clean, strict=True)]
    if period == 1 or (len(set(pattern)) == period and all(certain)):
        return [pattern.index(label) for label in labels], False
    samples = _slot_samples(frames, labels, clean, pattern, families)
    costs = np.full((len(frames), period), _WRONG_FAMILY)
    for slot, label in enumerate(pattern):
        own = [index for index in range(len(frames)) if certain[index] and labels[index] == label]
        costs[own, slot] = _timing_costs([frames[i] for i in own], samples[slot]) if pattern.count(label) > 1 else 0
    for index in (index for index, sure in enumerate(certain) if not sure):
        for slot, label in enumerate(pattern):
            if label == labels[index] or frames[index].layout.ids <= families[label].ids:
                costs[index, slot] = _timing_cost(frames[index], samples[slot])
    slots = _cheapest_path(costs.tolist())
    slipped = any((earlier + 1) % period != later for earlier, later in pairwise(slots))
    return slots, slipped and len(set(pattern)) < period


def _slot_samples(
    frames: Sequence[Frame], labels: Sequence[int], clean: list[bool], pattern: Pattern, families: Sequence[Family]
) -> list[Frame]:
    """One table for each slot, from the earliest clean cycle: the later, the likelier that tables were lost."""
    period = len(pattern)
    for start in range(min(len(frames) - period + 1, _LOOKED_AT)):
        window = tuple(labels[start : start + period])
        if all(clean[start : start + period]):
            for shift in ((start + extra) % period for extra in range(period)):
                if window == pattern[shift:] + pattern[:shift]:
                    return [frames[start + (slot - shift) % period] for slot in range(period)]
    in_place = tuple(labels[:period]) == pattern
    return list(frames[:period]) if in_place else [families[label].sample for label in pattern]


def _timing_cost(frame: Frame, sample: Frame) -> float:
    return min(_MOST_TIMING_COST, _COST_OF_UNLIKENESS * distance(frame, sample))


def _timing_costs(frames: list[Frame], sample: Frame) -> Array:
    if not frames or frames[0].layout.ids != sample.layout.ids:
        return np.array([_timing_cost(frame, sample) for frame in frames])
    step = -(-len(sample.cycles) // _MOST_LAYERS_COMPARED)
    ratios = np.log((np.array([frame.cycles[::step] for frame in frames]) + 1.0) / (sample.cycles[::step] + 1.0))
    totals = np.abs(np.log(np.array([frame.total for frame in frames]) / sample.total))
    costs: Array = np.minimum(_MOST_TIMING_COST, _COST_OF_UNLIKENESS * unlikeness(ratios) + totals)
    return costs


def _cheapest_path(costs: list[list[float]]) -> list[int]:
    """Viterbi: going on to the next slot is free, and a jump to any other costs a slip."""
    period = len(costs[0])
    totals = [cost + (_SLIP_COST if slot else 0) for slot, cost in enumerate(costs[0])]
    origins = []
    for row in costs[1:]:
        least = min(totals)
        cheapest = totals.index(least)
        came = [(s - 1) % period if totals[s - 1] <= least + _SLIP_COST else cheapest for s in range(period)]
        totals = [min(totals[slot - 1], least + _SLIP_COST) + row[slot] for slot in range(period)]
        origins.append(came)
    path = [totals.index(min(totals))]
    for came in reversed(origins):
        path.append(came[path[-1]])
    return path[::-1]
