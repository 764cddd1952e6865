"""Divides tables with equal ids among subgraphs, by their timings and their order.

Each table is a point: its timing signature, in which a distance of 0.1 is a difference of about 10%. A centre is a
subgraph's typical point, and a table's label is the index of its subgraph. Subgraphs come in turns if they run in a
fixed, repeating order. A whole table is one that lost no rows.

The best division is the one with the shortest description (minimum description length). It pays for each table's
difference from its neighbours of the same subgraph, and for the order of the subgraphs. The differences count by their
logarithm, so the log's own noise is the reference, and a spike or a lasting step costs little.
"""

from collections import Counter
from itertools import pairwise

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tidlperf.sorting.signatures import (
    cycles_by_layer,
    distance,
    fast_median,
    is_steady,
    most_varying_layer,
    signatures,
)
from tidlperf.sorting.types import SubgraphFrames
from tidlperf.trace.types import Array

_NOISE_FLOOR = 0.005  # a distance below this costs next to nothing
_LEAST_DIFFERENCE = 0.02  # between two subgraphs that timings tell apart
_PLAINLY_FASTER = 0.1  # a table this much faster than a centre is unlikely to be of that subgraph
# How many times their own noise two subgraphs must differ by. Picking tables freely can make noise look like two.
_APART_IN_TURNS, _APART_IN_ANY_ORDER = 2, 6
_FEWEST_TABLES = 3  # of a subgraph that comes in no fixed order; fewer may be spikes
_LEAST_GAIN = 8  # the cost that a further subgraph must save, if only the timings speak for it
_MOST_SUBGRAPHS = 16  # that timings alone may find, which is also TIDL's limit
_WINDOWS, _WINDOW = 4, 60  # a long log is judged by this many windows of this many tables
_EARLY_TURNS = 6  # from which a division by position takes its centres
_REGULAR_SHARE = 0.75  # of the tables must come in their turn, for the order to count as fixed
_NEIGHBOURS = (-4, -3, -2, -1, 1, 2, 3, 4)
# The most that one ill-fitting table costs, and the cost of a jump out of the fixed order. So an odd table keeps its
# turn rather than take two jumps, but a lost table is followed with one jump.
_MOST_MISFIT, _JUMP_COST = 4.0, 3.0


class Division(Struct, frozen=True):
    """One way to divide the tables among several subgraphs."""

    centres: Array  # each subgraph's typical signature
    in_turns: bool  # the subgraphs run in the fixed order of `centres`
    cost: float
    has_distinct_timings: bool
    overlap: bool  # they ran over the same time, so this is no step from one timing to another


