"""Users' text, made safe to show and short enough to fit; and layers' names, cut down to what tells them apart."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from tidlperf.model.names import shared_root

# Control characters, the marks that reorder text, and what XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
ELLIPSIS = "…"
_Parts = tuple[str, ...]
_SHORT_ENOUGH = 22


def printable(text: str) -> str:
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def bar(length: float, width: int, mark: float | None = None, *, unicode: bool = True) -> str:
    """`length` and `mark` run from 0 to 1. A bar that is past the mark always shows beyond it."""
    eighths = round(max(0.0, min(1.0, length)) * width * 8)
    drawn = ("█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8]).rstrip() if unicode else "#" * ((eighths + 4) // 8)
    if mark is None:
        return drawn
    place = min(round(mark * width), width - 1)
    beyond = ""
    if length > mark:
        thinnest = "▏" if unicode else "#"
        beyond = drawn[place + 1 :] or thinnest
    return drawn[:place].ljust(place) + ("┃" if unicode else "|") + beyond


def heights(series: Sequence[float | None]) -> list[float | None]:
    """The values scaled from 0 to 1. The scale spans at least a fifth of the largest, so that noise stays flat."""
    known = [value for value in series if value is not None]
    span = max(max(known) - min(known), max(known) / 5) if known else 0
    least = min(known, default=0)
    return [None if value is None else (value - least) / (span or 1) for value in series]


def spark(series: Sequence[float | None], width: int, *, unicode: bool = True) -> str:
    """A sparkline. With more points than letters, each letter is the median of a few."""
    levels = heights(series)
    letters = "▁▂▃▄▅▆▇█" if unicode else "_.-~^"
    count = min(width, len(series))
    groups = (levels[len(series) * place // count : len(series) * (place + 1) // count] for place in range(count))
    known = (sorted(level for level in group if level is not None) for group in groups)
    return "".join(letters[round(group[len(group) // 2] * (len(letters) - 1))] if group else " " for group in known)


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    width = 0
    for character in text:
        if not unicodedata.combining(character):
            width += 2 if unicodedata.east_asian_width(character) in "WF" else 1
    return width


def keep_end(text: str, width: int, ellipsis: str = ELLIPSIS) -> str:
    """Names share their beginnings, so it is the end that tells them apart."""
    if width_of(text) <= width:
        return text
    unindented = text.lstrip(" \xa0")
    indent = text[: min(len(text) - len(unindented), width // 2)]
    if indent:
        return indent + keep_end(unindented, width - len(indent), ellipsis)
    tail = text[-width:]
    while tail and width_of(tail) + len(ellipsis) > width:
        tail = tail[1:]
    return ellipsis + tail


class Names:
    """Short names for one network's layers.

    `MobilenetV2/expanded_conv_4/project/BatchNorm/FusedBatchNormV3` is `project` in a box for its section, and
    `expanded_conv_4/project` in a table.
    """

    def __init__(self, names: Iterable[str]) -> None:
        whole = set(map(_parts, names))
        self._root = shared_root(parts[:-1] for parts in whole if len(parts) > 1)
        beginnings = Counter(parts[:length] for parts in whole for length in range(1, len(parts) + 1))
        # What follows the first part that is a layer's alone is the operator, which its kind says.
        self._telling = {
            parts: next((parts[:n] for n in range(1, len(parts)) if beginnings[parts[:n]] == 1), parts)
            for parts in whole
        }
        self._endings = Counter(parts[start:] for parts in self._telling.values() for start in range(len(parts)))

    def alone(self, name: str) -> str:
        """The short name for a row among layers of any section."""
        if len(name) <= _SHORT_ENOUGH:
            return printable(name)
        parts = self._told(name)
        start = max(0, len(parts) - 2)
        while start and self._endings[parts[start:]] > 1:
            start -= 1
        starts_in_root = start < len(self._root) < len(parts)
        is_long = len("/".join(parts[start:])) > _SHORT_ENOUGH
        if (starts_in_root or is_long) and self._endings[parts[-1:]] == 1:
            start = len(parts) - 1
        return printable("/".join(parts[start:]))

    def inside(self, name: str, section: str | None) -> str:
        """The short name for a place that already shows the section's name."""
        parts, said = self._told(name), _parts(section or "")
        if not said:
            return self.alone(name)
        for start in range(len(self._root) + 1):
            if parts[start : start + len(said)] == said:
                return printable("/".join(parts[start + len(said) :] or _parts(name)[-1:]))
        return self.alone(name)

    def _told(self, name: str) -> _Parts:
        return self._telling.get(_parts(name), _parts(name))


def _parts(name: str) -> _Parts:
    return tuple(filter(None, name.split("/")))


def local_name(name: str, parent: str | None) -> str:
    """A section's name, without what its parent's says."""
    return name.removeprefix(f"{parent}/") if parent else name
