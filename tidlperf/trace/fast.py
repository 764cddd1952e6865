"""Decodes TI's fixed-width rows in bulk. It only proposes rows: the reader treats them like any others.

Lines of one length are laid out as a byte matrix, and checked against a template: one of them that `rows.py` accepts.
Each cell's last eight bytes are one machine "word", whose digits fold into a number in three multiplications. Any line
that differs (a longer number, a stray byte) is left for `rows.py` to read.
"""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tidlperf.trace.header import Header
from tidlperf.trace.markers import has_marker
from tidlperf.trace.rows import CELL_WIDTH, ID_WIDTH, RowForm, row_by_position
from tidlperf.trace.types import Array

WORD_BYTES = 8
_FEWEST_LINES = 16
_MOST_LENGTHS = 64
_BATCH_BYTES = 1024 << 10  # about the processor's cache; smaller batches make the threads take turns too often
_SPACE, _COMMA = b" ,"
_ANY_BYTE = 0xFF  # in a template, a byte that may vary


class DecodedRows(Struct, frozen=True):
    """The lines of a block that are rows."""

    lines: Array  # their indices, ascending
    values: Array  # one row a column of the table, one column a line
    form: RowForm


class _Template(Struct, frozen=True):
    """What the rows of one length have in common, as whole words."""

    start: int  # of the first cell's word, from the start of the line
    words: list[int]  # where each cell's word starts, from `start`
    fixed: Array  # the bytes from `start` on, with `_ANY_BYTE` wherever they may vary
    varying: Array  # `_ANY_BYTE` in those places, and 0 elsewhere
    form: RowForm


