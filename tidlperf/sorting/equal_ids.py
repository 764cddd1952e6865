"""Divides tables with equal ids among subgraphs, by their timings and their order.

A division costs what it takes to write the tables down: each as its difference from its neighbours of the same
subgraph, and then which subgraph follows which. The differences count by their logarithm, so the log's own noise is
the reference, and a spike or a lasting step costs little.
"""

from collections import Counter
from itertools import pairwise

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tidlperf.sorting.signatures import cycles_of, distance, is_steady, middle, most_varying, signatures
from tidlperf.sorting.types import SubgraphFrames
from tidlperf.trace.types import Array

_NOISE_FLOOR = 0.005
_LEAST_DIFFERENCE = 0.02
_PLAINLY_FASTER = 0.1
# How many times their own noise two subgraphs must differ by. Picking tables freely can make noise look like two.
_APART_IN_TURNS, _APART_IN_ANY_ORDER = 2, 6
_FEWEST_TABLES = 3  # of a subgraph that comes in no fixed order; fewer may be spikes
_LEAST_GAIN = 8  # for each subgraph that the timings alone claim
_MOST_SUBGRAPHS = 16  # that timings alone may find, which is also TIDL's limit
_WINDOWS, _WINDOW = 4, 60  # a long log is judged by this many windows of this many tables
_NEIGHBOURS = (-4, -3, -2, -1, 1, 2, 3, 4)
# One unlike table is cheaper than leaving the cycle and coming back, and dearer than leaving it once.
_MOST_MISFIT, _SLIP = 4.0, 3.0


class Division(Struct, frozen=True):
    centres: Array  # each subgraph's typical signature
    in_turns: bool  # they come in that order, and not in any
    cost: float
    distinct: bool  # their timings tell them apart
    overlap: bool  # they ran over the same time, so this is no step from one timing to another


