"""Gathers finished tables into segments, with what is printed about a run as a whole.

A "segment" is a run's start-up lines and the tables after them. A "load" is the start-up lines of one model. An
"indicator" is a line that bears on whether the tables can be trusted, such as an error or a debug level. A "loop"
is the application's main loop, as its own lines time it.
"""

from typing import Literal

from msgspec.structs import replace

from tidlperf import limits
from tidlperf.errors import too_large
from tidlperf.trace.facts import FactSheet, IndicatorTally
from tidlperf.trace.headless import split_joined_tables
from tidlperf.trace.loops import LoopLines
from tidlperf.trace.recording import Recording
from tidlperf.trace.types import (
    DEBUG_LEVEL_INDICATORS,
    FAILURE_INDICATORS,
    CallSummary,
    Facts,
    LogSegment,
    MeanTime,
    ModelLoad,
    Table,
)


class RunBuilder:
    """Collects the current segment's tables and start-up lines, and ends it where a new run starts."""

    def __init__(self, name: str, sheet: FactSheet) -> None:
        self.emulator_shown_by: Literal["banner", "machine"] | None = None  # None while tables come from a board
        self._name, self._sheet = name, sheet
        self._segments: list[tuple[LogSegment, int | None]] = []  # each with the index of its recording
        self._table_count = 0
        self._pending_cores: dict[str, int] = {}  # the core options that were printed for the next load
        self._begin_segment()

    def _begin_segment(self) -> None:
        self._tables: list[Table] = []
        self._loads: list[ModelLoad] = []
        self._summaries: list[CallSummary] = []
        self._indicators = IndicatorTally()
        self.loop_lines = LoopLines()
        self._first_without_mean = 0  # tables before this index have had their mean
        self._prompted = False  # a shell's prompt has been printed since the last table or load

    def add_table(self, table: Table) -> None:
        """Adds a table to the segment, which also claims the indicators that were printed before it."""
        if self.emulator_shown_by:
            table.is_emulated = True
            if not table.cycles.any():
                self.emulator_shown_by = None  # this emulator prints only zeros, so any later cycles come from a board
        self._tables.append(table)
        self._indicators.add(self._sheet.unclaimed_indicators.take())
        self._table_count += 1
        if self._table_count > limits.TABLES:
            raise too_large(self._name, "tables", limits.TABLES)

    def add_mean(self, mean: MeanTime | None) -> None:
        """Gives the mean to the tables that have come since the last mean."""
        for table in self._tables[self._first_without_mean :]:
            table.mean_time = mean
        self._first_without_mean = len(self._tables)

    def add_summary(self, name: str | None, total_ms: float, offload_ms: float | None, *, with_copies: bool) -> None:
        self._summaries.append(CallSummary(len(self._tables), name, total_ms, offload_ms, with_copies))

    def add_prompt(self) -> None:
        """Takes a shell's prompt, which shows that the application has ended.

        In a segment with start-up lines, the next run will print its own, and those end the segment. Otherwise the
        prompt is the only boundary between runs, so it acts as a start-up line.
        """
        self._prompted = True
        if not self._loads:
            self.restart()

    def add_load(self, load: ModelLoad) -> None:
        """Adds a start-up line of a model.

        A model prints its folder on one line and its node counts on a later one. The two are merged into one load.
        """
        self.restart()
        last_load_awaits_counts = self._loads and self._loads[-1].subgraphs is None
        if last_load_awaits_counts and load.folder is None:
            with_folder = self._loads.pop()
            load = replace(load, folder=with_folder.folder, core=with_folder.core, first_core=with_folder.first_core)
        self._loads.append(replace(load, **self._pending_cores))
        self._pending_cores = {}
        self._prompted = False
        if len(self._loads) > limits.NETWORKS:
            raise too_large(self._name, "networks and restarts", limits.NETWORKS)

    def add_core(self, key: Literal["core", "first_core"], core: int) -> None:
        """Gives a core option to the model that is being loaded, or else keeps it for the next model.

        A model is still being loaded until its subgraph count or a table has been printed.
        """
        if self._loads and not self._tables and self._loads[-1].subgraphs is None:
            self._loads[-1] = replace(self._loads[-1], **{key: core})
        else:
            self._pending_cores[key] = core

    def restart(self) -> None:
        """Takes a start-up line, which begins a new segment only if the current run is over.

        A run is over if it has printed tables, or if a shell's prompt or a failure has followed its loads.
        """
        failed = any(indicator.kind in FAILURE_INDICATORS for indicator in self._sheet.unclaimed_indicators.indicators)
        if self._tables or (self._loads and (self._prompted or failed)):
            self.end_segment()

    def end_segment(self, *, last: bool = False) -> None:
        """Stores the segment, unless it is empty, and begins the next. `last` says that no run follows this one."""
        recent = self._sheet.unclaimed_indicators.take()
        # `recent` has the indicators since the last table. A debug or trace level among them is the next run's setting.
        for_next_run = []
        if self._tables and not last:
            for_next_run = [indicator for indicator in recent if indicator.kind in DEBUG_LEVEL_INDICATORS]
        self._indicators.add(indicator for indicator in recent if indicator not in for_next_run)
        if loops := self.loop_lines.loops():
            self._sheet.update(loops=loops)  # the whole log keeps the latest, for tables from another log
        if self._tables or self._loads or self._indicators.indicators or loops:
            tables = tuple(split_joined_tables(self._tables, lambda line: self._sheet.note("joined-tables", line)))
            facts = Facts(indicators=self._indicators.indicators, loops=loops)
            failed = any(indicator.kind in FAILURE_INDICATORS for indicator in recent)
            segment = LogSegment(tables, tuple(self._loads), tuple(self._summaries), facts, failed)
            self._segments.append((segment, self._sheet.recording_index))
        self._sheet.unclaimed_indicators.add(for_next_run)
        self._begin_segment()

    def segments(self, recordings: list[Recording | None]) -> tuple[LogSegment, ...]:
        """The finished segments, each with the one of the log's `recordings` that it lies in."""
        segments = []
        for segment, index in self._segments:
            if index is None:
                segments.append(segment)
            else:
                segments.append(replace(segment, facts=replace(segment.facts, recording=recordings[index])))
        return tuple(segments)
