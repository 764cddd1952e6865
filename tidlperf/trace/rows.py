"""The careful reader of rows: any delimiter, quoting and prefix, a line at a time.

A row is as many numbers as the header has names, standing as many delimiters into the line as the header does.
That one rule covers every prefix. Where other text shares the line, a run of just the right length will do.
"""

import csv
import functools
import re

from msgspec import Struct

from tidlperf import limits
from tidlperf.trace.header import KNOWN_COLUMNS, Header, prefix_shape
from tidlperf.trace.types import CYCLES_COLUMN, ID_COLUMN

ID_WIDTH = 6
CELL_WIDTH = 15
GROUPED_NUMBER = r"\d{1,3}(?:[,.'’ _]\d{2,3}){0,6}[,.'’ _]\d{3}"

_NUMBER = re.compile(rf"\+?({GROUPED_NUMBER}|\d{{1,20}})(?:[.,]0{{1,2}}|[.,]0{{4,}})?", re.ASCII)
_THREE_DECIMALS = re.compile(r"[.,]000$")
_TRAILING_NUMBER = re.compile(r"(?<![\d.+])\d{1,9}$", re.ASCII)
_TOTALS_ROW = re.compile(r"total|sum|average|mean|gesamt", re.IGNORECASE)
_PLAIN_CELLS = re.compile(r" *[0-9]{1,19}(?:\n *[0-9]{1,19})*")
_NOT_DIGITS = re.compile(r"\D")
_LONGEST_ROW = 64 * (limits.COLUMNS + 64)


class Form(Struct, frozen=True):
    """How a row was written. A row whose form is unlike its table's has been damaged."""

    width: int | None  # from its first delimiter to its last, where it has TI's padding
    closed: bool  # it ends in a delimiter
    indented: bool  # its first cell has TI's full width
    native: bool  # it has the header's prefix


class Row(Struct, frozen=True):
    values: list[int | None]  # None for a blank cell, and for text in a column that is not TI's
    form: Form


def whole_number(text: str) -> int | None:
    """A counter as a spreadsheet may write it. Counters are whole, so `1.234` is 1234."""
    text = text.strip(" \t\"'*`")
    if not (text.isascii() and text.isdigit() and len(text) <= 20):
        if not (match := _NUMBER.fullmatch(text)):
            return None
        text = _NOT_DIGITS.sub("", match[1])
    return value if (value := int(text)) < 2**64 else None


def read_rows(text: str, header: Header, *, joined: bool) -> tuple[list[Row], bool]:
    """The rows in a line, and whether it also holds a piece of one. `joined` says that it is the header's line."""
    if len(text) <= _LONGEST_ROW and (row := row_by_position(text, header)):
        return [row], False
    if header.delimiter == " ":
        cells = text.split(None, header.offset + 2)[header.offset : header.offset + 2]
        return [], len(cells) == 2 and all(map(str.isdigit, cells))
    return _rows_by_runs(text, header, joined)


def row_by_position(text: str, header: Header) -> Row | None:
    delimiter, names = header.delimiter, header.names
    cells = split_cells(text, delimiter)
    end = header.offset + len(names)
    beyond = [cell.strip(' "').isdigit() for cell in cells[end : end + 3]]
    if len(cells) < end or any(beyond[:1]) or beyond[1:] == [True, True]:  # too few cells, or more than one row's
        return None
    row_cells = cells[header.offset : end]
    if _THREE_DECIMALS.search(row_cells[-1].strip()) and all(
        _THREE_DECIMALS.search(cell.strip()) for cell, name in zip(row_cells, names, strict=True) if name
    ):
        row_cells = [cell.strip()[:-4] for cell in row_cells]
    plain = _PLAIN_CELLS.fullmatch("\n".join(row_cells[1:]))  # the usual case, and several times quicker
    values = [whole_number(row_cells[0]), *(map(int, row_cells[1:]) if plain else map(whole_number, row_cells[1:]))]
    first = row_cells[0].rstrip(' "')
    before = delimiter.join([*cells[: header.offset], ""])
    number = _TRAILING_NUMBER.search(first[-10:])
    # Digits in the first cell may be the end of a prefix, so only a sheet without one may group them.
    if number and (values[0] is None or header.prefix or " " in first.strip()):
        values[0] = int(number[0])
        before += first[: -len(number[0])]
    # A column that a spreadsheet blanked is only absent. Anything else in TI's columns is damage.
    spoiled = None in values and any(
        value is None and name in KNOWN_COLUMNS and (cell or name == names[-1])
        for value, name, cell in zip(values, names, row_cells, strict=True)
    )
    if spoiled or not _plausible(values, names):
        return None
    form = _form(row_cells, len(cells) > end, before, header)
    # Under another prefix, a missing value more likely means that the cells are shifted.
    return Row(values, form) if form.native or None not in values else None