def decode_block(block: bytes, starts: Array, ends: Array, header: Header) -> DecodedRows | None:
    """The padded rows among a block's lines, which lie from `starts` to `ends`. None if there are none.

    The lines are taken by their length, the commonest first.
    """
    has_blank_column = not all(header.names)
    if header.delimiter != "," or has_blank_column:  # TI prints neither, so the table is not in its fixed widths
        return None
    buffer = np.frombuffer(block, np.uint8)
    lengths = ends - starts
    shortest = (len(header.names) - 1) * (CELL_WIDTH + 1)  # each cell after the id, with its comma
    longest = shortest * 2 + 1024  # with room for wider cells and a prefix
    # The matrix reaches a word beyond each end of a line.
    has_margins = (starts >= WORD_BYTES) & (ends + WORD_BYTES < len(block))
    may_be_row = has_margins & (lengths > shortest) & (lengths < longest)
    lines_by_length = np.bincount(lengths[may_be_row], minlength=1)
    parts: list[DecodedRows] = []
    for length in np.argsort(-lines_by_length)[:_MOST_LENGTHS]:
        if lines_by_length[length] < _FEWEST_LINES:
            break
        lines = np.flatnonzero(may_be_row & (lengths == length))
        template = None
        for sample in lines[:: len(lines) // 3]:  # a few lines are tried, since any one of them may be no row
            template = _template(block[starts[sample] : ends[sample]], header)
            if template:
                break
        # The result has one form (padding and closing comma) for all rows, so the commonest length's form is kept.
        if template and (not parts or template.form == parts[0].form):
            values, is_row = _decode(buffer, starts[lines], template, header.prefix_delimiters)
            if not is_row.all():
                lines, values = lines[is_row], values[:, is_row]
            parts.append(DecodedRows(lines, values, template.form))
    return merge_decoded_rows(parts)


def merge_decoded_rows(parts: list[DecodedRows]) -> DecodedRows | None:
    """The parts, which have one form, as one in the order of their lines. None if there are no parts."""
    if not parts:
        return None
    if len(parts) == 1:
        return parts[0]
    lines = np.concatenate([part.lines for part in parts])
    values = np.concatenate([part.values for part in parts], axis=1)
    order = np.argsort(lines, kind="stable")
    return DecodedRows(lines[order], values[:, order], parts[0].form)


def _template(line: bytes, header: Header) -> _Template | None:
    """The template that a line gives, or None unless it is a sound row with TI's padding."""
    text = line.decode("latin-1")
    row = row_by_position(text.rstrip("\r"), header)
    # The row must be exactly as TI prints it: padded cells, a comma after the last one, and an id of full width.
    if not row or not (row.form.padded_width and row.form.ends_in_delimiter and row.form.has_full_id):
        return None
    every_comma = [index for index, byte in enumerate(line) if byte == _COMMA]
    commas = every_comma[header.prefix_delimiters :][: len(header.names)]  # the one after each cell
    # Each cell must be at least a word wide. A line with a marker, such as a sum, must go to the scanner.
    if len(commas) < len(header.names) or has_marker(text.lower()) or np.diff(commas).min() <= WORD_BYTES:
        return None
    start = commas[0] - WORD_BYTES
    tail = line[commas[-1] + 1 :]
    span = math.ceil((len(line) - start) / WORD_BYTES) * WORD_BYTES
    # For the row "     3,         104976," the template is ".. .....,       ........,", where a dot may be any byte.
    fixed = np.full(span, _ANY_BYTE, np.uint8)
    words = [comma - start - WORD_BYTES for comma in commas]
    for comma_before, word in zip(commas, words[1:], strict=False):
        fixed[comma_before + 1 - start : word] = _SPACE  # a cell's padding, up to its last word
    for comma in commas:
        fixed[comma - start] = _COMMA
    fixed[commas[-1] + 1 - start : len(line) - start] = np.frombuffer(tail, np.uint8)
    fixed[WORD_BYTES - ID_WIDTH] = _SPACE  # the id's first byte, so that no digit of a prefix can join the id
    varying = np.where(fixed == _ANY_BYTE, _ANY_BYTE, 0).astype(np.uint8)
    # The template stands for rows with any prefix, so none of them counts as damaged for its prefix.
    return _Template(
        start, words, fixed.view(np.uint64), varying.view(np.uint64), replace(row.form, has_usual_prefix=True)
    )


def byte_windows(buffer: Array, starts: Array, width: int) -> Array:
    """A matrix with a copy of `width` bytes from each start."""
    # A view with an item of `width` bytes at every byte, so that one indexing copies all the windows.
    every_window: Array = np.ndarray((len(buffer) - width + 1,), f"V{width}", buffer, offset=0, strides=(1,))
    return every_window[starts].view(np.uint8).reshape(len(starts), width)


def _decode(buffer: Array, starts: Array, template: _Template, prefix_commas: int) -> tuple[Array, Array]:
    """Decodes the lines at `starts`. Returns their values, one column a line, and which lines fit the template."""
    span = len(template.fixed) * WORD_BYTES
    values = np.empty((len(template.words), len(starts)), np.uint32)
    fits = np.ones(len(starts), bool)
    batch_lines = max(1, _BATCH_BYTES // span)
    for first in range(0, len(starts), batch_lines):
        batch = slice(first, first + batch_lines)
        matrix = byte_windows(buffer, starts[batch] + template.start, span)
        matrix[:, : WORD_BYTES - ID_WIDTH] = _SPACE  # the id is shorter than a word, and the rest is the prefix's
        words = np.empty((len(template.words), len(matrix)), "<u8")
        for column, offset in enumerate(template.words):
            words[column] = np.ndarray((len(matrix),), "<u8", matrix, offset, strides=(span,))
        # Setting the bytes that may vary to 0xFF makes a sound row equal to the template.
        masked = matrix.view(np.uint64)
        masked |= template.varying
        differs = masked != template.fixed
        # Most batches have no bad line, so one quick test comes before the slower test of each line.
        if differs.any():
            fits[batch] &= ~differs.any(axis=1)
        malformed = _malformed(words)
        if malformed.any():
            fits[batch] &= ~malformed.any(axis=0)
        values[:, batch] = fold_digits(words)
    # A prefix may hold anything, but must have as many commas as the header's.
    prefix_bytes = template.start + WORD_BYTES - ID_WIDTH
    if prefix_bytes > 0:
        commas = byte_windows(buffer, starts, prefix_bytes) == _COMMA
        if prefix_commas or commas.any():
            fits &= commas.sum(axis=1, dtype=np.uint16) == prefix_commas
    return values, fits


def _malformed(words: Array) -> Array:
    """Which words are not spaces followed by at least one digit."""
    characters = words.view(np.uint8)
    # `digits` and `allowed` are words with one byte for each character: 1 if it is a digit (or allowed), and else 0.
    # Words are little-endian, so the last character is the highest byte, and `<< 8` moves a flag to the next one.
    digits = ((characters - np.uint8(ord("0"))) < 10).view("<u8")
    allowed = (characters == _SPACE).view("<u8")
    allowed &= ~(digits << np.uint64(8))  # no space after a digit
    allowed &= np.uint64(0x00FFFFFFFFFFFFFF)  # no space in the last place
    allowed |= digits
    malformed: Array = allowed != np.uint64(0x0101010101010101)
    return malformed


def fold_digits(words: Array) -> Array:
    """Turns each word of eight ASCII digits into its number, in place. A space counts as 0."""
    words &= np.uint64(0x0F0F0F0F0F0F0F0F)  # a digit's low four bits are its value
    # Digits are joined into pairs, pairs into fours, and fours into the number.
    for lane_type, half_bits, scale in (("<u2", 8, 10), ("<u4", 16, 100), ("<u8", 32, 10_000)):
        lanes = words.view(lane_type)
        # The product's upper half is the lane's earlier half times `scale`, plus its later half.
        lanes *= lanes.dtype.type((scale << half_bits) + 1)
        lanes >>= lanes.dtype.type(half_bits)
    return words
