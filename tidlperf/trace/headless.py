"""Rows that lost their header: at the start of a cut log, or run together with the table before."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from tidlperf import limits
from tidlperf.trace.draft import TableDraft
from tidlperf.trace.header import Header
from tidlperf.trace.rows import read_rows
from tidlperf.trace.types import CallTimes, Table

_ROW_LIKE = re.compile(r"\d, {4,17}\d+, {4,17}\d+,|(?:\d, ?\d{1,12}, ?){4}\d{1,12},\s*$")
_LONGEST_LINE = 4096


class HeadlessRows(Struct):
    """Lines like rows, waiting for a header to read them by."""

    lines: list[tuple[str, int]] = field(default_factory=list)
    printed_sum: int | None = None
    call_times: CallTimes | None = None

    def keep_if_row_like(self, text: str, line: int) -> None:
        if "," in text and len(self.lines) < limits.ROWS and _ROW_LIKE.search(text, 0, _LONGEST_LINE):
            self.lines.append((text[:_LONGEST_LINE], line))

    def table(self, header: Header) -> Table | None:
        """The lines as a table under `header`, which is marked as broken. None if no row can be read."""
        draft = TableDraft(header, self.lines[0][1])
        draft.mark_broken(draft.line)  # nothing shows where it began
        for text, line in self.lines:
            rows, _ = read_rows(text, header, on_header_line=False)
            for row in rows:
                draft.add_row(row, line)
        table = draft.finish(self.printed_sum)
        return replace(table, call_times=self.call_times) if table else None


def split_joined_tables(tables: list[Table], on_split: Callable[[int], None]) -> Iterator[Table]:
    """The tables, with any that holds several frames split into those. `on_split` gets the line of each such table.

    A lost header joins two frames into one table, whose layer ids then repeat. But a layer's tiles can repeat ids too.
    So a table stays whole if another table has exactly the same ids, or if a printed total covers all of its rows.
    """
    tables_by_ids = Counter(table.ids.tobytes() for table in tables)
    for table in tables:
        has_unique_ids = tables_by_ids[table.ids.tobytes()] == 1
        rows = _rows_of_one_frame(table) if has_unique_ids else None
        if not rows:
            yield table
            continue
        on_split(table.line)
        for start in range(0, len(table.ids), rows):
            part = replace(table, ids=table.ids[start : start + rows], cells=table.cells[:, start : start + rows])
            # What was printed before the table is the first part's, and what came after it the last one's.
            if start:
                part.network_cycles = None
            if start + rows < len(table.ids):
                part.printed_sum, part.call_times, part.tsc_cycles = None, None, None
            yield part


def _rows_of_one_frame(table: Table) -> int | None:
    """After how many rows a table's ids all repeat. None if they do not, or if a total shows it to be one frame."""
    ids = table.ids
    rows_with_first_id = np.flatnonzero(ids == ids[0])
    if len(rows_with_first_id) < 2:
        return None
    rows = int(rows_with_first_id[1])
    has_two_frames = rows >= 2 and len(ids) >= 2 * rows
    if not has_two_frames or (ids[rows:] != ids[:-rows]).any():
        return None
    total = int(table.cycles.sum(dtype=np.uint64))
    # The sum line and `Network Cycles` each cover one frame. If all rows fit in either (the latter within 1%), they are
    # one frame.
    if total == table.printed_sum or total <= 1.01 * (table.network_cycles or 0):
        return None
    return rows
