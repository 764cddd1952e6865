"""Decodes TI's fixed-width rows in bulk. It only proposes rows: the reader treats them like any others.

Lines of one length are laid out as a byte matrix and checked against one of them that the careful reader accepts.
Each cell's last eight bytes are one machine word, whose digits fold into a number in three multiplications.
Any line that differs (a longer number, a stray byte) is left to the careful reader.
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tidlperf.trace.header import Header
from tidlperf.trace.markers import has_marker
from tidlperf.trace.rows import CELL_WIDTH, ID_WIDTH, Form, row_by_position
from tidlperf.trace.types import Array

WORD = 8
_FEWEST_LINES = 16
_MOST_LENGTHS = 64
_BATCH_BYTES = 1024 << 10  # about the processor's cache; smaller batches make the threads take turns too often
_SPACE, _COMMA = b" ,"


class Decoded(Struct, frozen=True):
    """The lines of a block that are rows."""

    lines: Array  # their indices, ascending
    values: Array  # one row a column of the table, one column a line
    form: Form


class _Template(Struct, frozen=True):
    start: int  # of the first cell's word, from the start of the line
    words: list[int]  # where each cell's word starts, from `start`
    fixed: Array  # the bytes from `start` on, with 0xFF wherever they may vary
    varying: Array
    form: Form


def decode_block(block: bytes, starts: Array, ends: Array, header: Header) -> Decoded | None:
    if header.delimiter != "," or not all(header.names):
        return None
    buffer = np.frombuffer(block, np.uint8)
    lengths = ends - starts
    shortest = (len(header.names) - 1) * (CELL_WIDTH + 1)
    # The matrix reaches a word beyond each end of a line.
    inside = (lengths > shortest) & (lengths < shortest * 2 + 1024) & (starts >= WORD) & (ends + WORD < len(block))
    counts = np.bincount(lengths[inside], minlength=1)
    parts: list[Decoded] = []
    for length in np.argsort(-counts)[:_MOST_LENGTHS]:
        if counts[length] < _FEWEST_LINES:
            break
        lines = np.flatnonzero(inside & (lengths == length))
        samples = (block[starts[line] : ends[line]] for line in lines[:: len(lines) // 3])
        template = next(filter(None, (_template(sample, header) for sample in samples)), None)
        if template and (not parts or template.form == parts[0].form):
            values, good = _decode(buffer, starts[lines], template, header.offset)
            if not good.all():
                lines, values = lines[good], values[:, good]
            parts.append(Decoded(lines, values, template.form))
    return merged(parts)


def merged(parts: list[Decoded]) -> Decoded | None:
    """Rows of one form, in the order of their lines."""
    if len(parts) < 2:
        return parts[0] if parts else None
    lines = np.concatenate([part.lines for part in parts])
    order = np.argsort(lines, kind="stable")
    return Decoded(lines[order], np.concatenate([part.values for part in parts], axis=1)[:, order], parts[0].form)


def _template(line: bytes, header: Header) -> _Template | None:
    text = line.decode("latin-1")
    row = row_by_position(text.rstrip("\r"), header)
    if not row or not (row.form.width and row.form.closed and row.form.indented):
        return None
    commas = [index for index, byte in enumerate(line) if byte == _COMMA][header.offset :][: len(header.names)]
    if len(commas) < len(header.names) or has_marker(text.lower()) or np.diff(commas).min() <= WORD:
        return None
    start = commas[0] - WORD
    tail = line[commas[-1] + 1 :]
    span = -(-(len(line) - start) // WORD) * WORD
    fixed = np.full(span, 0xFF, np.uint8)
    fixed[WORD - ID_WIDTH : commas[-1] - start] = _SPACE
    fixed[commas[-1] + 1 - start : len(line) - start] = np.frombuffer(tail, np.uint8)
    words = [comma - start - WORD for comma in commas]
    for word in words:
        fixed[word : word + WORD] = 0xFF
        fixed[word + WORD] = _COMMA
    fixed[WORD - ID_WIDTH] = _SPACE  # so that no digit of a prefix can join the id
    varying = np.where(fixed == 0xFF, 0xFF, 0).astype(np.uint8)
    return _Template(start, words, fixed.view(np.uint64), varying.view(np.uint64), replace(row.form, native=True))


def windows(buffer: Array, starts: Array, width: int) -> Array:
    """A copy of `width` bytes from each start."""
    every: Array = np.ndarray((len(buffer) - width + 1,), f"V{width}", buffer, 0, (1,))
    return every[starts].view(np.uint8).reshape(len(starts), width)


def _decode(buffer: Array, starts: Array, template: _Template, prefix_commas: int) -> tuple[Array, Array]:
    span = len(template.fixed) * WORD
    values = np.empty((len(template.words), len(starts)), np.uint32)
    good = np.ones(len(starts), bool)
    step = max(1, _BATCH_BYTES // span)
    for first in range(0, len(starts), step):
        batch = slice(first, first + step)
        matrix = windows(buffer, starts[batch] + template.start, span)
        matrix[:, : WORD - ID_WIDTH] = _SPACE
        words = np.empty((len(template.words), len(matrix)), "<u8")
        for column, offset in enumerate(template.words):
            words[column] = np.ndarray((len(matrix),), "<u8", matrix, offset, (span,))
        frame = matrix.view(np.uint64)
        frame |= template.varying
        if (wrong := frame != template.fixed).any():
            good[batch] &= ~wrong.any(axis=1)
        if (wrong := _malformed(words)).any():
            good[batch] &= ~wrong.any(axis=0)
        values[:, batch] = fold_digits(words)
    if (prefix_bytes := template.start + WORD - ID_WIDTH) > 0:
        commas = windows(buffer, starts, prefix_bytes) == _COMMA
        if prefix_commas or commas.any():
            good &= commas.sum(axis=1, dtype=np.uint16) == prefix_commas
    return values, good


def _malformed(words: Array) -> Array:
    """Which words are not spaces followed by at least one digit."""
    characters = words.view(np.uint8)
    digits = ((characters - np.uint8(48)) < 10).view("<u8")
    spaces = (characters == _SPACE).view("<u8")
    # A byte must be a digit, or else a space that is not last and follows no digit.
    spaces &= ~(digits << np.uint64(8))
    spaces &= np.uint64(0x00FFFFFFFFFFFFFF)
    spaces |= digits
    wrong: Array = spaces != np.uint64(0x0101010101010101)
    return wrong


def fold_digits(words: Array) -> Array:
    """Eight digits to pairs, to fours, to one number, in place. A space counts as 0."""
    words &= np.uint64(0x0F0F0F0F0F0F0F0F)
    for kind, bits, scale in (("<u2", 8, 10), ("<u4", 16, 100), ("<u8", 32, 10_000)):
        lanes = words.view(kind)
        lanes *= lanes.dtype.type(scale << bits | 1)
        lanes >>= lanes.dtype.type(bits)
    return words
