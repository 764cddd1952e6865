"""Cuts logs into runs: one start of an application each.

A segment is a log's start-up lines and the tables after them. It is usually a whole run, but a run may span several. A
load is one model's start-up lines.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from tidlperf.sorting.equal_ids import EqualIds
from tidlperf.sorting.frames import Frame, FrameMaker
from tidlperf.sorting.id_sets import group_by_ids
from tidlperf.trace.types import FAILURE_INDICATORS, CallSummary, Facts, Log, LogSegment, ModelLoad

_MOST_LOOKED_BACK = 16  # earlier segments that may be joined to a later one
# Two writers are assumed from this number and this share of tables with rows out of order. Lost lines explain fewer,
# since they splice two tables now and then.
_FEWEST_TANGLED, _TANGLED_SHARE = 3, 0.1


class PlacedLoad(Struct, frozen=True):
    """A model's start-up lines, and where in the run they stand."""

    load: ModelLoad
    frames_before: int  # in its run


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
        """How many subgraphs the ids and timings show. A merged model's parts count as one, as in start-up lines."""
        subgraphs = [subgraph for id_set in self.id_sets for subgraph in id_set.subgraphs(id_set.subgraph_count)]
        return sum(not subgraph.is_later_merged_part for subgraph in subgraphs)

    @cached_property
    def has_two_writers(self) -> bool:
        """Whether two processes seem to have printed at once, since many tables have their ids out of order.

        Some releases print rows in execution order, which need not ascend either. The order is taken as TIDL's own if
        such a table agrees with its printed sum, or if the same order recurs.
        """
        unordered = [frame for frame in self.frames if frame.layout.sorting_indices is not None]
        tables_by_layout = Counter(frame.layout for frame in unordered if not frame.fault)
        is_tidls_order = any(
            frame.matches_printed_sum or tables_by_layout[frame.layout] >= _FEWEST_TANGLED for frame in unordered
        )
        return not is_tidls_order and len(unordered) >= max(_FEWEST_TANGLED, _TANGLED_SHARE * len(self.frames))

    @property
    def unread_table_positions(self) -> set[int]:
        """For each table that could not be read, the index of the frame before it (0 if there is none)."""
        places = set()
        for indicator in self.facts.indicators_of("unread-table", "lost-table"):
            frames_before = sum(frame.table.line < indicator.line for frame in self.frames)
            places.add(max(0, frames_before - 1))
        return places

    def followed_by(self, later: "Run") -> "Run":
        """This run and a later one, joined into one. The later one's positions move up by this one's frame count."""
        count = len(self.frames)
        later_loads = [PlacedLoad(placed.load, placed.frames_before + count) for placed in later.loads]
        later_summaries = [replace(summary, tables_before=summary.tables_before + count) for summary in later.summaries]
        facts = replace(
            self.facts,
            indicators=self.facts.indicators + later.facts.indicators,
            loops=later.facts.loops or self.facts.loops,
        )
        return Run(
            self.log_name, self.frames + later.frames, self.loads + later_loads, self.summaries + later_summaries, facts
        )


def measured_frames(logs: Sequence[Log]) -> tuple[dict[int, list[list[Frame]]], Counter[int]]:
    """For each log's index: the frames of each of its segments, and its count of tables that measured nothing."""
    maker = FrameMaker()
    unmeasured: Counter[int] = Counter()
    frames: dict[int, list[list[Frame]]] = {}
    for index, log in enumerate(logs):
        by_segment = [[maker.to_frame(table, index) for table in segment.tables] for segment in log.segments]
        frames[index] = [list(filter(None, segment_frames)) for segment_frames in by_segment]
        unmeasured[index] = sum(segment_frames.count(None) for segment_frames in by_segment)
    return frames, unmeasured


def find_runs(logs: Sequence[Log], frames: dict[int, list[list[Frame]]]) -> Iterator[Run]:
    """The runs in the logs. `frames` has the frames of each segment, by the log's index.

    Tables with a label are left out, since the label already says whose they are.
    """
    runs: list[Run] = []
    for index, log in enumerate(logs):
        # A rotated log continues the log before it, so that log's runs stay open to be joined.
        if not log.continues_previous_log:
            yield from (run for run in runs if run.frames)
            runs = []
        for number, (segment, segment_frames) in enumerate(zip(log.segments, frames[index], strict=True)):
            unlabelled = [frame for frame in segment_frames if not frame.table.label]
            run = _as_run(log.source.name, segment, unlabelled)
            # A rotated log that begins without start-up lines goes on with the run that printed them in the log before.
            was_rotated_in_mid_run = number == 0 and runs and runs[-1].loads and not run.loads
            join_count = 1 if was_rotated_in_mid_run else _runs_to_join(runs, run)
            for _ in range(join_count):
                run = runs.pop().followed_by(run)
            runs.append(run)
    yield from (run for run in runs if run.frames)


def _as_run(log_name: str, segment: LogSegment, frames: list[Frame]) -> Run:
    """A segment as a run of its own. A model that offloads nothing prints no tables, and is left out."""
    loads = [PlacedLoad(load, 0) for load in segment.loads if load.subgraphs != 0]
    return Run(log_name, frames, loads, list(segment.summaries), segment.facts)


def _runs_to_join(earlier: list[Run], run: Run) -> int:
    """How many of the runs at the end of `earlier` were really the beginning of `run`.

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
    # Walk back until the earlier segments announce all the surplus subgraphs, or until there is a sign of a restart.
    joined = 0
    for count, before in enumerate(reversed(earlier[-_MOST_LOOKED_BACK:]), 1):
        is_loaded_again = any(placed.load.folder in folders for placed in before.loads)
        has_failed = before.facts.indicators_of(*FAILURE_INDICATORS)
        is_another_recording = before.facts.recording is not run.facts.recording
        if surplus <= 0 or not before.loads or is_loaded_again or has_failed or is_another_recording:
            break
        # A segment can explain the surplus if its tables recur in `run`. If it has none, or damaged ones, that cannot
        # be ruled out.
        if not before.frames or any(frame.looks_damaged or frame.layout.ids in ids for frame in before.frames):
            joined = count
            surplus -= before.announced_subgraphs
    return joined
