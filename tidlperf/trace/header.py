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


def _key(name: str) -> str:
    return name.lower().replace(" ", "").replace("_", "")


_CANONICAL = {_key(name): name for name in KNOWN_COLUMNS}


class Header(Struct, frozen=True, kw_only=True):
    delimiter: str  # a space stands for any white space
    names: tuple[str, ...]  # in printed order; "" for a blank column
    offset: int  # delimiters in whatever precedes the first column
    lead: int  # how many of those end a bare number, and so look like cells
    prefix: str  # what precedes the first column, as `prefix_shape` gives it
    of_tvm: bool = False  # its rows are for `tvm.py` to read


def prefix_shape(text: str) -> str:
    """A line's prefix without the parts that change from line to line."""
    return _VARYING.sub("", text)


def continues_header(line: str) -> bool:
    """Whether a line is the rest of a header that was wrapped."""
    return any(_key(word) in _CANONICAL and len(word) > len(ID_COLUMN) for word in re.findall(r"\w+", line[:400]))


def find_header(line: str, since: int, start: int, end: int) -> tuple[Header, int] | None:
    """The header around the words `Layer Cycles` at `line[start:end]`, and where it ends."""
    before, after = line[max(since, start - _WINDOW) : start], line[end : end + _WINDOW]
    neighbours = after.lstrip(" \"'*`")[:1] + before.rstrip(" \"'*`")[-1:]
    delimiter = next((char for char in neighbours if char in _DELIMITERS), " ")
    if delimiter == " ":
        return _spaced_header(before, after, end)
    left, prefix = _names_before(before.split(delimiter)[:-1], delimiter)
    right, used = _names_after(after.split(delimiter), delimiter)
    names = [*left, CYCLES_COLUMN, *right]
    if ID_COLUMN not in names:
        return None
    cells = prefix.split(delimiter)
    lead = 0
    if not cells[-1].strip():
        while lead < len(cells) - 1 and cells[-2 - lead].rstrip()[-1:].isdigit():
            lead += 1
    header = Header(
        delimiter=delimiter, names=_distinct(names), offset=len(cells) - 1, lead=lead, prefix=prefix_shape(prefix)
    )
    return header, end + used


def _names_before(cells: list[str], delimiter: str) -> tuple[list[str], str]:
    """The columns left of `Layer Cycles`, and the prefix left of them."""
    names: list[str] = []
    bound = 0
    prefix = delimiter.join([*cells, ""])
    for index in range(len(cells) - 1, max(-1, len(cells) - limits.COLUMNS), -1):
        cell = cells[index].rstrip(_DECORATION)
        bare = cell.lstrip(_DECORATION)
        word = _LAST_WORD.search(cell[-40:])
        whole = _CANONICAL.get(_key(bare))
        known = whole
        if not known and word:
            known = _CANONICAL.get(_key(word[0]))
        if known:
            names.append(known)
            cell_prefix = "" if whole or not word else cell[: -len(word[0])]
            bound = len(names)
            prefix = delimiter.join([*cells[:index], cell_prefix])
            if not whole:
                break
        elif not bare or _NAME.fullmatch(bare):
            names.append(bare)
        else:
            break
    return names[:bound][::-1], prefix


def _names_after(cells: list[str], delimiter: str) -> tuple[list[str], int]:
    """The columns right of `Layer Cycles`, and the characters that they take."""
    if cells[0].strip(_DECORATION):
        return [], 0
    names: list[str] = []
    used = len(cells[0])
    for cell in cells[1:]:
        bare = cell.strip(_DECORATION)
        if not bare or _NAME.fullmatch(bare):
            names.append(_CANONICAL.get(_key(bare), bare))
            used += len(delimiter) + len(cell)
            continue
        # With the line ends gone, a last name that lacks its comma runs into the first row.
        word = _FIRST_WORD.match(cell)
        if word and _key(word[1]) in _CANONICAL:
            names.append(_CANONICAL[_key(word[1])])
            used += word.end()
        used += len(delimiter)
        break
    while names and not names[-1]:
        names.pop()
    return names, used


def _spaced_header(before: str, after: str, end: int) -> tuple[Header, int] | None:
    """A table whose delimiters are gone. Prose has spaces too, so the next word must be one of TI's columns."""
    left = re.search(r"(?<![a-z])layer\s+(layertype\s+)?$", before[-200:], re.IGNORECASE)
    right = [_CANONICAL.get(_key(word), word) for word in after.split()]
    if not left or (right and right[0] not in KNOWN_COLUMNS) or not all(map(_NAME.fullmatch, right)):
        return None
    prefix = before[: len(before) - len(left[0])]
    leading = [ID_COLUMN, "LayerType"] if left[1] else [ID_COLUMN]
    names = [*leading, CYCLES_COLUMN, *right]
    header = Header(
        delimiter=" ", names=_distinct(names), offset=len(prefix.split()), lead=0, prefix=prefix_shape(prefix)
    )
    return header, end + len(after)


def _distinct(names: list[str]) -> tuple[str, ...]:
    seen: dict[str, int] = {}
    distinct = []
    for name in names:
        seen[name] = seen.get(name, 0) + 1
        distinct.append(f"{name}.{seen[name]}" if name and seen[name] > 1 else name)
    return tuple(distinct)
