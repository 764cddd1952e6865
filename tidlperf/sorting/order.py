"""What the order of a run's tables says about some subgraphs being one network."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import mode

from msgspec import Struct

from tidlperf.sorting import costs
from tidlperf.sorting.equal_ids import cycle_of
from tidlperf.sorting.frames import Frame
from tidlperf.sorting.types import SubgraphFrames


class CallPattern(Struct, frozen=True, order=True):
    """One way to count a network's inferences."""

    cost: float
    members: tuple[int, ...]  # its subgraphs, in run order
    calls_per_inference: tuple[float, ...]
    inferences: int
    varies: bool = False
    unsure: bool = False  # tables may be missing, and the count does not know


def _frames_with_gaps(subgraph: SubgraphFrames) -> Iterator[Frame]:
    """The subgraph's tables in which the log has a gap, where whole tables may have gone too."""
    usual_rows = mode(frame.layout.rows for frame in subgraph.frames)
    for frame in subgraph.frames:
        spliced = not frame.vouched and frame.layout.rows > usual_rows
        if subgraph.is_whole(frame) and not (frame.looks_damaged or spliced):
            continue
        # Damage to a single row shows no gap in the log.
        lacking = len(subgraph.ids - frame.layout.ids)
        row_twice = frame.fault == "row-twice" and frame.layout.rows == usual_rows + 1 and not lacking
        broken = frame.table.broken_line not in (None, frame.table.line)
        row_broken = broken and lacking <= 1 and frame.layout.rows <= len(subgraph.ids)
        if not (row_twice or row_broken):
            yield frame


class Order:
    """A run as the sequence of its subgraphs, which are numbered as they first appear.

    A member is a subgraph's number, and a place is a table's index in the run.
    """

    def __init__(self, frames: Sequence[Frame], subgraphs: Sequence[SubgraphFrames], unread: set[int]) -> None:
        """`unread` has the places after which a table could not be read."""
        place = {frame: index for index, frame in enumerate(frames)}
        self.subgraphs = sorted(subgraphs, key=lambda subgraph: place[subgraph.frames[0]])
        self.places = [[place[frame] for frame in subgraph.frames] for subgraph in self.subgraphs]
        self._gaps = {place[frame] for subgraph in subgraphs for frame in _frames_with_gaps(subgraph)}
        self._gaps.discard(len(frames) - 1)  # the log only ends there
        # Tables that were lost before every subgraph had appeared make the order of first appearance misleading.
        all_seen_at = self.places[-1][0]
        self._start_is_damaged = any(gap < all_seen_at for gap in self._gaps | unread)

    def other_orders(self, members: Sequence[int]) -> list[list[int]]:
        """The members' usual cycle, started from each of them, where damage hides which came first."""
        if not self._start_is_damaged:
            return []
        cycle = cycle_of([member for _, member in self._calls(members)])
        return [cycle[start:] + cycle[:start] for start in range(len(cycle))]

    def _calls(self, members: Sequence[int]) -> list[tuple[int, int]]:
        """The members' tables in the run's order, each as its place and its member."""
        return sorted((place, member) for member in members for place in self.places[member])

    def _cycle(self, calls: list[tuple[int, int]]) -> tuple[int, ...]:
        """The members in their usual order, from the first one seen.

        After a damaged start, it begins with the member that most often follows another network's table.
        """
        cycle = cycle_of([member for _, member in calls])
        if not self._start_is_damaged:
            return tuple(cycle)
        after_others: Counter[int] = Counter()
        for (previous_place, _), (place, member) in pairwise(calls):
            if place > previous_place + 1:
                after_others[member] += 1
        start = max(range(len(cycle)), key=lambda slot: after_others[cycle[slot]])
        return (*cycle[start:], *cycle[:start])

    def never_together(self, members: Sequence[int]) -> bool:
        """Whether one member was over before another began, in a log that is long enough to show it."""
        earliest_end = min((self.places[member] for member in members), key=lambda places: places[-1])
        latest_start = max((self.places[member] for member in members), key=lambda places: places[0])
        return earliest_end[-1] < latest_start[0] and len(earliest_end) + len(latest_start) > 3

    def patterns(self, members: Sequence[int], *, start_seen: bool) -> Iterator[CallPattern]:
        """The ways to count the inferences of a network of these members.

        The first calls each member once an inference, and takes a skipped one as a lost table. Where any are skipped,
        the others call each as often as it was seen. `start_seen` says that the log has the run's start.
        """
        if len(members) == 1:
            yield CallPattern(0, tuple(members), calls_per_inference=(1,), inferences=len(self.places[members[0]]))
            return
        calls = self._calls(members)
        cycle = self._cycle(calls)
        slot = {member: index for index, member in enumerate(cycle)}
        lost = 0
        unexplained = 0  # the lost tables that no gap in the log accounts for
        inferences = 1
        for (previous_place, previous), (place, member) in pairwise(calls):
            skipped = (slot[member] - slot[previous] - 1) % len(cycle)
            if skipped:
                lost += skipped
                if self._gaps.isdisjoint(range(previous_place, place + 1)):
                    unexplained += skipped
            if slot[member] <= slot[previous]:  # the cycle starts again
                inferences += 1
        yield CallPattern(costs.LOST_TABLE * unexplained, cycle, (1,) * len(cycle), inferences, unsure=unexplained > 0)
        if not lost:
            return
        # An inference is counted by the first member, or by the rarest: the likelier one where the start is missing.
        first = cycle[0]
        rarest = min(cycle, key=lambda member: len(self.places[member]))
        for opener in dict.fromkeys((first, rarest)):
            is_likelier = opener == first if start_seen else opener != first
            cost = costs.VARYING_CALLS
            if not is_likelier:
                cost += costs.RARE_OPENER
            yield self._varying_pattern(cost, cycle, opener)

    def _varying_pattern(self, cost: float, cycle: tuple[int, ...], opener: int) -> CallPattern:
        """The pattern in which each table of `opener` starts an inference, and the others run as often as seen."""
        openings = self.places[opener]
        calls_per_inference = []
        for member in cycle:
            by_inference = Counter(bisect_right(openings, place) for place in self.places[member])
            # A log may begin or end in mid-inference, which must not make a subgraph's one call a fraction.
            is_in_each_whole_one = all(by_inference[number] for number in range(1, len(openings)))
            is_called_once = is_in_each_whole_one and max(by_inference.values()) == 1
            calls_per_inference.append(1 if is_called_once else len(self.places[member]) / len(openings))
        unsure = any(self._gaps.intersection(self.places[member]) for member in cycle)
        return CallPattern(cost, cycle, tuple(calls_per_inference), len(openings), varies=True, unsure=unsure)
