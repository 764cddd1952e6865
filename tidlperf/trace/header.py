"""Finds a table's header in a line, and learns from it how the rows are written."""

import re

from msgspec import Struct

from tidlperf import limits
from tidlperf.trace.types import CYCLES_COLUMN, ID_COLUMN

KNOWN_COLUMNS = (
    ID_COLUMN,
    CYCLES_COLUMN,
    "LayerType",
    "kernelOnlyCycles",
    "coreLoopCycles",
    "LayerSetupCycles",
    "dmaPipeupCycles",
    "dmaPipeDownCycles",
    "PrefetchCycles",
    "copyKerCoeffCycles",
    "LayerDeinitCycles",
    "LastBlockCycles",
    "paddingTrigger",
    "paddingWait",
    "LayerWithoutPad",
    "LayerHandleCopy",
    "BackupCycles",
    "RestoreCycles",
    "Multic7xContextCopyCycles",
    "DDRBWReadInBytes",
    "DDRBWWriteInBytes",
    "ShapeInferCycles",
)
_DECORATION = " \t\"'*`"
_DELIMITERS = ",;\t|"
_WINDOW = 64 * (limits.COLUMNS + 2)
_NAME = re.compile(r"[^\W\d][\w()/.%-]{0,63}(?: +[^\s\d\[:][\w()/.%-]{0,63}){0,5}")
_LAST_WORD = re.compile(r"(?:layer[ _]*cycles|[a-z][a-z7]*)$", re.IGNORECASE)
_FIRST_WORD = re.compile(r"[\s\"']*(\w+)")
_VARYING = re.compile(r"[\d\s\"]+")


def _spelling_key(name: str) -> str:
    """A column's name without the case, spaces and underscores in which its spellings differ."""
    return name.lower().replace(" ", "").replace("_", "")


_KNOWN_BY_KEY = {_spelling_key(name): name for name in KNOWN_COLUMNS}


class Header(Struct, frozen=True, kw_only=True):
    delimiter: str  # a space stands for any white space
    names: tuple[str, ...]  # in printed order; "" for a blank column
    prefix_delimiters: int  # delimiters in whatever precedes the first column
    prefix_numbers: int  # how many of those end a bare number, and so look like cells
    prefix: str  # what precedes the first column, as `prefix_shape` gives it
    is_tvm: bool = False  # its rows are for `tvm.py` to read


def prefix_shape(text: str) -> str:
    """A line's prefix without the parts that change from line to line."""
    return _VARYING.sub("", text)


def continues_header(line: str) -> bool:
    """Whether a line is the rest of a header that was wrapped."""
    words = re.findall(r"\w+", line[:400])
    # The id column's name does not count, since "Layer" is a common word in a log.
    return any(_spelling_key(word) in _KNOWN_BY_KEY and len(word) > len(ID_COLUMN) for word in words)


def find_header(line: str, since: int, start: int, end: int) -> tuple[Header, int] | None:
    """The header around the words `Layer Cycles` at `line[start:end]`, and the index at which it ends.

    It returns None if those words are not part of a header. The text before `since` belongs to an earlier marker.
    """
    before = line[max(since, start - _WINDOW) : start]
    after = line[end : end + _WINDOW]
    # The delimiter is the character next to the words, past any spaces, quotes or Markdown.
    next_char = after.lstrip(" \"'*`")[:1]
    previous_char = before.rstrip(" \"'*`")[-1:]
    delimiter = next((char for char in next_char + previous_char if char in _DELIMITERS), " ")
    if delimiter == " ":
        return _spaced_header(before, after, end)
    left, prefix = _names_before(before.split(delimiter)[:-1], delimiter)
    right, right_length = _names_after(after.split(delimiter), delimiter)
    names = [*left, CYCLES_COLUMN, *right]
    if ID_COLUMN not in names:
        return None
    prefix_cells = prefix.split(delimiter)
    header = Header(
        delimiter=delimiter,
        names=_numbered_repeats(names),
        prefix_delimiters=len(prefix_cells) - 1,
        prefix_numbers=_numbers_ending_prefix(prefix_cells),
        prefix=prefix_shape(prefix),
    )
    return header, end + right_length


