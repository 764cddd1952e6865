"""Reads the lines of the table that TI's newer TVM prints, as rows of TIDL's own columns.

A row is an index, a type's short name and three counters. A `TOTAL` row is the sum line.
"""

import re

from msgspec import Struct

from tidlperf import layer_types, limits
from tidlperf.trace.header import Header, prefix_shape
from tidlperf.trace.rows import Row, RowForm, split_cells, whole_number
from tidlperf.trace.types import ID_COLUMN, TVM_COLUMNS

_COUNTER = r"(\d[\d,.'’_]{0,26})"
# Another writer can land inside a number, so the last one must end cleanly.
_ROW_OR_TOTAL = re.compile(
    rf"(?<![\w.])(?:(\d{{1,6}})\s+([A-Za-z?][\w?()]{{0,40}})\s+{_COUNTER}\s+{_COUNTER}\s+{_COUNTER}"
    rf"|TOTAL:?\s+{_COUNTER})(?![^\s\"'`<])",
    re.ASCII,
)
_FORM = RowForm(padded_width=0, ends_in_delimiter=False, has_full_id=False, has_usual_prefix=True)


class TvmLine(Struct, frozen=True):
    rows: list[Row]
    total: int | None


def tvm_header(prefix: str, gap: str = " ") -> Header:
    """The header of TVM's table. `gap` is the text between its first two names, which shows the delimiter."""
    delimiter = next((char for char in gap if char in ",;|\t"), " ")
    return Header(
        delimiter=delimiter,
        names=(ID_COLUMN, *TVM_COLUMNS),
        prefix_delimiters=0,
        prefix_numbers=0,
        prefix=_shape(prefix),
        is_tvm=True,
    )


def read_tvm_line(text: str, header: Header) -> TvmLine:
    """The rows in a line, and the TOTAL if it has that. There are several rows where line ends were lost.

    The rows of Data layers, which take no time, are left out.
    """
    if header.delimiter != " ":
        text = " ".join(map(_plain_cell, split_cells(text, header.delimiter)))
    rows: list[Row] = []
    end = 0
    for match in _ROW_OR_TOTAL.finditer(text):
        has_headers_prefix = _shape(text[end : match.start()]) in ("", header.prefix)
        end = match.end()
        index, type_name, *counters, total = match.groups()
        if total:
            # An application may print a TOTAL too. It counts only after the table's own prefix, or at the line's end.
            if has_headers_prefix or not text[end:].strip(" \t\"'`"):
                return TvmLine(rows, whole_number(total))
            continue
        type_number = layer_types.number_of_short_name(type_name)
        if type_number == layer_types.UNKNOWN_NUMBER and not has_headers_prefix:
            continue  # the application's own words and numbers
        cycles, kernel, pipe_up = map(whole_number, counters)
        if cycles is None or kernel is None or pipe_up is None or cycles > limits.LAYER_CYCLES:
            continue  # the row is damaged, and the TOTAL will not match the remaining rows
        if cycles or layer_types.type_numbered(type_number) not in layer_types.NEVER_TIMED:
            rows.append(Row([int(index), type_number, cycles, kernel, pipe_up], _FORM))
    return TvmLine(rows, None)


def _shape(prefix: str) -> str:
    """A line's prefix without its digits and spaces, the banner's `=` signs, and a spreadsheet's empty cells."""
    return prefix_shape(prefix).strip("=,;|")


def _plain_cell(cell: str) -> str:
    """A sheet's cell as TVM printed it: without quotes, and a number without its digit groups."""
    number = whole_number(cell)
    return cell.strip(' "*') if number is None else str(number)
