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
    load: Load
    after_frames: int  # how many of the run's frames came before it


class Run:
    def __init__(
        self, log_name: str, frames: list[Frame], loads: list[PlacedLoad], summaries: list[CallSummary], facts: Facts
    ) -> None:
        self.log_name, self.frames, self.loads, self.summaries, self.facts = log_name, frames, loads, summaries, facts

    @cached_property
    def id_sets(self) -> list[EqualIds]:
        return list(map(EqualIds, group_by_ids(self.frames, self.log_name))) if self.frames else []

    @property
    def announced(self) -> int:
        return sum(placed.load.subgraphs or 1 for placed in self.loads)

    @property
    def seen(self) -> int:
        """The subgraphs that ids and timings show, counted as start-up lines count them."""
        return sum(not subgraph.is_later_part for id_set in self.id_sets for subgraph in id_set.subgraphs(id_set.found))

    @cached_property
    def has_two_writers(self) -> bool:
        """Whether many tables have rows out of order. Where TIDL prints them so, a sum line or a repeat shows it."""
        tangled = [frame for frame in self.frames if frame.layout.order is not None]
        times = Counter(frame.layout for frame in tangled if not frame.fault)
        as_printed = any(frame.vouched or times[frame.layout] >= _FEWEST_TANGLED for frame in tangled)
        return not as_printed and len(tangled) >= max(_FEWEST_TANGLED, _TANGLED_SHARE * len(self.frames))

    @property
    def unread_places(self) -> set[int]:
        """The places of the frames after which a table stood that could not be read."""
        lines = [indicator.line for indicator in self.facts.indicators_of("unread-table", "lost-table")]
        return {max(0, sum(frame.table.line < line for frame in self.frames) - 1) for line in lines}

    def followed_by(self, later: "Run") -> "Run":
        count = len(self.frames)
        return Run(
            self.log_name,
            self.frames + later.frames,
            self.loads + [PlacedLoad(placed.load, placed.after_frames + count) for placed in later.loads],
            self.summaries + [replace(item, after_tables=item.after_tables + count) for item in later.summaries],
            replace(
                self.facts,
                indicators=self.facts.indicators + later.facts.indicators,
                loops=later.facts.loops or self.facts.loops,
            ),
        )


def measured_frames(logs: Sequence[Log]) -> tuple[dict[int, list[list[Frame]]], Counter[int]]:
    """By log, each segment's frames; and the count of tables that measured nothing."""
    judge = Judge()
    unmeasured: Counter[int] = Counter()
    frames: dict[int, list[list[Frame]]] = {}
    for index, log in enumerate(logs):
        judged = [[judge.frame(table, index) for table in segment.tables] for segment in log.segments]
        frames[index] = [list(filter(None, segment_frames)) for segment_frames in judged]
        unmeasured[index] = sum(segment_frames.count(None) for segment_frames in judged)
    return frames, unmeasured


def find_runs(logs: Sequence[Log], frames: dict[int, list[list[Frame]]]) -> Iterator[Run]:
    """The runs of the tables that carry no label."""
    runs: list[Run] = []
    for index, log in enumerate(logs):
        if not log.rotated:
            yield from (run for run in runs if run.frames)
            runs = []
        for number, (segment, segment_frames) in enumerate(zip(log.segments, frames[index], strict=True)):
            run = _as_run(log.source.name, segment, [frame for frame in segment_frames if not frame.table.label])
            goes_on = number == 0 and runs and runs[-1].loads and not run.loads  # the log was rotated in mid-run
            for _ in range(1 if goes_on else _still_running(runs, run)):
                run = runs.pop().followed_by(run)
            runs.append(run)
    yield from (run for run in runs if run.frames)


def _as_run(log_name: str, segment: LogSegment, frames: list[Frame]) -> Run:
    loads = [PlacedLoad(load, 0) for load in segment.loads if load.subgraphs != 0]
    return Run(log_name, frames, loads, list(segment.summaries), segment.facts)


def _still_running(earlier: list[Run], run: Run) -> int:
    """How many of the runs before were only the start of this one.

    An application may load a model and call it once, load the next, and then call both. Its last segment then holds
    more subgraphs than it announces, with the ids that earlier segments had.
    """
    surplus = run.seen - run.announced if earlier and run.loads else 0
    ids = {frame.layout.ids for frame in run.frames} if surplus > 0 else set()
    folders = {placed.load.folder for placed in run.loads} - {None}
    joined = 0
    for count, before in enumerate(reversed(earlier[-_MOST_LOOKED_BACK:]), 1):
        reloaded = any(placed.load.folder in folders for placed in before.loads)
        over = (
            reloaded
            or before.facts.indicators_of(*FAILURE_INDICATORS)
            or before.facts.recording is not run.facts.recording
        )
        if surplus <= 0 or over or not before.loads:
            break
        if not before.frames or any(frame.looks_damaged or frame.layout.ids in ids for frame in before.frames):
            joined = count
            surplus -= before.announced
    return joined
