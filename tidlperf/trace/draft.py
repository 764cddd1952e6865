"""A table while its rows are still arriving."""

from collections import Counter
from itertools import groupby
from typing import Any

import numpy as np
from msgspec import Struct

from tidlperf.trace.header import Header
from tidlperf.trace.rows import Form, Row
from tidlperf.trace.types import CYCLES_COLUMN, ID_COLUMN, Array, Table


class _Piece(Struct, frozen=True):
    """Rows that arrived together: many from the bulk decoder, or one from the careful reader."""

    values: Array | list[int]
    rows: int
    form: Form
    line: int
    after_stray: bool


class Draft:
    def __init__(self, header: Header, line: int) -> None:
        self.header = header
        self.line = line
        self.rows = 0
        self.broken_line: int | None = None
        self.oversized_line: int | None = None
        self.after_stray = False
        self._pieces: list[_Piece] = []
        self._textual: set[int] = set()

    def add_row(self, row: Row, line: int) -> None:
        if None in row.values:
            self._textual.update(index for index, value in enumerate(row.values) if value is None)
        self._add(_Piece([value or 0 for value in row.values], 1, row.form, line, self.after_stray))

    def add_bulk(self, values: Array, form: Form, line: int) -> None:
        self._add(_Piece(values, values.shape[1], form, line, self.after_stray))

    def _add(self, piece: _Piece) -> None:
        self._pieces.append(piece)
        self.rows += piece.rows
        self.after_stray = False

    def mark_broken(self, line: int) -> None:
        self.broken_line = min(line, self.broken_line or line)

    def finish(self, printed_sum: int | None) -> Table | None:
        """The table, less rows whose form shows damage. None when no row was read."""
        pieces = self._pieces if len(self._pieces) < 2 else self._sound_pieces(printed_sum)
        if not pieces:
            return None
        values = _join(pieces)
        names = self.header.names
        if names[0] == ID_COLUMN and not self._textual and all(names):
            columns, cells = names[1:], values[1:]
        else:
            kept = [i for i, name in enumerate(names) if name and name != ID_COLUMN and i not in self._textual]
            columns, cells = tuple(names[i] for i in kept), values[kept]
        ids = values[names.index(ID_COLUMN)].astype(np.uint32, copy=False)
        return Table(
            line=self.line, columns=columns, ids=ids, cells=cells, printed_sum=printed_sum, broken_line=self.broken_line
        )

    def _sound_pieces(self, printed_sum: int | None) -> list[_Piece]:
        forms: Counter[Form] = Counter()
        widths: Counter[int] = Counter()
        for piece in self._pieces:
            forms[piece.form] += piece.rows
            widths[piece.form.width or 0] += piece.rows
        if len(forms) == 1:
            return self._pieces
        # Between two widths that are equally common, the narrower lost bytes.
        width, rows_of_width = max(widths.items(), key=lambda item: (item[1], item[0]))
        padded = width > 0 and rows_of_width * 2 >= self.rows
        column = self.header.names.index(CYCLES_COLUMN)
        if not padded and printed_sum == int(_join(self._pieces)[column].sum()):
            return self._pieces

        def usual(trait: str) -> bool:
            return sum(rows for form, rows in forms.items() if getattr(form, trait)) * 2 >= self.rows

        closed, indented, native = usual("closed"), usual("indented"), usual("native")
        sound = []
        for piece in self._pieces:
            form = piece.form
            if padded:
                # A short id after another writer's line is the end of a longer one.
                damaged = form.width not in (width, None) or (indented and not form.indented and piece.after_stray)
            else:
                damaged = (closed and not form.closed) or (native and not form.native)
            if damaged:
                self.mark_broken(piece.line)
            else:
                sound.append(piece)
        return sound


def _join(pieces: list[_Piece]) -> Array:
    parts: list[Array] = []
    for kind, group in groupby((piece.values for piece in pieces), type):
        alike: list[Any] = list(group)
        if kind is list:
            parts.append(_narrow(alike))
        else:
            parts += alike
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _narrow(rows: list[list[int]]) -> Array:
    """Counters take 32 bits, unless one of them needs more."""
    values = np.array(rows, np.uint64).T
    return values if values.max() >= 2**32 else values.astype(np.uint32)
