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


def _with_lost_lines(subgraph: SubgraphFrames) -> Iterator[Frame]:
    """The subgraph's tables in which the log has a gap, where whole tables may have gone too."""
    usual_rows = mode(frame.layout.rows for frame in subgraph.frames)
    for frame in subgraph.frames:
        spliced = not frame.vouched and frame.layout.rows > usual_rows
        if subgraph.is_whole(frame) and not (frame.looks_damaged or spliced):
            continue
        lacking = len(subgraph.ids - frame.layout.ids)
        row_twice = frame.fault == "row-twice" and frame.layout.rows == usual_rows + 1 and not lacking
        broken = frame.table.broken_line not in (None, frame.table.line)
        row_broken = broken and lacking <= 1 and frame.layout.rows <= len(subgraph.ids)
        if not (row_twice or row_broken):
            yield frame


class Order:
    """A run as the sequence of its subgraphs, which are numbered as they first appear."""

    def __init__(self, frames: Sequence[Frame], subgraphs: Sequence[SubgraphFrames], unread: set[int]) -> None:
        place = {frame: index for index, frame in enumerate(frames)}
        self.subgraphs = sorted(subgraphs, key=lambda subgraph: place[subgraph.frames[0]])
        self.places = [[place[frame] for frame in subgraph.frames] for subgraph in self.subgraphs]
        self._gaps = {place[frame] for subgraph in subgraphs for frame in _with_lost_lines(subgraph)}
        self._gaps.discard(len(frames) - 1)  # the log only ends there
        # Tables that were lost before every subgraph had appeared make the order of first appearance misleading.
        self._start_is_damaged = any(gap < self.places[-1][0] for gap in self._gaps | unread)

    def other_orders(self, members: Sequence[int]) -> list[list[int]]:
        """The members' usual cycle, started from each of them, where damage hides which came first."""
        cycle = cycle_of([member for _, member in self._calls(members)]) if self._start_is_damaged else []
        return [cycle[start:] + cycle[:start] for start in range(len(cycle))]

    def _calls(self, members: Sequence[int]) -> list[tuple[int, int]]:
        return sorted((place, member) for member in members for place in self.places[member])

    def _cycle(self, calls: list[tuple[int, int]]) -> tuple[int, ...]:
        """The calls' cycle, from the first subgraph; after a damaged start, from the one that most follows others."""
        cycle = cycle_of([member for _, member in calls])
        if not self._start_is_damaged:
            return tuple(cycle)
        after_others = Counter(member for (before, _), (place, member) in pairwise(calls) if place > before + 1)
        start = max(range(len(cycle)), key=lambda slot: after_others[cycle[slot]])
        return (*cycle[start:], *cycle[:start])

    def never_together(self, members: Sequence[int]) -> bool:
        """Whether one member was over before another began, in a log that is long enough to show it."""
        earliest_end = min((self.places[member] for member in members), key=lambda places: places[-1])
        latest_start = max((self.places[member] for member in members), key=lambda places: places[0])
        return earliest_end[-1] < latest_start[0] and len(earliest_end) + len(latest_start) > 3

    def patterns(self, members: Sequence[int], start_seen: bool) -> Iterator[CallPattern]:
        """Each subgraph once an inference, with any gaps as lost tables; or each as often as it was seen."""
        if len(members) == 1:
            yield CallPattern(0, tuple(members), (1,), len(self.places[members[0]]))
            return
        calls = self._calls(members)
        cycle = self._cycle(calls)
        slot = {member: index for index, member in enumerate(cycle)}
        lost = unexplained = 0
        inferences = 1
        for (before, earlier), (after, later) in pairwise(calls):
            if skipped := (slot[later] - slot[earlier] - 1) % len(cycle):
                lost += skipped
                if not self._gaps.intersection(range(before, after + 1)):
                    unexplained += skipped
            if slot[later] <= slot[earlier]:
                inferences += 1
        yield CallPattern(costs.LOST_TABLE * unexplained, cycle, (1,) * len(cycle), inferences, unsure=unexplained > 0)
        if lost:
            rarest = min(cycle, key=lambda member: len(self.places[member]))
            for opener in dict.fromkeys((cycle[0], rarest)):
                is_usual = opener == cycle[0] if start_seen else opener != cycle[0]
                cost = costs.VARYING_CALLS + (0 if is_usual else costs.RARE_OPENER)
                yield self._as_seen(cost, cycle, opener)

    def _as_seen(self, cost: float, cycle: tuple[int, ...], opener: int) -> CallPattern:
        openings = self.places[opener]
        calls = []
        for member in cycle:
            each = Counter(bisect_right(openings, place) for place in self.places[member])
            # A log may begin or end in mid-inference, which must not make a subgraph's one call a fraction.
            once = max(each.values()) == 1 and all(each[number] for number in range(1, len(openings)))
            calls.append(1 if once else len(self.places[member]) / len(openings))
        unsure = any(self._gaps.intersection(self.places[member]) for member in cycle)
        return CallPattern(cost, cycle, tuple(calls), len(openings), varies=True, unsure=unsure)
