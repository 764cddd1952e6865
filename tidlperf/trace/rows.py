"""Reads a table's rows one line at a time, with any delimiter, quoting and prefix (such as a timestamp).

A row has as many numbers as the header has names, and starts after as many delimiters as the header does. That count is
`header.prefix_delimiters`. Of the prefix's cells, the last `header.prefix_numbers` are numbers, and so look like a
row's cells. Where other text shares the line, a run of numbers with just the right length counts as a row.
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
_LONGEST_PREFIX = 400  # the characters before a run of numbers that are taken as its prefix
_MOST_DELIMITERS_IN_A_CELL = 6  # those of a grouped number
_LONGEST_ROW = 64 * (limits.COLUMNS + 64)


class RowForm(Struct, frozen=True):
    """How a row was written. A row whose form is unlike its table's has been damaged."""

    padded_width: int | None  # of its cells after the first; 0 without TI's padding, None if a number overflows that
    ends_in_delimiter: bool
    has_full_id: bool  # its first cell has TI's full width
    has_usual_prefix: bool  # it has the header's prefix


class Row(Struct, frozen=True):
    values: list[int | None]  # None for a blank cell, and for text in a column that is not TI's
    form: RowForm


def whole_number(text: str) -> int | None:
    """A counter as a spreadsheet may write it, or None if it is none. Counters are whole, so `1.234` is 1234."""
    text = text.strip(" \t\"'*`")
    if not (text.isascii() and text.isdigit() and len(text) <= 20):
        match = _NUMBER.fullmatch(text)
        if not match:
            return None
        text = _NOT_DIGITS.sub("", match[1])
    value = int(text)
    return value if value < 2**64 else None


def read_rows(text: str, header: Header, *, on_header_line: bool) -> tuple[list[Row], bool]:
    """The rows in a line, and whether the line also holds a broken piece of a row.

    `on_header_line` says that the text shares its line with the table's header, as when line ends were lost.
    """
    row = row_by_position(text, header) if len(text) <= _LONGEST_ROW else None
    if row:
        return [row], False
    if header.delimiter == " ":
        # With only spaces between cells, any prose could be split. It is a broken row only if it starts with two
        # numbers.
        first_two = text.split(None, header.prefix_delimiters + 2)[
            header.prefix_delimiters : header.prefix_delimiters + 2
        ]
        starts_with_numbers = len(first_two) == 2 and all(map(str.isdigit, first_two))
        return [], starts_with_numbers
    return _rows_by_runs(text, header, on_header_line=on_header_line)


def row_by_position(text: str, header: Header) -> Row | None:
    """The row whose cells stand where the header's names do, or None if the line is not just that."""
    delimiter, names = header.delimiter, header.names
    cells = split_cells(text, delimiter)
    end = header.prefix_delimiters + len(names)
    if len(cells) < end or _has_further_numbers(cells[end : end + 3]):
        return None
    row_cells = cells[header.prefix_delimiters : end]
    if _has_three_decimals(row_cells, names):
        row_cells = [cell.strip()[: -len(".000")] for cell in row_cells]
    values = [whole_number(row_cells[0])]
    if _PLAIN_CELLS.fullmatch("\n".join(row_cells[1:])):  # the usual case, and several times quicker
        values += map(int, row_cells[1:])
    else:
        values += map(whole_number, row_cells[1:])
    prefix = delimiter.join([*cells[: header.prefix_delimiters], ""])
    first_cell = row_cells[0].rstrip(' "')
    last_digits = _TRAILING_NUMBER.search(first_cell[-10:])
    # The first cell may hold the end of a prefix before its number, as in `12:00:01   7`. Then only the last digits are
    # the value. The cell is kept whole only if it is a number with no inner space, under a header with no prefix.
    if last_digits and (values[0] is None or header.prefix or " " in first_cell.strip()):
        values[0] = int(last_digits[0])
        prefix += first_cell[: -len(last_digits[0])]
    lacks_a_value = None in values
    if lacks_a_value and _has_damaged_cell(values, row_cells, names):
        return None
    if not _is_plausible(values, names):
        return None
    form = _form(row_cells, prefix, header, ends_in_delimiter=len(cells) > end)
    # A blank cell is accepted only after the header's own prefix. After another one, the cells are probably shifted.
    if lacks_a_value and not form.has_usual_prefix:
        return None
    return Row(values, form)