def is_oversized_row(text: str, header: Header) -> bool:
    """Whether a line is a row, but for a layer's cycles that are over the limit."""
    cells = split_cells(text[:_LONGEST_ROW], header.delimiter)[header.offset :][: len(header.names)]
    if len(cells) < len(header.names):
        return False
    cycles = cells[header.names.index(CYCLES_COLUMN)].strip(' "')
    return cycles.isascii() and cycles.isdigit() and int(cycles[:30]) > limits.LAYER_CYCLES


def split_cells(text: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return text.split()
    if '"' in text:
        try:
            quoted = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            quoted = []
        # A whole line in quotes is no sheet: its delimiters still part the cells.
        if quoted and max(cell.count(delimiter) for cell in quoted) < 7:
            return quoted
    return text.split(delimiter)


def _plausible(values: list[int | None], names: tuple[str, ...]) -> bool:
    layer, cycles = values[names.index(ID_COLUMN)], values[names.index(CYCLES_COLUMN)]
    return layer is not None and cycles is not None and layer < 10**6 and cycles <= limits.LAYER_CYCLES


def _form(cells: list[str], closed: bool, before: str, header: Header) -> Form:
    width = sum(map(len, cells[1:]))
    overflows = any(len(cell) > CELL_WIDTH and cell[0] != " " for cell in cells[1:])
    padded = width >= (CELL_WIDTH - 2) * (len(cells) - 1)
    first = cells[0][-ID_WIDTH:]
    indented = len(first) == ID_WIDTH and first.lstrip(" ").isdigit()
    return Form(None if overflows else width if padded else 0, closed, indented, prefix_shape(before) == header.prefix)


@functools.cache
def _run_pattern(delimiter: str) -> re.Pattern[str]:
    mark = re.escape(delimiter)
    return re.compile(rf" {{0,{ID_WIDTH}}}(?<![0-9])[0-9][0-9 ]{{0,60}}{mark} {{0,60}}(?:[0-9][0-9 {mark}]*|$)")


def _rows_by_runs(text: str, header: Header, joined: bool) -> tuple[list[Row], bool]:
    rows: list[Row] = []
    broken = False
    stride = len(header.names) + header.lead
    previous_end = 0
    for run in _run_pattern(header.delimiter).finditer(text):
        if len(rows) > limits.ROWS:
            break  # the scanner refuses it
        before = text[max(previous_end, run.start() - 400) : run.start()]
        *cells, rest = run[0].split(header.delimiter)
        # `10:15:00,123     7,` is a prefix and then a first cell.
        first = max((index for index, cell in enumerate(cells[: stride + 8]) if len(cell.split()) > 1), default=0)
        before += header.delimiter.join([*cells[:first], ""])
        cells = cells[first:]
        whole = len(cells) - len(cells) % stride
        cut_at_end = whole > stride and run.end() == len(text)
        # Under a header that was cut short, one long row would pass for several.
        several = joined or len({len(cell) for cell in cells[header.lead : whole : stride]}) == 1
        if (whole == len(cells) or cut_at_end) and (whole <= stride or several):
            for start in range(0, whole, stride)[: limits.ROWS + 1]:
                row_cells = cells[start + header.lead : start + stride]
                words = row_cells[0].split() or [""]
                values = [whole_number(cell) for cell in [words[-1], *row_cells[1:]]]
                if None not in values and _plausible(values, header.names):
                    rows.append(Row(values, _form(row_cells, True, header.prefix if start else before, header)))
                else:
                    broken = True
            broken |= whole != len(cells)
            previous_end = run.end()
        elif (
            not broken
            and (len(cells) > header.lead or rest.strip())
            and (len(cells) > 3 or run.start() - previous_end < 400)
        ):
            broken = _starts_like_row(before, cells, header)
    return rows, broken or (not rows and _is_spoiled_row(text, header))


def _starts_like_row(before: str, cells: list[str], header: Header) -> bool:
    """Whether some numbers are part of a row, and not a list that the application printed."""
    padded = any(len(cell) >= CELL_WIDTH for cell in cells[1:])
    many = len(cells) > len(header.names) + header.lead
    return padded or many or prefix_shape(before + header.delimiter * header.lead) in ("", header.prefix)


def _is_spoiled_row(text: str, header: Header) -> bool:
    """A line of a sheet in which most cells are numbers, but not all."""
    cells = split_cells(text[:_LONGEST_ROW], header.delimiter)[header.offset :]
    numbers = sum(whole_number(cell) is not None for cell in cells[: len(header.names)])
    totals = bool(cells) and _TOTALS_ROW.search(cells[0]) is not None
    return not totals and len(cells) >= len(header.names) and numbers * 2 >= len(header.names)
