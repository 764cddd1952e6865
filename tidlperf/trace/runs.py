"""Gathers finished tables into runs, with what is printed about a run as a whole."""

from typing import Literal

from tidlperf import limits
from tidlperf.errors import too_large
from tidlperf.trace.facts import FactSheet
from tidlperf.trace.headless import part_joined
from tidlperf.trace.types import MeanTime, Run, Table


class RunBuilder:
    def __init__(self, name: str, sheet: FactSheet) -> None:
        self.runs: list[Run] = []
        self.emulator: Literal["banner", "machine"] | None = None  # what showed that tables now come from one
        self._name, self._sheet = name, sheet
        self._tables: list[Table] = []
        self._table_count = 0
        self._announced: list[int] = []
        self._unmeaned = 0  # tables of this run before this index have had their mean

    def add_table(self, table: Table) -> None:
        if self.emulator:
            table.modelled = True
            if not table.cycles.any():
                self.emulator = None  # this emulator prints zeros, so later figures are not its own
        self._tables.append(table)
        self._table_count += 1
        if self._table_count > limits.TABLES:
            raise too_large(self._name, "tables", limits.TABLES)

    def add_mean(self, mean: MeanTime | None) -> None:
        """It covers the tables since the last one."""
        for table in self._tables[self._unmeaned :]:
            table.mean = mean
        self._unmeaned = len(self._tables)

    def announce(self, subgraphs: int) -> None:
        self._announced.append(subgraphs)

    def end_run(self) -> None:
        if self._tables:
            tables = part_joined(self._tables, lambda line: self._sheet.note("joined-tables", line))
            self.runs.append(Run(tuple(tables), tuple(self._announced)))
            self._tables, self._announced = [], []
        self._unmeaned = 0