def _numbers_ending_prefix(prefix_cells: list[str]) -> int:
    """How many of a prefix's last cells end in a digit, and so look like a row's cells. For `host,12,34,` it is 2.

    It is 0 if any text stands between the prefix's last delimiter and the first column.
    """
    *whole_cells, rest = prefix_cells
    if rest.strip():
        return 0
    count = 0
    for cell in reversed(whole_cells):
        if not cell.rstrip()[-1:].isdigit():
            break
        count += 1
    return count


def _names_before(cells: list[str], delimiter: str) -> tuple[list[str], str]:
    """The column names left of `Layer Cycles`, and the line's prefix left of those. `cells` are the cells to its left.

    The table begins at the leftmost name that is one of TI's. Unknown names further left belong to the prefix.
    """
    names: list[str] = []  # from right to left
    kept = 0  # how many of `names` are columns: all up to the leftmost of TI's that was found so far
    prefix = delimiter.join([*cells, ""])
    for index in reversed(range(len(cells))[-(limits.COLUMNS - 1) :]):
        cell = cells[index].rstrip(_DECORATION)
        bare = cell.lstrip(_DECORATION)
        last_word = _LAST_WORD.search(cell[-40:])
        if _spelling_key(bare) in _KNOWN_BY_KEY:
            names.append(_KNOWN_BY_KEY[_spelling_key(bare)])
            kept = len(names)
            prefix = delimiter.join([*cells[:index], ""])
        elif last_word and _spelling_key(last_word[0]) in _KNOWN_BY_KEY:  # the prefix shares the first name's cell
            names.append(_KNOWN_BY_KEY[_spelling_key(last_word[0])])
            kept = len(names)
            prefix = delimiter.join([*cells[:index], cell[: -len(last_word[0])]])
            break
        elif not bare or _NAME.fullmatch(bare):  # blank or unknown: it is kept only if a name of TI's is further left
            names.append(bare)
        else:
            break
    return names[:kept][::-1], prefix


def _names_after(cells: list[str], delimiter: str) -> tuple[list[str], int]:
    """The columns right of `Layer Cycles`, and the characters that they take."""
    if cells[0].strip(_DECORATION):  # other text follows in the cell of `Layer Cycles`
        return [], 0
    names: list[str] = []
    length = len(cells[0])
    for cell in cells[1:]:
        bare = cell.strip(_DECORATION)
        if not bare or _NAME.fullmatch(bare):
            names.append(_KNOWN_BY_KEY.get(_spelling_key(bare), bare))
            length += len(delimiter) + len(cell)
            continue
        # With the line ends gone, a last name that lacks its comma runs into the first row.
        word = _FIRST_WORD.match(cell)
        if word and _spelling_key(word[1]) in _KNOWN_BY_KEY:
            names.append(_KNOWN_BY_KEY[_spelling_key(word[1])])
            length += word.end()
        length += len(delimiter)
        break
    while names and not names[-1]:  # the empty cells after the last delimiter are no columns
        names.pop()
    return names, length


def _spaced_header(before: str, after: str, end: int) -> tuple[Header, int] | None:
    """As `find_header`, for a header that has only spaces between its names. `before` and `after` surround the words.

    Prose has spaces too, so `Layer` must come before `Layer Cycles`, and any next word must be one of TI's columns.
    """
    left = re.search(r"(?<![a-z])layer\s+(layertype\s+)?$", before[-200:], re.IGNORECASE)
    right = [_KNOWN_BY_KEY.get(_spelling_key(word), word) for word in after.split()]
    if not left or (right and right[0] not in KNOWN_COLUMNS) or not all(map(_NAME.fullmatch, right)):
        return None
    prefix = before[: len(before) - len(left[0])]
    leading = [ID_COLUMN, "LayerType"] if left[1] else [ID_COLUMN]
    names = [*leading, CYCLES_COLUMN, *right]
    header = Header(
        delimiter=" ",
        names=_numbered_repeats(names),
        prefix_delimiters=len(prefix.split()),
        prefix_numbers=0,
        prefix=prefix_shape(prefix),
    )
    return header, end + len(after)


def _numbered_repeats(names: list[str]) -> tuple[str, ...]:
    """The names, with each repeat numbered: `x`, `x.2`, `x.3`. Blank ones stay blank."""
    seen: dict[str, int] = {}
    numbered = []
    for name in names:
        seen[name] = seen.get(name, 0) + 1
        is_repeat = name and seen[name] > 1
        numbered.append(f"{name}.{seen[name]}" if is_repeat else name)
    return tuple(numbered)
