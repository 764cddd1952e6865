"""Checks single tables for damage, and turns each into a `Frame`.

The sum line is the `Sum of Layer Cycles` that TIDL prints after a table. It serves as a checksum of the rows.
"""

from typing import Literal

import numpy as np
from msgspec import Struct

from tidlperf.trace.types import CYCLES_COLUMN, Array, Table

# "row-twice": a row stands twice in succession. "tangled": the table holds rows of another table.
Fault = Literal["sum-differs", "row-twice", "tangled"]
_OVERFULL_FACTOR = 1.1  # a table whose layers add up to this many times its `Network Cycles` has another's rows


class IdLayout(Struct, frozen=True, eq=False, kw_only=True):
    """The ids of a table's rows. Thousands of tables share one."""

    ids: frozenset[int]
    sorted_ids: Array
    sorting_indices: Array | None  # the indices that sort the rows by id; None when they are sorted
    firsts: Array | None  # where each id starts in the sorted rows; None when none repeats
    repeated_ids: tuple[int, ...]
    row_count: int


class Frame(Struct, eq=False, kw_only=True):
    """A table that measured something, with its rows sorted by id and one row for each id."""

    table: Table
    log_index: int
    layout: IdLayout
    cells: Array  # one row a column of the table, one column for each of `layout.sorted_ids`
    total: int
    matches_printed_sum: bool
    fault: Fault | None  # damage that the table shows by itself
    run_number: int = 0  # counted over all logs
    index_in_all_logs: int = 0

    @property
    def cycles(self) -> Array:
        row: Array = self.cells[self.table.columns.index(CYCLES_COLUMN)]
        return row

    @property
    def looks_damaged(self) -> bool:
        """Whether the table shows a fault or a broken row, and no sum line clears it."""
        return not self.matches_printed_sum and bool(self.fault or self.table.broken_line)

    @property
    def printed_network_total(self) -> float | None:
        """A total that was printed beside the table, or None.

        It is in cycles or in microseconds, depending on the release, so only compare it within one release.
        """
        table = self.table
        if table.network_cycles:
            return table.network_cycles
        return table.call_times.process if table.call_times else table.tsc_cycles


class FrameMaker:
    """Makes frames of tables. Tables with the same ids get the same `IdLayout`."""

    def __init__(self) -> None:
        self._layouts: dict[bytes, IdLayout] = {}

    def to_frame(self, table: Table, log: int) -> Frame | None:
        """The table as a frame. None if it measured nothing: its cycles are all 0, or an emulator printed it."""
        ids, cells = table.ids, table.cells
        total = int(table.cycles.sum(dtype=np.uint64))
        if total == 0 or table.is_emulated:
            return None
        layout = self._layout(ids)
        if 0 in layout.ids:
            ran = (ids != 0) | cells.any(axis=0)  # old releases print empty slots as id 0
            ids, cells = ids[ran], cells[:, ran]
            layout = self._layout(ids)
        matches_printed_sum = table.printed_sum == total
        fault = None if matches_printed_sum else _fault(table, total, layout, ids, cells)
        if layout.sorting_indices is not None:
            cells = cells[:, layout.sorting_indices]
        if layout.firsts is not None:
            # Some id has several rows. Old releases may print a layer's tiles so, and then the rows add up.
            lost_rows = table.printed_sum is not None and table.printed_sum > total
            if fault and not lost_rows:  # the repeated rows are the damage, so each id keeps only its first
                cells = cells[:, layout.firsts]
            else:
                cells = _rows_added_by_id(cells, layout.firsts, table.columns)
        return Frame(
            table=table,
            log_index=log,
            layout=layout,
            cells=cells,
            total=total,
            matches_printed_sum=matches_printed_sum,
            fault=fault,
        )

    def _layout(self, ids: Array) -> IdLayout:
        """The layout of a table whose rows have these ids, in this order. It is cached."""
        key = ids.tobytes()
        if key not in self._layouts:
            order = np.argsort(ids, kind="stable")
            ascending, firsts, counts = np.unique(ids[order], return_index=True, return_counts=True)
            self._layouts[key] = IdLayout(
                ids=frozenset(ascending.tolist()),
                sorted_ids=ascending,
                sorting_indices=None if (ids[order] == ids).all() else order,
                firsts=firsts if len(firsts) < len(ids) else None,
                repeated_ids=tuple(ascending[counts > 1].tolist()),
                row_count=len(ids),
            )
        return self._layouts[key]


def _rows_added_by_id(cells: Array, firsts: Array, columns: tuple[str, ...]) -> Array:
    """The cells, with the table rows of each id added up. They must be sorted by id, with each id's start in `firsts`.

    LayerType is a code and not a counter, so it keeps its first value.
    """
    added: Array = np.add.reduceat(cells, firsts, axis=1, dtype=np.uint64)
    if "LayerType" in columns:
        type_column = columns.index("LayerType")
        added[type_column] = cells[type_column, firsts]
    return added


def _fault(table: Table, total: int, layout: IdLayout, ids: Array, cells: Array) -> Fault | None:
    """The damage that shows in a table that no sum line confirms, if any."""
    if layout.repeated_ids:
        equals_row_before = (ids[1:] == ids[:-1]) & (cells[:, 1:] == cells[:, :-1]).all(axis=0)
        if equals_row_before.any():
            return "row-twice"
    if table.printed_sum is not None:
        return "sum-differs"
    # Layers cannot take longer than their whole network. If they do and the ids are also out of order, the table holds
    # another table's rows.
    is_overfull = total > _OVERFULL_FACTOR * (table.network_cycles or total)
    is_out_of_order = layout.sorting_indices is not None
    return "tangled" if is_overfull and is_out_of_order else None