class EqualIds:
    """The tables of one set of ids."""

    def __init__(self, undivided: SubgraphFrames, cycles: Array | None = None) -> None:
        """`cycles` limits the comparison to some layers, one a column."""
        self.undivided = undivided
        by_all_layers = cycles is None
        if cycles is None:
            cycles = cycles_by_layer(undivided.frames, undivided.ids)
        timings = signatures(cycles)
        # The parts of a merged model print their tables in one call, and are different subgraphs whatever their
        # timings. So a table's position in its call is the last coordinate of its point.
        indices_in_call = np.array([frame.table.index_in_call for frame in undivided.frames])
        self._points = np.column_stack([timings.points, indices_in_call])
        self._weights = np.append(timings.weights, 0)  # a slowdown does not move that last coordinate
        self._sample = self._points[_sample_indices(len(undivided.frames))]
        self._is_whole = ~np.isnan(self._sample).any(axis=1)  # for each sampled table: it lost no rows
        self._divisions: dict[int, Division] = {}
        self._medoids: list[int] = []
        self.subgraph_count = self._count_by_timings()  # as the timings alone show it
        self.differ_in_several_layers = self.subgraph_count > 1
        if self.subgraph_count > 1 and by_all_layers and cycles.shape[1] > 2:
            self._allow_one_varying_layer(cycles)

    def _allow_one_varying_layer(self, cycles: Array) -> None:
        """Resets the count to one subgraph if the tables differ in only one layer, whose time may depend on the input.

        The count stands if that layer alternates between two steady levels, as it would for two subgraphs in turns.
        """
        layer = most_varying_layer(cycles[1:])  # the first table is the warm-up
        without_layer = EqualIds(self.undivided, np.delete(cycles, layer, axis=1))
        self.differ_in_several_layers = without_layer.differ_in_several_layers
        if self.differ_in_several_layers:
            return
        even_and_odd = cycles[2::2, layer], cycles[3::2, layer]  # tables 0 and 1 would be their warm-ups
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
            allowed = [division for division in proposed if division.has_distinct_timings or division.in_turns]
            self._divisions[count] = min(allowed, key=lambda division: division.cost)
        return self._divisions[count]

    def subgraphs(self, count: int) -> list[SubgraphFrames]:
        """The tables, divided into `count` subgraphs. One that gets no table is left out."""
        if count == 1:
            return [self.undivided]
        division = self.division(count)
        divided = [replace(self.undivided, frames=[]) for _ in range(count)]
        labels = _labels(self._points, division.centres, in_turns=division.in_turns)
        for frame, label in zip(self.undivided.frames, labels.tolist(), strict=True):
            divided[label].frames.append(frame)
        return [subgraph for subgraph in divided if subgraph.frames]

    def _count_by_timings(self) -> int:
        """How many subgraphs the timings alone show."""
        points = self._sample[self._is_whole]
        if len(points) < 4:  # two subgraphs need two tables each
            return 1
        # Most logs end here, because all their tables after the warm-up are alike, except for at most one spike.
        is_unusual = distance(points[1:], fast_median(points)) > _LEAST_DIFFERENCE / 2
        if is_unusual.sum() < 2:
            return 1
        counts = range(2, max(2, self._most_clusters()) + 1)
        # A count is credible if its subgraphs differ in timing and ran over the same time. Otherwise it could be one
        # subgraph whose time changed.
        credible_counts = [
            count for count in counts if self.division(count).has_distinct_timings and self.division(count).overlap
        ]
        return min([1, *credible_counts], key=lambda count: self.division(count).cost + _LEAST_GAIN * count)

    def _most_clusters(self) -> int:
        """A quick upper estimate of the number of subgraphs. A warm-up or a spike may get a cluster of its own."""
        points = self._sample[self._is_whole]
        counts = range(1, min(_MOST_SUBGRAPHS, len(points) // 2) + 1)
        # The centres are chosen one by one, so the first `count` of them are the centres for that count.
        centres = self._clusters(counts[-1])
        misfits = _misfit(distance(points[:, None], centres))

        def cost(count: int) -> float:
            to_centres = misfits[:, :count]
            timing_cost = float(to_centres.min(axis=1).sum())
            labels = to_centres.argmin(axis=1)
            return timing_cost + _order_cost(labels, count) + _LEAST_GAIN * count

        return min(counts, key=cost)

    def _clusters(self, count: int) -> Array:
        """The points of `count` typical tables (medoids), to serve as centres.

        They are chosen greedily: each new one is the table that most lowers the total misfit to the nearest medoid.
        """
        points = self._sample[self._is_whole]
        if len(self._medoids) < count:
            misfits = _misfit(distance(points[:, None], points))
            while len(self._medoids) < count:
                misfits_so_far = misfits[self._medoids].min(axis=0, initial=np.inf)
                cost_if_added = np.minimum(misfits, misfits_so_far).sum(axis=1)
                self._medoids.append(int(cost_if_added.argmin()))
        centres: Array = points[self._medoids[:count]]
        return centres

    def _proposals(self, count: int) -> list[tuple[Array, bool]]:
        """Sets of centres to try for `count` subgraphs, each with whether the subgraphs come in turns.

        The first assumes strict turns, so that every `count`th early table is of one subgraph. The others take their
        centres from clustering the timings.
        """
        usual = fast_median(self._sample[self._is_whole])
        # A table that lost rows still takes its turn, so the median point stands in for it.
        filled_in = np.where(self._is_whole[:, None], self._sample, usual)
        early = filled_in[: _EARLY_TURNS * count]
        by_position = []
        for position in range(count):
            tables = early[position::count]
            after_warm_up = tables[1:] if len(tables) > 1 else tables
            by_position.append(fast_median(after_warm_up))
        proposals = [(np.array(by_position), True)]
        if count == 1:
            return proposals
        clusters = self._clusters(count)
        order = usual_order(_labels(self._sample, clusters, in_turns=False).tolist())
        if len(order) == count:  # every cluster got a table
            proposals += [(clusters[order], True), (clusters, False)]
        return proposals

    def _score(self, centres: Array, *, in_turns: bool) -> Division:
        """The division that gives each sampled table to one of `centres`. Its cost is infinite if one gets none."""
        count = len(centres)
        labels = _labels(self._sample, centres, in_turns=in_turns)
        indices_by_subgraph = [np.flatnonzero((labels == label) & self._is_whole) for label in range(count)]
        if not all(map(len, indices_by_subgraph)):
            return Division(centres, in_turns, np.inf, has_distinct_timings=False, overlap=False)
        points_by_subgraph = [self._level_warm_up(self._sample[indices]) for indices in indices_by_subgraph]
        residuals = list(map(_residuals, points_by_subgraph))
        cost = float(_misfit(np.concatenate(residuals)).sum()) + _order_cost(labels, count)
        medians = np.array(list(map(fast_median, points_by_subgraph)))
        # The subgraphs are distinct if the two most alike are further apart than the noise explains.
        compared = medians
        if len(labels) == count:  # each subgraph has one table, so the first may just be a warm-up of the others
            compared = self._level_warm_up(medians.copy())
        pair_distances = distance(compared[:, None], compared)[np.triu_indices(count, 1)]
        least_gap = pair_distances.min(initial=np.inf)
        noise = max(map(fast_median, residuals))
        is_next_in_turn = np.diff(labels) % count == 1
        if len(labels) <= 1 or (in_turns and is_next_in_turn.mean() >= _REGULAR_SHARE):
            distinct = least_gap > max(_LEAST_DIFFERENCE, noise * _APART_IN_TURNS)
        else:
            # With no fixed order, noise is easily divided into groups. So the gap must be wider, and each subgraph
            # needs several tables close to its median.
            is_apart = least_gap > max(_LEAST_DIFFERENCE, noise * _APART_IN_ANY_ORDER)
            near_counts = (
                (distance(self._sample[indices], centre) < least_gap / _APART_IN_ANY_ORDER).sum()
                for indices, centre in zip(indices_by_subgraph, medians, strict=True)
            )
            distinct = is_apart and min(near_counts) >= _FEWEST_TABLES
        # They overlap in time if every subgraph began before any of them ended.
        overlap = max(indices[0] for indices in indices_by_subgraph) < min(
            indices[-1] for indices in indices_by_subgraph
        )
        return Division(medians, in_turns, cost, bool(distinct), bool(overlap))

    def _level_warm_up(self, points: Array) -> Array:
        """Scales the first point's timings down to the level of the others, in place, and returns the points.

        The first table is the warm-up, which is slower in every layer by about the same factor. Each timing in a point
        is log(cycles) times a weight, so a slowdown by f adds log(f) times its weight to each. The weights add up to 1,
        so those additions add up to log(f).
        """
        if len(points) > 1:
            differences = points[0] - fast_median(points[1:])
            log_of_slowdown = differences[:-1].sum()  # the last coordinate is no timing
            points[0] -= max(0, log_of_slowdown) * self._weights
        return points


def usual_order(labels: list[int]) -> list[int]:
    """The distinct labels in their usual order.

    It starts with the first label. Each next one is the unused label that most often follows the one before.
    """
    follows = Counter(pairwise(labels))
    unused = list(dict.fromkeys(labels))
    order = [unused.pop(0)]
    while unused:
        order.append(max(unused, key=lambda label: follows[order[-1], label]))
        unused.remove(order[-1])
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
    """How far each point is from the median of its neighbours in the list."""
    if len(points) == 1:
        return np.array([_LEAST_DIFFERENCE])  # a lone table has no neighbour, so it gets a fixed residual
    if len(points) <= len(_NEIGHBOURS):  # all the others are its neighbours
        neighbour_indices = np.arange(len(points))[:, None] + np.arange(1, len(points))
    else:
        neighbour_indices = np.arange(len(points))[:, None] + _NEIGHBOURS
    neighbours = points[neighbour_indices % len(points)]  # the ends wrap around
    return distance(points, fast_median(neighbours, axis=1))


def _order_cost(labels: Array, count: int) -> float:
    """The entropy of the labels, each given the one before. A fixed cycle costs nearly nothing."""
    # follows[a, b] is how often the label b comes right after a.
    follows = np.bincount(labels[:-1] * count + labels[1:], minlength=count * count).reshape(count, count)
    chances = follows / follows.sum(axis=1, keepdims=True).clip(1)
    seen = follows > 0
    return float(-(follows[seen] * np.log(chances[seen])).sum())


def _labels(points: Array, centres: Array, *, in_turns: bool) -> Array:
    """For each point, the index of the centre that it belongs to.

    That is the centre that fits best. With `in_turns`, the labels also follow the centres' order as far as they can.
    """
    if len(centres) == 1:
        return np.zeros(len(points), int)
    # A warm-up or a spike makes a table slower than its centre, but nothing makes it faster, so that costs extra. The
    # last coordinate is no timing, and is left out.
    faster = np.nansum((points[:, None] - centres)[..., :-1], axis=-1) < -_PLAINLY_FASTER
    misfits = _misfit(distance(points[:, None], centres)) + np.where(faster, _MOST_MISFIT, 0)
    if not in_turns:
        nearest: Array = misfits.argmin(axis=1)
        return nearest
    # Only the misfit beyond a table's best centre counts. It is capped, so that one odd table cannot break the order.
    beyond_best = misfits - misfits.min(axis=1, keepdims=True)
    return np.array(_cheapest_path(np.minimum(beyond_best, _MOST_MISFIT).tolist()))


def _cheapest_path(costs: list[list[float]]) -> list[int]:
    """The cheapest subgraph for each table, by the Viterbi algorithm. `costs` has a table's cost in each subgraph.

    Going on to the next subgraph is free, and a jump to any other costs `_JUMP_COST`.
    """
    count = len(costs[0])
    slots = range(count)
    totals = costs[0]  # of the cheapest path that ends in each subgraph
    origins = []  # for each later table: the subgraph before it on each of those paths
    for row in costs[1:]:
        least = min(totals)
        cheapest = totals.index(least)
        by_jump = least + _JUMP_COST
        # A subgraph is reached from the one before it (the last one, for slot 0), or by a jump from the cheapest.
        origins.append([(slot - 1) % count if totals[slot - 1] <= by_jump else cheapest for slot in slots])
        totals = [min(totals[slot - 1], by_jump) + row[slot] for slot in slots]
    # Trace the cheapest path back from its end.
    path = [totals.index(min(totals))]
    for came_from in reversed(origins):
        path.append(came_from[path[-1]])
    return path[::-1]
