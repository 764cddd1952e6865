"""A table while its rows are still arriving.

A row's "form" is how it was written: its padding, its last delimiter and its prefix. An unusual form shows damage.
"""

from collections import Counter
from itertools import groupby
from typing import Any

import numpy as np
from msgspec import Struct

from tidlperf.trace.header import Header
from tidlperf.trace.rows import Row, RowForm
from tidlperf.trace.types import CYCLES_COLUMN, ID_COLUMN, Array, Table


class _Piece(Struct, frozen=True):
    """Rows that arrived together: many from the bulk decoder, or one from the careful reader."""

    values: Array | list[int]
    rows: int
    form: RowForm
    line: int
    follows_stray_line: bool


class TableDraft:
    """Collects a table's rows, and at its end leaves out those that are damaged."""

    def __init__(self, header: Header, line: int) -> None:
        self.header = header
        self.line = line
        self.rows = 0
        self.broken_line: int | None = None
        self.oversized_line: int | None = None
        self.follows_stray_line = False  # another writer's line has come since the last row
        self._pieces: list[_Piece] = []
        self._textual_columns: set[int] = set()  # those in which some row has no number

    def add_row(self, row: Row, line: int) -> None:
        if None in row.values:
            self._textual_columns.update(index for index, value in enumerate(row.values) if value is None)
        self._add(_Piece([value or 0 for value in row.values], 1, row.form, line, self.follows_stray_line))

    def add_bulk(self, values: Array, form: RowForm, line: int) -> None:
        """Adds rows from a bulk decoder. `values` has one row for each of the table's columns."""
        self._add(_Piece(values, values.shape[1], form, line, self.follows_stray_line))

    def _add(self, piece: _Piece) -> None:
        self._pieces.append(piece)
        self.rows += piece.rows
        self.follows_stray_line = False

    def mark_broken(self, line: int) -> None:
        """Notes a line with a damaged row. The table keeps the earliest one."""
        self.broken_line = min(line, self.broken_line or line)

    def finish(self, printed_sum: int | None) -> Table | None:
        """The table, less rows whose form shows damage. None when no row was read."""
        pieces = self._pieces if len(self._pieces) < 2 else self._sound_pieces(printed_sum)
        if not pieces:
            return None
        values = _join(pieces)
        names = self.header.names
        if names[0] == ID_COLUMN and not self._textual_columns and all(names):
            columns, cells = names[1:], values[1:]  # the usual case, which needs no copy
        else:
            # The id column is stored apart. Columns with no name, or with a cell that is no number, are dropped.
            kept = [i for i, name in enumerate(names) if name and name != ID_COLUMN and i not in self._textual_columns]
            columns = tuple(names[i] for i in kept)
            cells = values[kept]
        ids = values[names.index(ID_COLUMN)].astype(np.uint32, copy=False)
        return Table(
            line=self.line, columns=columns, ids=ids, cells=cells, printed_sum=printed_sum, broken_line=self.broken_line
        )

    def _sound_pieces(self, printed_sum: int | None) -> list[_Piece]:
        """The pieces whose rows have the table's usual form. Any other piece marks the table as broken.

        TI pads its cells with spaces, which some terminals and editors strip. A row's width is that of its cells after
        the id, and its id is full if that cell has all its padding. Its prefix is any text before it, such as a tag.
        """
        rows_by_form: Counter[RowForm] = Counter()
        rows_by_width: Counter[int] = Counter()
        for piece in self._pieces:
            rows_by_form[piece.form] += piece.rows
            # The width is 0 with no padding, and None where a number overflows it. Neither shows the usual width.
            rows_by_width[piece.form.padded_width or 0] += piece.rows
        if len(rows_by_form) == 1:
            return self._pieces
        # Of two widths that are equally common, the wider counts as usual, since damage takes bytes away.
        usual_width = max(rows_by_width, key=lambda width: (rows_by_width[width], width))
        padded = usual_width > 0 and rows_by_width[usual_width] * 2 >= self.rows
        cycles_column = self.header.names.index(CYCLES_COLUMN)
        # Without padding, a row's form is weak evidence. If the rows add up to the printed sum, all of them are kept.
        if not padded and printed_sum == int(_join(self._pieces)[cycles_column].sum()):
            return self._pieces

        def most_rows_are(trait: str) -> bool:
            return sum(rows for form, rows in rows_by_form.items() if getattr(form, trait)) * 2 >= self.rows

        mostly_end_in_delimiter = most_rows_are("ends_in_delimiter")
        mostly_full_ids = most_rows_are("has_full_id")
        mostly_usual_prefixes = most_rows_are("has_usual_prefix")
        sound = []
        for piece in self._pieces:
            form = piece.form
            if padded:
                # Other output can land inside a row's id. So an unpadded id just after such output has lost its start.
                id_is_cut = mostly_full_ids and not form.has_full_id and piece.follows_stray_line
                damaged = id_is_cut or form.padded_width not in (usual_width, None)  # an overflow is no damage
            else:
                lost_its_end = mostly_end_in_delimiter and not form.ends_in_delimiter
                damaged = lost_its_end or (mostly_usual_prefixes and not form.has_usual_prefix)
            if damaged:
                self.mark_broken(piece.line)
            else:
                sound.append(piece)
        return sound


def _join(pieces: list[_Piece]) -> Array:
    """The pieces' values as one array, with one row for each of the table's columns."""
    parts: list[Array] = []
    for kind, group in groupby((piece.values for piece in pieces), type):
        alike: list[Any] = list(group)
        if kind is list:  # single rows from the careful reader
            parts.append(_as_array(alike))
        else:
            parts += alike
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _as_array(rows: list[list[int]]) -> Array:
    """The rows, transposed into an array of 32 bits, or of 64 where a counter needs that."""
    values = np.array(rows, np.uint64).T
    return values if values.max() >= 2**32 else values.astype(np.uint32)
