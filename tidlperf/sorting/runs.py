"""Cuts logs into runs: one start of an application each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.sorting.equal_ids import EqualIds
from tidlperf.sorting.frames import Frame, Judge
from tidlperf.sorting.id_sets import group_by_ids
from tidlperf.trace.types import FAILURE_INDICATORS, CallSummary, Facts, Load, Log, LogSegment

_MOST_LOOKED_BACK = 16
_FEWEST_TANGLED, _TANGLED_SHARE = 3, 0.1  # fewer come of lost lines, which splice two tables now and then


class PlacedLoad(Struct, frozen=True):
    """A model's start-up lines, and where in the run they stand."""

    load: Load
    after_frames: int  # how many of the run's frames came before it


class Run:
    """One start of an application: its frames, and what it printed around them."""

    def __init__(
        self, log_name: str, frames: list[Frame], loads: list[PlacedLoad], summaries: list[CallSummary], facts: Facts
    ) -> None:
        self.log_name, self.frames, self.loads, self.summaries, self.facts = log_name, frames, loads, summaries, facts

    @cached_property
    def id_sets(self) -> list[EqualIds]:
        """The run's tables, grouped by their layer ids."""
        return list(map(EqualIds, group_by_ids(self.frames, self.log_name))) if self.frames else []

    @property
    def announced_subgraphs(self) -> int:
        """How many subgraphs the start-up lines announce. A model that gives no count has one."""
        return sum(placed.load.subgraphs or 1 for placed in self.loads)

    @property
    def seen_subgraphs(self) -> int:
        """How many subgraphs the ids and timings show, counted as start-up lines count them."""
        subgraphs = [subgraph for id_set in self.id_sets for subgraph in id_set.subgraphs(id_set.subgraph_count)]
        return sum(not subgraph.is_later_part for subgraph in subgraphs)

    @cached_property
    def has_two_writers(self) -> bool:
        """Whether many tables have rows out of order, as when two processes print at once.

        Where TIDL itself prints them in that order, a sum line agrees, or the same order recurs.
        """
        tangled = [frame for frame in self.frames if frame.layout.order is not None]
        tables_by_layout = Counter(frame.layout for frame in tangled if not frame.fault)
        is_tidls_order = any(frame.vouched or tables_by_layout[frame.layout] >= _FEWEST_TANGLED for frame in tangled)
        return not is_tidls_order and len(tangled) >= max(_FEWEST_TANGLED, _TANGLED_SHARE * len(self.frames))

    @property
    def unread_places(self) -> set[int]:
        """The places of the frames after which a table stood that could not be read."""
        places = set()
        for indicator in self.facts.indicators_of("unread-table", "lost-table"):
            frames_before = sum(frame.table.line < indicator.line for frame in self.frames)
            places.add(max(0, frames_before - 1))
        return places

    def followed_by(self, later: "Run") -> "Run":
        """This run and a later one, joined into one."""
        count = len(self.frames)
        later_loads = [PlacedLoad(placed.load, placed.after_frames + count) for placed in later.loads]
        later_summaries = [replace(summary, after_tables=summary.after_tables + count) for summary in later.summaries]
        facts = replace(
            self.facts,
            indicators=self.facts.indicators + later.facts.indicators,
            loops=later.facts.loops or self.facts.loops,
        )
        return Run(
            self.log_name, self.frames + later.frames, self.loads + later_loads, self.summaries + later_summaries, facts
        )


def measured_frames(logs: Sequence[Log]) -> tuple[dict[int, list[list[Frame]]], Counter[int]]:
    """Each segment's frames, and the count of tables that measured nothing. Both are by the log's index."""
    judge = Judge()
    unmeasured: Counter[int] = Counter()
    frames: dict[int, list[list[Frame]]] = {}
    for index, log in enumerate(logs):
        judged = [[judge.frame(table, index) for table in segment.tables] for segment in log.segments]
        frames[index] = [list(filter(None, segment_frames)) for segment_frames in judged]
        unmeasured[index] = sum(segment_frames.count(None) for segment_frames in judged)
    return frames, unmeasured


def find_runs(logs: Sequence[Log], frames: dict[int, list[list[Frame]]]) -> Iterator[Run]:
    """The runs of the tables that carry no label. `frames` has each segment's, by the log's index."""
    runs: list[Run] = []
    for index, log in enumerate(logs):
        if not log.rotated:
            yield from (run for run in runs if run.frames)
            runs = []
        for number, (segment, segment_frames) in enumerate(zip(log.segments, frames[index], strict=True)):
            unlabelled = [frame for frame in segment_frames if not frame.table.label]
            run = _as_run(log.source.name, segment, unlabelled)
            was_rotated_in_mid_run = number == 0 and runs and runs[-1].loads and not run.loads
            joined = 1 if was_rotated_in_mid_run else _runs_to_join(runs, run)
            for _ in range(joined):
                run = runs.pop().followed_by(run)
            runs.append(run)
    yield from (run for run in runs if run.frames)


def _as_run(log_name: str, segment: LogSegment, frames: list[Frame]) -> Run:
    """A segment as a run of its own. A model that offloads nothing prints no tables, and is left out."""
    loads = [PlacedLoad(load, 0) for load in segment.loads if load.subgraphs != 0]
    return Run(log_name, frames, loads, list(segment.summaries), segment.facts)


def _runs_to_join(earlier: list[Run], run: Run) -> int:
    """How many of the runs just before were only the start of this one.

    An application may load a model and call it once, load the next, and then call both. Its last segment then holds
    more subgraphs than it announces, with the ids that earlier segments had.
    """
    if not earlier or not run.loads:
        return 0
    surplus = run.seen_subgraphs - run.announced_subgraphs
    if surplus <= 0:
        return 0
    ids = {frame.layout.ids for frame in run.frames}
    folders = {placed.load.folder for placed in run.loads} - {None}
    joined = 0
    for count, before in enumerate(reversed(earlier[-_MOST_LOOKED_BACK:]), 1):
        is_loaded_again = any(placed.load.folder in folders for placed in before.loads)
        has_failed = before.facts.indicators_of(*FAILURE_INDICATORS)
        is_another_recording = before.facts.recording is not run.facts.recording
        if surplus <= 0 or not before.loads or is_loaded_again or has_failed or is_another_recording:
            break
        if not before.frames or any(frame.looks_damaged or frame.layout.ids in ids for frame in before.frames):
            joined = count
            surplus -= before.announced_subgraphs
    return joined
