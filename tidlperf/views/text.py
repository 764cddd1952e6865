"""Users' text, made safe to show and short enough to fit; and layers' names, cut down to what tells them apart."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from tidlperf.model.names import common_path_prefix

# Control characters, the marks that reorder text, and what XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
ELLIPSIS = "…"
_Parts = tuple[str, ...]
_SHORT_ENOUGH = 22  # characters in a name


def printable(text: str) -> str:
    """The text with each control character written as its escape sequence."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)  # the slice drops ascii()'s quotes


def bar(length: float, width: int, mark: float | None = None, *, unicode: bool = True) -> str:
    """A bar as text, with an optional mark. `length` and `mark` run from 0 to 1.

    A bar that is past the mark always shows beyond it.
    """
    # Unicode has block characters in steps of an eighth of a letter.
    eighths = round(max(0.0, min(1.0, length)) * width * 8)
    if unicode:
        whole_blocks, rest = divmod(eighths, 8)
        drawn = ("█" * whole_blocks + " ▏▎▍▌▋▊▉"[rest]).rstrip()
    else:
        drawn = "#" * ((eighths + 4) // 8)  # rounded to the nearest whole letter
    if mark is None:
        return drawn
    mark_column = min(round(mark * width), width - 1)
    beyond = ""
    if length > mark:
        thinnest = "▏" if unicode else "#"
        beyond = drawn[mark_column + 1 :] or thinnest
    return drawn[:mark_column].ljust(mark_column) + ("┃" if unicode else "|") + beyond


def scaled_heights(series: Sequence[float | None]) -> list[float | None]:
    """The values scaled from 0 to 1.

    The scale spans at least a fifth of the largest value, so that mere noise is drawn as a flat line.
    """
    known = [value for value in series if value is not None]
    span = max(max(known) - min(known), max(known) / 5) if known else 0
    least = min(known, default=0)
    return [None if value is None else (value - least) / (span or 1) for value in series]


def spark(series: Sequence[float | None], width: int, *, unicode: bool = True) -> str:
    """A sparkline. With more points than letters, each letter is the median of a few."""
    levels = scaled_heights(series)
    letters = "▁▂▃▄▅▆▇█" if unicode else "_.-~^"
    count = min(width, len(series))
    line = ""
    for place in range(count):
        start = len(series) * place // count
        end = len(series) * (place + 1) // count
        group = [level for level in levels[start:end] if level is not None]
        if group:
            middle = sorted(group)[len(group) // 2]
            line += letters[round(middle * (len(letters) - 1))]
        else:
            line += " "
    return line


def width_of(text: str) -> int:
    """How many columns of a terminal the text takes."""
    if text.isascii():
        return len(text)
    width = 0
    for character in text:
        if not unicodedata.combining(character):
            width += 2 if unicodedata.east_asian_width(character) in "WF" else 1  # Wide or Fullwidth
    return width


def truncate_start(text: str, width: int, ellipsis: str = ELLIPSIS) -> str:
    """The text cut to `width` columns by dropping its beginning, since names differ at their ends.

    An indent is kept, up to half of the width.
    """
    if width_of(text) <= width:
        return text
    unindented = text.lstrip(" \xa0")
    indent = text[: min(len(text) - len(unindented), width // 2)]
    if indent:
        return indent + truncate_start(unindented, width - len(indent), ellipsis)
    tail = text[-width:]
    while tail and width_of(tail) + len(ellipsis) > width:
        tail = tail[1:]
    return ellipsis + tail


class ShortNames:
    """Short names for one network's layers.

    `MobilenetV2/expanded_conv_4/project/BatchNorm/FusedBatchNormV3` is `project` in a box for its section, and
    `expanded_conv_4/project` in a table.
    """

    def __init__(self, names: Iterable[str]) -> None:
        """Index all the network's names. A name's parts are the pieces between its slashes."""
        whole = set(map(_parts, names))
        # The leading parts that all names with a slash share, such as `MobilenetV2`.
        self._root = common_path_prefix(parts[:-1] for parts in whole if len(parts) > 1)
        beginnings = Counter(parts[:length] for parts in whole for length in range(1, len(parts) + 1))
        # Each name, cut after the first part that makes it unique. The rest only names the operator, which the layer's
        # kind shows too.
        self._distinctive = {parts: _unique_beginning(parts, beginnings) for parts in whole}
        # How many of those cut names end with each sequence of parts.
        self._endings = Counter(parts[start:] for parts in self._distinctive.values() for start in range(len(parts)))

    def short_name(self, name: str) -> str:
        """The short name for a row among layers of any section."""
        if len(name) <= _SHORT_ENOUGH:
            return printable(name)
        parts = self._distinctive_parts(name)
        # Take the last two parts, and more while another name ends the same way.
        start = max(0, len(parts) - 2)
        while start and self._endings[parts[start:]] > 1:
            start -= 1
        # Keep only the last part if it is unique, and the longer form is long or repeats the shared root.
        starts_in_root = start < len(self._root) < len(parts)
        is_long = len("/".join(parts[start:])) > _SHORT_ENOUGH
        last_part_is_unique = self._endings[parts[-1:]] == 1
        if (starts_in_root or is_long) and last_part_is_unique:
            start = len(parts) - 1
        return printable("/".join(parts[start:]))

    def short_name_in_section(self, name: str, section: str | None) -> str:
        """The short name for a place that already shows the section's name."""
        parts = self._distinctive_parts(name)
        section_parts = _parts(section or "")
        if not section_parts:
            return self.short_name(name)
        for start in range(len(self._root) + 1):  # a section's name may leave out the root that all names share
            end = start + len(section_parts)
            if parts[start:end] == section_parts:
                # If nothing follows the section's name, use the last part of the whole name.
                return printable("/".join(parts[end:] or _parts(name)[-1:]))
        return self.short_name(name)

    def _distinctive_parts(self, name: str) -> _Parts:
        return self._distinctive.get(_parts(name), _parts(name))


def _parts(name: str) -> _Parts:
    return tuple(filter(None, name.split("/")))


def _unique_beginning(parts: _Parts, beginnings: Counter[_Parts]) -> _Parts:
    """The shortest beginning of a name that no other name has; or else the whole name.

    `beginnings` counts the names that start with each sequence of parts.
    """
    for length in range(1, len(parts)):
        if beginnings[parts[:length]] == 1:
            return parts[:length]
    return parts


def without_parent_prefix(name: str, parent: str | None) -> str:
    """A section's name, without its parent's name at the start."""
    return name.removeprefix(f"{parent}/") if parent else name
