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
_EARLY_TURNS = 6  # from which a division by position takes its centres
_REGULAR_SHARE = 0.75  # of the tables must come in their turn, for the order to count as fixed
_NEIGHBOURS = (-4, -3, -2, -1, 1, 2, 3, 4)
# One unlike table is cheaper than leaving the cycle and coming back, and dearer than leaving it once.
_MOST_MISFIT, _SLIP = 4.0, 3.0


class Division(Struct, frozen=True):
    """One way to divide the tables among several subgraphs."""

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
        by_all_layers = cycles is None
        if cycles is None:
            cycles = cycles_of(whole.frames, whole.ids)
        timings = signatures(cycles)
        # A later part of a merged model is another subgraph, however it is timed. So a point ends with that place.
        places_in_call = np.array([frame.table.place_in_call for frame in whole.frames])
        self._points = np.column_stack([timings.points, places_in_call])
        self._weights = np.append(timings.weights, 0)
        self._sample = self._points[_sample_indices(len(whole.frames))]
        self._is_whole = ~np.isnan(self._sample).any(axis=1)  # for each sampled table: it lost no rows
        self._divisions: dict[int, Division] = {}
        self._medoids: list[int] = []
        self.subgraph_count = self._count_by_timings()  # as the timings alone show it
        self.differ_in_several_layers = self.subgraph_count > 1
        if self.subgraph_count > 1 and by_all_layers and cycles.shape[1] > 2:
            self._allow_one_varying_layer(cycles)

    def _allow_one_varying_layer(self, cycles: Array) -> None:
        """Counts tables that differ in one layer alone as one subgraph, since a layer's time may follow the scene.

        Where that layer alternates between two steady levels, the count stands.
        """
        layer = most_varying(cycles[1:])
        without_layer = EqualIds(self.whole, np.delete(cycles, layer, axis=1))
        self.differ_in_several_layers = without_layer.differ_in_several_layers
        if self.differ_in_several_layers:
            return
        even_and_odd = cycles[2::2, layer], cycles[3::2, layer]  # after the warm-up of each
        if not all(len(half) > 1 and is_steady(half) for half in even_and_odd):
            self.subgraph_count = 1

    @property
    def most_subgraphs(self) -> int:
        """The most subgraphs that the tables can be divided into: one for each whole table of the sample."""
        return max(1, int(self._is_whole.sum()))

    def division(self, count: int) -> Division:
        """The cheapest division into `count` subgraphs, of those that either timings or a fixed order support."""
        if count not in self._divisions:
            proposed = (self._score(centres, in_turns=in_turns) for centres, in_turns in self._proposals(count))
            allowed = [division for division in proposed if division.distinct or division.in_turns]
            self._divisions[count] = min(allowed, key=lambda division: division.cost)
        return self._divisions[count]

    def subgraphs(self, count: int) -> list[SubgraphFrames]:
        """The tables, divided into `count` subgraphs. One that gets no table is left out."""
        if count == 1:
            return [self.whole]
        division = self.division(count)
        divided = [replace(self.whole, frames=[]) for _ in range(count)]
        labels = _labels(self._points, division.centres, in_turns=division.in_turns)
        for frame, label in zip(self.whole.frames, labels.tolist(), strict=True):
            divided[label].frames.append(frame)
        return [subgraph for subgraph in divided if subgraph.frames]

    def _count_by_timings(self) -> int:
        """How many subgraphs the timings alone show."""
        points = self._sample[self._is_whole]
        if len(points) < 4:
            return 1
        # Most logs end here: but for a warm-up, their tables are all alike.
        is_unusual = distance(points[1:], middle(points)) > _LEAST_DIFFERENCE / 2
        if is_unusual.sum() < 2:
            return 1
        counts = range(2, max(2, self._most_clusters()) + 1)
        clear = [count for count in counts if self.division(count).distinct and self.division(count).overlap]
        return min([1, *clear], key=lambda count: self.division(count).cost + _LEAST_GAIN * count)

    def _most_clusters(self) -> int:
        """A quick count of the subgraphs. It errs high, since a warm-up or a spike may get a cluster of its own."""
        points = self._sample[self._is_whole]
        counts = range(1, min(_MOST_SUBGRAPHS, len(points) // 2) + 1)
        centres = self._clusters(counts[-1])
        misfits = _misfit(distance(points[:, None], centres))

        def cost(count: int) -> float:
            to_centres = misfits[:, :count]
            timing_cost = float(to_centres.min(axis=1).sum())
            labels = to_centres.argmin(axis=1)
            return timing_cost + _order_cost(labels, count) + _LEAST_GAIN * count

        return min(counts, key=cost)

    def _clusters(self, count: int) -> Array:
        """The points of `count` typical tables (medoids). Each is chosen to bring all tables nearest to one of them."""
        points = self._sample[self._is_whole]
        if len(self._medoids) < count:
            misfits = _misfit(distance(points[:, None], points))
            while len(self._medoids) < count:
                nearest = misfits[self._medoids].min(axis=0, initial=np.inf)
                cost_if_added = np.minimum(misfits, nearest).sum(axis=1)
                self._medoids.append(int(cost_if_added.argmin()))
        centres: Array = points[self._medoids[:count]]
        return centres

    def _proposals(self, count: int) -> list[tuple[Array, bool]]:
        """Centres to try for `count` subgraphs, each with whether they come in turns.

        The first takes every `count`th of the early tables as one subgraph. The others cluster the timings.
        """
        usual = middle(self._sample[self._is_whole])
        filled_in = np.where(self._is_whole[:, None], self._sample, usual)
        early = filled_in[: _EARLY_TURNS * count]
        by_position = []
        for position in range(count):
            tables = early[position::count]
            after_warm_up = tables[1:] if len(tables) > 1 else tables
            by_position.append(middle(after_warm_up))
        proposals = [(np.array(by_position), True)]
        if count == 1:
            return proposals
        clusters = self._clusters(count)
        order = cycle_of(_labels(self._sample, clusters, in_turns=False).tolist())
        if len(order) == count:
            proposals += [(clusters[order], True), (clusters, False)]
        return proposals

    def _score(self, centres: Array, *, in_turns: bool) -> Division:
        """The division that gives each sampled table to one of `centres`. Its cost is infinite if one gets none."""
        count = len(centres)
        labels = _labels(self._sample, centres, in_turns=in_turns)
        members = [np.flatnonzero((labels == label) & self._is_whole) for label in range(count)]
        if not all(map(len, members)):
            return Division(centres, in_turns, np.inf, distinct=False, overlap=False)
        groups = [self._level_warm_up(self._sample[indices]) for indices in members]
        residuals = list(map(_residuals, groups))
        cost = float(_misfit(np.concatenate(residuals)).sum()) + _order_cost(labels, count)
        medians = np.array(list(map(middle, groups)))
        compared = medians
        if len(labels) == count:  # each has only one table, so the first may be the warm-up of the next
            compared = self._level_warm_up(medians.copy())
        pair_distances = distance(compared[:, None], compared)[np.triu_indices(count, 1)]
        least_gap = pair_distances.min(initial=np.inf)
        noise = max(map(middle, residuals))
        is_next_in_turn = np.diff(labels) % count == 1
        if len(labels) <= 1 or (in_turns and is_next_in_turn.mean() >= _REGULAR_SHARE):
            distinct = least_gap > max(_LEAST_DIFFERENCE, noise * _APART_IN_TURNS)
        else:
            is_apart = least_gap > max(_LEAST_DIFFERENCE, noise * _APART_IN_ANY_ORDER)
            near_counts = (
                (distance(self._sample[indices], centre) < least_gap / _APART_IN_ANY_ORDER).sum()
                for indices, centre in zip(members, medians, strict=True)
            )
            distinct = is_apart and min(near_counts) >= _FEWEST_TABLES
        overlap = max(indices[0] for indices in members) < min(indices[-1] for indices in members)
        return Division(medians, in_turns, cost, bool(distinct), bool(overlap))

    def _level_warm_up(self, points: Array) -> Array:
        """Brings the first point down to the level of the rest, in place, since a warm-up is slower in proportion."""
        if len(points) > 1:
            excess = (points[0] - middle(points[1:]))[:-1].sum()  # the last coordinate is no timing
            points[0] -= max(0, excess) * self._weights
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


def _sample_indices(count: int) -> Array:
    """The indices of the tables to judge by, out of `count`: all of them, or a few evenly spread windows."""
    if count <= _WINDOWS * _WINDOW:
        return np.arange(count)
    starts = np.linspace(0, count - _WINDOW, _WINDOWS).astype(int)
    indices: Array = (starts[:, None] + np.arange(_WINDOW)).ravel()
    return indices


def _misfit(distances: Array) -> Array:
    """The cost of tables that lie at these distances from what is expected. It grows with the logarithm."""
    costs: Array = 2 * np.log1p(distances / _NOISE_FLOOR)
    return costs


def _residuals(points: Array) -> Array:
    """How far each table is from the median of its neighbours."""
    if len(points) == 1:
        return np.array([_LEAST_DIFFERENCE])
    if len(points) <= len(_NEIGHBOURS):  # all the others are its neighbours
        around = np.arange(len(points))[:, None] + np.arange(1, len(points))
    else:
        around = np.arange(len(points))[:, None] + _NEIGHBOURS
    neighbours = points[around % len(points)]  # the ends wrap around
    return distance(points, middle(neighbours, axis=1))


def _order_cost(labels: Array, count: int) -> float:
    """The entropy of the labels, each given the one before. A fixed cycle costs nearly nothing."""
    # follows[a, b] is how often the label b comes right after a.
    follows = np.bincount(labels[:-1] * count + labels[1:], minlength=count * count).reshape(count, count)
    chances = follows / follows.sum(axis=1, keepdims=True).clip(1)
    seen = follows > 0
    return float(-(follows[seen] * np.log(chances[seen])).sum())


def _labels(points: Array, centres: Array, *, in_turns: bool) -> Array:
    """The index of each point's centre: the nearest one, or `in_turns` the best fit that mostly keeps their order."""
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
    """The cheapest subgraph for each table, by the Viterbi algorithm. `costs` has a table's cost in each subgraph.

    Going on to the next subgraph is free, and a jump to any other costs `_SLIP`.
    """
    count = len(costs[0])
    slots = range(count)
    totals = costs[0]  # of the cheapest path that ends in each subgraph
    origins = []  # for each later table: the subgraph before it on each of those paths
    for row in costs[1:]:
        least = min(totals)
        cheapest = totals.index(least)
        by_jump = least + _SLIP
        origins.append([(slot - 1) % count if totals[slot - 1] <= by_jump else cheapest for slot in slots])
        totals = [min(totals[slot - 1], by_jump) + row[slot] for slot in slots]
    path = [totals.index(min(totals))]
    for came_from in reversed(origins):
        path.append(came_from[path[-1]])
    return path[::-1]
