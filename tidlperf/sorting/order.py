"""What the order of a run's tables says about which subgraphs make one network.

A member is a subgraph's number, and a place is a table's index in the run. A cycle is the order in which a network's
subgraphs usually run. A gap is a spot where the log lost lines, so that whole tables may be missing there.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import mode

from msgspec import Struct

from tidlperf.sorting import costs
from tidlperf.sorting.equal_ids import usual_order
from tidlperf.sorting.frames import Frame
from tidlperf.sorting.types import SubgraphFrames


class CallPattern(Struct, frozen=True, order=True):
    """One way to count a network's inferences."""

    cost: float
    members: tuple[int, ...]  # its subgraphs, in run order
    calls_per_inference: tuple[float, ...]
    inferences: int
    has_varying_calls: bool = False  # the subgraphs are not all called once an inference
    may_lack_tables: bool = False  # so the calls per inference may be wrong


def _frames_with_gaps(subgraph: SubgraphFrames) -> Iterator[Frame]:
    """The subgraph's tables in which the log lost lines. Whole tables may have been lost at the same spot."""
    usual_rows = mode(frame.layout.row_count for frame in subgraph.frames)
    for frame in subgraph.frames:
        # Extra rows that no printed sum confirms mean that a gap joined the start of one table to the end of another.
        spliced = not frame.matches_printed_sum and frame.layout.row_count > usual_rows
        if subgraph.is_whole(frame) and not (frame.looks_damaged or spliced):
            continue
        # A single doubled or unreadable row is damage, but it does not show that lines were lost.
        missing_ids = len(subgraph.ids - frame.layout.ids)
        only_one_row_doubled = (
            frame.fault == "row-twice" and frame.layout.row_count == usual_rows + 1 and not missing_ids
        )
        # A `broken_line` that is the table's own first line marks an unfinished table, and not an unreadable row.
        has_unreadable_row = frame.table.broken_line not in (None, frame.table.line)
        only_one_row_broken = has_unreadable_row and missing_ids <= 1 and frame.layout.row_count <= len(subgraph.ids)
        if not (only_one_row_doubled or only_one_row_broken):
            yield frame