def _has_further_numbers(cells_after_row: list[str]) -> bool:
    """Whether the three cells after a row show that the line has more numbers than the header has columns.

    They do if the first of them is a number, or if the second and the third both are.
    """
    is_number = [cell.strip(' "').isdigit() for cell in cells_after_row]
    return any(is_number[:1]) or is_number[1:] == [True, True]


def _has_three_decimals(cells: list[str], names: tuple[str, ...]) -> bool:
    """Whether a spreadsheet has put `.000` after every number.

    If only some cells end that way, it is a thousands separator, as in `5.000` for 5000.
    """
    if not _THREE_DECIMALS.search(cells[-1].strip()):  # the quick answer for most rows
        return False
    return all(_THREE_DECIMALS.search(cell.strip()) for cell, name in zip(cells, names, strict=True) if name)


def _has_damaged_cell(values: list[int | None], cells: list[str], names: tuple[str, ...]) -> bool:
    """Whether one of TI's columns lacks its number because of damage.

    Text in the cell is damage. An empty cell is not, since a spreadsheet's user may have cleared the column, unless it
    is the last cell: then the row may have been cut short.
    """
    for value, cell, name in zip(values, cells, names, strict=True):
        if value is None and name in KNOWN_COLUMNS and (cell or name == names[-1]):
            return True
    return False


def is_oversized_row(text: str, header: Header) -> bool:
    """Whether a line is a row, but for a layer's cycles that are over the limit."""
    cells = split_cells(text[:_LONGEST_ROW], header.delimiter)[header.prefix_delimiters :][: len(header.names)]
    if len(cells) < len(header.names):
        return False
    cycles = cells[header.names.index(CYCLES_COLUMN)].strip(' "')
    return cycles.isascii() and cycles.isdigit() and int(cycles[:30]) > limits.LAYER_CYCLES


def split_cells(text: str, delimiter: str) -> list[str]:
    """A line's cells. Quotes are read as in a CSV file, and a space as delimiter stands for any white space."""
    if delimiter == " ":
        return text.split()
    if '"' in text:
        try:
            quoted = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            quoted = []
        # A cell with many delimiters means that the whole line was in quotes. It is then split as if it had none.
        if quoted and max(cell.count(delimiter) for cell in quoted) <= _MOST_DELIMITERS_IN_A_CELL:
            return quoted
    return text.split(delimiter)


def _is_plausible(values: list[int | None], names: tuple[str, ...]) -> bool:
    """Whether a row has a layer's id and its cycles, and both are in range."""
    layer = values[names.index(ID_COLUMN)]
    cycles = values[names.index(CYCLES_COLUMN)]
    return layer is not None and cycles is not None and layer < 10**6 and cycles <= limits.LAYER_CYCLES


def _form(cells: list[str], prefix: str, header: Header, *, ends_in_delimiter: bool) -> RowForm:
    """How a row with these cells, which follow `prefix` in their line, was written."""
    counters = cells[1:]
    characters = sum(map(len, counters))
    if any(len(cell) > CELL_WIDTH and cell[0] != " " for cell in counters):  # a number overflows its padding
        width = None
    elif characters >= (CELL_WIDTH - 2) * len(counters):  # on average the cells have nearly TI's padded width
        width = characters
    else:  # the padding is gone
        width = 0
    id_cell = cells[0][-ID_WIDTH:]
    has_full_id = len(id_cell) == ID_WIDTH and id_cell.lstrip(" ").isdigit()
    return RowForm(width, ends_in_delimiter, has_full_id, has_usual_prefix=prefix_shape(prefix) == header.prefix)


@functools.cache
def _number_run_pattern(delimiter: str) -> re.Pattern[str]:
    """The pattern of a run of numbers: digits, spaces and delimiters, with at least one delimiter."""
    mark = re.escape(delimiter)
    return re.compile(rf" {{0,{ID_WIDTH}}}(?<![0-9])[0-9][0-9 ]{{0,60}}{mark} {{0,60}}(?:[0-9][0-9 {mark}]*|$)")


