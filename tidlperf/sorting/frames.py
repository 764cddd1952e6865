"""Judges single tables, whichever reader found them, and measures how alike two of them are."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tidlperf.trace.types import CYCLES_COLUMN, Array, Table

Fault = Literal["sum-differs", "row-twice"]


@dataclass(frozen=True, eq=False, kw_only=True)
class IdLayout:
    """The ids of a table's rows. Thousands of tables share one."""

    ids: frozenset[int]
    ascending: Array
    order: Array | None  # what sorts the rows; None when they are sorted
    firsts: Array | None  # where each id starts in the sorted rows; None when none repeats
    repeated: tuple[int, ...]
    rows: int


@dataclass(slots=True, eq=False, kw_only=True)
class Frame:
    table: Table
    log: int
    layout: IdLayout
    cells: Array  # one row a column of the table, one column for each of `layout.ascending`
    total: int
    vouched: bool  # its sum line agrees
    fault: Fault | None  # damage that the table shows by itself

    @property
    def cycles(self) -> Array:
        row: Array = self.cells[self.table.columns.index(CYCLES_COLUMN)]
        return row

    @property
    def reference(self) -> float | None:
        """Any independent total, in its own unit: good only for comparing tables of one run."""
        table = self.table
        return table.network_cycles or (table.call.process if table.call else table.tsc_cycles)


class Judge:
    def __init__(self) -> None:
        self._layouts: dict[bytes, IdLayout] = {}

    def frame(self, table: Table, log: int) -> Frame | None:
        """None for a table that measured nothing."""
        ids, cells = table.ids, table.cells
        total = int(table.cycles.sum(dtype=np.uint64))
        if total == 0 or table.modelled:
            return None
        layout = self._layout(ids)
        if 0 in layout.ids:
            ran = (ids != 0) | cells.any(axis=0)  # old releases print empty slots as id 0
            ids, cells = ids[ran], cells[:, ran]
            layout = self._layout(ids)
        vouched = table.printed_sum == total
        fault = None if vouched else _fault(table, layout, ids, cells)
        if layout.order is not None:
            cells = cells[:, layout.order]
        if layout.firsts is not None:
            merged = np.add.reduceat(cells, layout.firsts, axis=1, dtype=np.uint64)
            if "LayerType" in table.columns:
                merged[table.columns.index("LayerType")] = cells[table.columns.index("LayerType"), layout.firsts]
            lost_rows = table.printed_sum is not None and table.printed_sum > total
            cells = cells[:, layout.firsts] if fault and not lost_rows else merged
        return Frame(table=table, log=log, layout=layout, cells=cells, total=total, vouched=vouched, fault=fault)

    def _layout(self, ids: Array) -> IdLayout:
        key = ids.tobytes()
        if key not in self._layouts:
            order = np.argsort(ids, kind="stable")
            ascending, firsts, counts = np.unique(ids[order], return_index=True, return_counts=True)
            self._layouts[key] = IdLayout(
                ids=frozenset(ascending.tolist()),
                ascending=ascending,
                order=None if (ids[order] == ids).all() else order,
                firsts=firsts if len(firsts) < len(ids) else None,
                repeated=tuple(ascending[counts > 1].tolist()),
                rows=len(ids),
            )
        return self._layouts[key]


def _fault(table: Table, layout: IdLayout, ids: Array, cells: Array) -> Fault | None:
    if table.printed_sum is not None:
        return "sum-differs"
    if layout.repeated and ((ids[1:] == ids[:-1]) & (cells[:, 1:] == cells[:, :-1]).all(axis=0)).any():
        return "row-twice"
    return None


def log_ratios(first: Frame, second: Frame) -> Array:
    """For each layer that both have, how many times slower it is in the first, as a logarithm."""
    ours, theirs = first.cycles, second.cycles
    if first.layout.ids != second.layout.ids:
        _, in_first, in_second = np.intersect1d(
            first.layout.ascending, second.layout.ascending, assume_unique=True, return_indices=True
        )
        ours, theirs = ours[in_first], theirs[in_second]
    ratios: Array = np.log((ours + 1.0) / (theirs + 1.0))
    return ratios


def unlikeness(ratios: Array) -> Array:
    """How far timings are from being proportional, along the last axis. A slow first frame is still alike."""
    count = ratios.shape[-1]
    ratios = np.sort(ratios, axis=-1)
    scale = (ratios[..., count // 2] + ratios[..., (count - 1) // 2]) / 2
    deviation = np.sort(np.abs(ratios - scale[..., None]), axis=-1)[..., count * 3 // 5]
    result: Array = deviation + 0.1 * np.abs(scale)
    return result


ALIKE = 0.17


def distance(first: Frame, second: Frame) -> float:
    ratios = log_ratios(first, second)
    return float(unlikeness(ratios)) if len(ratios) else float("inf")


def difference(first: Frame, second: Frame) -> float:
    """Like `distance`, but for whole tables, where a different total counts in full."""
    return max(distance(first, second), abs(math.log(first.total / second.total)))


def plainly_unlike(first: Frame, second: Frame) -> bool:
    """More than noise or a warm-up would explain."""
    twice_over = first.layout.ids == second.layout.ids and not 0.4 < first.total / second.total < 2.5
    return twice_over or distance(first, second) > 2 * ALIKE