class SubgraphOrder:
    """A run as the sequence of its subgraphs, which are numbered as they first appear."""

    def __init__(self, frames: Sequence[Frame], subgraphs: Sequence[SubgraphFrames], unread: set[int]) -> None:
        """`unread` has the places after which a table could not be read."""
        place = {frame: index for index, frame in enumerate(frames)}
        self.subgraphs = sorted(subgraphs, key=lambda subgraph: place[subgraph.frames[0]])
        # For each member, the places of its tables in ascending order.
        self.table_positions = [[place[frame] for frame in subgraph.frames] for subgraph in self.subgraphs]
        self._gaps = {place[frame] for subgraph in subgraphs for frame in _frames_with_gaps(subgraph)}
        self._gaps.discard(len(frames) - 1)  # a cut last table is only the end of the log
        # Tables that were lost before every subgraph had appeared make the order of first appearance misleading.
        all_seen_at = self.table_positions[-1][0]  # the first table of the last subgraph to appear
        self._start_is_damaged = any(gap < all_seen_at for gap in self._gaps | unread)

    def possible_rotations(self, members: Sequence[int]) -> list[list[int]]:
        """Every rotation of the members' cycle, if damage at the start hides which one ran first. Otherwise none."""
        if not self._start_is_damaged:
            return []
        cycle = usual_order([member for _, member in self._calls(members)])
        return [cycle[start:] + cycle[:start] for start in range(len(cycle))]

    def _calls(self, members: Sequence[int]) -> list[tuple[int, int]]:
        """The members' tables in the run's order, each as its place and its member."""
        return sorted((place, member) for member in members for place in self.table_positions[member])

    def _cycle(self, calls: list[tuple[int, int]]) -> tuple[int, ...]:
        """The members in their usual order, starting with the first one seen. `calls` is as `_calls` gives it.

        If the log's start is damaged, the first one seen may not be the first to run. The cycle then starts with the
        member that most often comes right after another network's table.
        """
        cycle = usual_order([member for _, member in calls])
        if not self._start_is_damaged:
            return tuple(cycle)
        after_others: Counter[int] = Counter()
        for (previous_place, _), (place, member) in pairwise(calls):
            if place > previous_place + 1:  # another network's table lies between the two
                after_others[member] += 1
        start = max(range(len(cycle)), key=lambda slot: after_others[cycle[slot]])
        return (*cycle[start:], *cycle[:start])

    def never_ran_together(self, members: Sequence[int]) -> bool:
        """Whether one member was over before another began, in a log that is long enough to show it."""
        first_to_end = min((self.table_positions[member] for member in members), key=lambda places: places[-1])
        last_to_start = max((self.table_positions[member] for member in members), key=lambda places: places[0])
        # With three tables or fewer (`A B`, `A A B`), even the subgraphs of one network may not overlap.
        has_enough_tables = len(first_to_end) + len(last_to_start) > 3
        return first_to_end[-1] < last_to_start[0] and has_enough_tables

    def is_always_interrupted(self, pattern: CallPattern) -> bool:
        """Whether another network's table lies inside each of this network's inferences, of which there are several."""
        slot = {member: index for index, member in enumerate(pattern.members)}
        interruptions = 0
        for (previous_place, previous), (place, member) in pairwise(self._calls(pattern.members)):
            is_same_inference = slot[member] > slot[previous]
            if is_same_inference and place > previous_place + 1:
                interruptions += 1
        return interruptions >= max(2, pattern.inferences - 1)  # the log may end before the last one's interruption

    def patterns(self, members: Sequence[int], *, start_seen: bool) -> Iterator[CallPattern]:
        """The ways to count the inferences of a network of these members.

        The first pattern calls each member once an inference, and takes a skipped member as a lost table. If any were
        skipped, further patterns assume that the calls vary instead. `start_seen` says that the log has the run's
        start.
        """
        if len(members) == 1:
            yield CallPattern(
                0, tuple(members), calls_per_inference=(1,), inferences=len(self.table_positions[members[0]])
            )
            return
        calls = self._calls(members)
        cycle = self._cycle(calls)
        slot = {member: index for index, member in enumerate(cycle)}
        lost = 0
        unexplained = 0  # the lost tables that no gap in the log accounts for
        inferences = 1
        for (previous_place, previous), (place, member) in pairwise(calls):
            # The number of members that the cycle has between these two.
            skipped = (slot[member] - slot[previous] - 1) % len(cycle)
            if skipped:
                lost += skipped
                if self._gaps.isdisjoint(range(previous_place, place + 1)):
                    unexplained += skipped
            if slot[member] <= slot[previous]:  # the cycle starts again
                inferences += 1
        yield CallPattern(
            costs.LOST_TABLE * unexplained, cycle, (1,) * len(cycle), inferences, may_lack_tables=unexplained > 0
        )
        if not lost:
            return
        # With varying calls, one member (the opener) is taken to start each inference. The first member is the likelier
        # opener if the log has the run's start. Otherwise the rarest member is.
        first = cycle[0]
        rarest = min(cycle, key=lambda member: len(self.table_positions[member]))
        for opener in dict.fromkeys((first, rarest)):
            is_likelier = opener == first if start_seen else opener != first
            cost = costs.VARYING_CALLS
            if not is_likelier:
                cost += costs.UNLIKELY_START
            yield self._varying_pattern(cost, cycle, opener)

    def _varying_pattern(self, cost: float, cycle: tuple[int, ...], opener: int) -> CallPattern:
        """The pattern in which each table of `opener` starts an inference, and the others run as often as seen."""
        openings = self.table_positions[opener]
        calls_per_inference = []
        for member in cycle:
            tables_by_inference = Counter(bisect_right(openings, place) for place in self.table_positions[member])
            # A log may begin or end in mid-inference, which must not make a subgraph's one call a fraction.
            is_in_every_whole_inference = all(tables_by_inference[number] for number in range(1, len(openings)))
            is_called_once = is_in_every_whole_inference and max(tables_by_inference.values()) == 1
            calls_per_inference.append(1 if is_called_once else len(self.table_positions[member]) / len(openings))
        # The calls were counted from the tables, so a gap in the log may have made a count too low.
        may_lack_tables = any(self._gaps.intersection(self.table_positions[member]) for member in cycle)
        return CallPattern(
            cost,
            cycle,
            tuple(calls_per_inference),
            len(openings),
            has_varying_calls=True,
            may_lack_tables=may_lack_tables,
        )