def _rows_by_runs(text: str, header: Header, *, on_header_line: bool) -> tuple[list[Row], bool]:
    """As `read_rows`, for a line in which rows stand among other text.

    It looks at each run of delimited numbers. A run is read as rows if its cells divide into whole rows.
    """
    rows: list[Row] = []
    broken = False
    cells_per_row = len(header.names) + header.prefix_numbers  # with the numbers that end its prefix
    previous_end = 0
    for run in _number_run_pattern(header.delimiter).finditer(text):
        if len(rows) > limits.ROWS:
            break  # the caller refuses a table with this many rows
        prefix = text[max(previous_end, run.start() - _LONGEST_PREFIX) : run.start()]
        *cells, after_last_delimiter = run[0].split(header.delimiter)
        # The run may begin inside a prefix, as in `10:15:00,123     7,`. A cell that holds two numbers is where the
        # prefix ends and the row begins, so the cells before it move to the prefix.
        early_cells = cells[: cells_per_row + 8]
        first = max((index for index, cell in enumerate(early_cells) if len(cell.split()) > 1), default=0)
        prefix += header.delimiter.join([*cells[:first], ""])
        cells = cells[first:]
        leftover_cells = len(cells) % cells_per_row
        cells_in_rows = len(cells) - leftover_cells  # the cells that make whole rows
        has_several_rows = cells_in_rows > cells_per_row
        last_row_is_cut = has_several_rows and run.end() == len(text)
        # Under a header that was cut short, one long row would pass for several. True rows have ids of one width.
        id_cells = cells[header.prefix_numbers : cells_in_rows : cells_per_row]
        may_have_several = on_header_line or len({len(cell) for cell in id_cells}) == 1
        if (not leftover_cells or last_row_is_cut) and (may_have_several or not has_several_rows):
            for start in range(0, cells_in_rows, cells_per_row)[: limits.ROWS + 1]:
                row_prefix = header.prefix if start else prefix
                row = _row_in_run(cells[start + header.prefix_numbers : start + cells_per_row], row_prefix, header)
                if row:
                    rows.append(row)
                else:
                    broken = True
            if leftover_cells:
                broken = True
            previous_end = run.end()
        elif not broken:  # the run is not whole rows, but it may be a piece of one
            reaches_first_column = len(cells) > header.prefix_numbers or after_last_delimiter.strip()
            is_where_a_row_starts = run.start() - previous_end < _LONGEST_PREFIX  # near the line's start or a row's end
            if reaches_first_column and (len(cells) > 3 or is_where_a_row_starts):
                broken = _starts_like_row(prefix, cells, header)
    if not rows and not broken:
        broken = _is_spoiled_row(text, header)
    return rows, broken


def _row_in_run(cells: list[str], prefix: str, header: Header) -> Row | None:
    """The row of these cells, if all are numbers. The first cell may hold the end of a prefix before its number."""
    first_words = cells[0].split() or [""]
    values = [whole_number(cell) for cell in [first_words[-1], *cells[1:]]]
    if None in values or not _is_plausible(values, header.names):
        return None
    return Row(values, _form(cells, prefix, header, ends_in_delimiter=True))


def _starts_like_row(prefix: str, cells: list[str], header: Header) -> bool:
    """Whether some numbers are part of a row, and not a list that the application printed."""
    padded = any(len(cell) >= CELL_WIDTH for cell in cells[1:])
    longer_than_a_row = len(cells) > len(header.names) + header.prefix_numbers
    # The header's prefix includes the delimiters of its `prefix_numbers`, which here are among the cells.
    has_usual_prefix = prefix_shape(prefix + header.delimiter * header.prefix_numbers) in ("", header.prefix)
    return padded or longer_than_a_row or has_usual_prefix


def _is_spoiled_row(text: str, header: Header) -> bool:
    """Whether an unreadable line is a damaged row: it has enough cells, and at least half of them are numbers.

    A row of totals that someone added in a spreadsheet is not damage.
    """
    cells = split_cells(text[:_LONGEST_ROW], header.delimiter)[header.prefix_delimiters :]
    if len(cells) < len(header.names) or _TOTALS_ROW.search(cells[0]):
        return False
    numbers = sum(whole_number(cell) is not None for cell in cells[: len(header.names)])
    return numbers * 2 >= len(header.names)
