"""Gathers finished tables into segments, with what is printed about a run as a whole."""

from typing import Literal

from msgspec.structs import replace

from tidlperf import limits
from tidlperf.errors import too_large
from tidlperf.trace.facts import FactSheet, Tally
from tidlperf.trace.headless import part_joined
from tidlperf.trace.loops import LoopLines
from tidlperf.trace.recording import Recording
from tidlperf.trace.types import (
    FAILURE_INDICATORS,
    LEVEL_INDICATORS,
    CallSummary,
    Facts,
    Load,
    LogSegment,
    MeanTime,
    Table,
)


class RunBuilder:
    def __init__(self, name: str, sheet: FactSheet) -> None:
        self.emulator: Literal["banner", "machine"] | None = None  # what showed that tables now come from one
        self._name, self._sheet = name, sheet
        self._segments: list[tuple[LogSegment, int | None]] = []  # each with the index of its recording
        self._table_count = 0
        self._cores: dict[str, int] = {}  # of the model that is being loaded
        self._begin()

    def _begin(self) -> None:
        self._tables: list[Table] = []
        self._loads: list[Load] = []
        self._summaries: list[CallSummary] = []
        self._indicators = Tally()
        self.loop_lines = LoopLines()
        self._unmeaned = 0  # tables before this index have had their mean
        self._prompted = False  # a shell's prompt has been printed since the last table or load

    def add_table(self, table: Table) -> None:
        if self.emulator:
            table.modelled = True
            if not table.cycles.any():
                self.emulator = None  # this emulator prints zeros, so later figures are not its own
        self._tables.append(table)
        self._indicators.add(self._sheet.recent.take())
        self._table_count += 1
        if self._table_count > limits.TABLES:
            raise too_large(self._name, "tables", limits.TABLES)

    def add_mean(self, mean: MeanTime | None) -> None:
        """A mean covers the tables since the last mean."""
        for table in self._tables[self._unmeaned :]:
            table.mean = mean
        self._unmeaned = len(self._tables)

    def add_summary(self, name: str | None, total_ms: float, offload_ms: float | None, with_copies: bool) -> None:
        self._summaries.append(CallSummary(len(self._tables), name, total_ms, offload_ms, with_copies))

    def add_prompt(self) -> None:
        """An application that prints start-up lines will print them again. For any other, only a prompt tells."""
        self._prompted = True
        if not self._loads:
            self.restart()

    def add_load(self, load: Load) -> None:
        """A model's folder is printed first, and its counts later."""
        self.restart()
        if self._loads and load.folder is None and self._loads[-1].subgraphs is None:
            begun = self._loads.pop()
            load = replace(load, folder=begun.folder, core=begun.core, first_core=begun.first_core)
        self._loads.append(replace(load, **self._cores))
        self._cores = {}
        self._prompted = False
        if len(self._loads) > limits.NETWORKS:
            raise too_large(self._name, "networks and restarts", limits.NETWORKS)

    def add_core(self, key: Literal["core", "first_core"], core: int) -> None:
        """A core is printed among a model's options, before its counts."""
        if self._loads and not self._tables and self._loads[-1].subgraphs is None:
            self._loads[-1] = replace(self._loads[-1], **{key: core})
        else:
            self._cores[key] = core

    def restart(self) -> None:
        """Takes a start-up line. With no table before it, it is of the same start, unless that is seen to be over."""
        failed = any(indicator.kind in FAILURE_INDICATORS for indicator in self._sheet.recent.indicators)
        if self._tables or (self._loads and (self._prompted or failed)):
            self.end_segment()

    def end_segment(self, *, last: bool = False) -> None:
        recent = self._sheet.recent.take()
        # A level that is printed after a run's tables is the next run's.
        ahead = []
        if self._tables and not last:
            ahead = [indicator for indicator in recent if indicator.kind in LEVEL_INDICATORS]
        self._indicators.add(indicator for indicator in recent if indicator not in ahead)
        if loops := self.loop_lines.loops():
            self._sheet.update(loops=loops)
        if self._tables or self._loads or self._indicators.indicators or loops:
            tables = tuple(part_joined(self._tables, lambda line: self._sheet.note("joined-tables", line)))
            facts = Facts(indicators=self._indicators.indicators, loops=loops)
            failed = any(indicator.kind in FAILURE_INDICATORS for indicator in recent)
            segment = LogSegment(tables, tuple(self._loads), tuple(self._summaries), facts, failed)
            self._segments.append((segment, self._sheet.recording))
        self._sheet.recent.add(ahead)
        self._begin()

    def segments(self, recordings: list[Recording | None]) -> tuple[LogSegment, ...]:
        return tuple(
            segment if index is None else replace(segment, facts=replace(segment.facts, recording=recordings[index]))
            for segment, index in self._segments
        )
