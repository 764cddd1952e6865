"""Decodes in bulk the rows that lost TI's padding, as in a paste or a spreadsheet.

A sampled line that `rows.py` accepts becomes a template. Another line is a row too if it has the same text around its
numbers, byte for byte. Any other line, and any number of over eight digits, is left for `rows.py` to read. A "word" is
a machine word of `WORD_BYTES`, and a row's "form" is how it was written: its padding and its prefix.
"""

import re
from collections import Counter

import numpy as np
from msgspec import Struct

from tidlperf.trace.fast import WORD_BYTES, DecodedRows, byte_windows, fold_digits, merge_decoded_rows
from tidlperf.trace.header import Header
from tidlperf.trace.markers import has_marker
from tidlperf.trace.rows import RowForm, row_by_position
from tidlperf.trace.types import ID_COLUMN, Array

_DIGITS = b"0123456789"
_NUMBER = re.compile(rb"[0-9]+")
_SAMPLES, _MOST_TEMPLATES = 37, 4
_LONGEST_LINE = 4096
_WIDEST_GAP = 4  # more could add up to TI's padding, which is another form of row
_LARGEST_ID = 99_999
# For each count of digits, the bytes of a word that hold them.
_LAST_BYTES = np.array([2**64 - 2 ** (8 * (WORD_BYTES - digits)) for digits in range(WORD_BYTES + 1)], np.uint64)


class _Template(Struct, frozen=True):
    text: bytes  # without its digits
    gaps: tuple[int, ...]  # the bytes before each number, the prefix's numbers included
    form: RowForm


def decode_unpadded(block: bytes, starts: Array, ends: Array, header: Header) -> DecodedRows | None:
    """The unpadded rows among a block's lines, which lie from `starts` to `ends`. None if a sample shows none."""
    templates: Counter[_Template] = Counter()
    for line in np.linspace(0, len(starts) - 1, _SAMPLES).astype(int):
        if template := _template(block[starts[line] : ends[line]], header):
            templates[template] += 1
    has_blank_column = not all(header.names)
    if not templates or has_blank_column:
        return None
    lines = _Lines(block[starts[0] : ends[-1]])
    commonest = [template for template, _ in templates.most_common(_MOST_TEMPLATES)]
    # The result has one form for all of its rows, so templates of any other form are left out.
    usual_form = commonest[0].form
    return merge_decoded_rows(
        [lines.rows_like(template, header) for template in commonest if template.form == usual_form]
    )


def _template(line: bytes, header: Header) -> _Template | None:
    """The template that a line gives, or None unless it is an unpadded row of plain numbers."""
    # A CR inside the line would make the scanner read it as several lines.
    if len(line) > _LONGEST_LINE or not line.isascii() or b"\r" in line.rstrip(b"\r"):
        return None
    text = line.decode().rstrip("\r")
    row = row_by_position(text, header)
    # A width of 0 means no padding. A line with a marker, such as a sum, must go to the scanner.
    if not row or row.form.padded_width != 0 or has_marker(text.lower()):
        return None
    columns = len(header.names)
    pieces = _NUMBER.split(line)  # the text around the numbers
    separators = b' "\r' + header.delimiter.encode()
    # Between the row's numbers, and after the last one, only a few delimiters, spaces and quotes may stand.
    if any(len(piece) > _WIDEST_GAP or piece.strip(separators) for piece in pieces[-columns:]):
        return None
    # Each cell must be one plain run of digits. A grouped number such as `1,234` fails this comparison.
    last_numbers = [int(number[:30]) for number in _NUMBER.findall(line)[-columns:]]
    if last_numbers != row.values:
        return None
    return _Template(b"".join(pieces), tuple(map(len, pieces[:-1])), row.form)


class _Lines:
    """Where the numbers of some lines are, and the text that is left without them."""

    def __init__(self, data: bytes) -> None:
        data = b" " * (WORD_BYTES - 1) + b"\n" + data + b"\n"  # so that every number has a word before its end
        self._bytes = np.frombuffer(data, np.uint8)
        is_digit = (self._bytes - np.uint8(_DIGITS[0])) < len(_DIGITS)  # a byte under "0" wraps around to a large one
        # The edges between digits and other bytes are, in turn, the start and the end of a number.
        edges = np.flatnonzero(is_digit[1:] != is_digit[:-1]).astype(np.int32) + 1
        self._number_starts = edges[::2].copy()
        self._number_ends = edges[1::2].copy()
        self._line_starts = np.flatnonzero(self._bytes == ord("\n")) + 1
        # For each line, the index of its first number.
        self._first_numbers = np.searchsorted(self._number_starts, self._line_starts.astype(np.int32))
        self._text = np.frombuffer(data.translate(None, _DIGITS), np.uint8)
        self._text_starts = np.flatnonzero(self._text == ord("\n")) + 1

    def rows_like(self, template: _Template, header: Header) -> DecodedRows:
        """The lines that have the template's text around their numbers, decoded."""
        numbers = len(template.gaps)
        columns = len(header.names)
        has_as_many_numbers = np.diff(self._first_numbers) == numbers
        has_as_much_text = np.diff(self._text_starts) == len(template.text) + 1  # with the line's end
        lines = np.flatnonzero(has_as_many_numbers & has_as_much_text)
        # These have one row for each number of a line, and one column a line.
        indices = self._first_numbers[lines] + np.arange(numbers)[:, None]
        starts, ends = self._number_starts[indices], self._number_ends[indices]
        digits = (ends - starts)[-columns:]  # the length of each cell's number; earlier numbers are the prefix's
        # A line fits if it has the same text, with the numbers at the same places in it, and none longer than a word.
        texts = byte_windows(self._text, self._text_starts[lines], len(template.text))
        fits = (texts == np.frombuffer(template.text, np.uint8)).all(axis=1)
        fits &= starts[0] - self._line_starts[lines] == template.gaps[0]
        fits &= (starts[1:] - ends[:-1] == np.array(template.gaps[1:], np.int32)[:, None]).all(axis=0)
        fits &= (digits <= WORD_BYTES).all(axis=0)
        # Each number is read from the word that ends with it, less the bytes before its digits.
        word_bytes = byte_windows(self._bytes, ends[-columns:].ravel() - WORD_BYTES, WORD_BYTES)
        words = word_bytes.view("<u8").reshape(digits.shape)
        words &= _LAST_BYTES[np.minimum(digits, WORD_BYTES)]
        values = fold_digits(words).astype(np.uint32)
        fits &= values[header.names.index(ID_COLUMN)] <= _LARGEST_ID
        return DecodedRows(lines[fits], values[:, fits], template.form)
