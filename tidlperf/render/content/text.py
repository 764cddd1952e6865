"""Users' text, made safe to show and short enough to fit."""

import re
import unicodedata

from tidlperf.model.names import first_name

# Control characters, the marks that reorder text, and what XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
ELLIPSIS = "…"


def printable(text: str) -> str:
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def short_name(name: str | None) -> str:
    return printable(first_name(name))


def bar(length: float, width: int, mark: float | None = None, *, unicode: bool = True) -> str:
    """`length` and `mark` run from 0 to 1. A bar that is past the mark always shows beyond it."""
    eighths = round(max(0.0, min(1.0, length)) * width * 8)
    drawn = ("█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8]).rstrip() if unicode else "#" * ((eighths + 4) // 8)
    if mark is None:
        return drawn
    place = min(round(mark * width), width - 1)
    beyond = (drawn[place + 1 :] or ("▏" if unicode else "#")) if length > mark else ""
    return drawn[:place].ljust(place) + ("┃" if unicode else "|") + beyond


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def keep_end(text: str, width: int, ellipsis: str = ELLIPSIS) -> str:
    """Names share their beginnings, so it is the end that tells them apart."""
    if width_of(text) <= width:
        return text
    if indent := text[: min(len(text) - len(text.lstrip(" \xa0")), width // 2)]:
        return indent + keep_end(text.lstrip(" \xa0"), width - len(indent), ellipsis)
    tail = text[-width:]
    while tail and width_of(tail) + len(ellipsis) > width:
        tail = tail[1:]
    return ellipsis + tail