class EqualIds:
    """The tables of one set of ids."""

    def __init__(self, whole: SubgraphFrames, cycles: Array | None = None) -> None:
        """`cycles` has the columns of the layers to go by. Without it, all layers count."""
        self.whole = whole
        by_all = cycles is None
        cycles = cycles_of(whole.frames, whole.ids) if cycles is None else cycles
        timings = signatures(cycles)
        # A later part of a merged model is another subgraph, however it is timed.
        places = np.array([frame.table.place_in_call for frame in whole.frames])
        self._points = np.column_stack([timings.points, places])
        self._weights = np.append(timings.weights, 0)
        self._sample = self._points[_windows(len(whole.frames))]
        self._sound = ~np.isnan(self._sample).any(axis=1)
        self._divisions: dict[int, Division] = {}
        self._medoids: list[int] = []
        self.found = self._count_by_timings()
        self.unlike = self.found > 1  # in more than one layer
        if self.unlike and by_all and cycles.shape[1] > 2:
            self._allow_for_the_scene(cycles)

    def _allow_for_the_scene(self, cycles: Array) -> None:
        """Tables that differ in one layer alone are one subgraph's. Only two in strict turns may as well be two."""
        layer = most_varying(cycles[1:])
        self.unlike = EqualIds(self.whole, np.delete(cycles, layer, axis=1)).unlike
        turns = cycles[2::2, layer], cycles[3::2, layer]  # after the warm-up of each
        if not (self.unlike or all(len(turn) > 1 and is_steady(turn) for turn in turns)):
            self.found = 1

    @property
    def most(self) -> int:
        return max(1, int(self._sound.sum()))

    def division(self, count: int) -> Division:
        if count not in self._divisions:
            proposed = (self._score(centres, in_turns) for centres, in_turns in self._proposals(count))
            allowed = [division for division in proposed if division.distinct or division.in_turns]
            self._divisions[count] = min(allowed, key=lambda division: division.cost)
        return self._divisions[count]

    def subgraphs(self, count: int) -> list[SubgraphFrames]:
        if count == 1:
            return [self.whole]
        division = self.division(count)
        divided = [replace(self.whole, frames=[]) for _ in range(count)]
        labels = _labels(self._points, division.centres, division.in_turns)
        for frame, label in zip(self.whole.frames, labels.tolist(), strict=True):
            divided[label].frames.append(frame)
        return [subgraph for subgraph in divided if subgraph.frames]

    def _count_by_timings(self) -> int:
        points = self._sample[self._sound]
        # Most logs end here: but for a warm-up, their tables are all alike.
        if len(points) < 4 or (distance(points[1:], middle(points)) > _LEAST_DIFFERENCE / 2).sum() < 2:
            return 1
        counts = range(2, max(2, self._most_clusters()) + 1)
        clear = [count for count in counts if self.division(count).distinct and self.division(count).overlap]
        return min([1, *clear], key=lambda count: self.division(count).cost + _LEAST_GAIN * count)

    def _most_clusters(self) -> int:
        """A quick count that errs high, since a warm-up or a spike may get a cluster of its own."""
        points = self._sample[self._sound]
        counts = range(1, min(_MOST_SUBGRAPHS, len(points) // 2) + 1)
        centres = self._clusters(counts[-1])
        misfits = _misfit(distance(points[:, None], centres))

        def cost(count: int) -> float:
            to_centres = misfits[:, :count]
            return (
                float(to_centres.min(axis=1).sum())
                + _order_cost(to_centres.argmin(axis=1), count)
                + _LEAST_GAIN * count
            )

        return min(counts, key=cost)

    def _clusters(self, count: int) -> Array:
        """Typical tables, each chosen to bring the rest as near as can be to one of them."""
        points = self._sample[self._sound]
        if len(self._medoids) < count:
            misfits = _misfit(distance(points[:, None], points))
            while len(self._medoids) < count:
                nearest = misfits[self._medoids].min(axis=0, initial=np.inf)
                self._medoids.append(int(np.minimum(misfits, nearest).sum(axis=1).argmin()))
        centres: Array = points[self._medoids[:count]]
        return centres

    def _proposals(self, count: int) -> list[tuple[Array, bool]]:
        """Centres to try, each with whether they come in turns: by place in the first cycles, and by timings."""
        early = np.where(self._sound[:, None], self._sample, middle(self._sample[self._sound]))[: 6 * count]
        usual_tables = []
        for place in range(count):
            tables = early[place::count]
            usual_tables.append(middle(tables[1:] if len(tables) > 1 else tables))
        proposals = [(np.array(usual_tables), True)]
        if count == 1:
            return proposals
        clusters = self._clusters(count)
        order = cycle_of(_labels(self._sample, clusters, in_turns=False).tolist())
        if len(order) == count:
            proposals += [(clusters[order], True), (clusters, False)]
        return proposals

    def _score(self, centres: Array, in_turns: bool) -> Division:
        labels = _labels(self._sample, centres, in_turns)
        places = [np.flatnonzero((labels == label) & self._sound) for label in range(len(centres))]
        if not all(map(len, places)):
            return Division(centres, in_turns, np.inf, distinct=False, overlap=False)
        groups = [self._warmed(self._sample[indices]) for indices in places]
        residuals = list(map(_residuals, groups))
        cost = float(_misfit(np.concatenate(residuals)).sum()) + _order_cost(labels, len(centres))
        found = np.array(list(map(middle, groups)))
        # Where each has only one table, the first may be the warm-up of the next.
        compared = self._warmed(found.copy()) if len(labels) == len(found) else found
        gap = distance(compared[:, None], compared)[np.triu_indices(len(found), 1)].min(initial=np.inf)
        noise = max(map(middle, residuals))
        regular = len(labels) <= 1 or (in_turns and (np.diff(labels) % len(centres) == 1).mean() >= 0.75)
        apart = gap > max(_LEAST_DIFFERENCE, noise * (_APART_IN_TURNS if regular else _APART_IN_ANY_ORDER))
        near = (
            distance(self._sample[indices], centre) < gap / _APART_IN_ANY_ORDER
            for indices, centre in zip(places, found, strict=True)
        )
        distinct = apart and (regular or min(is_near.sum() for is_near in near) >= _FEWEST_TABLES)
        overlap = max(indices[0] for indices in places) < min(indices[-1] for indices in places)
        return Division(found, in_turns, cost, bool(distinct), bool(overlap))

    def _warmed(self, points: Array) -> Array:
        """The points, with the first brought down to the level of the rest, since a warm-up is slower in proportion."""
        if len(points) > 1:
            points[0] -= max(0, (points[0] - middle(points[1:]))[:-1].sum()) * self._weights
        return points


def cycle_of(labels: list[int]) -> list[int]:
    """The labels in their usual order: from the first, each time to the commonest follower that is left."""
    follows = Counter(pairwise(labels))
    left = list(dict.fromkeys(labels))
    order = [left.pop(0)]
    while left:
        order.append(max(left, key=lambda label: follows[order[-1], label]))
        left.remove(order[-1])
    return order


def _windows(count: int) -> Array:
    if count <= _WINDOWS * _WINDOW:
        return np.arange(count)
    starts = np.linspace(0, count - _WINDOW, _WINDOWS).astype(int)
    indices: Array = (starts[:, None] + np.arange(_WINDOW)).ravel()
    return indices


def _misfit(distances: Array) -> Array:
    costs: Array = 2 * np.log1p(distances / _NOISE_FLOOR)
    return costs


def _residuals(points: Array) -> Array:
    """How far each table is from the median of its neighbours."""
    if len(points) == 1:
        return np.array([_LEAST_DIFFERENCE])
    if len(points) <= len(_NEIGHBOURS):
        around = np.arange(len(points))[:, None] + np.arange(1, len(points))
    else:
        around = np.arange(len(points))[:, None] + _NEIGHBOURS
    return distance(points, middle(points[around % len(points)], axis=1))


def _order_cost(labels: Array, count: int) -> float:
    """What it takes to say each label, knowing the one before. A fixed cycle takes nearly nothing."""
    follows = np.bincount(labels[:-1] * count + labels[1:], minlength=count * count).reshape(count, count)
    seen = follows > 0
    return float(-(follows[seen] * np.log((follows / follows.sum(axis=1, keepdims=True).clip(1))[seen])).sum())


def _labels(points: Array, centres: Array, in_turns: bool) -> Array:
    if len(centres) == 1:
        return np.zeros(len(points), int)
    # A warm-up or a spike makes a table slower than its subgraph's usual one. Nothing makes it faster.
    faster = np.nansum((points[:, None] - centres)[..., :-1], axis=-1) < -_PLAINLY_FASTER
    misfits = _misfit(distance(points[:, None], centres)) + np.where(faster, _MOST_MISFIT, 0)
    if not in_turns:
        nearest: Array = misfits.argmin(axis=1)
        return nearest
    beyond_best = misfits - misfits.min(axis=1, keepdims=True)
    return np.array(_cheapest_path(np.minimum(beyond_best, _MOST_MISFIT).tolist()))


def _cheapest_path(costs: list[list[float]]) -> list[int]:
    """Viterbi: going on to the next subgraph is free, and a jump to any other costs a slip."""
    slots = range(len(costs[0]))
    totals = costs[0]
    origins = []
    for row in costs[1:]:
        least = min(totals)
        cheapest = totals.index(least)
        origins.append([(slot - 1) % len(slots) if totals[slot - 1] <= least + _SLIP else cheapest for slot in slots])
        totals = [min(totals[slot - 1], least + _SLIP) + row[slot] for slot in slots]
    path = [totals.index(min(totals))]
    for came_from in reversed(origins):
        path.append(came_from[path[-1]])
    return path[::-1]
